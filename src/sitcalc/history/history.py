"""A history as a few shapes of action, their order, and the numbers that fill them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sitcalc.errors import LimitExceeded
from sitcalc.history.numerals import Numerals

MAX_ACTIONS = 10_000_000

# Stands for a number in a shape. No action may contain it.
GAP = "\0"

_NAME = re.compile(r"'(?:[^'\\]|\\.)*'|(?<![\w.])[^\W\d_]\w*")


class LoggedAction(str):
    """The text of an action that remembers its coming from a log."""


class PaddedAction(LoggedAction):
    """And from a row whose last cells may only fill the table."""


@dataclass(frozen=True, eq=False)
class History:
    """Action `i` is `shapes[order[i]]`, with its gaps filled by the numerals from `first[i]` on.

    It `is_padded` if it came as rows, whose last cells may be empty only to fill the table.
    It `is_logged` if it came from a log, whose names may be in any letter case.
    Iterating over it gives each action as text.
    """

    shapes: Sequence[str]
    order: NDArray[np.intp]
    first: NDArray[np.intp]
    numerals: Numerals
    is_padded: bool = False
    path: str | None = None
    lines: NDArray[np.intp] | None = None
    is_logged: bool = False

    def __len__(self) -> int:
        return len(self.order)

    def __iter__(self) -> Iterator[str]:
        if not self.is_logged:
            return iter(self.texts())
        return map(PaddedAction if self.is_padded else LoggedAction, self.texts())

    def __getitem__(self, index: int | slice) -> Any:
        """One action as text, or a slice as a history."""
        if not isinstance(index, slice):
            start = range(len(self))[index]
            return next(iter(self[start : start + 1]))
        kinds, order = np.unique(self.order[index], return_inverse=True)
        return replace(
            self,
            shapes=[self.shapes[kind] for kind in kinds],
            order=order,
            first=self.first[index],
            lines=None if self.lines is None else self.lines[index],
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, History | list) and self.texts() == list(other)

    def __repr__(self) -> str:
        start = ", ".join([*self[:3], *["..."] * (len(self) > 3)])
        return f"<History of {len(self):,} actions{start and ': '}{start}>"

    def spelt(self, spelling: Callable[[str], str]) -> History:
        """With each name of a log as `spelling` has it."""
        if not self.is_logged:
            return self
        shapes = [_NAME.sub(lambda name: spelling(name[0]), shape) for shape in self.shapes]
        return self if shapes == self.shapes else replace(self, shapes=shapes)

    def slots(self, index: int) -> int:
        return self.shapes[self.order[index]].count(GAP)

    def text(self, index: int) -> str:
        shape, first = self.shapes[self.order[index]], self.first[index]
        return filled(shape, map(str, self.numerals.items[first : first + self.slots(index)]))

    def texts(self) -> list[str]:
        if len(self) < 16:
            return list(map(self.text, range(len(self))))
        _, examples, codes = np.unique(
            self.first * len(self.shapes) + self.order, return_index=True, return_inverse=True
        )
        items = self.numerals.items
        forms = [(s.replace("%", "%%").replace(GAP, "%s"), s.count(GAP)) for s in self.shapes]
        chosen = map(forms.__getitem__, self.order[examples].tolist())
        different = [
            form % tuple(items[first : first + count])
            for (form, count), first in zip(chosen, self.first[examples].tolist(), strict=True)
        ]
        return [different[code] for code in codes.tolist()]

    def place(self, index: int, before: int = 0) -> str:
        """Which action this is, for a message, if `before` others came ahead of this history."""
        text = self.text(index)
        short = text if len(text) <= 80 else f"{text[:77]}..."
        place = f"action {before + index + 1} of {before + len(self)}, {short}"
        return place if self.lines is None else f"{place} ({self.path}:{self.lines[index]})"


def filled(shape: str, numbers: Iterable[str]) -> str:
    head, *tails = shape.split(GAP)
    return head + "".join(number + tail for number, tail in zip(numbers, tails, strict=True))


def check_length(count: int) -> None:
    if count > MAX_ACTIONS:
        raise LimitExceeded(f"a history may have at most {MAX_ACTIONS:,} actions")
