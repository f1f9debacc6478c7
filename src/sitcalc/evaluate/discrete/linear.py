"""Many matrices applied to log-weights at the speed of plain floats, without losing a world.

Floats span 1,400 nats. Each matrix has a `depth`, the most by which it can lower a row against the
total, so it is known ahead how many of them can be applied before a row could underflow.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.discrete.tally import Apply, Tally
from sitcalc.evaluate.discrete.vectors import Vector
from sitcalc.evaluate.discrete.weights import LOGS, log_of
from sitcalc.terms.arrays import Floats, Integers

# Weights stay between exp(-_REACH) and exp(_REACH).
_REACH = 680.0
# Rows that are further apart than this are carried in separate vectors.
_BAND = 1000.0
_MAX_BANDS = 4
_SHORTEST = 4


class Linear(NamedTuple):
    """`apply` multiplies plain weights by a matrix over exp(`scale`). Their sum never grows."""

    apply: Apply
    scale: float
    depth: float


def linear(sources: Integers, targets: Integers, logs: Floats, shape: tuple[int, int]) -> Linear:
    scale = float(LOGS.collect(logs, sources, shape[1]).max())
    apply = _product(sources, targets, np.exp(logs - scale), shape)
    return Linear(apply, scale, scale - float(logs.min()))


def diagonals(logs: Floats, sizes: Sequence[int]) -> list[Linear]:
    """A matrix for each line of `logs`, cut to its size."""
    scales = _tops(logs)
    lowered = logs - scales[:, None]
    depths = -np.where(logs > -math.inf, lowered, 0).min(1)
    is_shallow = depths < _REACH
    plain = np.empty_like(lowered)
    plain[is_shallow] = np.exp(lowered[is_shallow])
    applies = (line[:size].__mul__ for line, size in zip(plain, sizes, strict=True))
    return list(map(Linear, applies, scales.tolist(), depths.tolist()))


def through(
    vector: Vector,
    matrices: Sequence[Linear],
    carefully: Callable[[Vector, int, int], Vector],
    tally: Tally | None,
) -> Vector:
    """The vector after all the matrices.

    `carefully` applies those from one place up to another to logarithms, where floats are too few.
    """
    applies, scales, depths = zip(*matrices, strict=True)
    fallen = np.concatenate([[0], np.minimum(depths, 2 * _REACH).cumsum()])
    start = 0
    while start < len(matrices):
        vector = vector.times(0)
        top = vector.top
        span = top - vector.levels.min(where=vector.parts > -math.inf, initial=top)
        room = min(2 * _REACH - min(span, _BAND), _REACH)
        end = int(fallen.searchsorted(fallen[start] + room)) - 1
        if end - start >= _SHORTEST and (tops := _band_tops(vector, top, span)):
            bands = (_in_band(vector, t, applies[start:end], start, t - top, tally) for t in tops)
            vector = reduce(Vector.plus, bands).times(math.fsum(scales[start:end]))
            if tally:
                tally.bases[start:end] = top + np.cumsum(scales[start:end])
        else:
            end = min(start + 8 * _SHORTEST, len(matrices))
            vector = carefully(vector, start, end)
        start = end
    return vector


def condensed(squares: Floats) -> tuple[Floats, float]:
    """Fewer matrices of logs with the same product, up to the scale returned with them.

    Neighbours are multiplied in pairs, all pairs at once, for as long as no entry can underflow.
    """
    width, scale = squares.shape[1], 0.0
    while True:
        scales = _tops(squares.reshape(len(squares), -1))
        squares, scale = squares - scales[:, None, None], scale + float(scales.sum())
        is_alive = squares > -math.inf
        lowered = np.where(is_alive, squares, 0)
        depth = 2 * (math.log(2 * width) - float(lowered.min()))
        if len(squares) == 1 or depth > _REACH:
            return squares, scale
        plain = np.exp(lowered) * is_alive
        while len(plain) > 1 and depth <= _REACH:
            pairs = plain[1::2] @ plain[:-1:2]
            plain = np.concatenate([pairs, plain[-1:]]) if len(plain) % 2 else pairs
            depth *= 2
        squares = log_of(plain)


def _tops(logs: Floats) -> Floats:
    """The greatest entry of each line, or 0 if it has no weight."""
    # numpy is slow on a short innermost axis.
    tops = logs.T.copy().max(0) if logs.shape[1] < 64 else logs.max(1)
    return np.where(tops > -math.inf, tops, 0)


def _band_tops(vector: Vector, top: float, span: float) -> list[float]:
    """Where each band that has rows begins. None are given if there would be too many."""
    tops, levels = [top], vector.levels[vector.parts > -math.inf]
    while len(tops) <= _MAX_BANDS and top - span <= tops[-1] - _BAND:
        tops.append(levels.max(where=levels <= tops[-1] - _BAND, initial=-math.inf))
    return tops if len(tops) <= _MAX_BANDS else []


def _in_band(
    vector: Vector,
    top: float,
    applies: Sequence[Apply],
    start: int,
    drop: float,
    tally: Tally | None,
) -> Vector:
    """What becomes of the rows in the band from `top`, which is `drop` from that of all rows."""
    lowered = vector.levels - top
    is_inside = (lowered <= 0) & (lowered > -_BAND)
    plain = np.exp(np.where(is_inside, lowered + _REACH, -math.inf)) * np.exp(vector.parts)
    if tally:
        plain = tally.add_plain(start, plain, applies, drop - _REACH)
    else:
        for apply in applies:
            plain = apply(plain)
    parts, levels = Vector.of_plain(plain)
    return Vector(parts, levels + (top - _REACH))


def _product(
    sources: Integers, targets: Integers, factors: Floats, shape: tuple[int, int]
) -> Apply:
    """The fastest way to multiply by this matrix that needs only numpy."""
    size = shape[0]
    if size == shape[1] == len(factors) and (sources == targets).all():
        return factors[targets.argsort()].__mul__
    if size * shape[1] < 16 * len(factors) + 4096:
        dense = np.zeros(shape)
        dense[targets, sources] = factors
        return dense.dot
    counts = np.bincount(targets, minlength=size)
    if counts.max() * size > 2 * len(factors):
        return partial(_scattered, sources, targets, factors, size)
    order = targets.argsort()
    lines = np.arange(len(order)) - (counts.cumsum() - counts).repeat(counts)
    places, shares = np.zeros((counts.max(), size), np.intp), np.zeros((counts.max(), size))
    places[lines, targets[order]], shares[lines, targets[order]] = sources[order], factors[order]
    return partial(_gathered, places, shares, np.ones(len(places)))


def _scattered(
    sources: Integers, targets: Integers, factors: Floats, size: int, vector: Floats
) -> Any:
    return np.bincount(targets, vector.take(sources) * factors, size)


def _gathered(places: Integers, shares: Floats, ones: Floats, vector: Floats) -> Floats:
    parts = vector.take(places, mode="clip")
    parts *= shares
    return ones.dot(parts)
