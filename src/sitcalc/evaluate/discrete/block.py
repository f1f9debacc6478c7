"""The questions that a table answers, from the joint values of their terms."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from sitcalc.evaluate.block import (
    AIM,
    Block,
    Estimate,
    ImpossibleCondition,
    NoBelief,
    Settings,
    Unsuited,
)
from sitcalc.evaluate.discrete.chain import Chain
from sitcalc.evaluate.discrete.kernels import Row
from sitcalc.evaluate.discrete.methods import Joint, joint_after, rows_for_a_chain, survey
from sitcalc.evaluate.discrete.network import Network
from sitcalc.evaluate.discrete.questions import Marginal
from sitcalc.evaluate.discrete.rounding import EPSILON, Rounding
from sitcalc.evaluate.discrete.scalars import as_number, in_order
from sitcalc.evaluate.discrete.tails import Tails, cut
from sitcalc.evaluate.discrete.watch import Watch
from sitcalc.evaluate.discrete.weights import (
    GRADED_LOGS,
    GRADED_RATIONALS,
    LOGS,
    RATIONALS,
    Weights,
)
from sitcalc.memo import remembered
from sitcalc.steps.step import START, Run
from sitcalc.terms import TRUE, Term
from sitcalc.terms.arrays import Floats, to_array
from sitcalc.terms.values import Value, holds, to_float

Answer = TypeVar("Answer")


# In nats: how far a first window reaches, and how far the widest does.
_FIRST_MARGIN, _LAST_MARGIN = 32.0, 2.0**24
# The logs of the shares that may be lost: of all weight, of a formula's own, and of no account.
_OF_ALL, _OF_OWN, _BELOW_FLOATS = math.log(1e-12), math.log(1e-7), -750.0


@dataclass(frozen=True)
class Discrete(Block):
    """The `joint` weights, in one arithmetic. There are `tails` if some draw had to be cut.

    `steps` counts the positions and the priors, each of which rounds the weights.
    """

    joint: Joint
    weights: Weights
    settings: Settings
    steps: int
    tails: Tails | None = None

    @classmethod
    def of(cls, run: Run, settings: Settings) -> Discrete:
        found = survey(run)
        weights = GRADED_LOGS if found.is_graded else LOGS
        if found.has_wide_draws:
            with suppress(Unsuited):
                return _with_tails(run, weights, settings)
        # A flat prior has no tail to cut, and a network can still hold it as an array.
        joint = (
            Network.of(run, weights) if found.has_wide_draws else joint_after(run, found, weights)
        )
        return Discrete(joint, weights, settings, len(found.variables) + len(run))

    @classmethod
    def trace(cls, run: Run, formula: Term, settings: Settings) -> list[Estimate]:
        found = survey(run)
        rows = rows_for_a_chain(run, found)
        if not rows or found.is_graded or found.has_wide_draws:
            raise Unsuited("only one plain table in time order gives a whole trace")
        Chain.of(run, LOGS, rows, watch=(watch := Watch(formula)))
        logs, levels, blurs = watch.results()
        no, yes = logs.T
        odds = np.exp(-np.abs(yes - no))
        values = np.where(yes >= no, 1, odds) / (1 + odds)
        sizes = np.abs(levels + logs.max(1)) + np.minimum(np.abs(yes - no), -_BELOW_FLOATS)
        steps = len(found.variables) + np.arange(1, len(run) + 1)
        shifts = blurs * Rounding().of(steps, sizes)
        errors = np.where(shifts < 1, _error(values, shifts), 1)
        return [
            Estimate(*pair, "sum") for pair in zip(values.tolist(), errors.tolist(), strict=True)
        ]

    def after(self, run: Run) -> Discrete:
        found = survey(run)
        if (found.is_graded and self.weights is LOGS) or (found.has_wide_draws and not self.tails):
            raise Unsuited("this table was made for simpler steps")
        if isinstance(self.joint, Chain) and len(run) and run.index[0] == START:
            raise Unsuited("with more fluents, one table may no longer be the best method")
        steps = self.steps + len(run)
        if not self.tails:
            return Discrete(self.joint.after(run), self.weights, self.settings, steps)
        tails = self.tails.after(run)
        try:
            joint = self.joint.after(cut(run, tails.windows))
        except NoBelief:
            raise Unsuited("the worlds that are left may lie outside the windows") from None
        return replace(self, joint=joint, steps=steps, tails=tails)._vouched_for()

    def log_weight(self) -> Estimate:
        log, rounding = self._log_total
        return Estimate(log, rounding.of(self.steps, abs(log)) + math.exp(self._lost), "sum")

    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        estimate = self._far_enough(lambda table: table._probability(formula, given))
        if estimate is None or (self.tails and estimate.error > (self.settings.tolerance or AIM)):
            raise Unsuited("the condition lies too far out in a tail")
        return estimate

    def expectation(self, term: Term) -> float:
        table, mean = self, math.nan
        while True:
            rows, masses = table._masses([term])
            shares = masses * [to_float(as_number(value)) for (value,) in rows]
            former, mean = mean, float(shares.sum())
            if table._lost == -math.inf or abs(mean - former) <= AIM * np.abs(shares).sum():
                return mean
            # A term may grow as fast as the tail falls, so widen until the mean stays put.
            table = table._wider(0)

    def atoms(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        found: dict[Row, float] = {}
        rows, masses = self._masses(terms)
        for row, mass in zip(rows, masses.tolist(), strict=True):
            found[row] = found.get(row, 0.0) + mass
        return found

    def density(self, term: Term, points: Floats) -> Floats:
        return np.zeros(np.shape(points))

    def sample(
        self, terms: Sequence[Term], count: int, random: np.random.Generator
    ) -> list[NDArray[Any]]:
        # Rows are numbered as queries meet them, which must not change what a seed draws.
        masses = self.atoms(terms)
        rows = sorted(masses, key=lambda row: tuple(map(in_order, row)))
        chosen = random.choice(len(rows), count, p=[masses[row] for row in rows])
        return [_array(column)[chosen] for column in zip(*rows, strict=True)]

    @remembered
    def _log_total(self) -> tuple[float, Rounding]:
        return self.joint.log_total()

    @remembered
    def _lost(self) -> float:
        """A bound on the log of the weight outside the windows, over that inside."""
        return self.tails.lost(self.joint.dropped) - self._log_total[0] if self.tails else -math.inf

    def _odds(self, found: Marginal) -> tuple[float, float]:
        """The log-probabilities that the first term holds, and that only the last does, if two."""
        cases: tuple[list[float], ...] = [], [], []
        for row, log in zip(found.rows, self.weights.leading(found.weights).tolist(), strict=True):
            cases[0 if holds(row[0]) else 1 if len(row) == 1 or holds(row[1]) else 2].append(log)
        yes, no, rest = map(LOGS.sum, cases)
        total = LOGS.plus(LOGS.plus(yes, no), rest)
        return yes - total, no - total

    def _probability(self, formula: Term, given: Term) -> tuple[Estimate | None, float]:
        """With it comes the number of nats by which the lost weight is too much for it."""
        found = self.joint.joint([formula] if given is TRUE else [given & formula, given])
        yes, no = self._odds(found)
        total, lost = LOGS.plus(yes, no), self._lost
        if total == -math.inf:
            if lost == -math.inf:
                raise ImpossibleCondition
            return None, 1.0
        odds = math.exp(-abs(yes - no))
        value = 1 / (1 + odds) if yes >= no else odds / (1 + odds)
        size = abs(found.level) - max(min(yes, no), total + _BELOW_FLOATS)
        shift = found.rounding.of(self.steps, size)
        error = _error(value, shift) if shift < 1 else 1.0
        error += math.exp(min(lost - total, 0))
        allowed = min(total + _OF_ALL, max(yes + _OF_OWN, total + _BELOW_FLOATS))
        return Estimate(value, min(error, 1), "sum"), lost - allowed

    def _masses(self, terms: Sequence[Term]) -> tuple[list[Row], Floats]:
        rows, weights, *_ = self.joint.joint(terms)
        logs = self.weights.leading(weights)
        places = np.flatnonzero(logs > -math.inf)
        masses = np.exp(logs[places] - logs.max())
        return [rows[place] for place in places.tolist()], masses / masses.sum()

    def _far_enough(self, attempt: Callable[[Discrete], tuple[Answer, float]]) -> Answer:
        """Widens the windows while the attempt falls some nats short, as far as it can."""
        table = self
        while True:
            answer, shortfall = attempt(table)
            if shortfall <= 0:
                return answer
            try:
                table = table._wider(shortfall)
            except Unsuited:
                return answer

    def _wider(self, nats: float) -> Discrete:
        assert self.tails
        margin = 2 * self.tails.margin
        while margin < min(self.tails.margin + nats, 64 * self.tails.margin):
            margin *= 2
        return _cut_table(self.tails.runs, self.weights, self.settings, margin)

    def _vouched_for(self) -> Discrete:
        if self._lost > math.log(min(self.settings.tolerance or AIM, AIM) / 2):
            raise Unsuited("too much weight may lie outside the values that a table can hold")
        return self


def exact_probability(run: Run, formula: Term) -> mpq:
    """Raises `Unsuited` if a weight is irrational, or if the values are too many to list."""
    found = survey(run)
    weights = GRADED_RATIONALS if found.is_graded else RATIONALS
    rows, masses, *_ = joint_after(run, found, weights).joint([formula])
    masses = weights.leading(masses)
    return sum(masses[[holds(value) for (value,) in rows]], mpq(0)) / sum(masses)


def _error(value: Any, shift: Any) -> Any:
    """Of a probability whose log-odds may be out by `shift`, which is at most 1."""
    return value * ((1 - value) * shift * (1 + shift) + 4 * EPSILON)


def _with_tails(run: Run, weights: Weights, settings: Settings) -> Discrete:
    try:
        table = _cut_table([run], weights, settings, _FIRST_MARGIN)
    except NoBelief as stop:
        raise _first_stop(run, weights, settings) or stop from None
    return table._far_enough(lambda table: (table, table._lost - _OF_ALL))._vouched_for()


def _cut_table(
    runs: Sequence[Run], weights: Weights, settings: Settings, margin: float
) -> Discrete:
    """With windows that reach `margin` nats, or as much more as it takes to leave a world."""
    while margin <= _LAST_MARGIN:
        tails = Tails.of(runs, margin)
        first, *later = (cut(run, tails.windows) for run in runs)
        row_margin = tails.row_margin if weights is LOGS else math.inf
        try:
            joint = joint_after(first, survey(first), weights, row_margin)
            for run in later:
                joint = joint.after(run)
        except NoBelief:
            if tails.lost(row_margin < math.inf) == -math.inf:
                raise
            margin *= 4
        else:
            steps = len(survey(first).variables) + sum(map(len, runs))
            return Discrete(joint, weights, settings, steps, tails)
    raise Unsuited("the worlds that matter lie too far out in a tail")


def _first_stop(run: Run, weights: Weights, settings: Settings) -> NoBelief | None:
    """Windows hold only values that may last to the end, so each shorter run needs its own."""

    def stop(length: int) -> NoBelief | None:
        try:
            _cut_table([run.part(slice(length))], weights, settings, _FIRST_MARGIN)
        except NoBelief as found:
            return NoBelief(found.cause, int(run.index[length - 1]), found.axiom)
        except Unsuited:
            # Too many values are still possible to list them.
            pass
        return None

    return stop(bisect.bisect_left(range(len(run)), True, 1, key=lambda n: bool(stop(n))))


def _array(values: Sequence[Value]) -> NDArray[Any]:
    items = list(map(to_array, values))
    if len(set(map(type, items))) == 1:
        return np.array(items)
    return np.array([v if isinstance(v, str) else to_float(v) for v in values], object)
