"""The forms that machines take in DOT and networkx, their faults, and pictures."""

from xml.etree import ElementTree

import networkx
import pytest
from systems.machines import example

import sitcalc
from sitcalc import POMDP, POPA, Automaton, Mealy, QueryError, TheoryError, compare
from sitcalc.formats.graph import Graph

AWKWARD = ['say "hi"', "<b>&amp;</b>", "a\\", "\\N", "x|{y}", "i/o: 1", "a,b"]
AWKWARD += [" two\nlines", "T", "é", "ε", "", "__start0", "#"]


def dot(body):
    return f'digraph g {{\n__start0 [label="" shape=none]; __start0 -> p\n{body}\n}}'


@pytest.mark.parametrize(
    "body",
    [
        'p [label="p|lo", shape=record] q [label="q|hi"] p -> q [label=a] q -> p [label=a]',
        'p [label="{ P | lo }"] q [shape=doublecircle label="{ Q | hi }"] p -> q -> p [label="a"]',
        "p [label=lo] q [label=hi] r [label=lo] edge [label=a] p -> q; q -> r; r:n -> q:s",
        'node [shape=record] /* x */ p [label="\\N|" + "lo"] subgraph s { q [label="q|h\\\ni"] }\n'
        "edge [label=<<i>a</i>>] {p} -> q // y\n q -> {p}",
    ],
)
def test_forms_of_a_moore_machine(read, body):
    expected = Automaton({0: {"a": 1}, 1: {"a": 0}}, {0: "lo", 1: "hi"}, start=0)
    assert compare(read(dot(body), ".dot"), expected) is None


@pytest.mark.parametrize(
    ("label", "moves"),
    [
        ('"SYN(V,V,0)/A|B"', [("SYN(V,V,0)", "A|B")]),
        ('"GET /x / 200 / OK"', [("GET /x", "200 / OK")]),
        ('"coin/ a/b"', [("coin", "a/b")]),
        ('"a/0\\nb/1"', [("a", "0"), ("b", "1")]),
        ("<a | b<br />x / y &amp; z>", [("a", "x / y & z"), ("b", "x / y & z")]),
    ],
)
def test_forms_of_a_mealy_edge(read, label, moves):
    machine = read(dot(f"p -> p [label={label}]"), ".dot")
    assert machine.actions == tuple(action for action, _ in moves)
    assert machine.probability(moves) == 1


def test_a_dfa_as_people_type_it(read):
    text = """digraph {
        node [shape=doublecircle] 1; node [shape=circle]; init [shape=point];
        init -> 0; 0 -> 1 [label="a, b"]; 1 -> 1 [label=a]
    }"""
    dfa = read(text, ".gv")
    assert (dfa.states, dfa.actions, dfa.start) == (("1", "0", "sink"), ("a", "b"), "0")
    assert dfa.probability([("b", "accept"), ("a", "accept")]) == 1


def test_a_nondeterministic_acceptor_is_read_as_its_subsets(read):
    text = dot('r [shape=doublecircle] p -> {p q} [label=a]\nq -> r [label="ε"]')
    assert read(text, ".dot").states == ("{p}", "{p,q,r}")
    with pytest.raises(TheoryError, match="two different moves"):
        read(text, ".dot", kind="dfa")


def test_probabilities_on_edges_give_a_stochastic_system(read):
    popa = read(
        dot('p [label=lo] q [label=hi] p -> {p q} [label="a:0.5"] q -> q [label="a:1"]'), ".dot"
    )
    pomdp = read(
        dot('p -> p [label="a/lo:0.5"] p -> q [label="a/hi:0.5"] q -> q [label="a/hi:1"]'), ".dot"
    )
    assert (type(popa), type(pomdp)) == (POPA, POMDP)
    assert popa.probability([("a", "lo"), ("a", "hi")]) == 0.25
    assert compare(popa, pomdp) is None


