"""Derivatives of terms, and their coefficients where they are polynomials."""

from __future__ import annotations

from collections.abc import Callable
from itertools import zip_longest

from sitcalc.evaluate.block import Unsuited
from sitcalc.steps.families import HALF, at_most
from sitcalc.terms import ONE, ZERO, Term, apply, const, postorder, rebuild

Polynomial = list[Term]

_STEPWISE = frozenset(["floor", "ceiling", "round", "sign", "//"])
_LOG_ROOT_TWO_PI = apply("log", 2 * apply("pi")) / 2

# The derivative of a function of one argument, from that argument and the function's value.
_OUTER: dict[str, Callable[[Term, Term], Term]] = {
    "neg": lambda u, _: -ONE,
    "abs": lambda u, _: apply("sign", u),
    "sqrt": lambda _, value: HALF / value,
    "exp": lambda _, value: value,
    "expm1": lambda u, _: apply("exp", u),
    "log": lambda u, _: 1 / u,
    "sin": lambda u, _: apply("cos", u),
    "cos": lambda u, _: -apply("sin", u),
    "tan": lambda _, value: 1 + value**2,
    "ndtr": lambda u, _: apply("exp", -(u**2) / 2 - _LOG_ROOT_TWO_PI),
    "log_ndtr": lambda u, value: apply("exp", -(u**2) / 2 - _LOG_ROOT_TWO_PI - value),
}


def derivative(term: Term, name: str) -> Term:
    """The derivative of a numeric term by the variable `name`, away from the term's breaks."""
    found: dict[Term, Term] = {}

    def slope(node: Term) -> Term:
        if name not in node.names:
            return ZERO
        if node not in found:
            found[node] = _derivative(node, slope)
        return found[node]

    return slope(term)


def _derivative(term: Term, slope: Callable[[Term], Term]) -> Term:
    op, args = term.op, term.args
    if op == "var":
        return ONE
    if op in _STEPWISE:
        return ZERO
    if op in _OUTER:
        return _OUTER[op](args[0], term) * slope(args[0])
    if op in ("+", "-"):
        return apply(op, *map(slope, args))
    if op == "*":
        parts = (apply("*", *args[:i], slope(arg), *args[i + 1 :]) for i, arg in enumerate(args))
        return apply("+", *parts)
    if op == "if":
        return apply("if", args[0], slope(args[1]), slope(args[2]))
    if op == "case":
        is_value = [(i > 0 and i % 2 == 0) or i == len(args) - 1 for i in range(len(args))]
        return rebuild(term, [slope(a) if v else a for a, v in zip(args, is_value, strict=True)])
    if op == "logaddexp":
        return apply("+", *(apply("exp", arg - term) * slope(arg) for arg in args))
    if op in ("min", "max"):
        first, rest = args[0], apply(op, *args[1:]) if len(args) > 2 else args[-1]
        is_first = at_most(first, rest) if op == "min" else at_most(rest, first)
        return apply("if", is_first, slope(first), slope(rest))
    if op in ("/", "mod", "**", "atan2"):
        return _of_two(term, *map(slope, args))
    raise Unsuited(f"`{op}` has no derivative here")


def _of_two(term: Term, du: Term, dv: Term) -> Term:
    u, v = term.args
    if term.op == "/":
        return du / v if dv is ZERO else (du * v - u * dv) / v**2
    if term.op == "mod":
        return du - apply("//", u, v) * dv
    if term.op == "atan2":
        return (du * v - u * dv) / (u**2 + v**2)
    return v * u ** (v - 1) * du + term * apply("log", u) * dv


def polynomial(term: Term, name: str, degree: int) -> Polynomial | None:
    """The coefficients of `term` in `name`, lowest power first, if it has at most this degree.

    They may mention other variables. The list has no trailing `ZERO`, unless that is all it has.
    """
    found: dict[Term, Polynomial] = {}
    for node in postorder([term], lambda node: name in node.names):
        if name not in node.names:
            found[node] = [node]
            continue
        coefficients = _expanded(node, [found[arg] for arg in node.args], degree)
        if coefficients is None or len(coefficients) > degree + 1:
            return None
        while len(coefficients) > 1 and coefficients[-1] is ZERO:
            coefficients.pop()
        found[node] = coefficients
    return found[term]


def _expanded(term: Term, args: list[Polynomial], degree: int) -> Polynomial | None:
    op = term.op
    if op == "var":
        return [ZERO, ONE]
    if op in ("+", "-", "neg"):
        return [apply(op, *column) for column in zip_longest(*args, fillvalue=ZERO)]
    if op == "/" and len(args[1]) == 1:
        return [part if part is ZERO else part / args[1][0] for part in args[0]]
    if op == "**":
        power = next((n for n in range(2, degree + 1) if term.args[1] is const(n)), 0)
        args = [args[0]] * power
    if op not in ("*", "**") or not args:
        return None
    product = args[0]
    for factor in args[1:]:
        product = times(product, factor)
    return product


def times(left: Polynomial, right: Polynomial) -> Polynomial:
    product = [ZERO] * (len(left) + len(right) - 1)
    for i, a in enumerate(left):
        for j, b in enumerate(right):
            product[i + j] += a * b
    return product
