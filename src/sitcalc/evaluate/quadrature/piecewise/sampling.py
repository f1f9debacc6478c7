"""Draws from the weight of one component."""

from __future__ import annotations

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.evaluate.quadrature.integration.adaptive import taken
from sitcalc.evaluate.quadrature.integration.bounding import branch_and_bound
from sitcalc.evaluate.quadrature.integration.factors import anchor, at_points, offset
from sitcalc.evaluate.quadrature.integration.integrand import Effort, Integrand
from sitcalc.evaluate.quadrature.integration.measure import Measure
from sitcalc.evaluate.quadrature.integration.regions import Region, by_name, subdivided, within
from sitcalc.terms.arrays import ArrayFunction, Floats, Integers

# Tolerance: the slices of a panel, on each of which the density is taken to be even.
_SLICES = 512
# Tuning: the cells of an envelope, and the proposals at once.
_MOST_CELLS, _MOST_PROPOSALS = 40_000, 2**20


def draws_from(
    measure: Measure, count: int, random: np.random.Generator, effort: Effort
) -> dict[str, Floats]:
    found: dict[str, Floats] = {}
    for draws in measure.groups(measure.region):
        method = _by_slices if len(draws) == 1 else _by_rejection
        rows = method(measure, measure.region.only(draws), count, random, effort)
        found.update(zip(sorted(draws), rows, strict=True))
    return found


def _by_slices(
    measure: Measure, group: Region, count: int, random: np.random.Generator, effort: Effort
) -> Floats:
    """The weight is nearly even on a thin slice of a panel that the quadrature has accepted."""
    (draw,) = group.spans
    integrand = measure.integrand(frozenset(group.spans))
    panels, sums, _ = measure.mesh(group, effort)
    sizes = _counts(sums.value, count, random)
    panels = taken(panels, np.flatnonzero(sizes))
    offsets, rates = panels.points((np.arange(_SLICES) + 0.5) / _SLICES, integrand.has_cusps)
    anchors = panels.anchor[:, None]
    variables = at_points({draw: anchors + offsets}) | {
        anchor(draw): anchors,
        offset(draw): offsets,
    }
    logs = integrand.values(variables, offsets.shape) + rates
    found = [np.empty(0)]
    for place, size in enumerate(sizes[sizes > 0]):
        slices = np.arange(_SLICES).repeat(_counts(logs[place], size, random))
        shares = (slices + random.random(size)) / _SLICES
        offsets = taken(panels, [place]).points(shares, integrand.has_cusps)[0][0]
        found.append(anchors[place] + offsets)
    return random.permutation(np.concatenate(found))[None]


def _by_rejection(
    measure: Measure, group: Region, count: int, random: np.random.Generator, effort: Effort
) -> Floats:
    integrand = measure.integrand(frozenset(group.spans))
    low, high, most = _envelope(integrand, group, effort)
    masses = most + np.log(high - low).sum(axis=0)
    rate = np.exp(measure.mass_of(group, effort).log - np.logaddexp.reduce(masses))
    if not rate > 1e-3:
        raise Unsuited("the belief is too sharply peaked to be drawn from exactly")
    margins, found = ArrayFunction(group.margins), [np.empty((len(low), 0))]
    while (missing := count - sum(batch.shape[1] for batch in found)) > 0:
        size = min(int(1.1 * missing / rate) + 16, _MOST_PROPOSALS)
        cells = random.permutation(np.arange(len(masses)).repeat(_counts(masses, size, random)))
        points = random.uniform(low[:, cells], high[:, cells])
        variables = at_points(dict(zip(integrand.draws, points, strict=True)))
        is_kept = integrand.values(variables, (size,)) > most[cells] - random.exponential(size=size)
        for margin in margins(variables):
            is_kept &= margin > 0
        found.append(points[:, is_kept][:, :missing])
    return np.concatenate(found, axis=1)


def _envelope(integrand: Integrand, region: Region, effort: Effort) -> tuple[Floats, ...]:
    """Cells with an upper bound on each, finer where the bounds hold more mass."""
    cells = branch_and_bound(integrand, region, effort)[0]
    low, high, most = cells.low.T, cells.high.T, cells.most
    margins = IntervalFunction(region.margins)
    for _ in range(40):
        masses = most + np.log(high - low).sum(axis=0)
        is_heavy = masses >= np.logaddexp.reduce(masses) - np.log(len(masses))
        if len(most) + is_heavy.sum() * 2 ** len(low) > _MOST_CELLS:
            break
        finer = subdivided(low[:, is_heavy], high[:, is_heavy], 2)[:2]
        possibly = within(margins(by_name(integrand.draws, *finer)))[1]
        most = np.append(most[~is_heavy], np.where(possibly, integrand.bounds(*finer)[1], -np.inf))
        low, high = (
            np.hstack([a[:, ~is_heavy], b]) for a, b in zip((low, high), finer, strict=True)
        )
    return low, high, most


def _counts(logs: Floats, count: int, random: np.random.Generator) -> Integers:
    weights = np.exp(logs - logs.max())
    return random.multinomial(count, weights / weights.sum())
