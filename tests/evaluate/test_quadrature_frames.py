"""A belief does not depend on the origin or the unit of its values, nor on the history's length."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from frames import FRAMES, Robot, generated
from robots import check, ndtr, normal
from support import only

import sitcalc


def check_below(robot, frame):
    theory, history = robot.loaded(frame)
    check(theory.bel(robot.written("x =< @5", frame), history), robot.below(5), 1e-13)


@pytest.mark.parametrize("frame", FRAMES, ids=" by ".join)
@pytest.mark.parametrize(
    ("block", "is_noisy", "cycles", "seeds"),
    [
        ("Piecewise", False, 4, range(5)),
        ("Panels", False, 4, range(5, 12)),
        ("Panels", True, 4, range(6)),
        ("Nested", True, 1, range(3)),
    ],
)
def test_each_method_in_each_frame(block, is_noisy, cycles, seeds, frame):
    with only(block):
        for seed in seeds:
            check_below(generated(seed, is_noisy, cycles), frame)


@pytest.mark.parametrize("frame", FRAMES[1:4], ids=" by ".join)
@pytest.mark.parametrize("is_noisy", [False, True])
def test_a_tracker_and_its_moments_in_each_frame(is_noisy, frame):
    robot = generated(5, is_noisy)
    theory, history = robot.loaded(frame)
    tracker, (places, chances) = theory.track(), robot.rows[-1]
    for action in history:
        tracker.do(action)
    check(tracker.bel(robot.written("x =< @5", frame)), robot.below(5), 1e-13)
    posterior, (origin, unit) = tracker.posterior("x"), map(float, frame)
    mean = places @ chances
    assert posterior.mean == pytest.approx(origin + unit * mean, abs=1e-9 * unit, rel=1e-13)
    assert posterior.variance / unit**2 == pytest.approx((places - mean) ** 2 @ chances, rel=1e-8)


@pytest.mark.parametrize("block", ["Piecewise", "Panels"])
def test_what_cancels_in_a_square_is_counted_as_error(block):
    theory = sitcalc.loads("""
        fluent(x). prior(x, uniform(1000000.1, 1000002.1)).
        action(see(_)). reading(see(Z), Z, normal(x * x, 200000)).""")
    place = Fraction("1000001.1")
    with only(block):
        belief = theory.bel("x < 1000001.15", [f"see({place**2})"])
    edge = (Fraction("1000001.15") ** 2 - place**2) / 200000
    # The density of x * x falls off by 1e-7 a deviation, which this first-order term allows for.
    tilt = 0.1 / float(place) * math.exp(-(edge**2) / 2) / math.sqrt(2 * math.pi)
    truth = math.erfc(-edge / math.sqrt(2)) / 2 + tilt
    assert abs(belief - truth) <= belief.error + 1e-13 < 1e-7


@pytest.mark.parametrize(("seed", "sd", "count"), [(0, 2, 10_000), (1, 2, 10_000), (5, 30, 50_000)])
def test_a_long_history_with_a_deviation_that_is_a_fluent(seed, sd, count):
    """The posterior is normal about the mean of the readings, less the moves."""
    theory = sitcalc.loads(f"""
        fluent(h). prior(h, uniform(200, 212)). fluent(sd). prior(sd, {sd}).
        action(fwd(_)). ssa(h, fwd(Z), max(0, h - Z)).
        action(see(_)). reading(see(Z), Z, normal(h, sd)).""")
    rng, history, travel, total = random.Random(seed), [], 0, 0
    for _ in range(count):
        move = rng.randint(-50, 50) - travel // 100
        travel += move
        seen = round(rng.gauss(20_700 - travel, 100 * sd))
        total += seen + travel
        history += [("fwd", move / 100), ("see", seen / 100)]
    limit = total // count + 1
    truth = math.erfc(-(limit - Fraction(total, count)) * math.sqrt(count / 2) / (100 * sd)) / 2
    check(theory.bel(f"h =< {limit - travel} / 100", history), truth)


@pytest.mark.parametrize("block", ["Piecewise", "Panels"])
@pytest.mark.parametrize("frame", FRAMES[1:], ids=" by ".join)
def test_exact_values_far_from_zero_cancel_before_they_are_rounded(block, frame):
    model = Robot(
        """fluent(x). prior(x, categorical([1::(@2.1), 1::(@3.3)])).
        action(see(_)). reading(see(Z), Z, normal(max(@2.7, x), ~1)).
        action(go(_)). noise(go(Y), Y, normal(0, ~0.1 + 0.1 * abs(x - @0))).
        ssa(x, go(Y), x + ~1 * sin(H) + Y).""",
        ["see(@3.1)", "go(_)"],
        [],
    )
    starts, (theory, history) = np.array([2.1, 3.3]), model.loaded(frame)
    weights = normal(3.1, np.maximum(2.7, starts))
    below = ndtr((3 - starts - np.sin(starts)) / (0.1 + 0.1 * starts))
    with only(block):
        belief = theory.bel(model.written("x < @3", frame), history)
    check(belief, weights @ below / weights.sum())
