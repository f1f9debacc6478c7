"""Generated theories with a mode, exact readings and copies, against conditioning all at once."""

import random

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm
from support import only

import sitcalc

SOURCE = """
    fluent(m). fluent(x). fluent(y). fluent(z). fluent(w).
    prior(m, categorical({modes})).
    prior(x, normal(m, 2)). prior(y, normal(x, 1)). initially(z, 1). prior(w, normal(0, 1)).
    action(go(_, _)). noise(go(_, N), N, normal(0, 0.5 * m)).
    ssa(x, go(U, N), 0.9 * x + 0.1 * m * y + U + N). ssa(y, go(_, N), 0.5 * y - 0.2 * x + N / 2).
    action(copy). ssa(z, copy, x - y).
    action(mix). ssa(y, mix, (y + z) / 2).
    action(stir). ssa(w, stir, normal(w / 2 + x, 1)).
    action(see(_)). reading(see(Z), Z, normal(x + z, m)).
    action(fix(_)). reading(fix(Z), Z, x + y).
"""


class Mode:
    """Each value is a row: its constant, then its slope in each of the noises."""

    def __init__(self, m, history):
        one, *noises = np.eye(len(history) + 4)
        x = m * one + 2 * noises.pop()
        y, z, w = x + noises.pop(), one, noises.pop()
        self.states, misses = [{"x": x, "y": y, "z": z, "w": w}], []
        for (name, *args), noise in zip(history, noises, strict=True):
            if name == "go":
                push = 0.5 * m * noise
                x, y = 0.9 * x + 0.1 * m * y + args[0] * one + push, 0.5 * y - 0.2 * x + push / 2
            elif name in ("see", "fix"):
                misses.append((x + z + m * noise if name == "see" else x + y) - args[0] * one)
            z = x - y if name == "copy" else z
            y = (y + z) / 2 if name == "mix" else y
            w = w / 2 + x + noise if name == "stir" else w
            self.states.append({"x": x, "y": y, "z": z, "w": w})
        means, slopes = np.array(misses)[:, 0], np.array(misses)[:, 1:]
        self.log_evidence = multivariate_normal.logpdf(means, cov=slopes @ slopes.T)
        self._mean = -np.linalg.pinv(slopes) @ means
        self._free = np.eye(len(one) - 1) - np.linalg.pinv(slopes) @ slopes

    def law(self, *values):
        rows = np.array([self.states[time][name] for time, name in values])
        return rows[:, 0] + rows[:, 1:] @ self._mean, rows[:, 1:] @ self._free @ rows[:, 1:].T

    def below(self, limit, time, name):
        mean, covariance = self.law((time, name))
        return norm.cdf(limit, mean.item(), np.sqrt(covariance.item()))


def drawn(rng, length, has_fixes):
    history = [("go", 0, None), ("see", 1), ("copy",), ("mix",)]
    while len(history) < length:
        name, number = rng.choice(["go", "go", "see", "see", "copy", "mix", "stir"]), rng.random()
        history.append(
            {"go": (name, number - 0.5, None), "see": (name, 3 * number)}.get(name, (name,))
        )
        if name == "go" and has_fixes and rng.random() < 0.3:
            history.append(("fix", round(rng.gauss(1, 1), 2)))
    return [*history, ("go", 0, None)]


@pytest.mark.parametrize("seed", range(12))
def test_every_kind_of_question_agrees(seed):
    rng, is_known = random.Random(seed), seed % 3 == 0
    history = drawn(rng, rng.choice([8, 30, 70]), has_fixes=seed % 2)
    model = sitcalc.loads(SOURCE.format(modes="[1::1]" if is_known else "[1::1, 1::2]"))
    modes = [Mode(m, history) for m in ([1] if is_known else [1, 2])]
    evidences = np.exp([mode.log_evidence for mode in modes])
    shares, time = evidences / evidences.sum(), rng.randrange(len(history))

    def below(limit, time, name):
        return pytest.approx(shares @ [mode.below(limit, time, name) for mode in modes], abs=1e-8)

    with only("Gaussian"):
        assert model.log_evidence(history) == pytest.approx(np.log(evidences.mean()), abs=1e-8)
        assert model.bel("m = 1", history) == pytest.approx(shares[0], abs=1e-8)
        assert model.bel(f"after({time}, y) < 0.3", history) == below(0.3, time, "y")
        assert model.trace("x < 1", history)[-1] == below(1, -1, "x")
        narrow, wide = (shares @ [mode.below(k, -1, "x") for mode in modes] for k in (1, 2))
        assert model.bel("x < 1", history, given="x < 2") == pytest.approx(narrow / wide, abs=1e-8)

        joint = model.posterior(["x", f"after({time}, x)", "z"], history)
        laws = [mode.law((-1, "x"), (time, "x"), (-1, "z")) for mode in modes]
        mean = shares @ [own for own, _ in laws]
        parts = [covariance + np.outer(own - mean, own - mean) for own, covariance in laws]
        assert joint.mean == pytest.approx(mean, abs=1e-8)
        assert joint.covariance == pytest.approx(np.tensordot(shares, parts, 1), abs=1e-8)

        tracker = model.track()
        for action in history:
            tracker.do(action).bel("x < 1")
        assert tracker.bel("w < 1") == below(1, -1, "w")
