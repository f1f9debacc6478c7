"""Reals that are only compared or rounded, beside more discrete modes than a mixture can hold."""

import random
from itertools import pairwise

import numpy as np
import pytest
from scipy import special, stats

import sitcalc
from sitcalc.evaluate.block import Settings, Unsuited
from sitcalc.evaluate.discrete import Discrete

LAWS = {
    "uniform(-1, 3)": stats.uniform(-1, 4),
    "beta(2, 5)": stats.beta(2, 5),
    "truncated(normal(1, 2), -2, 2.5)": stats.truncnorm(-1.5, 0.75, 1, 2),
    "truncated(gamma(3, 0.5), 0, 3)": None,
}
STAIRS = {"floor": np.floor, "ceiling": np.ceil, "round": np.rint}


def cdf(law, x):
    if LAWS[law]:
        return LAWS[law].cdf(x)
    return stats.gamma.cdf(np.clip(x, 0, 3), 3, scale=0.5) / stats.gamma.cdf(3, 3, scale=0.5)


@pytest.mark.parametrize("seed", range(12))
def test_a_rounded_real_sets_the_odds_of_a_large_count(seed):
    chance = random.Random(seed)
    law, stair, slope = [*LAWS][seed % 4], [*STAIRS][seed % 3], chance.choice([-4, 2, 5])
    limit, seen = chance.choice([0.1, 0.35, 0.6]), chance.randint(900, 1100)
    theory = sitcalc.loads(f"""
        fluent(x).  prior(x, {law}).
        fluent(n).  prior(n, binomial(2000, 0.5 + {stair}({slope} * x + 0.3) / 100)).
        action(probe(_, _)).  reading(probe(L, Z), Z, bernoulli(if(x > L, 0.9, 0.3))).
    """)
    # Every cut is a multiple of 1/200.
    edges = np.arange(-400, 601) / 200
    x = np.array([(low + high) / 2 for low, high in pairwise(edges)])
    weights = np.diff(cdf(law, edges)) * np.where(x > 0.2, 0.9, 0.3) * np.where(x > 0.45, 0.1, 0.7)
    weights *= stats.binom.pmf(seen, 2000, 0.5 + STAIRS[stair](slope * x + 0.3) / 100)
    belief = theory.bel(
        f"x < {limit}", ["probe(0.2, true)", "probe(0.45, false)"], given=f"n = {seen}"
    )
    assert belief.method == "sum"
    assert belief == pytest.approx(weights[x < limit].sum() / weights.sum(), abs=1e-11)
    assert belief.error < 1e-8


COPIES = """
fluent(x).  prior(x, mixture([1::0.5, 3::uniform(0, 1)])).
fluent(same).  prior(same, bernoulli(0.5)).
fluent(y).  prior(y, if(same, x, uniform(0, 1))).
fluent(n).  prior(n, binomial(2000, if(y > 0.75, 0.51, 0.5))).
"""


def test_a_copy_and_an_atom_keep_their_ties():
    theory = sitcalc.loads(COPIES)
    belief = theory.bel("y = 0.5 or y > 0.9 and n >= 0", given="x = 0.5 or x > 0.8")
    assert belief.method == "sum"
    assert belief == pytest.approx(0.5 * (0.25 + 0.075) / 0.4 + 0.5 * 0.1, abs=1e-12)


def test_a_question_about_the_real_itself_is_left_to_another_method():
    belief = sitcalc.loads(COPIES).bel("x * x < 0.16 and n >= 0", samples=4000)
    assert abs(belief - 0.3) <= belief.error < 0.05


def test_a_stretch_whose_mass_underflows_is_not_taken_for_impossible():
    theory = sitcalc.loads("""
        fluent(p).  prior(p, beta(300, 300)).
        fluent(n).  prior(n, binomial(4000, (floor(20 * p) + 0.5) / 20)).
    """)
    masses = np.diff(special.betainc(300, 300, np.linspace(0, 1, 21)))
    expected = masses @ stats.binom.sf(2200, 4000, np.arange(0.025, 1, 0.05))
    assert theory.bel("n > 2200") == pytest.approx(expected, rel=1e-9)
    question = theory.regressor.question([], ["p > 0.99 and n >= 0"])
    with pytest.raises(Unsuited, match="too far out"):
        Discrete.of(question.run, Settings()).probability(*question.terms)
