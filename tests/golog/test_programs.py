"""Golog programs: their executions, chances and simulations."""

import json
from itertools import islice
from math import comb
from pathlib import Path
from statistics import mean

import pytest
from click.testing import CliRunner

import sitcalc
from sitcalc import LimitExceeded, QueryError
from sitcalc.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples" / "golog"
INTERPRETERS = Path(__file__).with_name("interpreters")
FORMS = ["elevator.pl", "elevator_reiter.pl", "elevator_indigolog.pl"]

DICE = """
fluent(face). initially(face, 1). fluent(hits). initially(hits, 0).
action(roll). ssa(face, roll, discrete_uniform(1, 6)).
action(shoot(_)). noise(shoot(Y), Y, bernoulli(0.3)). ssa(hits, shoot(true), hits + 1).
action(dodge(_)). noise(dodge(Y), Y, bernoulli(0.25)). poss(dodge(Y), Y). ssa(hits, dodge(_), 9).
fluent(coin). prior(coin, bernoulli(0.5)). fluent(bet). initially(bet, none).
action(peek(_)). reading(peek(Z), Z, bernoulli(if(coin, 0.8, 0.2))).
action(call(B)) :- member(B, [true, false]). ssa(bet, call(B), B).
action(listen). likelihood(listen, if(coin, 0.9, 0.1)).
"""


@pytest.fixture(scope="module", params=FORMS)
def elevator(request):
    return sitcalc.load(EXAMPLES / request.param)


@pytest.fixture(scope="module")
def dice():
    return sitcalc.loads(DICE)


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("up : down", ["up down"]),
        ("[up, [], nil, down]", ["up down"]),
        ("up # down # up", ["up", "down"]),
        ("ndet(serve(3), down)", ["down"]),
        ("pi(n, ?(called(n)) : go(n))", ["down", "up up"]),
        ("pi(n, [down, serve(n)])", ["down serve(2)"]),
        ("pi(N, [4, 5, 1], press(N))", ["press(4)", "press(1)"]),
        ("pi(n, storey, [?(n > 4 & -called(n)), press(n)])", ["press(6)"]),
        ("star(down)", ["", "down", "down down"]),
        ("star(up) : ?(called(5) & at = 5)", ["up up"]),
        ("if(some(n, called(n)), up, down)", ["up"]),
        ("if(all(n, storey, called(n)), up)", [""]),
        ("while(at < 5, up)", ["up up"]),
        ("pi(n, ?(n = at) : up : press(n))", ["up press(3)"]),
        ("press(at)", ["press(3)"]),
        ("conc([up, up], press(1))", ["up up press(1)", "up press(1) up", "press(1) up up"]),
        ("pconc(serve(2), [down, up])", ["down serve(2) up"]),
        ("search([ndet(up, down), serve(2)])", ["down serve(2)"]),
        ("?(bel(called(2)) > 0.5) : up", ["up"]),
        ("press(7)", []),
        ("up:?(called(5)&-called(4))", ["up"]),
    ],
)
def test_constructs_in_every_form_of_the_elevator(elevator, program, expected):
    assert [" ".join(plan) for plan in elevator.plans(program)] == expected


def test_procedures_after_a_history(elevator):
    assert list(elevator.plans("control", ["down", "serve(2)"])) == [
        ["up", "up", "up", "serve(5)", "down", "down", "down", "down"]
    ]


def test_each_dialect_keeps_its_order():
    def first(name):
        return next(sitcalc.load(INTERPRETERS / name).plans("[star(dec), wave]"))

    assert first("reiter.pl") == first("current.pl") == ["wave"]
    assert first("plain.pl") == ["dec", "wave"]


def test_plans_come_lazily(dice):
    assert list(islice(dice.plans("star(roll)"), 3)) == [[], ["roll"], ["roll", "roll"]]
    many = dice.plans("pi(n, between(1, 100), while(hits < 0, roll) : ?(n > 98) : shoot(_))")
    assert list(many) == [["shoot(_)"]]


def test_a_plan_may_test_only_what_is_known(dice):
    assert list(dice.plans("?(coin) : roll")) == []
    assert list(dice.plans("if(bel(coin) > 0.7, call(true), roll)", ["peek(true)"])) == [
        ["call(true)"]
    ]
    with pytest.raises(QueryError, match="not known for certain"):
        next(dice.plans("if(coin, roll)"))


def test_the_variable_of_a_belief_is_solved_for():
    unsure = sitcalc.load(EXAMPLES / "elevator_reiter.pl", EXAMPLES / "sensors.pl")
    program = "pi(n, ?(bel(at(n)) >= 0.5) : press(n))"
    assert list(unsure.plans(program)) == [["press(3)"]]


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("rol", "neither an action nor a procedure"),
        ("?(face = sx)", "sx"),
        ("roll :", "cannot read"),
        ("pi(x, ?(x > face))", "cannot be listed"),
    ],
)
def test_faults_in_a_program(dice, program, words):
    with pytest.raises(QueryError, match=words):
        list(dice.plans(program))


