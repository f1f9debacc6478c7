"""An operation as a template of factors (Koller and Friedman, 2009, chapter 6).

Its table depends only on the values that its variables have at their nodes. So one table serves
every instance of an axiom, at every time and in every query.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from operator import methodcaller
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from gmpy2 import mpq

from sitcalc import terms
from sitcalc.evaluate.columns import Coded, Column, is_constant, listed, rearranged
from sitcalc.evaluate.discrete.factors import require_room
from sitcalc.evaluate.discrete.frames import Frame, Undefined, distinct_rows
from sitcalc.evaluate.discrete.likelihood import Arithmetic
from sitcalc.evaluate.discrete.narrowing import by_context, narrowed
from sitcalc.evaluate.discrete.outcomes import Abbreviate, Truncated, assigned, drawn, likelihood
from sitcalc.evaluate.discrete.weights import Weights, spread
from sitcalc.memo import Memo, kept_on_first, remembered
from sitcalc.steps.conditional_table import ConditionalTable
from sitcalc.steps.operations import Assign, Draw, Operation, Require
from sitcalc.steps.renaming import earlier_twin
from sitcalc.terms import FORMULAS, Term, const, postorder
from sitcalc.terms.arrays import Integers
from sitcalc.terms.names import Hidden, Slot, slots_in

# Limits on the memory of the tables that are kept, in cells: by an axiom, and by a question
# or a subterm, of which there may be thousands.
CELLS_KEPT, _PART_CELLS_KEPT = 2**22, 2**14
_CELLS_PER_TABLE = 2**8
# Tuning: a function is written out as weights of 0 and 1 up to this many cells.
_DENSE_FUNCTION = 2**9


class Values:
    """A variable's value at each value of its node. Equal ones are one object, as terms are."""

    __slots__ = ("__weakref__", "column", "size")
    column: Column
    size: int


_VALUES: WeakValueDictionary[Hashable, Values] = WeakValueDictionary()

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


class Template:
    """An operation with at most one `output`. It reads the variables `names` and the `slots`."""

    def __init__(self, operation: Operation, is_exact: bool) -> None:
        self.operation, self._is_exact = operation, is_exact
        self.names, self.slots = sorted(operation.reads), slots_in(operation.mentions)
        self.output: str = next(iter(operation.writes), "")
        self.is_conditional = bool(self.output) and not isinstance(operation, Truncated)
        # Its value, if that is a term of fluents. A hidden value may be `Undefined`.
        is_plain = isinstance(operation, Assign) and not any(
            isinstance(name, Hidden | Slot) for name in operation.mentions
        )
        self.value = next(iter(operation.terms), None) if is_plain else None
        self.is_copy = self.value is not None and self.value.op == "var"
        table = operation.branches if isinstance(operation, Draw) else None
        self._table = table if isinstance(table, ConditionalTable) else None
        is_part = operation.axiom is None and isinstance(operation, Require | Abbreviate)
        self._room = _PART_CELLS_KEPT if is_part else CELLS_KEPT
        self._tables: dict[Layout, Table] = {}
        self._cells = 0

    @remembered
    def length(self) -> int:
        """How many subterms it has, which for a table is about its size."""
        if self._table is not None:
            return self._table.choices * len(self.names)
        return len(postorder(self.operation.terms))

    @remembered
    def narrowed(self) -> list[list[Template]]:
        """Those that set its parts, and those that do its work from them."""
        return [[Template(op, self._is_exact) for op in ops] for ops in narrowed(self.operation)]

    @remembered
    def by_context(self) -> list[Template]:
        return [Template(half, self._is_exact) for half in by_context(self.operation)]

    def given(self, known: Mapping[str, Any]) -> Template:
        """With the choices made that these values settle, so that fewer variables may matter."""
        conditions = () if self._table is not None else _conditions(self.operation, *known)
        frame = Frame(known, (1,))
        outcomes = {c: frame[c] for c in conditions if type(frame[c]) is not Undefined}
        if not outcomes:
            return self
        if found := self._variants.get(key := tuple(outcomes.items())):
            return found
        constants = {condition: const(outcome) for condition, outcome in outcomes.items()}
        operation = self.operation.map(lambda term: terms.replace(term, constants))
        return self._variants.keep(key, Template(operation, self._is_exact))

    def table(self, layout: Layout) -> Table:
        """`layout` is that of `names` and then `slots`."""
        found = self._tables.get(layout)
        if found is None:
            found = self._twin.table(layout) if self._twin else None
            # A fault is reported with the very names that met it.
            if not found or found.frame:
                found = self._tabulated(layout)
            if found.cells <= self._room:
                if self._cells > self._room:
                    self._tables, self._cells = {}, 0
                self._tables[layout] = found
                self._cells += found.cells + _CELLS_PER_TABLE
        return found

    @remembered
    def _variants(self) -> Memo[tuple[tuple[Term, Any], ...], Template]:
        return Memo(256)

    @remembered
    def _twin(self) -> Template | None:
        """An earlier one with the same tables."""
        twin = None if isinstance(self.operation, Truncated) else earlier_twin(self.operation)
        return templates(twin, self._is_exact)[0] if twin else None

    def _tabulated(self, layout: Layout) -> Table:
        frame = frame_of([*self.names, *self.slots], layout)
        require_room(frame.size, self._is_exact)
        table = _tabulated(self.operation, frame, arithmetic := Arithmetic(self._is_exact))
        weights = table.weights[0] if table.weights and frame.shape == (1,) else table.weights
        return table._replace(
            weights=weights,
            frame=frame if frame.faults else None,
            amplification=arithmetic.amplification,
            cells=weights.mantissa.size if weights else frame.size,
        )


