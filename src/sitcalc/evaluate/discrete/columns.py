"""The exact value of a term in many worlds at once.

Truth values and integers are numpy arrays. Any other value is a code into a list, and an operator
is applied once to each combination of values that occurs. Nothing is rounded, so no tie is lost.
A term that has no value in a world is `Undefined` there, which matters only if it is looked at.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
from gmpy2 import mpq

from sitcalc.deadline import check_deadline
from sitcalc.errors import SitcalcError
from sitcalc.evaluate.discrete.weights import Array, spread
from sitcalc.history.numerals import encode
from sitcalc.terms import Term, fault_message
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.operators import OPERATORS
from sitcalc.terms.reals import Real
from sitcalc.terms.values import Fault, holds, spell, truth

Shape = tuple[int, ...]

# Limit: integers up to this size are exact as floats too. Larger ones are coded.
_LARGEST = 2**53
# Tuning: how many values are computed between looks at the deadline.
_BATCH = 2**10


@dataclass(frozen=True)
class Undefined:
    """In place of a value: the class and the arguments of the error that computing it raised."""

    kind: type[Exception]
    args: tuple[Any, ...]

    @property
    def error(self) -> Exception:
        return self.kind(*self.args)


@dataclass(frozen=True, eq=False, slots=True)
class Coded:
    """Each world has the entry of `values` at its code. No two entries are equal."""

    codes: Integers
    values: Sequence[Any]


@dataclass(frozen=True, eq=False, slots=True)
class Decimals:
    """An action's numbers as `floats`. The `numerals` are made exact only if that is needed."""

    floats: Floats
    numerals: Array


# One value for all worlds, an array of bools or integers, `Coded` or `Decimals`.
Column: TypeAlias = Any

_ARRAYS = frozenset([np.ndarray, Coded, Decimals])


