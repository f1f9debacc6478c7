"""The default's error covers the truth on nonlinear theories, also where linearising is far off."""

import math

import nonlinear
import numpy as np
import pytest
from scipy import stats

import sitcalc
from sitcalc import PoorEstimate
from sitcalc.evaluate.particles import budget, trials
from sitcalc.evaluate.particles.cells import layout
from sitcalc.evaluate.particles.lookahead import Twist
from sitcalc.evaluate.particles.population import Population

# What the grids themselves may be off by.
GRID = 5e-4


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    monkeypatch.setattr(budget, "USUAL_WORK", 30_000_000)
    monkeypatch.setattr(budget, "LIVE_WORK", 10_000_000)


@pytest.mark.filterwarnings("ignore::sitcalc.PoorEstimate")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("sensor", nonlinear.SENSORS)
def test_every_kind_of_answer_is_within_its_error(sensor, seed):
    text, history, filtered, smoothed, log_evidence = nonlinear.case(sensor, seed, cycles=4)
    model, (formula, truth) = sitcalc.loads(text), nonlinear.question(filtered[-1], seed)
    belief, tracker = model.bel(formula, history, seed=seed), model.track(seed=seed)
    assert abs(belief - truth) <= belief.error + GRID < 0.2
    assert belief.method == "sampling" and belief.why
    for action in history:
        pose = tracker.do(action).posterior(["x", "y"])
    assert abs((live := tracker.bel(formula)) - truth) <= live.error + GRID < 0.15
    assert abs(pose.mean - nonlinear.means(filtered[-1:])).max() <= pose.error < 1
    evidence = model.log_evidence(history, seed=seed)
    assert abs(evidence - log_evidence) <= evidence.error + 2 * GRID < 0.6
    for smooth, rows in ((True, smoothed), (False, filtered)):
        path = model.trajectory("x, y", history, smooth=smooth, seed=seed)
        assert abs(path.mean - nonlinear.means(rows)).max() <= path.error < 1


def test_linearising_is_far_off_in_some_of_those():
    text, history, filtered, *_ = nonlinear.case("product", 0, cycles=4)
    gaps = [
        abs(sitcalc.loads(text).bel(formula, history, method="linearized") - truth)
        for formula, truth in (nonlinear.question(filtered[-1], seed) for seed in range(4))
    ]
    assert max(gaps) > 0.08


KIDNAPPED = """
fluent(carried). fluent(x). fluent(y). fluent(z). fluent(yaw).
prior(carried, bernoulli(0.001)).
prior(x, if(carried, uniform(-50, 50), normal(0, 0.1))).
prior(y, if(carried, uniform(-50, 50), normal(0, 0.1))).
prior(z, if(carried, uniform(0, 10), normal(1, 0.1))).
prior(yaw, if(carried, uniform(-pi, pi), normal(0, 0.1))).
action(fix(_, _, _, _)).
likelihood(fix(X, Y, Z, T), 0.05 / (200000 * pi) + 0.95 * pdf(normal(x, 0.1), X)
    * pdf(normal(y, 0.1), Y) * pdf(normal(z, 0.1), Z) * pdf(normal(yaw, 0.1), T)).
"""


def test_a_robot_that_was_carried_off_is_found_by_every_call():
    volume = 200_000 * math.pi
    wild, twice = 0.05 / volume, stats.norm.pdf(0, 0, 0.1 * math.sqrt(2)) ** 4
    carried = 0.001 * (wild**2 + 2 * wild * 0.95 / volume + 0.95**2 * twice / volume)
    evidence = carried + 0.999 * wild**2
    model, history = sitcalc.loads(KIDNAPPED), ["fix(30, 20, 5, 1)"] * 2
    tracker = model.track()
    for action in history:
        live = tracker.do(action).bel("carried")
    for belief in (model.bel("carried", history), live, model.trace("carried", history)[-1]):
        assert abs(belief - carried / evidence) <= belief.error < 0.1
    for x in (model.posterior("x", history), tracker.posterior("x")):
        assert abs(x.mean - 30 * carried / evidence) <= x.error < 0.05
    found = model.log_evidence(history)
    assert abs(found - math.log(evidence)) <= found.error < 0.1


