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
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq
from numpy.polynomial import legendre

from sitcalc import progress
from sitcalc.deadline import check_deadline
from sitcalc.evaluate.quadrature.densities.blend import blended
from sitcalc.evaluate.quadrature.densities.density import Density
from sitcalc.evaluate.quadrature.densities.mesh import NODES, WEIGHTS, Precision, in_parts, nodes
from sitcalc.evaluate.quadrature.densities.moves import Move
from sitcalc.evaluate.quadrature.densities.origins import ORIGIN, OnArrays
from sitcalc.evaluate.quadrature.panels.filter import Filter
from sitcalc.evaluate.quadrature.transitions.components import Component
from sitcalc.evaluate.quadrature.transitions.lineage import Descent, Sum
from sitcalc.evaluate.quadrature.transitions.nodes import ground, smooth_pieces
from sitcalc.evaluate.quadrature.transitions.program import is_noise
from sitcalc.evaluate.quadrature.transitions.switches import is_smooth
from sitcalc.evaluate.weights import EPSILON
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
    number_of,
    substitute,
    var,
)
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


class Rule(NamedTuple):
    """`masses` has a row for the rule itself, and one for its twin."""

    points: Floats
    masses: Floats

    @property
    def mode(self) -> float:
        return float(self.points[self.masses[0].argmax()])

    @staticmethod
    def on_panels(points: Floats, masses: Floats) -> Rule:
        return Rule(points.ravel(), np.array([masses[0], masses[1] @ _TO_TWIN]).reshape(2, -1))

    @staticmethod
    def of(density: Density, total: Floats, least_panels: int = 1) -> Rule:
        if not density.panels:
            return Rule(np.empty(0), np.empty((2, 0)))
        parts = math.ceil(least_panels / len(density.panels))
        intervals = in_parts(density.intervals, [parts] * len(density.panels))
        points = nodes(intervals) if parts > 1 else density.points
        logs = density.at(points)[0] if parts > 1 else density.values[0]
        shares = np.exp(logs - logs.max()) * np.diff(intervals) * WEIGHTS
        return Rule.on_panels(points, np.multiply.outer(total, shares / shares.sum()))

    @staticmethod
    def joined(rules: Sequence[Rule]) -> Rule:
        if len(rules) == 1:
            return rules[0]
        points, masses = zip(Rule(np.empty(0), np.empty((2, 0))), *rules, strict=True)
        return Rule(np.concatenate(points), np.concatenate(masses, axis=1))


_Back = Callable[[Floats], Rule]


@dataclass
class _Belief:
    """The smoothed mass of one component, and how that is spread over each of its reals."""

    total: Floats = field(default_factory=lambda: np.zeros(2))
    rules: dict[str, list[Rule]] = field(default_factory=lambda: defaultdict(list))

    def rule(self, name: str) -> Rule:
        return Rule.joined(self.rules[name])


class _Piece(NamedTuple):
    """A part of the component at `place` in a filter, on which the `terms` are smooth."""

    place: int
    component: Component
    terms: tuple[Term, ...]


class Averages(NamedTuple):
    """Of the terms at one time. `reach` is how far from their means they were seen to lie."""

    means: Floats
    covariances: Floats
    errors: Floats
    reach: Floats


def filtered(
    start: Filter, run: Run, terms: Sequence[Term], stops: Integers
) -> tuple[list[Averages], float]:
    """The averages at `stops` given the steps so far, and the relative error of the weights."""
    found, error, state, done = {}, 0.0, start, 0
    for stop in dict.fromkeys(stops.tolist()):
        for position in range(done, stop):
            state = state.step(run, position).checked()
        progress.advance(done := stop, len(run))
        pieces = _pieces(state, terms)
        found[stop] = _averages(pieces, _at_the_end(state, pieces, 1))
        error = max(error, state.whole_rel_error)
    return [found[stop] for stop in stops.tolist()], error


