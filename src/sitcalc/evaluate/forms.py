"""Terms as linear combinations, and solved for a variable.

`varying` names the variables that count. A term without any of them is a coefficient.
"""

from __future__ import annotations

from collections.abc import Set
from typing import TypeAlias

from sitcalc.evaluate.calculus import polynomial
from sitcalc.steps.families import at_most, less
from sitcalc.terms import ONE, TRUE, ZERO, Term, apply, const, postorder, var
from sitcalc.terms.values import is_rational

# The coefficient of each variable and of each part that is not linear; that of `ONE` is the offset.
Linear: TypeAlias = dict[Term, Term]

ARITHMETIC = frozenset(["+", "-", "neg", "*", "/"])
_ALGEBRAIC = ARITHMETIC | {"abs", "min", "max", "sqrt", "hypot"}
TWO = const(2)


def varies(term: Term, varying: Set[str]) -> bool:
    return not term.names.isdisjoint(varying)


def is_exact_sum(term: Term, varying: Set[str] = frozenset()) -> bool:
    """Whether it is a sum that may cancel, and can be taken before it is rounded."""
    if term.op not in ("+", "-") or not term.names or varies(term, varying):
        return False
    nodes = postorder([term], lambda node: bool(node.names))
    return all(_is_algebraic(node) for node in nodes if node.names and node.op != "var")


def _is_algebraic(node: Term) -> bool:
    return node.op in _ALGEBRAIC or (node.op == "**" and node.args[1] is TWO)


def linear(term: Term, varying: Set[str]) -> Linear:
    op, args = term.op, term.args
    if not varies(term, varying):
        return {ONE: term}
    if op in ("+", "-", "neg"):
        total: Linear = {}
        for index, arg in enumerate(args):
            is_taken = op == "neg" or (op == "-" and index == 1)
            for part, scale in linear(arg, varying).items():
                if part in total:
                    total[part] = total[part] - scale if is_taken else total[part] + scale
                else:
                    total[part] = -scale if is_taken else scale
        return total
    if op == "/" and not varies(args[1], varying):
        return {part: scale / args[1] for part, scale in linear(args[0], varying).items()}
    if op == "*":
        moving = [arg for arg in args if varies(arg, varying)]
        factor = apply("*", *(arg for arg in args if not varies(arg, varying)))
        if len(moving) > 1:
            return {moving[0] ** 2 if moving == moving[:1] * 2 else apply("*", *moving): factor}
        return {part: scale * factor for part, scale in linear(moving[0], varying).items()}
    return {term: ONE}


def combined(form: Linear) -> Term:
    """The term of a linear form: variables first, by name, and the offset last."""
    parts = sorted(form, key=lambda part: (part is ONE, part.op != "var", str(part.label)))
    return apply("+", *(form[part] * part for part in parts))


def is_affine(form: Linear) -> bool:
    return all(part is ONE or part.op == "var" for part in form)


def quotient(term: Term, varying: Set[str]) -> tuple[Term, Term] | None:
    """The dividend and the divisor of a term such as `1 - a / b`, taken as one fraction."""
    form = linear(term, varying)
    rest = form.pop(ONE, ZERO)
    if len(form) != 1 or (part := next(iter(form))).op != "/":
        return None
    above, below = part.args
    return combined(linear(form[part] * above + rest * below, varying)), below


def solutions(term: Term, name: str, goal: Term = ZERO) -> list[tuple[Term, Term]] | None:
    """Each value of `name` at which `term` is `goal`, with the formula under which it is one.

    None if there is no formula for them. A double root is given once, and a coefficient that is
    divided by is taken not to be 0.
    """
    match polynomial(term, name, 2):
        case [_]:
            return []
        case [offset, slope]:
            return [((goal - offset) / slope, TRUE)]
        case [c, b, a] if a.value is not None and len(_places(term, name)) > 1:
            middle = -b / (2 * a)
            return solutions((var(name) - middle) ** 2, name, middle**2 + (goal - c) / a)
    places = _places(term, name)
    if len(places) != 1 or (inverses := _inverses(term, places[0], goal)) is None:
        return None
    found = []
    for inner_goal, condition in inverses:
        if (inner := solutions(term.args[places[0]], name, inner_goal)) is None:
            return None
        found += [(value, condition & other) for value, other in inner]
    return found


def _places(term: Term, name: str) -> list[int]:
    return [index for index, arg in enumerate(term.args) if name in arg.names]


def _inverses(term: Term, place: int, goal: Term) -> list[tuple[Term, Term]] | None:
    """The values of the argument at `place` that make `term` equal `goal`."""
    op, others = term.op, term.args[:place] + term.args[place + 1 :]
    is_nonzero = apply("\\=", goal, ZERO)
    match op, place:
        case "+", _:
            return [(goal - apply("+", *others), TRUE)]
        case "*", _:
            return [(goal / apply("*", *others), TRUE)]
        case "-", _:
            return [(others[0] - goal if place else goal + others[0], TRUE)]
        case "/", _:
            return [(others[0] / goal, is_nonzero) if place else (goal * others[0], TRUE)]
        case "neg", _:
            return [(-goal, TRUE)]
        case "exp", _:
            return [(apply("log", goal), less(ZERO, goal))]
        case "log", _:
            return [(apply("exp", goal), TRUE)]
        case "sqrt", _:
            return [(goal**2, at_most(ZERO, goal))]
        case "**", 0 if is_rational(others[0].label):
            return _bases(others[0], goal)
        case "**", 1:
            return [(apply("log", goal) / apply("log", others[0]), less(ZERO, goal))]
        case "atan2", _:
            sine, cosine = apply("sin", goal), apply("cos", goal)
            own, other = (cosine, sine) if place else (sine, cosine)
            is_angle = at_most(apply("abs", goal), apply("pi"))
            return [(others[0] * own / other, is_angle & less(ZERO, others[0] * other))]
    return None


def _bases(exponent: Term, power: Term) -> list[tuple[Term, Term]]:
    def root(size: Term) -> Term:
        return apply("sqrt", size) if exponent is TWO else size ** (1 / exponent)

    is_positive, above = less(ZERO, power), root(apply("max", power, ZERO))
    found = [(above, at_most(ZERO, power) if exponent.label > 0 else is_positive)]
    if exponent.label % 2 == 0:
        found.append((-above, is_positive))
    elif exponent.label % 2 == 1:
        found.append((-root(apply("max", -power, ZERO)), less(power, ZERO)))
    return found
