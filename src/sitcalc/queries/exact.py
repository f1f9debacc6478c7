"""The belief as a sympy expression: a rational, a closed form, or else a sum or an integral."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sitcalc.deadline import check_deadline, deadline, seconds_left
from sitcalc.engine.rules import Axiom
from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import ImpossibleCondition, Settings, Stopped, Unsuited
from sitcalc.evaluate.discrete import exact_probability
from sitcalc.evaluate.parts import Parts
from sitcalc.evaluate.probability import probability
from sitcalc.evaluate.sweep import Sweep
from sitcalc.evaluate.ties import settled
from sitcalc.history import Actions
from sitcalc.queries.failures import explained
from sitcalc.steps.lowering import checked
from sitcalc.steps.regressor import Question, Regressor
from sitcalc.steps.step import Run
from sitcalc.symbolic.belief import belief_formula
from sitcalc.symbolic.worlds import Worlds
from sitcalc.terms import TRUE, Term, names_in
from sitcalc.terms.reals import symbolic
from sitcalc.terms.values import Fault

# Sizes are limited too, but cases within cases can take long without any one of them being large.
DEFAULT_TIMEOUT = 60

# A formula that has been found is not held back for long by the numerical check.
_CHECK_TIMEOUT = 10


def exact(regressor: Regressor, formula: str, history: Actions, given: str | None) -> Any:
    formulas = [formula] if given is None else [formula, given]
    question, parameters = open_question(regressor, history, formulas)
    run, (asked, condition) = settled(question.run), [*question.terms, TRUE][:2]
    patience = DEFAULT_TIMEOUT if seconds_left() == math.inf else None
    with explained(question.history.place), deadline(patience):
        if parameters:
            return _with_parameters(run, asked, condition, parameters)
        try:
            value = _without_parameters(run, asked, condition)
        except (Stopped, ImpossibleCondition, Fault):
            _raise_what_bel_would(run, asked, condition)
            raise
        _raise_what_bel_would(run, asked, condition)
        return value


def open_question(
    regressor: Regressor, history: Actions, formulas: Sequence[str]
) -> tuple[Question, dict[str, bool]]:
    """The question, and whether each parameter that it leaves open is positive."""
    opened = Regressor(regressor.rulebook, regressor.parameters, is_symbolic=True)
    question = opened.question(history, formulas)
    reads = (operation.reads for step in question.run.steps for operation in step.operations)
    mentioned = names_in(question.terms).union(*reads)
    declared = regressor.rulebook.axioms.parameters
    return question, {name: declared[name] for name in declared if name in mentioned}


def _without_parameters(run: Run, formula: Term, given: Term) -> Any:
    """The parts that the question is not about cancel."""
    parts = Parts(run)
    own = parts.run_of(_linked(parts, formula, given))
    with suppress(Unsuited):
        both, condition = (checked(Axiom(term, "query"))[1] for term in (given & formula, given))
        below = 1 if condition is TRUE else exact_probability(own, condition)
        if not below:
            raise ImpossibleCondition
        return symbolic(exact_probability(own, both) / below)
    return belief_formula(Worlds(own, {}), formula, given)


def _with_parameters(run: Run, formula: Term, given: Term, parameters: dict[str, bool]) -> Any:
    """Another part matters only if it leaves no world whatever the parameters are."""
    parts = Parts(run)
    asked = _linked(parts, formula, given)
    stopping = {parts.of_strand(strand) for _, strand in parts.strands if strand.may_stop}
    for part in sorted((part for part in stopping if part.isdisjoint(asked)), key=min):
        with suppress(LimitExceeded):
            Worlds(parts.run_of(part), parameters)
        check_deadline()
    return belief_formula(Worlds(parts.run_of(asked), parameters), formula, given)


def _linked(parts: Parts, *terms: Term) -> frozenset[str]:
    return frozenset[str]().union(*(parts.of_name.get(name, ()) for name in names_in(terms)))


def _raise_what_bel_would(run: Run, formula: Term, given: Term) -> None:
    """Numbers settle what algebra cannot: whether a curved region is empty, or a total finite."""
    check_deadline()
    with suppress(LimitExceeded), deadline(min(_CHECK_TIMEOUT, max(seconds_left() / 2, 1e-3))):
        probability(Sweep(run, Settings()), formula, given)
