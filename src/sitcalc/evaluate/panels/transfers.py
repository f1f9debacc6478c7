"""A step as linear maps on the vector of a `Lattice`, worked out for all its positions at once."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from sitcalc.evaluate.arrays import ArrayFunction, Floats
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.evaluate.panels.density import affine_end
from sitcalc.evaluate.panels.lattice import FLOOR, Lattice
from sitcalc.evaluate.panels.masses import NOTHING
from sitcalc.evaluate.panels.mesh import ORDER, ROUNDING, RULE, WEIGHTS, Interval, quadrature_error
from sitcalc.evaluate.panels.peaks import BETWEEN_ENDS, has_sharp_peak, probes, with_ends
from sitcalc.evaluate.panels.routes import Drift, Landing, Mode, Route
from sitcalc.terms import Term

Slots = Mapping[str, Floats]

# The spacing of the grid, in deviations of one stage of the noise. Its error is below 1e-15.
_SPACING = 0.52
_LARGEST_GRID = 3000
_LEAST = math.log(FLOOR)

arrays_of = lru_cache(maxsize=256)(ArrayFunction)
_bounds_of = lru_cache(maxsize=256)(IntervalFunction)


def values_of(term: Term, slots: Slots, count: int) -> Floats:
    return np.zeros(count) + arrays_of((term,))(slots)[0]


class Transfer:
    """At each position, the entries are weighed by a row of `weights` and then carried on."""

    weights: Floats

    def __init__(self, lattice: Lattice, routes: Sequence[Route], slots: Slots, count: int) -> None:
        """A position at which a weight is 0, has no value or is too sharp gets NaN."""
        self.logs = np.full((count, lattice.size), NOTHING)
        for route in routes:
            logs = _weighed(
                lattice, route, {s: own[route.places, None] for s, own in slots.items()}
            )
            entries = route.places, lattice.entries[route.source]
            is_first = self.logs[entries].max() == NOTHING
            self.logs[entries] = logs if is_first else np.logaddexp(self.logs[entries], logs)

    def rescale(self, units: Floats) -> None:
        self.weights = np.exp(np.maximum(self.logs - units[:, None], _LEAST))
        self.weights[self.logs == NOTHING] = 0

    def carried(self, weighed: Floats, place: int, fresh: float | None) -> Floats:
        """What is carried are errors if there is `fresh`, a bound on the weight that is lost now."""
        raise NotImplementedError


def _weighed(lattice: Lattice, route: Route, slots: Slots) -> Floats:
    """The log of the weight of each entry of the source; for a far cell, a bound on that."""
    real, count = route.source.real, len(route.places)
    if real is None:
        logs = sum(
            (arrays_of(terms[:1])(slots)[0] for terms in route.exponents), np.zeros((count, 1))
        )
        return np.where(np.isfinite(logs), logs, math.nan)
    near, far = lattice.between(route.low, route.high)
    points, inside = lattice.points[near], np.zeros((count, near.stop - near.start))
    beyond = np.zeros((count, len(far)))
    for terms in route.exponents:
        if real not in terms[0].names:
            log = arrays_of(terms[:1])(slots)[0]
            inside, beyond = inside + log, beyond + log
            continue
        if points.size:
            ends = (
                lattice.intervals[near.start // ORDER][0],
                lattice.intervals[near.stop // ORDER - 1][1],
            )
            seen = arrays_of(terms)(
                {**slots, real: with_ends(points, *ends) + np.zeros((count, 1))}
            )
            inside = inside + np.where(
                has_sharp_peak(seen)[:, None], math.nan, seen[0][:, BETWEEN_ENDS]
            )
        for column, cell in enumerate(far):
            beyond[:, column] += _most(
                terms[0], real, lattice.far_cells[cell], lattice.window, slots
            )
    logs = np.full((count, len(lattice.points) + len(lattice.far_cells)), NOTHING)
    logs[:, near] = np.where(np.isfinite(inside), inside, math.nan)
    logs[:, len(lattice.points) :][:, far] = np.maximum(beyond, -1e300)
    return logs


def _most(log: Term, real: str, cell: Interval, window: Interval, slots: Slots) -> Any:
    edges = np.array([cell[0], *probes(*cell, window[1] - window[0]), cell[1]])
    boxes = {slot: (column, column) for slot, column in slots.items()}
    return _bounds_of((log,))({**boxes, real: (edges[:-1], edges[1:])})[0][1].max(axis=-1)


class Stay(Transfer):
    """The real stays as it is, and each entry moves on by `offset` to that of another mode."""

    def __init__(
        self, lattice: Lattice, routes: Sequence[Route], slots: Slots, count: int, offset: int
    ) -> None:
        super().__init__(lattice, routes, slots, count)
        self._order = np.roll(np.arange(lattice.size), offset) if offset else None

    def carried(self, weighed: Floats, place: int, fresh: float | None) -> Floats:
        return weighed if self._order is None else weighed.take(self._order)


class Diffusion(Transfer):
    """Normal noise, as the sum of three, of which only the second depends on the action.

    The first takes the nodes to an even grid, the second is a convolution there, and the third
    leads back to the nodes. All terms are positive, so that the tails keep their digits.
    """

    def __init__(
        self,
        lattice: Lattice,
        routes: Sequence[Route],
        slots: Slots,
        count: int,
        drift: Drift,
        reach: float,
    ) -> None:
        super().__init__(lattice, routes, slots, count)
        self.lattice = lattice
        is_used = (self.logs != NOTHING).any(axis=1)
        shifts, deviations = (values_of(term, slots, count)[is_used] for term in drift[:2])
        self._rows = (is_used.cumsum() - 1).tolist()
        self._finest = float(deviations.min())
        stage = self._finest / math.sqrt(3)
        step = _SPACING * stage
        self._find_centres(routes)
        is_near = ~np.isnan(self._centres) & ~lattice.is_far[self._sources]
        near = self._centres[is_near]
        low, high = (near.min(), near.max()) if near.size else lattice.window
        grid = _even(low - reach * stage, high + reach * stage, step)
        self._onto = _bell(grid[:, None], self._centres, stage) * step
        self._onto[:, ~is_near] = FLOOR
        rest = np.sqrt(deviations**2 - 2 * stage**2)
        jumps = _even((shifts - reach * rest).min(), (shifts + reach * rest).max(), step)
        self._kernels = _bell(jumps, shifts[:, None], rest[:, None]) * step
        grid = grid[0] + jumps[0] + step * np.arange(len(grid) + len(jumps) - 1)
        self._land(drift.landings, grid, stage)
        self.doubt = ROUNDING * (32 + 4 * max(-grid[0], grid[-1]) / self._finest)

    def _find_centres(self, routes: Sequence[Route]) -> None:
        lattice = self.lattice
        centres = np.full(lattice.size, math.nan)
        self._panels: set[int] = set()
        for source, _, low, high, *_, centre in routes:
            start = lattice.entries[source].start
            near = lattice.between(low, high)[0] if source.real else slice(0, 1)
            points = {source.real: lattice.points[near]} if source.real else {}
            centres[start + near.start : start + near.stop] = arrays_of((centre,))(points)[0]
            if source.real:
                self._panels.update(range(start + near.start, start + near.stop, ORDER))
        is_source = (self.logs != NOTHING).any(axis=0)
        first, last = is_source.nonzero()[0][[0, -1]].tolist()
        self._sources = slice(first, last + 1)
        self._centres = centres[self._sources]
        self._far = lattice.is_far.nonzero()[0]

    def _land(self, landings: Sequence[Landing], grid: Floats, stage: float) -> None:
        lattice = self.lattice
        back, self._shares = np.zeros((lattice.size, len(grid))), np.zeros(lattice.size)
        for low, high, mode, offset, slope in landings:
            entries = lattice.entries[mode] if mode else slice(-1, None)
            if not (mode and mode.real):
                back[entries] += _chance(float(low), float(high), grid, stage)
                self._shares[entries] = 1
                continue
            ends = sorted(affine_end(end, slope, offset) for end in (low, high))
            (near, far), rows = lattice.between(*ends), back[entries]
            images, width = grid * float(slope) + float(offset), stage * abs(float(slope))
            rows[near] += (
                _bell(lattice.points[near, None], images, width) * lattice.shares[near, None]
            )
            for cell in far:
                rows[len(lattice.points) + cell] += _chance(*lattice.far_cells[cell], images, width)
            self._shares[entries] = np.maximum(self._shares[entries], lattice.spread(*ends))
        first, last = self._shares.nonzero()[0][[0, -1]].tolist()
        self._targets = slice(first, last + 1)
        self._back = back[self._targets]

    def carried(self, weighed: Floats, place: int, fresh: float | None) -> Floats:
        if fresh is None:
            carried = np.zeros(len(weighed))
        else:
            carried = self._shares * (max(weighed.take(self._far).tolist()) + fresh)
        on_grid = np.convolve(
            self._onto.dot(weighed[self._sources]), self._kernels[self._rows[place]]
        )
        carried[self._targets] += self._back.dot(on_grid)
        return carried

    def missed(self, masses: Floats, count: int) -> Floats:
        """For each entry at the first `count` positions, its share of the error of summing over the nodes."""
        missed = np.zeros(masses.shape)
        entries = np.array(sorted(self._panels), int)[:, None] + np.arange(ORDER)
        centres = self._centres[entries - self._sources.start]
        own, weights = masses[:, entries], self.weights[:count, entries]
        values = (own * weights / WEIGHTS).swapaxes(0, 1)
        means, errors = values.dot(WEIGHTS), np.zeros(values.shape[:2])
        for node in (ORDER * 3 // 8, ORDER * 5 // 8):
            bumps = np.exp(-(((centres - centres[:, node, None]) / self._finest) ** 2) / 2)
            _, a, b, c, d = np.abs(values @ (bumps[:, :, None] * RULE)).transpose(2, 0, 1)
            errors += quadrature_error(means, a + b, c + d)
        missed[:, entries] = own * np.minimum(2 * errors / (means + 1e-300), 1).T[:, :, None]
        return missed


def transfers(
    lattice: Lattice, routes: Sequence[Route], slots: Slots, count: int, reach: float
) -> list[Transfer]:
    """Routes that go on in the same way share one."""
    stays: dict[int, list[Route]] = {}
    moves: dict[tuple[Drift, int], list[Route]] = {}
    centres: dict[tuple[Drift, Mode], dict[Term, int]] = {}
    for route in routes:
        if isinstance(onward := route.onward, Mode):
            offset = lattice.entries[onward].start - lattice.entries[route.source].start
            stays.setdefault(offset, []).append(route)
        elif onward:
            # An entry has only one centre in each.
            known = centres.setdefault((onward, route.source), {})
            moves.setdefault((onward, known.setdefault(route.centre, len(known))), []).append(route)
    return [
        *(Stay(lattice, own, slots, count, offset) for offset, own in stays.items()),
        *(Diffusion(lattice, own, slots, count, drift, reach) for (drift, _), own in moves.items()),
    ]


def _even(low: float, high: float, step: float) -> Floats:
    if not high - low < _LARGEST_GRID * step:
        raise Unsuited("a move reaches too far for its noise")
    return low + step * np.arange(math.ceil((high - low) / step) + 1)


def _bell(points: Any, means: Any, deviations: Any) -> Floats:
    gaps: Floats = points - means
    gaps *= gaps
    gaps *= -0.5 / deviations**2
    np.exp(np.maximum(gaps, _LEAST, out=gaps), out=gaps)
    gaps *= 1 / (deviations * math.sqrt(2 * math.pi))
    return gaps


def _chance(low: float, high: float, means: Floats, deviation: float) -> Floats:
    """By the nearer tails, and without the time that it takes to import scipy."""
    ends = (np.array([[low], [high]]) - means) / (deviation * math.sqrt(2))
    ends = np.where(ends[0] < -ends[1], -ends[::-1], ends)
    near, far = np.reshape(list(map(math.erfc, ends.ravel().tolist())), ends.shape)
    return np.maximum((near - far) / 2, FLOOR)
