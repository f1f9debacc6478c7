"""Means and covariances at every point of a history, from one population.

Filtered, they are those of the weighted samples at that point. Smoothed, each sample has the weight
of its descendants at the end (Kitagawa, 1996). Where too few ancestors reach that far, the
descendants of an earlier time serve, whose weights foresee the rest through the guide. The error is
four standard errors, by families. Where the samples cannot tell it, the Kalman smoother's moments
stand in, and the error is infinite.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sitcalc import progress
from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import SAMPLING_AIM, Moments, Settings
from sitcalc.evaluate.kalman import along as linearized
from sitcalc.evaluate.kalman.mixture import Mixture
from sitcalc.evaluate.particles import budget, columns
from sitcalc.evaluate.particles.batches import (
    SHORT,
    UNSEEN,
    cost_of,
    fitted_proposals,
    guide_of,
    lead,
    planned,
)
from sitcalc.evaluate.particles.drawing import stream
from sitcalc.evaluate.particles.filter import Extinct, Filter
from sitcalc.evaluate.particles.guide import Guide
from sitcalc.evaluate.particles.population import FEWEST, Population, effective
from sitcalc.evaluate.particles.schedule import in_order
from sitcalc.evaluate.particles.unseen import Explorer
from sitcalc.steps.step import Run
from sitcalc.terms import Term, names_in
from sitcalc.terms.arrays import Floats, Integers

# Limits: the numbers that are kept for smoothing, and the samples.
_MOST_KEPT, _MOST_SAMPLES = 40_000_000, 2**20
# Tunings: the fewest samples, and the most for a second opinion.
_LEAST, _MOST_CHECKING = 2**9, 2**17
# Tolerance: the effective number of ancestors that smoothing weights must reach.
_ANCESTORS = 64
_HORIZONS = 6


def moments_along(
    run: Run, terms: Sequence[Term], stops: Integers, smooth: bool, settings: Settings
) -> Moments:
    guide = guide_of(Mixture(), run)
    if guide and not smooth:
        # Half the samples must stay where the readings so far put the belief.
        guide.blind = 1.0
    proposals, (times, rows) = (
        fitted_proposals(run, settings.seed),
        np.unique(stops, return_inverse=True),
    )
    best, failure, is_missing = _Recorder(terms, times), "", False
    trials: list[tuple[_Recorder, Filter]] = []
    for own, size, is_check in _attempts(run, guide, len(stops) * len(terms), smooth, settings):
        plan = planned(run, own, replace(settings, samples=size), 0, proposals)
        recorder, samples = (
            (_Paths if smooth else _Recorder)(terms, times),
            Filter(Population.of(size)),
        )
        try:
            explorer = Explorer(run) if is_check or (own is None and is_missing) else None
            plan = replace(plan, tasks=in_order(run), explorer=explorer)
            samples.carry_out(plan, stream(settings.seed, size), progress.advance, recorder)
            recorder.finish(samples)
        except Extinct as extinct:
            failure = str(extinct)
            if guide is None:
                continue
        else:
            trials.append((recorder, samples))
        rivals = (best, recorder) if is_check and len(trials) > 1 else (recorder, best)
        best = min(rivals, key=lambda found: np.isinf(found.errors).sum())
        is_missing = is_missing or samples.unseen > UNSEEN
        if np.isfinite(best.errors).all() and (len(trials) > 1 or len(run) > SHORT):
            break
    if not trials and guide is None:
        raise LimitExceeded(f"this needs sampling, and {failure}")
    best = _confronted(best, trials, smooth)
    means, covariances, errors = best.means, best.covariances, best.errors
    if guide and (is_open := np.isinf(errors).any(axis=1)).any():
        stand_in = linearized.moments_along(run, terms, times[is_open], smooth)
        means[is_open], covariances[is_open] = stand_in.means, stand_in.covariances
    return Moments(means[rows], covariances[rows], errors[rows], "sampling")


def _confronted(best: _Recorder, trials: list[tuple[_Recorder, Filter]], smooth: bool) -> _Recorder:
    """Samples that were drawn in another way may contradict `best`, or have found more weight."""
    own = dict(trials).get(best)
    for other, samples in trials:
        ahead = lead(samples, own) if own else 0.0
        if other is best or (smooth and ahead < -1):
            continue
        if ahead > 1:
            best, other, own = other, best, samples
            if smooth:
                continue
        gaps = abs(other.means - best.means)
        is_denied = gaps > 0.8 * np.hypot(best.errors, other.errors)
        best.errors[is_denied] = (gaps + other.errors)[is_denied]
    return best


def _attempts(
    run: Run, guide: Guide | None, cells: int, smooth: bool, settings: Settings
) -> Iterator[tuple[Guide | None, int, bool]]:
    """The guide, the number of samples, and whether they are only a second opinion."""
    if settings.samples:
        yield guide, settings.samples, False
        return
    work = budget.USUAL_WORK if settings.tolerance is None else budget.MOST_WORK // 4
    cost = np.array(list(map(cost_of, run.steps)))[run.order].sum() + 12 * cells
    most = min(_MOST_KEPT // cells if smooth else _MOST_SAMPLES, _MOST_SAMPLES)
    enough = 32 / (settings.tolerance or SAMPLING_AIM) ** 2
    size = int(max(min(work / cost / (guide.cost if guide else 1), most, enough), _LEAST))
    yield guide, size, False
    if len(run) <= SHORT:
        yield None, max(min(int(work / cost / 2), most, _MOST_CHECKING), _LEAST), True
    for own in dict.fromkeys([None, guide]):
        larger = int(min(4 * work / cost / (own.cost if own else 1), most))
        if larger >= 16 * _LEAST and (own is not guide or larger >= 2 * size):
            yield own, larger, False


class _Recorder:
    """Takes the moments at each of `times` as the samples pass it."""

    def __init__(self, terms: Sequence[Term], times: Integers) -> None:
        self._terms, self._names = terms, sorted(names_in(terms))
        self._times, self._done = [*times.tolist(), math.inf], 0
        self._seen: tuple[list[object], Floats, Floats] | None = None
        self.means = np.zeros((len(times), len(terms)))
        self.covariances = np.zeros((len(times), len(terms), len(terms)))
        self.errors = np.full((len(times), len(terms)), math.inf)

    def before(self, position: int, samples: Filter) -> None:
        while self._times[self._done] <= position:
            self._note(self._done, samples, *self._values(samples))
            self._done += 1

    def descend(self, parents: Integers, before: Population) -> None:
        self._seen = None

    def finish(self, samples: Filter) -> None:
        pass

    def _note(self, row: int, samples: Filter, origin: Floats, values: Floats) -> None:
        population = samples.population
        self._measure(row, origin, values, population.weights, population.founders)
        self.errors[row] += _unseen_error(samples, self.covariances[row], self._is_truth)

    def _values(self, samples: Filter) -> tuple[Floats, Floats]:
        """The first sample's values, and a row for each term of how far the others are from it."""
        held = [samples.variables[name] for name in self._names]
        if not self._seen or any(a is not b for a, b in zip(held, self._seen[0], strict=True)):
            now = samples.evaluator()
            table = np.empty((len(self._terms), now.count))
            for row, term in zip(table, self._terms, strict=True):
                row[:] = columns.numbers(now.column(term))
            self._is_truth = np.array([columns.is_truth(now.column(t)) for t in self._terms])
            self._seen = held, table[:, 0].copy(), (table - table[:, :1]).astype(np.float32)
        return self._seen[1:]

    def _measure(
        self, row: int, origin: Floats, values: Floats, weights: Floats, founders: Integers
    ) -> None:
        mean = values @ weights
        gaps = values - mean[:, None]
        weighted = gaps * weights
        self.means[row], self.covariances[row] = origin + mean, weighted @ gaps.T
        starts = np.flatnonzero(np.diff(founders, prepend=-1))
        independent = effective(np.add.reduceat(weights, starts))
        if independent >= FEWEST:
            sums = np.add.reduceat(weighted, starts, axis=1)
            spread = np.sqrt(self.covariances[row].diagonal())
            # What no sample shows may have a share of about 8 / n, and lie four deviations out.
            unseen = 32 * spread / (own := effective(weights))
            unseen[self._is_truth | (spread == 0)] = 16 / math.sqrt(own * independent)
            self.errors[row] = 4.5 * np.sqrt(np.vecdot(sums, sums)) + unseen


