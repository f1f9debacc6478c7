"""An operation as a table over the nodes that it reads, kept from one query to the next."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import replace
from operator import methodcaller
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.discrete.columns import Coded, Column, Frame, distinct, listed, rearranged
from sitcalc.evaluate.discrete.factors import require_room
from sitcalc.evaluate.discrete.likelihood import Arithmetic
from sitcalc.evaluate.discrete.narrowing import by_context, narrowed
from sitcalc.evaluate.discrete.outcomes import Abbreviate, Truncated, assigned, drawn, likelihood
from sitcalc.evaluate.discrete.weights import Array, Weights, spread
from sitcalc.memo import Memo, remembered
from sitcalc.steps.distributions import Branch
from sitcalc.steps.operations import Assign, Draw, Observe, Operation, Require
from sitcalc.terms import FORMULAS, Term, const, postorder, substitute, var
from sitcalc.terms.arrays import Integers
from sitcalc.terms.names import Auxiliary

# Limits on the memory of the tables that are kept, in cells: by an axiom, and by a question
# or a subterm, of which there may be thousands.
CELLS_KEPT, _PART_CELLS_KEPT = 2**22, 2**14
_CELLS_PER_TABLE = 2**8
# Tuning: a function is written out as weights of 0 and 1 up to this many cells.
_DENSE_FUNCTION = 2**9
# Tuning: a longer table of Dists is unlikely to have a twin.
_FEW_BRANCHES = 16


class Values:
    """A variable's value at each value of its node. Equal ones are one object, as terms are."""

    __slots__ = ("__weakref__", "column", "size")
    column: Column
    size: int


_VALUES: WeakValueDictionary[Hashable, Values] = WeakValueDictionary()
_FIRST_PIECES: WeakValueDictionary[Hashable, Piece] = WeakValueDictionary()

# For each input its axis and its `Values`, or None and its one value.
Layout: TypeAlias = tuple[tuple[int | None, Any], ...]


class Table(NamedTuple):
    """What an operation comes to. Its arrays have an axis for each node that it reads.

    `values` are those of its output. With `weights` or `codes`, that is a new node, whose axis
    comes last; otherwise it is known, or a function of the one node that is read. Where faults
    were noted, `frame` has them.
    """

    values: Any = None
    weights: Weights | None = None
    codes: Integers | None = None
    has_zeros: bool = False
    frame: Frame | None = None
    amplification: float = 1.0
    cells: int = 0


