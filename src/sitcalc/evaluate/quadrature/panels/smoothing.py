"""Forward filtering, backward smoothing (Kitagawa, 1987), on the filter's own panels.

    p(x | all) = ∫ p(y | all) p(x | y, so far) dy,   p(x | y, so far) ∝ p(y | x) p(x | so far)

The smoothed belief in a real is a quadrature rule: points, and masses on them. A likelihood leaves
the rule as it is, an exact move maps its points, and a noisy move spreads each mass over the nodes
of the density before it.

The error is the filter's, which holds for whole paths, and that of the rules. A twin of each rule
has lost its highest degrees on every panel, and how far the two means differ stands for the latter.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq
from numpy.polynomial import legendre

from sitcalc import progress
from sitcalc.deadline import check_deadline
from sitcalc.evaluate.quadrature.densities.density import Density
from sitcalc.evaluate.quadrature.densities.mesh import Precision, in_parts, nodes
from sitcalc.evaluate.quadrature.densities.moves import Move
from sitcalc.evaluate.quadrature.densities.origins import OnArrays, World, X
from sitcalc.evaluate.quadrature.densities.prediction import Prediction, predicted
from sitcalc.evaluate.quadrature.panels.filter import Filter, Piece
from sitcalc.evaluate.quadrature.rule import (
    NODES,
    WEIGHTS,
)
from sitcalc.evaluate.quadrature.transitions.components import Component, Share
from sitcalc.evaluate.weights import EPSILON, NOTHING
from sitcalc.steps.step import Run
from sitcalc.terms import FALSE, ONE, TRUE, ZERO, Term, number_of, var
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.names import Auxiliary
from sitcalc.terms.values import to_float

# Tolerance: the twin of a rule keeps the degrees below this one on each panel.
_TWIN_DEGREE = 26
_LEGENDRE = legendre.legvander(2 * NODES - 1, _TWIN_DEGREE - 1)
_TO_TWIN = _LEGENDRE * (2 * np.arange(_TWIN_DEGREE) + 1) @ _LEGENDRE.T * WEIGHTS
# Tolerance: a mass below this is left behind, and counted as error.
_NEGLIGIBLE = 1e-19
# Tuning: the last rule has at least this many panels, for what the earlier steps ask of it.
_FINAL_PANELS = 48


class Masses(NamedTuple):
    """`masses` has a row for the rule itself, and one for its twin."""

    points: Floats
    masses: Floats

    @property
    def mode(self) -> float:
        return float(self.points[self.masses[0].argmax()])

    @staticmethod
    def on_panels(points: Floats, masses: Floats) -> Masses:
        return Masses(points.ravel(), np.array([masses[0], masses[1] @ _TO_TWIN]).reshape(2, -1))

    @staticmethod
    def of(density: Density | float | None, total: Floats, least_panels: int = 1) -> Masses:
        """In proportion to a density, or at one point. Where an atom is does not matter."""
        if not isinstance(density, Density):
            return Masses(np.array([density or 0.0]), total[:, None])
        if not density.panels:
            return Masses(np.array([density.centre]), total[:, None])
        parts = math.ceil(least_panels / len(density.panels))
        intervals = in_parts(density.intervals, [parts] * len(density.panels))
        points = nodes(intervals) if parts > 1 else density.points
        logs = density.at(points)[0] if parts > 1 else density.values[0]
        shares = np.exp(logs - logs.max()) * np.diff(intervals) * WEIGHTS
        return Masses.on_panels(points, np.multiply.outer(total, shares / shares.sum()))

    @staticmethod
    def joined(rules: Sequence[Masses]) -> Masses:
        if len(rules) == 1:
            return rules[0]
        points, masses = zip(*rules, strict=True)
        return Masses(np.concatenate(points), np.concatenate(masses, axis=1))


class Averages(NamedTuple):
    """Of the terms at one time. `reach` is how far from their means they were seen to lie."""

    means: Floats
    covariances: Floats
    errors: Floats
    reach: Floats


def filtered(
    state: Filter, run: Run, terms: Sequence[Term], stops: Integers
) -> tuple[list[Averages], float]:
    """The averages at `stops` given the steps so far, and the relative error of the weights."""
    found, error, done = {}, 0.0, 0
    for stop in dict.fromkeys(stops.tolist()):
        state = state.after(run.part(slice(done, stop)), batching=False)
        progress.advance(done := stop, len(run))
        pieces = _pieces(state, terms)
        found[stop] = _averages(pieces, _at_the_end(state, pieces, 1))
        error = max(error, state.weight.whole_rel_error)
    return [found[stop] for stop in stops.tolist()], error


def smoothed(
    state: Filter, run: Run, terms: Sequence[Term], stops: Integers
) -> tuple[list[Averages], float]:
    """As `filtered`, but given the whole run."""
    state, asked, past = replace(state, is_traced=True), set(stops.tolist()), []
    for position in range(len(run) + 1):
        progress.advance(position, 2 * len(run))
        pieces = _pieces(state, terms if position in asked else ())
        past.append((pieces, state.between))
        if position < len(run):
            state = replace(state, components=[piece.component for piece in pieces])
            state = state.after(run.part(slice(position, position + 1)), batching=False)
    backward, found = _Backward(state.precision), {}
    for piece, rule in zip(pieces, _at_the_end(state, pieces, _FINAL_PANELS), strict=True):
        backward.rules[piece.component].append(rule)
    for position in reversed(range(len(run) + 1)):
        check_deadline()
        progress.advance(2 * len(run) - position, 2 * len(run))
        pieces, between = past.pop()
        rules = [backward.take(piece.component) for piece in pieces]
        for component in reversed(between):
            backward.take(component)
        if position in asked:
            found[position] = _averages(pieces, rules)
    return [found[stop] for stop in stops.tolist()], state.weight.whole_rel_error + backward.error


def _pieces(state: Filter, terms: Sequence[Term]) -> list[Piece]:
    """Where a term has a break, so must the panels."""
    return [part for own in state.components for part in state.parts_of(state.whole_of(own, terms))]


def _at_the_end(state: Filter, pieces: Sequence[Piece], least_panels: int) -> list[Masses]:
    whole, rules = state.weight, []
    for component, *_ in pieces:
        share = math.exp(component.weight.log - whole.log) if component.order == whole.order else 0
        rules.append(Masses.of(component.density, np.full(2, float(share)), least_panels))
    return rules


class _Backward:
    """`rules` are what later components have handed back. `error` is the mass that went astray."""

    def __init__(self, precision: Precision) -> None:
        self.error, self._precision = 0.0, precision
        self.rules: dict[Component, list[Masses]] = defaultdict(list)

    def take(self, component: Component) -> Masses:
        """Its smoothed belief. Each point's mass goes on to the shares, as their densities are."""
        if component not in self.rules:
            # A piece that was left behind still shows how far its values reach.
            return Masses.of(component.density and component.density.centre, np.zeros(2))
        rule = Masses.joined(self.rules.pop(component))
        matters = abs(rule.masses[0]) > _NEGLIGIBLE
        self.error += abs(rule.masses[0, ~matters]).sum()
        points, masses, shares = rule.points[matters], rule.masses[:, matters], component.shares
        if len(shares) == 1 and not isinstance(shares[0].part, Move):
            self._hand_back(shares[0], masses, partial(Masses, points))
        elif shares and len(points):
            sources = [self._source(share, points) for share in shares]
            whole = np.logaddexp.reduce([logs for logs, _ in sources])
            self.error += abs(masses[0, whole == NOTHING]).sum()
            for share, (logs, back) in zip(shares, sources, strict=True):
                self._hand_back(share, masses * np.nan_to_num(np.exp(logs - whole)), back)
        return rule

    def _hand_back(self, share: Share, masses: Floats, back: Callable[[Floats], Masses]) -> None:
        if not (size := abs(masses[0]).sum()) > _NEGLIGIBLE:
            self.error += size
        elif share.preimage:
            points, masses = back(masses)
            self.rules[share.parent].append(Masses(share.preimage(points), masses))
        else:
            self.rules[share.parent].append(Masses.of(share.marginal, masses.sum(axis=1)))

    def _source(self, share: Share, points: Floats) -> tuple[Floats, Callable[[Floats], Masses]]:
        """The log of a share's density at `points`, and the way back from masses on those."""
        part = (
            predicted(share.part, self._precision) if isinstance(share.part, Move) else share.part
        )
        if not isinstance(part, Prediction) or not part.spacings:
            logs = part.at(points)[0] if part else np.zeros(len(points))
            return logs + share.mass.log, partial(Masses, points)
        summands = part.summands(points)

        def back(masses: Floats) -> Masses:
            self.error += float(abs(masses[0]) @ summands.errors)
            return Masses.on_panels(summands.source.points, summands.spread(masses))

        return summands.logs + share.mass.log, back


