"""Queries expand to terms with the meaning that the language gives them."""

import itertools
from fractions import Fraction

import pytest
from gmpy2 import mpq

from sitcalc import LimitExceeded, QueryError, SitcalcError
from sitcalc.engine.axioms import Axioms
from sitcalc.engine.rules import Source
from sitcalc.terms import postorder, value_of
from sitcalc.terms.operators import OPERATORS
from sitcalc.terms.reals import Real
from sitcalc.terms.values import Fault

THEORY = r"""
fluent(pos, between(0, 4)). fluent(h). fluent(seen(_)). fluent(loc).
fluent(open(I)) :- between(1, 3, I).
action(go(_)). poss(go(Z), h >= Z). poss(go(0), true).
room(hall). room(lab). room('New York'). room(office(ann)).
wall(2).
free(X) :- \+ wall(X).
adjacent(X, Y) :- abs(X - Y) =:= 1.
odd(X) :- X // 2 * 2 =\= X.
first(1) :- !.
first(2).
:- table path/2.
path(X, Y) :- path(X, Z), edge(Z, Y).
path(X, Y) :- edge(X, Y).
edge(0, 1). edge(1, 2).
define(colour(1), red).
define(colour(_), grey).
define(cost(X), C) :- member(X-C, [0-5, 1-10, 2-20, 3-20, 4-0.5]).
define(speed(X), 1) :- X > 3.
define(speed(X), 2) :- X =< 3.
define(fib(N), if(N < 2, N, fib(N - 1) + fib(N - 2))).
define(grow(N), if(N = 0, h, max(grow(N - 1), 1) + min(grow(N - 1), 0))).
define(endless(N), endless(N + 1)).
"""


@pytest.fixture(scope="module")
def axioms():
    return Axioms([Source(THEORY)])


def term(axioms, text):
    return axioms.expression(text, is_formula=False)


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("4 <= h <= 6", "4 =< h and h =< 6"),
        ("h == 1, \\+ pos = 2 ; h > 3", "h = 1 and not pos = 2 or h > 3"),
        ("h != 3 and h<-1 and h > .5.", "h \\= 3 and h < -1 and h > 1/2"),
        ("h ^ 2", "h ** 2"),
        ("exists(J, J = sum(I, [1, 2], I * h) and J > 3)", "h + 2 * h > 3"),
        ("-2**2", "-4"),
        ("3 * -0.5^2", "-0.75"),
        ("2 ^ -2^2", "1 / 16"),
        ("-(h + 1)**2", "-((h + 1) ** 2)"),
        ("(-2)**2 + (-(3))^2 + **(-1, 2)", "14"),
        ("h \N{LESS-THAN OR EQUAL TO}\N{MINUS SIGN}1 \N{LOGICAL OR}h > 2", "h =< -1 or h > 2"),
        ("exists(X, [1, 2], exists(X, between(X, 2), pos = X) and X = 2)", "pos = 2"),
        ("exists(X, X = 1 and exists(X, X = h and X > 2))", "h > 2"),
        ("exists(X, go(h) = go(X + 1) and X > 2)", "h = h - 1 + 1 and h - 1 > 2"),
        ("go(h) \\= go(3)", "not h = 3"),
        ("open(2.0)", "open(1 + 1)"),
        ("exists(X, X = h + 1 and X > 2)", "h + 1 > 2"),
        ("exists(X, 2 * X = h and X > 2)", "h / 2 > 2"),
        ("exists(X, exists(Y, Y = h and X = Y + 1 and X > 2))", "h + 1 > 2"),
        ("exists(X, (X = 1 or X = 3) and open(X))", "open(1) or open(3)"),
        ("forall(I, between(1, 3), I > 1 implies open(I - 1))", "open(1) and open(2)"),
        ("sum(X, [1, 2], X * h)", "h + 2 * h"),
        ("poss(go(3))", "h >= 3"),
        ("adjacent(h, 3)", "abs(h - 3) = 1"),
        ("fib(80)", "23416728348467685"),
        ("h > 1 % why\n and h < 2", "h > 1 and h < 2"),
    ],
)
def test_two_spellings_are_one_term(axioms, text, same):
    assert term(axioms, text) is term(axioms, same)


@pytest.mark.parametrize(
    "digits", ["0.1", "0.12345678901234567890123", "1e-3", "-2.5E3", "1.0e300"]
)
def test_a_decimal_means_what_is_written(axioms, digits):
    assert term(axioms, digits).value == Fraction(digits)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("free(pos)", lambda pos: pos != 2),
        ("adjacent(pos, 3)", lambda pos: pos in (2, 4)),
        ("odd(pos)", lambda pos: pos % 2 == 1),
        ("first(pos)", lambda pos: pos in (1, 2)),
        ("path(0, pos)", lambda pos: pos in (1, 2)),
        ("pos in wall", lambda pos: pos == 2),
        ("colour(pos) = red", lambda pos: pos == 1),
        ("cost(pos) = 20", lambda pos: pos in (2, 3)),
        ("speed(pos) = 1", lambda pos: pos == 4),
        ("speed(h) = 1", lambda pos: pos == 4),
        ("seen(pos)", lambda pos: pos == 3),
        ("sum(I, between(1, pos), I) = 3", lambda pos: pos == 2),
    ],
)
def test_an_argument_may_be_a_fluent(axioms, text, expected):
    formula = term(axioms, text)
    for pos in range(5):
        world = {f"seen({i})": str(i == 3).lower() for i in range(5)}
        world |= {"pos": mpq(pos), "h": mpq(pos)}
        assert (value_of(formula, world) == "true") == expected(pos)


