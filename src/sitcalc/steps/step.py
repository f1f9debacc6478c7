"""A history as regression leaves it: a few distinct steps, their order, and columns of numbers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sitcalc.history.numerals import Numerals
from sitcalc.memo import remembered
from sitcalc.steps.operations import Drop, Operation
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.names import Slot, slots_in
from sitcalc.terms.values import Rational

START = -1


@dataclass(frozen=True, eq=False)
class Step:
    """What one kind of action does to the variables that still matter, in order.

    A theory reuses its steps from query to query. A function under `memo.kept_on_first` keeps
    what it has worked out about this one in `compiled`, which must not grow without bound.
    """

    operations: tuple[Operation, ...]
    compiled: dict[Any, Any] = field(default_factory=dict, repr=False)

    @remembered
    def slots(self) -> tuple[Slot, ...]:
        return slots_in(name for op in self.operations for name in op.mentions)


@dataclass(frozen=True, eq=False)
class Dropping(Step):
    """It is `whole`, but with each of `dying` dropped after its last use.

    What dies differs from query to query, while most of what is compiled can be kept on `whole`.
    """

    whole: Step = field(kw_only=True, repr=False)
    dying: frozenset[str] = field(kw_only=True)


def undropped(step: Step) -> Step:
    return step.whole if isinstance(step, Dropping) else step


def dropping(whole: Step, dying: frozenset[str]) -> Step:
    """The step that drops each of `dying` right after its last use."""
    if not dying:
        return whole
    left = set(dying)
    backwards: list[Operation] = []
    for operation in reversed(whole.operations):
        if left and (done := left.intersection([*operation.reads, *operation.writes])):
            backwards.append(Drop(frozenset(done)))
            left -= done
        backwards.append(operation)
    return Dropping(tuple(reversed(backwards)), whole=whole, dying=dying)


@dataclass(frozen=True, eq=False)
class Run:
    """Steps in time order. Each array has an entry for each position.

    `order` says which of `steps` is done there, and each of them is done somewhere. `index` is the
    action's place in the history, or `START` for the priors. `first` is where its numbers begin.
    """

    steps: Sequence[Step]
    order: Integers
    index: Integers
    first: Integers
    numerals: Numerals

    @staticmethod
    def of(*operations: Operation, index: int = START) -> Run:
        """One step without slots."""
        zero = np.zeros(1, np.intp)
        return Run([Step(operations)], zero, zero + index, zero, Numerals([]))

    def __len__(self) -> int:
        return len(self.order)

    def __iter__(self) -> Iterator[Step]:
        return map(self.steps.__getitem__, self.order.tolist())

    @remembered
    def positions(self) -> list[Integers]:
        """For each step, where it is done."""
        by_step = np.argsort(self.order, kind="stable")
        ends = np.cumsum(np.bincount(self.order, minlength=len(self.steps))).tolist()
        return [by_step[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def floats(self, slot: Slot, positions: Integers) -> Floats:
        return self.numerals.floats[self.first[positions] + slot.place]

    def exact(self, slot: Slot, positions: Integers) -> list[Rational]:
        return self.numerals.exact((self.first[positions] + slot.place).tolist())

    def slots_at(self, position: int) -> dict[str, Rational]:
        slots, first = self.steps[self.order[position]].slots, int(self.first[position])
        values = self.numerals.exact([first + slot.place for slot in slots])
        return dict(zip(slots, values, strict=True))

    def distinct(
        self, slots: Sequence[Slot], positions: Integers
    ) -> tuple[list[tuple[Rational, ...]], Integers]:
        """The different values that `slots` have at `positions`, and which each position has."""
        return self.numerals.distinct(self.first[positions], [slot.place for slot in slots])

    def part(self, positions: Integers | slice) -> Run:
        """The run at these positions only."""
        order = self.order[positions]
        if len(order) == 1:
            used, order = order, np.zeros(1, np.intp)
        else:
            used, order = np.unique(order, return_inverse=True)
        steps = [self.steps[kind] for kind in used.tolist()]
        index, first = self.index[positions], self.first[positions]
        return replace(self, steps=steps, order=order, index=index, first=first)
