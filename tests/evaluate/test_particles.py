"""What the block of samples answers exactly, what it solves for, and what it refuses."""

import math

import numpy as np
import pytest
from scipy import integrate, stats
from support import cases, only, theory

import sitcalc
from sitcalc import LimitExceeded, PoorEstimate, TheoryError, UndefinedBelief
from sitcalc.evaluate.particles import budget

ROVER = next(case for case in cases("general") if case["theory"] == "rover.pl")
WALK = """
fluent(x). prior(x, normal(0, 1)). action(move(_)). action(look(_)). action(see(_)).
noise(move(Y), Y, normal(0, 1)). ssa(x, move(Y), x / 2 + Y).
reading(look(Z), Z, normal(x, 1)). reading(see(Z), Z, x).
"""


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    monkeypatch.setattr(budget, "USUAL_WORK", 5_000_000)
    monkeypatch.setattr(budget, "MOST_WORK", 200_000_000)
    with only("Particles"):
        yield


def check(text, formula, history, truth, **options):
    model = theory(text) if text.isidentifier() else sitcalc.loads(text)
    belief = model.bel(formula, history, **options)
    assert belief.method == "sampling"
    assert abs(belief - truth) <= belief.error < 0.05
    return belief


@pytest.mark.parametrize(
    "case", [c for c in cases("paper", "general") if "belief" in c and len(c["history"]) < 50]
)
def test_known_answers(case):
    model = theory(case["theory"]).bind(**case.get("values", {}))
    belief = model.bel(case["formula"], case["history"], tolerance=0.1)
    assert abs(belief - case["belief"]) <= belief.error + case["tolerance"]


def test_the_default_aim_is_reached_if_the_budget_allows(monkeypatch):
    readings = [0.3, -0.4, 1.2, 0.1]
    history = [action for z in readings for action in ("move(_)", f"look({z})")]
    assert check(WALK, "x > 0", history, filtered(readings).sf(0)).error > 2e-3
    monkeypatch.undo()
    assert check(WALK, "x > 0", history, filtered(readings).sf(0)).error <= 2e-3


def test_a_tolerance_is_reached_or_refused(monkeypatch):
    monkeypatch.setattr(budget, "MOST_WORK", 2_000_000_000)
    assert check("wall", "h < 7", [], 0.5, tolerance=1e-3).error <= 1e-3
    with pytest.raises(LimitExceeded, match="cannot reach the tolerance 1e-06"):
        theory("wall").bel("h < 7", tolerance=1e-6)


def test_a_seed_gives_one_answer():
    rover = theory("rover")
    one, again, other = (rover.bel("y > 2", ROVER["history"], seed=seed) for seed in (1, 1, 2))
    assert one == again != other


def test_a_formula_that_no_sample_satisfies_has_an_error():
    belief = check(WALK, "1 < x < 1.000000001", [], 1e-9 * stats.norm.pdf(1))
    assert belief == 0


def test_a_far_tail_is_sampled():
    belief = check(WALK, "x > 6", [], stats.norm.sf(6))
    assert belief == pytest.approx(stats.norm.sf(6), rel=0.5)


def test_a_condition_is_applied_however_rare():
    check(WALK, "x > 2", [], stats.norm.sf(2) / stats.norm.sf(1), given="x > 1")
    with pytest.warns(PoorEstimate):
        belief = sitcalc.loads(WALK).bel("x > 200.01", given="x > 200")
    assert belief == pytest.approx(np.exp(stats.norm.logsf(200.01) - stats.norm.logsf(200)))


def test_an_atom_stays_exact_through_decimal_moves():
    history = ["fwd(4)", "fwd(-0.1)", "fwd(-0.2)"]
    check("wall", "h = 0.3", history, 0.2)
    assert theory("wall").posterior("h", history).atoms == pytest.approx({0.3: 0.2}, abs=0.02)


def test_noise_times_an_exact_zero_moves_nothing():
    text = """
    fluent(x). fluent(angle). initially(x, 0.1). prior(angle, categorical([1::0, 3::pi / 2])).
    action(roll(_)). noise(roll(Y), Y, normal(1, 1)). ssa(x, roll(Y), x + Y * cos(angle) + 0.2).
    """
    check(text, "x = 0.3", ["roll(_)"], 0.75)


