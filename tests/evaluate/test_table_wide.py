"""Theories with too many fluents for one table."""

import random
from fractions import Fraction

import numpy as np
import pytest
from scipy import special, stats
from support import THEORIES, only, theory

import sitcalc
from sitcalc.evaluate.block import Settings, Unsuited
from sitcalc.evaluate.discrete import Discrete, exact_probability

COUNT = "sum(I, lamp, if(lit(I), 1, 0))"
CHAIN = np.array([[0.7, 0.3], [0.2, 0.8]])

MORE_LAMPS = f"""
action(check(I, _)) :- lamp(I).
reading(check(I, Z), Z, lit(I)).
action(share(I, J)) :- lamp(I), lamp(J).
likelihood(share(I, J), 1 / if(lit(I) and lit(J), 0, 1)).
action(meter(_)).
reading(meter(Z), Z, normal({COUNT}, 3)).
"""

COINS = """
lamp(I) :- between(1, 60, I).
fluent(lit(I)) :- lamp(I).
prior(lit(_), bernoulli(0.3)).
fluent(at).
prior(at, discrete_uniform(1, 60)).
action(look(_)).
reading(look(Z), Z, lit(at)).
action(test(_)).
poss(test(K), sum(I, between(1, 10), if(lit(I), K, 1)) > 20).
action(stir).
ssa(lit(I), stir, bernoulli(if(lit(I) = lit(J), 0.7, 0.2))) :- lamp(I), J is I mod 60 + 1.
"""

SWITCHES = """
switch(I) :- between(1, 500, I).
fluent(on(I)) :- switch(I).
initially(on(_), false).
fluent(count).
initially(count, 0).
action(press(I)) :- switch(I).
poss(press(I), on(I) or count < 400).
ssa(on(I), press(I), not on(I)).
ssa(count, press(I), if(on(I), count - 1, count + 1)).
"""


@pytest.fixture(autouse=True)
def table_alone():
    with only("Discrete"):
        yield


@pytest.fixture(scope="module")
def lamps():
    return sitcalc.loads((THEORIES / "lamps.pl").read_text() + MORE_LAMPS)


def lit_counts():
    """The distribution of the number of lamps that start lit."""
    joint = np.zeros((201, 2))
    joint[0, 0] = joint[1, 1] = 0.5
    for _ in range(199):
        joint = joint @ CHAIN
        joint[:, 1] = np.roll(joint[:, 1], 1)
    return joint.sum(1)


def test_peeks_and_toggles_match_forward_backward(lamps):
    chance, history = random.Random(0), []
    likelihoods, is_flipped = np.ones((201, 2)), np.zeros(201, bool)
    tracker = lamps.track()
    for _ in range(120):
        lamp, seen = chance.randint(70, 130), chance.random() < 0.5
        if chance.random() < 0.4:
            history.append(("toggle", lamp))
            is_flipped[lamp] ^= True
        else:
            history.append(("peek", lamp, seen))
            likelihoods[lamp] *= np.roll([0.2, 0.9] if seen else [0.8, 0.1], int(is_flipped[lamp]))
        tracker.do(history[-1])
    forward, backward = np.full(2, 0.5), np.ones(2)
    for lamp in range(2, 101):
        forward = forward @ CHAIN * likelihoods[lamp]
    for lamp in range(200, 100, -1):
        backward = CHAIN @ (likelihoods[lamp] * backward)
    expected = (forward * backward)[int(not is_flipped[100])] / (forward @ backward)
    for belief in lamps.bel("lit(100)", history), tracker.bel("lit(100)"):
        assert abs(belief - expected) <= belief.error < 1e-10


def test_a_question_about_every_lamp(lamps):
    formula = "forall(I, lamp, lit(I))"
    assert lamps.bel(formula) == pytest.approx(0.5 * 0.8**199, rel=1e-11, abs=0)
    question = lamps.regressor.question([], [formula])
    assert exact_probability(question.run, *question.terms) == Fraction(4, 5) ** 199 / 2


def test_a_count_of_chained_lamps(lamps):
    assert lamps.bel(f"{COUNT} >= 130") == pytest.approx(lit_counts()[130:].sum(), rel=1e-11)


