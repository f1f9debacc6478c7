"""One table in time order: long histories, unlikely worlds, ties and growing sets of rows."""

import math
import random
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from unittest.mock import patch

import numpy as np
import pytest
from scipy import special, stats
from support import only, theory

import sitcalc
from sitcalc.evaluate.block import Settings, Unsuited
from sitcalc.evaluate.discrete import Discrete, exact_probability

RING = """
fluent(pos).
prior(pos, discrete_uniform(0, {last})).
action(step(_)).    noise(step(S), S, categorical([1::0, 8::1, 1::2])).
ssa(pos, step(S), (pos + S) mod ({last} + 1)).
action(look(_)).    reading(look(Z), Z, bernoulli(if(pos mod 7 < 3, 0.8, 0.3))).
action(gps(_)).     reading(gps(Z), Z, normal(pos, {deviation})).
"""

STILL = """
fluent(x).
prior(x, discrete_uniform(0, {last})).
action(shift).      ssa(x, shift, (x + 2) mod ({last} + 1)).
action(hint(_)).    likelihood(hint(Z), if(x mod 2 = Z, 0.9, 0.1)).
action(near(_)).    likelihood(near(Z), if(abs(x / 10 - Z) =< 0.1, 1, 0)).
action(gauge(_)).   reading(gauge(Z), Z, normal(x, 0.01)).
action(see(_)).     reading(see(Z), Z, x).
action(mixed(_)).   reading(mixed(Z), Z, if(x = 0, normal(0, 0.001), categorical([1::0, 999::1]))).
action(weigh(_)).   likelihood(weigh(Z), x + 0.5 - Z).
"""

WALK = """
fluent(x).
initially(x, 0).
action(hop).        ssa(x, hop, categorical([1::x - 1, 1::x + 1])).
action(near(_)).    likelihood(near(Z), if(abs(x - Z) =< 1.25, 1, 0)).
"""


@pytest.fixture(autouse=True)
def table_alone():
    with only("Discrete"):
        yield


def still(last):
    return sitcalc.loads(STILL.format(last=last))


def ring_case(size, deviation, seed):
    """A history, and the log-weight of each cell after it by the forward algorithm."""
    chance, cells = random.Random(seed), np.arange(size)
    pos, logs, history = 0, np.full(size, -math.log(size)), []
    door = np.where(cells % 7 < 3, 0.8, 0.3)
    for _ in range(300):
        pos = (pos + chance.choices([0, 1, 2], [1, 8, 1])[0]) % size
        moved = [np.roll(logs, s) + math.log(p) for s, p in enumerate([0.1, 0.8, 0.1])]
        seen = chance.random() < door[pos]
        logs = np.logaddexp.reduce(moved) + np.log(door if seen else 1 - door)
        history += [("step", None), ("look", bool(seen))]
        if chance.random() < 0.2:
            history.append(("gps", chance.gauss(pos, deviation)))
            logs = logs + stats.norm.logpdf(history[-1][1], cells, deviation)
    return history, logs


@pytest.mark.parametrize("size", [3, 11, 40, 300])
@pytest.mark.parametrize("deviation", [0.1, 3, 60])
def test_a_hidden_markov_model_matches_the_forward_algorithm(size, deviation):
    ring = sitcalc.loads(RING.format(last=size - 1, deviation=deviation))
    history, logs = ring_case(size, deviation, size)
    belief = ring.bel("pos mod 2 = 0", history)
    assert belief.method == "sum"
    assert abs(belief - special.softmax(logs)[::2].sum()) <= belief.error + 1e-12 < 1e-9
    assert ring.log_evidence(history) == pytest.approx(special.logsumexp(logs), rel=1e-12)
    last = logs.argmin()
    given = ring.bel(f"pos = {last}", history, given=f"pos = {last} or pos = {(last + 1) % size}")
    assert given == pytest.approx(special.expit(logs[last] - logs[(last + 1) % size]), rel=1e-7)


def test_threads_share_what_is_compiled():
    ring = sitcalc.loads(RING.format(last=19, deviation=3))
    cases = [ring_case(20, 3, seed) for seed in range(6)]
    with ThreadPoolExecutor(6) as pool:
        beliefs = list(pool.map(lambda case: ring.bel("pos < 9", case[0]), cases))
    assert beliefs == pytest.approx([special.softmax(logs)[:9].sum() for _, logs in cases])


@pytest.mark.parametrize("last", [3, 49])
@pytest.mark.parametrize("count", [400, 3000])
@pytest.mark.parametrize("between", [[], ["shift"]])
def test_a_world_too_unlikely_for_a_float_comes_back(last, count, between):
    history = [("hint", 0), *between] * count + [("hint", 1), *between] * count
    belief = still(last).bel("x mod 2 = 0", history)
    assert abs(belief - 0.5) <= belief.error < 1e-9


def test_only_an_exact_zero_removes_a_row():
    assert still(9).bel("x = 9", [("gauge", 0.001)] * 30 + [("see", 9)]) == 1


