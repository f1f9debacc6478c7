"""Which samples go on, and with what weight.

Resampling by weight alone loses every unlikely hypothesis for good, and nothing shows it when later
evidence speaks for that one. So a share of the samples is kept for the rare values of each variable
and for the cells far out, with the small weights that they really have. Their children spread from
there, and so reach further than any one draw could: this is splitting (Kahn and Harris, 1951).
"""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from sitcalc.evaluate.particles.cells import Layout, log_totals
from sitcalc.evaluate.particles.population import Population
from sitcalc.terms.arrays import Floats, Integers

# Tunings: the share that is kept for all exact values together, and that for the cells.
_FOR_VALUES, _FOR_CELLS = 0.05, 0.1
# Tuning: a cell that is so many nats down gets an eighth as many samples.
_DEPTH = 50.0
# Weights below this are only good as logarithms.
_FAINT = 1e-200
# Chances are summed as integers, which is ten times as quick. One child is 2 to this power.
_BITS = 36


def resampled(
    population: Population, places: Layout, count: int, random: Generator
) -> tuple[Integers, Floats]:
    """The parent of each new sample, in the order of the curve, and its log weight."""
    chances = _chances(population, places)
    chances *= count * 2.0**_BITS / chances.sum()
    ends = chances.astype(np.int64).take(places.order).cumsum()
    ends += random.integers(2**_BITS)
    ends >>= _BITS
    # Systematic resampling: a sample has a child for each integer that its stretch passes.
    parents = places.order.take(np.bincount(ends[:-1], minlength=count)[:count].cumsum())
    logs = np.log(chances, out=chances)
    np.subtract(population.logs, logs, out=logs)
    logs += _BITS * np.log(2)
    return parents, logs.take(parents)


def _chances(population: Population, places: Layout) -> Floats:
    logs, weights = population.logs, population.weights
    if np.ndim(population.factors):
        # Worlds with more density factors take over if the others die or catch up.
        ranks = population.factors - population.factors.min()
        logs = _within(ranks, logs) - np.minimum(ranks, 10)
        weights = np.exp(logs)
        weights /= weights.sum()
    boosts, faint = np.ones(len(weights)), np.flatnonzero(weights < _FAINT)
    rescued, variables = np.zeros(len(faint)), len(places.partitions) - bool(places.frame)
    for number, classes in enumerate(places.partitions):
        masses = np.bincount(classes, weights)
        if number < variables:
            lacking = _FOR_VALUES / variables / len(masses) - masses
        else:
            is_taken = masses > 0
            is_taken[classes[faint]] = True
            wanted = is_taken / (_DEPTH - np.log(masses + _FAINT)) ** 3
            lacking = wanted * (_FOR_CELLS / wanted.sum()) - masses
        lacking, is_faint = np.maximum(lacking, 0), masses < _FAINT
        boosts += np.where(is_faint, 0, lacking / masses).take(classes, mode="clip")
        if len(faint):
            own = classes[faint]
            rescued += np.exp(_within(own, logs[faint])) * (lacking * is_faint)[own]
    boosts *= weights
    boosts[faint] += rescued
    return boosts


def _within(classes: Integers, logs: Floats) -> Floats:
    """The log weights, normalised in each class."""
    return logs - log_totals(classes, logs, classes.max() + 1).take(classes)
