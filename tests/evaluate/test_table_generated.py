"""Generated theories against a plain enumeration of their worlds, by each of the two methods."""

import math
import random
from collections import defaultdict
from fractions import Fraction
from functools import partial
from unittest.mock import patch

import pytest
from support import only

import sitcalc
from sitcalc.evaluate.discrete import exact_probability
from sitcalc.evaluate.discrete.forward import Forward
from sitcalc.evaluate.discrete.network import Network

METHODS = {
    "forward": lambda run, options: Forward(run, options, 10**5).after(run),
    "network": lambda run, options: Network.of(run, options.is_exact),
}


class Model:
    """A random theory. Each part is made as text, and as a function of a world and a number."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.names = [f"f{i}" for i in range(chance.randint(1, 5))]
        self.clauses = [f"fluent({name})." for name in self.names]
        self.priors = {}
        for place, name in enumerate(self.names):
            text, self.priors[name] = self.dist(self.names[:place])
            self.clauses.append(f"prior({name}, {text}).")
        self.actions = {f"a{i}": self.action(f"a{i}(Z)") for i in range(4)}

    def number(self, names, depth=2):
        chance = self.chance
        if depth == 0 or chance.random() < 0.2:
            if names and chance.random() < 0.85:
                name = chance.choice(names)
                return name, lambda world: world[name]
            value = chance.randint(0, 3)
            return str(value), lambda world: value
        (a, f), (b, g) = self.number(names, depth - 1), self.number(names, depth - 1)
        c, test = self.formula(names, depth - 1)
        return chance.choice(
            [
                (f"({a} + {b})", lambda w: f(w) + g(w)),
                (f"abs({a} - {b})", lambda w: abs(f(w) - g(w))),
                (f"({a} * {b})", lambda w: f(w) * g(w)),
                (f"max({a}, {b})", lambda w: max(f(w), g(w))),
                (f"if({c}, {a}, {b})", lambda w: f(w) if test(w) else g(w)),
                (f"if({b} = 0, 1, {a} // {b})", lambda w: f(w) // g(w) if g(w) else 1),
            ]
        )

    def formula(self, names, depth=1):
        (a, f), (b, g) = self.number(names, depth), self.number(names, depth)
        options = [(f"({a} =< {b})", lambda w: f(w) <= g(w))] * 2
        options.append((f"({a} \\= {b})", lambda w: f(w) != g(w)))
        if depth:
            (c, p), (d, q) = self.formula(names, depth - 1), self.formula(names, depth - 1)
            options.append((f"({c} or {d})", lambda w: p(w) or q(w)))
            options.append((f"({c} and not {d})", lambda w: p(w) and not q(w)))
        return self.chance.choice(options)

    def dist(self, names):
        (a, f), (b, g) = self.number(names, 1), self.number(names)
        c, test = self.formula(names)
        third = Fraction(1, 3)
        return self.chance.choice(
            [
                (f"{b} mod 3", lambda w: [(g(w) % 3, 1)]),
                ("discrete_uniform(0, 2)", lambda w: [(k, third) for k in range(3)]),
                (
                    f"categorical([1::{a} mod 3, 2::{b} mod 3])",
                    lambda w: [(f(w) % 3, third), (g(w) % 3, 2 * third)],
                ),
                (
                    f"if({c}, binomial(2, 1/3), 1)",
                    lambda w: (
                        [(k, Fraction(m, 9)) for k, m in enumerate([4, 4, 1])]
                        if test(w)
                        else [(1, 1)]
                    ),
                ),
            ]
        )

    def action(self, head):
        """Its weight function, which gives a weight and a count of densities, and its effects."""
        chance, names = self.chance, self.names
        self.clauses.append(f"action({head}).")
        (a, f), (c, test) = self.number(names), self.formula(names)
        half, tenth = Fraction(1, 2), Fraction(1, 10)
        clause, weight = chance.choice(
            [
                (f"poss({head}, {c} or Z > 0)", lambda w, z: (int(test(w) or z > 0), 0)),
                (
                    f"likelihood({head}, if(abs({a} - Z) =< 1.1, 0.9, 0.1))",
                    lambda w, z: (9 * tenth if abs(f(w) - z) <= 11 * tenth else tenth, 0),
                ),
                (
                    f"reading({head}, Z, uniform({a} - 2.1, {a} + 1.9))",
                    lambda w, z: (half / 2 * (-21 * tenth <= z - f(w) <= 19 * tenth), 1),
                ),
                (
                    f"reading({head}, Z, mixture([1::{a}, 1::uniform(-1, 9)]))",
                    lambda w, z: (half, 0) if f(w) == z else (half * tenth, 1),
                ),
                (f"likelihood({head}, 1 + {a} * Z)", lambda w, z: (1 + f(w) * z, 0)),
            ]
        )
        self.clauses.append(f"{clause}.")
        effects = {}
        for name in chance.sample(names, chance.randint(0, min(2, len(names)))):
            text, effects[name] = self.dist(names)
            self.clauses.append(f"ssa({name}, {head}, {text}).")
        return weight, effects

    def history(self, length):
        numbers = self.chance.choice([[0, 1, 2], [0, 0.9, 1, 1.1, 1.9, 2.1, 0.35]])
        choose = self.chance.choice
        return [(choose(list(self.actions)), choose(numbers)) for _ in range(length)]

    def worlds(self, history):
        """The weight of each final world; or the index of the action that leaves none."""
        worlds = {((), 0): Fraction(1)}
        for name, prior in self.priors.items():
            worlds = self.moved(worlds, lambda world: (1, 0), {name: prior})
        for index, (name, z) in enumerate(history):
            weight, effects = self.actions[name]
            worlds = self.moved(worlds, partial(weight, z=Fraction(str(z))), effects)
            if not worlds:
                return index
        fewest = min(count for _, count in worlds)
        return {world: mass for (world, count), mass in worlds.items() if count == fewest}

    @staticmethod
    def moved(worlds, weight, effects):
        least = {}
        for world, count in worlds:
            least[world] = min(count, least.get(world, count))
        result = defaultdict(Fraction)
        for items, count in least.items():
            before = dict(items)
            factor, densities = weight(before)
            futures = [(before, worlds[items, count] * factor)] if factor else []
            for name, dist in effects.items():
                futures = [(w | {name: v}, m * p) for w, m in futures for v, p in dist(before)]
            for world, mass in futures:
                result[tuple(world.items()), count + densities] += mass
        return result


@pytest.mark.parametrize("seed", range(24))
def test_both_methods_agree_with_enumeration(seed):
    model = Model(seed)
    theory = sitcalc.loads("\n".join(model.clauses))
    history = model.history(model.chance.choice([3, 8, 45]))
    formula, test = model.formula(model.names, 2)
    worlds = model.worlds(history)
    for method in METHODS.values():
        with only("Discrete"), patch("sitcalc.evaluate.discrete.block.joint_after", method):
            if isinstance(worlds, int):
                with pytest.raises(sitcalc.UndefinedBelief) as stop:
                    theory.bel(formula, history)
                assert stop.value.index == worlds
                continue
            total = sum(worlds.values())
            expected = sum(mass for world, mass in worlds.items() if test(dict(world))) / total
            for belief in theory.bel(formula, history), theory.trace(formula, history)[-1]:
                assert abs(Fraction(belief) - expected) <= belief.error < 1e-10
            assert theory.log_evidence(history) == pytest.approx(math.log(total), abs=1e-10)
            question = theory.regressor.question(history, [formula])
            assert exact_probability(question.run, *question.terms) == expected
