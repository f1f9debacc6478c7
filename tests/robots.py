"""A robot with noisy moves in many variants, and independent ways to its beliefs."""

import math
from functools import partialmethod
from unittest.mock import patch

import numpy as np
from scipy import integrate, special, stats

import sitcalc
from sitcalc.evaluate.block import Settings

ROBOT = """
fluent(h).
prior(h, {prior}).
action(go(_, _)).
noise(go(X, Y), Y, {noise}).
ssa(h, go(_, Y), {effect}).
action(fwd(_)).
ssa(h, fwd(X), max(0, h - X)).
action(sonar(_)).
reading(sonar(Z), Z, {sensor}).
{more}
"""
USUAL = {
    "prior": "uniform(2, 12)",
    "noise": "normal(X, 0.5)",
    "effect": "max(0, h - Y)",
    "sensor": "normal(h, 1)",
    "more": "",
}
ndtr, normal = special.ndtr, stats.norm.pdf


def robot(**changes):
    return sitcalc.loads(ROBOT.format(**USUAL | changes))


def unbatched():
    """Within it, every block goes one step at a time."""
    given = Settings.__init__
    return patch.object(Settings, "__init__", partialmethod(given, batching=False))


def check(belief, truth, slack=1e-14):
    assert belief.error <= 1e-9, belief.error
    assert abs(belief - truth) <= belief.error + slack, (belief, belief.error, truth)


def integral(function, low, high, *points):
    return integrate.quad(function, low, high, points=points or None, epsabs=1e-14, limit=200)[0]


def over_the_prior(function, *points):
    return integral(function, 2, 12, *points) / 10


def laplace_pair(x):
    """The cdf of the sum of two standard Laplace values, for x >= 0."""
    return 1 - math.exp(-x) * (2 + x) / 4


def kalman(mean, variance, history, noise=0.5, sensor=1.0):
    """The posterior and the log evidence of a robot without a wall."""
    evidence = 0.0
    for name, number, *_ in history:
        if name == "go":
            mean, variance = mean - number, variance + noise**2
        else:
            spread = variance + sensor**2
            evidence += stats.norm.logpdf(number, mean, math.sqrt(spread))
            mean += variance / spread * (number - mean)
            variance *= sensor**2 / spread
    return stats.norm(mean, math.sqrt(variance)), evidence


def wander(random, start, cycles, stride=2.0, noise=0.5, sensor=1.0, wall=-math.inf):
    h, history = start, []
    for _ in range(cycles):
        aim = round(random.uniform(-stride, stride) + (h > 4 + wall > 0), 2)
        h = max(wall, h - random.normal(aim, noise))
        history += [("go", aim, None), ("sonar", round(random.normal(h, sensor), 7))]
    return history


def on_a_fixed_grid(history, noise, sensor):
    """The chance of being at the wall, by one rule of 600 points on [0, 30]."""
    roots, weights = np.polynomial.legendre.leggauss(20)
    x = (np.arange(30)[:, None] + (roots + 1) / 2).ravel()
    dx, places = np.tile(weights / 2, 30), np.append(0, x)
    mass = np.append(0, dx * ((x > 2) & (x < 12)))
    for name, number, *_ in history:
        if name == "go":
            width = noise(places)
            spread = np.exp(-(((x[:, None] - places + number) / width) ** 2) / 2) / width
            moved = dx * (spread @ mass) / math.sqrt(2 * math.pi)
            mass = np.append(ndtr((number - places) / width) @ mass, moved)
        else:
            mass = mass * sensor(number, places)
        mass /= mass.sum()
    return mass[0]
