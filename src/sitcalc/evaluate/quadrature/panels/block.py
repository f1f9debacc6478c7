"""The block: filters of ever deeper windows, of which the first that can vouch for it answers.

A filter leaves out what weighs less than exp(-depth) of its peak, and bounds it. An outlier, or a
question about a far tail, may make that bound large, and then the history is gone through again.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from sitcalc.evaluate.block import (
    AIM,
    Method,
    NeedsHistory,
    Settings,
    Unsuited,
)
from sitcalc.evaluate.mixture import CutOff, Found, MixtureBlock, Question, quietly
from sitcalc.evaluate.quadrature.densities.mesh import Precision
from sitcalc.evaluate.quadrature.panels.filter import Filter
from sitcalc.evaluate.quadrature.panels.smoothing import filtered, smoothed
from sitcalc.evaluate.quadrature.transitions.answers import MOST_COMPONENTS
from sitcalc.evaluate.quadrature.transitions.step import TOO_MANY
from sitcalc.steps.operations import Draw, Drop, Require, Weigh
from sitcalc.steps.step import Run, Step
from sitcalc.terms import Term
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.values import Fault

# Tuning: the first depths. The last of them holds the digits of a tiny probability, unless there
# are `_FEW_STEPS`, after which they are sought down to the least float.
_DEPTHS = (44, 140, 560)
_FEW_STEPS, _DEPTH_OF_FLOATS = 30, 2048
# Limits: the deepest window, its width times the steps, and the steps that a smoother keeps.
_DEEPEST, _MOST_WORK, _MOST_SMOOTHED = 2**20, 4e5, 200_000
_MOST_OPERATIONS = 80
# Tolerances: the error that is refused, and that which each step of a long history may add.
_WORST_ERROR, _ERROR_OF_A_STEP = 1e-6, 4e-12
_UNVOUCHED = "the error of the quadrature cannot be kept small"


class Panels(MixtureBlock):
    """One real value at a time under continuous noise, in each component of a small table of modes.

    A block from `of` has its `run`, and keeps each filter that a question makes it work out. One
    from `after` has only the deepest filter of the block before, so a tracker does not grow.
    """

    METHOD: ClassVar[Method] = "quadrature"

    def __init__(self, settings: Settings, steps: int, run: Run | None) -> None:
        self._settings, self._steps, self._run = settings, steps, run
        self._filters: dict[int, Filter] = {}
        self._depth, self._error = _DEPTHS[0], 0.0

    @classmethod
    @quietly
    def of(cls, run: Run, settings: Settings) -> Panels:
        block = cls._before(run, settings)
        block._error, block._depth = block._best(lambda depth: _weight_error(block._filter(depth)))
        return block

    @classmethod
    @quietly
    def moments_along(
        cls, run: Run, terms: Sequence[Term], stops: Integers, smooth: bool, settings: Settings
    ) -> tuple[Floats, Floats, Floats, Method]:
        if smooth and len(run) > _MOST_SMOOTHED:
            raise Unsuited(f"smoothing by quadrature takes at most {_MOST_SMOOTHED:,} actions")

        def ask(depth: int) -> Found:
            along = smoothed if smooth else filtered
            averages, error = along(Filter.start(_precision(depth)), run, terms, stops)
            means, covariances, errors, reach = map(np.array, zip(*averages, strict=True))
            own = (errors / np.maximum(reach, abs(means) / 2**20 + 1e-300)).max()
            return Found((means, covariances, errors + 2 * error * reach), max(error, own / 100))

        try:
            means, covariances, errors = cls._before(run, settings)._best(ask)[0]
        except Fault as fault:
            raise Unsuited(str(fault)) from None
        return means, covariances, errors, cls.METHOD

    @classmethod
    def _before(cls, run: Run, settings: Settings) -> Panels:
        if any(len(step.operations) > _MOST_OPERATIONS for step in run.steps):
            raise Unsuited("too many fluents depend on each other beside a real one")
        if _least_modes(run.steps[run.order[0]]) > MOST_COMPONENTS:
            raise Unsuited(TOO_MANY)
        return cls(settings, len(run), run)

    @quietly
    def after(self, run: Run) -> Panels:
        later = Panels(self._settings, self._steps + len(run), None)
        later._depth, later._error = max(self._filters), self._error
        state = self._filters[later._depth].after(run, self._settings.batching)
        # An error that a deeper window did not help may grow, but is looked into now and then.
        if not _weight_error(state).error <= min(max(later._aim, 4 * self._error), later._worst):
            raise Unsuited(_UNVOUCHED)
        later._filters[later._depth] = state
        return later

    def _answer(self, question: Question) -> Any:
        return self._best(lambda depth: question(self._filter(depth)))[0]

    @property
    def _aim(self) -> float:
        return self._settings.tolerance or max(AIM, self._steps * _ERROR_OF_A_STEP)

    @property
    def _worst(self) -> float:
        return self._settings.tolerance or _WORST_ERROR

    def _filter(self, depth: int) -> Filter:
        if depth not in self._filters:
            if self._run is None:
                raise NeedsHistory("the question needs a deeper window than the tracker has")
            start = Filter.start(_precision(depth))
            self._filters[depth] = start.after(self._run, self._settings.batching)
        return self._filters[depth]

    def _best(self, ask: Callable[[int], Found]) -> tuple[Any, int]:
        """The answer from the first depth that is good enough, and that depth."""
        best: tuple[Any, int] | None = None
        least, depth, reason = math.inf, self._depth, _UNVOUCHED
        for_digits = _DEPTH_OF_FLOATS if self._steps <= _FEW_STEPS else _DEPTHS[-1]
        while depth and (least > self._aim or depth <= for_digits):
            try:
                answer, error, has_digits = ask(depth)
            except CutOff as failure:
                depth, reason = self._deeper(depth, failure.depth), str(failure)
                continue
            except Unsuited as refusal:
                if best is None or isinstance(refusal, NeedsHistory):
                    raise
                break
            # Rounding is what is left when a deeper window does not help.
            if self._aim < least <= _WORST_ERROR and error > least / 4:
                break
            if error <= max(least, self._aim):
                best, least = (answer, depth), error
            if has_digits and error <= max(self._aim, 16 * self._error):
                break
            depth = self._deeper(depth, 0.0)
        if best is None or not least <= self._worst:
            raise Unsuited(reason)
        return best

    def _deeper(self, depth: int, needed: float) -> int:
        """The next depth to try, or 0. From a shallow window, what is `needed` seems too much."""
        deepest = min(_DEEPEST, max((_MOST_WORK / self._steps) ** 2, _DEPTHS[1]))
        if depth < _DEPTHS[-1]:
            later = _DEPTHS[_DEPTHS.index(depth) + 1]
        else:
            wanted = min(max(3 * depth, needed + _DEPTHS[1]), 100 * depth, deepest / 2)
            later = 2 ** math.ceil(math.log2(wanted))
        return later if 2 * depth <= later <= deepest else 0


def _least_modes(start: Step) -> int:
    """By the free choices among constants that it keeps, unless a condition may remove some."""
    counts: dict[str, int] = {}
    for operation in start.operations:
        if isinstance(operation, Drop):
            counts.update(dict.fromkeys(operation.names, 1))
        elif isinstance(operation, Draw) and not operation.mentions:
            counts[operation.name] = len({branch.source for branch in operation.branches})
        elif isinstance(operation, Require | Weigh):
            return 1
    return math.prod(counts.values())


def _precision(depth: int) -> Precision:
    return Precision(depth, 0.3 if depth > _DEPTHS[0] else 0.0)


def _weight_error(state: Filter) -> Found:
    error = state.weight.whole_rel_error / 2
    return Found(error, error)
