"""Theories in IndiGolog's dialect."""

from pathlib import Path

import pytest
from scipy.stats import norm

import sitcalc
from sitcalc import QueryError, SitcalcError, TheoryError, UndefinedBelief
from sitcalc.engine.axioms import check
from sitcalc.engine.rules import Source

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


COUNTER = """
fun_fluent(n). initially(n, 0).
prim_action(inc). poss(inc, true). causes_val(inc, n, M, M is n + 1).
prim_action(never). poss(never, n > 5).
"""


def ways(theory, formula, history=()):
    """By the short way for one world, by regression, and as the test of a program."""
    passes = bool(list(theory.plans(f"?({formula})", history)))
    return {theory.bel(formula, history), theory.bel(formula, history, given="true"), passes}


@pytest.mark.parametrize("rest", ["never", "?(false)", "?(n > 5)"])
def test_an_interrupt_that_blocks_halfway_has_not_finished(rest):
    program = f"prioritized_interrupts([interrupt(n < 1, [inc, {rest}])])"
    native = "fluent(n). initially(n, 0). action(inc). ssa(n, inc, n + 1)."
    for text in (COUNTER, native + " action(never). poss(never, n > 5)."):
        theory = sitcalc.loads(text)
        assert list(theory.plans(program)) == []
        assert not theory.simulate(program).finished


@pytest.mark.parametrize(
    "laws",
    [
        "causes_false(go(_), at(_), true). causes_true(go(P), at(P), true).",
        "causes_val(go(_), at(_), false, true). causes_val(go(P), at(P), true, true).",
    ],
)
@pytest.mark.parametrize(
    "declaration", ["rel_fluent(at(_)).", "rel_fluent(at(a)). rel_fluent(at(b))."]
)
def test_true_wins_whatever_the_order(laws, declaration):
    text = "initially(at(a), true). prim_action(go(_)). poss(go(_), true). "
    theory = sitcalc.loads(f"{text} {laws} {declaration}")
    assert ways(theory, "at(b)", ["go(b)"]) == {1}
    assert ways(theory, "some(p, and(at(p), neg(p = b)))", ["go(b)"]) == {0}


SENSING = f"""{COUNTER}
fun_fluent(heat). rel_fluent(hot). rel_fluent(open).
prim_action(feel). prim_action(peek). prim_action(nap). poss(feel, true). poss(peek, true).
poss(nap, true).
senses(peek, open). senses(feel, T, heat, U, U is T + 10). senses(feel, T, hot, true, T > 30).
forget(nap, n). forget(nap, open).
"""


@pytest.mark.parametrize(
    ("formula", "history", "expected"),
    [
        ("and([n = 1, neg(hot), or([hot, n > 0])])", "inc", 1),
        ("and(heat = 45, hot)", "feel, e(feel, 35)", 1),
        ("hot", "feel, e(feel, 25)", 0),
        ("open", "peek, e(peek, true)", 1),
        ("know(open)", "", 0),
        ("know(open)", "peek, e(peek, false)", 1),
        ("know(open)", "peek, e(peek, false), nap", 0),
        ("kwhether(open)", "inc", 0),
        ("kwhether(open)", "peek, inc", 1),
        ("kwhether(n)", "", 1),
        ("n = 1", "inc, nap", 0),
        ("know(n)", "inc, nap", 0),
        ("done(inc)", "inc, nap", 1),
        ("done(inc)", "nap", 0),
        ("(n - 8) // 2 =:= -3", "inc", 1),
    ],
)
def test_what_the_current_interpreter_adds(formula, history, expected):
    assert ways(sitcalc.loads(SENSING), formula, history) == {expected}


def test_the_result_of_an_action_is_a_reading_of_what_it_senses():
    theory = sitcalc.loads(SENSING + "prior(open, bernoulli(0.2)). prior(hot, open).")
    assert theory.bel("hot", "peek") == pytest.approx(0.2)
    assert theory.bel("hot", "peek, e(peek, true)") == 1
    with pytest.raises(QueryError, match="what `peek` will show"):
        next(theory.plans("[peek, if(bel(hot) > 0.5, nap, inc)]"))
    with pytest.raises(SitcalcError, match="senses/5"):
        theory.bel("hot", "feel, e(feel, 35)")


