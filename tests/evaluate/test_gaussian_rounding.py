"""Badly scaled linear theories, with batching on and off, against a Kalman filter at 400 bits."""

import random
from decimal import Decimal

import gmpy2
import numpy as np
import pytest
from support import only
from textbook_kalman import Kalman, batching, wide

import sitcalc


def decimals(rng, choices, *shape):
    picked = rng.choices(choices, k=int(np.prod(shape)))
    return np.array([Decimal(str(number)) for number in picked]).reshape(shape)


class System:
    """x' = A x + b W and z = H x + noise, told to sitcalc about `origins` and in `units`."""

    def __init__(self, rng, kind):
        self.rng, size = rng, rng.choice([2, 2, 3, 3, 4, 6])
        is_vague = kind in ("vague", "outliers") or rng.random() < 0.3
        self.priors = decimals(rng, [1, 10, 1000, 1e6, 1e9] if is_vague else [0.5, 3, 10], size)
        self.sensors = decimals(rng, [1e-4, 0.001, 0.03, 1] if is_vague else [0.1, 0.5, 2], 2)
        self.units = decimals(rng, [1e-8, 0.001, 1, 1000, 1e8] if kind == "units" else [1], size)
        self.origins = decimals(rng, [0, 5e4, 4.5e6, 1.7e9] if kind == "far" else [0], size)
        couplings = decimals(rng, rng.choice([[0], [0, 0, 1], [0, 0.1, -0.3]]), size, size)
        decays = decimals(rng, rng.choice([[1], [1, 1, 0.9], [1, 0.5, 0.999]]), size)
        self.transition = np.triu(couplings, 1) * (size < 4 or Decimal("0.01")) + np.diag(decays)
        self.pushes = decimals(rng, [0, 1, 1, 0.3], size)
        self.rows = decimals(rng, rng.choice([[0, 1], [0, 1, -1], [0, 1, 0.3, -2]]), 2, size)
        self.outliers = 0.03 * (kind == "outliers")

    def sum(self, weights):
        parts = enumerate(zip(weights, self.origins, self.units, strict=True))
        return " + ".join(f"({w / unit:f}) * (x{i} - {at:f})" for i, (w, at, unit) in parts)

    def theory(self):
        lines = ["action(go(_, _)). noise(go(U, W), W, normal(U, 0.1))."]
        for i, (at, unit) in enumerate(zip(self.origins, self.units, strict=True)):
            moved = f"{self.sum(self.transition[i])} + {self.pushes[i]} * W"
            lines += [
                f"fluent(x{i}). prior(x{i}, normal({at:f}, {self.priors[i] * unit:f})).",
                f"ssa(x{i}, go(_, W), {at:f} + {unit:f} * ({moved})).",
            ]
        for k, row in enumerate(self.rows):
            lines += [f"action(s{k}(_, _)). reading(s{k}(S, Z), Z, normal({self.sum(row)}, S))."]
        return sitcalc.loads("\n".join(lines))

    def drive(self, length):
        rng, history = self.rng, []
        kalman = Kalman([0] * len(self.priors), self.priors)
        transition, pushes = wide(self.transition), wide(self.pushes)
        state = np.array([rng.gauss(0, min(float(prior), 10)) for prior in self.priors])
        is_regular, factors = rng.random() < 0.5, rng.choice([[1], [1, 2, 5]])
        for place in range(length):
            if (k := place % 3 if is_regular else rng.randrange(3)) == 2:
                history.append(("go", control := rng.choice([-0.5, 0, 0.5]), None))
                push = self.pushes.astype(float) * rng.gauss(control, 0.1)
                state = self.transition.astype(float) @ state + push
                kalman.move(transition, pushes[:, None] / 10, pushes * control)
            else:
                deviation = float(self.sensors[k] * rng.choice(factors))
                noise = deviation * (300 if rng.random() < self.outliers else 1)
                value = round(rng.gauss(self.rows[k].astype(float) @ state, noise), 7)
                history.append((f"s{k}", deviation, value))
                kalman.read(wide(self.rows[k]), deviation, value)
        return history, kalman

    def question(self, kalman):
        """About one variable, or about what a sensor reads."""
        rows = [*np.eye(len(self.priors), dtype=int).astype(object), *filter(any, self.rows)]
        weights = self.rng.choice(rows)
        formula, expected = kalman.question(weights, ["x"] * len(weights))
        return f"{self.sum(weights)} =< {formula.split('=<')[1]}", expected


