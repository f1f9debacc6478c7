"""Smoothing and the most likely path, against every path of a small model and a dense recursion."""

import itertools
import random
from unittest.mock import patch

import numpy as np
import oracle
import pytest
from scipy import special, stats
from support import THEORIES

import sitcalc
from sitcalc.evaluate.block import Settings
from sitcalc.evaluate.discrete import Discrete
from sitcalc.history import read_history

# Two draws that often cancel, so that the likeliest draws are not the likeliest states.
PAIR = """
fluent(x).  prior(x, categorical([5::0, 3::1, 2::2])).
fluent(on). prior(on, bernoulli(0.35)).
action(go(_, _)).
noise(go(A, _), A, categorical([3::0, 4::1, 3.5::2])).
noise(go(_, B), B, if(on, categorical([4::0, 3::1, 2.5::2]), 0)).
ssa(x, go(A, B), (x + A - B) mod 3).
ssa(on, go(_, _), bernoulli(if(on, 0.8, 0.3))).
action(gps(_)).  reading(gps(Z), Z, normal(x + if(on, 0.4, 0), 0.7)).
"""

RING = """
fluent(pos).  prior(pos, discrete_uniform({base}, {base} + {size} - 1)).
action(step(_)).  noise(step(S), S, categorical([1::0, 8::1, 2::2])).
ssa(pos, step(S), {base} + (pos - {base} + S) mod {size}).
action(gps(_)).  reading(gps(Z), Z, normal(pos - {base}, {deviation})).
"""


def question(theory, expressions, history, kept=()):
    regressor = theory.regressor
    ruled = regressor.rulebook.ruled(read_history(history))
    terms = [regressor.term(text, False) for text in expressions]
    run = regressor.keeping(ruled, regressor.fluents_in(terms).union(kept))
    return run, terms, np.searchsorted(run.index, np.arange(len(history) + 1))


def paths(history):
    """The weight of each sequence of states (x, on), with one state for each row."""
    states = list(itertools.product(range(3), [0, 1]))
    found = {((x, on),): [0.5, 0.3, 0.2][x] * [0.65, 0.35][on] for x, on in states}

    def move(before, after):
        (x, on), backs = before, [4 / 9.5, 3 / 9.5, 2.5 / 9.5] if before[1] else [1]
        draws = itertools.product(enumerate([3 / 10.5, 4 / 10.5, 3.5 / 10.5]), enumerate(backs))
        chance = sum(p * q for (a, p), (b, q) in draws if (x + a - b) % 3 == after[0])
        return chance * [[0.7, 0.3], [0.2, 0.8]][on][after[1]]

    for name, z, *_ in history:
        if name == "go":
            found = {(*p, s): w * move(p[-1], s) for p, w in found.items() for s in states}
        else:
            sensed = {s: stats.norm.pdf(z, s[0] + 0.4 * s[1], 0.7) for s in states}
            found = {(*p, p[-1]): w * sensed[p[-1]] for p, w in found.items()}
    return found


@pytest.mark.parametrize("seed", range(6))
def test_against_every_path(seed):
    chance = random.Random(seed)
    history = [("go", None, None)] * 3 + [("gps", chance.uniform(0, 2.5)) for _ in range(4)]
    chance.shuffle(history)
    weights, theory = paths(history), sitcalc.loads(PAIR)
    run, terms, stops = question(theory, ["x", "on"], history)
    means, covariances, errors, _ = Discrete.moments_along(run, terms, stops, True, Settings())
    for row in range(len(history) + 1):
        values, shares = np.array([p[row] for p in weights]), list(weights.values())
        assert means[row] == pytest.approx(np.average(values, 0, shares), abs=1e-12)
        assert covariances[row] == pytest.approx(np.cov(values.T, aweights=shares, ddof=0))
    assert errors.max() < 1e-12
    best = Discrete.most_likely(run, terms, stops, Settings())
    path = tuple((x, on == "true") for x, on in best)
    assert weights[path] == pytest.approx(max(weights.values()), rel=1e-12)


@pytest.mark.parametrize(
    ("size", "deviation", "base"), [(4, 1, 0), (40, 0.1, 10**9), (40, 9, 0), (300, 40, 0)]
)
def test_against_the_recursions_in_logarithms(size, deviation, base):
    chance, cells = random.Random(size), np.arange(size)
    pos, history, readings = 0, [], []
    for _ in range(250):
        pos = (pos + chance.choices([0, 1, 2], [1, 8, 2])[0]) % size
        history += [("step", None), ("gps", chance.gauss(pos, deviation))]
        readings.append(stats.norm.logpdf(history[-1][1], cells, deviation))

    def moved(logs, sign=1):
        return np.array([np.roll(logs, sign * s) + np.log(p) for s, p in enumerate([1, 8, 2])])

    alphas, betas, bests = [np.zeros(size)], [np.zeros(size)], [np.zeros(size)]
    for reading, later in zip(readings, readings[::-1], strict=True):
        alphas.append(special.logsumexp(moved(alphas[-1]), 0) + reading)
        betas.append(special.logsumexp(moved(betas[-1] + later, -1), 0))
        bests.append(moved(bests[-1]).max(0) + reading)
    theory = sitcalc.loads(RING.format(size=size, deviation=deviation, base=base))
    run, terms, stops = question(theory, ["pos"], history)
    for smooth in False, True:
        shares = special.softmax(np.array(alphas) + smooth * np.array(betas[::-1]), 1)
        mean = shares @ cells
        variance = (shares * (cells - mean[:, None]) ** 2).sum(1)
        means, covariances, errors, _ = Discrete.moments_along(
            run, terms, stops[::2], smooth, Settings()
        )
        assert (np.abs(means[:, 0] - base - mean) <= errors[:, 0] + 1e-9).all()
        assert covariances[:, 0, 0] == pytest.approx(variance, rel=1e-7, abs=1e-12)
    path = [int(pos) - base for (pos,) in Discrete.most_likely(run, terms, stops[::2], Settings())]
    score = sum(np.log([1, 8, 2])[(b - a) % size] for a, b in itertools.pairwise(path))
    score += sum(reading[pos] for reading, pos in zip(readings, path[1:], strict=True))
    assert score == pytest.approx(bests[-1].max(), rel=1e-12)


