"""Files are read as the tools that write them mean them, our own last release included."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from systems.machines import example

from sitcalc import Automaton, TheoryError, compare, read_system
from sitcalc.formats.dot.syntax import DotFile

RELEASED = Path(__file__).parent / "released"


def learnlib(labels, edges):
    """As AutomataLib's GraphDOT lays a machine out."""
    lines = [f's{at} [shape="circle" label="{label}"];' for at, label in enumerate(labels)]
    lines += [f's{source} -> s{target} [label="{label}"];' for source, label, target in edges]
    lines += ['__start0 [label="" shape="none" width="0" height="0"];', "__start0 -> s0;"]
    return "digraph g {\n" + "\n".join(lines) + "\n}"


@pytest.mark.parametrize("kind", [None, "moore"])
@pytest.mark.parametrize("slash", [" / ", "/"])
@pytest.mark.parametrize(("low", "high"), [("lo", "hi"), ("a/b", "[c / d]"), ("", "hi")])
def test_a_state_of_learnlibs_moore_machines_is_an_id_and_an_output(read, kind, slash, low, high):
    labels = [f"{at}{slash}{output}" for at, output in enumerate([low, high, high])]
    machine = read(learnlib(labels, [(0, "t", 1), (1, "t", 2), (2, "t", 1)]), ".dot", kind=kind)
    expected = Automaton({0: {"t": 1}, 1: {"t": 1}}, {0: low or None, 1: high}, start=0)
    assert compare(machine, expected) is None
    assert len(machine.equivalence_classes()) == 2


def test_a_label_without_an_id_of_its_own_is_all_output(read):
    text = learnlib(["on/off", "on/off"], [(0, "t", 1), (1, "t", 0)])
    assert read(text, ".dot").observations == ("on/off",)


def test_learnlib_leaves_out_an_output_that_is_null(read):
    machine = read(learnlib("0", [(0, "GET /a / ", 0), (0, "GET /b / 200", 0)]), ".dot")
    assert machine.probability([("GET /a", ""), ("GET /b", "200")]) == 1


def test_a_transducer_with_outputs_in_both_places_is_not_taken_for_half_of_itself(read):
    with pytest.raises(TheoryError, match="both its states and its edges"):
        read(learnlib(["0 / x", "1 / y"], [(0, "a / x", 1), (1, "a / y", 0)]), ".dot")


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize(
    "text",
    [
        "strict digraph { edge [color=red] a -> b [label=x] edge [color=blue] a -> b [label=y] }",
        "strict digraph { a -> a [label=1] a -> a [label=2] a -> b -> a [label=3] }",
        "strict digraph { a -> b [key=k label=x] a -> b [key=j label=y] a -> b [color=red] }",
        "digraph { a -> b [key=k label=x] a -> b [key=k label=y] a -> b [key=j label=z] }",
        "digraph { edge [key=k] a -> b [label=x] a -> b [label=y] b -> a [key=k label=z] }",
        "digraph { subgraph s { node [shape=oval] a } node [shape=box color=red] subgraph s { b }"
        " c -> subgraph s {} [label=x] subgraph t { subgraph s { d } } }",
        r'digraph { <<b>a</b>> -> <<i>a</i>> "a\\b" -> "a\b" <x> -> x <p> + <q> -> "p" + <q> }',
        "digraph { a [label=<x<!-- <b>y</b> -->z>] a -> b }",
    ],
)
def test_dot_is_the_graph_that_graphviz_sees(text):
    def parts(attributes, *keys):
        return tuple(attributes.get(key, "") for key in keys)

    run = subprocess.run(["dot", "-Tdot_json"], input=text, capture_output=True, text=True)
    theirs, ours = json.loads(run.stdout), DotFile(text).graph
    first = theirs["_subgraph_cnt"]
    place = {node: at + first for at, node in enumerate(ours.nodes)}
    assert [parts(node, "shape", "color") for node in ours.nodes.values()] == [
        parts(node, "shape", "color") for node in theirs["objects"][first:]
    ]
    assert sorted(
        (place[edge.source], place[edge.target], *parts(edge.attributes, "label", "color"))
        for edge in ours.edges
    ) == sorted(parts(edge, "tail", "head", "label", "color") for edge in theirs["edges"])


@pytest.mark.parametrize(
    ("name", "made"),
    [
        ("tiger.dot", lambda: example("tiger.pomdp")),
        ("tiger.pomdp", lambda: example("tiger.pomdp")),
        ("tiger_double_dual.dot", lambda: example("tiger.pomdp").double_dual()),
        ("lights.dot", lambda: example("lights.dot")),
        ("lights.pomdp", lambda: example("lights.dot")),
        ("login.dot", lambda: example("login.dot")),
        ("partial.dot", lambda: example("partial.dot")),
    ],
)
def test_a_file_of_the_last_release_opens_whole(name, made):
    old, new = read_system(RELEASED / name), made()
    assert (old.state_names.texts, old.actions) == (new.state_names.texts, new.actions)
    assert compare(old, new) is None
    assert old.payoff.discount == new.payoff.discount
    assert np.array_equal(old.payoff.expected, new.payoff.expected)


@pytest.mark.parametrize(
    ("name", "primal", "depth"),
    [("lights_dual.dot", "lights.dot", None), ("navigation_dual.dot", "navigation.pomdp", 1)],
)
def test_a_dual_of_the_last_release_opens_whole(name, primal, depth):
    old, new = read_system(RELEASED / name), example(primal).dual(depth)
    assert (old.states, old.complete) == (new.state_names.texts, new.complete)
    assert list(map(old.shown, old.states)) == list(map(new.shown, new.states))


@pytest.mark.parametrize("name", ["names.dot", "names.pomdp"])
def test_awkward_names_of_the_last_release_come_back(name):
    names = ["0 / lo", "a\\b", "a\\\\b", 'say "hi"', "<b>&amp;</b>", "1-1", " two\nlines"]
    old = read_system(RELEASED / name)
    assert old.states == tuple(names)
    assert old.probability([("- 5", names[2]), ("- 5", names[3])]) == 1


def test_a_psr_is_written_as_the_last_release_wrote_it(tmp_path):
    example("tiger.pomdp").psr().write(tmp_path / "psr.json")
    old, new = (
        json.loads(p.read_text()) for p in (RELEASED / "tiger_psr.json", tmp_path / "psr.json")
    )
    assert (old.keys(), old["steps"]) == (new.keys(), new["steps"])
    assert np.allclose(old["matrices"], new["matrices"])
