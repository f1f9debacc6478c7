"""The block: a table of modes, with a Gaussian in each row."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce, wraps
from itertools import repeat
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from sitcalc import progress
from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import (
    AIM,
    SAMPLING_AIM,
    Block,
    Component,
    Estimate,
    ImpossibleCondition,
    Moments,
    Settings,
    Unsuited,
    worst,
)
from sitcalc.evaluate.gaussian.factors import EPSILON
from sitcalc.evaluate.gaussian.marginal import Answer, Marginal
from sitcalc.evaluate.gaussian.moves import Layout
from sitcalc.evaluate.gaussian.normal import Evidence, Normal
from sitcalc.evaluate.gaussian.passages import Pace
from sitcalc.evaluate.gaussian.plans import NORMAL
from sitcalc.evaluate.gaussian.rows import advanced, check_cut, fewest_densities
from sitcalc.evaluate.gaussian.state import BLANK, Row
from sitcalc.evaluate.gaussian.tails import log_sum
from sitcalc.evaluate.gaussian.traces import chances, watched
from sitcalc.memo import remembered
from sitcalc.steps.distributions import Law
from sitcalc.steps.families import ALL_REALS
from sitcalc.steps.operations import Draw
from sitcalc.steps.step import Run, Step
from sitcalc.terms import TRUE, Term
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.operators import OPERATORS
from sitcalc.terms.values import Fault, Value

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _or_unsuited(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Terms are worked out here in branches that no world may take, so a fault proves nothing."""

    @wraps(method)
    def guarded(*args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            with np.errstate(all="ignore"):
                return method(*args, **keywords)
        except (Fault, LimitExceeded, ArithmeticError, ValueError) as reason:
            check_deadline()
            raise Unsuited(str(reason)) from None

    return guarded


class Gaussian(Block):
    """Jointly normal values, given the values of some discrete ones."""

    def __init__(self, rows: list[Row], settings: Settings) -> None:
        self._rows, self._settings = rows, settings

    @classmethod
    def of(cls, run: Run, settings: Settings) -> Gaussian:
        return cls._blank(run, settings).after(run)

    @classmethod
    @_or_unsuited
    def trace(cls, run: Run, formula: Term, settings: Settings) -> list[Estimate]:
        block = cls._blank(run, settings)
        pace = Pace(run, block._settings.batching)
        estimates: list[Estimate] = []
        while (position := len(estimates)) < len(run):
            progress.advance(position, len(run))
            if leap := block._leap(pace, position, formula):
                block = leap[0]
                estimates += leap[1]
            else:
                block = block.after(run.part(slice(position, position + 1)))
                estimates.append(block.probability(formula))
        return estimates

    @classmethod
    @_or_unsuited
    def moments_along(
        cls, run: Run, terms: Sequence[Term], stops: Integers, smooth: bool, settings: Settings
    ) -> Moments:
        from sitcalc.evaluate.kalman.along import moments_along

        cls._blank(run, settings)
        return moments_along(run, terms, stops, smooth, partial(cls.of_moments, settings=settings))

    @classmethod
    def of_moments(cls, components: Iterable[Component], settings: Settings) -> Gaussian:
        """The block of a mixture that was worked out elsewhere."""
        rows = []
        for reals, values, log_weight, mean, covariance in components:
            # A direction that does not vary is given a trace of spread: its flat is not known.
            scales = np.sqrt(abs(covariance.diagonal())) + 1e-14 * abs(mean) + 1e-100
            variances, axes = np.linalg.eigh(covariance / np.outer(scales, scales))
            factor = scales[:, None] * axes * np.sqrt(variances.clip(min=1e-16))
            normal = Normal(mean, factor, np.zeros_like(covariance))
            rows.append(Row(Layout(reals), values, normal, weight=Evidence(log_weight, 0.0)))
        return cls(rows, settings)

    @classmethod
    def _blank(cls, run: Run, settings: Settings) -> Gaussian:
        if not any(map(_draws_normal, run.steps)):
            raise Unsuited("nothing is drawn from a normal law")
        return cls([BLANK], settings)

    def _leap(
        self, pace: Pace, position: int, formula: Term
    ) -> tuple[Gaussian, Iterable[Estimate]] | None:
        """The block after a passage, and the probability after each of its steps."""
        row, *others = self._rows
        passage = None if others else pace.passage(row, position, watched(row, formula))
        if passage is None:
            return None
        if (found := chances(passage, formula)) is None:
            pace.rest(position)
            return None
        values, errors, shares = found
        if not shares.max() < self._aim / 10:
            raise Unsuited("the worlds beyond a guard may have gained weight")
        self._vouch((2e6 * shares > values).any(), (errors := errors + 2 * shares).max())
        estimates = zip(values.tolist(), errors.tolist(), repeat("closed-form"))
        return Gaussian([passage.after()], self._settings), map(Estimate._make, estimates)

    @_or_unsuited
    def after(self, run: Run) -> Gaussian:
        block = Gaussian(advanced(self._rows, run, self._settings.batching), self._settings)
        check_cut(block._live, self._aim)
        return block

    def log_weight(self) -> Estimate:
        errors = (share * row.weight.error for row, share in self._shares)
        cut = math.exp(self._log_cut - self._log_total)
        error = sum(errors) + 2 * cut + 2 * EPSILON * abs(self._log_total)
        return Estimate(self._log_total, error, "closed-form")

    @_or_unsuited
    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        answers = [marginal.probability() for marginal, _ in self._marginals([formula, given])]
        logs = [row.weight.log + a.log_given for row, a in zip(self._live, answers, strict=True)]
        total = log_sum(logs)
        if total == -math.inf:
            if self._log_cut > -math.inf:
                raise Unsuited("the condition may hold beyond a guard")
            raise ImpossibleCondition
        value, error = self._mixed(answers, [math.exp(log - total) for log in logs])
        cut = 2 * math.exp(min(self._log_cut - total, 0.0))
        self._vouch(cut > 1e-6 * value, error + cut)
        method = worst(answer.chance.method for answer in answers)
        if any(answer.is_possible for answer in answers):
            value = max(value, 5e-324)
        return Estimate(min(value, 1.0), error + cut, method)

    @_or_unsuited
    def expectation(self, term: Term) -> float:
        return sum(share * marginal.expectation() for marginal, share in self._marginals([term]))

    @_or_unsuited
    def atoms(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        found: dict[tuple[Value, ...], float] = {}
        for marginal, share in self._marginals(terms):
            for values, mass in marginal.atoms().items():
                found[values] = found.get(values, 0.0) + share * mass
        return found

    @_or_unsuited
    def density(self, term: Term, points: Floats) -> Floats:
        parts = (share * marginal.density(points) for marginal, share in self._marginals([term]))
        return reduce(np.add, parts)

    @_or_unsuited
    def sample(
        self, terms: Sequence[Term], count: int, random: np.random.Generator
    ) -> list[NDArray[Any]]:
        marginals, shares = zip(*self._marginals(terms), strict=True)
        counts = random.multinomial(count, np.array(shares) / sum(shares)).tolist()
        parts = [
            m.sample(n, random) for m, n in zip(marginals, counts, strict=True) if n or not count
        ]
        shuffled = random.permutation(count)
        return [reduce(_joined, columns)[shuffled] for columns in zip(*parts, strict=True)]

    def _vouch(self, is_near_guard: bool | np.bool_, error: float) -> None:
        """A block for one real value can do better near a guard."""
        if is_near_guard and len(self._live[0].layout.reals) == 1:
            raise Unsuited("the question is about the worlds near a guard")
        if not error <= (self._settings.tolerance or SAMPLING_AIM):
            raise Unsuited("rounding has taken too many digits")

    @property
    def _aim(self) -> float:
        return min(AIM, self._settings.tolerance or AIM)

    @remembered
    def _live(self) -> list[Row]:
        """Rows with more density factors are kept only in case these all lose their weight."""
        return fewest_densities(self._rows)

    @remembered
    def _log_total(self) -> float:
        return log_sum([row.weight.log for row in self._live])

    @remembered
    def _log_cut(self) -> float:
        return log_sum([row.log_cut for row in self._live])

    @property
    def _shares(self) -> list[tuple[Row, float]]:
        return [(row, math.exp(row.weight.log - self._log_total)) for row in self._live]

    def _marginals(self, terms: Sequence[Term]) -> Iterator[tuple[Marginal, float]]:
        for row, share in self._shares:
            check_deadline()
            yield Marginal(row, terms, self._settings), share

    def _mixed(self, answers: list[Answer], shares: list[float]) -> tuple[float, float]:
        """An error in a row's weight matters as far as its answer differs from the whole."""
        if len(answers) == 1:
            return answers[0].chance[:2]
        parts = list(zip(self._live, answers, shares, strict=True))
        value = sum(share * answer.chance.value for _, answer, share in parts) / sum(shares)
        error = EPSILON * value * len(parts)
        for row, answer, share in parts:
            doubt = row.weight.error + answer.given_error + EPSILON * abs(row.weight.log)
            spread = abs(answer.chance.value - value) * math.expm1(min(2 * doubt, 700))
            error += share * (answer.chance.error + spread)
        return value, error


def _draws_normal(step: Step) -> bool:
    draws = (operation for operation in step.operations if isinstance(operation, Draw))
    laws = (branch.source for draw in draws for branch in draw.branches)
    return any(isinstance(law, Law) and law.family in (NORMAL, ALL_REALS) for law in laws)


def _joined(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """End to end, by the rule that keeps truth values, symbols and numbers apart."""
    count = len(first) + len(second)
    is_first = np.arange(count) < len(first)
    return OPERATORS["if"].numpy(
        is_first, np.resize(first, count), np.resize(second[::-1], count)[::-1]
    )
