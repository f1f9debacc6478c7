"""The mean and the covariance of some terms, in each of a stack of Gaussians.

They are exact for affine terms, and for a formula about one affine term. For others they come from
fixed normal points, whose error nothing bounds, or else from an exact block for each Gaussian.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Component, Moments, Unsuited
from sitcalc.evaluate.gaussian.combinations import Combinations, on_spans
from sitcalc.evaluate.gaussian.component import TIE
from sitcalc.evaluate.gaussian.factors import TINY, is_wide, principal_axes, square_root, to_wide
from sitcalc.evaluate.gaussian.forms import CONSTANT, affine
from sitcalc.evaluate.kalman.equations import ALL_CANCELLED, cancellation
from sitcalc.evaluate.kalman.mixture import Mixture
from sitcalc.evaluate.kalman.model import TAME
from sitcalc.evaluate.kalman.states import Gaussians, pooled, unpacked
from sitcalc.evaluate.resolving import ORDERS
from sitcalc.evaluate.weights import EPSILON
from sitcalc.memo import remembered
from sitcalc.terms import (
    FALSE,
    FORMULAS,
    ONE,
    TRUE,
    ZERO,
    Term,
    const,
    names_in,
    number_of,
    substitute,
)
from sitcalc.terms.arrays import ArrayFunction, Floats
from sitcalc.terms.operators import OPERATORS
from sitcalc.terms.values import Value

# It gives the exact moments of some terms in one component.
Exact = Callable[[Component, Sequence[Term]], Moments]

# Tunings: the points for a term that is not affine, and the Gaussians that get them at once.
_POINTS, _CHUNK = 256, 2048


class Projection:
    """Some terms in the components of one mode, by way of a few affine forms of their `reals`.

    It `is_affine` if the forms are the terms, and `is_closed` if no points are needed.
    """

    def __init__(self, terms: list[Term], reals: tuple[str, ...]) -> None:
        self.terms, self.reals = terms, reals
        (term, *others), varying = terms, frozenset(reals)
        is_half_plane = not others and term.op in ORDERS
        self._at_tie = math.inf if "=" in term.op else -math.inf
        if is_half_plane:
            left, right = term.args
            terms = [left - right if ">" in term.op else right - left]
        forms: list[Any] = [affine(term, varying) for term in terms]
        self.is_closed = None not in forms
        self.is_affine = self.is_closed and not is_half_plane
        if self.is_closed:
            rows = [[number_of(f.get(n, ZERO), {}) for n in (*reals, CONSTANT)] for f in forms]
        else:
            self._combinations = Combinations(self.terms, reals)
            rows = [[*row, ZERO.label] for row in self._combinations.rows]
        self._wide_rows = np.array([list(map(to_wide, row)) for row in rows], object)
        self._wide_rows.shape = len(rows), len(reals) + 1
        self._rows = self._wide_rows.astype(float)

    @remembered
    def picked(self) -> list[int] | None:
        """The coordinate that each term is, if each is one."""
        is_plain = all(term.op == "var" for term in self.terms)
        return [self.reals.index(term.label) for term in self.terms] if is_plain else None

    def forms(self, gaussians: Gaussians) -> Gaussians:
        """They keep no view of the Gaussians, which may be far larger."""
        logs, (_, means, covariances) = gaussians.logs.copy(), gaussians
        if places := self.picked:
            return Gaussians(logs, means[:, places], covariances[:, np.c_[places], places])
        rows, offsets = np.hsplit(self._wide_rows if is_wide(means) else self._rows, [-1])
        return Gaussians(logs, means @ rows.T + offsets.T, rows @ covariances @ rows.T)

    def cancelled(self, gaussians: Gaussians, forms: Gaussians) -> Any:
        """In each Gaussian, the worst factor by which a form's variance is less than its parts'."""
        if self.picked:
            return 0.0
        whole, own = (g.covariances.diagonal(0, 1, 2).astype(float) for g in (gaussians, forms))
        return cancellation(self._rows[:, :-1], whole, own).max(axis=1, initial=0.0)

    def moments(self, forms: Gaussians) -> Gaussians:
        logs, means, covariances = forms = forms.rounded()
        if self.is_affine:
            return forms
        if self.is_closed:
            distances = np.nan_to_num(means / np.sqrt(abs(covariances[:, 0])), nan=self._at_tie)
            chances = OPERATORS["ndtr"].numpy(distances)
            return _of_formula(logs, chances)
        if self._is_on_a_line:
            return self._on_spans(forms)[0]
        chunks = (forms.take(slice(i, i + _CHUNK)) for i in range(0, len(means), _CHUNK))
        return Gaussians(
            logs, *map(np.concatenate, zip(*map(self._by_points, chunks), strict=True))
        )

    def exactly(self, forms: Gaussians, cancelled: Any, exact: Exact) -> tuple[Gaussians, float]:
        """The moments, and the error that they have beyond that of the forms."""
        logs, *pairs = forms = forms.rounded()
        if self.is_affine:
            return forms, 0.0
        # Only a copy of a value, which rounds as that does, is known to be equal to it.
        is_lost, spreads = cancelled > ALL_CANCELLED / 2, forms.covariances.diagonal(0, 1, 2)
        is_copy = self.is_closed & is_lost & ~forms.means.any(axis=1) & ~spreads.any(axis=1)
        if ((is_lost | (spreads < TINY**2 / EPSILON).any(axis=1)) & ~is_copy).any():
            raise Unsuited(TIE)
        if self.is_closed:
            return self.moments(forms), 0.0
        if self._is_on_a_line:
            return self._on_spans(forms)
        if not principal_axes(forms.covariances)[1].min(initial=1.0) > 1 / TAME:
            raise Unsuited("the values in the question are too nearly dependent for floats")
        names, terms = tuple(self._combinations.names), self._combinations.terms
        components = (Component(names, {}, 0.0, *pair) for pair in zip(*pairs, strict=True))
        means, covariances, errors, _ = zip(*(exact(own, terms) for own in components), strict=True)
        error = max(errors) + EPSILON * float(forms.distances().max())
        return Gaussians(logs, np.array(means), np.array(covariances)), error

    @property
    def _is_on_a_line(self) -> bool:
        return (
            len(self.terms) == 1
            and self.terms[0].op in FORMULAS
            and self._combinations.is_on_a_line
        )

    def _on_spans(self, forms: Gaussians) -> tuple[Gaussians, float]:
        means, deviations = forms.means[:, 0], np.sqrt(abs(forms.covariances[:, 0, 0])) + TINY
        spans, shifts = self._combinations.spans, EPSILON * forms.distances()
        chances, errors = on_spans(spans, means, deviations, shifts)
        return _of_formula(forms.logs, chances[:, None]), float(errors.max())

    def _by_points(self, forms: Gaussians) -> tuple[Floats, Floats]:
        check_deadline()
        names = self._combinations.names
        points = forms.means[:, :, None] + square_root(forms.covariances) @ _normal_points(
            len(names)
        )
        values = self._function(dict(zip(names, points.swapaxes(0, 1), strict=True)))
        table = np.stack([np.broadcast_to(v, (len(points), _POINTS)) for v in values], axis=1)
        means = table.mean(axis=2, dtype=float)
        gaps = table.astype(float) - means[:, :, None]
        return means, gaps @ gaps.mT / _POINTS

    @remembered
    def _function(self) -> ArrayFunction:
        return ArrayFunction(self._combinations.terms)


def mixed(marginals: Sequence[Projection], mixture: Mixture) -> tuple[Floats, Floats]:
    """The mean and the covariance in a mixture, from the marginal of each component."""
    parts = [
        marginal.moments(marginal.forms(unpacked([state], len(mode.reals))))
        for marginal, mode, state in zip(marginals, mixture.modes, mixture.states, strict=True)
        if not mode.order
    ]
    return pooled(Gaussians.joined(parts)).take(0)[1:]


@lru_cache(maxsize=256)
def marginal_of(
    terms: tuple[Term, ...], reals: tuple[str, ...], values: tuple[tuple[str, Value], ...]
) -> Projection:
    # A value from the past is not there until its time, and nothing is asked before that.
    exact = dict.fromkeys(names_in(terms).difference(reals), ZERO)
    exact |= {name: const(value) for name, value in values}
    known = [substitute(term, exact) for term in terms]
    return Projection([{TRUE: ONE, FALSE: ZERO}.get(term, term) for term in known], reals)


def _of_formula(logs: Floats, chances: Floats) -> Gaussians:
    return Gaussians(logs, chances, (chances * (1 - chances))[:, None])


@lru_cache(maxsize=16)
def _normal_points(size: int) -> Floats:
    """Fixed points in opposite pairs, whose covariance is exactly the identity."""
    half: Any = np.random.default_rng(size).standard_normal((size, _POINTS // 2))
    if size < _POINTS // 2:
        half = np.linalg.solve(np.linalg.cholesky(half @ half.T / half.shape[1]), half)
    return np.hstack([half, -half], dtype=float)
