"""Policies of theories: rewards, goals, histories, preconditions, and both conversions."""

import json
import pickle
from itertools import product

import numpy as np
import pytest
from click.testing import CliRunner
from policies.oracles import best_value, branches, earned, generated, random_model
from support import ROOT, theory
from systems.machines import example

import sitcalc
from sitcalc import QueryError, TheoryError, UndefinedBelief
from sitcalc.cli import main
from sitcalc.convert.theory_text import theory_text

TIGER = ROOT / "examples" / "tiger.pl"
COIN = "fluent(heads). prior(heads, bernoulli(0.3)).\n"


@pytest.fixture(scope="module")
def tiger():
    return sitcalc.load(TIGER)


@pytest.mark.parametrize(("horizon", "value"), list(enumerate([0, -1, -2, 2.72, 2.42125, 3.60915])))
def test_the_tiger_for_a_horizon(tiger, horizon, value):
    policy = tiger.policy(horizon=horizon)
    assert (policy.low, policy.high) == pytest.approx((value, value), abs=1e-9)
    assert policy.action(["listen(left)"] * horizon) is None


def test_the_tiger_for_ever(tiger):
    policy = pickle.loads(pickle.dumps(tiger.policy(discount=0.95)))
    assert (policy.low, policy.high) == pytest.approx((19.3714, 19.3714), abs=1e-3)
    assert policy.action("listen(right), listen('right')") == "open(left)"
    assert policy.action([("listen", "right")] * 2 + ["open(left)"]) == "listen(_)"


@pytest.mark.parametrize("seed", range(30))
def test_a_generated_theory_has_the_value_of_brute_force(seed):
    model, rng = random_model(seed), np.random.default_rng(seed)
    possible, goal = rng.random((3, 4)) < 0.7, np.eye(4)[seed % 4] if seed % 3 == 0 else None
    belief, past = model[3], []
    if seed % 2 and (belief * possible[0]).any():
        seen, belief = branches(model, belief * possible[0], 0)[-1]
        belief, past = belief / belief.sum(), [f"go(0, _, {seen})"]
    loaded, value = generated(model, possible), best_value(model, belief, 4, 1, possible, goal)
    options = {"history": past, "horizon": 4, "goal": None if goal is None else f"s = {seed % 4}"}
    if value == -np.inf:
        with pytest.raises(QueryError, match="there is no policy"):
            loaded.policy(**options)
        return
    policy = loaded.policy(**options)

    def choose(history):
        action = policy.action([*past, *(f"go({a}, _, {seen})" for a, seen in history)])
        return action and int(action[3])

    assert policy.low <= value + 1e-12 and value - 1e-12 <= policy.high <= policy.low + 1e-3
    assert earned(model, choose, belief, (), 1, possible, goal) >= policy.low - 1e-12
    assert policy.to_networkx().nodes[0]["action"] == policy.action()


def test_the_least_chance_of_being_impossible_rules_an_action_out():
    loaded = sitcalc.loads("""fluent(safe). prior(safe, bernoulli(1 - 10 ** -400)).
        action(jump). poss(jump, safe). reward(jump, 10). action(wait).
        action(look(_)). reading(look(Z), Z, safe). reward(look(_), -1).""")
    policy = loaded.policy(discount=0.5)
    assert (policy.action(), policy.action("look(true)")) == ("look(_)", "jump")
    assert policy.action("look(false)") != "jump"
    assert policy.low == pytest.approx(9, abs=1e-3)
    with pytest.raises(QueryError, match="may have been impossible"):
        policy.action("jump")


def test_a_dead_end_is_entered_only_at_the_horizon():
    loaded = sitcalc.loads("""fluent(alive). initially(alive, true).
        action(walk). poss(walk, alive). reward(walk, 1).
        action(leap). poss(leap, alive). ssa(alive, leap, false). reward(leap, 100).""")
    policy = loaded.policy(horizon=3)
    assert [a for _, a in policy.to_networkx().nodes(data="action")] == [
        "walk",
        "walk",
        "leap",
        None,
    ]
    assert loaded.policy(discount=0.5).high == pytest.approx(2, abs=1e-3)


def test_the_best_ten_moves_on_a_slippery_grid():
    headings = {"north": (0, 1), "east": (1, 0), "south": (0, -1), "west": (-1, 0)}
    moves = np.zeros((4, 5, 5, 5, 5))
    for (at, (east, north)), x, y in product(enumerate(headings.values()), range(5), range(5)):
        for chance, dx, dy in [(0.8, east, north), (0.1, north, east), (0.1, -north, -east)]:
            moves[at, x, y, np.clip(x + dx, 0, 4), np.clip(y + dy, 0, 4)] += chance
    moves, forward, backward = moves.reshape(4, 25, 25), np.full((1, 25), 1 / 25), np.eye(25)[[24]]
    for _ in range(5):
        forward, backward = np.vstack(forward @ moves), np.vstack(backward @ moves.swapaxes(1, 2))
    policy = sitcalc.load(ROOT / "examples/slippery.pl").policy(goal="x = 5 and y = 5", horizon=10)
    belief, done = np.full(25, 1 / 25), []
    while action := policy.action(done):
        done.append(action)
        belief = belief @ moves[list(headings).index(action[3:-4])]
    assert policy.low <= belief[24] <= (forward @ backward.T).max() + 1e-12
    assert (forward @ backward.T).max() <= policy.high <= policy.low + 1e-3


def test_a_goal_is_reached_by_the_shortest_plan_though_the_worlds_never_end():
    loaded = sitcalc.loads("""fluent(n). initially(n, 0). fluent(h). prior(h, normal(0, 1)).
        action(add(K)) :- member(K, [0, 1, 2]). ssa(n, add(K), n + K).""")
    policy = loaded.policy(goal="n = 4", horizon=5)
    assert [a for _, a in policy.to_networkx().nodes(data="action")] == ["add(2)", "add(2)", None]
    assert loaded.policy(goal="n = 4", horizon=3, actions="add(1)").high < 1e-9


