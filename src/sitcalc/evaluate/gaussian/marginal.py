"""Answers from the Gaussian of one component.

A formula about one combination of the coordinates is a sum of normal masses, and one made of
half-planes in two is a sum of Owen's T. Others are integrated, or else sampled. The error is that
of the method, plus the weight that rounding may have moved across the edge of the formula.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import (
    SAMPLING_AIM,
    Block,
    Estimate,
    ImpossibleCondition,
    Settings,
    Unsuited,
)
from sitcalc.evaluate.breaks import split
from sitcalc.evaluate.gaussian.combinations import Span, combinations, spans
from sitcalc.evaluate.gaussian.component import Component
from sitcalc.evaluate.gaussian.factors import square
from sitcalc.evaluate.gaussian.forms import (
    CONSTANT,
    Form,
    affine,
    as_number,
    as_term,
    degree,
    varies,
    with_forms,
)
from sitcalc.evaluate.gaussian.normal import OUT_OF_RANGE
from sitcalc.evaluate.gaussian.tails import LOG_ROOT_TAU, log_mass, log_swept, log_tail
from sitcalc.evaluate.weights import EPSILON, log_sum
from sitcalc.memo import remembered
from sitcalc.steps.distributions import branches
from sitcalc.steps.operations import Draw
from sitcalc.steps.step import Run
from sitcalc.terms import ONE, TRUE, ZERO, Term, apply, const, number_of, substitute, value_of, var
from sitcalc.terms.arrays import ArrayFunction, Floats, as_truths
from sitcalc.terms.names import Auxiliary
from sitcalc.terms.values import Value, exact, holds, to_float

Result = TypeVar("Result")

_STANDARD = branches(apply("normal", ZERO, ONE))

# Tolerance: beyond this many deviations lies less than 1e-280.
_REACH = 36
# Tolerance: the relative error of a mean that has been integrated.
_INTEGRATED = 1e-10
# Tuning: the samples that are drawn at once.
_LOT = 1 << 16
# Limits: the samples for one question, and the nodes of a rule for a polynomial.
_MOST_SAMPLES, _MOST_NODES = 1 << 26, 1 << 17


class Answer(NamedTuple):
    """A conditional probability, and the log of the probability of its condition."""

    chance: Estimate
    log_given: float = 0.0
    given_error: float = 0.0
    is_possible: bool = True


NO_CONDITION = Answer(Estimate(0.0, 0.0, "closed-form"), -math.inf, is_possible=False)


class Marginal:
    """The joint law of `terms` in a component. `rounding` bounds the error of each combination."""

    def __init__(self, component: Component, terms: Sequence[Term], settings: Settings) -> None:
        self._combinations = found = combinations(component := component.centred(), terms)
        self.terms, self.names, self.settings = found.terms, found.names, settings
        self._layout = component.layout
        self.mean, self._factor, self.rounding = component.normal.joint(found.matrix)
        if not math.isfinite(sum(self.rounding.tolist())):
            raise Unsuited(OUT_OF_RANGE)

    @property
    def rel_error(self) -> float:
        """The largest error of a combination, in its deviations."""
        rows = zip(self.rounding.tolist(), self._factor.tolist(), strict=True)
        return max((error / (math.hypot(*row) + 1e-300) for error, row in rows), default=0.0)

    @remembered
    def root(self) -> Floats:
        """A triangular factor of the covariance."""
        return np.array([[self._deviation]]) if len(self.names) == 1 else square(self._factor)

    def probability(self) -> Answer:
        """Of the first term, given the second."""
        if not self.names:
            formula, given = (holds(value_of(term, {})) for term in self.terms)
            chance = Estimate(float(formula), 0.0, "closed-form")
            return Answer(chance, is_possible=formula) if given else NO_CONDITION
        if len(self.names) == 1:
            with suppress(Unsuited):
                return self._on_a_line(self._combinations.spans)
            with suppress(Unsuited):
                return self._within_reach()
        drift, answer = self._drift(), self._in_space()
        if answer.log_given > -math.inf:
            # A rare condition lies far out, where a shift changes the density more.
            drift *= 1 - 8 * answer.log_given
        chance = answer.chance._replace(error=answer.chance.error + drift)
        return answer._replace(chance=chance, given_error=answer.given_error + drift)

    def moments(self) -> tuple[Floats, Floats, float]:
        """The means and the covariance of the terms, and the error of the means."""
        terms = list(map(as_number, self.terms))
        forms = [affine(term, set(self.names)) for term in terms]
        if None in forms:
            means = list(map(self.expectation, terms))
            gaps = [term - const(mean) for term, mean in zip(terms, means, strict=True)]
            covariance = np.array([[self.expectation(a * b) for a in gaps] for b in gaps])
            size = float((np.abs(means) + np.sqrt(abs(covariance.diagonal()))).max())
            return np.array(means), covariance, (_INTEGRATED + 8 * self.rel_error) * size
        rows = np.array([self._numbers(form or {}) for form in forms])
        slopes, offsets = rows[:, :-1], rows[:, -1]
        factor, errors = slopes @ self._factor, abs(slopes) @ self.rounding + EPSILON * abs(offsets)
        return slopes @ self.mean + offsets, factor @ factor.T, 2 * float(errors.max())

    def expectation(self, term: Term) -> float:
        """Of a term in its `names`. Gauss and Hermite's rule is exact for a polynomial."""
        if not (count := len(self.names)):
            return to_float(number_of(term, {}))
        power = degree(term)
        if power <= 3:
            nodes = math.sqrt(count) * np.concatenate([np.eye(count), -np.eye(count)], axis=1)
            return float(np.mean(self._centred(term, nodes)))
        if power < 200 and (power // 2 + 1) ** count <= _MOST_NODES:
            points, weights = np.polynomial.hermite_e.hermegauss(int(power) // 2 + 1)
            grid = np.indices([len(points)] * count).reshape(count, -1)
            values = self._centred(term, points[grid])
            return float(np.average(values, weights=weights[grid].prod(axis=0)))
        return self._delegated(lambda block, terms: block.expectation(*terms), [term])

    def atoms(self) -> dict[tuple[Value, ...], float]:
        if not self.names:
            return {tuple(value_of(term, {}) for term in self.terms): 1.0}
        if any(varies(affine(term, set(self.names)) or {}) for term in self.terms):
            return {}
        if len(self.names) == 1:
            with suppress(Unsuited):
                return self._atoms_on_a_line()
        return self._delegated(lambda block, terms: block.atoms(terms))

    def _atoms_on_a_line(self) -> dict[tuple[Value, ...], float]:
        found: dict[tuple[Value, ...], float] = {}
        for piece in self._combinations.pieces:
            if not any(term.names for term in piece.terms):
                values = tuple(value_of(term, {}) for term in piece.terms)
                found[values] = found.get(values, 0.0) + math.exp(self._mass(Span.of(piece))[0])
        return found

    def density(self, points: Floats) -> Floats:
        form = affine(self.terms[0], set(self.names))
        if form is None:
            return self._delegated(lambda block, terms: block.density(terms[0], points))
        if not varies(form):
            return np.zeros_like(points)
        slope, offset = self._numbers(form)
        deviation = abs(slope) * self._deviation
        distance = (points - offset - slope * self.mean[0]) / deviation
        return np.exp(-distance * distance / 2 - LOG_ROOT_TAU) / deviation

    def sample(self, count: int, random: np.random.Generator) -> list[NDArray[Any]]:
        draws = self.mean[:, None] + self.root @ random.standard_normal((len(self.names), count))
        columns = self._function(dict(zip(self.names, draws, strict=True)))
        return [np.broadcast_to(column, count) for column in columns]

    @remembered
    def _function(self) -> ArrayFunction:
        return ArrayFunction(self.terms)

    @remembered
    def _deviation(self) -> float:
        return max(math.hypot(*self._factor[0].tolist()), 1e-300)

    def _numbers(self, form: Form) -> list[float]:
        return [to_float(number_of(form.get(name, ZERO), {})) for name in (*self.names, CONSTANT)]

    def _centred(self, term: Term, nodes: Floats) -> Floats:
        """The term at standard `nodes`. The mean is put in exactly, so a variance cannot cancel."""
        means = zip(self.names, self.mean.tolist(), strict=True)
        moved = substitute(term, {name: var(name) + const(mean) for name, mean in means})
        gathered = with_forms([moved], set(self.names), as_term)
        return ArrayFunction(gathered)(dict(zip(self.names, self.root @ nodes, strict=True)))[0]

    def _on_a_line(self, spans: list[Span]) -> Answer:
        sides: tuple[list[tuple[float, float]], ...] = ([], [])
        for span in spans:
            if span.is_given:
                sides[span.holds].append(self._mass(span))
        logs = [log_sum([log for log, _ in side]) for side in sides]
        total = log_sum(logs)
        if not any(sides):
            return NO_CONDITION
        if total == -math.inf:
            raise Unsuited("the condition is too far out for floats")
        against, chance = (math.exp(log - total) for log in logs)
        errors = [
            sum(math.exp(min(rel_error - total, 0.0)) for _, rel_error in side) for side in sides
        ]
        slack = (against * errors[1] + chance * errors[0]) / max(1 - sum(errors), EPSILON)
        error = slack + 4 * EPSILON * chance * (1 + abs(total)) if all(sides) else 0.0
        estimate = Estimate(chance, error, "closed-form")
        if self.terms[1] is TRUE:
            return Answer(estimate, is_possible=bool(sides[1]))
        return Answer(estimate, total, sum(errors), bool(sides[1]))

    def _within_reach(self) -> Answer:
        """For a formula with breaks without end, as `sin(x) > 0` has."""
        mean, reach = exact(self.mean[0]), exact(_REACH * self._deviation)
        pieces = split(self.terms, self.names[0], mean - reach, mean + reach)
        answer = self._on_a_line(spans(pieces))
        if answer.chance.value * math.exp(answer.log_given) < 1e-200 or self._drift() > 0.01:
            raise Unsuited("the weight may lie further out")
        return answer._replace(chance=answer.chance._replace(error=answer.chance.error + EPSILON))

    def _in_space(self) -> Answer:
        with suppress(Unsuited):
            return self._in_a_plane()
        with suppress(Unsuited):
            return self._delegated(_conditional)
        if len(self._layout.real_variables) == 1 or self._layout.tests:
            raise Unsuited("the question depends on too many real values at once")
        return self._sampled()

    def _in_a_plane(self) -> Answer:
        if len(self.names) != 2:
            raise Unsuited("the question is not about two combinations")
        (both, given), error = self._combinations.planes.probabilities(self.mean, self.root)
        if not (both > 1e-7 and given > 1e-3):
            raise Unsuited("a difference of masses has too few digits")
        chance = Estimate(min(both / given, 1.0), 2 * error / given, "closed-form")
        return Answer(chance, math.log(given), error / given)

    def _mass(self, span: Span) -> tuple[float, float]:
        """The log of a span's probability, and of the error in that.

        A small shift changes it by a factor, and by at most what its ends sweep over. A larger one
        changes it by at most what lies near its ends.
        """
        mean, deviation = self.mean.item(), self._deviation
        low, high = (span.low - mean) / deviation, (span.high - mean) / deviation
        ends = [abs(end) for end in (low, high) if math.isfinite(end)]
        log = log_mass(low, high, span.width / deviation) if low != high or ends else -math.inf
        shift = self.rounding.item() / deviation + 16 * EPSILON
        reach = 1 + max(low, -high, 0.0)
        by_factor = 2 * shift * reach * reach
        if by_factor < 0.1:
            swept = log_sum([log_swept(end, shift) for end in ends])
            return log, min(log + math.log(by_factor + 256 * EPSILON), swept)
        return log, 1 + log_sum([log_tail((end - shift) / (1 + shift)) for end in ends])

    def _drift(self) -> float:
        """How far rounding may have moved the joint law, in total variation."""
        if not np.all(np.abs(self.root.diagonal()) > self.rounding):
            raise Unsuited("the values in the question are too nearly dependent for floats")
        return float((np.abs(np.linalg.inv(self.root)) @ self.rounding).sum())

    def _delegated(
        self, question: Callable[[Block, list[Term]], Result], terms: Sequence[Term] = ()
    ) -> Result:
        """Ask a block that integrates, with each combination made of standard normal draws."""
        count = len(self.names)
        if count > 3:
            raise Unsuited("the question depends on more than three combinations of real values")
        draws = [var(Auxiliary("standard", i)) for i in range(count)]
        rows = zip(self.names, self.mean.tolist(), self.root.tolist(), strict=True)
        whitened = {
            name: apply("+", const(mean), *map(Term.__mul__, map(const, row), draws))
            for name, mean, row in rows
        }
        terms = [substitute(term, whitened) for term in terms or self.terms]
        terms = with_forms(terms, {draw.label for draw in draws}, as_term)
        return question(_standard(count, self.settings), terms)

    def _sampled(self) -> Answer:
        """Wilson's interval at four standard errors, which holds when few samples hit, too."""
        random = np.random.default_rng(self.settings.seed)
        aim = self.settings.tolerance or SAMPLING_AIM
        hits = kept = 0
        for drawn in range(_LOT, _MOST_SAMPLES + 1, _LOT):
            check_deadline()
            formula, given = map(as_truths, self.sample(_LOT, random))
            hits, kept = hits + int((formula & given).sum()), kept + int(given.sum())
            chance, error = _wilson(hits, kept)
            if error <= 0.99 * aim:
                share, spread = (1.0, 0.0) if self.terms[1] is TRUE else _wilson(kept, drawn)
                found = Estimate(chance, error, "sampling")
                return Answer(found, math.log(share), spread / share, is_possible=hits > 0)
            if hits > 100 and drawn * (error / aim) ** 2 > 2 * _MOST_SAMPLES:
                break
        raise Unsuited("sampling cannot reach the tolerance")


def _wilson(hits: int, count: int) -> tuple[float, float]:
    """Without a hit the estimate is 0, so that a fault is reported only where one was met."""
    centre = (hits + 8) / (count + 16)
    radius = 4 * math.sqrt(hits * (count - hits) / max(count, 1) + 4) / (count + 16)
    estimate = hits / max(count, 1)
    return estimate, radius + abs(centre - estimate)


def _standard(count: int, settings: Settings) -> Block:
    name = "Piecewise" if count == 1 else "Nested"
    kind = getattr(import_module(f"sitcalc.evaluate.quadrature.{name.lower()}"), name)
    return kind.of(
        Run.of(*(Draw(Auxiliary("standard", i), _STANDARD) for i in range(count))), settings
    )


def _conditional(block: Block, terms: list[Term]) -> Answer:
    formula, given = terms
    try:
        chance = block.probability(formula, given)
    except ImpossibleCondition:
        return NO_CONDITION
    if given is TRUE:
        return Answer(chance, is_possible=chance.value > 0)
    share = block.probability(given)
    if not share.value > 0:
        raise Unsuited("the condition is too far out for floats")
    return Answer(chance, math.log(share.value), share.error / share.value, chance.value > 0)
