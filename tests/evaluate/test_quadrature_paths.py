"""Steps whose paths tie noises, tests and exact readings together, against closed forms."""

import math

import numpy as np
import pytest
from robots import check, integral, ndtr, normal, over_the_prior, robot, wander
from scipy import stats
from support import only

import sitcalc

MOVE = """
    fluent(h). prior(h, uniform(2, 12)).
    action(go(_, _, _)). noise(go(X, Y, _), Y, normal(X, 0.5)).
"""


def by_panels(text, formula, history):
    with only("Panels"):
        return sitcalc.loads(text).bel(formula, history)


@pytest.mark.parametrize(
    ("changes", "formula", "chance", "points"),
    [
        (
            {"noise": "binomial(2, 0.5)", "effect": "normal(h - Y, 1)"},
            "h < 4",
            lambda h: (ndtr(4 - h) + 2 * ndtr(5 - h) + ndtr(6 - h)) / 4,
            [],
        ),
        (
            {"effect": "if((h - Y) ** 2 < 9, 0, h - Y)"},
            "h = 0",
            lambda h: ndtr((4 - h) / 0.5) - ndtr((-2 - h) / 0.5),
            [],
        ),
        ({"effect": "if(sin(Y) = cos(h), 0, h - Y)"}, "h < 3", lambda h: ndtr(8 - 2 * h), []),
        ({"effect": "if(sin(Y) ** 2 + cos(Y) ** 2 = 1, h, 0)"}, "h < 3", lambda h: h < 3, [3]),
        (
            {"effect": "if(2 * Y - h > 0, 1, 2 * (h - 2 * Y))"},
            "h < 3",
            lambda h: ndtr(3.5 - h),
            [],
        ),
        (
            {"effect": "h - Y"},
            "floor(h) mod 2 = 0",
            lambda h: sum(ndtr(2 * (k + 2 - h)) - ndtr(2 * (k + 1 - h)) for k in range(-8, 20, 2)),
            [],
        ),
    ],
)
def test_each_form_of_path(changes, formula, chance, points):
    with only("Panels"):
        belief = robot(**changes).bel(formula, ["go(1, _)"])
    check(belief, over_the_prior(chance, *points), 1e-12)


def test_an_exact_reading_of_where_a_noisy_move_ends():
    text = (
        MOVE
        + """fluent(far). prior(far, false). ssa(far, go(_, _, _), h > 5).
    ssa(h, go(_, Y, _), h - Y). reading(go(_, Y, Z), Z, max(0, h - Y))."""
    )
    truth = (ndtr(16) - ndtr(2)) / (ndtr(16) - ndtr(-4))
    check(by_panels(text, "far and h = 3", ["go(1, _, 3)"]), truth)


def test_a_precondition_on_a_noise_that_is_then_read_exactly():
    text = (
        MOVE + "poss(go(_, Y, _), Y < h). ssa(h, go(_, Y, _), h - Y). reading(go(_, Y, Z), Z, Y)."
    )
    check(by_panels(text, "h < 2", ["go(3, _, 4)"]), 0.25)


def test_an_exact_reading_of_a_move_whose_noise_grows_with_the_distance():
    text = """fluent(h). prior(h, uniform(2, 12)). fluent(far). prior(far, false).
    action(go(_, _, _)). noise(go(X, Y, _), Y, normal(X, h / 4)). ssa(far, go(_, _, _), h > 5).
    ssa(h, go(_, Y, _), max(0, h - Y)). reading(go(_, Y, Z), Z, h - Y)."""
    near, far = (integral(lambda h: normal(h - 3, 1, h / 4), *ends) for ends in ((2, 5), (5, 12)))
    check(by_panels(text, "far and h = 3", ["go(1, _, 3)"]), far / (near + far))


def test_a_sensor_with_a_kink_reads_the_move_of_an_atom():
    text = """fluent(h). prior(h, 1). action(go(_, _, _)). noise(go(X, Y, _), Y, normal(X, 0.5)).
    ssa(h, go(_, Y, _), max(0, h - Y)). reading(go(_, Y, Z), Z, laplace(h - Y, 1))."""

    def weight(end):
        return normal(end, 0, 0.5) * math.exp(-abs(end - 0.5))

    truth = integral(weight, -6, 0) / integral(weight, -6, 6, 0.5)
    check(by_panels(text, "h = 0", ["go(1, _, 0.5)"]), truth)


def test_a_fault_counts_only_where_the_noise_can_lead():
    text = """fluent(h). prior(h, uniform(2, 3)). action(go(_, _)).
    noise(go(X, Y), Y, uniform(0, X)). ssa(h, go(_, Y), sqrt(h - Y))."""
    check(by_panels(text, "h < 1", ["go(1.5, _)"]), 0.125 / 1.5)
    with pytest.raises(sitcalc.TheoryError, match="square root"):
        by_panels(text, "h < 1", ["go(2.5, _)"])


@pytest.mark.parametrize("block", ["Piecewise", "Panels"])
def test_the_reading_that_leaves_no_world_is_named(block):
    model = sitcalc.loads("""fluent(h). prior(h, uniform(2, 12)). action(see(_)).
        poss(see(_), h > 3).
        reading(see(Z), Z, h).""")
    with only(block), pytest.raises(sitcalc.UndefinedBelief, match="this reading; line 3"):
        model.bel("h > 4", ["see(13)"])


