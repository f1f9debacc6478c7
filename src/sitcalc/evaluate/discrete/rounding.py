"""Bounds on what floats do to a weight: within one reading, and over a whole run."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from sitcalc.steps.families import less
from sitcalc.terms import ONE, ZERO, Term, apply, const, postorder

EPSILON = sys.float_info.epsilon
_SLACK, _TINY = const(4 * EPSILON), const(sys.float_info.min)


class Rounding(NamedTuple):
    """What the steps of a run have done to its weights.

    `blur` is how many times worse than a few last digits any factor's logarithm may be. `wear` is
    the sum of the sizes of the logarithms that were rounded whole, in rows that may come back.
    """

    blur: float = 1.0
    wear: float = 0.0

    def blurred(self, blur: float) -> Rounding:
        return self if blur <= self.blur else Rounding(blur, self.wear)

    def worn(self, wear: float) -> Rounding:
        return Rounding(self.blur, self.wear + wear)

    def of(self, steps: Any, size: Any) -> Any:
        """The error of log-weights of this size. A step rounds one as much as it moves it."""
        moving = 4 * self.blur * (8 + steps + size)
        return EPSILON * (moving + min(self.wear, steps * size) if self.wear else moving)


def has_slots(term: Term) -> bool:
    return any(name[0] == "#" for name in term.names)


def is_offset(term: Term) -> bool:
    """Whether it is the difference of a slot and something without one, such as `Z - h`."""
    sides = [side for side in term.args if has_slots(side)] if term.op == "-" else []
    return len(sides) == 1 and sides[0].op == "var"


def error_of(term: Term) -> tuple[Term, list[Term]]:
    """A bound on its error in floats, in units of a few epsilons, and the offsets in it.

    It holds if parts without slots, and those offsets, are right to their last digit.
    """
    errors: dict[Term, Term] = {}
    offsets = []

    def error(node: Term) -> Term:
        return errors.get(node) or _size(node)

    for node in _numbers_in(term):
        if is_offset(node):
            offsets.append(node)
        elif has_slots(node) and node.op in _RULES:
            keeps_digits = node.op in _KEEP_DIGITS or (node.op == "**" and not node.args[1].names)
            if not keeps_digits or any(arg in errors for arg in node.args):
                errors[node] = _RULES[node.op](node, error)
    return error(term), offsets


def _numbers_in(term: Term) -> list[Term]:
    """The subterms whose rounding moves its value, inner ones first. Conditions are not."""
    nodes, wanted = postorder([term], has_slots), {term}
    for node in reversed(nodes):
        if node in wanted and not is_offset(node):
            wanted.update(node.args[1:] if node.op == "if" else node.args)
    return [node for node in nodes if node in wanted]


Errors = Callable[[Term], Term]


def _size(term: Term) -> Term:
    return apply("abs", term)


def _reach(term: Term, error: Errors) -> Term:
    """How large it may truly be, for rounding may have made it 0."""
    return _size(term) + _SLACK * error(term)


def _of_sum(term: Term, error: Errors) -> Term:
    return apply("+", *map(error, term.args))


def _of_product(term: Term, error: Errors) -> Term:
    args = term.args
    sizes = [_reach(arg, error) for arg in args]
    others = (apply("*", *sizes[:place], *sizes[place + 1 :]) for place in range(len(args)))
    return apply("+", *(error(arg) * rest for arg, rest in zip(args, others, strict=True)))


def _of_quotient(term: Term, error: Errors) -> Term:
    above, below = term.args
    return (error(above) + _size(term) * error(below)) / _size(below)


def _of_power(term: Term, error: Errors) -> Term:
    base, exponent = term.args
    by_base = _size(exponent) * _reach(base, error) ** (exponent - 1) * error(base)
    if not exponent.names:
        return by_base
    return by_base + _size(term * apply("log", _size(base))) * error(exponent)


def _of_extreme(term: Term, error: Errors) -> Term:
    return _of_those_within(ZERO, term, error)


def _of_log_sum(term: Term, error: Errors) -> Term:
    return ONE + _of_those_within(const(60), term, error)


def _of_those_within(distance: Term, term: Term, error: Errors) -> Term:
    """The errors of the arguments that may be this near to the value, as no infinite one is."""
    near = (less(_size(arg - term) - _SLACK * error(arg), distance + _TINY) for arg in term.args)
    return apply(
        "+", *(apply("if", n, error(a), ZERO) for n, a in zip(near, term.args, strict=True))
    )


def _by_slope(slope: Callable[[Term, Term], Term]) -> Callable[[Term, Errors], Term]:
    """For a function of one argument, given a bound on its slope from the argument and value."""

    def rule(term: Term, error: Errors) -> Term:
        inner = error(term.args[0])
        # The last part grows large where the argument is too vague for its slope to be known.
        return _size(term) + inner * (slope(term.args[0], term) + _SLACK * inner)

    return rule


def _bell(x: Term) -> Term:
    return apply("exp", -(x * x) / 2)


_KEEP_DIGITS = frozenset(["*", "/", "neg", "abs", "sqrt", "min", "max"])
_RULES: dict[str, Callable[[Term, Errors], Term]] = {
    "+": _of_sum,
    "-": _of_sum,
    "neg": _of_sum,
    "abs": _of_sum,
    "*": _of_product,
    "/": _of_quotient,
    "**": _of_power,
    "min": _of_extreme,
    "max": _of_extreme,
    "logaddexp": _of_log_sum,
    "if": lambda term, error: apply("if", term.args[0], *map(error, term.args[1:])),
    "sqrt": _by_slope(lambda _, root: 1 / root),
    "log": _by_slope(lambda x, _: 1 / _size(x)),
    "exp": _by_slope(lambda _, power: power),
    "expm1": _by_slope(lambda _, excess: excess + 1),
    "lgamma": _by_slope(lambda x, _: 1 / _size(x) + _size(apply("log", _size(x)))),
    "ndtr": _by_slope(lambda x, _: _bell(x)),
    "log_ndtr": _by_slope(lambda x, _: apply("if", less(x, ZERO), const(1) - x, _bell(x))),
}
