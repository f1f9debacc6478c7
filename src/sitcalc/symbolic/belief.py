"""The belief as a ratio of two totals, with a case for each range of the parameters."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple

import sympy

from sitcalc.engine.rules import Axiom
from sitcalc.evaluate.block import ImpossibleCondition, Violation, diverges
from sitcalc.steps.lowering import checked
from sitcalc.steps.operations import Forbid
from sitcalc.steps.step import START
from sitcalc.symbolic.algebra import (
    ONE,
    ZERO,
    Form,
    Quantity,
    TooLarge,
    coefficients,
    expanded,
    symbols,
    terms,
    total,
)
from sitcalc.symbolic.bridge import substitute, to_expr
from sitcalc.symbolic.elimination import Piece, closed, relation
from sitcalc.symbolic.inequalities import above
from sitcalc.symbolic.regions import EVERYWHERE, Condition, Region
from sitcalc.symbolic.tidy import Ratio, lowest_terms, quotient, with_plain_symbols
from sitcalc.symbolic.worlds import Worlds
from sitcalc.terms import TRUE, Term, fault_message
from sitcalc.terms.values import Fault

MAX_CASES = 200


class _Share(NamedTuple):
    """What the worlds with this many density factors add to one of the totals, within `region`."""

    region: Region
    total: str
    densities: int = 0
    weight: Quantity = ONE


class _Case(NamedTuple):
    """`path` is all that holds in it, and `tests` the part that the cases before it leave open."""

    path: tuple[Condition, ...]
    tests: tuple[Condition, ...]
    ratio: Ratio | None


def belief_formula(worlds: Worlds, formula: Term, given: Term) -> Any:
    """It is nan, or anything if there is only one other case, where the belief is undefined."""
    given = _total_term(worlds, given, TRUE)
    formula = _total_term(worlds, formula, given)
    shares = [*_shares(worlds, formula & given, "above"), *_shares(worlds, given, "below")]
    if len({world.densities for world in worlds.weights}) > 1:
        shares += _presences(worlds)
    shares += [_Share(region, "stop") for region, _ in worlds.stops]
    cases = _cases(shares, EVERYWHERE, count())
    ratios = {case.ratio for case in cases if case.ratio}
    if not ratios:
        raise worlds.stops[0][1] if worlds.stops else ImpossibleCondition
    if len(ratios) == 1:
        return with_plain_symbols(quotient(*ratios))
    rows = [(quotient(case.ratio) if case.ratio else sympy.nan, case.tests) for case in cases]
    plain = [(with_plain_symbols(v), with_plain_symbols(_conjunction(t))) for v, t in rows]
    return sympy.Piecewise(*plain, evaluate=False)


def _total_term(worlds: Worlds, term: Term, given: Term) -> Term:
    checks, lowered = checked(Axiom(term, "query"))
    fewest = min(world.densities for world in worlds.weights)
    for check in checks:
        assert isinstance(check, Forbid)
        message = fault_message(check.fault, map(repr, check.fault.args))
        for world in [world for world in worlds.weights if world.densities == fewest]:
            for part in worlds.scope(world).where(given & check.formula, world.region):
                worlds.stop(part, Violation(message, START, None))
    return lowered


def _shares(worlds: Worlds, formula: Term, name: str) -> Iterator[_Share]:
    for world, weight in worlds.weights.items():
        for part in worlds.scope(world).where(formula, world.region):
            for region, share in closed(Piece(part, weight)):
                if share is None:
                    worlds.stop(region, diverges(worlds.run, 0))
                else:
                    yield _Share(region, name, world.densities, share)


def _presences(worlds: Worlds) -> Iterator[_Share]:
    """Where there is weight with each count of densities: a mass may vanish with a parameter."""
    for share in _shares(worlds, TRUE, "all"):
        is_simple = symbols(share.weight) and to_expr(share.weight).is_rational_function()
        parts = above(share.region, share.weight) if is_simple else [share.region]
        yield from (share._replace(region=part) for part in parts)


def _cases(shares: Sequence[_Share], region: Region, leaves: Iterator[int]) -> list[_Case]:
    """Splits `region` until each share is all in or all out."""
    inside = []
    for share in shares:
        narrower = {condition: region.meet(condition) for condition in share.region}
        if None not in narrower.values():
            inside.append((share, [c for c, part in narrower.items() if part != region]))
    undecided = [condition for _, conditions in inside for condition in conditions]
    if not undecided:
        if next(leaves) > MAX_CASES:
            raise TooLarge(f"over {MAX_CASES} cases of the parameters")
        return [_Case((), (), _ratio([share for share, _ in inside]))]
    test = min((c for condition in undecided for c in (condition, ~condition)), key=_order)
    parts = [region.meet(test), region.meet(~test)]
    yes, no = (_cases([s for s, _ in inside], part, leaves) if part else [] for part in parts)
    if _agree(no, yes, parts[0]):
        return no
    if _agree(yes, no, parts[1]):
        return yes
    yes = [_Case((test, *case.path), (test, *case.tests), case.ratio) for case in yes]
    return yes + [case._replace(path=(~test, *case.path)) for case in no]


def _order(condition: Condition) -> tuple[Any, ...]:
    """Simple tests first, and upper bounds from the lowest up, as one would write the cases."""
    parts = dict(terms(condition.quantity))
    bound = parts.pop(frozenset(), ZERO)
    named = sorted((str(to_expr(Form({monomial: ONE}))), c) for monomial, c in parts.items())
    return len(named), [name for name, _ in named], named[0][1], bound, not condition.is_strict


def _agree(general: list[_Case], special: list[_Case], region: Region | None) -> bool:
    """Whether `general` gives what `special` does in `region`, as at a point where two meet."""
    if not general:
        return False
    for one in general:
        for other in special:
            both = region
            for condition in (*one.path, *other.path):
                both = both and both.meet(condition)
            if both and not _are_equal(one.ratio, other.ratio, both):
                return False
    return True


def _are_equal(general: Ratio | None, special: Ratio | None, region: Region) -> bool:
    if general is None or special is None or general == special:
        return general == special
    conditions = set(region)
    equations = [q for q, _ in conditions if Condition(-q, False) in conditions]
    parts = [*general, *special]
    with suppress(Fault, TooLarge):
        while equations:
            equation = equations.pop()
            for symbol in symbols(equation):
                if (line := coefficients(equation, symbol, 1)) and line[1] and not symbols(line[1]):
                    root = -line[0] / line[1]
                    parts = [expanded(substitute(part, symbol, root)) for part in parts]
                    equations = [expanded(substitute(e, symbol, root)) for e in equations]
                    break
        return bool(parts[1]) and not expanded(parts[0] * parts[3] - parts[1] * parts[2])
    return False


def _ratio(shares: Sequence[_Share]) -> Ratio | None:
    if any(share.total == "stop" for share in shares):
        return None
    present = [share.densities for share in shares if share.total == "all"]
    counted = [share for share in shares if not present or share.densities == min(present)]
    top, bottom = (total(s.weight for s in counted if s.total == n) for n in ("above", "below"))
    if not bottom:
        return None
    return lowest_terms(top, bottom)


def _conjunction(tests: Sequence[Condition]) -> Any:
    """Without the tests that the others imply."""
    kept = list(tests)
    for test in tests:
        region: Region | None = EVERYWHERE
        for other in [other for other in kept if other != test]:
            region = region and region.meet(other)
        if region and region.meet(test) == region:
            kept.remove(test)
    return sympy.And(*map(relation, kept))