def test_batches_shift_several_variables_and_stop_at_each_wall():
    model = sitcalc.loads("""
        fluent(x). prior(x, uniform(0, 4)). fluent(gap). prior(gap, 3).
        action(go(_, _)). ssa(x, go(A, _), max(0, x + A)). ssa(gap, go(_, B), min(4, gap + B)).
        action(see(_)). reading(see(Z), Z, normal(x - gap, 9)).""")
    random, history = np.random.default_rng(0), []
    nodes, weights = np.polynomial.legendre.leggauss(12)
    x, gap = (np.arange(64)[:, None] + (nodes + 1) / 2).ravel() / 16, 3.0
    logs = np.log(np.tile(weights, 64))
    for a, b, z in random.integers(-2, 3, (1500, 3)) / 16:
        x, gap = np.maximum(0, x + a), min(4, gap + b)
        logs = logs + stats.norm.logpdf(z, x - gap, 9)
        history += [("go", a, b), ("see", z)]
    limit, shares = math.ceil(16 * x.min()) / 16, np.exp(logs - logs.max())
    with only("Piecewise"):
        belief = model.bel(f"x =< {limit} and gap = {gap}", history)
    check(belief, shares[x <= limit].sum() / shares.sum(), 1e-12)


def test_two_noises_that_only_decide_a_fluent():
    text = (
        MOVE
        + """noise(go(_, _, W), W, normal(0, 1)).
    fluent(hit). prior(hit, false). ssa(hit, go(_, Y, W), Y + W > 2 and h < 4)."""
    )
    check(by_panels(text, "hit and h < 3", ["go(3, _, _)"]), ndtr(1 / 1.25**0.5) / 10)


def test_a_quotient_that_is_read_exactly_in_other_units_is_an_atom():
    model = robot(noise="uniform(1, 3)", effect="h / Y", sensor="2 * h")
    with only("Nested"):
        assert model.posterior("h", ["go(0, _)", "sonar(3)"]).atoms == pytest.approx({1.5: 1})


@pytest.mark.parametrize("effect", ["h * Y", "max(0, h * Y)"])
def test_a_product_that_is_read_exactly_is_an_atom(effect):
    model = robot(
        prior="normal(3, 1)",
        effect="h - Y",
        more=f"""action(scale(_, _)). noise(scale(Y, _), Y, normal(1, 0.1)).
            reading(scale(Y, Z), Z, h * Y). ssa(h, scale(Y, _), {effect}).""",
    )
    history = ["go(0, _)"] * 4 + ["scale(_, 3.1)"]
    assert model.bel("h = 3.1", history) == 1
    check(model.bel("h < 3", [*history, "go(0, _)"]), ndtr(-0.2))


@pytest.mark.parametrize(
    ("noise", "law"),
    [("normal(X, 0.5)", stats.norm(0, 0.5)), ("uniform(X - 1, X + 1)", stats.uniform(-1, 2))],
)
def test_a_long_history_of_rounded_moves(noise, law):
    history = wander(np.random.default_rng(1), 5.0, 60, stride=1.0, wall=0.0)
    cells = np.arange(-40.0, 50.0)
    masses = (cells == 5) * 1.0
    for name, number, *_ in history:
        gaps = cells[:, None] - number - cells
        moves = law.cdf(gaps + 0.5) - law.cdf(gaps - 0.5)
        masses = masses @ moves if name == "go" else masses * normal(number, cells)
        masses /= masses.sum()
    model = robot(prior="5", noise=noise, effect="round(h - Y)")
    check(model.bel("h < 3", history), masses[cells < 3].sum(), 1e-13)


def on_a_graded_mesh(history, curve, drift):
    """The chances of `stuck and h < 4.5` and of `h = 0`, on panels that close in on the wall."""
    roots, weights = np.polynomial.legendre.leggauss(20)
    edges = np.unique(np.r_[np.arange(0, 20, 0.5), 0.25 ** np.arange(1, 22)])
    nodes = (edges[:-1, None] + np.diff(edges)[:, None] * (roots + 1) / 2).ravel()
    shares, places = np.outer(np.diff(edges), weights / 2).ravel(), np.r_[0, nodes]
    stuck, free = np.outer([0.25, 0.75], np.r_[0, shares * (nodes < 12)])
    for name, number, *_ in history:
        if name == "go":
            aims = drift(places)[:, None] - number
            free = free @ np.c_[ndtr(-aims / 0.5), shares * normal(nodes, aims, 0.5)]
        else:
            stuck, free = np.array([stuck, free]) * normal(number, curve(places))
    return np.array([stuck[places < 4.5].sum(), free[0]]) / (stuck + free).sum()


@pytest.mark.parametrize("cycles", [2, 8])
@pytest.mark.parametrize(
    ("curve", "drift"),
    [
        ("sqrt(h)", "h"),
        ("h + sqrt(h) / 1000", "h"),
        ("h + h ** 1.5 / 100000", "h"),
        ("h", "h + sqrt(h) / 10000"),
    ],
)
def test_the_error_holds_beside_a_root_however_weak(curve, drift, cycles):
    model = robot(
        prior="uniform(0, 12)",
        effect=f"if(stuck, h, max(0, {drift} - Y))",
        sensor=f"normal({curve}, 1)",
        more="fluent(stuck). prior(stuck, bernoulli(0.25)).",
    )
    history = wander(np.random.default_rng(0), 1.0, cycles, stride=0.5, wall=0.0)
    functions = (eval(f"lambda h: {text}", {"sqrt": np.sqrt}) for text in (curve, drift))
    truths = on_a_graded_mesh(history, *functions)
    for formula, truth in zip(["stuck and h < 4.5", "h = 0"], truths, strict=True):
        check(model.bel(formula, history), truth, 1e-14 * truth)
