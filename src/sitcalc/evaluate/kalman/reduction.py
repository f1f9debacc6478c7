"""Keeps the components of a mixture few, without losing the hypotheses that differ.

Components of one mode that are nearly the same Gaussian are merged by their moments, whatever
their weights. Of the others, those go first whose density is least beside that of the heavier ones
at their own mean. So a light component far from the rest stays: if readings are called outliers
again and again, it is the one that comes to explain them.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from sitcalc.evaluate.kalman.model import State, packed, unpacked
from sitcalc.terms.arrays import Floats

# Tunings, in nats: components this close are merged; one is dropped if heavier ones outweigh it by
# `_COVERED` at its own mean, or if it is `_LOST` below the heaviest of its mode.
_CLOSE, _COVERED, _LOST = 0.02, 14.0, 700.0
# A component's distance from the others counts for at most this share of its want of weight.
_CREDIT = 0.97


def clusters(
    modes: Sequence[Hashable], sizes: Sequence[int], states: Sequence[State], most: int
) -> list[list[int]]:
    """Which components become one. `sizes` count their reals; those that are left out are lost."""
    by_mode: dict[Hashable, list[int]] = {}
    for place in sorted(range(len(states)), key=lambda place: -states[place][0]):
        by_mode.setdefault(modes[place], []).append(place)
    heaviest = max(state[0] for state in states)
    ranked: list[tuple[float, list[int]]] = []
    for places in by_mode.values():
        places = [place for place in places if states[place][0] > states[places[0]][0] - _LOST]
        if len(places) > 1:
            own = _within_a_mode([states[place] for place in places], sizes[places[0]])
        else:
            own = [(0.0, [0])]
        for merit, members in own:
            lack = states[places[0]][0] - heaviest
            ranked.append((merit + (1 - _CREDIT) * lack, [places[member] for member in members]))
    ranked.sort(key=lambda entry: -entry[0])
    return [members for _, members in ranked[:most]]


def merged(states: Sequence[State], size: int) -> State:
    """The Gaussian with the weight, the mean and the covariance of their sum."""
    if len(states) == 1:
        return states[0]
    logs, means, covariances = unpacked(states, size)
    shares = np.exp(logs - logs.max())
    total = shares.sum()
    shares /= total
    mean = shares @ means
    gaps = means - mean
    within = (shares @ covariances.reshape(len(states), -1)).reshape(size, size)
    return packed(logs.max() + np.log(total), mean, within + (gaps.T * shares) @ gaps)


def divergences(means: Floats, covariances: Floats) -> tuple[Floats, Floats]:
    """In nats, taking the coordinates one by one, for each pair of Gaussians.

    First from the mean of a row's to that of a column's, in the deviations of the latter. Then how
    far the two are apart, in their widths too.
    """
    variances = abs(covariances.diagonal(0, 1, 2)) + 1e-300
    ratios = np.log(variances)[:, None] - np.log(variances)
    distances = ((means[:, None] - means) ** 2 / variances).sum(axis=2) / 2
    return distances, np.maximum(distances, distances.T) + (ratios * ratios).sum(axis=2) / 4


def _within_a_mode(states: list[State], size: int) -> list[tuple[float, list[int]]]:
    """`states` come heaviest first. Each cluster has its merit, of at most 0."""
    logs, means, covariances = unpacked(states, size)
    distances, symmetric = divergences(means, covariances)
    apart = symmetric.tolist()
    lacks = logs[:, None] - logs
    merits = (lacks + np.minimum(distances, -_CREDIT * lacks)).tolist()
    found: dict[int, tuple[float, list[int]]] = {0: (0.0, [0])}
    for place in range(1, len(states)):
        nearest = min(found, key=apart[place].__getitem__)
        if apart[place][nearest] < _CLOSE:
            found[nearest][1].append(place)
        elif (merit := min(map(merits[place].__getitem__, found))) > -_COVERED or (
            distances[place, list(found)].min() > -lacks[place, 0] - _COVERED
        ):
            found[place] = merit, [place]
    return list(found.values())
