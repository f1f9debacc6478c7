"""Independent populations through one run, small enough for the processor's cache if they may."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from sitcalc import progress
from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.particles import budget
from sitcalc.evaluate.particles.columns import floats
from sitcalc.evaluate.particles.drawing import stream
from sitcalc.evaluate.particles.filter import Filter, Scarce
from sitcalc.evaluate.particles.population import Population, inner, pooled
from sitcalc.evaluate.particles.proposals import Proposal, first_proposals
from sitcalc.evaluate.particles.schedule import delayed, in_order
from sitcalc.steps.operations import Drop
from sitcalc.steps.step import START, Run

_USUAL_SIZE = 2**15
_LEAST_SIZE = 2**12
_LARGEST_SIZE = 2**20
_GROWTH = 8
# A population that has been down to fewer effective samples is made larger, if the budget allows.
_COMFORTABLE = 300
_FITTING_ROUNDS = 12


class Batches:
    """Finds a `size` at which a population gets through the run. `first` is one that did."""

    def __init__(self, run: Run, seed: int) -> None:
        # Once glibc has freed a block this large, it keeps smaller ones for reuse. Until then it
        # gets fresh pages for nearly every array, which takes longer than the arithmetic.
        np.empty(30_000_000, np.uint8)
        self.run, self.seed = run, seed
        self.tasks = list(delayed(run))
        least_work = 5 * len(self.tasks)
        if least_work * _LEAST_SIZE > budget.MOST_WORK:
            raise budget.too_long()
        self.proposals = _fitted_proposals(run, seed)
        size = min(_USUAL_SIZE, max(_LEAST_SIZE, budget.USUAL_WORK // (least_work + 1)))
        self.first = self._sized(size)
        self.size, self.cost = self.first.size, self.first.meter.spent + 10 * self.first.size

    def pooled(self, count: int, series: int) -> Population:
        """As many samples as `count` batches have. Each `series` is independent of the others."""
        parts = [] if series else [self.first.population]
        size = self.size
        while len(parts) < count:
            try:
                parts.append(self.filter(size, len(parts), count, series).population)
            except Scarce:
                # The first batch was lucky. Leaving out the unlucky ones would bias the answer.
                if count == 1:
                    raise
                fewer = max(count // _GROWTH, 1)
                parts, size, count = [], size * count // fewer, fewer
        return pooled(parts)

    def filter(self, size: int, number: int = 0, total: int = 1, series: int = 0) -> Filter:
        fresh = Filter(size, self.proposals)
        self._carry(fresh, number, total, series)
        return fresh

    def affordable(self, work: int) -> int:
        """How many samples can be made with this much work, and held."""
        by_memory = budget.MOST_VALUES // (len(self.first.population.variables) + 4)
        return min(budget.MOST_SAMPLES, by_memory, self.size * work // self.cost)

    def _carry(self, fresh: Filter, number: int = 0, total: int = 1, series: int = 0) -> None:
        def report(done: int, tasks: int) -> None:
            progress.advance(number + done / tasks, total)

        fresh.carry_out(self.run, self.tasks, stream(self.seed, number, fresh.size, series), report)
        fresh.vouch()

    def _sized(self, size: int) -> Filter:
        while True:
            trial = Filter(size, self.proposals)
            try:
                self._carry(trial)
            except Scarce:
                if (size := self._larger(trial, budget.MOST_WORK // 2)) == trial.size:
                    raise
                continue
            is_roomy = min(trial.narrowest, trial.population.independent) >= _COMFORTABLE
            if is_roomy or (size := self._larger(trial, budget.USUAL_WORK * 2)) == trial.size:
                return trial

    def _larger(self, trial: Filter, work: int) -> int:
        whole_run = trial.meter.spent * len(self.tasks) / max(trial.tasks_done, 1)
        by_memory = budget.MOST_VALUES // (trial.widest + 4)
        limit = min(_LARGEST_SIZE, by_memory, int(trial.size * work / (whole_run + 1)))
        return min(_GROWTH * trial.size, limit) if limit >= 2 * trial.size else trial.size


def _fitted_proposals(run: Run, seed: int) -> Mapping[str, Proposal]:
    """Sample the prior a few times, each time from nearer to where its weight was found."""
    priors = run.part(np.flatnonzero(run.index == START))
    tasks = [task for task in in_order(priors) if not isinstance(task.operation, Drop)]
    proposals = first_proposals(task.operation for task in tasks)
    if not proposals:
        return proposals
    fits = 0
    for attempt in range(_FITTING_ROUNDS):
        trial = Filter(_USUAL_SIZE, proposals)
        trial.carry_out(priors, tasks, stream(seed, attempt), progress.advance)
        population = trial.population
        values = {name: floats(population.variables[name]) for name in proposals}
        fits += population.effective > _COMFORTABLE
        is_extreme = np.any([p.is_extreme(values[name]) for name, p in proposals.items()], axis=0)
        if fits == 3:
            if inner(population.weights, is_extreme) < 1e-3:
                return proposals
            break
        proposals = {n: p.refitted(values[n], population.logs) for n, p in proposals.items()}
    names = ", ".join(f"`{name}`" for name in proposals)
    raise LimitExceeded(
        f"cannot sample {names} from the weights alone: their total may be infinite, or they are"
        " too narrow to find. Give each such fluent a prior"
    )