def test_a_tiny_probability_keeps_its_digits():
    assert still(1).bel("x = 1", [("hint", 0)] * 300) == pytest.approx(9.0**-300, rel=1e-9, abs=0)


def test_a_tie_among_distinct_real_readings_is_exact():
    assert abs(7 / 10 - 0.8) > 0.1
    readings = [("near", round(0.75 + k / 1000, 3)) for k in range(40)]
    assert still(20).bel("x = 7", [*readings, ("near", 0.8)]) == pytest.approx(0.5)
    assert still(20).bel("x = 7", [*readings, "near(0.8000000000000000001)"]) == 0


def test_a_rational_reached_through_roots_is_found_in_a_list():
    roots = sitcalc.loads("fluent(x). prior(x, categorical([1::0.1, 3::0.2])).")
    assert roots.bel("sqrt(x) * sqrt(x) in [0.1, 0.3]") == pytest.approx(0.25)


def test_the_first_impossible_reading_of_many_is_named():
    history = [("near", 0.75 + k / 10000) for k in range(300)]
    history[217] = ("near", 1.234)
    with pytest.raises(sitcalc.UndefinedBelief) as stop:
        still(20).bel("x = 7", history)
    assert stop.value.index == 217


def test_an_error_counts_only_in_worlds_with_weight():
    history = [("near", 0.75 + k / 1000) for k in range(30)] + [("weigh", 3.3)] * 30
    expected = 4.2**30 / (4.2**30 + 5.2**30)
    assert still(20).bel("x = 7", history) == pytest.approx(expected)
    with pytest.raises(sitcalc.TheoryError, match=r"is -0\.1, which is negative"):
        still(20).bel("x = 7", [*history, ("weigh", 7.6)])


def test_mass_outweighs_density_unless_its_world_is_lost():
    history = [("mixed", 0)] * 20
    assert still(1).bel("x = 1", history) == 1
    assert still(1).bel("x = 0", [*history, ("see", 0)]) == 1


def test_a_random_walk_has_as_many_rows_as_it_needs():
    belief = sitcalc.loads(WALK).bel("x = 20", ["hop"] * 400)
    assert belief == pytest.approx(stats.binom.pmf(210, 400, 0.5), rel=1e-11)


def test_a_long_walk_keeps_its_far_tail():
    walk, history = sitcalc.loads(WALK), ["hop"] * 2000
    assert walk.bel("x = 20", history) == pytest.approx(stats.binom.pmf(1010, 2000, 0.5), rel=1e-11)
    assert walk.bel("x = 2000", history, given="x >= 1998") == pytest.approx(1 / 2001, rel=1e-11)


def test_a_walk_with_readings_and_a_domain_that_it_just_keeps():
    text = WALK.replace("fluent(x)", "fluent(x, between(-150, 150))")
    walk = sitcalc.loads(text + "action(gps(_)). reading(gps(Z), Z, normal(x, 30)).")
    weights, cells = np.eye(301)[150], np.arange(-150, 151)
    history, expected = [], [0]
    for z in np.linspace(0, 20, 150):
        history += ["hop", ("gps", z)]
        weights = np.convolve(weights, [0.5, 0, 0.5], "same")
        expected.append(weights[cells > 3].sum() / weights.sum())
        weights *= stats.norm.pdf(z, cells, 30) * 30
        expected.append(weights[cells > 3].sum() / weights.sum())
    assert walk.trace("x > 3", history) == pytest.approx(expected, abs=1e-12)
    with pytest.raises(sitcalc.TheoryError, match="action 301 of 340"):
        walk.bel("x > 3", history + ["hop"] * 40)


@pytest.mark.parametrize(("size", "deviation"), [(3, 3), (40, 0.1), (40, 3), (300, 60)])
def test_a_whole_trace_is_the_belief_after_each_action(size, deviation):
    ring = sitcalc.loads(RING.format(last=size - 1, deviation=deviation))
    history, _ = ring_case(size, deviation, size)
    with patch("sitcalc.evaluate.along.Along._step_by_step", side_effect=AssertionError):
        trace = ring.trace("pos mod 3 = 0", history)
    for length in range(0, len(history), 37):
        belief = ring.bel("pos mod 3 = 0", history[:length])
        assert trace[length] == pytest.approx(belief, rel=1e-9, abs=1e-300)
        assert abs(trace[length] - belief) <= trace[length].error + belief.error + 1e-300 < 1e-9


def test_a_trace_follows_a_world_down_and_back():
    history = [("hint", 0), "shift"] * 1000 + [("hint", 1), "shift"] * 1000
    leads = np.cumsum([0] + [1, 0] * 1000 + [-1, 0] * 1000)
    expected = special.expit(-leads * math.log(9))
    assert still(49).trace("x mod 2 = 1", history) == pytest.approx(expected, rel=1e-9, abs=1e-300)


