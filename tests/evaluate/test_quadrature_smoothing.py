"""Trajectories of one real value, against a forward and a backward pass in plain numpy."""

import numpy as np
import pytest
from frames import FRAMES, generated
from robots import integral, ndtr, normal, robot
from support import only


@pytest.fixture(autouse=True)
def panels_alone():
    with only("Panels"):
        yield


def check(path, means, variances, unit=1.0):
    assert path.method == "quadrature"
    assert np.all(abs(path.mean[:, 0] - means) <= path.error + 1e-12 * unit)
    assert np.max(path.error) <= 1e-8 * unit + 1e-15 * np.abs(means).max()
    assert path.covariance[:, 0, 0] / unit**2 == pytest.approx(variances, abs=1e-7)


# The reference holds only a part of a vague prior, so those seeds are for smoothing alone.
@pytest.mark.parametrize("is_noisy", [True, False])
@pytest.mark.parametrize(
    ("seed", "smooth"),
    [*((seed, True) for seed in range(8)), *((seed, False) for seed in range(5))],
)
def test_means_and_variances_in_any_frame(seed, is_noisy, smooth):
    model, frame = generated(seed, is_noisy, smooth=smooth), FRAMES[seed % len(FRAMES)]
    theory, history = model.loaded(frame)
    origin, unit = map(float, frame)
    means = np.array([places @ chances for places, chances in model.rows])
    variances = [(x - mean) ** 2 @ p for (x, p), mean in zip(model.rows, means, strict=True)]
    check(theory.trajectory("x", history, smooth=smooth), origin + unit * means, variances, unit)


@pytest.mark.parametrize("is_noisy", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_a_smoothed_trace(seed, is_noisy):
    model = generated(seed, is_noisy, cycles=12, smooth=True)
    theory, history = model.loaded(FRAMES[0])
    trace = theory.trace("x =< 4", history, smooth=True)
    for belief, (places, chances) in zip(trace, model.rows, strict=True):
        assert abs(belief - chances[places <= 4].sum()) <= belief.error + 1e-13 < 1e-8


def smoother(history, noise=0.25):
    """Rauch, Tung and Striebel's, from a standard normal prior."""
    filtered = [(0.0, 1.0)]
    for name, number, *_ in history:
        mean, variance = filtered[-1]
        gain = variance / (variance + 1)
        moved, read = (mean - number, variance + noise), (mean + gain * (number - mean), gain)
        filtered.append(moved if name == "go" else read)
    rows = [filtered[-1]]
    for (name, *_), old, new in zip(history[::-1], filtered[-2::-1], filtered[:0:-1], strict=True):
        gain, (mean, variance) = old[1] / new[1], rows[-1]
        back = old[0] + gain * (mean - new[0]), old[1] + gain**2 * (variance - new[1])
        rows.append(back if name == "go" else rows[-1])
    return np.array(rows[::-1]).T


@pytest.mark.parametrize("outlier", [0, 12, 90])
def test_an_outlier_pulls_the_past_towards_it(outlier):
    history = [("go", 0.3, None), ("sonar", 0.1)] * 6
    history[7] = ("sonar", outlier)
    check(robot(prior="normal(0, 1)", effect="h - Y").trajectory("h", history), *smoother(history))


@pytest.mark.parametrize(
    ("changes", "likelihood", "points"),
    [
        ({"noise": "uniform(X - 1, X + 1)"}, lambda h: ndtr(h - 5) - ndtr(h - 7), []),
        (
            {"noise": "laplace(X, 1)"},
            lambda h: np.exp(6 - h) * ndtr(h - 7) + np.exp(h - 6) * ndtr(5 - h),
            [],
        ),
        (
            {"noise": "mixture([1::0, 1::normal(X, 1)])"},
            lambda h: normal(5, h) + normal(6, h, 2**0.5),
            [],
        ),
        ({"noise": "normal(X, h / 10)"}, lambda h: normal(6, h, np.hypot(1, h / 10)), []),
        ({"effect": "h * h / 8 - Y"}, lambda h: normal(6, h * h / 8, 1.25**0.5), []),
        (
            {"effect": "h * h / 8 - Y", "noise": "uniform(0, 2)"},
            lambda h: ndtr(h * h / 8 - 5) - ndtr(h * h / 8 - 7),
            [],
        ),
        ({"effect": "sqrt(h)"}, lambda h: normal(5, h**0.5), []),
        ({"sensor": "h"}, lambda h: normal(6, h, 0.5), [6]),
        ({"effect": "if(h > 7, Y, h - Y)"}, lambda h: normal(6, h if h < 7 else 2, 1.25**0.5), [7]),
    ],
    ids=str,
)
def test_the_start_given_one_move_of_each_form(changes, likelihood, points):
    path = robot(**{"effect": "h - Y"} | changes).trajectory("h", ["go(1, _)", "sonar(5)"])
    whole, first = (integral(lambda h, n=n: h**n * likelihood(h), 2, 12, *points) for n in (0, 1))
    assert abs(path.mean[0, 0] - first / whole) <= np.max(path.error) + 1e-11 < 1e-8


def test_a_mode_and_a_real_covary():
    more = "fluent(mud). prior(mud, bernoulli(0.5))."
    model = robot(prior="normal(0, 1)", effect="h - if(mud, 0, Y)", more=more)
    path = model.trajectory(["mud", "h"], ["go(-2, _)", "sonar(1.5)"])
    weights = np.array([normal(1.5, 0, 2**0.5), normal(1.5, 2, 1.5)])
    muddy, starts = weights[0] / weights.sum(), np.array([1.5 / 2, -0.5 / 2.25])
    assert path.mean[0] == pytest.approx([muddy, starts @ weights / weights.sum()], abs=1e-10)
    covariance = muddy * (1 - muddy) * (starts[0] - starts[1])
    assert path.covariance[0, 0, 1] == pytest.approx(covariance, abs=1e-10)


def test_a_probability_that_is_too_small_to_follow_is_within_its_error():
    model = robot(prior="normal(0, 1)", effect="h - Y")
    history = [("go", 0, None), ("sonar", 0)] * 2
    means, variances = smoother(history)
    for belief, tail in zip(
        model.trace("h > 7", history, smooth=True), ndtr((means - 7) / variances**0.5), strict=True
    ):
        assert 0 < belief.error < 1e-9 and abs(belief - tail) <= belief.error


def test_a_belief_that_stays_vague():
    model = robot(prior="uniform(0, 5000)", effect="h - Y")
    path = model.trajectory("h", ["go(1, _)"] * 4)
    check(path, 2500 - np.arange(5), (5000**2 / 12 + np.arange(5) / 4) / 100**2, unit=100)
