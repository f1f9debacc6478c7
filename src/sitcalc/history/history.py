"""A history as a few shapes of action, their order, and the numbers that fill them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sitcalc.history.numerals import Numerals

# Stands for a number in a shape. No action may contain it.
GAP = "\0"


@dataclass(frozen=True, eq=False)
class History:
    """Action `i` is `shapes[order[i]]`, with its gaps filled by the numerals from `first[i]` on.

    It `is_padded` if it came as rows, whose last cells may be empty only to fill the table.
    """

    shapes: Sequence[str]
    order: NDArray[np.intp]
    first: NDArray[np.intp]
    numerals: Numerals
    is_padded: bool = False
    path: str | None = None
    lines: NDArray[np.intp] | None = None

    def __len__(self) -> int:
        return len(self.order)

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
        different = [self.text(index) for index in examples.tolist()]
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
