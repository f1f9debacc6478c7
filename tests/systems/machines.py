"""Random transition systems, and their behaviour by brute force in fractions."""

import random
from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np

import sitcalc

EXAMPLES = Path(__file__).parents[2] / "examples" / "systems"


def example(name):
    return sitcalc.read_system(EXAMPLES / name)


class Model:
    """A system, and beside it the matrix of each step, made from the paper's definitions."""

    def __init__(self, system, matrices):
        self.system, self.matrices = system, matrices
        self.size = len(system.states)

    def vector(self, experiment):
        vector = np.full(self.size, Fraction(1))
        for pair in reversed(experiment):
            vector = self.matrices[pair] @ vector
        return tuple(vector)

    def layers(self, longest):
        """The distinct vectors of the experiments of 1, 2, ... steps."""
        layer = {self.vector([])}
        for _ in range(longest):
            layer = {tuple(m @ np.array(v)) for m in self.matrices.values() for v in layer}
            yield layer

    def basis(self):
        """Vectors that span all experiments, each with the length of its experiment."""
        echelon, found = [], [(0, np.array(self.vector([])))]
        for length, vector in found:
            for matrix in self.matrices.values():
                rest = candidate = matrix @ vector
                for pivot, row in echelon:
                    rest = rest - rest[pivot] * row
                if rest.any():
                    pivot = np.flatnonzero(rest)[0]
                    echelon.append((pivot, rest / rest[pivot]))
                    found.append((length + 1, candidate))
        return found[1:]

    def experiments(self, count, longest=5):
        rng, pairs = random.Random(count), list(self.matrices)
        return [rng.choices(pairs, k=rng.randint(1, longest)) for _ in range(count)]


def _distribution(rng, size):
    """Few and simple probabilities, so that states often turn out alike."""
    parts = rng.choice([1, 2, 2, 3])
    picks = rng.choices(range(size), k=parts)
    return [Fraction(picks.count(at), parts) for at in range(size)]


def _matrices(rng, count, rows, columns):
    return np.array([[_distribution(rng, columns) for _ in range(rows)] for _ in range(count)])


def _observed_in_states(moves, shows):
    stay = np.identity(len(shows), int) * Fraction(1)
    sights = [(None, 1), *enumerate(shows.T)]
    return {(a, o): m * g for (a, m), (o, g) in product([(None, stay), *enumerate(moves)], sights)}


def _observed_on_moves(moves, shows):
    """`shows` is by action, observation, state left and state entered."""
    matrices = {(a, o): m * g for a, m in enumerate(moves) for o, g in enumerate(shows[a])}
    return matrices | {(a, None): m for a, m in enumerate(moves)}


def _certain(successor):
    return np.identity(len(successor), int)[np.array(successor).T] * Fraction(1)


def random_model(kind, seed):
    rng = random.Random(f"{kind} {seed}")
    size, actions = rng.randint(1, 6), rng.randint(1, 2)
    successor = [[rng.randrange(size) for _ in range(actions)] for _ in range(size)]
    if kind == "automaton":
        lights = np.array([[rng.random() < 0.3 for _ in range(2)] for _ in range(size)])
        system = sitcalc.Automaton(
            {state: dict(enumerate(row)) for state, row in enumerate(successor)},
            {state: set(np.flatnonzero(row).tolist()) for state, row in enumerate(lights)},
            start=0,
            observation_names=[0, 1],
        )
        return Model(system, _observed_in_states(_certain(successor), lights.astype(int)))
    if kind == "mealy":
        out = np.array([[int(rng.random() < 0.25) for _ in range(actions)] for _ in range(size)])
        moves = {
            s: {a: (to, int(out[s, a])) for a, to in enumerate(row)}
            for s, row in enumerate(successor)
        }
        shows = [[(out[:, [a]] == o).astype(int) for o in (0, 1)] for a in range(actions)]
        system = sitcalc.Mealy(moves, start=0, observation_names=[0, 1])
        return Model(system, _observed_on_moves(_certain(successor), shows))
    moves = _certain(successor) if kind == "daso" else _matrices(rng, actions, size, size)
    if kind == "pomdp":
        shows = _matrices(rng, actions, size, 2)
        system = sitcalc.POMDP(moves.astype(float), shows.astype(float))
        return Model(system, _observed_on_moves(moves, shows.transpose(0, 2, 1)))
    shows = _matrices(rng, 1, 3, 3)[0, rng.choices(range(3), [5, 2, 1], k=size), :2]
    system = sitcalc.POPA(moves.astype(float), shows.astype(float))
    return Model(system, _observed_in_states(moves, shows))


KINDS = ["automaton", "mealy", "daso", "popa", "pomdp"]


def models(kind, count=12):
    return [random_model(kind, seed) for seed in range(count)]
