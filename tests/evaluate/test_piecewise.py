import math

import numpy as np
import pytest
from scipy import special, stats
from support import cases, only, theory

import sitcalc

normal = stats.norm.cdf


@pytest.fixture(autouse=True)
def piecewise_alone():
    with only("Piecewise"):
        yield


def robot(prior="uniform(0, 10)", sensor="normal(x, 1)", more=""):
    return sitcalc.loads(f"""
        fluent(x).  prior(x, {prior}).
        action(fwd(_)).  ssa(x, fwd(Z), max(0, x - Z)).
        action(see(_)).  reading(see(Z), Z, {sensor}).
        {more}
    """)


def weighed(weight):
    return sitcalc.loads(f"fluent(x, real).  weight({weight}).")


def assert_close(belief, expected):
    """Within its own error, which is small; and a tiny value has its leading digits."""
    assert abs(belief - expected) <= belief.error + 2e-13 * expected
    assert belief.error <= 1e-9
    assert belief == pytest.approx(expected, rel=1e-8, abs=0)


ONE_DRAW = {"wall.pl", "wall_literal.pl", "conjugate.pl", "saturate.pl", "grades.pl"}


@pytest.mark.parametrize(
    "case", [c for c in cases("paper", "general") if c["theory"] in ONE_DRAW and "belief" in c]
)
def test_known_answers(case):
    belief = theory(case["theory"]).bel(case["formula"], case["history"])
    assert abs(belief - case["belief"]) <= case["tolerance"]


@pytest.mark.parametrize(
    ("prior", "formula", "expected"),
    [
        ("beta(0.5, 0.5)", "x < 0.3", stats.beta(0.5, 0.5).cdf(0.3)),
        ("beta(0.005, 0.002)", "x > 0.999999999999", stats.beta(0.002, 0.005).cdf(1e-12)),
        ("beta(2000, 5000)", "x < 0.29", stats.beta(2000, 5000).cdf(0.29)),
        ("gamma(0.3, 1)", "x < 2", stats.gamma(0.3).cdf(2)),
        ("gamma(0.3, 1)", "x > 200", stats.gamma(0.3).sf(200)),
        ("gamma(3, 0.00000001)", "x > 0.00000002", stats.gamma(3).sf(2)),
        ("gamma(3, 1)", "2 < x < 2.00000000000000000001", stats.gamma(3).pdf(2) * 1e-20),
        ("exponential(2)", "x > 200", math.exp(-400)),
        ("laplace(2, 3)", "x > 1", stats.laplace(2, 3).sf(1)),
        ("normal(1000000, 0.001)", "x > 1000000.03", normal(-30)),
        ("truncated(normal(0, 1), 40, inf)", "x > 40.1", stats.truncnorm(40, np.inf).sf(40.1)),
        ("mixture([1::normal(0, 1), 1::normal(500, 0.1), 2::3])", "x > 2", 0.75 + normal(-2) / 4),
        ("normal(0, 3)", "round(x) = 2", normal(2.5 / 3) - normal(0.5)),
        ("normal(0, 3)", "x mod 2 < 0.5", 0.25),
        ("exponential(1)", "sin(x) > 0", 1 / (1 + math.exp(-math.pi))),
    ],
)
def test_priors(prior, formula, expected):
    assert_close(robot(prior).bel(formula), expected)


@pytest.mark.parametrize(
    ("weight", "formula", "expected"),
    [
        ("1 / (1 + x**2)", "x > 3e12", stats.cauchy.sf(3e12)),
        ("1 / (1 + abs(x))**1.05", "x > 3", 0.5 * 4**-0.05),
        ("exp(-(x**4))", "x > 1", special.gammaincc(0.25, 1) / 2),
        ("max(0, 1 - abs(x))", "x > 0.5", 0.125),
        ("exp(-x * x) + 1e5 * exp(-1e10 * (x - 3.3)**2)", "x > 3", (1 + normal(-(18**0.5))) / 2),
    ],
)
def test_weights_on_all_reals(weight, formula, expected):
    assert_close(weighed(weight).bel(formula), expected)


@pytest.mark.parametrize(
    "weight", ["1 / (1 + abs(x))", "if(x > 0, 1, 0)", "if(abs(x) < 1, 1 / abs(x), 0)", "exp(x * x)"]
)
def test_a_weight_that_cannot_be_normalised_is_detected(weight):
    with pytest.raises(sitcalc.UndefinedBelief, match="normalised"):
        weighed(weight).bel("x > 3")


def test_the_action_that_makes_the_weight_infinite_is_named():
    spiky = robot(more="action(spike).  likelihood(spike, x ** -0.4).")
    with pytest.raises(sitcalc.UndefinedBelief, match="infinite") as caught:
        spiky.bel("x < 1", ["spike", "see(1)", "spike", "spike", "see(2)"])
    assert caught.value.index == 3


