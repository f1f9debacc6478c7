"""A theory as a finite system: its reachable worlds are the states."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

from sitcalc import progress
from sitcalc.convert.alphabet import BOOLEAN, Alphabet, Observed, alphabet
from sitcalc.engine.rules import Axiom, Rule
from sitcalc.errors import QueryError, UndefinedBelief
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.worlds import World, successors, too_many
from sitcalc.formats.listing import ONE, Listing, system_of
from sitcalc.formats.listing import Move as Listed
from sitcalc.history import Actions, read_history
from sitcalc.queries.failures import explained
from sitcalc.steps import NoPrior, Regressor
from sitcalc.steps.domains import spread_over
from sitcalc.steps.operations import Draw, Weigh
from sitcalc.systems import System
from sitcalc.systems.storage.tables import normalised
from sitcalc.terms import value_of
from sitcalc.terms.values import Number, Rational, Value, is_rational, spell

MAX_STATES = 50_000

IMPOSSIBLE = "impossible"
NOTHING = "none"

# A world's values, in the order of the fluents. The sink has none.
State = tuple[Value, ...] | None


class Move(NamedTuple):
    target: int
    readings: tuple[str, ...]


def as_system(regressor: Regressor, actions: Actions | None, observe: Observed) -> System:
    letters = alphabet(regressor, actions, observe)
    try:
        with explained(lambda index: letters.actions[index]):
            return _Graph(regressor, letters).system()
    except Unsuited as reason:
        raise QueryError(f"this theory is not a finite system: {reason}") from None


class _Graph:
    """`moves[state][action]` has the probability of each move."""

    def __init__(self, regressor: Regressor, letters: Alphabet) -> None:
        self.letters = letters
        self.fluents = _fluents(regressor, letters)
        self.states: list[State] = []
        self._places: dict[State, int] = {}
        # The observed expressions that are not formulas.
        self._valued: set[str] = set()
        self.start = self._initial(regressor)
        rules = list(map(_keeping_readings, letters.ruled.rules))
        kept = frozenset([*self.fluents, *(name for rule in rules for name in _readings(rule))])
        self._run = regressor.onward(replace(letters.ruled, rules=rules), kept, 0)
        self._readings = [_readings(rules[kind]) for kind in letters.ruled.order]
        operations = [op for step in self._run.steps for op in step.operations]
        self.is_noisy = any(isinstance(op, Draw | Weigh) for op in operations) or any(
            outcome.distribution.kind == "reading" or not outcome.hidden
            for rule in rules
            for outcome in rule.outcomes
        )
        self.moves: list[list[dict[Move, Fraction]]] = []
        # The list grows as moves reach new states.
        for state in self.states:
            progress.advance(len(self.moves), len(self.states))
            self.moves.append([self._moves(state, a) for a in range(len(letters.actions))])

    def system(self) -> System:
        """An automaton shows what is observed in its states, and a POMDP on entering them."""
        names, shown = self._names(), list(map(self._shown, self.states))
        listing = Listing("pomdp" if self.is_noisy else "moore", [*names], [])
        for source, rows in zip(names, self.moves, strict=True):
            for action, row in zip(self.letters.actions, rows, strict=True):
                for (target, readings), chance in row.items():
                    seen = ", ".join([*readings, *shown[target]]) or NOTHING
                    listing.moves.append(Listed(source, action, names[target], seen, chance))
        if not self.is_noisy:
            listing.shows = {n: dict.fromkeys(s, ONE) for n, s in zip(names, shown, strict=True)}
            listing.observations = [t for t in self.letters.observed if t not in self._valued]
        listing.start = {names[place]: chance for place, chance in normalised(self.start).items()}
        return system_of(listing)

    def _initial(self, regressor: Regressor) -> dict[int, Fraction]:
        """A fluent with a Domain and no prior starts evenly spread."""
        nothing, kept = regressor.rulebook.ruled(read_history(())), frozenset(self.fluents)
        try:
            run = regressor.keeping(nothing, kept)
        except NoPrior as missing:
            unknown = regressor.rulebook.fluents(missing.fluents)
            _refuse_constraints(regressor, missing.fluents)
            even = {f.name: spread_over(f.domain) for f in unknown if f.domain is not None}
            run = regressor.assuming(even).keeping(nothing, kept)
        weights: dict[int, Fraction] = {}
        for world, weight in successors(run, 0, {}, MAX_STATES):
            place = self._place(self._state(world))
            weights[place] = weights.get(place, Fraction(0)) + _fraction(weight)
        if not weights:
            raise UndefinedBelief("belief is undefined: no initial world has weight")
        return weights

    def _moves(self, state: State, action: int) -> dict[Move, Fraction]:
        """What a precondition, a likelihood or a given outcome takes away goes to the sink."""
        weights: dict[Move, Number] = {}
        if state is not None:
            before = dict(zip(self.fluents, state, strict=True))
            for world, weight in successors(self._run, action, before, 10 * MAX_STATES):
                readings = tuple(spell(world[name]) for name in self._readings[action])
                move = Move(self._place(self._state(world)), readings)
                weights[move] = weights.get(move, 0) + weight
        lost = 1 - sum(weights.values(), Rational(0))
        if lost < 0:
            name = self.letters.actions[action]
            raise QueryError(f"the likelihood of `{name}` is above 1, so it is not a probability")
        if lost > 0:
            weights[Move(self._place(None), ())] = lost
        return {move: _fraction(weight) for move, weight in weights.items()}

    def _state(self, world: World) -> State:
        return tuple(map(world.__getitem__, self.fluents))

    def _place(self, state: State) -> int:
        if len(self.states) > MAX_STATES:
            raise too_many(MAX_STATES)
        place = self._places.setdefault(state, len(self.states))
        if place == len(self.states):
            self.states.append(state)
        return place

    def _names(self) -> list[str]:
        return [
            IMPOSSIBLE
            if state is None
            else _described(zip(self.fluents, state, strict=True)) or NOTHING
            for state in self.states
        ]

    def _shown(self, state: State) -> list[str]:
        if state is None:
            return [IMPOSSIBLE]
        world = dict(zip(self.fluents, state, strict=True))
        values = {text: value_of(term, world) for text, term in self.letters.observed.items()}
        self._valued.update(text for text, value in values.items() if value not in BOOLEAN)
        return [_described([item]) for item in values.items() if item[1] != "false"]


def _refuse_constraints(regressor: Regressor, unknown: tuple[str, ...]) -> None:
    for axiom in regressor.rulebook.axioms.constraints:
        for name in sorted(axiom.term.names.intersection(unknown)):
            raise QueryError(
                f"a system has one start, but the `constraint` on line {axiom.line} allows `{name}`"
                " many priors. Give it a `prior`, or ask for `bounds`."
            )


def _described(values: Iterable[tuple[str, Value]]) -> str:
    """`loc=hall, dirty(lab)`: what is true by its name, and what is false not at all."""
    named = (
        n if value == "true" else f"{n}={spell(value)}" for n, value in values if value != "false"
    )
    return ", ".join(named)


def _fluents(regressor: Regressor, letters: Alphabet) -> list[str]:
    """All of them, or where they cannot be listed, those that the actions and observations use."""
    rules = letters.ruled.rules
    listed = regressor.rulebook.axioms.fluent_names()
    used = regressor.fluents_in(letters.observed.values()).union(*(rule.effects for rule in rules))
    closed = regressor.closure(rules, used.union(listed or ()))
    return list(dict.fromkeys([*(listed or ()), *sorted(closed)]))


def _keeping_readings(rule: Rule) -> Rule:
    """Each open reading becomes a variable that the action sets, and so is still there after."""
    seen = (o.value for o in rule.outcomes if o.hidden and o.distribution.kind == "reading")
    kept = {f"@reading {place}": Axiom(value, "reading") for place, value in enumerate(seen)}
    return replace(rule, effects={**rule.effects, **kept}) if kept else rule


def _readings(rule: Rule) -> list[str]:
    return [name for name in rule.effects if name[0] == "@"]


def _fraction(weight: Number) -> Fraction:
    return Fraction(str(weight if is_rational(weight) else float(weight)))
