"""Bounds under incomplete knowledge."""

import math
import random

import numpy as np
import pytest
from scipy.optimize import brentq, linprog
from scipy.stats import poisson
from support import theory

import sitcalc

SENSOR = """
action(fwd(_)). ssa(h, fwd(Z), max(0, h - Z)).
action(sonar(_)). reading(sonar(Z), Z, normal(h, 1)).
"""


def generated(seed):
    """A theory on h = 0..5, its limits as rows of A q <= b, and a history."""
    draw = random.Random(seed)
    some_prior = np.random.default_rng(seed).dirichlet(np.ones(6))
    clauses, rows, limits = ["fluent(h, between(0, 5))."], [], []
    for _ in range(draw.randint(1, 4)):
        members, sign = draw.sample(range(6), draw.randint(1, 4)), draw.choice([1, -1])
        limit = round(some_prior[members].sum() + sign * 0.06, 2)
        clauses.append(f"constraint(bel(h in {members}) {'=<' if sign > 0 else '>='} {limit}).")
        rows.append(sign * np.isin(range(6), members))
        limits.append(sign * limit)
    return "\n".join(clauses), np.array(rows), np.array(limits), draw.randint(0, 8) / 2


@pytest.mark.parametrize("seed", range(15))
def test_fitting_priors_stay_within_the_bounds_and_reach_both_ends(seed):
    text, rows, limits, z = generated(seed)
    history = ["fwd(1)", f"sonar({z})"]
    low, high = sitcalc.loads(text + SENSOR).bounds("h =< 1", history)

    def belief(prior):
        weights = ", ".join(f"{max(p, 0):.12f}::{h}" for h, p in enumerate(prior))
        known = sitcalc.loads(f"fluent(h). prior(h, categorical([{weights}])).{SENSOR}")
        return known.bel("h =< 1", history)

    priors = np.random.default_rng(seed).dirichlet(np.ones(6) / 2, 3000)
    for prior in priors[(priors @ rows.T <= limits).all(axis=1)][:4]:
        assert low - 1e-9 <= belief(prior) <= high + 1e-9

    # Charnes and Cooper's substitution gives the two extreme priors by another route.
    after = np.maximum(0, np.arange(6) - 1)
    weights = np.exp(-((after - z) ** 2) / 2)
    scaled = rows - limits[:, None]
    for sign, end in ((1, low), (-1, high)):
        best = linprog(sign * weights * (after <= 1), scaled, 0 * limits, [weights], [1]).x
        assert belief(best / best.sum()) == pytest.approx(end, abs=1e-7)


def test_a_start_that_the_evidence_all_but_excludes_still_counts():
    loaded = sitcalc.loads("fluent(h, [0, 100]). constraint(bel(h = 100) >= 0.5)." + SENSOR)
    assert loaded.bounds("h = 100", ["sonar(0)"]) == pytest.approx((0, 1))


def test_bel_answers_where_the_bounds_meet_and_shows_them_elsewhere():
    assert theory("far").bel("h > 7", ["fwd(5)"]) == 1
    with pytest.raises(sitcalc.QueryError, match=r"from 0\.5 to 0\.9"):
        theory("unsure").bel("h =< 2", ["fwd(2)"])


def test_a_single_point_of_a_real_fluent_counts():
    assert theory("far").bounds("h = 13.7") == (0, 1)
    assert theory("far").bounds("h = 12") == (0, 0)
    assert theory("far").bounds("h * h = 169") == (0, 1)
    with pytest.raises(sitcalc.LimitExceeded, match="only rational values"):
        theory("far").bounds("h * h = 200")


def test_a_real_fluent_under_a_noisy_sensor():
    loaded = sitcalc.loads(
        "fluent(h, real). constraint(0 =< h and h =< 4). constraint(bel(h < 2) = 0.5)." + SENSOR
    )
    # The weight below 2 is most at the reading and least at 2; that above, most at 2, least at 4.
    reading = 1.2345
    at_two, at_four = (math.exp(-((h - reading) ** 2) / 2) for h in (2, 4))
    at_zero = math.exp(-(reading**2) / 2)
    expected = at_zero / (at_zero + at_two), 1 / (1 + at_four)
    assert loaded.bounds("h < 2", [("sonar", reading)]) == pytest.approx(expected, abs=1e-9)


def test_fluents_with_a_prior_may_depend_on_those_without():
    loaded = sitcalc.loads("""
        fluent(rain, bool). constraint(bel(rain) =< 0.25).
        fluent(wet). prior(wet, bernoulli(if(rain, 0.9, 0.1))).
    """)
    assert loaded.bounds("wet") == pytest.approx((0.1, 0.3))
    assert loaded.bounds("rain", given="wet") == pytest.approx((0, 0.75))


