"""The questions that a discrete theory answers, from the joint weights of the values of terms.

The error of an answer is the rounding of `marginals.log_error`, plus the share of the weight that
truncation may have lost. Windows are widened until that share is too small to show.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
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
from sitcalc.evaluate.columns import as_array, floats, looked_up
from sitcalc.evaluate.discrete import methods, smoothing, trajectories
from sitcalc.evaluate.discrete.forward import Forward, Options
from sitcalc.evaluate.discrete.lumping import LEAST_LOG_WEIGHT, is_worth_lumping, lumped
from sitcalc.evaluate.discrete.marginals import BELOW_FLOATS, Marginal, log_error, probability_error
from sitcalc.evaluate.discrete.methods import Joint, continued, draws_of, joint_after, roundings
from sitcalc.evaluate.discrete.network import Network
from sitcalc.evaluate.discrete.ordering import Costly
from sitcalc.evaluate.discrete.truncation import Tails, around_faults, first_margin
from sitcalc.evaluate.discrete.weights import Weights
from sitcalc.evaluate.parts import draws_reals
from sitcalc.memo import remembered
from sitcalc.steps.step import START, Run
from sitcalc.terms import TRUE, Term
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.values import Value, holds, to_float

Answer = TypeVar("Answer")

# Limit, in nats: how far the widest window reaches.
_LAST_MARGIN = 2.0**24
# Tolerances, as logs of the share that may be lost: of all weight, and of a formula's own.
_OF_ALL, _OF_OWN = math.log(1e-12), math.log(1e-7)


@dataclass(frozen=True)
class Discrete(Block):
    """The `joint` weights, which have been rounded by so many `steps`.

    `run` is all that `joint` has been through, if that is one run.
    """

    joint: Joint
    settings: Settings
    steps: int
    run: Run | None

    @classmethod
    def of(cls, run: Run, settings: Settings) -> Discrete:
        try:
            draws = draws_of(run)
        except Unsuited:
            with suppress(Unsuited):
                if not settings.is_live and is_worth_lumping(run):
                    return _Lumped.of(run, settings)
            raise
        steps = len(draws.variables) + len(run)
        if not draws.has_wide:
            return Discrete(joint_after(run, _options(settings)), settings, steps, run)
        try:
            return _Truncated.of(run, settings)
        except Unsuited:
            if suspect := around_faults(run):
                with suppress(Unsuited, NoBelief):
                    joint_after(suspect, _options(settings))
            # A flat prior has no tail to cut. Its values may be lumped, or still fit in an array.
            with suppress(Unsuited):
                return _Lumped.of(run, settings)
            with suppress(Unsuited):
                return Discrete(Network.of(run, False), settings, steps, None)
            raise

    @classmethod
    def trace(cls, run: Run, formula: Term, settings: Settings) -> list[Estimate]:
        if draws_of(run).has_wide:
            raise Unsuited("windows hold only the values that matter at the end")
        return trajectories.probabilities(run, formula, _options(settings))

    @classmethod
    def moments_along(
        cls, run: Run, terms: Sequence[Term], stops: Integers, smooth: bool, settings: Settings
    ) -> tuple[Floats, Floats, Floats, Method]:
        moments, has_wide = trajectories.Moments(terms, stops), draws_of(run).has_wide
        if smooth:
            tails = _Truncated.of(run, settings).tails if has_wide else None
            return (*moments.in_passes(run, True, _options(settings), tails), "sum")
        with suppress(Unsuited):
            if not has_wide:
                return (*moments.in_passes(run, False, _options(settings), None), "sum")
        return (*moments.one_by_one(_at_stops(run, terms, stops, settings)), "sum")

    @classmethod
    def most_likely(
        cls, run: Run, terms: Sequence[Term], stops: Integers, settings: Settings
    ) -> list[tuple[Value, ...]]:
        if draws_of(run).has_wide:
            raise Unsuited("a draw has too many values for the most likely path to be found")
        forward = methods.last_resort(run, _options(settings)._replace(ignores_weights=True))
        return smoothing.most_likely(forward, run, terms, np.asarray(stops))

    def after(self, run: Run) -> Discrete:
        if draws_of(run).has_wide:
            raise Unsuited("a draw has too many values to list")
        return Discrete(self._continued(run), self.settings, self.steps + len(run), None)

    def log_weight(self) -> Estimate:
        log = self._total.log_total
        error = log_error(self._total.amplification, self.steps, abs(log))
        return Estimate(log, error, "sum")

    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        if not (found := self._probability(formula, given)):
            raise ImpossibleCondition
        return found[0]

    def expectation(self, term: Term) -> float:
        return float(self._shares_of_mean(term).sum())

    def atoms(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        rows, weights, _ = self.marginal(terms)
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
        return [as_array(looked_up(column, chosen), count) for column in zip(*rows, strict=True)]

    def marginal(self, terms: Sequence[Term], given: Term = TRUE) -> Marginal:
        joint, run = self.joint, self.run
        if run is None or isinstance(joint, Forward):
            try:
                return joint.joint(terms, given)
            except Unsuited as refusal:
                raise NeedsHistory(*refusal.args) from None
        return methods.elimination_first(
            run,
            _options(self.settings),
            lambda forward: forward.after(run).joint(terms, given),
            partial(joint.joint, terms, given),
        )

    def is_cheap(self, terms: float) -> bool:
        """Whether its total weight is a sum of no more than about so many terms."""
        if isinstance(self.joint, Forward):
            return self.joint.active()[1].shape[0] * self.steps <= terms
        with suppress(Costly, Unsuited):
            return bool(self.joint.joint([], cheap=terms))
        return False

    @remembered
    def _total(self) -> Marginal:
        return self.marginal([])

    def _continued(self, run: Run) -> Joint:
        joint, is_start = self.joint, len(run) and run.index[0] == START
        if is_start and isinstance(joint, Forward):
            raise Unsuited("with more fluents, listing the states may no longer be best")
        if not is_start and self.run and len(self.run) == 1 and isinstance(joint, Network):
            joint = methods.for_more_steps(joint, self.run, _options(self.settings))
        return continued(joint, run)

    def _probability(self, formula: Term, given: Term) -> tuple[Estimate, float, float] | None:
        """With the logs of its weight and of the condition's; None if the condition has none."""
        rows, weights, amplification = self.marginal([formula], given)
        if not rows or (given is not TRUE and self._is_outweighed(weights)):
            return None
        weights = weights.leading()
        truths = [holds(truth) for (truth,) in rows]
        logs = dict(zip(truths, weights.logs().tolist(), strict=True))
        yes, no = logs.get(True, -math.inf), logs.get(False, -math.inf)
        value = float(weights.shares()[truths.index(True)]) if True in logs else 0.0
        total = max(yes, no) + math.log1p(math.exp(-abs(yes - no)))
        size = abs(total) + min(total - min(yes, no), -BELOW_FLOATS)
        error = float(probability_error(value, log_error(amplification, self.steps, size)))
        return Estimate(value, error, "sum"), yes, total

    def _is_outweighed(self, weights: Weights) -> bool:
        """Whether other worlds have fewer density factors than all of these."""
        order = weights.order.min() if weights.is_graded else weights.order
        return bool(order) and bool(order > np.min(self._total.weights.order))

    def _shares_of_mean(self, term: Term) -> Floats:
        masses = self.atoms([term])
        values = floats(looked_up([value for (value,) in masses], np.arange(len(masses))))
        return values * list(masses.values())


