"""Draws with too many values to list: the cut must never show in an answer."""

import math
import random

import numpy as np
import pytest
from scipy import special, stats
from support import only

import sitcalc

COUNT = """
fluent(n).
prior(n, {prior}).
action(gauge(_)).    reading(gauge(Z), Z, normal(n, 2)).
action(count(_)).    reading(count(Z), Z, n).
action(spot(_)).     reading(spot(Z), Z, binomial(n, 0.3)).
action(add(_)).      ssa(n, add(K), n + K).
action(glitch).      likelihood(glitch, if(n = 400, 1, exp(-2000))).
action(share).       ssa(n, share, 1 / (n - 90)).
"""

QUEUE = """
fluent(queue).
initially(queue, 0).
action(wait(_)).     noise(wait(N), N, poisson(2)).
ssa(queue, wait(N), min(30, max(0, queue + N - 2))).
action(gauge(_)).    reading(gauge(Z), Z, normal(queue, 1)).
"""


@pytest.fixture(autouse=True)
def table_alone():
    with only("Discrete"):
        yield


def count(prior):
    return sitcalc.loads(COUNT.format(prior=prior))


def assert_within_error(belief, expected):
    assert belief.error < 1e-9
    assert abs(belief - expected) <= belief.error + 1e-11 * expected


@pytest.mark.parametrize("seed", range(12))
def test_evidence_anywhere_in_a_poisson_tail(seed):
    chance = random.Random(seed)
    mean, centre = chance.choice([0.5, 3, 40]), chance.choice([2, 30, 300, 2000])
    readings = [round(centre + chance.gauss(0, 2), 2) for _ in range(chance.randint(1, 4))]
    n = np.arange(3000)
    logs = stats.poisson.logpmf(n, mean) + sum(stats.norm.logpdf(z, n, 2) for z in readings)
    theory, history = count(f"poisson({mean})"), [("gauge", z) for z in readings]
    mode = logs.argmax()
    assert_within_error(
        theory.bel(f"n =< {mode}", history), special.softmax(logs)[: mode + 1].sum()
    )
    assert theory.log_evidence(history) == pytest.approx(special.logsumexp(logs))


def test_a_lone_spike_beyond_a_flat_likelihood_is_found():
    assert count("poisson(3)").bel("n = 400", ["glitch"]) == pytest.approx(1)


def test_a_question_about_the_tail_keeps_its_digits():
    theory = count("poisson(3)")
    assert theory.bel("n > 100") == pytest.approx(stats.poisson.sf(100, 3), rel=1e-6, abs=0)
    expected = stats.poisson.pmf(101, 3) / stats.poisson.sf(100, 3)
    assert_within_error(theory.bel("n = 101", given="n > 100"), expected)
    assert theory.bel("n < 0") == 0


def test_thinning_leaves_a_poisson_remainder():
    assert_within_error(count("poisson(10)").bel("n = 65", ["spot(60)"]), stats.poisson.pmf(5, 7))


def test_the_mean_of_a_term_that_grows_with_the_tail():
    assert count("poisson(3)").posterior("8 ** n").mean == pytest.approx(math.exp(21), rel=1e-8)


@pytest.mark.parametrize(
    ("history", "index"),
    [(["count(500)", "add(1)", "count(500)", "gauge(1)"], 2), (["gauge(1)", "count(-1)"], 1)],
)
def test_an_impossible_history_stops_at_the_right_action(history, index):
    with pytest.raises(sitcalc.UndefinedBelief) as stop:
        count("poisson(3)").bel("n = 3", history)
    assert stop.value.index == index


def test_an_error_in_the_tail_is_reported():
    with pytest.raises(sitcalc.TheoryError, match="division by zero"):
        count("poisson(3)").bel("n < 0", ["share"])


def test_a_tail_that_leaves_its_domain_is_reported():
    with pytest.raises(sitcalc.TheoryError, match="outside its Domain"):
        sitcalc.loads("fluent(n, between(0, 50)). prior(n, poisson(3)).").bel("n = 1")


def test_the_sum_of_two_large_counts():
    text = "fluent(a). fluent(b). prior(a, poisson(100)). prior(b, poisson(200))."
    assert_within_error(sitcalc.loads(text).bel("a + b = 300"), stats.poisson.pmf(300, 300))


