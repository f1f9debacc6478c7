"""One real value under exact moves, against weighted samples in numpy; and nested quadrature."""

import math
from functools import partial
from statistics import median

import numpy as np
from timing import THEORIES, Row, race, timed

import sitcalc

PEER = "100,000 weighted samples"
SAMPLES = 100_000
ACTIONS = 2000

ROBOT = """
fluent(h).  prior(h, uniform(2, 12)).
action(fwd(_)).  ssa(h, fwd(Z), {move}).
action(sonar(_)).  reading(sonar(Z), Z, {sensor}).
"""


def normal(gap):
    gap *= gap
    gap *= -1 / 8
    return gap


def laplace(gap):
    np.abs(gap, out=gap)
    gap *= -1 / 2
    return gap


def uniform(gap):
    return np.where(np.abs(gap, out=gap) <= 3, 0, -np.inf)


def mixture(gap):
    gap *= gap
    return np.log(0.9 * np.exp(gap * -0.5) + 0.02 * np.exp(gap * -0.02))


# Each sensor's distribution, its log likelihood for the peer, and its error.
SENSORS = {
    "normal": ("normal(h, 2)", normal, lambda random: random.normal(0, 2)),
    "laplace": ("laplace(h, 2)", laplace, lambda random: random.laplace(0, 2)),
    "uniform": ("uniform(h - 3, h + 3)", uniform, lambda random: random.uniform(-2.99, 2.99)),
    "mixture": (
        "mixture([9::normal(h, 1), 1::normal(h, 5)])",
        mixture,
        lambda random: random.normal(0, 1 if random.random() < 0.9 else 5),
    ),
}


def errand(seed, sensor="normal", length=ACTIONS, far_wall=math.inf, least=-math.inf):
    """A robot that roams near the wall, and a place near its end to ask about."""
    random = np.random.default_rng(seed)
    h, goal, history = round(random.uniform(2, 12), 3), 7.0, []
    for _ in range(length // 2):
        goal = random.uniform(0.5, 14) if random.random() < 0.05 else goal
        move = round(float(np.clip(h - goal, -1, 1) + random.normal(0, 0.2)), 2)
        h = min(max(0, h - move), far_wall)
        history += [("fwd", move), ("sonar", round(max(h + SENSORS[sensor][2](random), least), 3))]
    return history, round(h + 0.0005, 4)


def sampled(log_likelihood, far_wall, given):
    history, limit = given[:2]
    h = np.random.default_rng(0).uniform(2, 12, SAMPLES)
    logs, gap = np.zeros(SAMPLES), np.empty(SAMPLES)
    for name, number in history:
        if name == "fwd":
            h -= number
            np.clip(h, 0, far_wall, out=h)
        else:
            logs += log_likelihood(np.subtract(h, number, out=gap))
    weights = np.exp(logs - logs.max())
    return weights[h <= limit].sum() / weights.sum()


def believed(theory, given):
    belief = theory.bel(f"h =< {given[1]}", given[-1] if len(given) > 2 else given[0])
    assert belief.error <= 1e-9
    return belief


def with_strings(given):
    return *given, [f"{name}({number})" for name, number in given[0]]


def unrounded(given):
    random = np.random.default_rng(0)
    return [(name, number + random.normal(0, 1e-4)) for name, number in given[0]], given[1]


def against_samples(workload, theory, draw, sensor="normal", far_wall=math.inf):
    believed(theory, draw(99))
    ours, theirs = partial(believed, theory), partial(sampled, SENSORS[sensor][1], far_wall)
    return race(f"{workload}, 2,000 actions", PEER, draw, ours, theirs, goal=15, within=0.1)


def seconds(work, inputs):
    return median(timed(work, given)[0] for given in inputs)


def pings(seed, count=200):
    random = np.random.default_rng(seed)
    place, history = random.uniform(2, 8, 2), []
    for _ in range(count // 2):
        shift, beacon = random.normal(0, 0.2, 2).round(2), random.choice([-1, 11], 2)
        place += shift
        distance = round(random.normal(np.hypot(*(place - beacon)), 0.7), 2)
        history += [("shift", *shift.tolist()), ("ping", *beacon.tolist(), distance)]
    return f"x =< {place[0]:.2f}", history


def rows():
    wall = sitcalc.load(THEORIES / "wall.pl")
    yield against_samples("wall.pl, tuples", wall, errand)
    yield against_samples("wall.pl, strings", wall, lambda seed: with_strings(errand(seed)))
    yield against_samples("wall.pl, 17 digits", wall, lambda seed: unrounded(errand(seed)))
    literal = sitcalc.load(THEORIES / "wall_literal.pl")
    yield against_samples("wall_literal.pl", literal, partial(errand, least=0))
    two = sitcalc.loads(ROBOT.format(move="min(13, max(0, h - Z))", sensor="normal(h, 2)"))
    yield against_samples("two walls", two, partial(errand, far_wall=13), far_wall=13)
    for sensor in ("laplace", "uniform", "mixture"):
        theory = sitcalc.loads(ROBOT.format(move="max(0, h - Z)", sensor=SENSORS[sensor][0]))
        yield against_samples(f"{sensor} sonar", theory, partial(errand, sensor=sensor), sensor)

    two_actions, short, long = (
        seconds(partial(believed, wall), [errand(seed, length=length) for seed in range(7)])
        for length in (2, ACTIONS, 10 * ACTIONS)
    )
    yield Row("wall.pl, 2 actions", "", two_actions, None, "2 ms", two_actions <= 2e-3)
    yield Row("wall.pl, 20,000 actions", "2,000", long, short, "12x the time", long <= 12 * short)
    beacon = sitcalc.load(THEORIES / "beacon.pl")
    plane = seconds(lambda given: beacon.bel(*given), map(pings, range(5)))
    yield Row("beacon.pl, 200 actions", "", plane, None, "1 s", plane <= 1)