def answers(kind, seed, is_batched, lengths=(6, 40, 150)):
    """Pairs of an answer and its true value."""
    with only("Discrete", "Gaussian"), batching(is_batched), gmpy2.context(precision=400):
        system = System(random.Random(f"{kind} {seed}"), kind)
        model, (history, kalman) = system.theory(), system.drive(lengths[seed % len(lengths)])
        found = [(model.log_evidence(history), float(kalman.log_evidence))]
        for formula, expected in (system.question(kalman) for _ in range(3)):
            found.append((model.bel(formula, history), expected))
        return [*found, (model.trace(formula, history)[-1], expected)]


@pytest.mark.parametrize("is_batched", [True, False])
@pytest.mark.parametrize(
    ("kind", "seeds"),
    [("vague", [1, 5, 22]), ("outliers", [3, 19, 20]), ("units", [0, 1, 2]), ("far", [0, 1, 2])],
)
def test_each_true_value_lies_within_the_error(kind, seeds, is_batched):
    for seed in seeds:
        for answer, expected in answers(kind, seed, is_batched):
            assert abs(answer - expected) <= answer.error


@pytest.mark.parametrize(
    ("kind", "seed"), [("vague", 34), ("outliers", 10), ("units", 34), ("far", 4), ("far", 50)]
)
def test_what_floats_cannot_hold_is_still_exact(kind, seed):
    _, *beliefs = answers(kind, seed, is_batched=True)
    for belief, expected in beliefs:
        assert abs(belief - expected) <= belief.error < 1e-8


def paths(kind, seed, lengths=(6, 40, 150)):
    """Trajectories of each variable and of what a sensor reads, with true means and deviations."""
    with only("Discrete", "Gaussian"), gmpy2.context(precision=600):
        system = System(random.Random(f"{kind} {seed}"), kind)
        model, (history, kalman) = system.theory(), system.drive(lengths[seed % len(lengths)])
        for rows in np.eye(len(system.priors), dtype=int).astype(object), system.rows[:1]:
            for smooth, truths in (False, kalman.filtered), (True, kalman.smoothed):
                path = model.trajectory(list(map(system.sum, rows)), history, smooth=smooth)
                means = np.array([wide(rows) @ mean for mean, _ in truths], float)
                variances = [(wide(rows) @ own @ wide(rows).T).diagonal() for _, own in truths]
                yield path, means, np.sqrt(np.array(variances, float))


@pytest.mark.parametrize("kind", ["vague", "outliers", "units", "far"])
@pytest.mark.parametrize("seed", range(3))
def test_a_badly_scaled_trajectory_is_exact(kind, seed):
    for path, means, deviations in paths(kind, seed):
        assert abs(path.mean - means).max() <= path.error
        assert (abs(path.mean - means) <= 1e-6 * deviations + 1e-15 * abs(means)).all()
        assert path.deviation == pytest.approx(deviations, rel=1e-6)


@pytest.mark.parametrize("is_batched", [True, False])
@pytest.mark.parametrize("halvings", [520, 1100])
def test_a_value_that_decays_below_all_floats_keeps_its_sign(halvings, is_batched):
    model = sitcalc.loads("""
        fluent(x). fluent(y). prior(x, normal(1, 1)). prior(y, normal(x, 1000000)).
        action(halve). ssa(x, halve, x / 2).
        action(see(_)). reading(see(Z), Z, normal(x + y, 0.001)).
    """)
    with only("Gaussian"), batching(is_batched):
        history = [*["halve"] * halvings, "see(1)"]
        assert model.bel("x < 0", history) == pytest.approx(0.15865525393145705, abs=1e-11)
        assert model.bel("y < 1", history) == pytest.approx(0.5, abs=1e-11)


def test_a_spread_below_even_the_wide_digits_of_its_mean_is_refused():
    model = sitcalc.loads("""
        fluent(x). prior(x, normal(1001, 1)). action(halve). ssa(x, halve, 500 + x / 2).
    """)
    with only("Gaussian"):
        assert model.bel("x < 1000", ["halve"] * 150) == pytest.approx(0.158655253931457, abs=1e-12)
        with pytest.raises(sitcalc.LimitExceeded, match="rounding"):
            model.bel("x < 1000", ["halve"] * 300)


def test_a_rounded_rate_of_decay_compounds_in_the_deviation():
    model = sitcalc.loads("fluent(x). prior(x, normal(0, 1)). action(fade). ssa(x, fade, 0.9 * x).")
    history, formula = ["fade"] * 1500, f"x < {float(Decimal('0.9') ** 1500)!r}"
    for belief in model.bel(formula, history), model.trace(formula, history)[-1]:
        assert abs(belief - 0.8413447460685429) <= belief.error < 1e-11
