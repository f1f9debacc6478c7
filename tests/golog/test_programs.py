"""Golog programs: their executions, chances and simulations."""

import doctest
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
from sitcalc.evaluate.block import Estimate
from sitcalc.golog import search, simulation
from sitcalc.golog.agent import Agent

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


def test_a_plan_is_possible_in_every_world(dice):
    ice = sitcalc.loads("""
        fluent(ice). prior(ice, bernoulli(0.01)). action(walk). poss(walk, ice). action(bridge).
    """)
    assert list(ice.plans("walk # bridge")) == list(ice.plans("walk >> bridge # bridge"))
    assert list(ice.plans("walk # bridge")) == [["bridge"]]
    assert list(ice.plans("walk # bridge", ["walk"])) == [["walk"], ["bridge"]]
    assert list(dice.plans("dodge(_) # shoot(_)")) == [["shoot(_)"]]


def test_a_plan_does_not_branch_on_a_reading(dice):
    with pytest.raises(QueryError, match=r"what `peek\(_\)` will show.*`policy`"):
        next(dice.plans("peek(_) : roll : if(bel(coin) > 0.5, call(true), call(false))"))
    assert list(dice.plans("peek(_) : if(bel(coin) > 0.1, roll)")) == [["peek(_)", "roll"]]
    with pytest.raises(QueryError, match="`policy`"):
        next(sitcalc.load(EXAMPLES / "robot.pl").plans("approach"))


@pytest.mark.parametrize(
    "program", ["pconc(search({}), [])", "prioritized_interrupts([interrupt(at = 3, search({}))])"]
)
def test_a_search_looks_ahead_under_a_priority(elevator, program):
    run = elevator.simulate(program.format("[ndet(up, down), serve(2)]"))
    assert run.finished
    assert [action for action in run.history if "interrupts" not in action] == ["down", "serve(2)"]


def test_no_execution_says_how_far_it_got(elevator):
    plans = elevator.plans("[up # [down, down], ?(called(3)) # down]")
    assert next(plans) == ["up", "down"]
    assert list(plans) == []
    assert plans.why == (
        "after 2 actions, [down, down], the test `called(3)` does not pass,"
        " and the precondition of `down` does not hold"
    )


def test_all_plans_come_when_there_are_many_or_the_last_never_ends(elevator):
    assert len(list(elevator.plans(" : ".join(["(up : down # down : up)"] * 6)))) == 64
    plans = elevator.plans("up # down # while(true, ?(true))")
    assert [next(plans), next(plans)] == [["up"], ["down"]]
    with pytest.raises(LimitExceeded):
        next(plans)


def test_a_robot_moves_by_what_it_expects():
    robot = sitcalc.load(EXAMPLES / "robot.pl")
    assert list(robot.plans("?(mean(h) > 6.5) : step(mean(h) - 5, _)")) == [["step(2,_)"]]
    run = robot.simulate("park", seed=2)
    assert run.finished
    assert abs(robot.posterior("h", run.history).mean - 5) <= 0.2
    assert abs(run.world["h"] - 5) < 1.5


def test_a_mean_within_a_belief(dice):
    # The faces 3 and 4 lie within 1 of the mean.
    program = "roll : if(abs(bel(abs(face - mean(face)) < 1) - 1 / 3) < 0.001, call(true))"
    assert dice.chance("bet = true", program) == pytest.approx(1)


def test_a_loop_over_a_few_beliefs_is_solved_however_slowly_it_ends():
    # The belief is a random walk that stops at odds of 1.02 ** 100 either way: gambler's ruin.
    theory = sitcalc.loads("""
        fluent(coin). prior(coin, bernoulli(0.5)). fluent(bet). initially(bet, none).
        action(peek(_)). reading(peek(Z), Z, bernoulli(if(coin, 102 / 202, 100 / 202))).
        action(call(_)). ssa(bet, call(B), B).
    """)
    sure, nearly = (1.02**n / (1 + 1.02**n) for n in (100, 99.5))
    program = f"while({1 - nearly} < bel(coin) < {nearly}, peek(_)) : call(bel(coin) > 0.5)"
    found = theory.chance("bet = coin", program)
    assert abs(found - sure) <= found.error < 1e-9


