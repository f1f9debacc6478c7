"""Breadth-first search for the states of a dual, within limits."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.systems.experiments import Pair, Test
from sitcalc.systems.storage.arrays import Array, Ints

MOST_STATES = 100_000
MOST_CELLS = 20_000_000
MOST_CANDIDATES = 5_000_000
BATCH_CELLS = 2_000_000
CUT = -1


class DualTooLarge(LimitExceeded):
    """The search passed a limit."""


@dataclass(frozen=True)
class Space:
    """Vectors, one in each row, that each of `letters` letters takes to another vector.

    `keys(vectors)` names the class of every result: the first vector's by letter, then the next's.
    `apply(vectors, letters)` forms the results, with one letter for each vector.
    """

    letters: int
    keys: Callable[[Array], Sequence[Hashable]]
    apply: Callable[[Array, Ints], Array]
    longest: int = MOST_STATES


@dataclass(frozen=True)
class Found:
    """A vector for each class. The first are seeds; a later one is `letter` applied to `parent`."""

    vectors: Array
    seeds: Ints
    origins: list[tuple[int, int]]
    successor: Ints

    @property
    def complete(self) -> bool:
        return not (self.successor == CUT).any()

    def tests(self, seeds: Sequence[Pair], letters: Sequence[Pair]) -> list[Test]:
        """The test that first reached each class, where a letter goes in front."""
        tests = [Test([seeds[seed]]) for seed in self.seeds.tolist()]
        for parent, letter in self.origins:
            rest, pair = tests[parent], letters[letter]
            looks_at_once = rest[0][0] is None
            tests.append(Test([(pair[0], rest[0][1])] if looks_at_once else (pair, *rest)))
        return tests


def check_size(states: int, width: int, depth: int | None, steps: int = 0) -> None:
    if states > MOST_STATES or states * width + steps > MOST_CELLS:
        raise too_large(min(MOST_STATES, states - 1), depth)


def too_large(states: int, depth: int | None) -> DualTooLarge:
    advice = "Give a `depth` to build a part of it." if depth is None else "Give a smaller `depth`."
    return DualTooLarge(
        f"the dual is infinite or too large: the search stopped at {states:,} states. {advice}"
    )


def search(
    space: Space, seeds: Array, seed_keys: Sequence[Hashable], depth: int | None, level: int = 0
) -> Found:
    """Every class that letters make of the seeds, which count as `level` letters deep."""
    known: dict[Hashable, int] = {}
    firsts = _first_sightings(np.array([known.setdefault(k, len(known)) for k in seed_keys]), 0)
    layers, width = [seeds[firsts]], seeds.shape[1]
    origins: list[tuple[int, int]] = []
    successor: list[Ints] = []
    batch = max(1, BATCH_CELLS // max(1, space.letters * max(width, 32)))
    done = steps = 0
    while len(frontier := layers[-1]):
        layer = [frontier[:0]]
        for at in range(0, len(frontier), batch):
            check_deadline()
            vectors, count = frontier[at : at + batch], len(known)
            if level == depth:
                reached = [known.get(key, CUT) for key in space.keys(vectors)]
            else:
                reached = [known.setdefault(key, len(known)) for key in space.keys(vectors)]
            successor.append(np.array(reached, np.intp))
            parent, letter = np.divmod(_first_sightings(successor[-1], count), space.letters)
            steps += len(parent) * level
            check_size(len(known), width, depth, steps)
            if depth is None and (level > space.longest or done * space.letters > MOST_CANDIDATES):
                raise too_large(len(known), depth)
            layer.append(space.apply(vectors[parent], letter))
            origins += zip((parent + done).tolist(), letter.tolist(), strict=True)
            done += len(vectors)
        layers.append(np.concatenate(layer))
        level += 1
    moves = np.concatenate(successor).reshape(done, space.letters)
    return Found(np.concatenate(layers), firsts, origins, moves)


def _first_sightings(reached: Ints, count: int) -> Ints:
    """Where each number from `count` up first occurs; new numbers are given out in order."""
    highest = np.maximum.accumulate(np.concatenate([[count - 1], reached]))
    return np.flatnonzero(np.diff(highest))
