"""One run of a program, in a world that is drawn from the prior.

Each draw has a generator of its own, seeded by its step and its name. So a run that starts again
to hold more fluents meets the same world.
"""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sitcalc.errors import UndefinedBelief
from sitcalc.evaluate.block import Settings
from sitcalc.evaluate.sampling import draw_law, pick
from sitcalc.evaluate.worlds import World, successors
from sitcalc.golog.agent import Agent
from sitcalc.golog.execution import Execution, run_in_prolog
from sitcalc.golog.moves import MAX_STEPS, Interpreter, checked_horizon, too_long
from sitcalc.golog.obstacles import Obstacle, cut_short, dead_end
from sitcalc.golog.outlook import InWorld, Outlook, Planner
from sitcalc.golog.survey import Survey
from sitcalc.golog.worlds import Stage, widening
from sitcalc.history import read_history
from sitcalc.queries.failures import explained
from sitcalc.steps import Regressor
from sitcalc.steps.distributions import Branch, Law
from sitcalc.steps.operations import Draw, Operation
from sitcalc.steps.step import Run, Step
from sitcalc.terms import ONE, TRUE, Term, const, value_of
from sitcalc.terms.names import Slot
from sitcalc.terms.values import Value, exact, holds, not_a_number, to_float, to_python


@dataclass(frozen=True)
class Simulation:
    """`history` is as the agent saw it, and `world` has the true values of the fluents at its end.

    A run has not `finished` if it came to an action or a test that the world did not allow, or to
    its horizon. Then `why` says which.

    >>> import sitcalc
    >>> run = sitcalc.load("examples/golog/elevator.pl").simulate("[up, ?(at = 5)]")
    >>> run.history, run.world["at"], run.finished
    (['up'], 4, False)
    >>> run.why
    'after 1 action, [up], the test `at=5` does not pass'
    """

    history: list[str]
    world: dict[str, bool | int | float | str]
    finished: bool
    why: str = ""


def simulate(
    regressor: Regressor, program: str, settings: Settings, horizon: int | None = None
) -> Simulation:
    most = sys.maxsize if horizon is None else checked_horizon(horizon)
    interpreter, survey = Interpreter(regressor), Survey(regressor)
    start = interpreter.read(program)

    def run(kept: frozenset[str]) -> Execution:
        life = _Life(Planner(interpreter, survey), Stage(regressor, kept), settings)
        why = life.live(start, most)
        return Execution(life.history, life.world, why)

    with explained(lambda _: "an action of the program"):
        found = run_in_prolog(regressor, start, settings.seed, survey.summary.fluents, most)
        history, world, why = found or widening(survey.summary.fluents, run)
    shown = {name: to_python(value) for name, value in survey.shown(world).items()}
    return Simulation(history, shown, not why, why)


class _Life:
    """The agent takes the first step that its world allows, and never takes one back."""

    def __init__(self, planner: Planner, stage: Stage, settings: Settings) -> None:
        self._planner, self._stage = planner, stage
        self._seed, self._agent = settings.seed, Agent(stage.regressor, settings)
        self._outlook, self._told = Outlook(planner, self._agent), 0
        self.history: list[str] = []
        self.world = self._first_world()

    def live(self, program: str, horizon: int) -> str:
        """Why the run could not go on, or nothing if it finished."""
        for step in range(1, MAX_STEPS + 1):
            knowledge = InWorld(self._stage, self.world, self._now, partial(self._allows, step))
            obstacles: list[Obstacle] = []
            for move in self._planner.interpreter.moves(program, knowledge, obstacles, "online"):
                if move is None:
                    return ""
                if move.action and len(self.history) >= horizon and self._allows(step, move.action):
                    return cut_short(self.history)
                if not move.action or self._take(move.action, step):
                    program = move.rest
                    break
                obstacles.append(Obstacle("action", move.action))
            else:
                return dead_end(self.history, obstacles)
        raise too_long(". Give a `horizon` (--horizon) to see how it begins.")

    def _now(self) -> Outlook:
        """The agent is told of its history only when it is asked. A search may have foreseen it."""
        for action in self.history[self._told :]:
            later = self._planner.later.get((self._outlook, action))
            if not isinstance(later, Outlook) or later.before:
                if (agent := self._outlook.believer.after(action)) is None:
                    raise UndefinedBelief(
                        f"the agent holds `{action}` to be impossible", self._told
                    )
                later = Outlook(self._planner, agent)
            self._outlook, self._told = later, self._told + 1
        return self._outlook

    def _after(self, step: int, action: str) -> World | None:
        return self._through(self._stage.effect(action).run, self.world, step)

    def _allows(self, step: int, action: str) -> bool:
        return self._after(step, action) is not None

    def _take(self, action: str, step: int) -> bool:
        if (world := self._after(step, action)) is None:
            return False
        self.history.append(self._stage.effect(action).as_seen(world))
        self.history += self._planner.survey.sensed(action, self._stage, world)
        self.world = world
        return True

    def _first_world(self) -> World:
        """Priors are drawn one by one, but fluents that a `weight` couples all at once."""
        regressor = self._stage.regressor
        run = regressor.keeping(regressor.rulebook.ruled(read_history(())), self._stage.kept)
        if regressor.rulebook.axioms.weights and self._stage.kept:
            return self._agent.sample(sorted(self._stage.kept), self._random(0, ""))
        world = self._through(run, {}, 0)
        assert world is not None
        return world

    def _through(self, run: Run, world: World, step: int) -> World | None:
        """None if the action is impossible."""
        world = world | run.slots_at(0)
        for operation in run.steps[run.order[0]].operations:
            alone = Step((self._settled(operation, world, step),))
            ways = successors(replace(run, steps=[alone], order=run.order * 0), 0, world, 1)
            if not ways:
                return None
            world = ways[0][0]
        return {name: value for name, value in world.items() if not isinstance(name, Slot)}

    def _settled(self, operation: Operation, world: World, step: int) -> Operation:
        """A draw with its outcome put in the place of its distribution."""
        if not isinstance(operation, Draw):
            return operation
        random = self._random(step, operation.name)
        number: Callable[[Term], float] = partial(_float_of, world)
        branches = [b for b in operation.branches if holds(value_of(b.when, world))]
        source = branches[int(pick([number(b.chance) for b in branches], 1, random)[0])].source
        if isinstance(source, Law):
            source = const(exact(draw_law(source, number, 1, random).item()))
        return replace(operation, branches=(Branch(TRUE, ONE, source),))

    def _random(self, step: int, name: str) -> np.random.Generator:
        return np.random.default_rng([self._seed, step, zlib.crc32(name.encode())])


def _float_of(world: World, term: Term) -> float:
    value: Value = value_of(term, world)
    if isinstance(value, str):
        raise not_a_number(value)
    return to_float(value)
