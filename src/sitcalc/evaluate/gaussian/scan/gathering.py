"""A chain of one move, with readings in between at no regular times, as a few long elements.

Pairs of such steps soon all differ, and joining them is dear. But the moves alone are regular. So
one long element is worked out with every sensor read before every move, and each copy of it only
scales those rows: n readings by one sensor say as much as their mean, times the root of n. The
error is rounding, counted from the largest numbers that go into a row.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable

import numpy as np

from sitcalc.evaluate.gaussian.factors import triangular
from sitcalc.evaluate.gaussian.scan.elements import Chain, compressed, rounds
from sitcalc.evaluate.weights import EPSILON
from sitcalc.terms.arrays import Floats, Integers

# Tunings: smaller elements are quickly joined, however many differ; and so are few of them.
_SMALLEST, _FEWEST_ELEMENTS = 4, 8
# Tunings: the sensors, and the readings in a long element: for each coordinate, and at most.
_MOST_SENSORS, _READINGS_EACH, _MOST_READINGS = 8, 5, 72
# Tuning: with more coordinates, long elements cost more to join than to apply.
_MANY = 24
# Tuning: elements are made in lots of so many numbers, which stay in the cache.
_LOT = 3 << 14

# Tolerance: no reading holds the state back within an element, so it must not grow much.
_MOST_GAIN = 1e3


def gathered(chain: Chain) -> Iterable[Chain] | None:
    """The chain in joined parts, with long elements for its main part, if that is of this kind."""
    if chain.size < _SMALLEST or (found := _main_part(chain)) is None:
        return None
    start, moves = found
    if (long := _long(chain.part(slice(start, None)), moves - start)) is None:
        return None
    lots, count = long
    head, tail = (
        rounds(chain.part(own))[-1] for own in (slice(start), slice(moves[count - 1] + 1, None))
    )
    return itertools.chain([head], lots, [tail])


def _main_part(chain: Chain) -> tuple[int, Integers] | None:
    """The start and the moves of the longest part with only readings and the commonest move."""
    size, matrices, kinds, offsets = chain[:4]
    is_still = (matrices[:, :size] == np.eye(size, matrices.shape[2])).all(axis=(1, 2))
    is_still &= ~matrices[:, size:, size:].any(axis=(1, 2))
    commonest = (np.bincount(kinds) * ~is_still).argmax()
    if is_still[commonest] or matrices[commonest, size:].any():
        return None
    reads = is_still[kinds] & ~((offsets[:, :size] != 0) @ np.ones(size, bool))
    moves = (kinds == commonest) & ~offsets[:, size:].any(axis=1)
    breaks = np.concatenate([[-1], np.flatnonzero(~(reads | moves)), [len(kinds)]])
    longest = np.diff(breaks).argmax()
    start = int(breaks[longest]) + 1
    places = start + np.flatnonzero(moves[start : breaks[longest + 1]])
    return (start, places) if len(places) else None


def _long(chain: Chain, moves: Integers) -> tuple[Iterable[Chain], int] | None:
    """In chains, as many whole elements as the `moves` fill, and how many moves those are.

    None if joining in pairs would do better.
    """
    size, matrices, kinds, offsets = chain[:4]
    senses = np.flatnonzero(np.bincount(np.delete(kinds[: moves[-1] + 1], moves)))
    sensors = matrices[senses, size:, :size].reshape(-1, size)
    span = max(size, min(_READINGS_EACH * size, _MOST_READINGS)) // max(len(sensors), 1)
    count = len(moves) // span if 0 < len(sensors) <= _MOST_SENSORS else 0
    if count < _FEWEST_ELEMENTS:
        return None
    moves = moves[: count * span]
    numbers, means, scatter = _pooled(chain, senses, moves)
    scales = np.sqrt(numbers).reshape(count, -1)
    if 4 * len(set(map(bytes, scales))) < count:
        return None
    move = matrices[kinds[moves[0]], :size]
    element = _repeated(move[:, :size], move[:, size:], sensors, span)
    if not np.abs(element).max() < _MOST_GAIN:
        return None
    shifts = offsets[moves, :size].reshape(count, span, size)
    drift, seen, peak = _drifts(move[:, :size], sensors, shifts)
    scales = np.concatenate([np.ones((count, size)), scales], axis=1)
    residuals = np.concatenate([drift, seen + means.reshape(count, -1)], axis=1) * scales
    reading = float(np.abs(offsets[:, size:]).max() + (np.abs(sensors) @ peak).max())
    peaks = np.append(peak + np.abs(element[:size, size:]).sum(axis=1), reading * scales.max())
    logs = -scatter.reshape(count, -1).sum(axis=1) / 2
    error = 8 * EPSILON * float(reading * np.sqrt(numbers * scatter).sum() - logs.sum())
    rows, used = np.argsort(scales == 0, kind="stable"), np.count_nonzero(scales, axis=1)
    scales, residuals = (np.take_along_axis(part, rows, axis=1) for part in (scales, residuals))

    def lot(places: Integers) -> Chain:
        """Without the readings that none of these has, but all lots compress to one shape."""
        own = places, slice(max(used[places].max(), 2 * size * (size <= _MANY)))
        matrices, share = element[rows[own]], error * len(places) / count
        matrices *= scales[own][:, :, None]
        kinds = np.arange(len(places))
        return Chain(size, matrices, kinds, residuals[own], peaks, logs[places], share, span)

    lots = min(-(-int(used.sum()) * element.shape[1] // _LOT), count)
    if size > _MANY:
        return map(lot, np.array_split(np.arange(count), lots)), len(moves)
    # Small elements are joined further, so lots may be of those with about as many readings.
    order = np.argsort(used)
    whole = _end_to_end([compressed(lot(places)) for places in np.array_split(order, lots)])
    return rounds(whole.part(np.argsort(order)))[-1:], len(moves)


def _end_to_end(lots: list[Chain]) -> Chain:
    """Of chains in which all elements differ."""
    (size, *_), matrices, _, offsets, peaks, logs, errors, (span, *_) = zip(*lots, strict=True)
    matrix, offset, log = map(np.concatenate, (matrices, offsets, logs))
    return Chain(
        size, matrix, np.arange(len(log)), offset, np.max(peaks, 0), log, sum(errors), span
    )


def _pooled(chain: Chain, senses: Integers, moves: Integers) -> Floats:
    """Before each move and for each sensor: how many readings, their mean and their scatter."""
    kinds, pools = chain.kinds[: moves[-1]], []
    for kind in senses.tolist():
        places = np.flatnonzero(kinds == kind)
        gaps = np.searchsorted(moves, places)
        numbers = np.bincount(gaps, minlength=len(moves))
        for offsets in chain.offsets[places, chain.size :].T:
            means = np.bincount(gaps, offsets, len(moves)) / numbers.clip(min=1)
            scatter = np.bincount(gaps, (offsets - means[gaps]) ** 2, len(moves))
            pools.append([numbers, means, scatter])
    return np.array(pools).transpose(1, 2, 0)


def _repeated(transition: Floats, noise: Floats, sensors: Floats, span: int) -> Floats:
    """The matrix of `span` moves, each after a reading by all `sensors`."""
    size = len(transition)
    powers = [np.eye(size)]
    for _ in range(span):
        powers.append(transition @ powers[-1])
    echoes = np.concatenate((np.array(powers[:-1]) @ noise)[::-1], axis=1)
    noises, heard = np.zeros((size + span * len(sensors), echoes.shape[1])), sensors @ echoes
    noises[:size] = echoes
    # A reading hears only the moves before it, as the end hears the last so many.
    for done, rows in enumerate(noises[size:].reshape(span, len(sensors), -1)):
        rows[:, : done * noise.shape[1]] = heard[:, (span - done) * noise.shape[1] :]
    inputs = np.concatenate([powers[-1], *(sensors @ np.array(powers[:-1]))])
    return np.concatenate([inputs, triangular(noises)], axis=1)


def _drifts(transition: Floats, sensors: Floats, shifts: Floats) -> tuple[Floats, Floats, Floats]:
    """What the `shifts` of each element add to its outputs and its readings, and their peaks."""
    count, span, size = shifts.shape
    if not shifts.any():
        return shifts[:, 0], np.zeros((count, span * len(sensors))), np.zeros(size)
    drifts = [np.zeros_like(shifts[:, 0])]
    for shift in shifts.transpose(1, 0, 2):
        drifts.append(drifts[-1] @ transition.T + shift)
    way = np.stack(drifts, axis=1)
    seen = (way[:, :-1] @ sensors.T).reshape(count, -1)
    return way[:, -1], seen, np.abs(way).max(axis=(0, 1))
