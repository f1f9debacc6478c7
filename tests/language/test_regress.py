"""Regression through whole histories, against the paper and against plain forward execution."""

import random
from fractions import Fraction

import pytest
from gmpy2 import mpq
from support import THEORIES

from sitcalc import QueryError
from sitcalc.engine.axioms import Axioms
from sitcalc.engine.rules import Source
from sitcalc.queries.regression import derive, regress
from sitcalc.terms import const, value_of


def load(name):
    return Axioms([Source((THEORIES / f"{name}.pl").read_text(), name)])


@pytest.mark.parametrize(
    ("name", "formula", "actions", "printed"),
    [
        ("wall", "h <= 5", ["fwd(-2)"], "h =< 3"),
        ("wall", "h = 11", ["fwd(1)"], "h = 12"),
        ("wall", "h = 0", ["fwd(4)"], "h =< 4"),
        ("wall", "h = 4", ["fwd(4)", "fwd(-4)"], "h =< 4"),
        ("wall", "h = 4", ["fwd(-4)", "fwd(4)"], "h = 4"),
        ("wall", "after(0, h) < 3 and after(1, h > 1)", ["fwd(1)", "fwd(9)"], "h < 3 and h > 2"),
        ("guarded", "h =< 3", ["fwd(2)", "fwd(3)"], "h >= 5 and h =< 8"),
        ("decimals", "left = 0", ["pour(0.3)"] * 3, "left = 0.9"),
        ("decimals", "left > 1", ["swap"], "right > 1"),
        ("rooms", "loc = lab", ["go(fine)"], "loc = hall"),
    ],
)
def test_the_formula_reads_like_the_papers(name, formula, actions, printed):
    assert str(regress(load(name), formula, actions, {})) == printed


def test_a_reading_weighs_the_value_that_the_fluent_had_then():
    described = regress(load("slide"), "h < 1", ["slide(2, _)", "sonar(8)"], {}).describe()
    assert described.splitlines() == [
        "h - _Y1 < 1",
        "% weight pdf(normal(max(0, h - _Y1), 1), 8)",
        "% _Y1 ~ normal(2, 0.5)",
    ]


def test_a_random_effect_is_a_hidden_value():
    result = regress(load("coin"), "side = heads", ["nudge", "nudge"], {})
    assert (str(result), list(result.hidden)) == ("_D2 = heads", ["_D1", "_D2"])


def test_parameters_are_set():
    result = regress(load("conjugate_open"), "f < b", [], {"b": const(3)})
    assert str(result) == "f < 3"


def test_a_derivation_names_the_axioms_of_each_action():
    query, steps = derive(load("wall"), "h < 5", ["fwd(1)", "sonar(3)"], {})
    assert [str(query), *(str(step.before) for step in steps)] == ["h < 5", "h < 5", "h < 6"]
    assert [[(a.kind, a.line) for a in step.axioms] for step in steps] == [
        [("reading", 9)],
        [("ssa", 6)],
    ]


def test_after_cannot_look_past_the_history():
    with pytest.raises(QueryError, match="from 0 to 1"):
        regress(load("wall"), "after(2, h) > 1", ["fwd(1)"], {})


def test_a_long_history_gives_a_linear_formula_that_reads_back():
    effects = "ssa(x, mix, abs(x - y)). ssa(y, mix, max(x, y) / 2 + 1)."
    axioms = Axioms([Source("fluent(x). fluent(y). action(mix). " + effects)])
    short, long = (regress(axioms, "x < y", ["mix"] * count, {}) for count in (50, 500))
    assert len(str(long)) < 14 * len(str(short))
    assert axioms.expression(long.describe(), is_formula=True) is long.formula


# Each generator gives the text of an expression, and its meaning in Python.


def number(rng, depth):
    if depth == 0:
        leaf = rng.choice(["x", "y", "x", Fraction(rng.randint(-4, 4), 2)])
        return (leaf, lambda w: w[leaf]) if isinstance(leaf, str) else (f"({leaf})", lambda w: leaf)
    (a, f), (b, g) = number(rng, depth - 1), number(rng, rng.randrange(depth))
    (c, p), k = formula(rng, depth - 1), rng.randint(-2, 2)
    return rng.choice(
        [
            (f"({a} + {b})", lambda w: f(w) + g(w)),
            (f"({a} - {b})", lambda w: f(w) - g(w)),
            (f"({a} * {k})", lambda w: f(w) * k),
            (f"(- {a} / 2)", lambda w: -f(w) / 2),
            (f"({a} mod 3)", lambda w: f(w) % 3),
            (f"max({k}, {a})", lambda w: max(Fraction(k), f(w))),
            (f"min({a}, {k})", lambda w: min(f(w), Fraction(k))),
            (f"min({a}, {b})", lambda w: min(f(w), g(w))),
            (f"if({c}, {a}, {b})", lambda w: f(w) if p(w) else g(w)),
        ]
    )


ORDERS = {"=": "eq", "\\=": "ne", "<": "lt", "=<": "le", ">": "gt", ">=": "ge"}


def formula(rng, depth):
    if depth == 0 or rng.random() < 0.5:
        (a, f), (b, g), order = number(rng, depth), number(rng, 0), rng.choice(list(ORDERS))
        return f"({a} {order} {b})", lambda w: getattr(f(w), f"__{ORDERS[order]}__")(g(w))
    (a, p), (b, q) = formula(rng, depth - 1), formula(rng, depth - 1)
    return rng.choice(
        [
            (f"({a} and {b})", lambda w: p(w) and q(w)),
            (f"({a} or {b})", lambda w: p(w) or q(w)),
            (f"(not {a})", lambda w: not p(w)),
        ]
    )


def holds_after(world, actions, history, query):
    for index in history:
        possible, x, y = (meaning for _, meaning in actions[index])
        if not possible(world):
            return False
        world = {"x": x(world), "y": y(world)}
    return query(world)


@pytest.mark.parametrize("seed", range(80))
def test_the_printed_formula_holds_just_where_running_the_history_makes_the_query_true(seed):
    rng = random.Random(seed)
    always = ("true", lambda w: True)
    actions = [
        (formula(rng, 1) if i == 0 else always, number(rng, 2), number(rng, 1)) for i in range(3)
    ]
    text = "fluent(x). fluent(y)." + "".join(
        f" action(a{i}). poss(a{i}, {p}). ssa(x, a{i}, {x}). ssa(y, a{i}, {y})."
        for i, ((p, _), (x, _), (y, _)) in enumerate(actions)
    )
    axioms = Axioms([Source(text)])
    history = rng.choices(range(3), [1, 3, 3], k=rng.choice([1, 2, 4, 15]))
    query, meaning = formula(rng, 2)
    printed = str(regress(axioms, query, [f"a{i}" for i in history], {}))
    regressed = axioms.expression(printed, is_formula=True)
    for _ in range(25):
        world = {name: Fraction(rng.randint(-6, 6), 2) for name in "xy"}
        found = value_of(regressed, {name: mpq(value) for name, value in world.items()})
        assert (found == "true") == holds_after(world, actions, history, meaning), printed
