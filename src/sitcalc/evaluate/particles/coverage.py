"""Which components of a Gaussian mixture a population has next to no weight on."""

from __future__ import annotations

import numpy as np

from sitcalc.evaluate.kalman.mixture import Mixture
from sitcalc.evaluate.kalman.model import unpacked
from sitcalc.evaluate.particles import columns
from sitcalc.evaluate.particles.budget import Meter
from sitcalc.evaluate.particles.evaluator import Evaluator
from sitcalc.evaluate.particles.population import Population, inner
from sitcalc.steps.families import equal
from sitcalc.terms import const, var

# Tolerances: a component is covered if, within this many deviations of its mean, the samples have
# this share of its weight.
_REACH, _SHARE = 3.0, 0.2
_NEGLIGIBLE = 1e-4


def uncovered(mixture: Mixture, population: Population) -> dict[int, float]:
    """The place of each such component, and its share of the mixture."""
    if len(mixture.states) == 1:
        return {}
    logs = np.array([state[0] for state in mixture.states])
    shares = np.exp(logs - np.logaddexp.reduce(logs)).tolist()
    now, found = Evaluator(population.variables, len(population), Meter()), {}
    for place, (mode, state) in enumerate(zip(mixture.modes, mixture.states, strict=True)):
        if shares[place] < max(_NEGLIGIBLE, 10 / population.effective):
            continue
        _, means, covariance = unpacked(state, len(mode.reals))
        is_near = np.ones(len(population), bool)
        for name, value in mode.values:
            is_near &= now.truths(equal(var(name), const(value)))
        for name, mean, variance in zip(mode.reals, means, covariance.diagonal(), strict=True):
            gaps = columns.loose_floats(population.variables[name]) - mean
            is_near &= gaps * gaps <= _REACH**2 * variance + 1e-20 * mean * mean
        if inner(population.weights, is_near) < _SHARE * shares[place]:
            found[place] = shares[place]
    return found
