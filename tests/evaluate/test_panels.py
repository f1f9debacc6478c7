"""Noisy moves of one real value, against closed forms and plain quadrature."""

import gc
import math

import numpy as np
import pytest
from robots import (
    check,
    integral,
    kalman,
    laplace_pair,
    ndtr,
    normal,
    on_a_fixed_grid,
    over_the_prior,
    robot,
    wander,
)
from scipy import stats
from support import only, theory

import sitcalc
from sitcalc.evaluate.quadrature.panels.filter import Filter
from sitcalc.steps.step import Run


@pytest.fixture(autouse=True)
def panels_alone():
    with only("Panels"):
        yield


@pytest.mark.parametrize("seed", range(12))
def test_the_truth_near_a_wall_is_within_the_error(seed):
    random = np.random.default_rng(seed)
    noise, width = [("0.5", lambda h: 0.5), ("0.4 + 0.05 * h", lambda h: 0.4 + 0.05 * h)][seed % 2]
    sensor, likelihood = [
        ("normal(h, 1)", lambda z, h: normal(z, h, 1)),
        ("normal(h, 0.7 + h / 10)", lambda z, h: normal(z, h, 0.7 + h / 10)),
        (
            "mixture([9::normal(h, 0.8), 1::normal(h, 2)])",
            lambda z, h: 9 * normal(z, h, 0.8) + normal(z, h, 2),
        ),
    ][seed % 3]
    history = wander(random, 4.0, 12, stride=1.0, wall=0.0)
    belief = robot(noise=f"normal(X, {noise})", sensor=sensor).bel("h = 0", history)
    check(belief, on_a_fixed_grid(history, width, likelihood), 1e-13)


@pytest.mark.parametrize("seed", range(12))
def test_the_window_follows_a_belief_of_any_width(seed):
    random = np.random.default_rng(seed)
    noise, sensor = (round(10 ** random.uniform(-3, 1), 4) for _ in range(2))
    model = robot(
        prior="normal(0, 5)",
        noise=f"normal(X, {noise})",
        effect="h - Y",
        sensor=f"normal(h, {sensor})",
    )
    history = wander(random, 1.0, 10, stride=5.0, noise=noise, sensor=sensor)
    truth, evidence = kalman(0, 25, history, noise, sensor)
    edge = round(truth.mean() + truth.std(), 6)
    check(model.bel(f"h < {edge}", history), truth.cdf(edge), 1e-11)
    assert model.log_evidence(history) == pytest.approx(evidence, abs=1e-8)


def test_the_window_follows_a_belief_that_travels_far():
    history = [step for k in range(1, 51) for step in [("go", -100, None), ("sonar", 100 * k)]]
    belief = robot(prior="normal(0, 1)", effect="h - Y").bel("h < 5000.5", history)
    check(belief, kalman(0, 1, history)[0].cdf(5000.5), 1e-11)


@pytest.mark.parametrize("outlier", [8, 15, 40])
def test_an_outlier_beyond_the_window_is_weighed_rightly(outlier):
    model = robot(prior="normal(0, 1)", effect="h - Y")
    calm = [("go", 0, None), ("sonar", 0.0)] * 3
    history = [*calm, ("go", 0, None), ("sonar", outlier), *calm[:3]]
    truth, evidence = kalman(0, 1, history)
    edge = round(truth.mean(), 2)
    check(model.bel(f"h < {edge}", history), truth.cdf(edge), 1e-12)
    tracker = model.track()
    for action in history:
        tracker.do(action)
    check(tracker.bel(f"h < {edge}"), truth.cdf(edge), 1e-12)
    assert tracker.log_evidence == pytest.approx(evidence, abs=1e-8)


def test_readings_that_each_look_like_noise_can_add_up_to_a_far_place():
    """The edges of the window have no weight here, and yet the belief has left it."""
    sensor = "mixture([0.999::normal(h, 0.5), 0.001::uniform(-50, 50)])"
    model = robot(prior="normal(0, 1)", effect="h - Y", sensor=sensor)
    history = [("go", 0, None), *[("sonar", 16)] * 10]

    def weight(h):
        return normal(h, 0, 1.25**0.5) * (0.999 * normal(16, h, 0.5) / 1e-5 + 1) ** 10

    far, near = integral(weight, 8, 20, 15, 16), integral(weight, -12, 8, 0)
    assert far / (far + near) > 0.01
    check(model.bel("h > 8", history), far / (far + near), 1e-11)


