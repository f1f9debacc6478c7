"""Each family against scipy: its formulas, its sampler, and its use in a theory."""

import math

import numpy as np
import pytest
import sympy
from scipy import integrate, special, stats

import sitcalc
from sitcalc.engine.axioms import check
from sitcalc.engine.rules import Source
from sitcalc.evaluate.sampling import draw_law
from sitcalc.steps.distributions import Law
from sitcalc.steps.families import FAMILIES
from sitcalc.terms import const, var
from sitcalc.terms.arrays import on_arrays

PEERS = [
    ("uniform", (1, 3), stats.uniform(1, 2)),
    ("normal", (1, 2), stats.norm(1, 2)),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    ("exponential", (2,), stats.expon(scale=0.5)),
    ("gamma", (2.5, 2), stats.gamma(2.5, scale=2)),
    ("beta", (2, 0.7), stats.beta(2, 0.7)),
    ("student_t", (3.5, 1, 2), stats.t(3.5, 1, 2)),
    ("student_t", (1, 0, 1), stats.cauchy()),
    ("student_t", (1000, 0, 1), stats.t(1000)),
    ("von_mises", (3, 0.2), stats.vonmises(0.2, 3)),
    ("von_mises", (-1, 30), stats.vonmises(30, -1)),
    ("discrete_uniform", (2, 19), stats.randint(2, 20)),
    ("binomial", (30, 0.3), stats.binom(30, 0.3)),
    ("poisson", (7,), stats.poisson(7)),
    ("geometric", (0.1,), stats.geom(0.1, loc=-1)),
]
each_family = pytest.mark.parametrize(("name", "parameters", "peer"), PEERS)


def test_every_family_has_a_peer():
    assert {name for name, _, _ in PEERS} == FAMILIES.keys() - {"all_reals", "all_integers"}


@each_family
def test_density_and_tails(name, parameters, peer):
    family, given = FAMILIES[name], [const(parameter) for parameter in parameters]
    points = peer.ppf([0.001, 0.2, 0.5, 0.6, 0.93])
    density = peer.pmf if family.is_discrete else peer.pdf
    pairs = (family.density, density), (family.below, peer.cdf), (family.above, peer.sf)
    for ours, theirs in pairs:
        found = on_arrays(ours(var("x"), *given), {"x": points})
        assert np.allclose(found, theirs(points), rtol=1e-9, atol=1e-11)


@each_family
@pytest.mark.parametrize("levels", [None, (0.02, 0.3), (0.7, 0.9)])
def test_samplers(name, parameters, peer, levels):
    ends = [float(end) for end in peer.ppf(levels)] if levels else []
    law = Law(FAMILIES[name], tuple(map(const, parameters)), *map(const, ends))
    values = draw_law(law, lambda term: on_arrays(term, {}), 4000, np.random.default_rng(0))
    low, high = (peer.cdf(ends[0] - 1e-9), peer.cdf(ends[1])) if ends else (0, 1)
    points = np.quantile(values, np.linspace(0.05, 0.95, 10), method="lower")
    shares = (values[:, None] <= points).mean(axis=0)
    assert np.abs(shares - (peer.cdf(points) - low) / (high - low)).max() < 0.035


@each_family
def test_as_a_prior(name, parameters, peer):
    theory = sitcalc.loads(f"fluent(x). prior(x, {name}({', '.join(map(str, parameters))})).")
    point = round(float(peer.ppf(0.7)), 3)
    assert theory.bel(f"x =< {point}") == pytest.approx(peer.cdf(point), abs=1e-8)


def posterior_share(density, low, point, high):
    below, above = (
        integrate.quad(density, *ends, epsabs=0)[0] for ends in ((low, point), (point, high))
    )
    return below / (below + above)


def test_a_student_reading_forgives_an_outlier():
    theory = sitcalc.loads("""fluent(x). prior(x, normal(0, 2)).
        action(see(_)). reading(see(Z), Z, student_t(3, x, 0.5)).""")
    expected = posterior_share(
        lambda x: stats.norm.pdf(x, 0, 2) * stats.t.pdf([1, 1.4, 30], 3, x, 0.5).prod(), -20, 1, 20
    )
    assert theory.bel("x < 1", "see(1), see(1.4), see(30)") == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("seen", [3, -3, 6.1, -20])
