"""A fixed unknown beside a linear or a discrete theory, against filters on a fine grid of it."""

import math

import numpy as np
import pytest
from scipy import integrate, stats

import sitcalc

PRIORS = {
    "uniform(0.05, 1.05)": stats.uniform(0.05, 1),
    "beta(3, 2)": stats.beta(3, 2),
    "gamma(3, 0.2)": stats.gamma(3, scale=0.2),
    "exponential(2)": stats.expon(scale=0.5),
}
# The slope of a move, its deviation, and the sensor's.
ROLES = {
    ("0.9", "k", "0.5"): lambda k: (0.9, k, 0.5),
    ("0.9", "0.4", "k"): lambda k: (0.9, 0.4, k),
    ("k", "0.4", "0.5"): lambda k: (k, 0.4, 0.5),
    ("1 / (1 + k)", "sqrt(k)", "0.1 + k / 2"): lambda k: (1 / (1 + k), k**0.5, 0.1 + k / 2),
}


def grid(law, *cuts):
    """Gauss nodes on many short pieces, with their prior weights."""
    edges = np.union1d(np.linspace(law.support()[0], min(law.support()[1], 24), 801), cuts)
    roots, weights = np.polynomial.legendre.leggauss(12)
    widths = np.diff(edges)[:, None] / 2
    points = (edges[:-1, None] + widths * (roots + 1)).ravel()
    return points, law.pdf(points) * (widths * weights).ravel()


