"""The lower bound: plans, each with its α vector, the value of following it from each state.

A plan is an action and, for each observation, the plan to go on with. No vector is above what its
plan earns, so the plan that is best at the start earns the bound. Vectors that are best nowhere are
dropped, while their plans stay for the others that lead to them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sitcalc.policies.linear import best_columns, fixed_point
from sitcalc.policies.model import Model, Sparse
from sitcalc.policies.problem import Problem
from sitcalc.systems.storage.arrays import Floats, Ints


class Vectors(NamedTuple):
    """Plans in rising order, and a column of values for each."""

    plans: Ints
    values: Floats

    def joined(self, newer: Vectors) -> Vectors:
        return Vectors(np.append(self.plans, newer.plans), np.hstack([self.values, newer.values]))

    def without_repeats(self) -> Vectors:
        columns = enumerate(map(np.ndarray.tobytes, self.values.T))
        firsts = {values: at for at, values in reversed(list(columns))}
        return self.only(self.plans[sorted(firsts.values())])

    def only(self, plans: Ints) -> Vectors:
        return Vectors(plans, self.values.take(np.searchsorted(self.plans, plans), axis=1))


class Ranking:
    """The best plan for each of a growing list of beliefs. No product is formed twice."""

    def __init__(self) -> None:
        self.plan: Ints = np.zeros(0, np.intp)
        self.value: Floats = np.zeros(0)
        self._newest = -1

    def update(self, beliefs: Sparse, vectors: Vectors) -> None:
        known, first = len(self.plan), np.searchsorted(vectors.plans, self._newest, side="right")
        if known and first < len(vectors.plans):
            old = beliefs if known == beliefs.shape[0] else beliefs[:known]
            column, value = best_columns(old, vectors.values[:, first:])
            self.plan = np.where(value >= self.value, vectors.plans[first + column], self.plan)
            self.value = np.maximum(value, self.value)
        if known < beliefs.shape[0]:
            column, value = best_columns(beliefs[known:], vectors.values)
            self.plan = np.append(self.plan, vectors.plans[column])
            self.value = np.append(self.value, value)
        self._newest = vectors.plans[-1]


def distinct(action: Ints, then: Ints) -> tuple[Ints, Ints]:
    """Without repeats, and sorted by action."""
    marks = then @ np.random.default_rng(0).integers(1, 2**40, then.shape[1]) % 2**44
    _, first = np.unique(action.astype(np.int64) << 44 | marks, return_index=True)
    return action[first], then[first]


def all_plans(model: Model, ahead: Vectors, most: int) -> tuple[Ints, Ints] | None:
    """Each action with each way to go on among `ahead`, unless there are more than `most`."""
    count = len(ahead.plans)
    shown = [np.unique(model.observation[model.action == a]) for a in range(model.actions)]
    sizes = [count ** len(seen) for seen in shown]
    if sum(sizes) > most:
        return None
    action = np.repeat(np.arange(model.actions), sizes)
    then = np.zeros((len(action), model.observations), np.intp)
    for at, seen in enumerate(shown):
        digits = np.arange(sizes[at])[:, None] // count ** np.arange(len(seen)) % count
        then[np.ix_(action == at, seen)] = digits
    return action, ahead.plans[then]


def backed_up(problem: Problem, action: Ints, then: Ints, ahead: Vectors) -> Vectors:
    """New plans, sorted by action, that go on with those of `ahead`."""
    model = problem.model
    expectation = model.expectation(action, np.searchsorted(ahead.plans, then), len(ahead.plans))
    values = model.rewards[:, action] + problem.discount * expectation(ahead.values)
    return Vectors(problem.plans.add(action, then), values)


def looped(
    problem: Problem,
    action: Ints,
    then: Ints,
    guess: Floats,
    tolerance: float,
) -> Vectors:
    """New plans, sorted by action, that go on with each other for ever: `then` counts among them.

    Their values solve a linear system. If a backup lowers no value of the rough solution by more
    than e, the true one is at most e / (1 - γ) below it.
    """
    model, discount, plans = problem.model, problem.discount, problem.plans
    expectation, rewards = model.expectation(action, then, len(action)), model.rewards[:, action]

    def step(values: Floats) -> Floats:
        return discount * expectation(values)

    rough = fixed_point(step, rewards, guess, tolerance * (1 - discount), problem.is_over)
    values = rewards + step(rough)
    values += (values - rough).min() * discount / (1 - discount)
    return Vectors(plans.add(action, plans.count + then), values)
