"""Theories in Reiter's dialect and stGolog's, as people write them."""

import pickle
from fractions import Fraction
from math import exp
from pathlib import Path

import pytest

import sitcalc
from sitcalc import QueryError, TheoryError, UndefinedBelief
from sitcalc.engine.axioms import check
from sitcalc.engine.rules import Source

EXAMPLES = Path(__file__).parents[2] / "examples" / "golog"
ELEVATOR = (EXAMPLES / "elevator_reiter.pl").read_text()
COURIER = (EXAMPLES / "courier.pl").read_text()


def holds(theory, formula, history=()):
    """By regression, and by the short way for a theory with one world."""
    belief = theory.bel(formula, history)
    assert theory.bel(formula, history, given="true") == belief
    assert belief in (0, 1)
    return bool(belief)


@pytest.fixture(scope="module")
def elevator():
    return sitcalc.loads(ELEVATOR)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("at(2)", True),
        ("at(3)", False),
        ("at = 2", True),
        ("at + 1 < 4", True),
        ("called(5) & -called(2)", True),
        ("called(2) v called(at)", False),
        ("called(2) => at(6)", True),
        ("called(5) <=> at(3)", False),
        ("some(n, called(n) & n > 4)", True),
        ("all(n, called(n) => below(n))", True),
        ("neg(and(called(5), at(2)))", False),
        ("exists(N, storey, called(N) and not below(N))", False),
        ("exists(N, called(N) and N > 4)", True),
        ("poss(down) and not poss(serve(2))", True),
        ("after(0, at(3))", True),
    ],
)
def test_formulas_in_each_spelling(elevator, formula, expected):
    assert holds(elevator, formula, ["down", "serve(2)"]) == expected


def test_an_impossible_action_is_named(elevator):
    with pytest.raises(UndefinedBelief) as caught:
        elevator.bel("at(1)", ["down", "down", "down", "up"])
    assert caught.value.index == 2


@pytest.mark.parametrize(
    ("formula", "history", "words"),
    [("caled(2)", [], "Did you mean `called`"), ("at(2)", ["dwn"], "Did you mean `down`")],
)
def test_a_misspelling_is_refused(elevator, formula, history, words):
    with pytest.raises(QueryError, match=words):
        elevator.bel(formula, history)


def test_the_rest_of_the_product_works(elevator):
    regressed = elevator.regress("called(5) & called(4)", ["press(4)"])
    assert str(regressed) == "not called(4) and called(5)"
    assert elevator.exact("at(4)", ["up"]) == 1
    assert elevator.posterior("at", ["up", "up"]).atoms == {5: 1}
    assert elevator.trace("at(4)", ["up", "up", "down"]) == [0, 1, 0, 1]
    assert elevator.track().do("up").do("press(4)").bel("called(at)") == 1
    assert len(elevator.as_system(["up", "down"], ["at"]).minimize().states) == 7
    assert len(elevator.dual(["press(1)"], ["called(1)"]).states) >= 2
    assert "called(5)" in str(elevator.explain("called(5)", ["press(4)"]))
    assert pickle.loads(pickle.dumps(elevator)).bel("at(4)", ["up"]) == 1


def test_files_as_they_are(tmp_path):
    """CRLF, no suffix, ECLiPSe's directives, an interpreter, a query, an axiom over two files."""
    (tmp_path / "golog.pl").write_text("do(E, S, do(E, S)) :- poss(E, S).\n:- halt.\n")
    (tmp_path / "domain").write_bytes(
        b":- set_flag(all_dynamic, on).\r\n:- nodbgcomp.\r\n:- [golog].\r\n:- [golog_swi].\r\n"
        b"primitive_action(go(_, _)).\r\n"
        b"poss(go(X, Y), S) :- in(X, S), door(X, Y).\r\n"
        b"in(Y, result(A, S)) :- A = go(_, Y) ; in(Y, S), not A = go(Y, _).\r\n"
        b":- do(go(_, _), s0, S), write(S).\r\n"
    )
    (tmp_path / "house.pl").write_text(
        ":- [domain].\nin(1-1, s0).\ndoor(1-1, hall-2).\n:- assertz(door(hall-2, 2/3)).\n"
    )
    for files in (["house.pl"], ["domain", "house.pl"]):
        house = sitcalc.load(*(tmp_path / name for name in files))
        history = ["go(1-1, hall-2)", "go(hall-2, 2/3)"]
        assert holds(house, "in(2/3)", history)
        assert not holds(house, "in(hall-2)", history)
        assert holds(house, "in(1-1)")
    travelling = pickle.dumps(sitcalc.load(tmp_path / "house.pl"))
    (tmp_path / "domain").unlink()
    assert holds(pickle.loads(travelling), "in(2/3)", history)


