"""Where each sample lies in the space of states: along a curve, and in a cell of a grid.

Each real is measured in deviations from its mean, on a scale that is linear near the mean and
logarithmic far out. The curve is Morton's, which interleaves the bits of those coordinates, so
that samples near on the curve are near in space. The cells are coarser. With many reals, each has
one wide cell in the middle, so that the samples which are far out in any way still stand apart.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sitcalc.evaluate import columns
from sitcalc.evaluate.particles.population import Population, inner
from sitcalc.terms.arrays import Floats, Integers

# A key has, from the top: exact values, the place on the curve, and the sample's number or cell.
_CURVE_BITS, _LOW_BITS = 32, 25
# Tunings: cells are hashed to so many numbers, and are this wide in asinh(deviations).
_CELLS, _WIDTH = 2**14, 0.2
# Tunings: the middle cell reaches so many deviations for each further real, but at most this far.
_MIDDLE, _WIDEST = 0.6, 2.4
# Tuning: a variable with more exact values than this is taken for a real.
_MOST_VALUES = 64
# A float32 is looked up by its sign, its exponent and its leading bits, which are all but these.
_TRAILING = 18


# The mean and the deviation by which each real is measured.
Frame = Mapping[str, tuple[float, float]]


class Layout(NamedTuple):
    """`order` sorts the samples by their `keys`. Each of `partitions` gives every sample a class.

    There is one for each variable with exact values, and last the cells if there are reals.
    """

    order: Integers
    keys: Integers
    partitions: list[Integers]
    frame: Frame


def layout(population: Population, earlier: Frame | None = None) -> Layout:
    """The keys of two populations can be compared if one has the frame of the `earlier`."""
    partitions, reals = _classes_and_reals(population)
    keys = np.zeros(len(population), np.int64)
    for classes in partitions:
        keys *= 3
        keys += classes
    keys <<= _CURVE_BITS + _LOW_BITS
    known = earlier or {}
    frame = {name: known.get(name) or _measures(population, reals[name]) for name in reals}
    for place, (name, (mean, deviation)) in enumerate(frame.items()):
        gaps = reals[name] - mean
        gaps *= 1 / deviation
        leading = gaps.astype(np.float32).view(np.uint32) >> _TRAILING
        keys ^= _keys(place, len(reals)).take(leading, mode="clip")
    if reals:
        partitions.append(keys & (_CELLS - 1))
    keys &= -(1 << _LOW_BITS)
    keys |= np.arange(len(keys))
    keys.sort()
    order = keys & ((1 << _LOW_BITS) - 1)
    keys >>= _LOW_BITS
    return Layout(order, keys, partitions, frame)


def log_totals(classes: Integers, logs: Floats, count: int) -> Floats:
    """The log of the total weight in each of `count` classes."""
    tops = np.full(count, np.finfo(float).min)
    np.maximum.at(tops, classes, logs)
    with np.errstate(divide="ignore"):
        return tops + np.log(np.bincount(classes, np.exp(logs - tops.take(classes)), count))


def _measures(population: Population, values: Floats) -> tuple[float, float]:
    mean = inner(population.weights, values)
    gaps = values - mean
    # Samples with next to no weight may be all that differ.
    return mean, inner(population.weights, gaps * gaps) ** 0.5 or abs(gaps).max() or 1.0


def _classes_and_reals(population: Population) -> tuple[list[Integers], dict[str, Floats]]:
    partitions, reals = [], {}
    for name, column in population.variables.items():
        if columns.is_continuous(column):
            reals[name] = column
        elif not columns.is_constant(column):
            codes, table, numbers = columns.coded(column)
            if len(table) > 1:
                partitions.append(codes)
            if numbers is not None or len(table) > _MOST_VALUES:
                reals[name] = np.nan_to_num(columns.loose_floats(column))
    return partitions, reals


@cache
def _keys(place: int, count: int) -> NDArray[np.int64]:
    """What each number of deviations adds to a key, in the real at `place` among `count`."""
    leading = np.arange(1 << (32 - _TRAILING), dtype=np.uint32) << _TRAILING
    deviations = np.nan_to_num(leading.view(np.float32)).astype(float).clip(-1e6, 1e6)
    bits = min(max(_CURVE_BITS // count, 1), 10)
    levels = ((np.arctan(0.8 * deviations) / np.pi + 0.5) * 2**bits).astype(np.int64)
    curve = sum(((levels >> bit) & 1) << (bit * count + place) % _CURVE_BITS for bit in range(bits))
    is_outside = abs(deviations) >= min(_MIDDLE * (count - 1), _WIDEST)
    rings = np.floor(np.arcsinh(deviations) / _WIDTH).astype(np.int64)
    hashes = np.random.default_rng(place).integers(1, _CELLS, np.ptp(rings) + 1)
    return (curve << _LOW_BITS) | hashes[rings] * is_outside
