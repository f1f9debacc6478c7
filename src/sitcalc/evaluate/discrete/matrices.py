"""A vector of weights taken through a sequence of matrices: v' = v M for each M in turn.

`Weights` can do any step, at a dozen calls of numpy. A block of steps is therefore tried in plain
floats, at one call each, and is then checked. Each state keeps its exponent for the whole block,
and the matrices are balanced to match: M'[i, j] = M[i, j] 2^(exponent[i] - exponent[j]). Entries
are clipped to 2^-700 from below, so nothing underflows. A step is accepted only if every weight
stays within 2^±320, beside which what the clipping added is less than a rounding error.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.discrete.weights import LN2, Array, Weights, heavy, spread
from sitcalc.memo import remembered
from sitcalc.terms.arrays import Floats, Integers

# Tolerances, in bits: see above.
_CLIPPED, _RANGE = 700.0, 320
# Tuning: steps are taken singly at first and after a block has failed, at least this many.
_SINGLE_STEPS = 4
_SHORTEST_BLOCK = 8
# Tuning: a block is checked in pieces that fit the processor's cache, and of at most so many steps.
_PIECE_CELLS, _PIECE_STEPS = 2**15, 512
# Tuning: a matrix is dense if it has no more cells than this many for each entry, and a few more.
_DENSE_RATIO, _DENSE_CELLS, _NARROW = 12, 4096, 48
# Tuning: the most entries for one target that are laid out in a column.
_MOST_DEPTH = 32
_ONES = np.ones(_MOST_DEPTH)

# A function that takes a vector, an operand and the array for the result; and that operand.
Product = tuple[Callable[[Any, Any, Any], Any], Any]


@dataclass(eq=False)
class Matrix:
    """A sparse matrix from the states `before` to the `size` states `after`, as a line of entries.

    It is right only for the source states that are `known`, unless it `is_complete`.
    """

    before: Hashable
    after: Hashable
    sources: Integers
    targets: Integers
    weights: Weights
    known: Array
    size: int
    is_complete: bool = False

    def __post_init__(self) -> None:
        self._plain: tuple[int, list[Product]] = 0, []

    @remembered
    def transposed(self) -> Matrix:
        """It leads back only to known states, which are all that a forward pass has met."""
        known, size = np.ones(self.size, bool), len(self.known)
        back = self.after, self.before, self.targets, self.sources
        return type(self)(*back, self.weights, known, size, is_complete=True)

    @remembered
    def covers(self) -> float:
        """How many states come before the first that is not known."""
        return math.inf if self.is_complete else int(np.append(self.known, False).argmin())

    @remembered
    def scales(self) -> Floats:
        """For each line, the power of two by which its plain form is too small."""
        with np.errstate(divide="ignore"):
            bits = np.log2(self.weights.mantissa) + self.weights.exponent
        return np.atleast_1d(np.rint(np.nan_to_num(bits.max(-1, initial=-np.inf), neginf=0)))

    @property
    def suits_blocks(self) -> bool:
        return not self.weights.is_graded

    @remembered
    def pattern(self) -> Matrix:
        """With 1 for each weight, which is enough to tell which states are possible."""
        return replace(self, weights=Weights(self.weights.is_alive.astype(float)))

    def times(self, vector: Weights, line: int) -> Weights:
        vector = vector.resized(len(self.known))
        if self.by_target is None:
            return (vector[self.sources] * self.weights).collected(self.targets, self.size)
        sources, weights = self.by_target
        return (vector.map(lambda array: array.take(sources)) * weights).sum(0)

    @remembered
    def by_target(self) -> tuple[Integers, Weights] | None:
        """A column of sources and weights for each target, unless most would be padding."""
        if self.size <= _NARROW:
            return None
        counts = np.bincount(self.targets, minlength=self.size)
        depth = int(counts.max(initial=0))
        if not 0 < depth <= _MOST_DEPTH or depth * self.size > 2 * len(self.targets):
            return None
        ranks = np.arange(depth)[:, None]
        entries = np.argsort(self.targets, kind="stable").take(
            counts.cumsum() - counts + ranks, mode="clip"
        )
        return self.sources[entries], self.weights[entries].where(ranks < counts)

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
        is_diagonal = width > _NARROW and np.array_equal(sources, targets)
        is_dense = not is_diagonal and width**2 <= _DENSE_RATIO * len(sources) + _DENSE_CELLS
        if self.by_target is not None and not (is_dense or is_diagonal):
            columns = np.pad(self.by_target[0], [(0, 0), (0, width - self.size)])
            weights = self.by_target[1].resized(width)
            entries = _clipped(weights, before[columns] - after - self.scales)
            return [(partial(_gathered, columns), entries)]
        entries = _clipped(self.weights, before[sources] - after[targets] - self.scales)
        if is_diagonal:
            return [(np.multiply, np.bincount(sources, entries, width))]
        if is_dense:
            cells = np.bincount(sources * width + targets, entries, width**2)
            return [(np.ndarray.dot, cells.reshape(width, width))]
        return [(partial(_scattered, sources, targets), entries)]


class Diagonals(Matrix):
    """The likelihoods of several readings: `weights` has a line for each, over the states."""

    @staticmethod
    def of(states: Hashable, weights: Weights, known: Array) -> Diagonals:
        places = np.arange(len(known))
        return Diagonals(states, states, places, places, weights, known, len(known))

    @property
    def suits_blocks(self) -> bool:
        """Not if a reading alone takes weights beyond the range of floats."""
        return self.weights.is_plain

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

    def first(self, steps: int) -> Segment:
        return Segment(self.matrices, self.kinds[:steps], self.lines[:steps])

    @property
    def backwards(self) -> Segment:
        return Segment([m.transposed for m in self.matrices], self.kinds[::-1], self.lines[::-1])


class Vectors(NamedTuple):
    """The vector after each of some steps: a row of `rows`, times 2 to the `scales` of the step.

    With `levels`, each entry has the further exponent that its states have there.
    """

    rows: Weights
    states: Sequence[Hashable] | Array
    scales: Floats | None = None
    levels: Mapping[Hashable, Floats] | None = None

    def at(self, steps: Any, states: Hashable) -> Weights:
        """After some steps that all lead to these states, each up to a factor of its own."""
        rows = self.rows[steps]
        if self.levels:
            rows.exponent = np.broadcast_to(self.levels[states], rows.shape)
        return rows

    @property
    def last(self) -> Weights:
        vector = self.at(-1, self.states[-1])
        if self.scales is not None:
            vector = vector.map(np.array)
            vector.exponent = vector.exponent + float(self.scales[-1])
        return vector


def propagated(
    vector: Weights, segment: Segment, may_batch: bool, margin: float = math.inf
) -> Iterator[Vectors]:
    """The vectors after the steps, until one would leave no weight or meets an unknown state.

    An unknown state that is more than `margin` nats below the heaviest is dropped instead.
    """
    matrices, kinds, lines = segment
    may_batch &= len(kinds) >= _SHORTEST_BLOCK and not vector.is_exact
    may_batch = may_batch and all(matrix.suits_blocks for matrix in matrices)
    latest: dict[Hashable, Weights] = {}
    done, pause = 0, _SINGLE_STEPS
    singles = 0 if vector.is_plain else pause
    while done < len(kinds):
        check_deadline()
        matrix = matrices[kinds[done]]
        if singles or not may_batch or vector.is_graded or len(kinds) - done < _SHORTEST_BLOCK:
            if vector.shape[0] > matrix.covers and unknown(vector, matrix, margin).any():
                return
            vector = latest[matrix.after] = matrix.times(vector, lines[done])
            if not np.count_nonzero(vector.mantissa):
                return
            yield Vectors(vector[None], [matrix.after])
            done, singles = done + 1, max(singles - 1, 0)
            continue
        latest[matrix.before], start = vector, done
        for piece in _block(latest, Segment(matrices, kinds[done:], lines[done:]), margin):
            done += piece.rows.shape[0]
            yield piece
        vector = piece.last if done > start else vector
        singles = pause = _SINGLE_STEPS if done - start >= _SHORTEST_BLOCK else 4 * pause


def unknown(vector: Weights, matrix: Matrix, margin: float) -> Array:
    """The heavy states for which the matrix is not known."""
    is_unknown = heavy(vector, margin)
    is_unknown[: len(matrix.known)] &= ~matrix.known[: len(is_unknown)]
    return is_unknown


def _block(latest: dict[Hashable, Weights], segment: Segment, margin: float) -> Iterator[Vectors]:
    """As many of the steps as plain floats can vouch for. `latest` has recent vectors."""
    matrices, kinds, lines = segment
    vector = latest[matrices[kinds[0]].before].rescaled()
    width = max(vector.shape[0], *[max(matrix.size, len(matrix.known)) for matrix in matrices])
    # Rounded up, so that the plain matrices outlast some growth.
    width += -width % max(8, 2 ** (width.bit_length() - 5))
    vector, levels = vector.resized(width), {}
    last, scale = vector.mantissa, vector.exponent
    if not vector.is_plain or vector.span > _RANGE / 2:
        ends = {end for matrix in matrices for end in (matrix.before, matrix.after)}
        levels = {end: _exponents(latest.get(end), width)[0] for end in ends}
        last, scale = np.frexp(last)[0], _exponents(vector, width)[1]
    functions, operands = zip(*[p for m in matrices for p in m.plain(width, levels)], strict=True)
    places = np.cumsum([0] + [len(matrix.scales) for matrix in matrices])[kinds] + lines
    scales = scale + np.concatenate([matrix.scales for matrix in matrices])[places].cumsum()
    is_unknown = np.full((len(matrices), width), not matrices[0].is_complete)
    for mask, matrix in zip(is_unknown, matrices, strict=True):
        mask[: len(matrix.known)] &= ~matrix.known
    ends_of = np.array([matrix.after for matrix in matrices], object)
    length = min(_PIECE_CELLS // width + 1, _PIECE_STEPS)
    for start in range(0, len(kinds), length):
        check_deadline()
        piece = slice(start, start + length)
        rows = np.empty((len(places[piece]) + 1, width))
        # So that only the spread of the weights ends a block, and not their common drift.
        bits = np.frexp(last[last != 0])[1]
        drift = 0 if levels else (bits.min() + bits.max() - 1) // 2
        rows[0] = last = np.ldexp(last, -drift)
        scales[start:] += drift
        with np.errstate(all="ignore"):
            for place, row in zip(places[piece].tolist(), rows[1:], strict=True):
                functions[place](last, operands[place], row)
                last = row
            stops = is_unknown.take(kinds[piece], 0)
            if margin < math.inf:
                logs = np.log(rows[:-1])
                if levels:
                    logs += LN2 * np.array([levels[matrices[k].before] for k in kinds[piece]])
                stops &= logs > logs.max(1, keepdims=True) - margin
        count = _vouched_for(rows, stops)
        if count:
            weights = Weights(rows[1 : count + 1], span=_RANGE)
            yield Vectors(weights, ends_of[kinds[piece][:count]], scales[piece][:count], levels)
        if count < len(rows) - 1:
            return


def _vouched_for(rows: Floats, is_unknown: Array) -> int:
    """How many of the steps from each row to the next come before the first that goes wrong."""
    is_alive = rows != 0
    is_wrong = (rows[1:] < 2.0**-_RANGE) == is_alive[1:]
    is_wrong |= rows[1:] > 2.0**_RANGE
    is_wrong |= is_alive[:-1] & is_unknown
    first = int(is_wrong.argmax())
    count = first // rows.shape[1] if is_wrong.flat[first] else len(is_wrong)
    return count if is_alive[count].any() else int(is_alive.any(1).argmin()) - 1


def _gathered(sources: Integers, vector: Floats, entries: Floats, result: Floats) -> None:
    terms = vector.take(sources, mode="wrap")
    terms *= entries
    _ONES[: len(terms)].dot(terms, result)


def _scattered(
    sources: Integers, targets: Integers, vector: Floats, entries: Floats, result: Floats
) -> None:
    result[:] = np.bincount(targets, vector.take(sources) * entries, len(result))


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
