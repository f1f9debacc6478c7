"""The lowest and the highest belief over every prior that a theory allows.

A prior q over the fluents that have none gives the belief sum(q * n) / sum(q * d), where d is what
the history leaves of each start and n the part of that in which the formula holds. The constraints
are linear in q, so each end is a linear-fractional program.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sitcalc.errors import LimitExceeded, QueryError, TheoryError
from sitcalc.evaluate.block import AIM, Estimate, ImpossibleCondition, Settings
from sitcalc.evaluate.parts import Parts, connected
from sitcalc.evaluate.probability import probability
from sitcalc.evaluate.sweep import Sweep
from sitcalc.history import Actions, read_history
from sitcalc.queries.bounds.fractional import Point, Signature, greatest_ratio
from sitcalc.queries.bounds.knowledge import Knowledge, World, constraint_of
from sitcalc.queries.bounds.landmarks import between, landmarks, terms_along
from sitcalc.queries.bounds.weighing import weighed
from sitcalc.queries.failures import explained
from sitcalc.steps import NoPrior, Regressor
from sitcalc.steps.domains import spread_over
from sitcalc.steps.rulebook import Ruled
from sitcalc.terms import TRUE, Term
from sitcalc.terms.values import Rational

_REFINEMENTS = 14
_FINER = 6


class Bounds(NamedTuple):
    low: float
    high: float


def bounds(regressor: Regressor, formula: str, history: Actions, given: str | None) -> Bounds:
    ruled = regressor.rulebook.ruled(read_history(history))
    terms = [regressor.term(text, True, ruled.symbols) for text in (formula, given or "true")]
    with explained(ruled.history.place):
        try:
            question = regressor.about(ruled, terms)
        except NoPrior as missing:
            return _Search(regressor, ruled, terms, _knowledge(regressor, missing.fluents)).bounds()
        _knowledge(regressor, ())
        value, error, method = probability(Sweep(question.run, Settings()), *question.terms)
    slack = error if method == "sampling" else 0.0
    return Bounds(max(value - slack, 0.0), min(value + slack, 1.0))


def where_bounds_meet(
    regressor: Regressor, formula: str, history: Actions, given: str | None, missing: NoPrior
) -> Estimate:
    """The belief that all priors agree on."""
    try:
        low, high = bounds(regressor, formula, history, given)
    except LimitExceeded as limit:
        raise LimitExceeded(f"{missing}, and {limit}") from None
    if high - low > AIM:
        raise QueryError(
            f"{missing}: the belief can be anything from {low:.10g} to {high:.10g}."
            " Ask for its bounds, or say more about the start."
        )
    return Estimate((low + high) / 2, (high - low) / 2 + 1e-15, "sum")


def _knowledge(regressor: Regressor, unknown: Sequence[str]) -> Knowledge:
    """What bears on the `unknown` fluents. The other constraints need only be consistent."""
    rulebook = regressor.rulebook
    axioms = rulebook.axioms.constraints
    constraints = [constraint_of(a._replace(term=regressor.bound(a.term))) for a in axioms]
    for constraint in constraints:
        for fluent in rulebook.fluents(constraint.formula.names):
            if fluent.start or fluent.name in regressor.context.weighed:
                message = f"`{fluent.name}` has a known start, so a constraint cannot mention it"
                raise TheoryError(message, constraint.axiom.path, constraint.axiom.line)
    cluster = connected([frozenset(unknown), *(c.formula.names for c in constraints)])
    groups = {
        names: Knowledge(
            rulebook.fluents(names), [c for c in constraints if c.formula.names <= names]
        )
        for names in {*cluster.values(), frozenset[str]()}
    }
    own = groups.pop(cluster[unknown[0]] if unknown else frozenset())
    for other in [*groups.values(), *([] if unknown else [own])]:
        other.worlds()
    return own


class _Search:
    def __init__(
        self, regressor: Regressor, ruled: Ruled, terms: list[Term], knowledge: Knowledge
    ) -> None:
        self.regressor, self.ruled, self.terms, self.knowledge = regressor, ruled, terms, knowledge

    def bounds(self) -> Bounds:
        worlds = self.knowledge.worlds(self._breaks())
        usable = set(worlds.values())
        for _ in range(_REFINEMENTS):
            found, decisive = self._extremes(worlds)
            finer = self.knowledge.allowed(set(self._near(decisive, worlds)) - worlds.keys())
            if found == (0, 1) or not finer:
                break
            worlds |= {world: kind for world, kind in finer.items() if kind in usable}
        return found

    def _extremes(self, worlds: dict[World, Signature]) -> tuple[Bounds, list[World]]:
        """The bounds over these starts, and those on which the extreme priors put their weight."""
        names, starts = self.knowledge.names, list(worlds)
        weights = weighed(self.regressor, self.ruled, self.terms, names, starts)
        if self.regressor.rulebook.axioms.weights:
            # A constraint speaks of the initial belief, which a weight has already changed.
            nothing = self.regressor.rulebook.ruled(read_history(()))
            initial = weighed(self.regressor, nothing, [TRUE, TRUE], names, starts)
            weights = {w: (n / initial[w][1], d / initial[w][1]) for w, (n, d) in weights.items()}
        lost = Rational(0), Rational(0)
        points = [Point(worlds[world], *weights.get(world, lost)) for world in starts]
        if not any(point.denominator for point in points):
            raise ImpossibleCondition
        opposed = [p._replace(numerator=p.denominator - p.numerator) for p in points]
        high, upper = greatest_ratio(points, self.knowledge.limits)
        against, lower = greatest_ratio(opposed, self.knowledge.limits)
        return Bounds(float(1 - against), float(high)), [starts[i] for i in upper + lower]

    def _breaks(self) -> set[Rational]:
        knowledge = self.knowledge
        if knowledge.open is None:
            return set()
        name = knowledge.names[knowledge.open]
        even = dict(zip(knowledge.names, map(spread_over, knowledge.domains), strict=True))
        question = self.regressor.assuming(even).about(self.ruled, self.terms)
        parts = Parts(question.run)
        coupled = frozenset([name]).union(*(term.names for term in question.terms))
        run = parts.run_of(coupled.union(*(parts.of_name.get(other, ()) for other in coupled)))
        return landmarks(terms_along(run, question.terms, name), name)

    def _near(self, decisive: list[World], worlds: dict[World, Signature]) -> Iterator[World]:
        """More values of the open fluent, between each decisive one and its neighbours."""
        place = self.knowledge.open
        if place is None:
            return
        tried = sorted({world[place] for world in worlds})
        is_whole = self.knowledge.domains[place] == "integer"
        for world in decisive:
            at = bisect_left(tried, world[place])
            for neighbour in tried[max(at - 1, 0) : at + 2]:
                for x in between(world[place], neighbour, _FINER):
                    yield (
                        *world[:place],
                        Rational(round(x)) if is_whole else x,
                        *world[place + 1 :],
                    )
