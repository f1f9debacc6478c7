"""Taking the breaks out of terms, by asking on which side of each the worlds at hand lie."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence, Set

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.forms import ARITHMETIC, combined, is_affine, linear, quotient, varies
from sitcalc.steps.families import HALF, equal
from sitcalc.terms import FALSE, FORMULAS, ONE, TRUE, ZERO, Term, apply, rebuild, value_of
from sitcalc.terms.values import Fault, holds, is_rational

ORDERS = frozenset(["<", "=<", ">", ">="])
STAIRS = frozenset(["floor", "ceiling", "round", "//", "mod"])
# What can tell a symbol from a number, or a number that varies from one that does not.
MATCHES = frozenset(["=", "\\=", "in", "between", "integer", "number", "call"])

# Each rounding is, but for single points, the floor of its argument plus this.
_CELLS = {"floor": ZERO, "//": ZERO, "round": HALF, "ceiling": ONE}
_MIRRORED = {"<": ">", ">": "<", "=<": ">=", ">=": "=<", "=": "=", "\\=": "\\="}


class Resolver(ABC):
    """Makes terms smooth in the real variables `varying`, and turns formulas to `TRUE` or `FALSE`.

    Other variables hold exact numbers. Single points do not count: `x = 3` is `FALSE`. What is
    linear comes out as `forms.combined` writes it, so that `x - x` is a constant.
    """

    def __init__(self, varying: Set[str]) -> None:
        self.varying = varying
        self._done: dict[Term, Term] = {}

    @abstractmethod
    def decide(self, test: Term) -> Term:
        """The constant that `test` equals in the worlds at hand.

        It is `U < 0`, `U =< 0`, `U = 0` or `floor(U)` for a smooth U, or a term that does not vary.
        """

    def avoid(self, term: Term) -> None:  # noqa: B027
        """Told of each term at whose zeros a resolved one has a pole or a cusp."""

    def vanishes(self, coefficient: Term) -> bool:
        return coefficient is not ONE and self.holds(equal(coefficient, ZERO))

    def holds(self, formula: Term) -> bool:
        return holds(value_of(self._known(self.resolved(formula)), {}))

    def resolved(self, term: Term) -> Term:
        if not term.names or term.op == "var":
            return term
        if term not in self._done:
            self._done[term] = self._resolved(term)
        return self._done[term]

    def _resolved(self, term: Term) -> Term:
        """A branch that is not taken need have no value, and its breaks are none."""
        op, args = term.op, term.args
        if op == "if":
            return self.resolved(args[1 if self.holds(args[0]) else 2])
        if op in ("and", "or"):
            return _truth((all if op == "and" else any)(map(self.holds, args)))
        if op == "not":
            return _truth(not self.holds(args[0]))
        if op == "implies":
            return self.resolved(~args[0] | args[1])
        if op == "case":
            key = self.resolved(args[0])
            is_free = varies(key, self.varying)
            return self.resolved(args[-1] if is_free else apply(op, self._known(key), *args[1:]))
        if op in _MIRRORED and (plain := self._without_rounding(op, *args)):
            return self.resolved(plain)
        return self._applied(term, [self.resolved(arg) for arg in args])

    def _without_rounding(self, op: str, left: Term, right: Term) -> Term | None:
        """`floor(x) = 3` has two breaks, where `floor(x)` may have no end of them."""
        if right.op in _CELLS:
            op, left, right = _MIRRORED[op], right, left
        if left.op not in _CELLS or varies(right, self.varying) or isinstance(right.value, str):
            return None
        inner = left.args[0] / left.args[1] if left.op == "//" else left.args[0]
        if not varies(self.resolved(inner), self.varying):
            return None
        shifted = inner + _CELLS[left.op]
        below, at_most = (
            apply("<", shifted, edge)
            for edge in (apply("ceiling", right), apply("floor", right) + 1)
        )
        equals = ~below & at_most
        return {"<": below, ">=": ~below, "=<": at_most, ">": ~at_most, "=": equals}.get(
            op, ~equals
        )

    def _known(self, term: Term) -> Term:
        if varies(term, self.varying) and term.op not in FORMULAS:
            raise Fault("a real number is used as a formula, but is neither true nor false")
        return self.decide(term) if term.names else term

    def _applied(self, term: Term, args: list[Term]) -> Term:
        op = term.op
        for arg in args:
            if isinstance(arg.value, str) and op not in MATCHES:
                value_of(-arg, {})
        if not any(varies(arg, self.varying) for arg in args):
            plain = rebuild(term, args)
            return self._known(plain) if op in FORMULAS or op == "call" else plain
        if op in ("=", "\\=", "in"):
            return _truth(any(self._equals(args[0], other) for other in args[1:]) == (op != "\\="))
        if op == "between" and not varies(args[0], self.varying):
            return self.resolved(apply("=<", args[1], args[0]) & apply("=<", args[0], args[2]))
        if op == "call":
            raise Unsuited("a Prolog goal is asked about a value that varies continuously")
        if op in MATCHES:
            return _truth(op == "number")
        return self._at_corner(op, args) or self._at_stair(op, args) or self._smooth(op, *args)

    def _equals(self, a: Term, b: Term) -> bool:
        if isinstance(a.value, str) or isinstance(b.value, str):
            return False
        gap = self._smooth("-", a, b)
        if varies(gap, self.varying) and is_affine(linear(gap, self.varying)):
            return False
        return self._known(equal(gap, ZERO)) is TRUE

    def _is_below(self, a: Term, b: Term, order: str = "<") -> bool:
        gap = self._smooth("-", a, b)
        if fraction := quotient(gap, self.varying):
            # Without its divisor, `h / fuel < 3` is a straight line.
            above, below = fraction
            return self._is_below(-above if self._is_below(below, ZERO) else above, ZERO, order)
        if gap.op == "*" and len(gap.names & self.varying) > 1 and order == "<":
            factors = [
                arg for arg in gap.args if varies(arg, self.varying) or arg.value is not None
            ]
            if len(factors) == len(gap.args):
                return sum(self._is_below(factor, ZERO) for factor in factors) % 2 == 1
        return self._known(apply(order, gap, ZERO)) is TRUE

    def _at_corner(self, op: str, args: list[Term]) -> Term | None:
        if op in ("<", "=<"):
            return _truth(self._is_below(args[0], args[1], op))
        if op in (">", ">="):
            return _truth(self._is_below(args[1], args[0], "<" if op == ">" else "=<"))
        if op == "sign":
            return -ONE if self._is_below(args[0], ZERO) else ONE
        if op == "abs":
            return self._smooth("neg", args[0]) if self._is_below(args[0], ZERO) else args[0]
        if op not in ("min", "max"):
            return None
        best = args[0]
        for arg in args[1:]:
            if self._is_below(arg, best) == (op == "min"):
                best = arg
        return best

    def _at_stair(self, op: str, args: list[Term]) -> Term | None:
        if op not in STAIRS:
            return None
        inner = self._smooth("/", *args) if len(args) == 2 else args[0]
        if not varies(inner, self.varying):
            whole = apply("floor", inner)
        else:
            whole = self.decide(apply("floor", self._smooth("+", inner, _CELLS.get(op, ZERO))))
        return self._smooth("-", args[0], whole * args[1]) if op == "mod" else whole

    def _smooth(self, op: str, *args: Term) -> Term:
        for singular in singularities(op, args):
            if varies(singular, self.varying):
                self.avoid(singular)
        term = apply(op, *args)
        if op == "**" and args[1] is ZERO:
            return ONE
        if op == "/" and varies(args[1], self.varying) and not varies(args[0], self.varying):
            return ZERO if self.vanishes(args[0]) else term
        if op not in ARITHMETIC:
            return term
        if term not in self._done:
            form = linear(term, self.varying).items()
            kept = {part: c for part, c in form if part is ONE or not self.vanishes(c)}
            self._done[term] = combined(kept)
        return self._done[term]


def singularities(op: str, args: Sequence[Term]) -> Sequence[Term]:
    """The terms at whose zeros an operator that is otherwise smooth has a pole, cusp or jump."""
    if op in ("/", "xlogy"):
        return args[1:]
    if op == "**":
        power = args[1].label
        return () if is_rational(power) and power >= 0 and power % 1 == 0 else args[:1]
    if op == "atan2":
        return args[1:] if args[0] is ZERO else args[:1]
    if op == "tan":
        return [apply("cos", *args)]
    return args if op in ("sqrt", "log") else ()


def _truth(holds: bool) -> Term:
    return TRUE if holds else FALSE
