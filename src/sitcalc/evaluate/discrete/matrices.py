"""A vector of weights taken through a sequence of matrices: v' = v M for each M in turn.

`Weights` can do any step, at a dozen calls of numpy. A block of steps is therefore tried in plain
floats, at one call each, and is then checked. Each state keeps its exponent for the whole block,
and the matrices are balanced to match: M'[i, j] = M[i, j] 2^(exponent[i] - exponent[j]). Entries
are clipped to 2^-700 from below, so nothing underflows. A step is accepted only if every weight
stays within 2^±320, beside which what the clipping added is less than a rounding error.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.discrete.weights import Array, Weights, spread
from sitcalc.memo import remembered
from sitcalc.terms.arrays import Floats, Integers

# Tolerances, in bits: see above.
_CLIPPED, _RANGE = 700.0, 320
# Tuning: steps are taken singly at first and after a block has failed, at least this many.
_SINGLE_STEPS = 4
_SHORTEST_BLOCK, _FIRST_BLOCK = 8, 512
# Tuning: a matrix is dense if it has no more cells than this many for each entry, and a few more.
_DENSE_RATIO, _DENSE_CELLS = 12, 4096

# A function that takes a vector, an operand and the array for the result; and that operand.
Product = tuple[Callable[[Any, Any, Any], Any], Any]


class Matrix:
    """A sparse matrix from the states `before` to those `after`, with `weights` in a line.

    It is right only for the source states that are `known`, unless it `is_complete`. There are
    `size` target states.
    """

    is_complete = False

    def __init__(
        self,
        ends: tuple[Hashable, Hashable],
        sources: Integers,
        targets: Integers,
        weights: Weights,
        known: Array,
        size: int,
    ) -> None:
        self.before, self.after = ends
        self.sources, self.targets, self.weights = sources, targets, weights
        self.known, self.size = known, size
        self._plain: tuple[int, list[Product]] = 0, []

    @remembered
    def transposed(self) -> Matrix:
        """It leads back only to known states, which are all that a forward pass has met."""
        back = copy.copy(self)
        back.before, back.after, back.is_complete = self.after, self.before, True
        back.sources, back.targets, back._plain = self.targets, self.sources, (0, [])
        back.known, back.size = np.ones(self.size, bool), len(self.known)
        return back

    @remembered
    def scales(self) -> Floats:
        """For each line, the power of two by which its plain form is too small."""
        with np.errstate(divide="ignore"):
            bits = np.log2(self.weights.mantissa) + self.weights.exponent
        return np.atleast_1d(np.rint(np.nan_to_num(bits.max(-1, initial=-np.inf), neginf=0)))

    def times(self, vector: Weights, line: int) -> Weights:
        shares = vector.resized(len(self.known))[self.sources] * self.weights
        return shares.collected(self.targets, self.size)

    def plain(self, width: int, levels: dict[Hashable, Floats]) -> list[Product]:
        """For each line, its product on vectors of floats that are over these exponents."""
        if levels:
            return self._products(width, levels[self.before], levels[self.after])
        found = self._plain
        if found[0] != width:
            found = self._plain = width, self._products(width, np.zeros(width), np.zeros(width))
        return found[1]

    def _products(self, width: int, before: Floats, after: Floats) -> list[Product]:
        sources, targets = self.sources, self.targets
        entries = _clipped(self.weights, before[sources] - after[targets] - self.scales)
        if np.array_equal(sources, targets):
            return [(np.multiply, np.bincount(sources, entries, width))]
        if width**2 <= _DENSE_RATIO * len(entries) + _DENSE_CELLS:
            cells = np.bincount(sources * width + targets, entries, width**2)
            return [(np.ndarray.dot, cells.reshape(width, width))]

        def sparse(vector: Floats, entries: Floats, result: Floats) -> None:
            result[:] = np.bincount(targets, vector.take(sources) * entries, width)

        return [(sparse, entries)]


class Diagonals(Matrix):
    """The likelihoods of several readings: `weights` has a line for each, over the `states`."""

    def __init__(self, states: Hashable, weights: Weights, known: Array) -> None:
        places = np.arange(len(known))
        super().__init__((states, states), places, places, weights, known, len(known))

    def times(self, vector: Weights, line: int) -> Weights:
        return vector.resized(self.size) * self.weights[line]

    def plain(self, width: int, levels: dict[Hashable, Floats]) -> list[Product]:
        return super().plain(width, {})

    def _products(self, width: int, before: Floats, after: Floats) -> list[Product]:
        lines = _clipped(self.weights.resized(width), -self.scales[:, None])
        return [(np.multiply, line) for line in lines]


class Segment(NamedTuple):
    """Step `t` is the line `lines[t]` of `matrices[kinds[t]]`. Only `Diagonals` have several."""

    matrices: Sequence[Matrix]
    kinds: Integers
    lines: Integers

    @property
    def backwards(self) -> Segment:
        return Segment([m.transposed for m in self.matrices], self.kinds[::-1], self.lines[::-1])


class Vectors(NamedTuple):
    """The vector after each of some steps: a row of `rows`, times 2 to the `scales` of the step.

    Where there are `levels`, each entry has a further exponent, in the row at its place in `kinds`.
    """

    rows: Weights
    scales: Floats | None = None
    levels: tuple[Floats, Integers] | None = None

    def at(self, steps: Any) -> Weights:
        """Each only up to a factor of its own."""
        rows = self.rows[steps]
        if self.levels:
            rows.exponent = self.levels[0][self.levels[1][steps]]
        return rows

    @property
    def last(self) -> Weights:
        vector = self.at(-1).map(np.array) if self.scales is not None else self.rows[-1]
        if self.scales is not None:
            vector.exponent = vector.exponent + float(self.scales[-1])
        return vector


def propagated(vector: Weights, segment: Segment, may_batch: bool = True) -> Iterator[Vectors]:
    """The vectors after the steps, until one would leave no weight or meets an unknown state."""
    matrices, kinds, lines = segment
    may_batch &= not vector.is_exact and not any(m.weights.is_graded for m in matrices)
    latest: dict[Hashable, Weights] = {}
    done, length, pause = 0, _FIRST_BLOCK, _SINGLE_STEPS
    singles = 0 if vector.is_plain else pause
    while done < len(kinds):
        check_deadline()
        matrix = matrices[kinds[done]]
        if singles or not may_batch or vector.is_graded or len(kinds) - done < _SHORTEST_BLOCK:
            if not matrix.is_complete and unknown(vector, matrix).any():
                return
            vector = latest[matrix.after] = matrix.times(vector, lines[done])
            if not vector.is_alive.any():
                return
            yield Vectors(vector[None])
            done, singles = done + 1, max(singles - 1, 0)
            continue
        latest[matrix.before] = vector
        steps = slice(done, done + length)
        block = _block(latest, Segment(matrices, kinds[steps], lines[steps]))
        if count := block.rows.shape[0]:
            vector, done = block.last, done + count
            latest = {matrices[kinds[done - 1]].after: vector} if not block.levels else latest
            yield block
        if count < length:
            pause = _SINGLE_STEPS if count >= _SHORTEST_BLOCK else 2 * pause
            singles, length = pause, max(count, _SHORTEST_BLOCK)
        else:
            length *= 2


def unknown(vector: Weights, matrix: Matrix) -> Array:
    """The states that have weight, and for which the matrix is not known."""
    is_unknown = vector.is_alive
    is_unknown[: len(matrix.known)] &= ~matrix.known[: len(is_unknown)]
    return is_unknown


def _block(latest: dict[Hashable, Weights], segment: Segment) -> Vectors:
    """As many of the steps as plain floats can vouch for. `latest` has recent vectors."""
    matrices, kinds, lines = segment
    first = matrices[kinds[0]].before
    vector = latest[first].rescaled()
    width = max(vector.shape[0], *(max(m.size, len(m.known)) for m in matrices))
    # Rounded up, so that the plain matrices outlast some growth.
    width += -width % max(8, 2 ** (width.bit_length() - 5))
    vector, levels = vector.resized(width), {}
    start, scale = vector.mantissa, vector.exponent
    if not vector.is_plain or vector.span > _RANGE / 2:
        ends = {end for matrix in matrices for end in (matrix.before, matrix.after)}
        levels = {end: _exponents(latest.get(end), width)[0] for end in ends}
        start, scale = np.frexp(start)[0], _exponents(vector, width)[1]
    products = [product for matrix in matrices for product in matrix.plain(width, levels)]
    scales = np.concatenate([matrix.scales for matrix in matrices])
    places = np.cumsum([0] + [len(matrix.scales) for matrix in matrices])[kinds] + lines
    rows = np.empty((len(kinds) + 1, width))
    rows[0] = before = start
    with np.errstate(all="ignore"):
        for (multiply, operand), row in zip(
            map(products.__getitem__, places.tolist()), rows[1:], strict=True
        ):
            multiply(before, operand, row)
            before = row
    count = _vouched_for(rows, matrices, kinds)
    return Vectors(
        Weights(rows[1 : count + 1], order=0, span=_RANGE),
        scale + scales[places[:count]].cumsum(),
        (np.array([levels[m.after] for m in matrices]), kinds[:count]) if levels else None,
    )


def _vouched_for(rows: Floats, matrices: Sequence[Matrix], kinds: Integers) -> int:
    """How many steps come before the first that goes wrong."""
    is_alive = rows != 0
    is_wrong = (rows[1:] < 2.0**-_RANGE) == is_alive[1:]
    is_wrong |= rows[1:] > 2.0**_RANGE
    is_unknown = np.ones((len(matrices), rows.shape[1]), bool)
    for mask, matrix in zip(is_unknown, matrices, strict=True):
        np.logical_not(matrix.known, out=mask[: len(matrix.known)])
    if not matrices[0].is_complete:
        is_wrong |= is_alive[:-1] & is_unknown.take(kinds, 0)
    first = int(is_wrong.argmax())
    count = first // rows.shape[1] if is_wrong.flat[first] else len(kinds)
    return count if is_alive[count].any() else int(is_alive.any(1).argmin()) - 1


def _exponents(vector: Weights | None, width: int) -> tuple[Floats, float]:
    """Each weight's exponent less the greatest, or 0 for a weight of 0; and that greatest."""
    if vector is None:
        return np.zeros(width), 0.0
    vector = vector.resized(width)
    bits = np.frexp(vector.mantissa)[1] + spread(vector.exponent, vector.shape)
    top = float(bits.max(initial=-np.inf, where=vector.is_alive))
    return np.where(vector.is_alive, bits - top, 0), top


def _clipped(weights: Weights, shift: Floats) -> Floats:
    mantissa, bits = np.frexp(weights.mantissa)
    return mantissa * np.exp2(np.clip(bits + weights.exponent + shift, -_CLIPPED, _CLIPPED))
