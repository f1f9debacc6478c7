"""A history as regression leaves it: a few distinct steps, their order, and columns of numbers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sitcalc.history.numerals import Numerals, grouped
from sitcalc.memo import remembered
from sitcalc.steps.operations import Drop, Operation
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.names import Slot, slots_in
from sitcalc.terms.values import Rational

START = -1


class Step:
    """What one kind of action does to the variables that still matter, in order.

    A theory reuses its steps from query to query. A function under `memo.kept_on_first` keeps
    what it has worked out about this one in `compiled`, which must not grow without bound.
    """

    dying: frozenset[str] = frozenset()

    def __init__(self, operations: tuple[Operation, ...]) -> None:
        self.operations = operations
        self.compiled: dict[Any, Any] = {}

    @property
    def whole(self) -> Step:
        """The step that it is, but for dropping each of `dying` after its last use.

        What dies differs from query to query, so most of what is compiled is best kept there.
        """
        return self

    @remembered
    def slots(self) -> tuple[Slot, ...]:
        if self.whole is not self:
            return self.whole.slots
        return slots_in(frozenset[str]().union(*[op.mentions for op in self.operations]))


class _Dropping(Step):
    def __init__(self, whole: Step, dying: frozenset[str]) -> None:
        self._whole, self.dying, self.compiled = whole, dying, {}

    @property
    def whole(self) -> Step:
        return self._whole

    @remembered
    def operations(self) -> tuple[Operation, ...]:
        left = set(self.dying)
        backwards: list[Operation] = []
        for operation in reversed(self._whole.operations):
            if left and (done := left.intersection([*operation.reads, *operation.writes])):
                backwards.append(Drop(frozenset(done)))
                left -= done
            backwards.append(operation)
        return tuple(reversed(backwards))


def dropping(whole: Step, dying: frozenset[str]) -> Step:
    """The step that drops each of `dying` right after its last use."""
    return _Dropping(whole, dying) if dying else whole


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
    def compiled(self) -> dict[Any, Any]:
        """As on a step."""
        return {}

    @remembered
    def positions(self) -> list[Integers]:
        """For each step, where it is done."""
        return grouped(self.order, len(self.steps))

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
            is_used = np.bincount(order).astype(bool)
            used, order = is_used.nonzero()[0], (is_used.cumsum() - 1).take(order)
        steps = [self.steps[kind] for kind in used.tolist()]
        index, first = self.index[positions], self.first[positions]
        return Run(steps, order, index, first, self.numerals)
