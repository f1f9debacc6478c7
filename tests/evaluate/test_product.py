"""A question that joins independent parts, each of which is exact."""

import math
import random

import numpy as np
import pytest
from scipy import integrate, stats

import sitcalc

ARMS = """
arm(I) :- between(1, 5, I).
fluent(p(I)) :- arm(I).  prior(p(_), beta(1, 1)).
action(pull(I, _)) :- arm(I).  reading(pull(I, Z), Z, bernoulli(p(I))).
define(best, max(max(p(1), p(2)), max(p(3), max(p(4), p(5))))).
"""
FOUR = """
fluent(x(I)) :- between(1, 4, I).  define(total, x(1) + x(2) + x(3) + x(4)).
action(small(_)).  reading(small(Z), Z, bernoulli(if(x(4) < 0.4, 0.6, 0.2))).
"""


def pulls(count):
    """A history, and the posterior of each arm."""
    source = random.Random(count)
    arms = [source.randint(1, 5) for _ in range(count)]
    history = [("pull", arm, source.random() < 0.4 + 0.02 * arm) for arm in arms]
    counts = [[history.count(("pull", arm, z)) + 1 for z in (True, False)] for arm in range(1, 6)]
    return history, [stats.beta(*own) for own in counts]


def last_is_best(laws):
    def density(x):
        return laws[-1].pdf(x) * math.prod(law.cdf(x) for law in laws[:-1])

    return integrate.quad(density, 0, 1, points=[0.4, 0.5, 0.6])[0]


def test_the_chance_that_an_arm_is_the_best_after_a_long_history():
    history, laws = pulls(2000)
    belief = sitcalc.loads(ARMS).bel("p(5) >= best", history)
    assert abs(belief - last_is_best(laws)) <= belief.error < 0.0025
    assert belief.method == "sampling" and belief.why


def test_the_posterior_of_the_best_arm():
    history, laws = pulls(1000)
    best = sitcalc.loads(ARMS).posterior("best", history, samples=40_000)

    def cdf(x):
        return math.prod(law.cdf(x) for law in laws)

    mean = integrate.quad(lambda x: 1 - cdf(x), 0, 1, points=[0.4, 0.5, 0.6])[0]
    assert abs(best.mean - mean) <= best.error < 0.001
    assert best.cdf(0.5) == pytest.approx(cdf(0.5), abs=0.01)
    assert best.pdf(mean) == pytest.approx((cdf(mean + 1e-6) - cdf(mean)) / 1e-6, rel=0.15)
    assert stats.kstest(best.sample(2000), cdf).pvalue > 1e-3


def test_a_tracker_carries_the_parts_and_notices_when_they_are_coupled():
    history, laws = pulls(60)
    tracker = sitcalc.loads(f"{ARMS} action(copy). ssa(p(5), copy, best).").track()
    for start in range(0, 60, 20):
        belief = tracker.do_all(history[start : start + 20]).bel("p(5) >= best")
    assert abs(belief - last_is_best(laws)) <= belief.error < 0.02
    assert tracker.do("copy").bel("p(5) > best - 0.001") == pytest.approx(1)


def test_a_tolerance_is_met_or_refused():
    history, laws = pulls(200)
    arms = sitcalc.loads(ARMS)
    belief = arms.bel("p(5) >= best", history, tolerance=1.5e-3)
    assert abs(belief - last_is_best(laws)) <= belief.error <= 1.5e-3
    with pytest.raises(sitcalc.LimitExceeded, match="cannot reach the tolerance"):
        arms.bel("p(5) >= best", history, tolerance=1e-6)


def test_atoms_stay_exact():
    four = sitcalc.loads(f"""{FOUR}
        prior(x(_), uniform(-1, 1)).
        action(clamp). ssa(x(I), clamp, max(x(I), I / 10)).
    """)
    history, chance = ["small(true)", "clamp"], 0.55 * 0.6 * 0.65 * 0.875
    belief = four.bel("total - 0.7 = 0.3", history, samples=40_000)
    assert abs(belief - chance) <= belief.error < 0.01
    atoms = four.posterior("total", history, samples=40_000).atoms
    assert atoms == {1: pytest.approx(chance, abs=0.01)}


@pytest.mark.filterwarnings("ignore::sitcalc.PoorEstimate")
@pytest.mark.parametrize(
    ("prior", "term", "mean"),
    [
        ("mixture([0.9999999::uniform(0, 1), 0.0000001::10000000])", "x(1) + x(2) + x(3)", 4.5),
        ("exponential(1)", "x(2) + x(3) + 10 ** 9 * max(x(1) - 18, 0)", 2 + 1e9 * np.exp(-18)),
    ],
)
def test_a_mean_that_rests_on_rare_worlds_is_covered(prior, term, mean):
    four = sitcalc.loads(f"{FOUR} prior(x(_), {prior}).")
    found = four.posterior(f"{term} + if(x(4) < 0, 1, 0)", ["small(true)"], samples=40_000)
    assert abs(found.mean - mean) <= found.error
