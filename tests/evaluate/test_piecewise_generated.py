"""Generated robots, against a plain simulation of each start and each run of slips."""

import itertools
import random

import numpy as np
import pytest
from scipy import stats
from support import only

import sitcalc

PRIORS = {
    "uniform(0, 6)": lambda x: 1 / 6 + 0 * x,
    "truncated(normal(2, 1.5), 0, 6)": stats.truncnorm(-2 / 1.5, 4 / 1.5, 2, 1.5).pdf,
    "mixture([1::uniform(0, 2), 3::uniform(1, 6)])": lambda x: (x < 2) / 8 + (x > 1) * 0.15,
}
MOVES = {
    "max(0, h - Y)": lambda h, y: np.maximum(0, h - y),
    "min(5, max(0, h - Y))": lambda h, y: np.clip(h - y, 0, 5),
    "abs(h - Y)": lambda h, y: abs(h - y),
    "(h - Y) mod 6": lambda h, y: (h - y) % 6,
    "if(h > 3, h - Y, 2)": lambda h, y: np.where(h > 3, h - y, 2),
}
SENSORS = {
    "normal(h, 0.5)": lambda h, z: stats.norm.pdf(z, h, 0.5),
    "laplace(h, 0.5)": lambda h, z: stats.laplace.pdf(z, h, 0.5),
    "uniform(h - 3, h + 3)": lambda h, z: (abs(z - h) <= 3) / 6,
    "normal(sin(h), 1 + h * h)": lambda h, z: stats.norm.pdf(z, np.sin(h), 1 + h * h),
    "if(h > 2, normal(h, 2), laplace(h, 1))": lambda h, z: np.where(
        h > 2, stats.norm.pdf(z, h, 2), stats.laplace.pdf(z, h, 1)
    ),
    "mixture([4::normal(h, 0.25), 1::uniform(-9, 9)])": lambda h, z: (
        0.8 * stats.norm.pdf(z, h, 0.25) + 0.2 / 18
    ),
}
SLIPS = {"Z": [(0, 1)], "categorical([1::Z - 0.5, 3::Z])": [(-0.5, 0.25), (0, 0.75)]}

# All numbers are multiples of 1/4, so every break is one too, and floats hold them exactly.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(20)
STARTS = (np.arange(24)[:, None] + (_NODES + 1) / 2).ravel() / 4
WIDTHS = np.tile(_WEIGHTS, 24) / 8


def simulated(prior, move, sensor, slip, history, limit):
    """The weight of the worlds that end at `limit` or below, and of all."""
    below = whole = 0.0
    for slips in itertools.product(SLIPS[slip], repeat=sum(name == "fwd" for name, *_ in history)):
        h, weights, slips = STARTS, WIDTHS * PRIORS[prior](STARTS), iter(slips)
        for name, z, *_ in history:
            if name == "fwd":
                error, chance = next(slips)
                h, weights = MOVES[move](h, z + error), weights * chance
            else:
                weights = weights * SENSORS[sensor](h, z)
        below, whole = below + weights[h <= limit].sum(), whole + weights.sum()
    return below, whole


@pytest.mark.parametrize("seed", range(40))
def test_the_true_belief_lies_within_the_error(seed):
    rng = random.Random(seed)
    parts = prior, move, sensor, slip = [rng.choice([*c]) for c in (PRIORS, MOVES, SENSORS, SLIPS)]
    robot = sitcalc.loads(f"""
        fluent(h).  prior(h, {prior}).
        action(fwd(_, _)).  noise(fwd(Z, Y), Y, {slip}).  ssa(h, fwd(_, Y), {move}).
        action(see(_)).  reading(see(Z), Z, {sensor}).
    """)
    history = [
        ("fwd", rng.randint(-6, 8) / 4, None)
        if rng.random() < 0.5
        else ("see", rng.randint(4, 14) / 4)
        for _ in range(8)
    ]
    limit = rng.randint(4, 12) / 4
    below, whole = simulated(*parts, history, limit)
    with only("Piecewise"):
        belief = robot.bel(f"h =< {limit}", history)
        tracker = robot.track()
        for action in history:
            tracker.do(action)
        assert abs(belief - below / whole) <= belief.error + 1e-13 < 1e-9
        assert tracker.bel(f"h =< {limit}") == pytest.approx(belief, abs=1e-10)
        assert tracker.log_evidence == pytest.approx(np.log(whole), abs=1e-10)
