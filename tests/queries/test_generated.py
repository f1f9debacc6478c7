"""Generated theories and histories, against the forward simulation in `oracle`."""

import math
from fractions import Fraction

import oracle
import pytest

import sitcalc

KINDS = {
    "finite": {},
    "noisy": {"is_noisy": True},
    "real": {"is_real": True},
    "real and noisy": {"is_real": True, "is_noisy": True},
}
SEEDS = {"finite": 60, "noisy": 60, "real": 16, "real and noisy": 8}
CASES = [(kind, seed) for kind, count in SEEDS.items() for seed in range(count)]


def generated(kind, seed, **options):
    model = oracle.Theory(seed, **KINDS[kind], **options)
    steps = model.history(model.random.randint(1, 3 if model.is_real else 5))
    return model, sitcalc.loads(model.text), [step[0] for step in steps], model.run(steps)


@pytest.mark.parametrize(("kind", "seed"), CASES)
def test_every_query_agrees_with_forward_simulation(kind, seed):
    model, theory, history, stages = generated(kind, seed)
    formula = model.question()
    if not stages[-1]:
        with pytest.raises(sitcalc.UndefinedBelief) as error:
            theory.bel(formula.text, history)
        assert error.value.index == stages.index({}) - 1
        return
    along = [float(oracle.expectation(worlds, formula.value)) for worlds in stages]
    belief = theory.bel(formula.text, history)
    assert abs(belief - along[-1]) <= belief.error + 1e-12
    assert belief.error <= 1e-9
    assert theory.trace(formula.text, history) == pytest.approx(along, abs=1e-9)

    tracker = theory.track()
    assert [tracker.do(a).bel(formula.text) for a in history] == pytest.approx(along[1:], abs=1e-9)

    evidence = math.log(sum(stages[-1].values()) / sum(stages[0].values()))
    assert theory.log_evidence(history) == pytest.approx(evidence, abs=1e-8)
    assert tracker.log_evidence == pytest.approx(evidence, abs=1e-8)

    started_low = oracle.expectation(stages[-1], lambda w: w["first"] <= 1 and formula.value(w))
    asked = f"after(0, a) =< 1 and {formula.text}"
    assert theory.bel(asked, history) == pytest.approx(float(started_low), abs=1e-9)
    if along[-1]:
        given = theory.bel("after(0, a) =< 1", history, given=formula.text)
        assert given == pytest.approx(float(started_low) / along[-1], abs=1e-8)

    mean = oracle.expectation(stages[-1], lambda world: world["a"])
    assert theory.posterior("a", history).mean == pytest.approx(float(mean), abs=1e-8)


@pytest.mark.parametrize("kind", ["finite", "noisy"])
@pytest.mark.parametrize("seed", range(100, 125))
def test_exact_is_the_simulation_s_fraction(kind, seed):
    model, theory, history, stages = generated(kind, seed)
    length = max(length for length, worlds in enumerate(stages) if worlds)
    formula = model.question()
    found = theory.exact(formula.text, history[:length])
    assert Fraction(found.p, found.q) == oracle.expectation(stages[length], formula.value)


@pytest.mark.parametrize(("kind", "seed"), [case for case in CASES if "noisy" not in case[0]])
def test_the_printed_formula_about_the_start_has_the_same_belief(kind, seed):
    model, theory, history, stages = generated(kind, seed, has_evidence=False)
    formula = model.question()
    expected = float(oracle.expectation(stages[-1], formula.value))
    assert theory.bel(str(theory.regress(formula.text, history))) == pytest.approx(
        expected, abs=1e-9
    )


@pytest.mark.parametrize("seed", range(200, 240))
def test_the_printed_formula_picks_the_same_worlds_under_evidence(seed):
    model, theory, history, stages = generated("finite", seed)
    length = max(length for length, worlds in enumerate(stages) if worlds)
    formula, history = model.question(), history[:length]
    about_the_start = f"after(0, ({theory.regress(formula.text, history)}))"
    expected = float(oracle.expectation(stages[length], formula.value))
    assert theory.bel(about_the_start, history) == pytest.approx(expected, abs=1e-9)
