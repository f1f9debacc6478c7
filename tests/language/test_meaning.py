"""Beliefs that turn on how a clause is read or run."""

import math

import pytest

from sitcalc import QueryError, TheoryError, loads
from sitcalc.engine.axioms import Axioms
from sitcalc.engine.rules import Source

FLAG = "fluent(c). initially(c, false). action(a(_)). "


@pytest.mark.parametrize(
    "body",
    [
        "X is sqrt(4)",
        "X is 1 + cos(0)",
        "D is sqrt(3^2 + 4^2), D = 5, X = 2",
        "T is sqrt(0.01), T == 0.1, X = 2",
        "R is sqrt(X), R =:= sqrt(2), R =< sqrt(2), R >= sqrt(2)",
        "I is inf, X < I",
        "-4 is -(X)**2",
        "forall(member(N, [4, 9]), ( R is sqrt(N), integer(R) ))",
    ],
)
def test_a_body_computes_exactly(body):
    assert loads(f"{FLAG} ssa(c, a(X), true) :- {body}.").bel("c", "a(2)") == 1


@pytest.mark.parametrize("argument", ["random(10)", "cputime", "1 + abs(random_float)"])
def test_a_history_brings_no_chance_into_a_body(argument):
    theory = loads(f"{FLAG} ssa(c, a(X), S > 1) :- S is X.")
    with pytest.raises(QueryError, match="is not a constant"):
        theory.bel("c", f"a({argument})")


def test_a_huge_power_is_not_computed_for_a_body():
    with pytest.raises(TheoryError, match="overflow"):
        loads(f"{FLAG} ssa(c, a(X), S > 1) :- S is X.").bel("c", "a(9^9^9)")


@pytest.mark.parametrize(
    ("history", "belief"),
    [("a(3)", 1), ("a(1)", 0), ("wait", 0), ("slip(1, _)", 0.25), ("a(2.5), a(1), wait", 1)],
)
def test_a_successor_state_axiom_may_have_the_papers_form(history, belief):
    theory = loads(
        FLAG
        + """action(wait). action(slip(_, _)). noise(slip(X, Y), Y, uniform(X - 3, X + 1)).
        ssa(c, A, exists(Z, A = a(Z) and Z > 2)
                  or exists(X, exists(Y, A = slip(X, Y) and Y > X))
                  or c)."""
    )
    assert theory.bel("c", history) == pytest.approx(belief)


def test_an_equation_may_take_a_fluent_apart():
    theory = loads(
        """fluent(at, [cell(1, 2), cell(2, 3), away]).
        prior(at, categorical([1::cell(1, 2), 2::cell(2, 3), 5::away]))."""
    )
    assert theory.bel("exists(Y, at = cell(2, Y))") == pytest.approx(2 / 8)
    assert theory.bel("exists(X, exists(Y, at = cell(X, Y) and X + Y = 3))") == pytest.approx(1 / 8)


def test_a_fraction_in_plain_data_is_a_number():
    theory = loads(
        FLAG
        + """ssa(c, a(X), true) :- member(X, [1/2, 1/3]).
        fluent(x). prior(x, categorical([1::1/2, 1::1])). level(1/2)."""
    )
    assert (theory.bel("c", "a(1/3)"), theory.bel("level(x)")) == (1, pytest.approx(0.5))


def test_a_theory_may_still_take_its_own_pairs_apart():
    assert loads("wall(2/4). row(Y) :- wall(_/Y).").bel("row(4)") == 1


def test_a_bell_curve_is_written_as_in_a_book():
    theory = loads("fluent(x, real). weight(exp(-(x - 1)**2 / 2)).")
    assert theory.bel("x < 2") == pytest.approx((1 + math.erf(0.5**0.5)) / 2)


@pytest.mark.parametrize("history", ["a (3)", "a(1) a(2)", "a([3])"])
def test_a_bad_action_is_refused_in_the_users_terms(history):
    with pytest.raises(QueryError) as caught:
        loads(f"{FLAG} ssa(c, a(X), X > 1).").bel("c", history)
    assert "$" not in str(caught.value) and "[|]" not in str(caught.value)


def test_a_long_regression_reads_back():
    text = "fluent(h). action(a(_)). ssa(h, a(Z), max(0, abs(h - Z)))."
    regressed = loads(text).regress("h < 3", [("a", n % 7 + 1) for n in range(3000)])
    assert Axioms([Source(text)]).expression(str(regressed), is_formula=True).names == {"h"}