@kept_on_first
def templates(operation: Operation, is_exact: bool) -> list[Template]:
    """An `Assign` has one for each variable, so that it couples only what its terms do."""
    each = [operation]
    if isinstance(operation, Assign) and len(operation.values) != 1:
        each = [replace(operation, values=dict([item])) for item in operation.values.items()]
    return [Template(part, is_exact) for part in each]


def frame_of(names: Sequence[str], layout: Layout) -> Frame:
    """A world for each joint value of the nodes; one world if there are none."""
    sizes = {axis: values.size for axis, values in layout if axis is not None} or {0: 1}
    variables = {}
    for name, (axis, values) in zip(names, layout, strict=True):
        if axis is not None:
            shape = [-1 if other == axis else 1 for other in range(len(sizes))]
            values = rearranged(values.column, methodcaller("reshape", shape))
        variables[name] = values
    return Frame(variables, tuple([sizes[axis] for axis in range(len(sizes))]))


def values_of(column: Column) -> Any:
    """`Values` for a line, or its one value if it has no other."""
    if is_constant(column):
        return column
    array = column.codes if type(column) is Coded else column
    if (array == array[0]).all():
        return listed(rearranged(column, lambda array: array[:1]), 1)[0]
    key = array.dtype.char, array.tobytes(), type(column) is Coded and tuple(column.table)
    fresh = Values()
    fresh.column, fresh.size = column, len(array)
    return _VALUES.setdefault(key, fresh)


@kept_on_first
def _conditions(operation: Operation, *known: str) -> list[Term]:
    """The formulas and the keys of choices that mention only these variables."""

    def is_settled(term: Term) -> bool:
        return bool(term.names) and term.names.issubset(known)

    found = []
    for node in postorder(operation.terms, lambda node: not is_settled(node)):
        if node.op in ("and", "or", "implies", "if", "case") or node.op in FORMULAS:
            keys = node.args[:1] if node.op in ("if", "case") else ()
            found += [node, *keys, *(node.args if node.op in ("and", "or", "implies") else ())]
    return [term for term in dict.fromkeys(found) if is_settled(term)]


def _tabulated(operation: Operation, frame: Frame, arithmetic: Arithmetic) -> Table:
    if isinstance(operation, Draw):
        return _of_draw(operation, frame, arithmetic)
    if isinstance(operation, Assign):
        (column,) = assigned(operation, frame).values()
        return _of_function(column, frame, arithmetic.is_exact)
    weights = likelihood(operation, frame, arithmetic).rescaled()
    has_zeros = weights.has_zeros
    is_one = not has_zeros and weights.is_plain and not weights.logs().any()
    return Table(None, None if is_one else weights, has_zeros=has_zeros)


def _of_draw(draw: Draw, frame: Frame, arithmetic: Arithmetic) -> Table:
    cells, column, chances = drawn(draw, frame, arithmetic)
    if not len(cells):
        nothing = Weights.ones(frame.shape, arithmetic.is_exact).where(False)
        return Table(mpq(0), nothing, has_zeros=True)
    (different,), count, codes = distinct_rows([column])
    require_room(frame.size * count, arithmetic.is_exact)
    weights = chances.collected(cells * count + codes, frame.size * count).rescaled()
    shape = (*frame.shape, count) if count > 1 else frame.shape
    has_zeros = isinstance(draw, Truncated) and len(np.unique(cells)) < frame.size
    return Table(values_of(different), weights.map(lambda a: a.reshape(shape)), None, has_zeros)


def _of_function(column: Column, frame: Frame, is_exact: bool) -> Table:
    column = rearranged(column, lambda array: spread(array, frame.shape))
    if is_constant(column) or len(frame.shape) == 1:
        return Table(values_of(column))
    (different,), count, codes = distinct_rows([column])
    if count == 1 or codes.size * count > _DENSE_FUNCTION:
        return Table(values_of(different), codes=codes if count > 1 else None)
    is_value = codes[..., None] == np.arange(count)
    return Table(values_of(different), Weights.ones(is_value.shape, is_exact).where(is_value))
