"""Every kind of system against brute force in fractions, on seeded random systems."""

import pickle
from itertools import combinations

import networkx
import numpy as np
import pytest
from systems.machines import KINDS, models, random_model

import sitcalc

every_kind = pytest.mark.parametrize("kind", KINDS)


def predictions(system, experiment, states):
    return [system.probability(experiment, start=state) for state in states]


def close(vector):
    return pytest.approx([float(number) for number in vector], abs=1e-12)


@every_kind
def test_probability_belief_and_equivalence_follow_the_definitions(kind):
    for model in models(kind):
        system, experiments = model.system, model.experiments(5)
        for experiment, other in zip(experiments, experiments[::-1], strict=True):
            assert predictions(system, experiment, system.states) == close(model.vector(experiment))
            same = model.vector(experiment) == model.vector(other)
            assert system.equivalent(experiment, other) == same
            ends = np.identity(model.size, int)[0]
            for pair in experiment:
                ends = ends @ model.matrices[pair]
            assert [system.probability(experiment, 0, end) for end in system.states] == close(ends)
            if ends.any():
                assert system.belief(experiment, 0).tolist() == close(ends / ends.sum())


@every_kind
def test_classes_rank_and_shortest_differences(kind):
    merged = 0
    for model in models(kind, 30):
        system, basis = model.system, model.basis()
        assert system.psr().rank == len(basis)
        home = {state: members for members in system.equivalence_classes() for state in members}
        for s, t in combinations(system.states, 2):
            shortest = min((length for length, v in basis if v[s] != v[t]), default=None)
            found = system.distinguish(s, t)
            assert (home[s] == home[t]) == (shortest is None) == (found is None)
            merged += shortest is None
            if found is not None:
                assert len(found) == shortest
                assert model.vector(found)[s] != model.vector(found)[t]
    assert merged > 3


@every_kind
def test_the_minimal_system_and_the_psr_predict_the_same(kind):
    for model in models(kind):
        system = model.system
        minimal, psr = system.minimize(), system.psr()
        assert len(minimal.equivalence_classes()) == len(minimal.states)
        assert sitcalc.compare(system, minimal) is None
        for experiment in model.experiments(4):
            expected = close(model.vector(experiment))
            assert predictions(minimal, experiment, system.states) == expected
            assert predictions(psr, experiment, system.states) == expected


@every_kind
def test_compare_finds_a_shortest_difference(kind):
    for first, second in combinations(models(kind, 9), 2):
        a, b = first.system, second.system
        if a.actions != b.actions:
            continue

        def gap(experiment, first=first, second=second):
            one, other = first.vector(experiment), second.vector(experiment)
            if kind in ("automaton", "mealy"):
                return one[0] - other[0]
            return sum(one) / len(one) - sum(other) / len(other)

        found, shorter = sitcalc.compare(a, b), [[]]
        assert found is None or gap(found)
        for _ in range(2 if found is None else len(found) - 1):
            shorter = [[*begun, pair] for begun in shorter for pair in first.matrices]
            assert not any(map(gap, shorter))


@pytest.mark.parametrize("kind", ["automaton", "mealy"])
def test_theorem_12_sat_is_an_isomorphism_onto_the_dual_of_the_dual(kind):
    for model in models(kind):
        reduced = model.system.minimize()
        twice = reduced.dual().dual()
        state_of = {twice.shown(state): state for state in twice.states}
        image = {state: state_of[reduced.sat(state)] for state in reduced.states}
        assert len(set(image.values())) == len(reduced.states) == len(twice.states)
        for state, target, action in reduced.to_networkx().edges(data="action"):
            assert twice.probability([(action, None)], image[state], image[target]) == 1
        double = model.system.double_dual()
        assert networkx.utils.graphs_equal(double.to_networkx(), reduced.to_networkx())


