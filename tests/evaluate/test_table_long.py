"""Long runs of generated chains, against a forward pass in rationals, batched or not."""

import math
import random
from collections import defaultdict
from fractions import Fraction

import pytest
from gmpy2 import log, mpq

import sitcalc
from sitcalc.evaluate.block import Settings
from sitcalc.evaluate.discrete import Discrete


class Chain:
    """A position, on a ring or a line, whose moves have a few outcomes of very different odds."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.size = chance.choice([3, 7, 40, 10**9])
        self.starts = range(chance.choice([1, 2, 3]))
        self.moves = [
            {step: 10 ** chance.choice([0, 0, 1, 40]) for step in chance.sample(range(4), count)}
            for count in (1, chance.choice([1, 2, 3]))
        ]
        self.doubt = chance.choice([0, Fraction(1, 4), Fraction(1, 10**30)]) * (self.size < 99)
        self.text = f"""
            fluent(x).  prior(x, discrete_uniform(0, {self.starts[-1]})).
            action(near(_)).  likelihood(near(Z), if(abs(x - Z) =< 1, 0.9, {self.doubt})).
        """
        for name, odds in zip("ab", self.moves, strict=True):
            options = ", ".join(f"{w}::(x + {step}) mod {self.size}" for step, w in odds.items())
            self.text += f"action({name}).  ssa(x, {name}, categorical([{options}])).\n"

    def history(self, length):
        x, actions = self.chance.choice(self.starts), []
        for _ in range(length):
            kind = self.chance.randrange(2)
            x = (x + self.chance.choice(list(self.moves[kind]))) % self.size
            actions += [("ab"[kind],), ("near", x)][: self.chance.choice([1, 2, 2])]
        return actions

    def weights(self, history):
        weights = dict.fromkeys(self.starts, mpq(1, len(self.starts)))
        for name, *seen in history:
            later = defaultdict(mpq)
            for x, weight in weights.items():
                if seen:
                    later[x] = weight * mpq(
                        Fraction(9, 10) if abs(x - seen[0]) <= 1 else self.doubt
                    )
                    continue
                odds = self.moves["ab".index(name)]
                for step, own in odds.items():
                    later[(x + step) % self.size] += weight * own / sum(odds.values())
            weights = {x: weight for x, weight in later.items() if weight}
        return weights


@pytest.mark.parametrize("seed", range(16))
def test_a_long_run_keeps_the_digits_of_each_state(seed):
    chain = Chain(seed)
    theory = sitcalc.loads(chain.text)
    for length in 120, 70:
        weights = chain.weights(history := chain.history(length))
        total, rarest = sum(weights.values()), min(weights, key=weights.get)
        question = theory.regressor.question(history, [f"x = {rarest}"])
        for batching in True, False:
            block = Discrete.of(question.run, Settings(batching=batching))
            value, error, _ = block.probability(*question.terms)
            expected = weights[rarest] / total
            assert abs(mpq(value) - expected) <= error + 1e-300
            assert math.isclose(value, expected, rel_tol=1e-9, abs_tol=1e-300)
            assert block.log_weight().value == pytest.approx(
                float(log(total)), rel=1e-11, abs=1e-11
            )


def test_a_trace_ignores_how_well_an_impossible_world_fits_a_reading():
    theory = sitcalc.loads("""
        fluent(x).  prior(x, categorical([1::0, 1::100, 1:: -100])).
        action(rule_out).  poss(rule_out, x \\= 0).
        action(see(_)).  reading(see(Z), Z, normal(x, 1)).
    """)
    trace = theory.trace("x = 100", ["rule_out", "see(0.01)", "see(-0.03)"])
    assert list(trace[2:]) == pytest.approx([1 / (1 + math.exp(-2)), 1 / (1 + math.exp(4))])
