"""Samples reach far into the tails of each law, and what is out there is weighed rightly."""

import math

import pytest
from scipy import stats

import sitcalc

pytestmark = pytest.mark.filterwarnings("ignore::sitcalc.PoorEstimate")

FEW = {"method": "sampling", "samples": 20_000}
FOUR = """
fluent(a). fluent(b). fluent(c). fluent(d). action(go).
prior(a, normal(0, 1)). prior(b, normal(0, 1)). prior(c, normal(0, 1)). prior(d, normal(0, 1)).
define(square, a * a + b * b + c * c + d * d).
"""


@pytest.mark.parametrize(
    ("law", "beyond", "chance"),
    [
        ("normal(1, 2)", 13, stats.norm.sf(6)),
        ("laplace(0, 1)", 25, math.exp(-25) / 2),
        ("exponential(2)", 15, math.exp(-30)),
        ("gamma(3, 1)", 30, stats.gamma.sf(30, 3)),
        ("student_t(4, 0, 1)", 100, stats.t.sf(100, 4)),
        ("poisson(4)", 20, stats.poisson.sf(20, 4)),
        ("poisson(0.1)", 3, stats.poisson.sf(3, 0.1)),
        ("binomial(50, 0.5)", 44, stats.binom.sf(44, 50, 0.5)),
        ("truncated(normal(0, 1), -1, 6)", 5, stats.truncnorm.sf(5, -1, 6)),
    ],
)
def test_a_tiny_chance_in_a_tail_has_its_leading_digit(law, beyond, chance):
    theory = sitcalc.loads(f"fluent(x). prior(x, {law}).")
    assert theory.bel(f"x > {beyond}", method="sampling") == pytest.approx(chance, rel=0.4)


@pytest.mark.parametrize(
    ("more", "term", "mean"),
    [
        ("", "1e12 * max(0, square - 45)", 4 * stats.chi2.sf(45, 6) - 45 * stats.chi2.sf(45, 4)),
        (
            "fluent(prize). initially(prize, 0). ssa(prize, go, if(square > 45, 1e12, 0)).",
            "prize",
            stats.chi2.sf(45, 4),
        ),
    ],
)
def test_a_mean_that_rests_on_a_far_tail(more, term, mean):
    found = sitcalc.loads(FOUR + more).posterior(term, ["go"], **FEW)
    assert abs(found.mean - 1e12 * mean) <= found.error


def test_a_precondition_that_unseen_worlds_meet_in_another_way():
    theory = sitcalc.loads(
        FOUR + "fluent(lucky). prior(lucky, bernoulli(1e-15)). poss(go, lucky or square < 0.0001)."
    )
    belief = theory.bel("lucky", ["go"], **FEW)
    assert abs(belief - 1e-15 / (1e-15 + stats.chi2.cdf(1e-4, 4))) <= belief.error


def test_floats_that_overflow_far_out_are_no_fault():
    theory = sitcalc.loads("""
        fluent(x). fluent(y). prior(x, normal(0, 1)). initially(y, 0). action(go).
        ssa(y, go, log(1 - tanh(x)) + 1 / exp(-x * x) * 0.5 ** 2000).
        action(look(_)). reading(look(Z), Z, bernoulli(0.01 + 0.98 / (1 + exp(6 - 4 * x)))).""")
    belief = theory.bel("y > 0", ["go"], method="sampling")
    assert abs(belief - 0.5) <= belief.error < 0.01
    assert theory.bel("x > 0", ["look(true)"], method="sampling").error < 0.01


def test_a_fault_without_weight_is_none():
    belief = sitcalc.loads(FOUR).bel("a / sqrt(square) < 0.5")
    assert abs(belief - (2 / 3 + math.sqrt(3) / (4 * math.pi))) <= belief.error


def test_a_share_that_overflows_far_out_has_a_mean():
    theory = sitcalc.loads(FOUR.replace("normal(0, 1)", "normal(0, 30)"))
    found = theory.posterior("exp(a) / (exp(a) + exp(b) + exp(c) + exp(d))", method="sampling")
    assert abs(found.mean - 0.25) <= found.error < 0.01