class Frame:
    """Worlds laid out in an array of this `shape`, to which the variables' `columns` broadcast.

    `faults` has the cells, counted in flat order, in which a value was needed and was `Undefined`.
    `known` has the terms that have been computed.
    """

    def __init__(self, columns: Mapping[str, Column], shape: Shape) -> None:
        self.columns, self.shape = columns, shape
        self.faults: list[tuple[Integers, Undefined, str]] = []
        self.known: dict[Term, Column] = {}
        self._origin: tuple[Frame, Callable[[Integers], Integers]] | None = None

    def __getitem__(self, term: Term) -> Column:
        if term.value is not None:
            return term.value
        found = self.known.get(term)
        if found is None:
            check_deadline()
            found = self.known[term] = self._computed(term)
        return found

    def at(self, cells: Integers, names: frozenset[str]) -> Frame:
        """These cells in a line, with these variables. Its faults are noted here."""
        places = np.unravel_index(cells, self.shape) if len(self.shape) > 1 else (cells,)
        columns = {name: _at(self.columns[name], places) for name in names & self.columns.keys()}
        part = Frame(columns, (len(cells),))
        part._origin = self, cells.take
        return part

    def pieces(self, cells: int) -> Iterator[Frame]:
        """In flat order, along the first long axis. Each has that many `cells`, or one slice."""
        axis = next(place for place, size in enumerate(self.shape) if size > 1)
        inner = math.prod(self.shape[axis + 1 :])
        length = max(cells // inner, 1)
        for start in range(0, self.shape[axis], length):
            own = range(self.shape[axis])[start : start + length]
            cut = partial(_sliced, axis, slice(own.start, own.stop))
            columns = {name: rearranged(column, cut) for name, column in self.columns.items()}
            part = Frame(columns, (*self.shape[:axis], len(own), *self.shape[axis + 1 :]))
            part._origin = self, partial(np.add, start * inner)
            yield part

    def distinct(self, names: frozenset[str]) -> tuple[Frame, Integers]:
        """The different values of these variables, in a line, and which each world has."""
        own = list(names & self.columns.keys())
        columns, count, which = distinct([self.columns[name] for name in own])
        part = Frame(dict(zip(own, columns, strict=True)), (count,))
        which = spread(which, self.shape)
        part._origin = self, lambda cells: np.flatnonzero(np.isin(which, cells))
        return part, which

    def defined(self, column: Column, stand_in: Any, name: str = "") -> Column:
        """`column` with its faults noted, under `name`, and with `stand_in` in their place."""
        values = column.values if type(column) is Coded else [column]
        faults = [(code, value) for code, value in enumerate(values) if type(value) is Undefined]
        for code, fault in faults:
            is_faulty = column.codes == code if type(column) is Coded else True
            self.note(spread(is_faulty, self.shape).ravel().nonzero()[0], fault, name)
        if not faults:
            return column
        mended = [stand_in if type(value) is Undefined else value for value in values]
        return column_of(mended, column.codes) if type(column) is Coded else stand_in

    def truths(self, formula: Term) -> Array:
        """Where `formula` holds, with its faults noted."""
        column = self.defined(as_formula(self[formula]), "false")
        return spread(column == "true" if type(column) is str else column, self.shape)

    def note(self, cells: Integers, fault: Undefined, name: str = "") -> None:
        if self._origin:
            self._origin[0].note(self._origin[1](cells), fault, name)
        elif len(cells):
            self.faults.append((cells, fault, name))

    def choice(self, term: Term, option: Callable[[Term], Column]) -> Column:
        """An `if` or a `case`, with `option` for the value of each branch."""
        index, options = self.branching(term)
        if type(index) is int:
            return option(options[index])
        if type(index) is Undefined:
            return index
        if type(index) is np.ndarray:
            return selected(index, list(map(option, options)))
        taken = [i if type(i) is Undefined else option(options[int(i)]) for i in index.values]
        return selected(index.codes, taken)

    def branching(self, term: Term) -> tuple[Any, Sequence[Term]]:
        """The branches of an `if` or a `case`, and the place among them of the one taken."""
        key = self[term.args[0]]
        if term.op == "if":
            options, key = term.args[:0:-1], as_formula(key)
            if type(key) is np.ndarray:
                return key.astype(np.intp), options
            index = mapped(lambda value: mpq(holds(value)), [key])
        else:
            options, matches = (*term.args[2::2], term.args[-1]), term.args[1:-1:2]
            rows = {match.value: mpq(row) for row, match in reversed(list(enumerate(matches)))}
            index = mapped(partial(_row, rows, mpq(len(matches))), [key])
        return int(index) if type(index) is mpq else index, options

    def _computed(self, term: Term) -> Column:
        op = term.op
        if op == "var":
            column = self.columns[term.label]
            if type(column) is not Decimals:
                return column
            numerals, codes = encode(column.numerals.ravel().tolist())
            exact = [mpq(str(numeral)) for numeral in numerals]
            return column_of(exact, codes.reshape(column.numerals.shape))
        if op in ("if", "case"):
            return self.choice(term, self.__getitem__)
        if op in ("and", "or", "implies"):
            return self._junction(
                (~term.args[0], term.args[1]) if op == "implies" else term.args, op
            )
        args = [self[arg] for arg in term.args]
        if op == "call":
            return mapped(term.label, args)
        if op in ("+", "*", "min", "max"):
            return reduce(lambda a, b: applied(op, a, b), args)
        if op in OPERATORS and OPERATORS[op].exact:
            return applied(op, *args)
        return mapped(partial(_without_value, term), args if op == "fault" else [])

    def _junction(self, parts: Sequence[Term], op: str) -> Column:
        """A later part is looked at only where the earlier ones leave the result open."""
        undecided = truth(op == "and")
        result: Column = undecided
        for part in parts:
            if type(result) not in _ARRAYS and result != undecided:
                break
            later = as_formula(self[part])
            if type(result) not in _ARRAYS:
                result = later
            elif type(result) is np.ndarray and type(later) is np.ndarray:
                result = result & later if op == "and" else result | later
            else:
                result = selected(_is_value(result, undecided).astype(np.intp), [result, later])
        return result


def column_of(values: Sequence[Any], codes: Integers | None = None) -> Column:
    """The column that has these `values`, or the one at each of `codes`."""
    different, places = encode(values)
    places = places if codes is None else places.take(codes)
    if len(different) == 1:
        return different[0]
    if all(map(_is_truth, different)):
        return places == (different.index("true") if different else 0)
    if all(map(_is_small_integer, different)):
        return np.fromiter(map(int, different), np.int64, len(different)).take(places)
    return Coded(places, different)


def listed(column: Column, count: int) -> list[Any]:
    """The values of a line of `count` worlds."""
    if type(column) is Coded:
        return list(map(column.values.__getitem__, column.codes.tolist()))
    if type(column) is np.ndarray:
        return list(map(truth if column.dtype == bool else mpq, column.tolist()))
    return [column] * count


def rearranged(column: Column, arrange: Callable[[Array], Array]) -> Column:
    if type(column) is Coded:
        return Coded(arrange(column.codes), column.values)
    if type(column) is Decimals:
        return Decimals(arrange(column.floats), arrange(column.numerals))
    return arrange(column) if type(column) is np.ndarray else column


def taken(column: Column, places: Integers) -> Column:
    return rearranged(column, lambda array: array.take(places))


def joined(columns: Sequence[Column], counts: Sequence[int]) -> Column:
    """Lines of these lengths, one after another."""
    if len(columns) == 1:
        return columns[0]
    parts = list(zip(columns, counts, strict=True))
    if arrays := _plain(columns):
        return np.concatenate([spread(a, (n,)) for a, n in zip(arrays, counts, strict=True)])
    values: list[Any] = []
    codes = []
    for column, count in parts:
        coded = as_coded(column)
        codes.append(spread(coded.codes, (count,)) + len(values))
        values += coded.values
    return column_of(values, np.concatenate(codes))


def selected(index: Integers, options: Sequence[Column]) -> Column:
    """In each world, the value of the option at its `index`."""
    if _ARRAYS.isdisjoint(map(type, options)):
        return column_of(options, index)
    if arrays := _plain(options):
        return chosen(index, arrays)
    coded = list(map(as_coded, options))
    starts = np.cumsum([0] + [len(each.values) for each in coded])
    codes = chosen(index, [each.codes + start for each, start in zip(coded, starts, strict=False)])
    return column_of([value for each in coded for value in each.values], codes)


def chosen(index: Integers, arrays: Sequence[Any]) -> Array:
    """`np.choose`, for any number of arrays."""
    result = arrays[0]
    for place, array in enumerate(arrays[1:], 1):
        result = np.where(index == place, array, result)
    return np.asarray(result)


def as_coded(column: Column) -> Coded:
    if type(column) is Coded:
        return column
    if type(column) is not np.ndarray:
        return Coded(np.zeros((), np.intp), [column])
    rows, count, codes = distinct([column])
    return Coded(codes, listed(rows[0], count))


def distinct(columns: Sequence[Column]) -> tuple[list[Column], int, Integers]:
    """The different rows of some columns, as lines; how many; and the row of each world."""
    key, size = np.zeros((), np.intp), 1
    for column in columns:
        if type(column) is Coded:
            codes, count = column.codes, len(column.values)
        elif type(column) is np.ndarray and column.size:
            low = int(column.min())
            codes, count = column - low, int(column.max()) - low + 1
        else:
            continue
        if size * count >= 2**62:
            (key, size), (codes, count) = _renumbered(key, size), _renumbered(codes, count)
        key, size = (key * count + codes, size * count) if key.ndim else (codes, count)
    key, size = _renumbered(key, size)
    firsts = np.empty(size, np.intp)
    firsts[key.ravel()] = np.arange(key.size)
    places = np.unravel_index(firsts, key.shape) if key.ndim > 1 else (firsts,)
    return [_at(column, places) for column in columns], size, key


def row_keys(columns: Sequence[Column], count: int, codes: dict[Any, int]) -> list[bytes]:
    """Equal for equal rows of any lines. `codes` numbers the values that are not integers."""

    def integer(value: Any) -> int:
        if _is_small_integer(value):
            return int(value)
        return 2 * _LARGEST + codes.setdefault(value, len(codes))

    keys = np.zeros((count, max(len(columns), 1)), np.int64)
    for place, column in enumerate(columns):
        if type(column) is Coded:
            column = np.array(list(map(integer, column.values))).take(column.codes)
        elif type(column) is not np.ndarray:
            column = integer(column)
        elif column.dtype == bool:
            column = np.where(column, integer("true"), integer("false"))
        keys[:, place] = column
    return keys.view(f"V{keys[0].nbytes}").ravel().tolist()


def mapped(function: Callable[..., Any], args: Sequence[Column]) -> Column:
    """`function` of the values in each world, computed once for each combination of them."""
    if _ARRAYS.isdisjoint(map(type, args)):
        return _guarded(function, *args)
    columns, count, codes = distinct(args)
    lists = [listed(column, count) for column in columns]
    values: list[Any] = []
    for start in range(0, count, _BATCH):
        check_deadline()
        values += map(partial(_guarded, function), *(e[start : start + _BATCH] for e in lists))
    return column_of(values, codes)


def applied(op: str, *args: Column) -> Column:
    """An operator that looks at all its arguments."""
    if np.ndarray in map(type, args) and (arrays := _plain(args)):
        if arrays[0].dtype == bool:
            if op in ("not", "=", "\\="):
                return _ON_INTEGERS[op](*arrays)
        elif op != "not" and op in _ON_INTEGERS and _stays_small(op, arrays):
            return _ON_INTEGERS[op](*arrays)
    if op in ("=", "in") and type(args[0]) is Coded and all(type(arg) is str for arg in args[1:]):
        values = args[0].values
        if Undefined not in map(type, values):
            return np.array([value in args[1:] for value in values]).take(args[0].codes)
    exact = OPERATORS[op].exact
    assert exact
    return mapped(exact, args)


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
    "not": np.logical_not,
    "integer": lambda _: "true",
    "between": lambda x, low, high: (low <= x) & (x <= high),
    "in": lambda x, *members: reduce(operator.or_, [x == member for member in members], x != x),
    **dict.fromkeys(["floor", "ceiling", "round"], operator.pos),
}


