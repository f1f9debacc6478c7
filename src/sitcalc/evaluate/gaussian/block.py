"""The block: a mixture of Gaussians, each with the exact values of its mode."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial, reduce, wraps
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from sitcalc import progress
from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.evaluate import block as blocks
from sitcalc.evaluate.block import (
    AIM,
    SAMPLING_AIM,
    Block,
    Estimate,
    ImpossibleCondition,
    Moments,
    NeedsHistory,
    Settings,
    Unsuited,
    worst,
)
from sitcalc.evaluate.cases import NORMAL
from sitcalc.evaluate.gaussian.compiler import NEAR_TESTS
from sitcalc.evaluate.gaussian.component import BLANK, PRECISE_BLANK, Component
from sitcalc.evaluate.gaussian.factors import square_root, threads_for
from sitcalc.evaluate.gaussian.guards import FAR
from sitcalc.evaluate.gaussian.marginal import Answer, Marginal
from sitcalc.evaluate.gaussian.mixture import GAINED, GaussianMixture, check_lost, pruned
from sitcalc.evaluate.gaussian.normal import Normal
from sitcalc.evaluate.gaussian.precise import POOR, ROUNDED, Precise, wide_work
from sitcalc.evaluate.gaussian.scan.batches import Batches
from sitcalc.evaluate.gaussian.scan.traces import chances, watched
from sitcalc.evaluate.gaussian.smoother import filtered, smoothed
from sitcalc.evaluate.gaussian.tails import log_tail
from sitcalc.evaluate.gaussian.transitions import Layout
from sitcalc.evaluate.mixture import shuffled
from sitcalc.evaluate.weights import EPSILON, Weight, log_sum, total
from sitcalc.memo import remembered
from sitcalc.steps.families import ALL_REALS
from sitcalc.steps.operations import Draw, Operation
from sitcalc.steps.step import Run
from sitcalc.terms import FORMULAS, TRUE, ZERO, Term, apply
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.values import Fault, Value, holds

# Tunings: a run is done again at 256 bits if its relative error misses the aim and that is little
# work, or if it is poor and that is not too much. The latter also limits a trajectory at 256 bits,
# and the former does if an approximation will do.
_LITTLE_WORK, _MUCH_WORK = 500, 20_000

# Tolerance: the deviations from the mean at which the worlds beyond a guard are taken to lie.
_FAR_OUT = 40

_CLOSED_FORM = partial(Estimate, method="closed-form")

# Limits: the tests that a question may be conditioned on, in one component and in all.
_MOST_TESTS, _MOST_TESTS_IN_ALL = 2, 16

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# The terms to ask of a component, from the condition that it passes its tests.
Question = Callable[[Term], Sequence[Term]]


def _or_unsuited(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Terms are worked out here in branches that no world may take, so a fault proves nothing."""

    @wraps(method)
    def guarded(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            with np.errstate(all="ignore"):
                return method(*args, **keywords)
        except (Fault, LimitExceeded) as reason:
            check_deadline()
            raise Unsuited(str(reason)) from None
        except (OverflowError, np.linalg.LinAlgError):
            raise Unsuited(ROUNDED) from None

    return guarded


class Gaussian(Block):
    """Jointly normal values, given the values of some discrete ones.

    It has been through so many `steps`. If they are one `run`, that can be done again.
    """

    def __init__(
        self, mixture: GaussianMixture, settings: Settings, steps: int = 0, run: Run | None = None
    ) -> None:
        self._mixture, self._settings, self._steps, self._run = mixture, settings, steps, run

    @classmethod
    def of(cls, run: Run, settings: Settings) -> Gaussian:
        _refuse_without_normal(run)
        return cls(GaussianMixture([BLANK]), settings).after(run)

    @classmethod
    @_or_unsuited
    def trace(cls, run: Run, formula: Term, settings: Settings) -> list[Estimate]:
        _refuse_without_normal(run)
        try:
            return _Trace([BLANK], formula=formula, settings=settings).of(run)
        except NeedsHistory:
            return _Trace([PRECISE_BLANK], formula=formula, settings=settings).of(run)

    @classmethod
    @_or_unsuited
    def moments_along(
        cls, run: Run, terms: Sequence[Term], stops: Integers, smooth: bool, settings: Settings
    ) -> Moments:
        """The covariance form is a hundred times as quick, but takes only the plainest theories."""
        from sitcalc.evaluate.kalman.along import exact_moments_along

        def exact(component: blocks.Component, terms: Sequence[Term]) -> Moments:
            return cls.of_moments([component], settings).moments(terms)

        _refuse_without_normal(run)
        with suppress(Unsuited):
            return exact_moments_along(run, terms, stops, smooth, exact)
        # The filter in floats is the first to know what stops a run.
        cls.of(run, settings)
        most_work = _LITTLE_WORK if settings.method else _MUCH_WORK
        found, wanted = {}, set(stops.tolist())
        for done, components in (smoothed if smooth else filtered)(run, most_work):
            if done in wanted:
                mixture = GaussianMixture([component.settled() for component in components])
                found[done] = cls(mixture, settings)._checked().moments(terms)
        means, covariances, errors, methods = zip(*map(found.__getitem__, stops), strict=True)
        return Moments(
            np.array(means), np.array(covariances), np.array(errors)[:, None], worst(methods)
        )

    @classmethod
    def of_moments(cls, components: Iterable[blocks.Component], settings: Settings) -> Gaussian:
        """The block of a mixture that was worked out elsewhere, whose support is not known."""
        own = []
        for reals, values, log_weight, mean, covariance in components:
            factor = square_root(covariance, 1e-14 * abs(mean) + 1e-100)
            normal = Normal(mean, factor, np.zeros_like(covariance))
            own.append(Component(Layout(reals), values, normal, weight=Weight(log_weight)))
        return cls(GaussianMixture(own), settings)

    @_or_unsuited
    def after(self, run: Run) -> Gaussian:
        """Once a question has needed 256 bits, the steps go on from those."""
        start, settings = (vars(self).get("_redone") or self)._mixture, self._settings
        whole = run if start.components[0] is BLANK else None
        with threads_for(len(run)):
            mixture = start.after(run, settings.batching)
        return Gaussian(mixture, settings, self._steps + len(run), whole)._checked()

    def _checked(self) -> Gaussian:
        check_lost(self._live, self._aim)
        tests = [len(component.layout.tests) for component in self._live]
        if max(tests) > _MOST_TESTS or sum(tests) > _MOST_TESTS_IN_ALL:
            raise Unsuited(NEAR_TESTS)
        if not any(map(_surely_has_weight, self._live)):
            self.log_weight()
        return self

    @_or_unsuited
    def log_weight(self) -> Estimate:
        whole, live = self._log_total, self._live
        shares = (math.exp(c.weight.log + a.log_given - whole) for c, a in self._passing)
        errors = (c.weight.rel_error + answer.given_error for c, answer in self._passing)
        error = sum(map(float.__mul__, shares, errors)) + 2 * EPSILON * abs(whole)
        if redone := self._sharper(error / (1 + abs(whole))):
            return redone.log_weight()
        lost = math.exp(log_sum([component.weight.lost for component in live]) - whole)
        method = worst(answer.chance.method for _, answer in self._passing)
        return Estimate(whole, error + 2 * lost, method)

    @_or_unsuited
    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        block, marginals = self._marginals(lambda condition: [formula, given & condition])
        answers, live = [marginal.probability() for marginal in marginals], block._live
        logs = [c.weight.log + answer.log_given for c, answer in zip(live, answers, strict=True)]
        whole, log_lost = log_sum(logs), log_sum([component.weight.lost for component in live])
        if whole == -math.inf:
            if log_lost > -math.inf:
                raise Unsuited("the condition may hold only beyond a guard")
            raise ImpossibleCondition
        value, error = _mixed(live, answers, [math.exp(log - whole) for log in logs])
        lost = 2 * math.exp(min(log_lost - whole, 0.0))
        self._vouch(lost > 1e-6 * value, error + lost)
        method = worst(answer.chance.method for answer in answers)
        if any(answer.is_possible for answer in answers):
            value = max(value, 5e-324)
        return Estimate(min(value, 1.0), error + lost, method)

    @_or_unsuited
    def expectation(self, term: Term) -> float:
        parts = self._shares(lambda condition: [apply("if", condition, term, ZERO)])
        return sum(share * marginal.expectation(*marginal.terms) for marginal, share in parts)

    @_or_unsuited
    def moments(self, terms: Sequence[Term]) -> Moments:
        """Of a mixture that no test has cut. True counts as 1."""
        if len(terms) == 1 and terms[0].op in FORMULAS:
            chance, error, method = self.probability(terms[0])
            return Moments(np.array([chance]), np.array([[chance * (1 - chance)]]), error, method)
        marginals, shares = zip(*self._shares(lambda _: terms), strict=True)
        means, covariances, errors = map(
            np.array, zip(*(m.moments() for m in marginals), strict=True)
        )
        gaps = means - (mean := shares @ means)
        covariance = np.einsum("k,kij->ij", shares, covariances + gaps[:, :, None] * gaps[:, None])
        weight = total([component.weight for component in self._live])
        error = errors.max() + (4 * weight.rel_error * abs(means).max() if marginals[1:] else 0.0)
        error += _FAR_OUT * math.exp(weight.lost - weight.log) * covariance.diagonal().max() ** 0.5
        return Moments(mean, covariance, error, "closed-form")

    @_or_unsuited
    def atoms(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        found: dict[tuple[Value, ...], float] = {}
        for marginal, share in self._shares(lambda condition: [*terms, condition]):
            for values, mass in marginal.atoms().items():
                if holds(values[-1]):
                    found[values[:-1]] = found.get(values[:-1], 0.0) + share * mass
        return found

    @_or_unsuited
    def density(self, term: Term, points: Floats) -> Floats:
        parts = self._shares(lambda condition: [apply("if", condition, term, ZERO)])
        return reduce(np.add, (share * marginal.density(points) for marginal, share in parts))

    @_or_unsuited
    def sample(
        self, terms: Sequence[Term], count: int, random: np.random.Generator
    ) -> list[NDArray[Any]]:
        if any(component.layout.tests for component in self._live):
            raise Unsuited("a condition cuts the Gaussian where it has weight")
        marginals, shares = zip(*self._shares(lambda _: terms), strict=True)
        counts = random.multinomial(count, np.array(shares) / sum(shares)).tolist()
        parts = [
            m.sample(n, random) for m, n in zip(marginals, counts, strict=True) if n or not count
        ]
        return shuffled(parts, count, random)

    def _vouch(self, is_near_guard: bool | np.bool_, error: float) -> None:
        """A block for one real value can do better near a guard."""
        if is_near_guard and len(self._live[0].layout.real_variables) == 1:
            raise Unsuited("the question is about the worlds near a guard")
        if not error <= (self._settings.tolerance or SAMPLING_AIM):
            raise Unsuited(ROUNDED)

    @property
    def _aim(self) -> float:
        return min(AIM, self._settings.tolerance or AIM)

    @remembered
    def _live(self) -> list[Component]:
        """Those of a higher order are kept only in case these all lose their weight."""
        return pruned(self._mixture.leading, log_tail(FAR), is_final=True)

    @remembered
    def _passing(self) -> list[tuple[Component, Answer]]:
        """Each component, with the probability that it passes its tests as that of a condition."""
        passing = []
        for component in self._live:
            answer = Answer(Estimate(1.0, 0.0, "closed-form"))
            if component.layout.tests:
                answer = self._marginal(component, [TRUE, component.condition]).probability()
            passing.append((component, answer))
        return passing

    @remembered
    def _log_total(self) -> float:
        whole = log_sum([c.weight.log + answer.log_given for c, answer in self._passing])
        if whole == -math.inf:
            raise Unsuited("conditions on real values may leave no world")
        return whole

    def _shares(self, terms: Question) -> list[tuple[Marginal, float]]:
        """The share of a marginal is that of its whole Gaussian, before its tests cut it."""
        block, marginals = self._marginals(terms)
        shares = (math.exp(component.weight.log - block._log_total) for component in block._live)
        return list(zip(marginals, shares, strict=True))

    def _marginals(self, terms: Question) -> tuple[Gaussian, list[Marginal]]:
        """With them comes the block that they are of, which is this one or a sharper one."""
        live = self._live
        marginals = [self._marginal(component, terms(component.condition)) for component in live]
        error = max(marginal.rel_error for marginal in marginals)
        if len(live) > 1:
            error = max(error, min(component.weight.rel_error for component in live))
        redone = self._sharper(error)
        return redone._marginals(terms) if redone else (self, marginals)

    def _marginal(self, component: Component, terms: Sequence[Term]) -> Marginal:
        check_deadline()
        return Marginal(component, terms, self._settings)

    def _sharper(self, error: float) -> Gaussian | None:
        """The same block at 256 bits, if this relative error from rounding is worth the work."""
        first, settings = self._mixture.components[0], self._settings
        if isinstance(first.normal, Precise):
            return None
        if settings.tolerance and 4 * error < settings.tolerance:
            return None
        allowed: float = _LITTLE_WORK * (error > 10 * AIM and not settings.is_live)
        if settings.tolerance or error > POOR:
            allowed = math.inf if error > SAMPLING_AIM / 4 else _MUCH_WORK
        work = wide_work(self._steps, len(self._mixture.components), len(first.layout.reals))
        if not 0 < work <= allowed:
            return None
        if self._run is None:
            raise NeedsHistory(ROUNDED)
        return self._redone

    @remembered
    def _redone(self) -> Gaussian | None:
        start = Gaussian(GaussianMixture([PRECISE_BLANK]), self._settings)
        with suppress(Unsuited):
            return start.after(cast("Run", self._run))
        return None


@dataclass(eq=False, kw_only=True)
class _Trace(GaussianMixture):
    """Notes the probability of `formula` after each step."""

    formula: Term
    settings: Settings
    estimates: list[Estimate] = field(default_factory=list)

    def of(self, run: Run) -> list[Estimate]:
        with threads_for(len(run)):
            return self.after(run, self.settings.batching).estimates

    def _block(self, run: Run) -> Gaussian:
        return Gaussian(GaussianMixture(self.components), self.settings, len(run))

    def _step(self, run: Run, position: int) -> Operation | None:
        progress.advance(position, len(run))
        last = super()._step(run, position)
        if self.components:
            self.estimates.append(self._block(run)._checked().probability(self.formula))
        return last

    def _batch(self, batches: Batches, start: int, end: int | None = None) -> int:
        (first, *others), block = self.components, self._block(batches.run)
        if others or first.layout.tests:
            return 0
        batch = batches.longest(first, start, len(batches.run), watched(first, self.formula))
        if batch is None or (found := chances(batch, self.formula)) is None:
            return 0
        values, errors, shares = found
        if not shares.max() < block._aim / 10:
            raise Unsuited(GAINED)
        block._sharper(errors.max())
        block._vouch((2e6 * shares > values).any(), (errors := errors + 2 * shares).max())
        self.estimates += map(_CLOSED_FORM, values.tolist(), errors.tolist())
        self.components = [batch.after()]
        return len(values)


def _mixed(
    live: list[Component], answers: list[Answer], shares: list[float]
) -> tuple[float, float]:
    """An error in a component's weight matters as far as its answer differs from the whole."""
    if len(answers) == 1:
        return answers[0].chance[:2]
    parts = list(zip(live, answers, shares, strict=True))
    value = sum(share * answer.chance.value for _, answer, share in parts) / sum(shares)
    error = EPSILON * value * len(parts)
    for component, answer, share in parts:
        log, log_error, *_ = component.weight
        log_error += answer.given_error + EPSILON * abs(log)
        spread = abs(answer.chance.value - value) * math.expm1(min(2 * log_error, 700))
        error += share * (answer.chance.error + spread)
    return value, error


def _surely_has_weight(component: Component) -> bool:
    """Only tests that depend on each other can contradict each other."""
    return len(component.layout.tests) < 2 or component.support is None


def _refuse_without_normal(run: Run) -> None:
    draws = (op for step in run.steps for op in step.operations if isinstance(op, Draw))
    if not any(law.family in (NORMAL, ALL_REALS) for draw in draws for law in draw.laws):
        raise Unsuited("no value is drawn from a normal law")
