"""Policies within Golog programs: what is known, what gets stuck, beliefs, and the dialects."""

import json
import pickle

import pytest
from click.testing import CliRunner
from support import ROOT

import sitcalc
from sitcalc import LimitExceeded, QueryError, UndefinedBelief
from sitcalc.cli import main
from sitcalc.policies.programs import search

EXAMPLES = ROOT / "examples"
DOOR = """
    prim_fluent(open). prim_fluent(inside). initially(inside, false). prior(open, bernoulli(0.3)).
    prim_action(check). prim_action(push). prim_action(enter). senses(check, open).
    poss(check, true). poss(push, open = false). poss(enter, open = true).
    causes_val(push, open, true, true). causes_val(enter, inside, true, true).
"""


def load(*names):
    return sitcalc.load(*(EXAMPLES / f"{name}.pl" for name in names))


@pytest.fixture(scope="module")
def tiger():
    return load("tiger")


@pytest.fixture(scope="module")
def drawers():
    return load("drawers")


@pytest.fixture(scope="module")
def supplier():
    return load("golog/supplier")


def actions_of(policy):
    return [action for _, action in policy.to_networkx().nodes(data="action")]


@pytest.mark.parametrize("guard", ["true", "bel(tiger = left) >= 0"])
def test_a_program_that_allows_everything_changes_nothing(tiger, guard):
    policy = tiger.policy(f"while({guard}, pi(a, a))", horizon=5)
    assert (policy.low, policy.high) == pytest.approx((3.60915, 3.60915), abs=1e-9)


def test_a_program_may_go_on_for_ever(tiger):
    policy = tiger.policy("while(true, listen(_) # pi(d, open(d)))", discount=0.95)
    policy = pickle.loads(pickle.dumps(policy))
    assert (policy.low, policy.high) == pytest.approx((19.3714, 19.3714), abs=1e-3)
    assert policy.action("listen(left), listen(left)") == "open(right)"


def test_a_choice_is_made_at_the_step_that_takes_it(tiger):
    early = "(listen(_) : open(left)) # (listen(_) : open(right))"
    assert tiger.policy(early, horizon=2).low == pytest.approx(-1 - 45)
    late = "listen(_) : (open(left) # open(right))"
    assert tiger.policy(late, horizon=2).low == pytest.approx(-1 + 8.5 - 15)


@pytest.mark.parametrize(
    "program",
    [
        "fetch",
        "star(pi(d, peek(d, _))) : search(pi(d, take(d)))",
        "star(pi(d, peek(d, _))) : pi(d, ?(bel(key = d) > 0.99) : take(d))",
        "peek(1, _) : branch_on(key = 1) : if(key = 1, nil, peek(2, _)) : take(key)",
        """prioritized_interrupts([interrupt(d, key = d and not has_key, take(d)),
                                   interrupt(not has_key, pi(d, peek(d, _)))])""",
    ],
)
def test_the_agent_finds_out_what_the_program_needs(drawers, program):
    policy = drawers.policy(program, horizon=5)
    assert policy.low == pytest.approx(10 - 1 - 0.5)
    assert policy.action("peek(1, false), peek(2, false)") == "take(3)"
    assert policy.action("peek(1, true), take(1)") is None


def test_a_history_and_a_list_of_actions(drawers):
    policy = drawers.policy("fetch", "peek(1, false)", horizon=5)
    assert (policy.low, policy.action("peek(1, false), peek(2, true)")) == (
        pytest.approx(9),
        "take(2)",
    )
    fewer = drawers.policy("fetch", horizon=5, actions="peek(2, _), peek(3, _), take(_)")
    assert fewer.low == pytest.approx(10 - 1 - 0.7)


@pytest.mark.parametrize("ending", ["take(key)", "?(bel(has_key) = 0) : take(key)"])
def test_a_policy_goes_on_after_an_action_that_it_did_not_choose(drawers, ending):
    policy = drawers.policy(f"star(pi(d, peek(d, _))) : {ending}", horizon=5)
    assert policy.action("peek(3, true)") == "take(3)"
    with pytest.raises(QueryError, match="allow"):
        policy.action("take(2)")
    with pytest.raises(UndefinedBelief, match="cannot show"):
        policy.action("peek(1, true), peek(1, false)")