ROVER = """
fluent(x). fluent(y). fluent(heading).
prior(x, normal(0, 0.5)). prior(y, normal(0, 0.5)). prior(heading, uniform(-0.5, 0.5)).
action(roll(_)). noise(roll(Real), Real, normal(1, 0.3)).
ssa(x, roll(Real), x + Real * cos(heading)). ssa(y, roll(Real), y + Real * sin(heading)).
fluent(broken). initially(broken, false). ssa(broken, roll(Real), broken or Real > 2.8).
action(check(_)). reading(check(Z), Z, bernoulli(if(broken, 0.99, 0.01))).
fluent(mark). initially(mark, 0). action(note). ssa(mark, note, x).
action(shift(_)). ssa(x, shift(D), x + D).
"""


@pytest.mark.parametrize("checks", [4, 5, 8])
def test_a_switch_in_a_far_tail_gets_its_weight(checks):
    rare = 1 - stats.norm.cdf(6) ** 2
    odds = rare / (1 - rare) * 99**checks
    history = ["roll(_)"] * 2 + ["check(true)"] * checks
    belief = sitcalc.loads(ROVER).bel("broken and x ** 2 + y ** 2 < 10000", history)
    assert abs(belief - odds / (1 + odds)) <= belief.error < 0.04


@pytest.mark.parametrize(
    "tie",
    [
        "floor(x - mark) = 1",
        "ceiling(x - mark) = 1",
        "(x - mark) mod 1 < 0.5",
        "2 * (x - mark) >= 2",
    ],
)
def test_a_tie_between_two_reals_is_not_left_to_rounding(tie):
    history = ["roll(_)", "roll(_)", "note", "shift(0.3)", "shift(0.7)"]
    assert sitcalc.loads(ROVER).bel(
        f"{tie} and y > -100", history, method="sampling"
    ) == pytest.approx(1)


@pytest.mark.parametrize(
    ("law", "condition", "chance"),
    [
        ("poisson(100)", "n = 170", stats.poisson.pmf(170, 100)),
        ("discrete_uniform(0, 99999999)", "n = 12345678", 1e-8),
        ("exponential(1)", "n > 20", math.exp(-20)),
        ("normal(0, 1)", "n * n > 36", 2 * stats.norm.sf(6)),
    ],
)
def test_a_rare_value_that_the_readings_demand_is_searched_for(law, condition, chance):
    text = f"""{ROVER} fluent(n). prior(n, {law}). action(test(_)).
        reading(test(Z), Z, bernoulli(if({condition} and hypot(x, y) < 100, 0.99, 0.01)))."""
    odds = chance / (1 - chance) * 99**10
    belief = sitcalc.loads(text).bel(condition, ["roll(_)"] + ["test(true)"] * 10, samples=100_000)
    assert abs(belief - odds / (1 + odds)) <= belief.error < 0.2


def test_rare_worlds_that_are_not_found_go_into_the_error():
    text = """fluent(a(I)) :- between(1, 4, I). prior(a(_), normal(0, 1)). action(test(_)).
        define(near, sum(I, between(1, 4), a(I) ** 2) < 0.0001).
        reading(test(Z), Z, bernoulli(if(near, 0.99, 0.01)))."""
    odds = stats.chi2.cdf(1e-4, 4) * 99**10
    with pytest.warns(PoorEstimate):
        belief = sitcalc.loads(text).bel("near", ["test(true)"] * 10)
    assert abs(belief - odds / (1 + odds)) <= belief.error


def test_a_value_that_only_some_modes_can_draw_costs_the_others_nothing():
    text = "fluent(on). fluent(c). prior(on, bernoulli(0.3))."
    model = sitcalc.loads(text + " prior(c, discrete_uniform(0, if(on, 1, 2))).")
    belief = model.bel("c = 0", method="sampling")
    assert abs(belief - (0.3 / 2 + 0.7 / 3)) <= belief.error < 0.02


def test_a_precondition_that_intervals_refute_is_impossible():
    tracker = sitcalc.loads(ROVER + "action(never). poss(never, x * x + y * y < 0).").track()
    with pytest.raises(sitcalc.UndefinedBelief):
        tracker.do("roll(_)").do("roll(_)").do("never")


STATIC = """
fluent(a(I)) :- between(1, 12, I). prior(a(_), uniform(0, 1)). action(see(_)).
reading(see(Z), Z, uniform(0, 2 * product(I, between(1, 12), a(I)) + 0.000000001)).
"""


