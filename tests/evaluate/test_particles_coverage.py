"""The truth lies within the error of a sampled belief, or the belief is refused.

Each case makes a theory, a history and a formula from a seed, and has the answer from a Kalman
filter, a forward pass or a grid that is written here.
"""

from functools import cache

import numpy as np
import pytest
from scipy import stats
from support import only

import sitcalc

loads = cache(sitcalc.loads)

WALK = """
fluent(x). fluent(bias).
prior(x, normal(0, 1)). prior(bias, normal(0, {bias})).
action(move(_)). action(look(_)). action(gps(_)).
noise(move(Y), Y, normal(0, 0.5)). ssa(x, move(Y), 0.9 * x + Y).
reading(look(Z), Z, normal(x + bias, {sensor})).
"""


def walk(random, cycles, bias, sensor, outlier=0.0):
    """The history, the mean and the deviation of x and of the bias, and the log evidence."""
    state, history = random.normal(0, [1, bias]), []
    mean, covariance, log_evidence = np.zeros(2), np.diag([1.0, bias**2]), 0.0
    for cycle in range(cycles):
        state[0] = 0.9 * state[0] + random.normal(0, 0.5)
        z = round(random.normal(state.sum(), sensor) + outlier * (cycle == cycles - 2), 6)
        history += [("move", None), ("look", z)]
        mean = mean * [0.9, 1]
        covariance = covariance * np.outer([0.9, 1], [0.9, 1]) + np.diag([0.25, 0])
        variance = covariance.sum() + sensor**2
        log_evidence += stats.norm.logpdf(z, mean.sum(), variance**0.5)
        gain = covariance.sum(1) / variance
        mean, covariance = (
            mean + gain * (z - mean.sum()),
            covariance - np.outer(gain, gain) * variance,
        )
    return history, mean, np.diag(covariance) ** 0.5, log_evidence


def linear(random, cycles, bias=0, sensor=1.0, outlier=0.0, asked=0, deviations=1):
    history, mean, deviation, _ = walk(random, cycles, bias, sensor, outlier)
    line = round(mean[asked] + deviation[asked] * random.uniform(0.5, 1) * deviations, 8)
    truth = stats.norm.sf(line, mean[asked], deviation[asked])
    return WALK.format(bias=bias, sensor=sensor), f"{['x', 'bias'][asked]} > {line}", history, truth


def static_bias(random):
    return linear(random, 40, bias=1, asked=1)


def outlier(random):
    return linear(random, 6, outlier=random.uniform(3, 7))


def rare_event(random):
    return linear(random, 4, deviations=5)


def sharp_sensor(random):
    return linear(random, 12, sensor=0.0001)


def long_history(random):
    return linear(random, 400)


def on_a_grid(readings, likelihood, drift):
    grid = np.linspace(-12, 12, 1200)
    weights, kernel = stats.norm.pdf(grid, 0, 3), stats.norm.pdf(grid[:, None], grid, drift)
    for z in readings:
        weights = kernel @ weights * likelihood(z, grid)
        weights /= weights.sum()
    history = [action for z in readings for action in (("move", None), ("look", z))]
    return history, weights[grid > 0].sum()


DRIFT = """
fluent(x). prior(x, normal(0, 3)). action(move(_)). action(look(_)).
noise(move(Y), Y, normal(0, 0.1)). ssa(x, move(Y), x + Y). reading(look(Z), Z, {}).
"""


def two_modes(random):
    readings = random.normal(random.uniform(1, 4), 0.5, 20).round(3)
    history, truth = on_a_grid(readings, lambda z, x: stats.norm.pdf(z, abs(x - 0.4), 0.5), 0.1)
    return DRIFT.format("normal(abs(x - 0.4), 0.5)"), "x > 0", history, truth


