"""A stretch of a run in which a row does not split, if each guard keeps its first answer."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Set
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.gaussian.batches import Chain
from sitcalc.evaluate.gaussian.choices import Test
from sitcalc.evaluate.gaussian.moves import Guard, Layout, Move, Rows, World
from sitcalc.evaluate.gaussian.plans import plan_for
from sitcalc.evaluate.gaussian.state import Row
from sitcalc.evaluate.gaussian.support import Flat
from sitcalc.steps.step import Run
from sitcalc.terms import value_of
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.values import Fault

# This bounds the memory that a stretch takes.
_MOST_NUMBERS = 1 << 22


class _NoGuess(Exception):
    pass


class Stretch:
    """The moves from `start` to `end`, and the `layout` and the exact `values` after them.

    A move was chosen on the guess that its `guards` have their `signs`. If some names are
    `watched`, the stretch ends before their exact values or the layout change.
    """

    def __init__(
        self, run: Run, order: list[int], positions: range, row: Row, watched: Set[str] | None
    ) -> None:
        self.run, self.start, self._row, self._watched = run, positions.start, row, watched
        self.layout, self.values = row.layout, row.values
        self.moves: dict[Move, int] = {}
        self.guards: dict[Move, list[Guard]] = {}
        self.signs: dict[Guard, int] = {}
        self._worlds, self._since = [row.values], [0]
        self.codes = np.array(self._walk(order, positions.stop), np.intp)
        self.end = self.start + len(self.codes)

    @property
    def is_watched(self) -> bool:
        return self._watched is not None

    @property
    def densities(self) -> int:
        counts = np.bincount(self.codes).tolist()
        return sum(move.densities * count for move, count in zip(self.moves, counts, strict=True))

    def _walk(self, order: list[int], end: int) -> list[int]:
        """While the exact values and the layout stay, most steps are done as they were before."""
        codes: list[int] = []
        same: dict[int, int] = {}
        streak = 4
        while (position := self.start + len(codes)) < end:
            kind = order[position]
            if kind in same:
                # Looking ahead only a few times as far as last time keeps a failed look cheap.
                ahead = list(map(same.get, order[position : min(end, position + streak)]))
                count = ahead.index(None) if None in ahead else len(ahead)
                codes += cast("list[int]", ahead[:count])
                streak = 4 * count
                continue
            check_deadline()
            move, guards, is_repeatable = self._move(kind, position)
            if move is None:
                break
            values = move.values_after(self.values, self.run, position)
            if self._disturbs(move.layout, values):
                break
            if guards:
                self.guards[move] = guards
            end = min(end, self.start + 1 + _MOST_NUMBERS // self._numbers_each(move))
            codes.append(self.moves.setdefault(move, len(self.moves)))
            if values is not self.values or move.layout != self.layout:
                self.values, self.layout, same = values, move.layout, {}
                self._worlds.append(values)
                self._since.append(len(codes))
            elif is_repeatable:
                same[kind] = codes[-1]
        return codes

    def _disturbs(self, layout: Layout, values: World) -> bool:
        if self._watched is None:
            return False
        changes = (values.get(name) != self.values.get(name) for name in self._watched)
        return layout != self.layout or any(changes)

    def _numbers_each(self, move: Move) -> int:
        """Guards and watchers need the Gaussian at every step."""
        if self.guards or self._watched is not None:
            return move.rows.numbers_each + 4 * len(move.outputs) ** 2
        return move.rows.numbers_each

    def _world_at(self, place: int) -> World:
        return self._worlds[bisect_right(self._since, place) - 1]

    def _move(self, kind: int, position: int) -> tuple[Move | None, list[Guard], bool]:
        """The one move of a step, if it has one, its guards, and whether other slots would do."""
        asked: set[str] = set()
        guards: list[Guard] = []

        def answer(test: Test) -> Any:
            if isinstance(test, Guard):
                guards.append(test)
                return self._guess(test, position)
            asked.update(test.names)
            return value_of(test, {**self.values, **self.run.slots_at(position)})

        step = self.run.steps[kind]
        try:
            plan = plan_for(step, self.layout, answer)
        except (Unsuited, Fault, _NoGuess):
            if guards or self.signs:
                return None, [], False
            raise
        # To answer 0 claims nothing, but a term that it leaves deferred may not have to be.
        claims = [guard for guard in guards if self.signs[guard]]
        is_plain = len(plan.moves) == 1 and not plan.needs_all_worlds
        if not is_plain or (claims != guards and plan.moves[0].layout.deferred):
            return None, [], False
        return plan.moves[0], claims, asked.isdisjoint(step.slots)

    def _guess(self, guard: Guard, position: int) -> int:
        """The answer that the Gaussian at the start would give."""
        if guard not in self.signs:
            if self.layout.reals != self._row.layout.reals:
                raise _NoGuess
            self.signs[guard] = self._row.side(guard, self.run, position, self.values)[0]
        return self.signs[guard]

    def support(self, flat: Flat | None) -> Flat | None:
        """Exact work is done only for steps that find the Gaussian singular or may leave it so."""
        moves, is_safe = list(self.moves), np.ones(len(self.codes), bool)
        for move, places in self.by_move():
            if not move.keeps_rank:
                matrices, which, _, _ = self.numbers(move.rows, places)
                is_safe[places] = _has_full_rank(matrices[:, : len(move.outputs)])[which]
        if flat is None and is_safe.all():
            return None
        for place, code in enumerate(self.codes.tolist()):
            if not (moves[code].is_still or (flat is None and is_safe[place])):
                check_deadline()
                world = {**self._world_at(place), **self.run.slots_at(self.start + place)}
                image = moves[code].support_after(flat, world)
                flat = image and image.flat
        return flat

    def chain(self, size: int) -> tuple[Chain, float]:
        """The moves, padded with zeros to one shape, and the log weight common to all worlds."""
        rows = size + max(len(move.readings) for move in self.moves)
        columns = size + max(move.noises for move in self.moves)
        kinds, offsets = np.empty(len(self.codes), np.intp), np.zeros((len(self.codes), rows))
        stacks: list[Floats] = []
        common, count = 0.0, 0
        for move, places in self.by_move():
            matrices, which, vectors, log = self.numbers(move.rows, places)
            down = [*range(len(move.outputs)), *range(size, size + len(move.readings))]
            stack = np.zeros((len(matrices), rows, columns))
            stack[:, down, : move.inputs] = matrices[:, :, : move.inputs]
            stack[:, down, size : size + move.noises] = matrices[:, :, move.inputs :]
            stacks.append(stack)
            for row, vector in zip(down, vectors, strict=True):
                if vector.any():
                    offsets[places, row] = vector
            kinds[places] = count + which
            common, count = common + log, count + len(matrices)
        peaks = np.append(np.abs(offsets.T[:size], order="C").max(axis=1), 0.0)
        return Chain(
            size, np.concatenate(stacks), kinds, offsets, peaks, np.zeros(len(kinds))
        ), common

    def by_move(self) -> Iterator[tuple[Move, Integers]]:
        return ((move, np.flatnonzero(self.codes == code)) for move, code in self.moves.items())

    def numbers(self, rows: Rows, places: Integers) -> tuple[Floats, Integers, list[Floats], float]:
        is_steady = self._world_at(places[0]) is self._world_at(places[-1])
        worlds = list(map(self._world_at, (places[:1] if is_steady else places).tolist()))
        return rows.over(self.run, self.start + places, worlds)


def _has_full_rank(matrices: Floats) -> NDArray[np.bool_]:
    """True only where the rows are independent by a margin far beyond any rounding."""
    sizes = np.linalg.svd(matrices, compute_uv=False)
    return (sizes > 1e-6 * np.maximum(sizes[:, :1], 1)).sum(axis=1) == matrices.shape[1]
