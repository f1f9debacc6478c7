"""Sequential Monte Carlo: carries one population through operations.

Each draw is sampled, each reading multiplies the weights, and the samples are resampled when the
effective number falls under half, or sooner if the plan says so (Chopin and Papaspiliopoulos, An
Introduction to Sequential Monte Carlo, chapter 10). `population` has the error.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.evaluate import columns
from sitcalc.evaluate.block import faulty, forbidden, no_world
from sitcalc.evaluate.columns import Column
from sitcalc.evaluate.particles import readings
from sitcalc.evaluate.particles.budget import Meter
from sitcalc.evaluate.particles.cells import Layout, layout
from sitcalc.evaluate.particles.drawing import drawn
from sitcalc.evaluate.particles.evaluator import Evaluator
from sitcalc.evaluate.particles.explorer import Explorer
from sitcalc.evaluate.particles.faults import witness
from sitcalc.evaluate.particles.guide import Guide, GuidedDraws
from sitcalc.evaluate.particles.lookahead import Lookahead, Point, Trail
from sitcalc.evaluate.particles.population import FEWEST, Missed, Population, inner
from sitcalc.evaluate.particles.proposals import Proposal
from sitcalc.evaluate.particles.quasi import STEPS, QuasiRandom
from sitcalc.evaluate.particles.resampling import resampled
from sitcalc.evaluate.particles.schedule import Task, in_order
from sitcalc.evaluate.particles.solving import Record
from sitcalc.evaluate.particles.unseen import Signs, supremum
from sitcalc.steps.logarithms import logarithm
from sitcalc.steps.operations import Assign, Draw, Drop, Forbid, Observe, Operation, Require, Weigh
from sitcalc.steps.step import START, Run
from sitcalc.terms import ONE, ZERO, Term, apply
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.values import Fault

# Limit: the latest operations, whose draws can be solved for a reading.
_TAPE_LENGTH = 24
_MARK = Assign({})
# Tuning: under a single hint the weights change slowly, and are looked at once in so many draws.
_PATIENCE = 6
# Tuning, in nats below the mean weight: a sample that is drawn or kept there is a scout.
_FAINT = 3


class Extinct(Exception):
    """No sample is left, or too few to be worth going on with. The message says where."""


class Recorder(Protocol):
    def before(self, position: int, samples: Filter) -> None:
        """Told before each position, and after the last."""

    def descend(self, parents: Integers, before: Population) -> None:
        """Told when samples are resampled or die. `before` has the weights that decided it."""

    def revise(self, marked: Mapping[int, Evaluator]) -> None:
        """Told when a reading has changed recent draws, with each `mark` as it is now."""

    def finish(self, samples: Filter) -> None: ...


@dataclass(frozen=True)
class Plan:
    """How to go through a run. `sizes` has the number of samples wanted at each position.

    With a guide, a population that can no longer tell its error is given up as `Extinct`.
    One that `is_eager` is sorted and resampled after every reading, to spread its noises evenly.
    One with a `lookahead` is resampled just where that was learnt.
    """

    run: Run
    sizes: Sequence[int]
    schedule: Callable[[Run], Iterable[Task]] = in_order
    guide: Guide | None = None
    proposals: Mapping[str, Proposal] = field(default_factory=dict)
    explorer: Explorer | None = None
    knows_the_tails: bool = False
    is_eager: bool = False
    lookahead: Lookahead | None = None


class Filter:
    """`narrowest` is the least effective number of samples or ancestors that it has come through.

    It is 0 if a reading may be explained by worlds that were never sampled.
    """

    def __init__(self, population: Population, narrowest: float = math.inf) -> None:
        self._lineage, self.narrowest = population, narrowest
        self.variables, self.logs = population.variables, population.logs
        self._factors = population.factors
        self._tape: deque[Record | Integers] = deque(maxlen=_TAPE_LENGTH)
        self._waves: dict[Term, Any] = {}
        self._slots: Mapping[str, Any] = {}
        self.signs = Signs()
        # Since the last resampling.
        self._draws, self._steps_used, self._is_weighed = 0, 0, False
        self.meter = Meter()
        self.trail: Trail | None = None

    @property
    def population(self) -> Population:
        lineage = self._lineage
        if lineage.logs is not self.logs or lineage.variables is not self.variables:
            changes = {"variables": self.variables, "logs": self.logs, "factors": self._factors}
            self._lineage = replace(lineage, known={}, **changes)
        return self._lineage

    @property
    def is_vouched(self) -> bool:
        return self.narrowest >= FEWEST

    @property
    def unseen(self) -> float:
        """The share of the belief that worlds may have whose kind was never sampled."""
        return self.signs.share(self.population.effective)

    @property
    def missed(self) -> Missed:
        return Missed.anywhere(self.unseen).plus(self.population.undercounted)

    def copy(self) -> Filter:
        twin = Filter(self.population, self.narrowest)
        twin._tape, twin.signs = self._tape.copy(), self.signs
        twin._draws, twin._steps_used = self._draws, self._steps_used
        twin._is_weighed = self._is_weighed
        return twin

    def carry_out(
        self,
        plan: Plan,
        random: QuasiRandom,
        report: Callable[[int, int], None],
        recorder: Recorder | None = None,
    ) -> None:
        self._plan, self._random, self._recorder = plan, random, recorder
        self._position, self._patience = -1, 0
        random.used = max(random.used, self._steps_used)
        with np.errstate(all="ignore"):
            for position, operation in plan.schedule(plan.run):
                if position != self._position:
                    report(position, len(plan.run))
                    self._begin(position)
                try:
                    self._attempt(operation)
                except Fault as fault:
                    raise faulty(plan.run, position, operation, fault) from None
            self._take_stock(self.population)
            if recorder:
                recorder.before(len(plan.run), self)
                recorder.finish(self)
        self._steps_used = random.used
        del self._plan, self._recorder

    def evaluator(self) -> Evaluator:
        return Evaluator({**self.variables, **self._slots}, len(self.logs), self.meter, self._waves)

    def mark(self, label: int, names: Iterable[str]) -> None:
        """Keep these variables on the tape, where a change to an earlier draw will reach them."""
        if self._tape.maxlen == _TAPE_LENGTH:
            self._tape = deque(self._tape, 2 * _TAPE_LENGTH)
        self._tape.append(Record(_MARK, {name: self.variables[name] for name in names}, label))

    def _begin(self, position: int) -> None:
        self._position, self._slots = position, self._plan.run.slots_at(position)
        self._guided: GuidedDraws | None = None
        if self._recorder:
            self._recorder.before(position, self)
        guide = self._plan.guide
        if guide and (hints := guide.hints.get(position)):
            self._guided = guided = GuidedDraws(hints, guide.blind, self.evaluator())
            self._patience -= 1
            is_due = self._patience < 0 or not guided.is_sure or self._is_resized()
            if is_due or self._plan.is_eager:
                self._renew((position, ""), guided.twist())

    def _attempt(self, operation: Operation) -> None:
        """What floats cannot do far out in a tail is done again without the samples there."""
        try:
            self._do(operation)
        except LimitExceeded:
            check_deadline()
            if len(places := self.population.weighty()) == len(self.logs):
                raise
            self._take(self.population, places)
            self._do(operation)

    def _do(self, operation: Operation) -> None:
        if isinstance(operation, Drop):
            held = self.variables.items()
            self.variables = {name: column for name, column in held if name not in operation.names}
        elif isinstance(operation, Draw):
            self._draw(operation)
        elif isinstance(operation, Assign):
            self._assign(operation, self.evaluator())
        elif isinstance(operation, Observe):
            self._observe(operation, self.evaluator())
        elif isinstance(operation, Forbid):
            self._forbid(operation, self.evaluator())
        else:
            self._record(operation, now := self.evaluator())
            if isinstance(operation, Require):
                logs = np.where(now.truths(operation.formula), 0.0, -np.inf)
                weight = logarithm(apply("if", operation.formula, ONE, ZERO))
                self.signs = self.signs.weighed(weight, now, self.logs, logs)
            else:
                logs = now.floats(operation.log_weight)
                self._watch(operation.log_weight, now, logs)
            self._weigh(operation, logs)

    def _forbid(self, operation: Forbid, now: Evaluator) -> None:
        now.is_lenient = True
        offends = now.truths(operation.formula)
        if not offends.any():
            return
        heaviest = int(np.where(offends, self.logs, -np.inf).argmax())
        if (world := witness(operation, now.variables, heaviest)) is None:
            raise self._beyond_floats("a value")
        raise forbidden(self._plan.run, self._position, operation, world)

    def _beyond_floats(self, what: str) -> LimitExceeded:
        return LimitExceeded(
            f"sampling fails at {self._place}: {what} is beyond the range or the digits of floats"
        )

    def _assign(self, operation: Assign, now: Evaluator) -> None:
        values = {}
        for name, term in operation.values.items():
            try:
                values[name] = column = now.column(term)
            except Fault as fault:
                raise faulty(self._plan.run, self._position, operation, fault, name) from None
            if columns.is_continuous(column) and not math.isfinite(inner(column, column)):
                raise self._beyond_floats(f"`{name}`")
        self.signs = self.signs.assigned(operation.values, now)
        self._record(operation, now)
        self._set(values)

    def _draw(self, operation: Draw) -> None:
        # Only a draw can set apart the copies that resampling makes.
        if not (self._guided or self._is_proposing):
            point, lookahead = (self._position, operation.name), self._plan.lookahead
            if lookahead is None:
                self._renew(point)
            elif twist := lookahead.get(point):
                places = layout(self.population, twist.frame)
                self.meter.charge(12 * len(self.logs))
                logs = twist.of(self.population, places)
                twisted = self.population.weighed(self.logs + logs, self._factors)
                self._resample(point, twisted, logs, places)
            self._draws += 1
        now = self.evaluator()
        if self._guided:
            column, logs = self._guided.draw(operation, now, self._random)
            self._record(operation, now, column)
        elif proposal := self._plan.proposals.get(operation.name):
            self.meter.charge(now.count * proposal.cost)
            column, log_density = proposal.draw(now.count, self._random)
            logs = -log_density
            self._record(operation, now)
        else:
            if explorer := self._plan.explorer:
                column, logs = explorer.draw(operation, now, self._random)
            else:
                column, logs = drawn(operation.branches, now, self._random)
            if logs is not None:
                self._mark_scouts(logs)
            self._record(operation, now, column)
        self.signs = self.signs.drawn(operation)
        self._set({operation.name: column})
        if logs is not None:
            self._weigh(operation, logs)

    def _observe(self, operation: Observe, now: Evaluator) -> None:
        tape = None if self._plan.guide else self._tape
        try:
            seen = readings.observe(operation, now, self.logs, tape, self._random)
        except readings.Unsolved as reason:
            raise LimitExceeded(f"sampling fails at {self._place}: {reason}") from None
        weight = operation.log_density if operation.mass is ZERO else operation.log_mass
        if seen.past is None:
            self._watch(weight, now, seen.logs)
        if seen.is_blind:
            self.narrowest = 0
        if seen.past is not None:
            self._tape = deque(seen.past, self._tape.maxlen)
            self._set({name: seen.now.variables[name] for name in self.variables})
            if self._recorder:
                marks = (record for record in seen.past if record.operation is _MARK)
                count, meter = now.count, self.meter
                self._recorder.revise({m.drawn: Evaluator(m.inputs, count, meter) for m in marks})
        self._record(operation, seen.now)
        self._weigh(operation, seen.logs, seen.factors)

    def _watch(self, log_weight: Term, now: Evaluator, logs: Any) -> None:
        signs = self.signs.weighed(log_weight, now, self.logs, logs)
        before = np.zeros(now.count) if self._is_proposing else self.logs
        self.signs = signs.fitted(log_weight, now, before, logs, self._plan.knows_the_tails)

    def _weigh(self, operation: Operation, logs: Any, factors: Any = 0) -> None:
        if not np.ndim(logs) and logs == -np.inf and self._is_certain(operation):
            raise no_world(self._plan.run, self._position, operation)
        self.meter.charge(2 * len(self.logs))
        is_finite = math.isfinite(np.add.reduce(logs, None))
        if not (is_finite or np.max(logs) < np.inf):
            raise self._beyond_floats("a weight")
        self.logs, self._factors = self.logs + logs, self._factors + factors
        # The weights of plain draws hardly vary.
        self._is_weighed |= bool(self._plan.explorer) or not isinstance(operation, Draw)
        if is_finite:
            return
        alive = np.flatnonzero(self.logs > -np.inf)
        if not len(alive):
            if all(supremum(term, self.evaluator()) <= 0 for term in _weights(operation)):
                raise no_world(self._plan.run, self._position, operation)
            raise Extinct(
                f"all samples died out at {self._place}. What happened is very unlikely, or"
                " impossible"
            )
        self._take(self.population, alive)

    def _is_certain(self, operation: Operation) -> bool:
        """A float may be 0 by underflow, so ask for the exact weight."""
        if isinstance(operation, Require):
            return True
        weights = map(self.evaluator().column, _weights(operation))
        return all(columns.is_constant(weight) and weight == 0 for weight in weights)

    def _is_resized(self) -> bool:
        return not 0.5 < self._plan.sizes[self._position] / len(self.logs) < 2

    def _renew(self, point: Point, twist: Floats | None = None) -> None:
        """Resample if the weights times `twist` call for it, or the plan does."""
        population = self.population
        # Samples that stay unsorted do not spread into the tails, and get no even noises.
        is_due = self._is_resized() or self._draws >= len(STEPS)
        if not (is_due or self._is_weighed or twist is not None):
            return
        if twist is not None:
            population = population.weighed(self.logs + twist, self._factors)
        self.meter.charge(6 * len(population))
        share = population.effective / len(population)
        is_due = is_due or (self._is_weighed and self._plan.is_eager)
        self._patience, self._is_weighed = _PATIENCE if share > 0.6 else 0, False
        if share < 0.5 or is_due:
            self._resample(point, population, twist, layout(population))

    def _resample(
        self, point: Point, population: Population, twist: Floats | None, places: Layout
    ) -> None:
        """`population` has its weights times `twist`, which the new samples are without."""
        self._take_stock(population)
        population, size = population.renewed(), self._plan.sizes[self._position]
        self.meter.charge(size * (15 + 5 * len(self.variables)))
        parents, twisted = resampled(population, places, size, self._random)
        logs = twisted if twist is None else twisted - twist.take(parents)
        if self.trail:
            self.trail.resample(point, places, self.logs, parents, logs)
        self._take(population, parents)
        self._mark_scouts(twisted - (population.log_total - math.log(size)))
        self._draws = self._random.used = 0
        self.logs, self._is_weighed = logs, False

    def _mark_scouts(self, logs: Any) -> None:
        """`logs` are of each sample's weight over the usual one."""
        self._lineage = replace(self._lineage, scouts=self._lineage.scouts | (logs < -_FAINT))

    def _take_stock(self, population: Population) -> None:
        self.narrowest = min(self.narrowest, population.effective, population.ancestors)
        if self._plan.guide and not self.is_vouched:
            raise Extinct(f"too few samples or ancestors are left at {self._place}")

    def _take(self, population: Population, places: Integers) -> None:
        if self._recorder:
            self._recorder.descend(places, population)
        self.meter.charge(len(places) * (3 + len(self.variables)))
        self._lineage = taken = population.take(places)
        self.variables, self.logs, self._factors = taken.variables, taken.logs, taken.factors
        self._waves = {}
        self._tape.append(places)
        if self._guided:
            self._guided.take(places)
        if self.trail:
            self.trail.take(places)

    def _set(self, values: Mapping[str, Column]) -> None:
        self._waves = {t: wave for t, wave in self._waves.items() if t.names.isdisjoint(values)}
        self.variables = {**self.variables, **values}

    def _record(self, operation: Operation, now: Evaluator, column: Column = None) -> None:
        """A guided run has no exact reading, but a tracker may meet one just after it."""
        if self._plan.guide and self._position < len(self._plan.sizes) - _TAPE_LENGTH:
            self._tape.clear()
        else:
            inputs = {name: now.variables[name] for name in operation.mentions}
            self._tape.append(Record(operation, inputs, column))

    @property
    def _is_proposing(self) -> bool:
        """The weights of proposed values mean nothing until the whole prior has weighed them."""
        return bool(self._plan.proposals) and self._index == START

    @property
    def _index(self) -> int:
        return int(self._plan.run.index[self._position])

    @property
    def _place(self) -> str:
        return "the prior" if self._index == START else f"action {self._index + 1}"


def _weights(operation: Operation) -> Iterable[Term]:
    """Terms that are all 0, or false, in a world that it leaves no weight."""
    if isinstance(operation, Observe):
        return operation.mass, operation.density
    return operation.terms if isinstance(operation, Require | Weigh) else (ONE,)