class Piece:
    """An operation with at most one `output`. It reads the variables `names` and the `slots`."""

    def __init__(self, operation: Operation, is_exact: bool) -> None:
        self.operation, self._is_exact = operation, is_exact
        self.names = sorted(operation.reads)
        self.slots = sorted(operation.mentions - operation.reads)
        self.output: str | None = next(iter(operation.writes), None)
        self.is_conditional = self.output is not None and not isinstance(operation, Truncated)
        is_plain = isinstance(operation, Assign) and not self.slots
        self.is_copy = is_plain and any(term.op == "var" for term in operation.terms)
        is_part = operation.axiom is None and isinstance(operation, Require | Abbreviate)
        self._room = _PART_CELLS_KEPT if is_part else CELLS_KEPT
        self._tables: dict[Layout, Table] = {}
        self._tests_of: dict[frozenset[str], tuple[list[Term], frozenset[str]]] = {}
        self._cells = 0
        self._latest: tuple[Layout, dict[Term, Column]] = (), {}

    @remembered
    def length(self) -> int:
        """How many subterms it has, which for a table is about its size."""
        return len(postorder(self.operation.terms))

    @remembered
    def narrowed(self) -> tuple[list[Piece], list[Piece]]:
        """The pieces that set its parts, and those that do its work from them."""
        parts, rests = (
            [Piece(op, self._is_exact) for op in ops] for ops in narrowed(self.operation)
        )
        return parts, rests

    @remembered
    def by_context(self) -> list[Piece]:
        return [Piece(half, self._is_exact) for half in by_context(self.operation)]

    def given(self, known: tuple[tuple[str, Any], ...]) -> Piece:
        """The piece for these values of some variables, which may make others irrelevant."""
        found = self._specialised.get(known)
        if found is None:
            bindings = {name: const(value) for name, value in known}
            operation = self.operation.map(lambda term: substitute(term, bindings))
            found = self._specialised.keep(known, Piece(operation, self._is_exact))
        return found

    def table(self, layout: Layout) -> Table:
        """`layout` is that of `names` and then `slots`."""
        found = self._tables.get(layout)
        if found is None:
            key = self._decided(layout)
            found = self._tables.get(key)
            if not found and self._twin:
                found = self._twin.table(layout)
            # A fault is reported with the very names and values that met it.
            if not found or found.frame:
                found = self._tabulated(layout)
            for each in {layout, layout if found.frame else key}:
                self._keep(each, found)
        return found

    @remembered
    def _twin(self) -> Piece | None:
        """An earlier one that differs only in its variables, as the instances of an axiom do."""
        operation = self.operation
        if len(_branches(operation)) > _FEW_BRANCHES or isinstance(operation, Truncated):
            return None
        places = {
            name: var(Auxiliary("input", place))
            for place, name in enumerate(self.names + self.slots)
        }
        general = operation.map(lambda term: substitute(term, places))
        kind = type(general), self._is_exact, len(self.names), len(self.slots)
        first = _FIRST_PIECES.setdefault((kind, *general.terms, _branches(general)), self)
        return None if first is self else first

    def _decided(self, layout: Layout) -> Layout:
        """With the outcomes of tests in place of the known values that are only tested."""
        names = [*self.names, *self.slots]
        known = {n: v for n, (axis, v) in zip(names, layout, strict=True) if axis is None}
        if not 0 < len(known) < len(names):
            return layout
        tests, tested = self._tests(frozenset(known))
        if not tested:
            return layout
        frame = Frame(known, (1,))
        rest = [
            (None, None) if n in tested else view for n, view in zip(names, layout, strict=True)
        ]
        return (*rest, *[(None, frame[test]) for test in tests])

    def _tests(self, known: frozenset[str]) -> tuple[list[Term], frozenset[str]]:
        """The comparisons that these variables settle, and those that occur nowhere else."""

        def is_test(term: Term) -> bool:
            is_settled = term.op in FORMULAS and term.names <= known
            return is_settled and all(node.op != "call" for node in postorder([term]))

        if known not in self._tests_of:
            nodes = postorder(self.operation.terms, lambda node: not is_test(node))
            tested = known.difference(node.label for node in nodes if node.op == "var")
            self._tests_of[known] = list(filter(is_test, nodes)), tested
        return self._tests_of[known]

    def _tabulated(self, layout: Layout) -> Table:
        frame = frame_of([*self.names, *self.slots], layout)
        require_room(cells := math.prod(frame.shape), self._is_exact)
        nodes, (latest, known) = layout[: len(self.names)], self._latest
        frame.known = dict(known) if nodes == latest else {}
        table = _tabulated(self.operation, frame, Arithmetic(self._is_exact))
        if self.slots and cells <= CELLS_KEPT / 16:
            # The next action is likely to differ only in its numbers.
            shared = {t: c for t, c in frame.known.items() if t.names <= self.operation.reads}
            self._latest = nodes, shared
        return table._replace(cells=table.weights.mantissa.size if table.weights else cells)

    def _keep(self, layout: Layout, table: Table) -> None:
        if table.cells <= self._room:
            if self._cells > self._room:
                self._tables, self._cells = {}, 0
            self._tables[layout] = table
            self._cells += table.cells + _CELLS_PER_TABLE

    @remembered
    def _specialised(self) -> Memo[tuple[tuple[str, Any], ...], Piece]:
        return Memo(256)


