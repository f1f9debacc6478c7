"""Random theories of a place on a line and a rare fault, each with its truth from a grid.

Nothing here comes from the product. The grid works in plain units about 0, and the theory may be
written about another origin, in another unit, and mixed with a second real that tells nothing.
"""

import random
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

FRAMES = [("0", "1"), ("1700000000", "1"), ("0", "0.000001"), ("0", "1000000"), ("-5400000", "100")]


class Law(NamedTuple):
    """`text` has {m} for its centre, and {u} for the unit."""

    text: str
    density: Any
    draw: Any


def law(name, scale, density, quantile):
    """From the density and the quantile function at scale 1."""
    return Law(
        f"{name}{{m}}, {scale} * {{u}})",
        lambda gap: density(gap / scale) / scale,
        lambda source: scale * quantile(source.random()),
    )


def normal(scale):
    return law("normal(", scale, lambda z: np.exp(-z * z / 2) / np.sqrt(2 * np.pi), stats.norm.ppf)


def laplace(scale):
    return law("laplace(", scale, lambda z: np.exp(-abs(z)) / 2, stats.laplace.ppf)


def student(scale):
    return law("student_t(4, ", scale, lambda z: 12 * (4 + z * z) ** -2.5, stats.t(4).ppf)


def mixture(share, usual, rare):
    written = Decimal(str(share))
    return Law(
        f"mixture([{1 - written}::{usual.text}, {written:f}::{rare.text}])",
        lambda gap: (1 - share) * usual.density(gap) + share * rare.density(gap),
        lambda source: (rare if source.random() < share else usual).draw(source),
    )


def moved(by, own):
    return Law(
        own.text.replace("{m}", f"{{m}} + {by} * {{u}}"),
        lambda gap: own.density(gap - by),
        lambda source: by + own.draw(source),
    )


PRIORS = {
    "normal": normal(1),
    "vague": normal(3),
    "flat": Law(
        "uniform({m} - 4 * {u}, {m} + 4 * {u})",
        lambda gap: (abs(gap) < 4) / 8,
        lambda source: source.uniform(-4, 4),
    ),
    "laplace": laplace(0.5),
    "heavy": student(0.5),
    "two peaks": mixture(0.3, moved(-2, normal(0.4)), moved(3, normal(0.4))),
    "rare peak": mixture(1e-7, normal(0.5), moved(6, normal(0.5))),
}
MOVES = {
    "normal": normal(0.3),
    "laplace": laplace(0.2),
    "heavy": student(0.2),
    "slips": mixture(0.01, normal(0.2), normal(2)),
    "rare jumps": mixture(1e-7, normal(0.2), moved(5, normal(0.3))),
}
ERRORS = {
    "normal": normal(0.3),
    "blunt": normal(1),
    "laplace": laplace(0.3),
    "heavy": student(0.3),
    "outliers": mixture(0.05, normal(0.3), normal(10)),
}
CURVES = {
    "straight": ("{x}", lambda x: x),
    "range": ("hypot({x} - 1, 2)", lambda x: np.hypot(x - 1, 2)),
    "square": ("{x} ** 2 / 8", lambda x: x * x / 8),
    "waves": ("2 * sin({x})", lambda x: 2 * np.sin(x)),
    "ripples": ("{x} / 2 + sin({x})", lambda x: x / 2 + np.sin(x)),
    "saturating": ("3 * tanh({x} / 2)", lambda x: 3 * np.tanh(x / 2)),
    "clipped": ("min({x}, 2)", lambda x: np.minimum(x, 2)),
    "folded": ("abs({x} - 1)", lambda x: abs(x - 1)),
    "beacon": ("4 * exp(-({x} - 4) ** 2)", lambda x: 4 * np.exp(-((x - 4) ** 2))),
}
DRIFTS = {
    "still": ("{x}", lambda x: x),
    "damped": ("0.9 * {x}", lambda x: 0.9 * x),
    "wells": ("{x} + 0.4 * sin({x})", lambda x: x + 0.4 * np.sin(x)),
}
FAULT_CHANCES = ["0", "0", "0.05", "0.0001", "0.000000001"]
FAULT_BIAS = 2


class Truth(NamedTuple):
    """The weights by row of the history, fault and cell."""

    cells: Any
    filtered: Any
    smoothed: Any
    log_evidence: float

    def rows(self, smooth):
        return self.smoothed if smooth else self.filtered

    def above(self, place, smooth=False):
        return self.rows(smooth).sum(axis=1) @ (self.cells > place)

    def broken(self, smooth=False):
        return self.rows(smooth)[:, 1].sum(axis=1)

    def mean(self, smooth=False):
        return self.rows(smooth).sum(axis=1) @ self.cells


