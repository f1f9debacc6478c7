"""The bounds hold the value that brute force finds, and the policy earns the lower one."""

import pickle
from xml.etree import ElementTree

import numpy as np
import pytest
from policies.oracles import best_value, earned, graph_value, random_model, two_state_value
from scipy.sparse import csr_array, eye_array
from systems.machines import example

from sitcalc import POMDP, LimitExceeded, Policy, QueryError, UndefinedBelief, progress, read_system
from sitcalc.policies import finite, stages

LEFT, RIGHT = ("listen", "hear-left"), ("listen", "hear-right")


def system_of(model):
    moves, shows, rewards, start = model
    return POMDP(moves, shows, start, rewards=rewards)


def chooser(policy):
    return lambda history: None if (name := policy.action(history)) is None else int(name)


def read(tmp_path, text):
    (tmp_path / "model.pomdp").write_text(text)
    return read_system(tmp_path / "model.pomdp")


@pytest.mark.parametrize("seed", range(24))
def test_a_horizon_has_the_value_of_brute_force(seed, monkeypatch):
    monkeypatch.setattr(stages, "MOST_LISTED", [0, 8000][seed % 2])
    monkeypatch.setattr(finite, "LONG", [2, 100][seed // 2 % 2])
    model, discount, gap = (
        random_model(seed, 3 + seed % 4),
        [1, 0.8, 0][seed % 3],
        [1e-6, 3][seed > 15],
    )
    policy = system_of(model).policy(horizon=5, discount=discount, gap=gap)
    assert policy.low <= best_value(model, model[3], 5, discount) <= policy.high <= policy.low + gap
    value = earned(model, chooser(policy), model[3], discount=discount)
    assert policy.low <= value <= policy.high
    assert graph_value(model, policy.to_networkx(), discount) == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_a_discount_has_the_value_of_a_fine_grid(seed):
    model, discount = random_model(seed, 2, 3, 3), [0.7, 0.9][seed % 2]
    policy, value = system_of(model).policy(discount=discount), two_state_value(model, discount)
    assert policy.low - 1e-7 <= value <= policy.high + 1e-3 <= policy.low + 2e-3


@pytest.mark.parametrize("seed", range(12))
def test_an_endless_policy_earns_its_lower_bound(seed):
    states, discount = [5, 40][seed % 2], [0.3, 0.9, 0.99][seed % 3]
    model = random_model(seed, states)
    policy = system_of(model).policy(discount=discount, gap=0.1 / (1 - discount))
    assert policy.low - 1e-9 <= graph_value(model, policy.to_networkx(), discount) <= policy.high
    tail = 9 * discount**5 / (1 - discount)
    assert best_value(model, model[3], 5, discount) - tail <= policy.high


def test_a_long_horizon_comes_to_the_value_without_one():
    policy = example("tiger.pomdp").policy(horizon=600, seconds=100)
    assert (policy.low, policy.high) == pytest.approx((19.37137, 19.37137), abs=1e-3)


@pytest.mark.parametrize("horizon", [None, 5])
def test_the_bounds_hold_when_the_time_is_up_at_once(horizon):
    model = random_model(1, 2, 3, 3)
    policy = system_of(model).policy(horizon=horizon, discount=0.9, seconds=1e-9)
    value = best_value(model, model[3], 5, 0.9) if horizon else two_state_value(model, 0.9)
    assert policy.low <= graph_value(model, policy.to_networkx(), 0.9) <= value + 1e-7
    assert value <= policy.high + 1e-3


def test_the_tiger_has_the_five_nodes_of_kaelbling_littman_and_cassandra():
    policy = example("tiger.pomdp").policy()
    assert policy.low <= 19.37137 + 1e-5 and 19.37136 <= policy.high <= policy.low + 1e-3
    assert len(policy.to_networkx()) == 5
    histories = [[], [LEFT], [LEFT, LEFT], [LEFT, RIGHT], [RIGHT, RIGHT]]
    actions = ["listen", "listen", "open-right", "listen", "open-left"]
    assert list(map(pickle.loads(pickle.dumps(policy)).action, histories)) == actions


def test_a_policy_goes_on_after_an_action_that_it_did_not_choose():
    policy = example("tiger.pomdp").policy()
    assert policy.action([LEFT, LEFT, LEFT]) == "open-right"
    assert policy.action([LEFT, ("listen", None), LEFT]) == "open-right"
    assert policy.action([LEFT, ("open-left", "hear-left"), LEFT]) == "listen"


def test_costs_are_minimised(tmp_path):
    text = "values: cost discount: 0.5 states: 1 actions: a b observations: 1 T: * identity"
    policy = read(tmp_path, f"{text} O: * uniform R: a : * : * : * 3 R: b : * : * : * 2").policy()
    assert (policy.action(), policy.low, policy.high) == ("b", pytest.approx(4), pytest.approx(4))


@pytest.mark.parametrize("horizon", [None, 4])
def test_the_agent_of_an_mdp_sees_every_state(tmp_path, horizon):
    moves, _, rewards, _ = random_model(5, 6)
    rows = [f"T: {a} {' '.join(map(str, matrix.ravel()))}" for a, matrix in enumerate(moves)]
    rows += [f"R: {a} : {s} : * {r}" for (a, s), r in np.ndenumerate(rewards)]
    policy = read(tmp_path, "discount: 0.9 states: 6 actions: 3\n" + "\n".join(rows)).policy(
        horizon=horizon
    )
    values = np.zeros((3, 6))
    for _ in range(horizon or 400):
        values = rewards + 0.9 * moves @ values.max(axis=0)
    assert policy.low <= values.max(axis=0).mean() <= policy.high <= policy.low + 1e-3
    assert [int(policy.action([(None, s)])) for s in range(6)] == values.argmax(axis=0).tolist()
    assert policy.to_networkx().nodes[0]["label"] == "look"
    with pytest.raises(QueryError, match="several states"):
        policy.action()


def test_a_sparse_model_of_ten_thousand_states():
    """A ring, on which the agent sees only whether it is at the one place that pays."""
    size, place = 10_000, np.arange(10_000)
    turns = [csr_array((np.ones(size), (place, (place + by) % size))) for by in (1, -1)]
    shows = csr_array((np.ones(size), (place, (place == 0) * 1)))
    start, rewards = {20: 0.5, size - 5: 0.5}, [0 * place, 0 * place, place == 0]
    ring = POMDP([*turns, eye_array(size)], [shows] * 3, start, rewards=rewards, discount=0.95)
    policy = ring.policy(seconds=60)
    assert policy.low <= (0.95**5 + 0.95**30) * 10 <= policy.high <= policy.low + 1e-3


@pytest.mark.parametrize("seed", range(6))
def test_minimize_keeps_the_best_value(seed):
    moves, shows, rewards, start = random_model(seed, 3)
    doubled = np.tile(moves, (1, 2, 2)) / 2, np.tile(shows, (1, 2, 1))
    paid = np.tile(rewards, 2) + (seed % 2) * 50 * np.eye(3, 6, 3)
    model = *doubled, paid, np.tile(start, 2) / 2
    small = system_of(model).minimize()
    assert len(small.states) == (6 if seed % 2 else 3)
    assert small.policy(horizon=3).low == pytest.approx(best_value(model, model[3], 3))


def test_the_vectors_are_written_for_pomdp_solve_and_sarsop(tmp_path):
    policy = example("tiger.pomdp").policy()
    for suffix in ("alpha", "policy"):
        policy.write(tmp_path / f"tiger.{suffix}")
    rows = np.array((tmp_path / "tiger.alpha").read_text().split(), float).reshape(-1, 3)
    assert (rows[:, 1:] @ [0.5, 0.5]).max() == pytest.approx(policy.low)
    assert rows[(rows[:, 1:] @ [0.99, 0.01]).argmax(), 0] == 2
    group = ElementTree.parse(tmp_path / "tiger.policy").find("AlphaVector")
    assert (group.get("vectorLength"), group.get("numVectors")) == ("2", str(len(rows)))
    assert [[float(x) for x in [v.get("action"), *v.text.split()]] for v in group] == rows.tolist()
    with pytest.raises(QueryError, match=".alpha or .policy"):
        policy.write(tmp_path / "tiger.txt")


def test_the_closing_gap_is_reported():
    notes = []
    with progress.reported_to(lambda _, note: notes.append(float(note.split()[-1]))):
        example("tiger.pomdp").policy()
    assert len(notes) > 1 and notes == sorted(notes, reverse=True)


def test_what_cannot_be_seen_is_refused():
    policy = POMDP([np.identity(2)], [np.identity(2)], 0, rewards=[[1, 2]]).policy(horizon=3)
    with pytest.raises(UndefinedBelief, match="step 2"):
        policy.action([(0, 0), (0, 1)])


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("tiger.pomdp", {"discount": 1}, QueryError, "needs a `horizon`, or a `discount`"),
        ("tiger.pomdp", {"discount": 95}, QueryError, "from 0 to 1"),
        ("tiger.pomdp", {"horizon": 2.5}, QueryError, "whole number"),
        ("tiger.pomdp", {"horizon": 10**9}, LimitExceeded, "limited to 10,000"),
        ("tiger.pomdp", {"gap": float("nan")}, QueryError, "gap must be"),
        ("tiger.pomdp", {"seconds": 0}, QueryError, "seconds must be"),
        ("tiger.pomdp", {"horizon": 9999, "timeout": 0.01}, LimitExceeded, "timeout"),
        ("lights.dot", {"horizon": 2}, QueryError, "no rewards"),
    ],
)
def test_faults_in_a_request(name, options, error, message):
    with pytest.raises(error, match=message):
        example(name).policy(**options)


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [
        (11.9149996, 11.9150004, "from 11.91499 to 11.91501"),
        (-11.9150004, -11.9149996, "from -11.91501 to -11.91499"),
        (2e-10, 3e-10, "from 2e-10 to 3e-10"),
        (11.9149996, 11.9149996, "11.9149996"),
        (-1e-13, 2e-13, "0"),
    ],
)
def test_printed_bounds_are_bounds(low, high, text):
    assert repr(Policy(low, high, None)) == f"<Policy: value {text}>"


