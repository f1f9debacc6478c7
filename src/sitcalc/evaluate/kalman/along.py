"""Means and covariances of some terms at every point of a history, filtered or smoothed.

Those of a mixture are the weighted means of its components' own, plus the spread between them. The
error of a linear theory is rounding. In deviations, that is the precision times

    sqrt(steps) * (deviations of a mean from 0) + (factor that a variance cancels) * (innovation)

each at its worst. This is an estimate to first order, and no proof. Where floats lose too much, as
under a vague prior, the first steps are done again at 256 bits. If that does not help, all are.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import gmpy2
import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Moments, Unsuited
from sitcalc.evaluate.gaussian.factors import TINY, is_wide, threads_for
from sitcalc.evaluate.gaussian.normal import OUT_OF_RANGE
from sitcalc.evaluate.gaussian.precise import POOR, ROUNDED, wide_work
from sitcalc.evaluate.gaussian.smoother import MOST_PATHS
from sitcalc.evaluate.kalman.lattice import Lattice, Tables
from sitcalc.evaluate.kalman.marginal import Exact, Projection, marginal_of
from sitcalc.evaluate.kalman.mixture import Mixture, advanced, exactly
from sitcalc.evaluate.kalman.model import TAME
from sitcalc.evaluate.kalman.reduction import Budget
from sitcalc.evaluate.kalman.smoother import Ways, backwards, iterated
from sitcalc.evaluate.kalman.states import Gaussians, Mode, pooled, unpacked
from sitcalc.evaluate.straight_line import NO_VALUE
from sitcalc.evaluate.weights import EPSILON
from sitcalc.steps.step import Run
from sitcalc.terms import Term, names_in
from sitcalc.terms.arrays import Integers
from sitcalc.terms.reals import PRECISION, WIDE

# Tunings: the path is settled to this many deviations, in at most this many rounds.
_SETTLED, _ROUNDS = 0.02, 10
# Tolerances: what a step may add to a rounding error, in floats and in wide numbers.
_ROUNDING, _WIDE_ROUNDING = 16 * EPSILON, 2.0 ** (5 - PRECISION)
# Tolerance: the backward pass and its product with the filter multiply that by this.
_BOTH_WAYS = 8
# Limit, in deviations: a larger error is refused.
_USELESS = 1e-3
# Tunings: the steps in which readings are expected to tame a vague prior, for each real, and the
# most work in wide numbers.
_TAMING, _MOST_WORK = 16, 30_000
# Tuning: so little work is spent even on an error that is not poor.
_LITTLE_WORK = 1000

_UNMERGED = Budget(most=MOST_PATHS, close=0.0, keeps_covered=True)


class _Part(NamedTuple):
    """Gaussians of one mode, each with its time."""

    mode: Mode
    times: Integers
    gaussians: Gaussians


def moments_along(run: Run, terms: Sequence[Term], stops: Integers, smooth: bool) -> Moments:
    """By the extended Kalman filter, or the iterated smoother."""
    advanced(Mixture(), run, lattice := Lattice(Mixture().states))
    sums = _Sums(lattice, tuple(terms))
    with np.errstate(all="ignore"):
        blocks = iterated(lattice, sums.smoothed, _SETTLED, _ROUNDS) if smooth else sums.filtered()
    _, means, covariances = Gaussians.joined(blocks).take(stops - (not smooth))
    if not np.isfinite(covariances).all():
        raise Unsuited(OUT_OF_RANGE)
    return Moments(means, covariances, math.inf, "linearized")


def exact_moments_along(
    run: Run, terms: Sequence[Term], stops: Integers, smooth: bool, exact: Exact
) -> Moments:
    """A theory that is not linear is refused."""
    wide = 0
    with np.errstate(all="ignore"), gmpy2.context(WIDE), threads_for(len(run)):
        while True:
            lattice = Lattice(Mixture().states)
            sums, found = _ExactSums(lattice, len(run), tuple(terms), exact), None
            try:
                advanced(
                    Mixture(), run, lattice, budget=_UNMERGED, demand=sums.objection, wide=wide
                )
                found, reason = sums.moments(stops, smooth), ROUNDED
            except (Unsuited, np.linalg.LinAlgError, *NO_VALUE) as failure:
                reason = str(failure) if isinstance(failure, Unsuited) else ROUNDED
            if (needed := sums.steps_to_widen(wide)) <= wide:
                break
            wide = needed
    if found is None or not sums.shifts.max() < _USELESS:
        raise Unsuited(reason)
    return found


class _Sums:
    """Gives the moments of the terms at each time of a block, over all its components."""

    def __init__(self, lattice: Lattice, terms: tuple[Term, ...]) -> None:
        self._lattice, self._terms, self._names = lattice, terms, names_in(terms)

    def filtered(self) -> list[Gaussians]:
        """For each block, after each of its steps."""
        blocks = []
        for place in range(len(self._lattice.blocks)):
            tables = Tables[tuple[Mode, bool]]()
            for link in self._lattice.recalled(place):
                link.add_nodes(tables)
            parts = (
                _Part(m, times, unpacked(own, len(m.reals))) for (m, _), (times, own) in tables
            )
            blocks.append(self._pooled(parts))
        return blocks

    def smoothed(self, block: list[Ways]) -> Gaussians:
        """Before each step of a block, and at the end of the last."""
        parts = [_Part(ways.mode, ways.times, ways.smoothed) for ways in block]
        end, length = self._lattice.last, self._lattice.length
        if any(ways.times.max() == length - 1 for ways in block):
            parts += [
                _Part(mode, np.array([length]), unpacked([state], len(mode.reals)))
                for mode, state in zip(end.modes, end.after, strict=True)
                if not mode.order
            ]
        return self._pooled(parts)

    def _pooled(self, parts: Iterable[_Part]) -> Gaussians:
        all_times, found = [], []
        for (reals, values, _), times, gaussians in parts:
            check_deadline()
            asked = tuple(item for item in values if item[0] in self._names)
            all_times.append(times)
            found.append(self._moments(marginal_of(self._terms, reals, asked), times, gaussians))
        order = np.argsort(times := np.concatenate(all_times), kind="stable")
        starts = np.flatnonzero(np.diff(times[order], prepend=-1))
        in_order = Gaussians.joined(found)
        if (np.diff(order) < 0).any():
            in_order = in_order.take(order)
        return in_order if len(starts) == len(order) else pooled(in_order, starts)

    def _moments(self, projection: Projection, times: Integers, gaussians: Gaussians) -> Gaussians:
        return projection.moments(projection.forms(gaussians))


class _ExactSums(_Sums):
    """`shifts` has the error that rounding adds at each time, in deviations."""

    def __init__(
        self, lattice: Lattice, length: int, terms: tuple[Term, ...], exact: Exact
    ) -> None:
        super().__init__(lattice, terms)
        self._exact, self._error, self._is_linear = exact, 0.0, True
        self.shifts, self._last_cancelled = np.zeros(length + 1), 0
        self._innovation = 0.0

    def objection(self, mixture: Mixture) -> str:
        """Follows the forward pass."""
        link, self._is_linear = self._lattice.last, mixture.is_linear
        if mixture.is_linear and not link.is_wide:
            self._innovation = max(self._innovation, math.sqrt(2 * link.surprise))
        if mixture.is_linear:
            self._note(link.time + 1 + np.arange(link.length), 0.0, link.cancelled, link.is_wide)
        return exactly(mixture)

    def steps_to_widen(self, wide: int) -> int:
        """How many steps the next attempt should take at 256 bits, after one with so many."""
        length, is_poor = len(self.shifts) - 1, not self.shifts.max() < POOR
        size = max((model.size for model in self._lattice.models), default=0)
        steps = length if is_poor or self._last_cancelled else 0
        if self._last_cancelled and not wide:
            steps = min(self._last_cancelled + _TAMING * size, length)
        components = max((len(link.modes) for link in self._lattice.links), default=1)
        is_worth = wide_work(steps, components, size) < (_MOST_WORK if is_poor else _LITTLE_WORK)
        return steps if self._is_linear and is_worth else 0

    def moments(self, stops: Integers, smooth: bool) -> Moments | None:
        if smooth:
            blocks = list(map(self.smoothed, backwards(self._lattice, is_exact=True)))[::-1]
        else:
            blocks = self.filtered()
        _, means, covariances = Gaussians.joined(blocks).take(stops - (not smooth))
        shifts = np.maximum.accumulate(self.shifts)[:, None]
        shifts = _BOTH_WAYS * shifts[-1] if smooth else shifts[stops]
        deviations = np.sqrt(abs(covariances.diagonal(0, 1, 2))) + self._error
        errors = (shifts + self._error + _ROUNDING) * deviations + _ROUNDING * abs(means) + TINY
        if not np.isfinite(errors).all():
            return None
        return Moments(means, covariances, errors + self._error, "closed-form")

    def smoothed(self, block: list[Ways]) -> Gaussians:
        for ways in block:
            self._note(ways.times, 0.0, ways.cancelled, is_wide(ways.states))
        return super().smoothed(block)

    def _moments(self, projection: Projection, times: Integers, gaussians: Gaussians) -> Gaussians:
        forms = projection.forms(gaussians)
        cancelled = projection.cancelled(gaussians, forms)
        self._note(times, gaussians.distances(), cancelled, is_wide(gaussians.means))
        moments, error = projection.exactly(forms, cancelled, self._exact)
        self._error = max(self._error, error)
        return moments

    def _note(self, times: Integers, distances: Any, cancelled: Any, is_wide: bool) -> None:
        far = np.sqrt(len(self.shifts) * np.maximum(cancelled, 1)) * distances
        sharp = np.maximum(cancelled, TAME) * max(self._innovation / 4, 1)
        np.maximum.at(
            self.shifts, times, (far + sharp) * (_WIDE_ROUNDING if is_wide else _ROUNDING)
        )
        if not is_wide:
            last = (times * (cancelled > TAME)).max()
            self._last_cancelled = max(self._last_cancelled, int(last))
