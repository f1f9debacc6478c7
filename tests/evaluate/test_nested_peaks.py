"""Weights with many narrow peaks, in one, two and three draws, against fine grids."""

import numpy as np
import pytest
from scipy import special
from support import only

import sitcalc

# Each sensor reads a function of h, the sum of the draws.
SENSORS = {
    "sin(9 * h)": lambda h: np.sin(9 * h),
    "cos(301 * h)": lambda h: np.cos(301 * h),
    "sin(h * h * h)": lambda h: np.sin(h**3),
    "sin(3 * h) * cos(7 * h)": lambda h: np.sin(3 * h) * np.cos(7 * h),
    "sin(8 * sin(2 * h))": lambda h: np.sin(8 * np.sin(2 * h)),
    "sin(20 / (h + 0.3))": lambda h: np.sin(20 / (h + 0.3)),
    "(h - 1) * (h - 1.3) * (h - 5)": lambda h: (h - 1) * (h - 1.3) * (h - 5),
    "((((h - 3)**2 / 2.25 - 2)**2 - 2)**2 - 2)**2 - 2": lambda h: (
        2 * np.cos(16 * np.arccos(h / 3 - 1))
    ),
}


def grid(high, cells=300_000):
    """Gauss's two points in each cell, which count alike."""
    return (np.arange(cells)[:, None] + 0.5 + np.array([-1, 1]) / 12**0.5).ravel() * high / cells


def share(is_counted, prior, logs):
    weights = prior * np.exp(logs - logs.max())
    return weights[is_counted].sum() / weights.sum()


def assert_agrees_with_a_grid(count, sensor, deviation, readings):
    names, h = "xyz"[:count], grid(6)
    whole = f"({' + '.join(names)})"
    priors = " ".join(f"fluent({n}).  prior({n}, uniform(0, {6 // count}))." for n in names)
    law = f"normal({sensor.replace('h', whole)}, {deviation})"
    model = sitcalc.loads(f"{priors}  action(see(_)).  reading(see(Z), Z, {law}).")
    with only("Piecewise" if count == 1 else "Nested"):
        belief = model.bel(f"{whole} < 2.4", [("see", z) for z in readings])
    # The density of a sum of uniform draws, by Irwin and Hall.
    past = [h * count / 6 - k for k in range(count)]
    prior = sum(
        (-1) ** k * special.comb(count, k) * (u > 0) * u ** (count - 1) for k, u in enumerate(past)
    )
    logs = -len(readings) * ((SENSORS[sensor](h) - np.mean(readings)) / deviation) ** 2 / 2
    assert belief == pytest.approx(share(h < 2.4, prior, logs), abs=1e-7)
    assert belief.error < 1e-8


@pytest.mark.parametrize("sensor", SENSORS)
@pytest.mark.parametrize("readings", [[0.3], [1.2], np.linspace(-0.9, 0.1, 40).tolist()])
def test_one_draw(sensor, readings):
    assert_agrees_with_a_grid(1, sensor, 0.02 * len(readings) ** 0.5, readings)


@pytest.mark.parametrize(
    ("sensor", "deviation", "readings"),
    [
        ("sin(9 * h)", 0.02, [0.3]),
        ("sin(9 * h)", 0.2, [1, 3]),
        ("sin(3 * h) * cos(7 * h)", 0.05, [-0.6]),
        ("sin(8 * sin(2 * h))", 0.2, [2]),
        ("(h - 1) * (h - 1.3) * (h - 5)", 0.1, [-0.1]),
        ("((((h - 3)**2 / 2.25 - 2)**2 - 2)**2 - 2)**2 - 2", 0.5, [3]),
    ],
)
def test_two_draws(sensor, deviation, readings):
    assert_agrees_with_a_grid(2, sensor, deviation, readings)


def test_three_draws():
    assert_agrees_with_a_grid(3, "sin(9 * h)", 0.7, [2])


def test_a_periodic_sensor_after_a_noisy_move():
    robot = sitcalc.loads("""
        fluent(h).  prior(h, exponential(0.5)).
        action(go(_, _)).  noise(go(X, Y), Y, normal(X, 0.5)).  poss(go(_, _), h < 9).
        ssa(h, go(_, Y), max(0, h - Y)).
        action(fwd(_)).  ssa(h, fwd(X), max(0, h - X)).
        action(sonar(_)).  reading(sonar(Z), Z, normal(sin(9 * h), 0.2)).
    """)
    with only("Nested"):
        belief = robot.bel("floor(h) = 2", "go(2.5, _), sonar(1), fwd(0.5), sonar(3)")
    # The worlds that end at the wall fit the last reading too badly to count.
    h = grid(12)
    moved = h + 0.5
    prior = np.exp(-moved / 2) * (special.ndtr(13.25 - 2 * moved) - special.ndtr(-4.75 - 2 * moved))
    logs = -12.5 * ((np.sin(9 * moved) - 1) ** 2 + (np.sin(9 * h) - 3) ** 2)
    assert abs(belief - share(np.floor(h) == 2, prior, logs)) <= belief.error + 1e-10 < 1e-9


@pytest.mark.parametrize(
    "bump", ["2 ** (-1e8 * (h - 1.234) ** 2)", "(1 + 1e8 * (h - 1.234) ** 2) ** (-2)"]
)
def test_a_narrow_bump_that_is_written_as_a_power(bump):
    model = sitcalc.loads(f"fluent(h).  prior(h, uniform(0, 900)).  weight(exp(10 * {bump})).")
    near = grid(0.2) - 0.1
    squares = 1e8 * near**2
    excess = 0.2 * np.expm1(10 * (2**-squares if bump[0] == "2" else (1 + squares) ** -2)).mean()
    assert model.bel("h < 2") == pytest.approx((2 + excess) / (900 + excess), rel=1e-9)


def test_a_heading_is_integrated_with_a_position():
    model = sitcalc.loads("""
        fluent(x).  prior(x, uniform(0, 9)).  fluent(y).  prior(y, uniform(0, 9)).
        fluent(a).  prior(a, normal(0, 1)).
        action(see(_)).  reading(see(Z), Z, normal(x * cos(a) + y * sin(a), 1)).
    """)
    nodes, weights = np.polynomial.legendre.leggauss(60)
    a = np.linspace(-9, 9, 400)[:, None, None]

    def mass(high):
        x, y = high * (nodes[:, None] + 1) / 2, 9 * (nodes + 1) / 2
        logs = -(a**2 + (x * np.cos(a) + y * np.sin(a) - 3) ** 2) / 2
        return high * (np.exp(logs) @ weights @ weights).sum()

    belief = model.bel("x < 2", ["see(3)"])
    assert abs(belief - mass(2) / mass(9)) <= belief.error + 1e-13 < 1e-9
