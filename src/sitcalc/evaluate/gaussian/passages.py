"""A Gaussian's way through a stretch, and the weight that it leaves beyond the guards.

A world that was beyond a guard is taken to be anywhere afterwards. It then gets from each joined
link the weight of the state that fits the link best, which is little more than the Gaussian gets,
unless the readings speak against the Gaussian's past. A guard that takes weight needs no more.
Beyond a switch or a clamp, worlds could also stay, and gain for as long as they do.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Set

import numpy as np

from sitcalc.evaluate.gaussian.batches import Chain, filtered, interleaved, rounds, states
from sitcalc.evaluate.gaussian.factors import lengths
from sitcalc.evaluate.gaussian.gathering import gathered
from sitcalc.evaluate.gaussian.moves import FAR, Guard, Move, clearance
from sitcalc.evaluate.gaussian.normal import LOG_ROOT_TAU, Link, Normal
from sitcalc.evaluate.gaussian.stacks import Stack
from sitcalc.evaluate.gaussian.state import Row
from sitcalc.evaluate.gaussian.stretches import Stretch
from sitcalc.memo import remembered
from sitcalc.steps.step import START, Run
from sitcalc.terms.arrays import Floats, Integers

# Fewer steps than this are quicker one by one.
SHORTEST = 12

_LONGEST = 1 << 16

# A start that is this much vaguer shows what the readings alone say.
_VAGUER = 1000.0


class Passage:
    """`common` is the log of the weight that all worlds get. Moves are padded to `size` outputs."""

    def __init__(self, row: Row, stretch: Stretch) -> None:
        self.row, self.stretch, self._start = row, stretch, row.normal
        count = len(row.normal.mean)
        self.size = size = max(count, *(len(move.outputs) for move in stretch.moves))
        if size > count:
            self._start, _ = row.normal.through(Link(np.eye(size, count), np.zeros(size), size))
        self._steps, self.common = stretch.chain(size)
        self._is_cut = bool(stretch.guards) or row.log_cut > -math.inf

    def after(self) -> Row:
        row, stretch = self.row, self.stretch
        normal, evidence = filtered(self._start, self._steps, self._joined())
        row = row._replace(
            layout=stretch.layout,
            values=stretch.values,
            normal=normal.only(range(len(stretch.layout.reals))),
            flat=stretch.support(row.flat),
            densities=row.densities + stretch.densities,
            log_cut=row.weight.log + float(self.log_cuts[-1]) if self._is_cut else -math.inf,
        )
        return row.weighed(self.common, evidence).settled()

    @remembered
    def _chains(self) -> list[Chain]:
        return rounds(self._steps, is_thorough=self._is_cut)

    def _joined(self) -> list[Chain]:
        parts = None if self._is_cut or self.stretch.is_watched else gathered(self._steps)
        return [rounds(part)[-1] for part in parts] if parts else self._chains[-1:]

    @remembered
    def states(self) -> Stack:
        return states(self._start, self._chains)

    def line(
        self, rows: Floats, offsets: Floats, places: Integers
    ) -> tuple[Floats, Floats, Floats]:
        return self.states.part(places).line(rows, offsets)

    @remembered
    def log_tails(self) -> Floats:
        """For each step, the share of the worlds before it that fail its guards; 0 if not tiny."""
        logs = np.full(len(self.stretch.codes), -math.inf)
        for _, guard, places in self._guards():
            mean, deviation, error = self.line(*self._rows(guard, places), places)
            sign = self.stretch.signs[guard]
            distance = clearance(sign * mean, deviation, error)
            if guard.is_tie:
                tails = np.where(deviation > 1000 * error, -math.inf, 0.0)
            else:
                tails = -distance * distance / 2 - np.log(distance) - LOG_ROOT_TAU
                tails[~(distance > FAR)] = 0.0
            logs[places] = np.logaddexp(logs[places], tails)
        return logs

    @remembered
    def log_cuts(self) -> Floats:
        """The weight beyond the guards before each step and after the last, as in `states.log`."""
        if not self._is_cut:
            return np.full(len(self.stretch.codes) + 1, -math.inf)
        fits = [chain.logs if self._is_pinned else 0 * chain.logs for chain in self._chains]
        cuts = self.log_tails + (self.states.log[:-1] if self.stretch.guards else 0.0)
        earlier = self.row.log_cut - self.row.weight.log
        return _carried(earlier, cuts, fits) + sum(self._rivalries())

    def _rivalries(self) -> Iterator[float]:
        """For each switch, the most that worlds gain by staying on its other side for a while."""
        stretch = self.stretch
        gains: dict[object, Floats] = {}
        for move, places in stretch.by_move():
            if move.rivalry:
                switch = frozenset((g.key, stretch.signs[g]) for g in stretch.guards.get(move, ()))
                _, _, (rivals,), _ = stretch.numbers(move.rivalry, places)
                gain = np.log(rivals + 1e-300) - np.diff(self.states.log)[places]
                gains.setdefault(switch, np.zeros(len(self.states.log)))[places + 1] = gain
        for totals in map(np.cumsum, gains.values()):
            yield float((totals - np.minimum.accumulate(totals)).max())

    @remembered
    def _is_pinned(self) -> bool:
        """Whether the readings alone locate what is clamped, so that no world hides at a clamp."""
        clamps = [(guard, places[-1:]) for move, guard, places in self._guards() if move.is_bent]
        if not clamps:
            return True
        widths = _VAGUER * lengths(self.states.factor).max(axis=0)
        vague = Normal(self._start.mean, np.diag(widths), self._start.roundoff)
        end = states(vague, self._chains[-1:]).part(slice(-1, None))
        for guard, last in clamps:
            rows, offsets = self._rows(guard, last)
            usual = self.states.part(slice(-1, None)).line(rows, offsets)[1]
            if not end.line(rows, offsets)[1] <= math.sqrt(_VAGUER) * usual:
                return False
        return True

    def _guards(self) -> Iterator[tuple[Move, Guard, Integers]]:
        for move, places in self.stretch.by_move():
            yield from ((move, guard, places) for guard in self.stretch.guards.get(move, ()))

    def _rows(self, guard: Guard, places: Integers) -> tuple[Floats, Floats]:
        matrices, which, (offsets,), _ = self.stretch.numbers(guard.rows, places)
        padding = [guard.inputs] * (self.size - guard.inputs)
        return np.insert(matrices[:, 0], padding, 0.0, axis=1)[which], offsets


def _carried(earlier: float, cuts: Floats, fits: list[Floats]) -> Floats:
    """The log weight before each link and after the last, if each adds its own of `cuts`.

    `fits` has the best fit of each of these links, then of each pair of them, and so on.
    """
    fit, *coarser = fits
    if not coarser:
        totals = np.append(0.0, np.cumsum(fit))
        return totals + np.logaddexp.accumulate(np.append(earlier, cuts) - totals)
    paired, joined = len(fit) // 2, cuts[::2].copy()
    joined[:paired] = np.logaddexp(joined[:paired] + fit[1::2], cuts[1::2])
    ends = _carried(earlier, joined, coarser)
    return interleaved(ends, np.logaddexp(ends[:-1] + fit[::2], cuts[::2]), len(fit) + 1)


class Pace:
    """Finds the passages of a run. One that ends early is wasted work, so the next is shorter."""

    def __init__(self, run: Run, batching: bool) -> None:
        self._run, self._order = run, run.order.tolist()
        self._longest, self._resume, self._pause = _LONGEST, 0, SHORTEST
        if not batching:
            self._resume = len(run)

    def passage(self, row: Row, start: int, watched: Set[str] | None = None) -> Passage | None:
        """As far as all guards are far. `watched` is as for a `Stretch`."""
        end = min(len(self._order), start + self._longest)
        if start < self._resume or self._run.index[start] == START:
            return None
        while end - start >= SHORTEST:
            stretch = Stretch(self._run, self._order, range(start, end), row, watched)
            if stretch.end - start < SHORTEST:
                break
            passage = Passage(row, stretch)
            near = np.flatnonzero(passage.log_tails >= 0)
            if not len(near):
                self._longest = min(2 * self._longest, _LONGEST)
                return passage
            end = start + int(near[0])
            self._longest = max(end - start, 4 * SHORTEST)
            if end - start < SHORTEST:
                self.rest(start)
        return None

    def rest(self, position: int) -> None:
        """Take single steps from here, for twice as long as last time."""
        self._resume, self._pause = position + self._pause, 2 * self._pause