def smoothed(
    start: Filter, run: Run, terms: Sequence[Term], stops: Integers
) -> tuple[list[Averages], float]:
    """As `filtered`, but given the whole run."""
    states, pieces, asked = [start._replace(is_traced=True)], [], set(stops.tolist())
    for position in range(len(run) + 1):
        progress.advance(position, 2 * len(run))
        pieces.append(_pieces(states[-1], terms if position in asked else ()))
        if position < len(run):
            before = states[-1]._replace(components=[piece.component for piece in pieces[-1]])
            states.append(before.step(run, position).checked())
    error, found = states[-1].whole_rel_error, {}
    beliefs = _at_the_end(states[-1], pieces[-1], _FINAL_PANELS)
    for position in reversed(range(len(run) + 1)):
        check_deadline()
        progress.advance(2 * len(run) - position, 2 * len(run))
        state, own = states.pop(), pieces.pop()
        if position in asked:
            found[position] = _averages(own, beliefs)
        if position:
            step = _Backward(state.precision)
            for piece, belief in zip(own, beliefs, strict=True):
                step.add(state.components[piece.place], belief.total, belief.rules)
            beliefs = step.through(state.lineage, [piece.component for piece in pieces[-1]])
            error += step.error
    return [found[stop] for stop in stops.tolist()], error


def _pieces(state: Filter, terms: Sequence[Term]) -> list[_Piece]:
    """Where a term has a break, so must the panels."""
    pieces = []
    for place, component in enumerate(state.components):
        real, own = component.real, tuple(terms)
        own, are_smooth = _of_real(own, real, ORIGIN in component.world) if real else (own, True)
        truths = {n: const(x) for n, x in component.world.items() if x in ("true", "false")}
        if are_smooth or not real:
            pieces.append(_Piece(place, component, tuple(substitute(term, truths) for term in own)))
            continue
        density, own = component.reals[real], tuple(ground(term, component.world) for term in own)
        for low, high, smooth in smooth_pieces(own, real, *density.support):
            if part := density.cut(low, high, state.precision):
                pieces.append(_Piece(place, component.having(real, part), smooth))
    return pieces


@lru_cache(maxsize=64)
def _of_real(terms: tuple[Term, ...], real: str, has_origin: bool) -> tuple[tuple[Term, ...], bool]:
    if has_origin:
        terms = tuple(substitute(term, {real: var(real) + var(ORIGIN)}) for term in terms)
    return terms, all(is_smooth(term, [real], in_floats=True) for term in terms)


def _at_the_end(state: Filter, pieces: Sequence[_Piece], least_panels: int) -> list[_Belief]:
    order, whole, beliefs = state.leading[0].order, state.weight.log, []
    for _, component, _ in pieces:
        total = np.full(
            2, math.exp(component.weight.log - whole) if component.order == order else 0.0
        )
        rules = {
            name: [Rule.of(real, total, least_panels)] for name, real in component.reals.items()
        }
        beliefs.append(_Belief(total, rules))
    return beliefs


