"""Means and covariances of some terms at every point of a history, filtered or smoothed.

Those of a mixture are the weighted means of its components' own, plus the spread between them. In
a component they are exact for affine terms and for one half-plane. For other terms they come from
fixed normal points, unless the theory is linear and an exact block is given. The error of a linear
theory is rounding, which grows with the size of the values and with what an update cancels.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, groupby
from typing import Any

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Block, Component, Moments, Unsuited
from sitcalc.evaluate.forms import is_affine, linear
from sitcalc.evaluate.kalman.lattice import Lattice
from sitcalc.evaluate.kalman.mixture import Mixture, advanced, exactly
from sitcalc.evaluate.kalman.model import TAME, packed, unpacked
from sitcalc.evaluate.kalman.reduction import merged
from sitcalc.evaluate.kalman.smoother import Messages, iterated, smoothed
from sitcalc.memo import remembered
from sitcalc.steps.step import Run
from sitcalc.terms import (
    FALSE,
    FORMULAS,
    ONE,
    TRUE,
    ZERO,
    Term,
    apply,
    const,
    names_in,
    number_of,
    substitute,
)
from sitcalc.terms.arrays import ArrayFunction, Floats, Integers
from sitcalc.terms.operators import OPERATORS
from sitcalc.terms.values import Value, to_float

Exact = Callable[[list[Component]], Block]

# Tunings: the path is settled to this many deviations, in at most this many rounds.
_PRECISION, _ROUNDS = 0.02, 10
# Tunings: the points for a term that is not affine, and the components taken at once.
_POINTS, _CHUNK = 256, 2048
# Tuning: the numbers of the states that are taken at once.
_NUMBERS = 2**17
# Tolerance: the weight of the modes that smoothing leaves out.
_LEFT_OUT = 1e-5


def moments_along(
    run: Run, terms: Sequence[Term], stops: Integers, smooth: bool, exact: Exact | None = None
) -> Moments:
    """With `exact`, which makes a block of components, a theory that is not linear is refused."""
    start = Mixture()
    lattice = Lattice(start.modes, start.states)
    mixture = advanced(start, run, lattice, demand=exactly if exact else None)
    widths = np.diff(lattice.nodes)
    is_forked = smooth and not lattice.is_chain
    if exact and smooth and (np.diff(widths[1:]) > 0).any():
        raise Unsuited("discrete modes switch along the way")
    sums = _Sums(lattice, tuple(terms), exact)
    with np.errstate(all="ignore"):
        if smooth:
            parts = iterated(lattice, sums.smoothed, _PRECISION, _ROUNDS)
        else:
            parts = list(sums.filtered())
    means, covariances = (np.concatenate(tables)[stops - 1] for tables in zip(*parts, strict=True))
    if not np.isfinite(covariances).all():
        raise Unsuited("a value is out of the range of floats")
    if exact is None:
        return Moments(means, covariances, math.inf, "linearized")
    deviations = np.sqrt(abs(covariances.diagonal(0, 1, 2)))
    rounding = 16 * sys.float_info.epsilon
    shift = rounding * (math.sqrt(len(run)) * sums.farthest + max(mixture.cancelled, TAME))
    errors = (shift + _LEFT_OUT * is_forked + sums.error) * (deviations + sums.error)
    if not shift < 1e-3:
        raise Unsuited("rounding has taken too many digits")
    return Moments(means, covariances, errors + sums.error + rounding * abs(means), "closed-form")


class _Sums:
    """`farthest` is the most deviations that a mean has been from 0, and `error` that of blocks."""

    def __init__(self, lattice: Lattice, terms: tuple[Term, ...], exact: Exact | None) -> None:
        self._lattice, self._terms, self._exact = lattice, terms, exact
        self._names = names_in(terms)
        self.farthest = self.error = 0.0

    def filtered(self) -> Iterator[tuple[Floats, Floats]]:
        lattice = self._lattice
        for block in lattice.blocks():
            lattice.recall(block)
            yield self._of_block(block, None)
            lattice.release(block)

    def smoothed(self, messages: Messages) -> tuple[Floats, Floats]:
        return self._of_block(messages.block, messages.of_node)

    def _of_block(self, block: range, messages: dict[int, Any] | None) -> tuple[Floats, Floats]:
        """The moments after each step of a block."""
        lattice = self._lattice
        firsts = np.array(lattice.nodes[block.start + 1 : block.stop + 2])
        parts = []
        for (reals, values), nodes in self._alike(range(firsts[0], firsts[-1]), messages).items():
            marginal, step = (
                marginal_of(self._terms, reals, values),
                _NUMBERS // (len(reals) + 1) ** 2,
            )
            for some in (
                nodes[start : start + step + 1] for start in range(0, len(nodes), step + 1)
            ):
                check_deadline()
                own = list(chain.from_iterable(map(messages.__getitem__, some))) if messages else []
                if messages and len(own) > len(some):
                    some = [node for node in some for _ in messages[node]]
                states = list(map(lattice.states.__getitem__, some))
                logs, *gaussians = (
                    smoothed(states, own, len(reals)) if own else unpacked(states, len(reals))
                )
                parts.append((np.array(some), logs, *self._of_terms(marginal, *gaussians)))
        places, logs, means, covariances = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(places, kind="stable")
        logs, means, covariances = logs[order], means[order], covariances[order]
        if len(logs) == len(block):
            return means, covariances
        bounds = np.searchsorted(places[order], firsts)
        starts, sizes = bounds[:-1], np.diff(bounds)
        shares = np.exp(logs - np.repeat(np.maximum.reduceat(logs, starts), sizes))
        shares /= np.repeat(np.add.reduceat(shares, starts), sizes)
        mixed = np.add.reduceat(shares[:, None] * means, starts)
        gaps = means - np.repeat(mixed, sizes, axis=0)
        covariances += gaps[:, :, None] * gaps[:, None]
        return mixed, np.add.reduceat(shares[:, None, None] * covariances, starts)

    def _alike(self, nodes: range, messages: dict[int, Any] | None) -> dict[Any, list[int]]:
        """The nodes that have weight, by their reals and by the exact values that are asked of."""
        groups: dict[Any, list[int]] = {}
        start = nodes.start
        for mode, same in groupby(self._lattice.modes[start : nodes.stop]):
            own = range(start, start := start + len(list(same)))
            values = tuple(item for item in mode.values if item[0] in self._names)
            if messages is not None or not mode.order:
                live = own if messages is None else filter(messages.__contains__, own)
                groups.setdefault((mode.reals, values), []).extend(live)
        return groups

    def _of_terms(self, marginal: Marginal, means: Floats, covariances: Floats) -> Any:
        if self._exact is None:
            return marginal.moments(means, covariances)
        deviations = np.sqrt(covariances.diagonal(0, 1, 2))
        ratios = abs(means[deviations > 0]) / deviations[deviations > 0]
        self.farthest = max(self.farthest, ratios.max(initial=0.0))
        if marginal.is_closed:
            return marginal.moments(means, covariances)
        pairs = zip(means, covariances, strict=True)
        blocks = (self._exact([Component(marginal.reals, {}, 0.0, *pair)]) for pair in pairs)
        found = [self._by_block(block, marginal.terms) for block in blocks]
        return tuple(map(np.array, zip(*found, strict=True)))

    def _by_block(self, block: Block, terms: list[Term]) -> tuple[list[float], list[list[float]]]:
        check_deadline()
        if len(terms) == 1 and terms[0].op in FORMULAS:
            chance, error, _ = block.probability(terms[0])
            self.error = max(self.error, error)
            return [chance], [[chance * (1 - chance)]]
        numbers = [apply("if", term, ONE, ZERO) if term.op in FORMULAS else term for term in terms]
        means = list(map(block.expectation, numbers))
        gaps = [number - const(mean) for number, mean in zip(numbers, means, strict=True)]
        self.error = max(self.error, 1e-10)
        return means, [[block.expectation(a * b) for a in gaps] for b in gaps]


class Marginal:
    """Some terms in the components of one mode. It `is_closed` if no points are needed."""

    def __init__(self, terms: list[Term], reals: tuple[str, ...]) -> None:
        self.terms, self.reals = terms, reals
        (term, *others), self._sign = terms, 0
        if not others and term.op in ("<", "=<", ">", ">="):
            terms, self._sign = [term.args[0] - term.args[1]], 1 if ">" in term.op else -1
        forms = [linear(term, frozenset(reals)) for term in terms]
        self.is_closed = all(map(is_affine, forms))
        self._rows = np.zeros((len(terms), len(reals)))
        self._offsets = np.zeros(len(terms))
        for place, form in enumerate(forms if self.is_closed else ()):
            for part, scale in form.items():
                table = self._offsets if part is ONE else self._rows[:, reals.index(part.label)]
                table[place] = to_float(number_of(scale, {}))

    def moments(self, means: Floats, covariances: Floats) -> tuple[Floats, Floats]:
        """For a stack of Gaussians."""
        if not self.is_closed:
            chunks = range(0, len(means), _CHUNK)
            parts = (
                self._by_points(means[i : i + _CHUNK], covariances[i : i + _CHUNK]) for i in chunks
            )
            own, joint = map(np.concatenate, zip(*parts, strict=True))
            return own, joint
        own = means @ self._rows.T + self._offsets
        if self._picked is None:
            joint = self._rows @ covariances @ self._rows.T
        else:
            joint = covariances[:, self._picked[:, None], self._picked]
        if not self._sign:
            return own, joint
        distances = np.nan_to_num(self._sign * own / np.sqrt(abs(joint[:, 0])))
        chances = OPERATORS["ndtr"].numpy(distances)
        return chances, (chances * (1 - chances))[:, None]

    @remembered
    def picked(self) -> list[int] | None:
        """The coordinate that each term is, if each is one."""
        is_plain = all(term.op == "var" for term in self.terms)
        return [self.reals.index(term.label) for term in self.terms] if is_plain else None

    @remembered
    def _picked(self) -> Integers | None:
        return None if self.picked is None else np.array(self.picked)

    def _by_points(self, means: Floats, covariances: Floats) -> tuple[Floats, Floats]:
        names = sorted(names_in(self.terms))
        places = np.array(list(map(self.reals.index, names)))
        variances, axes = np.linalg.eigh(covariances[:, places[:, None], places])
        roots = axes * np.sqrt(variances.clip(min=0))[:, None]
        points = means[:, places, None] + roots @ _normal_points(len(names))
        values = self._function(dict(zip(names, points.swapaxes(0, 1), strict=True)))
        table = np.stack(np.broadcast_arrays(points[:, 0], *values)[1:], axis=1).astype(float)
        own = table.mean(axis=2)
        table -= own[:, :, None]
        return own, table @ table.mT / _POINTS

    @remembered
    def _function(self) -> ArrayFunction:
        return ArrayFunction(self.terms)


def mixed(marginals: Sequence[Marginal], mixture: Mixture) -> tuple[Floats, Floats]:
    """The mean and the covariance in a mixture, from the marginal of each component."""
    states = []
    for marginal, mode, state in zip(marginals, mixture.modes, mixture.states, strict=True):
        if not mode.order:
            log, *gaussian = unpacked([state], len(mode.reals))
            mean, covariance = marginal.moments(*gaussian)
            states.append(packed(log[0], mean[0], covariance[0]))
    return unpacked(merged(states, count := len(marginals[0].terms)), count)[1:]


@lru_cache(maxsize=256)
def marginal_of(
    terms: tuple[Term, ...], reals: tuple[str, ...], values: tuple[tuple[str, Value], ...]
) -> Marginal:
    # A value from the past is not there until its time, and nothing is asked before that.
    exact = dict.fromkeys(names_in(terms).difference(reals), ZERO) | {
        n: const(v) for n, v in values
    }
    known = [substitute(term, exact) for term in terms]
    return Marginal([{TRUE: ONE, FALSE: ZERO}.get(term, term) for term in known], reals)


@lru_cache(maxsize=16)
def _normal_points(size: int) -> Floats:
    """Fixed points in opposite pairs, whose covariance is exactly the identity."""
    half = np.random.default_rng(size).standard_normal((size, _POINTS // 2))
    if size >= _POINTS // 2:
        return np.hstack([half, -half])
    white = np.linalg.solve(np.linalg.cholesky(half @ half.T / half.shape[1]), half)
    return np.hstack([white, -white], dtype=float)
