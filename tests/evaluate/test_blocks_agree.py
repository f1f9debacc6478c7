"""Wherever two kinds of block take a theory, they give the same answers, within their errors."""

import itertools
import random

import pytest
from support import only

import sitcalc


def number(draw, low, high):
    return round(draw.uniform(low, high), 1)


def sensor(draw):
    return draw.choice(
        ["normal(x, 0.8)", "laplace(x, 1)", "mixture([4::normal(x, 1), 1::uniform(-20, 20)])"]
    )


def finite(draw):
    start = f"binomial(4, {number(draw, 0.2, 0.8)})"
    move = "max(0, x + D + Y)"
    return start, move, "discrete_uniform(-1, 1)", sensor(draw), 3


def exact_moves(draw):
    start = draw.choice(["uniform(-1, 4)", "gamma(2, 1)", "mixture([1::normal(0, 1), 1::2])"])
    move = draw.choice(["max(0, x + D)", "abs(x - D)", "if(x > 1, x / 2, x + D)"])
    return start, move, "0", sensor(draw), 3


def linear(draw):
    start = f"normal({number(draw, -1, 2)}, {number(draw, 0.5, 2)})"
    return start, f"{number(draw, 0.5, 1.2)} * x + D + Y", "normal(0, 0.6)", "normal(x, 1)", 1


def noisy_moves(draw):
    noise = draw.choice(["normal(0, 0.6)", "uniform(-1, 1)", "laplace(0, 0.4)"])
    return "uniform(-1, 4)", "min(3, max(0, x + D + Y))", noise, sensor(draw), 1


KINDS = {
    finite: ["Discrete", "Particles"],
    exact_moves: ["Piecewise", "Panels", "Particles"],
    linear: ["Gaussian", "Panels", "Nested", "Particles"],
    noisy_moves: ["Panels", "Nested", "Particles"],
}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_the_blocks_agree(kind, seed):
    draw = random.Random(seed)
    start, move, noise, reading, moves = kind(draw)
    loaded = sitcalc.loads(f"""
        fluent(x). prior(x, {start}).
        action(move(_, _)). noise(move(_, Y), Y, {noise}).
        ssa(x, move(D, Y), {move}).
        action(see(_)). reading(see(Z), Z, {reading}).
    """)
    history = [("see", number(draw, 0, 2))]
    for _ in range(moves):
        history += [("move", number(draw, -1, 1), None), ("see", number(draw, 0, 2))]
    formula = draw.choice(["x =< 1", "x = 0 or x > 1.5", "after(0, x) > 1 and x < 2"])
    answers = []
    for block in KINDS[kind]:
        tolerance = 0.02 if block == "Particles" else None
        with only(block):
            belief = loaded.bel(formula, history, tolerance=tolerance)
            answers.append((belief, loaded.log_evidence(history, tolerance=tolerance and 0.1)))
    assert all(belief.error <= 1e-9 for belief, _ in answers[:-1])
    for one, other in itertools.combinations(answers, 2):
        for ours, theirs in zip(one, other, strict=True):
            assert abs(ours - theirs) <= ours.error + theirs.error + 1e-14


def test_samples_refuse_a_peak_that_floats_cannot_resolve():
    clock = sitcalc.loads("fluent(x). prior(x, normal(1e12, 1e-3)).")
    with only("Particles"), pytest.raises(sitcalc.LimitExceeded, match="rounding"):
        clock.bel("x > 1e12 + 1e-3")