def test_a_logistic_sensor_may_round_to_certainty():
    theory = sitcalc.loads(
        FOUR.replace("normal(0, 1)", "normal(0, 100)")
        + "action(see(_)). reading(see(Z), Z, bernoulli(1 / (1 + exp(-(a + b + c + d)))))."
    )
    belief = theory.bel("a > 0", ["see(true)"], method="sampling")
    # So vague a prior makes the sensor a sign, which has a correlation of 1/2 with `a`.
    assert abs(belief - 2 / 3) <= belief.error + 1e-4 < 0.01


UNIFORM = FOUR.replace("normal(0, 1)", "uniform(0, 1)")


def test_every_bit_of_a_draw_is_random():
    theory = sitcalc.loads(UNIFORM + "ssa(a, go, (2 * a) mod 1).")
    belief = theory.bel("a < 0.5", ["go"] * 36, method="sampling")
    assert abs(belief - 0.5) <= belief.error < 0.01


@pytest.mark.parametrize(
    ("effect", "steps", "formula"),
    [("(2 * a) mod 1", 60, "a < 0.5"), ("a + 0.9 * (1 - a)", 40, "a < 1"), ("a * b", 900, "a > 0")],
)
def test_a_real_that_rounding_has_made_an_atom_is_refused(effect, steps, formula):
    with pytest.raises(sitcalc.LimitExceeded, match="less than rounding"):
        sitcalc.loads(UNIFORM + f"ssa(a, go, {effect}).").bel(formula, ["go"] * steps, **FEW)


def test_a_mean_allows_for_a_branch_that_no_sample_takes():
    prize, mean = "if(a + b + c + d < 0.05, 1000000, 0)", 1e6 * 0.05**4 / 24
    theory = sitcalc.loads(UNIFORM + f"fluent(won). initially(won, 0). ssa(won, go, {prize}).")
    for term in prize, "won":
        found, path = theory.posterior(term, ["go"], **FEW), theory.trajectory(term, ["go"], **FEW)
        assert abs(found.mean - mean) <= found.error
        assert abs(path.mean[-1, 0] - mean) <= path.error


def test_a_trajectory_does_not_vouch_for_an_infinite_mean():
    theory = sitcalc.loads(FOUR.replace("normal(0, 1)", "student_t(1, 0, 1)"))
    assert theory.trajectory("abs(a + b + c + d)", [], method="sampling").error == math.inf


def test_even_noises_beat_chance():
    theory = sitcalc.loads(FOUR)
    belief = theory.bel("a + b > 1", method="sampling")
    assert abs(belief - stats.norm.sf(0.5**0.5)) <= belief.error < 5e-4


def test_a_tracker_draws_independent_noises_for_each_action():
    tracker = sitcalc.loads("""
        fluent(x). prior(x, normal(0, 1)). action(go(_)).
        noise(go(W), W, normal(0, 1)). ssa(x, go(W), x + W).""").track(**FEW)
    for steps in range(2, 30):
        belief = tracker.do("go(_)").bel("x > 1")
        assert abs(belief - stats.norm.sf(steps**-0.5)) <= belief.error < 0.03


def test_a_tracker_carries_samples_for_what_its_gaussian_cannot_answer():
    tracker = sitcalc.loads("""
        fluent(x). fluent(th). initially(x, 0). prior(th, normal(0, 0.5)). action(go(_, _)).
        noise(go(D, _), D, normal(1, 0.05)). noise(go(_, A), A, normal(0, 0.3)).
        ssa(x, go(D, _), x + D * cos(th)). ssa(th, go(_, A), th + A).""").track()
    mean = 0
    for step in range(5):
        mean += math.exp(-(0.25 + 0.09 * step) / 2)
        found = tracker.do("go(_, _)").posterior("x")
        assert abs(found.mean - mean) <= found.error + 1e-15 < 0.05
    assert tracker.bel("th > 0").method == "closed-form"
