"""Keeps the components of a mixture few, without losing the hypotheses that differ.

Components of one mode that are nearly the same Gaussian are merged by their moments, whatever
their weights. While there are still too many, the pair whose merging loses least goes next
(Runnalls, 2007). Only a component that is near no other is dropped: first the one whose density is
least beside that of the heavier ones at its own mean. So a light component far from the rest stays.
If readings are called outliers again and again, it is the one that comes to explain them.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.kalman.states import Gaussians, State, divergences, unpacked

# Tunings, in nats: components within `_NEAR` may be merged. One is
# dropped if it is `_LOST` below the heaviest of its mode, or `_COVERED` below one at its own mean.
_NEAR, _COVERED, _LOST = 1.0, 14.0, 700.0
# Tuning: a component's distance from the others makes up for at most this share of its lightness.
_CREDIT = 0.97


class Budget(NamedTuple):
    """The `most` components, of which any that are within `close` nats are merged.

    With `random`, what would be dropped is resampled instead, so that no weight is lost on average.
    With `tails`, a noise with a long tail gets wider components for that.
    It `keeps_covered` components where that can be afforded: a run of outliers may revive them.
    """

    most: int = 12
    close: float = 0.004
    random: np.random.Generator | None = None
    tails: bool = False
    keeps_covered: bool = False


class Reduced(NamedTuple):
    """Which components become one, and what resampling adds to the log weight of each group."""

    groups: list[list[int]]
    boosts: list[float]
    resampled: float = 0.0


class _Cluster(NamedTuple):
    """`merit` is the log of what would be lost without it. `host` may take in its `members`.

    `remoteness` is how far it is from all heavier ones.
    """

    merit: float
    members: list[int]
    host: _Cluster | None = None
    remoteness: float = 0.0


def clusters(
    modes: Sequence[Hashable], sizes: Sequence[int], states: Sequence[State], budget: Budget
) -> Reduced:
    """`sizes` count the reals of each component. Those that are in no group are lost."""
    by_mode: dict[Hashable, list[int]] = {}
    for place in sorted(range(len(states)), key=lambda place: -states[place][0]):
        by_mode.setdefault(modes[place], []).append(place)
    heaviest = max(state[0] for state in states)
    found: list[_Cluster] = []
    for places in by_mode.values():
        top = states[places[0]][0]
        places = [place for place in places if states[place][0] >= top - _LOST]
        found.append(first := _Cluster((1 - _CREDIT) * (top - heaviest), places[:1]))
        if len(places) > 1:
            found += _after(
                first, places, unpacked([states[p] for p in places], sizes[places[0]]), budget
            )
    ranked = sorted(found, key=lambda cluster: -cluster.merit)
    # What lies furthest out goes on however light, since later readings may all favour it.
    kept, rest = ranked[: budget.most], sorted(ranked[budget.most :], key=lambda c: -c.remoteness)
    kept += [cluster for cluster in rest[: budget.most // 3] if cluster.remoteness > _NEAR]
    lost = set(map(id, rest[len(kept) - budget.most :]))
    boosts, resampled = [0.0] * len(kept), 0.0
    for cluster in reversed(found):
        if id(cluster) not in lost:
            continue
        if cluster.host:
            cluster.host.members.extend(cluster.members)
        elif budget.random:
            resampled += sum(math.exp(states[place][0] - heaviest) for place in cluster.members)
            log_chance = cluster.merit - ranked[budget.most - 1].merit - 1
            if budget.random.random() < math.exp(log_chance):
                kept.append(cluster)
                boosts.append(-log_chance)
    return Reduced([cluster.members for cluster in kept], boosts, resampled)


def _after(
    first: _Cluster, places: list[int], gaussians: Gaussians, budget: Budget
) -> list[_Cluster]:
    """The other clusters of a mode, whose components come heaviest first."""
    logs, means, covariances = gaussians
    distances, symmetric = divergences(means, covariances)
    lacks = logs[:, None] - logs
    apart, densities = symmetric.tolist(), (lacks + distances).tolist()
    merits = (lacks + np.minimum(distances, -_CREDIT * lacks)).tolist()
    found = {0: first}
    for row, place in enumerate(places[1:], 1):
        nearest = min(found, key=apart[row].__getitem__)
        if (gap := apart[row][nearest]) < budget.close:
            found[nearest].members.append(place)
        elif gap < _NEAR:
            merit = first.merit + lacks[row, 0] + math.log(gap + 1e-300)
            found[row] = _Cluster(merit, [place], found[nearest])
        elif budget.keeps_covered or min(map(densities[row].__getitem__, found)) > -_COVERED:
            merit = first.merit + min(map(merits[row].__getitem__, found))
            found[row] = _Cluster(merit, [place], None, gap)
    return list(found.values())[1:]
