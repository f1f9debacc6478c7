"""The forms that `.pomdp` files take, and their faults."""

import numpy as np
import pytest
from systems.machines import EXAMPLES, example

from sitcalc import TheoryError, compare

HEAD = "states: a b-2 c\nactions: go\nobservations: x y\n"
STILL = "T: go identity\nO: go uniform\n"
CYCLE = "T: go\n0 1 0\n0 0 1\n1 0 0\n"
SIGHTS = "O: go\n1 0\n0.5 0.5\n0 1\n"


@pytest.mark.parametrize(
    "body",
    [
        "T:go:a:b-2 1\nT :go: b-2 :c : 1.\nT : 0 : 2 : 0\n 1e0 # by number\n" + SIGHTS,
        "T: * : * : * 0.2\nT: go : a 0 1 0\nT: go : b-2 0 0 1\nT: * : c : * 0 T: *:c:a 1\n"
        + SIGHTS,
        "T: go uniform\n" + CYCLE + "O: * : * uniform\nO: go : a 1 0\nO: * : c : x 0 O:*:c:y 1",
        CYCLE + "O: go : * 1 0\nOO: go : a : b-2 .5 .5\nOO: go : * : c 0 1",
        CYCLE + "OO: go : * : * 0.3 0.7\n" + SIGHTS,
    ],
)
def test_entries_rows_and_matrices_say_the_same(read, body):
    system = read(HEAD + body, ".pomdp")
    assert system.probability([("go", "x"), ("go", "y"), ("go", "x")], "a", "a") == 0.5
    assert compare(system, read(HEAD + CYCLE + SIGHTS, ".pomdp")) is None


@pytest.mark.parametrize(
    ("line", "weights"),
    [
        ("", [1, 1, 1]),
        ("start: uniform", [1, 1, 1]),
        ("start:\n0.333333 0.333333 0.333333", [1, 1, 1]),
        ("start: 0 1 0", [0, 1, 0]),
        ("start: 2", [0, 0, 1]),
        ("start: b-2", [0, 1, 0]),
        ("start: a c", [1, 0, 1]),
        ("start include: 0 b-2", [1, 1, 0]),
        ("start exclude : a", [0, 1, 1]),
    ],
)
def test_forms_of_start_and_reset(read, line, weights):
    expected = pytest.approx(np.array(weights) / sum(weights))
    system = read(f"{line}\n{HEAD}{STILL}T: go : a reset", ".pomdp")
    assert system.start == expected
    assert system.belief([("go", None)], start="a") == expected


def test_counts_give_strings_and_names_may_look_like_keywords(read):
    system = read(
        "actions: R T\nvalues: rewards observations: 1 states: 2\n"
        "T: * identity O: R uniform O: T uniform R: R : 0 : * : * 3",
        ".pomdp",
    )
    assert (system.states, system.actions) == (("0", "1"), ("R", "T"))
    assert system.rewards.tolist() == [[3, 0], [0, 0]]


def test_an_observation_may_depend_on_the_state_left(read, reread):
    system = read(
        HEAD + "T: go : * : a 1\nO: go : * 1 0\nOO: go : c : a 0 1\nR: go:*:*:y 4", ".pomdp"
    )
    for copy in (system, reread(system, ".pomdp")):
        assert [copy.probability([("go", "y")], state) for state in system.states] == [0, 0, 1]
        assert copy.rewards[0, :3].tolist() == [0, 0, 4]


def test_rewards_in_every_form_are_kept(read, reread):
    rewards = "R: * : * : * : * -1\nR: go : a : b-2 2 4\nR: go : b-2\n9 9\n9 9\n9 0\n"
    system = read("discount: 0.9 values: cost\n" + HEAD + CYCLE + SIGHTS + rewards, ".pomdp")
    for copy in (system, reread(system, ".pomdp"), reread(system, ".dot")):
        assert (copy.rewards.tolist(), copy.discount) == ([[3, 0, -1]], 0.9)
        assert copy.payoff.costs


