"""The named families of distributions, each written once: its formulas as terms, and its sampler.

A density that is a term can be computed exactly, on arrays or in sympy, and shows its own corners.
A new family needs a row here, and one in `prolog/sitcalc/language/distributions.pl`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from sitcalc.errors import LimitExceeded
from sitcalc.terms import FALSE, ONE, ZERO, Term, apply, const

HALF = const(0.5)
PI = apply("pi")

Formula = Callable[..., Term]
OnArrays = Callable[..., Any]


@dataclass(frozen=True)
class Family:
    """Each formula is a function of the parameters, after the value `x` where it takes one.

    `density`, `below` (P of at most x) and `above` (P of more than x) hold inside the support, and
    for a discrete family at integers. Where `collapsed` holds, all the mass is at `mean`. A family
    whose moments may not exist gives its centre and its width as `mean` and `deviation`.

    `draw(random, count, *parameters)` samples. `quantile(level, is_upper, *parameters)` is the
    point with the mass `level` below it, or above it; without one, `truncated` has to search.
    """

    name: str
    is_discrete: bool
    support: Callable[..., tuple[Term | None, Term | None]]
    density: Formula
    below: Formula
    above: Formula
    mean: Formula
    deviation: Formula
    invalid: Formula
    demand: str
    draw: OnArrays
    quantile: OnArrays | None = None
    collapsed: Formula = lambda *_: FALSE
    is_circular: bool = False


def less(a: Term, b: Term) -> Term:
    return apply("<", a, b)


def at_most(a: Term, b: Term) -> Term:
    return apply("=<", a, b)


def equal(a: Term, b: Term) -> Term:
    return apply("=", a, b)


def not_a_probability(p: Term) -> Term:
    return less(p, ZERO) | less(ONE, p)


def _exp(x: Term) -> Term:
    return apply("exp", x)


def _sqrt(x: Term) -> Term:
    return apply("sqrt", x)


def _factorial(x: Term) -> Term:
    return apply("factorial", x)


def _laplace_tail(z: Term) -> Term:
    return apply("if", less(z, ZERO), 1 - _exp(z) * HALF, _exp(-z) * HALF)


def _student_density(x: Term, n: Term, m: Term, s: Term) -> Term:
    height = _factorial((n - 1) / 2) / (_factorial(n / 2 - 1) * _sqrt(n * PI) * s)
    return height * (1 + ((x - m) / s) ** 2 / n) ** (-(n + 1) / 2)


def _student_tail(z: Term, n: Term) -> Term:
    """P of more than z. Each incomplete beta function is used where it does not round to 1."""
    far = apply("betainc", n / 2, HALF, n / (n + z**2)) * HALF
    near = apply("betainc", HALF, n / 2, z**2 / (n + z**2)) * HALF
    outer = apply("if", less(z, ZERO), 1 - far, far)
    inner = apply("if", less(z, ZERO), HALF + near, HALF - near)
    return apply("if", less(z**2, ONE), inner, outer)


def _special() -> Any:
    import scipy.special

    return scipy.special


def _located(standard: OnArrays) -> OnArrays:
    """The quantiles of a symmetric family whose last two parameters are its centre and scale."""

    def quantile(level: Any, is_upper: bool, *parameters: Any) -> Any:
        *shape, centre, scale = parameters
        return centre + (-scale if is_upper else scale) * standard(*shape, level)

    return quantile


def _inside(values: Any, end: float) -> Any:
    """A small shape makes draws round to an end of the support, which would pass for an atom."""
    return np.clip(values, np.finfo(float).tiny, np.nextafter(end, 0))


def _whole(number: Any) -> Any:
    return np.rint(_in_reach(number)).astype(np.int64)


def _in_reach(number: Any) -> Any:
    if np.max(np.abs(number), initial=0) > 2**53:
        raise LimitExceeded("a distribution over integers beyond 2**53 cannot be sampled")
    return number


def _improper(name: str, is_discrete: bool) -> Family:
    """The even spread of a fluent that only a weight mentions. It has no distribution function."""

    def unknown(*_: Term) -> Term:
        raise ValueError(f"an even spread over `{name}` has no such quantity")

    def draw(*_: Any) -> Any:
        raise LimitExceeded("a fluent that is spread evenly over all numbers cannot be drawn")

    return Family(
        name=name,
        is_discrete=is_discrete,
        support=lambda: (None, None),
        density=lambda x: ONE,
        below=unknown,
        above=unknown,
        mean=lambda: ZERO,
        deviation=lambda: ONE,
        invalid=lambda: FALSE,
        demand="",
        draw=draw,
    )


ALL_REALS = _improper("all_reals", is_discrete=False)
ALL_INTEGERS = _improper("all_integers", is_discrete=True)

_FAMILIES = [
    ALL_REALS,
    ALL_INTEGERS,
    Family(
        name="uniform",
        is_discrete=False,
        support=lambda a, b: (a, b),
        density=lambda x, a, b: 1 / (b - a),
        below=lambda x, a, b: (x - a) / (b - a),
        above=lambda x, a, b: (b - x) / (b - a),
        mean=lambda a, b: (a + b) / 2,
        deviation=lambda a, b: (b - a) / _sqrt(const(12)),
        invalid=lambda a, b: less(b, a),
        demand="its low end first",
        draw=lambda random, count, a, b: a + (b - a) * random.random(count),
        collapsed=equal,
    ),
    Family(
        name="normal",
        is_discrete=False,
        support=lambda m, s: (None, None),
        density=lambda x, m, s: _exp(-(((x - m) / s) ** 2) / 2) / (s * _sqrt(2 * PI)),
        below=lambda x, m, s: apply("ndtr", (x - m) / s),
        above=lambda x, m, s: apply("ndtr", (m - x) / s),
        mean=lambda m, s: m,
        deviation=lambda m, s: s,
        invalid=lambda m, s: less(s, ZERO),
        demand="a deviation that is not negative",
        draw=lambda random, count, m, s: m + s * random.standard_normal(count),
        quantile=_located(lambda level: _special().ndtri(level)),
        collapsed=lambda m, s: equal(s, ZERO),
    ),
    Family(
        name="exponential",
        is_discrete=False,
        support=lambda rate: (ZERO, None),
        density=lambda x, rate: rate * _exp(-(rate * x)),
        below=lambda x, rate: -apply("expm1", -(rate * x)),
        above=lambda x, rate: _exp(-(rate * x)),
        mean=lambda rate: 1 / rate,
        deviation=lambda rate: 1 / rate,
        invalid=lambda rate: at_most(rate, ZERO),
        demand="a positive rate",
        draw=lambda random, count, rate: random.standard_exponential(count) / rate,
        quantile=lambda p, is_upper, rate: -(np.log(p) if is_upper else np.log1p(-p)) / rate,
    ),
    Family(
        name="gamma",
        is_discrete=False,
        support=lambda k, s: (ZERO, None),
        density=lambda x, k, s: (x / s) ** (k - 1) * _exp(-x / s) / (_factorial(k - 1) * s),
        below=lambda x, k, s: apply("gammainc", k, x / s),
        above=lambda x, k, s: apply("gammaincc", k, x / s),
        mean=lambda k, s: k * s,
        deviation=lambda k, s: _sqrt(k) * s,
        invalid=lambda k, s: at_most(k, ZERO) | less(s, ZERO),
        demand="a positive shape and a scale that is not negative",
        draw=lambda random, count, k, s: _inside(random.gamma(k, s, count), np.inf),
        quantile=lambda p, is_upper, k, s: (
            s * (_special().gammainccinv if is_upper else _special().gammaincinv)(k, p)
        ),
        collapsed=lambda k, s: equal(s, ZERO),
    ),
    Family(
        name="beta",
        is_discrete=False,
        support=lambda a, b: (ZERO, ONE),
        density=lambda x, a, b: (
            x ** (a - 1)
            * (1 - x) ** (b - 1)
            * (_factorial(a + b - 1) / (_factorial(a - 1) * _factorial(b - 1)))
        ),
        below=lambda x, a, b: apply("betainc", a, b, x),
        above=lambda x, a, b: apply("betainc", b, a, 1 - x),
        mean=lambda a, b: a / (a + b),
        deviation=lambda a, b: _sqrt(a * b / (a + b + 1)) / (a + b),
        invalid=lambda a, b: at_most(a, ZERO) | at_most(b, ZERO),
        demand="two positive numbers",
        draw=lambda random, count, a, b: _inside(random.beta(a, b, count), 1),
        quantile=lambda p, is_upper, a, b: (
            _special().betainccinv if is_upper else _special().betaincinv
        )(a, b, p),
    ),
    Family(
        name="laplace",
        is_discrete=False,
        support=lambda m, s: (None, None),
        density=lambda x, m, s: _exp(-apply("abs", x - m) / s) / (2 * s),
        below=lambda x, m, s: _laplace_tail((m - x) / s),
        above=lambda x, m, s: _laplace_tail((x - m) / s),
        mean=lambda m, s: m,
        deviation=lambda m, s: s * _sqrt(const(2)),
        invalid=lambda m, s: less(s, ZERO),
        demand="a scale that is not negative",
        draw=lambda random, count, m, s: m + s * random.laplace(size=count),
        quantile=_located(lambda p: np.where(p < 0.5, np.log(2 * p), -np.log(2 - 2 * p))),
        collapsed=lambda m, s: equal(s, ZERO),
    ),
    Family(
        name="student_t",
        is_discrete=False,
        support=lambda n, m, s: (None, None),
        density=_student_density,
        below=lambda x, n, m, s: _student_tail((m - x) / s, n),
        above=lambda x, n, m, s: _student_tail((x - m) / s, n),
        mean=lambda n, m, s: m,
        deviation=lambda n, m, s: s * _sqrt(n / apply("max", n - 2, n / 3)),
        invalid=lambda n, m, s: at_most(n, ZERO) | less(s, ZERO),
        demand="positive degrees of freedom and a scale that is not negative",
        draw=lambda random, count, n, m, s: m + s * random.standard_t(n, count),
        quantile=_located(lambda n, level: _special().stdtrit(n, level)),
        collapsed=lambda n, m, s: equal(s, ZERO),
    ),
    Family(
        name="von_mises",
        is_discrete=False,
        support=lambda m, k: (m - PI, m + PI),
        density=lambda x, m, k: (
            _exp(-2 * k * apply("sin", (x - m) / 2) ** 2) / (2 * PI * apply("i0e", k))
        ),
        below=lambda x, m, k: apply("von_mises_tail", m - x, k),
        above=lambda x, m, k: apply("von_mises_tail", x - m, k),
        mean=lambda m, k: m,
        deviation=lambda m, k: 1 / _sqrt(k + 3 / PI**2),
        invalid=lambda m, k: less(k, ZERO),
        demand="a concentration that is not negative",
        draw=lambda random, count, m, k: m + random.vonmises(0, k, count),
        is_circular=True,
    ),
    Family(
        name="geometric",
        is_discrete=True,
        support=lambda p: (ZERO, None),
        density=lambda x, p: p * (1 - p) ** x,
        below=lambda x, p: 1 - (1 - p) ** (x + 1),
        above=lambda x, p: (1 - p) ** (x + 1),
        mean=lambda p: (1 - p) / p,
        deviation=lambda p: _sqrt(1 - p) / p,
        invalid=lambda p: at_most(p, ZERO) | less(ONE, p),
        demand="a probability above 0",
        draw=lambda random, count, p: _in_reach(random.geometric(p, count)) - 1,
        collapsed=lambda p: equal(p, ONE),
    ),
    Family(
        name="discrete_uniform",
        is_discrete=True,
        support=lambda a, b: (a, b),
        density=lambda x, a, b: 1 / (b - a + 1),
        below=lambda x, a, b: (x - a + 1) / (b - a + 1),
        above=lambda x, a, b: (b - x) / (b - a + 1),
        mean=lambda a, b: (a + b) / 2,
        deviation=lambda a, b: _sqrt(((b - a + 1) ** 2 - 1) / 12),
        invalid=lambda a, b: ~apply("integer", a) | ~apply("integer", b) | less(b, a),
        demand="two integers, the lower first",
        draw=lambda random, count, a, b: random.integers(_whole(a), _whole(b) + 1, count),
    ),
    Family(
        name="binomial",
        is_discrete=True,
        support=lambda n, p: (ZERO, n),
        density=lambda x, n, p: (
            _factorial(n) / (_factorial(x) * _factorial(n - x)) * p**x * (1 - p) ** (n - x)
        ),
        below=lambda x, n, p: apply("if", less(x, n), apply("betainc", n - x, x + 1, 1 - p), ONE),
        above=lambda x, n, p: apply("if", less(x, n), apply("betainc", x + 1, n - x, p), ZERO),
        mean=lambda n, p: n * p,
        deviation=lambda n, p: _sqrt(n * p * (1 - p)),
        invalid=lambda n, p: ~apply("integer", n) | less(n, ZERO) | not_a_probability(p),
        demand="a count and a probability",
        draw=lambda random, count, n, p: random.binomial(_whole(n), p, count),
        collapsed=lambda n, p: equal(p, ZERO) | equal(p, ONE),
    ),
    Family(
        name="poisson",
        is_discrete=True,
        support=lambda m: (ZERO, None),
        density=lambda x, m: m**x * _exp(-m) / _factorial(x),
        below=lambda x, m: apply("gammaincc", x + 1, m),
        above=lambda x, m: apply("gammainc", x + 1, m),
        mean=lambda m: m,
        deviation=_sqrt,
        invalid=lambda m: less(m, ZERO),
        demand="a mean that is not negative",
        draw=lambda random, count, m: random.poisson(_in_reach(m), count),
        collapsed=lambda m: equal(m, ZERO),
    ),
]

FAMILIES = {family.name: family for family in _FAMILIES}


@cache
def on_any_turn(family: Family) -> Family:
    """A circular family as the likelihood of a seen angle, which may be on any turn of the circle.

    That angle comes before the other parameters, and the mean is on the turn that is nearest to it.
    """

    def nearest(seen: Term, *parameters: Term) -> Term:
        return seen + apply("mod", family.mean(*parameters) - seen + PI, 2 * PI) - PI

    def at_x(formula: Formula) -> Formula:
        return lambda x, seen, mean, *rest: formula(x, mean, *rest)

    return replace(
        family,
        support=lambda *_: (None, None),
        density=at_x(family.density),
        below=at_x(family.below),
        above=at_x(family.above),
        mean=nearest,
        deviation=lambda seen, *parameters: family.deviation(*parameters),
        draw=lambda random, count, seen, *parameters: family.draw(random, count, *parameters),
        is_circular=False,
    )
