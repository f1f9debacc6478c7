"""The probability that a formula holds when a program stops: stGolog's `probF`.

All runs are carried on together, a step at a time, and those that reach the same program and the
same world are merged. So a sequence costs its length, and not the number of its runs. A loop that
keeps to a few such runs is an absorbing Markov chain, and is solved as one: x = Q x + r.
Runs that come to many beliefs are left to `crowd`.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import QueryError
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.worlds import too_many
from sitcalc.golog.agent import MAX_WORLDS, Agent
from sitcalc.golog.crowd import Crowd
from sitcalc.golog.deterministic import NEGLIGIBLE, blocked, in_world, only_move
from sitcalc.golog.listed import Dynamics, ListedAgent, Row
from sitcalc.golog.moves import MAX_STEPS, Believes, Interpreter, too_long
from sitcalc.golog.outlook import Outlook, Planner
from sitcalc.golog.survey import Survey
from sitcalc.golog.worlds import Stage, widening
from sitcalc.history import Actions, read_history
from sitcalc.memo import Memo
from sitcalc.queries.belief import Belief, settings_of
from sitcalc.queries.failures import explained
from sitcalc.steps import Regressor
from sitcalc.terms import Term
from sitcalc.terms.values import holds

# The weight of the runs that may be left unfinished: all of it counts as error.
_TOLERATED = 1e-9

# Beliefs multiply without end on unlikely runs, so a run with less weight is left unfinished too.
_FAINT = 1e-16

# Tuning: the step at which a chain is first looked for, and the most runs that it may have.
_FIRST_SOLVE, _MAX_CHAIN = 64, 1_000
# Tuning: the most beliefs that are followed one by one.
_FEW_BELIEFS = 500


class _Run(NamedTuple):
    """`agent` is None unless the program tests beliefs. `program` is None once it has stopped."""

    program: str | None
    world: Row
    agent: ListedAgent | None


_Ways = list[tuple[_Run, float]]


def chance(
    regressor: Regressor, formula: str, program: str, history: Actions, seed: int = 0
) -> Belief:
    interpreter, agent = Interpreter(regressor), Agent(regressor, settings_of(None, seed))
    survey, ruled = Survey(regressor), regressor.rulebook.ruled(read_history(history))
    agent.do_all(ruled.history)
    goal, start = regressor.term(formula, True, ruled.symbols), interpreter.read(program)

    def solve(is_seen: bool, kept: frozenset[str]) -> Belief:
        dynamics = Dynamics(Stage(regressor, kept, ["reading"] * is_seen), survey)
        runs, worlds = (
            _Runs(Planner(interpreter, survey), dynamics, seed),
            dynamics.listed(agent),
        )
        seen = dynamics.agent(worlds) if is_seen else None
        return runs.chance(goal, {_Run(start, world, seen): p for world, p in worlds.items()})

    try:
        with explained(lambda _: "an action of the program"):
            try:
                return widening(goal.names, partial(solve, False))
            except Believes:
                return widening(goal.names, partial(solve, True))
    except Unsuited as reason:
        raise QueryError(f"`chance` is for finite theories, but {reason}. Try simulate.") from None


class _Runs:
    def __init__(self, planner: Planner, dynamics: Dynamics, seed: int) -> None:
        self._planner, self._dynamics, self._seed = planner, dynamics, seed
        self._ways: Memo[_Run, _Ways] = Memo(MAX_WORLDS)

    def chance(self, goal: Term, runs: dict[_Run, float]) -> Belief:
        reached: list[float] = []
        steps, left, dropped = 0, 1.0, 0.0
        while left > NEGLIGIBLE and (steps := steps + 1) <= MAX_STEPS:
            later: dict[_Run, float] = defaultdict(float)
            for run, weight in runs.items():
                check_deadline()
                for way, p in self._ways_of(run):
                    later[way] += weight * p
                if len(later) > MAX_WORLDS:
                    raise too_many(MAX_WORLDS)
            runs, faint = {}, _FAINT * (dropped < _TOLERATED / 2)
            for run, weight in later.items():
                if run.program is None:
                    reached.append(weight * holds(self._dynamics.value(goal, run.world)))
                elif run.agent and weight < faint:
                    dropped += weight
                else:
                    runs[run] = weight
            left = math.fsum(runs.values())
            if len({run.agent for run in runs if run.agent}) > _FEW_BELIEFS:
                crowd = Crowd(self._planner, self._dynamics, goal, self._seed)
                rest = crowd.chance(_by_belief(runs))
                total, error = math.fsum([*reached, rest]), rest.error + dropped + 1e-15 * steps
                return Belief(min(total, 1.0), error, rest.method, rest.why)
            if steps >= _FIRST_SOLVE and steps.bit_count() == 1 and (chain := self._closed(runs)):
                chance, left = self._absorbed(goal, runs, chain)
                reached.append(chance)
                break
        if left > _TOLERATED:
            raise too_long()
        return Belief(min(math.fsum(reached), 1.0), left + dropped + 1e-15 * (steps + 1), "sum")

    def _closed(self, runs: Iterable[_Run]) -> dict[_Run, int]:
        """A number for each run that these may come to. Empty if they are too many."""
        found = list(runs)
        numbers = {run: number for number, run in enumerate(found)}
        for run in found:
            if len(found) > _MAX_CHAIN:
                return {}
            for way, _ in self._ways_of(run):
                if way.program is not None and way not in numbers:
                    numbers[way] = len(found)
                    found.append(way)
        return numbers

    def _absorbed(
        self, goal: Term, runs: dict[_Run, float], chain: dict[_Run, int]
    ) -> tuple[float, float]:
        """The weight that stops in the goal, and its error. That includes what never stops."""
        moves, stops = np.zeros((len(chain), len(chain))), np.zeros((len(chain), 3))
        for run, row in chain.items():
            for way, p in self._ways_of(run):
                if way.program is None:
                    stops[row, :2] += p * holds(self._dynamics.value(goal, way.world)), p
                else:
                    moves[row, chain[way]] += p
        can_stop = stops[:, 1] > 0
        while (wider := can_stop | (moves @ can_stop > 0)).sum() > can_stop.sum():
            can_stop = wider
        weights = np.zeros(len(chain))
        weights[: len(runs)] = list(runs.values())
        trapped = weights[~can_stop].sum()
        # The last two columns give the chance of being trapped later, and the mean number of steps.
        stops[:, 1], stops[:, 2] = moves @ ~can_stop, 1
        inner = moves[np.ix_(can_stop, can_stop)]
        solved = np.linalg.solve(np.eye(len(inner)) - inner, stops[can_stop])
        chance, caught, length = (weights[can_stop] @ solved).tolist()
        return chance, float(trapped) + caught + 1e-15 * length

    def _ways_of(self, run: _Run) -> _Ways:
        return self._ways.get(run) or self._ways.keep(run, self._step(run))

    def _step(self, run: _Run) -> _Ways:
        assert run.program is not None
        dynamics, stop = self._dynamics, _Run(None, run.world, None)
        knowledge = in_world(dynamics, run.world, partial(self._outlook, run))
        if (move := only_move(self._planner.interpreter, run.program, knowledge)) is None:
            return [(stop, 1.0)]
        if not move.action:
            return [(run._replace(program=move.rest), 1.0)]
        ways = [
            (_Run(move.rest, later, run.agent and run.agent.seeing(move.action)[seen][1]), weight)
            for later, seen, weight in dynamics.ways(run.world, move.action)
        ]
        lost = blocked(dynamics, run.world, move.action)
        return [*ways, (stop, lost)] if lost else ways

    def _outlook(self, run: _Run) -> Outlook:
        if run.agent is None:
            raise Believes
        return Outlook(self._planner, run.agent)


def _by_belief(runs: dict[_Run, float]) -> dict[tuple[str, ListedAgent], dict[Row, float]]:
    found: dict[tuple[str, ListedAgent], dict[Row, float]] = defaultdict(dict)
    for (program, world, agent), weight in runs.items():
        if program and agent:
            found[program, agent][world] = weight
    return found
