"""The history that a theory's policy is told: which action each step was, and what it showed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sitcalc.convert.system import NOTHING
from sitcalc.engine import wire
from sitcalc.engine.respell import respell
from sitcalc.errors import QueryError, UndefinedBelief
from sitcalc.golog.listed import Seen
from sitcalc.golog.survey import Survey, assumptions
from sitcalc.golog.worlds import reading_blanks
from sitcalc.history import Actions, History, read_history
from sitcalc.memo import Memo
from sitcalc.policies.controller import Controller
from sitcalc.policies.policy import Node
from sitcalc.steps import Regressor
from sitcalc.steps.rulebook import ground_actions
from sitcalc.terms.values import spell

Step = tuple[str, Seen]


class Reader:
    """For histories that begin with `past`."""

    def __init__(self, regressor: Regressor, past: History) -> None:
        self._rulebook, self._survey = regressor.rulebook, Survey(regressor)
        self._past = self._texts(past)
        self._steps: Memo[tuple[str, tuple[str, ...]], Step] = Memo(10_000)

    def follow(
        self, history: Actions, choices: Callable[[], Sequence[str]], take: Callable[[Step], object]
    ) -> None:
        """Hand each step after the past to `take`. It must be one of the `choices` then."""
        texts, known = self._texts(read_history(history)), len(self._past)
        if texts and list(map(_plain, texts[:known])) != list(map(_plain, self._past)):
            raise QueryError(
                "give the whole history, which begins with the one that this policy was asked for"
            )
        rest = iter(texts[known:])
        for text in rest:
            key = text, tuple(choices())
            action, seen = self._steps.get(key) or self._steps.keep(key, self._step(*key))
            results = (_result(action, f, next(rest, "")) for f in self._survey.senses(action))
            take((action, (*seen, *results)))

    def matched(self, text: str, names: Sequence[str]) -> list[Any]:
        """The place of the action that `text` is an instance of, and its values for each `_`."""
        request = "deciding", "done", list(map(respell, names)), respell(text)
        return list(self._rulebook.axioms.ask(*request)[1])

    def _texts(self, history: History) -> list[str]:
        return ground_actions(self._rulebook.ruled(history))

    def _step(self, text: str, choices: Sequence[str]) -> Step:
        """The agent never sees a `noise` argument, so a value for one is passed over."""
        for action in choices:
            outcomes = self._survey.outcomes(action)
            for outcome in outcomes:
                if _plain(outcome) == _plain(text):
                    return action, (outcome,) * (len(outcomes) > 1)
            if len(outcomes) > 1 and _plain(action) == _plain(text):
                raise QueryError(
                    f"a policy chooses by what was seen, so give the outcome of `{text}` in its"
                    f" place, such as `{outcomes[0]}`"
                )
        names = [action for action in choices if not assumptions(action)]
        if not (found := self.matched(text, names)):
            raise QueryError(f"`{text}` is not among the actions that this policy allows there")
        action, given = names[found[0]], found[1]
        tokens = [given[blank] for blank in reading_blanks(self._survey.regressor, action)]
        if not all(tokens):
            raise QueryError(f"a policy chooses by what was seen, so give the reading of `{text}`")
        return action, tuple(spell(wire.value(token)) for (token,) in tokens)


class Told:
    """A controller that is told of histories. `sights` has the number of each thing seen."""

    def __init__(self, reader: Reader, controller: Controller, sights: Mapping[Seen, int]) -> None:
        self._reader, self._controller, self._sights = reader, controller, sights
        self._letters = {name: at for at, name in enumerate(controller.actions) if name}

    def nodes(self) -> list[Node]:
        return self._controller.nodes()

    def action(self, history: Actions) -> str | None:
        steps: list[Step] = []
        names = tuple(self._letters)
        self._reader.follow(history, lambda: names, steps.append)
        for action, seen in steps:
            if seen not in self._sights:
                raise UndefinedBelief(
                    f"belief is undefined: no world gives the reading {label(seen)} of `{action}`"
                )
        return self._controller.action([(self._letters[a], self._sights[o]) for a, o in steps])


def label(seen: Seen) -> str:
    return ", ".join(seen) or NOTHING


def _result(action: str, fluent: str, text: str) -> str:
    """IndiGolog names either the fluent or the action that sensed it."""
    for subject in (fluent, action):
        if _plain(text).startswith(start := _plain(f"e({subject},")):
            return f"e({fluent},{_plain(text)[len(start) :]}"
    raise QueryError(
        f"a policy chooses by what was seen, so give `e({fluent}, Value)` after `{action}`"
    )


def _plain(action: str) -> str:
    return action.replace(" ", "")
