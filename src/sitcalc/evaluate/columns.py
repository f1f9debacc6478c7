"""The values of one term in many worlds or samples, exact wherever they do not vary continuously.

A column is one of:

    a Value             the same in every world, and not just in those that were sampled
    an array of bools   truth values
    an array of ints    integers
    an array of floats  reals that vary continuously
    Coded               anything else: symbols, fractions, the atoms of a clamped real

Arrays may have several axes, and then broadcast against each other.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from sitcalc.terms.arrays import Floats, Integers, to_array
from sitcalc.terms.values import Fault, Value, holds, is_rational, not_a_number, to_float, truth

Mask = NDArray[np.bool_]

_TRUTHS = ("false", "true")
# Tuning: a table this short is not searched for the values that occur.
_SHORT_TABLE = 32
# Limit: integers up to this size are exact as floats too. Larger ones are coded.
_LARGEST_INTEGER = 2**53


class Coded(NamedTuple):
    """Each world's value is `table[code]`. Where that is None it varies, and is in `reals`.

    `reals` also has the floats of the other numbers, and NaN for symbols.
    """

    codes: Integers
    table: Sequence[Any]
    reals: Floats | None = None


Column: TypeAlias = Any
_ARRAYS = (np.ndarray, Coded)
_NOT_NUMBERS = (np.ndarray, Coded, str, type(None))


def is_constant(column: Column) -> bool:
    return not isinstance(column, _ARRAYS)


def is_continuous(column: Column) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind == "f"


def is_truth(column: Column) -> bool:
    if isinstance(column, np.ndarray):
        return column.dtype.kind == "b"
    return isinstance(column, str) and column in _TRUTHS


def is_whole(column: Column) -> bool:
    if isinstance(column, np.ndarray):
        return column.dtype.kind == "i"
    return is_rational(column) and column.denominator == 1 and abs(column) <= _LARGEST_INTEGER


def varying(column: Column) -> Any:
    """Where the column is not exact: a mask, or one truth value for all."""
    if isinstance(column, Coded) and column.reals is not None:
        return satisfying(column, lambda value: value is None)
    return np.bool_(is_continuous(column))


def satisfying(column: Coded, test: Callable[[Any], bool]) -> Mask:
    return np.array([test(value) for value in column.table], bool).take(column.codes)


def rearranged(column: Column, arrange: Callable[[NDArray[Any]], NDArray[Any]]) -> Column:
    if isinstance(column, Coded):
        return Coded(arrange(column.codes), column.table, rearranged(column.reals, arrange))
    return arrange(column) if isinstance(column, np.ndarray) else column


def take(column: Column, places: Integers) -> Column:
    return rearranged(column, lambda array: array.take(places, mode="clip"))


def listed(column: Column, count: int) -> list[Any]:
    """The values of a line of `count` worlds, in none of which it varies."""
    if isinstance(column, Coded):
        return list(map(column.table.__getitem__, column.codes.tolist()))
    if isinstance(column, np.ndarray):
        return list(map(truth if is_truth(column) else mpq, column.tolist()))
    return [column] * count


def plain(column: Column) -> Any:
    """A column of truth values or of integers as numpy takes it."""
    if isinstance(column, np.ndarray):
        return column
    return np.bool_(column == "true") if isinstance(column, str) else np.int64(int(column))


def loose_floats(column: Column) -> Any:
    """NaN stands for anything that is not a number."""
    if isinstance(column, Coded):
        if column.reals is not None:
            return column.reals
        return np.array([_float(value) for value in column.table]).take(column.codes)
    if isinstance(column, np.ndarray):
        return column * math.nan if is_truth(column) else column.astype(float, copy=False)
    return np.float64(_float(column))


def floats(column: Column) -> Any:
    if not isinstance(column, _NOT_NUMBERS):
        return np.float64(to_float(column))
    if is_truth(column):
        raise Fault("a truth value is used as a number")
    may_hold_symbols = isinstance(column, str) or (
        isinstance(column, Coded) and any(isinstance(value, str) for value in column.table)
    )
    for value in coded(column).table if may_hold_symbols else ():
        if isinstance(value, str):
            raise not_a_number(value)
    return loose_floats(column)


def numbers(column: Column) -> Any:
    """As `floats`, but true counts as 1 and false as 0."""
    is_formula = is_truth(column) or (
        isinstance(column, Coded) and all(map(is_truth, column.table))
    )
    return truths(column) * 1.0 if is_formula else floats(column)


def truths(column: Column) -> Any:
    if is_truth(column):
        return plain(column)
    codes, table, _ = coded(column)
    if any(value is None for value in table):
        raise Fault("a number is used as a formula")
    return np.array([holds(value) for value in table if value is not None])[codes]


def as_array(column: Column, count: int) -> NDArray[Any]:
    """The form that `ArrayFunction` gives."""
    if is_truth(column):
        return np.array(np.broadcast_to(plain(column), count))
    numbers = np.array(np.broadcast_to(loose_floats(column), count))
    if isinstance(column, np.ndarray):
        return numbers
    codes, table, _ = coded(column)
    if all(map(is_truth, table)):
        return truths(column)
    if not any(isinstance(value, str) for value in table):
        return numbers
    items = np.array([v if v is None or isinstance(v, str) else to_array(v) for v in table], object)
    return np.where(varying(column), numbers, items[codes])


def coded(column: Column) -> Coded:
    """Any column as a table of just the values that occur. A constant has one code for all."""
    if isinstance(column, Coded):
        present, codes = distinct(column.codes, len(column.table))
        return Coded(codes, [column.table[code] for code in present.tolist()], column.reals)
    if is_continuous(column):
        return Coded(np.zeros((), np.intp), [None], column)
    if is_constant(column):
        return Coded(np.zeros((), np.intp), [column])
    if is_truth(column):
        return coded(Coded(column.astype(np.intp), _TRUTHS))
    least = int(column.min())
    present, codes = distinct(column - least, int(column.max()) - least + 1)
    return Coded(codes, [mpq(least + offset) for offset in present.tolist()])


def distinct(keys: Integers, bound: int) -> tuple[Integers, Integers]:
    """Like `np.unique` with the inverse, without sorting if the keys stay below a small `bound`."""
    if bound > 4 * keys.size + _SHORT_TABLE:
        present, ranks = np.unique(keys, return_inverse=True)
        return present, ranks.reshape(keys.shape)
    is_present = np.zeros(bound, bool)
    is_present[keys] = True
    (present,) = is_present.nonzero()
    return present, keys if len(present) == bound else (is_present.cumsum() - 1).take(keys)


def combinations(columns: Sequence[Column]) -> tuple[list[tuple[Any, ...]], Integers]:
    """The different rows of values, with None for what varies, and the row of each sample."""
    rows: list[tuple[Any, ...]] = [()]
    keys = np.zeros((), np.intp)
    for codes, table, _ in map(coded, columns):
        width = len(table)
        if len(rows) == 1 or width == 1:
            rows = [(*row, value) for row in rows for value in table]
            keys = codes if codes.ndim and (width > 1 or not keys.ndim) else keys
        else:
            present, keys = distinct(keys * width + codes, len(rows) * width)
            rows = [(*rows[key // width], table[key % width]) for key in present.tolist()]
    return rows, keys


def looked_up(values: Sequence[Value], index: Integers) -> Column:
    """The column of `values[index]`, in its plainest form."""
    if all(map(is_truth, values)) or all(map(is_whole, values)):
        return np.array([plain(value) for value in values]).take(index)
    places: dict[Value, int] = {}
    codes = np.array([places.setdefault(value, len(places)) for value in values])
    return Coded(index if len(places) == len(values) else codes.take(index), list(places))


def select(index: NDArray[Any], options: Sequence[Column]) -> Column:
    """Each world's value from the option that its `index` names, as a mask does by 0 and 1."""
    if all(map(is_constant, options)):
        return looked_up(options, index.astype(np.intp, copy=False))
    return _merged(options, lambda parts: chosen(index, parts))