def test_repeated_readings_of_a_count(lamps):
    readings = [140.2, 143.9, 138.5]
    logs = np.log(lit_counts()) + sum(stats.norm.logpdf(z, np.arange(201), 3) for z in readings)
    history = [("meter", z) for z in readings]
    assert lamps.log_evidence(history) == pytest.approx(special.logsumexp(logs), rel=1e-11)


def test_a_count_of_independent_coins():
    belief = sitcalc.loads(COINS).bel(f"{COUNT} >= 25")
    assert belief == pytest.approx(stats.binom.sf(24, 60, 0.3), rel=1e-11)


def test_a_wide_sum_follows_the_numbers_of_each_action():
    evidence = sitcalc.loads(COINS).log_evidence(["test(12)", "test(4)", "test(6)"])
    assert evidence == pytest.approx(stats.binom.logsf(3, 10, 0.3))


def test_a_million_pairs_of_values():
    pair = sitcalc.loads(
        "fluent(v(I)) :- member(I, [1, 2]). prior(v(_), discrete_uniform(1, 1000))."
    )
    assert pair.bel("v(1) < v(2)") == pytest.approx(0.4995, rel=1e-12)
    assert pair.bel("v(1) = 1", given="(v(1) - v(2)) // 500 = -2") == pytest.approx(2 / 500)


def test_large_integers_are_not_rounded():
    pair = sitcalc.loads("fluent(v(I)) :- member(I, [1, 2]). prior(v(_), discrete_uniform(1, 30)).")
    assert pair.bel("v(1) + 2 ** 60 = v(2) + 2 ** 60") == pytest.approx(1 / 30)


def test_a_fluent_as_the_argument_of_sixty_others():
    belief = sitcalc.loads(COINS).bel("lit(5)", ["look(true)"])
    assert belief == pytest.approx((1 + 59 * 0.3) / 60)


def test_a_part_without_a_value_matters_only_where_it_is_looked_at():
    belief = sitcalc.loads(COINS).bel(f"if({COUNT} > 0, if(lit(1), 1, 0) / {COUNT}, 0) = 1")
    assert belief == pytest.approx(0.3 * 0.7**59, rel=1e-11, abs=0)


PEEKS = [("peek", lamp, True) for lamp in range(1, 201, 9)]


def test_the_first_action_that_leaves_no_world_is_named(lamps):
    history = [("check", 50, True), ("relay", 50), *PEEKS, ("check", 51, False), ("check", 3, True)]
    with pytest.raises(sitcalc.UndefinedBelief) as stop:
        lamps.bel("lit(7)", history)
    assert stop.value.index == len(history) - 2


def test_an_error_counts_only_in_worlds_with_weight(lamps):
    history = [*PEEKS, ("relay", 50), ("toggle", 51), ("share", 50, 51)]
    assert lamps.bel("lit(50) and lit(51)", history) == 0
    with pytest.raises(sitcalc.TheoryError, match="division by zero"):
        lamps.bel("lit(50)", [*history, ("share", 50, 52)])


def test_shifted_bits_stay_independent():
    history = random.Random(0).choices(["left", "right", "flip"], k=500)
    register = theory("register")
    assert register.bel("forall(I, place, bit(I))", history) == pytest.approx(
        2.0**-64, rel=1e-12, abs=0
    )
    turn = (history.count("left") - history.count("right")) % 64
    assert register.bel(f"bit(0) = after(0, bit({turn}))", [a for a in history if a != "flip"]) == 1


def test_a_deterministic_theory_with_many_fluents():
    switches, chance, on, history = sitcalc.loads(SWITCHES), random.Random(0), set(), []
    for _ in range(1500):
        history.append(("press", chance.randint(1, 500)))
        on ^= {history[-1][1]}
    assert switches.bel(f"count = {len(on)}", history) == 1
    with pytest.raises(sitcalc.UndefinedBelief) as stop:
        switches.bel("count = 0", [("press", switch) for switch in range(1, 501)])
    assert stop.value.index == 400


def test_what_is_too_wide_is_refused():
    with pytest.raises(Unsuited, match="too many fluents depend on each other"):
        question = sitcalc.loads(COINS).regressor.question(["stir"] * 40, ["lit(1)"])
        Discrete.of(question.run, Settings()).probability(*question.terms)


