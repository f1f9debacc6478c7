"""The block: a question about the parameter alone goes to its density, any other to the nodes."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from sitcalc.evaluate.block import (
    Estimate,
    ImpossibleCondition,
    Method,
    Moments,
    Settings,
    Unsuited,
    conditional,
    worst,
)
from sitcalc.evaluate.discrete import Discrete
from sitcalc.evaluate.forms import combined, linear
from sitcalc.evaluate.mixture import MixtureBlock, Question, quietly, shuffled
from sitcalc.evaluate.quadrature.panels.filter import Filter
from sitcalc.evaluate.quadrature.parameter.candidates import candidates, is_smooth_in
from sitcalc.evaluate.quadrature.parameter.nodes import PRECISION, Nodes
from sitcalc.evaluate.quadrature.transitions.components import Component
from sitcalc.evaluate.resolving import ORDERS, STAIRS
from sitcalc.evaluate.weights import Weight
from sitcalc.steps.step import Run
from sitcalc.terms import ONE, TRUE, Term, const, names_in, postorder
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.values import Value

# Tuning: the priors that are tried.
_MOST_TRIED = 3
# Tolerance: the error that is refused.
_WORST_ERROR = 1e-4

_SHARP = "the question turns too sharply on a fixed unknown"


class Parameter(MixtureBlock):
    METHOD: ClassVar[Method] = "quadrature"
    # It cannot go a step at a time, as a trace would ask of an exact block.
    is_approximate = True

    def __init__(self, nodes: Nodes, settings: Settings) -> None:
        self._nodes, self._worst = nodes, settings.tolerance or _WORST_ERROR
        posterior = Component({}, Weight(), nodes.name, nodes.density)
        self._filter = Filter([posterior], precision=PRECISION)
        self._overlapping: set[Term] = set()

    @classmethod
    @quietly
    def of(cls, run: Run, settings: Settings) -> Parameter:
        for candidate in () if settings.is_live else islice(candidates(run), _MOST_TRIED):
            with suppress(Unsuited):
                return cls(Nodes(candidate, run, settings), settings)
        raise Unsuited("")

    @classmethod
    @quietly
    def moments_along(
        cls, run: Run, terms: Sequence[Term], stops: Integers, smooth: bool, settings: Settings
    ) -> Moments:
        """Only a smoother's, for a filter would need another mesh at each step."""
        if not smooth:
            raise Unsuited("")
        nodes = cls.of(run, settings)._nodes
        if not is_smooth_in(nodes.name, terms) or (nodes.kind is not Discrete and _gaps(terms)):
            raise Unsuited(_SHARP)
        centre: Any = None

        def at(place: int) -> tuple[Floats, Floats]:
            """A column for the means, and then the second moments, both about the first means."""
            nonlocal centre
            own = nodes.run_at(nodes.points.flat[place])
            means, spread, error, _ = nodes.kind.moments_along(own, terms, stops, True, settings)
            centre = means if centre is None else centre
            gaps = (means - centre)[:, :, None]
            both = np.concatenate([gaps, spread + gaps * gaps.mT], axis=2)
            return both, np.zeros_like(both) + np.asarray(error)[..., None]

        both, errors = nodes.averaged(at)
        gaps = both[:, :, :1]
        covariances = both[:, :, 1:] - gaps * gaps.mT
        return Moments(centre + gaps[:, :, 0], covariances, errors[:, :, 0], cls.METHOD)

    def after(self, run: Run) -> Parameter:
        raise Unsuited("")

    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        if self._is_about_parameter([formula, given]):
            return super().probability(formula, given)
        both = self._chance(formula & given)
        condition = Estimate(1.0, 0.0, "sum") if given is TRUE else self._chance(given)
        if not (condition.value or condition.error):
            raise ImpossibleCondition
        if not condition.value > 2 * condition.error:
            raise Unsuited("the condition is rare")
        if not (found := conditional(both, condition)).error <= self._worst:
            raise Unsuited(_SHARP)
        return found

    def expectation(self, term: Term) -> float:
        if self._is_about_parameter([term]):
            return super().expectation(term)
        means = [block.expectation(term) for block in self._nodes.blocks]
        mean, error = self._nodes.averaged(lambda place: (means[place], 0.0))
        if not error <= self._worst * max(map(abs, means)):
            raise Unsuited(_SHARP)
        return float(mean)

    def error_of_mean(self, term: Term, mean: float, deviation: float) -> Estimate:
        if self._is_about_parameter([term]):
            return super().error_of_mean(term, mean, deviation)

        def at(place: int) -> tuple[float, float]:
            block = self._nodes.blocks[place]
            own = block.expectation(term)
            return own, block.error_of_mean(term, own, deviation).error

        return Estimate(mean, float(self._nodes.averaged(at)[1]), self.METHOD)

    def atoms(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        if self._is_about_parameter(terms, must_stand_apart=True):
            return super().atoms(terms)
        masses: dict[tuple[Value, ...], float] = {}
        for block, weight in zip(self._nodes.blocks, self._nodes.weights.flat, strict=True):
            for values, mass in block.atoms(terms).items():
                masses[values] = masses.get(values, 0.0) + float(weight) * mass
        return masses

    def density(self, term: Term, points: Floats) -> Floats:
        if self._is_about_parameter([term], must_stand_apart=True):
            return super().density(term, points)
        self._require_overlap(term)
        blocks = self._nodes.blocks
        return self._nodes.averaged(lambda place: (blocks[place].density(term, points), 0.0))[0]

    def sample(
        self, terms: Sequence[Term], count: int, random: np.random.Generator
    ) -> list[NDArray[Any]]:
        if self._is_about_parameter(terms, must_stand_apart=True):
            return super().sample(terms, count, random)
        for term in terms:
            self._require_overlap(term)
        weights = self._nodes.weights.ravel()
        counts = random.multinomial(count, weights / weights.sum()).tolist()
        pairs = zip(self._nodes.blocks, counts, strict=True)
        parts = [block.sample(terms, size, random) for block, size in pairs if size or not count]
        return shuffled(parts, count, random)

    def _answer(self, question: Question) -> Any:
        answer, error, _ = question(self._filter)
        if not error <= self._worst:
            raise Unsuited(_SHARP)
        return answer

    def _is_about_parameter(self, terms: Sequence[Term], must_stand_apart: bool = False) -> bool:
        """If not, the nodes must be able to answer. At a node, the parameter is a false atom."""
        name, names = self._nodes.name, names_in(terms)
        if names <= {name}:
            return True
        if not is_smooth_in(name, terms) or (must_stand_apart and name in names):
            raise Unsuited(_SHARP)
        for gap in _gaps(terms):
            self._require_overlap(gap)
        return False

    def _require_overlap(self, term: Term) -> None:
        """Else an event could be likely only between two nodes."""
        form = linear(term, term.names)
        form.pop(ONE, None)
        if self._nodes.kind is Discrete or (term := combined(form)) in self._overlapping:
            return
        means = np.array([block.expectation(term) for block in self._nodes.blocks])
        pairs = zip(self._nodes.blocks, means.tolist(), strict=True)
        variances = np.array([block.expectation((term - const(m)) ** 2) for block, m in pairs])
        if (np.diff(means) ** 2 > np.maximum(variances[1:], variances[:-1])).any():
            raise Unsuited(_SHARP)
        self._overlapping.add(term)

    def _chance(self, formula: Term) -> Estimate:
        found = [block.probability(formula) for block in self._nodes.blocks]
        value, error = self._nodes.averaged(lambda place: found[place][:2])
        method = worst([self.METHOD, *(own.method for own in found)])
        return Estimate(float(value), float(error), method)


def _gaps(terms: Sequence[Term]) -> list[Term]:
    """What they compare with 0, or round."""
    nodes = (node for node in postorder(terms) if node.op in ORDERS | STAIRS)
    return [node.args[0] - node.args[1] if node.op in ORDERS else node.args[0] for node in nodes]