def test_actions_that_tie_in_the_upper_bound_are_refuted_together():
    """Three weak tests tell of a hidden bit, and a guess at it ends the task."""
    stay, end = np.identity(3), np.eye(3)[[2, 2, 2]]
    shows = [[[p, 1 - p], [1 - q, q], [1, 0]] for p, q in [(0.6, 0.7), (0.8, 0.55), (0.65, 0.65)]]
    rewards = [[-1, -1, 0]] * 3 + [[100, -300, 0], [-300, 100, 0]]
    model = [stay] * 3 + [end] * 2, shows + shows[:2], [0.5, 0.5, 0]
    rounds = []
    with progress.reported_to(lambda _, note: rounds.append(note)):
        policy = POMDP(*model, rewards=rewards).policy(horizon=15, gap=0.01, seconds=100)
    assert policy.high - policy.low <= 0.01 and len(rounds) < 13


@pytest.mark.parametrize("seed", range(3))
def test_a_continuing_task_with_a_discount_near_one_earns_its_lower_bound(seed):
    model = random_model(seed, 12, 4, 3)
    policy = system_of(model).policy(discount=0.9999, gap=1000, seconds=100)
    assert policy.low - 1e-3 <= graph_value(model, policy.to_networkx(), 0.9999) <= policy.high
    assert policy.high - policy.low <= 1000
