"""Exactness, numerical range, rewards and predictive states."""

import json
import pickle
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse
from systems.machines import EXAMPLES, example

from sitcalc import POMDP, POPA, LimitExceeded, QueryError, TheoryError, UndefinedBelief, compare
from sitcalc.systems.storage import modular

LEFT, RIGHT = ("listen", "hear-left"), ("listen", "hear-right")


def coins(*biases):
    return POMDP([np.identity(len(biases))], [[[bias, 1 - bias] for bias in biases]])


def test_rank_does_not_depend_on_a_tolerance():
    """Distinct coins give a Vandermonde matrix, of full rank however close they are."""
    system = coins(*(Fraction(1, 2) + Fraction(k, 10**20) for k in range(12)))
    psr = system.psr()
    assert psr.rank == len(system.equivalence_classes()) == 12
    assert psr.probability([(0, 0)] * 9) == pytest.approx(2**-9)
    assert len(system.distinguish(0, 1)) == 1


def test_an_ill_conditioned_psr_still_predicts():
    biases = np.linspace(0.01, 0.99, 99)
    psr = coins(*biases).psr()
    assert psr.rank == 99
    expected = np.mean(biases**30 * (1 - biases) ** 2)
    assert psr.probability([(0, 0)] * 30 + [(0, 1)] * 2) == pytest.approx(expected, abs=1e-13)


def test_rounding_does_not_split_a_class():
    thirds = [[0, 0, 1 / 6, 1 / 6, 2 / 3], [0, 0, 1 / 3, 0, 1 - 1 / 3], *np.identity(5)[2:]]
    tenths = [[0, 0, 0.1, 0.2, 0.7], [0, 0, 0.3, 0, 0.7], *np.identity(5)[2:]]
    system = POPA([thirds, tenths], [[0], [0], [1], [1], [0.5]])
    assert system.equivalence_classes() == [{0, 1}, {2, 3}, {4}]


def test_a_dense_product_modulo_the_prime_matches_python_integers():
    rng = np.random.default_rng(0)
    left = modular.PRIME - 1 - rng.integers(0, 2**19, (3, modular.LONGEST_PRODUCT))
    expected = left.astype(object) @ left.T.astype(object) % modular.PRIME
    assert modular.product(left, modular.halves(left.T)).tolist() == expected.tolist()


def test_a_state_outweighed_beyond_the_range_of_floats_comes_back():
    tiger = example("tiger.pomdp")
    assert tiger.belief([LEFT] * 1500 + [RIGHT] * 1501) == pytest.approx([0.15, 0.85])


def test_an_impossible_step_is_named():
    navigation = example("navigation.pomdp")
    experiment = [("E", "red"), ("W", "red")]
    assert navigation.probability(experiment) == 0
    with pytest.raises(UndefinedBelief, match="W/red") as raised:
        navigation.belief(experiment)
    assert raised.value.index == 1


@pytest.mark.parametrize("start", [[0.2, 0.8], np.array([0.2, 0.8]), {"right": 0.8, "left": 0.2}])
def test_a_start_may_be_a_distribution(start):
    assert example("tiger.pomdp").probability([LEFT], start) == pytest.approx(0.17 + 0.12)


@pytest.mark.parametrize(
    ("experiment", "start", "message"),
    [
        ([("listn", None)], None, "Did you mean `listen`"),
        ([(None, "hear-left")], None, "only when it acts"),
        (["listen"], None, "not an .action, observation. pair"),
        ("listen", None, "list of"),
        ([], "middle", "no state `middle`"),
        ([], [0.5, 0.4], "sum to 0.9"),
        ([], [1], "for 2 states"),
        ([], [-0.5, 1.5], "not a probability"),
    ],
)
def test_faults_in_a_query(experiment, start, message):
    with pytest.raises(QueryError, match=message):
        example("tiger.pomdp").probability(experiment, start)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"transitions": [[[0.5, 0.4], [0, 1]]]}, "moves from `0` under `0` sum to 0.9"),
        ({"transitions": [[[np.nan, 1], [0, 1]]]}, "nan"),
        ({"transitions": [[1, 0], [0, 1]]}, "must be a matrix"),
        ({"transitions": [[[1, 0], [1]]]}, "differ in length"),
        ({"transitions": [[["1", "0"], ["0", "1"]]]}, "numbers"),
        ({"observations": [[[1]]]}, "each of the 2 states"),
        ({"states": ["a", "a"]}, "two states are named"),
        ({"rewards": [1, 2]}, "shape"),
        ({"discount": 2}, "discount"),
    ],
)
def test_faults_are_named_when_a_pomdp_is_built(arguments, message):
    with pytest.raises(TheoryError, match=message):
        POMDP(**{"transitions": [np.identity(2)], "observations": [[[1], [1]]]} | arguments)