def test_sharp_readings_that_disagree_meet_where_both_underflow():
    model = robot(prior="normal(0, 1)", effect="h - Y", sensor="normal(h, 0.1)")
    history = [("go", 0, None), ("go", 0, None), ("sonar", -4.5), ("sonar", 4.5)]
    check(model.bel("h < 0.05", history), kalman(0, 1, history, sensor=0.1)[0].cdf(0.05), 1e-12)


def test_a_narrow_spike_of_a_sensor_is_not_missed():
    model = robot(effect="h - Y", sensor="mixture([1::normal(h, 0.00001), 1::uniform(0, 20)])")
    inside = (ndtr(8) - ndtr(-12)) / 10
    belief = model.bel("abs(h - 6) < 0.001", ["go(0, _)", "sonar(6)"])
    check(belief, (inside + 0.002 * inside / 20) / (inside + 1 / 20), 1e-11)


@pytest.mark.parametrize("seen", [0.001, 0.00002, -0.00001])
@pytest.mark.parametrize("moves", [0, 1])
def test_a_narrow_spike_beside_the_wall_is_not_missed(seen, moves):
    sensor = "mixture([1::normal(h, 0.00001), 1::uniform(-5, 15)])"
    model, free = robot(prior="normal(1, 1)", sensor=sensor), stats.norm(1, (1 + moves / 4) ** 0.5)
    history = [*[("go", 0, None)] * moves, ("fwd", 0), ("sonar", seen)]
    spike = integral(lambda n: normal(n) * free.pdf(seen + n * 1e-5), max(-seen * 1e5, -9), 9)
    stopped = free.cdf(0) * (normal(seen, 0, 1e-5) + 0.05)
    check(model.bel("h = 0", history), stopped / (stopped + spike + 0.05 * free.sf(0)), 1e-13)


@pytest.mark.parametrize("length", [10**3, 10**5, 10**9])
@pytest.mark.parametrize("side", [1, -1])
def test_the_end_of_a_vast_prior_is_rounded_off(length, side):
    model = robot(prior=f"uniform{tuple(sorted([0, side * length]))}", effect=f"h - {side} * Y")
    truth = integral(lambda h: ndtr(2 * h + 2) * normal(h), -9, 0) / ndtr(1 / 1.25**0.5)
    check(model.bel(f"{side} * h < 0", ["go(1, _)", "sonar(0)"]), truth)


def test_a_reading_at_the_end_of_a_vast_prior_under_noise_with_an_end():
    model = robot(prior="uniform(0, 100000)", effect="h - Y", noise="exponential(1)")
    below = math.exp(0.5) * ndtr(-1)
    check(model.bel("h < 0", ["go(0, _)", "sonar(0)"]), below / (below + 0.5))
    check(model.bel("floor(h) = 2", ["go(0, _)"]), 1e-5)


@pytest.mark.parametrize(("weight", "noise", "sensor"), [(1e-4, 0.5, 1), (1e-9, 0.01, 0.02)])
def test_a_faint_narrow_peak_on_a_vast_one_is_kept(weight, noise, sensor):
    model = robot(
        prior=f"mixture([1::normal(9, 2000), {weight:.1e}::normal(0, 0.02)])",
        noise=f"normal(X, {noise})",
        effect="h - Y",
        sensor=f"normal(h, {sensor})",
    )
    history = [*[("go", 0, None)] * 4, ("sonar", 0.03)]
    (vast, a), (narrow, b) = (
        kalman(*start, history, noise, sensor) for start in ((9, 2000**2), (0, 0.02**2))
    )
    share = 1 / (1 + math.exp(a - b) / weight)
    check(model.bel("h < 0", history), (1 - share) * vast.cdf(0) + share * narrow.cdf(0))


def test_an_identity_holds_in_all_worlds():
    assert robot().bel("sin(h)**2 + cos(h)**2 = 1", ["go(3, _)"]) == 1


def test_noise_that_multiplies():
    model = robot(prior="1", effect="h * exp(Y)", noise="normal(X, 0.1)")
    check(model.bel("h < 1.2", ["go(0.02, _)"] * 4), ndtr((math.log(1.2) - 0.08) / 0.2))


def test_noise_that_shrinks_to_nothing_at_the_wall():
    model = robot(prior="exponential(1)", noise="normal(X, h / 10)", effect="h - Y")
    truth = integral(lambda n: normal(n) * -math.expm1(-0.3 / (1 - n / 10)), -9, 9)
    check(model.bel("h < 1.3", ["go(-1, _)"]), truth)


