"""A step cut into stages for a chain, and a run spelt out as letters.

A letter is a stage with values for its slots: it does the same to a row wherever it stands.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.discrete.kernels import Kernel, Outcomes, Row
from sitcalc.evaluate.discrete.readings import Reading
from sitcalc.evaluate.discrete.weights import Weight, Weights
from sitcalc.memo import Memo
from sitcalc.steps.operations import Drop, Operation
from sitcalc.steps.step import Run, Step
from sitcalc.terms.arrays import Integers

_MAX_LETTERS = 2**12
_FEW_POSITIONS = 12

Names = tuple[str, ...]
# A row on its way through a stage starts with the number of the row that it came from.
Paths = list[tuple[Row, Weight]]


class Spread(NamedTuple):
    """Where some rows go. If nowhere, `last` is the operation that removed the last of them."""

    names: Names
    paths: Paths
    last: Operation | None


class Stage:
    """Operations that are done together. If there is a `reading`, it is the only one."""

    def __init__(
        self, parts: Sequence[Kernel | Drop], weights: Weights, reading: Reading | None = None
    ) -> None:
        self.reading, self._parts, self._weights = reading, parts, weights
        kernels = [part for part in parts if isinstance(part, Kernel)]
        self.slots = tuple(sorted({slot for kernel in kernels for slot in kernel.slots}))
        self.vectorised = Letter(self, None)
        self._letters: Memo[Row, Letter] = Memo(_MAX_LETTERS)

    def letter(self, values: Row) -> Letter:
        return self._letters.get(values) or self._letters.keep(values, Letter(self, values))

    def letter_at(self, run: Run, position: int) -> Letter:
        slots = run.slots_at(position) if self.slots else {}
        return self.letter(tuple(map(slots.__getitem__, self.slots)))

    def spread(self, values: Row, names: Names, rows: Iterable[Row], limit: int) -> Spread:
        """Each of `rows` is a number of its own, and then the values of `names`."""
        paths = [(row + values, self._weights.one) for row in rows]
        width = 1 + len(names) + len(values)
        places = dict(zip(names + self.slots, range(1, width), strict=True))
        last = None
        for part in self._parts:
            if isinstance(part, Drop):
                places = {name: place for name, place in places.items() if name not in part.names}
                paths, width = self._merged(paths, places.values()), 1 + len(places)
                places = dict(zip(places, range(1, width), strict=True))
            else:
                last = part.operation if paths else last
                paths = self._extended(paths, part, places, limit)
                places.update((name, width + offset) for offset, name in enumerate(part.outputs))
                width += len(part.outputs)
        names = tuple(sorted(name for name in places if name[0] != "#"))
        return Spread(names, self._merged(paths, map(places.__getitem__, names)), last)

    def _extended(
        self, paths: Paths, kernel: Kernel, places: Mapping[str, int], limit: int
    ) -> Paths:
        inputs, times = picker(map(places.__getitem__, kernel.inputs)), self._weights.times
        keys = [inputs(row) for row, _ in paths]
        if kernel.foresees_more(keys, limit):
            raise too_many_rows()
        known: dict[Row, Outcomes] = {}
        extended: Paths = []
        for key, (row, weight) in zip(keys, paths, strict=True):
            outcomes = known.get(key)
            if outcomes is None:
                check_deadline()
                outcomes = known[key] = kernel(key)
                if not kernel.names and len(outcomes) * len(paths) > limit:
                    raise too_many_rows()
            for values, factor in outcomes:
                extended.append((row + values, times(weight, factor)))
            if len(extended) > limit:
                raise too_many_rows()
        return extended

    def _merged(self, paths: Paths, places: Iterable[int]) -> Paths:
        kept = picker([0, *places])
        merged: dict[Row, Weight] = {}
        repeated: dict[Row, list[Weight]] = defaultdict(list)
        for row, weight in paths:
            if (key := kept(row)) in merged:
                repeated[key].append(weight)
            else:
                merged[key] = weight
        for key, more in repeated.items():
            merged[key] = self._weights.sum([merged[key], *more])
        return list(merged.items())


@dataclass(frozen=True, eq=False, slots=True)
class Letter:
    """Without `values` it stands for its stage's reading, whose weights are computed later."""

    stage: Stage
    values: Row | None


