"""Trajectories of singular Gaussians, against the joint law of all draws in rational numbers."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.stats import norm
from support import only

import sitcalc

NAMES = ["x", "y", "z"]
TENTH = Fraction(1, 10)


@pytest.fixture(autouse=True)
def gaussian_alone():
    with only("Gaussian"):
        yield


class Joint:
    """Each state is `rows @ (1, draws)`, and the draws are conditioned on each reading."""

    def __init__(self, draws):
        self.mean = np.array([Fraction(1)] + [Fraction(0)] * draws)
        self.covariance = np.diag([Fraction(0)] + [Fraction(1)] * draws)

    def see(self, row, value):
        across = self.covariance @ row
        if variance := row @ across:
            self.mean = self.mean + across * ((value - row @ self.mean) / variance)
            self.covariance = self.covariance - np.outer(across, across) / variance

    def moments(self, rows):
        return rows @ self.mean, rows @ self.covariance @ rows.T


def spelt(row):
    return " + ".join(f"({weight}) * {name}" for weight, name in zip(row, NAMES, strict=True))


def generated(seed, length=8):
    """A theory with one noise and two exact sensors, a possible history, and its exact moments."""
    random = np.random.default_rng(seed)

    def sparse(*shape):
        return random.choice([0, 0, 0, 10, 10, -10, 7], shape) * TENTH

    move, push, sensors, spreads = (
        sparse(3, 3),
        sparse(3),
        sparse(3, 3),
        random.choice([0, 2, 2], 3),
    )
    sensors[:, 0] += ~sensors.any(axis=1)
    text = "action(tick(_)). noise(tick(W), W, normal(0, 1)). action(see(_, _)).\n"
    for name, row, share, spread in zip(NAMES, move, push, spreads, strict=True):
        text += f"fluent({name}). prior({name}, normal(1, {spread})).\n"
        text += f"ssa({name}, tick(W), {spelt(row)} + ({share}) * W).\n"
    for number, row in enumerate(sensors):
        text += f"reading(see({number}, Z), Z, normal({spelt(row)}, {int(not number)})).\n"
    joint, draws = Joint(3 + length), np.eye(4 + length, dtype=int) * Fraction(1)
    world = np.array([1, *random.integers(-15, 15, 3 + length) * TENTH])
    states, history = [draws[0] + spreads[:, None] * draws[1:4]], []
    filtered = [joint.moments(states[0])]
    for draw in draws[4:]:
        if (number := random.integers(-3, 3)) < 0:
            history.append("tick(_)")
            states.append(move @ states[-1] + np.outer(push, draw))
        else:
            row = sensors[number] @ states[-1] + (not number) * draw
            history.append(f"see({number}, {row @ world})")
            states.append(states[-1])
            joint.see(row, row @ world)
        filtered.append(joint.moments(states[-1]))
    return text, history, [filtered, list(map(joint.moments, states))]


@pytest.mark.parametrize("smooth", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_exact_readings_and_noises_of_no_width_leave_a_trajectory_exact(seed, smooth):
    text, history, truths = generated(seed)
    model, (means, covariances) = (
        sitcalc.loads(text),
        map(np.array, zip(*truths[smooth], strict=True)),
    )
    path = model.trajectory(NAMES, history, smooth=smooth)
    assert abs(path.mean - means).max() <= path.error < 1e-6
    assert path.covariance == pytest.approx(covariances.astype(float), abs=1e-8)

    # Where the difference is certain at this time, the formula turns on a tie.
    gaps, row = means[:, 0] - means[:, 1], np.array([1, -1, 0])
    limit, variances = gaps[seed % len(gaps)], covariances @ row @ row
    beliefs = model.trace(f"x - y >= {limit}", history, smooth=smooth)
    for belief, gap, variance in zip(beliefs, gaps - limit, variances, strict=True):
        truth = norm.cdf(float(gap) / math.sqrt(variance)) if variance else float(gap >= 0)
        assert abs(belief - truth) <= belief.error + 1e-15 < 1e-6


def test_a_long_moving_average_is_smoothed_though_its_filter_loses_its_rank():
    """x = w[t] + w[t - 1] / 2 is read exactly, so each w is known but for a share of the first."""
    model = sitcalc.loads("""
        fluent(x). fluent(w). initially(x, 0). prior(w, normal(0, 1)).
        action(tick(_)). noise(tick(W), W, normal(0, 1)).
        ssa(w, tick(W), W). ssa(x, tick(W), W + w / 2).
        action(see(_)). reading(see(Z), Z, normal(x, 0)).
    """)
    seen = np.random.default_rng(0).normal(size=300).round(2)
    mixing = np.eye(300, 301, 1) + np.eye(300, 301) / 2
    inverse = np.linalg.pinv(mixing)
    path = model.trajectory("w", [a for z in seen.tolist() for a in (("tick", None), ("see", z))])
    assert path.error < 1e-12
    assert path.mean[::2, 0] == pytest.approx(inverse @ seen, abs=1e-12)
    assert path.covariance[::2, 0, 0] == pytest.approx(1 - np.diag(inverse @ mixing), abs=1e-12)


def test_a_later_exact_reading_decides_between_modes_and_fixes_the_past_in_each():
    model = sitcalc.loads("""
        fluent(x). fluent(slips). prior(x, normal(0, 2)). prior(slips, bernoulli(0.3)).
        action(go). ssa(x, go, x + if(slips, 0, 1)).
        action(see(_)). reading(see(Z), Z, normal(x, 0)).
    """)
    slipped, moved = norm.pdf([3, 1], 0, 2) * [0.3, 0.7]
    chance, history = slipped / (slipped + moved), ["go", "go", "see(3)"]
    path = model.trajectory("x, slips", history)
    assert path.mean[0] == pytest.approx([1 + 2 * chance, chance], abs=1e-12)
    assert path.covariance[0] == pytest.approx(chance * (1 - chance) * np.outer([2, 1], [2, 1]))
    assert model.trace("x = 3", history, smooth=True) == pytest.approx([chance, chance, 1, 1])
    with pytest.raises(sitcalc.UndefinedBelief, match="action 4"):
        model.trajectory("x", [*history, "see(4)"])


def test_a_far_guard_leaves_a_trajectory_exact():
    model = sitcalc.loads("""
        fluent(x). prior(x, normal(0, 1)). action(go). poss(go, x < 100). ssa(x, go, normal(x, 1)).
        action(see(_)). reading(see(Z), Z, normal(x, 1)).
    """)
    path = model.trajectory("x, x * x", ["go", "see(3)"])
    assert abs(path.mean - [[1, 5 / 3], [2, 14 / 3], [2, 14 / 3]]).max() <= path.error < 1e-8