def test_separate_peaks_are_all_followed():
    prior = "mixture([1::normal(-500, 1), 3::normal(500, 1)])"
    model = robot(prior=prior, effect="h - Y", sensor="normal(abs(h), 1)")
    history = [("go", 1, None), ("sonar", 500.5), ("go", -1, None), ("sonar", 500)]
    mirrored = [("go", -1, None), history[1], ("go", 1, None), history[3]]
    right, left = (math.exp(kalman(500, 1, steps)[1]) for steps in (history, mirrored))
    check(model.bel("h > 0", history), 3 * right / (3 * right + left))


def test_a_mode_that_was_all_but_ruled_out_comes_back():
    more = """fluent(side). prior(side, categorical([1::a, 1::b])).
    action(hint(_)). likelihood(hint(S), if(side = S, 1, 0.001) * exp(-(h**2) / 10000))."""
    history = ["go(1, _)", *["hint(a)"] * 150, "go(1, _)", *["hint(b)"] * 150]
    check(robot(more=more).bel("side = a", history), 0.5)


def test_a_tiny_probability_keeps_its_digits():
    model = robot(prior="normal(0, 1)", effect="h - Y")
    assert model.bel("h > 30", ["go(0, _)"]) == pytest.approx(ndtr(-30 / 1.25**0.5), 1e-7, 0)
    narrow = model.bel("1 < h < 1.00000000000000000001", ["go(0, _)"])
    assert narrow == pytest.approx(1e-20 * normal(1, 0, 1.25**0.5), 1e-9, 0)
    assert model.bel("h = 1", ["go(0, _)"]) == 0


def test_the_mass_at_the_wall_stays_an_exact_atom():
    stopped = over_the_prior(lambda h: ndtr((3 - h) / 0.5))
    model, back = robot(), ["go(3, _)", "fwd(-0.9)", "fwd(0.3)", "fwd(0.3)"]
    check(model.bel("h = 0.3", back), stopped)
    check(model.bel("h = 0", [*back, "fwd(0.3)"]), stopped)


def test_noise_of_no_width_is_no_noise():
    model = robot(noise="normal(X, 0.3 * abs(X))")
    stopped = over_the_prior(lambda h: ndtr((3 - h) / 0.9))
    check(model.bel("h = 1", ["go(3, _)", "fwd(-1)", "go(0, _)"]), stopped)


def test_a_stuck_wheel_keeps_an_atom():
    model = robot(prior="5", noise="mixture([0.2::0, 0.8::normal(X, 0.5)])")
    check(model.bel("h = 5", ["go(1, _)"] * 3), 0.008)


def test_an_odometer_reads_the_noise_of_its_own_move():
    model = sitcalc.loads("""
        fluent(h). prior(h, uniform(2, 12)).
        action(go(_, _, _)). ssa(h, go(_, Y, _), max(0, h - Y)).
        noise(go(X, Y, _), Y, normal(X, 0.5)). reading(go(_, Y, Z), Z, normal(Y, 0.5)).""")
    for seen in (3.4, 12):
        truth = over_the_prior(lambda h, z=seen: ndtr(((3 + z) / 2 - h) / 0.125**0.5))
        check(model.bel("h = 0", [("go", 3, None, seen)]), truth)


def test_an_exact_odometer_may_read_the_kink_of_its_noise():
    model = sitcalc.loads("""
        fluent(h). prior(h, normal(0, 1)).
        action(go(_, _, _)). ssa(h, go(_, Y, _), h + Y).
        noise(go(X, Y, _), Y, laplace(X, 0.5)). reading(go(_, Y, Z), Z, Y).""")
    history = [("go", 1, None, 1), ("go", 1, None, 2)]
    assert model.log_evidence(history) == pytest.approx(-2, abs=1e-12)
    check(model.bel("h < 4", history), ndtr(1))


def test_a_noisy_move_that_is_rounded_keeps_few_values():
    model, cells = robot(prior="0", effect="round(h + Y)"), np.arange(-90, 91)
    step = stats.norm.cdf(cells + 0.5, 0, 0.5) - stats.norm.cdf(cells - 0.5, 0, 0.5)
    chances = 1.0 * (cells == 0)
    for _ in range(20):
        chances = np.convolve(chances, step, "same") * normal(0.4, cells)
    truth = chances[cells == 0].item() / chances.sum()
    check(model.bel("h = 0", [("go", 0, None), ("sonar", 0.4)] * 20), truth)


