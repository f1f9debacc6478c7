"""A program run in worlds that are known in full, as `chance` and `simulate` need them.

A world holds only the fluents that have mattered so far. When a test or an action needs another,
`Widened` is raised, and the run starts again with that one too.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import count
from typing import NamedTuple, TypeVar

from sitcalc.engine.rules import Rule
from sitcalc.errors import QueryError
from sitcalc.history import read_history
from sitcalc.memo import Memo
from sitcalc.steps import Regressor
from sitcalc.steps.step import Run
from sitcalc.terms.values import Value, spell

Result = TypeVar("Result")

_BLANK = re.compile(r"""('(?:[^'\\]|\\.)*')|\b_\b""")


class Widened(Exception):
    def __init__(self, fluents: frozenset[str]) -> None:
        self.fluents = fluents


class Effect(NamedTuple):
    """The step of one action. It leaves the value of each reading in a variable of `readings`."""

    action: str
    rule: Rule
    run: Run
    readings: Mapping[int, str]  # by the number of the `_` that it stands for, from 0

    def as_seen(self, world: dict[str, Value]) -> str:
        """The action with its readings filled in, which are taken out of `world`."""
        if not self.readings:
            return self.action
        values = {blank: spell(world.pop(name)) for blank, name in self.readings.items()}
        return blanks_filled(self.action, lambda blank: values.get(blank, "_"))


class Stage:
    """The steps of actions, for worlds that hold the fluents `kept`."""

    def __init__(self, regressor: Regressor, kept: frozenset[str], is_seen: bool) -> None:
        self.regressor, self.kept, self._is_seen = regressor, kept, is_seen
        self._effects: Memo[str, Effect] = Memo(10_000)

    def need(self, fluents: frozenset[str]) -> None:
        if not fluents <= self.kept:
            raise Widened(self.kept | fluents)

    def effect(self, action: str) -> Effect:
        return self._effects.get(action) or self._effects.keep(action, self._effect(action))

    def _effect(self, action: str) -> Effect:
        ruled = self.regressor.rulebook.ruled(read_history([action]))
        (rule,) = ruled.rules
        _refuse_given(action, rule)
        read = [o.distribution._replace(term=o.value) for o in rule.outcomes if self._is_seen]
        shown = {f"@{axiom.term.label}": axiom for axiom in read if axiom.kind == "reading"}
        ruled = replace(ruled, rules=[replace(rule, effects={**rule.effects, **shown})])
        kept = self.regressor.closure(ruled.rules, self.kept.union(shown))
        self.need(kept.difference(shown))
        readings = {int(name[2:]) - 1: name for name in shown}
        return Effect(action, rule, self.regressor.onward(ruled, kept, 0), readings)


def blanks_filled(action: str, filler: Callable[[int], str]) -> str:
    """`filler` gets the number of each `_` in the text, from 0."""
    blanks = count()
    return _BLANK.sub(lambda found: found[1] or filler(next(blanks)), action)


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