def test_a_large_sparse_system_with_names():
    size = 20_000
    states = np.arange(size)
    step = sparse.csr_array((np.ones(size), (states, (states + 1) % size)))
    shows = sparse.csr_array((np.ones(size), (states, states % 5 == 0)), (size, 2))
    names = [f"cell{state}" for state in states]
    ring = POMDP([step], [shows], "cell3", states=names, actions=["go"], observation_names="-!")
    assert ring.minimize().states == tuple(names[:5])
    assert ring.probability([("go", "-"), ("go", "!")]) == 1
    assert ring.psr().rank == 5
    assert compare(ring, ring.minimize()) is None


def test_core_tests_alone_track_the_state():
    tiger = example("tiger.pomdp")
    psr = pickle.loads(pickle.dumps(tiger.psr()))
    assert psr.predictions() == pytest.approx([tiger.probability(t) for t in psr.core_tests])
    state = psr.update(psr.update(psr.predictions(), LEFT), LEFT)
    assert state @ psr.weights([LEFT]) == pytest.approx((0.85**3 + 0.15**3) / (0.85**2 + 0.15**2))


def test_a_written_psr_predicts_by_matrix_products(tmp_path):
    psr = example("tiger.pomdp").psr()
    psr.write(tmp_path / "psr.json")
    psr.write(tmp_path / "psr.npz")
    data = json.loads((tmp_path / "psr.json").read_text())
    step = np.array(data["matrices"][data["steps"].index(list(LEFT))])
    assert data["predictions"] @ step @ step @ data["stop"] == pytest.approx(0.3725)
    assert np.load(tmp_path / "psr.npz")["matrices"].tolist() == data["matrices"]


@pytest.mark.parametrize(("rewards", "kept"), [([0.1 + 0.2, 0.3], [0.3]), ([10, -100], [10, -100])])
def test_minimize_keeps_apart_the_states_that_earn_differently(rewards, kept, reread):
    twins = POMDP([np.identity(2)], [[[1], [1]]], rewards=[rewards], discount=0.5)
    for copy in (reread(twins.minimize(), ".pomdp"), reread(twins.minimize(), ".dot")):
        assert (copy.rewards[0].tolist(), copy.discount) == (pytest.approx(kept), 0.5)
    assert twins.equivalence_classes() == [{0, 1}]
    assert (twins.minimize(rewards=False).states, twins.minimize(rewards=False).rewards) == (
        (0,),
        None,
    )
    assert (twins.double_dual().rewards is None) == (len(kept) == 2)


def test_the_double_dual_keeps_expected_rewards(reread):
    double = reread(example("tiger.pomdp").double_dual(), ".pomdp")
    assert double.rewards[:, :3].tolist() == [[-1, -1, -1], [-100, 10, -45], [10, -100, -45]]
    assert double.discount == 0.95


def test_merged_states_may_differ_only_in_later_rewards(read):
    text = (EXAMPLES / "late_choice.pomdp").read_text()
    assert "t" in read(text + "R: go : u : * : * 1", ".pomdp").minimize().states
    assert "t" not in read(text + "R: go : * : * : * 1", ".pomdp").minimize().states


@pytest.mark.parametrize("suffix", [".dot", ".pomdp"])
def test_arbitrary_floats_survive_a_file_exactly(suffix, reread):
    rng = np.random.default_rng(0)
    moves, shows = rng.dirichlet(np.ones(5), (2, 5)), rng.dirichlet(np.ones(3), (2, 5))
    for system in (POMDP(moves, shows, moves[0, 0]), POPA(moves, shows[0])):
        assert compare(system, reread(system, suffix)) is None


def test_an_infinite_double_dual_is_refused():
    drift = POMDP([[[0.9, 0.1], [0.2, 0.8]]], [np.identity(2)])
    with pytest.raises(LimitExceeded, match="depth"):
        drift.double_dual()
    assert len(drift.double_dual(depth=4).states) == 10


@pytest.mark.parametrize("call", ["minimize", "psr", "dual", "double_dual", "equivalence_classes"])
def test_a_timeout_stops_the_work(call):
    with pytest.raises(LimitExceeded, match="timeout"):
        getattr(example("navigation.pomdp"), call)(timeout=1e-9)
