"""Each form of action regresses to a rule, with its numbers left open where it can."""

import pytest
from gmpy2 import mpq
from support import THEORIES

from sitcalc import QueryError, TheoryError
from sitcalc.engine.axioms import Axioms
from sitcalc.engine.rules import Inspected, Source, slot_text
from sitcalc.terms import value_of
from sitcalc.terms.values import Fault

THEORY = r"""
fluent(h). fluent(n). fluent(wet). fluent(seen(_)). fluent(open(I)) :- between(1, 3, I).
parameter(z). define(far, 10).
action(gps(Z)) :- number(Z).
action(go(Z)) :- Z > 0.
ssa(h, go(Z), h + Z).
action(fwd(_)).
ssa(h, fwd(Z), h - Z).
action(jump(_)).
ssa(h, jump(2.0), 0).
ssa(n, jump(Z), Half) :- Z < 1, Half is Z / 2.
action(turn(_)).
ssa(h, turn(pi / 2), 1).
action(cap(_)).
ssa(h, cap(Z), 5) :- Z > 5, !.
ssa(h, cap(Z), Z).
action(both(_, _)).
ssa(n, both(X, X), X).
action(others(_)).
ssa(open(I), others(J), true) :- I \= J.
action(visit).
ssa(seen(P), visit, seen(P) or n = P).
action(zap(_)).
noise(zap(I), I, discrete_uniform(1, 2)).
ssa(open(I), zap(I), false).
action(pour(_)).
noise(pour(How), How, categorical([1::spill, 3::fine])).
ssa(wet, pour(spill), true).
action(odometer(_, _)).
reading(odometer(Z, Y), Z, normal(Y, 1)).
noise(odometer(_, Y), Y, normal(h, 1)).
action(scan(_)).
reading(scan(Zs), Z, normal(h + I, 1)) :- nth1(I, Zs, Z).
action(sense(F, _)) :- member(F, [h, n]).
reading(sense(F, Z), Z, normal(F, 1)).
action(send(_)).
noise(send(Where), Where, categorical([1::to(1), 1::lost])).
ssa(n, send(to(X)), X).
action(enter(_)).
poss(enter(1), open(1)).
poss(enter(1), h > 0).
"""


@pytest.fixture(scope="module")
def axioms():
    return Axioms([Source(THEORY, "robot.pl")])


def rule(axioms, form):
    return axioms.rules([form.format(slot_text(0), slot_text(1))])[0]


@pytest.mark.parametrize(
    ("form", "effects"),
    [
        ("fwd({})", {"h": "h - #0"}),
        ("fwd(1 + 1)", {"h": "h - 2"}),
        ("fwd(pi / 2)", {"h": "h - pi / 2"}),
        ("fwd(z)", {"h": "h - z"}),
        ("jump(2)", {"h": "0"}),
        ("jump(0.5)", {"n": "0.25"}),
        ("turn(pi / 2)", {"h": "1"}),
        ("turn(1)", {}),
        ("cap(7)", {"h": "5"}),
        ("cap(3)", {"h": "3"}),
        ("others(2)", {"open(1)": "true", "open(3)": "true"}),
        ("pour(_)", {"wet": "if(_1 = spill, true, wet)"}),
        ("pour(fine)", {}),
        ("send(_)", {"n": "if(_1 = to(1), 1, n)"}),
        ("zap(2)", {"open(2)": "false"}),
    ],
)
def test_effects(axioms, form, effects):
    assert {name: str(axiom.term) for name, axiom in rule(axioms, form).effects.items()} == effects


@pytest.mark.parametrize(
    ("form", "slots"),
    [("jump({})", (0,)), ("cap({})", (0,)), ("zap({})", (0,)), ("both({}, {})", (0, 1))],
)
def test_a_slot_that_an_axiom_looks_at_is_asked_for(axioms, form, slots):
    assert rule(axioms, form) == Inspected(slots)


def test_a_hidden_value_may_choose_the_fluent(axioms):
    effects = rule(axioms, "zap(_)").effects
    world = {"_1": mpq(2), "open(1)": "true", "open(2)": "true"}
    assert [value_of(effects[f"open({i})"].term, world) for i in (1, 2)] == ["true", "false"]