@pytest.mark.parametrize(
    ("prior", "sensor", "readings", "formula", "expected"),
    [
        ("beta(2, 3)", "binomial(10, x)", [7, 0], "x < 0.5", stats.beta(9, 16).cdf(0.5)),
        ("gamma(2, 3)", "poisson(x)", [7, 0], "x < 4", stats.gamma(9, scale=3 / 7).cdf(4)),
        (
            "beta(1, 1)",
            "bernoulli(x)",
            ["true", "false"] * 290,
            "x < 0.49",
            special.betainc(291, 291, 0.49),
        ),
        ("uniform(-9, 10)", "normal(x * x, 0.001)", [4], "x < 0", 0.5),
        ("uniform(-4, 7)", "normal(sin(x), 0.0001)", [0], "x < -1", 0.25),
        (
            "uniform(0, 1000)",
            "mixture([1::normal(x, 0.0001), 1::uniform(0, 1000)])",
            [123.4],
            "x < 500",
            0.75,
        ),
        ("normal(0, 1)", "normal(x, 1)", [250 * 2], "x < 249", normal(-(2**0.5))),
        ("uniform(0, 10)", "uniform(x - 1, x + 1)", [3, 3.5], "x < 3", 1 / 3),
    ],
)
def test_sensors(prior, sensor, readings, formula, expected):
    assert_close(robot(prior, sensor).bel(formula, [("see", z) for z in readings]), expected)


def test_a_world_that_was_all_but_ruled_out_comes_back():
    history = ["fwd(5)"] + ["see(40)"] * 400 + ["see(-40)"] * 400
    rest = math.sqrt(math.pi / 1600)
    assert_close(robot().bel("x = 0", history), 5 / (5 + rest))


def test_a_wild_reading_costs_no_accuracy():
    belief = robot().bel("x < 6.99999", ["fwd(3)", "see(100000)"])
    assert_close(belief, math.exp(-1e-5 * (100000 - 7) - 5e-11) * (1 - 1e-10))


def test_a_clamped_atom_is_exact():
    history = ["fwd(4)", "fwd(-0.9)", "fwd(0.3)", "fwd(0.3)", "fwd(0.3)"]
    assert_close(robot().bel("x = 0", history), 0.4)


def test_supports_that_only_touch_leave_no_world():
    with pytest.raises(sitcalc.UndefinedBelief) as caught:
        robot(sensor="uniform(x - 0.1, x + 0.1)").bel("x < 3", ["see(0.1)", "see(0.3)", "see(0.2)"])
    assert caught.value.index == 1


def test_a_fault_counts_only_where_it_has_weight():
    more = "action(flip).  ssa(x, flip, 1 / (x - 1)).  action(root).  ssa(x, root, sqrt(x))."
    assert_close(robot(more=more).bel("x < 0", ["flip"]), 0.1)
    with pytest.raises(sitcalc.TheoryError, match="square root.*action 2"):
        robot(more=more).bel("x < 1", ["flip", "root"])
    with pytest.raises(sitcalc.TheoryError, match="division by zero"):
        robot(more=more).bel("x < 1", ["fwd(1)", "fwd(-1)", "flip"])


@pytest.mark.parametrize(
    ("sensor", "readings", "formula", "expected"),
    [
        ("max(x, -2 * x)", [1], "x < 0", 1 / 3),
        ("max(x, 0)", [0], "x < -0.5", 0.5),
        ("x * x", [0.25, 0.25], "x = 0.5", 0.5),
        ("x ** 3 + x", [0.625], "x = 0.5", 1),
        ("x", [2], "x = 2", 1),
        ("if(x >= 1, x + 4, 5 * x)", [5], "x = 1", 1),
        ("mixture([1::x, 1::uniform(0, 2)])", [1], "x = 1", 0.4),
    ],
)
def test_exact_readings(sensor, readings, formula, expected):
    history = [("see", z) for z in readings]
    assert_close(robot("uniform(-1, 2)", sensor).bel(formula, history), expected)


def test_worlds_that_exact_readings_bring_together_add_up():
    more = "action(step).  ssa(x, step, categorical([0.2::x + 1, 0.8::x]))."
    seen = robot("laplace(2.25, 1)", "mixture([0.2::x, 1::uniform(0, 5)])", more)
    prior = stats.laplace(2.25, 1)
    below = 0.2 * prior.cdf(0.5) + 0.8 * prior.cdf(1.5)
    whole = 1 + prior.pdf(2) + 0.2 * prior.pdf(1.25) + 0.8 * prior.pdf(2.25)
    assert_close(seen.bel("x =< 1.5", ["see(2)", "step", "see(2.25)"]), below / whole)


@pytest.mark.parametrize("expression", ["tan(x)", "1 / (x * x - 10)**2"])
def test_a_mean_across_a_curved_pole_is_refused(expression):
    with pytest.raises(sitcalc.SitcalcError, match="mean"):
        float(robot().posterior(expression).mean)


def test_a_tiny_irrational_break_is_kept():
    assert_close(robot().bel("x < exp(-200)"), math.exp(-200) / 10)


def test_a_comparison_that_has_lost_all_its_digits_is_refused():
    easing = robot("uniform(0, 1)", more="action(ease).  ssa(x, ease, 0.9 * x + 0.5).")
    assert easing.bel("x < 5", ["ease"] * 1000) == 1
    with pytest.raises(sitcalc.LimitExceeded, match="digits"):
        easing.bel("x < 5", ["ease"] * 3000)


