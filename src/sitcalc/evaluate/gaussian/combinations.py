"""The terms of a question, over as few linear combinations of the coordinates as they need."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.breaks import Piece, split
from sitcalc.evaluate.gaussian.component import Component
from sitcalc.evaluate.gaussian.forms import CONSTANT, Form, with_forms
from sitcalc.evaluate.gaussian.planes import Planes
from sitcalc.evaluate.gaussian.precise import Frame
from sitcalc.evaluate.gaussian.support import AffineSupport, Vector, echelon
from sitcalc.evaluate.gaussian.tails import LOG_ROOT_TAU, log_mass
from sitcalc.evaluate.gaussian.transitions import Layout
from sitcalc.evaluate.weights import EPSILON
from sitcalc.memo import remembered
from sitcalc.terms import ZERO, Term, apply, const, names_in, number_of, substitute, value_of, var
from sitcalc.terms.arrays import Floats
from sitcalc.terms.names import Auxiliary
from sitcalc.terms.values import Number, Value, holds, to_float


class Span(NamedTuple):
    """A piece in floats, with whether a formula `holds` on it, and whether its condition does."""

    low: float
    high: float
    width: float
    holds: bool = True
    is_given: bool = True

    @staticmethod
    def of(piece: Piece, *truths: bool) -> Span:
        low, high = to_float(piece.low), to_float(piece.high)
        width = to_float(piece.high - piece.low) if math.isfinite(low + high) else math.inf
        return Span(low, high, width, *truths)


def spans(pieces: list[Piece]) -> list[Span]:
    return [Span.of(p, *(holds(value_of(term, {})) for term in p.terms)) for p in pieces]


def on_spans(
    spans: list[Span], mean: Floats, deviation: Floats, shift: Floats | float
) -> tuple[Floats, Floats]:
    """For many normal laws, the probability of the spans that hold, and its error.

    That is at most what lies within `shift` deviations, and that share, of their ends.
    """
    chances, errors = np.zeros((2, len(mean)))
    for span in (span for span in spans if span.holds):
        low, high = (span.low - mean) / deviation, (span.high - mean) / deviation
        logs = map(log_mass, low.tolist(), high.tolist(), (span.width / deviation).tolist())
        chances += np.exp(np.fromiter(logs, float, len(mean))).clip(min=5e-324)
        for end in (abs(low).clip(max=40), abs(high).clip(max=40)):
            reach = (shift + 16 * EPSILON) * (1 + end)
            errors += reach * np.exp(-((end - reach).clip(min=0) ** 2) / 2 - LOG_ROOT_TAU)
    return chances, errors + 4 * EPSILON * chances


class Combinations:
    """`terms` mention only `names`, which stand for the rows of `matrix @ coordinates`.

    Those are independent on the Gaussian's support, by exact arithmetic, so their joint law has a
    density, and a term that cannot vary has become its exact value.
    """

    def __init__(self, terms: Sequence[Term], reals: tuple[str, ...]) -> None:
        def vector(form: Form) -> Vector:
            return tuple([number_of(form.get(name, ZERO), {}) for name in reals])

        forms: list[Form] = []

        def note(form: Form) -> Term:
            forms.append(form)
            return var(Auxiliary("form", len(forms)))

        sketches = with_forms(terms, frozenset(reals), note)
        vectors = [vector(form) for form in forms]
        basis = echelon(vectors)
        self.names: list[str] = [Auxiliary("combination", i) for i in range(len(basis))]
        parts: dict[str, Term] = {
            Auxiliary("form", i): _line([entries[p] for p in basis], self.names)
            + form.get(CONSTANT, ZERO)
            for i, (form, entries) in enumerate(zip(forms, vectors, strict=True), 1)
        }
        self.terms = [substitute(sketch, parts) for sketch in sketches]
        self.rows = list(basis.values())
        floats = [[to_float(entry) for entry in row] for row in self.rows]
        self.matrix = np.array(floats).reshape(len(basis), len(reals))

    @remembered
    def pieces(self) -> list[Piece]:
        """For a single combination: the intervals on which the terms are smooth."""
        return split(self.terms, self.names[0], -np.inf, np.inf)

    @remembered
    def spans(self) -> list[Span]:
        return spans(self.pieces)

    @property
    def is_on_a_line(self) -> bool:
        """Whether it has `spans`."""
        try:
            return len(self.names) == 1 and bool(self.spans)
        except Unsuited:
            return False

    @remembered
    def planes(self) -> Planes:
        """For a formula and its condition: both together, and the condition."""
        formula, given = self.terms
        return Planes([formula & given, given], self.names)


def combinations(component: Component, terms: Sequence[Term]) -> Combinations:
    values, deferred = component.values, [term for _, term in component.layout.deferred]
    names = names_in([*terms, *deferred]) if values else ()
    known = frozenset((name, values[name]) for name in names if name in values)
    return _combinations(tuple(terms), component.layout, known, component.support, component.frame)


@lru_cache(maxsize=256)
def _combinations(
    terms: tuple[Term, ...],
    layout: Layout,
    known: frozenset[tuple[str, Value]],
    support: AffineSupport | None,
    frame: Frame,
) -> Combinations:
    bindings = {name: const(value) for name, value in known}
    if support is not None:
        free = [layout.reals[pivot] for pivot in support.pivots]
        for place, name in enumerate(layout.reals):
            slopes = [way[place] for way in support.directions]
            bindings[name] = _line(slopes, free) + const(support.origin[place])
    deferred = dict(layout.deferred)
    axes = zip(layout.reals, frame, strict=False)
    moved = {name: const(origin) + const(unit) * var(name) for name, (origin, unit) in axes}
    plain = (substitute(substitute(term, deferred), bindings) for term in terms)
    return Combinations([substitute(term, moved) for term in plain], layout.reals)


def _line(slopes: Sequence[Number], names: Sequence[str]) -> Term:
    return apply(
        "+", *(const(slope) * var(name) for slope, name in zip(slopes, names, strict=True))
    )
