"""`multivariate_normal`, against Gaussian conditioning in numpy."""

import re

import numpy as np
import pytest
from scipy import stats

import sitcalc

PLANE = "fluent(x). fluent(y). prior(x, normal(0, 2)). prior(y, normal(1, 3)). "
MEAN, PRIOR = np.array([0.0, 1.0]), np.diag([4.0, 9.0])
NOISE = np.array([[1, 0.6], [0.6, 2]])
GPS = "multivariate_normal([x, y], [[1, 0.6], [0.6, 2]])"


def conditioned(sensor, noise, seen):
    """The mean and covariance of x and y, and the log density of what was seen."""
    sensor = np.array(sensor, float)
    spread = sensor @ PRIOR @ sensor.T + noise
    gain = PRIOR @ sensor.T @ np.linalg.inv(spread)
    evidence = stats.multivariate_normal(sensor @ MEAN, spread).logpdf(seen)
    return MEAN + gain @ (seen - sensor @ MEAN), PRIOR - gain @ sensor @ PRIOR, evidence


def assert_moments(theory, history, mean, covariance, evidence=None):
    found = theory.posterior(["x", "y"], history)
    assert np.allclose(found.mean, mean)
    assert np.allclose(found.covariance, covariance)
    assert evidence is None or theory.log_evidence(history) == pytest.approx(evidence)


@pytest.mark.parametrize(
    ("axioms", "action"),
    [
        (f"action(gps(_)). reading(gps(Z), Z, {GPS}).", "gps([1.5, -2])"),
        (f"action(gps(_)). reading(gps([E, N]), [E, N], {GPS}).", "gps([1.5, -2])"),
        (f"action(gps(_, _)). reading(gps(N, E), [E, N], {GPS}).", "gps(-2, 1.5)"),
        (
            "action(gps(_)). define(at, [x, y]). define(r, [[1, 0.6], [0.6, 2]])."
            " define(fix, multivariate_normal(at, r)). reading(gps(Z), Z, fix).",
            "gps([1.5, -2])",
        ),
        (
            "action(gps(_, _)). reading(gps(Z, R), Z, multivariate_normal([x, y], R)).",
            "gps([1.5, -2], [[1, 0.6], [0.6, 2]])",
        ),
    ],
)
def test_a_correlated_reading(axioms, action):
    expected = conditioned(np.eye(2), NOISE, np.array([1.5, -2]))
    assert_moments(sitcalc.loads(PLANE + axioms), [action], *expected)


@pytest.mark.parametrize("seed", range(6))
def test_random_lists_that_are_partly_unseen(seed):
    random = np.random.default_rng(seed)
    sensor, root = random.integers(-3, 4, (4, 2)), random.integers(-3, 4, (4, 4))
    noise, values = root @ root.T + np.eye(4, dtype=int), random.integers(-5, 6, 4)
    seen = np.sort(random.permutation(4)[: 1 + seed % 4])
    means = ", ".join(f"({a}) * x + ({b}) * y" for a, b in sensor)
    theory = sitcalc.loads(
        f"{PLANE} action(s(_)). reading(s(Z), Z, multivariate_normal([{means}], {noise.tolist()}))."
    )
    items = ", ".join(str(value) if i in seen else "_" for i, value in enumerate(values))
    expected = conditioned(sensor[seen], noise[np.ix_(seen, seen)], values[seen])
    assert_moments(theory, [f"s([{items}])"], *expected)
    assert_moments(theory, ["s(_)"], MEAN, PRIOR, 0)


def moving(covariance, head="move(U, D), D"):
    return sitcalc.loads(f"""{PLANE} action(move(_, _)).
        noise({head}, multivariate_normal([U, 0], {covariance})).
        ssa(x, move(_, [DX, _]), x + DX).  ssa(y, move(_, [_, DY]), y + DY).""")


@pytest.mark.parametrize("head", ["move(U, D), D", "move(U, [A, B]), [A, B]"])
@pytest.mark.parametrize("covariance", [NOISE.tolist(), [[0.25, 0.5], [0.5, 1]], [[0, 0], [0, 2]]])
def test_correlated_noise(covariance, head):
    history = ["move(2, _)", "move(1, [_, _])"]
    expected = np.array([3, 1]), PRIOR + 2 * np.array(covariance)
    assert_moments(moving(covariance, head), history, *expected)


