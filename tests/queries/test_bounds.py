"""Bounds under incomplete knowledge."""

import math
import random

import numpy as np
import pytest
from scipy.optimize import linprog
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
