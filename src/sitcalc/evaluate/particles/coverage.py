"""Holds samples against a Gaussian mixture: which components they miss, and where they differ."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from sitcalc import progress
from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.evaluate import columns
from sitcalc.evaluate.block import Settings, Stopped
from sitcalc.evaluate.columns import Column
from sitcalc.evaluate.gaussian.factors import principal_axes
from sitcalc.evaluate.kalman.marginal import marginal_of, mixed
from sitcalc.evaluate.kalman.mixture import Mixture
from sitcalc.evaluate.kalman.states import unpacked
from sitcalc.evaluate.particles.budget import Meter
from sitcalc.evaluate.particles.evaluator import Evaluator
from sitcalc.evaluate.particles.filter import Extinct, Filter, Plan
from sitcalc.evaluate.particles.guide import Guide
from sitcalc.evaluate.particles.plans import guide_of, planned
from sitcalc.evaluate.particles.population import Population, inner
from sitcalc.evaluate.particles.quasi import QuasiRandom
from sitcalc.evaluate.particles.questions import Questions
from sitcalc.evaluate.sampling import pick
from sitcalc.steps.families import equal
from sitcalc.steps.step import Run
from sitcalc.terms import const, var
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import Fault

# Tolerances: a component is covered if, within this many deviations of its mean, the samples have
# this share of its weight.
_REACH, _SHARE = 3.0, 0.2
# Tolerances: a component that is never missed, and the share of its distance from the samples by
# which one may be misplaced.
_NEGLIGIBLE, _BLUR = 1e-4, 0.01
# Tolerance: the least width of a component across, in its own deviations, since a peak may bend.
_THINNEST = 0.1
# Tunings: the samples of a check and of its second opinion, and the
# share of a deviation by which they may differ.
_CHECKING, _ALIKE = (1024, 8192), 0.05


def disagreement(
    start: Mixture, run: Run, end: Mixture, settings: Settings
) -> tuple[frozenset[str], Container[int]]:
    """Take a few samples from `start` through `run`, to where the Kalman filter has `end`.

    Gives the variables whose moments they show to be wrong, and the components that they refute.
    Samples that fail show nothing.
    """
    found: tuple[frozenset[str], Container[int]] = frozenset(), ()
    guide = guide_of(start, run, is_thorough=False)
    for size in _CHECKING if len(run) else ():
        plan = planned(run, guide, replace(settings, samples=size), 0)
        if not (found := _checked(start, plan, end, settings.seed))[0]:
            break
    return found


def _checked(
    start: Mixture, plan: Plan, end: Mixture, seed: int
) -> tuple[frozenset[str], Container[int]]:
    random = QuasiRandom(seed, len(plan.run), plan.sizes[0], 2)
    samples = Filter(_drawn_from(start, plan.sizes[0], random))
    try:
        samples.carry_out(plan, random, progress.advance)
    except (Extinct, Stopped, LimitExceeded):
        check_deadline()
        return frozenset(), ()
    population = samples.population
    if not samples.is_vouched:
        return frozenset(), ()
    gone = refuted(end, population, plan.guide)
    end, questions, doubted = end.without(gone), Questions(population), set()
    for name in population.variables:
        try:
            marginals = [marginal_of((var(name),), *mode[:2]) for mode in end.modes]
            (mean,), ((variance,),) = mixed(marginals, end)
            first, second = (
                questions.mean(var(name)),
                questions.mean((var(name) - const(float(mean))) ** 2),
            )
        except Fault:
            continue
        for measure, own, scale in ((first, mean, variance**0.5), (second, variance, 2 * variance)):
            if abs(measure.value - own) > 4 * measure.variance**0.5 + _ALIKE * scale + 1e-12 * abs(
                own
            ):
                doubted.add(name)
    return frozenset(doubted), gone


def _drawn_from(mixture: Mixture, size: int, random: Generator) -> Population:
    components = mixture.components()
    logs = np.array([component.log_weight for component in components])
    index = pick(list(np.exp(logs - logs.max())), size, random)
    options: dict[str, list[Column]] = {}
    for reals, values, _, mean, covariance in components:
        variances, axes = np.linalg.eigh(covariance)
        noise = random.standard_normal((len(reals), size))
        draws = mean[:, None] + axes * np.sqrt(variances.clip(min=0)) @ noise
        for name, column in (*zip(reals, draws, strict=True), *values.items()):
            options.setdefault(name, []).append(column)
    held = {
        name: columns.select(index, own) if own[1:] else own[0] for name, own in options.items()
    }
    return Population.of(size).holding(held)


def refuted(mixture: Mixture, population: Population, guide: Guide | None) -> dict[int, float]:
    """The components that stand where no sample can go, though the guide has led them there.

    A Gaussian reaches beyond the law that it stands for, as it does to the next turn of an angle,
    or beyond a test that has cut it.
    """
    if guide is None or not guide.has_hard_limits:
        return {}
    return uncovered(mixture, population, however_light=not mixture.has_forked)


def _is_within(
    population: Population, names: Sequence[str], mean: Floats, covariance: Floats
) -> Any:
    """Whether each sample is near the mean along every axis. Two peaks may differ only in a sum."""
    gaps = np.empty((len(names), len(population)))
    for row, name, centre in zip(gaps, names, mean, strict=True):
        row[:] = columns.loose_floats(population.variables[name]) - centre
    gaps = np.nan_to_num(gaps, nan=1e100)
    # A very sharp peak is placed only as well as Gauss-Newton has converged.
    blur = (_BLUR**2 * (gaps * gaps) @ population.weights + 1e-20 * mean * mean) / _REACH**2
    widened = covariance + np.diag(blur + _THINNEST**2 * covariance.diagonal() + 1e-300)
    scales, variances, axes = principal_axes(widened)
    distances = (axes / scales[:, None]).T @ gaps
    return (distances * distances <= _REACH**2 * variances[:, None]).all(axis=0)


def uncovered(
    mixture: Mixture, population: Population, however_light: bool = False
) -> dict[int, float]:
    """The place of each component that the samples miss, and its share of the mixture."""
    if len(mixture.states) == 1:
        return {}
    logs = np.array([state[0] for state in mixture.states])
    logs[[mode.order > 0 for mode in mixture.modes]] = -np.inf
    # Samples that have found far more weight elsewhere have missed nothing that matters.
    shares = np.exp(logs - max(np.logaddexp.reduce(logs), population.log_total - 1)).tolist()
    now, found = Evaluator(population.variables, len(population), Meter()), {}
    for place, (mode, state) in enumerate(zip(mixture.modes, mixture.states, strict=True)):
        if not however_light and shares[place] < max(_NEGLIGIBLE, 10 / population.effective):
            continue
        _, means, covariance = unpacked(state, len(mode.reals))
        is_near = np.ones(len(population), bool)
        for name, value in mode.values:
            is_near &= now.truths(equal(var(name), const(value)))
        if mode.reals:
            is_near &= _is_within(population, mode.reals, means, covariance)
        if inner(population.weights, is_near) < _SHARE * shares[place]:
            found[place] = shares[place]
    return found
