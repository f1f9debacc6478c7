"""How many samples go through a run, and when.

A short run gets independent batches that fit the processor's cache. A long one gets a single
population that is small at first and doubles towards the end, since most of what happened long ago
has been forgotten by then. Whatever has not shows in the error, through the samples' ancestry.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from sitcalc import progress
from sitcalc.errors import LimitExceeded
from sitcalc.evaluate.block import SAMPLING_AIM, Settings
from sitcalc.evaluate.columns import floats
from sitcalc.evaluate.kalman.mixture import FAILURES, Mixture
from sitcalc.evaluate.particles.filter import Extinct, Filter, Plan
from sitcalc.evaluate.particles.guide import Guide
from sitcalc.evaluate.particles.population import BATCHES, Population, inner
from sitcalc.evaluate.particles.proposals import Proposal, first_proposals
from sitcalc.evaluate.particles.quasi import QuasiRandom
from sitcalc.evaluate.particles.schedule import delayed, in_order, undropped
from sitcalc.evaluate.particles.smooth import SMOOTH
from sitcalc.memo import kept_on_first
from sitcalc.steps.operations import Draw, Observe
from sitcalc.steps.step import START, Run, Step
from sitcalc.terms import Term, postorder
from sitcalc.terms.arrays import Floats

# Tunings: the samples of a lone batch, at the start of a long run, and at its end.
_BATCH, LEAST, _AT_THE_END = 2**15, 2**9, 2**17
# Tunings: the fewest and the most samples of each among many batches. Larger ones spread their
# noises more evenly, and fit the cache less well.
_SMALLEST, _LARGEST = 2**13, 2**16
# Tuning: the number of samples falls as this power of the work that is still to come.
_TAPER = 1.3
# Tuning: samples that explore take about so many times the work.
_EXPLORING = 5
# Tunings: proposals are fitted in at most so many rounds, until so many samples are effective.
_FITTING_ROUNDS, _FITTED = 12, 300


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
    schedule = delayed if guide is None and run.index[0] == START else in_order
    plan = Plan(run, [], schedule, guide, proposals, None, bool(guide and guide.knows_the_tails))
    if settings.samples:
        return replace(plan, sizes=[settings.samples] * len(run))
    to_come = np.cumsum(costs_of(run, guide)[::-1])[::-1] + 1
    enough = max(int(12 / (settings.tolerance or SAMPLING_AIM) ** 2), 4 * LEAST)
    size = min(int(work / to_come[0] / BATCHES), _LARGEST)
    if size >= _SMALLEST and enough > BATCHES * size and not settings.is_live:
        return replace(plan, sizes=[size] * len(run), is_eager=True)
    if work >= min(_BATCH, enough) * to_come[0]:
        size = max(min(_BATCH, enough), min(at_least, int(work / to_come[0])))
        return replace(plan, sizes=[size] * len(run))
    most = min(_AT_THE_END if not settings.is_live else _BATCH, enough)
    least = LEAST if guide and not guide.blind > 0.02 else 8 * LEAST
    # A tracker's samples have further to go, and thin out on the way.
    least = min(max(work / to_come[0], least, 4 * LEAST * settings.is_live), most)
    # The last stretch has the most samples. With the taper before it, it takes 1.5 times `work`.
    stretch = 1.5 * work / most * (1 - 1 / _TAPER)
    doublings = np.floor(_TAPER * np.log2(np.minimum(stretch / to_come, 1)))
    sizes = np.maximum(most * 2**doublings, least).astype(int)
    return replace(plan, sizes=sizes.tolist())


def scaled(plan: Plan, factor: int) -> Plan:
    return replace(plan, sizes=[factor * size for size in plan.sizes])


def work_of(plan: Plan) -> float:
    return float(costs_of(plan.run, plan.guide) @ plan.sizes) * (_EXPLORING if plan.explorer else 1)


def costs_of(run: Run, guide: Guide | None) -> Floats:
    """Of one sample at each position, in the units of `budget`."""
    return np.array(list(map(_cost_of, run.steps)))[run.order] * (guide.cost if guide else 1.0)


@kept_on_first
def _cost_of(step: Step) -> int:
    terms: list[Term] = []
    for operation in step.operations:
        if isinstance(operation, Observe):
            terms += [operation.log_density, operation.log_mass]
        else:
            terms += operation.terms
    nodes = [node for node in postorder(terms) if node.args and node.names]
    draws = sum(isinstance(operation, Draw) for operation in step.operations)
    return sum(SMOOTH.get(node.op, 3) for node in nodes) + 16 * draws + 2


def fitted_proposals(run: Run, seed: int) -> Mapping[str, Proposal]:
    """Sample the prior a few times, each time from nearer to where its weight was found."""
    priors = run.part(np.flatnonzero(run.index == START))
    proposals = first_proposals(task.operation for task in in_order(priors))
    if not proposals:
        return proposals
    fits = 0
    for attempt in range(_FITTING_ROUNDS):
        trial, plan = Filter(Population.of(_BATCH)), Plan(priors, [_BATCH] * len(priors), undropped)
        try:
            trial.carry_out(
                replace(plan, proposals=proposals), QuasiRandom(seed, attempt), progress.advance
            )
        except Extinct:
            break
        population = trial.population
        values = {name: floats(population.variables[name]) for name in proposals}
        fits += population.effective > _FITTED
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
