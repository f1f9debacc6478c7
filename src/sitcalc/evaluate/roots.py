"""All the zeros of a term in one variable, for many values of the other variables at once."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.calculus import derivative
from sitcalc.evaluate.forms import solutions
from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.terms import Term
from sitcalc.terms.arrays import ArrayFunction, Floats, Integers

Columns = Mapping[str, Floats]

# Limit: zeros are looked for up to this size, and told apart down to its inverse.
FARTHEST = 1e30
# Limit: the cells of one search.
_MOST_CELLS = 20_000
_EPSILON = float(np.finfo(float).eps)


class TooManyPieces(Unsuited):
    """As `floor(x)` or `sin(x) > 0` has on an unbounded range. A narrower range may do."""


class Zeros:
    """Finds where `term` is 0 or jumps across it, as a function of the variable `name`.

    Where there is no formula for the zeros, cells are searched. One is dropped only when bounds
    show that it holds no zero, and Newton's method is used only where they show that the term is
    monotone. A zero that is only touched may be given more than once.
    """

    def __init__(self, term: Term, name: str) -> None:
        self._name, solved = name, solutions(term, name)
        self._formulas = None if solved is None else ArrayFunction([*chain(*solved)])
        if solved is None:
            both = [term, derivative(term, name)]
            self._values, self._bounds = ArrayFunction(both), IntervalFunction(both)

    def __call__(self, low: Floats, high: Floats, columns: Columns) -> tuple[Integers, Floats]:
        """Each zero between a row's `low` and `high`, and its row; in no particular order."""
        if self._formulas is None:
            return self._searched(low, high, columns)
        found = self._formulas(columns)
        zeros = np.empty((len(found) // 2, len(low)))
        for index in range(len(zeros)):
            zeros[index] = np.where(found[2 * index + 1], found[2 * index], np.nan)
        is_within = (low <= zeros) & (zeros <= high) & np.isfinite(zeros)
        return np.nonzero(is_within)[1], zeros[is_within]

    def _searched(self, low: Floats, high: Floats, columns: Columns) -> tuple[Integers, Floats]:
        rows = np.arange(len(low))
        low, high = np.clip(low, -FARTHEST, FARTHEST), np.clip(high, -FARTHEST, FARTHEST)
        most, parts = _MOST_CELLS + 50 * len(rows), 8 if len(rows) < 100 else 3
        brackets = [(rows[:0], low[:0], high[:0])]
        with np.errstate(all="ignore"):
            while len(rows):
                check_deadline()
                if len(rows) > most:
                    raise TooManyPieces(
                        "a comparison turns too often, or cannot be told from a tie"
                    )
                others = {name: column[rows] for name, column in columns.items()}
                is_bracket, is_open = self._verdicts(low, high, others)
                brackets.append((rows[is_bracket], low[is_bracket], high[is_bracket]))
                rows = np.repeat(rows[is_open], parts)
                low, high = subdivide(low[is_open], high[is_open], parts)
            rows, low, high = map(np.concatenate, zip(*brackets, strict=True))
            return rows, self._closed_in(low, high, {n: c[rows] for n, c in columns.items()})

    def _verdicts(self, low: Floats, high: Floats, others: Columns) -> tuple[Any, Any]:
        """Which cells hold one zero, and which must be divided."""
        boxes = {name: (column, column) for name, column in others.items()}
        (least, most), (flattest, steepest) = self._bounds({**boxes, self._name: (low, high)})
        points = np.stack([low, (low + high) / 2, high])
        left, middle, right = self._values({**others, self._name: points})[0] + 0 * points
        reach = np.maximum(-flattest, steepest) * (high - low) * 0.51
        crosses = ~(np.sign(left) * np.sign(right) > 0) & (left != right)
        crosses &= ~np.isnan(left) & ~np.isnan(right)
        is_monotone = ((flattest >= 0) | (steepest <= 0)) & ~np.isnan(left - right)
        is_monotone &= np.isfinite(most - least)
        may_vanish = crosses | (
            (least <= 0) & (most >= 0) & (least < most) & ~(abs(middle) > reach)
        )
        may_vanish &= ~(np.isnan(left) & np.isnan(middle) & np.isnan(right))
        is_tiny = high - low <= 16 * _EPSILON * abs(high) + 1 / FARTHEST
        is_bracket = np.where(is_monotone, crosses, may_vanish & is_tiny)
        return is_bracket, may_vanish & ~is_monotone & ~is_tiny

    def _closed_in(self, low: Floats, high: Floats, others: Columns) -> Floats:
        """Newton's method, with halving wherever it leaves the bracket or slows down."""
        side = np.sign(self._values({**others, self._name: low})[0])
        x, step = np.where(side == 0, low, subdivide(low, high, 2)[0][1::2]), high - low
        for _ in range(300):
            value, slope = self._values({**others, self._name: x})
            is_left = np.sign(value) == side
            low, high = np.where(is_left, x, low), np.where(is_left, high, x)
            guess = np.where(value == 0, x, x - value / np.where(np.isinf(slope), np.nan, slope))
            is_done = np.fmin(abs(guess - x), high - low) <= 4 * _EPSILON * abs(x)
            if is_done.all():
                break
            is_good = (low < guess) & (guess < high) & (abs(guess - x) < step * 0.4)
            guess = np.where(is_good, guess, subdivide(low, high, 2)[0][1::2])
            x, step = np.where(is_done, x, guess), np.where(is_good, abs(guess - x), high - low)
        return x


def subdivide(low: Floats, high: Floats, parts: int) -> tuple[Floats, Floats]:
    """Each finite cell in equal parts; one that spans orders of magnitude, in equal ratios."""
    shares = np.arange(parts + 1) / parts
    edges = low[:, None] + (high - low)[:, None] * shares
    is_vast = high - low > 1000 * (1 + np.maximum(0, np.maximum(low, -high)))
    if is_vast.any():
        first, last = np.arcsinh(low[is_vast, None]), np.arcsinh(high[is_vast, None])
        edges[is_vast] = np.sinh(first + (last - first) * shares)
    edges[:, 0], edges[:, -1] = low, high
    return edges[:, :-1].ravel(), edges[:, 1:].ravel()
