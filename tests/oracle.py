"""Random theories, each with its meaning in plain Python, and a forward simulation of them.

Nothing here comes from the product. An expression is its text and a function of a world, and belief
is the paper's definition: carry every world through every action, and add up the weights.
"""

import math
import random
from collections import defaultdict
from fractions import Fraction
from itertools import count, product
from typing import Any, NamedTuple

from numpy.polynomial.legendre import leggauss

COLOURS = ["red", "green", "blue"]


class Expression(NamedTuple):
    text: str
    value: Any


class Distribution(NamedTuple):
    """`outcomes(world)` lists (value, probability) pairs."""

    text: str
    outcomes: Any


class Action(NamedTuple):
    """`act(Z, Y)`: Z is a given number, and Y is noise or a reading if there is a `hidden` one."""

    name: str
    possible: Any
    likelihood: Any
    hidden: Any
    effects: dict


def decimal(number):
    return f"({float(number)})" if number < 0 else str(float(number))


def constant(number):
    return Expression(decimal(number), lambda world: number)


def variable(name):
    return Expression(name, lambda world: world[name])


def combined(template, function, *parts):
    text = template.format(*(part.text for part in parts))
    return Expression(text, lambda world: function(*(part.value(world) for part in parts)))


def point(expression):
    return Distribution(expression.text, lambda world: [(expression.value(world), 1)])


def rounded(x):
    return math.floor(abs(x) + Fraction(1, 2)) * (1 if x >= 0 else -1)