@every_kind
def test_the_dual_has_one_state_for_each_class_of_tests(kind):
    for model in models(kind, 10):
        system = model.system
        dual = system.dual(depth=3)
        vectors = [model.vector(test) for test in dual.states]
        looks = [pair for pair in model.matrices if pair[1] is not None]
        fronts = [(action, None) for action in system.actions] + (looks if kind == "pomdp" else [])
        in_states = kind not in ("mealy", "pomdp")
        layer = [[pair] for pair in looks if (pair[0] is None) == in_states]
        shortest = {}
        for length in range(0 if in_states else 1, 4):
            fresh = {model.vector(e): e for e in layer if model.vector(e) not in shortest}
            shortest |= dict.fromkeys(fresh, length)
            layer = [[pair, *rest] for pair in fronts for rest in fresh.values()]
        lengths = [sum(action is not None for action, _ in test) for test in dual.states]
        assert len(vectors) == len(shortest)
        assert dict(zip(vectors, lengths, strict=True)) == shortest
        assert dual.complete == all(model.vector(e) in shortest for e in layer)
        for test, vector in zip(dual.states[:6], vectors, strict=False):
            assert [dual.probability([(None, s)], test) for s in system.states] == close(vector)
        for test, target, action in dual.to_networkx().edges(data="action"):
            assert model.vector([(action, None), *test]) == model.vector(target)


def test_theorem_25_the_double_dual_predicts_every_experiment():
    for model in models("pomdp"):
        system = model.system
        double = system.double_dual(depth=2)
        assert len(system.double_dual(depth=0).states) == len(system.minimize().states)
        for experiment in model.experiments(4):
            assert predictions(double, experiment, system.states) == close(model.vector(experiment))
            moved = double.states[double.belief([(0, None)], start=0).argmax()]
            later = model.vector([(0, None), *experiment])[:1]
            assert predictions(double, experiment, [moved]) == close(later)


@pytest.mark.parametrize("kind", ["daso", "popa"])
def test_the_double_dual_of_a_popa_agrees_on_tests_that_look_at_the_end(kind):
    for model in models(kind):
        double = model.system.double_dual(depth=3)
        for experiment in model.experiments(4, longest=3):
            test = [(action, None) for action, _ in experiment] + [(None, 0)]
            assert predictions(double, test, range(model.size)) == close(model.vector(test))
        if kind == "daso":
            assert double.complete
            assert double.states == model.system.minimize().states


@every_kind
@pytest.mark.parametrize("suffix", [".dot", ".pomdp"])
def test_writing_then_reading_changes_no_prediction(kind, suffix, reread):
    for model in models(kind, 10):
        original = model.system
        if (kind, suffix) == ("automaton", ".pomdp") and any(model.vector([(None, 0), (None, 1)])):
            with pytest.raises(sitcalc.QueryError, match="several"):
                reread(original, suffix)
            continue
        for system in (original, original.minimize()):
            copy = reread(system, suffix)
            assert sitcalc.compare(original, copy) is None
            for experiment in model.experiments(3):
                if suffix == ".dot" or all(action is not None for action, _ in experiment):
                    expected = close(model.vector(experiment)[state] for state in system.states)
                    assert predictions(copy, experiment, system.states) == expected


@every_kind
def test_networkx_and_pickle_give_the_system_back(kind):
    for model in models(kind, 8):
        system = model.system.minimize()
        system.psr()
        graph = pickle.loads(pickle.dumps(system.to_networkx()))
        for copy in (sitcalc.from_networkx(graph), pickle.loads(pickle.dumps(system))):
            assert (type(copy), copy.states) == (type(system), system.states)
            assert sitcalc.compare(copy, model.system) is None


@every_kind
def test_duals_survive_a_file(kind, reread):
    for seed in range(6):
        dual = random_model(kind, seed).system.dual(depth=2)
        copy = reread(dual, ".dot")
        assert (copy.complete, len(copy.states)) == (dual.complete, len(dual.states))
        for seen in dual.observations:
            expected = predictions(dual, [(None, seen)], dual.states)
            assert predictions(copy, [(None, seen)], copy.states) == close(expected)


def test_a_double_dual_survives_a_file(reread):
    for model in models("pomdp", 8):
        double, (experiment,) = model.system.double_dual(2), model.experiments(1)
        expected = close(predictions(double, experiment, double.states))
        graph = double.to_networkx()
        for copy in (
            reread(double, ".pomdp"),
            reread(double, ".dot"),
            sitcalc.from_networkx(graph),
        ):
            assert predictions(copy, experiment, double.states) == expected
        assert sitcalc.compare(reread(double, ".pomdp"), model.system) is None