@pytest.mark.parametrize("program", ["while(true, ?(true))", "while(true, nil)", "again"])
def test_a_program_that_never_ends_is_stopped(program):
    theory = sitcalc.loads(DICE + "proc(again, again).")
    for run in (
        theory.simulate,
        lambda p: next(theory.plans(p)),
        lambda p: theory.chance("coin", p),
    ):
        with pytest.raises(LimitExceeded):
            run(program)


@pytest.mark.parametrize(
    ("formula", "program", "expected"),
    [
        ("face = 6", "roll", 1 / 6),
        ("face = 6", "roll : if(face < 4, roll)", 1 / 6 + 1 / 12),
        ("face = 6", "while(face < 5, roll)", 1 / 2),
        ("hits = 9", "[" + "shoot(_), " * 30 + "nil]", comb(30, 9) * 0.3**9 * 0.7**21),
        ("hits = 1", "?(coin) : shoot(_)", 0.15),
        ("hits = 0", "dodge(_)", 0.75),
        ("bet = coin", "peek(_) : if(bel(coin) > 0.5, call(true), call(false))", 0.8),
        ("bet = coin", "while(0.1 < bel(coin) < 0.9, peek(_)) : call(bel(coin) > 0.5)", 16 / 17),
    ],
)
def test_chances(dice, formula, program, expected):
    found = dice.chance(formula, program)
    assert abs(found - expected) <= found.error + 1e-12 < 1e-9


def test_chance_starts_from_the_belief_after_a_history(dice):
    assert dice.chance("bet = true", "if(coin, call(true))", ["listen"]) == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("program", "words"),
    [("roll # shoot(_)", "without choices"), ("listen", "likelihood"), ("peek(true)", "leave `_`")],
)
def test_chance_refuses(dice, program, words):
    with pytest.raises(QueryError, match=words):
        dice.chance("coin", program)


def test_chance_refuses_real_values():
    with pytest.raises(QueryError, match="finite"):
        sitcalc.load(EXAMPLES / "robot.pl").chance("h < 3", "step(1, _)")


def test_a_simulation_fills_in_readings_and_hides_noise(dice):
    runs = [dice.simulate("peek(_) : shoot(_)", seed) for seed in range(200)]
    assert {tuple(run.history) for run in runs} == {
        ("peek(true)", "shoot(_)"),
        ("peek(false)", "shoot(_)"),
    }
    right = mean(run.history[0] == f"peek({str(run.world['coin']).lower()})" for run in runs)
    assert right == pytest.approx(0.8, abs=0.11)
    assert mean(run.world["hits"] for run in runs) == pytest.approx(0.3, abs=0.13)
    assert dice.simulate("peek(_) : shoot(_)", 7) == runs[7]


def test_a_robot_loops_on_its_belief():
    robot = sitcalc.load(EXAMPLES / "robot.pl")
    run = robot.simulate("approach", seed=1)
    assert run.finished
    assert 0 < run.world["h"] < 3
    assert robot.bel("h < 2", run.history) >= 0.9 > robot.bel("h < 2", run.history[:-2])


def test_a_simulation_draws_from_weights():
    theory = sitcalc.loads("fluent(a, [x, y]). fluent(b, bool). weight(if(b = (a = x), 1, 0)).")
    worlds = {tuple(theory.simulate("nil", seed).world.values()) for seed in range(20)}
    assert worlds == {("x", True), ("y", False)}


def test_a_simulation_looks_ahead_only_in_a_search(elevator):
    stuck = elevator.simulate("[ndet(up, down), serve(2)]")
    assert (stuck.history, stuck.finished) == (["up"], False)
    assert elevator.simulate("search([ndet(up, down), serve(2)])").history == ["down", "serve(2)"]


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        (["ride(shop)"], 0, {"plan": ["ride(shop)"]}),
        (
            ["ride(shop) : deliver"],
            1,
            {
                "plan": None,
                "why": "after 1 action, [ride(shop)], the precondition of `deliver` may not hold",
            },
        ),
        (["ride(shop)", "--chance", "place(ditch)"], 0, {"chance": pytest.approx(0.1)}),
        (["deliver", "--simulate"], 1, {"history": [], "finished": False}),
        (["fly"], 2, {"error": "QueryError"}),
    ],
)
def test_the_run_command(arguments, status, expected):
    result = CliRunner().invoke(main, ["run", str(EXAMPLES / "courier.pl"), *arguments, "--json"])
    data = json.loads(result.output.splitlines()[-1])
    assert (result.exit_code, {key: data[key] for key in expected}) == (status, expected)


def test_a_native_theory_may_borrow_golog_s_names():
    theory = sitcalc.loads("""
        primitive_action(add(_)). action(A) :- primitive_action(A).
        fluent(s0). initially(s0, 0). poss(add(X), X > s0). ssa(s0, add(X), s0 + X).
    """)
    assert list(theory.plans("add(1 / 3) : (add(s0) # add(s0 + 1))")) == [["add(1/3)", "add(4/3)"]]
