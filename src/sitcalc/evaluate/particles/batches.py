"""How many samples go through a run, and when.

A short run gets independent batches that fit the processor's cache. A long one gets a single
population that is small at first and doubles towards the end, since most of what happened long ago
has been forgotten by then. Whatever has not shows in the error, through the samples' ancestry.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sitcalc import progress
from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import SAMPLING_AIM, Settings
from sitcalc.evaluate.kalman.mixture import FAILURES, Mixture
from sitcalc.evaluate.particles import budget
from sitcalc.evaluate.particles.columns import floats
from sitcalc.evaluate.particles.drawing import stream
from sitcalc.evaluate.particles.estimates import log_total
from sitcalc.evaluate.particles.filter import Extinct, Filter, Plan
from sitcalc.evaluate.particles.guide import Guide
from sitcalc.evaluate.particles.population import Population, inner, pooled
from sitcalc.evaluate.particles.proposals import Proposal, first_proposals
from sitcalc.evaluate.particles.schedule import delayed, in_order
from sitcalc.evaluate.particles.smooth import SMOOTH
from sitcalc.evaluate.particles.unseen import Explorer
from sitcalc.steps.operations import Draw, Drop, Observe
from sitcalc.steps.step import START, Run, Step
from sitcalc.terms import Term, postorder

# Tunings: the samples of a batch, at the start of a long run, and at its end.
BATCH, _LEAST, _AT_THE_END = 2**15, 2**9, 2**17
_LARGEST = 2**20
# Tuning: the number of samples falls as this power of the work that is still to come.
_TAPER = 1.3
# Tunings: a population that has been down to fewer effective samples is made so much larger.
_COMFORTABLE, _GROWTH = 300, 8
_FITTING_ROUNDS = 12
# Tuning: a run of up to this many steps is always explored.
SHORT = 60
# Tuning: unseen worlds are searched for if they may have this share of the belief.
UNSEEN = 5e-3


def guide_of(start: Mixture | None, run: Run, is_thorough: bool = True) -> Guide | None:
    """None if the theory has no useful Gaussian. Its faults are for the samples to report."""
    if start is not None:
        with suppress(*FAILURES):
            return Guide(start, run, is_thorough)
    return None


def planned(
    run: Run,
    guide: Guide | None,
    settings: Settings,
    work: int,
    proposals: Mapping[str, Proposal] = {},
    at_least: int = 0,
) -> Plan:
    """For about this much `work`, unless the least population takes more.

    A short run keeps `at_least` the samples that a tracker brings to it.
    """
    if proposals or (guide and guide.has_exact_readings):
        guide = None
    is_lazy = guide is None and run.index[0] == START
    tasks = list(delayed(run)) if is_lazy else in_order(run)
    plan = Plan(run, tasks, [], guide, proposals, None, bool(guide and guide.knows_the_tails))
    if settings.samples:
        return replace(plan, sizes=[settings.samples] * len(run))
    costs = np.array(list(map(cost_of, run.steps)))[run.order] * (guide.cost if guide else 1.0)
    to_come = np.cumsum(costs[::-1])[::-1] + 1
    enough = max(int(12 / (settings.tolerance or SAMPLING_AIM) ** 2), 4 * _LEAST)
    if work >= min(BATCH, enough) * to_come[0]:
        size = max(min(BATCH, enough), min(at_least, int(work / to_come[0])))
        return replace(plan, sizes=[size] * len(run))
    most = min(_AT_THE_END if not settings.is_live else BATCH, enough)
    least = min(
        max(work / to_come[0], _LEAST if guide and not guide.blind > 0.02 else 8 * _LEAST), most
    )
    # The last stretch has the most samples. With the taper before it, it takes twice `work`.
    stretch = 2 * work / most * (1 - 1 / _TAPER)
    doublings = np.floor(_TAPER * np.log2(np.minimum(stretch / to_come, 1)))
    sizes = np.maximum(most * 2**doublings, least).astype(int)
    return replace(plan, sizes=sizes.tolist())


def cost_of(step: Step) -> int:
    """Of one sample, in the units of `budget`."""
    if cost_of not in step.compiled:
        terms: list[Term] = []
        for operation in step.operations:
            if isinstance(operation, Observe):
                terms += [operation.log_density, operation.log_mass]
            else:
                terms += operation.terms
        nodes = [node for node in postorder(terms) if node.args and node.names]
        draws = sum(isinstance(operation, Draw) for operation in step.operations)
        step.compiled[cost_of] = sum(SMOOTH.get(node.op, 3) for node in nodes) + 16 * draws + 2
    return step.compiled[cost_of]


class Batches:
    """`first` is a population that has gone through the run, or None if all that were tried died.

    Then `failure` says where.
    """

    def __init__(self, run: Run, settings: Settings) -> None:
        self._seed, self._is_fixed = settings.seed, bool(settings.samples)
        is_brief = settings.is_live and settings.tolerance is None
        self.work = budget.LIVE_WORK if is_brief else budget.USUAL_WORK
        proposals = fitted_proposals(run, settings.seed)
        self.guide = None if proposals else guide_of(Mixture(), run)
        self.plan = planned(run, self.guide, settings, self.work, proposals)
        self.first: Filter | None = None
        self.failure = ""
        self._trials: list[Filter] = []
        self._consider(*(plans := [self.plan]))
        if self._is_fixed:
            self._explore(settings)
            return
        costs = np.array(list(map(cost_of, run.steps)))[run.order]
        # Blind samples are cheaper, and do as well where the readings say little.
        least_work = costs.sum() * 8 * _LEAST * (1 + 7 * self._is_comfortable)
        if self.plan.guide and least_work <= self.work:
            plans.append(self._unguided(settings, self.work))
            self._consider(plans[-1])
        plans = self._explore(settings) or plans
        is_needed = settings.tolerance is not None or not (self.first or self.guide)
        limit = budget.MOST_WORK // 2 if is_needed else 2 * budget.USUAL_WORK
        while plans and not self._is_comfortable:
            plan = plans.pop(0)
            cost = costs @ plan.sizes * (plan.guide.cost if plan.guide else 1)
            if (factor := min(_GROWTH, limit // cost, _LARGEST // plan.sizes[-1])) >= 2:
                plans.append(_scaled(plan, int(factor)))
                self._consider(plans[-1])

    @property
    def rivals(self) -> list[Population]:
        """The other populations that were tried, unless they surely found less weight."""
        assert self.first
        others = (trial for trial in self._trials if trial is not self.first and trial.is_vouched)
        return [trial.population for trial in others if lead(self.first, trial) < 1]

    def count(self, aim: float) -> int:
        """Enough batches for the hardest question, whose answer is one half."""
        assert self.first
        population = self.first.population
        needed = math.ceil(1.05 * (2 / max(aim, 1e-9)) ** 2 / population.independent)
        by_memory = min(budget.MOST_SAMPLES, budget.MOST_VALUES // (len(population.variables) + 4))
        affordable = min(by_memory // len(population), self.work // self.cost)
        return 1 if self._is_fixed else max(min(needed, affordable), 1)

    @property
    def cost(self) -> int:
        assert self.first
        return self.first.meter.spent + 10 * len(self.first.logs)

    def pooled(self, count: int, series: int) -> tuple[Population, bool]:
        """`count` batches, and whether they can tell their error. Each `series` is independent."""
        assert self.first
        parts = [] if series else [self.first]
        while len(parts) < count:
            if (part := self._tried(self.plan, len(parts), count, series)) is None:
                # Leaving out the unlucky ones would bias the answer, so take one large population.
                part = self._tried(_scaled(self.plan, count), 0, 1, series) or self.first
                return part.population, part.is_vouched and part is not self.first
            parts.append(part)
        return pooled([part.population for part in parts]), all(p.is_vouched for p in parts)

    @property
    def _is_comfortable(self) -> bool:
        return self.first is not None and _health(self.first) >= _COMFORTABLE

    def _unguided(self, settings: Settings, work: int) -> Plan:
        plan = planned(self.plan.run, None, settings, work, self.plan.proposals)
        return replace(plan, knows_the_tails=self.plan.knows_the_tails)

    def _explore(self, settings: Settings) -> list[Plan]:
        """The plan that searches for unseen worlds, if they may matter or it costs little."""
        run, first = self.plan.run, self.first
        is_routine = len(run) <= SHORT and not (first and self._is_fixed)
        if not is_routine and (first is None or first.unseen <= UNSEEN):
            return []
        plan = self._unguided(settings, self.work // 4)
        self._consider(plan := replace(plan, explorer=Explorer(run)))
        return [plan] if self.plan is plan or not first or first.unseen > UNSEEN else []

    def _consider(self, plan: Plan) -> None:
        if trial := self._tried(plan):
            self._trials.append(trial)
            if self.first is None or _is_better(trial, self.first):
                self.plan, self.first = plan, trial

    def _tried(self, plan: Plan, number: int = 0, total: int = 1, series: int = 0) -> Filter | None:
        def report(done: int, tasks: int) -> None:
            progress.advance(number + done / tasks, total)

        samples = Filter(Population.of(plan.sizes[0]))
        try:
            samples.carry_out(plan, stream(self._seed, number, plan.sizes[0], series), report)
        except Extinct as extinct:
            self.failure = str(extinct)
            return None
        return samples


def _health(samples: Filter) -> float:
    return min(samples.narrowest, samples.population.independent)


def lead(trial: Filter, rival: Filter) -> float:
    """How much more weight it has found, in units of what chance could explain."""
    if fewer := np.min(rival.population.factors) - np.min(trial.population.factors):
        # A mass outweighs any density.
        return math.copysign(math.inf, fewer)
    own, other = log_total(trial.population), log_total(rival.population)
    return (own.value - other.value) / min(math.hypot(own.error(), other.error()), 3.0)


def _is_better(trial: Filter, rival: Filter) -> bool:
    """Samples that found less weight than others did have missed some of the best worlds."""
    if abs(ahead := lead(trial, rival)) > 1:
        return ahead > 0
    if (trial.unseen > UNSEEN) != (rival.unseen > UNSEEN):
        return trial.unseen < rival.unseen
    if min(_health(trial), _health(rival)) < _COMFORTABLE:
        return _health(trial) > _health(rival)
    own, other = (one.population.independent / one.meter.spent for one in (trial, rival))
    return own > other


def _scaled(plan: Plan, factor: int) -> Plan:
    return replace(plan, sizes=[factor * size for size in plan.sizes])


def fitted_proposals(run: Run, seed: int) -> Mapping[str, Proposal]:
    """Sample the prior a few times, each time from nearer to where its weight was found."""
    priors = run.part(np.flatnonzero(run.index == START))
    tasks = [task for task in in_order(priors) if not isinstance(task.operation, Drop)]
    proposals = first_proposals(task.operation for task in tasks)
    if not proposals:
        return proposals
    fits = 0
    for attempt in range(_FITTING_ROUNDS):
        trial, plan = Filter(Population.of(BATCH)), Plan(priors, tasks, [BATCH] * len(priors))
        try:
            trial.carry_out(
                replace(plan, proposals=proposals), stream(seed, attempt), progress.advance
            )
        except Extinct:
            break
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