def test_two_reals_from_one_draw_can_tie():
    history = ["fwd(-0.1)", "fwd(-0.2)"]
    check("wall", "h - after(0, h) = 0.3", history, 1)
    check("wall", "h > after(0, h) + 0.3", history, 0)


def test_integers_do_not_overflow():
    text = "fluent(n). prior(n, discrete_uniform(2, 3)). action(square). ssa(n, square, n * n)."
    check(text, f"n = {3**128}", ["square"] * 7, 0.5)


def test_a_fault_counts_only_where_its_value_is_needed():
    text = """
    fluent(v). fluent(n). prior(n, discrete_uniform(0, 1)). action(bad). ssa(n, bad, 1 / n).
    prior(v, mixture([1::none, 1::uniform(0, 2)])).
    """
    check(text, "v \\= none and v > 1", [], 0.25)
    check(text, "if(n = 0, 0, if(v = none, 3, v) / n) > 1", [], 0.375)
    with pytest.raises(TheoryError, match="division by zero"):
        sitcalc.loads(text).bel("n = 1", ["bad"])


def test_a_rare_branch_is_there_when_the_evidence_calls_for_it():
    text = """
    fluent(ill). prior(ill, bernoulli(0.000000001)). action(probe(_)).
    reading(probe(Z), Z, bernoulli(if(ill, 1, 0.000000003))).
    """
    belief = sitcalc.loads(text).bel("ill", ["probe(true)"])
    assert abs(belief - 0.25) <= belief.error < 0.25


def test_a_chance_that_cancels_is_never_taken():
    text = """
    fluent(p). fluent(v). prior(p, categorical([1::0.7, 1::0.6])).
    prior(v, categorical([p::1, 0.3::2, (1 - p - 0.3)::0])).
    """
    assert check(text, "v = 0 and p = 0.7", [], 0) == 0


def test_evidence_that_is_undone_loses_no_world():
    case = next(case for case in cases("general") if len(case["history"]) == 800)
    check("coin", case["formula"], case["history"], 0.5)


def test_hundreds_of_priors_are_drawn_as_the_evidence_needs_them(monkeypatch):
    monkeypatch.setattr(budget, "MOST_WORK", 2_000_000_000)
    history, lit = [], 0.5
    for lamp in range(1, 121):
        seen = lamp % 3 == 0
        history.append(("peek", lamp, seen))
        lit = 0.8 * lit + 0.3 * (1 - lit) if lamp > 1 else lit
        on, off = (0.9, 0.2) if seen else (0.1, 0.8)
        lit = lit * on / (lit * on + (1 - lit) * off)
    check("lamps", "lit(120)", history, lit)


def test_an_exact_reading_solves_for_the_noise_of_its_own_step():
    text = WALK + "action(peek(_, _)). noise(peek(_, Y), Y, normal(0, 1))."
    text += " reading(peek(Z, Y), Z, x + Y)."
    check(text, "x > 0", ["peek(1, _)"], stats.norm.sf(0, 0.5, math.sqrt(0.5)))


def test_an_exact_reading_solves_for_the_noise_of_an_earlier_step():
    history = ["move(_)", "see(2.5)"]
    check(WALK, "after(0, x) > 0", history, stats.norm.sf(0, 1, math.sqrt(0.8)))
    check(WALK, "x = 2.5", [*history, "see(2.5)"], 1)
    evidence = sitcalc.loads(WALK).log_evidence(history)
    assert evidence == pytest.approx(stats.norm.logpdf(2.5, 0, math.sqrt(1.25)), abs=0.03)


def test_an_exact_reading_weighs_by_the_slope_and_respects_a_clamp():
    text = """
    fluent(k). fluent(u). prior(k, categorical([1::1, 1::3])). prior(u, uniform(-1, 1)).
    action(see(_)). reading(see(Z), Z, max(0, k * u)).
    """
    check(text, "k = 1", ["see(0.5)"], 0.75)
    check(text, "k = 1", ["see(2)"], 0)
    check(text, "k = 1", ["see(0)"], 0.5)