class _Plan:
    """The stages of a step: `whole` has all its operations, and `cut` has its readings apart."""

    def __init__(self, step: Step, weights: Weights) -> None:
        parts = [op if isinstance(op, Drop) else Kernel(op, weights) for op in step.operations]
        self.whole = Stage(parts, weights)
        self.cut: list[Stage] = []
        start = 0
        for place, part in enumerate(parts):
            if isinstance(part, Kernel) and (reading := Reading.of(part, weights)):
                self.cut += [Stage(parts[start:place], weights)] if start < place else []
                self.cut.append(Stage([part], weights, reading))
                start = place + 1
        self.cut += [Stage(parts[start:], weights)] if start < len(parts) else []
        self._spelt: Memo[tuple[object, ...], list[Letter]] = Memo(_MAX_LETTERS)
        self._width = max((int(slot[1:]) + 1 for slot in step.slots), default=0)

    def stages(self, run: Run, positions: Integers) -> list[tuple[Stage, bool]]:
        """The stages to use at these positions, each with whether it is vectorised."""
        suited = [bool(s.reading and s.reading.suits(run, positions)) for s in self.cut]
        return list(zip(self.cut, suited, strict=True)) if any(suited) else [(self.whole, False)]

    def letters_at(self, run: Run, position: int, first: int) -> list[Letter]:
        key = tuple(run.numerals.items[first : first + self._width])
        return self._spelt.get(key) or self._spelt.keep(
            key,
            [
                stage.vectorised if is_vectorised else stage.letter_at(run, position)
                for stage, is_vectorised in self.stages(run, np.array([position]))
            ],
        )


class Spelling(NamedTuple):
    """The letters of a run, the position of each, and whether any is vectorised."""

    letters: list[Letter]
    positions: Integers
    has_readings: bool


def spell(run: Run, weights: Weights) -> Spelling:
    plans = [_plan(step, weights) for step in run.steps]
    if len(run) > _FEW_POSITIONS * len(plans):
        return _by_columns(run, plans)
    letters: list[Letter] = []
    positions: list[int] = []
    for position, (kind, first) in enumerate(
        zip(run.order.tolist(), run.first.tolist(), strict=True)
    ):
        letters += (own := plans[kind].letters_at(run, position, first))
        positions += [position] * len(own)
    return Spelling(letters, np.array(positions), any(letter.values is None for letter in letters))


def only_letter(run: Run, weights: Weights) -> Letter:
    """Of a run of one step without slots."""
    return _plan(run.steps[0], weights).whole.letter(())


def _by_columns(run: Run, plans: list[_Plan]) -> Spelling:
    stages = [plan.stages(run, at) for plan, at in zip(plans, run.positions, strict=True)]
    lengths = np.array(list(map(len, stages)))[run.order]
    starts = np.cumsum(lengths) - lengths
    codes, alphabet = np.empty(lengths.sum(), np.intp), list[Letter]()
    for own, at in zip(stages, run.positions, strict=True):
        for offset, (stage, is_vectorised) in enumerate(own):
            if is_vectorised:
                codes[starts[at] + offset] = len(alphabet)
                alphabet.append(stage.vectorised)
            else:
                rows, which = run.distinct(stage.slots, at)
                codes[starts[at] + offset] = which + len(alphabet)
                alphabet.extend(map(stage.letter, rows))
    return Spelling(
        np.fromiter(alphabet, object)[codes].tolist(),
        np.repeat(np.arange(len(run)), lengths),
        any(letter.values is None for letter in alphabet),
    )


def picker(places: Iterable[int]) -> Callable[[Row], Row]:
    """A function that gives the items of a row at these places, always as a tuple."""
    chosen = tuple(places)
    if len(chosen) > 1:
        return itemgetter(*chosen)
    return itemgetter(slice(chosen[0], chosen[0] + 1) if chosen else slice(0))


def too_many_rows() -> Unsuited:
    return Unsuited("the table of joint values has too many rows")


def _plan(step: Step, weights: Weights) -> _Plan:
    key = _Plan, weights
    return step.compiled.get(key) or step.compiled.setdefault(key, _Plan(step, weights))
