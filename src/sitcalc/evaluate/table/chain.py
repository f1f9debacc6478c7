"""One table of joint values, taken through a run in time order: a hidden Markov model.

A stretch of letters is passed twice. The first pass follows links to find which rows there are,
which after a while is a look-up for each letter. The second multiplies out their weights.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sitcalc.evaluate.arrays import Integers
from sitcalc.evaluate.block import Unsuited, no_world
from sitcalc.evaluate.steps import Run
from sitcalc.evaluate.table.kernels import Offence, Row
from sitcalc.evaluate.table.products import multiplied, weigh_readings
from sitcalc.evaluate.table.questions import question
from sitcalc.evaluate.table.space import MAX_EDGES, Extinct, Link, Space, Support
from sitcalc.evaluate.table.stages import Letter, spell
from sitcalc.evaluate.table.weights import Array, Weights
from sitcalc.limits import check_deadline
from sitcalc.terms import Term

_POSITIONS_AT_ONCE = 2**14
# A prior is often much wider than what the first readings leave of it.
_FIRST_STRETCH = 8
_FEW_ROWS = 64
# The most weights that the readings of a stretch may have.
_STRETCH_CELLS = 2**18


@dataclass(frozen=True, slots=True)
class Chain:
    """Each row of `support` has a weight in `vector`, which is not 0, times exp(`scale`).

    Rows more than `margin` nats below the heaviest may be let go. `dropped` counts them.
    """

    space: Space
    support: Support
    vector: Array
    scale: float
    max_rows: int
    margin: float = math.inf
    dropped: int = 0

    @staticmethod
    def of(run: Run, weights: Weights, max_rows: int, margin: float = math.inf) -> Chain:
        shelf = run.steps[run.order[0]].compiled if len(run) else {}
        space = shelf.get((Space, weights))
        if space is None or space.is_full:
            space = shelf[Space, weights] = Space(weights)
        vector: Array = np.full(1, weights.one, weights.dtype)
        return Chain(space, space.support_of((), [()]), vector, 0.0, max_rows, margin).after(run)

    def after(self, run: Run) -> Chain:
        if len(run) <= _POSITIONS_AT_ONCE:
            return self._through(run, _FIRST_STRETCH)[0] if len(run) else self
        chain, stretch = self, _FIRST_STRETCH
        for start in range(0, len(run), _POSITIONS_AT_ONCE):
            part = run.part(slice(start, start + _POSITIONS_AT_ONCE))
            chain, stretch = chain._through(part, stretch)
        return chain

    def log_total(self) -> float:
        return float(self.space.weights.total(self.vector, 0).real) + self.scale

    def joint(self, terms: Sequence[Term]) -> tuple[list[Row], Array]:
        """The joint values of the terms, and weights in proportion to their probabilities."""
        exact = self if self.margin == math.inf else replace(self, margin=math.inf)
        asked = exact.after(question(tuple(terms), self.support.names))
        return asked.space.rows(asked.support), asked.vector

    def _through(self, run: Run, stretch: int) -> tuple[Chain, int]:
        """`stretch` is how many letters to take at once. The one to go on with is returned."""
        letters, positions, has_readings = spell(run, self.space.weights)
        is_exact = not has_readings and self.margin == math.inf
        chain, start = self, 0
        while start < len(letters):
            check_deadline()
            chain = chain._with_room()
            most = math.inf if is_exact else 2 * len(chain.vector) + _FEW_ROWS
            links = chain._follow(letters[start : start + stretch], most, run, positions[start])
            at = positions[start : start + len(links)]
            later = chain._weighed(links, run, at, has_readings)
            if later is not None:
                chain, start = later, start + len(links)
                stretch = _POSITIONS_AT_ONCE if is_exact else later._next(stretch, links[-1].width)
            elif len(links) > 1:
                stretch = len(links) // 2
            else:
                # A reading offends or leaves no row. Its exact letter finds out which, and why.
                letters[start] = letters[start].stage.letter_at(run, int(at[0]))
        return chain, stretch

    def _next(self, stretch: int, width: int) -> int:
        """Rows that lose their weight go on spreading to the end of a stretch, here to `width`."""
        is_wasteful = width > 4 * len(self.vector) + 8
        stretch = min(stretch // 2 if is_wasteful else 8 * stretch, _STRETCH_CELLS // width)
        return min(max(stretch, _FIRST_STRETCH), _POSITIONS_AT_ONCE)

    def _follow(self, letters: list[Letter], most: float, run: Run, position: int) -> list[Link]:
        """The links of the letters, until there are over `most` rows. The first is at `position`.

        Later supports may hold rows that readings have removed, so only the first letter can stop
        the run. Where a later one seems to, the stretch ends before it.
        """
        links: list[Link] = []
        support, edges = self.support, 0
        try:
            for letter in letters:
                link = support.links.get(letter)
                if link is None:
                    if edges > MAX_EDGES:
                        break
                    check_deadline()
                    link = self.space.link(support, letter, self.max_rows)
                    edges += len(link.factors) + 64
                links.append(link)
                support = link.support
                if link.width > most:
                    break
        except Offence as offence:
            if not links:
                raise offence.at(run, position) from None
        except Extinct as extinct:
            if not links:
                raise no_world(run, position, extinct.operation) from None
        except Unsuited:
            if not links:
                raise
        return links

    def _weighed(
        self, links: list[Link], run: Run, positions: Integers, has_readings: bool
    ) -> Chain | None:
        """None if some reading on the way may offend, or if no row is left."""
        space, support, weights = self.space, links[-1].support, self.space.weights
        readings = weigh_readings(links, run, positions, weights) if has_readings else []
        if any(np.isnan(lines.weights).any() for lines in readings):
            return None
        vector, scale = multiplied(self.vector, links, readings, weights)
        is_kept, dropped = weights.alive(vector) if readings else None, self.dropped
        if self.margin < math.inf and len(vector) > _FEW_ROWS:
            is_kept = vector > vector.max() - self.margin
            dropped += int(weights.alive(vector).sum() - is_kept.sum())
        if is_kept is not None and not is_kept.all():
            if not is_kept.any():
                return None
            support = space.support(support.names, support.numbers[is_kept])
            vector = vector[is_kept]
        scale += self.scale
        return Chain(space, support, vector, scale, self.max_rows, self.margin, dropped)

    def _with_room(self) -> Chain:
        if not self.space.is_full:
            return self
        space = Space(self.space.weights)
        support = space.support_of(self.support.names, self.space.rows(self.support))
        return replace(self, space=space, support=support)
