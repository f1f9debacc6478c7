"""Deterministic machines: against automata-lib, at size, and when built wrongly."""

import random

import numpy as np
import pytest
from automata.fa.dfa import DFA
from automata.fa.nfa import NFA

from sitcalc import Automaton, LimitExceeded, Mealy, QueryError, TheoryError, compare
from sitcalc.systems import refinement


def from_dfa(dfa):
    accepting = {state: {"accept"} for state in dfa.final_states}
    return Automaton(dfa.transitions, accepting, dfa.initial_state, observation_names=["accept"])


def lock(size, seed):
    """Only one random word goes from each state to the end, so no shortcut finds the classes."""
    right = np.random.default_rng(seed).integers(0, 2, size)
    states = np.arange(size)
    successor = np.column_stack([states, states])
    successor[states[:-1], right[:-1]] += 1
    return successor, states == size - 1


def with_twins(successor, label):
    size = len(label)
    twin = np.random.default_rng(0).integers(0, 2, (2 * size, successor.shape[1]))
    return np.tile(successor, (2, 1)) + size * twin, np.tile(label, 2)


def moore_classes(successor, label):
    block = list(label)
    while True:
        keys = [(block[s], *(block[t] for t in row)) for s, row in enumerate(successor)]
        if len(set(keys)) == len(set(block)):
            return {frozenset(s for s, k in enumerate(keys) if k == key) for key in set(keys)}
        block = [keys.index(key) for key in keys]


@pytest.mark.parametrize("seed", range(30))
def test_minimize_and_brzozowski_agree_with_automata_lib(seed):
    rng, size = random.Random(seed), 2 + seed // 3
    moves = {s: {"a": (s + 1) % size, "b": rng.randrange(size)} for s in range(size)}
    final = {s for s in range(size) if rng.random() < 0.3}
    dfa = DFA(
        states=set(moves),
        input_symbols={"a", "b"},
        transitions=moves,
        initial_state=0,
        final_states=final,
    )
    automaton, expected = from_dfa(dfa), dfa.minify()
    for minimal in (automaton.minimize(), automaton.brzozowski()):
        assert len(minimal.states) == len(expected.states)
        assert compare(minimal, from_dfa(expected)) is None


@pytest.mark.parametrize("seed", range(15))
def test_the_subset_construction_agrees_with_automata_lib(seed):
    rng, states = random.Random(seed), range(5)
    moves = {s: {a: set(rng.sample(states, rng.randint(0, 2))) for a in "ab"} for s in states}
    moves[1][""] = {rng.choice(states)}
    nfa = NFA(
        states=set(states),
        input_symbols={"a", "b"},
        transitions=moves,
        initial_state=0,
        final_states={4},
    )
    ours = {s: {a or None: to for a, to in row.items()} for s, row in moves.items()}
    automaton = Automaton.determinize(ours, {4: {"accept"}}, 0)
    assert compare(automaton, from_dfa(DFA.from_nfa(nfa).to_complete())) is None


def test_only_brzozowski_drops_unreachable_states():
    automaton = Automaton({0: {"a": 0}, 1: {"a": 0}}, {1: "accept"}, start=0)
    assert (len(automaton.minimize().states), len(automaton.brzozowski().states)) == (2, 1)


def test_hopcroft_alone_finds_the_classes(monkeypatch):
    monkeypatch.setattr(refinement, "_digests", lambda _, label: [np.zeros(len(label), np.uint64)])
    for seed in range(60):
        rng = np.random.default_rng(seed)
        machine = with_twins(rng.integers(0, 12, (12, 1 + seed % 3)), rng.random(12) < 0.2)
        assert set(Automaton.from_arrays(*machine).equivalence_classes()) == moore_classes(*machine)


@pytest.mark.parametrize("shape", ["lock", "cycle"])
def test_classes_that_only_long_words_separate(shape):
    size = 20_000
    ring = (np.arange(1, size + 1) % size)[:, None], np.arange(size) == size - 1
    automaton = Automaton.from_arrays(*with_twins(*(lock(size, 0) if shape == "lock" else ring)))
    assert automaton.equivalence_classes() == [{s, s + size} for s in range(size)]
    assert len(automaton.distinguish(0, 1)) == size - 2
    assert automaton.distinguish(0, size) is None


def from_the_end(places):
    """Accepts if letter number `places` is 1. Its dual must recall that many letters."""
    moves = {s: {0: s + 1, 1: s + 1} for s in range(places - 1)}
    return Automaton(
        moves | {places - 1: {1: "yes"}, "yes": {0: "yes", 1: "yes"}}, {"yes": "on"}, 0
    )


def test_an_exponential_dual_is_built_refused_or_cut():
    assert len(from_the_end(8).dual().states) == 2**8
    with pytest.raises(LimitExceeded, match="depth"):
        from_the_end(30).dual()
    part = from_the_end(30).dual(depth=3)
    assert (len(part.states), part.complete) == (8, False)
    with pytest.raises(LimitExceeded, match="cut off"):
        part.probability([(1, None)] * 4)
    with pytest.raises(QueryError, match="depth"):
        part.minimize()
    assert len(from_the_end(30).double_dual().states) == 32


def test_a_partial_mealy_machine_says_where_it_is_undefined():
    machine = Mealy({"p": {"a": ("q", "x")}, "q": {}}, start="p")
    assert machine.probability([("a", "x"), ("a", "undefined"), ("a", "undefined")]) == 1


def test_a_difference_may_name_an_output_that_one_machine_lacks():
    a, b = (Mealy({0: {"go": (0, output)}}, start=0) for output in "xy")
    experiment = compare(a, b)
    assert (a.probability(experiment), b.probability(experiment)) == (1, 0)
    with pytest.raises(QueryError, match="no observation `x`"):
        b.probability([("go", "x")])


def test_actions_and_outputs_are_matched_by_name_not_by_order():
    a = Mealy({0: {"l": (0, "x"), "r": (0, "y")}}, start=0)
    b = Mealy({0: {"r": (0, "y"), "l": (0, "x")}}, start=0)
    assert compare(a, b) is None
    with pytest.raises(QueryError, match="second system has no action `r`"):
        compare(a, Mealy({0: {"l": (0, "x")}}, start=0))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Automaton({"on": {"a": "onn"}}, {}), "`onn`. Did you mean `on`"),
        (lambda: Automaton({"s": {"a": {"s"}}}, {}), "determinize"),
        (lambda: Automaton({"s": {"a": "s"}}, {}, start="t"), "start: there is no state"),
        (lambda: Automaton({}, {}), "at least one state"),
        (lambda: Automaton([[0]], {}), "must map"),
        (lambda: Automaton.from_arrays([[0], [2]], [0, 1]), r"successor\[1, 0\] is 2"),
        (lambda: Automaton.from_arrays([[-1]], [0]), "is -1"),
        (lambda: Automaton.from_arrays([[0.5]], [0]), "integers"),
        (lambda: Automaton.from_arrays([[0]], [0, 1]), "2 entries"),
        (lambda: Mealy({"s": {"a": "s"}}), "not a pair"),
    ],
)
def test_faults_are_named_when_a_machine_is_built(build, message):
    with pytest.raises(TheoryError, match=message):
        build()


def test_a_machine_is_a_value():
    successor = np.array([[1], [0]])
    automaton = Automaton.from_arrays(successor, [0, 1])
    successor[0, 0] = 0
    assert automaton.probability([(0, 1)]) == 1
    with pytest.raises(AttributeError):
        automaton.successor = successor
    with pytest.raises(ValueError, match="read-only"):
        automaton.successor[0, 0] = 0
