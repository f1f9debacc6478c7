"""The integral of one weight over regions, each by the quickest way that is safe."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.evaluate.parts import connected
from sitcalc.evaluate.quadrature.integration.adaptive import Intervals, Sums
from sitcalc.evaluate.quadrature.integration.bounding import boxes, branch_and_bound
from sitcalc.evaluate.quadrature.integration.factors import columns, factor, kink, power, residue
from sitcalc.evaluate.quadrature.integration.integrand import Effort, Integrand
from sitcalc.evaluate.quadrature.integration.levels import face, levels_of
from sitcalc.evaluate.quadrature.integration.nesting import Nest, Variables
from sitcalc.evaluate.quadrature.integration.powers import power_mass
from sitcalc.evaluate.quadrature.integration.quadratics import FLAT, kinked_mass, quadratic_mass
from sitcalc.evaluate.quadrature.integration.regions import VARYING, Region, by_name
from sitcalc.evaluate.quadrature.integration.weights import WeightFunction
from sitcalc.evaluate.roots import FARTHEST
from sitcalc.evaluate.weights import EPSILON, Weight
from sitcalc.memo import Memo
from sitcalc.terms import Term, const, substitute
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import to_float

# Limits: the boxes of one integral, and its breaks across several draws.
_MOST_BOXES, _MOST_CURVES = 50_000, 32
# Limit: at most two draws may have weight over so wide a range.
_VAST = 1e12


class Mesh(NamedTuple):
    """The panels of the outermost draw, and the log of a bound on what they leave out."""

    panels: Intervals
    sums: Sums
    rest: float

    @property
    def mass(self) -> Weight:
        log = float(np.logaddexp.reduce(self.sums.value))
        if math.isinf(log):
            return Weight(log, 0.0)
        return Weight(
            log, float(np.exp(np.logaddexp.reduce(self.sums.error, initial=self.rest) - log))
        )


class Measure:
    """Integrals of `weight`, apart from its `log`, over `region` and parts of it.

    Draws that nothing ties together are integrated apart. Call it with numpy's warnings off.
    """

    def __init__(self, weight: WeightFunction, region: Region) -> None:
        self.weight, self.region = weight, region
        self._tables = weight.tables()
        self._integrands: dict[frozenset[str], Integrand] = {}
        self._meshes: dict[frozenset[str], Mesh] = {}
        self._masses: Memo[Region, Weight] = Memo(256)

    def groups(self, region: Region) -> list[frozenset[str]]:
        if self.weight.parts or len(region.spans) < 2:
            return [frozenset(region.spans)] if region.spans else []
        ties = [kind.draws for kind in self._tables] + [c.names for c in region.constraints]
        cluster = connected(ties + [frozenset([draw]) for draw in region.spans])
        return list(dict.fromkeys(cluster[draw] for draw in region.spans))

    def mass(self, region: Region, effort: Effort) -> Weight:
        masses = [self.mass_of(region.only(draws), effort) for draws in self.groups(region)]
        return Weight(sum(mass.log for mass in masses), sum(mass.rel_error for mass in masses))

    def mass_of(self, group: Region, effort: Effort) -> Weight:
        """Over the draws of one group alone."""
        if mass := self._closed_form(group) or self._masses.get(group):
            return mass
        mass = self._by_curve(group, effort)
        return self._masses.keep(group, mass or self.mesh(group, effort).mass)

    def integrand(self, draws: frozenset[str]) -> Integrand:
        if draws not in self._integrands:
            self._integrands[draws] = Integrand(self.weight, self.region.only(draws))
        return self._integrands[draws]

    def mesh(self, group: Region, effort: Effort) -> Mesh:
        draws = frozenset(group.spans)
        is_whole = group == self.region.only(draws)
        if is_whole and draws in self._meshes:
            return self._meshes[draws]
        if any(
            FARTHEST <= abs(end) < math.inf for span in group.spans.values() for end in span[:2]
        ):
            raise Unsuited("a real value ranges beyond 1e30")
        integrand = self.integrand(draws)
        effort.require(integrand.cost * 100.0 ** len(draws))
        effort.spend(integrand.cost * 500)
        cells, rest = branch_and_bound(integrand, group, effort)
        low, high = boxes(cells) if len(cells.tile) else (cells.low.T, cells.high.T)
        if (high - low > _VAST).any(axis=1).sum() > 2:
            raise Unsuited("three real values with heavy tails take too long to integrate over")
        switches = _switches(integrand, group, low, high)
        levels = levels_of(
            integrand.draws, switches, group.margins, low, high, integrand.quadratic_draws
        )
        nest = Nest(integrand, levels, effort)
        count, (low, high) = low.shape[1], _cut(integrand, low, high)
        panels, sums = nest.panels(_faces(group, low, high))
        if low.shape[1] > count:
            # The breaks of the integrand are floats, which leave a narrow box few digits.
            shares = np.nan_to_num(EPSILON * (abs(low) + abs(high)) / (high - low)).sum(axis=0)
            rounding = sums.value + np.log(np.minimum(shares, 1))[panels.rows]
            sums = sums._replace(roundoff=np.logaddexp(sums.roundoff, rounding))
        mesh = Mesh(panels, sums, rest)
        if is_whole:
            self._meshes[draws] = mesh
        return mesh

    def _closed_form(self, group: Region) -> Weight | None:
        if len(group.spans) > 1 or self.weight.parts:
            return None
        ((draw, span),) = group.spans.items()
        quadratic = self.weight.quadratics.get(draw, FLAT)
        kinds = [kind for kind in self._tables if draw in kind.draws]
        if kinds == [power(draw)]:
            return power_mass(quadratic, span, self._tables[power(draw)])
        if quadratic[2] < 0 or (kinds and kinds != [kink(draw)]):
            return None
        if not kinds:
            return quadratic_mass(quadratic, span)
        scale, slope, offset = self._tables[kink(draw)].T
        sharpness = -scale * abs(slope)
        if not sharpness.min() > 0:
            return None
        return kinked_mass(quadratic, span, -offset / slope, sharpness)

    def _by_curve(self, group: Region, effort: Effort) -> Weight | None:
        if len(group.spans) > 1 or self.weight.parts:
            return None
        ((draw, span),) = group.spans.items()
        if not (curve := self.weight.curve(draw, self.region.spans[draw])):
            return None
        others = self.weight.all_tables().items()
        mass = curve.mass(
            span, {k: t for k, t in others if draw in k.draws and k not in curve.counts}
        )
        return mass if mass and mass.rel_error < 20 * effort.aim else None


def _switches(integrand: Integrand, region: Region, low: Floats, high: Floats) -> list[Term]:
    """Those of the constraints, and those of several draws that are 0 somewhere in the boxes."""
    found = [s for margin in region.margins for s in (margin, *factor(margin).switches)]
    cells = by_name(integrand.draws, low, high)
    for kind, table in integrand.tables.items():
        for switch in (s for s in kind.switches if len(s.names & VARYING) > 1):
            used = {name: c for name, c in columns(table).items() if name in switch.names}
            variables = cells | {name: (c[:, None], c[:, None]) for name, c in used.items()}
            least, most = IntervalFunction([switch])(variables)[0]
            crossing = np.flatnonzero(np.atleast_2d((least <= 0) & (most >= 0)).any(axis=1))
            rows = dict.fromkeys(tuple(float(c[row]) for c in used.values()) for row in crossing)
            if len(found) + len(rows) > _MOST_CURVES + len(region.constraints):
                raise Unsuited(
                    "the likelihood has too many jumps or kinks across several real values"
                )
            found += [substitute(switch, dict(zip(used, map(const, r), strict=True))) for r in rows]
    return list(dict.fromkeys(found + integrand.ridges.edges))


def _cut(integrand: Integrand, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The boxes, cut at each break of the integrand that depends on one draw only."""
    for axis, draw in enumerate(integrand.draws if low.size else ()):
        found = [np.empty(0)]
        for kind, table in integrand.tables.items():
            ends = np.full(len(table), low[axis].min()), np.full(len(table), high[axis].max())
            found += [zeros(*ends, columns(table))[1] for own, zeros in kind.zeros if own == draw]
        breaks = np.unique(np.concatenate(found))
        if not len(breaks):
            continue
        first = breaks.searchsorted(low[axis], "right")
        counts = np.maximum(breaks.searchsorted(high[axis]) - first, 0) + 1
        if counts.sum() > _MOST_BOXES:
            raise Unsuited("the likelihood has too many jumps or kinks")
        low, high = np.repeat(low, counts, axis=1), np.repeat(high, counts, axis=1)
        places = np.arange(counts.sum()) + np.repeat(first - counts.cumsum() + counts, counts)
        edges = np.concatenate([[-math.inf], breaks, [math.inf]])
        low[axis] = np.maximum(low[axis], edges[places])
        high[axis] = np.minimum(high[axis], edges[places + 1])
    return low, high


def _faces(region: Region, low: Floats, high: Floats) -> Variables:
    """A narrow span keeps its digits through what rounding took from its ends."""
    variables = {}
    for (draw, span), first, last in zip(region.spans.items(), low, high, strict=True):
        last = np.minimum(last, to_float(span.high))
        for side, end, faces in (("low", span.low, first), ("high", span.high, last)):
            near = to_float(end)
            lost = float(end - mpq(near)) if math.isfinite(near) else 0.0
            variables[face(draw, side)] = faces
            variables[residue(face(draw, side))] = (faces == near) * lost
    return variables