def test_a_precondition_on_the_noise_is_evidence():
    model = robot(more="poss(go(_, Y), Y =< h and Y > 2.5 and h < 10).")

    def below(edge):
        def chance(h):
            return max(0, ndtr((h - 3) / 0.5) - ndtr((max(2.5, h - edge) - 3) / 0.5))

        return integral(chance, 2, 10, 2.5, 3.5)

    check(model.bel("h < 1", ["go(3, _)"]), below(1) / below(99))


def test_modes_switch_at_random_and_with_the_real_value():
    more = """fluent(mud). prior(mud, bernoulli(0.5)).
    ssa(mud, go(_, _), if(h > 7, true, bernoulli(0.25)))."""
    model = robot(effect="h - if(mud, Y / 2, Y)", more=more)

    def chance(h):
        return (1 if h > 7 else 0.25) * (ndtr((7 - h) / 0.25) + ndtr((8 - h) / 0.5)) / 2

    check(model.bel("mud and h < 6", ["go(2, _)"]), over_the_prior(chance, 7))


def test_mass_outweighs_density():
    seeing, history = robot(sensor="h"), ["go(3, _)", "sonar(0)"]
    assert seeing.bel("h = 0", history) == 1
    saturating = robot(sensor="if(h > 20, 10, normal(h, 1))")
    assert saturating.bel("h > 20", ["go(0, _)", "sonar(10)"]) == 1


def test_an_exact_reading_conditions_on_the_density():
    model, history = robot(sensor="2 * h"), ["go(1, _)", "sonar(3)", "go(1, _)"]
    check(model.bel("h = 0", history), ndtr(-1))
    assert model.log_evidence(history) == pytest.approx(math.log(ndtr(1) / 20), abs=1e-12)


def test_the_belief_is_undefined_from_the_action_that_leaves_no_world():
    model = robot(
        prior="uniform(0.1, 0.2)",
        noise="uniform(0, 0.1)",
        effect="h + Y",
        sensor="uniform(h - 1, h + 1)",
    )
    with pytest.raises(sitcalc.UndefinedBelief) as caught:
        model.bel("h > 0", ["go(0, _)", "sonar(1.3)", "go(0, _)"])
    assert caught.value.index == 1
    assert model.bel("h > 0.2999", ["go(0, _)", "sonar(1.2999)"]) == 1


def test_a_far_world_is_not_taken_for_none():
    model = robot(prior="normal(0, 1)", effect="h - Y", sensor="uniform(h - 1, h + 1)")
    truth = ndtr(-20.1 / 1.25**0.5) / ndtr(-20 / 1.25**0.5)
    check(model.bel("h > 20.1", ["go(0, _)", "sonar(21)"]), truth, 1e-13)


def test_a_fault_in_far_worlds_is_an_error():
    with pytest.raises(sitcalc.SitcalcError, match="square root of a negative"):
        robot(prior="normal(90, 1)", sensor="normal(sqrt(h), 1)").bel("h > 9", ["sonar(9)"])


def test_a_clamp_prevents_a_fault():
    more = "action(ping(_)). reading(ping(Z), Z, normal(sqrt(h), 1))."
    assert 0 < robot(more=more).bel("h = 0", ["go(3, _)", "ping(0.5)"]) < 1
    with pytest.raises(sitcalc.TheoryError, match="action 2 of 2"):
        robot(more=more, effect="h - Y").bel("h < 1", ["go(3, _)", "ping(0.5)"])


def test_a_belief_given_a_far_condition():
    model, width = robot(prior="normal(0, 1)", effect="h - Y"), 1.25**0.5
    belief = model.bel("h > 20.05", ["go(0, _)"], given="h > 20")
    check(belief, ndtr(-20.05 / width) / ndtr(-20 / width), 1e-13)


def test_a_ring_with_landmarks_that_look_alike():
    model = robot(
        prior="uniform(0, 8)", effect="(h + Y) mod 8", sensor="normal(sin(pi * h / 2), 1)"
    )
    history = [step for z in (0.3, -1.2, 0.8, 1.5) for step in [("go", 1.3, None), ("sonar", z)]]
    x = (np.arange(400) + 0.5) / 50
    kernel = normal((x[:, None] - x - 1.3 + 4) % 8 - 4, 0, 0.5)
    density = np.ones(400)
    for _, seen in history[1::2]:
        density = kernel @ density * normal(seen, np.sin(np.pi * x / 2), 1)
    mean = model.posterior("cos(pi * h / 2)", history).mean
    assert mean == pytest.approx(density @ np.cos(np.pi * x / 2) / density.sum(), abs=1e-10)