def test_a_count_that_every_action_adds_to():
    text = """fluent(n). initially(n, 0).
              action(add(_)). noise(add(K), K, poisson(4)). ssa(n, add(K), n + K).
              action(count(_)). reading(count(Z), Z, n)."""
    theory, history = sitcalc.loads(text), [("add", None)] * 30
    assert_within_error(theory.bel("n = 110", history), stats.poisson.pmf(110, 120))
    assert theory.log_evidence([*history, "count(2)"]) == pytest.approx(
        stats.poisson.logpmf(2, 120)
    )
    with pytest.raises(sitcalc.UndefinedBelief) as stop:
        theory.bel("n = 1", ["add(_)", "count(5)", "add(_)", "count(4)"])
    assert stop.value.index == 3


def test_a_huge_uniform_prior_is_cut_by_its_evidence():
    theory, history = count("discrete_uniform(0, 1000000000)"), ["add(7)", "gauge(123456.5)"]
    assert_within_error(theory.bel("n =< 123456", history), 0.5)
    assert_within_error(theory.bel("n < 5"), 5 / (10**9 + 1))
    with pytest.raises(sitcalc.LimitExceeded, match="too many"):
        theory.bel("n mod 2 = 0")


def test_one_value_in_a_million_that_leaves_its_domain_is_reported():
    theory = sitcalc.loads("""
        fluent(n, between(1, 1000000)).  prior(n, discrete_uniform(1, 1000000)).
        action(up).  ssa(n, up, n + 1).  action(odd).  poss(odd, n mod 2 = 1).
    """)
    with pytest.raises(sitcalc.TheoryError, match="1000001"):
        theory.bel("n < 5", ["up"])
    assert_within_error(theory.bel("n < 5", ["odd", "up"]), 4e-6)


def test_too_many_outcomes_are_refused_without_listing_them():
    theory = sitcalc.loads(
        "fluent(n). prior(n, discrete_uniform(1, 3000)). "
        "action(thin). ssa(n, thin, binomial(n, 0.5))."
    )
    with pytest.raises(sitcalc.LimitExceeded, match="too many"):
        theory.bel("n > 500", ["thin"])


def test_a_huge_binomial():
    belief = count("binomial(1000000, 0.3)").bel("n =< 300100")
    assert_within_error(belief, stats.binom.cdf(300100, 1000000, 0.3))


def test_a_count_whose_mean_is_a_count():
    theory = sitcalc.loads("fluent(a). fluent(b). prior(a, poisson(2)). prior(b, poisson(a)).")
    assert_within_error(theory.bel("b = 0"), math.exp(2 * (math.exp(-1) - 1)))


@pytest.mark.parametrize(
    ("weight", "formula", "expected"),
    [
        ("0.5 ** abs(x)", "x = 0", 1 / 3),
        ("0.5 ** abs(x - 1000000)", "x > 1000000", 1 / 3),
        ("if(x > 0, 1 / x ** 4, 0)", "x = 1", 90 / math.pi**4),
        ("0.5 ** (abs(x) + abs(y - x))", "y = x and x = 0", 1 / 9),
    ],
)
def test_a_weight_over_all_the_integers(weight, formula, expected):
    theory = sitcalc.loads(f"fluent(x, integer). fluent(y, integer). weight({weight}).")
    assert_within_error(theory.bel(formula), expected)


@pytest.mark.parametrize("weight", ["if(x > 0, 1, 0)", "1 / (1 + abs(x))"])
def test_a_weight_with_an_infinite_sum_is_undefined(weight):
    with pytest.raises(sitcalc.UndefinedBelief, match="infinite|normalis"):
        sitcalc.loads(f"fluent(x, integer). weight({weight}).").bel("x = 1")


def test_arrivals_at_every_step_with_a_burst_among_them():
    readings = [1.2, 0.1, 2.5, 29.3, 28.1, 27.7, 30.4] + [29.0] * 10
    sizes, arrivals = np.arange(31), np.arange(200)
    move = np.zeros((31, 31))
    for size in sizes:
        np.add.at(move[size], np.clip(size + arrivals - 2, 0, 30), stats.poisson.pmf(arrivals, 2))
    theory, history, belief = sitcalc.loads(QUEUE), [], np.eye(31)[0]
    tracker = theory.track()
    for z in readings:
        belief = belief @ move * stats.norm.pdf(z, sizes, 1)
        belief /= belief.sum()
        for action in ("wait", None), ("gauge", z):
            history.append(action)
            tracker.do(action)
        assert_within_error(tracker.bel("queue >= 27"), belief[27:].sum())
    assert_within_error(theory.bel("queue >= 29", history), belief[29:].sum())


ARRIVALS = """
fluent(n{domain}).  initially(n, 0).
action(add(_)).     noise(add(K), K, poisson(2)).  ssa(n, add(K), n + K).
action(count(_)).   reading(count(Z), Z, n).
action(share).      ssa(n, share, 1 / (n - 300)).
"""