def test_a_compass_reads_on_any_turn(seen):
    theory = sitcalc.loads("""fluent(a). prior(a, uniform(-pi, pi)).
        action(compass(_)). reading(compass(Z), Z, von_mises(a, 2)).""")
    expected = posterior_share(lambda a: math.exp(2 * math.cos(seen - a)), -math.pi, 1, math.pi)
    assert theory.bel("a < 1", [("compass", seen)]) == pytest.approx(expected, abs=1e-7)
    assert theory.log_evidence([("compass", seen)]) == pytest.approx(-math.log(2 * math.pi))


def test_a_concentration_may_be_unknown():
    theory = sitcalc.loads("""fluent(k). prior(k, uniform(0, 900)).
        action(see(_)). reading(see(Z), Z, von_mises(0, k)).""")
    expected = posterior_share(lambda k: stats.vonmises.pdf(0.1, k), 0, 200, 900)
    assert theory.bel("k < 200", ["see(0.1)"]) == pytest.approx(expected, abs=1e-7)


def test_a_sharp_von_mises_keeps_its_far_tail():
    theory = sitcalc.loads("fluent(a). prior(a, von_mises(0, 10000)).")
    tail = integrate.quad(stats.vonmises(10000).pdf, 0.05, 0.2, epsabs=0)[0]
    assert theory.bel(f"-1.0e-9 < cdf(von_mises(0, 10000), -0.05) / {tail!r} - 1 < 1.0e-9") == 1


def test_a_geometric_count_updates_a_beta_prior():
    theory = sitcalc.loads("""fluent(p). prior(p, beta(2, 3)).
        action(tries(_)). reading(tries(N), N, geometric(p)).""")
    assert theory.bel("p < 0.3", "tries(4), tries(0)") == pytest.approx(stats.beta(4, 7).cdf(0.3))


def test_exact_values():
    theory = sitcalc.loads("""fluent(n, integer). prior(n, geometric(0.25)).
        fluent(sure). prior(sure, geometric(1)).
        fluent(t). prior(t, student_t(1, 0, 1)).  fluent(a). prior(a, von_mises(0, 2)).""")
    assert theory.exact("n >= 2 and sure = 0") == sympy.Rational(9, 16)
    assert float(theory.exact("t < 1")) == pytest.approx(0.75)
    assert float(theory.exact("a < 1")) == pytest.approx(stats.vonmises(2).cdf(1))


@pytest.mark.parametrize(
    ("dist", "demand"),
    [
        ("geometric(0)", "a probability above 0"),
        ("student_t(0, 0, 1)", "positive degrees of freedom"),
        ("von_mises(0, -1)", "a concentration that is not negative"),
    ],
)
def test_bad_parameters_are_named(dist, demand):
    text = f"fluent(x). prior(x, {dist})."
    with pytest.raises(sitcalc.TheoryError, match=demand):
        sitcalc.loads(text).bel("x < 1")
    (fault,), _ = check([Source(text)])
    assert demand in str(fault)


def walk(noise):
    return sitcalc.loads(
        f"fluent(x). initially(x, 0). action(m(_)). noise(m(Y), Y, {noise}). ssa(x, m(Y), x + Y)."
    )


def test_heavy_tails_are_not_cut_off():
    belief = walk("student_t(1, 0, 1)").bel("x < 2", ["m(_)"] * 2)
    assert abs(belief - stats.cauchy(0, 2).cdf(2)) <= belief.error < 1e-6


def test_noisy_turns_multiply_their_resultants():
    resultant = special.i1(4) / special.i0(4)
    mean = walk("von_mises(2, 4)").posterior("cos(x)", ["m(_)"] * 3).mean
    assert mean == pytest.approx(resultant**3 * math.cos(6))


def test_geometric_waits_add_up_to_a_negative_binomial():
    belief = walk("geometric(0.6)").bel("x =< 2", ["m(_)"] * 3)
    assert belief == pytest.approx(stats.nbinom(3, 0.6).cdf(2))