def test_what_the_samples_cannot_vouch_for_is_answered_and_says_so():
    model = sitcalc.loads(STATIC)
    with pytest.warns(PoorEstimate, match="may be off") as caught:
        belief = model.bel("a(1) > 0.9", ["see(0.3)"])
    assert len(caught) == 1 and belief.error > 0.05 and "±" in repr(belief)
    with pytest.raises(sitcalc.LimitExceeded, match="tolerance"):
        model.bel("a(1) > 0.9", ["see(0.3)"], tolerance=1e-4)


def test_a_tracker_warns_only_once():
    tracker = sitcalc.loads(STATIC).track().do("see(0.3)")
    with pytest.warns(PoorEstimate) as caught:
        tracker.bel("a(1) > 0.9")
        tracker.bel("a(2) > 0.9")
    assert len(caught) == 1


@pytest.mark.filterwarnings("ignore::sitcalc.PoorEstimate")
def test_the_error_falls_with_the_samples_that_are_asked_for():
    text, history, filtered, *_ = nonlinear.case("saturating", 0)
    formula, truth = nonlinear.question(filtered[-1], 0)
    few, many = (sitcalc.loads(text).bel(formula, history, samples=n) for n in (4000, 64000))
    assert 2.5 < few.error / many.error < 6
    assert np.all(abs(np.array([few, many]) - truth) <= [few.error, many.error])


@pytest.mark.filterwarnings("ignore::sitcalc.PoorEstimate")
def test_samples_without_a_guide_learn_where_the_later_readings_lead(monkeypatch):
    walk = sitcalc.loads("""
        fluent(x). prior(x, normal(0, 1)).
        action(drift). ssa(x, drift, normal(x, 0.3)).
        action(look(_)). reading(look(Z), Z, normal(x, 1)).
    """)
    readings, mean, variance, log_evidence = [0] * 4 + [0.5 * k for k in range(12)], 0, 1, 0
    for z in readings:
        variance += 0.09
        log_evidence += stats.norm.logpdf(z, mean, math.sqrt(variance + 1))
        mean, variance = (mean + variance * z) / (variance + 1), variance / (variance + 1)
    history = [action for z in readings for action in ("drift", ("look", z))]
    monkeypatch.setattr(trials, "guide_of", lambda *_: None)
    ahead = walk.log_evidence(history, method="sampling", samples=4000)
    monkeypatch.setattr(trials, "_ROUNDS", 0)
    plain = walk.log_evidence(history, method="sampling", samples=4000)
    assert abs(ahead - log_evidence) <= ahead.error < 0.8 < plain.error


def test_samples_that_all_miss_the_places_of_an_earlier_run_go_by_their_weights():
    population = Population.of(64).holding({"x": np.linspace(-1, 1, 64)})
    places = layout(population)
    twist = Twist(places.frame, places.keys[-1:] + 1, np.array([-np.inf, 0.0]))
    assert np.ptp(twist.of(population, places)) == 0


def test_a_rounded_noise_has_no_slope_and_the_samples_overrule_the_gaussian():
    walk = sitcalc.loads("""
        fluent(n). prior(n, poisson(3)).
        action(go(_)). noise(go(Y), Y, normal(1, 2.5)). ssa(n, go(Y), n + round(Y)).
        action(see(_)). reading(see(Z), Z, normal(n, 1)).
    """)
    values = np.arange(-30, 40)
    gaps, weights = values[:, None] - values, stats.poisson.pmf(values, 3)
    moves = stats.norm.cdf(gaps + 0.5, 1, 2.5) - stats.norm.cdf(gaps - 0.5, 1, 2.5)
    for _ in range(4):
        weights = moves @ weights * stats.norm.pdf(4.2, values)
    belief = walk.bel("n = 4", ["go(_)", "see(4.2)"] * 4)
    assert abs(belief - weights[34] / weights.sum()) <= belief.error < 0.03


def test_a_sampled_density_has_nothing_between_two_far_peaks():
    peaks = sitcalc.loads("fluent(x). prior(x, mixture([0.5::normal(-9, 1), 0.5::normal(9, 1)])).")
    found = peaks.posterior("x", method="sampling").pdf([0, 3, 9])
    assert found == pytest.approx([0, 0, stats.norm.pdf(0) / 2], abs=1e-4, rel=0.05)
