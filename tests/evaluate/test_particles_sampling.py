"""Draws against scipy's densities, summed on a grid."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

import sitcalc
from sitcalc.evaluate.sampling import draw_law
from sitcalc.steps.distributions import branches
from sitcalc.terms import apply, const, var
from sitcalc.terms.arrays import on_arrays

COUNT = 10_000
LAWS = [
    (("normal", 1, 2), stats.norm(1, 2), [(-1, 2), (9, 12), (-201, -200), (4000, 4000.01)]),
    (("uniform", 1, 5), stats.uniform(1, 4), [(0, 2)]),
    (("exponential", 2), stats.expon(scale=0.5), [(0, 0.1), (3, 9), (900, 905)]),
    (("laplace", 1, 2), stats.laplace(1, 2), [(0, 4), (30, 50), (-1410, -1400)]),
    (("gamma", 3, 2), stats.gamma(3, scale=2), [(0, 1), (50, 70), (5000, 5020)]),
    (("gamma", 0.5, 1), stats.gamma(0.5), [(1, 3), (900, 910)]),
    (("beta", 2, 900), stats.beta(2, 900), [(0, 0.001), (0.01, 0.02), (0.9, 0.901)]),
    (("poisson", 4), stats.poisson(4), [(0, 2), (3, 6), (20, 90), (500, 600)]),
    (("poisson", 2000), stats.poisson(2000), [(1700, 1800), (0, 300)]),
    (("binomial", 5000, 0.5), stats.binom(5000, 0.5), [(2490, 2600), (0, 900), (4000, 5000)]),
    (("discrete_uniform", 1, 9), stats.randint(1, 10), [(2.5, 6)]),
]


def law(name, *parameters):
    return apply(name, *map(const, parameters))


def drawn(dist, **variables):
    (branch,) = branches(dist)
    floats = partial(on_arrays, variables=variables)
    return draw_law(branch.source, floats, COUNT, np.random.default_rng(0))


@pytest.mark.parametrize(("spec", "peer", "cuts"), LAWS)
def test_draws_follow_the_law_also_when_cut_far_in_a_tail(spec, peer, cuts):
    whole, deciles = drawn(law(*spec)), peer.ppf(np.linspace(0.1, 0.9, 9))
    assert (whole[:, None] <= deciles).mean(0) == pytest.approx(peer.cdf(deciles), abs=0.02)
    for low, high in cuts:
        values = np.sort(drawn(apply("truncated", law(*spec), const(low), const(high))))
        if hasattr(peer.dist, "pmf"):
            grid = np.arange(np.ceil(low), high + 1)
            logs = peer.logpmf(grid)
        else:
            grid = np.linspace(low, high, 20_001)[1:]
            logs = peer.logpdf(grid)
        expected = np.cumsum(np.exp(logs - logs.max()))
        found = np.searchsorted(values, grid, side="right") / COUNT
        assert low <= values[0] <= values[-1] <= high
        assert abs(found - expected / expected[-1]).max() < 0.02, (low, high)


def test_each_world_has_its_own_parameters_and_ends():
    means = np.resize([0.0, 100.0, -100.0], COUNT)
    values = drawn(
        apply("truncated", apply("normal", var("m"), const(1)), const(0), const(1)), m=means
    )
    for start, mean in enumerate(means[:3]):
        peer = stats.truncnorm(-mean, 1 - mean, loc=mean)
        assert values[start::3].mean() == pytest.approx(peer.mean(), abs=peer.std() / 12)


def test_a_tail_may_have_no_end():
    values = drawn(apply("truncated", law("poisson", 3), const(12), apply("inf")))
    share = stats.poisson.pmf(12, 3) / stats.poisson.sf(11, 3)
    assert (values == 12).mean() == pytest.approx(share, abs=0.02)


def test_a_mixture_may_hold_symbols_and_numbers():
    theory = sitcalc.loads("fluent(x). prior(x, mixture([1::lost, 3::uniform(0, 1)])).")
    values = theory.posterior("x", method="sampling").sample(COUNT)
    assert (values == "lost").mean() == pytest.approx(0.25, abs=0.02)
    assert values[values != "lost"].mean() == pytest.approx(0.5, abs=0.02)
