"""The policy of a theory: its worlds become a model, in which the agent sees only the readings."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from sitcalc.convert.alphabet import Alphabet, alphabet
from sitcalc.convert.rewards import Rewards, rewards_of
from sitcalc.convert.system import NOTHING
from sitcalc.convert.worlds import Worlds
from sitcalc.engine import wire
from sitcalc.engine.respell import respell
from sitcalc.engine.rules import Rule
from sitcalc.errors import QueryError, UndefinedBelief
from sitcalc.evaluate.block import Unsuited
from sitcalc.history import Actions, History, read_history
from sitcalc.policies import knowledge
from sitcalc.policies.controller import FAINT, Controller, Step
from sitcalc.policies.knowledge import Situations
from sitcalc.policies.model import Model, Moves
from sitcalc.policies.policy import Node, Policy
from sitcalc.policies.solver import Settings, solve
from sitcalc.queries.failures import explained
from sitcalc.steps import NoPrior, Regressor
from sitcalc.steps.lowering import written_out
from sitcalc.steps.past import mentions_past
from sitcalc.steps.rulebook import ground_actions
from sitcalc.systems.storage.arrays import Ints
from sitcalc.terms import Term, value_of
from sitcalc.terms.values import holds, spell

# What each action costs on the way to a goal, so that of two equal plans the shorter wins.
HASTE = 1e-12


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
    if program is not None:
        raise QueryError("a policy cannot follow a program. List its choices in `actions`.")
    letters, past = alphabet(regressor, actions, ()), read_history(history)
    _refuse_weighed(letters)
    if goal is None:
        aim, rewards = None, _rewards(regressor, letters)
    else:
        aim, rewards = _goal(regressor, letters, past, goal), Rewards.none(len(letters.actions))
    discount = rewards.discount if discount is None else discount
    settings = Settings.checked(horizon, discount, gap, seconds)
    worlds = _worlds(regressor, letters, rewards, aim, past, settings.horizon)
    decisions = Decisions(worlds, letters.actions, aim)
    model, situations = decisions.model(settings.horizon)
    solution = solve(model, settings)
    seen = [", ".join(readings) or NOTHING for readings in decisions.readings]
    controller = Controller(solution, decisions.actions, seen, situations)
    low, high = solution.low, solution.high
    if aim is not None:
        low, high = max(low, 0), min(high + HASTE * settings.steps, 1)
    return Policy(low, high, _Histories(regressor, past, decisions, controller))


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
        raise QueryError(
            "none of these actions earns anything. Add `reward(Action, Expr)` clauses, or give a"
            " `goal` (--goal)."
        )
    return rewards


def _goal(regressor: Regressor, letters: Alphabet, past: History, goal: str) -> Term:
    symbols = letters.ruled.symbols | regressor.rulebook.ruled(past).symbols
    term = written_out(regressor.term(goal, True, symbols))
    if mentions_past(term):
        raise QueryError("a goal is about the state at the end, so it cannot use `after`")
    return term


def _worlds(
    regressor: Regressor,
    letters: Alphabet,
    rewards: Rewards,
    goal: Term | None,
    past: History,
    horizon: int | None,
) -> Worlds:
    """Only the fluents that matter, and only as far as the horizon."""
    worlds = Worlds(regressor, letters, rewards, [], regressor.fluents_in([goal] if goal else []))
    try:
        worlds.explore(regressor, past, horizon)
    except Unsuited as reason:
        raise QueryError(
            f"a policy needs finitely many worlds and readings, but {reason}. Model the real values"
            " in steps, with `discrete_uniform`, `binomial` or `categorical`."
        ) from None
    except NoPrior as missing:
        raise QueryError(f"{missing}. A policy needs a `prior`.") from None
    return worlds


class Decisions:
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


class _Histories:
    """A controller that is told of histories, with each reading filled in."""

    def __init__(
        self, regressor: Regressor, past: History, decisions: Decisions, controller: Controller
    ) -> None:
        self._rulebook, self._controller = regressor.rulebook, controller
        self._past, self._readings = self._texts(past), decisions.readings
        self._names = [respell(name) for name in decisions.actions if name is not None]
        self._blanks = list(map(_reading_blanks, decisions.worlds.rules))
        self._steps: dict[str, Step] = {}

    def nodes(self) -> list[Node]:
        return self._controller.nodes()

    def action(self, history: Actions) -> str | None:
        texts, known = self._texts(read_history(history)), len(self._past)
        if texts and list(map(_plain, texts[:known])) != list(map(_plain, self._past)):
            raise QueryError(
                "give the whole history, which begins with the one that this policy was asked for"
            )
        for text in texts[known:]:
            if text not in self._steps:
                self._steps[text] = self._step(text)
        return self._controller.action([self._steps[text] for text in texts[known:]])

    def _texts(self, history: History) -> list[str]:
        return ground_actions(self._rulebook.ruled(history))

    def _step(self, text: str) -> Step:
        """The agent never sees a `noise` argument, so a value for one is passed over."""
        _, found = self._rulebook.axioms.ask("deciding", "done", self._names, respell(text))
        if not found:
            raise QueryError(f"`{text}` is not among the actions of this policy")
        place, given = found
        tokens = [given[blank] for blank in self._blanks[place]]
        if not all(tokens):
            raise QueryError(f"a policy chooses by what was seen, so give the reading of `{text}`")
        readings = tuple(spell(wire.value(token)) for (token,) in tokens)
        if readings not in self._readings:
            raise UndefinedBelief(f"belief is undefined: no world gives the reading of `{text}`")
        return place + len(self._controller.actions) - len(self._names), self._readings[readings]


def _reading_blanks(rule: Rule) -> list[int]:
    """Which of an action's `_` are its readings. Prolog names them `_1`, `_2` and so on."""
    return [int(o.value.label[1:]) - 1 for o in rule.outcomes if o.distribution.kind == "reading"]


def _plain(action: str) -> str:
    return action.replace(" ", "")