def test_an_integer_fluent_takes_no_value_in_between():
    loaded = sitcalc.loads("fluent(n, integer). constraint(n > 3).")
    assert loaded.bel("n >= 4") == 1


def test_a_full_prior_gives_bounds_that_meet():
    assert theory("wall").bounds("h =< 5") == pytest.approx((0.3, 0.3))


def test_contradicting_constraints_are_named():
    loaded = sitcalc.loads("""fluent(h, between(1, 4)).
        constraint(bel(h =< 2) >= 0.6).
        constraint(h \\= 1).
        constraint(bel(h = 4) >= 0.5).""")
    with pytest.raises(sitcalc.TheoryError, match=r"line 2\), `[^`]*` \(line 4\)$"):
        loaded.bounds("h = 2")


def test_a_history_that_no_allowed_prior_survives_is_undefined():
    loaded = sitcalc.loads("""fluent(h, between(1, 4)). constraint(bel(h > 2) =< 0).
        action(wait). action(far). poss(far, h > 2).""")
    with pytest.raises(sitcalc.UndefinedBelief) as error:
        loaded.bounds("h = 2", "wait, far, wait")
    assert error.value.index == 1


def test_too_many_starts_are_refused():
    loaded = sitcalc.loads("fluent(on(I), bool) :- between(1, 40, I).")
    with pytest.raises(sitcalc.LimitExceeded, match="limit is 200,000"):
        loaded.bounds("forall(I, between(1, 40), on(I))")


def normal(x, mean, deviation):
    return np.exp(-(((x - mean) / deviation) ** 2) / 2) / (deviation * math.sqrt(math.tau))


def encloses_closely(found, low, high, within=1e-9):
    return -1e-13 <= low - found.low <= within and -1e-13 <= found.high - high <= within


def faulty(domain="real", seen="x", deviation=1, chance=0.5):
    return f"""fluent(x, {domain}). fluent(ok). prior(ok, bernoulli({chance:.40f})).
        action(sonar(_)).
        reading(sonar(Z), Z, if(ok, normal({seen}, {deviation:f}), uniform(0, 1.0e10))).
    """


@pytest.mark.parametrize(
    ("domain", "seen", "deviation", "readings", "nearest"),
    [
        ("real", "x", 1, [3712], [3712]),
        ("real", "x", 1e-6, [3712.123], [3712.123]),
        ("real", "x", 30, [1_700_000_000, 1_700_000_010], [1_700_000_005] * 2),
        ("real", "-x * x * x", 1, [5000], [5000]),
        ("real", "exp(x / 7)", 1, [123456], [123456]),
        ("real", "sqrt(4 + (x - 900) ** 2)", 0.1, [1.5], [2]),
        ("integer", "x", 0.05, [3712.25], [3712]),
        ("integer", "3 * x", 0.2, [10**9], [10**9 - 1]),
    ],
)
def test_a_peak_anywhere_on_the_line_is_found(domain, seen, deviation, readings, nearest):
    odds = np.prod(normal(np.array(readings), np.array(nearest), deviation) * 1e10)
    # The odds are brought to 1, where an error shows most.
    loaded = sitcalc.loads(faulty(domain, seen, deviation, chance=1 / (1 + odds)))
    history = [("sonar", z) for z in readings]
    assert encloses_closely(loaded.bounds("ok", history), 0, 0.5)
    with pytest.raises(sitcalc.QueryError, match="anything from 0 to 0.5"):
        loaded.bel("ok", history)


def test_what_the_start_cannot_change_has_bounds_that_meet():
    loaded = sitcalc.loads(f"""{faulty()}
        fluent(lit). prior(lit, bernoulli(0.3)). action(peek(_)).
        likelihood(peek(_), if(lit, 0.9, 0.2) * if(ok, 1, 0.5)).""")
    belief = loaded.bel("lit", "sonar(5), peek(true), sonar(7)")
    assert abs(belief - 0.27 / 0.41) <= belief.error < 1e-9


@pytest.mark.parametrize(
    ("law", "highest_odds"),
    [("laplace({}, 2)", math.e**1.5), ("student_t(1, {}, 2)", 4)],
)
def test_tails_whose_odds_level_off_give_close_bounds(law, highest_odds):
    loaded = sitcalc.loads(f"""fluent(x, real). fluent(far). prior(far, bernoulli(0.5)).
        action(see(_)). reading(see(Z), Z, {law.format("x + if(far, 3, 0)")}).""")
    high = highest_odds / (1 + highest_odds)
    assert encloses_closely(loaded.bounds("far", "see(40)"), 1 - high, high)


def test_a_mass_at_one_start_outweighs_the_densities_at_all_others():
    loaded = sitcalc.loads("""fluent(x, real). constraint(0 =< x and x =< 9).
        constraint(bel(x = 4) >= 0.1). fluent(ok). prior(ok, bernoulli(0.5)). action(see(_)).
        reading(see(Z), Z,
            if(x = 4, categorical([if(ok, 3, 1)::4, 1::5]), normal(x, if(ok, 1, 2)))).""")
    assert encloses_closely(loaded.bounds("ok", "see(4)"), 0.6, 0.6)


