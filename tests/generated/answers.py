"""Puts every kind of question about a generated case, and holds each answer against the truth."""

import pickle
from typing import NamedTuple

import numpy as np


class Check(NamedTuple):
    """`miss` is the distance from the truth beyond the grid's own doubt, in the plain unit."""

    method: str
    value: float
    truth: float
    error: float
    miss: float

    @property
    def is_covered(self):
        return self.miss <= self.error

    @property
    def is_gross(self):
        return self.miss > 3 * self.error + 0.01


def worst(case, truth_of, values, errors, method):
    """The row that is farthest outside its error."""
    truths = np.array([np.atleast_1d(truth_of(truth)) for truth in case.truths])
    values, errors = np.broadcast_arrays(np.array(values, float, ndmin=1), np.array(errors, float))
    misses = abs(values - truths[0]) - 2 * np.ptp(truths, axis=0).max() - case.slack
    row = np.argmax(misses - errors)
    return Check(method, *(float(column[row]) for column in (values, truths[0], errors, misses)))


def estimate(case, truth_of, found):
    return worst(case, truth_of, found, found.error, found.method)


def means(case, truth_of, values, found):
    plain = (np.array(values) - float(case.origin)) / float(case.unit)
    return worst(case, truth_of, plain, found.error / float(case.unit), found.method)


def bel(case, theory, **options):
    found = theory.bel(case.formula, case.history, **options)
    return estimate(case, lambda truth: truth.above(case.threshold)[-1], found)


def fault(case, theory, **options):
    found = theory.bel("broken", case.history, **options)
    return estimate(case, lambda truth: truth.broken()[-1], found)


def log_evidence(case, theory, **options):
    found = theory.log_evidence(case.history, **options)
    return estimate(case, lambda truth: truth.log_evidence, found)


def posterior(case, theory, **options):
    found = theory.posterior("x", case.history, **options)
    return means(case, lambda truth: truth.mean()[-1], found.mean, found)


def trace(case, theory, smooth=False, **options):
    found = theory.trace(case.formula, case.history, smooth=smooth, **options)
    errors, method = [belief.error for belief in found], found[-1].method
    return worst(case, lambda truth: truth.above(case.threshold, smooth), found, errors, method)


def smoothed_trace(case, theory, **options):
    return trace(case, theory, smooth=True, **options)


def trajectory(case, theory, smooth=False, **options):
    found = theory.trajectory("x", case.history, smooth=smooth, **options)
    return means(case, lambda truth: truth.mean(smooth), found.mean[:, 0], found)


def smoothed_trajectory(case, theory, **options):
    return trajectory(case, theory, smooth=True, **options)


def tracker(case, theory, **options):
    """It is asked after each action, and goes on as a copy and then as a pickle."""
    live, found = theory.track(**options), []
    for done, action in enumerate(case.history):
        if done in (2, 4):
            live = live.copy() if done == 2 else pickle.loads(pickle.dumps(live))
        found.append(live.do(action).bel(case.formula))
    errors, method = [belief.error for belief in found], found[-1].method
    return worst(case, lambda truth: truth.above(case.threshold)[1:], found, errors, method)


def tracked_mean(case, theory, **options):
    live = theory.track(**options)
    found = [live.do(action).posterior("x") for action in case.history]
    plain = (np.array([own.mean for own in found]) - float(case.origin)) / float(case.unit)
    errors = [own.error / float(case.unit) for own in found]
    return worst(case, lambda truth: truth.mean()[1:], plain, errors, found[-1].method)


QUESTIONS = [
    bel,
    fault,
    log_evidence,
    posterior,
    trace,
    smoothed_trace,
    trajectory,
    smoothed_trajectory,
    tracker,
    tracked_mean,
]
