"""Sparse tables of probabilities, each readable as floats, as residues and as fractions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import SitcalcError, TheoryError
from sitcalc.systems.storage import modular
from sitcalc.systems.storage.arrays import Array, Flags, Floats, Ints, gather, offsets

ROW_TOLERANCE = 1e-4
ROUNDING = 1e-14
SIMPLE_DENOMINATOR = 100_000
Row = dict[int, Fraction]
Key = TypeVar("Key")


def meant_by(floats: Floats) -> list[Fraction]:
    """The shortest decimals, but a simple fraction for `1/3` or `1 - 0.85`, which only round it."""
    top, bottom = np.zeros(len(floats)), np.zeros(len(floats))
    slack = np.minimum(np.finfo(float).eps, floats * 1e-13)
    (p0, q0), (p1, q1) = (bottom + 0, bottom + 1), (bottom + 1, bottom + 0)
    rest = floats
    with np.errstate(all="ignore"):
        while (q1 <= SIMPLE_DENOMINATOR).any():  # the convergents of the continued fraction
            whole = np.floor(rest)
            (p0, q0), (p1, q1) = (p1, q1), (whole * p1 + p0, whole * q1 + q0)
            hit = (q1 <= SIMPLE_DENOMINATOR) & (abs(p1 / q1 - floats) <= slack)
            top[hit], bottom[hit] = p1[hit], q1[hit]
            rest = 1 / (rest - whole)
    return [
        Fraction(int(p), int(q)) if q else Fraction(Decimal(repr(number)))
        for number, p, q in zip(floats.tolist(), top.tolist(), bottom.tolist(), strict=True)
    ]


class Pool:
    """The numbers that a table refers to: an array of floats, or of floats and exact numbers."""

    def __init__(self, numbers: Array | Sequence[Fraction | Decimal | float]) -> None:
        self.numbers = numbers if isinstance(numbers, np.ndarray) else np.array(numbers, object)
        self.floats: Floats = self.numbers.astype(float, copy=False)

    @cached_property
    def fractions(self) -> list[Fraction]:
        numbers = self.numbers.tolist()
        distinct = list({number for number in numbers if isinstance(number, float)})
        meant: dict[float, Fraction] = {}
        for at in range(0, len(distinct), 50_000):
            check_deadline()
            batch = distinct[at : at + 50_000]
            meant.update(zip(batch, meant_by(np.array(batch)), strict=True))
        return [meant[n] if isinstance(n, float) else Fraction(n) for n in numbers]

    @cached_property
    def residues(self) -> Ints:
        return np.array([modular.residue(number) for number in self.fractions], np.int64)


@dataclass(frozen=True, eq=False)
class Table:
    """Entries sorted by row. A `scaled` row is divided by its sum. Repeated entries add up."""

    width: int
    row: Ints
    column: Ints
    code: Ints
    pool: Pool
    scaled: Flags

    @classmethod
    def of_rows(cls, rows: Sequence[Mapping[int, Any]], width: int, scaled: bool = True) -> Table:
        entries = [(at, *entry) for at, row in enumerate(rows) for entry in row.items() if entry[1]]
        row, column = (np.array([entry[part] for entry in entries], np.intp) for part in (0, 1))
        pool = Pool([entry[2] for entry in entries])
        return cls(width, row, column, np.arange(len(row)), pool, np.full(len(rows), scaled))

    @classmethod
    def certain(cls, column: Ints, width: int) -> Table:
        """A 1 in the given column of each row. A negative column leaves its row empty."""
        row = np.flatnonzero(column >= 0)
        scaled = np.zeros(len(column), bool)
        return cls(width, row, column[row], np.zeros_like(row), Pool([1]), scaled)

    @classmethod
    def of_matrix(cls, matrix: Any, what: str, scaled: bool = True) -> Table:
        """From nested lists, an array or a scipy sparse matrix."""
        at: tuple[Ints, ...]
        if hasattr(matrix, "tocoo"):
            entries = matrix.tocsr().tocoo()
            shape, at, values = matrix.shape, (entries.row, entries.col), entries.data
        else:
            dense = _dense(matrix, what)
            shape, at = dense.shape, np.nonzero(dense)
            values = dense[at]
        pool = _pool(values, what)
        kept = np.flatnonzero(values != 0)
        row, column = (index[kept].astype(np.intp) for index in at)
        return cls(shape[1], row, column, kept, pool, np.full(shape[0], scaled))

    @classmethod
    def stacked(cls, tables: Sequence[Table]) -> Table:
        rows = np.cumsum([0, *map(len, tables)])
        pools = list(dict.fromkeys(table.pool for table in tables))
        sizes = np.cumsum([0, *(len(pool.floats) for pool in pools)])
        codes = dict(zip(pools, sizes, strict=False))
        return cls(
            max(table.width for table in tables),
            np.concatenate([table.row + rows[at] for at, table in enumerate(tables)]),
            np.concatenate([table.column for table in tables]),
            np.concatenate([table.code + codes[table.pool] for table in tables]),
            Pool(np.concatenate([pool.numbers for pool in pools])),
            np.concatenate([table.scaled for table in tables]),
        )

    def __len__(self) -> int:
        return len(self.scaled)

    @cached_property
    def bounds(self) -> Ints:
        return offsets(self.row, len(self))

    @cached_property
    def sums(self) -> Floats:
        """Of each row, before it is scaled."""
        return np.bincount(self.row, self.pool.floats[self.code], len(self)).astype(float)

    @cached_property
    def floats(self) -> Floats:
        # A sum that misses 1 only by rounding must not turn 0.1 into 0.10000000000000002.
        scaled = self.scaled & (abs(self.sums - 1) > 1e-15)
        return self.pool.floats[self.code] / np.where(scaled, self.sums, 1)[self.row]

    @cached_property
    def residues(self) -> Ints:
        raw = self.pool.residues[self.code]
        sums = np.zeros(len(self), np.int64)
        np.add.at(sums, self.row, raw)
        divisor = np.where(self.scaled, sums % modular.PRIME, 1)[self.row]
        distinct, which = np.unique(divisor, return_inverse=True)
        inverses = np.array([modular.inverse(d) for d in distinct.tolist()], np.int64)
        return modular.times(raw, inverses[which])

    def fractions(self) -> list[Row]:
        numbers, rows = self.pool.fractions, []
        columns, codes, bounds = self.column.tolist(), self.code.tolist(), self.bounds.tolist()
        for begin, end, scaled in zip(bounds, bounds[1:], self.scaled.tolist(), strict=False):
            check_deadline()
            row = summed((columns[at], numbers[codes[at]]) for at in range(begin, end))
            rows.append(normalised(row) if scaled else row)
        return rows

    def dense(self) -> Floats:
        cells = np.bincount(
            self.row * self.width + self.column, self.floats, len(self) * self.width
        )
        return cells.reshape(len(self), self.width).astype(float)

    def take(self, rows: Ints) -> Table:
        row, at = gather(self.bounds, rows)
        return Table(self.width, row, self.column[at], self.code[at], self.pool, self.scaled[rows])

    def with_columns(self, column: Ints, width: int) -> Table:
        return replace(self, column=column, width=width)

    def check_rows(
        self, fault: Callable[[int, str], SitcalcError], may_be_empty: bool = False
    ) -> None:
        """Raise `fault(row, complaint)` for the first row that is not a distribution."""
        wrong = abs(self.sums - 1) > ROW_TOLERANCE * (1 + 1e-9)
        for row in np.flatnonzero(wrong & (self.sums > 0) if may_be_empty else wrong)[:1].tolist():
            raise fault(row, f"sum to {self.sums[row]:.6g}, not 1")


def summed(entries: Iterable[tuple[Key, Any]]) -> dict[Key, Any]:
    total: dict[Key, Any] = {}
    for key, number in entries:
        total[key] = total[key] + number if key in total else number
    return total


def normalised(row: dict[Any, Fraction]) -> dict[Any, Fraction]:
    total = sum(row.values())
    return row if total == 1 else {key: number / total for key, number in row.items()}


def _dense(matrix: Any, what: str) -> Array:
    try:
        dense = np.asarray(matrix)
    except ValueError:
        raise TheoryError(f"the rows of {what} differ in length") from None
    if dense.ndim != 2:
        raise TheoryError(f"{what} must be a matrix, but its shape is {dense.shape}")
    return dense


def _pool(values: Array, what: str) -> Pool:
    if values.dtype.kind == "f" and values.dtype.itemsize < 8:
        values = values.astype(str).astype(float)  # a float32 also means its shortest decimal
    exact = values.dtype.kind == "O"
    if not (
        all(isinstance(value, int | float | Fraction | Decimal) for value in values)
        if exact
        else values.dtype.kind in "biuf"
    ):
        raise TheoryError(f"{what} must hold numbers")
    pool = Pool(values if exact else values.astype(float))
    for number in pool.floats[~((pool.floats >= 0) & (pool.floats <= 1 + ROW_TOLERANCE))][:1]:
        raise TheoryError(f"{what} holds {number:g}, which is not a probability")
    return pool
