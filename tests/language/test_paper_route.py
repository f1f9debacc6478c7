"""Belief as the value of the formula about the start (Belle and Levesque, Theorems 5 and 8)."""

import oracle
import pytest
from support import cases, theory

import sitcalc
from sitcalc.queries.belief import Belief, belief

KINDS = {
    "finite": ({}, 40),
    "noisy": ({"is_noisy": True}, 40),
    "real": ({"is_real": True}, 12),
    "real and noisy": ({"is_real": True, "is_noisy": True}, 6),
}


def by_regression(loaded, formula, history, given=None):
    return loaded.bel(formula, history, given=given, method="regression")


@pytest.mark.parametrize(
    ("kind", "seed"), [(kind, 500 + n) for kind, (_, count) in KINDS.items() for n in range(count)]
)
def test_generated_theories_agree_with_the_default_and_with_simulation(kind, seed):
    model = oracle.Theory(seed, **KINDS[kind][0])
    steps = model.history(model.random.randint(1, 3 if model.is_real else 5))
    loaded, history = sitcalc.loads(model.text), [step[0] for step in steps]
    worlds, formula, given = model.run(steps)[-1], model.question(), model.question()
    if not worlds:
        with pytest.raises(sitcalc.UndefinedBelief):
            by_regression(loaded, formula.text, history)
        return
    found, usual = by_regression(loaded, formula.text, history), loaded.bel(formula.text, history)
    assert found.error < 1e-8
    assert abs(found - usual) <= found.error + usual.error + 1e-12
    assert found == pytest.approx(float(oracle.expectation(worlds, formula.value)), abs=1e-8)
    if condition := oracle.expectation(worlds, given.value):
        both = oracle.expectation(worlds, lambda w: formula.value(w) and given.value(w))
        found = by_regression(loaded, formula.text, history, given.text)
        assert found == pytest.approx(float(both / condition), abs=1e-8)


@pytest.mark.parametrize(
    "case", [case for case in cases("paper") if case.get("belief") is not None]
)
def test_the_paper_s_examples(case):
    found = by_regression(theory(case["theory"]), case["formula"], case["history"])
    assert found == pytest.approx(case["belief"], abs=1e-8)


def test_an_exact_reading_takes_the_mass_before_the_density():
    gauge = sitcalc.loads("""fluent(a). prior(a, bernoulli(0.1)).
        fluent(x). prior(x, if(a, 4, uniform(0, 10))).  action(see(_)). reading(see(Z), Z, x).""")
    assert [by_regression(gauge, "a", [f"see({z})"]) for z in (4, 3)] == [1, 0]


def test_a_precondition_guards_the_later_terms():
    split = sitcalc.loads("""fluent(n). prior(n, discrete_uniform(0, 2)).
        action(share(_)). poss(share(_), n > 0). noise(share(Y), Y, bernoulli(1 / n)).
        fluent(won). ssa(won, share(Y), Y).""")
    assert by_regression(split, "won", ["share(_)"]) == pytest.approx(0.75)


def test_explain_ends_in_the_value_of_its_own_integral(monkeypatch):
    def with_a_poor_default(*question):
        return belief(*question) if question[-1].method == "regression" else Belief(0.5, 0.5)

    monkeypatch.setattr("sitcalc.queries.explain.belief", with_a_poor_default)
    assert "\n= 0.1\n" in str(theory("wall").explain("h =< 5", ["fwd(-2)"]))
