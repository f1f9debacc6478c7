"""Exact beliefs, against closed forms that are worked out here."""

import math
import pickle
from fractions import Fraction

import oracle
import pytest
import sympy
from scipy import integrate, stats
from support import cases, theory
from sympy import Rational, erf, exp, sqrt

import sitcalc
from sitcalc.symbolic import unevaluated

SQUARE = "fluent(x). fluent(y). prior(x, uniform(0, 1)). prior(y, uniform(0, 1)). "


def walker(prior, sensor="normal(x, 1)", step="normal(0, 1)"):
    """One fluent `x`, which `see(Z)` reads and `step(_)` moves."""
    return sitcalc.loads(f"""
        fluent(x). prior(x, {prior}).
        action(see(_)). reading(see(Z), Z, {sensor}).
        action(step(_)). noise(step(Y), Y, {step}). ssa(x, step(Y), x + Y).""")


def is_closed(value):
    return not value.has(sympy.Integral, sympy.Sum, sympy.Float)


KNOWN = [case for case in cases("paper", "general") if "belief" in case]


@pytest.mark.parametrize("case", [case for case in KNOWN if case["theory"] != "rover.pl"])
def test_known_answers(case):
    value = theory(case["theory"]).exact(case["formula"], case["history"])
    assert float(value) == pytest.approx(case["belief"], abs=case["tolerance"])
    assert is_closed(value) or case["theory"] in ("slide.pl", "beacon.pl")


@pytest.mark.parametrize("seed", range(12))
def test_real_theories_give_the_simulation_s_value(seed):
    model = oracle.Theory(seed, is_real=True, is_noisy=seed % 2 == 1)
    steps = model.history(model.random.randint(1, 3))
    stages, formula = model.run(steps), model.question()
    length = max(length for length, worlds in enumerate(stages) if worlds)
    found = sitcalc.loads(model.text).exact(formula.text, [step[0] for step in steps[:length]])
    assert Fraction(found.p, found.q) == oracle.expectation(stages[length], formula.value)


@pytest.mark.parametrize(
    ("formula", "area"),
    [
        ("x * x + y * y < 1", sympy.pi / 4),
        ("x * y < 0.5", (1 + sympy.log(2)) / 2),
        ("sqrt(x) < y", Rational(1, 3)),
        ("exp(x) < 2", sympy.log(2)),
        ("log(x) < -1", exp(-1)),
        ("x ** 3 < 0.125", Rational(1, 2)),
        ("1 / (1 + x * x) < 0.8", Rational(1, 2)),
        ("x / (y - 0.5) > 1", Rational(3, 8)),
        ("abs(x - y) < 0.1", Rational(19, 100)),
        ("floor(10 * x) mod 3 = 0", Rational(2, 5)),
        ("max(x, y, 0.3) = 0.3", Rational(9, 100)),
        ("sqrt(x * x) = x", 1),
        ("x = y", 0),
        ("sin(x) = cos(y)", 0),
        ("sin(x) ** 2 + cos(x) ** 2 = 1", 1),
        ("sin(x) ** 2 + cos(x) ** 2 < 1", 0),
        ("sin(2 * x) >= 2 * sin(x) * cos(x)", 1),
        ("log(x * y) = log(x) + log(y)", 1),
        ("sqrt(x * y) = sqrt(x) * sqrt(y) and x < 0.5", Rational(1, 2)),
    ],
)
def test_areas_in_the_unit_square(formula, area):
    assert sitcalc.loads(SQUARE).exact(formula) == area


def test_an_identity_that_holds_on_part_of_the_range_is_refused():
    with pytest.raises(sitcalc.LimitExceeded, match="stretch"):
        walker("uniform(0, 6)").exact("atan2(sin(x), cos(x)) = x")


def test_two_readings_give_the_paper_s_example_in_erf():
    value = theory("wall").exact("4 <= h <= 6", ["sonar(5)", "sonar(5)"])
    assert value == 2 * erf(Rational(1, 2)) / (erf(Rational(3, 2)) + erf(Rational(7, 2)))


def test_hundreds_of_readings_give_one_normal():
    readings = [Rational(60 + k % 21, 10) for k in range(400)]
    value = theory("wall").exact("h =< 7", [("sonar", float(z)) for z in readings])
    assert value.count_ops() < 40
    assert float(value) == pytest.approx(stats.norm(float(sum(readings) / 400), 0.1).cdf(7))