def test_an_exact_reading_may_be_one_branch_of_a_mixture():
    text = WALK + "action(glance(_)). reading(glance(Z), Z, mixture([1::x, 1::uniform(-5, 5)]))."
    check(text, "x = 1", ["glance(1)"], stats.norm.pdf(1) / (stats.norm.pdf(1) + 0.1))


def test_an_exact_reading_of_what_may_be_a_symbol():
    text = """
    fluent(c). fluent(v). prior(c, bernoulli(0.5)). action(see(_)). reading(see(Z), Z, v).
    prior(v, mixture([if(c, 1, 3)::none, 1::uniform(0, if(c, 2, 4))])).
    """
    check(text, "c and v = 1.5", ["see(1.5)"], 0.8)
    check(text, "c", ["see(none)"], 0.4)


def test_two_exact_readings_solve_for_two_draws():
    text = (
        WALK
        + """
    fluent(y). fluent(sum_of). prior(y, exponential(1)). initially(sum_of, 0).
    ssa(y, move(_), 2 * y). action(add). ssa(sum_of, add, x + y).
    action(spot(_)). reading(spot(Z), Z, y).
    """
    )
    history = ["move(_)", "add", "see(2.5)", "spot(1)"]
    truth = stats.norm.sf(0, 1, math.sqrt(0.8))
    check(text, "abs(sum_of - 3.5) < 0.000001 and after(0, x) > 0", history, truth)


@pytest.mark.parametrize(("read", "z"), [("(x - 1) ** 2", 4), ("abs(x - 1)", 2)])
def test_an_exact_reading_with_two_roots(read, z):
    text = WALK + f"action(glance(_)). reading(glance(Z), Z, {read})."
    left, right = stats.norm.pdf([-1, 3], 0, math.sqrt(1.25))
    check(text, "x > 0", ["move(_)", f"glance({z})"], right / (left + right))


def test_an_exact_reading_that_cannot_be_solved_is_refused():
    text = WALK + "action(glance(_)). reading(glance(Z), Z, x + sin(x))."
    with pytest.raises(LimitExceeded, match=r"action 2: .* is read exactly"):
        sitcalc.loads(text).bel("x > 0", ["move(_)", "glance(1)"])


def test_mass_outweighs_density_at_the_end_of_the_history():
    text = """
    fluent(c). prior(c, bernoulli(0.5)). action(a(_)). action(b(_)). action(shake).
    fluent(n). initially(n, 0). ssa(n, shake, normal(n, 1)).
    reading(a(Z), Z, if(c, 0, uniform(-1, 1))). reading(b(Z), Z, if(c, uniform(-3, 3), 0)).
    """
    check(text, "c", ["a(0)"], 1)
    check(text, "c and (n > 0 or c)", ["a(0)", "shake", "b(0)"], 0.25)


def test_a_reading_with_mass_in_a_far_tail_takes_all_the_belief():
    text = WALK + "action(glance(_)). reading(glance(Z), Z, if(x > 7, 1, normal(x, 1)))."
    check(text, "x > 7", ["glance(1)"], 1)


def test_a_sharp_part_of_a_mixture_is_found():
    sensor = "mixture([9::normal(x, 1.0e-9), 1::uniform(-9, 9)])"
    sharp, broad = 0.9 * stats.norm.pdf(1), 0.1 / 18
    text = WALK + f"action(glance(_)). reading(glance(Z), Z, {sensor})."
    check(text, "x > 0", ["glance(1)"], (sharp + broad / 2) / (sharp + broad))


def filtered(readings, noise=1.0):
    """The Kalman filter of WALK, for a move before each reading."""
    mean, variance = 0.0, 1.0
    for z in readings:
        mean, variance = mean / 2, variance / 4 + 1
        gain = variance / (variance + noise**2)
        mean, variance = mean + gain * (z - mean), variance * (1 - gain)
    return stats.norm(mean, math.sqrt(variance))


def test_an_outlier_is_weighed():
    history = ["move(_)", "look(0)", "move(_)", "look(40)", "move(_)", "look(0)"]
    check(WALK, "x > 5", history, filtered([0, 40, 0]).sf(5))


