"""What the language means at its edges, and what is an error only where worlds have weight."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from scipy import stats
from support import theory

import sitcalc

DIE = "fluent(n).\nprior(n, discrete_uniform(0, 5)).\n"
LINE = "fluent(n).\nprior(n, uniform(-1, 4)).\n"

LAWS = {
    "uniform(-1, 4)": stats.uniform(-1, 5),
    "normal(1, 2)": stats.norm(1, 2),
    "exponential(0.5)": stats.expon(scale=2),
    "gamma(2.5, 0.7)": stats.gamma(2.5, scale=0.7),
    "beta(2, 3.5)": stats.beta(2, 3.5),
    "laplace(0.2, 1.5)": stats.laplace(0.2, 1.5),
    "truncated(normal(1, 2), 0, 3)": stats.truncnorm(-0.5, 1, 1, 2),
    "truncated(normal(-100, 2), 0, inf)": stats.truncnorm(50, math.inf, -100, 2),
    "truncated(exponential(1), 0, 2)": stats.truncexpon(2),
    "discrete_uniform(-1, 4)": stats.randint(-1, 5),
    "binomial(7, 0.3)": stats.binom(7, 0.3),
    "binomial(500, 0.004)": stats.binom(500, 0.004),
    "poisson(2.5)": stats.poisson(2.5),
}


@pytest.mark.parametrize(("dist", "law"), LAWS.items(), ids=list(LAWS))
def test_each_distribution_as_a_prior_a_sensor_and_a_function(dist, law):
    loaded = sitcalc.loads(f"""
        fluent(x). prior(x, {dist}).
        action(see(_)). reading(see(Z), Z, {dist}).
        action(pdf_at(_)). likelihood(pdf_at(Z), pdf({dist}, Z)).
        action(cdf_at(_)). likelihood(cdf_at(Z), cdf({dist}, Z)).
    """)
    x = float(law.ppf(0.6)) if hasattr(law, "pmf") else round(float(law.ppf(0.6)), 3)
    log_density = law.logpmf(x) if hasattr(law, "pmf") else law.logpdf(x)
    assert loaded.bel(f"x =< {x}") == pytest.approx(law.cdf(x), abs=1e-9)
    assert loaded.log_evidence([("see", x)]) == pytest.approx(log_density, abs=1e-9)
    assert loaded.log_evidence([("pdf_at", x)]) == pytest.approx(log_density, abs=1e-9)
    assert loaded.log_evidence([("cdf_at", x)]) == pytest.approx(law.logcdf(x), abs=1e-9)
    posterior = loaded.posterior("x")
    assert (posterior.mean, posterior.variance) == pytest.approx(law.stats(), rel=1e-6)
    assert posterior.quantile(0.6) == pytest.approx(law.ppf(0.6), abs=1e-7)


def test_truncating_a_mixture_shifts_its_weights():
    loaded = sitcalc.loads("""
        fluent(x). prior(x, truncated(mixture([1::uniform(0, 4), 1::3, 2::9]), 2, 5)).
    """)
    assert loaded.bel("x = 3") == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    "formula",
    [
        "0.1 + 0.2 = 0.3 and 2 = 2.0 and 7 / 2 = 3.5",
        "-7 // 2 = -4 and -7 mod 2 = 1 and 7.5 mod -2 = -0.5",
        "round(2.5) = 3 and round(-2.5) = -3 and ceiling(-0.5) = 0",
        "cos(pi / 2) = 0 and sin(pi / 6) = 0.5 and sqrt(2) * sqrt(2) = 2",
        "exp(log(3)) = 3 and 8 ** (1 / 3) = 2 and atan2(1, 1) = pi / 4",
        "exp(-1000) > 0 and pi \\= 3.141592653589793",
    ],
)
def test_ties_are_decided_exactly(formula):
    assert sitcalc.loads(DIE).bel(formula) == 1


def test_quarter_turns_keep_a_robot_on_its_grid():
    turtle = sitcalc.loads("""
        fluent(x). fluent(heading). initially(x, 0). initially(heading, 0).
        action(turn(_)). ssa(heading, turn(A), (heading + A) mod (2 * pi)).
        action(step). ssa(x, step, x + cos(heading)).
    """)
    assert turtle.bel("x = 0 and heading = 0", ["step", "turn(pi / 2)"] * 40) == 1


def test_a_rational_that_grows_without_end_is_still_compared():
    leaky = sitcalc.loads("""
        fluent(x). prior(x, categorical([1::0, 3::1])).
        action(leak(_)). ssa(x, leak(Z), 0.9 * x + Z).
    """)
    history = ["leak(1)"] * 5000
    assert leaky.bel("x > 9.99", history) == 1
    with pytest.raises(sitcalc.LimitExceeded, match="cannot decide"):
        leaky.bel("x < 10", history)


def test_a_condition_on_the_action_s_number_is_exact():
    gate = sitcalc.loads(LINE + "action(go(_)). ssa(n, go(Z), if(3 * Z =< 0.3, n + 10, n)).")
    assert gate.bel("n > 5", ["go(0.1)"]) == pytest.approx(1)
    assert gate.bel("n > 5", ["go(0.10000000000000002)"]) == 0


@pytest.mark.parametrize("start", [DIE, LINE])
@pytest.mark.parametrize(
    ("axiom", "cause"),
    [
        ("likelihood(a, n - 2)", "negative"),
        ("ssa(n, a, 1 / max(0, n))", "division by zero"),
        ("ssa(n, a, sqrt(n - 2))", "square root"),
        ("ssa(n, a, normal(0, n - 2))", "deviation"),
        ("ssa(n, a, if(n > 2, 1, log(n - 1)))", "logarithm"),
        ("ssa(n, a, categorical([n - 2::0, 1::1]))", "negative"),
    ],
)
def test_a_fault_counts_only_where_worlds_have_weight(start, axiom, cause):
    loaded = sitcalc.loads(f"{start}action(a).\n{axiom}.\naction(high). poss(high, n > 2).")
    with pytest.raises(sitcalc.TheoryError, match=rf"{cause}.*action 1 of 1, a") as error:
        loaded.bel("n > -50", ["a"])
    assert error.value.line == 4
    assert 0.99 < loaded.bel("n > -50", ["high", "a"]) <= 1


def test_a_fault_in_the_query_is_the_query_s():
    die = sitcalc.loads(DIE)
    with pytest.raises(sitcalc.QueryError, match="division by zero"):
        die.bel("6 / n > 2")
    assert die.bel("n > 0 and 6 / n > 2") == pytest.approx(2 / 6)
    assert die.bel("6 / n > 2", given="n > 0") == pytest.approx(2 / 5)


def test_leaving_a_domain_is_an_error_even_if_nobody_asks():
    counter = sitcalc.loads("""fluent(n, between(0, 2)). initially(n, 0). action(up).
        ssa(n, up, n + 1).""")
    assert counter.bel("n = 2", "up, up") == 1
    with pytest.raises(sitcalc.TheoryError, match=r"`n` becomes 3.*between\(0, 2\).*action 3 of 3"):
        counter.bel("true", "up, up, up")


def test_a_real_is_not_in_a_range_of_integers():
    with pytest.raises(sitcalc.QueryError, match="for integers"):
        theory("wall").bel("h in between(4, 6)")


@pytest.mark.parametrize("weight", ["1", "exp(h)", "if(0 < h and h < 1, 1 / h, 0)", "0 * h"])
def test_a_weight_that_cannot_be_normalised(weight):
    loaded = sitcalc.loads(f"""fluent(h, real). weight(if(h > -3, {weight}, 0)).
        action(see(_)). reading(see(Z), Z, normal(h, 1)).""")
    for history in ([], ["see(0.5)"]):
        with pytest.raises(sitcalc.UndefinedBelief) as error:
            loaded.bel("h > 0", history)
        assert error.value.index is None


def test_a_negative_weight_names_its_line():
    with pytest.raises(sitcalc.TheoryError, match="negative") as error:
        sitcalc.loads(DIE + "weight(n - 1).").bel("true")
    assert error.value.line == 3


def test_the_first_impossible_action_is_named_whichever_fluent_it_is_about():
    two = sitcalc.loads("""
        fluent(p). fluent(q). initially(p, false). initially(q, false).
        action(need_p). action(need_q). action(wait). poss(need_p, p). poss(need_q, q).
    """)
    for history in (["wait", "need_q", "need_p"], ["wait", "need_p", "need_q"]):
        with pytest.raises(sitcalc.UndefinedBelief, match=rf"2 of 3, {history[1]}") as error:
            two.bel("true", history)
        assert error.value.index == 1


def test_what_is_given_may_be_impossible_or_very_unlikely():
    with pytest.raises(sitcalc.UndefinedBelief, match="given"):
        theory("wall").bel("h > 3", given="h > 20")
    expected = math.exp(stats.norm.logsf(45.01) - stats.norm.logsf(45))
    assert theory("conjugate").bel("f > 100.02", given="f > 100") == pytest.approx(expected)


def test_independent_real_fluents_stay_exact_in_one_formula():
    robots = sitcalc.loads("""
        robot(R) :- between(1, 6, R).
        fluent(h(R)) :- robot(R).
        prior(h(_), uniform(2, 12)).
        action(slide(R, _)) :- robot(R).
        noise(slide(_, Y), Y, normal(3, 0.5)).
        ssa(h(R), slide(R, Y), max(0, h(R) - Y)).
    """)
    history, p = [f"slide({r}, _)" for r in range(1, 7)], 0.10042453513084146
    belief = robots.bel("exists(R, robot, h(R) = 0)", history)
    assert (belief, belief.method) == (pytest.approx(1 - (1 - p) ** 6, abs=1e-9), "quadrature")
    mixed = robots.bel("(h(1) = 0 or h(2) = 0) and (h(2) > 0 or h(3) = 0)", history)
    assert mixed == pytest.approx(p * (1 - p) + p * p, abs=1e-9)


def test_after_reaches_any_time():
    die = sitcalc.loads(DIE + "action(halve). ssa(n, halve, n // 2).")
    history = ["halve", "halve"]
    assert die.bel("after(1, n) = 2 and after(0, n) = 5 and n = 1", history) == pytest.approx(1 / 6)
    assert die.bel("after(0, n) - after(2, n) = 3", history) == pytest.approx(2 / 6)
    assert die.bel("after(1, n + after(0, n)) = 7", history) == pytest.approx(1 / 6)
    with pytest.raises(sitcalc.QueryError, match="past the end"):
        die.bel("after(3, n) = 0", history)


def test_an_open_parameter_is_named():
    with pytest.raises(sitcalc.QueryError, match="`mu1`, `sigma1`"):
        theory("conjugate_open").bel("f > 0")
    with pytest.raises(sitcalc.QueryError, match="`sigma1` must be positive"):
        theory("conjugate_open").bind(sigma1=0)
    with pytest.raises(sitcalc.QueryError, match="Did you mean `mu1`"):
        theory("conjugate_open").bind(mu11=0)


def test_a_tolerance_out_of_reach_is_refused():
    with pytest.raises(sitcalc.LimitExceeded, match="tolerance"):
        theory("wall").bel("h =< 5", "sonar(4)", tolerance=1e-30)


def test_theories_do_not_mix_across_threads():
    theories = [
        sitcalc.loads(f"fluent(n). prior(n, discrete_uniform(1, {k})).") for k in range(1, 9)
    ]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda i: theories[i % 8].bel(f"n + {i} = {i} + 1"), range(200)))
    assert found == pytest.approx([1 / (i % 8 + 1) for i in range(200)])


def test_theories_beliefs_and_errors_pickle():
    bound = theory("conjugate_open").bind(mu1=1, sigma1=2)
    belief = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(bound)).bel("f > 3")))
    assert (belief, belief.method) == (pytest.approx(stats.norm.sf(1)), "closed-form")
    errors = [sitcalc.TheoryError("bad", "a.pl", 3), sitcalc.UndefinedBelief("none", 2)]
    first, second = pickle.loads(pickle.dumps(errors))
    assert (str(first), first.line, str(second), second.index) == ("a.pl:3: bad", 3, "none", 2)


def test_a_reading_that_no_clause_takes_is_not_dropped():
    ears = sitcalc.loads(
        DIE
        + """action(hear(_, _)).
        reading(hear(left, Z), Z, n). likelihood(hear(deaf, _), 1)."""
    )
    assert ears.bel("n = 2", "hear(deaf, 1), hear(left, 2)") == 1
    with pytest.raises(sitcalc.QueryError, match=r"hear\(lft, 2\).*no `reading` clause"):
        ears.bel("n = 2", "hear(lft, 2)")
