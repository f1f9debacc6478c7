"""One table of joint values, taken through a run in time order: a hidden Markov model.

A stretch of letters is passed twice. The first pass follows links to find which rows there are,
which after a while is a look-up for each letter. The second multiplies out their weights.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited, no_world
from sitcalc.evaluate.discrete.kernels import Offence
from sitcalc.evaluate.discrete.pooling import pooled
from sitcalc.evaluate.discrete.products import multiplied, weigh_readings
from sitcalc.evaluate.discrete.questions import Marginal, question
from sitcalc.evaluate.discrete.rounding import Rounding
from sitcalc.evaluate.discrete.space import MAX_EDGES, Extinct, Link, Space, Support
from sitcalc.evaluate.discrete.stages import Letter, only_letter, spell
from sitcalc.evaluate.discrete.vectors import Vector
from sitcalc.evaluate.discrete.watch import Watch
from sitcalc.evaluate.discrete.weights import Weights
from sitcalc.steps.step import Run
from sitcalc.terms import Term
from sitcalc.terms.arrays import Integers

_POSITIONS_AT_ONCE = 2**14
# A prior is often much wider than what the first readings leave of it.
_FIRST_STRETCH = 8
_FEW_ROWS = 64
# The most weights that the readings of a stretch may have.
_STRETCH_CELLS = 2**18


class Pace(NamedTuple):
    """How many letters to take at once, and whether the rows change so much as to need a pool."""

    stretch: int = _FIRST_STRETCH
    is_pooled: bool = False


class Chain(NamedTuple):
    """Each row of `support` has a weight in `vector`, which is not 0.

    Rows more than `margin` nats below the heaviest may be let go. `dropped` counts them.
    """

    space: Space
    support: Support
    vector: Vector
    max_rows: int
    margin: float = math.inf
    dropped: int = 0
    rounding: Rounding = Rounding()

    @staticmethod
    def of(
        run: Run,
        weights: Weights,
        max_rows: int,
        margin: float = math.inf,
        watch: Watch | None = None,
    ) -> Chain:
        shelf = run.steps[run.order[0]].compiled if len(run) else {}
        space = shelf.get((Space, weights)) or shelf.setdefault((Space, weights), Space(weights))
        empty = Chain(space, space.support_of((), [()]), Vector.one(weights), max_rows, margin)
        try:
            return empty.after(run, watch)
        finally:
            if space.is_full():
                shelf.pop((Space, weights), None)

    def after(self, run: Run, watch: Watch | None = None) -> Chain:
        if len(run) <= _POSITIONS_AT_ONCE:
            return self._through(run, Pace(), watch)[0] if len(run) else self
        chain, pace = self, Pace()
        for start in range(0, len(run), _POSITIONS_AT_ONCE):
            part = run.part(slice(start, start + _POSITIONS_AT_ONCE))
            chain, pace = chain._through(part, pace, watch)
        return chain

    def log_total(self) -> tuple[float, Rounding]:
        top = self.vector.top
        return float(self.space.weights.total(self.vector.over(top), 0).real) + top, self.rounding

    def joint(self, terms: Sequence[Term]) -> Marginal:
        run = question(tuple(terms), self.support.names)
        letter = only_letter(run, self.space.weights)
        link = self.support.links.get(letter) or self._follow([letter], run, 0)[0]
        vector = link.apply(self.vector)
        top = vector.top
        return Marginal(self.space.rows(link.support), vector.over(top), top, self.rounding)

    def _through(self, run: Run, pace: Pace, watch: Watch | None) -> tuple[Chain, Pace]:
        """With it comes the pace to go on at."""
        letters, positions, has_readings = spell(run, self.space.weights)
        # Without these, the links alone say which rows have weight, and need no array for each.
        is_plain = not has_readings and self.margin == math.inf
        chain, start = self, 0
        while start < len(letters):
            check_deadline()
            chain, coming = chain._with_room(), letters[start : start + pace.stretch]
            in_pool = chain._pooled(coming) if pace.is_pooled else None
            before, links = in_pool or (chain, chain._follow(coming, run, positions[start]))
            at = positions[start : start + len(links)]
            later = before._weighed(links, run, at, has_readings or bool(in_pool), watch)
            if later is not None:
                if len(letters) > _FIRST_STRETCH:
                    is_changing = bool(in_pool) or _keep_changing(links)
                    is_changing &= later.support is not chain.support
                    pace = later._next(pace, links[-1].width, is_plain, is_changing)
                chain, start = later, start + len(links)
            elif len(links) > 1:
                pace = Pace(len(links) // 2)
            else:
                # A reading offends or leaves no row. Its exact letter finds out which, and why.
                letters[start] = letters[start].stage.letter_at(run, int(at[0]))
        return chain, pace

    def _next(self, pace: Pace, width: int, is_plain: bool, is_changing: bool) -> Pace:
        """Rows that lose their weight go on spreading to the end of a stretch."""
        size = len(self.support.numbers)
        is_wasteful = width > 4 * size + 8
        if is_plain and size <= _FEW_ROWS:
            return Pace(_POSITIONS_AT_ONCE)
        stretch = pace.stretch // 2 if is_wasteful else 8 * pace.stretch
        stretch = min(stretch, _POSITIONS_AT_ONCE if is_plain else _STRETCH_CELLS // width)
        return Pace(
            min(max(stretch, _FIRST_STRETCH), _POSITIONS_AT_ONCE), is_changing and size > _FEW_ROWS
        )

    def _pooled(self, letters: list[Letter]) -> tuple[Chain, list[Link]] | None:
        """This chain over a pool of rows, and links for the first of the letters."""
        found = pooled(self.space, self.support, letters, self.max_rows)
        if found is None:
            return None
        pool, links = found
        places = pool.numbers.searchsorted(self.support.numbers)
        vector = self.vector.spread(places, len(pool.numbers), self.space.weights)
        return self._replace(support=pool, vector=vector), links

    def _follow(self, letters: list[Letter], run: Run, position: int) -> list[Link]:
        """The links of the letters, until the rows have doubled. The first is at `position`.

        Later supports may hold rows that readings have removed, so only the first letter can stop
        the run. Where a later one seems to, the stretch ends before it.
        """
        links: list[Link] = []
        support, edges, most = self.support, 0, 2 * len(self.support.numbers) + _FEW_ROWS
        try:
            for letter in letters:
                try:
                    link = support.links[letter]
                except KeyError:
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
        self, links: list[Link], run: Run, positions: Integers, may_die: bool, watch: Watch | None
    ) -> Chain | None:
        """None if some reading on the way may offend, or if no row is left."""
        space, support, weights = self.space, links[-1].support, self.space.weights
        readings = weigh_readings(links, run, positions, weights) if may_die else []
        if readings is None:
            return None
        tally = watch.tally(space, links) if watch else None
        vector = multiplied(self.vector, links, readings, weights, tally)
        is_kept, dropped = weights.alive(vector.parts) if may_die else None, self.dropped
        if self.margin < math.inf and len(vector.parts) > _FEW_ROWS:
            logs = vector.over(vector.top)
            is_kept = logs > logs.max() - self.margin
            dropped += int(weights.alive(logs).sum() - is_kept.sum())
        if is_kept is not None and not is_kept.all():
            if not is_kept.any():
                return None
            support = space.support(support.names, support.numbers[is_kept])
            vector = vector.at(is_kept)
        rounding = self.rounding
        for lines in readings:
            rounding = rounding.blurred(lines.blur)
        if watch and tally:
            watch.keep(tally, run.index[positions], rounding)
        return Chain(space, support, vector, self.max_rows, self.margin, dropped, rounding)

    def _with_room(self) -> Chain:
        if not self.space.is_full(len(self.support.numbers)):
            return self
        space = Space(self.space.weights)
        support = space.support_of(self.support.names, self.space.rows(self.support))
        return self._replace(space=space, support=support)


def _keep_changing(links: list[Link]) -> bool:
    """Whether the latest of them mostly lead to different rows."""
    latest = links[-4 * _FIRST_STRETCH :]
    return _FIRST_STRETCH <= len(latest) < 4 * len({link.support for link in latest})
