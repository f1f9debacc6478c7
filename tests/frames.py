"""Random robots on a line, written in any origin and unit, and their beliefs by plain numpy.

The references work in the robot's own frame, in which every break is at a whole number. In the
theories, `@5` is the place 5 in that frame, `~5` is the length 5, and `H` is the robot's place.
"""

import random
import re
from decimal import Decimal, localcontext
from typing import NamedTuple

import numpy as np
from scipy import sparse, special, stats

import sitcalc

FRAMES = [
    ("0", "1"),
    ("1700000000", "0.1"),
    ("-4500000.25", "0.001"),
    ("1", "0.000000001"),
    ("0", "1000000"),
    ("30000000000000", "2"),
]

normal = stats.norm.pdf
_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(20)
_CELLS = np.arange(-30, 42)
POINTS = (_CELLS[:, None] + (_ROOTS + 1) / 2).ravel()
WIDTHS = np.tile(_WEIGHTS / 2, len(_CELLS))

PRIORS = {
    "uniform(@2, @9)": lambda h: (h > 2) & (h < 9),
    "normal(@5, ~1.5)": lambda h: normal(h, 5, 1.5),
    "uniform(@-1000000000, @2000000000)": np.ones_like,
}
# Each sensor's reading, and its likelihood.
SENSORS = {
    "normal(x, ~1.5)": ("@{}", lambda z, h: normal(z, h, 1.5)),
    "laplace(x, ~1)": ("@{}", lambda z, h: np.exp(-abs(z - h))),
    "normal(min(H, 7), 1)": ("{}", lambda z, h: normal(z, np.minimum(h, 7))),
    "laplace(max(@5, x), ~1)": ("@{}", lambda z, h: np.exp(-abs(z - np.maximum(h, 5)))),
    "normal(floor(H), 2)": ("{}", lambda z, h: normal(z, np.floor(h), 2)),
    "normal(H * H / 10, 2)": ("{}", lambda z, h: normal(z, h * h / 10, 2)),
    "mixture([1::uniform(x - ~2, x + ~2), 1::uniform(@-50, @50)])": (
        "@{}",
        lambda z, h: (abs(z - h) <= 2) / 4 + 1 / 100,
    ),
    "mixture([9::normal(x, ~1), 1::normal(x, ~3)])": (
        "@{}",
        lambda z, h: 9 * normal(z, h) + normal(z, h, 3),
    ),
}
EXACT_MOVES = {
    "x + Y": lambda h: h,
    "max(@0, x + Y)": lambda h: np.maximum(h, 0),
    "min(@12, @0 + abs(x + Y - @0))": lambda h: np.minimum(abs(h), 12),
    "@0 + (x - @0 + Y) mod ~12": lambda h: h % 12,
}


class Robot(NamedTuple):
    """`rows` has, for the start and after each action, the places and their probabilities."""

    theory: str
    history: list[str]
    rows: list

    def written(self, text, frame):
        origin, unit = map(Decimal, frame)

        def number(match):
            with localcontext(prec=60):
                value = Decimal(match[2]) * unit + (origin if match[1] == "@" else 0)
            return f"({value:f})"

        text = re.sub(r"\bH\b", "((x - @0) / ~1)", text)
        return re.sub(r"([@~])(-?\d+(?:\.\d+)?)", number, text)

    def loaded(self, frame):
        history = [self.written(action, frame) for action in self.history]
        bare = [re.sub(r"\((-?[\d.]+)\)(?=[,)])", r"\1", action) for action in history]
        return sitcalc.loads(self.written(self.theory, frame)), bare

    def below(self, limit):
        places, chances = self.rows[-1]
        return chances[places <= limit].sum()


def generated(seed, is_noisy, cycles=4, outlier=0, smooth=False):
    """A move is by normal noise if it `is_noisy`, and else exact unless the wheel sticks."""
    rng = random.Random(seed)
    prior, sensor = rng.choice(list(PRIORS)), rng.choice(list(SENSORS))
    move = rng.choice(list(EXACT_MOVES)[: 2 if is_noisy else 4])
    stuck = rng.choice([0, 0.2]) * (not is_noisy and cycles < 10)
    noise = "normal(U, ~0.5)" if is_noisy else f"categorical([{1 - stuck}::U, {stuck}::0])"
    theory = f"""
        fluent(x). prior(x, {prior}).
        action(go(_, _)). noise(go(U, Y), Y, {noise}). ssa(x, go(_, Y), {move}).
        action(see(_)). reading(see(Z), Z, {sensor}).
        action(fix(_)). reading(fix(Z), Z, normal(x, ~1.5)).
        action(beep). likelihood(beep, 1 / (1 + exp(5 - H)))."""
    places, start = np.append(0, POINTS), np.append(0, WIDTHS * PRIORS[prior](POINTS))
    # Each step has the places after it, and its matrix, or the diagonal of that.
    history, steps, h = ["fix(@5)"], [(places, normal(5, places, 1.5))], 5
    for cycle in range(cycles):
        by = rng.choice([-1, 0, 1]) + (h < 3) - (h > 8)
        h = EXACT_MOVES[move](h + by)
        matrix, places = _moved(places, by, move, is_noisy, stuck)
        seen = round(h + rng.gauss(0, 1)) + outlier * (cycle == cycles // 2)
        history += [f"go(~{by}, _)", f"see({SENSORS[sensor][0].format(seen)})"]
        steps += [(places, matrix), (places, SENSORS[sensor][1](seen, places))]
        if rng.random() < 0.2:
            history.append("beep")
            steps.append((places, special.expit(places - 5)))
    return Robot(theory, history, _posteriors(start, steps, smooth))


def _moved(places, by, move, is_noisy, stuck):
    if is_noisy:
        is_walled = move != "x + Y"
        spread = normal(POINTS[:, None], places + by, 0.5) * WIDTHS[:, None]
        spread[POINTS < 0] *= not is_walled
        return np.vstack([is_walled * special.ndtr(-(places + by) / 0.5), spread]), places
    ends = EXACT_MOVES[move](np.append(places + by, places))
    _, first, rows = np.unique(ends.round(10), return_index=True, return_inverse=True)
    chances, columns = np.repeat([1 - stuck, stuck], len(places)), np.arange(len(ends))
    is_possible = chances > 0
    kept, rows = np.unique(rows[is_possible], return_inverse=True)
    entries = chances[is_possible], (rows, columns[is_possible] % len(places))
    return sparse.csr_array(entries, shape=(len(kept), len(places))), ends[first][kept]


def _posteriors(start, steps, smooth):
    rows = [(np.append(0, POINTS), start / start.sum())]
    for places, matrix in steps:
        chances = matrix * rows[-1][1] if matrix.ndim == 1 else matrix @ rows[-1][1]
        rows.append((places, chances / chances.sum()))
    later = np.ones(len(rows[-1][1]))
    for at in reversed(range(len(steps) if smooth else 0)):
        (places, chances), matrix = rows[at], steps[at][1]
        later = matrix * later if matrix.ndim == 1 else matrix.T @ later
        later /= chances @ later
        rows[at] = places, chances * later
    return rows
