"""The functions that are written in terms of others, and `product`."""

import math

import pytest
from scipy import stats

import sitcalc

NORMAL = "fluent(x). prior(x, normal(0.3, 1)). action(shift(_)). ssa(x, shift(D), x + D)."
X = stats.norm(0.3, 1)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("hypot(v, -4)", math.hypot(0.6, 4)),
        ("hypot(v, 2, 3)", math.hypot(0.6, 2, 3)),
        ("atan(-5 * v)", math.atan(-3)),
        ("atan(v, -1)", math.atan2(0.6, -1)),
        ("asin(-v)", math.asin(-0.6)),
        ("asin(v + 0.4)", math.pi / 2),
        ("acos(-v)", math.acos(-0.6)),
        ("acos(v - 1.6)", math.pi),
        ("tanh(v)", math.tanh(0.6)),
        ("tanh(-60 * v)", -1),
        ("tanh(60 * v)", 1),
        ("wrap(v + 7)", 7.6 - 2 * math.pi),
        ("wrap(-v - 3)", 2 * math.pi - 3.6),
        ("wrap(pi)", -math.pi),
        ("product(I, between(1, 4), I + v)", 1.6 * 2.6 * 3.6 * 4.6),
        ("product(I, [], I)", 1),
        ("product(I, [2, 3], product(I, [I, 1], I + 1))", 48),
        ("product(I, between(1, n), I + 1)", 24),
    ],
)
def test_values(expression, value):
    theory = sitcalc.loads(
        "fluent(v). initially(v, 0.6). fluent(n, between(0, 5)). initially(n, 3)."
    )
    assert theory.bel(f"abs({expression} - ({value!r})) < 1.0e-12") == 1


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("hypot(x, 3) < 3.2", X.cdf(math.sqrt(1.24)) - X.cdf(-math.sqrt(1.24))),
        ("atan(x) < 0.5", X.cdf(math.tan(0.5))),
        ("tanh(x) > 0.9", X.sf(math.atanh(0.9))),
        ("tanh(2000 * x) > 0.5", X.sf(math.atanh(0.5) / 2000)),
        ("asin(tanh(x)) < 0.4", X.cdf(math.atanh(math.sin(0.4)))),
        ("abs(x) < 1 and acos(x) < 1", X.cdf(1) - X.cdf(math.cos(1))),
        (
            "wrap(x + 3) < 0",
            sum(
                X.cdf(2 * k * math.pi - 3) - X.cdf((2 * k - 1) * math.pi - 3) for k in range(-3, 4)
            ),
        ),
    ],
)
def test_functions_of_a_real_value(formula, expected):
    assert sitcalc.loads(NORMAL).bel(formula) == pytest.approx(expected, abs=1e-7)


def test_wrap_is_a_remainder():
    assert str(sitcalc.loads(NORMAL).regress("wrap(x) < 1")) == "(x + pi) mod (2 * pi) - pi < 1"


def test_an_action_may_have_them_as_constants():
    belief = sitcalc.loads(NORMAL).bel("x < 6", ["shift(hypot(3, 4))", "shift(atan(1))"])
    assert belief == pytest.approx(X.cdf(1 - math.pi / 4))


@pytest.mark.parametrize("name", ["asin", "acos"])
def test_a_sine_beyond_one_is_refused_by_name(name):
    with pytest.raises(sitcalc.QueryError, match=f"{name}.* needs a number from -1 to 1"):
        sitcalc.loads(NORMAL).bel(f"{name}(x) < 0")


def test_a_noisy_or_is_a_product():
    theory = sitcalc.loads("""
        cause(I) :- between(1, 4, I).
        fluent(c(I)) :- cause(I).  prior(c(_), bernoulli(0.2)).
        fluent(f).  prior(f, bernoulli(1 - product(I, cause, if(c(I), 1 - I / 10, 1)))).""")
    assert theory.bel("not f") == pytest.approx(math.prod(1 - 0.02 * i for i in range(1, 5)))


@pytest.mark.parametrize(
    ("text", "formula", "history"),
    [
        ("define(wrap(A), A mod 360).", "wrap(370) = 10", []),
        ("define(product(A, B, C), A * B * C).", "sum(I, [1, 2], product(I, 2, 3)) = 18", []),
        ("define(product(A, B, C), A * B * C).", "sum(I, [1, 2], product(I, 1 + 1, 3)) = 18", []),
        ("fluent(f). action(d(_)). ssa(f, d(wrap(X)), X).", "f = 1", ["d(wrap(1))"]),
        (
            "fluent(f(wrap(_))). initially(f(_), true). fluent(c, [a]). initially(c, a).",
            "f(wrap(c))",
            [],
        ),
        ("product(X, Y, Z) :- Z is X * Y.", "product(2, 3, 6)", []),
        ("fluent(f). initially(f, product(7)).", "f = product(7) and f \\= 7", []),
        ("fluent(f). initially(f, wrap(gift)).", "f = wrap(gift)", []),
        (
            "fluent(f). initially(f, false). action(wrap(_)). ssa(f, A, exists(N, A = wrap(N))).",
            "f",
            ["wrap(3)"],
        ),
    ],
)
def test_a_theory_keeps_its_own_use_of_these_names(text, formula, history):
    assert sitcalc.loads(text).bel(formula, history) == 1
