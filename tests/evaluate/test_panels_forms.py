"""Each family of noise and each form of move, against closed forms and plain quadrature."""

import math

import pytest
from robots import check, integral, laplace_pair, ndtr, normal, over_the_prior, robot
from scipy import stats
from support import only


@pytest.fixture(autouse=True)
def panels_alone():
    with only("Panels"):
        yield


@pytest.mark.parametrize(
    ("noise", "moves", "edge", "truth"),
    [
        ("uniform(0, 1)", 3, 1.25, (1.25**3 - 3 * 0.25**3) / 6),
        ("uniform(0, 1)", 12, 5.5, stats.irwinhall(12).cdf(5.5)),
        ("exponential(2)", 6, 2.5, stats.gamma(6, scale=0.5).cdf(2.5)),
        ("gamma(3.5, 0.3)", 2, 2, stats.gamma(7, scale=0.3).cdf(2)),
        ("laplace(0, 1)", 2, 0.7, laplace_pair(0.7)),
        ("beta(2, 1)", 2, 0.8, 0.8**4 / 6),
        ("truncated(exponential(1), 0, 1)", 2, 1, (1 - 2 / math.e) / (1 - 1 / math.e) ** 2),
        (
            "truncated(normal(0, 1), 0, inf)",
            2,
            1.5,
            (2 * ndtr(1.5 / math.sqrt(2)) - 1) ** 2,
        ),
        ("mixture([1::0, 3::exponential(1)])", 2, 1, 1 - (6 + 9 * 2) / 16 / math.e),
    ],
)
def test_sums_of_each_family_of_noise(noise, moves, edge, truth):
    model = robot(prior="0", noise=noise, effect="h + Y")
    check(model.bel(f"h =< {edge}", ["go(0, _)"] * moves), truth)


@pytest.mark.parametrize(
    ("changes", "formula", "chance", "points"),
    [
        ({"effect": "min(10, max(0, h - Y))"}, "h = 10", lambda h: ndtr((h - 11) / 0.5), []),
        ({"effect": "h - min(Y, h - 2)"}, "h = 2", lambda h: ndtr((3 - h) / 0.5), []),
        ({"effect": "if(h - Y < 2, 20, h - Y)"}, "h = 20", lambda h: ndtr((3 - h) / 0.5), []),
        (
            {"effect": "if(Y > h - 2, h, h - Y)"},
            "h < 3",
            lambda h: ndtr((4 - h) / 0.5) - (h > 3) * ndtr((3 - h) / 0.5),
            [3],
        ),
        (
            {"effect": "if(h > 5, h - 2 * Y, h + Y)"},
            "h < 5",
            lambda h: ndtr(7 - h) if h > 5 else ndtr((4 - h) / 0.5),
            [5],
        ),
        (
            {"effect": "abs(h - 4 * Y)"},
            "h < 1",
            lambda h: ndtr((5 - h) / 2) - ndtr((3 - h) / 2),
            [],
        ),
        (
            {"effect": "(h + Y) mod 7"},
            "h < 1",
            lambda h: sum(ndtr((7 * k - h) / 0.5) - ndtr((7 * k - 1 - h) / 0.5) for k in range(4)),
            [],
        ),
        (
            {"effect": "if(Y > h - 2, h, h - Y)", "noise": "truncated(uniform(-9, 9), 0, 4)"},
            "h < 3",
            lambda h: 1 if h < 3 else max(0, min(4, h - 2) - h + 3) / 4,
            [3, 6, 7],
        ),
        (
            {"effect": "sqrt(h) + Y", "noise": "uniform(0, 1)"},
            "h < 3",
            lambda h: min(1, max(0, 3 - math.sqrt(h))),
            [4, 9],
        ),
        ({"effect": "normal(h - Y, 1.2)"}, "h < 5", lambda h: ndtr((6 - h) / 1.3), []),
        ({"effect": "h * Y"}, "h < 6", lambda h: ndtr((6 / h - 1) / 0.5), []),
        (
            {"effect": "h * Y", "noise": "uniform(0.5, 1.5)"},
            "h < 6",
            lambda h: min(1, 6 / h - 0.5),
            [4],
        ),
        (
            {"effect": "h + sin(h) + Y"},
            "h < 6",
            lambda h: ndtr((5 - h - math.sin(h)) / 0.5),
            [],
        ),
        (
            {"effect": "h - Y", "noise": "normal(X, 0.1 * h)"},
            "h < 5",
            lambda h: ndtr((6 - h) / (0.1 * h)),
            [],
        ),
        ({"effect": "h - Y", "noise": "laplace(X, 2)"}, "h < 5", stats.laplace(6, 2).sf, [6]),
        ({"effect": "laplace(h / 2 + 3, 1)"}, "h < 6", stats.laplace(6, 2).sf, [6]),
        ({"effect": "Y"}, "h < 2", lambda h: ndtr(2), []),
        ({"effect": "floor(h - Y)"}, "h = 1", lambda h: ndtr(6 - 2 * h) - ndtr(4 - 2 * h), []),
        ({"effect": "sqrt(abs(h - Y))"}, "h < 2", lambda h: ndtr((5 - h) / 0.5), []),
        ({}, "h * h < 16", lambda h: ndtr((5 - h) / 0.5), []),
        ({}, "after(0, h) < 4 and h > 2", lambda h: (h < 4) * ndtr((h - 3) / 0.5), [4]),
    ],
)
def test_each_form_of_move(changes, formula, chance, points):
    check(robot(**changes).bel(formula, ["go(1, _)"]), over_the_prior(chance, *points), 1e-12)


def test_an_exact_move_that_is_not_affine():
    more = "action(square). ssa(h, square, (h + 9)**2). action(grow). ssa(h, grow, exp(h / 4))."
    model = robot(prior="normal(6, 1)", effect="h - Y", more=more)
    width = 1.25**0.5
    truth = integral(lambda h: normal(h, 5, width) * ndtr((4 - math.exp(h / 4)) / 0.5), -8, 18)
    check(model.bel("h < 4", ["go(1, _)", "grow", "go(0, _)"]), truth, 1e-12)
    check(model.bel("h < 225", ["go(1, _)", "square"]), ndtr(1 / width))
    density = model.posterior("exp(h)", ["go(1, _)"]).pdf(100)
    assert density == pytest.approx(normal(math.log(100), 5, width) / 100, 1e-9)