def test_the_horizon_ends_a_program_at_an_action_but_not_at_a_failed_test(drawers):
    assert drawers.policy("fetch", goal="has_key", horizon=2).low == pytest.approx(0.5)
    with pytest.raises(QueryError, match=r"after 1 action, \[peek\(1,_\)\], the test `key=1`"):
        drawers.policy("peek(1, _) : ?(key = 1)", horizon=1)


@pytest.mark.parametrize(
    ("program", "options", "words"),
    [
        ("take(1)", {"horizon": 2}, "`take\\(1\\)` may not hold"),
        ("if(key = 1, take(1))", {"horizon": 2}, "`key=1` is not known"),
        ("branch_on(key = 1)", {"horizon": 2}, "`key=1` is not known"),
        ("?(bel(key = 1) > 0.4) : take(1)", {"horizon": 2}, "may not hold"),
        ("?(mean(key) < 9) : peek(1, _) : take(1)", {"horizon": 2}, r"after 1 action, \[peek"),
        ("?(1 / (bel(key = 1) - 0.5) > 0)", {"horizon": 2}, "zero"),
        ("while(true, ?(true))", {"discount": 0.5}, "neither take a step nor stop"),
        ("fetch", {"horizon": 2, "actions": "take(_)"}, "not among `actions`"),
        ("fetch", {}, "needs a `horizon`, or"),
        ("?(mean(key) < 2)", {"discount": 0.5}, "tests `bel` or `mean` needs a `horizon`"),
    ],
)
def test_what_has_no_policy_is_refused(drawers, program, options, words):
    with pytest.raises(QueryError, match=words):
        drawers.policy(program, **options)


def test_real_values_are_refused():
    with pytest.raises(QueryError, match="in steps"):
        load("golog/robot").policy("approach", goal="h < 2", horizon=3)


def test_the_least_chance_of_getting_stuck_rules_a_choice_out():
    loaded = sitcalc.loads("""fluent(safe). prior(safe, bernoulli(1 - 10 ** -400)). action(wait).
        action(jump). poss(jump, safe). reward(jump, 10).
        action(hop(_)). noise(hop(Y), Y, bernoulli(10 ** -400)). poss(hop(Y), not Y).
        reward(hop(_), 10).""")
    assert loaded.policy("jump # hop(_) # wait", horizon=1).action() == "wait"


def test_equal_beliefs_merge(tiger):
    # Two more of one side than of the other take 2 / 0.745 listenings on average.
    program = "while(0.05 < bel(tiger = left) < 0.95, listen(_)) : pi(d, open(d))"
    policy = tiger.policy(program, horizon=300, gap=0)
    value = (10 * 0.85**2 - 100 * 0.15**2 - 2) / 0.745
    assert policy.low <= value <= policy.high < value + 1e-5


def test_a_long_policy_pickles(tiger, supplier):
    program = "while(0.05 < bel(tiger = left) < 0.95, listen(_)) : pi(d, open(d))"
    policy = tiger.policy(program, horizon=600, actions="listen(_), open(_)")
    copy, wavering = pickle.loads(pickle.dumps(policy)), ["listen(left)", "listen(right)"] * 200
    assert (copy.low, copy.action(wavering)) == (policy.low, "listen(_)")
    assert copy.action([*wavering, "listen(left)", "listen(left)"]) == "open(right)"
    assert actions_of(copy) == actions_of(policy)
    copy = pickle.loads(pickle.dumps(supplier.policy("repair", horizon=600)))
    assert copy.action(["lost(cheap)"] * 3) == "order(cheap)"


def test_a_test_that_restricts_nothing_costs_little_of_the_bounds(monkeypatch):
    monkeypatch.setattr(search, "MOST_CELLS", 400_000)
    corridor, moves = load("corridor"), ["step(1, _)", "step(-1, _)", "look(_)"]
    options = {"goal": "pos = 3", "horizon": 11, "gap": 0.02, "seconds": 100}
    free = corridor.policy(actions=moves, **options)
    tested = corridor.policy(f"star({' # '.join(moves)}) : ?(bel(pos = 3) >= 0)", **options)
    assert free.low <= tested.high <= tested.low + 0.0201 and tested.low <= free.high