@pytest.mark.parametrize("last", [60, 500, 10**6])
@pytest.mark.parametrize("history", [["add(_)"], ["add(_)"] * 40, ["add(_)", "count(3)"]])
def test_arrivals_that_can_leave_their_domain_are_reported(last, history):
    theory = sitcalc.loads(ARRIVALS.format(domain=f", between(0, {last})"))
    with pytest.raises(sitcalc.TheoryError, match="action 1 of"):
        theory.bel("n = 1", history)


def test_an_error_at_one_far_value_of_a_sum_of_arrivals_is_reported():
    theory = sitcalc.loads(ARRIVALS.format(domain=""))
    with pytest.raises(sitcalc.TheoryError, match="division by zero"):
        theory.bel("n < 0", ["add(_)"] * 3 + ["share"])
    assert theory.bel("n < 0", ["add(_)", "count(3)", "share"]) == 1


@pytest.mark.parametrize(
    ("theory", "before"), [(COUNT.format(prior="poisson(3)"), []), (ARRIVALS, ["add(_)"])]
)
def test_a_tracker_reports_an_error_in_the_tail(theory, before):
    tracker = sitcalc.loads(theory.replace("{domain}", "")).track()
    tracker.do_all(before).bel("n = 1")
    with pytest.raises(sitcalc.TheoryError, match="division by zero"):
        tracker.do("share")


@pytest.mark.parametrize(
    ("formula", "given", "history", "expected"),
    [
        ("n < 5", None, [], 4e-6),
        ("n mod 7 = 3 and n > 499999.5", None, ["add(2)"], 0.071429),
        ("n > 999990", "n mod 2 = 0", [], 1e-5),
        ("n < 0", None, ["add(-1)"], 0),
    ],
)
def test_a_flat_prior_over_a_million_values_is_summed(formula, given, history, expected):
    belief = count("discrete_uniform(1, 1000000)").bel(formula, history, given=given)
    assert_within_error(belief, expected)


@pytest.mark.parametrize(
    ("share", "poss"),
    [("n * m - 5183", "true"), ("n * m - 5183", "n > 72"), ("n - m ** 2 - 90", "m > 40")],
)
def test_an_error_that_two_far_draws_reach_together_is_reported(share, poss):
    theory = sitcalc.loads(f"""
        fluent(n). fluent(m). fluent(x). prior(n, poisson(3)). prior(m, poisson(4)).
        initially(x, 0).
        action(share). ssa(x, share, if({poss}, 1 / ({share}), 0)).
    """)
    with pytest.raises(sitcalc.TheoryError, match="division by zero"):
        theory.bel("x > 0", ["share"])


def test_an_error_that_no_two_counts_reach_is_not_reported():
    theory = sitcalc.loads("""
        fluent(n). fluent(m). prior(n, poisson(3)). prior(m, poisson(4)).
        action(share). ssa(n, share, 1 / (n * m - 5183.5)).
    """)
    assert_within_error(
        theory.bel("n = -2 / 10367", ["share"]), 1 - (1 - math.exp(-3)) * (1 - math.exp(-4))
    )


def test_one_value_in_a_hundred_million_is_found_exactly():
    theory = sitcalc.loads("""
        fluent(n). prior(n, discrete_uniform(0, 99999999)).
        action(same(_, _)). reading(same(G, Z), Z, bernoulli(if(n = G, 0.99, 0.01))).
        action(below(_, _)). reading(below(G, Z), Z, bernoulli(if(n < G, 0.8, 0.4))).
    """)
    history = ["same(12345678, true)"] * 4 + ["below(25000000.5, true)"]
    one, low, high = 2 * 99**4, 2 * 25_000_000, 74_999_999
    assert_within_error(theory.bel("n = 12345678", history), one / (one + low + high))
    assert_within_error(theory.bel("n > 9e7", history, given="n > 2e7"), 9_999_999 / (1e7 + high))
    assert_within_error(theory.track().do_all(history).bel("n = 7"), 2 / (one + low + high))


def test_two_populations_that_are_thinned_and_mixed():
    theory = sitcalc.loads("""
        fluent(a). fluent(b). prior(a, poisson(60)). prior(b, poisson(9)).
        action(cross(_)). noise(cross(M), M, binomial(a, 0.25)).
        ssa(a, cross(M), a - M). ssa(b, cross(M), b + M).
        action(year(_, _)). noise(year(S, _), S, binomial(a, 0.5)).
        noise(year(_, N), N, poisson(30)).
        ssa(a, year(S, N), S + N).
        action(count(_)). reading(count(Z), Z, binomial(b, 0.2)).
    """)
    # Thinning and adding keep a Poisson count Poisson.
    history = ["cross(_)", "year(_, _)", "cross(_)", "count(11)"]
    rate = 9 + 60 / 4 + (45 / 2 + 30) / 4
    assert_within_error(theory.bel("b =< 40", history), stats.poisson.cdf(29, 0.8 * rate))


