"""Tests on reals that cut a Gaussian, against closed forms and against plain simulation."""

import math
import random

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import norm, skewnorm
from support import only

import sitcalc

GAME = """
    fluent(s(P)) :- member(P, [a, b, c]).
    prior(s(_), normal(25, 4)).
    action(beat(_, _, _, _)). poss(beat(_, _, X, Y), X > Y).
    noise(beat(A, _, X, _), X, normal(s(A), 3)). noise(beat(_, B, _, Y), Y, normal(s(B), 3)).
"""

CART = """
    fluent(x). fluent(v). prior(x, normal(0, 10)). prior(v, normal(1, 2)).
    action(tick(_)). noise(tick(P), P, normal(0, 0.1)).
    ssa(x, tick(P), x + v + P / 2). ssa(v, tick(P), {speed}). poss(tick(_), {poss}).
    action(gps(_)). reading(gps(Z), Z, normal(x, 1)).
"""

PLANE = """
    fluent(x). fluent(y). fluent(lit). initially(lit, false).
    prior(x, normal(0, 1)). prior(y, normal(x / 2, 1)).
    action(go). ssa(x, go, normal(x + y / 2, 0.5)).
    action(clamp(_)). ssa(y, clamp(C), min(C, y)).
    action(fold). ssa(x, fold, abs(x)).
    action(copy). ssa(y, copy, x).
    action(flag(_)). ssa(lit, flag(C), x > C).
    action(kick). ssa(y, kick, normal(y, if(x < 0, 0.2, 1))).
    action(toss). ssa(lit, toss, bernoulli(if(y > 0, 0.9, 0.2))).
    action(lift). ssa(y, lift, truncated(normal(0.5, 1), 0, 9)).
    action(pass(_)). poss(pass(C), x - y < C or y > 30).
    action(see(_)). reading(see(Z), Z, normal(x + y, if(lit, 0.7, 1.5))).
    action(near(_)). reading(near(Z), Z, uniform(y - 1.5, y + 1.5)).
    action(beep(_)). likelihood(beep(C), if(x > C, 0.8, 0.3)).
"""


class Simulation:
    """Weighted worlds of `PLANE`, with a method for each action."""

    def __init__(self, seed, count):
        self.rng, self.count = np.random.default_rng(seed), count
        self.x = self.rng.normal(0, 1, count)
        self.y, self.lit, self.weight = self.rng.normal(self.x / 2), np.zeros(count), np.ones(count)

    def do(self, name, c=None):
        x, y, rng = self.x, self.y, self.rng
        variable, value = {
            "go": lambda: ("x", rng.normal(x + y / 2, 0.5)),
            "clamp": lambda: ("y", np.minimum(c, y)),
            "fold": lambda: ("x", abs(x)),
            "copy": lambda: ("y", x),
            "flag": lambda: ("lit", x > c),
            "kick": lambda: ("y", rng.normal(y, np.where(x < 0, 0.2, 1))),
            "toss": lambda: ("lit", rng.random(self.count) < np.where(y > 0, 0.9, 0.2)),
            "lift": lambda: ("y", norm.ppf(rng.uniform(norm.cdf(-0.5), 1, self.count), 0.5)),
            "pass": lambda: ("weight", x - y < c),
            "see": lambda: ("weight", norm.pdf(c, x + y, np.where(self.lit, 0.7, 1.5))),
            "near": lambda: ("weight", (abs(c - y) < 1.5) / 3),
            "beep": lambda: ("weight", np.where(x > c, 0.8, 0.3)),
        }[name]()
        setattr(self, variable, self.weight * value if variable == "weight" else value)

    def mean(self, values):
        """With five standard errors."""
        mean, shares = np.average(values, weights=self.weight), self.weight / self.weight.sum()
        return pytest.approx(mean, abs=5 * np.linalg.norm(shares * (values - mean)) + 1e-4)


