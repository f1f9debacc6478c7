"""The policy of a theory and a program: what is asked for, and which method finds it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from sitcalc.convert.alphabet import alphabet
from sitcalc.convert.rewards import rewards_of
from sitcalc.engine.rules import Axiom
from sitcalc.errors import QueryError
from sitcalc.golog.agent import Agent
from sitcalc.golog.listed import Dynamics
from sitcalc.golog.moves import Believes, Interpreter
from sitcalc.golog.survey import Survey, assumptions
from sitcalc.golog.worlds import Stage, widening
from sitcalc.history import Actions, History
from sitcalc.policies.histories import Reader
from sitcalc.policies.programs import bestdo, product, search
from sitcalc.policies.programs.choices import HASTE, Found, Task
from sitcalc.policies.solver import Settings
from sitcalc.queries.belief import settings_of
from sitcalc.queries.failures import explained
from sitcalc.steps import Regressor
from sitcalc.terms import Term

# The horizons at which a plan is sought, if none is given and there is nothing else to maximise.
_HORIZONS = (2, 4, 6, 9, 13, 20, 30, 50, 100, 200)
_SURE = 1e-8  # tolerance: how far the chance that such a plan finishes may miss 1


def nothing_earned() -> QueryError:
    return QueryError(
        "none of these actions earns anything. Add `reward(Action, Expr)` clauses, or give a"
        " `goal` (--goal)."
    )


class _Among:
    """Whether an action is an instance of one of `names`. All are, if there is no list."""

    def __init__(self, reader: Reader, names: list[str] | None) -> None:
        self._reader, self._names = reader, names
        self._known: dict[str, bool] = {}

    def __call__(self, action: str) -> bool:
        if self._names is None:
            return True
        if action not in self._known:
            self._known[action] = bool(
                assumptions(action) or self._reader.matched(action, self._names)
            )
        return self._known[action]


def _summands(regressor: Regressor, action: str) -> Sequence[Axiom]:
    return rewards_of(regressor, [action]).summands[0]


class Question:
    """With neither a goal nor rewards, the aim is that the program finishes.

    A theory in a dialect comes here without a program too, to choose among all its actions.
    """

    def __init__(
        self,
        regressor: Regressor,
        program: str | None,
        past: History,
        actions: Actions | None,
        goal: Term | None,
    ) -> None:
        self._regressor, self._goal, self._survey = regressor, goal, Survey(regressor)
        self._interpreter, self._reader = Interpreter(regressor), Reader(regressor, past)
        self._is_dtgolog = self._survey.summary.dialect == "dtgolog"
        names = None if actions is None else alphabet(regressor, actions, ()).actions
        self._includes = _Among(self._reader, names)
        self.earns = goal is None and self._has_rewards()
        if program is None:
            if goal is None and not self.earns:
                raise nothing_earned()
            # In DT-Golog `pi` does not choose.
            names = names or (self._survey.agent_actions() if self._is_dtgolog else ["pi(A, A)"])
            choice = " # ".join(names)
            program = f"while(true, {choice})" if goal is None else f"star({choice})"
        self._program = self._interpreter.read(program)
        self._agent = Agent(regressor, settings_of(None, 0))
        self._agent.do_all(past)

    def _has_rewards(self) -> bool:
        if not self._is_dtgolog:
            return bool(self._regressor.rulebook.axioms.ask("deciding", "earns")[1])
        if self._survey.reward is None:
            raise QueryError("this theory has no `reward/2`. Add one, or give a `goal` (--goal).")
        return True

    def answer(
        self, horizon: int | None, discount: float | None, gap: float, seconds: float
    ) -> Found:
        if discount is None and self.earns:
            discount = rewards_of(self._regressor, []).discount
        if self.earns or self._goal is not None or horizon is not None or discount is not None:
            return self._solved(Settings.checked(horizon, discount, gap, seconds))
        settings = replace(Settings.checked(0, 1, gap, seconds), gap=_SURE / 2)
        end = time.monotonic() + settings.seconds
        for steps in _HORIZONS:
            found = self._solved(replace(settings, horizon=steps, seconds=end - time.monotonic()))
            if found[0] > 1 - _SURE:
                return found
            if time.monotonic() > end:
                break
        raise QueryError(
            f"no plan was found that is sure to finish within {steps} actions. Give a `horizon`"
            " (--horizon), for the one that is most likely to."
        )

    def _solved(self, settings: Settings) -> Found:
        def solve(kept: frozenset[str]) -> Found:
            seen = ["reading", *["noise"] * self._is_dtgolog]
            is_paid = self.earns and not self._is_dtgolog
            rewards = partial(_summands, self._regressor) if is_paid else None
            dynamics = Dynamics(Stage(self._regressor, kept, seen, rewards), self._survey, ".11e")
            task = Task(self._interpreter, dynamics, self.earns, self._goal, self._includes)
            problem = task, self._program, dynamics.listed(self._agent), settings, self._reader
            if self._is_dtgolog:
                return bestdo.policy(*problem)
            try:
                return product.policy(*problem)
            except Believes:
                return search.policy(*problem)

        with explained(lambda _: "an action of the program"):
            low, high, strategy = widening(self._goal.names if self._goal else (), solve)
        is_hasty = not (self.earns or self._is_dtgolog)
        return low, high + HASTE * settings.steps * is_hasty, strategy