LAMPS = "primitive_action(off(_)). primitive_action(on(_)). poss(_, _). lit(1, s0). lit(2, s0). "


@pytest.mark.parametrize(
    "axiom",
    [
        "lit(N, do(A, S)) :- A = on(N) ; lit(N, S), not A = off(N).",
        "lit(N, do(A, S)) :- A = on(N) ; not A = off(N), lit(N, S).",
        "lit(N, do(on(N), _)). lit(N, do(A, S)) :- A \\== off(N), lit(N, S).",
        "lit(N, do(off(N), _)) :- !, fail. lit(N, do(A, S)) :- A = on(N) ; lit(N, S).",
        "lit(N, do(A, S)) :- A = off(N) -> fail ; A = on(N) -> true ; lit(N, S).",
        "lit(N, S) :- S = do(A, B), (A = on(N) ; lit(N, B), A \\= off(N)).",
        "lit(N, do(A, S)) :- findall(M, lit(M, S), L), (A = on(N) ; member(N, L), A \\= off(N)).",
    ],
)
def test_every_way_to_write_an_axiom(axiom):
    lamps = sitcalc.loads(LAMPS + axiom)
    history = ["off(1)", "on(3)", "on(3)", "off(4)"]
    assert [holds(lamps, f"lit({n})", history) for n in (1, 2, 3, 4)] == [False, True, True, False]


@pytest.mark.parametrize(
    "axioms",
    [
        """holds(lit(N), do(A, S)) :- A = on(N) ; holds(lit(N), S), not(A = off(N)).
           holds(lit(1), s0). holds(dark, S) :- not(holds(lit(_), S)).""",
        """holds(F, do(A, S)) :- adds(A, F) ; holds(F, S), \\+ deletes(A, F).
           adds(on(N), lit(N)). deletes(off(N), lit(N)). holds(lit(1), s0).
           dark(S) :- \\+ holds(lit(_), S).""",
    ],
)
def test_fluents_under_holds(axioms):
    lamps = sitcalc.loads("poss(on(_), _). poss(off(N), S) :- holds(lit(N), S). " + axioms)
    assert holds(lamps, "lit(2) & -lit(1) & -dark", ["on(2)", "off(1)"])
    assert holds(lamps, "dark", ["on(2)", "off(1)", "off(2)"])


def test_congolog_s_declarations_and_operators():
    lamp = sitcalc.loads("""
        :- op(660, xfy, /), op(650, xfy, :), op(620, fx, ?).
        prim_action(flip). prim_action(wait). prim_fluent(lit(_)).
        poss(_, _).
        lit(do(A, S)) :- A = flip, \\+ lit(S) ; A = wait, lit(S).
        holdsInSituation(bright, S) :- lit(S).
        proc(main, (wait / flip) : ?bright).
    """)
    assert list(lamp.plans("main")) == [["flip"]]


def test_a_relation_that_cannot_be_listed():
    shop = sitcalc.loads("""
        poss(sell(X), S) :- stocked(X, S).
        stocked(_, s0).
        stocked(X, do(A, S)) :- stocked(X, S), not A = sell(X).
        sells(tea). sells(jam).
        sold_out(S) :- forall(sells(X), not stocked(X, S)).
    """)
    assert not holds(shop, "sold_out", ["sell(tea)"])
    assert holds(shop, "sold_out & stocked(7)", ["sell(tea)", "sell(jam)"])


