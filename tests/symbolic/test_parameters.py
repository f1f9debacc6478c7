"""Formulas in open parameters: section 5 of Belle and Levesque, and agreement with `bel`."""

import random
import runpy
from contextlib import suppress

import pytest
import sympy
from support import ROOT, THEORIES, cases, theory
from sympy import Piecewise, Rational, erf, sqrt

import sitcalc

DECLARED = (
    "parameter(b). parameter(z). parameter(p). parameter(n, positive). parameter(s, positive)."
)
b, z, p, n, s = sympy.symbols("b z p n s")


def opened(text):
    return sitcalc.loads(f"{DECLARED}\n{text}")


WALL = opened((THEORIES / "wall.pl").read_text())


def test_the_conjugate_posterior_is_normal_in_the_two_means_and_deviations():
    mu1, mu2, sigma1, sigma2 = sympy.symbols("mu1 mu2 sigma1 sigma2")
    value = theory("conjugate_open").exact("f =< b", ["sense(z)"])
    assert value.free_symbols == {mu1, mu2, sigma1, sigma2, z, b}
    variance = sigma1**2 + sigma2**2
    mean = (mu1 * sigma2**2 + (z - mu2) * sigma1**2) / variance
    deviation = sigma1 * sigma2 / sqrt(variance)
    (found,) = value.atoms(erf)
    assert value == (1 + found) / 2
    assert sympy.cancel(found.args[0] - (b - mean) / (deviation * sqrt(2))) == 0


@pytest.mark.parametrize("case", cases("parameters"))
def test_values_go_in_by_name(case):
    value = theory(case["theory"]).exact(case["formula"], case["history"])
    assert float(value.subs(case["values"])) == pytest.approx(case["belief"], abs=1e-12)


def test_grasping_changes_nothing():
    prior = Piecewise((0, b <= 2), ((b - 2) / 10, b < 12), (1, True))
    assert WALL.exact("h =< b", ["grasp(obj5)"]) == WALL.exact("h =< b") == prior


def test_a_move_away_from_the_wall_shifts_the_prior():
    shifted = Piecewise((0, b <= n + 2), ((b - n - 2) / 10, b < n + 12), (1, True))
    assert WALL.exact("h =< b", ["fwd(-n)"]) == shifted


def test_a_finite_theory_gives_bayes_rule():
    model = opened("""fluent(ill). prior(ill, bernoulli(p)).
        action(test(_)). reading(test(Z), Z, bernoulli(if(ill, 0.9, 0.2))).""")
    assert model.exact("ill", ["test(true)"]) == 9 * p / (7 * p + 2)


def test_a_beta_prior_gives_the_rule_of_succession():
    model = opened("""fluent(bias). prior(bias, beta(n, s)). fluent(heads). initially(heads, false).
        action(saw(_)). reading(saw(Z), Z, bernoulli(bias)).
        action(toss). ssa(heads, toss, bernoulli(bias)).""")
    value = model.exact("heads", ["saw(true)", "saw(false)", "saw(true)", "toss"])
    assert value == (n + 2) / (n + s + 3)


def test_bound_parameters_are_put_in_and_the_rest_stay():
    assert WALL.bind(n=1).exact("h =< b", ["fwd(-n)"]).subs(b, 5) == Rational(1, 5)


def test_a_mass_that_vanishes_with_a_parameter_leaves_the_density():
    text = (THEORIES / "grades.pl").read_text().replace("0.99", "(1 - p)").replace("0.01", "p")
    value = opened(text).exact("country = usa", ["see(4)"])
    assert [value.subs(p, x) for x in (0, Rational(1, 9), 2)] == [Rational(5, 7), 1, sympy.nan]


def test_a_belief_that_is_undefined_for_every_value_says_where():
    model = opened("fluent(h). prior(h, uniform(0, n)). action(a). action(b). poss(b, h > n).")
    with pytest.raises(sitcalc.UndefinedBelief) as error:
        model.exact("h < 1", ["a", "b"])
    assert error.value.index == 1


def test_an_axiom_that_is_wrong_for_every_value_is_named():
    with pytest.raises(sitcalc.TheoryError, match="deviation") as error:
        opened("fluent(h). prior(h, normal(0, -n)).").exact("h < 1")
    assert error.value.line == 2


PRIORS = ["uniform(0, n)", "normal(b, s)", "exponential(n)", "laplace(z, 1)", "poisson(n)"]
PRIORS += ["discrete_uniform(0, 3)", "mixture([p::1, (1 - p)::uniform(0, 3)])", "gamma(2, s)"]
SENSORS = [
    "normal(x, s)",
    "laplace(x, 1)",
    "uniform(x - 3, x + 2 + n)",
    "if(x > 2, 2, normal(x, 1))",
]
STEPS = ["normal(0, s)", "uniform(0, 1)", "categorical([p::1, (1 - p)::0])", "exponential(1)"]
ACTIONS = ["move(1)", "move(-n)", "move(0.5)", "see(z)", "see(2)", "step(_)", "check"]
QUERIES = ["x =< b", "x = 0", "x > 1", "abs(x - 1) < n", "after(0, x) < x"]


@pytest.mark.parametrize("seed", range(24))
def test_a_formula_with_numbers_put_in_equals_bel(seed):
    draw = random.Random(seed)
    model = opened(f"""
        fluent(x). prior(x, {draw.choice(PRIORS)}).
        action(move(_)). ssa(x, move(D), {draw.choice(["x - D", "max(0, x - D)"])}).
        action(see(_)). reading(see(Z), Z, {draw.choice(SENSORS)}).
        action(step(_)). noise(step(Y), Y, {draw.choice(STEPS)}). ssa(x, step(Y), x + Y).
        action(check). poss(check, x < 3).""")
    query, history = draw.choice(QUERIES), draw.sample(ACTIONS, 2)
    formula = model.exact(query, history)
    errors = []
    for _ in range(3):
        values = {name: Rational(draw.randint(1, 9), 4) for name in "bzns"}
        values["p"] = Rational(draw.randint(1, 9), 10)
        bound = model.bind(**{name: float(value) for name, value in values.items()})
        with suppress(sitcalc.UndefinedBelief):
            belief = bound.bel(query, history)
            errors.append(abs(float(formula.subs(values)) - belief) - belief.error)
    assert errors
    assert all(error <= 1e-9 for error in errors)


def test_a_long_polynomial_keeps_its_digits_when_a_float_is_put_in():
    text = (THEORIES / "lamps.pl").read_text().replace("0.8", "p")
    value = opened(text).exact("lit(45)").subs(p, 0.95)
    expected = 0.5
    for _ in range(44):
        expected = 0.95 * expected + 0.3 * (1 - expected)
    assert float(value) == pytest.approx(expected, abs=1e-12)


def test_the_example_recovers_the_sensor_that_made_its_log(capsys):
    found = runpy.run_path(str(ROOT / "examples" / "fit_sensor.py"))
    # Four standard errors, for 50 readings after the wall and 80 in all.
    assert found["bias"] == pytest.approx(found["TRUE_BIAS"], abs=0.4)
    assert found["noise"] == pytest.approx(found["TRUE_NOISE"], abs=0.22)
    assert found["fit"].fun < found["surprise"]([found["TRUE_BIAS"], found["TRUE_NOISE"]])
    assert "noise" in capsys.readouterr().out