def chosen(index: NDArray[Any], options: Sequence[Any]) -> Any:
    """`select` for numpy's arrays and scalars."""
    if len(options) == 2:
        return np.where(index, options[1], options[0])
    if not any(map(np.ndim, options)):
        return np.array(options).take(index)
    result = np.empty(
        np.broadcast_shapes(index.shape, *map(np.shape, options)), np.result_type(*options)
    )
    for place, option in enumerate(options):
        np.copyto(result, option, where=index == place)
    return result


def concatenate(columns: Sequence[Column], counts: Sequence[int]) -> Column:
    if all(is_constant(column) and column == columns[0] for column in columns):
        return columns[0]
    return _merged(columns, lambda parts: np.concatenate(list(map(_line, parts, counts))))


def at_once(op: str, args: Sequence[Column]) -> Column | None:
    """An operator on arrays of integers, truth values or symbols, if numpy does it exactly."""
    first, *others = args
    if op in ("=", "in") and isinstance(first, Coded):
        are_symbols = all(type(value) is str for value in (*first.table, *others))
        return satisfying(first, others.__contains__) if are_symbols else None
    if np.ndarray not in map(type, args):
        return None
    if op in ("not", "=", "\\=") and all(map(is_truth, args)):
        return _ON_INTEGERS.get(op, np.logical_not)(*map(plain, args))
    if op not in _ON_INTEGERS or not all(map(is_whole, args)):
        return None
    arrays = list(map(plain, args))
    if op in ("+", "-", "*"):
        sizes = [int(np.abs(array).max(initial=0)) for array in arrays]
        if (math.prod(sizes) if op == "*" else sum(sizes)) > _LARGEST_INTEGER:
            return None
    return None if op in ("//", "mod") and not arrays[1].all() else _ON_INTEGERS[op](*arrays)


_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "mod": operator.mod,
    "neg": operator.neg,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "<": operator.lt,
    "=<": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "\\=": operator.ne,
    "integer": lambda x: x == x,
    "between": lambda x, low, high: (low <= x) & (x <= high),
    "in": lambda x, *members: reduce(operator.or_, [x == member for member in members], x != x),
    **dict.fromkeys(["floor", "ceiling", "round"], operator.pos),
}


def _merged(columns: Sequence[Column], merge: Callable[[list[Any]], Any]) -> Column:
    """Bring columns to one form, in which `merge` makes one array of their arrays."""
    if any(all(map(test, columns)) for test in (is_continuous, is_truth, is_whole)):
        return merge([plain(column) for column in columns])
    places: dict[Value | None, int] = {}
    parts = []
    for column in columns:
        is_short = isinstance(column, Coded) and len(column.table) <= _SHORT_TABLE
        codes, table, _ = column if is_short else coded(column)
        parts.append(np.array([places.setdefault(v, len(places)) for v in table]).take(codes))
    reals = merge([loose_floats(column) for column in columns]) if None in places else None
    return Coded(merge(parts), list(places), reals)


def _line(part: Any, count: int) -> NDArray[Any]:
    return part if np.shape(part) == (count,) else np.full(count, part)


def _float(value: Value | None) -> float:
    return math.nan if value is None or isinstance(value, str) else to_float(value)