def test_recursion_counting_and_a_theory_s_own_use_of_our_names():
    tower = sitcalc.loads("""
        primitive_action(A) :- action(A).
        action(put(_, _)). weight(2).
        poss(put(X, Y), S) :- not above(Y, X, S).
        on(X, Y, do(A, S)) :- A = put(X, Y) ; on(X, Y, S), not A = put(X, _).
        on(b, c, s0).
        above(X, Y, S) :- on(X, Y, S) ; on(X, Z, S), above(Z, Y, S).
        load(X, W, S) :- findall(Y, above(Y, X, S), L), length(L, N), weight(U), W is N * U / 3.
        block(a).
    """)
    assert holds(tower, "above(a, c) and load(c) = 4 / 3", ["put(a, b)"])
    with pytest.raises(UndefinedBelief):
        tower.bel("true", ["put(a, b)", "put(c, a)"])


def test_clauses_that_look_into_the_past():
    walker = sitcalc.loads("""
        poss(step, S) :- not S = do(step, do(step, _)).
        poss(rest, S) :- S = do(step, _).
        poss(wake, s0).
        dithers(do(rest, do(step, do(rest, _)))).
        steps(0, s0).
        steps(N, do(A, S)) :- steps(M, S), (A = step -> N is M + 1 ; N = M).
    """)
    assert holds(walker, "dithers & steps(3)", "wake, step, step, rest, step, rest")
    assert not holds(walker, "dithers", "step, rest")
    for history in ("step, step, step", "rest", "step, wake"):
        with pytest.raises(UndefinedBelief):
            walker.bel("true", history)


def test_an_axiom_that_prolog_takes_exponential_time_on():
    counter = sitcalc.loads("""
        poss(flip, S) :- up(S) ; not up(S).
        up(do(A, S)) :- not A = flip, up(S) ; up(S), fail ; A = flip, not up(S), not up(S).
        seen(X, do(A, S)) :- not A = drop(X), (seen(X, S), fail ; seen(X, S)).
        seen(1, s0). poss(drop(X), S) :- seen(X, S) ; X = 2.
    """)
    assert holds(counter, "up & seen(1)", ["drop(2)"] + ["flip"] * 301 + ["drop(2)"])


def test_priors_and_readings_from_a_second_file():
    unsure = sitcalc.load(EXAMPLES / "elevator_reiter.pl", EXAMPLES / "sensors.pl")
    weights = {n: p * exp(-((10 - 3 * n) ** 2) / 8) for n, p in [(3, 1), (4, 2), (5, 1)]}
    expected = weights[4] / sum(weights.values())
    assert unsure.bel("at(4)", ["up", "altimeter(10)"]) == pytest.approx(expected)
    assert unsure.exact("called(at)") == Fraction(1, 4) + Fraction(3, 40)
    assert unsure.bel("at(4)", ["serve(4)"]) == 1
    assert unsure.bel("some(n, called(n) & n > 3 & n < 5)") == pytest.approx(0.3)


def test_a_native_start_overrides_the_facts():
    moved = sitcalc.loads(
        ELEVATOR + "fluent(at, storey). initially(at, 6). initially(called(2), false)."
    )
    assert moved.bel("at + 0 = 5 and at(5) and all(n, called(n) => n = 5)", ["down"]) == 1


def test_noise_on_an_action_of_the_dialect():
    theory = sitcalc.loads("""
        poss(jump(_), _).
        x(X, do(A, S)) :- A = jump(D), x(Y, S), X is Y + D.
        x(0, s0).
        noise(jump(D), D, categorical([3::1, 1::2])).
    """)
    assert theory.exact("x(3)", ["jump(_)", "jump(_)"]) == Fraction(3, 8)


def test_a_stochastic_action_has_a_hidden_outcome():
    courier = sitcalc.loads(COURIER)
    assert courier.exact("place(shop)", ["ride(shop)"]) == Fraction(9, 10)
    assert courier.bel("-carrying", ["ride(shop)", "deliver"]) == pytest.approx(0.8)
    assert courier.chance("-carrying", "ride(shop) : deliver") == pytest.approx(0.72)
    assert courier.log_evidence(["ride(shop)", "drop"]) == pytest.approx(-1.7147984280919266)
    retry = "ride(shop) : while(carrying, deliver)"
    assert courier.chance("-carrying", retry) == pytest.approx(0.9)


