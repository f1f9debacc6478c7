"""A stretch of a run in which a row neither splits nor is asked about its real values."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from sitcalc.evaluate.arrays import Floats, Integers
from sitcalc.evaluate.gaussian.batches import Chain, filtered
from sitcalc.evaluate.gaussian.choices import Test
from sitcalc.evaluate.gaussian.moves import Guard, Layout, Move, World
from sitcalc.evaluate.gaussian.normal import Evidence, Link, Normal
from sitcalc.evaluate.gaussian.plans import plan_for
from sitcalc.evaluate.gaussian.support import Flat
from sitcalc.evaluate.steps import Run
from sitcalc.limits import check_deadline
from sitcalc.terms import value_of

# Fewer steps than this are quicker one by one.
SHORTEST = 12

# These bound the memory that a stretch takes.
_LONGEST = 1 << 16
_MOST_NUMBERS = 1 << 22


class _NeedsGaussian(Exception):
    pass


class Stretch:
    """The moves from `start` to `end`, and the `layout` and the exact `values` after them."""

    def __init__(self, run: Run, order: list[int], start: int, layout: Layout, values: World):
        self.run, self.start, self.values = run, start, values
        self.moves: dict[Move, int] = {}
        self._worlds, self._since = [values], [0]
        self.layout = layout
        self.codes = np.array(self._walk(order), np.intp)
        self.end = start + len(self.codes)

    @property
    def densities(self) -> int:
        counts = np.bincount(self.codes).tolist()
        return sum(move.densities * count for move, count in zip(self.moves, counts, strict=True))

    def _walk(self, order: list[int]) -> list[int]:
        """While the exact values and the layout stay, most steps are done as they were before."""
        codes: list[int] = []
        same: dict[int, int] = {}
        end, streak = min(len(order), self.start + _LONGEST), 4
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
            move, is_repeatable = self._move(kind, position)
            if move is None:
                break
            end = min(end, self.start + _MOST_NUMBERS // move.rows.numbers_each + SHORTEST)
            codes.append(self.moves.setdefault(move, len(self.moves)))
            values = move.values_after(self.values, self.run, position)
            if values is not self.values or move.layout != self.layout:
                self.values, self.layout, same = values, move.layout, {}
                self._worlds.append(values)
                self._since.append(len(codes))
            elif is_repeatable:
                same[kind] = codes[-1]
        return codes

    def _world_at(self, place: int) -> World:
        return self._worlds[bisect_right(self._since, place) - 1]

    def _move(self, kind: int, position: int) -> tuple[Move | None, bool]:
        """The one move of a step, if it has one, and whether other slots would give the same."""
        asked: set[str] = set()

        def answer(test: Test) -> Any:
            if isinstance(test, Guard):
                raise _NeedsGaussian
            asked.update(test.names)
            return value_of(test, {**self.values, **self.run.slots_at(position)})

        step = self.run.steps[kind]
        try:
            plan = plan_for(step, self.layout, answer)
        except _NeedsGaussian:
            return None, False
        is_plain = len(plan.moves) == 1 and not plan.needs_all_worlds
        return plan.moves[0] if is_plain else None, asked.isdisjoint(step.slots)

    def support(self, flat: Flat | None) -> Flat | None:
        """Exact work is done only for steps that find the Gaussian singular or may leave it so."""
        moves, is_safe = list(self.moves), np.ones(len(self.codes), bool)
        for move, places in self._by_move():
            if not move.keeps_rank:
                matrices, which, _, _ = self._numbers(move, places)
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

    def filtered(self, normal: Normal) -> tuple[Normal, float, Evidence]:
        """The Gaussian afterwards, the log of the weight common to all its worlds, and the rest.

        All moves are padded with zeros to one shape.
        """
        size = max(len(normal.mean), *(len(move.outputs) for move in self.moves))
        if size > len(normal.mean):
            normal, _ = normal.through(Link(np.eye(size, len(normal.mean)), np.zeros(size), size))
        chain, common = self._chain(size)
        normal, evidence = filtered(normal, chain)
        return normal.only(range(len(self.layout.reals))), common, evidence

    def _chain(self, size: int) -> tuple[Chain, float]:
        rows = size + max(len(move.readings) for move in self.moves)
        columns = size + max(move.noises for move in self.moves)
        kinds, offsets = np.empty(len(self.codes), np.intp), np.zeros((len(self.codes), rows))
        stacks: list[Floats] = []
        common, count = 0.0, 0
        for move, places in self._by_move():
            matrices, which, vectors, log = self._numbers(move, places)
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
        return Chain(size, np.concatenate(stacks), kinds, offsets, peaks), common

    def _by_move(self) -> Iterator[tuple[Move, Integers]]:
        return ((move, np.flatnonzero(self.codes == code)) for move, code in self.moves.items())

    def _numbers(
        self, move: Move, places: Integers
    ) -> tuple[Floats, Integers, list[Floats], float]:
        is_steady = self._world_at(places[0]) is self._world_at(places[-1])
        worlds = list(map(self._world_at, (places[:1] if is_steady else places).tolist()))
        return move.rows.over(self.run, self.start + places, worlds)


def _has_full_rank(matrices: Floats) -> NDArray[np.bool_]:
    """True only where the rows are independent by a margin far beyond any rounding."""
    sizes = np.linalg.svd(matrices, compute_uv=False)
    return (sizes > 1e-6 * np.maximum(sizes[:, :1], 1)).sum(axis=1) == matrices.shape[1]
