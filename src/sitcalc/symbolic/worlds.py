"""Carries a run forward on worlds whose values and weights are formulas.

A random real is a new variable, a comparison splits a world's region, and a variable is integrated
out as soon as nothing needs it and that leaves the weight no harder to integrate.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import sympy
from gmpy2 import mpq

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import Stopped, diverges, faulty, forbidden, no_world
from sitcalc.steps.distributions import Branch, Law
from sitcalc.steps.families import equal
from sitcalc.steps.operations import (
    Assign,
    Draw,
    Drop,
    Forbid,
    Observe,
    Operation,
    Require,
    Weigh,
)
from sitcalc.steps.step import Run
from sitcalc.symbolic.algebra import (
    ONE,
    Form,
    Quantity,
    TooLarge,
    atom,
    expanded,
    grouped,
    packed,
    symbols,
    term,
    total,
    variables,
)
from sitcalc.symbolic.bridge import from_expr, refuse_if_large, substitute, to_expr
from sitcalc.symbolic.cases import MAX_WORLDS, Scope
from sitcalc.symbolic.elimination import Piece, moved, reduced, shadow
from sitcalc.symbolic.inequalities import signs, solutions, zero
from sitcalc.symbolic.integrals import MOST_SUMMANDS
from sitcalc.symbolic.regions import EVERYWHERE, Region, is_continuous
from sitcalc.terms import var
from sitcalc.terms.names import Hidden, NewValue
from sitcalc.terms.values import Fault, not_a_number

MAX_SPARE_VARIABLES = 8

_DRAWN = var(Hidden("_drawn"))


class World(NamedTuple):
    """`densities` counts its density factors: only the worlds with the fewest matter in the end."""

    values: tuple[tuple[str, Any], ...]
    region: Region
    densities: int = 0

    def holding(self, values: Mapping[str, Any], region: Region) -> World:
        return World(tuple(sorted({**dict(self.values), **values}.items())), region, self.densities)


Weighted = Iterator[tuple[World, Quantity]]


class Worlds:
    """The weights after `run`, up to a common factor. `parameters` says which are positive.

    `stops` has the values of the parameters for which the run is an error, each with that error.
    """

    def __init__(self, run: Run, parameters: Mapping[str, bool]) -> None:
        self.run = run
        self.parameters = {
            name: atom(sympy.Symbol(name, **{"positive" if is_positive else "real": True}))
            for name, is_positive in parameters.items()
        }
        self.weights: dict[World, Quantity] = {World((), EVERYWHERE): ONE}
        self.stops: list[tuple[Region, Stopped]] = []
        for self._position, step in enumerate(run):
            self._known = {**self.parameters, **run.slots_at(self._position)}
            for operation in step.operations:
                self._do(operation)

    def scope(self, world: World, **more: Any) -> Scope:
        return Scope({**self._known, **dict(world.values), **more})

    def stop(self, region: Region, error: Stopped) -> None:
        for part in shadow(region):
            if part == EVERYWHERE:
                raise error
            self.stops.append((part, error))

    def _do(self, operation: Operation) -> None:
        try:
            after = _merged(
                pair for before in self.weights.items() for pair in self._after(operation, *before)
            )
            if isinstance(operation, Assign | Drop):
                after = _merged(pair for before in after.items() for pair in self._reduced(*before))
        except Fault as fault:
            raise faulty(self.run, self._position, operation, fault) from None
        if not after:
            raise self.stops[0][1] if self.stops else no_world(self.run, self._position, operation)
        self.weights = _rescaled(after)

    def _after(self, operation: Operation, world: World, weight: Quantity) -> Weighted:
        check_deadline()
        scope, region = self.scope(world), world.region
        match operation:
            case Draw(name=name, branches=branches):
                for branch in branches:
                    for value, factor, part in self._drawn(name, branch, world):
                        yield world.holding({name: value}, part), weight * packed(factor)
            case Observe():
                yield from _observed(operation, scope, world, weight)
            case Require(formula=formula):
                yield from (
                    (world._replace(region=p), weight) for p in scope.where(formula, region)
                )
            case Weigh(weight=factor):
                yield from _weighed(scope.cases(factor, region), world, weight)
            case Forbid(formula=formula):
                known = {name: value for name, value in world.values if type(value) is not Form}
                for part in scope.where(formula, region):
                    self.stop(part, forbidden(self.run, self._position, operation, known))
                parts = scope.where(~formula, region)
                yield from ((world._replace(region=part), weight) for part in parts)
            case Assign(values=assigned):
                for values, part in scope.joint(list(assigned.values()), region):
                    plain = [value if type(value) is str else expanded(value) for value in values]
                    yield world.holding(dict(zip(assigned, plain, strict=True)), part), weight
            case Drop(names=names):
                kept = tuple(item for item in world.values if item[0] not in names)
                yield world._replace(values=kept), weight

    def _drawn(self, name: str, branch: Branch, world: World) -> Iterator[tuple[Any, Any, Region]]:
        """Each value that a branch can give, with its weight and its region."""
        scope, law = self.scope(world), branch.source
        for whole in scope.where(branch.when, world.region):
            if not isinstance(law, Law):
                for (chance, value), part in scope.joint([branch.chance, law], whole):
                    yield value, chance, part
                continue
            for value, inner in _outcomes(name, law, scope, whole):
                drawn = self.scope(world, _drawn=value)
                for factor, part in drawn.cases(branch.weight_at(_DRAWN), inner):
                    yield value, factor, part

    def _reduced(self, world: World, weight: Quantity) -> Weighted:
        if not variables(world.region, weight):
            yield world, weight
            return
        values = dict(world.values)
        for new, piece in reduced(Piece(world.region, weight), list(values.values())):
            if piece.weight is None:
                self.stop(piece.region, diverges(self.run, self._position))
            elif len(variables(*new, *piece)) > len(values) + MAX_SPARE_VARIABLES:
                raise TooLarge(f"integrals nested over {MAX_SPARE_VARIABLES} deep")
            else:
                refuse_if_large(piece.weight)
                yield world.holding(dict(zip(values, new, strict=True)), piece.region), piece.weight


def _outcomes(name: str, law: Law, scope: Scope, region: Region) -> Iterator[tuple[Any, Region]]:
    """The values of a law if they are few, and else a variable."""
    name = name.fluent if isinstance(name, NewValue) else name
    stem = "u" if re.fullmatch(r"_\d+", name) else re.sub(r"\W+", "_", name)
    kind = "integer" if law.family.is_discrete else "real"
    variable = atom(sympy.Dummy(stem.strip("_") or "u", **{kind: True}))
    low, high = law.support
    if not (law.family.is_discrete and low and high):
        yield variable, region
        return
    for (first, last), part in scope.joint([low, high], region):
        if Form in (type(first), type(last)) or last - first >= MOST_SUMMANDS:
            yield variable, part
        else:
            yield from ((mpq(value), part) for value in range(int(first), int(last) + 1))


def _weighed(factors: Iterable[tuple[Any, Region]], world: World, weight: Quantity) -> Weighted:
    for factor, part in factors:
        if type(factor) is str:
            raise not_a_number(factor)
        yield world._replace(region=part), weight * packed(factor)


def _observed(operation: Observe, scope: Scope, world: World, weight: Quantity) -> Weighted:
    """The branches are added up first, so that a mixture stays one factor."""
    seen = operation.value
    factors: list[tuple[World, Quantity]] = []
    for branch in operation.branches:
        source = branch.source
        if isinstance(source, Law):
            after = world._replace(densities=world.densities + branch.is_continuous)
            factors += _weighed(scope.cases(branch.weight_at(seen), world.region), after, ONE)
            continue
        for whole in scope.where(branch.when, world.region):
            for (chance, point, value), part in scope.joint([branch.chance, source, seen], whole):
                if is_continuous(point) and type(value) is not str:
                    gap = expanded(point) - expanded(value)
                    yield from _pinned(gap, world._replace(region=part), weight * packed(chance))
                else:
                    parts = scope.where(equal(source, seen), part)
                    factors += _weighed(((chance, inner) for inner in parts), world, ONE)
    yield from ((after, weight * packed(factor)) for after, factor in _merged(factors).items())


def _pinned(gap: Quantity, world: World, weight: Quantity) -> Weighted:
    """An exact reading, that `gap` is 0: it fixes one variable, and weighs by its density."""
    if not is_continuous(gap):
        yield from ((world._replace(region=part), weight) for part in zero(world.region, gap))
        return
    for x in [x for x in reversed(variables(gap)) if not x.is_integer]:
        if (found := solutions(world.region, gap, x)) is not None:
            slope = from_expr(to_expr(gap).diff(x))
            for whole, root in found:
                there = substitute(slope, x, root)
                for sign, part in signs(whole, there):
                    if sign:
                        yield from _at(x, root, world._replace(region=part), weight * sign / there)
            for part in [] if variables(slope) else zero(world.region, slope):
                yield from _pinned(substitute(gap, x, ONE), world._replace(region=part), weight)
            return
    raise LimitExceeded("an exact reading has no formula unless it can be solved for a real value")


def _at(x: Any, root: Quantity, world: World, weight: Quantity) -> Weighted:
    values = {name: expanded(substitute(v, x, root)) for name, v in world.values if x in symbols(v)}
    for region, left in moved(Piece(world.region, weight), x, root):
        yield world.holding(values, region)._replace(densities=world.densities + 1), left


def _merged(pairs: Iterable[tuple[World, Quantity]]) -> dict[World, Quantity]:
    parts: dict[World, list[Quantity]] = {}
    for world, weight in pairs:
        if weight:
            parts.setdefault(world, []).append(weight)
            if len(parts) > MAX_WORLDS:
                raise TooLarge(f"over {MAX_WORLDS:,} cases at once")
    merged = {
        world: total(weights) if weights[1:] else weights[0] for world, weights in parts.items()
    }
    return {world: weight for world, weight in merged.items() if not _is_outweighed(world, merged)}


def _is_outweighed(world: World, weights: Mapping[World, Quantity]) -> bool:
    """By a world with the same future and one density less, whose weight no parameter can zero."""
    rival = weights.get(world._replace(densities=world.densities - 1))
    return rival is not None and len(variables(rival)) == len(symbols(rival))


def _rescaled(weights: dict[World, Quantity]) -> dict[World, Quantity]:
    """A factor that all the weight shares cancels in the end, and would only grow till then."""
    if len(weights) == 1:
        ((world, weight),) = weights.items()
        if len(groups := grouped(weight, lambda symbol: symbol.is_Dummy)) == 1:
            return {world: term(*groups)}
    return weights
