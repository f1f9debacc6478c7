"""Means and covariances at every point of a history, from one population.

Filtered, they are those of the weighted samples at that point. Smoothed, each sample has the weight
of its descendants at the end (Kitagawa, 1996). Where too few ancestors reach that far, the
descendants of an earlier time serve, whose weights foresee the rest through the guide. The error is
four standard errors, by families. Where the samples cannot tell it, the Kalman smoother's moments
stand in, and the error is infinite.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from sitcalc.errors import LimitExceeded
from sitcalc.evaluate import columns
from sitcalc.evaluate.block import SAMPLING_AIM, Moments, Settings
from sitcalc.evaluate.kalman import along as linearized
from sitcalc.evaluate.particles import budget
from sitcalc.evaluate.particles.estimates import (
    Evidence,
    Measure,
    contradicted,
    evidence,
    lead,
    widening,
)
from sitcalc.evaluate.particles.evaluator import Evaluator
from sitcalc.evaluate.particles.filter import Filter, Plan
from sitcalc.evaluate.particles.guide import Guide
from sitcalc.evaluate.particles.plans import LEAST, costs_of, planned
from sitcalc.evaluate.particles.pool import found_beyond
from sitcalc.evaluate.particles.population import FEWEST, Missed, Population, effective
from sitcalc.evaluate.particles.questions import heaviness
from sitcalc.evaluate.particles.schedule import in_order
from sitcalc.evaluate.particles.trials import Recording, Trials
from sitcalc.steps.step import Run
from sitcalc.terms import Term, names_in
from sitcalc.terms.arrays import Floats, Integers

# Limit: the numbers that are kept for smoothing.
_MOST_KEPT = 40_000_000
# Tolerance: the effective number of ancestors that smoothing weights must reach.
_ANCESTORS = 64
_HORIZONS = 6


def moments_along(
    run: Run, terms: Sequence[Term], stops: Integers, smooth: bool, settings: Settings
) -> Moments:
    times, rows = np.unique(stops, return_inverse=True)
    cells = len(times) * len(terms)
    largest = min(_MOST_KEPT // (cells if smooth else 1), budget.LARGEST_BATCH)
    recording = Recording(
        partial(_Paths if smooth else _Recorder, terms, times),
        partial(_planned, cells, largest, smooth, settings),
        largest,
        smooth,
    )
    trials = Trials(run, settings, recording=recording)
    if not trials.all and trials.guide is None:
        raise LimitExceeded(f"this needs sampling, and {trials.failure}")
    for trial in trials.all:
        rivals = (rival for rival in trials.all if rival is not trial)
        finds = found_beyond(trial.samples.population, rivals)
        trial.recorder.allow_for(Missed.anywhere(max((f.share for f in finds), default=0.0)))
    means, covariances, errors = _confronted([t.recorder for t in trials.all] or [recording.new()])
    if trials.stand_in and (is_open := np.isinf(errors).any(axis=1)).any():
        stand_in = linearized.moments_along(run, terms, times[is_open], smooth)
        means[is_open], covariances[is_open] = stand_in.means, stand_in.covariances
    return Moments(means[rows], covariances[rows], errors[rows], "sampling")


def _planned(
    cells: int, largest: int, smooth: bool, settings: Settings, run: Run, guide: Guide | None
) -> Plan:
    """Every point is asked about, so the number of samples stays level."""
    if guide and not smooth:
        # Half the samples must stay where the readings so far put the belief.
        guide.blind = 1.0
    work = (budget.USUAL_WORK if settings.tolerance is None else budget.MOST_WORK // 4) * 2 / 3
    enough = 32 / (settings.tolerance or SAMPLING_AIM) ** 2
    affordable = work / (costs_of(run, guide).sum() + 12 * cells)
    size = int(max(min(affordable, largest, enough), LEAST if guide else 4 * LEAST))
    plan = planned(run, guide, replace(settings, samples=settings.samples or size), 0)
    return replace(plan, schedule=in_order)


def _confronted(recorders: list[_Recorder]) -> tuple[Floats, Floats, Floats]:
    """At each point the best of those that are not behind there, and what the others say to it."""
    means, covariances, errors, variances, counts = (
        np.array([getattr(recorder, name) for recorder in recorders])
        for name in ("means", "covariances", "errors", "variances", "counts")
    )
    found = [Evidence(*recorder.evidence.T) for recorder in recorders]
    is_behind = np.array([np.any([lead(other, own) > 1 for other in found], 0) for own in found])
    ranks = np.where(is_behind, np.inf, errors.max(axis=2).clip(max=1e300))
    best = ranks.argmin(axis=0), np.arange(means.shape[1])
    spread = np.sqrt(covariances[best].diagonal(0, 1, 2))
    widened = contradicted(means[best], errors[best], Measure(means, variances, counts), spread)
    widened = np.where(is_behind[:, :, None], 0, widened).max(axis=0)
    return means[best], covariances[best], np.maximum(widened, errors[best])


class _Recorder:
    """Takes the moments at each of `times` as the samples pass it."""

    def __init__(self, terms: Sequence[Term], times: Integers) -> None:
        self._terms, self._names = terms, sorted(names_in(terms))
        self._times, self._done = [*times.tolist(), math.inf], 0
        self._seen: tuple[list[object], Floats, Floats] | None = None
        self.means = np.zeros((len(times), len(terms)))
        self.covariances = np.zeros((len(times), len(terms), len(terms)))
        self.errors = np.full((len(times), len(terms)), math.inf)
        # Of the means, and as how many independent samples those count.
        self.variances, self.counts = np.zeros_like(self.means), np.ones((len(times), 1))
        self.evidence = np.zeros((len(times), len(Evidence._fields)))

    def before(self, position: int, samples: Filter) -> None:
        while self._times[self._done] <= position:
            self._note(self._done, samples, *self._values(samples))
            self._done += 1

    def descend(self, parents: Integers, before: Population) -> None:
        self._seen = None

    def revise(self, marked: Mapping[int, Evaluator]) -> None:
        """A filter's rows know nothing of later readings."""

    def finish(self, samples: Filter) -> None:
        self._seen = None

    def allow_for(self, missed: Missed, rows: int | slice = slice(None)) -> None:
        """Add to the errors what worlds that were missed may change."""
        if missed.shift == math.inf:
            self.errors[rows] = math.inf
        else:
            deviations = np.sqrt(self.covariances[rows].diagonal(0, -1, -2))
            self.errors[rows] += np.where(self._is_truth, missed.share, missed.shift * deviations)

    def _note(self, row: int, samples: Filter, origin: Floats, values: Floats) -> None:
        population = samples.population
        self.evidence[row] = evidence(population)
        self._measure(row, origin, values, population.weights, population.founders)
        self.allow_for(_missed_by(samples), row)

    def _values(self, samples: Filter) -> tuple[Floats, Floats]:
        held = [samples.variables[name] for name in self._names]
        if not self._seen or any(a is not b for a, b in zip(held, self._seen[0], strict=True)):
            now = samples.evaluator()
            self._is_truth = np.array([columns.is_truth(now.column(t)) for t in self._terms])
            self._jumps = [samples.signs.jump(term, now) or 0.0 for term in self._terms]
            self._seen = held, *self._table(now)
        return self._seen[1:]

    def _table(self, now: Evaluator) -> tuple[Floats, Floats]:
        """The first sample's values, and a row for each term of how far the others are from it."""
        table = np.empty((len(self._terms), now.count))
        for row, term in zip(table, self._terms, strict=True):
            row[:] = columns.numbers(now.column(term))
        return table[:, 0].copy(), (table - table[:, :1]).astype(np.float32)

    def _measure(
        self, row: int, origin: Floats, values: Floats, weights: Floats, founders: Integers
    ) -> None:
        mean = values @ weights
        gaps = values - mean[:, None]
        weighted = gaps * weights
        self.means[row], self.covariances[row] = origin + mean, weighted @ gaps.T
        independent = effective(np.bincount(founders, weights))
        sums = np.array([np.bincount(founders, own) for own in weighted])
        self.variances[row] = np.vecdot(sums, sums) * widening(independent) ** 2
        self.counts[row] = independent
        if independent >= FEWEST:
            spread = np.sqrt(self.covariances[row].diagonal())
            # What no sample shows may have a share of about 8 / n, and lie four deviations out.
            unseen = 8 * np.maximum(4 * spread, self._jumps) / (own := effective(weights))
            is_flat = self._is_truth | (spread == 0)
            unseen = np.maximum(unseen, is_flat * 16 / math.sqrt(own * independent))
            self.errors[row] = 4.5 * np.sqrt(self.variances[row]) + unseen
            for place in np.flatnonzero(~self._is_truth):
                self.errors[row, place] *= heaviness(weights, gaps[place], spread[place])