def _unseen_error(samples: Filter, covariances: Floats, is_truth: Any) -> Any:
    """What unseen worlds add to the error, if they lie four deviations out."""
    if not samples.is_vouched or samples.unseen > 4 * UNSEEN:
        return math.inf
    return samples.unseen and samples.unseen * np.where(
        is_truth, 1, 4 * np.sqrt(covariances.diagonal(0, -1, -2))
    )


class _Epoch(NamedTuple):
    """The samples between two resamplings: their values at some rows, and how they ended."""

    rows: list[tuple[int, Floats, Floats]]
    weights: Floats
    founders: Integers
    children: Integers


class _Paths(_Recorder):
    """Keeps the values, and takes the moments once the samples have reached the end."""

    def __init__(self, terms: Sequence[Term], times: Integers) -> None:
        super().__init__(terms, times)
        self._epochs: list[_Epoch] = []
        self._rows: list[tuple[int, Floats, Floats]] = []

    def descend(self, parents: Integers, before: Population) -> None:
        self._epochs.append(_Epoch(self._rows, before.weights, before.founders, parents))
        self._rows, self._seen = [], None

    def finish(self, samples: Filter) -> None:
        self.descend(np.arange(len(samples.logs)), samples.population)
        for epoch, weights in self._smoothing_weights():
            last: tuple[int, Floats | None] = 0, None
            for row, origin, values in epoch.rows:
                if values is last[1]:
                    for table in (self.means, self.covariances, self.errors):
                        table[row] = table[last[0]]
                else:
                    self._measure(row, origin, values, weights, epoch.founders)
                    last = row, values
        self.errors += _unseen_error(samples, self.covariances, self._is_truth)

    def _note(self, row: int, samples: Filter, origin: Floats, values: Floats) -> None:
        self._rows.append((row, origin, values))

    def _smoothing_weights(self) -> Iterator[tuple[_Epoch, Floats]]:
        """From the latest horizon that leaves enough ancestors."""
        horizons: list[Any] = []
        for epoch in reversed(self._epochs):
            horizons = [np.bincount(epoch.children, w, len(epoch.weights)) for w in horizons]
            horizons = [
                w for w in horizons if effective(np.bincount(epoch.founders, w)) > _ANCESTORS
            ]
            horizons = [*horizons[: _HORIZONS - 1], epoch.weights]
            yield epoch, horizons[0]