def _averages(pieces: Sequence[Piece], rules: Sequence[Masses]) -> Averages:
    """Values are taken from those at one point, so that a variance far from 0 keeps its digits."""
    terms = [[{TRUE: ONE, FALSE: ZERO}.get(t, t) for t in piece.terms] for piece in pieces]
    heaviest = max(range(len(rules)), key=lambda place: rules[place].masses[0].sum())
    there = {X: mpq(rules[heaviest].mode)}
    centres = [mpq(to_float(number_of(term, there))) for term in terms[heaviest]]
    world: World = {Auxiliary("centre", place): centre for place, centre in enumerate(centres)}
    columns = []
    for own, (points, _) in zip(terms, rules, strict=True):
        gaps = tuple(term - var(centre) for term, centre in zip(own, world, strict=True))
        if any(term.names for term in own):
            row = OnArrays(gaps, world)(points)
        else:
            row = [to_float(number_of(gap, world)) for gap in gaps]
        columns.append(np.broadcast_arrays(points, *row)[1:])
    values, masses = np.hstack(columns), np.hstack([rule.masses for rule in rules])
    means, twins = masses @ values.T / masses.sum(axis=1, keepdims=True)
    values -= means[:, None]
    covariances = values * (masses[0] / masses[0].sum()) @ values.T
    sizes = [abs(rule.masses[0]) for rule in rules]
    is_seen = np.hstack([own >= min(_NEGLIGIBLE, own.max()) for own in sizes])
    reach = abs(values[:, is_seen]).max(axis=1)
    errors, means = abs(means - twins), means + np.array(centres, float)
    return Averages(means, covariances, errors + 2 * EPSILON * abs(means), reach)
