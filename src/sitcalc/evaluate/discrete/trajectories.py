"""Probabilities, means and covariances at many times, from the distribution at each.

If each weight is right to a factor of 1 + e, a mean is right to 2 e standard deviations.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np

from sitcalc.evaluate.block import Estimate, Violation
from sitcalc.evaluate.columns import Column, combinations
from sitcalc.evaluate.discrete.forward import Forward, Options
from sitcalc.evaluate.discrete.frames import Frame, column_of
from sitcalc.evaluate.discrete.marginals import (
    BELOW_FLOATS,
    Marginal,
    defined,
    log_error,
    probability_error,
)
from sitcalc.evaluate.discrete.methods import by_quickest, roundings, worthwhile
from sitcalc.evaluate.discrete.network import Network
from sitcalc.evaluate.discrete.smoothing import beliefs
from sitcalc.evaluate.discrete.transitions import States
from sitcalc.evaluate.discrete.truncation import Tails
from sitcalc.evaluate.discrete.weights import EPSILON, Weights, spread
from sitcalc.steps.step import START, Run
from sitcalc.terms import Term, has_calls
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.values import Value, not_a_number, to_float

# Tolerance, in deviations: what was cut off lies far out, though hardly ever as far as this.
_FAR_OUT = 40


def probabilities(run: Run, formula: Term, options: Options) -> list[Estimate]:
    """After each step, given those so far. Tiny ones keep their digits."""
    values, forward = np.empty(len(run)), worthwhile(run, options)
    for states, rows, stops in beliefs(forward, run, np.arange(1, len(run) + 1), False):
        truths, (terms, scales) = _floats_in(states, formula, rows), rows.proportional()
        yes, no = (np.array([truths, 1 - truths]) * scales) @ terms.T
        values[stops] = yes / (yes + no)
    with np.errstate(divide="ignore"):
        sizes = np.minimum(-np.log(np.minimum(values, 1 - values)), -BELOW_FLOATS)
    sizes += abs(forward.joint([]).log_total)
    errors = probability_error(values, log_error(forward.amplification, roundings(run), sizes))
    return [Estimate(v, e, "sum") for v, e in zip(values.tolist(), errors.tolist(), strict=True)]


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

        def over_states(forward: Forward) -> tuple[Marginal, int]:
            for states, rows, stops in beliefs(forward, run, self._stops, smooth):
                self._take([_floats_in(states, term, rows) for term in self._terms], rows, stops)
            return forward.joint([]), forward.dropped

        def over_buckets(_: float) -> tuple[Marginal, int]:
            *marginals, total = Network.smoothed(run, self._terms, self._stops.tolist())
            self._take_marginals(marginals)
            return total, sum(len(step.operations) for step in run)

        if smooth:
            total, dropped = by_quickest(run, options, over_states, over_buckets)
        else:
            total, dropped = over_states(worthwhile(run, options))
        lost = math.exp(tails.lost(dropped) - total.log_total) if tails else 0.0
        steps = roundings(run) * (1 + smooth)
        rounding = log_error(total.amplification, steps, abs(total.log_total))
        return self._results(rounding + _FAR_OUT * lost)

    def one_by_one(self, found: Iterable[tuple[Marginal, float]]) -> tuple[Floats, Floats, Floats]:
        """From the marginal at each stop, with its relative error."""
        marginals, errors = zip(*found, strict=True)
        self._take_marginals(marginals)
        return self._results(_FAR_OUT * np.array(errors)[:, None])

    def _take_marginals(self, marginals: Iterable[Marginal]) -> None:
        for place, (rows, weights, _) in enumerate(marginals):
            values = [_floats(column_of(column), len(rows)) for column in zip(*rows, strict=True)]
            self._take(values, weights[None], np.array([place]))

    def _take(self, columns: Sequence[Floats], rows: Weights, stops: Integers) -> None:
        """Each row is in proportion to the probabilities of the worlds of the `columns`."""
        shares, values = rows.shares(), np.array(columns)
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


def _floats_in(states: States, term: Term, rows: Weights) -> Floats:
    """A term need have a value only in the states where `rows` has weight."""
    if not has_calls(term) and type(column := states.column(term)) is np.ndarray:
        return column[: rows.shape[1]].astype(float)
    floats, used = np.zeros(rows.shape[1]), np.flatnonzero(rows.is_alive.any(0))
    floats[used] = _floats(Frame(states.at(used), used.shape)[term], len(used))
    return floats


def _floats(column: Column, count: int) -> Floats:
    """With true as 1."""
    values, which = combinations([column])
    return spread(np.array([_as_number(value) for (value,) in values]).take(which), (count,))


def _as_number(value: Value) -> float:
    if isinstance(defined(value), str) and value not in ("true", "false"):
        raise Violation(str(not_a_number(value)), START, None)
    return float(value == "true") if isinstance(value, str) else to_float(value)
