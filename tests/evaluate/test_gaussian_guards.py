"""Long histories under far guards, clamps and switches, against the same theory without them."""

import math
import random

import pytest
from support import only

import sitcalc

CART = """
    fluent(x). fluent(v). prior(x, normal(0, 1)). prior(v, normal(0, 0.5)).
    action(tick(_)). noise(tick(P), P, normal(0, 0.3)). poss(tick(_), {poss}).
    ssa(x, tick(P), {move}). ssa(v, tick(P), 0.9 * v - 0.05 * x + P).
    action(gps(_)). {sensor}.
"""

FAR = {
    "guard": {"poss": "x < 35"},
    "two guards and a tie": {"poss": "abs(x) < 35 and x \\= v"},
    "clamp": {"move": "min(x + v, 35)"},
    "sharper sensor": {"law": "normal(x, if(x > 35, 0.1, 1.5))"},
    "blind sensor": {"law": "if(x < 35, normal(x, 1.5), uniform(-500, 500))"},
    "saturating sensor": {"law": "normal(max(-35, min(x, 35)), 1.5)"},
    "sensor with a code": {"law": "if(x < 35, normal(x, 1.5), 999)"},
    "likelihood": {"sensor": "likelihood(gps(Z), if(x < 35, pdf(normal(x, 1.5), Z), 0.001))"},
}


@pytest.fixture(autouse=True)
def gaussian_alone():
    with only("Gaussian"):
        yield


def cart(poss="true", move="x + v", law="normal(x, 1.5)", sensor=None):
    sensor = sensor or f"reading(gps(Z), Z, {law})"
    return sitcalc.loads(CART.format(poss=poss, move=move, sensor=sensor))


def swinging(rounds):
    rng, x, v, history = random.Random(rounds), 0, 0, []
    for _ in range(rounds):
        x, v = x + v, 0.9 * v - 0.05 * x + rng.gauss(0, 0.3)
        history += [("tick", None), ("gps", round(rng.gauss(x, 1.5), 3))]
    return history


def assert_refused(model, history):
    with pytest.raises(sitcalc.LimitExceeded, match=r"guard|switch|cuts|linear|chance"):
        model.bel("x < 1", history)


@pytest.mark.parametrize("kind", FAR)
def test_a_long_history_that_stays_far_away_stays_gaussian(kind):
    history, model, plain = swinging(3000), cart(**FAR[kind]), cart()
    belief = model.bel("v < 0", history)
    assert abs(belief - plain.bel("v < 0", history)) <= belief.error < 1e-11
    assert model.log_evidence(history) == pytest.approx(plain.log_evidence(history), rel=1e-12)
    trace = model.trace("v < 0", history)
    assert trace == pytest.approx(plain.trace("v < 0", history), abs=1e-11)


def test_a_far_switch_of_the_noise_stays_gaussian():
    history, plain = swinging(2000), cart(move="normal(x + v, 0.1)")
    belief = cart(move="normal(x + v, if(x < 35, 0.1, 1))").bel("v < 0", history)
    assert belief == pytest.approx(plain.bel("v < 0", history), abs=1e-12)


def test_false_alarms_are_set_against_the_silence_between_them():
    model = cart(
        sensor="""reading(gps(Z), Z, normal(x, 1.5)).
        action(alarm(_)). reading(alarm(Z), Z, bernoulli(if(x > 35, 0.9, 0.1)))"""
    )
    history = [a for i, b in enumerate(swinging(2000)) for a in (b, ("alarm", i % 10 == 0))]
    expected = cart().bel("v < 0", swinging(2000))
    assert model.bel("v < 0", history) == pytest.approx(expected, abs=1e-12)
    assert_refused(model, [*history, *[("alarm", True)] * 500])


def test_a_tracker_stays_gaussian_too():
    history, tracker = swinging(900), cart(poss="x < 30").track()
    for action in history:
        tracker.do(action)
    assert tracker.bel("v < 0") == pytest.approx(cart().bel("v < 0", history), abs=1e-11)


@pytest.mark.parametrize("kind", ["guard", "clamp", "blind sensor"])
def test_one_visit_to_the_wall_is_noticed(kind):
    visit = [a for k in range(61) for a in [("tick", None), ("gps", 45 - 1.5 * abs(30 - k))]]
    assert_refused(cart(**FAR[kind]), [*swinging(500), *visit, *swinging(500)])


@pytest.mark.parametrize("repeats", [1, 40])
def test_faint_evidence_that_adds_up_pulls_the_past_to_the_guard(repeats):
    model = sitcalc.loads("""
        fluent(x). prior(x, normal(0, 1)).
        action(pass). poss(pass, x < 20).
        action(see(_)). reading(see(Z), Z, normal(x, 10)).
    """)
    assert_refused(model, ["pass"] * repeats + [("see", 20.2)] * 10_000)
    belief = model.bel("x < 1", ["pass"] * repeats + [("see", 1.01)] * 10_000)
    assert belief == pytest.approx(0.5, abs=1e-12)


def test_a_guard_may_change_its_side():
    source = """
        fluent(x). prior(x, normal(100, 1)).
        action(fold). ssa(x, fold, abs(x)).
        action(shift(_)). ssa(x, shift(D), x + D).
    """
    history = [*["fold", "shift(1)"] * 20, "shift(-300)", *["fold", "shift(1)"] * 20]
    belief = sitcalc.loads(source).bel("x < 201", history)
    assert belief == pytest.approx(math.erfc(-math.sqrt(0.5)) / 2, abs=1e-12)


def test_a_reading_with_mass_beyond_a_switch_outweighs_any_distance():
    model = cart(law="if(x < 1000, normal(x, 1.5), 0)")
    assert_refused(model, [*swinging(50), ("gps", 0), *swinging(50)])


def test_worlds_that_keep_fitting_better_beyond_a_switch_are_noticed():
    model = sitcalc.loads("""
        fluent(x). prior(x, normal(0, 1)).
        action(see(_)). reading(see(Z), Z, if(x < 20, normal(x, 1), normal(0, 0.9))).
    """)
    assert model.bel("x < 0", [("see", 0)] * 500) == pytest.approx(0.5, abs=1e-12)
    assert_refused(model, [("see", 0)] * 2000)


def test_a_clamp_that_no_reading_locates_gets_no_credit():
    """The bias can make up for any x, so worlds could stay at the clamp unseen."""
    model = sitcalc.loads("""
        fluent(x). fluent(bias). prior(x, normal(0, 1)). prior(bias, normal(0, 1000)).
        action(sway). ssa(x, sway, min(20, x + bias / 1000000)).
        action(see(_)). reading(see(Z), Z, normal(x + bias, 1)).
    """)
    assert_refused(model, ["sway", ("see", 1), "sway", ("see", -1)] * 500)


def test_a_guard_in_a_weight_is_judged_by_the_law_that_the_weight_gives():
    source = "fluent(x, real). weight(pdf(normal(100, 1), x) * if(x {}, 1, 0))."
    assert sitcalc.loads(source.format("> 50")).bel("x < 100") == pytest.approx(0.5)
    assert_refused(sitcalc.loads(source.format("< 50")), [])
