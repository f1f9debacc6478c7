"""Belief by the route of Belle and Levesque (2013): `bel(..., method="regression")`.

    Bel(phi, s) = 1/gamma * (the sum and integral over x of T[P(x, phi, s)])

That is item 5 of their Definition 7, where x ranges over the initial values of the fluents, and
here over the values that the agent has not seen too. Prolog has made T[P], a term about S0 alone.
It is handed to the evaluator as a theory that has only a start, and no action.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from sitcalc.engine.rules import Axiom
from sitcalc.history import Actions, read_history
from sitcalc.queries.regression import Regression, action_of, regress
from sitcalc.steps import lowering
from sitcalc.steps.operations import Assign, Operation
from sitcalc.steps.regressor import Question, Regressor
from sitcalc.steps.rulebook import ground_actions
from sitcalc.steps.step import Run, Step, dropping
from sitcalc.terms import names_in, substitute, var
from sitcalc.terms.names import Carried


def regressed_question(regressor: Regressor, history: Actions, formulas: Sequence[str]) -> Question:
    """The question about S0 that has the answer of `formulas`: a query, and perhaps a condition.

    >>> import sitcalc
    >>> wall = sitcalc.loads("fluent(h). prior(h, uniform(2, 12)). action(fwd(_)). "
    ...                      "ssa(h, fwd(Z), max(0, h - Z)).")
    >>> regressed_question(wall.regressor, ["fwd(-2)"], ["h =< 5"]).terms
    [h =< 3]
    """
    rulebook, (formula, *conditions) = regressor.rulebook, formulas
    ruled = rulebook.ruled(read_history(history))
    actions = ground_actions(ruled)
    regression = regress(rulebook.axioms, formula, actions, regressor.parameters, conditions)
    asked = [regression.formula, *regression.conditions]
    terms = [*asked, regression.possible, *regression.factors, *regression.hidden.values()]
    names = names_in(map(regressor.bound, terms))
    fluents = [var(name) for name in sorted(names - regression.hidden.keys())]
    (priors,) = regressor.about(rulebook.ruled(read_history(())), fluents).run
    # A hidden value lasts only for its step, so those that are asked about are copied out of it.
    lasting = {
        name: var(Carried("hidden", name)) for name in names_in(asked) & regression.hidden.keys()
    }
    copies = [Assign({copy.label: var(name)}) for name, copy in sorted(lasting.items())]
    step = Step((*priors.operations, *_weight(regression), *copies))
    summed = (names - names_in(asked)) | regression.hidden.keys()
    run = Run.of(*dropping(step, summed).operations)
    return Question(ruled.history, run, [substitute(term, lasting) for term in asked])


def _weight(regression: Regression) -> Iterator[Operation]:
    """In the order of the actions, since a term may have a value only where earlier ones allow."""
    possible = regression.possible
    guards = list(possible.args if possible.op == "and" else [possible])
    undrawn = {name: regression.hidden[name] for name in sorted(regression.hidden, key=action_of)}

    def guarded() -> Iterator[Operation]:
        while guards and guards[0].names.isdisjoint(undrawn):
            yield from lowering.require(Axiom(guards.pop(0), "poss"))

    def drawn(action: float) -> Iterator[Operation]:
        yield from guarded()
        for name in [name for name in undrawn if action_of(name) <= action]:
            yield from lowering.draw(name, Axiom(undrawn.pop(name), "noise"))
            yield from guarded()

    for action, is_reading, factor in regression.weights:
        yield from drawn(action)
        if is_reading:
            dist, seen = factor.args
            yield from lowering.observe(seen, Axiom(dist, "reading"))
        else:
            yield from lowering.weigh(Axiom(factor, "likelihood"))
    yield from drawn(math.inf)
