"""Every kind of answer about generated theories lies within its `.error` of an independent truth.

Set SITCALC_SEEDS, as in `SITCALC_SEEDS=1000:1200`, for a longer run on other seeds.
"""

import os

import numpy as np
import oracle
import pytest
from generated import answers, worlds
from generated.carts import Cart
from generated.lines import FRAMES, Line

import sitcalc

pytestmark = pytest.mark.filterwarnings("ignore")

FEW = {"method": "sampling", "samples": 4000}


def seeds(count):
    return range(*map(int, os.environ.get("SITCALC_SEEDS", f"0:{count}").split(":")))


def checked(case, question, **options):
    check = question(case, sitcalc.loads(case.text), **options)
    assert check.is_covered, f"{question.__name__} of {case}: {check}"
    return check


def in_turn(seed, questions=answers.QUESTIONS):
    return questions[seed % len(questions)]


@pytest.mark.parametrize("seed", seeds(10))
def test_one_real_by_default(seed):
    checked(Line(seed, mixed=False, cycles=2, curve="straight", move="slips"), in_turn(seed))


@pytest.mark.parametrize("seed", seeds(20))
def test_samples_of_two_reals(seed):
    checked(Line(seed, mixed=True, surprise=False), in_turn(seed), **FEW)


@pytest.mark.parametrize("seed", seeds(10))
def test_samples_after_a_jump_that_the_theory_makes_rare(seed):
    checked(Line(seed, mixed=True, surprise=True, cycles=3), in_turn(seed), **FEW)


@pytest.mark.parametrize("seed", seeds(2))
def test_the_origin_and_the_unit_cost_no_accuracy(seed):
    lines = [Line(seed, mixed=True, surprise=False, error="normal", frame=own) for own in FRAMES]
    errors = [checked(line, answers.bel, **FEW).error for line in lines]
    assert max(errors) < 2 * min(errors)


@pytest.mark.parametrize("options", [{}, FEW], ids=["default", "sampling"])
@pytest.mark.parametrize("seed", seeds(3))
def test_long_histories(seed, options):
    parts = {"curve": "straight", "drift": "damped", "move": "normal", "fault": "0"}
    line = Line(seed, cycles=100, mixed=bool(options), surprise=False, **parts)
    question = in_turn(seed, [answers.bel, answers.log_evidence, answers.smoothed_trajectory])
    checked(line, question, **options)


@pytest.mark.parametrize("seed", seeds(20))
def test_a_few_rare_events_are_summed_exactly(seed):
    filtering = [answers.bel, answers.fault, answers.log_evidence, answers.trace, answers.tracker]
    assert checked(Cart(seed, cycles=7), in_turn(seed, filtering)).error < 1e-6


@pytest.mark.parametrize("seed", seeds(10))
def test_many_rare_events_by_default(seed):
    question = in_turn(seed, [answers.bel, answers.log_evidence, answers.posterior])
    checked(Cart(seed, cycles=12), question)


@pytest.mark.parametrize("options", [FEW, {"method": "linearized"}], ids=["sampling", "linearized"])
@pytest.mark.parametrize("seed", seeds(20))
def test_rare_events_by_a_forced_method(seed, options):
    checked(Cart(seed, cycles=6), in_turn(seed), **options)


@pytest.mark.parametrize("method", [None, "sampling", "linearized", "regression"])
@pytest.mark.parametrize("seed", seeds(20))
def test_each_method_on_symbols_and_ties(seed, method):
    model, steps, history = worlds.generated(seed)
    formula, rows = model.question(), worlds.smoothed(model, steps)
    theory, options = sitcalc.loads(model.text), FEW if method == "sampling" else {"method": method}

    def truths(function):
        return np.array([float(oracle.expectation(row, function)) for row in rows])

    belief = theory.bel(formula.text, history, **options)
    assert abs(belief - truths(formula.value)[-1]) <= belief.error + 1e-12
    if method != "regression":
        trace = theory.trace(formula.text, history, smooth=True, **options)
        for belief, truth in zip(trace, truths(formula.value), strict=True):
            assert abs(belief - truth) <= belief.error + 1e-12
        path = theory.trajectory("a", history, **options)
        assert abs(path.mean[:, 0] - truths(lambda world: world["a"])).max() <= path.error + 1e-12


@pytest.mark.parametrize("seed", seeds(20))
def test_no_sequence_outweighs_the_most_likely(seed):
    model, steps, history = worlds.generated(seed)
    rows = sitcalc.loads(model.text).most_likely(worlds.FLUENTS, history)
    assert worlds.heaviest(model, steps, rows) == worlds.heaviest(model, steps)


def test_a_mirror_peak_that_only_a_long_tail_reaches():
    checked(Line(5059, mixed=True), answers.trajectory)


@pytest.mark.parametrize(
    ("seed", "question"),
    [
        (8009, answers.log_evidence),
        (9003, answers.smoothed_trajectory),
        (9028, answers.tracker),
    ],
)
def test_an_explanation_that_needs_rare_draws(seed, question):
    checked(Line(seed, mixed=True, surprise=True), question)


@pytest.mark.parametrize(
    ("seed", "question"),
    [
        (9016, answers.bel),
        (21015, answers.smoothed_trace),
        (21144, answers.trace),
        (21234, answers.trace),
        (21219, answers.posterior),
    ],
)
def test_a_second_peak_that_few_samples_reach(seed, question):
    checked(Line(seed, mixed=True, surprise=True), question, **FEW)


def test_both_peaks_where_the_tangent_is_flat():
    checked(Line(8079, mixed=True, surprise=True), answers.smoothed_trajectory)