def test_several_initial_situations():
    text = COURIER.replace("place(depot, s0).", "").replace("carrying(s0).", "")
    courier = sitcalc.loads(f"""{text}
        init(S) :- S = here ; S = there.
        initProb(here, 0.25). initProb(there, P) :- P is 1 - 0.25.
        place(shop, here). place(depot, there). carrying(here). carrying(there).
    """)
    assert courier.bel("place(depot)") == pytest.approx(0.75)
    assert courier.chance("-carrying", "deliver") == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("clause", "words"),
    [
        ("ssa(called(1), up, true).", "an `ssa` cannot"),
        ("clear(X, S) <=> -on(_, X, S).", "open-world"),
        ("at(1, s0) at(2, s0).", "syntax error"),
    ],
)
def test_refusals_name_their_line(clause, words):
    with pytest.raises(TheoryError, match=words) as caught:
        sitcalc.loads(ELEVATOR + clause)
    assert caught.value.line == ELEVATOR.count("\n") + 1


def test_a_fault_in_a_run_axiom_names_its_line():
    theory = sitcalc.loads("poss(a, _).\nx(0, s0).\nx(N, do(_, S)) :- x(M, S), N is 1 / M.\n")
    with pytest.raises(TheoryError, match="zero") as caught:
        theory.bel("x(1)", ["a"])
    assert caught.value.line in (2, 3)


def test_check_says_which_axioms_are_run():
    faults, warnings = check([Source(ELEVATOR + ":- run.\n")])
    said = " ".join(warning.message for warning in warnings)
    assert not faults
    assert "`at/2` cannot be regressed" in said
    assert "precondition of `up/0`" in said
    assert "`run` is not run" in said
    assert "called/2" not in said
    assert "serve/1" not in said


def test_a_long_history_whose_states_never_recur():
    counter = sitcalc.loads("""
        poss(add(_), _).
        total(N, do(add(K), S)) :- total(M, S), N is M + K.
        total(0, s0).
    """)
    assert holds(counter, "total(600)", ["add(1)", "add(2)"] * 200)


def test_check_takes_a_derived_fluent_without_arguments():
    text = """primitive_action(a). poss(a, _). f(do(A, S)) :- f(S) ; A = a.
              g(S) :- f(S). restoreSitArg(g, S, g(S))."""
    assert check([Source(text)]) == ([], [])


def test_only_a_missing_interpreter_is_passed_over(tmp_path):
    (tmp_path / "lift.pl").write_text(ELEVATOR)
    (tmp_path / "good.pl").write_text(":- ['../lib/golog_swi', lift].")
    assert holds(sitcalc.load(tmp_path / "good.pl"), "at(3)")
    (tmp_path / "bad.pl").write_text(":- [lift].\n:- [golog_floors].")
    with pytest.raises(TheoryError, match="golog_floors") as caught:
        sitcalc.load(tmp_path / "bad.pl")
    assert caught.value.line == 2


def test_events_beside_a_program_are_refused_but_histories_work():
    theory = sitcalc.loads(ELEVATOR + "natural(press(_)).")
    assert holds(theory, "at(4)", ["up"])
    with pytest.raises(TheoryError, match="`natural/1` is an axiom that is not supported"):
        theory.plans("control")


def test_setof_may_range_over_a_situation():
    theory = sitcalc.loads(ELEVATOR + "calls(L, S) :- setof(N, called(N, S), L).")
    assert holds(theory, "calls([1, 2, 5])", ["press(1)"])
    assert list(theory.plans("press(1) : ?(calls([1, 2, 5]))")) == [["press(1)"]]


def test_an_explanation_is_in_the_theory_s_own_words(elevator):
    text = str(elevator.explain("at(3)", ["up", "down"]))
    assert "at(3) := (at(3) after down)" in text
    assert "extension" not in text
    assert "holds(" not in text
