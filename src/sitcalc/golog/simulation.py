"""One run of a program, in a world that is drawn from the prior.

Each draw has a generator of its own, seeded by its step and its name. So a run that starts again
to hold more fluents meets the same world.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sitcalc.evaluate.block import Settings
from sitcalc.evaluate.sampling import draw_law, pick
from sitcalc.evaluate.worlds import World, successors
from sitcalc.golog.agent import Agent
from sitcalc.golog.moves import MAX_STEPS, Interpreter, Move, too_long
from sitcalc.golog.search import executions
from sitcalc.golog.survey import Survey
from sitcalc.golog.worlds import InWorld, Stage, widening
from sitcalc.history import read_history
from sitcalc.queries.failures import explained
from sitcalc.steps import Regressor
from sitcalc.steps.distributions import Branch, Law
from sitcalc.steps.operations import Draw, Operation
from sitcalc.steps.step import Run, Step
from sitcalc.terms import ONE, TRUE, Term, const, value_of
from sitcalc.terms.values import Value, exact, holds, not_a_number, to_float, to_python


@dataclass(frozen=True)
class Simulation:
    """`history` is as the agent saw it, and `world` has the true values of the fluents at its end.

    A run has not `finished` if it came to an action or a test that the world did not allow.
    """

    history: list[str]
    world: dict[str, bool | int | float | str]
    finished: bool


def simulate(regressor: Regressor, program: str, settings: Settings) -> Simulation:
    interpreter, survey = Interpreter(regressor), Survey(regressor)
    start = interpreter.read(program)

    def run(kept: frozenset[str]) -> Simulation:
        life = _Life(interpreter, Stage(regressor, kept, is_seen=True), survey, settings)
        finished = life.live(start)
        world = {name: to_python(value) for name, value in survey.shown(life.world).items()}
        return Simulation(life.history, world, finished)

    with explained(lambda _: "an action of the program"):
        return widening(survey.fluents, run)


class _Life:
    """The agent takes the first step that its world allows, and never takes one back."""

    def __init__(
        self, interpreter: Interpreter, stage: Stage, survey: Survey, settings: Settings
    ) -> None:
        self._interpreter, self._stage, self._survey = interpreter, stage, survey
        self._seed, self._agent = settings.seed, Agent(stage.regressor, settings)
        self._told = 0
        self.history: list[str] = []
        self.world = self._first_world()

    def live(self, program: str) -> bool:
        for step in range(1, MAX_STEPS + 1):
            knowledge = InWorld(self._stage, self.world, self._believer)
            for move in self._interpreter.moves(program, knowledge):
                if move is None:
                    return True
                if self._take(move, step):
                    program = move.rest
                    break
            else:
                return False
        raise too_long()

    def _believer(self) -> Agent:
        if self._told < len(self.history):
            self._agent.do_all(self.history[self._told :])
            self._told = len(self.history)
        return self._agent

    def _take(self, move: Move, step: int) -> bool:
        if move.search and not self._can_finish(move):
            return False
        if move.action:
            effect = self._stage.effect(move.action)
            world = self._through(effect.run, self.world, step)
            if world is None:
                return False
            self.history.append(effect.as_seen(world))
            self.history += self._survey.sensed(move.action, self._stage, world)
            self.world = world
        return True

    def _can_finish(self, move: Move) -> bool:
        agent = self._believer().after(move.action) if move.action else self._believer()
        found = agent and next(executions(self._interpreter, move.search, agent), None)
        return found is not None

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
        return {name: value for name, value in world.items() if name[0] != "#"}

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
