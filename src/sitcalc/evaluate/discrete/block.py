"""The questions that a discrete theory answers, from the joint weights of the values of terms.

The error of an answer is the rounding of `marginals.log_error`, plus the share of the weight that
truncation may have lost. Windows are widened until that share is too small to show.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from sitcalc.evaluate.block import (
    AIM,
    Block,
    Estimate,
    ImpossibleCondition,
    Method,
    NeedsHistory,
    NoBelief,
    Settings,
    Unsuited,
)
from sitcalc.evaluate.discrete import smoothing, trajectories
from sitcalc.evaluate.discrete.forward import Forward, Options
from sitcalc.evaluate.discrete.lumping import lumped
from sitcalc.evaluate.discrete.marginals import BELOW_FLOATS, Marginal, log_error, probability_error
from sitcalc.evaluate.discrete.methods import (
    Joint,
    continued,
    draws_of,
    for_more_steps,
    joint_after,
    last_resort,
    most_states,
)
from sitcalc.evaluate.discrete.network import Network
from sitcalc.evaluate.discrete.truncation import Tails, around_faults, first_margin
from sitcalc.evaluate.discrete.weights import Weights
from sitcalc.memo import remembered
from sitcalc.steps.step import START, Run
from sitcalc.terms import TRUE, Term
from sitcalc.terms.arrays import Floats, Integers, to_array
from sitcalc.terms.values import Value, holds, not_a_number, to_float

Answer = TypeVar("Answer")

# Limit, in nats: how far the widest window reaches.
_LAST_MARGIN = 2.0**24
# Tolerances, as logs of the share that may be lost: of all weight, and of a formula's own.
_OF_ALL, _OF_OWN = math.log(1e-12), math.log(1e-7)


@dataclass(frozen=True)
class Discrete(Block):
    """The `joint` weights, with `tails` if some draw had to be truncated.

    `steps` counts the actions and the priors, each of which rounds the weights. `run` is all that
    `joint` has been through, if that is one run. If it `is_lumped`, each question lumps it anew.
    """

    joint: Joint
    settings: Settings
    steps: int
    tails: Tails | None = None
    run: Run | None = None
    is_lumped: bool = False

    @classmethod
    def of(cls, run: Run, settings: Settings) -> Discrete:
        draws = draws_of(run)
        steps = len(draws.variables) + len(run)
        if not draws.has_wide:
            return Discrete(joint_after(run, _options(settings)), settings, steps, run=run)
        try:
            return _truncated(run, settings)
        except Unsuited as refusal:
            if suspect := around_faults(run):
                with suppress(Unsuited, NoBelief):
                    joint_after(suspect, _options(settings))
            # A flat prior has no tail to cut. Its values may be lumped, or still fit in an array.
            with suppress(Unsuited):
                joint = joint_after(lumped(run, []), _options(settings))
                return Discrete(joint, settings, steps, run=run, is_lumped=True)
            with suppress(Unsuited):
                return Discrete(Network.of(run, False), settings, steps)
            raise refusal

    @classmethod
    def trace(cls, run: Run, formula: Term, settings: Settings) -> list[Estimate]:
        if draws_of(run).has_wide:
            raise Unsuited("windows hold only the values that matter at the end")
        return trajectories.probabilities(run, formula, _options(settings))

    @classmethod
    def moments_along(
        cls, run: Run, terms: Sequence[Term], stops: Integers, smooth: bool, settings: Settings
    ) -> tuple[Floats, Floats, Floats, Method]:
        """The means and covariances after each of `stops` steps, and the errors of the means."""
        moments, tails = trajectories.Moments(terms, stops), None
        if smooth and draws_of(run).has_wide:
            tails = _truncated(run, settings).tails
        if smooth or not draws_of(run).has_wide:
            try:
                return (*moments.in_passes(run, smooth, _options(settings), tails), "sum")
            except Unsuited:
                if smooth:
                    raise
        return (*moments.one_by_one(cls._at_stops(run, terms, stops, settings)), "sum")

    @classmethod
    def _at_stops(
        cls, run: Run, terms: Sequence[Term], stops: Integers, settings: Settings
    ) -> Iterator[tuple[Marginal, float]]:
        """Step by step, as a tracker goes. With each marginal comes its relative error."""
        block: Discrete | None = None
        done = 0
        for stop in stops.tolist():
            later = None
            with suppress(Unsuited):
                later = block.after(run.part(slice(done, stop))) if block and stop > done else block
            block, done = later or cls.of(run.part(slice(stop)), settings), stop
            yield block._marginal(terms), block.log_weight().error

    @classmethod
    def most_likely(
        cls, run: Run, terms: Sequence[Term], stops: Integers, settings: Settings
    ) -> list[tuple[Value, ...]]:
        """The values after each of `stops` steps, on the most likely sequence of states."""
        if draws_of(run).has_wide:
            raise Unsuited("a draw has too many values for the most likely path to be found")
        options = _options(settings)._replace(ignores_weights=True)
        start = Forward.before(run, options, most_states(run))
        return smoothing.most_likely(start, run, terms, np.asarray(stops))

    def after(self, run: Run) -> Discrete:
        if self.is_lumped or (draws_of(run).has_wide and not self.tails):
            raise Unsuited("a draw has too many values to list")
        if isinstance(self.joint, Forward) and len(run) and run.index[0] == START:
            raise Unsuited("with more fluents, listing the states may no longer be best")
        joint, steps = self.joint, self.steps + len(run)
        is_action = len(run) and run.index[0] != START
        if is_action and self.run and len(self.run) == 1 and isinstance(joint, Network):
            joint = for_more_steps(joint, self.run, _options(self.settings))
        if not self.tails:
            return Discrete(continued(joint, run), self.settings, steps)
        tails = self.tails.after(run)
        try:
            joint = continued(joint, tails.cut(run))
        except NoBelief:
            raise Unsuited("the worlds that are left may lie outside the windows") from None
        return Discrete(joint, self.settings, steps, tails)._vouched_for()

    def log_weight(self) -> Estimate:
        log, amplification = self._log_total
        error = log_error(amplification, self.steps, abs(log)) + math.exp(self._lost)
        return Estimate(log, error, "sum")

    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        estimate = self._far_enough(lambda block: block._probability(formula, given))
        if estimate is None or (self.tails and estimate.error > (self.settings.tolerance or AIM)):
            raise Unsuited("the condition lies too far out in a tail")
        return estimate

    def expectation(self, term: Term) -> float:
        block, mean = self, math.nan
        while True:
            masses = block.atoms([term])
            shares = np.array([mass * _as_float(value) for (value,), mass in masses.items()])
            former, mean = mean, float(shares.sum())
            if block._lost == -math.inf or abs(mean - former) <= AIM * np.abs(shares).sum():
                return mean
            # A term may grow as fast as the tail falls, so widen until the mean stays put.
            block = block._wider(block.tails.margin if block.tails else 0)

    def atoms(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        rows, weights, _ = self._marginal(terms)
        weights = weights.leading()
        found = zip(rows, weights.shares().tolist(), weights.is_alive.tolist(), strict=True)
        return {row: share for row, share, is_alive in found if is_alive}

    def density(self, term: Term, points: Floats) -> Floats:
        return np.zeros(np.shape(points))

    def sample(
        self, terms: Sequence[Term], count: int, random: np.random.Generator
    ) -> list[NDArray[Any]]:
        # States are numbered as queries meet them, which must not change what a seed draws.
        masses = self.atoms(terms)
        rows = sorted(masses, key=lambda row: tuple(map(_in_order, row)))
        chosen = random.choice(len(rows), count, p=[masses[row] for row in rows])
        return [_array(column)[chosen] for column in zip(*rows, strict=True)]

    def _marginal(self, terms: Sequence[Term], given: Term = TRUE) -> Marginal:
        if self.is_lumped and self.run:
            with suppress(Unsuited):
                run = lumped(self.run, [*terms, given])
                return joint_after(run, _options(self.settings)).joint(terms, given)
            return Network.of(self.run, False).joint(terms, given)
        try:
            return self.joint.joint(terms, given)
        except Unsuited as refusal:
            if isinstance(self.joint, Forward):
                raise
            if self.run is None:
                raise (refusal if self.tails else NeedsHistory(*refusal.args)) from None
            return last_resort(self.run, _options(self.settings), refusal).joint(terms, given)

    @remembered
    def _total(self) -> Marginal:
        return self._marginal([])

    @property
    def _log_total(self) -> tuple[float, float]:
        return float(self._total.weights.logs()[0]), self._total.amplification

    @remembered
    def _lost(self) -> float:
        """A bound on the log of the weight outside the windows, over that inside."""
        return self.tails.lost(self.joint.dropped) - self._log_total[0] if self.tails else -math.inf

    def _probability(self, formula: Term, given: Term) -> tuple[Estimate | None, float]:
        """With it comes the number of nats by which the lost weight is too much for it."""
        rows, weights, amplification = self._marginal([formula], given)
        if not rows or (given is not TRUE and self._is_outweighed(weights)):
            if self._lost == -math.inf:
                raise ImpossibleCondition
            return None, 1.0
        weights = weights.leading()
        truths = [holds(truth) for (truth,) in rows]
        logs = dict(zip(truths, weights.logs().tolist(), strict=True))
        yes, no = logs.get(True, -math.inf), logs.get(False, -math.inf)
        value = float(weights.shares()[truths.index(True)]) if True in logs else 0.0
        total = float(np.logaddexp(yes, no))
        size = abs(total) + min(total - min(yes, no), -BELOW_FLOATS)
        error = float(probability_error(value, log_error(amplification, self.steps, size)))
        if not self.tails:
            return Estimate(value, error, "sum"), 0.0
        lost = self.tails.lost(self.joint.dropped)
        allowed = min(total + _OF_ALL, max(yes + _OF_OWN, total + BELOW_FLOATS))
        error += math.exp(min(lost - total, 0))
        return Estimate(value, min(error, 1), "sum"), lost - allowed

    def _is_outweighed(self, weights: Weights) -> bool:
        """Whether other worlds have fewer density factors than all of these."""
        order = np.min(weights.order)
        return bool(order) and bool(order > np.min(self._total.weights.order))

    def _far_enough(self, attempt: Callable[[Discrete], tuple[Answer, float]]) -> Answer:
        """Widens the windows while the attempt falls some nats short, as far as it can."""
        block = self
        while True:
            answer, shortfall = attempt(block)
            if shortfall <= 0:
                return answer
            try:
                block = block._wider(shortfall)
            except Unsuited:
                return answer

    def _wider(self, nats: float) -> Discrete:
        assert self.tails
        margin = self.tails.margin
        margin = 16 * math.ceil(min(max(margin + nats + 2, 1.5 * margin), 64 * margin) / 16)
        return _within_windows(self.tails.runs, self.settings, margin)

    def _vouched_for(self) -> Discrete:
        if self._lost > math.log(min(self.settings.tolerance or AIM, AIM) / 2):
            raise Unsuited("too much weight may lie in values too far out to list")
        return self


def exact_probability(run: Run, formula: Term) -> mpq:
    """Raises `Unsuited` if a weight is irrational, or if the values are too many to list."""
    rows, weights, _ = joint_after(run, Options(is_exact=True)).joint([formula])
    return sum(weights.shares()[[holds(value) for (value,) in rows]], mpq(0))


def _options(settings: Settings) -> Options:
    return Options(batching=settings.batching, is_live=settings.is_live)


def _truncated(run: Run, settings: Settings) -> Discrete:
    try:
        block = _within_windows([run], settings, first_margin(run))
    except NoBelief as stop:
        raise _first_stop(run, settings) or stop from None
    return block._far_enough(lambda block: (block, block._lost - _OF_ALL))._vouched_for()


def _within_windows(runs: Sequence[Run], settings: Settings, margin: float) -> Discrete:
    """With windows that reach `margin` nats, or as much more as it takes to leave a world."""
    while margin <= _LAST_MARGIN:
        tails = Tails.of(runs, margin)
        first, *later = map(tails.cut, runs)
        try:
            joint = joint_after(first, _options(settings)._replace(margin=tails.state_margin))
            joint = reduce(continued, later, joint)
        except NoBelief:
            if tails.lost(tails.state_margin < math.inf) == -math.inf:
                raise
            margin *= 4
        else:
            steps = len(draws_of(first).variables) + sum(map(len, runs))
            return Discrete(joint, settings, steps, tails, None if later else first)
    raise Unsuited("the worlds that matter lie too far out in a tail")


def _first_stop(run: Run, settings: Settings) -> NoBelief | None:
    """Windows hold only values that may last to the end, so each shorter run needs its own."""

    def stop(length: int) -> NoBelief | None:
        try:
            _within_windows([run.part(slice(length))], settings, first_margin(run))
        except NoBelief as found:
            return NoBelief(found.cause, int(run.index[length - 1]), found.axiom)
        except Unsuited:
            # Too many values are still possible to list them.
            pass
        return None

    return stop(bisect.bisect_left(range(len(run)), True, 1, key=lambda n: bool(stop(n))))


def _as_float(value: Value) -> float:
    if isinstance(value, str):
        raise not_a_number(value)
    return to_float(value)


def _in_order(value: Value) -> tuple[float, str]:
    """A key that sorts values of all kinds, and never has to settle a tie."""
    return (math.inf, value) if isinstance(value, str) else (to_float(value), "")


def _array(values: Sequence[Value]) -> NDArray[Any]:
    items = list(map(to_array, values))
    if len(set(map(type, items))) == 1:
        return np.array(items)
    return np.array([v if isinstance(v, str) else to_float(v) for v in values], object)