class Theory:
    """Numbers `a` and `b`, a truth value `on` and a `colour`. If `is_real`, `a` starts uniform.

    In a real theory every slope is 0, 1 or -1 and every constant a multiple of 1/2, so all breaks
    lie on a grid of quarters, and a Gauss rule on each cell of that grid is as good as exact.
    """

    def __init__(self, seed, *, is_real=False, is_noisy=False, has_evidence=True):
        self.random, self._serial = random.Random(seed), count()
        self.is_real, self.is_noisy, self.has_evidence = is_real, is_noisy, has_evidence
        self.clauses = ["fluent(a).", "fluent(b).", "fluent(on).", "fluent(colour)."]
        self.clauses += [f"define(worth({colour}), {i})." for i, colour in enumerate(COLOURS)]
        self.clauses += ["warm(red).", "small(0).", "small(1).", "small(2)."]
        self.worlds = self._start()
        self.actions = [self._action(f"act{i}") for i in range(3)]

    @property
    def text(self):
        return "\n".join(self.clauses)

    def number(self, names, depth=2):
        pick = self.random.choice
        if depth == 0 or self.random.random() < 0.2:
            return variable(pick(names)) if self.random.random() < 0.75 else self._constant()
        x, y = self.number(names, depth - 1), self.number(names, depth - 1)
        plain = self.number([n for n in names if n not in self._real] or ["0"], 0)
        options = [
            ("({} + {})", lambda x, k: x + k, x, plain),
            ("({} - {})", lambda k, x: k - x, plain, x),
            ("max({}, {})", max, x, plain if self.is_real else y),
            ("min({}, {})", min, x, plain if self.is_real else y),
            ("abs({})", abs, x),
            ("if({}, {}, {})", lambda c, x, y: x if c else y, self.formula(names, 0), x, y),
            ("floor({})", math.floor, x),
            ("round({})", rounded, x),
            ("({} mod 3)", lambda x: x % 3, x),
            ("({} + worth({}))", lambda x, c: x + COLOURS.index(c), x, variable("colour")),
        ]
        if not self.is_real:
            options += [
                ("({} * {} // 2)", lambda x, y: x * y // 2, x, y),
                ("({} - {} / 10)", lambda x, y: x - Fraction(y) / 10, x, y),
                ("sum(I, small, max(I, {}))", lambda x: sum(max(i, x) for i in range(3)), plain),
            ]
        return combined(*pick(options))

    def formula(self, names, depth=2):
        pick = self.random.choice
        if depth and self.random.random() < 0.6:
            p, q = self.formula(names, depth - 1), self.formula(names, depth - 1)
            return combined(
                *pick(
                    [
                        ("({} and {})", lambda p, q: p and q, p, q),
                        ("({} or {})", lambda p, q: p or q, p, q),
                        ("({} implies {})", lambda p, q: not p or q, p, q),
                        ("(not {})", lambda p: not p, p),
                    ]
                )
            )
        x, k, bound = self.number(names, depth), self._constant(), f"E{next(self._serial)}"
        options = [
            ("({} =< {})", lambda x, k: x <= k, x, k),
            ("({} > {})", lambda x, k: x > k, x, k),
            ("({} = {})", lambda x, k: x == k, x, k),
            ("({} \\= {})", lambda x, k: x != k, x, k),
            ("(0 < {} <= {})", lambda x, k: 0 < x <= k, x, k),
            ("({} in [0, 1.5, 2])", lambda x: x in (0, 1.5, 2), x),
            (f"exists({bound}, small, {{}} = {bound})", lambda x: x in (0, 1, 2), x),
            ("{}", bool, variable("on")),
            ("warm({})", lambda colour: colour == "red", variable("colour")),
            ("({} = blue)", lambda colour: colour == "blue", variable("colour")),
        ]
        return combined(*pick(options))

    def question(self):
        return self.formula(["a", "b"])

    def history(self, length):
        """Each action as (text, action, number, outcome), where None is an outcome not seen."""
        steps = []
        for _ in range(length):
            action, z = self.random.choice(self.actions), self._constant().value({})
            y = self.random.choice([None, None, 0, 1]) if action.hidden else None
            outcome = f", {'_' if y is None else y}" if action.hidden else ""
            steps.append((f"{action.name}({float(z)}{outcome})", action, z, y))
        return steps

    def run(self, steps):
        """The weights of the worlds before the steps and after each; each keeps its first `a`."""
        stages = [self.worlds]
        for _, action, z, y in steps:
            later = defaultdict(int)
            for world, weight in stages[-1].items():
                for successor, chance in self._successors(dict(world), action, z, y):
                    if chance:
                        later[tuple(successor.items())] += weight * chance
            stages.append(dict(later))
        return stages

    @property
    def _real(self):
        return ["a"] if self.is_real else []

    def _constant(self):
        unit = Fraction(1, 2) if self.is_real else self.random.choice([1, 1, Fraction(1, 10)])
        return constant(self.random.randint(-2, 5) * unit)

    def _start(self):
        self.clauses += [
            "prior(on, bernoulli(0.3)).",
            "prior(colour, if(on, red, categorical([1::red, 2::green, 1::blue]))).",
            "prior(b, discrete_uniform(0, if(on, 1, 2))).",
            "prior(a, uniform(-1, 3))." if self.is_real else "prior(a, binomial(3, 0.5)).",
        ]
        if self.is_real:
            rule = [(Fraction(x), Fraction(w)) for x, w in zip(*leggauss(5), strict=True)]
            firsts = [((c + (x + 1) / 2) / 4, w / 32) for c in range(-4, 12) for x, w in rule]
        else:
            firsts = [(a, Fraction(math.comb(3, a), 8)) for a in range(4)]
        weight = constant(1)
        if self.has_evidence and self.random.random() < 0.3:
            weight = combined("if({}, 3, 1)", lambda p: 3 if p else 1, self.formula(["a", "b"], 1))
            self.clauses.append(f"weight({weight.text}).")
        rest = [(True, "red", b, Fraction(3, 20)) for b in range(2)]
        shares = zip(COLOURS, (1, 2, 1), strict=True)
        rest += [(False, c, b, Fraction(7 * s, 120)) for c, s in shares for b in range(3)]
        worlds = {}
        for (a, p), (on, colour, b, q) in product(firsts, rest):
            world = {"0": 0, "first": a, "a": a, "b": b, "on": on, "colour": colour}
            worlds[tuple(world.items())] = p * q * weight.value(world)
        return worlds

    def _action(self, name):
        chance = self.random.random
        hidden = self._outcome() if self.is_noisy and chance() < 0.7 else None
        head, names = (
            (f"{name}(Z, Y)", ["a", "b", "Z", "Y"]) if hidden else (f"{name}(Z)", ["a", "b", "Z"])
        )
        said = [f"action({head})"]
        if hidden:
            said.append(f"{self.random.choice(['noise', 'reading'])}({head}, Y, {hidden.text})")
        possible = likelihood = constant(1)
        if self.has_evidence and chance() < 0.3:
            possible = combined(
                "({} or {})", lambda p, q: p or q, *(self.formula(names, 1) for _ in "pq")
            )
            said.append(f"poss({head}, {possible.text})")
        if self.has_evidence and chance() < 0.5:
            likelihood = self._likelihood(names)
            said.append(f"likelihood({head}, {likelihood.text})")
        effects = {f: self._effect(f, names) for f in ("a", "b", "on", "colour") if chance() < 0.5}
        said += [f"ssa({fluent}, {head}, {effect.text})" for fluent, effect in effects.items()]
        self.clauses += [f"{clause}." for clause in said]
        return Action(name, possible.value, likelihood.value, hidden, effects)

    def _outcome(self):
        p = self.formula(["a", "b", "Z"], 0)
        text = f"if({p.text}, categorical([3::0, 1::1]), discrete_uniform(-1, 1))"
        sure, even = (
            [(0, Fraction(3, 4)), (1, Fraction(1, 4))],
            [(y, Fraction(1, 3)) for y in (-1, 0, 1)],
        )
        return Distribution(text, lambda world: sure if p.value(world) else even)

    def _likelihood(self, names):
        if self.is_real and self.random.random() < 0.5:

            def bell(x, z):
                return Fraction(math.exp(-((x - z) ** 2) / 8) / math.sqrt(8 * math.pi))

            return combined("pdf(normal({}, 2), {})", bell, variable("a"), variable("Z"))
        low = self.random.choice([0, Fraction(1, 5), Fraction(1, 5)])
        return combined(
            "if({}, 0.9, {})",
            lambda p, low: Fraction(9, 10) if p else low,
            self.formula(names, 1),
            constant(low),
        )

    def _effect(self, fluent, names):
        def expression():
            if fluent == "on":
                return self.formula(names, 1)
            if fluent == "colour":
                return combined(
                    "if({}, green, {})",
                    lambda p, c: "green" if p else c,
                    self.formula(names, 0),
                    variable("colour"),
                )
            return self.number([n for n in names if fluent == "a" or n not in self._real])

        if not (self.is_noisy and self.random.random() < 0.25):
            return point(expression())
        x, y = expression(), expression()
        return Distribution(
            f"categorical([1::({x.text}), 4::({y.text})])",
            lambda world: [(x.value(world), Fraction(1, 5)), (y.value(world), Fraction(4, 5))],
        )

    @staticmethod
    def _successors(world, action, z, seen):
        outcomes = action.hidden.outcomes({**world, "Z": z}) if action.hidden else [(None, 1)]
        for y, chance in outcomes:
            now = {**world, "Z": z, "Y": y}
            if seen in (None, y) and action.possible(now):
                for draws in product(*(effect.outcomes(now) for effect in action.effects.values())):
                    changes = {
                        f: value for f, (value, _) in zip(action.effects, draws, strict=True)
                    }
                    weight = chance * action.likelihood(now) * math.prod(p for _, p in draws)
                    yield world | changes, weight


def expectation(worlds, function):
    return sum(w * function(dict(world)) for world, w in worlds.items()) / sum(worlds.values())
