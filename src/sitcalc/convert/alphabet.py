"""The actions and the observations of a theory, when it is taken as a transition system."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from sitcalc.engine.rules import Domain, Fluent
from sitcalc.errors import QueryError
from sitcalc.history import Actions, read_history
from sitcalc.history.texts import split
from sitcalc.steps import Regressor
from sitcalc.steps.lowering import written_out
from sitcalc.steps.past import mentions_past
from sitcalc.steps.ranges import outcomes
from sitcalc.steps.rulebook import Rulebook, Ruled
from sitcalc.terms import FALSE, TRUE, Term

MAX_ACTIONS = 10_000

BOOLEAN = ("false", "true")

Observed = str | Iterable[str]


class Alphabet(NamedTuple):
    """The action at each place of `ruled` has the name at that place of `actions`."""

    actions: list[str]
    ruled: Ruled
    observed: dict[str, Term]


def alphabet(regressor: Regressor, actions: Actions | None, observe: Observed) -> Alphabet:
    """An action with `_` for an argument that is not hidden stands for all that are declared."""
    rulebook = regressor.rulebook
    given = ["_"] if actions is None else read_history(actions).texts()
    names = list(dict.fromkeys(name for text in given for name in _instances(rulebook, text)))
    if not 0 < len(names) <= MAX_ACTIONS:
        raise QueryError(f"a system needs from 1 to {MAX_ACTIONS:,} actions, not {len(names):,}")
    ruled = rulebook.ruled(read_history(names))
    texts = split(observe)[0] if isinstance(observe, str) else observe
    observed = {text: written_out(regressor.term(text, False, ruled.symbols)) for text in texts}
    if any(map(mentions_past, observed.values())):
        raise QueryError("what is observed is the present state, so it cannot use `after`")
    return Alphabet(names, ruled, observed)


def finite_domain(fluent: Fluent) -> Domain | None:
    """The declared Domain, or the truth values for a fluent that starts as one."""
    if fluent.domain is None and fluent.start and outcomes(fluent.start.term) <= {TRUE, FALSE}:
        return BOOLEAN
    return fluent.domain


def _instances(rulebook: Rulebook, text: str) -> list[str]:
    if text != "_":
        try:
            rulebook.ruled(read_history([text]))
            return [text]
        except QueryError:
            if "_" not in text:
                return [text]
    kind, found = rulebook.axioms.ask("repertoire", text)[1]
    if kind == "open":
        raise QueryError(
            f"the actions `{found}` cannot be listed. Name some, with `actions` or --actions."
        )
    return found or ([] if text == "_" else [text])
