"""One operation as a factor: its kernel, tabulated over the values that its inputs can have."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.arrays import Floats, Integers
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.distributions import Law
from sitcalc.evaluate.operations import Assign, Draw, Observe, Operation
from sitcalc.evaluate.steps import Run
from sitcalc.evaluate.table.factors import require_room
from sitcalc.evaluate.table.kernels import Kernel, Offence, Outcomes, Row, Windowed
from sitcalc.evaluate.table.narrowing import narrowed
from sitcalc.evaluate.table.readings import Reading
from sitcalc.evaluate.table.scalars import PART
from sitcalc.evaluate.table.weights import Array, Weights
from sitcalc.limits import check_deadline
from sitcalc.memo import Memo
from sitcalc.terms import Term, const, substitute
from sitcalc.values import Value

_MOST_CELLS = 2**18
_CELLS_KEPT = 2**18
_FEW_VALUES = 12

# For each input: the axis that it varies along, or None, and its values there.
Layout = tuple[tuple[int | None, Row], ...]


class Tabulated(NamedTuple):
    """A factor over some axes, and over the new `values` too if the piece makes a node of them.

    With no `table`, `values` has the one result for each cell. It `can_kill` if some cell has no
    outcome. `offences` are by cell, counted along all axes.
    """

    values: Row
    table: Array | None
    codes: Integers | None = None
    can_kill: bool = False
    offences: Mapping[int, Offence] = {}


_SMALL_TABLES: Memo[Hashable, Tabulated] = Memo(1024)


class Piece:
    """An operation with at most one output. `names` are the variables that it reads."""

    def __init__(self, operation: Operation, weights: Weights) -> None:
        self.operation, self._weights = operation, weights
        inputs = sorted(operation.mentions)
        self.slots = tuple([name for name in inputs if name[0] == "#"])
        self.names = tuple(inputs[len(self.slots) :])
        self.output: str | None = next(iter(operation.writes), None)
        self.is_draw = isinstance(operation, Draw)
        terms = operation.terms if isinstance(operation, Assign) and not self.slots else ()
        self.is_copy = any(term.op == "var" for term in terms)
        self._tables: dict[tuple[Row, Layout], Tabulated] = {}
        self._cells_kept = 0

    @cached_property
    def kernel(self) -> Kernel:
        return Kernel(self.operation, self._weights)

    @cached_property
    def reading(self) -> Reading | None:
        return Reading.of(self.kernel, self._weights) if self.slots else None

    @cached_property
    def narrowed(self) -> tuple[dict[str, Piece], list[Piece]]:
        """The pieces that set its parts, and those that do its work from them."""
        parts, rests = narrowed(self.operation)
        return (
            {name: Piece(Assign({name: term}), self._weights) for name, term in parts.items()},
            [Piece(rest, self._weights) for rest in rests],
        )

    def given(self, names: tuple[str, ...], values: Row) -> Piece:
        """The piece for these values of some variables, which may make others irrelevant."""
        found = self._specialised.get((names, values))
        if found is None:
            bindings = dict(zip(names, map(const, values), strict=True))
            operation = self.operation.map(lambda term: substitute(term, bindings))
            found = self._specialised.keep((names, values), Piece(operation, self._weights))
        return found

    def tabulated(self, layout: Layout, run: Run, position: int) -> Tabulated:
        slots: Row = ()
        if self.slots:
            if self.reading and (found := self._read(self.reading, layout, run, position)):
                return found
            slots = tuple(map(run.slots_at(position).__getitem__, self.slots))
        found = self._tables.get((slots, layout))
        if found is None:
            found = self._borrowed(slots, layout)
            cells = 64 + len(found.values) + (0 if found.table is None else found.table.size)
            if self._cells_kept > _CELLS_KEPT:
                self._tables, self._cells_kept = {}, 0
            self._tables[slots, layout], self._cells_kept = found, self._cells_kept + cells
        return found

    @cached_property
    def _specialised(self) -> Memo[tuple[tuple[str, ...], Row], Piece]:
        return Memo(256)

    @cached_property
    def _features(self) -> Memo[Layout, tuple[list[int], list[Row], Floats]]:
        return Memo(8)

    def _read(self, reading: Reading, layout: Layout, run: Run, position: int) -> Tabulated | None:
        at = np.array([position])
        if not reading.suits(run, at):
            return None
        known = self._features.get(layout)
        if known is None:
            shape, rows = _cells(layout)
            known = self._features.keep(layout, (shape, rows, reading.features(rows)))
        shape, rows, features = known
        line = reading.weights(features[:, None], run, at)
        reading.settle(line, lambda _, place: rows[place], run, at)
        if np.isnan(line).any():
            return None
        return Tabulated((), line.reshape(shape), can_kill=not self._weights.alive(line).all())

    def _borrowed(self, slots: Row, layout: Layout) -> Tabulated:
        """Axioms for `lit(1)`, `lit(2)` and so on differ only in names, and share small tables."""
        if sum([len(values) for _, values in layout]) > _FEW_VALUES:
            return self._tabulate(slots, layout)
        key = _shape(self.operation, self.slots + self.names), self._weights, slots, layout
        found = _SMALL_TABLES.get(key)
        if found is None:
            found = self._tabulate(slots, layout)
            if not found.offences and len(found.values) <= _FEW_VALUES:
                _SMALL_TABLES.keep(key, found)
        return found

    def _tabulate(self, slots: Row, layout: Layout) -> Tabulated:
        shape, rows = _cells(layout)
        outcomes: list[Outcomes] = []
        offences: dict[int, Offence] = {}
        count = next_check = 0
        for row in rows:
            try:
                outcomes.append(self.kernel(slots + row))
            except Offence as offence:
                offences[len(outcomes)] = offence.with_traceback(None)
                outcomes.append([])
            count += len(outcomes[-1])
            if count > next_check:
                check_deadline()
                next_check += 256
            if count > 4 * _MOST_CELLS:
                raise _too_large()
        can_kill = not all(outcomes)
        if self.output and not self.is_draw and len(shape) <= 1 and not can_kill:
            return Tabulated(tuple([cell[0][0][0] for cell in outcomes]), None)
        if self.output is None or not count:
            line = [cell[0][1] if cell else self._weights.zero for cell in outcomes]
            found = Tabulated((), np.array(line, self._weights.dtype).reshape(shape))
        else:
            found = _with_new_node(outcomes, shape, self._weights)
        return found._replace(can_kill=True, offences=offences) if can_kill else found


def pieces(operation: Operation, weights: Weights) -> list[Piece]:
    """An `Assign` has one for each variable, so that it couples only what its terms do."""
    # They are kept on the operation, since many steps share it, as `cached_property` would do.
    known = vars(operation).setdefault("pieces", {})
    if weights not in known:
        each = [operation]
        if isinstance(operation, Assign) and len(operation.values) != 1:
            each = [replace(operation, values=dict([item])) for item in operation.values.items()]
        known[weights] = [Piece(part, weights) for part in each]
    return known[weights]


def rows_at(layout: Layout, is_wanted: Array) -> list[Row]:
    """The values of the inputs in each of the wanted cells."""
    cells = is_wanted.nonzero()
    columns = [
        values * len(cells[0]) if axis is None else map(values.__getitem__, cells[axis].tolist())
        for axis, values in layout
    ]
    return list(zip(*columns, strict=True)) or [()]


def _shape(operation: Operation, inputs: Sequence[str]) -> tuple[object, ...]:
    """It is the same for operations that differ only in the names of their variables."""
    numbers: dict[Term, int] = {}
    nodes: list[Hashable] = []

    def number(term: Term) -> Hashable:
        if not term.names:
            return term
        if term not in numbers:
            label = inputs.index(term.label) if term.op == "var" else term.label
            nodes.append((term.op, label, *map(number, term.args)))
            numbers[term] = len(nodes)
        return numbers[term]

    branches = operation.branches if isinstance(operation, Draw | Observe) else ()
    laws = [
        isinstance(law := branch.source, Law)
        and (law.family.name, not law.cut_low, not law.cut_high)
        for branch in branches
    ]
    window = operation.window if isinstance(operation, Windowed) else None
    is_lenient = any(name[0] == PART for name in operation.writes)
    return (
        type(operation),
        window,
        is_lenient,
        tuple(laws),
        tuple(map(number, operation.terms)),
        tuple(nodes),
    )


def _cells(layout: Layout) -> tuple[list[int], list[Row]]:
    """The length of each axis, and the values of the inputs in each cell."""
    lengths = {axis: len(values) for axis, values in layout if axis is not None}
    shape = [lengths[axis] for axis in range(len(lengths))]
    if math.prod(shape) > _MOST_CELLS:
        raise _too_large()
    return shape, rows_at(layout, np.ones(shape or 1, bool))


def _with_new_node(outcomes: Sequence[Outcomes], shape: list[int], weights: Weights) -> Tabulated:
    codes: dict[Value, int] = {}
    numbered = [[codes.setdefault(row[0], len(codes)) for row, _ in cell] for cell in outcomes]
    most = max(map(len, outcomes))
    is_sparse = len(codes) > 4 * most and len(codes) * len(outcomes) > 256
    width = most if is_sparse else len(codes)
    require_room(width * len(outcomes), weights)
    table = [weights.zero] * (width * len(outcomes))
    for start, cell, places in zip(itertools.count(0, width), outcomes, numbered):
        for place, (_, weight) in zip(range(width) if is_sparse else places, cell, strict=False):
            table[start + place] = weight
    padded = [places + [0] * (width - len(places)) for places in numbered] if is_sparse else None
    return Tabulated(
        tuple(codes),
        np.array(table, weights.dtype).reshape(*shape, width),
        None if padded is None else np.array(padded).reshape(*shape, width),
    )


def _too_large() -> Unsuited:
    return Unsuited("an axiom relates too many combinations of values for a table")
