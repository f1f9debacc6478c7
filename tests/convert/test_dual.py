"""The dual of a theory by regression, against the dual of its explicit automaton."""

import random
from itertools import product

import pytest
from support import ROOT, theory

import sitcalc

WORLDS = [dict(zip("pqn", w, strict=True)) for w in product([False, True], [False, True], range(3))]

# Each is its text and its meaning in a world.
FORMULAS = [
    ("p", lambda w: w["p"]),
    ("not q", lambda w: not w["q"]),
    ("(p \\= q)", lambda w: w["p"] != w["q"]),
    ("(n = 1)", lambda w: w["n"] == 1),
    ("(n > 0 and q)", lambda w: w["n"] > 0 and w["q"]),
    ("(n > 0 implies 2 / n = 1)", lambda w: w["n"] != 1),
    ("(p or n in [0, 2])", lambda w: w["p"] or w["n"] != 1),
]
NUMBERS = [
    ("(n + 1) mod 3", lambda w: (w["n"] + 1) % 3),
    ("if(p, 2 - n, n)", lambda w: 2 - w["n"] if w["p"] else w["n"]),
    ("max(0, n - 1)", lambda w: max(0, w["n"] - 1)),
    ("swap(n)", lambda w: [1, 0, 2][w["n"]]),
]


def generated(seed):
    """A theory, what is observed, and its automaton over all assignments, made without it."""
    draw = random.Random(seed)
    clauses = ["fluent(p, bool)", "fluent(q)", "prior(q, bernoulli(1))", "fluent(n, between(0, 2))"]
    clauses += ["define(swap(0), 1)", "define(swap(1), 0)", "define(swap(2), 2)"]
    moves = {place: {} for place in range(len(WORLDS))}
    for action in "abc":
        effects = {f: draw.choice(NUMBERS if f == "n" else FORMULAS) for f in draw.sample("pqn", 2)}
        guard = draw.choice(FORMULAS) if draw.random() < 0.3 else ("true", lambda w: True)
        clauses += [f"action({action})", f"poss({action}, {guard[0]})"]
        clauses += [f"ssa({fluent}, {action}, {text})" for fluent, (text, _) in effects.items()]
        for place, world in enumerate(WORLDS):
            if guard[1](world):
                later = world | {fluent: value(world) for fluent, (_, value) in effects.items()}
                moves[place][action] = WORLDS.index(later)
    observed = dict(draw.sample(FORMULAS, draw.randint(1, 2)))
    shown = {i: {text for text, f in observed.items() if f(w)} for i, w in enumerate(WORLDS)}
    automaton = sitcalc.Automaton(moves, shown, actions="abc", observation_names=observed)
    return sitcalc.loads(".\n".join(clauses) + "."), list(observed), automaton


def passing(automaton, actions, observation):
    experiment = [*((action, None) for action in actions), (None, observation)]
    return frozenset(i for i in range(len(WORLDS)) if automaton.probability(experiment, start=i))


EVERY_WORLD = sitcalc.loads("""
    fluent(world). prior(world, discrete_uniform(0, 11)).
    define(p, world >= 6). define(q, world mod 6 >= 3). define(n, world mod 3).
""")


def satisfying(formula):
    return frozenset(EVERY_WORLD.posterior(f"if({formula}, world, -1)").atoms) - {-1}


@pytest.mark.parametrize("seed", range(25))
def test_the_same_tests_and_moves_as_the_explicit_dual(seed):
    loaded, observed, automaton = generated(seed)
    dual = loaded.dual(["a", "b", "c"], observed)
    meaning = {state: satisfying(state) for state in dual.states}
    assert len(set(meaning.values())) == len(dual.states) == len(automaton.dual().states)
    for state, test in dual.tests.items():
        assert passing(automaton, *test) == meaning[state]
        for action, target in dual.moves[state].items():
            assert passing(automaton, (action, *test.actions), test.observation) == meaning[target]
            assert len(dual.test(target).actions) <= len(test.actions) + 1

    def differ_only_in(fluent):
        return [
            (i, j)
            for (i, v), (j, w) in product(enumerate(WORLDS), repeat=2)
            if [f for f in "pqn" if v[f] != w[f]] == [fluent]
        ]

    signature = [[i in worlds for worlds in meaning.values()] for i in range(len(WORLDS))]
    alike = [(i, j) for i, j in product(range(12), repeat=2) if signature[i] == signature[j]]
    assert dual.unobservable == tuple(f for f in "pqn" if set(differ_only_in(f)) <= set(alike))
    assert dual.undetermined == tuple(
        f for f in "pqn" if any(WORLDS[i][f] != WORLDS[j][f] for i, j in alike)
    )


