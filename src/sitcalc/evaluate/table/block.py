"""The questions that a table answers, from the joint values of their terms."""

from __future__ import annotations

import bisect
import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from sitcalc.evaluate.arrays import Floats, to_array
from sitcalc.evaluate.block import (
    AIM,
    Block,
    Estimate,
    ImpossibleCondition,
    NoBelief,
    Settings,
    Unsuited,
)
from sitcalc.evaluate.steps import START, Run
from sitcalc.evaluate.table.chain import Chain
from sitcalc.evaluate.table.kernels import Row
from sitcalc.evaluate.table.methods import Joint, joint_after, survey
from sitcalc.evaluate.table.scalars import as_number, in_order
from sitcalc.evaluate.table.tails import Tails, cut
from sitcalc.evaluate.table.weights import (
    GRADED_LOGS,
    GRADED_RATIONALS,
    LOGS,
    RATIONALS,
    Weights,
)
from sitcalc.memo import remembered
from sitcalc.terms import TRUE, Term
from sitcalc.values import Value, holds, to_float

Answer = TypeVar("Answer")

_ROUNDING = 4 * sys.float_info.epsilon
_MOST_MAGNITUDE = 10_000

# In nats: how far a first window reaches, and how far the widest does.
_FIRST_MARGIN, _LAST_MARGIN = 32.0, 2.0**24
# The logs of the shares that may be lost: of all weight, of a formula's own, and of no account.
_OF_ALL, _OF_OWN, _BELOW_FLOATS = math.log(1e-12), math.log(1e-7), -750.0


class Rounding(NamedTuple):
    """How many `steps` have rounded, and the `magnitude` of their numbers, taken as floats."""

    steps: int = 0
    magnitude: float = 0.0

    def after(self, run: Run) -> Rounding:
        is_long = len(run.numerals.items) > 1000
        more = math.inf if is_long else sum(map(abs, run.numerals.floats.tolist()))
        return Rounding(self.steps + len(run), min(self.magnitude + more, _MOST_MAGNITUDE))

    def of(self, log: float) -> float:
        """The error of a log-weight. Each step rounds it by about as much as it moves it."""
        return _ROUNDING * (8 + self.steps + self.magnitude + abs(log))


@dataclass(frozen=True)
class Table(Block):
    """The `joint` weights, in one arithmetic. There are `tails` if some draw had to be cut."""

    joint: Joint
    weights: Weights
    settings: Settings
    rounding: Rounding
    tails: Tails | None = None

    @classmethod
    def of(cls, run: Run, settings: Settings) -> Table:
        found = survey(run)
        weights = GRADED_LOGS if found.is_graded else LOGS
        if not found.has_wide_draws:
            joint = joint_after(run, found, weights)
            return Table(joint, weights, settings, Rounding(len(found.variables)).after(run))
        try:
            table = _cut_table([run], weights, settings, _FIRST_MARGIN)
        except NoBelief as stop:
            raise _first_stop(run, weights, settings) or stop from None
        return table._far_enough(lambda table: (table, table._lost - _OF_ALL))._vouched_for()

    def after(self, run: Run) -> Table:
        found = survey(run)
        if (found.is_graded and self.weights is LOGS) or (found.has_wide_draws and not self.tails):
            raise Unsuited("this table was made for simpler steps")
        if isinstance(self.joint, Chain) and len(run) and run.index[0] == START:
            raise Unsuited("with more fluents, one table may no longer be the best method")
        rounding = self.rounding.after(run)
        if not self.tails:
            return Table(self.joint.after(run), self.weights, self.settings, rounding)
        tails = self.tails.after(run)
        try:
            joint = self.joint.after(cut(run, tails.windows))
        except NoBelief:
            raise Unsuited("the worlds that are left may lie outside the windows") from None
        return replace(self, joint=joint, rounding=rounding, tails=tails)._vouched_for()

    def log_weight(self) -> Estimate:
        log = self._log_total
        return Estimate(log, self.rounding.of(log) + math.exp(self._lost), "sum")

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
    def _log_total(self) -> float:
        return self.joint.log_total()

    @remembered
    def _lost(self) -> float:
        """A bound on the log of the weight outside the windows, over that inside."""
        return self.tails.lost(self.joint.dropped) - self._log_total if self.tails else -math.inf

    def _odds(self, formula: Term, given: Term) -> tuple[float, float]:
        """The log-probabilities that `given` holds with the formula, and without it."""
        rows, weights = self.joint.joint([given & formula, given])
        sums = dict.fromkeys([(True, True), (False, True), (False, False)], -math.inf)
        for row, log in zip(rows, self.weights.leading(weights).tolist(), strict=True):
            case = holds(row[0]), holds(row[1])
            sums[case] = LOGS.plus(sums[case], log)
        yes, no, rest = sums.values()
        total = LOGS.plus(LOGS.plus(yes, no), rest)
        return yes - total, no - total

    def _probability(self, formula: Term, given: Term) -> tuple[Estimate | None, float]:
        """With it comes the number of nats by which the lost weight is too much for it."""
        yes, no = self._odds(formula, given)
        total, lost = LOGS.plus(yes, no), self._lost
        if total == -math.inf:
            if lost == -math.inf:
                raise ImpossibleCondition
            return None, 1.0
        odds = math.exp(-abs(yes - no))
        value = 1 / (1 + odds) if yes >= no else odds / (1 + odds)
        shift = self.rounding.of(abs(self.joint.scale) - max(min(yes, no), total + _BELOW_FLOATS))
        error = value * ((1 - value) * math.expm1(min(shift, 700)) + _ROUNDING)
        error += math.exp(min(lost - total, 0))
        allowed = min(total + _OF_ALL, max(yes + _OF_OWN, total + _BELOW_FLOATS))
        return Estimate(value, min(error, 1), "sum"), lost - allowed

    def _masses(self, terms: Sequence[Term]) -> tuple[list[Row], Floats]:
        rows, weights = self.joint.joint(terms)
        logs = self.weights.leading(weights)
        places = np.flatnonzero(logs > -math.inf)
        masses = np.exp(logs[places] - logs.max())
        return [rows[place] for place in places.tolist()], masses / masses.sum()

    def _far_enough(self, attempt: Callable[[Table], tuple[Answer, float]]) -> Answer:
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

    def _wider(self, nats: float) -> Table:
        assert self.tails
        margin = 2 * self.tails.margin
        while margin < min(self.tails.margin + nats, 64 * self.tails.margin):
            margin *= 2
        return _cut_table(self.tails.runs, self.weights, self.settings, margin)

    def _vouched_for(self) -> Table:
        if self._lost > math.log(min(self.settings.tolerance or AIM, AIM) / 2):
            raise Unsuited("too much weight may lie outside the values that a table can hold")
        return self


def exact_probability(run: Run, formula: Term) -> mpq:
    """Raises `Unsuited` if a weight is irrational, or if the values are too many to list."""
    found = survey(run)
    weights = GRADED_RATIONALS if found.is_graded else RATIONALS
    rows, masses = joint_after(run, found, weights).joint([formula])
    masses = weights.leading(masses)
    return sum(masses[[holds(value) for (value,) in rows]], mpq(0)) / sum(masses)


def _cut_table(runs: Sequence[Run], weights: Weights, settings: Settings, margin: float) -> Table:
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
            rounding = reduce(Rounding.after, runs, Rounding(len(survey(first).variables)))
            return Table(joint, weights, settings, rounding, tails)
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