def _stays_small(op: str, arrays: Sequence[Array]) -> bool:
    if op in ("//", "mod"):
        return bool(arrays[1].all())
    if op not in ("+", "-", "*"):
        return True
    sizes = [int(np.abs(array).max(initial=0)) for array in arrays]
    return (math.prod(sizes) if op == "*" else sum(sizes)) <= _LARGEST


def _is_small_integer(value: Any) -> bool:
    return type(value) is mpq and value.denominator == 1 and abs(value) <= _LARGEST


def _is_truth(value: Any) -> bool:
    return type(value) is str and value in ("true", "false")


def _plain(columns: Sequence[Column]) -> list[Any] | None:
    """As numpy's values, if they are all truth values or all integers."""
    arrays: list[Any] = []
    for column in columns:
        if type(column) is np.ndarray:
            arrays.append(column)
        elif _is_small_integer(column):
            arrays.append(np.int64(column))
        elif _is_truth(column):
            arrays.append(np.bool_(column == "true"))
        else:
            return None
    return arrays if len({array.dtype == bool for array in arrays}) == 1 else None


def _at(column: Column, places: Sequence[Integers]) -> Column:
    """At these indices of a shape to which it broadcasts."""

    def pick(array: Array) -> Array:
        if array.size == 1:
            return spread(array.reshape(()), places[0].shape)
        return array[tuple(p if n > 1 else 0 for p, n in zip(places, array.shape, strict=True))]

    return rearranged(column, pick)