def test_a_belief_with_a_variable_has_bounds_before_any_search(tiger, monkeypatch):
    monkeypatch.setattr(search, "MOST_CELLS", 50)
    program = "while(true, listen(_) # pi(d, ?(bel(tiger = d) < 0.1) : open(d)))"
    policy = tiger.policy(program, horizon=5)
    assert -5.001 < policy.low < 3.60915 < policy.high < 50


def test_a_belief_may_be_about_a_fluent_that_nothing_else_needs():
    loaded = sitcalc.loads("""fluent(p). prior(p, bernoulli(0.3)). fluent(q). initially(q, true).
        action(a). action(b). action(c). reward(_, 1).""")
    policy = loaded.policy("?(bel(q) > 0) : a : a : if(bel(p) > 0.5, b, c)", horizon=3)
    assert actions_of(policy) == ["a", "a", "c", None]


def test_a_search_without_room_gives_bounds_or_says_that_it_has_none(tiger, monkeypatch):
    monkeypatch.setattr(search, "MOST_CELLS", 50)
    guarded = "?(bel(tiger = left) > 0.5) : pi(a, a) # ?(bel(tiger = left) =< 0.5) : pi(a, a)"
    policy = tiger.policy(f"while(true, {guarded})", horizon=5)
    assert policy.low + 1 < 3.60915 < policy.high - 1
    with pytest.raises(LimitExceeded, match="sure not to get stuck"):
        tiger.policy("while(true, ?(2 * bel(tiger = left) < 3) : pi(a, a))", horizon=5)


def test_a_program_without_tests_need_not_tell_sets_of_worlds_apart():
    grid, options = load("slippery"), {"goal": "x = 5 and y = 5", "horizon": 10}
    free, programmed = grid.policy(**options), grid.policy("star(pi(a, a))", **options)
    assert programmed.low == pytest.approx(free.low, abs=1e-3)


def test_a_recursion_that_keeps_growing_needs_a_horizon():
    loaded = sitcalc.loads("action(a). action(b). reward(b, 1). proc(nest, nil # a : nest : b).")
    assert loaded.policy("nest", horizon=7).low == pytest.approx(3)
    with pytest.raises(LimitExceeded, match="keeps growing"):
        loaded.policy("nest", discount=0.9)


def test_actions_are_matched_by_their_values_and_not_their_spelling():
    loaded = sitcalc.loads("action(pour(_)). reward(pour(X), X).")
    policy = loaded.policy("pour(0.25) # pour(1)", horizon=1, actions="pour(1 / 4)")
    assert policy.low == pytest.approx(0.25)


def test_a_dialects_dead_end_may_be_entered_at_the_horizon():
    loaded = sitcalc.loads("""primitive_action(leap). poss(leap, S) :- \\+ fallen(S).
        fallen(do(leap, _)). reward(leap, 5).""")
    assert loaded.policy(horizon=1).low == pytest.approx(5)
    with pytest.raises(QueryError, match="no policy"):
        loaded.policy(horizon=2)


def test_a_counter_is_followed_only_as_far_as_the_horizon():
    loaded = sitcalc.loads("""fluent(n). initially(n, 0). action(add(K)) :- member(K, [1, 2]).
        ssa(n, add(K), n + K). reward(add(_), n).""")
    assert loaded.policy("star(pi(k, add(k)))", horizon=4).low == pytest.approx(0 + 2 + 4 + 6)


@pytest.mark.parametrize(
    ("program", "goal"), [("[check, if(open = true, [], push), enter]", None), (None, "inside")]
)
def test_a_conditional_plan_branches_on_what_indigolog_senses(program, goal):
    policy = sitcalc.loads(DOOR).policy(program, goal=goal, horizon=goal and 3)
    assert actions_of(policy) == ["check", "push", "enter", None]
    assert [policy.action(f"check, e({r})") for r in ("open, true", "check, false")] == [
        "enter",
        "push",
    ]