def test_a_path_with_mass_outweighs_one_with_density():
    theory = sitcalc.loads("""
        fluent(x). prior(x, categorical([999::0, 1::1])).
        action(see(_)). reading(see(Z), Z, if(x = 0, normal(0, 0.001), categorical([1::0, 99::1]))).
    """)
    run, terms, stops = question(theory, ["x"], ["see(0)"])
    assert Discrete.most_likely(run, terms, stops, Settings()) == [(1,), (1,)]
    assert Discrete.moments_along(run, terms, stops, True, Settings())[0].tolist() == [[1], [1]]


def test_a_count_is_smoothed_within_its_window():
    theory = sitcalc.loads("""
        fluent(n). prior(n, poisson(10)). action(spot(_)). reading(spot(Z), Z, binomial(n, 0.3)).
    """)
    run, terms, stops = question(theory, ["n"], ["spot(60)"])
    means, covariances, _, _ = Discrete.moments_along(run, terms, stops, True, Settings())
    assert [*means.ravel(), *covariances.ravel()] == pytest.approx([67, 67, 7, 7])


@pytest.mark.parametrize("seed", range(4))
def test_many_fluents_are_smoothed_as_the_past_is_asked_about(seed):
    chance, lamps = random.Random(seed), sitcalc.load(THEORIES / "lamps.pl")
    names = ["toggle({})", "relay({})", "peek({}, true)", "peek({}, false)"]
    history = [chance.choice(names).format(chance.randint(97, 102)) for _ in range(14)]
    terms = ["lit(100)", "sum(I, between(90, 110), if(lit(I), 1, 0))"]
    smoothed, filtered = (lamps.trajectory(terms, history, smooth=s) for s in (True, False))
    assert smoothed.method == filtered.method == "sum"
    for row in range(0, 15, 2):
        asked = [f"after({row}, if({terms[0]}, 1, 0))", f"after({row}, {terms[1]})"]
        for found, known in (smoothed, history), (filtered, history[:row]):
            expected = lamps.posterior(asked, known)
            assert found.mean[row] == pytest.approx(expected.mean, abs=1e-11)
            assert found.covariance[row] == pytest.approx(expected.covariance, abs=1e-11)


@pytest.mark.parametrize("seed", range(300, 310))
def test_both_backward_passes_agree_on_generated_theories(seed):
    model = oracle.Theory(seed, is_noisy=True)
    steps = model.history(5)
    length = max(length for length, worlds in enumerate(model.run(steps)) if worlds)
    theory, history = sitcalc.loads(model.text), [step[0] for step in steps[:length]]
    first = oracle.expectation(model.run(steps[:length])[-1], lambda world: world["first"])
    found = []
    for most in 0, 2**16:
        with patch("sitcalc.evaluate.discrete.methods.states_worth", return_value=most):
            found.append(theory.trajectory(["a", "b"], history))
        assert found[-1].mean[0, 0] == pytest.approx(float(first), abs=1e-12)
    assert found[0].mean == pytest.approx(found[1].mean, abs=1e-12)
    assert found[0].covariance == pytest.approx(found[1].covariance, abs=1e-12)


def test_a_count_is_filtered_exactly():
    theory = sitcalc.loads("""
        fluent(n). prior(n, poisson(10)). action(spot(_)). reading(spot(Z), Z, binomial(n, 0.3)).
    """)
    found = theory.trajectory("n", ["spot(60)"], smooth=False)
    assert (found.method, found.mean.ravel()) == ("sum", pytest.approx([10, 67]))


def test_against_hmmlearn():
    hmm = pytest.importorskip("hmmlearn.hmm")
    model = hmm.GaussianHMM(5)
    model.startprob_, model.means_ = np.full(5, 0.2), np.arange(5.0)[:, None]
    model.transmat_ = sum(np.roll(np.eye(5), s, 1) * p / 11 for s, p in enumerate([1, 8, 2]))
    model.covars_ = np.full((5, 1), 0.64)
    readings, _ = model.sample(400, random_state=0)
    history = [action for (z,) in readings for action in (("step", None), ("gps", z))]
    theory = sitcalc.loads(RING.format(size=5, deviation=0.8, base=0))
    smoothed = theory.trace("pos = 2", history, smooth=True)
    assert list(smoothed)[2::2] == pytest.approx(model.predict_proba(readings)[:, 2], abs=1e-10)
    assert [pos for (pos,) in theory.most_likely(["pos"], history)[2::2]] == list(
        model.predict(readings)
    )
