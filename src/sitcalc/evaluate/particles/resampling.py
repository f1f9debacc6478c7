"""Which samples go on, and with what weight.

Resampling by weight alone loses every unlikely hypothesis for good, and nothing shows it when later
evidence speaks for that one. So a share of the samples is kept for the rare values of each
variable, with the small weights that they really have.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from sitcalc.evaluate.particles import columns
from sitcalc.evaluate.particles.columns import Column
from sitcalc.evaluate.particles.population import Population, inner
from sitcalc.terms.arrays import Floats, Integers

_RESERVED = 0.06
_BINS = 16
# Weights below this are only good as logarithms.
_FAINT = 1e-200
_MOST_CLASSES = 1024


def resampled(population: Population, count: int, random: Generator) -> tuple[Integers, Floats]:
    """The parent of each new sample, in order, and its log weight."""
    chances = _chances(population)
    ends = np.cumsum(chances)
    scale = count / ends[-1]
    ends *= scale
    ends += random.random()
    # Systematic resampling: a sample has a child for each integer that its stretch passes.
    parents = np.cumsum(np.bincount(ends[:-1].astype(np.intp), minlength=count)[:count])
    logs = chances.take(parents)
    logs *= scale
    return parents, population.logs.take(parents) - np.log(logs, out=logs)


def _chances(population: Population) -> Floats:
    logs, weights = population.logs, population.weights
    if np.ndim(population.factors):
        # Worlds with more density factors take over if the others die or catch up.
        ranks = population.factors - population.factors.min()
        logs = _within(ranks, logs) - np.minimum(ranks, 10)
        weights = np.exp(logs)
        weights /= weights.sum()
    variables = [c for c in population.variables.values() if not columns.is_constant(c)]
    share = _RESERVED / max(len(variables), 1)
    boosts, faint = np.ones(len(weights)), np.flatnonzero(weights < _FAINT)
    rescued = np.zeros(len(faint))
    for column in variables:
        for classes in _partitions(column, weights, share):
            masses = np.bincount(classes, weights)
            lacking = np.maximum(share / len(masses) - masses, 0)
            is_faint = masses < _FAINT
            boosts += np.where(is_faint, 0, lacking / masses).take(classes, mode="clip")
            if len(faint):
                own = classes[faint]
                rescued += np.exp(_within(own, logs[faint])) * (lacking * is_faint)[own]
    boosts *= weights
    boosts[faint] += rescued
    return boosts


def _partitions(column: Column, weights: Floats, share: float) -> Iterator[Integers]:
    """Ways to sort the samples into classes: by exact value, and by stretch of the real line."""
    if columns.is_truth(column):
        if not share / 2 < inner(weights, column) < 1 - share / 2:
            yield column.astype(np.intp)
        return
    codes, table, reals = columns.coded(column)
    if 1 < len(table) <= _MOST_CLASSES:
        yield codes
    if reals is None and len(table) > _MOST_CLASSES:
        reals = columns.loose_floats(column)
    if reals is not None:
        reals = np.nan_to_num(reals) if len(table) > 1 else reals
        least = reals.min()
        if 1e-300 < (width := reals.max() - least) < np.inf:
            places = reals - least
            places *= (_BINS - 0.001) / width
            yield places.astype(np.intp)


def _within(classes: Integers, logs: Floats) -> Floats:
    """The log weights, normalised in each class."""
    tops = np.full(classes.max() + 1, -np.inf)
    np.maximum.at(tops, classes, logs)
    logs = logs - tops.take(classes)
    return logs - np.log(np.bincount(classes, np.exp(logs)).take(classes))
