"""The lowest and the highest belief over every prior that a theory allows.

A prior q over the fluents that have none gives the belief sum(q * n) / sum(q * d), where d is what
the history leaves of each start and n the part of that in which the formula holds. The constraints
are linear in q, so each end is a linear-fractional program.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from sitcalc.errors import LimitExceeded, QueryError, TheoryError
from sitcalc.evaluate.block import AIM, Estimate, ImpossibleCondition, Settings
from sitcalc.evaluate.parts import connected
from sitcalc.evaluate.probability import probability
from sitcalc.evaluate.sweep import Sweep
from sitcalc.history import Actions, read_history
from sitcalc.queries.bounds.fractional import Point, Signature, greatest_ratio
from sitcalc.queries.bounds.knowledge import Knowledge, World, constraint_of
from sitcalc.queries.bounds.line import Line
from sitcalc.queries.bounds.search import Search
from sitcalc.queries.bounds.trellis import Ends
from sitcalc.queries.bounds.weighing import weighed
from sitcalc.queries.failures import explained
from sitcalc.steps import NoPrior, Regressor
from sitcalc.steps.rulebook import Ruled
from sitcalc.terms import TRUE, Term
from sitcalc.terms.values import Rational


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
            knowledge = _knowledge(regressor, missing.fluents, terms)
            return _over_priors(regressor, ruled, terms, knowledge)
        _knowledge(regressor, (), terms)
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


def _knowledge(regressor: Regressor, unknown: Sequence[str], terms: list[Term]) -> Knowledge:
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
            rulebook.fluents(names), [c for c in constraints if c.formula.names <= names], terms
        )
        for names in {*cluster.values(), frozenset[str]()}
    }
    own = groups.pop(cluster[unknown[0]] if unknown else frozenset())
    for other in [*groups.values(), *([] if unknown else [own])]:
        other.worlds()
    return own


def _over_priors(
    regressor: Regressor, ruled: Ruled, terms: list[Term], knowledge: Knowledge
) -> Bounds:
    """Where weights are constant between breaks, a value from each range settles it exactly."""
    if knowledge.open is None:
        return _over_worlds(regressor, ruled, terms, knowledge, knowledge.worlds())
    line = Line(regressor, ruled, terms, knowledge)
    worlds = knowledge.worlds(line.marks)
    low, high = _over_worlds(regressor, ruled, terms, knowledge, worlds)
    if line.is_stepwise:
        return Bounds(low, high)
    stretches = list(line.stretches(set(worlds.values())))
    opposed = [replace(one, ends=Ends(*reversed(one.ends))) for one in stretches]
    against, high = (Search(side, knowledge.limits).highest() for side in (opposed, stretches))
    return Bounds(min(1 - against, high), high)


def _over_worlds(
    regressor: Regressor,
    ruled: Ruled,
    terms: list[Term],
    knowledge: Knowledge,
    worlds: dict[World, Signature],
) -> Bounds:
    names, starts = knowledge.names, list(worlds)
    weights = weighed(regressor, ruled, terms, names, starts)
    if regressor.rulebook.axioms.weights:
        # A constraint speaks of the initial belief, which a weight has already changed.
        nothing = regressor.rulebook.ruled(read_history(()))
        initial = weighed(regressor, nothing, [TRUE, TRUE], names, starts)
        weights = {w: (n / initial[w][1], d / initial[w][1]) for w, (n, d) in weights.items()}
    lost = Rational(0), Rational(0)
    points = [Point(worlds[world], *weights.get(world, lost)) for world in starts]
    if not any(point.denominator for point in points):
        raise ImpossibleCondition
    opposed = [p._replace(numerator=p.denominator - p.numerator) for p in points]
    against, high = (greatest_ratio(side, knowledge.limits) for side in (opposed, points))
    return Bounds(float(1 - against), float(high))
