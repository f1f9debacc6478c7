"""Noisy moves near a wall, against a particle filter."""

from functools import partial

import numpy as np
from timing import THEORIES, Row, race, timed

import sitcalc

PARTICLES = 100_000


def slip(random, aim, count=None):
    return random.normal(aim, 0.5, count)


def sonar(seen, h):
    return np.exp(-0.5 * (h - seen) ** 2)


# What is replaced in slide.pl and by what, then the same for the peer: a move and a likelihood.
VARIANTS = {
    "a robust sensor": (
        "normal(h, 1)",
        "mixture([0.9::normal(h, 1), 0.1::uniform(-10, 30)])",
        slip,
        lambda seen, h: 0.9 / np.sqrt(2 * np.pi) * sonar(seen, h) + 0.1 / 40,
    ),
    "noise that grows with the move": (
        "normal(X, 0.5)",
        "normal(X, 0.2 + 0.2 * abs(X))",
        lambda random, aim, count=None: random.normal(aim, 0.2 + 0.2 * abs(aim), count),
        sonar,
    ),
    "a wheel that may stick": (
        "normal(X, 0.5)",
        "mixture([0.1::0, 0.9::normal(X, 0.5)])",
        lambda random, aim, count=None: slip(random, aim, count) * (random.random(count) > 0.1),
        sonar,
    ),
    "uniform noise": (
        "normal(X, 0.5)",
        "uniform(X - 1, X + 1)",
        lambda random, aim, count=None: random.uniform(aim - 1, aim + 1, count),
        sonar,
    ),
    "Laplace noise": (
        "normal(X, 0.5)",
        "laplace(X, 0.5)",
        lambda random, aim, count=None: random.laplace(aim, 0.5, count),
        sonar,
    ),
}


def near_the_wall(actions, seed, move=slip):
    """A robot that keeps within a few steps of the wall, and often bumps into it."""
    random = np.random.default_rng(seed)
    h, history = random.uniform(2, 12), []
    for _ in range(actions // 2):
        aim = round(float(h - random.uniform(-1, 4)) / 1.5, 2)
        h = max(0.0, h - move(random, aim))
        history += [("slide", aim, None), ("sonar", round(float(random.normal(h, 1)), 2))]
    return history


def as_strings(history):
    return [f"slide({a[1]}, _)" if a[0] == "slide" else f"sonar({a[1]})" for a in history]


def particle_filter(history, move=slip, likelihood=sonar):
    """Resamples systematically, and only when half of the particles have no say."""
    random = np.random.default_rng(0)
    h, weights = random.uniform(2, 12, PARTICLES), np.full(PARTICLES, 1 / PARTICLES)
    for name, number, *_ in history:
        if name == "slide":
            h = np.maximum(0, h - move(random, number, PARTICLES))
            continue
        weights *= likelihood(number, h)
        weights /= weights.sum()
        if np.square(weights).sum() > 2 / PARTICLES:
            taken = np.floor(np.cumsum(weights) * PARTICLES + random.random()).astype(int)
            h = np.repeat(h, np.diff(np.minimum(taken, PARTICLES), prepend=0))
            weights = np.full(PARTICLES, 1 / PARTICLES)
    return weights[h <= 1].sum()


def rows():
    slide = sitcalc.load(THEORIES / "slide.pl")

    def belief(theory, history):
        answer = theory.bel("h =< 1", history)
        assert answer.method == "quadrature" and answer.error <= 1e-9
        return answer

    def both_ways(seed):
        history = near_the_wall(200, seed)
        return {"tuples": history, "strings": as_strings(history)}

    for form in ("tuples", "strings"):
        yield race(
            f"slide.pl near the wall, 200 actions as {form}",
            "100,000 particles in numpy",
            both_ways,
            partial(lambda form, given: belief(slide, given[form]), form),
            lambda given: particle_filter(given["tuples"]),
            goal=10,
            within=0.02,
        )
    for name, (old, new, move, likelihood) in VARIANTS.items():
        variant = sitcalc.loads((THEORIES / "slide.pl").read_text().replace(old, new))
        yield race(
            f"slide.pl with {name}, 200 actions",
            "100,000 particles in numpy",
            partial(near_the_wall, 200, move=move),
            partial(belief, variant),
            partial(particle_filter, move=move, likelihood=likelihood),
            goal=10,
            within=0.02,
            rounds=5,
        )
    short, long = (
        min(timed(belief, slide, near_the_wall(actions, seed))[0] for seed in range(3))
        for actions in (500, 5000)
    )
    yield Row(
        "slide.pl, 5,000 actions", "itself on 500", long, short, "at most 12x", long <= 12 * short
    )
    short, long = (
        min(timed(slide.trajectory, "h", near_the_wall(actions, seed))[0] for seed in range(2))
        for actions in (200, 2000)
    )
    name = "slide.pl, smoothed over 2,000 actions"
    yield Row(name, "itself on 200", long, short, "at most 12x", long <= 12 * short)
