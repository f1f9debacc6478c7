"""A theory as a finite system: its reachable worlds are the states."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from sitcalc.convert.alphabet import BOOLEAN, Alphabet, Observed, alphabet
from sitcalc.convert.rewards import Rewards, rewards_of
from sitcalc.convert.worlds import State, Worlds
from sitcalc.errors import QueryError, TheoryError
from sitcalc.evaluate.block import Unsuited
from sitcalc.formats.building import system_of
from sitcalc.history import Actions, read_history
from sitcalc.steps import NoPrior, Regressor
from sitcalc.steps.domains import spread_over
from sitcalc.systems import System
from sitcalc.systems.listing import ONE, Listing, Move
from sitcalc.systems.rewards import Payoff
from sitcalc.terms import value_of
from sitcalc.terms.values import Value, spell

IMPOSSIBLE = "impossible"
NOTHING = "none"


def as_system(regressor: Regressor, actions: Actions | None, observe: Observed) -> System:
    letters = alphabet(regressor, actions, observe)
    rewards = _rewards(regressor, letters)
    worlds = Worlds(regressor, letters, rewards, *_fluents(regressor, letters))
    try:
        worlds.explore(_with_priors(regressor, worlds.fluents), read_history(()))
    except Unsuited as reason:
        raise QueryError(f"this theory is not a finite system: {reason}") from None
    system = system_of(_listing(worlds, letters))
    if not rewards:
        return system
    expected = np.array(worlds.rewards).T
    return system.with_payoff(Payoff.checked(expected, rewards.discount, expected.shape))


def _rewards(regressor: Regressor, letters: Alphabet) -> Rewards:
    """A theory may have a `reward/2` that means something else, and is a system all the same."""
    try:
        return rewards_of(regressor, letters.actions)
    except (TheoryError, QueryError) as fault:
        warnings.warn(f"this system has no rewards: {fault}", stacklevel=4)
        return Rewards.none(len(letters.actions))


def _fluents(regressor: Regressor, letters: Alphabet) -> tuple[list[str], frozenset[str]]:
    """All of them, or where they cannot be listed, those that the actions and observations use."""
    listed = regressor.rulebook.axioms.fluent_names() or []
    changed = (rule.effects for rule in letters.ruled.rules)
    used = regressor.fluents_in(letters.observed.values()).union(*changed)
    return listed, used


def _with_priors(regressor: Regressor, fluents: list[str]) -> Regressor:
    """A fluent with a Domain and no prior starts evenly spread, unless something is known of it."""
    try:
        regressor.keeping(regressor.rulebook.ruled(read_history(())), frozenset(fluents))
        return regressor
    except NoPrior as missing:
        unknown = regressor.rulebook.fluents(missing.fluents)
    for axiom in regressor.rulebook.axioms.constraints:
        for name in sorted(axiom.term.names.intersection(fluent.name for fluent in unknown)):
            raise QueryError(
                f"a system has one start, but the `constraint` on line {axiom.line} allows `{name}`"
                " many priors. Give it a `prior`, or ask for `bounds`."
            )
    return regressor.assuming(
        {f.name: spread_over(f.domain) for f in unknown if f.domain is not None}
    )


def _listing(worlds: Worlds, letters: Alphabet) -> Listing:
    """An automaton shows what is observed in its states, and a POMDP on entering them."""
    names = [_name(worlds, state) for state in worlds.states]
    values = [_observed(worlds, letters, state) for state in worlds.states]
    shown = [[_described([item]) for item in row.items() if item[1] != "false"] for row in values]
    listing = Listing("pomdp" if worlds.is_noisy else "moore", [*names], [])
    listing.start = {names[place]: chance for place, chance in worlds.start.items()}
    for source, rows in zip(names, worlds.moves, strict=True):
        for action, row in zip(letters.actions, rows, strict=True):
            for (target, readings), chance in row.items():
                seen = ", ".join([*readings, *shown[target]]) or NOTHING
                listing.moves.append(Move(source, action, names[target], seen, chance))
    if worlds.is_noisy:
        return listing
    valued = {text for row in values for text, value in row.items() if value not in BOOLEAN}
    return replace(
        listing,
        shows={name: dict.fromkeys(s, ONE) for name, s in zip(names, shown, strict=True)},
        observations=[text for text in letters.observed if text not in valued],
    )


def _name(worlds: Worlds, state: State) -> str:
    return IMPOSSIBLE if state is None else _described(worlds.world(state).items()) or NOTHING


def _observed(worlds: Worlds, letters: Alphabet, state: State) -> dict[str, Value]:
    if state is None:
        return {IMPOSSIBLE: "true"}
    world = worlds.world(state)
    return {text: value_of(term, world) for text, term in letters.observed.items()}


def _described(values: Iterable[tuple[str, Value]]) -> str:
    """`loc=hall, dirty(lab)`: what is true by its name, and what is false not at all."""
    named = (
        n if value == "true" else f"{n}={spell(value)}" for n, value in values if value != "false"
    )
    return ", ".join(named)