@pytest.mark.parametrize("name", ["tiger.pomdp", "lights.dot"])
def test_a_file_may_be_saved_as_windows_saves_it(read, name):
    text = (EXAMPLES / name).read_text().replace("right", "côté").replace("s2", "é2")
    saved = "\ufeff# déjà vu\n\n" + text.rstrip()
    system = read(saved.replace("\n", "\r\n"), ".txt")
    assert system.states[1] in ("côté", "é2")
    assert compare(system, read(text, name[name.index(".") :])) is None
    assert len(system.equivalence_classes()) == len(example(name).equivalence_classes())


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (HEAD + STILL + "T: og : a : a 1", 6, "no action `og`"),
        (HEAD + STILL + "T: go : b2 : a 1", 6, "Did you mean `b-2`"),
        (HEAD + STILL + "T: go : 3 : a 1", 6, "no state `3`"),
        (HEAD + "T: go\n1 0 0\n0.5 0.4 0\n0 0 1\nO: go uniform", 6, "`b-2` under `go` sum to 0.9"),
        (HEAD + STILL + "O: go : c 0.5 0.5002", 6, "sum to 1.0002"),
        (HEAD + "T: go identity", 1, "no `O:` entry"),
        (HEAD + "T: go : a 1 0\n" + STILL, 4, "needs 3 numbers, but has 2"),
        (HEAD + "T: go : a 1 0 0 0\n" + STILL, 4, "one number too many"),
        (HEAD + STILL + "T: go : a : a -0.5", 6, "not a probability"),
        (HEAD + STILL + "T: go : a : a 0,5", 6, "`0,5` is not a number"),
        (HEAD + STILL + "R: go : a : a : x nan", 6, "`nan` is not a number"),
        (HEAD + "start: 0.5 0.5\n" + STILL, 4, "2 probabilities, for 3 states"),
        (HEAD + "discont: 1\n" + STILL, 4, "Did you mean `discount`"),
        (HEAD + "discount: 95\n" + STILL, 4, "from 0 to 1"),
        (HEAD + "states: 2", 4, "twice"),
        ("states: a b a", 1, "two states are named `a`"),
        ("states: 2\nT: 0 identity", 2, "`actions:` must be declared"),
        ("\nstates: 99999999999999", 2, "too large"),
        ("states: 50000 actions: 1 observations: 1\nT: * uniform", 2, "too large"),
        ("# nothing", 1, "empty"),
    ],
)
def test_a_fault_is_named_with_its_line(read, text, line, message):
    with pytest.raises(TheoryError, match=message) as raised:
        read(text, ".pomdp")
    assert raised.value.path.endswith("model.pomdp")
    assert raised.value.line == line


@pytest.mark.parametrize("end", [": * - 5", ": *-5", ": 1-5\nR: go:a:a:0 -\n5", "-5-5"])
def test_a_sign_is_a_token_of_its_own(read, end):
    text = HEAD + STILL + f"R: go : a : a {end}"
    assert read(text, ".pomdp").rewards.tolist() == [[-5, 0, 0]]


def test_a_declared_name_is_not_split_at_its_hyphen(read):
    text = "states: 1-1 1-2 actions: 1 observations: 1 T: 0 identity O: 0 uniform R: 0:1-2:*:*-1e-1"
    assert read(text, ".pomdp").rewards.tolist() == [[0, -0.1]]


@pytest.mark.parametrize(
    "rewards", ["R: go : a : b 2 R: go : b : a 6", "R: go : a 0 2 R: go : b 6 0", "R: go 0 2 6 0"]
)
def test_a_file_without_observations_is_an_mdp(read, reread, rewards):
    mdp = read(f"states: a b actions: go start: b T: go .5 .5 1 0 {rewards}", ".mdp")
    for copy in (mdp, reread(mdp, ".pomdp"), reread(mdp, ".dot")):
        assert (copy.observations, copy.rewards.tolist()) == (("a", "b"), [[1, 6]])
        assert copy.probability([("go", "a"), ("go", "b")]) == 0.5
        assert copy.payoff.fully_observed
    with pytest.raises(TheoryError, match="`observations:` must be declared"):
        read("states: a b actions: go T: go identity O: go uniform", ".pomdp")


def test_a_written_file_always_has_a_discount(tmp_path):
    example("lights.dot").write(tmp_path / "lights.pomdp")
    assert (tmp_path / "lights.pomdp").read_text().startswith("discount: 1.0\n")