def _missed_by(samples: Filter) -> Missed:
    return samples.missed if samples.is_vouched else Missed.anywhere(1.0)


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

    def revise(self, marked: Mapping[int, Evaluator]) -> None:
        """Copies of one sample may now differ in their past, so those rows join this epoch."""
        for rows in chain([self._rows], (epoch.rows for epoch in reversed(self._epochs))):
            while rows and rows[-1][0] in marked:
                rows.pop()
            if rows:
                break
        self._rows += [(row, *self._table(now)) for row, now in marked.items()]

    def finish(self, samples: Filter) -> None:
        self.descend(np.arange(len(samples.logs)), samples.population)
        tables = self.means, self.covariances, self.errors, self.variances, self.counts
        for epoch, weights in self._smoothing_weights():
            last: tuple[int, Floats | None] = 0, None
            for row, origin, values in epoch.rows:
                if values is last[1]:
                    for table in tables:
                        table[row] = table[last[0]]
                else:
                    self._measure(row, origin, values, weights, epoch.founders)
                    last = row, values
        self.allow_for(_missed_by(samples))
        self.evidence[:], self._epochs = evidence(samples.population), []

    def _note(self, row: int, samples: Filter, origin: Floats, values: Floats) -> None:
        self._rows.append((row, origin, values))
        samples.mark(row, self._names)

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