def history_of(seed):
    rng = random.Random(seed)
    plain = [(name,) for name in ("go", "go", "fold", "copy", "kick", "toss", "lift")]
    names = ["clamp", "flag", "pass", "see", "see", "see", "near", "beep"]
    numbered = [(name, round(rng.uniform(-0.5, 1.5), 1)) for name in names]
    return rng.choices(plain + numbered, k=rng.randint(2, 5))


def check_against_simulation(model, seed, count=100_000):
    history, worlds = history_of(seed), Simulation(seed, count)
    for action in history:
        worlds.do(*action)
    assert model.bel("x + y < 0.7", history) == worlds.mean(worlds.x + worlds.y < 0.7)
    assert model.bel("lit or x = y", history) == worlds.mean(
        (worlds.x == worlds.y) + worlds.lit > 0
    )
    spread = 5 * worlds.weight.std() / math.sqrt(count) + 1e-12
    assert math.exp(model.log_evidence(history)) == pytest.approx(worlds.weight.mean(), abs=spread)


@pytest.fixture
def exactly():
    with only("Discrete", "Gaussian"):
        yield


def test_the_winner_of_one_game_has_a_skew_normal_skill(exactly):
    model, history = sitcalc.loads(GAME), ["beat(a, b, _, _)"]
    skill = skewnorm(4 / math.sqrt(34), 25, 4)
    belief = model.bel("s(a) > 27", history)
    assert belief.method == "closed-form"
    assert abs(belief - skill.sf(27)) <= belief.error < 1e-11
    assert model.log_evidence(history) == pytest.approx(math.log(0.5), abs=1e-14)
    posterior = model.posterior("s(a)", history)
    assert (posterior.mean, posterior.variance) == pytest.approx(skill.stats(), rel=1e-8)
    assert posterior.pdf(26) == pytest.approx(skill.pdf(26), rel=1e-8)


def test_two_games_are_integrated(exactly):
    def winning(skill):
        return norm.pdf(skill, 25, 4) * norm.cdf(skill, 25, math.sqrt(34)) ** 2

    belief = sitcalc.loads(GAME).bel("s(a) > 27", ["beat(a, b, _, _)", "beat(a, c, _, _)"])
    assert belief == pytest.approx(quad(winning, 27, 70)[0] / quad(winning, -20, 70)[0], abs=1e-8)


@pytest.mark.parametrize("rounds", [15, 2000])
@pytest.mark.parametrize(("speed", "poss"), [("min(9, v + P)", "true"), ("v + P", "abs(v) < 9")])
def test_a_limit_that_only_the_prior_is_near_is_decided_by_readings(exactly, speed, poss, rounds):
    rng = random.Random(1)
    history = [a for i in range(rounds) for a in [("tick", None), ("gps", rng.gauss(i, 1))]]
    plain = sitcalc.loads(CART.format(speed="v + P", poss="true")).bel("v < 1", history)
    belief = sitcalc.loads(CART.format(speed=speed, poss=poss)).bel("v < 1", history)
    assert abs(belief - plain) <= belief.error + plain.error < 1e-9


def test_tests_that_contradict_each_other_leave_no_world():
    model = sitcalc.loads(PLANE + "action(side(_)). poss(side(K), K * (x - y) > 1).")
    with pytest.raises(sitcalc.UndefinedBelief) as undefined:
        model.bel("x < 0", ["side(1)", "side(-1)", "see(0)"])
    assert undefined.value.index == 1


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 5, 8, 9, 10, 11, 12, 13])
def test_generated_cuts_agree_with_simulation(seed):
    check_against_simulation(sitcalc.loads(PLANE), seed)


@pytest.mark.parametrize("method", [None, "linearized"])
def test_a_cut_law_keeps_all_its_weight(method):
    model = sitcalc.loads("""
        fluent(x). fluent(y). prior(x, normal(0, 1)). prior(y, truncated(normal(0, 1), 1, 9)).
        action(see(_)). reading(see(Z), Z, normal(x * y, 1000)).
    """)
    evidence = model.log_evidence(["see(0)"], method=method)
    assert evidence == pytest.approx(norm.logpdf(0, 0, 1000), abs=1e-3)
