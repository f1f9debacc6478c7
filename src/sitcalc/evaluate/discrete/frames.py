"""The exact value of a term in many worlds at once.

An operator is applied once to each combination of values that occurs. Nothing is rounded, so no tie
is lost. A term that has no value in a world is `Undefined` there, which matters only if it is
looked at.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from sitcalc.deadline import check_deadline
from sitcalc.errors import SitcalcError
from sitcalc.evaluate import columns
from sitcalc.evaluate.columns import Coded, Column, is_constant, is_truth, rearranged, select
from sitcalc.evaluate.discrete.weights import Array, spread
from sitcalc.terms import Term, fault_message
from sitcalc.terms.arrays import Integers
from sitcalc.terms.operators import OPERATORS
from sitcalc.terms.reals import Real
from sitcalc.terms.values import Fault, holds, spell, truth

# Tuning: how many values are computed between looks at the deadline.
_BATCH = 2**10


class Undefined(NamedTuple):
    """In place of a value: the class and the arguments of the error that computing it raised."""

    kind: type[Exception]
    args: tuple[Any, ...]

    @property
    def error(self) -> Exception:
        return self.kind(*self.args)


class Frame:
    """Worlds laid out in an array of this `shape`, to which the `variables` broadcast.

    `faults` has the cells, counted in flat order, in which a value was needed and was `Undefined`.
    """

    def __init__(self, variables: Mapping[str, Column], shape: tuple[int, ...]) -> None:
        self.variables, self.shape, self.size = variables, shape, math.prod(shape)
        self.faults: list[tuple[Integers, Undefined, str]] = []
        self._known: dict[Term, Column] = {}
        self._origin: tuple[Frame, Callable[[Integers], Integers]] | None = None

    def __getitem__(self, term: Term) -> Column:
        if term.value is not None:
            return term.value
        if term.op == "var":
            return self.variables[term.label]
        found = self._known.get(term)
        if found is None:
            check_deadline()
            found = self._known[term] = self._computed(term)
        return found

    def at(self, cells: Integers, names: frozenset[str]) -> Frame:
        """These cells in a line, with these variables. Its faults are noted here."""
        places = np.unravel_index(cells, self.shape) if len(self.shape) > 1 else (cells,)
        own = {name: _at(self.variables[name], places) for name in names & self.variables.keys()}
        return self._part(own, (len(cells),), cells.take)

    def pieces(self, cells: int) -> Iterator[Frame]:
        """In flat order, along the first long axis. Each has that many `cells`, or one slice."""
        axis = next(place for place, size in enumerate(self.shape) if size > 1)
        inner = math.prod(self.shape[axis + 1 :])
        length = max(cells // inner, 1)
        for start in range(0, self.shape[axis], length):
            stop = min(start + length, self.shape[axis])
            cut = partial(_sliced, axis, slice(start, stop))
            own = {name: rearranged(column, cut) for name, column in self.variables.items()}
            shape = (*self.shape[:axis], stop - start, *self.shape[axis + 1 :])
            yield self._part(own, shape, partial(np.add, start * inner))

    def distinct(self, names: frozenset[str]) -> tuple[Frame, Integers]:
        """The different values of these variables, in a line, and which each world has."""
        own = list(names & self.variables.keys())
        lines, count, which = distinct_rows([self.variables[name] for name in own])
        which = spread(which, self.shape)
        variables = dict(zip(own, lines, strict=True))
        return self._part(variables, (count,), lambda c: np.flatnonzero(np.isin(which, c))), which

    def defined(self, column: Column, stand_in: Any, name: str = "") -> Column:
        """`column` with its faults noted, under `name`, and with `stand_in` in their place."""
        if type(column) is np.ndarray:
            return column
        codes, table, _ = column if type(column) is Coded else columns.coded(column)
        if Undefined not in map(type, table):
            return column
        for code, value in enumerate(table):
            if type(value) is Undefined:
                self.note(np.flatnonzero(spread(codes == code, self.shape)), value, name)
        return column_of([stand_in if type(v) is Undefined else v for v in table], codes)

    def truths(self, formula: Term) -> Array:
        """Where `formula` holds, with its faults noted."""
        return spread(columns.plain(self.defined(as_formula(self[formula]), "false")), self.shape)

    def note(self, cells: Integers, fault: Undefined, name: str = "") -> None:
        if self._origin:
            self._origin[0].note(self._origin[1](cells), fault, name)
        elif len(cells):
            self.faults.append((cells, fault, name))

    def choice(self, term: Term, option: Callable[[Term], Column]) -> Column:
        """An `if` or a `case`, with `option` for the value of each branch."""
        index, options = self.branching(term)
        if type(index) is np.ndarray:
            return select(index, list(map(option, options)))
        codes, table, _ = columns.coded(index)
        taken = [i if type(i) is Undefined else option(options[int(i)]) for i in table]
        return select(codes, taken) if len(taken) > 1 else taken[0]

    def branching(self, term: Term) -> tuple[Column, Sequence[Term]]:
        """The place of the branch that an `if` or a `case` takes, and its branches."""
        key = self[term.args[0]]
        if term.op == "case":
            matches = term.args[1:-1:2]
            rows = {match.value: mpq(row) for row, match in reversed(list(enumerate(matches)))}
            index = mapped(partial(_row, rows, mpq(len(matches))), [key])
            return index, (*term.args[2::2], term.args[-1])
        if type(key) is np.ndarray and is_truth(key):
            return key.astype(np.intp), term.args[:0:-1]
        return mapped(lambda value: mpq(holds(value)), [key]), term.args[:0:-1]

    def _part(self, own: Mapping[str, Column], shape: tuple[int, ...], back: Any) -> Frame:
        part = Frame(own, shape)
        part._origin = self, back
        return part

    def _computed(self, term: Term) -> Column:
        op = term.op
        if op in ("if", "case"):
            return self.choice(term, self.__getitem__)
        if op == "implies":
            return self._junction((~term.args[0], term.args[1]), "false")
        if op in ("and", "or"):
            return self._junction(term.args, truth(op == "and"))
        args = [self[arg] for arg in term.args]
        if op == "call":
            return mapped(term.label, args)
        if op in ("+", "*", "min", "max"):
            return reduce(partial(applied, op), args)
        if op in OPERATORS and OPERATORS[op].exact:
            return applied(op, *args)
        return mapped(partial(_without_value, term), args if op == "fault" else [])

    def _junction(self, parts: Sequence[Term], neutral: str) -> Column:
        """A later part counts only where the earlier ones are all `neutral`."""
        result: Column = neutral
        for part in parts:
            if is_constant(result) and result != neutral:
                break
            later = as_formula(self[part])
            if is_constant(result):
                result = later
            elif type(result) is np.ndarray and type(later) is np.ndarray:
                result = result & later if neutral == "true" else result | later
            else:
                is_open = columns.satisfying(columns.coded(result), lambda v: v == neutral)
                result = select(is_open.astype(np.intp), [result, later])
        return result


def column_of(values: Sequence[Any], codes: Integers | None = None) -> Column:
    """The column that has these `values`, or the one at each of `codes`; a value if all agree."""
    if len(set(values)) == 1:
        return values[0]
    return columns.looked_up(values, np.arange(len(values)) if codes is None else codes)


def distinct_rows(given: Sequence[Column]) -> tuple[list[Column], int, Integers]:
    """The different rows of some columns, as lines; how many; and the row of each world."""
    keys, bound = np.zeros((), np.intp), 1
    for column in given:
        if type(column) is Coded:
            codes, count = column.codes, len(column.table)
        elif type(column) is np.ndarray and column.size:
            low = int(column.min())
            codes, count = column - low, int(column.max()) - low + 1
        else:
            continue
        if bound * count >= 2**62:
            (keys, bound), (codes, count) = _ranks(keys, bound), _ranks(codes, count)
        keys, bound = (keys * count + codes, bound * count) if keys.ndim else (codes, count)
    keys, count = _ranks(keys, bound)
    firsts = np.empty(count, np.intp)
    firsts[keys.ravel()] = np.arange(keys.size)
    places = np.unravel_index(firsts, keys.shape) if keys.ndim > 1 else (firsts,)
    return [_at(column, places) for column in given], count, keys


def mapped(function: Callable[..., Any], args: Sequence[Column]) -> Column:
    """`function` of the values in each world, computed once for each combination of them."""
    if all(map(is_constant, args)):
        return _guarded(function, args)
    rows, keys = columns.combinations(args)
    values: list[Any] = []
    for start in range(0, len(rows), _BATCH):
        check_deadline()
        values += map(partial(_guarded, function), rows[start : start + _BATCH])
    return column_of(values, keys)


def applied(op: str, *args: Column) -> Column:
    """An operator that looks at all its arguments."""
    if (found := columns.at_once(op, args)) is not None:
        return found
    exact = OPERATORS[op].exact
    assert exact
    return mapped(exact, args)


def as_formula(column: Column) -> Column:
    return column if is_truth(column) else mapped(lambda value: truth(holds(value)), [column])


def _ranks(keys: Integers, bound: int) -> tuple[Integers, int]:
    present, ranks = columns.distinct(keys, bound)
    return np.asarray(ranks), len(present)


def _at(column: Column, places: Sequence[Integers]) -> Column:
    """At these indices of a shape to which it broadcasts."""

    def pick(array: Array) -> Array:
        if array.size == 1:
            return spread(array.reshape(()), places[0].shape)
        return array[tuple(p if n > 1 else 0 for p, n in zip(places, array.shape, strict=True))]

    return rearranged(column, pick)


def _sliced(axis: int, part: slice, array: Array) -> Array:
    return array[(slice(None),) * axis + (part,)] if array.shape[axis] > 1 else array


def _guarded(function: Callable[..., Any], values: Sequence[Any]) -> Any:
    for value in values:
        if type(value) is Undefined:
            return value
    try:
        return function(*values)
    except (Fault, SitcalcError) as error:
        check_deadline()
        return Undefined(type(error), error.args)


def _row(rows: Mapping[Any, mpq], default: mpq, key: Any) -> mpq:
    if type(key) is Real:
        # An interval may equal a rational that has another hash.
        key = next((match for match in rows if match == key), None)
    return rows.get(key, default)


def _without_value(term: Term, *shown: Any) -> Any:
    if term.op == "fault":
        raise Fault(fault_message(term, map(spell, shown)))
    raise Fault(f"`{term}` is used as a value, but has none")