@pytest.mark.parametrize(
    "none",
    [
        "product(I, cause, if(c(I), 1 - (I mod {k} + 2) / 10, 1))",
        "exp(sum(I, cause, if(c(I), log(1 - (I mod {k} + 2) / 10), 0)))",
    ],
)
def test_two_noisy_ors_of_sixty_causes(none):
    theory = sitcalc.loads(f"""
        cause(I) :- between(1, 60, I).  fluent(c(I)) :- cause(I).  prior(c(_), bernoulli(0.04)).
        fluent(f).  prior(f, bernoulli(1 - {none.format(k=5)})).
        action(see(_)).  reading(see(Z), Z, bernoulli(1 - {none.format(k=3)})).
    """)
    causes = np.arange(1, 61)
    q, r = 1 - (causes % 5 + 2) / 10, 1 - (causes % 3 + 2) / 10

    def both(priors):
        """By inclusion and exclusion (Heckerman's Quickscore)."""
        return 1 + sum(
            s * np.prod(1 - priors + priors * x) for s, x in [(-1, q), (-1, r), (1, q * r)]
        )

    expected = 0.04 * both(np.where(causes == 1, 1, 0.04)) / both(np.full(60, 0.04))
    assert theory.bel("c(1)", ["see(true)"], given="f") == pytest.approx(expected, rel=1e-11)


def test_evidence_is_applied_before_elimination():
    """The causes of any one effect are few, but together they are tied too tightly to sum."""
    theory = sitcalc.loads("""
        cause(I) :- between(1, 30, I).  fluent(c(I)) :- cause(I).  prior(c(_), bernoulli(0.5)).
        fluent(e(I, J)) :- cause(I), cause(J), I < J.
        prior(e(I, J), bernoulli(if(c(I) = c(J), 0.6, 0.4))).
    """)
    effects = " and ".join(f"e({i}, {j})" for i in range(1, 31) for j in range(i + 1, 31))
    known = " and ".join(f"c({i})" if i < 18 else f"not c({i})" for i in range(2, 31))
    assert theory.bel("c(1)", given=f"{effects} and {known}") == pytest.approx(27 / 35)


def test_the_sum_of_two_numbers_of_four_digits():
    theory = sitcalc.loads("""
        fluent(d(W, I)) :- member(W, [a, b]), between(0, 3, I).
        prior(d(_, _), discrete_uniform(0, 9)).
        define(number(W), sum(I, between(0, 3), 10 ** I * d(W, I))).
    """)
    assert theory.bel("number(a) + number(b) = 11734") == pytest.approx(8265e-8, rel=1e-12)


def test_a_count_of_many_bits_that_keep_changing():
    theory = sitcalc.loads(f"""
        lamp(I) :- between(1, 17, I).  fluent(lit(I)) :- lamp(I).  prior(lit(_), bernoulli(0.3)).
        action(shake(I)) :- lamp(I).  ssa(lit(I), shake(I), bernoulli(if(lit(I), 0.8, 0.3))).
        action(meter(_)).  reading(meter(Z), Z, normal({COUNT}, 1)).
    """)
    chance, history, counts = random.Random(0), [], np.indices([2] * 17).sum(0)
    weights = 0.3**counts * 0.7 ** (17 - counts)
    for _ in range(5):
        history += [("shake", lamp := chance.randint(1, 4)), ("meter", z := chance.uniform(3, 9))]
        weights = np.moveaxis(np.moveaxis(weights, lamp - 1, -1) @ CHAIN, -1, lamp - 1)
        weights = weights * stats.norm.pdf(z, counts)
    assert theory.bel("lit(1)", history) == pytest.approx(weights[1].sum() / weights.sum())


def test_many_absent_findings_tie_no_causes_together():
    theory = sitcalc.loads("""
        cause(I) :- between(1, 26, I).  fluent(c(I)) :- cause(I).  prior(c(_), bernoulli(0.5)).
        fluent(f(K)) :- cause(K).
        prior(f(K), bernoulli(1 - product(I, cause, if(c(I), 1 - (I + K) / 900, 1)))).
    """)
    odds = np.prod([1 - (1 + k) / 900 for k in range(1, 27)])
    absent = " and ".join(f"not f({k})" for k in range(1, 27))
    assert theory.bel("c(1)", given=absent) == pytest.approx(odds / (1 + odds), rel=1e-11)