def test_the_points_at_which_a_discrete_reading_is_possible_are_found():
    loaded = sitcalc.loads("""fluent(x, real). fluent(ok). prior(ok, bernoulli(0.5)).
        action(see(_)).
        likelihood(see(Z), if(ok, pdf(binomial(4, 0.5), Z - x), 0.125)).""")
    assert loaded.bounds("ok", "see(700.5)") == pytest.approx((0, 0.75))


def test_constraints_confine_the_search_for_breaks():
    loaded = sitcalc.loads("fluent(x, real). constraint(0.1 =< x and x =< 3).")
    assert loaded.bel("sin(x) > 0") == 1


@pytest.mark.parametrize("seed", range(12))
def test_bounds_on_a_switching_sensor_agree_with_a_fine_grid(seed):
    rng = np.random.default_rng(seed)
    cut, share, stay, wide = rng.uniform([-2, 0.1, 0.5, 1.5], [2, 0.9, 0.95, 4]).round(2)
    readings = rng.normal(0, 2, rng.integers(1, 5)).round(2)
    is_limited = seed % 3 > 0
    loaded = sitcalc.loads(f"""
        fluent(x, real). constraint(-5 =< x and x =< 5).
        {f"constraint(bel(x < {cut}) = {share})." * is_limited}
        fluent(ok). prior(ok, bernoulli(0.5 + x / 20)).
        action(go). ssa(x, go, x + 0.5). ssa(ok, go, bernoulli(if(ok, {stay}, 0.3))).
        action(see(_)). reading(see(Z), Z, if(ok, normal(x, 0.7), normal(sin(x), {wide}))).""")
    found = loaded.bounds("ok", [action for z in readings for action in ("go", ("see", z))])

    def weights(x):
        ok, bad = 0.5 + x / 20, 0.5 - x / 20
        for z in readings:
            x, ok, bad = x + 0.5, ok * stay + bad * 0.3, ok * (1 - stay) + bad * 0.7
            ok, bad = ok * normal(z, x, 0.7), bad * normal(z, np.sin(x), wide)
        return ok, bad

    sides = [weights(np.linspace(*ends, 100_001)) for ends in ((-5, cut), (cut, 5))]

    def highest(sides):
        def gain(level):
            left, right = ((a - level * (a + b)).max() for a, b in sides)
            return share * left + (1 - share) * right if is_limited else max(left, right)

        return brentq(gain, 0, 1, xtol=1e-15)

    assert encloses_closely(found, 1 - highest([s[::-1] for s in sides]), highest(sides), 1e-7)


def test_a_search_that_is_cut_short_still_encloses(monkeypatch):
    monkeypatch.setattr("sitcalc.queries.bounds.search.MAX_DIVISIONS", 1)
    loaded = sitcalc.loads(faulty(deviation=1e9))
    odds = normal(0, 0, 1e9) * 1e10
    assert odds / (1 + odds) + 1e-6 < loaded.bounds("ok", "sonar(5.0e9)").high <= 1


def test_a_missing_domain_is_guessed_from_the_query():
    with pytest.raises(sitcalc.QueryError, match=r"fluent\(lit, bool\)"):
        sitcalc.loads("fluent(lit).").bel("lit")


@pytest.mark.parametrize(
    ("likelihood", "peak"),
    [
        ("max(0, 1 - abs(x - Z))", 1),
        ("max(0, exp(-abs(x - Z)))", 1),
        ("min(2, if(abs(x - Z) < 1, (x - Z) ** 2, 0))", 1),
        ("0.5 + 0.3 * sin(x)", 0.8),
        ("pdf(poisson(abs(x)), 650)", poisson.pmf(650, 650)),
    ],
)
def test_likelihoods_with_corners_zeros_and_waves(likelihood, peak):
    loaded = sitcalc.loads(f"""fluent(x, real). fluent(ok). prior(ok, bernoulli(0.5)).
        action(see(_)). likelihood(see(Z), if(ok, {likelihood}, 0.1)).""")
    assert 0 <= loaded.bounds("ok", "see(4321.5)").high - peak / (peak + 0.1) < 1e-9


def test_an_irrational_point_that_changes_nothing_is_no_obstacle():
    loaded = sitcalc.loads("""fluent(x, real). fluent(ok). prior(ok, bernoulli(0.5)).
        action(see(_)).
        reading(see(Z), Z, if(ok, uniform(x * x - 1, x * x + 1), uniform(0, 8))).""")
    assert loaded.bounds("ok", "see(2)") == pytest.approx((0, 0.8))