class Walk:
    def __init__(self, seed, steps=25):
        random = np.random.default_rng(seed)
        prior, texts = list(PRIORS)[seed % 4], list(ROLES)[seed // 4 % 4]
        self.theory = sitcalc.loads(f"""
            fluent(x). prior(x, normal(0, 1)). fluent(k). prior(k, {prior}).
            action(move). ssa(x, move, normal({texts[0]} * x, {texts[1]})).
            action(look(_)). reading(look(Z), Z, normal(x, {texts[2]})).
        """)
        slope, noise, blur = ROLES[texts](random.uniform(0.3, 0.9))
        place, readings = random.normal(), []
        for _ in range(steps):
            place = random.normal(slope * place, noise)
            readings.append(round(random.normal(place, blur), 2))
        self.history = [action for z in readings for action in ("move", ("look", z))]
        self.points, weights = grid(PRIORS[prior], 0.5)
        slope, noise, blur = ROLES[texts](self.points)
        # The first place goes along, so that its smoothed mean comes out of the filter.
        mean, variance, first, link = 0, 1, 0, 1
        for z in readings:
            mean, variance, link = slope * mean, slope**2 * variance + noise**2, slope * link
            total = variance + blur**2
            weights = weights * stats.norm.pdf(z, mean, total**0.5)
            first, mean = first + link / total * (z - mean), mean + variance / total * (z - mean)
            variance, link = variance * blur**2 / total, link * blur**2 / total
        self.log_evidence, self.weights = math.log(weights.sum()), weights / weights.sum()
        self.last, self.first = stats.norm(mean, variance**0.5), first


def assert_exact(found, truth, value=None):
    assert found.method == "quadrature"
    assert abs((found if value is None else value) - truth) <= found.error + 1e-11 < 1e-6


@pytest.mark.parametrize("seed", [0, 3, 5, 6, 9, 11, 12, 14])
def test_a_linear_theory_with_an_unknown_noise_or_slope(seed):
    walk = Walk(seed)
    theory, history, weights = walk.theory, walk.history, walk.weights
    assert_exact(theory.bel("k > 0.5", history), weights @ (walk.points > 0.5))
    assert_exact(theory.bel("x > 0.2", history), weights @ walk.last.sf(0.2))


def test_the_other_questions():
    walk = Walk(2)
    theory, history, weights = walk.theory, walk.history, walk.weights
    assert_exact(theory.log_evidence(history), walk.log_evidence)
    above = [weights @ walk.last.sf(level) for level in (0.2, -0.3)]
    assert_exact(theory.bel("x > 0.2", history, given="x > -0.3"), above[0] / above[1])
    with pytest.raises(sitcalc.UndefinedBelief):
        theory.bel("x > 0", history, given="x = 0.5")
    unknown, place = (theory.posterior(name, history) for name in "kx")
    assert_exact(unknown, weights @ walk.points, unknown.mean)
    assert unknown.atoms == place.atoms == {}
    assert integrate.fixed_quad(unknown.pdf, 0, 0.5, n=60)[0] == pytest.approx(unknown.cdf(0.5))
    assert_exact(place, weights @ walk.last.mean(), place.mean)
    assert place.pdf(0.2) == pytest.approx(weights @ walk.last.pdf(0.2))
    assert (
        stats.kstest(place.sample(500), lambda xs: walk.last.cdf(xs[:, None]) @ weights)[1] > 1e-3
    )
    product = weights @ (walk.points * walk.last.mean()) - unknown.mean * place.mean
    assert theory.posterior(["k", "x"], history).covariance[0, 1] == pytest.approx(product)


def test_a_smoothed_trajectory():
    walk = Walk(8)
    path = walk.theory.trajectory("x, k", walk.history, smooth=True)
    assert_exact(path, walk.weights @ walk.first, path.mean[0, 0])
    spread = walk.weights @ (walk.points - path.mean[5, 1]) ** 2
    assert path.covariance[5, 1, 1] == pytest.approx(spread)


def test_many_doors_and_one_sensor_of_unknown_reliability():
    doors = sitcalc.loads("""
        door(I) :- between(1, 30, I).
        fluent(open(I)) :- door(I).  prior(open(_), bernoulli(0.3)).
        fluent(r).  prior(r, beta(8, 2)).
        action(look(I, _)) :- door(I).
        reading(look(I, Z), Z, bernoulli(if(open(I), r, 1 - r))).
    """)
    seen = np.random.default_rng(0).random((30, 3)) < np.resize([0.15, 0.85, 0.15], 30)[:, None]
    history = [("look", door, bool(z)) for door, row in enumerate(seen, 1) for z in row]
    r, weights = grid(stats.beta(8, 2))
    yes = seen.sum(axis=1)[:, None]
    if_open, if_shut = 0.3 * r**yes * (1 - r) ** (3 - yes), 0.7 * r ** (3 - yes) * (1 - r) ** yes
    weights = weights * (if_open + if_shut).prod(axis=0)
    truth = weights @ (if_open / (if_open + if_shut))[1] / weights.sum()
    assert_exact(doors.bel("open(2)", history), truth)


SHIFTED = """
    fluent(k). prior(k, {prior}).
    fluent(x(I)) :- between(1, 4, I).  prior(x(_), normal(0, 1)).
    action(copy). ssa(x(1), copy, {copied}).
    action(look(_)). reading(look(Z), Z, normal(x(1) + x(2) + x(3) + x(4), {blur})).
"""


@pytest.mark.filterwarnings("ignore::sitcalc.PoorEstimate")
@pytest.mark.parametrize(
    ("copied", "formula", "truth"),
    [
        ("normal(k, 0.00001)", "0.3 < x(1) < 0.303", 0.003),
        ("if(x(2) > -50, k, normal(0, 1))", "0.3 < x(1) < 0.303", 0.003),
        ("normal(if(0.3 < k < 0.303, 100, 0), 1)", "x(1) > 50", 0.003),
        ("normal(0, 1)", "0.3 < k + x(1) / 1000000 < 0.303", 0.003),
    ],
)
def test_an_event_between_two_nodes_is_not_missed(copied, formula, truth):
    theory = sitcalc.loads(SHIFTED.format(prior="uniform(0, 1)", copied=copied, blur=1))
    belief = theory.bel(formula, [("look", 0.5), "copy"], samples=50_000)
    assert abs(belief - truth) <= belief.error + 1e-12 < 0.002


def test_a_fault_in_the_far_tail_of_the_unknown_is_reported():
    text = SHIFTED.format(prior="normal(1, 0.2)", copied="normal(0, 1)", blur="k")
    with pytest.raises(sitcalc.TheoryError):
        sitcalc.loads(text).bel("x(1) > 0", [("look", 0.5)])


def test_readings_that_lead_far_beyond_the_prior():
    text = SHIFTED.format(prior="exponential(1)", copied="normal(0, 1)", blur="k")
    readings = [-900, 900] * 10
    points = np.linspace(100, 500, 40_001)
    # The readings sum to 0, so only the variance of their mean depends on the x.
    logs = -points - 19 * np.log(points) - 10 * 900**2 / points**2 - np.log(80 + points**2) / 2
    found = sitcalc.loads(text).posterior("k", [("look", z) for z in readings])
    assert_exact(found, np.average(points, weights=np.exp(logs - logs.max())), found.mean)
