"""The policy of a theory: its worlds become a model, in which the agent sees only the readings."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from sitcalc.convert.alphabet import Alphabet, alphabet
from sitcalc.convert.rewards import Rewards, rewards_of
from sitcalc.convert.worlds import Worlds
from sitcalc.errors import QueryError
from sitcalc.evaluate.block import Unsuited
from sitcalc.golog.survey import Survey
from sitcalc.history import Actions, History, read_history
from sitcalc.policies import knowledge
from sitcalc.policies.controller import FAINT, Controller
from sitcalc.policies.histories import Reader, Told, label
from sitcalc.policies.knowledge import Situations
from sitcalc.policies.model import Model, Moves
from sitcalc.policies.policy import Policy
from sitcalc.policies.programs.choices import HASTE, Found
from sitcalc.policies.programs.question import Question, nothing_earned
from sitcalc.policies.solver import Settings, solve
from sitcalc.queries.failures import explained
from sitcalc.steps import NoPrior, Regressor
from sitcalc.steps.lowering import written_out
from sitcalc.steps.past import mentions_past
from sitcalc.systems.storage.arrays import Ints
from sitcalc.terms import Term, value_of
from sitcalc.terms.values import holds


def policy(
    regressor: Regressor,
    program: str | None,
    history: Actions,
    *,
    actions: Actions | None,
    goal: str | None,
    horizon: int | None,
    discount: float | None,
    gap: float,
    seconds: float,
) -> Policy:
    past = read_history(history)
    try:
        if program is None and Survey(regressor).summary.dialect == "":
            found = _of_worlds(regressor, past, actions, goal, horizon, discount, gap, seconds)
            earns = goal is None
        else:
            aim = None if goal is None else _goal(regressor, goal, past, frozenset())
            question = Question(regressor, program, past, actions, aim)
            found, earns = question.answer(horizon, discount, gap, seconds), question.earns
    except Unsuited as reason:
        raise QueryError(
            f"a policy needs finitely many worlds and readings, but {reason}. Model such values"
            " in steps, with `discrete_uniform`, `binomial` or `categorical`."
        ) from None
    except NoPrior as missing:
        raise QueryError(f"{missing}. A policy needs a `prior`.") from None
    low, high, strategy = found
    if not earns:
        low, high = max(low, 0), min(high, 1)
    return Policy(low, high, strategy)


def _of_worlds(
    regressor: Regressor,
    past: History,
    actions: Actions | None,
    goal: str | None,
    horizon: int | None,
    discount: float | None,
    gap: float,
    seconds: float,
) -> Found:
    """Only the fluents that matter are explored, and only as far as the horizon."""
    letters = alphabet(regressor, actions, ())
    _refuse_weighed(letters)
    if goal is None:
        aim, rewards = None, _rewards(regressor, letters)
    else:
        aim = _goal(regressor, goal, past, letters.ruled.symbols)
        rewards = Rewards.none(len(letters.actions))
    discount = rewards.discount if discount is None else discount
    settings = Settings.checked(horizon, discount, gap, seconds)
    worlds = Worlds(regressor, letters, rewards, [], regressor.fluents_in([aim] if aim else []))
    worlds.explore(regressor, past, settings.horizon)
    arrays = _Arrays(worlds, letters.actions, aim)
    model, situations = arrays.model(settings.horizon)
    solution, seen = solve(model, settings), list(map(label, arrays.readings))
    controller = Controller(solution, arrays.actions, seen, situations)
    high = solution.high + HASTE * settings.steps * (aim is not None)
    return solution.low, high, Told(Reader(regressor, past), controller, arrays.readings)


def _refuse_weighed(letters: Alphabet) -> None:
    """The agent chooses an action, and nature its outcome."""
    for name, kind in zip(letters.actions, letters.ruled.order.tolist(), strict=True):
        rule = letters.ruled.rules[kind]
        if rule.likelihood:
            raise QueryError(
                f"`{name}` has a `likelihood`, which does not say what the agent chooses and what"
                " it sees. Use `reading` and `noise`, or leave it out of `actions`."
            )
        if not all(outcome.hidden for outcome in rule.outcomes):
            raise QueryError(f"the agent cannot choose the outcome of `{name}`. Write `_` for it.")


def _rewards(regressor: Regressor, letters: Alphabet) -> Rewards:
    if not (rewards := rewards_of(regressor, letters.actions)):
        raise nothing_earned()
    return rewards


def _goal(regressor: Regressor, goal: str, past: History, symbols: frozenset[str]) -> Term:
    symbols |= regressor.rulebook.ruled(past).symbols
    term = written_out(regressor.term(goal, True, symbols))
    if mentions_past(term):
        raise QueryError("a goal is about the state at the end, so it cannot use `after`")
    return term


class _Arrays:
    """Explored worlds as arrays.

    With a goal, the first action is None. It stops: it earns 1 where the goal holds, and leads to
    the last state, in which nothing happens. Neither does anything in a state beyond the horizon.
    """

    def __init__(self, worlds: Worlds, actions: Sequence[str], goal: Term | None) -> None:
        self.worlds, first = worlds, int(goal is not None)
        self.actions: list[str | None] = [*[None] * first, *actions]
        self.readings: dict[tuple[str, ...], int] = {(): 0}
        shape = len(worlds.states) + 1, len(self.actions)
        self.possible, self.rewards = np.ones(shape, bool), np.zeros(shape)
        self.rewards[: len(worlds.rewards), first:] = np.reshape(worlds.rewards, (-1, len(actions)))
        self.final = np.zeros(shape[0])
        if goal is not None:
            with explained(str):
                reached = [
                    s is not None and holds(value_of(goal, worlds.world(s))) for s in worlds.states
                ]
            self.final[:-1] = self.rewards[:-1, 0] = reached
            self.rewards[:-1, 1:] = -HASTE
        self.moves = self._moves(first)

    def _moves(self, first: int) -> Moves:
        worlds, (states, actions) = self.worlds, self.possible.shape
        entries = [(0, state, states - 1, 0, 1.0) for state in range(states) if first]
        for state, rows in enumerate(worlds.moves):
            for action, row in enumerate(rows, first):
                for (target, readings), chance in row.items():
                    seen = self.readings.setdefault(readings, len(self.readings))
                    entries.append((action, state, target, seen, max(float(chance), FAINT)))
                    if worlds.states[target] is None:
                        self.possible[state, action] = False
        idle = range(len(worlds.moves), states)
        entries += [(a, state, state, 0, 1.0) for state in idle for a in range(first, actions)]
        return Moves(*map(np.array, zip(*entries, strict=True)))

    def model(self, horizon: int | None) -> tuple[Model, Situations]:
        """In which no policy takes an action that may be impossible."""
        moves, (states, actions) = self.moves, self.possible.shape
        state: Ints = np.arange(states)
        situations = Situations.single(states, actions)
        if not self.possible.all():
            nodes = knowledge.known_sets(moves, self.possible, list(self.worlds.start), horizon)
            nodes = knowledge.never_stuck(nodes, horizon)
            moves, state, situations = knowledge.product(moves, nodes, states, actions)
        prior = np.zeros(states)
        for place, chance in self.worlds.start.items():
            prior[place] = max(float(chance), FAINT)
        start = csr_array((prior[state] * (situations.of_state == 0))[None])
        rewards = self.rewards[state[:, None], situations.does[situations.of_state]]
        return Model.of_moves(moves, rewards, start, self.final[state]), situations