class _Lumped(Discrete):
    """Each question lumps the `run` anew."""

    @classmethod
    def of(cls, run: Run, settings: Settings) -> Discrete:
        coarse = lumped(run, [])
        return cls(joint_after(coarse, _options(settings)), settings, roundings(coarse), run)

    def after(self, run: Run) -> Discrete:
        raise Unsuited("a draw has too many values to list")

    def density(self, term: Term, points: Floats) -> Floats:
        self.marginal([term])
        return super().density(term, points)

    def marginal(self, terms: Sequence[Term], given: Term = TRUE) -> Marginal:
        assert self.run
        has_reals = any(map(draws_reals, self.run.steps))
        try:
            found = joint_after(lumped(self.run, [*terms, given]), _options(self.settings))
            marginal = found.joint(terms, given)
        except Unsuited:
            if has_reals:
                raise
            return Network.of(self.run, False).joint(terms, given)
        # Of a formula both answers must keep their digits, and otherwise the likeliest value.
        logs = marginal.weights.logs()
        least = logs.min(initial=0) if len(logs) <= 2 else logs.max()
        if has_reals and least < LEAST_LOG_WEIGHT:
            raise Unsuited("the worlds that matter lie too far out in a tail")
        return marginal


@dataclass(frozen=True)
class _Truncated(Discrete):
    """With windows on some draws, and `tails` to bound what they lose."""

    tails: Tails

    @classmethod
    def of(cls, run: Run, settings: Settings) -> _Truncated:
        try:
            block = cls._within([run], settings, first_margin(run))
        except NoBelief as stop:
            raise cls._first_stop(run, settings) or stop from None
        return block._far_enough(lambda block: (block, block._lost - _OF_ALL))._vouched_for()

    def after(self, run: Run) -> Discrete:
        tails = self.tails.after(run)
        try:
            joint = self._continued(tails.cut(run))
        except NoBelief:
            raise Unsuited("the worlds that are left may lie outside the windows") from None
        later = replace(self, joint=joint, steps=self.steps + len(run), run=None, tails=tails)
        return later._vouched_for()

    def log_weight(self) -> Estimate:
        log, error, method = super().log_weight()
        return Estimate(log, error + math.exp(self._lost), method)

    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        estimate = self._far_enough(lambda block: block._with_shortfall(formula, given))
        if estimate is None or estimate.error > (self.settings.tolerance or AIM):
            raise Unsuited("the condition lies too far out in a tail")
        return estimate

    def expectation(self, term: Term) -> float:
        """A term may grow as fast as the tail falls, so windows widen until the mean stays put."""
        block, mean = self, math.nan
        while True:
            shares = block._shares_of_mean(term)
            former, mean = mean, float(shares.sum())
            if block._lost == -math.inf or abs(mean - former) <= AIM * np.abs(shares).sum():
                return mean
            block = block._wider(block.tails.margin)

    @classmethod
    def _within(cls, runs: Sequence[Run], settings: Settings, margin: float) -> _Truncated:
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
                steps = roundings(first) + sum(map(len, later))
                return cls(joint, settings, steps, None if later else first, tails)
        raise Unsuited("the worlds that matter lie too far out in a tail")

    @classmethod
    def _first_stop(cls, run: Run, settings: Settings) -> NoBelief | None:
        """Windows hold only values that may last to the end, so each shorter run needs its own."""

        def stop(length: int) -> NoBelief | None:
            try:
                cls._within([run.part(slice(length))], settings, first_margin(run))
            except NoBelief as found:
                return NoBelief(found.cause, int(run.index[length - 1]), found.axiom)
            except Unsuited:
                # Too many values are still possible to list them.
                pass
            return None

        return stop(bisect.bisect_left(range(len(run)), True, 1, key=lambda n: bool(stop(n))))

    @remembered
    def _lost(self) -> float:
        """A bound on the log of the weight outside the windows, over that inside."""
        return self.tails.lost(self.joint.dropped) - self._total.log_total

    def _with_shortfall(self, formula: Term, given: Term) -> tuple[Estimate | None, float]:
        """With it comes the number of nats by which the lost weight is too much for it."""
        if not (found := self._probability(formula, given)):
            if self._lost == -math.inf:
                raise ImpossibleCondition
            return None, 1.0
        ((value, error, method), yes, total), lost = found, self.tails.lost(self.joint.dropped)
        allowed = min(total + _OF_ALL, max(yes + _OF_OWN, total + BELOW_FLOATS))
        error += math.exp(min(lost - total, 0))
        return Estimate(value, min(error, 1), method), lost - allowed

    def _far_enough(self, attempt: Callable[[_Truncated], tuple[Answer, float]]) -> Answer:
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

    def _wider(self, nats: float) -> _Truncated:
        margin = self.tails.margin
        margin = 16 * math.ceil(min(max(margin + nats + 2, 1.5 * margin), 64 * margin) / 16)
        return self._within(self.tails.runs, self.settings, margin)

    def _vouched_for(self) -> _Truncated:
        if self._lost > math.log(min(self.settings.tolerance or AIM, AIM) / 2):
            raise Unsuited("too much weight may lie in values too far out to list")
        return self


def exact_probability(run: Run, formula: Term) -> mpq:
    """Raises `Unsuited` if a weight is irrational, or if the values are too many to list."""
    rows, weights, _ = joint_after(run, Options(is_exact=True)).joint([formula])
    return sum(weights.shares()[[holds(value) for (value,) in rows]], mpq(0))


def _options(settings: Settings) -> Options:
    return Options(batching=settings.batching, is_live=settings.is_live)


def _at_stops(
    run: Run, terms: Sequence[Term], stops: Integers, settings: Settings
) -> Iterator[tuple[Marginal, float]]:
    """Step by step, as a tracker goes. With each marginal comes its relative error."""
    block: Discrete | None = None
    done = 0
    for stop in stops.tolist():
        later = None
        with suppress(Unsuited):
            later = block.after(run.part(slice(done, stop))) if block and stop > done else block
        block, done = later or Discrete.of(run.part(slice(stop)), settings), stop
        yield block.marginal(terms), block.log_weight().error


def _in_order(value: Value) -> tuple[float, str]:
    """A key that sorts values of all kinds, and never has to settle a tie."""
    return (math.inf, value) if isinstance(value, str) else (to_float(value), "")
