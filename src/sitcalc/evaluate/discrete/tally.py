"""The weight with and without a formula after every link of a chain, for a trace."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from sitcalc.evaluate.discrete.vectors import Vector
from sitcalc.evaluate.discrete.weights import LOGS
from sitcalc.terms.arrays import Floats

Apply = Callable[[Floats], Floats]


class Tally:
    """`truths` has, for each link, a line for false and one for true, with 1 at such rows.

    A line of `logs` has the log-weights of false and of true, less that link's entry in `bases`.
    """

    def __init__(self, truths: Sequence[Floats]) -> None:
        self._truths = truths
        self.logs: Floats = np.full((len(truths), 2), -np.inf)
        self.bases: Floats = np.zeros(len(truths))

    def add(self, start: int, vectors: Sequence[Vector]) -> None:
        """These are the vectors after the links from `start` on."""
        end = start + len(vectors)
        places = np.arange(0, 2 * len(vectors), 2).repeat([len(v.parts) for v in vectors])
        places += np.concatenate(self._truths[start:end], 1)[1] > 0
        whole = Vector(*map(np.concatenate, zip(*vectors, strict=True)))
        sums = whole.collected(places, 2 * len(vectors), LOGS)
        self.bases[start:end] = bases = sums.levels.reshape(-1, 2).max(1)
        self.logs[start:end] = sums.over(bases.repeat(2)).reshape(-1, 2)

    def add_plain(
        self, start: int, plain: Floats, applies: Sequence[Apply], level: float
    ) -> Floats:
        """Applies the links from `start` on to some weights, over exp(`level`) and the bases."""
        end = start + len(applies)
        pairs = zip(self._truths[start:end], applies, strict=True)
        sums = [truths.dot(plain := apply(plain)) for truths, apply in pairs]
        logs = Vector.of_plain(np.concatenate(sums)).over(-level).reshape(-1, 2)
        self.logs[start:end] = np.logaddexp(self.logs[start:end], logs)
        return plain