def test_a_plan_that_may_not_finish_needs_a_horizon():
    coin = sitcalc.loads("""fluent(heads). initially(heads, false). action(toss(_)).
        reading(toss(Z), Z, bernoulli(0.01)). ssa(heads, toss(Z), Z).""")
    with pytest.raises(QueryError, match="sure to finish"):
        coin.policy("while(not heads, toss(_))")
    assert coin.policy("while(not heads, toss(_))", horizon=3).low == pytest.approx(1 - 0.99**3)


@pytest.mark.parametrize("name", ["elevator", "elevator_reiter", "elevator_indigolog"])
def test_rewards_may_stand_beside_a_dialect(name, tmp_path):
    extra = tmp_path / "rewards.pl"
    extra.write_text("reward(serve(N), 10 * N). reward(_, -1). reward(up, if(at > 3, -2, 0)).")
    policy = sitcalc.load(EXAMPLES / "golog" / f"{name}.pl", extra).policy("control", horizon=5)
    assert (policy.low, policy.action()) == (pytest.approx(50 - 5 - 2), "up")


def test_an_open_stochastic_action_is_found_among_its_choices():
    dice = sitcalc.loads("""
        choice(roll(D), up(D)) :- member(D, [fair, loaded]).
        choice(roll(D), down(D)) :- member(D, [fair, loaded]).
        poss(up(_), _). poss(down(_), _). won(do(up(_), _)).
        prob0(up(fair), _, _, 0.5). prob0(down(fair), _, _, 0.5).
        prob0(up(loaded), _, _, 0.9). prob0(down(loaded), _, _, 0.1).""")
    assert list(dice.plans("pi(d, roll(d))")) == [["roll(fair)"], ["roll(loaded)"]]
    assert dice.policy(goal="won", horizon=1).low == pytest.approx(0.9)


def test_dtgolog_sees_each_outcome(supplier):
    policy = supplier.policy("repair", horizon=3)
    second = -3 + 0.95 * 10 + 0.05 * -1
    assert policy.low == policy.high == pytest.approx(-1 + 0.6 * 10 + 0.4 * second)
    assert [policy.action(h) for h in ((), "lost(cheap)", "arrives(cheap)")] == [
        "order(cheap)",
        "order(dear)",
        "install",
    ]
    with pytest.raises(QueryError, match="outcome"):
        policy.action("order(cheap)")
    with pytest.raises(QueryError, match="outcome"):
        supplier.policy("repair", "order(cheap)", horizon=3)


def test_dtgolog_for_long_or_for_a_goal(supplier):
    assert supplier.policy("repair", horizon=500).low == pytest.approx(10 - 1 / 0.6)
    assert supplier.policy(goal="stocked", horizon=2).low == pytest.approx(1 - 0.05**2)
    assert supplier.policy("pi(x, order(x))", horizon=1).low == pytest.approx(-1)


def test_sgolog_plans_for_both_answers():
    umbrella = load("golog/umbrella")
    graph = umbrella.policy("go_out").to_networkx()
    branches = {seen: graph.nodes[to]["action"] for _, to, seen in graph.edges(1, "observation")}
    assert branches == {"assm(rain,1)": "take_umbrella", "assm(rain,0)": "leave"}
    chosen = umbrella.policy("sense(rain) : branch_on(rain) : (nil # take_umbrella) : leave")
    assert chosen.action("sense(rain), assm(rain, 1)") == "take_umbrella"
    with pytest.raises(QueryError, match=r"sensed\(rain\)"):
        umbrella.policy("branch_on(rain)")
    with pytest.raises(QueryError, match="Ask `policy`"):
        list(umbrella.plans("go_out"))


def test_the_command_takes_a_program(tmp_path):
    arguments = [EXAMPLES / "golog/supplier.pl", "repair", "--horizon", 3, "-o", tmp_path / "p.dot"]
    result = CliRunner().invoke(main, ["solve", *map(str, arguments), "--json"])
    assert json.loads(result.stdout)["action"] == "order(cheap)"
    assert "lost(cheap)" in (tmp_path / "p.dot").read_text()
