"""The rover, against a particle filter written by hand in numpy for it alone."""

import numpy as np
from timing import THEORIES, race

import sitcalc


def drive(cycles, seed):
    """A history from a simulated rover, and a line that it ends near."""
    random = np.random.default_rng(seed)
    x, y, heading = *random.normal(0, 0.5, 2), random.uniform(-0.5, 0.5)
    history = []
    for _ in range(cycles):
        angle, stride = round(random.uniform(-0.8, 0.8), 2), round(random.uniform(1, 2), 2)
        heading += random.normal(angle, 0.2)
        real = random.normal(stride, 0.3)
        x, y = x + real * np.cos(heading), y + real * np.sin(heading)
        distance = round(random.normal(np.hypot(x - 5, y), 0.5), 2)
        history += [("turn", angle, None), ("roll", stride, None), ("ping", distance)]
    return history, round(y, 1)


def by_hand(history, line, count, seed=0):
    """A bootstrap filter with systematic resampling, and four standard errors by ancestry."""
    random = np.random.default_rng(seed)
    x, y = random.normal(0, 0.5, (2, count))
    heading = random.uniform(-0.5, 0.5, count)
    weights, founders = np.full(count, 1 / count), np.arange(count)
    for name, number, *_ in history:
        if name == "turn":
            if 1 / np.square(weights).sum() < count / 2:
                points = (random.random() + np.arange(count)) / count
                parents = np.cumsum(weights)[:-1].searchsorted(points)
                x, y, heading, founders = (a[parents] for a in (x, y, heading, founders))
                weights = np.full(count, 1 / count)
            heading += random.normal(number, 0.2, count)
        elif name == "roll":
            real = random.normal(number, 0.3, count)
            x += real * np.cos(heading)
            y += real * np.sin(heading)
        else:
            weights *= np.exp(-2 * (np.sqrt((x - 5) ** 2 + y**2) - number) ** 2)
            weights /= weights.sum()
    belief = weights[y > line].sum()
    families = np.bincount(founders, weights * ((y > line) - belief))
    return belief, 4 * np.sqrt(np.square(families).sum())


def rows():
    rover = sitcalc.load(THEORIES / "rover.pl")
    for cycles, spelt in ((3, False), (10, True), (30, False)):

        def draw(seed, cycles=cycles, spelt=spelt):
            """The peer is told, at no cost, how many samples give the error that we reach."""
            history, line = drive(cycles, seed)
            texts = [f"{name}({number}{', _' * len(rest)})" for name, number, *rest in history]
            error = rover.bel(f"y > {line}", history, seed=1).error
            count = 200_000 * (by_hand(history, line, 200_000, seed=1)[1] / error) ** 2
            return texts if spelt else history, history, line, int(count)

        yield race(
            f"rover.pl, {3 * cycles} actions as {'strings' if spelt else 'tuples'}",
            "a particle filter in numpy, at the same error",
            draw,
            lambda given: rover.bel(f"y > {given[2]}", given[0]),
            lambda given: by_hand(*given[1:])[0],
            goal=10,
            within=0.05,
            rounds=3,
        )
