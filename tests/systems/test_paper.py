"""The examples of the duality paper, and two that tell its notions from their neighbours."""

import pytest
from systems.machines import example

import sitcalc


def word(actions, observation):
    return [(action, None) for action in actions] + [(None, observation)]


def classes(system):
    return sorted(sorted(members) for members in system.equivalence_classes())


def test_lights_has_three_classes_and_three_tests():
    lights = example("lights.dot")
    assert classes(lights) == [["s1", "s4"], ["s2", "s5"], ["s3", "s6"]]
    dual = lights.dual()
    passing = {str(test): sorted(dual.shown(test)) for test in dual.states}
    assert passing == {"G": ["s1", "s4"], "R": ["s2", "s5"], "Y": ["s3", "s6"]}
    assert len(lights.double_dual().states) == 3


@pytest.mark.parametrize(
    ("state", "actions", "light"),
    [("s1", "0010", "Y"), ("s4", "01", "R"), ("s1", "011", "G"), ("s6", "1100", "Y")],
)
def test_lights_passes_the_tests_of_section_3(state, actions, light):
    lights = example("lights.dot")
    chances = {seen: lights.probability(word(actions, seen), state) for seen in "GRY"}
    assert chances == {seen: seen == light for seen in "GRY"}


def test_equivalent_tests_of_lights():
    lights = example("lights.dot")
    assert lights.equivalent(word("", "G"), word("00", "G"))
    assert not lights.equivalent(word("", "G"), word("1", "G"))


def test_navigation_has_an_infinite_dual_and_two_states_in_its_double_dual():
    navigation = example("navigation.pomdp")
    assert classes(navigation) == [["s1", "s3"], ["s2", "s4"]]
    with pytest.raises(sitcalc.LimitExceeded, match="depth"):
        navigation.dual()
    assert not navigation.dual(depth=3).complete
    double = navigation.double_dual()
    assert (double.states, double.complete) == (("s1", "s2"), True)
    assert double.belief([("E", "red")], start="s3").tolist() == [0, 1]


FIGURE_7 = {
    "No": (0.2, 0.2),
    "So": (0.6, 0.6),
    "Eo": (0.3, 0.4),
    "Wo": (0.5, 0.7),
    "NEo": (0.3, 0.3),
    "SWo": (0.7, 0.7),
    "SEo": (0.4, 0.4),
    "NWo": (0.5, 0.5),
    "NoNo": (0.04, 0.04),
    "SoSo": (0.36, 0.36),
    "SoNo": (0.12, 0.12),
    "NoEo": (0.06, 0.06),
    "NoWo": (0.1, 0.1),
    "EoEo": (0.09, 0.16),
    "WoWo": (0.25, 0.49),
}


@pytest.mark.parametrize(("name", "row"), FIGURE_7.items())
def test_figure_7(name, row):
    system = example("navigation_fig5.pomdp")
    letters = zip(name, name[1:], strict=False)
    experiment = [(a, "o1" if then == "o" else None) for a, then in letters if a != "o"]
    dual, double = system.dual(depth=2), system.double_dual()
    (state,) = (test for test in dual.states if system.equivalent(test, experiment))
    expected = pytest.approx([row[0], row[0], row[1], row[1]])
    assert [dual.probability([(None, s)], start=state) for s in system.states] == expected
    assert [system.probability(experiment, start=s) for s in system.states] == expected
    assert [double.probability(experiment, start=s) for s in system.states] == expected
    assert len(double.states) == 2


def test_classes_are_neither_the_rank_nor_bisimulation():
    system = example("late_choice.pomdp")
    assert classes(system) == [["s", "t"], ["u"], ["v", "x"], ["w", "y"]]
    assert system.psr().rank == 3
    assert system.distinguish("s", "t") is None


def test_a_missing_move_rejects():
    partial = example("partial.dot")
    assert classes(partial) == [["dead", "sink"], ["p"], ["q"], ["start"]]
    assert partial.distinguish("p", "q") == [("b", "accept")]


def test_the_double_dual_never_conditions_and_its_probabilities_do_not_multiply():
    double = example("tiger.pomdp").double_dual()
    left, right, either = double.states
    assert str(either) == "left after open-left"
    twice = [("listen", "hear-left")] * 2
    assert double.probability(twice, start=either) == pytest.approx((0.85**2 + 0.15**2) / 2)
    assert double.belief(twice, start=either).tolist() == [0, 0, 1]
    assert double.belief(twice[:1]) == pytest.approx([0.85, 0.15, 0])


def test_the_graph_of_definition_5_has_an_edge_from_each_test_to_the_longer_one():
    login = example("login.dot")
    graph, dual = login.dual_graph(), login.dual()
    for shorter, longer, letters in graph.edges(data="letters"):
        for action in (login.actions[letter] for letter in letters):
            test = [(action, None), *dual.states[shorter]]
            passing = [login.probability(test, state) for state in login.states]
            assert graph.nodes[longer]["vector"].tolist() == passing
        assert shorter in graph.pred[longer]
    assert sum(len(letters) for *_, letters in graph.edges(data="letters")) == dual.successor.size