def kidnapped(random):
    """A sensor that may be wrong first speaks for one place, and then as long for another."""

    def likelihood(z, x):
        return 0.8 * stats.norm.pdf(z, x, 0.5) + 0.2 / 40

    readings = random.normal(np.repeat([-3, 3], random.integers(5, 10)), 0.3).round(3)
    history, truth = on_a_grid(readings, likelihood, 0.1)
    return (
        DRIFT.format("mixture([0.8::normal(x, 0.5), 0.2::uniform(-20, 20)])"),
        "x > 0",
        history,
        truth,
    )


RING = """
fluent(cell). fluent(worn). prior(cell, discrete_uniform(0, 6)). prior(worn, bernoulli(0.5)).
action(step(_)). action(look(_)).
noise(step(Y), Y, categorical([1::0, 3::1])). ssa(cell, step(Y), (cell + Y) mod 7).
reading(look(Z), Z, bernoulli(if(worn, 0.6, 0.1) + if(cell < 2, 0.3, 0))).
"""


def change_of_mind(random):
    """The readings rule out a fixed fault by far, and then bring it back."""
    chance = np.add.outer([0.1, 0.6], 0.3 * (np.arange(7) < 2))
    weights, history = np.full((2, 7), 1 / 14), []
    while len(history) < 100 or weights[1].sum() < 0.2:
        seen = random.random() < (0.15 if len(history) < 100 else 0.7)
        history += [("step", None), ("look", bool(seen))]
        weights = (weights + 3 * np.roll(weights, 1, 1)) * (chance if seen else 1 - chance)
        weights /= weights.sum()
    return RING, "worn", history, weights[1].sum()


def misses(case, seeds):
    """For each seed that is not refused, how many times its error the belief is off."""
    found = []
    for seed in seeds:
        text, formula, history, truth = case(np.random.default_rng(seed))
        try:
            with only("Particles"):
                belief = loads(text).bel(formula, history, seed=seed, tolerance=0.2)
        except sitcalc.LimitExceeded:
            continue
        found.append(abs(belief - truth) / belief.error)
    return np.array(found)


CASES = {
    static_bias: 5,
    outlier: 5,
    rare_event: 20,
    sharp_sensor: 8,
    long_history: 1,
    two_modes: 3,
    kidnapped: 2,
    change_of_mind: 1,
}


@pytest.mark.parametrize("case", CASES)
def test_the_truth_is_within_the_error(case):
    found = misses(case, range(CASES[case]))
    assert len(found) >= 0.7 * CASES[case]
    assert found.max() <= 1


@pytest.mark.parametrize("seed", range(2))
def test_the_log_evidence_is_that_of_a_kalman_filter(seed):
    history, _, _, truth = walk(np.random.default_rng(seed), 1 + seed % 2, 1, 1)
    with only("Particles"):
        found = loads(WALK.format(bias=1, sensor=1)).log_evidence(history, seed=seed)
    assert found == pytest.approx(truth, abs=0.006)


BALL = "".join(f"fluent({name}). prior({name}, normal(0, 1)). " for name in "uvwk")
BALL += "define(r2, u*u + v*v + w*w + k*k). "


def test_a_branch_of_an_effect_that_no_sample_takes_is_in_the_error():
    theory = sitcalc.loads(
        BALL + "fluent(c). prior(c, normal(0, 0.01)). action(go). action(check(_)). "
        "ssa(c, go, if(r2 < 0.0001, c + 3, c)). reading(check(Z), Z, normal(c, 1))."
    )
    odds = stats.chi2.cdf(1e-4, 4) * np.exp(45)
    belief = theory.bel("c > 1", ["go"] + ["check(3)"] * 10, method="sampling", samples=4000)
    assert abs(belief - odds / (1 + odds)) <= belief.error


def test_a_branch_of_a_mean_that_no_sample_takes_is_in_the_error():
    found = sitcalc.loads(BALL).posterior("if(r2 > 45, 1e12, u)", method="sampling", samples=4000)
    assert abs(found.mean - 1e12 * stats.chi2.sf(45, 4)) <= found.error
