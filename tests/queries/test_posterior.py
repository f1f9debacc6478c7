"""Posteriors and their pictures."""

import pickle

import matplotlib.figure
import numpy as np
import pytest
from scipy import stats
from support import theory

import sitcalc


@pytest.fixture
def ax():
    return matplotlib.figure.Figure().subplots()


def test_an_atom_beside_a_density():
    h = theory("wall").posterior("h", ["fwd(4)"])
    assert h.atoms == {0: pytest.approx(0.2)}
    assert (h.mean, h.variance) == pytest.approx((3.2, 0.8 * 64 / 3 - 3.2**2))
    assert h.cdf([-1, 0, 4, np.inf]) == pytest.approx([0, 0.2, 0.6, 1])
    assert h.pdf([-1, 3, 9]) == pytest.approx([0, 0.1, 0])
    assert h.quantile([0, 0.1, 0.2, 0.7, 1]) == pytest.approx([0, 0, 0, 5, 8], abs=1e-9)
    draws = h.sample(20_000)
    assert np.mean(draws == 0) == pytest.approx(0.2, abs=0.012)
    assert stats.kstest(draws[draws > 0], stats.uniform(0, 8).cdf).pvalue > 1e-4


def test_the_conjugate_posterior():
    f, law = theory("conjugate").posterior("f", ["sense(12)"]), stats.norm(11.2, 0.8**0.5)
    assert (f.mean, f.variance, f.atoms) == (pytest.approx(11.2), pytest.approx(0.8), {})
    assert f.pdf(10.5) == pytest.approx(law.pdf(10.5))
    assert f.quantile([1e-12, 0.3, 0.99]) == pytest.approx(law.ppf([1e-12, 0.3, 0.99]))
    assert f.quantile([0, 1]).tolist() == [-np.inf, np.inf]


def test_a_quantile_skips_a_gap():
    x = sitcalc.loads("fluent(x). prior(x, mixture([1::uniform(0, 1), 1::uniform(5, 6)])).")
    assert x.posterior("x").quantile([0.5, 0.75]) == pytest.approx([1, 5.5])


def test_discrete_quantiles_fall_on_values():
    h = theory("wall_discrete").posterior("h")
    assert h.quantile([0, 0.1, 0.3, 0.31, 1]).tolist() == [2, 2, 4, 5, 11]


def test_symbols_have_atoms_but_no_mean():
    loc = theory("rooms").posterior("loc")
    assert loc.atoms == pytest.approx({"hall": 0.5, "lab": 0.25, "office": 0.25})
    assert set(loc.sample(100)) == {"hall", "lab", "office"}
    with pytest.raises(sitcalc.QueryError, match="atoms"):
        _ = loc.mean


def test_a_formula_is_true_or_false():
    near = theory("wall").posterior("h < 5")
    assert near.atoms == pytest.approx({True: 0.3, False: 0.7})
    assert near.mean == pytest.approx(0.3)


def test_the_joint_posterior_of_a_cart():
    joint = theory("cart").posterior(["x", "v", "2"], ["tick(_)"])
    covariance = [[104.0225, 4.045, 0], [4.045, 4.09, 0], [0, 0, 0]]
    assert joint.mean == pytest.approx([1, 1, 2])
    assert joint.covariance == pytest.approx(np.array(covariance))
    assert np.cov(joint.sample(100_000).T) == pytest.approx(np.array(covariance), rel=0.08)


def test_samples_follow_the_seed():
    first, again, other = (theory("wall").posterior("h", seed=s).sample(5) for s in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


def test_atoms_are_drawn_as_stems_beside_the_density(ax):
    theory("wall").posterior("h", ["fwd(4)"]).plot(ax, label="clamped")
    density, heads = ax.lines
    assert density.get_ydata().max() == pytest.approx(0.1)
    assert heads.get_xydata().tolist() == [[0, pytest.approx(0.2)]]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["clamped"]


def test_two_discrete_fluents_are_drawn_as_a_map(ax):
    theory("rooms").posterior(["loc", "dirty(lab)"]).plot(ax)
    cells = np.asarray(ax.collections[0].get_array())
    assert cells == pytest.approx(np.outer([0.4, 0.6], [0.5, 0.25, 0.25]))


def test_a_trace_is_drawn(ax):
    theory("wall").trace("h =< 5", "fwd(1), fwd(1)").plot(ax)
    assert ax.lines[0].get_ydata() == pytest.approx([0.3, 0.4, 0.5])


def test_names_stay_text_in_a_notebook():
    loaded = sitcalc.loads("fluent(x). prior(x, categorical([1::'$\\\\bad{$', 1::'<b>'])).")
    assert "<b>" not in loaded._repr_html_()
    assert loaded.posterior("x")._repr_png_().startswith(b"\x89PNG")


def test_heavy_tails_have_quantiles_but_no_mean():
    ratio = theory("wall").posterior("1 / (h - 2)")
    assert ratio.quantile(0.5) == pytest.approx(0.2)
    assert "median 0.2" in repr(ratio)
    with pytest.raises(sitcalc.QueryError, match="mean of `1 / \\(h - 2\\)` does not exist"):
        _ = ratio.mean


def test_posteriors_and_trackers_pickle():
    tracker = theory("wall").track().do("fwd(4)")
    tracked, joint, later = pickle.loads(
        pickle.dumps([tracker.posterior("h"), theory("cart").posterior(["x", "v"]), tracker])
    )
    assert (tracked.quantile(1), joint.mean.tolist()) == (8, [0, 1])
    assert later.do("fwd(1)").bel("h = 0") == pytest.approx(0.3)


@pytest.mark.parametrize("asked", ["x, max(y, y)", " [x, y] ", ["x", "y"]])
def test_one_string_may_list_several_expressions(asked):
    plane = sitcalc.loads("""fluent(x). prior(x, normal(1, 2)). fluent(y). prior(y, normal(5, 3)).
        action(go). ssa(x, go, x + 1).""")
    tracker = plane.track().do("go")
    for joint in plane.posterior(asked, "go"), tracker.posterior(asked), tracker.posterior(asked):
        assert joint.mean == pytest.approx([2, 5])
        assert joint.deviation == pytest.approx([2, 3])
    assert plane.trajectory(asked, "go").mean[-1] == pytest.approx([2, 5])
    assert plane.posterior("y").deviation == pytest.approx(3)
    assert plane.posterior("(x > 1, y > 5)").mean == pytest.approx(0.25)
