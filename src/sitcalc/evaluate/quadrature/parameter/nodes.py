"""The posterior of the parameter on Gauss panels, with the exact block at each of their nodes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from gmpy2 import mpq

from sitcalc import progress
from sitcalc.evaluate.block import Block, Settings, Stopped, Unsuited
from sitcalc.evaluate.discrete import Discrete
from sitcalc.evaluate.gaussian.block import Gaussian
from sitcalc.evaluate.parts import draws_reals
from sitcalc.evaluate.quadrature.densities.density import Density, uncovered
from sitcalc.evaluate.quadrature.densities.mesh import Panel, Precision, Values, fit
from sitcalc.evaluate.quadrature.parameter.candidates import Candidate
from sitcalc.evaluate.quadrature.rule import RULE, WEIGHTS
from sitcalc.steps.logarithms import logarithm
from sitcalc.steps.operations import Assign
from sitcalc.steps.step import Run, Step
from sitcalc.terms import const, number_of, var
from sitcalc.terms.arrays import Floats, on_arrays
from sitcalc.terms.values import is_rational, to_float

PRECISION = Precision(depth=36, steepness=0.0)

# Limits: the nodes, those times the steps, and the terms of a discrete sum at one node.
_MOST_NODES, _MOST_STEPS, _MOST_TERMS = 1500, 2e7, 2**21
# Tunings: each edge of the first panels is so many times as far from the prior's mean as the one
# before, and there are at most so many on a side.
_GROWTH, _MOST_EDGES = 4.0, 16

_ROUGH = "the posterior of a fixed unknown has too many peaks, or too long a tail"


class Nodes:
    """`density` is the posterior, but for a factor. `points` are the nodes of its panels."""

    def __init__(self, candidate: Candidate, run: Run, settings: Settings) -> None:
        self.name, self._candidate, self._run = candidate.draw.name, candidate, run
        self._settings = replace(settings, tolerance=None)
        is_gaussian = any(map(draws_reals, self.run_at(0.0).steps))
        self.kind: type[Block] = Gaussian if is_gaussian else Discrete
        self._blocks: dict[float, Block] = {}
        self.density = self._fitted()
        self.points = self.density.points
        self.blocks = [self._blocks[point] for point in self.points.flat]
        self._blocks.clear()
        widths = np.diff(self.density.intervals)
        self.weights = np.exp(self.density.values[0] - self.density.mass.log) * widths * WEIGHTS

    def run_at(self, point: float) -> Run:
        run, draw = self._run, self._candidate.draw
        start, fixed = run.steps[run.order[0]], Assign({self.name: const(mpq(point))})
        own = Step(tuple(fixed if op is draw else op for op in start.operations))
        return replace(run, steps=[own if step is start else step for step in run.steps])

    def averaged(self, at: Callable[[int], tuple[Any, Any]]) -> tuple[Any, Any]:
        """The posterior mean of the values that `at` gives for each node's place, and its error.

        It gives their errors too. They may be arrays, and are held for only one panel at a time.
        """
        mean = error = largest = 0.0
        for panel, weights in enumerate(self.weights):
            progress.advance(panel, len(self.weights))
            places = range(panel * len(weights), (panel + 1) * len(weights))
            values, errors = (np.stack(own, -1) for own in zip(*map(at, places), strict=True))
            mean += values @ weights
            error += errors @ weights + RULE.tails(values * weights) / len(weights)
            error += 2 * self.density.mass.rel_error * (abs(values) @ weights)
            largest = np.maximum(largest, abs(values).max(axis=-1))
        return mean, error + math.exp(self.density.mass.lost - self.density.mass.log) * largest

    def _fitted(self) -> Density:
        law, (low, high) = self._candidate.law, self._candidate.support
        moments = (f(*law.parameters) for f in (law.family.mean, law.family.deviation))
        mean, deviation = (to_float(number_of(term, {})) for term in moments)
        mean = min(max(mean, low), high)
        edges = {mean, *self._edges(mean, -deviation, low), *self._edges(mean, deviation, high)}
        panels, light = fit(self._log_posterior, list(pairwise(sorted(edges))), PRECISION)
        if not panels or any(map(_has_peak, light)):
            raise Unsuited(_ROUGH)
        exact = (end and end.value for end in law.support)
        first, last = (a if is_rational(a) else b for a, b in zip(exact, (low, high), strict=True))
        return Density(panels, uncovered(panels, (first, last), [], light), (first, last), {})

    def _edges(self, mean: float, deviation: float, end: float) -> Iterator[float]:
        """On one side of the prior's mean, out to its `end` or to where no weight is left."""
        best = -math.inf
        for distance in (deviation * _GROWTH ** np.arange(1, _MOST_EDGES)).tolist():
            if abs(distance) >= abs(end - mean):
                yield end
                return
            yield mean + distance
            log = self._log_posterior(np.array([mean + distance]))[0][0] + math.log(abs(distance))
            if log < (best := max(best, log)) - PRECISION.depth:
                return
        raise Unsuited(_ROUGH)

    def _log_posterior(self, points: Floats) -> Values:
        count = len(self._blocks.keys() | points.flat)
        if count > _MOST_NODES or count * len(self._run) > _MOST_STEPS:
            raise Unsuited(_ROUGH)
        estimates = [self._block_at(point).log_weight()[:2] for point in points.flat]
        logs, errors = np.array(estimates).T.reshape(2, *points.shape)
        prior = logarithm(self._candidate.law.density(var(self.name)))
        return logs + on_arrays(prior, {self.name: points}), errors

    def _block_at(self, point: float) -> Block:
        if point not in self._blocks:
            try:
                block = self.kind.of(self.run_at(point), self._settings)
            except Stopped:
                raise Unsuited("") from None
            if not self._blocks and isinstance(block, Discrete) and not block.is_cheap(_MOST_TERMS):
                raise Unsuited("")
            self._blocks[point] = block
        return self._blocks[point]


def _has_peak(panel: Panel) -> bool:
    """The mesh is coarse where it finds no weight, so a peak there may be far higher."""
    rises = np.diff(panel.logs)
    noise = 4 * panel.rel_errors.max()
    return bool((np.logical_or.accumulate(rises > noise) & (rises < -noise)).any())