def test_an_unclear_kind_is_asked_for(read):
    text = dot("p [label=off] q [label=on] p -> q -> p [label=a]")
    with pytest.raises(TheoryError, match="--kind"):
        read(text, ".dot")
    assert read(text, ".dot", kind="moore").observations == ("off", "on")
    assert read(text, ".dot", kind="dfa").observations == ("accept",)


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("graph { a -- b }", 1, "digraph"),
        (dot('p -> p [label="a/x]'), 3, "never closed"),
        (dot("p -> [label=a]"), 3, "expected a name"),
        (dot("p -> p"), 3, "no label"),
        (dot('p -> p [label="a/x"]\np -> p [label="a/y"]'), 4, "two different moves on `a`"),
        (dot('p -> p [label="a/x"]\np -> p [label="b"]'), 4, "`b` has no output"),
        (dot('\np -> p [label="a:0.5"]'), 4, "sum to 0.5"),
        (dot('p -> p [label="a/x"]')[:-2], 3, "expected `}`"),
        (dot("{" * 500), 3, "nested"),
    ],
)
def test_a_fault_is_named_with_its_line(read, text, line, message):
    with pytest.raises(TheoryError, match=message) as raised:
        read(text, ".dot")
    assert raised.value.line == line


def awkward_systems():
    after = dict(zip(AWKWARD, AWKWARD[1:] + AWKWARD[:1], strict=True))
    yield Mealy({s: {a: (after[s], after[a]) for a in AWKWARD} for s in AWKWARD}, AWKWARD[0])
    yield Automaton({s: dict.fromkeys(AWKWARD, after[s]) for s in AWKWARD}, after, AWKWARD[0])


@pytest.mark.parametrize("suffix", [".dot", ".pomdp"])
@pytest.mark.parametrize("system", list(awkward_systems()), ids=["mealy", "moore"])
def test_any_name_survives_a_file(system, suffix, reread):
    copy = reread(system, suffix)
    assert copy.states[: len(AWKWARD)] == system.states
    assert (copy.actions, copy.observations) == (system.actions, system.observations)
    assert compare(system, copy) is None


def texts(svg):
    return {node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")}


def test_names_stay_text_in_a_picture(tmp_path):
    names = [*AWKWARD[:7], "<script>alert(1)</script>", "bell\x07"]
    automaton = Automaton({name: {"go": name} for name in names}, {})
    automaton.write(tmp_path / "picture.svg")
    expected = {*names[:-1], "bell\ufffd", "go"}
    assert texts((tmp_path / "picture.svg").read_bytes()) == expected
    assert texts(automaton._repr_svg_()) == expected


def test_a_plain_graph_can_be_drawn(tmp_path):
    graph = Graph.labelled({1: "h < 3", 2: "true"}, [(1, "fwd", 2), (1, "back", 2)])
    graph.write(tmp_path / "graph.png")
    assert (tmp_path / "graph.png").read_bytes().startswith(b"\x89PNG")
    assert texts(graph.svg()) == {"h < 3", "true", "fwd", "back"}


def test_a_large_system_shows_its_size_and_no_picture(tmp_path):
    large = Automaton.from_arrays([[0]] * 2000, [0] * 2000)
    assert repr(large) == "<Automaton: 2,000 states, 1 action, 1 observation>"
    assert large._repr_svg_() is None
    with pytest.raises(sitcalc.LimitExceeded, match="picture"):
        large.write(tmp_path / "large.svg")


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "old.svg"
    path.write_text("old")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(QueryError, match="Graphviz"):
        example("lights.dot").write(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_graphs_made_by_hand_in_networkx():
    labelled = networkx.MultiDiGraph([("__start0", "p"), ("p", "p", {"label": '"go/x"'})])
    explicit = networkx.DiGraph([(0, 0, {"action": "go", "observation": "x"})], start=0)
    assert compare(*map(sitcalc.from_networkx, (labelled, explicit))) is None
    explicit.add_edge(0, 1, observation="y")
    with pytest.raises(TheoryError, match="has no `action`"):
        sitcalc.from_networkx(explicit)
