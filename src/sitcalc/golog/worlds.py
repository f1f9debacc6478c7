"""A program run in worlds that are known in full, as `chance` and `simulate` need them.

A world holds only the fluents that have mattered so far. When a test or an action needs another,
`Widened` is raised, and the run starts again with that one too.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple, TypeVar

from sitcalc.engine.rules import Axiom, Rule
from sitcalc.errors import QueryError
from sitcalc.history import read_history
from sitcalc.memo import Memo
from sitcalc.steps import Regressor
from sitcalc.steps.step import Run
from sitcalc.terms.names import Carried
from sitcalc.terms.values import Value, spell

Result = TypeVar("Result")

_BLANK = re.compile(r"""('(?:[^'\\]|\\.)*')|\b_\b""")


class Widened(Exception):
    def __init__(self, fluents: frozenset[str]) -> None:
        self.fluents = fluents


class Effect(NamedTuple):
    """The step of one action. It leaves the value of each reading in a variable of `readings`,
    and what the action earns in those of `rewards`."""

    action: str
    rule: Rule
    run: Run
    readings: Mapping[int, str]  # by the number of the `_` that it stands for, from 0
    rewards: Sequence[str]

    def shown(self, world: Mapping[str, Value]) -> list[str]:
        return [spell(world[name]) for name in self.readings.values()]

    def as_seen(self, world: dict[str, Value]) -> str:
        """The action with its readings filled in, which are taken out of `world`."""
        if not self.readings:
            return self.action
        values = {blank: spell(world.pop(name)) for blank, name in self.readings.items()}
        return blanks_filled(self.action, lambda blank: values.get(blank, "_"))


class Stage:
    """The steps of actions, for worlds that hold the fluents `kept`.

    The agent sees the outcomes whose kind is in `seen`: "reading", or in DT-Golog "noise" too.
    """

    def __init__(
        self,
        regressor: Regressor,
        kept: frozenset[str],
        seen: Sequence[str] = ("reading",),
        rewards: Callable[[str], Sequence[Axiom]] | None = None,
    ) -> None:
        self.regressor, self.kept, self._seen, self._rewards = regressor, kept, seen, rewards
        self._effects: Memo[str, Effect] = Memo(10_000)

    def __reduce__(self) -> tuple[Any, ...]:
        return Stage, (self.regressor, self.kept, self._seen, self._rewards)

    def need(self, fluents: frozenset[str]) -> None:
        if not fluents <= self.kept:
            raise Widened(self.kept | fluents)

    def effect(self, action: str) -> Effect:
        return self._effects.get(action) or self._effects.keep(action, self._effect(action))

    def _effect(self, action: str) -> Effect:
        ruled = self.regressor.rulebook.ruled(read_history([action]))
        (rule,) = ruled.rules
        _refuse_given(action, rule)
        read = [o.distribution._replace(term=o.value) for o in rule.outcomes]
        shown: dict[str, Axiom] = {
            Carried("shown", axiom.term.label): axiom for axiom in read if axiom.kind in self._seen
        }
        summands = self._rewards(action) if self._rewards else []
        earned: dict[str, Axiom] = {
            Carried("reward", place): axiom for place, axiom in enumerate(summands)
        }
        ruled = replace(ruled, rules=[replace(rule, effects={**rule.effects, **shown, **earned})])
        kept = self.regressor.closure(ruled.rules, self.kept.union(shown, earned))
        self.need(kept.difference(shown, earned))
        readings = {int(axiom.term.label[1:]) - 1: name for name, axiom in shown.items()}
        return Effect(action, rule, self.regressor.onward(ruled, kept, 0), readings, list(earned))


def blanks_filled(action: str, filler: Callable[[int], str]) -> str:
    """`filler` gets the number of each `_` in the text, from 0."""
    blanks = count()
    return _BLANK.sub(lambda found: found[1] or filler(next(blanks)), action)


def reading_blanks(regressor: Regressor, action: str) -> list[int]:
    """Which of an action's `_` are its readings. Prolog names them `_1`, `_2` and so on."""
    (rule,) = regressor.rulebook.ruled(read_history([action])).rules
    readings = (o.value for o in rule.outcomes if o.hidden and o.distribution.kind == "reading")
    return [int(value.label[1:]) - 1 for value in readings]


def widening(fluents: Iterable[str], work: Callable[[frozenset[str]], Result]) -> Result:
    kept = frozenset(fluents)
    while True:
        try:
            return work(kept)
        except Widened as wider:
            kept = wider.fluents


def _refuse_given(action: str, rule: Rule) -> None:
    if rule.likelihood and rule.likelihood.kind != "prob0":
        raise QueryError(
            f"the program does `{action}`, whose `likelihood` cannot be drawn from."
            " Describe the sensor with `reading`."
        )
    if not all(outcome.hidden for outcome in rule.outcomes):
        raise QueryError(f"the program does `{action}`, but must leave `_` for what nature chooses")
