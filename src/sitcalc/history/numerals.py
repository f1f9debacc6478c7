"""The numbers of a history, kept as they were given and converted only as far as is needed."""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, count
from typing import TypeVar

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from sitcalc.deadline import check_deadline
from sitcalc.memo import remembered
from sitcalc.terms.values import Rational

Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")

_BATCH = 100_000
# A tuning: so many numbers are quicker to convert one by one.
_FEW = 64


class Numerals:
    """Each item is a decimal numeral, an int or a float, which means the decimal that prints it."""

    def __init__(self, items: Sequence[str | int | float]) -> None:
        self.items = items

    @remembered
    def floats(self) -> NDArray[np.float64]:
        if len(self.items) > _FEW:
            # `struct` is four times as fast as numpy at this, but it takes no text.
            with suppress(struct.error):
                packed = (struct.pack(f"{len(part)}d", *part) for part in batches(self.items))
                return np.concatenate(list(map(np.frombuffer, packed)))
        return np.fromiter(map(float, _in_time(self.items)), np.float64, len(self.items))

    def exact(self, places: Iterable[int]) -> list[Rational]:
        return list(map(mpq, map(str, map(self.items.__getitem__, places))))

    def distinct(
        self, firsts: NDArray[np.intp], offsets: Sequence[int]
    ) -> tuple[list[tuple[Rational, ...]], NDArray[np.intp]]:
        """The different rows among the numbers at `offsets` from each first, and each one's row."""
        if not offsets:
            return [()], np.zeros(len(firsts), np.intp)
        if 8 * len(self.items) < len(firsts):
            # Equal actions share their numbers, so there are few to look at.
            used = np.bincount(firsts).nonzero()[0]
            rows, codes = self.distinct(used, offsets)
            by_first = np.empty(len(self.items), np.intp)
            by_first[used] = codes
            return rows, by_first[firsts]
        columns = [map(self.items.__getitem__, (firsts + offset).tolist()) for offset in offsets]
        if len(columns) == 1:
            numbers, codes = encode(list(columns[0]))
            return list(zip(map(_exact, numbers))), codes
        given, codes = encode(list(zip(*columns, strict=True)))
        return [tuple(map(_exact, row)) for row in given], codes


@lru_cache(maxsize=4096, typed=True)
def _exact(item: str | int | float) -> Rational:
    return mpq(str(item))


def batches(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    """A loop in C cannot be stopped, so the deadline is looked at between shorter ones."""
    for start in range(0, len(items), _BATCH):
        check_deadline()
        yield items[start : start + _BATCH]


def _in_time(items: Sequence[Item]) -> Iterable[Item]:
    return items if len(items) <= _BATCH else chain.from_iterable(batches(items))


def encode(items: Sequence[Key]) -> tuple[list[Key], NDArray[np.intp]]:
    """The different items in order of appearance, and the place of each item among them."""
    places: dict[Key, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(places.__getitem__, _in_time(items)), np.intp, len(items))
    return list(places), codes


def grouped(codes: NDArray[np.intp], count: int = 0) -> list[NDArray[np.intp]]:
    """For each code, and for at least `count` of them, the places where it occurs."""
    places, ends = (
        codes.argsort(kind="stable"),
        np.bincount(codes, minlength=count).cumsum().tolist(),
    )
    return [places[start:end] for start, end in zip([0, *ends], ends, strict=False)]