class _Backward:
    """One step, from its end to its start. `error` is the mass that went astray."""

    def __init__(self, precision: Precision) -> None:
        self.error, self._precision = 0.0, precision
        self._beliefs: dict[Component, _Belief] = defaultdict(_Belief)

    def add(self, component: Component, total: Floats, rules: Mapping[str, Sequence[Rule]]) -> None:
        """A real without a rule has been summed out, so its belief is as it was."""
        belief = self._beliefs[component]
        belief.total += total
        for name, density in component.reals.items():
            if not is_noise(name):
                belief.rules[name] += rules[name] if name in rules else [Rule.of(density, total)]

    def through(
        self, lineage: Sequence[Descent | Sum], components: Sequence[Component]
    ) -> list[_Belief]:
        for event in reversed(lineage):
            if isinstance(event, Sum):
                self._divide(event)
            elif event.child in self._beliefs:
                self._descend(event)
        return [self._beliefs[component] for component in components]

    def _descend(self, descent: Descent) -> None:
        belief = self._beliefs[descent.child]
        rules: Mapping[str, Sequence[Rule]] = belief.rules
        if descent.change:
            old, new, back = descent.change
            points, masses = belief.rule(new) if new else (np.zeros(1), belief.total[:, None])
            rules = {**rules, old: [Rule(back(points), masses)]}
        if abs(belief.total[0]) > _NEGLIGIBLE:
            self.add(descent.parent, belief.total, rules)
        else:
            self.error += abs(belief.total[0])

    def _divide(self, event: Sum) -> None:
        beliefs = [self._beliefs[child] for child in event.children if child in self._beliefs]
        if not beliefs:
            return
        if event.name is None:
            (child,), (belief,) = event.children, beliefs
            for parent, _, _ in event.shares:
                if parent.mass.log > -math.inf:
                    self.add(parent, belief.total * math.exp(parent.mass.log - child.mass.log), {})
            return
        points, masses = Rule.joined([r for b in beliefs for r in b.rules[event.name]])
        matters = abs(masses[0]) > _NEGLIGIBLE
        self.error += abs(masses[0, ~matters]).sum()
        if matters.any():
            self._trace(event, Rule(points[matters], masses[:, matters]), beliefs)

    def _trace(self, event: Sum, rule: Rule, beliefs: Sequence[_Belief]) -> None:
        """Each point's mass goes to the shares in proportion to their densities there."""
        sources = []
        for share in event.shares:
            assert share.part
            logs, back = self._source(share.part[1], rule.points)
            sources.append((share, logs + share.part[0].log, back))
        whole = np.logaddexp.reduce([logs for _, logs, _ in sources])
        self.error += abs(rule.masses[0, whole == -math.inf]).sum()
        for (parent, _, name), logs, back in sources:
            masses = rule.masses * np.nan_to_num(np.exp(logs - whole))
            total = masses.sum(axis=1)
            if not abs(masses[0]).sum() > _NEGLIGIBLE:
                self.error += abs(masses[0]).sum()
                continue
            # A real that takes no part in the sum is independent of it.
            share = total[0] / rule.masses[0].sum()
            rules = {
                other: [Rule(r.points, r.masses * share) for b in beliefs for r in b.rules[other]]
                for other in event.children[0].reals.keys() - {event.name}
            }
            self.add(parent, total, rules | ({name: [back(masses)]} if name and back else {}))

    def _source(self, part: Density | Move, points: Floats) -> tuple[Floats, _Back | None]:
        """The log of a share's density at `points`, and the way back from masses on those."""
        if isinstance(part, Density):
            return part.at(points)[0], partial(Rule, points)
        blend = blended(part, self._precision)
        if isinstance(blend, Density) or not blend.spacings:
            return blend.at(points)[0], None
        terms = blend.terms(points)

        def back(masses: Floats) -> Rule:
            self.error += float(abs(masses[0]) @ terms.errors)
            nodal = Rule.on_panels(terms.source.points, terms.spread(masses))
            return nodal._replace(points=part.preimage(nodal.points)) if part.preimage else nodal

        return terms.logs, back


def _averages(pieces: Sequence[_Piece], beliefs: Sequence[_Belief]) -> Averages:
    """Values are taken from those at one point, so that a variance far from 0 keeps its digits."""
    pairs = list(zip(pieces, beliefs, strict=True))
    (_, component, terms), belief = max(pairs, key=lambda pair: pair[1].total[0])
    there = {**component.world, **{name: mpq(belief.rule(name).mode) for name in component.reals}}
    centres = [mpq(to_float(number_of(_as_number(term), there))) for term in terms]
    columns, weights = list[Any](), []
    for (_, component, terms), belief in pairs:
        gaps, function = _gaps(terms, component.real)
        world = dict(component.world)
        world.update((Auxiliary("centre", n), centre) for n, centre in enumerate(centres))
        if component.real:
            # A piece that was left behind still shows how far its values reach.
            points, masses = belief.rule(component.real)
            if not len(points):
                points, masses = (
                    np.array([component.reals[component.real].centre]),
                    np.zeros((2, 1)),
                )
            columns.append(np.broadcast_arrays(points, *function.given(world)(points))[1:])
            weights.append(masses)
        else:
            columns.append([[to_float(number_of(gap, world))] for gap in gaps])
            weights.append(belief.total[:, None])
    values, masses = np.hstack(columns), np.hstack(weights)
    means, twins = masses @ values.T / masses.sum(axis=1, keepdims=True)
    values -= means[:, None]
    covariances = values * (masses[0] / masses[0].sum()) @ values.T
    is_seen = np.hstack([abs(own[0]) >= min(_NEGLIGIBLE, abs(own[0]).max()) for own in weights])
    reach = abs(values[:, is_seen]).max(axis=1)
    errors, means = abs(means - twins), means + np.array(centres, float)
    return Averages(means, covariances, errors + 2 * EPSILON * abs(means), reach)


@lru_cache(maxsize=64)
def _gaps(terms: tuple[Term, ...], real: str | None) -> tuple[list[Term], OnArrays]:
    gaps = [_as_number(term) - var(Auxiliary("centre", n)) for n, term in enumerate(terms)]
    return gaps, OnArrays(gaps, real)


def _as_number(term: Term) -> Term:
    return {TRUE: ONE, FALSE: ZERO}.get(term) or (
        apply("if", term, ONE, ZERO) if term.op in FORMULAS else term
    )