@pytest.mark.parametrize(
    ("form", "outcomes"),
    [
        ("odometer({}, _)", [("_1", "normal(h, 1)", True), ("#0", "normal(_1, 1)", False)]),
        ("scan([3, 3])", [("3", "normal(h + 1, 1)", False), ("3", "normal(h + 2, 1)", False)]),
        ("scan([{}, _])", [("#0", "normal(h + 1, 1)", False), ("_1", "normal(h + 2, 1)", True)]),
        ("odometer(far, 1)", [("10", "normal(1, 1)", False), ("1", "normal(h, 1)", False)]),
        ("sense(n, {})", [("#0", "normal(n, 1)", False)]),
    ],
)
def test_outcomes(axioms, form, outcomes):
    found = rule(axioms, form).outcomes
    assert [(str(o.value), str(o.distribution.term), o.hidden) for o in found] == outcomes


def test_preconditions_are_alternatives_and_no_match_is_impossible(axioms):
    conditions = [str(rule(axioms, f"enter({door})").precondition.term) for door in (1, 2)]
    assert conditions == ["open(1) or h > 0", "false"]


def test_declaredness_is_checked_apart_from_the_rule(axioms):
    assert rule(axioms, "gps({})").is_declared
    assert not rule(axioms, "go({})").is_declared
    assert list(axioms.undeclared(["go(0.5)", "go(-1)", "go(lab)"])) == ["go(-1)", "go(lab)"]


def test_fluents_without_bound_are_answered_one_by_one(axioms):
    assert axioms.fluent_names() is None
    assert not rule(axioms, "visit").is_complete
    effects = axioms.successors("visit", ["h", "seen(0.5)"])
    assert {name: str(axiom.term) for name, axiom in effects.items()} == {
        "seen(0.5)": "seen(0.5) or n = 0.5"
    }


@pytest.mark.parametrize(
    ("form", "words"),
    [
        ("fdw(1)", "Did you mean `fwd`?"),
        ("fwd(1, 2)", "takes 1 argument"),
        ("fwd(h)", "mentions a fluent"),
        ("fwd(lab)", "the symbol `lab` is used as a number"),
        ("fwd(_)", "`noise` or `reading`"),
        ("gps(lab)", "not an action"),
    ],
)
def test_a_bad_action_is_the_historys_fault(axioms, form, words):
    error = rule(axioms, form)
    assert isinstance(error, QueryError)
    assert words in str(error)


def test_a_body_cannot_test_a_reading_that_is_left_out():
    text = "fluent(h).\naction(see(_)).\nreading(see(Z), Z, h).\nssa(h, see(Z), 0) :- Z > 1."
    error = rule(Axioms([Source(text)]), "see(_)")
    assert isinstance(error, TheoryError)
    assert (error.line, "hidden argument" in error.message) == (4, True)


def test_axioms_that_disagree_in_some_worlds_are_a_fault_there():
    text = """fluent(n). action(roll(_, _)).
    noise(roll(A, _), A, bernoulli(0.5)). noise(roll(_, B), B, bernoulli(0.5)).
    ssa(n, roll(true, _), 1).
    ssa(n, roll(_, true), 2)."""
    effect = rule(Axioms([Source(text)]), "roll(_, _)").effects["n"].term
    assert value_of(effect, {"_1": "false", "_2": "true"}) == 2
    with pytest.raises(Fault, match="line 3 and line 4"):
        value_of(effect, {"_1": "true", "_2": "true"})


def test_priors_come_after_those_that_they_mention():
    lamps = Axioms([Source((THEORIES / "lamps.pl").read_text())])
    assert list(lamps.fluents(["lit(3)"])) == ["lit(1)", "lit(2)", "lit(3)"]


def test_a_register_of_a_thousand_bits_shifts():
    text = (THEORIES / "register.pl").read_text().replace("63", "999").replace("64", "1000")
    effects = rule(Axioms([Source(text)]), "left").effects
    assert all(effects[f"bit({i})"].term.label == f"bit({(i + 1) % 1000})" for i in range(1000))
