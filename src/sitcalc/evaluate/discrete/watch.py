"""Follows a formula along a chain, for a trace."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import filterfalse

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.discrete.rounding import Rounding
from sitcalc.evaluate.discrete.scalars import exact_function
from sitcalc.evaluate.discrete.space import Link, Space, Support
from sitcalc.evaluate.discrete.tally import Tally
from sitcalc.terms import Term
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.values import Fault, holds


class Watch:
    """Keeps a formula's tallies along a whole run, in which no two positions share an index."""

    def __init__(self, formula: Term) -> None:
        self._formula = exact_function(formula)
        self._space: Space | None = None
        self._truths: dict[tuple[str, ...], dict[int, bool]] = {}
        self._kept: list[tuple[Floats, Floats, Integers, Floats]] = []

    def tally(self, space: Space, links: Sequence[Link]) -> Tally:
        if space is not self._space:
            self._space, self._truths = space, {}
        supports = [link.support for link in links]
        known = {support: self._truths_of(space, support) for support in set(supports)}
        return Tally(list(map(known.__getitem__, supports)))

    def keep(self, tally: Tally, indices: Integers, rounding: Rounding) -> None:
        """`indices` has that of each link's action."""
        self._kept.append((tally.logs, tally.bases, indices, np.full(len(indices), rounding.blur)))

    def results(self) -> tuple[Floats, Floats, Floats]:
        """After each position: a tally's logs and base, and the blur so far."""
        logs, bases, indices, blurs = map(np.concatenate, zip(*self._kept, strict=True))
        is_last = np.append(indices[1:] != indices[:-1], True)
        return logs[is_last], bases[is_last], blurs[is_last]

    def _truths_of(self, space: Space, support: Support) -> Floats:
        known, numbers = self._truths.setdefault(support.names, {}), support.numbers.tolist()
        try:
            for number in filterfalse(known.__contains__, numbers):
                world = dict(zip(support.names, space.known_rows[number], strict=True))
                known[number] = holds(self._formula(world))
        except Fault:
            raise Unsuited("the formula has no value in a row, which may have no weight") from None
        truths = np.fromiter(map(known.__getitem__, numbers), float, len(numbers))
        return np.array([1 - truths, truths])