def test_an_argument_out_of_range_is_a_fault_only_where_it_is_looked_up(axioms):
    looked_up = term(axioms, "open(pos)")
    assert value_of(looked_up, {"pos": mpq(1), "open(1)": "true"}) == "true"
    with pytest.raises(Fault, match=r"`open\(4\)` is not a fluent"):
        value_of(looked_up, {"pos": mpq(4)})


def test_nested_abbreviations_stay_small(axioms):
    assert len(postorder([term(axioms, "grow(60)")])) < 200


def test_symbols_have_their_canonical_text(axioms):
    members = term(axioms, 'loc in ["New York", office( ann )]').args[1:]
    assert [member.value for member in members] == ["'New York'", "office(ann)"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("loc = hal", "Did you mean `hall`?"),
        ("false and loc = hal", "Did you mean `hall`?"),
        ("sqr(h) > 1", "Did you mean `sqrt`?"),
        ("open(7)", "not a fluent"),
        ("open(1, 2)", "takes 1 argument"),
        ("seen(h)", "finite Domain"),
        ("X > 1", "the variable X"),
        ("exists(X, X > h)", "no equation fixes X"),
        ("h + 1", "neither true nor false"),
        ("bel(h > 1) > 0", "only be used in a `constraint`"),
        ("endless(h) > 1", "without end"),
        ("h <", "cannot read"),
        ("h > 1. h > 2", "cannot read"),
        ("", "the text is empty"),
        ("h < 1 pos < 1", "near `pos < 1`"),
        ("h < 1 && pos < 1", "write `and`"),
        ("h < 1 AND pos < 1", "small letters"),
        ("h => 1", "Write `>=` or `implies`"),
        ("h < 1 -> pos < 1", "write `implies`"),
        ("forall(X, X = h)", "`forall` needs a Domain"),
        ("h < inf", "only as a bound of `truncated`"),
        ("[h, h]", "a list stands"),
        ("h < \udcff", "\N{REPLACEMENT CHARACTER}"),
    ],
)
def test_a_bad_query_is_refused(axioms, text, words):
    with pytest.raises(QueryError) as caught:
        axioms.expression(text, is_formula=True)
    assert words in str(caught.value)


@pytest.mark.parametrize("text", ["h < true", "h < lab", "h < '3'", "pos in foo", "poss(foo)"])
def test_no_function_is_suggested_for_a_symbol(axioms, text):
    with pytest.raises(QueryError) as caught:
        axioms.expression(text, is_formula=True, symbols=["'3'"])
    assert "Did you mean" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [("h" + "+1" * 100_000, "100,000 names"), ("(" * 10_001 + "h" + ")" * 10_001, "10,000 brack")],
    ids=["long", "deep"],
)
def test_a_huge_formula_is_refused_unread(axioms, text, words):
    with pytest.raises(LimitExceeded, match=words):
        term(axioms, text)


def test_the_history_may_introduce_a_symbol(axioms):
    assert axioms.expression("loc = attic", is_formula=True, symbols=["attic"]).names == {"loc"}


@pytest.mark.parametrize("goal", ["{}", "call({})", "user:{}", "\\+ {}", "room({})", "'$term'({})"])
def test_a_query_runs_no_goal_but_the_theorys_own(axioms, tmp_path, goal):
    folder = tmp_path / "made"
    text = goal.format(f"make_directory('{folder}')")
    symbols = ["make_directory", "call", "user", ":", f"'{folder}'"]
    try:
        assert axioms.expression(text, is_formula=True, symbols=symbols).value == "false"
    except SitcalcError as error:
        assert isinstance(error, QueryError)
    assert not folder.exists()


NUMBERS = [
    mpq(n, d) for n, d in [(-7, 2), (-2, 1), (-1, 2), (0, 1), (1, 3), (1, 1), (5, 2), (3, 1)]
]
BINARY = ["+", "-", "*", "/", "//", "mod", "**", "min", "max", "<", "=<", ">", ">=", "=", "\\="]


@pytest.mark.parametrize("op", [*BINARY, "abs", "floor", "ceiling", "round", "sign"])
def test_prolog_folds_as_the_table_of_operators_does(axioms, op):
    for values in itertools.product(NUMBERS, repeat=2 if op in BINARY else 1):
        folded = term(axioms, f"{op}({', '.join(map(str, values))})").value
        try:
            expected = OPERATORS[op].exact(*values)
        except Fault:
            expected = None
        assert isinstance(expected, Real) or folded == expected, values
