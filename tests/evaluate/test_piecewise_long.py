"""Long histories, which go in strides, against a plain simulation; and sharp sensors far from 0."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from scipy import special, stats
from support import only

import sitcalc

# In sixteenths every break is a multiple of 1/16, and floats are exact.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
STARTS = (np.arange(96)[:, None] + (_NODES + 1) / 2).ravel() / 16
LOG_WIDTHS = np.log(np.tile(_WEIGHTS, 96) / 32 / 6)

MOVES = {
    "max(0, h - Z)": lambda h, z: np.maximum(0, h - z),
    "min(7, max(0, h - 2 * Z))": lambda h, z: np.clip(h - 2 * z, 0, 7),
    "abs(h - Z)": lambda h, z: abs(h - z),
    "(h + Z) mod 8": lambda h, z: (h + z) % 8,
    "if(h > Z, h - Z, 1)": lambda h, z: np.where(h > z, h - z, 1),
    "if(h = 0.25, 2, max(0, h - Z))": lambda h, z: np.where(h == 0.25, 2, np.maximum(0, h - z)),
}
SENSORS = {
    "normal(h, 9)": lambda h, z: stats.norm.logpdf(z, h, 9),
    "laplace(h, 9)": lambda h, z: stats.laplace.logpdf(z, h, 9),
    "normal(h / 2, 20 + h * h)": lambda h, z: stats.norm.logpdf(z, h / 2, 20 + h * h),
    "if(h < 0.5, normal(h, 8), normal(h, 9))": lambda h, z: stats.norm.logpdf(z, h, 9 - (h < 0.5)),
    "mixture([1::uniform(h - 40, h + 40), 1::normal(h, 7)])": lambda h, z: np.log(
        1 / 160 + stats.norm.pdf(z, h, 7) / 2
    ),
    "uniform(h - 9, h + 9)": lambda h, z: np.where(abs(h - z) <= 9, -math.log(18), -math.inf),
}


def robot(prior="uniform(0, 6)", move="max(0, h - Z)", sensor="normal(h, 2)"):
    return sitcalc.loads(f"""
        fluent(h).  prior(h, {prior}).
        action(fwd(_)).  ssa(h, fwd(Z), {move}).
        action(see(_)).  reading(see(Z), Z, {sensor}).
    """)


@pytest.mark.parametrize("sensor", SENSORS)
@pytest.mark.parametrize("move", MOVES)
def test_a_long_history_agrees_with_a_simulation(move, sensor):
    rng, history = random.Random(move + sensor), []
    h, logs = STARTS, LOG_WIDTHS
    for _ in range(120):
        z = rng.choice([-1, 0, 1]) / 16
        h = MOVES[move](h, z)
        reading = round(16 * h[700] + rng.randint(-50, 50)) / 16
        logs = logs + SENSORS[sensor](h, reading)
        history += [("fwd", z), ("see", reading)]
    limit, whole = math.ceil(16 * h[700]) / 16, special.logsumexp(logs)
    theory = robot(move=move, sensor=sensor)
    with only("Piecewise"):
        belief = theory.bel(f"h =< {limit}", history)
        assert abs(belief - np.exp(logs[h <= limit] - whole).sum()) <= belief.error + 1e-12 < 1e-9
        assert theory.log_evidence(history) == pytest.approx(whole, abs=1e-9)


@pytest.mark.parametrize("digits", [1, 17, 30])
def test_an_atom_is_exact_after_many_moves(digits):
    rng = random.Random(digits)
    moves = [rng.randrange(10**digits) for _ in range(200)]
    history = ["fwd(3)", *(f"fwd(-0.{move:0{digits}})" for move in moves)]
    end = sum(Fraction(move, 10**digits) for move in moves)
    assert robot().bel(f"h = {end}", history) == pytest.approx(0.5, abs=1e-12)


def test_a_wall_that_floats_do_not_see_still_stops_an_atom():
    history = ["fwd(3)", *["fwd(-0.1)"] * 60, *["fwd(0.1)"] * 59, "fwd(0.100000000000000000001)"]
    assert robot().bel("h = 6", history + ["fwd(-0.1)"] * 60) == pytest.approx(0.5, abs=1e-12)


@pytest.mark.parametrize(("move", "rest"), [("1.0e-400", 0), ("0.1" + "0" * 30 + "1", 0.1)])
def test_digits_that_a_float_drops_still_count(move, rest):
    history = ["fwd(3)", "fwd(-9)", *["fwd(0)"] * 50, f"fwd({move})", *["fwd(0)"] * 50]
    assert robot().bel(f"h < 9 - {rest}", history) == pytest.approx(0.5, abs=1e-12)


FAR, NEXT = "100000.0000003", "100000.0000013"
WIDE = "uniform(0, 200000)"
normal = stats.norm.cdf


@pytest.mark.parametrize(
    ("prior", "sensor", "expected"),
    [
        (WIDE, "normal(h, 0.000001)", normal(1)),
        (WIDE, "laplace(h, 0.000001)", 1 - 0.5 / math.e),
        (
            WIDE,
            "mixture([1::normal(h, 0.000001), 1::normal(h, 0.000002)])",
            (normal(1) + normal(0.5)) / 2,
        ),
        (f"laplace({FAR}, 0.000001)", "uniform(0, 200000)", 1 - 0.5 / math.e),
        (
            f"mixture([1::{FAR}, 1::100000.0000023, 1::uniform(0, 1)])",
            "normal(h, 0.000001)",
            1 / (1 + math.exp(-2)),
        ),
    ],
)
def test_a_sharp_sensor_far_from_zero(prior, sensor, expected):
    theory = robot(prior, sensor=sensor)
    tracker = theory.track()
    tracker.do(f"see({FAR})")
    for belief in (theory.bel(f"h < {NEXT}", [f"see({FAR})"]), tracker.bel(f"h < {NEXT}")):
        assert abs(belief - expected) <= belief.error + 1e-15 < 1e-9


def test_the_moments_of_a_narrow_peak_far_from_zero():
    posterior = robot(WIDE, sensor="normal(h, 0.000001)").posterior("h", [f"see({FAR})"])
    assert posterior.mean == pytest.approx(float(FAR), abs=3e-11)
    assert posterior.variance == pytest.approx(1e-12, rel=1e-8, abs=0)


def test_a_sharp_deviation_that_is_a_fluent():
    theory = sitcalc.loads("""
        fluent(h).  prior(h, uniform(0, 200)).  fluent(s).  prior(s, categorical([1::0.000001])).
        action(see(_)).  reading(see(Z), Z, normal(h, s)).
    """)
    belief = theory.bel("h < 100.0000013", ["see(100.0000003)"])
    assert abs(belief - normal(1)) <= belief.error + 1e-15 < 1e-9


def test_a_tracker_adds_each_reading_to_those_before():
    rng = random.Random(1)
    tracker = robot(sensor="mixture([9::normal(h, 1), 1::normal(h, 5)])").track()
    h, logs = STARTS, LOG_WIDTHS
    for count in range(1, 161):
        reading, move = rng.gauss(0.4, 1.5), (count % 20 == 0) / 16
        tracker.do(("fwd", move))
        tracker.do(("see", reading))
        h = np.maximum(0, h - move)
        logs = logs + np.log(stats.norm.pdf(reading, h[:, None], [1, 5]) @ [0.9, 0.1])
        belief, expected = tracker.bel("h =< 0.25"), special.softmax(logs)[h <= 0.25].sum()
        assert abs(belief - expected) <= belief.error + 1e-13 < 1e-9
