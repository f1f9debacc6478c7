"""One support for a whole stretch, where the rows keep changing but the letters recur.

A random walk has new rows after every step, so it would never use a link twice. Over the pool of
all the rows that a stretch can reach, each letter has one link, and only new rows cost any work.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.discrete.kernels import Offence
from sitcalc.evaluate.discrete.products import REUSE
from sitcalc.evaluate.discrete.space import Link, Space, Support
from sitcalc.evaluate.discrete.stages import Letter, Names

# How many times as many rows as it starts with a pool may come to.
_GROWTH = 4

Turn = tuple[Letter, Names]


def pooled(
    space: Space, support: Support, letters: Sequence[Letter], limit: int
) -> tuple[Support, list[Link]] | None:
    """A support that takes in the given one, and links from it for the first of the letters.

    None if too few links would be used again. Rows that have no weight may be in every support.
    """
    pools: dict[Names, dict[int, None]] = defaultdict(dict)
    pools[support.names] = dict.fromkeys(support.numbers.tolist())
    most = min(_GROWTH * len(support.numbers), limit)
    turns, done = _filled(pools, support.names, space, letters, most)
    if len(turns) <= 4 * REUSE * len(done):
        return None
    supports = {names: space.support(names, np.sort(list(pool))) for names, pool in pools.items()}
    links: dict[Turn, Link] = {}
    for (letter, names), (count, after) in done.items():
        rows = list(islice(pools[names], count))
        links[letter, names] = space.link_within(supports[names], rows, letter, supports[after])
    return supports[support.names], list(map(links.__getitem__, turns))


def _filled(
    pools: dict[Names, dict[int, None]],
    names: Names,
    space: Space,
    letters: Sequence[Letter],
    most: int,
) -> tuple[list[Turn], dict[Turn, tuple[int, Names]]]:
    """The turns taken, and for each how many rows of its pool it met, and the names after it."""
    turns: list[Turn] = []
    done: dict[Turn, tuple[int, Names]] = {}
    for letter in letters:
        pool, turn = pools[names], (letter, names)
        count, after = done.get(turn, (0, names))
        size = len(pool)
        if count < size and letter.values is not None:
            new = list(islice(reversed(pool), size - count))
            try:
                after, reached = space.reached(letter, names, new, most)
            except (Offence, Unsuited):
                break
            if not count and not reached:
                break
            pools[after].update(dict.fromkeys(reached))
        done[turn], names = (size, after), after
        turns.append(turn)
        if len(pools[names]) > most or len(done) > 8 + len(turns) // REUSE:
            break
    return turns, done
