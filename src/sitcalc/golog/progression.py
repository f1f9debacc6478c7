"""Belief in a theory of Reiter's that has only one world, and so is 0 or 1."""

from __future__ import annotations

from sitcalc.engine import wire
from sitcalc.errors import QueryError
from sitcalc.history import History
from sitcalc.history.numerals import encode
from sitcalc.steps import Regressor
from sitcalc.steps.past import mentions_past
from sitcalc.terms import value_of
from sitcalc.terms.values import Fault, holds


def projected(regressor: Regressor, formula: str, history: History) -> bool | None:
    """Prolog carries the state through the whole history in one request.

    None if anything is amiss, such as an impossible action: regression then finds and explains it.
    """
    actions, order = encode(history.texts())
    try:
        term = regressor.term(formula, True, actions)
        if mentions_past(term):
            return None
        names = sorted(term.names)
        _, found = regressor.rulebook.axioms.ask("project", actions, order.tolist(), names)
        if not found:
            return None
        return holds(value_of(term, dict(zip(names, map(wire.value, found[0]), strict=True))))
    except (QueryError, Fault):
        return None