def test_rewards_add_up_and_may_depend_on_the_outcome_or_a_parameter():
    loaded = sitcalc.loads(f"""{COIN} parameter(fee). action(roll(_)).
        noise(roll(Y), Y, discrete_uniform(1, 6)). ssa(heads, roll(_), true).
        reward(roll(Y), Y). reward(roll(6), 60). reward(_, -fee).
        reward(roll(_), if(heads, 10, 0)).""")
    assert loaded.bind(fee=2).policy(horizon=1).low == pytest.approx(3.5 + 10 - 2 + 3)


def test_a_history_may_hold_real_readings_and_is_given_whole():
    loaded = sitcalc.loads(f"""{COIN} action(weigh(_)).
        reading(weigh(Z), Z, normal(if(heads, 1, 0), 1)).
        action(bet). reward(bet, if(heads, 1, -1)). action(pass).""")
    policy = loaded.policy(history="weigh(2)", actions="bet, pass", horizon=2)
    odds = 3 / 7 * np.exp(1.5)
    assert policy.low == pytest.approx(2 * (odds - 1) / (odds + 1))
    assert [policy.action(h) for h in ((), "weigh(2), bet", "weigh(2), bet, bet")] == [
        "bet",
        "bet",
        None,
    ]
    with pytest.raises(QueryError, match="whole history"):
        policy.action("bet")


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("fluent(h). prior(h, normal(0, 1)). action(a). reward(a, h).", QueryError, "in steps"),
        (
            f"{COIN} action(a(_)). reading(a(Z), Z, normal(0, 1)). reward(_, 1).",
            QueryError,
            "steps",
        ),
        (f"{COIN} action(a).", QueryError, "Add `reward"),
        (f"{COIN} action(go). reward(go, 1).\nreward(goo, 2).", TheoryError, "^3: .*`go"),
        (f"{COIN} action(a). reward(a, cake).", TheoryError, "^2: .*cake"),
        (f"{COIN} action(a). likelihood(a, 0.5). reward(a, 1).", QueryError, "`likelihood`"),
        ("fluent(p, bool). action(a). reward(a, if(p, 1, 0)).", QueryError, "needs a `prior`"),
    ],
)
def test_what_has_no_policy_is_refused(text, error, message):
    with pytest.raises(error, match=message):
        sitcalc.loads(text).policy(horizon=2)


@pytest.mark.parametrize(
    ("history", "error", "message"),
    [
        ("listen(_)", QueryError, "give the reading"),
        ("listen(up)", UndefinedBelief, "no world gives"),
        ("open(right)", QueryError, "not among the actions"),
    ],
)
def test_faults_in_a_history(tiger, history, error, message):
    with pytest.raises(error, match=message):
        tiger.policy(horizon=2, actions="listen(_), open(left)").action(history)


def test_rewards_survive_conversion_both_ways(tiger, tmp_path):
    tiger.as_system().write(tmp_path / "tiger.pomdp")
    assert sitcalc.read_system(tmp_path / "tiger.pomdp").policy(horizon=3).low == pytest.approx(
        2.72
    )
    converted = sitcalc.loads(theory_text(example("tiger.pomdp")))
    for each in (converted, converted.as_system()):
        assert each.policy().low == pytest.approx(19.3714, abs=1e-3)


def test_an_automaton_takes_its_rewards_to_a_pomdp_file(tmp_path):
    switch = sitcalc.loads(
        f"{COIN} action(flip). ssa(heads, flip, not heads). reward(flip, if(heads, 1, 0))."
    )
    switch.as_system().minimize().write(tmp_path / "switch.pomdp")
    assert sitcalc.read_system(tmp_path / "switch.pomdp").policy(horizon=3).low == pytest.approx(
        1.3
    )


def test_a_reward_predicate_of_the_theorys_own_is_left_alone():
    text = f"{COIN} action(dig). reward(gold, 10). define(worth, N) :- reward(gold, N)."
    assert sitcalc.loads(text).bel("worth = 10") == 1
    assert sitcalc.loads(text).as_system().payoff.expected is None
    with pytest.warns(UserWarning, match="no rewards: 2: .*cake"):
        sitcalc.loads(f"{COIN} action(dig). reward(dig, cake). p(X) :- reward(_, X).").as_system()


def test_a_goal_over_a_noisy_sensor_beats_moving_blind():
    moves = ["step(1, _)", "step(-1, _)"]
    blind, seeing = (
        theory("corridor").policy(goal="pos = 3", horizon=4, actions=actions)
        for actions in (moves, [*moves, "look(_)"])
    )
    plan = [action for _, action in blind.to_networkx().nodes(data="action") if action]
    assert theory("corridor").bel("pos = 3", plan) == pytest.approx(blind.low)
    assert seeing.low > blind.high


def test_the_command_solves_theories_and_systems(tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, ["solve", *map(str, arguments)])

    after = ["--after", "listen(left), listen(left)"]
    data = json.loads(run(TIGER, "--horizon", 1, *after, "--json", "-o", tmp_path / "p.dot").stdout)
    assert (data["action"], data["low"]) == ("open(right)", pytest.approx(4.975 / 0.745))
    assert "open(right)" in (tmp_path / "p.dot").read_text()
    assert "first action: listen" in run(ROOT / "examples/systems/tiger.pomdp").output
    assert (run(TIGER).exit_code, "--horizon" in run(TIGER).output) == (2, True)
    assert run(ROOT / "examples/systems/tiger.pomdp", "--goal", "x").exit_code == 2