def test_the_error_holds_for_a_density_with_poles():
    belief = robot(prior="beta(0.5, 0.5)", effect="h - Y").bel("h < 0.5", ["go(0, _)"])
    assert abs(belief - 0.5) <= belief.error < 1e-6


def test_a_prior_given_by_a_weight():
    model = sitcalc.loads("""
        fluent(h, real). weight(exp(-abs(h - 1000))).
        action(go). ssa(h, go, laplace(h, 1)).""")
    check(model.bel("h < 1000.7", ["go"]), laplace_pair(0.7), 1e-12)


def test_the_posterior_has_an_atom_and_a_density():
    posterior = robot(prior="normal(1, 1)").posterior("h", ["go(0.5, _)"])
    free = stats.norm(0.5, 1.25**0.5)
    mean = integral(lambda h: h * free.pdf(h), 0, 15)
    assert posterior.atoms == pytest.approx({0: free.cdf(0)}, abs=1e-12)
    assert posterior.mean == pytest.approx(mean, abs=1e-11)
    second = integral(lambda h: h * h * free.pdf(h), 0, 15)
    assert posterior.variance == pytest.approx(second - mean**2, abs=1e-11)
    assert posterior.pdf([-1, 0.5, 3]) == pytest.approx([0, *free.pdf([0.5, 3])], abs=1e-11)
    assert posterior.quantile(0.9) == pytest.approx(free.ppf(0.9), abs=1e-7)
    drawn = posterior.sample(20_000)
    assert np.mean(drawn == 0) == pytest.approx(free.cdf(0), abs=0.015)
    assert stats.kstest(drawn[drawn > 0], lambda h: 1 - free.sf(h) / free.sf(0)).pvalue > 0.001


def test_a_tracker_agrees_with_the_whole_history():
    history = wander(np.random.default_rng(1), 3.0, 15, wall=0.0)
    model = robot()
    beliefs = model.trace("h =< 1", history)
    for length in (1, 8, 30):
        check(beliefs[length], model.bel("h =< 1", history[:length]), 1e-11)


@pytest.mark.parametrize("width", ["h / 3", "h * (3 + h) / 100"])
def test_noise_that_vanishes_where_there_is_weight_is_refused(width):
    model = robot(prior="exponential(1)", noise=f"normal(X, {width})", effect="h - Y")
    with pytest.raises(sitcalc.LimitExceeded, match="vanishes"):
        model.bel("h < 1", ["go(0, _)"])


def test_two_reals_at_once_are_refused():
    with pytest.raises(sitcalc.LimitExceeded, match="two real values"):
        theory("cart").bel("x > 0", ["tick(_)"])


@pytest.mark.parametrize("outlier", [255, -120, 700])
def test_a_wild_reading_is_exact(outlier):
    history = wander(np.random.default_rng(2), 0.0, 8)
    history[7] = ("sonar", outlier)
    truth = kalman(0, 1, history)[0]
    edge = round(truth.mean(), 2)
    belief = robot(prior="normal(0, 1)", effect="h - Y").bel(f"h < {edge}", history)
    assert abs(belief - truth.cdf(edge)) <= belief.error + 1e-13 < 1e-8


def test_a_tracker_keeps_nothing_of_its_actions_in_its_block():
    tracker, history = robot().track(), wander(np.random.default_rng(1), 3.0, 120, wall=0.0)
    counts = []
    for part in (history[:40], history[40:]):
        for action in part:
            tracker.do(action)
            tracker.bel("h < 4")
        gc.collect()
        counts.append(sum(isinstance(thing, Run | Filter) for thing in gc.get_objects()))
    assert counts[1] < counts[0] + 10


def test_a_tracker_goes_back_for_the_digits_of_a_far_tail():
    tracker, history = robot(prior="normal(0, 1)", effect="h - Y").track(), []
    for action in [("go", 0, None), ("sonar", 0.2)] * 3:
        tracker.do(action)
        history.append(action)
        assert tracker.bel("h > 12") == pytest.approx(kalman(0, 1, history)[0].sf(12), 1e-5, 0)
