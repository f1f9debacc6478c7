"""A kernel as an array, over all the values that its inputs can have."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.discrete.factors import require_room
from sitcalc.evaluate.discrete.grids import Column, Values, as_values, distinct, on_grid
from sitcalc.evaluate.discrete.kernels import Kernel, Offence, Outcomes, Row
from sitcalc.evaluate.discrete.scalars import in_order
from sitcalc.evaluate.discrete.weights import Array, Weights
from sitcalc.steps.distributions import Law
from sitcalc.steps.operations import Assign, Draw, Forbid, Operation, Require
from sitcalc.terms import ONE
from sitcalc.terms.arrays import Integers
from sitcalc.terms.values import Value, is_rational

_WORTH_A_GRID, _LARGEST_GRID = 64, 2**22
# For what has to be computed one cell at a time.
_MOST_CELLS, _MOST_OUTCOMES = 2**17, 2**20
_MOST_OFFENCES = 2**14

# For each input: the axis that it varies along, or None, and its values there.
Layout = tuple[tuple[int | None, Values], ...]


class Tabulated(NamedTuple):
    """A factor over some axes, and over the new `values` too if they make a node.

    With no `table`, `values` has the one result for each cell. It `can_kill` if some cell has no
    outcome. `offences` are by cell, counted along all axes.
    """

    values: Values
    table: Array | None
    codes: Integers | None = None
    can_kill: bool = False
    offences: Mapping[int, Offence] = {}
    blur: float = 1.0


def tabulate(kernel: Kernel, layout: Layout, weights: Weights) -> Tabulated:
    if not layout and (found := _flat(kernel.operation, weights)):
        return found
    shape = shape_of(layout)
    is_large = _WORTH_A_GRID < math.prod(shape) <= _LARGEST_GRID
    if is_large and (found := _at_once(kernel, layout, shape, weights)):
        return found
    outcomes, offences = _cell_by_cell(kernel, all_rows(layout))
    can_kill = not all(outcomes)
    if isinstance(kernel.operation, Assign) and len(shape) <= 1 and not can_kill:
        return Tabulated(tuple([cell[0][0][0] for cell in outcomes]), None)
    if kernel.outputs and any(outcomes):
        found = _with_new_node(outcomes, shape, weights)
    else:
        line = [cell[0][1] if cell else weights.zero for cell in outcomes]
        found = Tabulated((), np.array(line, weights.dtype).reshape(shape))
    return found._replace(can_kill=can_kill, offences=offences)


def shape_of(layout: Layout) -> list[int]:
    lengths = {axis: len(values) for axis, values in layout if axis is not None}
    return [lengths[axis] for axis in range(len(lengths))]


def all_rows(layout: Layout) -> list[Row]:
    shape = shape_of(layout)
    if math.prod(shape) > _MOST_CELLS:
        raise _too_large()
    return rows_at(layout, np.ones(shape or 1, bool))


def rows_at(layout: Layout, is_wanted: Array) -> list[Row]:
    """The values of the inputs in each of the wanted cells."""
    cells = is_wanted.nonzero()
    if len(cells[0]) > _MOST_OUTCOMES:
        raise _too_large()
    columns = [
        _at(values, cells[0] * 0 if axis is None else cells[axis]) for axis, values in layout
    ]
    return list(zip(*columns, strict=True)) or [()]


def merged(layout: Layout, table: Array, weights: Weights) -> tuple[Layout, Array]:
    """With one cell for each joint value, if all that vary are columns along one axis."""
    columns = [values for axis, values in layout if axis is not None]
    arrays = [column.array for column in columns if isinstance(column, Column)]
    if table.ndim > 1 or not arrays or len(arrays) < len(columns):
        return layout, table
    codes = np.zeros(len(table), np.intp)
    for array in arrays:
        own = array if array.dtype == bool else np.unique(array, return_inverse=True)[1]
        codes = distinct(codes * (int(own.max()) + 1) + own)[1]
    examples = np.zeros(codes.max() + 1, np.intp)
    examples[codes] = np.arange(len(codes))
    shorter = (as_values(array[examples]) for array in arrays)
    layout = tuple((axis, values if axis is None else next(shorter)) for axis, values in layout)
    return layout, weights.collect(table, codes, len(examples))


def _at(values: Values, places: Integers) -> Iterable[Value]:
    if isinstance(values, Column):
        return Column(values.array[places])
    return map(values.__getitem__, places.tolist())


def _flat(operation: Operation, weights: Weights) -> Tabulated | None:
    """A draw of one of many whole numbers, all equally likely."""
    if type(operation) is not Draw or len(operation.branches) != 1:
        return None
    law = operation.branches[0].source
    if not isinstance(law, Law) or law.family.name != "discrete_uniform":
        return None
    ends: list[Any] = [end and end.value for end in law.support]
    low, high = ends
    if not (is_rational(low) and is_rational(high) and 0 <= high - low < _LARGEST_GRID):
        return None
    count = int(high - low) + 1
    mass = weights.function(ONE / count)({})
    values = as_values(np.arange(count) + float(low))
    return Tabulated(values, np.full(count, mass, weights.dtype)) if abs(low) < 2**39 else None


def _at_once(
    kernel: Kernel, layout: Layout, shape: list[int], weights: Weights
) -> Tabulated | None:
    operation = kernel.operation
    if not isinstance(operation, Assign | Require | Forbid):
        return None
    (term,) = operation.terms
    results = on_grid(term, dict(zip(kernel.inputs, layout, strict=True)), shape)
    if results is None:
        return None
    if isinstance(operation, Assign):
        if len(shape) == 1:
            return Tabulated(as_values(results), None)
        different, codes = np.unique(results, return_inverse=True)
        values = as_values(different)
        ones: Array = np.full((*shape, 1), weights.one, weights.dtype)
        return Tabulated(values, ones, codes.reshape(ones.shape))
    if results.dtype != bool:
        return None
    fails = ~results if isinstance(operation, Require) else results
    offences: dict[int, Offence] = {}
    if isinstance(operation, Forbid):
        cells = np.flatnonzero(fails).tolist()
        if len(cells) > _MOST_OFFENCES:
            return None
        found = _cell_by_cell(kernel, rows_at(layout, fails))[1] if cells else {}
        offences = {cells[place]: offence for place, offence in found.items()}
    table = np.array([weights.one, weights.zero], weights.dtype)[fails.astype(np.intp)]
    return Tabulated((), table, can_kill=bool(fails.any()), offences=offences)


def _cell_by_cell(kernel: Kernel, rows: Sequence[Row]) -> tuple[list[Outcomes], dict[int, Offence]]:
    outcomes: list[Outcomes] = []
    offences: dict[int, Offence] = {}
    count = 0
    if kernel.foresees_more(rows, _MOST_OUTCOMES):
        raise _too_large()
    for row in rows:
        check_deadline()
        try:
            outcomes.append(kernel(row))
        except Offence as offence:
            offences[len(outcomes)] = offence.with_traceback(None)
            outcomes.append([])
        count += len(outcomes[-1])
        if count > _MOST_OUTCOMES:
            raise _too_large()
    return outcomes, offences


def _with_new_node(outcomes: Sequence[Outcomes], shape: list[int], weights: Weights) -> Tabulated:
    # Sorted, so that the next step meets the same layout again, and finds its table.
    values = sorted(dict.fromkeys(row[0] for cell in outcomes for row, _ in cell), key=in_order)
    codes = dict(zip(values, itertools.count()))
    numbered = [[codes[row[0]] for row, _ in cell] for cell in outcomes]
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
