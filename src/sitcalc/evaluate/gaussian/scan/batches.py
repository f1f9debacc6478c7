"""A Gaussian's way through a segment, and the weight that it leaves beyond the guards.

A world that was beyond a guard is taken to be anywhere afterwards. It then gets from each joined
element the weight of the state that fits it best, which is little more than the Gaussian gets,
unless the readings speak against the Gaussian's past. A guard that takes weight needs no more.
Beyond a switch or a clamp, worlds could also stay, and gain for as long as they do.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Set

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.gaussian.component import Component
from sitcalc.evaluate.gaussian.factors import lengths
from sitcalc.evaluate.gaussian.guards import FAR, SURELY, Guard, clearance
from sitcalc.evaluate.gaussian.normal import Element, Normal
from sitcalc.evaluate.gaussian.scan.elements import Chain, filtered, interleaved, rounds, states
from sitcalc.evaluate.gaussian.scan.gathering import gathered
from sitcalc.evaluate.gaussian.scan.segments import Labels, Segment
from sitcalc.evaluate.gaussian.scan.stacks import Stack
from sitcalc.evaluate.gaussian.tails import LOG_ROOT_TAU
from sitcalc.evaluate.gaussian.transitions import Transition
from sitcalc.evaluate.weights import NOTHING
from sitcalc.memo import remembered
from sitcalc.steps.step import START, Run
from sitcalc.terms.arrays import Floats, Integers

# Tunings: fewer steps than this are quicker one by one, and more than this take much memory.
SHORTEST, _LONGEST = 12, 1 << 16

# Tolerance: a start that is this much vaguer shows what the readings alone say.
_VAGUER = 1000.0


class Batch:
    """`common` is the log weight that all worlds get."""

    def __init__(self, component: Component, normal: Normal, segment: Segment) -> None:
        self.component, self.segment, self._start = component, segment, normal
        count, size = len(normal.mean), len(segment.places)
        if size > count:
            self._start, _ = normal.through(Element(np.eye(size, count), np.zeros(size), size))
        self._steps, self.common = segment.chain()
        self._has_losses = bool(segment.guards) or not component.is_whole

    def after(self) -> Component:
        component, segment = self.component, self.segment
        normal, evidence = filtered(self._start, self._steps, self._joined())
        lost = component.weight.log + float(self.log_lost[-1]) if self._has_losses else NOTHING
        after = Component(
            segment.layout,
            segment.values,
            normal.only(segment.indices(segment.layout.reals).tolist()),
            segment.support(component.support),
            component.weight._replace(lost=lost),
        )
        return after.weighed(self.common, evidence._replace(order=segment.order)).settled()

    @remembered
    def _chains(self) -> list[Chain]:
        return rounds(self._steps, is_thorough=self._has_losses)

    def _joined(self) -> Iterable[Chain]:
        parts = None if self._has_losses or self.segment.is_watched else gathered(self._steps)
        return parts or self._chains[-1:]

    @remembered
    def states(self) -> Stack:
        return states(self._start, self._chains)

    @remembered
    def log_tails(self) -> Floats:
        """For each step, the share of the worlds before it that fail its guards; 0 if not tiny."""
        logs = np.full(len(self.segment.codes), -math.inf)
        for _, guard, places in self._guards():
            mean, deviation, error = self.states.part(places).line(*self._rows(guard, places))
            sign = self.segment.signs[guard]
            distance = clearance(sign * mean, deviation, error)
            if guard.is_tie:
                tails = np.where(deviation > SURELY * error, -math.inf, 0.0)
            else:
                tails = -distance * distance / 2 - np.log(distance) - LOG_ROOT_TAU
                tails[~(distance > FAR)] = 0.0
            logs[places] = np.logaddexp(logs[places], tails)
        return logs

    @remembered
    def log_lost(self) -> Floats:
        """The weight beyond the guards before each step and after the last, as in `states.log`."""
        if not self._has_losses:
            return np.full(len(self.segment.codes) + 1, -math.inf)
        fits = [chain.logs if self._is_observable else 0 * chain.logs for chain in self._chains]
        losses = self.log_tails + (self.states.log[:-1] if self.segment.guards else 0.0)
        earlier = self.component.weight.lost - self.component.weight.log
        return _carried(earlier, losses, fits) + sum(self._switch_gains())

    def _switch_gains(self) -> Iterator[float]:
        """For each switch, the most that worlds gain by staying on its other side for a while."""
        segment = self.segment
        gains: dict[object, Floats] = {}
        for transition, places in segment.by_transition:
            if transition.bound_map:
                switch = frozenset(
                    (g.form, segment.signs[g]) for g in segment.guards.get(transition, ())
                )
                _, _, (bounds,), _ = segment.numbers(transition.bound_map, places)
                gain = np.log(bounds + 1e-300) - np.diff(self.states.log)[places]
                gains.setdefault(switch, np.zeros(len(self.states.log)))[places + 1] = gain
        for totals in map(np.cumsum, gains.values()):
            yield float((totals - np.minimum.accumulate(totals)).max())

    @remembered
    def _is_observable(self) -> bool:
        """Whether the readings alone locate what is clamped, so that no world hides at a clamp."""
        clamps = [
            (guard, places[-1:])
            for transition, guard, places in self._guards()
            if transition.is_clamped
        ]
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

    def _guards(self) -> Iterator[tuple[Transition, Guard, Integers]]:
        for transition, places in self.segment.by_transition:
            for guard in self.segment.guards.get(transition, ()):
                yield transition, guard, places

    def _rows(self, guard: Guard, places: Integers) -> tuple[Floats, Floats]:
        matrices, which, (offsets,), _ = self.segment.numbers(guard.map, places)
        noises = len(guard.sources) - guard.inputs
        rows = np.zeros((len(matrices), len(self.segment.places) + noises))
        across = self.segment.indices([name for name, _ in guard.sources[: guard.inputs]], noises)
        rows[:, across] = matrices[:, 0]
        return rows[which], offsets


def _carried(earlier: float, losses: Floats, fits: list[Floats]) -> Floats:
    """The log weight before each element and after the last, if each adds its own of `losses`.

    `fits` has the best fit of each of these elements, then of each pair of them, and so on.
    """
    fit, *coarser = fits
    if not coarser:
        totals = np.append(0.0, np.cumsum(fit))
        return totals + np.logaddexp.accumulate(np.append(earlier, losses) - totals)
    paired, joined = len(fit) // 2, losses[::2].copy()
    joined[:paired] = np.logaddexp(joined[:paired] + fit[1::2], losses[1::2])
    ends = _carried(earlier, joined, coarser)
    return interleaved(ends, np.logaddexp(ends[:-1] + fit[::2], losses[::2]), len(fit) + 1)


class Batches:
    """Finds those of a run. One that ends early is wasted work, so the next is shorter."""

    def __init__(self, run: Run) -> None:
        self.run, self._most = run, _LONGEST

    def longest(
        self, component: Component, start: int, end: int, watched: Set[str] | None = None
    ) -> Batch | None:
        """As far as all guards are far. `watched` is as for a `Segment`."""
        normal, end = component.normal, min(end, start + self._most)
        if self.run.index[start] == START or not isinstance(normal, Normal):
            return None
        while end - start >= SHORTEST:
            check_deadline()
            segment = Segment(self._labels, range(start, end), component, watched)
            if segment.end - start < SHORTEST:
                break
            batch = Batch(component, normal, segment)
            near = np.flatnonzero(batch.log_tails >= 0)
            if not len(near):
                self._most = min(2 * self._most, _LONGEST)
                return batch
            end = start + int(near[0])
            self._most = max(end - start, 4 * SHORTEST)
        return None

    @remembered
    def _labels(self) -> Labels:
        return Labels(self.run)
