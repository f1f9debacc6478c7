"""Where a reading, or noise with a break, leaves a density less than smooth, after each move.

A break of the noise takes a jump in the k-th derivative at x to one in a higher derivative at
x + shift + spread * break. An atom counts as k = -1. The places do not depend on the belief, so
they are found for all moves at once. NaN stands for no place.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.batches.routes import Landing
from sitcalc.evaluate.quadrature.densities.mesh import Interval
from sitcalc.evaluate.weights import EPSILON
from sitcalc.terms.arrays import Floats, Integers

# Limit: the kinks of one order at one time.
_MOST_KINKS = 48


def kinks_by_order(
    first: Mapping[float, int],
    lasting: Mapping[int, Collection[float]],
    fresh: Floats,
    offsets: Floats,
    landings: Collection[Landing],
    window: Interval,
    highest: int,
    smooths: int,
) -> list[Floats]:
    """For each order up to the `highest`, a row of kinks before each move and after the last.

    `first` has the orders of those at the start, and `lasting` the atoms and breaks, by order.
    `fresh` has the breaks of the steps on each mesh. `offsets` has a row for each move, of what the
    breaks of its noises add to a place.
    """
    found: list[Floats] = []
    for order in range(highest + 1):
        sharper = found[order - smooths][:-1] if order >= smooths else offsets[:, :0]
        sources = _beside(sharper, list(lasting.get(order - smooths, ())))
        ends = (sources[:, :, None] + offsets[:, None, :]).reshape(len(offsets), -1)
        later = distinct(
            [_landed(ends, way) for way in landings if way.mode and way.mode.real], window
        )
        start = [place for place, own in first.items() if own == order]
        kinks = np.full((len(later) + 1, max(later.shape[1], len(start))), math.nan)
        kinks[0, : len(start)], kinks[1:, : later.shape[1]] = start, later
        kinks = kinks if order else np.hstack([kinks, fresh])
        if kinks.shape[1] > _MOST_KINKS:
            raise Unsuited("a density has too many kinks")
        found.append(kinks)
    return found


def by_mesh(breaks: Floats, rows: Integers, window: Interval) -> Floats:
    """From a row of `breaks` for each position to one for each mesh. `rows` says which is whose."""
    ranks = np.arange(len(rows)) - rows.searchsorted(rows)
    found = np.full((rows[-1] + 1, ranks.max() + 1, breaks.shape[1]), math.nan)
    found[rows[:-1], ranks[:-1]] = breaks
    return distinct([found.reshape(len(found), -1)], window)


def kinks_ahead(offsets: Floats, landings: Collection[Landing]) -> Floats:
    """The places from which an end of the next move's noise just reaches an atom's stretch."""
    ends = {float(end) for way in landings if way.mode and not way.mode.real for end in way[:2]}
    places = np.array([end for end in ends if math.isfinite(end)]) - offsets[:, :, None]
    return np.pad(places.reshape(len(offsets), -1), [(0, 1), (0, 0)], constant_values=math.nan)


def distinct(parts: Sequence[Floats], window: Interval) -> Floats:
    """In each row the different places within the window, in order."""
    places, (low, high) = np.hstack(parts), window
    rounding = 16 * EPSILON * max(-low, high)
    places = np.where((low + rounding < places) & (places < high - rounding), places, math.nan)
    places.sort(axis=1)
    places[:, 1:][np.diff(places) < rounding] = math.nan
    places.sort(axis=1)
    return places[:, ~np.isnan(places).all(axis=0)]


def _beside(kinks: Floats, lasting: list[float]) -> Floats:
    return np.hstack([kinks, np.broadcast_to(lasting, (len(kinks), len(lasting)))])


def _landed(ends: Floats, landing: Landing) -> Floats:
    is_met = (float(landing.low) < ends) & (ends < float(landing.high))
    return np.where(is_met, float(landing.offset) + float(landing.slope) * ends, math.nan)
