"""Theories in IndiGolog's dialect."""

from pathlib import Path

import pytest
from scipy.stats import norm

import sitcalc
from sitcalc import TheoryError, UndefinedBelief

EXAMPLES = Path(__file__).parents[2] / "examples" / "golog"

HOUSE = """
room(hall). room(lab).
prim_fluent(loc). prim_fluent(light(R)) :- room(R). prim_fluent(bag). prim_fluent(code).
prim_fluent(count).
prim_action(go(R)) :- room(R).
prim_action(flick). prim_action(take(_)). prim_action(peek). prim_action(jammed).
exog_action(blackout).
senses(peek, light(lab)).
poss(go(R), neg(loc = R)).
poss(flick, true). poss(peek, true).
poss(take(X), and(bright, neg(member(X, bag)))).
causes_val(go(R), loc, R, true).
causes_val(flick, light(R), on, and(loc = R, light(R) = off)).
causes_val(flick, light(R), off, loc = R).
causes_val(blackout, light(_), off, true).
causes_val(take(X), bag, New, append(bag, [X], New)).
causes_val(take(_), count, N, and(length(bag, L), N is (L + 1) // 1)).
causes_val(flick, code, N, N is code + 1).
initially(loc, hall). initially(bag, []). initially(count, 0).
initially(light(lab), on). initially(light(R), off) :- room(R), \\+ initially(light(R), on).
proc(bright, light(loc) = on).
proc(lit(R), light(R) = on).
"""


@pytest.fixture(scope="module")
def house():
    return sitcalc.loads(HOUSE.replace("\\+ initially(light(R), on)", "R \\= lab"))


@pytest.mark.parametrize(
    ("formula", "history", "expected"),
    [
        ("light(hall) = on", "flick", 1),
        ("light(hall) = on", "flick, flick", 0),
        ("bright", "go(lab)", 1),
        ("some(r, lit(r))", "flick, blackout", 0),
        ("all(r, room, lit(r))", "flick", 1),
        ("bag = [key, 2] and count = 2", "go(lab), take(key), take(2)", 1),
        ("code = no_value", "flick", 1),
        ("code = 8", "e(code, 7), flick", 1),
    ],
)
def test_laws_and_conditions(house, formula, history, expected):
    assert house.bel(formula, history) == expected


@pytest.mark.parametrize("history", ["jammed", "take(key)", "flick, take(key), take(key)"])
def test_impossible_actions(house, history):
    with pytest.raises(UndefinedBelief) as caught:
        house.bel("true", history)
    assert caught.value.index == history.count(",")


def test_it_agrees_with_its_direct_execution(house):
    assert sitcalc.compare(house) is None


def test_sensing_conditions_a_fluent_that_has_a_prior():
    house = sitcalc.loads(
        HOUSE + "prior(light(lab), categorical([1::on, 3::off])). prior(light(hall), light(lab))."
    )
    assert house.bel("lit(hall)") == 0.25
    assert house.bel("lit(hall)", "peek, e(light(lab), on)") == 1
    run = house.simulate("peek", seed=3)
    assert run.history == ["peek", f"e(light(lab),{run.world['light(lab)']})"]


def test_a_second_file_overrides_the_start():
    unsure = sitcalc.load(EXAMPLES / "elevator_indigolog.pl", EXAMPLES / "sensors.pl")
    assert unsure.bel("called(at)") == pytest.approx(0.25 + 0.25 * 0.3)
    assert str(unsure.regress("at = 4", ["up"]).formula) == "at = 3"


def test_laws_over_real_values_stay_exact():
    cart = sitcalc.loads("""
        fun_fluent(x). prim_action(push(_)). poss(push(_), true). initially(x, 0).
        causes_val(push(D), x, V, V is x + D).
        prior(x, normal(0, 3)). noise(push(D), D, normal(1, 4)).
    """)
    belief = cart.bel("x < 6", ["push(_)"])
    assert (belief, belief.method) == (pytest.approx(norm.cdf(1)), "closed-form")


def test_interrupts_run_by_priority():
    theory = sitcalc.loads("""
        fun_fluent(n). rel_fluent(hot). initially(n, 2).
        prim_action(work). prim_action(cool). poss(work, true). poss(cool, true).
        causes_val(work, n, M, M is n - 1).
        causes_true(work, hot, true). causes_false(cool, hot, true).
    """)
    program = "prioritized_interrupts([interrupt(hot, cool), interrupt(n > 0, work)])"
    assert list(theory.plans(program)) == [
        ["start_interrupts", "work", "cool", "work", "cool", "stop_interrupts"]
    ]


def test_kplanner_is_refused():
    with pytest.raises(TheoryError, match="KPLANNER") as caught:
        sitcalc.loads("prim_fluent(tree).\nprim_action(chop, [ok]).")
    assert caught.value.line == 2
