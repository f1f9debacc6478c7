"""Where floats lose digits, the value is still right, or its error says how far it may be out."""

import math
import random
from fractions import Fraction

import pytest
from scipy import special
from support import only

import sitcalc

SENSOR = """
fluent(x).
prior(x, categorical([1::{base} + 0.1, 1::{base} + 0.1 + {gap}])).
action(gauge(_)).      reading(gauge(Z), Z, normal(x, {gap})).
action(gauge(_, _)).   reading(gauge(Z, Shift), Z, normal(x + Shift, {gap})).
"""

# No hint tells `side` from its mirror image, as long as there are as many of each.
MIRROR = """
fluent(side).  prior(side, discrete_uniform(0, 1)).
fluent(pos).   prior(pos, discrete_uniform(0, {last})).
action(step).  ssa(pos, step, categorical([1::pos, 2::(pos + side + 1) mod ({last} + 1)])).
action(hint(_)).  likelihood(hint(Z), exp(if(side = Z, 0, -{nats}))).
"""


@pytest.fixture(autouse=True)
def table_alone():
    with only("Discrete"):
        yield


@pytest.mark.parametrize("base", [10, 99999, 10**9])
@pytest.mark.parametrize("gap", ["0.1", "0.0001", "0.0000001"])
@pytest.mark.parametrize("shift", ["", ", 0.3"])
def test_a_sharp_sensor_on_large_values(base, gap, shift):
    chance, low, width = random.Random(base), base + Fraction("0.1"), Fraction(gap)
    offsets = [Fraction(chance.randint(300, 700), 1000) for _ in range(20)]
    picos = [(low + Fraction(shift[2:] or 0) + offset * width) * 10**12 for offset in offsets]
    history = [f"gauge({int(pico)}e-12{shift})" for pico in picos]
    expected = special.expit(float(sum(Fraction(1, 2) - offset for offset in offsets)))
    theory = sitcalc.loads(SENSOR.format(base=base, gap=gap))
    formula = f"x = {base} + 0.1"
    for belief in theory.bel(formula, history), theory.trace(formula, history)[-1]:
        assert abs(belief - expected) <= belief.error < 1e-9


@pytest.mark.parametrize("last", [2, 19])
@pytest.mark.parametrize(("nats", "count"), [(2.3, 20_000), (1234.56, 300)])
def test_a_world_that_was_far_behind_for_long_comes_back_whole(last, nats, count):
    history = [("hint", 0), ("step",)] * count + [("hint", 1), ("step",)] * count
    belief = sitcalc.loads(MIRROR.format(last=last, nats=nats)).bel("side = 0", history)
    assert abs(belief - 0.5) <= min(belief.error, 1e-11)


def test_a_tracker_brings_a_world_back_whole():
    tracker = sitcalc.loads(MIRROR.format(last=2, nats=1234.56)).track()
    tracker.bel("side + pos = 0")
    for action in ["hint(0)", "step"] * 400 + ["hint(1)", "step"] * 400:
        tracker.do(action)
    assert tracker.bel("side = 0") == pytest.approx(0.5, abs=1e-12)
    assert abs(tracker.log_evidence + 400 * 1234.56) <= tracker.log_evidence.error < 1e-9


@pytest.mark.parametrize("count", [300, 7000])
def test_a_sum_over_many_rows_keeps_its_digits(count):
    theory = sitcalc.loads(f"""
        fluent(x).  prior(x, discrete_uniform(1, {count})).
        action(fold).  ssa(x, fold, x mod 10).
        fluent(y).  initially(y, 0).
        action(roll(_)).  noise(roll(N), N, discrete_uniform(1, {count})).
        ssa(y, roll(N), N mod 10).
    """)
    for formula, history in ("x mod 10 = 1", []), ("x = 1", ["fold"]), ("y = 1", ["roll(_)"]):
        belief = theory.bel(formula, history)
        assert abs(Fraction(belief) - Fraction(1, 10)) <= belief.error < 1e-14


def test_a_network_owns_up_to_what_it_rounds():
    lamps = """
        lamp(I) :- between(1, 12, I).   fluent(lit(I)) :- lamp(I).
        prior(lit(1), bernoulli(0.5)).
        prior(lit(I), bernoulli(if(lit(J), 0.8, 0.2))) :- lamp(I), I > 1, J is I - 1.
        action(hint(_)).  likelihood(hint(Z), exp(if(lit(12) = Z, 0, -1234.56))).
    """
    history = [("hint", True)] * 2000 + [("hint", False)] * 2000
    belief = sitcalc.loads(lamps).bel("lit(1)", history)
    assert abs(belief - 0.5) <= belief.error < 1e-5
    assert math.isclose(belief, 0.5, abs_tol=1e-7)