def test_the_evidence_of_an_exact_reading_is_its_density():
    evidence = robot("exponential(2)", "exp(x)").log_evidence(["see(3)"])
    assert evidence == pytest.approx(math.log(2 / 27), abs=1e-12)


def test_mass_outweighs_density_only_while_it_lasts():
    rests = robot(sensor="normal(x, 0.1 * x)")
    assert rests.bel("x = 0", ["fwd(2)", "see(0)"]) == 1
    picky = robot(sensor="if(x > 9, 5, normal(x, 1))", more="action(near).  poss(near, x < 5).")
    assert picky.bel("x > 9", ["see(5)"]) == 1
    assert_close(
        picky.bel("x < 4", ["see(5)", "near"]), 1 - (0.5 - normal(-1)) / (0.5 - normal(-5))
    )


@pytest.mark.parametrize(
    ("prior", "count", "expected"),
    [
        ("uniform(0, 1)", "binomial(6, x)", 1 / 7),
        ("gamma(2, 1)", "poisson(x)", 3 / 16),
        ("uniform(0, 4)", "discrete_uniform(0, floor(x))", (1 / 3 + 1 / 4) / 4),
    ],
)
def test_a_discrete_draw_may_depend_on_the_real_one(prior, count, expected):
    assert_close(robot(prior, more=f"fluent(n).  prior(n, {count}).").bel("n = 2"), expected)


def test_a_count_may_come_before_the_real_draw():
    stepped = sitcalc.loads(
        "fluent(n).  prior(n, poisson(2)).  fluent(x).  prior(x, uniform(n, n + 1))."
    )
    assert_close(stepped.bel("x < 1.5"), 2 * math.exp(-2))


def test_a_logistic_sensor_overflows_only_where_there_is_no_weight():
    logistic = robot("normal(0, 3)", "bernoulli(exp(x) / (1 + exp(x)))")
    assert_close(logistic.bel("x < 0", ["see(true)", "see(false)"]), 0.5)


def test_a_real_value_is_no_formula():
    with pytest.raises(sitcalc.QueryError, match="real number is used as a formula"):
        robot().bel("x")


def test_values_that_are_not_affine():
    logistic = robot("beta(0.5, 0.5)", more="action(tick).  ssa(x, tick, 4 * x * (1 - x)).")
    assert_close(logistic.bel("x < 0.25", ["tick"] * 4), 1 / 3)


def test_given():
    assert_close(
        robot("normal(0, 1)").bel("x > 41", given="x > 40"),
        math.exp(special.log_ndtr(-41) - special.log_ndtr(-40)),
    )
    with pytest.raises(sitcalc.SitcalcError):
        robot().bel("x > 1", given="x = 3")


def test_a_posterior_with_an_atom():
    posterior = robot().posterior("x", ["fwd(4)"])
    assert posterior.atoms == pytest.approx({0: 0.4})
    assert (posterior.mean, posterior.variance) == pytest.approx((1.8, 7.2 - 1.8**2))
    assert posterior.pdf([-1, 3, 7]) == pytest.approx([0, 0.1, 0])
    assert posterior.quantile([0.2, 0.9]) == pytest.approx([0, 5])
    assert np.mean(posterior.sample(4000) == 0) == pytest.approx(0.4, abs=0.03)


@pytest.mark.parametrize(
    ("prior", "expression", "law"),
    [
        ("normal(0, 1)", "x * x", stats.chi2(1)),
        ("normal(0, 2)", "exp(x)", stats.lognorm(2)),
        ("beta(0.5, 0.3)", "x", stats.beta(0.5, 0.3)),
        ("laplace(-7, 2)", "x", stats.laplace(-7, 2)),
    ],
)
def test_a_posterior_with_a_density(prior, expression, law):
    posterior, points = robot(prior).posterior(expression), law.ppf([0.01, 0.4, 0.97])
    assert (posterior.mean, posterior.variance) == pytest.approx(law.stats(), rel=1e-9)
    assert posterior.pdf(points) == pytest.approx(law.pdf(points), rel=1e-9)
    assert posterior.quantile(0.4) == pytest.approx(points[1], rel=1e-8)
    assert stats.kstest(posterior.sample(5000), law.cdf).pvalue > 0.001


def test_a_long_history():
    random = np.random.default_rng(0)
    moves = random.uniform(-0.01, 0.01, 10_000).round(3)
    starts = random.normal(50, 1, 10_000).round(3)
    readings = (starts - moves.cumsum()).round(3)
    history = [a for m, z in zip(moves, readings, strict=True) for a in (("fwd", m), ("see", z))]
    belief = robot("uniform(40, 60)").bel("after(0, x) < 50", history)
    assert abs(belief - normal((50 - starts.mean()) * 100)) <= belief.error + 1e-11 < 1e-9


def test_a_second_real_draw_is_refused():
    with pytest.raises(sitcalc.LimitExceeded, match="real draws"):
        theory("slide").bel("h = 0", ["slide(3, _)"])
