"""The named families of distributions, each written once, as terms.

A density that is a term can be computed exactly, on arrays or in sympy, and shows its own corners.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from sitcalc.terms import FALSE, ONE, ZERO, Term, apply, const

HALF = const(0.5)

Formula = Callable[..., Term]


@dataclass(frozen=True)
class Family:
    """Each field is a function of the parameters, after the value `x` where it takes one.

    `density`, `below` (P of at most x) and `above` (P of more than x) hold inside the support, and
    for a discrete family at integers. Where `collapsed` holds, all the mass is at `mean`.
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
    collapsed: Formula = lambda *_: FALSE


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


def _improper(name: str, is_discrete: bool) -> Family:
    """The even spread of a fluent that only a weight mentions. It has no distribution function."""

    def unknown(*_: Term) -> Term:
        raise ValueError(f"an even spread over `{name}` has no such quantity")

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
        collapsed=equal,
    ),
    Family(
        name="normal",
        is_discrete=False,
        support=lambda m, s: (None, None),
        density=lambda x, m, s: _exp(-(((x - m) / s) ** 2) / 2) / (s * _sqrt(2 * apply("pi"))),
        below=lambda x, m, s: apply("ndtr", (x - m) / s),
        above=lambda x, m, s: apply("ndtr", (m - x) / s),
        mean=lambda m, s: m,
        deviation=lambda m, s: s,
        invalid=lambda m, s: less(s, ZERO),
        demand="a deviation that is not negative",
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
        collapsed=lambda m, s: equal(s, ZERO),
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
        collapsed=lambda m: equal(m, ZERO),
    ),
]

FAMILIES = {family.name: family for family in _FAMILIES}
