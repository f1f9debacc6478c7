"""Arithmetic in plain facts and in bodies is a number, unless a clause takes it apart."""

import pytest

import sitcalc

ROBOT = """fluent(th). initially(th, 0). action(rot(_)). ssa(th, rot(A), th + A).
fluent(f). initially(f, false). action(go). action(try(_)). """


@pytest.mark.parametrize(
    ("text", "formula", "history"),
    [
        ("upright(pi / 2).", "upright(th)", "rot(pi / 2)"),
        ("upright(pi / 2).", "upright(th)", "rot(pi / 6), rot(pi / 3)"),
        ("upright(pi / 2).", "not upright(th)", "rot(1.5707963)"),
        ("upright(pi / 2).", "upright(90 * pi / 180) and not upright(pi)", ""),
        ("upright(-pi). upright(3 * pi / 2).", "th in upright", "rot(-pi)"),
        ("upright(pi / 2). upright(A) :- A < -5.", "upright(th)", "rot(pi / 2)"),
        ("upright(A) :- memberchk(A, [0, pi / 3]).", "upright(th)", "rot(pi / 3)"),
        ("upright(A) :- memberchk(A, [0, pi / 3]).", "upright(pi / 3)", ""),
        ("upright(A) :- member(A, [0, sqrt(2)]).", "upright(th)", "rot(sqrt(8) / 2)"),
        ("goal(2 * 3).", "goal(th) and goal(6) and goal(2 * 3)", "rot(6)"),
        ("goal(10 - 4). goal(sqrt(4)). goal(2 ** -1).", "goal(6) and goal(2) and goal(0.5)", ""),
        ("cheap(9 - 2). pairs(4 - 1).", "cheap(7) and pairs(3)", ""),
        ("goal(cell(1 + 1, 3)).", "goal(cell(2, 3))", ""),
        ("goal(hypot(3, 4)). goal(asin(sqrt(2) / 2)).", "goal(5) and goal(pi / 4)", ""),
        ("ssa(f, try(A), true) :- member(A, [pi / 2, 2 * 3]).", "f", "try(pi / 2)"),
        ("ssa(f, try(A), true) :- member(A, [pi / 2, 2 * 3]).", "f", "try(6)"),
        ("ssa(f, try(A), true) :- member(A, [pi / 2, 2 * 3]).", "not f", "try(pi)"),
        ("up(pi / 3). ssa(f, try(A), true) :- up(A).", "f", "try(60 * pi / 180)"),
        ("up(pi / 3). ssa(f, go, true) :- A is 60 * pi / 180, up(A).", "f", "go"),
        ("up(pi / 3). ssa(f, go, true) :- up(A), A =:= pi / 3.", "f", "go"),
        ("up(pi / 2). ssa(th, go, A) :- up(A).", "cos(th) = 0", "go"),
        ("up(pi / 2). define(t(pi / 2), 7). ssa(th, go, t(A)) :- up(A).", "th = 7", "go"),
        ("ssa(th, go, X) :- findall(Y, Y is -7 // 2, [X]).", "th = -3", "go"),
        ("bad(1 / 0). bad(log(0)). bad(asin(2)).", "not bad(0)", ""),
    ],
)
def test_constant_arithmetic_is_its_number(text, formula, history):
    assert sitcalc.loads(ROBOT + text).bel(formula, history) == 1


@pytest.mark.parametrize(
    "text",
    [
        "road(1-2). link(A, B) :- road(A-B).",
        "road(1-2). link(A, B) :- road(R), R = A-B.",
        "road(1-2). ends(A-B, A, B). link(A, B) :- road(R), ends(R, A, B).",
        "roads([1-2]). link(A, B) :- roads(Rs), member(A-B, Rs).",
        "link(A, B) :- member(A-B, [1-2, 5-6]).",
        "road(1-2). link(A, B) :- findall(R, road(R), Rs), pairs_keys_values(Rs, [A], [B]).",
        "road(1-2). link(A, B) :- call(road, R), R =.. [_, A, B].",
        "day(1, 2024-1-5). day(2, 2024-2-5). link(A, B) :- day(A, X), day(B, Y), X @< Y.",
        "road(1/2). link(A, B) :- road(A/B).",
        "road(max(1, 2)). link(A, B) :- road(max(A, B)).",
        "max(1, 2). link(A, B) :- max(A, B).",
    ],
)
def test_a_term_that_is_taken_apart_stays_and_others_are_still_numbers(text):
    theory = sitcalc.loads(text + " goal(9 - 2). goal(1 / 2).")
    assert theory.bel("link(1, 2) and not link(2, 3) and goal(7) and goal(0.5)") == 1


@pytest.mark.parametrize(
    "declaration",
    [
        "action(rot(A)) :- angle(A). angle(pi / 2).",
        "action(rot(pi / 2)).",
        "action(rot(-pi / 4 + 1 + asin(sqrt(2) / 2) - 1 + pi / 2)).",
    ],
)
def test_a_listed_action_keeps_its_exact_constant(declaration):
    theory = sitcalc.loads(f"fluent(th). initially(th, 0). ssa(th, rot(A), th + A). {declaration}")
    _, (_, actions) = theory.regressor.rulebook.axioms.ask("repertoire", "_")
    assert theory.bel("th = pi / 2", actions) == 1
