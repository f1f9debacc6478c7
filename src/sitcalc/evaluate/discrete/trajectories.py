"""Probabilities, means and covariances at many times, from the distribution at each.

If each weight is right to a factor of 1 + e, a mean is right to 2 e standard deviations.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from sitcalc.evaluate.block import Estimate, Unsuited, Violation
from sitcalc.evaluate.discrete import smoothing
from sitcalc.evaluate.discrete.columns import Column, column_of, distinct, listed, taken
from sitcalc.evaluate.discrete.forward import Forward, Options
from sitcalc.evaluate.discrete.marginals import (
    BELOW_FLOATS,
    Marginal,
    defined,
    log_error,
    probability_error,
)
from sitcalc.evaluate.discrete.methods import draws_of, most_states, worthwhile
from sitcalc.evaluate.discrete.network import Network
from sitcalc.evaluate.discrete.transitions import States
from sitcalc.evaluate.discrete.truncation import Tails
from sitcalc.evaluate.discrete.weights import EPSILON
from sitcalc.steps.step import START, Run
from sitcalc.terms import Term
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.values import Value, not_a_number, to_float


def probabilities(run: Run, formula: Term, options: Options) -> list[Estimate]:
    """After each step, given those so far. Tiny ones keep their digits."""
    values = np.empty(len(run))

    def show(states: States, rows: Floats, scale: Floats, stops: Integers) -> None:
        truths = _floats(states.values(formula), rows)
        yes, no = (scale * [truths, 1 - truths]) @ rows.T
        values[stops] = yes / (yes + no)

    start = worthwhile(run, options)
    end = smoothing.along(start, run, np.arange(1, len(run) + 1), False, show)
    with np.errstate(divide="ignore"):
        sizes = np.minimum(-np.log(np.minimum(values, 1 - values)), -BELOW_FLOATS)
    shifts = log_error(end.amplification, _steps(run), abs(_log_weight(end)) + sizes)
    errors = probability_error(values, shifts).tolist()
    return [Estimate(v, e, "sum") for v, e in zip(values.tolist(), errors, strict=True)]


class Moments:
    """Of `terms` after each of `stops` steps. Its methods give means, covariances and errors."""

    def __init__(self, terms: Sequence[Term], stops: Integers) -> None:
        self._terms, self._stops = terms, stops
        self._means, self._reach = np.empty((2, len(stops), len(terms)))
        self._covariances = np.empty((len(stops), len(terms), len(terms)))

    def in_passes(
        self, run: Run, smooth: bool, options: Options, tails: Tails | None
    ) -> tuple[Floats, Floats, Floats]:
        """By a pass forwards and, if `smooth`, one back: over states, or else over buckets."""
        if tails:
            run, options = tails.cut(run), options._replace(margin=tails.state_margin)
        try:
            found = self._over_states(worthwhile(run, options), run, smooth)
        except Unsuited:
            if not smooth:
                raise
            try:
                found = self._over_buckets(run)
            except Unsuited:
                start = Forward.before(run, options, most_states(run))
                found = self._over_states(start, run, smooth)
        log_weight, amplification, dropped = found
        lost = math.exp(tails.lost(dropped) - log_weight) if tails else 0.0
        rounding = log_error(amplification, _steps(run) * (1 + smooth), abs(log_weight))
        # What was lost lies far out, though hardly ever as far as this.
        return self._results(rounding + 40 * lost)

    def one_by_one(self, found: Iterable[tuple[Marginal, float]]) -> tuple[Floats, Floats, Floats]:
        """From the marginal at each stop, with its relative error."""
        errors = np.empty((len(self._stops), 1))
        for place, (marginal, error) in enumerate(found):
            self._take_marginal(marginal, place)
            errors[place] = 40 * error
        return self._results(errors)

    def _over_states(self, start: Forward, run: Run, smooth: bool) -> tuple[float, float, int]:
        def show(states: States, rows: Floats, scale: Floats, stops: Integers) -> None:
            self._take([states.values(term) for term in self._terms], rows * scale, stops)

        end = smoothing.along(start, run, self._stops, smooth, show)
        return _log_weight(end), end.amplification, end.dropped

    def _over_buckets(self, run: Run) -> tuple[float, float, int]:
        marginals, log_weight = Network.smoothed(run, self._terms, self._stops.tolist())
        for place, marginal in enumerate(marginals):
            self._take_marginal(marginal, place)
        return log_weight, marginals[0].amplification, sum(len(step.operations) for step in run)

    def _take_marginal(self, marginal: Marginal, place: int) -> None:
        columns = list(map(column_of, zip(*marginal.rows, strict=True)))
        self._take(columns, marginal.weights.shares()[None], np.array([place]))

    def _take(self, columns: Sequence[Column], rows: Floats, stops: Integers) -> None:
        """Each row is in proportion to the probabilities of the worlds of the `columns`."""
        shares = rows / rows.sum(1, keepdims=True)
        values = np.array([_floats(column, rows) for column in columns])
        # About the likeliest world, so that large values lose no digits.
        centres = values[:, shares.argmax(1)].T
        offsets = values - centres[:, :, None]
        weighted = offsets * shares[:, None]
        shifts, products = weighted.sum(2), weighted @ offsets.swapaxes(1, 2)
        self._means[stops], self._reach[stops] = centres + shifts, products.diagonal(0, 1, 2) ** 0.5
        self._covariances[stops] = products - shifts[:, :, None] * shifts[:, None]

    def _results(self, relative: Floats | float) -> tuple[Floats, Floats, Floats]:
        errors = 2 * relative * self._reach + 2 * EPSILON * np.abs(self._means)
        return self._means, self._covariances, errors


def _steps(run: Run) -> int:
    return len(draws_of(run).variables) + len(run)


def _log_weight(end: Forward) -> float:
    return float(end.joint([]).weights.logs()[0])


def _floats(column: Column, rows: Floats) -> Floats:
    """With true as 1. It need have a value only in the worlds where `rows` has weight."""
    count = rows.shape[1]
    if type(column) is np.ndarray:
        return column[:count].astype(float)
    used = np.flatnonzero(rows.any(0))
    (different,), size, which = distinct([taken(column, used)])
    floats = np.zeros(count)
    floats[used] = np.array([_as_number(value) for value in listed(different, size)]).take(which)
    return floats


def _as_number(value: Value) -> float:
    if isinstance(defined(value), str) and value not in ("true", "false"):
        raise Violation(str(not_a_number(value)), START, None)
    return float(value == "true") if isinstance(value, str) else to_float(value)