def test_hundreds_of_clamped_moves_stay_flat():
    assert theory("wall").exact("h = 4", ["fwd(4)", "fwd(-4)"] * 300) == Rational(1, 5)


def test_a_noisy_gaussian_chain_has_the_kalman_filter_s_answer():
    mean, variance, history = Rational(0), Rational(4), []
    for z in [1, 3, 2, 5]:
        variance += 1
        gain = variance / (variance + 1)
        mean, variance = mean + gain * (z - mean), variance * (1 - gain)
        history += ["step(_)", f"see({z})"]
    value = walker("normal(0, 2)").exact("x < 4", history)
    assert value == (1 + erf((4 - mean) / sqrt(2 * variance))) / 2


@pytest.mark.parametrize(
    ("model", "formula", "history", "expected"),
    [
        (("exponential(2)", "x", "exponential(2)"), "x > 1", ["step(_)"], 3 * exp(-2)),
        (("gamma(2, 1)", "poisson(x)"), "x > 1", ["see(1)"], 5 * exp(-2)),
        (("beta(2, 1)", "bernoulli(x)"), "x < 0.5", ["see(false)"], Rational(1, 2)),
        (("beta(1, 1)", "binomial(3, x)"), "x < 0.5", ["see(3)"], Rational(1, 16)),
        (("laplace(0, 1)", "laplace(x, 1)"), "x < 0", ["see(2)"], Rational(1, 6)),
        (("poisson(3)",), "x =< 1", [], 4 * exp(-3)),
        (("poisson(4)", "binomial(x, 0.5)"), "x = 3", ["see(1)"], 2 * exp(-2)),
        (("poisson(1)", "x", "poisson(2)"), "x = 2", ["step(_)"], 9 * exp(-3) / 2),
        (("uniform(0, 1)", "x", "uniform(0, 1)"), "x < 1", ["step(_)"] * 3, Rational(1, 24)),
    ],
)
def test_conjugate_families_have_closed_forms(model, formula, history, expected):
    assert walker(*model).exact(formula, history) == expected


@pytest.mark.parametrize(
    ("weight", "expected"),
    [
        ("exp(-abs(x))", 1 - exp(-1) / 2),
        ("1 / (1 + x * x)", Rational(3, 4)),
        ("if(x > 0.5, 1 / x ** 2, 0)", Rational(1, 2)),
    ],
)
def test_weights_over_all_the_reals_are_normalised(weight, expected):
    assert sitcalc.loads(f"fluent(x, real). weight({weight}).").exact("x < 1") == expected


def test_an_exact_reading_weighs_each_solution_by_its_density():
    model = walker("mixture([1::uniform(-4, 0), 1::uniform(0, 2)])", "x * x")
    assert model.exact("x < 0", ["see(1)"]) == Rational(1, 3)
    model = walker("uniform(0, 4)", "if(x < 1, exp(x), x)")
    assert model.exact("x < 1", ["see(2)"]) == Rational(1, 3)
    model = walker("normal(0, 1)", "x")
    assert model.exact("after(0, x) < 0", ["step(_)", "see(1)"]) == (1 - erf(Rational(1, 2))) / 2


def test_a_rounded_reading_of_an_unbounded_value_has_mass():
    value = walker("normal(0, 1)", "round(x)").exact("x < 1", ["see(1)"])
    cdf = stats.norm.cdf
    assert float(value) == pytest.approx((cdf(1) - cdf(0.5)) / (cdf(1.5) - cdf(0.5)))


def test_given_conditions():
    assert sitcalc.loads(SQUARE).exact("x < 0.5", given="x < y") == Rational(3, 4)
    assert theory("wall_discrete").exact("h = 2", given="h =< 5") == Rational(1, 4)


def share(density, low, middle, high):
    below, above = (
        integrate.quad(density, *e, epsabs=0)[0] for e in ((low, middle), (middle, high))
    )
    return below / (below + above)


def test_without_a_closed_form_the_integral_is_right():
    value = walker("uniform(1, 10)", "normal(x, 0.1 * x)").exact("x < 3", ["see(3)"])
    assert value.has(sympy.Integral)
    expected = share(lambda x: stats.norm.pdf(3, x, 0.1 * x), 1, 3, 10)
    assert float(value.evalf()) == pytest.approx(expected, abs=1e-9)
    assert pickle.loads(pickle.dumps(value)) == value