def test_a_walk_goes_on_when_its_memory_is_full():
    history = [action for k in range(1, 301) for action in ("hop", ("near", k + 0.1))]
    with patch("sitcalc.evaluate.discrete.transitions._MOST_ENTRIES", 50_000):
        assert sitcalc.loads(WALK).log_evidence(history) == pytest.approx(300 * math.log(0.5))


def test_a_history_of_a_hundred_thousand_actions():
    history = [("sonar", 5)] + [("fwd", -1), ("sonar", 6), ("fwd", 1), ("sonar", 5)] * 25_000
    wall = theory("wall_discrete")
    assert wall.bel("h =< 5", history) == pytest.approx(2 / 3, abs=1e-12)
    assert wall.log_evidence(history) == pytest.approx(math.log(0.3) - 50_001 * math.log(3))


def test_the_posterior_of_numbers_and_symbols():
    walk = sitcalc.loads(WALK).posterior("x", ["hop"] * 4)
    assert walk.atoms == pytest.approx({2 * k - 4: math.comb(4, k) / 16 for k in range(5)})
    assert (walk.mean, walk.variance) == pytest.approx((0, 4))
    sides = theory("coin").posterior("side", ["peek(heads)"]).sample(4000)
    assert np.mean(sides == "heads") == pytest.approx(0.9, abs=0.02)


def test_earlier_queries_change_no_sample():
    fresh, used = (sitcalc.loads(WALK) for _ in range(2))
    used.bel("x = 0", ["hop", "near(2)", "hop", "hop", "hop"])
    first, second = (walk.posterior("x", ["hop"] * 4).sample(50) for walk in (fresh, used))
    assert first.tolist() == second.tolist()


def test_a_short_history_meets_a_fine_tolerance():
    belief = theory("wall_discrete").bel("h =< 5", ["sonar(5)"], tolerance=1e-13)
    assert abs(Fraction(belief) - Fraction(2, 3)) <= belief.error


def exactly(model, formula, history=()):
    question = model.regressor.question(history, [formula])
    return exact_probability(question.run, *question.terms)


def test_exact_weights_give_a_rational():
    assert exactly(still(1), "x = 1", [("hint", 0)] * 400) == Fraction(1, 9**400 + 1)


def test_exact_weights_refuse_what_is_not_rational():
    with pytest.raises(Unsuited, match="not rational"):
        exactly(still(1), "x = 1", [("gauge", 0.3)])
    with pytest.raises(Unsuited, match="too many values"):
        exactly(sitcalc.loads("fluent(n). prior(n, poisson(2))."), "n = 1")


@pytest.mark.parametrize(("size", "deviation"), [(3, 3), (40, 30), (300, 60)])
def test_steps_taken_singly_agree_with_the_forward_algorithm(size, deviation):
    ring = sitcalc.loads(RING.format(last=size - 1, deviation=deviation))
    history, logs = ring_case(size, deviation, size)
    question = ring.regressor.question(history, ["pos mod 2 = 0"])
    value, error, _ = Discrete.of(question.run, Settings(batching=False)).probability(
        *question.terms
    )
    assert abs(value - special.softmax(logs)[::2].sum()) <= error + 1e-12 < 1e-9


def test_a_condition_means_the_same_whichever_of_its_literals_were_asked_before():
    pair = sitcalc.loads(
        "fluent(v(I)) :- member(I, [1, 2]). prior(v(_), discrete_uniform(1, 3)). "
        "fluent(w). prior(w, bernoulli(0.5)). fluent(s). initially(s, none). "
        "action(name(_)). ssa(s, name(X), X)."
    )
    assert pair.bel("v(1) = 1 and not w") == pytest.approx(1 / 6)
    assert pair.bel("v(1) = 1 and not w or v(2) = 1") == pytest.approx(1 / 6 * 2 / 3 + 1 / 3)
    assert pair.bel("not w and s = bob", ["name(bob)"]) == pytest.approx(0.5)
    with pytest.raises(sitcalc.QueryError, match="bob"):
        pair.bel("not w and s = bob")


@pytest.mark.parametrize(
    "test", ["A + B = 0.3", "A * 3 - B / 2 >= 0.2", "max(A, B) - A =< 0.1", "sqrt(B) * 10 > 3"]
)
def test_a_tie_between_the_numbers_of_many_actions_is_decided_exactly(test):
    counter = sitcalc.loads(
        f"fluent(n). initially(n, 0). action(try(_, _)). ssa(n, try(A, B), n + if({test}, 1, 0))."
    )
    history = [("try", a / 100, b / 100) for a in range(0, 40, 5) for b in (9, 10, 15, 20, 25, 30)]
    holds = {
        "A + B = 0.3": lambda a, b: a + b == 30,
        "A * 3 - B / 2 >= 0.2": lambda a, b: 6 * a - b >= 40,
        "max(A, B) - A =< 0.1": lambda a, b: b - a <= 10,
        "sqrt(B) * 10 > 3": lambda a, b: b > 9,
    }[test]
    count = sum(holds(round(100 * a), round(100 * b)) for _, a, b in history)
    assert counter.bel(f"n = {count}", history) == 1