def test_fluents_that_cannot_be_listed():
    field = sitcalc.loads(f"""{COUNTER}
        rel_fluent(wet(_)). initially(wet(1), false). initially(wet(2), false).
        exog_action(rain(_)). causes_true(rain(X), wet(X), true).
        prim_action(go). poss(go, (Y is n + 1, not(wet(Y)))). causes_val(go, n, M, M is n + 1).
    """)
    assert list(field.plans("star(go)")) == [[], ["go"], ["go", "go"]]
    assert list(field.plans("star(go)", ["rain(2)"])) == [[], ["go"]]
    assert ways(field, "some(x, and(wet(x), x > n))", "go, rain(7)") == {1}
    assert field.bel("n = 2", ["go", "go"] + ["rain(0)"] * 3000) == 1
    with pytest.raises(UndefinedBelief):
        field.bel("true", "rain(1), go")


PLAIN = """
prim_fluent(n). initially(n, 0).
prim_action(inc). poss(inc, true). causes_val(inc, n, M, M is n + 1).
"""


def test_the_plain_interpreter_finds_a_second_initial_value():
    theory = sitcalc.loads(PLAIN + "initially(n, 7).")
    assert ways(theory, "n = 7") == ways(theory, "n = 0") == ways(theory, "n = 1", "inc") == {1}
    assert ways(theory, "n = 8", "inc") == {0}


def test_a_program_does_not_do_what_only_the_environment_does():
    theory = sitcalc.loads(PLAIN + "exog_action(jolt). poss(jolt, true).")
    for prefix in ("[]", "?(bel(n = 0) = 1)"):
        assert list(theory.plans(f"[{prefix}, ndet(jolt, inc)]", ["jolt"])) == [["inc"]]


def test_a_scripted_environment_takes_part_in_each_simulation():
    theory = sitcalc.loads(f"""{PLAIN}
        prim_fluent(key). prim_action(look). poss(look, true). senses(look, key).
        exog_action(jolt). causes_val(jolt, n, M, M is n + 2).
        :- dynamic(due/1).
        due(jolt).
        exog_occurs(A) :- retract(due(A)).
        execute(look, gold) :- !.
        execute(A, R) :- ask_execute(A, R).
    """)
    runs = [theory.simulate("[while(n < 3, inc), look]").history for _ in range(2)]
    assert runs == [["jolt", "inc", "look", "e(key,gold)"]] * 2


def test_a_sensor_needs_something_to_sense():
    theory = sitcalc.loads(
        PLAIN + "prim_fluent(key). prim_action(look). poss(look, true). senses(look, key)."
    )
    with pytest.raises(QueryError, match="`look` senses `key`, which has no value"):
        theory.simulate("look")


def test_what_has_no_meaning_here_is_refused_by_name():
    text = f"""{COUNTER}
        fun_fluent(mood). initially(mood, calm). causes(inc, mood, V, member(V, [calm, cross])).
        proc(main, [inc, if(n > 1, rndet(inc, never), [])]).
    """
    theory = sitcalc.loads(text)
    assert list(theory.plans("main")) == [["inc"]]
    with pytest.raises(QueryError, match="`rndet/2` is not supported"):
        next(theory.plans("[inc, main]"))
    assert theory.bel("n = 1", "inc") == theory.bel("mood = calm") == 1
    with pytest.raises(SitcalcError, match="`causes/4` is an axiom that is not supported"):
        theory.bel("mood = calm", "inc")
    faults, warnings = check([Source(text)])
    assert not faults
    assert [(w.line, w.message.split("`")[1]) for w in warnings] == [
        (6, "causes/4"),
        (7, "rndet/2"),
    ]


def test_the_current_interpreter_lists_the_initial_facts_at_once():
    theory = sitcalc.loads(f"""{COUNTER}
        colour([red, blue]). rel_fluent(dry(C)) :- domain(C, colour).
        initially(dry(red), true). initially(dry(C), true) :- C \\= red.
    """)
    assert ways(theory, "dry(red)") == {1}
    assert ways(theory, "dry(blue)") == {0}


def test_no_op_is_no_program_of_indigolog_s():
    text = COUNTER + "proc(climb, while(n < 2, ndet(no_op, inc)))."
    assert sitcalc.loads(text).simulate("climb").history == ["inc", "inc"]
    assert "`no_op` is not defined" in check([Source(text)])[1][0].message