def test_a_known_item_moves_the_unknown_one():
    covariance = PRIOR + np.diag([1 - 0.6**2 / 2, 0])
    assert_moments(moving(NOISE.tolist()), ["move(2, [_, 1])"], np.array([2.3, 2]), covariance)


def test_a_singular_covariance_may_depend_on_the_action():
    theory = moving("[[U**4 / 4, U**3 / 2], [U**3 / 2, U**2]]")
    pushes = sum(np.outer([u * u / 2, u], [u * u / 2, u]) for u in (0.1, 0.3, 0, 0.7))
    history = [f"move({u}, _)" for u in (0.1, 0.3, 0, 0.7)]
    assert_moments(theory, history, np.array([1.1, 1]), PRIOR + pushes)


def test_a_singular_reading_is_exact_along_one_direction():
    sensor = "action(s(_)). reading(s(Z), Z, multivariate_normal([x, {}], [[1, 1], [1, 1]]))."
    expected = conditioned(np.eye(2), np.ones((2, 2)), np.array([1, 4]))
    assert_moments(sitcalc.loads(PLANE + sensor.format("y")), ["s([1, 4])"], *expected)
    twice = sitcalc.loads(PLANE + sensor.format("x"))
    assert_moments(twice, ["s([1, 1])"], *conditioned([[1, 0]], np.eye(1), np.array([1])))
    with pytest.raises(sitcalc.UndefinedBelief):
        twice.bel("x < 0", ["s([1, 2])"])


WILD = "multivariate_normal([0, 0], [[100, 0], [0, 100]])"


@pytest.mark.parametrize(
    "dist", [f"mixture([0.9::{GPS}, 0.1::{WILD}])", f"if(ok, {GPS}, {WILD})", "by(ok)"]
)
def test_all_items_come_from_one_branch(dist):
    theory = sitcalc.loads(f"""{PLANE} fluent(ok). prior(ok, bernoulli(0.9)).
        define(by(true), {GPS}).  define(by(false), {WILD}).
        action(gps(_)). reading(gps(Z), Z, {dist}).""")
    seen = np.array([6, -5])
    mean, covariance, evidence = conditioned(np.eye(2), NOISE, seen)
    weights = [0.9 * np.exp(evidence), 0.1 * stats.multivariate_normal([0, 0], 100).pdf(seen)]
    below = [stats.norm(mean[0], covariance[0, 0] ** 0.5).cdf(2), stats.norm(0, 2).cdf(2)]
    assert theory.bel("x < 2", ["gps([6, -5])"]) == pytest.approx(np.average(below, None, weights))


@pytest.mark.parametrize(
    ("dist", "action", "words"),
    [
        ("[x, y], [[1, 2], [2, 1]]", "s([1, 2])", "positive semidefinite"),
        ("[x, y], [[0, 1], [1, 1]]", "s([1, 2])", "positive semidefinite"),
        ("[x, y], [[1, 0.5], [0.4, 1]]", "s([1, 2])", "symmetric"),
        ("[x, y], [[1, x], [x, 1]]", "s([1, 2])", "positive semidefinite"),
        ("[x, y], [[1, 0]]", "s([1, 2])", "2 rows of 2"),
        ("x, [[1]]", "s([1])", "a list of means"),
        ("[x, y], [[1, 0], [0, 1]]", "s([1, 2, 3])", "a list of 2 numbers"),
        ("[x, y], [[1, 0], [0, 1]]", "s(1)", "a list of 2 numbers"),
    ],
)
def test_what_is_no_multivariate_normal_is_refused(dist, action, words):
    text = f"{PLANE} action(s(_)). reading(s(Z), Z, multivariate_normal({dist}))."
    with pytest.raises(sitcalc.SitcalcError, match=words):
        sitcalc.loads(text).bel("x < 0", [action])


def test_it_is_no_prior():
    with pytest.raises(sitcalc.TheoryError, match="only be a `reading` or `noise`"):
        sitcalc.loads("fluent(p). prior(p, multivariate_normal([0], [[1]])).")


def test_a_simulation_records_every_item():
    theory = sitcalc.loads(f"{PLANE} action(gps(_)). reading(gps(Z), Z, {GPS}).")
    (action,) = theory.simulate("gps(_)").history
    assert re.fullmatch(r"gps\(\[-?[\d.]+, ?-?[\d.]+\]\)", action)
