"""The worlds that some actions reach, with the moves between them and what those earn."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from sitcalc import progress
from sitcalc.convert.alphabet import Alphabet
from sitcalc.convert.rewards import Rewards
from sitcalc.engine.rules import Axiom, Rule
from sitcalc.errors import QueryError, UndefinedBelief
from sitcalc.evaluate.worlds import World, successors, too_many
from sitcalc.history import History
from sitcalc.queries.failures import explained
from sitcalc.steps import Regressor
from sitcalc.steps.operations import Draw, Observe, Operation, Weigh
from sitcalc.steps.step import START, Step
from sitcalc.systems.storage.tables import normalised, summed
from sitcalc.terms import number_of, var
from sitcalc.terms.names import Carried, Slot
from sitcalc.terms.values import Number, Rational, Value, is_rational, spell

MAX_STATES = 50_000
ROUNDING = 1e-12  # tolerance: how far probabilities that are not rational may miss a sum of 1

# The roles of variables that an action sets beside its fluents, which last beyond it.
READING, REWARD = "reading", "reward"

# A world's values, in the order of the fluents. The sink has none.
State = tuple[Value, ...] | None


class Move(NamedTuple):
    target: int
    readings: tuple[str, ...]


class Worlds:
    """`moves[state][action]` has the probability of each move, and `rewards` what it earns.

    What a precondition, a likelihood or a given outcome takes away goes to the sink. The `fluents`
    are those `listed`, then those `used` and all that they, the readings and the rewards depend on.
    """

    def __init__(
        self,
        regressor: Regressor,
        letters: Alphabet,
        rewards: Rewards,
        listed: list[str],
        used: frozenset[str],
    ) -> None:
        self._actions, ruled = letters.actions, letters.ruled
        own = (ruled.rules[kind] for kind in ruled.order)
        self.rules = list(map(_keeping_outputs, own, rewards.summands))
        outputs = frozenset(name for rule in self.rules for name in _outputs(rule, READING, REWARD))
        kept = regressor.closure(self.rules, outputs.union(listed, used))
        self.fluents = [*listed, *sorted(kept.difference(outputs, listed))]
        each = replace(ruled, rules=self.rules, order=np.arange(len(self.rules)))
        self._run = regressor.onward(each, kept, 0)
        self._readings = [_outputs(rule, READING) for rule in self.rules]
        self._rewards = [list(map(var, _outputs(rule, REWARD))) for rule in self.rules]
        self.states: list[State] = []
        self._places: dict[State, int] = {}
        self.start: dict[int, Fraction] = {}
        self.moves: list[list[dict[Move, Fraction]]] = []
        self.rewards: list[list[float]] = []

    @property
    def is_noisy(self) -> bool:
        operations = (op for step in self._run.steps for op in step.operations)
        return any(isinstance(op, Draw | Weigh) for op in operations) or any(
            outcome.distribution.kind == "reading" or not outcome.hidden
            for rule in self.rules
            for outcome in rule.outcomes
        )

    def world(self, state: tuple[Value, ...]) -> World:
        return dict(zip(self.fluents, state, strict=True))

    def explore(self, regressor: Regressor, history: History, depth: int | None = None) -> None:
        """From the belief after `history`. States first met after `depth` actions get no moves.

        Raises `Unsuited` if some action has infinitely many results.
        """
        with explained(history.place):
            weights = self._belief(regressor, history)
        self.start = normalised({self._place(state): _fraction(w) for state, w in weights.items()})
        level = 0
        with explained(self._actions.__getitem__):
            while len(self.moves) < len(self.states) and level != depth:
                for state in self.states[len(self.moves) :]:
                    progress.advance(len(self.moves), len(self.states))
                    results = [self._result(state, a) for a in range(len(self._actions))]
                    self.moves.append([moves for moves, _ in results])
                    self.rewards.append([reward for _, reward in results])
                level += 1

    def _belief(self, regressor: Regressor, history: History) -> dict[State, Number]:
        run = regressor.keeping(regressor.rulebook.ruled(history), frozenset(self.fluents))
        steps = [Step(tuple(map(_by_density, step.operations))) for step in run.steps]
        run = replace(run, steps=steps)
        weights: dict[frozenset[tuple[str, Value]], Number] = {frozenset(): Rational(1)}
        for position, index in enumerate(run.index.tolist()):
            total = sum(weights.values())
            weights = summed(
                (
                    frozenset(item for item in after.items() if not isinstance(item[0], Slot)),
                    share / total * p,
                )
                for before, share in weights.items()
                for after, p in successors(run, position, dict(before), MAX_STATES)
            )
            if len(weights) > MAX_STATES:
                raise too_many(MAX_STATES)
            if not weights and index == START:
                raise UndefinedBelief("belief is undefined: no initial world has weight")
            if not weights:
                message = f"belief is undefined: no world is left after {history.place(index)}"
                raise UndefinedBelief(message, index)
        return summed((self._state(dict(world)), weight) for world, weight in weights.items())

    def _result(self, state: State, action: int) -> tuple[dict[Move, Fraction], float]:
        weights: dict[Move, Number] = {}
        earned: Number = Rational(0)
        if state is not None:
            for world, weight in successors(self._run, action, self.world(state), 10 * MAX_STATES):
                readings = tuple(spell(world[name]) for name in self._readings[action])
                move = Move(self._place(self._state(world)), readings)
                weights[move] = weights.get(move, 0) + weight
                earned += sum(weight * number_of(name, world) for name in self._rewards[action])
        lost = 1 - sum(weights.values(), Rational(0))
        allowed = 0 if is_rational(lost) else ROUNDING
        if lost < -allowed:
            name = self._actions[action]
            raise QueryError(f"the likelihood of `{name}` is above 1, so it is not a probability")
        if lost > allowed:
            weights[Move(self._place(None), ())] = lost
        return {move: _fraction(weight) for move, weight in weights.items()}, float(earned)

    def _state(self, world: World) -> State:
        return tuple(map(world.__getitem__, self.fluents))

    def _place(self, state: State) -> int:
        if len(self.states) > MAX_STATES:
            raise too_many(MAX_STATES)
        place = self._places.setdefault(state, len(self.states))
        if place == len(self.states):
            self.states.append(state)
        return place


def _keeping_outputs(rule: Rule, rewards: list[Axiom]) -> Rule:
    seen = (o.value for o in rule.outcomes if o.hidden and o.distribution.kind == "reading")
    kept: dict[str, Axiom] = {
        Carried(READING, place): Axiom(value, "reading") for place, value in enumerate(seen)
    }
    kept |= {Carried(REWARD, place): axiom for place, axiom in enumerate(rewards)}
    return replace(rule, effects={**rule.effects, **kept}) if kept else rule


def _outputs(rule: Rule, *roles: str) -> list[str]:
    return [name for name in rule.effects if isinstance(name, Carried) and name.role in roles]


def _by_density(operation: Operation) -> Operation:
    """A real reading that is already in the history only weighs the worlds."""
    if isinstance(operation, Observe) and all(b.is_continuous for b in operation.branches):
        return Weigh(operation.density, axiom=operation.axiom)
    return operation


def _fraction(weight: Number) -> Fraction:
    exact = Rational(weight if is_rational(weight) else str(float(weight)))
    return Fraction(int(exact.numerator), int(exact.denominator))