def test_a_register_of_64_bits_has_128_tests():
    dual = theory("register").dual(["left", "right", "flip"], ["bit(0)"])
    assert set(dual.states) == {f"{sign}bit({i})" for i in range(64) for sign in ("", "not ")}
    assert dual.test("not bit(2)") == (("left", "left", "flip"), "bit(0)")
    assert dual.to_networkx().number_of_edges() == 3 * 128


def test_the_cube_has_a_test_for_each_corner_sticker():
    cube = sitcalc.load(ROOT / "examples" / "cube.pl")
    dual = cube.dual(observe="sticker(1, 2, 1) = white")
    assert (len(dual.states), len(dual.actions), len(dual.unobservable)) == (24, 6, 30)
    assert len(cube.dual(observe="sticker(1, 2, 1)").states) == 24 * 6


def test_the_example_is_a_real_cube():
    cube = sitcalc.load(ROOT / "examples" / "cube.pl")
    solved = "forall(U, [-1, 0, 1], forall(V, [-1, 0, 1], sticker(U, 2, V) = white))"
    turns = ["turn(right)", "turn(up)"]
    assert cube.bel("sticker(1, 2, 0) = green", turns[:1]) == 1
    assert [cube.bel(solved, turns * count) for count in (35, 105)] == [0, 1]


def test_a_long_formula_is_printed_with_names_and_reads_back():
    adder = sitcalc.loads("""
        place(I) :- between(0, 7, I).
        fluent(bit(I)) :- place(I). prior(bit(_), bernoulli(0.5)).
        action(mix). ssa(bit(I), mix, bit(I) \\= bit(J)) :- place(I), I < 7, J is I + 1.
    """)
    dual = adder.dual(observe="bit(0)")
    assert len(dual.states) == 8
    for state, test in dual.tests.items():
        assert adder.bel(f"after(0, ({state})) = bit(0)", test.actions) == 1


def test_the_dual_is_drawn_with_names_as_text(tmp_path):
    loaded = sitcalc.loads("""fluent(f, ['<b>"', other]). action(go). ssa(f, go, other).""")
    loaded.dual(observe=["f = '<b>\"'"]).write(tmp_path / "dual.svg")
    assert "&lt;b&gt;&quot;" in (tmp_path / "dual.svg").read_text()


@pytest.mark.parametrize(
    ("name", "actions", "observe", "message"),
    [
        ("wall", "fwd(1)", "h > 3", "`h` has no Domain"),
        ("wall_literal", "fwd(1)", "h > 3", "`h` is real"),
        ("wall", None, "h > 3", r"`fwd\(_\)` cannot be listed"),
        ("rooms", "sniff(true)", "dirty(lab)", "noise or a sensor"),
        ("unsure", "fwd(1)", "h > 3", "`h` can leave its Domain"),
        ("register", "left", [], "something to observe"),
    ],
)
def test_what_has_no_such_dual_is_refused(name, actions, observe, message):
    with pytest.raises(sitcalc.SitcalcError, match=message):
        theory(name).dual(actions, observe)


def test_too_many_tests_are_refused(monkeypatch):
    monkeypatch.setattr("sitcalc.convert.dual.MAX_TESTS", 100)
    with pytest.raises(sitcalc.LimitExceeded, match="100 states"):
        theory("register").dual(observe="bit(0)")
