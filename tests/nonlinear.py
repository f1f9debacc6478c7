"""Generated theories that no exact method holds, each with its truth from a grid written here.

A robot moves in the plane with noise, and reads one of several sensors. A case is a theory, a
history, and the filtered and smoothed weights of the grid's cells after each action.
"""

from typing import NamedTuple

import numpy as np
from scipy import stats

AXIS = (np.arange(240) + 0.5) / 20 - 6
X, Y = np.meshgrid(AXIS, AXIS, indexing="ij")

THEORY = """
fluent(x). fluent(y).
prior(x, {prior_x}). prior(y, {prior_y}).
action(move(_, _, _, _)).
noise(move(U, _, A, _), A, normal(U, 0.25)). noise(move(_, V, _, B), B, normal(V, 0.25)).
ssa(x, move(_, _, A, _), 0.9 * x + A). ssa(y, move(_, _, _, B), 0.9 * y + B).
action(look(_)).
reading(look(Z), Z, {sensor}).
"""


def normal(mean, deviation):
    return lambda z, x, y: stats.norm.pdf(z, mean(x, y), deviation)


class Sensor(NamedTuple):
    text: str
    mean: object
    deviation: float
    density: object = None


def outlying(z, x, y):
    return 0.8 * stats.norm.pdf(z, x + y * y / 4, 0.2) + 0.2 / 40


SENSORS = {
    "range": Sensor("normal(hypot(x - 1, y), 0.15)", lambda x, y: np.hypot(x - 1, y), 0.15),
    "two peaks": Sensor("normal(x ** 2 + y / 10, 0.3)", lambda x, y: x * x + y / 10, 0.3),
    "product": Sensor("normal(x * y, 0.3)", lambda x, y: x * y, 0.3),
    "waves": Sensor("normal(sin(2 * x) + y / 3, 0.2)", lambda x, y: np.sin(2 * x) + y / 3, 0.2),
    "saturating": Sensor("normal(tanh(x + y), 0.1)", lambda x, y: np.tanh(x + y), 0.1),
    "outliers": Sensor(
        "mixture([0.8::normal(x + y * y / 4, 0.2), 0.2::uniform(-20, 20)])",
        lambda x, y: x + y * y / 4,
        0.2,
        outlying,
    ),
    "heavy tails": Sensor(
        "student_t(3, x - sin(y), 0.2)",
        lambda x, y: x - np.sin(y),
        0.3,
        lambda z, x, y: stats.t.pdf(z, 3, x - np.sin(y), 0.2),
    ),
}


class Case(NamedTuple):
    text: str
    history: list
    filtered: list
    smoothed: list
    log_evidence: float


def case(name, seed, cycles=6):
    """The robot often starts in a tail of the prior, and is now and then carried off."""
    random, sensor = np.random.default_rng(seed), SENSORS[name]
    centre = round(random.uniform(-0.6, 0.6), 2)
    is_bounded = seed % 3 == 2
    prior_y = "uniform(-2, 2)" if is_bounded else "normal(0, 0.8)"
    text = THEORY.format(prior_x=f"normal({centre}, 0.9)", prior_y=prior_y, sensor=sensor.text)
    weights = stats.norm.pdf(X, centre, 0.9) * (
        abs(Y) < 2 if is_bounded else stats.norm.pdf(Y, 0, 0.8)
    )
    density = sensor.density or normal(sensor.mean, sensor.deviation)
    place, history, steps = random.normal(0, 1.1, 2), [], []
    for _ in range(cycles):
        aim = random.uniform(-0.3, 0.3, 2).round(2)
        place = 0.9 * place + random.normal(aim, 0.25)
        if name == "outliers" and random.random() < 0.1:
            place[0] = random.uniform(-3, 3)
        z = round(random.normal(sensor.mean(*place), sensor.deviation), 3)
        history += [("move", *aim.tolist(), None, None), ("look", z)]
        kernels = [stats.norm.pdf(AXIS[:, None], 0.9 * AXIS + u, 0.25) / 20 for u in aim]
        steps += [kernels, density(z, X, Y)]
    return Case(text, history, *forward_and_back(weights / weights.sum(), steps))


def forward_and_back(weights, steps):
    filtered, log_evidence = [weights], 0.0
    for step in steps:
        weights = step[0] @ weights @ step[1].T if isinstance(step, list) else weights * step
        log_evidence += np.log(weights.sum())
        filtered.append(weights := weights / weights.sum())
    later, smoothed = np.ones_like(weights), [weights]
    for step, own in zip(steps[::-1], filtered[-2::-1], strict=True):
        later = step[0].T @ later @ step[1] if isinstance(step, list) else later * step
        later /= later.max()
        smoothed.append(own * later / (own * later).sum())
    return filtered, smoothed[::-1], log_evidence


def question(weights, seed):
    """A line between two cells that splits the belief unevenly, and the belief beyond it."""
    name, axis = ("x", 1) if seed % 2 else ("y", 0)
    below = weights.sum(axis=axis).cumsum()
    cell = int(np.searchsorted(below, np.random.default_rng(seed).uniform(0.03, 0.97)))
    return f"{name} > {AXIS[cell] + 0.025:.2f}", 1 - below[cell]


def means(rows):
    return np.array([[(weights * X).sum(), (weights * Y).sum()] for weights in rows])
