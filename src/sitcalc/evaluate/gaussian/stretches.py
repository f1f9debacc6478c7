"""A stretch of a run in which a row neither splits nor is asked about its real values."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sitcalc.evaluate.arrays import Floats, Integers
from sitcalc.evaluate.gaussian.batches import Chain, filtered, peaks_of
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

_LONGEST = 1 << 16
_MOST_NUMBERS = 1 << 22


class _NeedsGaussian(Exception):
    pass


class Stretch:
    """The moves from `start` to `end`, with the exact `worlds` before each and `values` after."""

    def __init__(self, run: Run, order: list[int], start: int, layout: Layout, values: World):
        self.run, self.start, self.values = run, start, values
        self.moves: dict[Move, int] = {}
        self.worlds: list[World] = []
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
        for position in range(self.start, min(len(order), self.start + _LONGEST)):
            code = same.get(order[position])
            self.worlds.append(self.values)
            if code is None:
                check_deadline()
                move, is_repeatable = self._move(order[position], position)
                if move is None:
                    self.worlds.pop()
                    break
                code = self.moves.setdefault(move, len(self.moves))
                values = move.values_after(self.values, self.run, position)
                if values is not self.values or move.layout != self.layout:
                    self.values, self.layout, same = values, move.layout, {}
                elif is_repeatable:
                    same[order[position]] = code
            codes.append(code)
        return codes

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
        moves = list(self.moves)
        all_keep_rank = all(move.keeps_rank for move in moves)
        for place, code in enumerate(self.codes.tolist()):
            move = moves[code]
            if flat is None and all_keep_rank:
                break
            if not (move.is_still or (flat is None and move.keeps_rank)):
                check_deadline()
                world = {**self.worlds[place], **self.run.slots_at(self.start + place)}
                image = move.support_after(flat, world)
                flat = image and image.flat
        return flat

    def filtered(self, normal: Normal) -> tuple[Normal, float, Evidence]:
        """The Gaussian afterwards, the log of the weight common to all its worlds, and the rest."""
        common = log = error = 0.0
        parts = self._one_by_one(normal) if len(self.codes) < SHORTEST else self._batched(normal)
        for normal, shared, evidence in parts:  # noqa: B007
            common, log, error = common + shared, log + evidence.log, error + evidence.error
        return normal, common, Evidence(log, error)

    def _one_by_one(self, normal: Normal) -> Iterator[tuple[Normal, float, Evidence]]:
        moves = list(self.moves)
        for place, code in enumerate(self.codes.tolist()):
            move = moves[code]
            matrix, offset, common = move.rows.at(self.run, self.start + place, self.worlds[place])
            normal, evidence = normal.through(Link(matrix, offset, len(move.outputs)))
            yield normal, common, evidence

    def _batched(self, normal: Normal) -> Iterator[tuple[Normal, float, Evidence]]:
        """All moves are padded with zeros to one shape, and taken in lots that fit in memory."""
        size = max(len(normal.mean), *(len(move.outputs) for move in self.moves))
        rows = size + max(len(move.readings) for move in self.moves)
        columns = size + max(len(move.sources) - move.inputs for move in self.moves)
        is_fixed = all(move.rows.has_fixed_matrix for move in self.moves)
        lot = max(SHORTEST, _MOST_NUMBERS // (1 + rows * (8 if is_fixed else columns)))
        if size > len(normal.mean):
            normal, _ = normal.through(Link(np.eye(size, len(normal.mean)), np.zeros(size), size))
        for first in range(0, len(self.codes), lot):
            chain, common = self._chain(first, self.codes[first : first + lot], size, rows, columns)
            normal, evidence = filtered(normal, chain)
            yield normal.only(range(len(self.layout.reals))), common, evidence

    def _chain(
        self, first: int, codes: Integers, size: int, rows: int, columns: int
    ) -> tuple[Chain, float]:
        kinds, offsets = np.empty(len(codes), np.intp), np.zeros((len(codes), rows))
        stacks: list[Floats] = []
        common, count = 0.0, 0
        is_steady = self.worlds[first] is self.worlds[first + len(codes) - 1]
        for move, code in self.moves.items():
            places = np.flatnonzero(codes == code)
            if not len(places):
                continue
            worlds = [
                self.worlds[first + i] for i in (places[:1] if is_steady else places).tolist()
            ]
            matrices, which, vectors, log = move.rows.over(
                self.run, self.start + first + places, worlds
            )
            down = np.r_[: len(move.outputs), size : size + len(move.readings)]
            across = np.r_[: move.inputs, size : size + len(move.sources) - move.inputs]
            stacks.append(np.zeros((len(matrices), rows, columns)))
            stacks[-1][:, down[:, None], across] = matrices
            for row, vector in zip(down.tolist(), vectors, strict=True):
                offsets[places, row] = vector
            kinds[places] = count + which
            common, count = common + log, count + len(matrices)
        return Chain(size, np.concatenate(stacks), kinds, offsets, peaks_of(offsets, size)), common