def pieces(operation: Operation, is_exact: bool) -> list[Piece]:
    """An `Assign` has one for each variable, so that it couples only what its terms do."""
    if (Piece, is_exact) not in operation.compiled:
        each = [operation]
        if isinstance(operation, Assign) and len(operation.values) != 1:
            each = [replace(operation, values=dict([item])) for item in operation.values.items()]
        operation.compiled[Piece, is_exact] = [Piece(part, is_exact) for part in each]
    return operation.compiled[Piece, is_exact]


def frame_of(names: list[str], layout: Layout) -> Frame:
    """A world for each joint value of the nodes; one world if there are none."""
    sizes = {axis: values.size for axis, values in layout if axis is not None} or {0: 1}
    columns = {}
    for name, (axis, values) in zip(names, layout, strict=True):
        if axis is not None:
            shape = [-1 if other == axis else 1 for other in range(len(sizes))]
            values = rearranged(values.column, methodcaller("reshape", shape))
        columns[name] = values
    return Frame(columns, tuple([sizes[axis] for axis in range(len(sizes))]))


def values_of(column: Column) -> Any:
    """`Values` for a line, or its one value if it has no other."""
    if type(column) not in (Coded, np.ndarray):
        return column
    array = column.codes if type(column) is Coded else column
    if (array == array[0]).all():
        return listed(rearranged(column, lambda array: array[:1]), 1)[0]
    key = array.dtype.char, array.tobytes(), type(column) is Coded and tuple(column.values)
    fresh = Values()
    fresh.column, fresh.size = column, len(array)
    return _VALUES.setdefault(key, fresh)


def _branches(operation: Operation) -> tuple[Branch, ...]:
    return tuple(operation.branches) if isinstance(operation, Draw | Observe) else ()


def _tabulated(operation: Operation, frame: Frame, arithmetic: Arithmetic) -> Table:
    has_nodes = frame.shape != (1,)
    if isinstance(operation, Draw):
        table = _of_draw(operation, frame, arithmetic)
    elif isinstance(operation, Assign):
        (column,) = assigned(operation, frame).values()
        table = _of_function(rearranged(column, lambda a: spread(a, frame.shape)), arithmetic)
    else:
        weights = likelihood(operation, frame, arithmetic).rescaled()
        is_one = weights.is_plain and not weights.logs().any()
        table = Table(None, None if is_one else weights, has_zeros=weights.has_zeros)
    if table.weights and not has_nodes:
        table = table._replace(weights=table.weights[0])
    noted = frame if frame.faults else None
    return table._replace(frame=noted, amplification=arithmetic.amplification)


def _of_draw(draw: Draw, frame: Frame, arithmetic: Arithmetic) -> Table:
    cells, column, chances = drawn(draw, frame, arithmetic)
    worlds = math.prod(frame.shape)
    if not len(cells):
        return Table(
            mpq(0), Weights.ones(frame.shape, arithmetic.is_exact).where(False), None, True
        )
    (different,), count, codes = distinct([column])
    require_room(worlds * count, arithmetic.is_exact)
    weights = chances.collected(cells * count + codes, worlds * count).rescaled()
    shape = (*frame.shape, count) if count > 1 else frame.shape
    has_zeros = isinstance(draw, Truncated) and len(np.unique(cells)) < worlds
    return Table(values_of(different), weights.map(lambda a: a.reshape(shape)), None, has_zeros)


def _of_function(column: Column, arithmetic: Arithmetic) -> Table:
    if type(column) not in (Coded, np.ndarray):
        return Table(column)
    if (column.codes if type(column) is Coded else column).ndim == 1:
        return Table(values_of(column))
    (different,), count, codes = distinct([column])
    if count == 1:
        return Table(values_of(different))
    if codes.size * count > _DENSE_FUNCTION:
        return Table(values_of(different), codes=codes)
    is_value: Array = codes[..., None] == np.arange(count)
    return Table(
        values_of(different), Weights.ones(is_value.shape, arithmetic.is_exact).where(is_value)
    )
