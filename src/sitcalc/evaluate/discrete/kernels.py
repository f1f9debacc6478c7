"""What one operation does to one world: the new values that it can give, each with a weight."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from gmpy2 import mpq

from sitcalc.evaluate.block import Unsuited, Violation, faulty, forbidden
from sitcalc.evaluate.discrete.scalars import (
    PART,
    Function,
    Undefined,
    World,
    as_number,
    exact_function,
)
from sitcalc.evaluate.discrete.weights import Weight, Weights
from sitcalc.steps.distributions import Branch, Law, by_condition, weights_at
from sitcalc.steps.operations import Assign, Draw, Forbid, Observe, Operation, Require, Weigh
from sitcalc.steps.step import Run
from sitcalc.terms import var
from sitcalc.terms.values import Fault, Value, holds, is_rational

MAX_VALUES = 2**17
# A law with a peak is mostly tails, long before it is too large to list.
_MOST_PEAKED_VALUES = 2**12

Row = tuple[Value, ...]
Outcomes = list[tuple[Row, Weight]]

_DRAWN = "_drawn"
_SAMPLE = 16


@dataclass(frozen=True, eq=False)
class Windowed(Draw):
    """A draw whose laws give only the integers in `window`, each with its own full mass."""

    window: tuple[range, ...] = ()


class Offence(Exception):
    """An operation meets an error in this world. It counts only if the world has weight."""

    def __init__(
        self, operation: Operation, world: World, fault: Fault | None = None, name: str = ""
    ) -> None:
        self.operation, self.fault, self.name = operation, fault, name
        self.world: Mapping[str, Value] = {
            key: value
            for key, value in world.items()
            if isinstance(key, str) and not isinstance(value, Undefined)
        }

    def at(self, run: Run, position: int) -> Violation:
        if self.fault is None and isinstance(self.operation, Forbid):
            return forbidden(run, position, self.operation, self.world)
        return faulty(run, position, self.operation, self.fault, self.name)


class Kernel:
    """Maps the values of `inputs` to outcomes for `outputs`. No outcome has the weight 0."""

    def __init__(self, operation: Operation, weights: Weights) -> None:
        self.operation = operation
        self.slots, self.names = slots_and_names(operation)
        self.inputs = self.slots + self.names
        self.outputs = tuple(operation.writes)
        self._outcomes = _COMPILERS[type(operation)](operation, weights)

    def __call__(self, values: Iterable[Value]) -> Outcomes:
        world: World = dict(zip(self.inputs, values, strict=True))
        try:
            return self._outcomes(world)
        except Fault as fault:
            raise Offence(self.operation, world, fault) from None

    def foresees_more(self, rows: Sequence[Row], limit: int) -> bool:
        """Whether a few of these rows show that all will have more outcomes than `limit`."""
        if not isinstance(self.operation, Draw) or len(rows) < 8 * _SAMPLE:
            return False
        counts = []
        for row in rows[:: len(rows) // _SAMPLE]:
            with suppress(Offence):
                counts.append(len(self(row)))
        # One odd row must not count for many.
        return (sum(counts) - max(counts, default=0)) * len(rows) > limit * _SAMPLE


Compiled = Callable[[World], Outcomes]


def slots_and_names(operation: Operation) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """What it mentions, in the order in which its kernel takes the values."""
    return tuple(sorted(operation.mentions - operation.reads)), tuple(sorted(operation.reads))


def is_graded(operation: Operation) -> bool:
    """Whether it can give some worlds a density factor and others none."""
    return isinstance(operation, Observe) and len({b.is_continuous for b in operation.branches}) > 1


def is_wide(draw: Draw) -> bool:
    """Whether it has too many values to list, so that it needs a window."""
    for branch in draw.branches:
        if isinstance(branch.source, Law) and not branch.is_continuous:
            low, high = branch.source.support
            if low is None or high is None:
                return True
            count: Any = (high - low).value
            is_flat = branch.source.family.name == "discrete_uniform"
            if is_rational(count) and count >= (MAX_VALUES if is_flat else _MOST_PEAKED_VALUES):
                return True
    return False


def _assign(operation: Assign, weights: Weights) -> Compiled:
    functions = {name: exact_function(term) for name, term in operation.values.items()}

    def outcomes(world: World) -> Outcomes:
        values = []
        for name, function in functions.items():
            try:
                values.append(function(world))
            except Fault as fault:
                if name[0] != PART:
                    raise Offence(operation, world, fault, name) from None
                values.append(Undefined(str(fault)))
        return [(tuple(values), weights.one)]

    return outcomes


def _require(operation: Require, weights: Weights) -> Compiled:
    formula = exact_function(operation.formula)
    return lambda world: [((), weights.one)] if holds(formula(world)) else []


def _forbid(operation: Forbid, weights: Weights) -> Compiled:
    formula = exact_function(operation.formula)

    def outcomes(world: World) -> Outcomes:
        if holds(formula(world)):
            raise Offence(operation, world)
        return [((), weights.one)]

    return outcomes


def _weigh(operation: Weigh, weights: Weights) -> Compiled:
    function = weights.function(operation.weight)
    return lambda world: [((), weight)] if weights.alive(weight := function(world)) else []


def _observe(operation: Observe, weights: Weights) -> Compiled:
    def functions(is_continuous: bool) -> list[Function]:
        branches = (b for b in operation.branches if b.is_continuous == is_continuous)
        return list(map(weights.function, weights_at(branches, operation.value)))

    masses, densities = functions(False), functions(True)
    # A density factor that every world gets need not be counted.
    kinds = (masses, weights.one), (densities, weights.density if masses else weights.one)

    def outcomes(world: World) -> Outcomes:
        for shares, factor in kinds:
            total = weights.zero
            for share in shares:
                total = weights.plus(total, share(world))
            if weights.alive(total):
                return [((), weights.times(total, factor))]
        return []

    return outcomes


def _draw(operation: Draw, weights: Weights) -> Compiled:
    window = operation.window if isinstance(operation, Windowed) else None
    groups = [
        (exact_function(when), [_branch(branch, window, weights) for branch in group])
        for when, group in by_condition(operation.branches).items()
    ]

    def outcomes(world: World) -> Outcomes:
        found: dict[Value, Weight] = {}
        for branch in (branch for when, group in groups if holds(when(world)) for branch in group):
            for value, weight in branch(world):
                found[value] = weights.plus(found[value], weight) if value in found else weight
        return [((value,), weight) for value, weight in found.items() if weights.alive(weight)]

    return outcomes


def _branch(
    branch: Branch, window: Sequence[range] | None, weights: Weights
) -> Callable[[World], Iterable[tuple[Value, Weight]]]:
    law, chance = branch.source, weights.function(branch.chance)
    if isinstance(law, Law):
        values = _support(law, window)
        density = law.density(var(_DRAWN))
        mass, is_even = weights.function(density), _DRAWN not in density.names
    else:
        point = exact_function(law)

    def outcomes(world: World) -> Iterable[tuple[Value, Weight]]:
        if not weights.alive(share := chance(world)):
            return []
        if not isinstance(law, Law):
            return [(point(world), share)]
        if is_even:
            return dict.fromkeys(values(world), weights.times(share, mass(world))).items()
        return [(x, weights.times(share, mass(world | {_DRAWN: x}))) for x in values(world)]

    return outcomes


def _support(law: Law, window: Sequence[range] | None) -> Callable[[World], list[Value]]:
    ends = [exact_function(end) if end else None for end in law.support]

    def values(world: World) -> list[Value]:
        low, high = (_whole(end(world)) if end else None for end in ends)
        if window is not None:
            spans = [
                range(
                    span.start if low is None else max(span.start, low),
                    span.stop if high is None else min(span.stop, high + 1),
                )
                for span in window
            ]
        elif low is None or high is None or high - low >= MAX_VALUES:
            raise Unsuited(f"`{law.family.name}` has too many values for a table")
        else:
            spans = [range(low, high + 1)]
        return [mpq(x) for span in spans for x in span]

    return values


def _whole(end: Value) -> int:
    return int(math.floor(as_number(end) + mpq(1, 2)))


_COMPILERS: dict[type, Callable[..., Compiled]] = {
    Assign: _assign,
    Require: _require,
    Forbid: _forbid,
    Weigh: _weigh,
    Observe: _observe,
    Draw: _draw,
    Windowed: _draw,
}
