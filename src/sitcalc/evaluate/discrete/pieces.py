"""An operation as a network does it, with all that is worth keeping from one time to the next."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from sitcalc.evaluate.discrete.kernels import Kernel, Row, Windowed, slots_and_names
from sitcalc.evaluate.discrete.narrowing import narrowed
from sitcalc.evaluate.discrete.readings import Reading
from sitcalc.evaluate.discrete.scalars import PART
from sitcalc.evaluate.discrete.tabulation import Layout, Tabulated, all_rows, shape_of, tabulate
from sitcalc.evaluate.discrete.weights import Weights
from sitcalc.memo import Memo, remembered
from sitcalc.steps.distributions import Law
from sitcalc.steps.operations import Assign, Draw, Observe, Operation
from sitcalc.steps.step import Run
from sitcalc.terms import Term, const, substitute
from sitcalc.terms.arrays import Floats

_CELLS_KEPT, _LARGEST_KEPT = 2**18, 2**21
_FEW_VALUES = 12

_SMALL_TABLES: Memo[Hashable, Tabulated] = Memo(1024)


class Piece:
    """An operation with at most one output. `names` are the variables that it reads."""

    def __init__(self, operation: Operation, weights: Weights) -> None:
        self.operation, self._weights = operation, weights
        self.slots, self.names = slots_and_names(operation)
        self.output: str | None = next(iter(operation.writes), None)
        self.is_draw = isinstance(operation, Draw)
        terms = operation.terms if isinstance(operation, Assign) and not self.slots else ()
        self.is_copy = any(term.op == "var" and term.label[0] != PART for term in terms)
        self._tables: dict[Layout, Tabulated] = {}
        self._cells_kept = 0

    @remembered
    def kernel(self) -> Kernel:
        return Kernel(self.operation, self._weights)

    @remembered
    def reading(self) -> Reading | None:
        return Reading.of(self.kernel, self._weights) if self.slots else None

    @remembered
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
        if self.slots:
            if self.reading and (found := self._read(self.reading, layout, run, position)):
                return found
            numbers = run.slots_at(position)
            layout = tuple([(None, (numbers[slot],)) for slot in self.slots]) + layout
        found = self._tables.get(layout)
        if found is None:
            found = self._borrowed(layout)
            cells = 64 + sum([len(values) for _, values in layout]) + len(found.values)
            cells += 0 if found.table is None else found.table.size
            if cells < _LARGEST_KEPT:
                if self._cells_kept > _CELLS_KEPT:
                    self._tables, self._cells_kept = {}, 0
                self._tables[layout] = found
                self._cells_kept += cells
        return found

    @remembered
    def _specialised(self) -> Memo[tuple[tuple[str, ...], Row], Piece]:
        return Memo(256)

    @remembered
    def _features(self) -> Memo[Layout, tuple[list[int], list[Row], Floats]]:
        return Memo(8)

    def _read(self, reading: Reading, layout: Layout, run: Run, position: int) -> Tabulated | None:
        at = np.array([position])
        if not reading.suits(run, at):
            return None
        known = self._features.get(layout)
        if known is None:
            rows = all_rows(layout)
            known = self._features.keep(layout, (shape_of(layout), rows, reading.features(rows)))
        shape, rows, features = known
        line, blur = reading.weights(features[:, None], run, at)
        reading.settle(line, lambda _, place: rows[place], run, at)
        if np.isnan(line).any():
            return None
        can_kill = not self._weights.alive(line).all()
        return Tabulated((), line.reshape(shape), can_kill=can_kill, blur=blur)

    def _borrowed(self, layout: Layout) -> Tabulated:
        """Axioms for `lit(1)`, `lit(2)` and so on differ only in names, and share small tables."""
        if sum([len(values) for _, values in layout]) > _FEW_VALUES:
            return tabulate(self.kernel, layout, self._weights)
        key = _form(self.operation, self.slots + self.names), self._weights, layout
        found = _SMALL_TABLES.get(key)
        if found is None:
            found = tabulate(self.kernel, layout, self._weights)
            if not found.offences and len(found.values) <= _FEW_VALUES:
                _SMALL_TABLES.keep(key, found)
        return found


def pieces(operation: Operation, weights: Weights) -> list[Piece]:
    """An `Assign` has one for each variable, so that it couples only what its terms do."""
    if (Piece, weights) not in operation.compiled:
        each = [operation]
        if isinstance(operation, Assign) and len(operation.values) != 1:
            each = [replace(operation, values=dict([item])) for item in operation.values.items()]
        operation.compiled[Piece, weights] = [Piece(part, weights) for part in each]
    return operation.compiled[Piece, weights]


def _form(operation: Operation, inputs: Sequence[str]) -> tuple[object, ...]:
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