def test_a_mixture_of_two_unknown_rates():
    theory = sitcalc.loads("""
        fluent(r(K)) :- member(K, [1, 2]). prior(r(_), geometric(0.2)).
        action(see(_)). reading(see(Z), Z, mixture([1::poisson(r(1) / 4), 1::poisson(r(2) / 4)])).
    """)
    counts, rates = [0, 4, 5, 0, 1, 0, 6, 3, 0, 0, 1, 4] * 2, np.arange(400)
    weights = np.outer(0.8**rates, 0.8**rates)
    for z in counts:
        weights *= np.add.outer(*[stats.poisson.pmf(z, rates / 4)] * 2)
    belief = theory.bel("r(1) =< 5", [("see", z) for z in counts])
    assert_within_error(belief, weights[:6].sum() / weights.sum())


def test_births_and_deaths_over_a_long_history():
    theory = sitcalc.loads("""
        fluent(n). prior(n, poisson(3)).
        action(t(_, _)). noise(t(B, _), B, poisson(1)). noise(t(_, D), D, binomial(n, 0.3)).
        ssa(n, t(B, D), n + B - D).
        action(s(_)). reading(s(Z), Z, poisson(n + 1)).
    """)
    chance, n = random.Random(0), np.arange(120)
    move = stats.binom.pmf(n, n[:, None], 0.7) @ stats.poisson.pmf(n - n[:, None], 1)
    weights, history = stats.poisson.pmf(n, 3), []
    for _ in range(150):
        history += ["t(_, _)", ("s", z := chance.randint(2, 6))]
        weights = weights @ move * stats.poisson.pmf(z, n + 1)
    assert_within_error(theory.bel("n =< 2", history), weights[:3].sum() / weights.sum())


@pytest.mark.parametrize("sensor", ["poisson({})", "normal({}, 1)"])
def test_a_change_point_between_two_unknown_rates(sensor):
    theory = sitcalc.loads(f"""
        fluent(change). fluent(early). fluent(late). prior(change, discrete_uniform(0, 30)).
        prior(early, geometric(0.1)). prior(late, geometric(0.1)).
        action(see(_, _)).
        reading(see(T, Z), Z, {sensor.format("if(T < change, early, late) / 10")}).
    """)
    counts, rates = [4, 5, 2, 3, 6, 1, 4] * 2 + [0, 1, 0, 2] * 4, np.arange(900)
    law = stats.poisson.pmf if "poisson" in sensor else stats.norm.pdf
    chances = law(np.array(counts)[:, None], rates / 10)
    weights = [
        (chances[:t].prod(0) @ 0.9**rates) * (chances[t:].prod(0) @ 0.9**rates) for t in range(31)
    ]
    belief = theory.bel("change = 14", [("see", *seen) for seen in enumerate(counts)])
    assert_within_error(belief, weights[14] / sum(weights))


def test_a_branching_process():
    theory = sitcalc.loads("""
        fluent(n). initially(n, 5). action(breed). ssa(n, breed, poisson(1.2 * n)).
        action(spot(_)). reading(spot(Z), Z, binomial(n, 0.5)).
    """)
    n, history = np.arange(400), []
    weights = 1.0 * (n == 5)
    for z in 3, 4, 2, 30, 25:
        history += ["breed", ("spot", z)]
        weights = weights @ stats.poisson.pmf(n, 1.2 * n[:, None]) * stats.binom.pmf(z, n, 0.5)
    assert_within_error(theory.bel("n < 50", history), weights[:50].sum() / weights.sum())


@pytest.mark.parametrize(
    ("last", "history"),
    [
        ("ssa(x, end, 1 / (x - 5183))", ["grow(_)", "grow(_)", "end"]),
        ("likelihood(end, 1 / (x * m - 5183) ** 2)", ["grow(_)", "end"]),
    ],
)
def test_an_error_over_several_turns_or_at_a_pole_is_reported(last, history):
    theory = sitcalc.loads(f"""
        fluent(x). initially(x, 1). fluent(m). prior(m, poisson(4)). action(end). {last}.
        action(grow(_)). noise(grow(N), N, poisson(3)). ssa(x, grow(N), x * N).
    """)
    with pytest.raises(sitcalc.TheoryError, match="division by zero"):
        theory.bel("x > 0", history)