def test_a_precondition_in_a_far_tail_is_met_and_an_impossible_one_is_not():
    text = WALK + "action(jump). poss(jump, x > 8). action(fly(_)). poss(fly(N), N < 3)."
    moved = stats.norm(0, math.sqrt(1.25))
    check(text, "x > 8.1", ["move(_)", "jump"], moved.sf(8.1) / moved.sf(8))
    with pytest.raises(UndefinedBelief):
        sitcalc.loads(text).bel("x > 0", ["move(_)", "fly(4)"])


def test_a_fixed_bias_keeps_its_ancestors_through_a_long_history():
    text = WALK + "fluent(b). prior(b, normal(0, 3))."
    text += " action(read(_)). reading(read(Z), Z, normal(x + b, 0.2))."
    readings = np.random.default_rng(0).normal(1, 1.1, 1000).round(2)
    history = [action for z in readings for action in (("move", None), ("read", z))]
    mean, covariance = np.zeros(2), np.diag([1.0, 9.0])
    for z in readings:
        mean, covariance = mean * [0.5, 1], covariance * [[0.25, 0.5], [0.5, 1]] + np.diag([1, 0])
        gain = covariance.sum(1) / (covariance.sum() + 0.04)
        mean, covariance = (
            mean + gain * (z - mean.sum()),
            covariance - np.outer(gain, covariance.sum(0)),
        )
    belief = sitcalc.loads(text).bel("b > 1", history, samples=4000)
    assert abs(belief - stats.norm.sf(1, mean[1], covariance[1, 1] ** 0.5)) <= belief.error < 0.05


def test_a_weight_over_all_reals_is_found_however_far_and_narrow():
    text = "fluent(x, real). weight(pdf(normal(-5000, 0.01), x) + 3 * pdf(laplace(7, 2), x))."
    check(text, "x < -100", [], 0.25)


def test_a_weight_over_all_integers():
    check("fluent(n, integer). weight(0.5 ** abs(n - 3)).", "n = 3", [], 1 / 3)


def test_a_weight_over_the_plane():
    text = "fluent(x, real). fluent(y, real). weight(exp(-(x ** 4) - (y - x) ** 2))."
    inside, whole = (integrate.quad(lambda x: math.exp(-(x**4)), a, 9)[0] for a in (0.5, -9))
    check(text, "x > 0.5", [], inside / whole)


@pytest.mark.parametrize("weight", ["if(x > 0, 1, 0)", "1 / (1 + abs(x))", "exp(-abs(x)) / abs(x)"])
def test_a_weight_without_a_finite_total_is_refused(weight):
    with pytest.raises(LimitExceeded, match="may be infinite"):
        sitcalc.loads(f"fluent(x, real). weight({weight}).").bel("x > 1")


def test_a_posterior_has_a_monotone_cdf_and_a_density_without_its_atoms():
    posterior = theory("slide").posterior("h", ["slide(4, 4)"])
    cdf = posterior.cdf(np.linspace(-1, 9, 201))
    assert np.all(np.diff(cdf) >= 0)
    assert cdf[[0, 20, 100, 200]] == pytest.approx([0, 0.2, 0.6, 1], abs=0.01)
    assert posterior.pdf([-1, 0.01, 4, 8.5]) == pytest.approx([0, 0.1, 0.1, 0], abs=0.02)
    assert posterior.quantile([0.1, 0.7]) == pytest.approx([0, 5], abs=0.1)
    assert posterior.mean == pytest.approx(3.2, abs=0.05)
    assert (posterior.sample(4000) == 0).mean() == pytest.approx(0.2, abs=0.03)


def test_a_tracker_follows_the_kalman_filter_through_an_outlier():
    tracker = sitcalc.loads(WALK).track(method="sampling")
    assert tracker.bel("x > 0") == pytest.approx(0.5, abs=0.02)
    readings = np.random.default_rng(0).normal(0, 1.5, 30).round(2)
    readings[12] = 90
    for done, z in enumerate(readings, 1):
        belief = tracker.do("move(_)").do(("look", z)).bel("x > 0")
        assert abs(belief - filtered(readings[:done]).sf(0)) <= belief.error < 0.05
    tracker.do("move(_)")
    tracker.do("see(0.3)")
    assert tracker.posterior("x").atoms == pytest.approx({0.3: 1})
