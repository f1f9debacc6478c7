"""What the form of a term shows: where it switches, and which mix of two reals it depends on."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from sitcalc import terms
from sitcalc.evaluate.calculus import polynomial
from sitcalc.evaluate.forms import linear
from sitcalc.evaluate.quadrature.transitions.program import Program
from sitcalc.evaluate.resolving import ORDERS, STAIRS
from sitcalc.steps.families import equal
from sitcalc.terms import FALSE, FORMULAS, ONE, TRUE, ZERO, Term, apply, const, postorder, var

KINKS = ORDERS | {"min", "max", "abs", "sign"}
_JUMPS = FORMULAS | STAIRS | {"sign", "call"}
_SELECTORS = frozenset(["if", "case", "and", "or", "implies", "not"])


def first_switch(term: Term, reals: Collection[str], in_floats: bool = False) -> Term | None:
    """The first subterm that must be settled before `term` is smooth. It has no other within it.

    A subterm without reals is settled by its value. It counts only if it selects among terms that
    have reals, or if `term` is to be computed `in_floats`, which cannot decide a tie.
    """
    seen: set[Term] = set()
    stack = [(term, False)]
    while stack:
        node, is_entered = stack.pop()
        if is_entered:
            if node.op in _JUMPS or node.op in KINKS:
                return node
            continue
        if node in seen or not node.names:
            continue
        seen.add(node)
        is_exact = node.names.isdisjoint(reals)
        if is_exact and not in_floats:
            continue
        if (is_exact and node.op in _JUMPS) or _compares_stair(node, reals):
            return node
        if node.op in _SELECTORS:
            key = node.args[0]
            if key.names.isdisjoint(reals):
                return key
            return first_switch(key, reals) or node
        stack += [(node, True)] * (not is_exact) + [(arg, False) for arg in reversed(node.args)]
    return None


def _compares_stair(node: Term, reals: Collection[str]) -> bool:
    """`breaks` splits `floor(x) = 3` in three, where `floor(x)` may have no end of steps."""
    if node.op not in ORDERS | {"=", "\\="} or len(node.names.intersection(reals)) != 1:
        return False
    match [side for side in node.args if not side.names.isdisjoint(reals)]:
        case [side] if side.op in STAIRS - {"mod"}:
            return all(is_smooth(arg, reals) for arg in side.args)
    return False


def is_smooth(term: Term, reals: Collection[str], in_floats: bool = False) -> bool:
    return first_switch(term, reals, in_floats) is None


def sides(switch: Term) -> tuple[Term, list[Term]]:
    """For one of the `KINKS`: a gap, and the switch where that is below, at and above 0."""
    op, (a, *rest) = switch.op, switch.args
    if op == "abs":
        return a, [-a, ZERO, a]
    if op == "sign":
        return a, [-ONE, ZERO, ONE]
    b, *others = rest
    if op in ORDERS:
        return a - b, [apply(op, const(sign), ZERO) for sign in (-1, 0, 1)]
    chosen = [a, a, b] if op == "min" else [b, b, a]
    return a - b, [apply(op, side, *others) if others else side for side in chosen]


def stair(switch: Term, whole: Term) -> tuple[Term, Term]:
    """For one of the `STAIRS`: what is rounded down, and the switch where that gives `whole`."""
    op, (a, *rest) = switch.op, switch.args
    if op in ("//", "mod"):
        return a / rest[0], whole if op == "//" else a - whole * rest[0]
    if op == "ceiling":
        return -a, -whole
    return (a + ONE / 2 if op == "round" else a), whole


def line(term: Term, name: str) -> tuple[Term, Term] | None:
    """The offset and the slope of a term that is affine in `name`."""
    coefficients = polynomial(term, name, 1)
    return None if coefficients is None else (coefficients[0], [*coefficients, ZERO][1])


def tie(switch: Term, reals: Collection[str]) -> Term:
    """Whether an `=` or `in` of smooth terms holds on more than single points, in exact terms."""
    ways = []
    for other in switch.args[1:]:
        if not isinstance(other.value, str) and not isinstance(switch.args[0].value, str):
            parts = linear(switch.args[0] - other, set(reals)).values()
            ways.append(apply("and", *(equal(part, ZERO) for part in parts)))
    return apply("or", FALSE, *ways)


def is_flat(term: Term, reals: Collection[str]) -> Term:
    """Whether a smooth term is the same for all values of its reals, in exact terms."""
    slopes = [part for key, part in linear(term, set(reals)).items() if key is not ONE]
    return apply("and", *(equal(slope, ZERO) for slope in slopes))


class Mix(NamedTuple):
    """`term` is affine in the real `noise`. With `proviso`, `program` needs only their mix."""

    term: Term
    noise: str
    name: str
    proviso: Term
    program: Program


def mixes(program: Program) -> Iterator[Mix]:
    """The ways to put one new real in place of a noise and at most one other real."""
    for noise in reversed(program.noises):
        parts = list(dict.fromkeys(_parts_with(noise, program)))
        for term in parts:
            if term.op != "var" and (mix := _mix(term, noise, parts, program)):
                yield mix


def _parts_with(noise: str, program: Program) -> Iterator[Term]:
    """The largest smooth subterms that are affine in `noise` and have at most one other real."""

    def is_part(node: Term) -> bool:
        is_narrow = len(program.reals_in(node)) <= 2 and is_smooth(node, program.reals)
        return is_narrow and line(node, noise) is not None

    def is_entered(node: Term) -> bool:
        return noise in node.names and not is_part(node)

    roots = [_against_zero(term, program) for term in program.terms]
    return (node for node in postorder(roots, is_entered) if noise in node.names and is_part(node))


def _against_zero(term: Term, program: Program) -> Term:
    def rule(node: Term) -> Term:
        if node.op in ORDERS and all(map(program.reals_in, node.args)):
            return apply(node.op, node.args[0] - node.args[1], ZERO)
        return node

    return terms.rewrite(term, rule)


def _mix(term: Term, noise: str, parts: list[Term], program: Program) -> Mix | None:
    name, used = program.unused_name("mix"), program.reals_in(term)
    own = linear(term, set(program.reals))
    offset = own.pop(ONE, ZERO)
    pivot = min(own, key=lambda key: own[key].value is None)
    images, provisos = {term: var(name)}, []
    for part in parts:
        other = linear(part, set(program.reals))
        rest = other.pop(ONE, ZERO)
        if part is not term and other.keys() == own.keys():
            ratio = other[pivot] / own[pivot]
            images[part] = ratio * (var(name) - offset) + rest
            provisos += [equal(other[key], ratio * own[key]) for key in own if key is not pivot]
    proviso = apply("and", TRUE, *provisos)
    after = program.map(lambda root: terms.replace(_against_zero(root, program), images))
    if proviso is FALSE or not after.names.isdisjoint(used):
        return None
    after = after.without(*used)
    return Mix(term, noise, name, proviso, replace(after, reals=(*after.reals, name)))