def test_many_readings_of_a_mixture_stay_one_integral():
    model = walker("uniform(0, 10)", "mixture([0.9::normal(x, 1), 0.1::uniform(0, 10)])")
    readings = [2 + k / 10 for k in range(20)]
    value = model.exact("x < 3", [("see", z) for z in readings])
    expected = share(lambda x: math.prod(0.9 * stats.norm.pdf(readings, x) + 0.01), 0, 3, 10)
    assert float(value) == pytest.approx(expected, abs=1e-9)


def test_evalf_finds_both_of_two_narrow_peaks():
    value = walker("uniform(0, 3)", "normal(sin(x), 0.0001)").exact("x < 1.5", ["see(0.95)"])
    assert float(value) == pytest.approx(0.5, abs=1e-8)


@pytest.mark.parametrize("shape", [0.1, 0.5])
def test_evalf_loses_no_weight_at_a_pole(shape):
    value = walker(f"beta(2, {shape})", "normal(sin(x), 1)").exact("x < 0.5", ["see(1)"])

    # In u = (1 - x) ** shape there is no pole.
    def density(u):
        x = 1 - u ** (1 / shape)
        return x * math.exp(-((1 - math.sin(x)) ** 2) / 2)

    expected = 1 - share(density, 0, 0.5**shape, 1)
    assert float(value) == pytest.approx(expected, abs=1e-9)


def test_a_series_without_a_closed_form_is_a_sum():
    value = walker("poisson(3)").exact("x mod 2 = 0")
    assert value.has(sympy.Sum)
    assert float(value) == pytest.approx((1 + math.exp(-6)) / 2, abs=1e-12)


def test_a_region_that_cannot_be_solved_for_stays_in_the_integrand():
    value = sitcalc.loads(SQUARE).exact("sin(3 * x) > 0.5")
    assert float(value) == pytest.approx(2 * math.pi / 9, abs=1e-9)


@pytest.mark.parametrize(
    ("text", "formula", "history", "given"),
    [
        (SQUARE + "action(a). poss(a, x > 2).", "y < 1", ["a"], None),
        (SQUARE + "action(a). action(b). poss(b, sin(x) > 0.9).", "x < 1", ["a", "b"], None),
        (SQUARE + "action(a). ssa(x, a, sqrt(x - y)).", "x < 1", ["a"], None),
        (SQUARE + "action(a). likelihood(a, x - 0.5).", "y < 1", ["a"], None),
        (SQUARE, "log(x - 0.5) < 0", [], None),
        (SQUARE, "x < 0.5", [], "y > 2"),
        ("fluent(x, real). weight(exp(-x)).", "x < 1", [], None),
        ("fluent(x). prior(x, discrete_uniform(0, 2)).", "1 / x < 1", [], None),
    ],
)
def test_it_raises_what_bel_raises(text, formula, history, given):
    model = sitcalc.loads(text)
    with pytest.raises(sitcalc.SitcalcError) as expected:
        model.bel(formula, history, given=given)
    with pytest.raises(type(expected.value)) as raised:
        model.exact(formula, history, given=given)
    assert raised.value.args == expected.value.args


def test_a_fluent_without_a_prior_is_named():
    with pytest.raises(sitcalc.QueryError, match="`h`, with no `prior`"):
        theory("unsure").exact("h = 2")


@pytest.mark.parametrize(
    ("model", "history"),
    [
        (walker("uniform(0, 1)", "normal(sin(x), 1)"), ["step(_)", "see(0.3)"] * 200),
        (sitcalc.loads(SQUARE + "action(a). ssa(x, a, sin(x))."), ["a"] * 500),
        (sitcalc.loads(SQUARE + "action(a). ssa(x, a, x * (1 - x))."), ["a"] * 500),
    ],
)
def test_what_grows_too_large_is_refused(model, history):
    with pytest.raises(sitcalc.LimitExceeded, match="too large"):
        model.exact("x < 0.5", history)


def test_it_obeys_the_timeout():
    with pytest.raises(sitcalc.LimitExceeded, match="timeout"):
        theory("wall").exact("h < 5", ["sonar(5.1)", "sonar(4.9)"] * 50_000, timeout=0.2)


def test_printing_evaluates_no_nested_integral(monkeypatch):
    history = ["slide(3, _)", "sonar(1.2)", "slide(1, _)", "sonar(1)", "slide(1, _)", "sonar(0.5)"]
    hard = theory("slide").exact("h =< 2", history)
    depths = []
    monkeypatch.setattr(unevaluated, "_number", lambda total: depths.append(len(total.limits)))
    assert "Integral" in str(hard) + sympy.latex(hard)
    assert max(depths, default=1) == 1