def _sliced(axis: int, part: slice, array: Array) -> Array:
    return array[(slice(None),) * axis + (part,)] if array.shape[axis] > 1 else array


def _renumbered(key: Integers, size: int) -> tuple[Integers, int]:
    """Numbers below `size` as their ranks among those that occur, and how many do."""
    if size > 8 * key.size + 1024:
        found, ranks = np.unique(key, return_inverse=True)
        return ranks.reshape(key.shape), len(found)
    occurs = np.zeros(size, bool)
    occurs[key] = True
    return np.asarray((occurs.cumsum() - 1).take(key)), int(np.count_nonzero(occurs))


def _guarded(function: Callable[..., Any], *values: Any) -> Any:
    for value in values:
        if type(value) is Undefined:
            return value
    try:
        return function(*values)
    except (Fault, SitcalcError) as error:
        check_deadline()
        return Undefined(type(error), error.args)


def as_formula(column: Column) -> Column:
    if _is_truth(column) or (type(column) is np.ndarray and column.dtype == bool):
        return column
    return mapped(lambda value: truth(holds(value)), [column])


def _is_value(column: Column, wanted: str) -> Array:
    if type(column) is np.ndarray:
        return column == (wanted == "true")
    return np.array([value == wanted for value in column.values]).take(column.codes)


def _row(rows: Mapping[Any, mpq], default: mpq, key: Any) -> mpq:
    if type(key) is Real:
        # An interval may equal a rational that has another hash.
        key = next((match for match in rows if match == key), None)
    return rows.get(key, default)


def _without_value(term: Term, *shown: Any) -> Any:
    if term.op == "fault":
        raise Fault(fault_message(term, map(spell, shown)))
    raise Fault(f"`{term}` is used as a value, but has none")