def test_a_rough_belief_decides_only_a_test_that_is_clear_of_its_error(dice, monkeypatch):
    monkeypatch.setattr(Agent, "estimate", lambda agent, formula: Estimate(0.5, 0.2, "sampling"))
    assert list(dice.plans("if(bel(coin) > 0.25, roll)")) == [["roll"]]
    with pytest.raises(QueryError, match="too rough"):
        list(dice.plans("if(bel(coin) > 0.35, roll)"))


def test_a_simulation_records_a_list_of_readings():
    theory = sitcalc.loads("""
        fluent(x). initially(x, 0).
        action(gps(_)). reading(gps(Z), Z, multivariate_normal([x, 100], [[1, 0], [0, 1]])).
    """)
    (seen,) = theory.simulate("gps(_)").history
    assert json.loads(seen[4:-1]) == pytest.approx([0, 100], abs=6)


@pytest.mark.parametrize("module", [search, simulation])
def test_docstrings(module, monkeypatch):
    monkeypatch.chdir(EXAMPLES.parents[1])
    failed, attempted = doctest.testmod(module)
    assert attempted > 0
    assert failed == 0


FLIP = """
fluent(done). initially(done, false). action(go). ssa(done, go, true). reward(go, 1).
fluent(saw). initially(saw, false). ssa(saw, flip(Z), Z).
action(flip(_)). reading(flip(Z), Z, bernoulli(0.3)).
action(slip(_)). noise(slip(Y), Y, bernoulli(0.3)).
action(say(B)) :- member(B, [true, false]).
proc(toss(Z), flip(Z)).
proc(twice(P), P : P).
proc(tosses(N, Z), if(N > 0, flip(Z) : tosses(N - 1, Z))).
proc(unless(Z), if(Z = false, go)).
proc(react(true), nil). proc(react(false), go).
"""


@pytest.mark.parametrize(
    "program",
    [
        "flip(Z) : if(Z = false, go, nil)",
        "flip(Z) : if(Z, go)",
        "flip(Z) : ?(Z = true) : go",
        "pi(z, flip(z) : go : if(z = true, go))",
        "slip(Y) : if(Y = false, go)",
        "flip(Z) : say(Z)",
        "toss(Z) : unless(Z)",
        "flip(Z) : react(Z)",
        "while(-done, flip(Z) : if(Z = true, go))",
    ],
)
def test_a_variable_that_nature_chooses_is_not_used_later(program):
    flip = sitcalc.loads(FLIP)
    for run in (
        lambda: flip.chance("done", program),
        lambda: flip.simulate(program),
        lambda: list(flip.plans(program)),
        lambda: flip.policy(program, horizon=3),
    ):
        with pytest.raises(QueryError, match=r"the program .*`.lip\(_\)`.*ssa\(saw, .lip\(Z\), Z"):
            run()


@pytest.mark.parametrize("body", ["flip(Z) : unless(Z)", "go : pi(z, flip(z) : ?(z = true))"])
def test_the_procedure_that_uses_an_outcome_is_named(body):
    with pytest.raises(QueryError, match="the procedure p/0"):
        sitcalc.loads(f"{FLIP} proc(p, {body}).").chance("done", "p")


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("flip(_) : if(saw = false, go)", 0.7),
        ("twice(flip(_) : if(saw, go))", 1 - 0.7**2),
        ("for(n, [1, 2, 3], toss(_) : if(saw, go))", 1 - 0.7**3),
        ("for(n, [1, 2], tosses(2, _) : if(saw, go))", 1 - 0.7**2),
        ("while(-saw, flip(Z)) : go", 1),
    ],
)
def test_an_outcome_is_kept_in_a_fluent_and_drawn_anew(program, expected):
    assert sitcalc.loads(FLIP).chance("done", program) == pytest.approx(expected)


def test_a_run_that_is_stuck_counts_where_it_stopped():
    assert sitcalc.loads(FLIP).chance("saw", "flip(_) : ?(false)") == pytest.approx(0.3)


@pytest.mark.parametrize(("program", "meant"), [("flip : flip", "flip"), ("toss(_, _)", "toss")])
def test_a_wrong_number_of_arguments_is_told_the_right_one(program, meant):
    with pytest.raises(QueryError, match=rf"Did you mean `{meant}\(_\)`\?$"):
        sitcalc.loads(FLIP).simulate(program)
