"""Updates by a test or by any likelihood of one value u, by matching moments.

If u ~ N(m, v) is weighed by f(u), the new Gaussian is given the mean and the variance of that
product (assumed density filtering: Maybeck, Stochastic Models, Estimation and Control, chapter 12).
The error is that the product is not normal. It is worst where it has several peaks, and where a
heavy-tailed sensor is far from m: each such reading is taken for an outlier, however many agree.
So the places that fit it are given as `fits`, for components of their own.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.cases import Likelihood
from sitcalc.evaluate.forms import varies
from sitcalc.evaluate.gaussian.tails import log_tail
from sitcalc.evaluate.kalman.bounds import Interval, range_of
from sitcalc.evaluate.kalman.equations import Update
from sitcalc.steps.logarithms import logarithm
from sitcalc.terms import ZERO, Term, apply, postorder, replace, var
from sitcalc.terms.arrays import ArrayFunction, Floats
from sitcalc.terms.names import Auxiliary

IMPOSSIBLE = Update(-math.inf, 0.0, 0.0)
_ARGUMENT = var(Auxiliary("argument"))

# Tunings: the grid in deviations of u, and its further points round the value that was seen.
_GRID = np.sinh(np.linspace(-3.1, 3.1, 193)) * 3.4
_NEAR = np.sinh(np.linspace(-14, 14, 57)) * 1e-6
# Tunings: how often the grid may close in on a narrow product, until so many points carry it.
_ZOOMS, _RESOLVED = 4, 12
# Limit: beyond this many deviations a side of a test has no weight in floats.
_FARTHEST = 37.0
# Tunings: a place fits if its likelihood is this many nats over the evidence; the most of them.
_BETTER, _MOST_FITS = 5.0, 4
# Tuning: a peak counts if it has this share of the weight.
_PEAK = 1e-6


class Weighing(NamedTuple):
    """A likelihood as a function of the one real term `argument`, and of the exact `names`.

    The Gaussian may reach beyond the `ends` of the argument, where the function means nothing.
    """

    argument: Term
    ends: Interval
    seen: Term
    function: ArrayFunction
    names: tuple[str, ...]

    @staticmethod
    def of(factor: Likelihood, varying: frozenset[str]) -> Weighing | None:
        """By the smallest subterm through which alone the likelihood depends on reals.

        A distance serves better than its square. If there is no such term, the likelihood is only
        taken at the point of linearisation, or left out if it has branches.
        """
        whole = factor.weight or apply("exp", factor.log)
        reals, nodes = whole.names & varying, postorder([whole])
        for node in (node for node in nodes[:-1] if reals <= node.names):
            node = apply("sqrt", node) if apply("sqrt", node) in nodes else node
            weight = replace(whole, {node: _ARGUMENT})
            if not varies(weight, varying) and not has_choices(node):
                log = logarithm(weight)
                names = tuple(log.names - _ARGUMENT.names)
                return Weighing(
                    node, range_of(node), factor.seen or ZERO, ArrayFunction([log]), names
                )
        return None

    def log(self, known: Mapping[str, Any], arguments: Floats) -> Floats:
        return self.function({**known, _ARGUMENT.label: arguments.clip(*self.ends)})[0]


def has_choices(term: Term) -> bool:
    return any(node.op in ("if", "case", "call") for node in postorder([term]))


def negative(mean: float, variance: float) -> Update:
    """The update by u < 0."""
    deviation = math.sqrt(variance)
    if abs(mean) >= _FARTHEST * deviation:
        return Update(0.0, 0.0, 0.0) if mean <= 0 else IMPOSSIBLE
    distance = mean / deviation
    log = log_tail(distance)
    hazard = math.exp(-distance * distance / 2 - log) / math.sqrt(math.tau)
    return Update(log, -hazard / deviation, hazard * (hazard - distance) / variance)


def weighed(
    log_likelihood: Callable[[Floats], Floats], seen: float | None, mean: float, variance: float
) -> Update:
    """The update by any likelihood. If it is narrow, it is taken to be near `seen`."""
    deviation = math.sqrt(variance)
    if deviation <= 1e-14 * abs(mean):
        log = float(np.ravel(log_likelihood(np.array([mean])))[0])
        return Update(log, 0.0, 0.0) if log > -math.inf else IMPOSSIBLE
    nodes = _GRID if seen is None else np.union1d(_GRID, (seen - mean) / deviation + _NEAR)
    fits: tuple[tuple[float, float], ...] | None = None
    rest = 1.0
    for _ in range(_ZOOMS):
        logs = np.nan_to_num(log_likelihood(mean + deviation * nodes), nan=-np.inf, neginf=-np.inf)
        likelihoods, logs = logs, logs - nodes * nodes / 2
        if (top := logs.max()) == -math.inf:
            return IMPOSSIBLE
        masses = np.exp(logs - top) * np.gradient(nodes)
        total = masses.sum()
        if fits is None:
            evidence = top + math.log(total / math.sqrt(math.tau))
            found = _fits(nodes, likelihoods, masses / total, evidence)
            fits = tuple((mean + deviation * fit.at, deviation * fit.width) for fit in found)
            rest = max(1 - sum(fit.share for fit in found), _PEAK)
        if total * total > _RESOLVED * (masses @ masses):
            break
        heavy = np.flatnonzero(masses > 1e-6 * total)
        ends = nodes[max(heavy[0] - 1, 0)], nodes[min(heavy[-1] + 1, len(nodes) - 1)]
        coarse, nodes = nodes, np.union1d(nodes, np.linspace(*ends, len(_GRID)))
    else:
        nodes = coarse
    shift = masses @ nodes / total
    spread = masses @ (nodes - shift) ** 2 / total
    log = top + math.log(rest * total / math.sqrt(math.tau))
    return Update(float(log), float(shift / deviation), float((1 - spread) / variance), fits or ())


class _Fit(NamedTuple):
    at: float
    width: float
    share: float


def _fits(nodes: Floats, logs: Floats, shares: Floats, evidence: float) -> list[_Fit]:
    """The peaks if there are several, or the nearest places that fit far better yet lack weight."""

    def above(level: float) -> Iterator[_Fit]:
        edges = np.flatnonzero(np.diff(logs > level, prepend=False, append=False))
        for first, end in edges.reshape(-1, 2).tolist():
            low, high = nodes[max(first - 1, 0)], nodes[min(end, len(nodes) - 1)]
            width = min((high - low) / 2, 4.0)
            peak = nodes[first + logs[first:end].argmax()]
            ends = (low, low + 2 * width) if low > 0 else (high - 2 * width, high)
            at = min(max(peak, ends[0]), ends[1])
            yield _Fit(float(at), float(width), shares[first:end].sum())

    found = [fit for fit in above(evidence) if fit.share > _PEAK]
    if len(found) < 2:
        found = []
        if (best := logs.max()) > evidence + _BETTER:
            level = min(best - 2, (best + evidence + _BETTER) / 2)
            found = [fit for fit in above(level) if fit.share < 0.1]
    return sorted(found, key=lambda fit: abs(fit.at))[:_MOST_FITS]