class Line:
    """With `surprise`, the place jumps once, and the fault comes far sooner than is likely."""

    slack = 2e-4

    def __init__(self, seed, *, cycles=None, surprise=None, mixed=None, frame=None, **parts):
        source = random.Random(seed)
        tables = {"prior": PRIORS, "move": MOVES, "error": ERRORS, "curve": CURVES, "drift": DRIFTS}
        self.parts = {name: source.choice(list(table)) for name, table in tables.items()}
        self.parts |= {"fault": source.choice(FAULT_CHANCES)} | parts
        self.prior, self.move, self.error, self.curve, self.drift = (
            table[self.parts[name]] for name, table in tables.items()
        )
        self.fault = self.parts["fault"]
        drawn = source.choice([2, 4, 8]), source.random() < 0.6, source.random() < 0.7
        given = cycles, surprise, mixed
        self.cycles, self.surprise, self.mixed = (
            own if chosen is None else chosen for own, chosen in zip(drawn, given, strict=True)
        )
        drawn_frame = source.choice(FRAMES[:1] * 3 + FRAMES)
        self.origin, self.unit = map(Decimal, frame or drawn_frame)
        self.steps = self._simulate(source)
        self._level = source.uniform(0.05, 0.95)

    def __repr__(self):
        kinds = ", ".join(f"{name} {kind}" for name, kind in self.parts.items())
        return (
            f"{kinds}, {self.cycles} cycles, surprise {self.surprise}, mixed {self.mixed},"
            f" origin {self.origin}, unit {self.unit}"
        )

    @property
    def text(self):
        origin, unit = f"({self.origin})", f"{self.unit:f}"
        plain = "x" if (self.origin, self.unit) == (0, 1) else f"((x - {origin}) / {unit})"
        start = self.prior.text.format(m=origin, u=unit)
        later = f"{origin} + {unit} * ({self.drift[0].format(x=plain)}) + W"
        bias = f" + if(broken, {FAULT_BIAS}, 0)" if self.fault != "0" else ""
        seen = f"{unit} * ({self.curve[0].format(x=plain)}{bias})"
        clauses = [
            "action(move(_, _))",
            f"noise(move(W, _), W, {self.move.text.format(m=0, u=unit)})",
            f"noise(move(_, V), V, normal(0, {unit}))",
            "action(look(_))",
            f"reading(look(Z), Z, {self.error.text.format(m=seen, u=unit)})",
            "fluent(broken)",
            f"prior(broken, bernoulli({self.fault}))",
            f"ssa(broken, move(_, _), bernoulli(if(broken, 0.9, {self.fault})))",
            "action(beep(_))",
            f"reading(beep(Z), Z, bernoulli(0.01 + 0.98 / (1 + exp(6 - 2 * {plain}))))",
        ]
        if self.mixed:
            clauses += [
                "fluent(a). fluent(b). fluent(p). fluent(q)",
                f"prior(a, {start}). prior(b, normal(0, {unit}))",
                "initially(p, a + b). initially(q, a - b)",
                "define(x, (p + q) / 2)",
                f"ssa(p, move(W, V), {later} + (p - q) / 4 + V)",
                f"ssa(q, move(W, V), {later} - (p - q) / 4 - V)",
            ]
        else:
            clauses += ["fluent(x)", f"prior(x, {start})", f"ssa(x, move(W, _), {later})"]
        return "".join(f"{clause}.\n" for clause in clauses)

    @property
    def history(self):
        texts = {
            "move": lambda _: "move(_, _)",
            "look": lambda z: f"look({Decimal(str(z)) * self.unit:f})",
            "beep": lambda z: f"beep({str(z).lower()})",
        }
        return [texts[name](z) for name, z in self.steps]

    @cached_property
    def truths(self):
        """From three grids, since at a kink two may agree by chance and both be off."""
        return self._on_grid(20, 30), self._on_grid(10, 24), self._on_grid(30, 20)

    @cached_property
    def threshold(self):
        """An edge of cells that splits the last belief."""
        truth = self.truths[0]
        below = truth.filtered[-1].sum(axis=0).cumsum()
        return round(float(truth.cells[below.searchsorted(self._level)]), 1)

    @property
    def formula(self):
        return f"x > {self.origin + self.unit * Decimal(str(self.threshold)):f}"

    def _simulate(self, source):
        place, broken, steps = self.prior.draw(source), False, []
        jump, failure = (source.randrange(self.cycles // 2 + 1) for _ in "jf")
        for cycle in range(self.cycles):
            place = self.drift[1](place) + self.move.draw(source)
            broken = source.random() < (0.9 if broken else float(self.fault))
            if self.surprise and cycle == jump:
                place += source.choice([-7, -4, 3, 5, 5, 8])
            if self.surprise and cycle == failure and self.fault != "0":
                broken = source.random() < 0.5
            steps.append(("move", None))
            for _ in range(source.choice([1, 1, 3])):
                z = self.curve[1](place) + FAULT_BIAS * broken + self.error.draw(source)
                steps.append(("look", round(float(z), 3)))
            if source.random() < 0.3 and self.parts["curve"] != "straight":
                steps.append(("beep", bool(source.random() < beeping(place))))
        return steps

    def _on_grid(self, per_unit, reach):
        cells = (np.arange(2 * reach * per_unit) + 0.5) / per_unit - reach
        chance = float(self.fault)
        switch = np.array([[1 - chance, 0.1], [chance, 0.9]])
        kernel = self.move.density(cells[:, None] - self.drift[1](cells)) / per_unit
        expected = self.curve[1](cells) + FAULT_BIAS * np.arange(2)[:, None]

        def likelihood(name, z):
            if name == "beep":
                return beeping(cells) if z else 1 - beeping(cells)
            return self.error.density(z - expected)

        weights = np.outer(switch[:, 0], self.prior.density(cells) / per_unit)
        filtered, log_evidence = [weights], 0.0
        for name, z in self.steps:
            moves = name == "move"
            weights = switch @ weights @ kernel.T if moves else weights * likelihood(name, z)
            log_evidence += np.log(weights.sum()) - (name == "look") * np.log(float(self.unit))
            filtered.append(weights := weights / weights.sum())
        later, smoothed = np.ones_like(weights), [weights]
        for (name, z), own in zip(self.steps[::-1], filtered[-2::-1], strict=True):
            later = switch.T @ later @ kernel if name == "move" else later * likelihood(name, z)
            later /= later.max()
            smoothed.append(own * later / (own * later).sum())
        return Truth(cells, np.array(filtered), np.array(smoothed[::-1]), log_evidence)


def beeping(place):
    return 0.01 + 0.98 * special.expit(2 * place - 6)
