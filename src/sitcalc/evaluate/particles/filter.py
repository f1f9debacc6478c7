"""Carries one population through operations."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import faulty, forbidden, no_world
from sitcalc.evaluate.particles import columns, readings
from sitcalc.evaluate.particles.budget import Meter
from sitcalc.evaluate.particles.columns import Column
from sitcalc.evaluate.particles.drawing import drawn
from sitcalc.evaluate.particles.evaluator import Evaluator
from sitcalc.evaluate.particles.population import Population
from sitcalc.evaluate.particles.proposals import Proposal
from sitcalc.evaluate.particles.resampling import resampled
from sitcalc.evaluate.particles.schedule import Task
from sitcalc.evaluate.particles.solving import Record
from sitcalc.steps.operations import Assign, Draw, Drop, Forbid, Observe, Operation, Require
from sitcalc.steps.step import START, Run
from sitcalc.terms.arrays import Integers
from sitcalc.terms.values import Fault, exact

# With fewer effective samples or ancestors, the estimate of the error is itself a guess.
FEWEST = 40
_TAPE_LENGTH = 24


class Scarce(LimitExceeded):
    """The samples cannot carry the belief. More of them might."""


class Filter:
    """`narrowest` is the least effective number of samples that the population has come through."""

    def __init__(self, size: int, proposals: Mapping[str, Proposal]) -> None:
        self.size, self.proposals = size, proposals
        self.population = Population.of(size)
        self.tape: deque[Record | Integers] = deque(maxlen=_TAPE_LENGTH)
        self.narrowest = float(size)
        self.widest = 0
        self.tasks_done = 0
        self._weighed_at = self._scarce_since = START
        self._is_even = True

    def carry_out(
        self,
        run: Run,
        tasks: Sequence[Task],
        random: Generator,
        report: Callable[[int, int], None],
    ) -> None:
        """Afterwards `meter` has what it cost."""
        self._run, self._random, self.meter = run, random, Meter()
        self.tape, self._position = self.tape.copy(), -1
        with np.errstate(all="ignore"):
            for self.tasks_done, (position, operation) in enumerate(tasks, 1):
                if position != self._position:
                    self._position, self._slots = position, run.slots_at(position)
                    report(self.tasks_done, len(tasks))
                try:
                    self._do(operation)
                except Fault as fault:
                    raise faulty(run, position, operation, fault) from None

    def vouch(self) -> None:
        """Raise `Scarce` unless enough samples and ancestors are left to tell the error."""
        population = self.population
        self.narrowest = min(self.narrowest, population.effective)
        if population.effective < FEWEST:
            raise self._scarce(
                "nearly all the weight falls on a few of them. A reading may be an outlier, or"
                " too sharp",
                self._scarce_since,
            )
        if population.ancestors < FEWEST:
            raise self._scarce(
                "they descend from too few ancestors to tell the error. The theory does not forget"
                " its past, as with a fixed bias, or the readings are far from what it expects",
                self._weighed_at,
            )

    def _do(self, operation: Operation) -> None:
        if isinstance(operation, Drop):
            held = self.population.variables.items()
            self._hold({name: column for name, column in held if name not in operation.names})
            return
        # Only a draw can set apart the copies that resampling makes. The weights of proposed
        # values mean nothing until the whole prior has weighed them.
        may_resample = isinstance(operation, Draw) and not (self.proposals and self._index == START)
        if may_resample and self._has_fewer_than(self.size / 2):
            self._resample()
        now = self._evaluator()
        if isinstance(operation, Forbid):
            self._forbid(operation, now)
        elif isinstance(operation, Assign):
            self._assign(operation, now)
        elif isinstance(operation, Draw):
            self._draw(operation, now)
        elif isinstance(operation, Observe):
            self._observe(operation, now)
        else:
            self._record(operation, now)
            if isinstance(operation, Require):
                self._weigh(operation, np.where(now.truths(operation.formula), 0.0, -np.inf))
            else:
                self._weigh(operation, now.floats(operation.log_weight))

    def _evaluator(self) -> Evaluator:
        variables = {**self.population.variables, **self._slots}
        return Evaluator(variables, len(self.population), self.meter)

    def _forbid(self, operation: Forbid, now: Evaluator) -> None:
        offends = now.truths(operation.formula)
        if offends.any():
            world, first = {}, np.atleast_1d(offends.argmax())
            for name in operation.fault.names & self.population.variables.keys():
                _, (value,), reals = columns.coded(columns.take(now.variables[name], first))
                world[name] = exact(reals[0]) if value is None and reals is not None else value
            raise forbidden(self._run, self._position, operation, world)

    def _assign(self, operation: Assign, now: Evaluator) -> None:
        variables = dict(self.population.variables)
        for name, term in operation.values.items():
            try:
                variables[name] = now.column(term)
            except Fault as fault:
                raise faulty(self._run, self._position, operation, fault, name) from None
        self._record(operation, now)
        self._hold(variables)

    def _draw(self, operation: Draw, now: Evaluator) -> None:
        if proposal := self.proposals.get(operation.name):
            self.meter.charge(now.count * proposal.cost)
            column, log_density = proposal.draw(now.count, self._random)
            logs = -log_density
            self._record(operation, now)
        else:
            column, logs = drawn(operation.branches, now, self._random)
            self._record(operation, now, column)
        self._hold({**self.population.variables, operation.name: column})
        if logs is not None:
            self._weigh(operation, logs)

    def _observe(self, operation: Observe, now: Evaluator) -> None:
        try:
            seen = readings.observe(operation, now, self.population, self.tape, self._random)
        except readings.Missed as reason:
            raise self._scarce(str(reason), self._index) from None
        except readings.Unsolved as reason:
            raise LimitExceeded(f"sampling fails at {_place(self._index)}: {reason}") from None
        if seen.past is not None:
            self.tape = deque(seen.past, _TAPE_LENGTH)
            self._hold({name: seen.now.variables[name] for name in self.population.variables})
        self._record(operation, seen.now)
        self._weigh(operation, seen.logs, seen.factors)

    def _weigh(self, operation: Operation, logs: Any, factors: Any = 0) -> None:
        before = self.population
        was_enough, self._is_even = not self._has_fewer_than(FEWEST), False
        if not np.ndim(logs) and logs == -np.inf and self._is_certain(operation):
            raise no_world(self._run, self._position, operation)
        self.meter.charge(8 * len(before))
        logs, factors = before.logs + logs, before.factors + factors
        self.population = before.weighed(logs, factors)
        if not logs.max() < np.inf:
            raise LimitExceeded(
                f"sampling fails at {_place(self._index)}: a weight is beyond the range of floats"
            )
        if logs.min() == -np.inf:
            alive = np.flatnonzero(logs > -np.inf)
            if not len(alive):
                reason = "all of them died out. What happened is very unlikely, or impossible"
                raise self._scarce(reason, self._index)
            self._take(alive)
        self._weighed_at = max(self._weighed_at, self._index)
        if was_enough:
            self._scarce_since = self._weighed_at

    def _is_certain(self, operation: Operation) -> bool:
        """A float may be 0 by underflow, so ask for the exact weight."""
        if isinstance(operation, Require):
            return True
        now = self._evaluator()
        terms = (
            (operation.mass, operation.density)
            if isinstance(operation, Observe)
            else operation.terms
        )
        return all(columns.is_constant(c) and c == 0 for c in map(now.column, terms))

    def _resample(self) -> None:
        self.vouch()
        self.population = self.population.renewed()
        self.meter.charge(self.size * (15 + 4 * len(self.population.variables)))
        parents, logs = resampled(self.population, self.size, self._random)
        self._take(parents)
        self.population = self.population.weighed(logs, self.population.factors)
        self._is_even = True

    def _has_fewer_than(self, effective: float) -> bool:
        return not self._is_even and self.population.effective < effective

    def _take(self, places: Integers) -> None:
        self.meter.charge(len(places) * (3 + len(self.population.variables)))
        self.population = self.population.take(places)
        self.tape.append(places)

    def _hold(self, variables: Mapping[str, Column]) -> None:
        self.population = self.population.holding(variables)
        self.widest = max(self.widest, len(variables))

    def _record(self, operation: Operation, now: Evaluator, column: Column = None) -> None:
        inputs = {name: now.variables[name] for name in operation.mentions}
        self.tape.append(Record(operation, inputs, column))

    @property
    def _index(self) -> int:
        return int(self._run.index[self._position])

    def _scarce(self, reason: str, index: int) -> Scarce:
        return Scarce(f"{self.size:,} samples are not enough at {_place(index)}: {reason}")


def _place(index: int) -> str:
    return "the prior" if index == START else f"action {index + 1}"
