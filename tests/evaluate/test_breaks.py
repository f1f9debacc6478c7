import math
import random

import numpy as np
import pytest
from gmpy2 import mpq

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.breaks import split
from sitcalc.evaluate.calculus import derivative
from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.terms import FALSE, TRUE, ZERO, apply, const, var
from sitcalc.terms.arrays import on_arrays
from sitcalc.terms.values import Fault

x = var("x")


def where(formula, low=-math.inf, high=math.inf):
    return [(p.low, p.high) for p in split([formula], "x", low, high) if p.terms == (TRUE,)]


def below(left, right):
    return apply("<", left, const(right))


def test_an_affine_break_is_exact():
    clamped, free = split([apply("max", ZERO, 3 * x - const(0.1))], "x", -math.inf, math.inf)
    assert clamped == (-math.inf, mpq(1, 30), (ZERO,))
    assert on_arrays(free.terms[0], {"x": 2.0}) == pytest.approx(5.9)


def test_single_points_do_not_count():
    terms = [apply("=", x, const(3)), apply("integer", x), apply("=", x + 1, 1 + x)]
    assert split(terms, "x", mpq(0), mpq(9)) == [(0, 9, (FALSE, FALSE, TRUE))]


def test_two_close_roots_far_out_are_found():
    formula = below((x - 10**6) ** 2, 1e-12)
    assert where(formula) == [(mpq("999999.999999"), mpq("1000000.000001"))]


def test_one_irrational_break_reached_in_two_ways_leaves_no_sliver():
    assert where(below(x * x, 2) & apply(">", x, apply("sqrt", const(2)))) == []


def test_a_comparison_turns_at_a_pole():
    assert where(below(1 / x, 2)) == [(-math.inf, 0), (mpq(1, 2), math.inf)]


def test_every_period_of_a_wave_is_found():
    found = where(below(apply("sin", x), 0), mpq(0), mpq(100))
    assert [float(low) for low, _ in found] == pytest.approx(np.arange(1, 32, 2) * math.pi)


def test_a_branch_that_is_not_taken_is_not_looked_at():
    term = apply("if", below(x, 1), ZERO, apply("floor", apply("log", x)))
    pieces = split([term], "x", mpq(-5), mpq(5))
    assert [(float(p.high), p.terms[0].value) for p in pieces] == [(1, 0), (math.e, 0), (5, 1)]


def test_endless_steps_are_refused():
    with pytest.raises(Unsuited):
        split([apply("floor", x)], "x", mpq(0), math.inf)


def test_a_symbol_is_no_number():
    with pytest.raises(Fault, match="kitchen"):
        split([apply("max", x, const("kitchen"))], "x", mpq(0), mpq(1))


def random_term(rng, depth):
    if depth == 0:
        return x * const(rng.randint(-12, 12) / 8) + const(rng.randint(-20, 20) / 10)
    a, b = random_term(rng, depth - 1), random_term(rng, rng.randrange(depth))
    op = rng.choice(["+", "-", "*", "max", "min", "if", "mod", "/", "one", "one"])
    if op == "one":
        return apply(rng.choice(["abs", "floor", "ceiling", "round", "sign", "sin", "cos"]), a)
    if op == "if":
        return apply("if", below(a, 0.33), b, -a)
    return apply(op, a, {"mod": const(1.7), "/": 1 + b**2}.get(op, b))


@pytest.mark.parametrize("seed", range(40))
def test_pieces_bounds_and_slopes_agree_with_the_term(seed):
    term = random_term(random.Random(seed), 3)
    points = np.random.default_rng(seed).uniform(-2, 2, 300)
    values = on_arrays(term, {"x": points}) + 0 * points
    for low, high, (smooth,) in split([term], "x", mpq(-2), mpq(2)):
        within = (float(low) < points) & (points < float(high))
        at = points[within]
        assert on_arrays(smooth, {"x": at}) + 0 * at == pytest.approx(values[within], abs=1e-9)
        rise = on_arrays(smooth, {"x": at + 1e-6}) - on_arrays(smooth, {"x": at - 1e-6})
        slopes = on_arrays(derivative(term, "x"), {"x": at})
        assert slopes + 0 * at == pytest.approx(rise / 2e-6 + 0 * at, abs=1e-6)
    least, most = IntervalFunction([term])({"x": (points - 0.3, points + 0.1)})[0]
    assert np.all((least - 1e-12 <= values) & (values <= most + 1e-12))