TABLE = """
v(V) :- between(1, 6, V).  fluent(p(I), [1, 2, 3, 4, 5, 6]) :- between(1, 3, I).
prior(p(I), discrete_uniform(1, 6)) :- between(1, 3, I).
fluent(c).  prior(c, t(p(1), p(2), p(3))).
define(t(A, B, C), bernoulli(P)) :- v(A), v(B), v(C), {only}, P is (A * 49 + B * 7 + C) / 400.
"""


def test_a_table_of_many_rows_under_evidence():
    a, b, c = np.indices([6] * 3) + 1
    weights = (a * 49 + b * 7 + c) * (b > 1) * (c > a)
    belief = sitcalc.loads(TABLE.format(only="true")).bel(
        "p(1) = 2", given="c and p(2) > 1 and p(3) > p(1)"
    )
    assert belief == pytest.approx(weights[1].sum() / weights.sum(), rel=1e-12)


@pytest.mark.parametrize("only", ["A < 6", "A + B + C < 18", "C > 1"])
def test_a_row_that_the_domains_allow_is_still_missed(only):
    with pytest.raises(sitcalc.TheoryError):
        sitcalc.loads(TABLE.format(only=only)).bel("c")


def test_a_long_elimination_ends_at_the_timeout():
    theory = sitcalc.loads(COINS.replace("60", "21"))
    with pytest.raises(sitcalc.LimitExceeded, match="timeout"):
        theory.bel("lit(1)", ["stir"] * 300, timeout=0.5)


def conditional_table(chance):
    """Rows that are not normalised, with zeros, over a symbol, a number and a truth value."""
    rows = {
        (a, b, c): [chance.choice([0, 1, 2, 7]), chance.randint(1, 5), chance.choice([0, 3])]
        for a in "uvw"
        for b in (1, 2, 3)
        for c in ("true", "false")
    }
    text = """
        fluent(a, [u, v, w]).  prior(a, categorical([1::u, 1::v, 1::w])).
        fluent(b, [1, 2, 3]).  prior(b, discrete_uniform(1, 3)).
        fluent(c, bool).  prior(c, bernoulli(0.5)).
        fluent(d).  prior(d, t(a, b, c)).
        action(redo).  ssa(d, redo, t(a, b, c)).
    """
    for (a, b, c), (x, y, z) in rows.items():
        text += f"define(t({a}, {b}, {c}), categorical([{x}::0, {y}::1, {z}::0.5])).\n"
    return text, {key: [Fraction(w, sum(row)) for w in row] for key, row in rows.items()}


@pytest.mark.parametrize("seed", range(3))
def test_a_conditional_table_gives_each_row_its_own_chances(seed):
    text, rows = conditional_table(random.Random(seed))
    table = sitcalc.loads(text)
    for history in [], ["redo"]:
        for a in "uvw":
            seen = {key: row[1] for key, row in rows.items() if key[0] == a and key[2] == "false"}
            expected = seen[a, 2, "false"] / sum(seen.values())
            belief = table.bel("b = 2", history, given=f"d = 1 and a = {a} and not c")
            assert belief == pytest.approx(float(expected), rel=1e-13)
    question = table.regressor.question([], ["d = 0.5"])
    expected = sum(row[2] for row in rows.values()) / len(rows)
    assert exact_probability(question.run, *question.terms) == expected


def test_few_states_are_listed_where_dense_tables_would_be_costly():
    """A fire spreads over nine cells. Of the 2^18 joint values, a cell's two fluents allow 3^9."""
    theory = sitcalc.loads("""
        cell(I) :- between(0, 8, I).  action(wait).
        fluent(lit(I)) :- cell(I).  prior(lit(I), bernoulli(if(I = 0, 1, 0))).
        fluent(spent(I)) :- cell(I).  initially(spent(_), false).
        ssa(spent(I), wait, spent(I) or lit(I)).
        ssa(lit(I), wait, if(lit(I), true, if(spent(I), false,
            bernoulli(sum(J, cell, if(lit(J), 0.01, 0)))))).
    """)
    counts, others = np.eye(10)[1], 9 - np.arange(10)[:, None]
    spread = stats.binom.pmf(np.arange(10) - 9 + others, others, (9 - others) / 100)
    expected = counts @ np.linalg.matrix_power(spread, 40) @ (np.arange(10) - 1) / 8
    assert theory.bel("lit(8)", ["wait"] * 40, timeout=20) == pytest.approx(expected, rel=1e-11)
