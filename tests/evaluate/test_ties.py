"""A later exact reading decides what earlier tests came to, and what the past was."""

import math

import pytest

import sitcalc

GAUGE = """
fluent(x).  prior(x, uniform(0, 3)).
action(go(_)).  noise(go(Y), Y, uniform(-1, 1)).  ssa(x, go(Y), x + Y).
action(back(_)).  ssa(x, back(Z), max(-9, 2 * x + Z)).
action(see(_)).  reading(see(Z), Z, x).
fluent(level).  prior(level, categorical([1::1.5, 3::2])).
fluent(alarm).  initially(alarm, false).
action(check).  ssa(alarm, check, {test}).
"""
TESTS = {
    "x >= 1.5": 1,
    "x > 1.5": 0,
    "x = 1.5": 1,
    "x >= 1.5 and x =< 1.5": 1,
    "ceiling(2 * x) = 3": 1,
    "x * x = 2.25": 1,
    "sign(x - 1.5) = 0": 1,
    "x mod 0.5 < 0.1": 1,
    "x >= level": 0.25,
}


@pytest.mark.parametrize("moves", [0, 4])
@pytest.mark.parametrize(("test", "truth"), TESTS.items())
def test_a_test_at_the_very_value_that_is_read_later(test, truth, moves):
    history = [*["go(_)"] * moves, "check", "back(1)", "see(4)"]
    belief = sitcalc.loads(GAUGE.format(test=test)).bel("alarm", history)
    assert abs(belief - truth) <= belief.error < 1e-9


def test_the_test_may_be_long_before_the_reading():
    gauge = sitcalc.loads(GAUGE.format(test="x = 1.5") + "action(up). ssa(x, up, x + 1).")
    assert gauge.bel("alarm", ["check", *["up"] * 300, "see(301.5)"]) == 1


def test_every_way_of_asking():
    gauge = sitcalc.loads(GAUGE.format(test="x >= 1.5"))
    history = ["go(_)", "go(_)", "check", "see(1.5)", "go(_)", "check", "back(1)", "see(4)"]
    filtered = [0, 0, 0, 0.5, 1, 1, 0.5, 0.5, 1]
    assert gauge.trace("alarm", history) == pytest.approx(filtered)
    assert gauge.trajectory("alarm", history, smooth=False).mean[:, 0] == pytest.approx(filtered)
    tracker = gauge.track()
    assert [tracker.do(action).bel("alarm") for action in history] == pytest.approx(filtered[1:])
    smoothed = gauge.trace("x = 1.5", history, smooth=True)
    assert smoothed == pytest.approx([0, 0, 1, 1, 1, 1, 1, 0, 0], abs=1e-9)
    assert gauge.bel("after(2, x < 1.5)", history) == 0


@pytest.mark.parametrize("method", ["sampling", "regression"])
def test_other_methods(method):
    gauge = sitcalc.loads(GAUGE.format(test="x = 1.5"))
    assert gauge.bel("alarm", ["check", "see(1.5)"], method=method) == 1
    assert gauge.exact("alarm", ["check", "back(1)", "see(4)"]) == 1


def test_the_evidence_counts_the_reading_once_in_its_own_units():
    gauge = sitcalc.loads(GAUGE.format(test="x = 1.5") + "action(open). poss(open, x >= 1.5).")
    history = ["go(_)", "go(_)", "open", "back(1)", "see(4)"]
    # A triangle of width 4 has all but 1/16 of its weight within 1.5 of its middle.
    assert gauge.log_evidence(history) == pytest.approx(math.log(15 / 16 / 3 / 2))


def test_the_end_of_a_sensors_range_counts_as_a_test():
    sonar = "action(sonar(_)). reading(sonar(Z), Z, uniform(x - 1, x + 1))."
    gauge = sitcalc.loads(GAUGE.format(test="true") + sonar)
    evidence = gauge.log_evidence(["go(_)", "go(_)", "sonar(2.5)", "see(1.5)"])
    assert evidence == pytest.approx(math.log(15 / 16 / 3 / 2))


def test_a_strict_precondition_at_the_value_that_is_read_leaves_no_world():
    gauge = sitcalc.loads(GAUGE.format(test="true") + "action(open). poss(open, x > 1.5).")
    with pytest.raises(sitcalc.UndefinedBelief):
        gauge.bel("x > 0", ["go(_)", "go(_)", "open", "see(1.5)"])


SHIFTED = """
fluent(x). prior(x, uniform(0, 10)).  fluent(fast). prior(fast, bernoulli(0.3)).
fluent(y). prior(y, normal(0, 1)).
action(move). ssa(x, move, x + if(fast, 1, 0)).
action(slip(_)). noise(slip(K), K, binomial(2, 0.5)). ssa(x, slip(K), x + K).
action(see(_)). reading(see(Z), Z, x).
action(sum(_)). reading(sum(Z), Z, normal(x + y, 1)).
"""


@pytest.mark.parametrize(("test", "truth"), [("x = 5", 0.7), ("x = 4", 0.3), ("x > 4", 0.7)])
def test_a_move_in_between_may_depend_on_a_mode(test, truth):
    shifted, history = sitcalc.loads(SHIFTED), ["move", "see(5)"]
    assert shifted.bel(f"after(0, {test})", history) == pytest.approx(truth)
    assert shifted.trace(test, history, smooth=True)[0] == pytest.approx(truth)


def test_a_tie_behind_a_draw_is_refused():
    shifted = sitcalc.loads(SHIFTED)
    with pytest.raises(sitcalc.LimitExceeded, match="action 2 reads `x` exactly"):
        shifted.bel("after(0, x = 4)", ["slip(_)", "see(5)"])
    assert shifted.bel("after(0, x > 4)", ["slip(_)", "see(5.5)"]) == pytest.approx(0.75)


@pytest.mark.parametrize("history", ["see(5), sum(2)", "sum(2), see(5)", "see(5), sum(2), see(5)"])
def test_an_exact_reading_of_one_real_keeps_the_prior_of_another(history):
    shifted = sitcalc.loads(SHIFTED)
    assert shifted.posterior("y", history).mean == pytest.approx(-1.5)
    density = math.exp(-9 / 4) / math.sqrt(4 * math.pi) / 10
    assert shifted.log_evidence(history) == pytest.approx(math.log(density))


@pytest.mark.parametrize("sensor", ["v", "normal(v, 0.001)"])
def test_smoothed_samples_follow_a_draw_that_was_solved_for_a_later_reading(sensor):
    cart = sitcalc.loads(f"""
        fluent(x). prior(x, uniform(0, 1)).  fluent(v). prior(v, uniform(0, 2)).
        action(tick(_)). noise(tick(Y), Y, normal(0, 1)). ssa(x, tick(Y), x + v + Y).
        action(speed(_)). reading(speed(Z), Z, {sensor}).
    """)
    path = cart.trajectory("x, v", ["tick(_)", "tick(_)", "speed(1.5)"], samples=20_000)
    truth = [[0.5, 1.5], [2, 1.5], [3.5, 1.5], [3.5, 1.5]]
    assert abs(path.mean - truth).max() <= path.error < 0.1
    trace = cart.trace("x + v > 3.5", ["tick(_)", "speed(1.5)"], smooth=True, samples=20_000)
    assert abs(trace[1] - 0.5) <= trace[1].error < 0.05
