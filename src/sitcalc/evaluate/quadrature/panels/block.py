"""The block: filters of ever deeper windows, of which the first that can vouch for it answers.

A filter leaves out what weighs less than exp(-depth) of its peak, and bounds it. An outlier, or a
question about a far tail, may make that bound large, and then the history is gone through again.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sitcalc.evaluate.block import (
    AIM,
    Block,
    Estimate,
    ImpossibleCondition,
    Method,
    NeedsHistory,
    Settings,
    Unsuited,
)
from sitcalc.evaluate.quadrature.densities.mesh import Precision
from sitcalc.evaluate.quadrature.densities.origins import collected
from sitcalc.evaluate.quadrature.panels.filter import Filter, TooShallow
from sitcalc.evaluate.quadrature.panels.smoothing import filtered, smoothed
from sitcalc.evaluate.quadrature.questions import quietly, refined_mean, shuffled
from sitcalc.evaluate.quadrature.transitions.components import Component
from sitcalc.evaluate.weights import EPSILON, NOTHING, Weight, total
from sitcalc.steps.families import less
from sitcalc.steps.step import Run
from sitcalc.terms import ONE, TRUE, ZERO, Term, apply, const, substitute, var
from sitcalc.terms.arrays import ArrayFunction, Floats, Integers
from sitcalc.terms.values import Fault, Value

Answer = TypeVar("Answer")

# Tuning: the first depths. The last of them holds the digits of a tiny probability, unless there
# are `_FEW_STEPS`, after which they are sought down to the least float.
_DEPTHS = (44, 140, 560)
_FEW_STEPS, _DEPTH_OF_FLOATS = 30, 2048
# Limits: the deepest window, its width times the steps, and the steps that a smoother keeps.
_DEEPEST, _MOST_WORK, _MOST_SMOOTHED = 2**20, 4e5, 200_000
_MOST_OPERATIONS = 80
# Tolerances: the relative error of a tiny probability, the error that is refused, and that which
# each step of a long history may add.
_DIGITS, _WORST_ERROR, _ERROR_OF_A_STEP = 1e-5, 1e-6, 4e-12
_UNVOUCHED = "the error of the quadrature cannot be kept small"

# An answer, its error, and whether its small values have their digits.
_Found = tuple[Answer, float, bool]


class Panels(Block):
    """One real value at a time under continuous noise, in each component of a small table of modes.

    A block from `of` has its `run`, and keeps each filter that a question makes it work out. One
    from `after` has only the deepest filter of the block before, so a tracker does not grow.
    """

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

        def ask(depth: int) -> _Found[tuple[Floats, Floats, Floats]]:
            along = smoothed if smooth else filtered
            averages, error = along(Filter(_precision(depth)), run, terms, stops)
            means, covariances, errors, reach = map(np.array, zip(*averages, strict=True))
            own = (errors / np.maximum(reach, abs(means) / 2**20 + 1e-300)).max()
            return (means, covariances, errors + 2 * error * reach), max(error, own / 100), True

        try:
            return *cls._before(run, settings)._best(ask)[0], "quadrature"
        except Fault as fault:
            raise Unsuited(str(fault)) from None

    @classmethod
    def _before(cls, run: Run, settings: Settings) -> Panels:
        if any(len(step.operations) > _MOST_OPERATIONS for step in run.steps):
            raise Unsuited("too many fluents depend on each other beside a real one")
        return cls(settings, len(run), run)

    @quietly
    def after(self, run: Run) -> Panels:
        later = Panels(self._settings, self._steps + len(run), None)
        later._depth, later._error = max(self._filters), self._error
        state = self._filters[later._depth].after(run, self._settings.batching)
        # An error that a deeper window did not help may grow, but is looked into now and then.
        if not state.whole_rel_error / 2 <= min(max(later._aim, 4 * self._error), later._worst):
            raise Unsuited(_UNVOUCHED)
        later._filters[later._depth] = state
        return later

    @quietly
    def log_weight(self) -> Estimate:
        def ask(state: Filter) -> tuple[Estimate, float, bool]:
            weight = state.weight
            log, error = state.unit + weight.log, weight.whole_rel_error
            return Estimate(log, 2 * error + 8 * EPSILON * abs(log), "quadrature"), error, True

        return self._asked(ask)

    @quietly
    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        def ask(state: Filter) -> tuple[Estimate, float, bool]:
            components, is_partial = state.asked(
                [apply("if", given, apply("if", formula, ONE, -ONE), ZERO)]
            )
            yes, no = (
                [component.mass for component in components if _values(component) == (n,)]
                for n in (1, -1)
            )
            if not yes and not no:
                if is_partial:
                    raise TooShallow("the condition holds only in very unlikely worlds")
                raise ImpossibleCondition
            if not (yes and no) and not is_partial:
                return Estimate(float(bool(yes)), 0.0, "quadrature"), 0.0, True
            value, error = _share(total(yes), total(no))
            error += math.exp(-state.precision.depth + 4) * is_partial
            value = max(value, math.ulp(0.0)) if yes else value
            has_digits = error <= _DIGITS * value
            return Estimate(value, error + math.ulp(0.0), "quadrature"), error, has_digits

        return self._asked(ask)

    @quietly
    def expectation(self, term: Term) -> float:
        return refined_mean(self._mean, term)

    def _mean(self, term: Term) -> float:
        def ask(state: Filter) -> tuple[float, float, bool]:
            whole = state.weight
            sides = [apply("if", less(ZERO, side), side, ZERO) for side in (term, -term)]
            above, below = (
                total([component.mass for component in state.asked([side], "weight")[0]])
                for side in sides
            )
            mean = math.exp(above.log - whole.log) - math.exp(below.log - whole.log)
            return mean, whole.whole_rel_error, True

        return self._asked(ask)

    @quietly
    def atoms(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        def ask(state: Filter) -> tuple[dict[tuple[Value, ...], float], float, bool]:
            whole, components = state.weight, state.asked(terms, "atoms")[0]
            shares = {
                _values(component): min(math.exp(component.mass.log - whole.log), 1.0)
                for component in components
            }
            has_digits = all(component.mass.whole_rel_error <= _DIGITS for component in components)
            return shares, whole.whole_rel_error, has_digits or len(components) > 8

        return self._asked(ask)

    @quietly
    def density(self, term: Term, points: Floats) -> Floats:
        state, density = self._filter(self._depth), np.zeros(points.shape)
        for component in state.asked([term])[0]:
            for real in component.reals.values():
                logs = real.at(points - float(component.origin))[0]
                density += np.exp(logs + (component.mass.log - state.weight.log))
        return density

    @quietly
    def sample(
        self, terms: Sequence[Term], count: int, random: np.random.Generator
    ) -> list[NDArray[Any]]:
        state = self._filter(self._depth)
        components = state.leading
        shares = np.exp([component.weight.log - state.weight.log for component in components])
        counts = random.multinomial(count, shares / shares.sum()).tolist()
        sizes = [
            (component, size)
            for component, size in zip(components, counts, strict=True)
            if size or not count
        ]
        return shuffled(
            [_drawn(component, terms, size, random) for component, size in sizes], random
        )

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
            start = Filter(_precision(depth))
            self._filters[depth] = start.after(self._run, self._settings.batching)
        return self._filters[depth]

    def _asked(self, ask: Callable[[Filter], _Found[Answer]]) -> Answer:
        return self._best(lambda depth: ask(self._filter(depth)))[0]

    def _best(self, ask: Callable[[int], _Found[Answer]]) -> tuple[Answer, int]:
        """The answer from the first depth that is good enough, and that depth."""
        best: tuple[Answer, int] | None = None
        least, depth, reason = math.inf, self._depth, _UNVOUCHED
        for_digits = _DEPTH_OF_FLOATS if self._steps <= _FEW_STEPS else _DEPTHS[-1]
        while depth and (least > self._aim or depth <= for_digits):
            try:
                answer, error, has_digits = ask(depth)
            except TooShallow as failure:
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


def _precision(depth: int) -> Precision:
    return Precision(depth, 0.3 if depth > _DEPTHS[0] else 0.0)


def _weight_error(state: Filter) -> _Found[float]:
    return state.whole_rel_error / 2, state.whole_rel_error / 2, True


def _values(component: Component) -> tuple[Value, ...]:
    return tuple(component.world.values())


def _share(yes: Weight, no: Weight) -> tuple[float, float]:
    """yes / (yes + no), and its error."""
    whole = total([yes, no]).log
    if whole == NOTHING:
        return 0.0, math.inf
    value, rest = math.exp(yes.log - whole), math.exp(no.log - whole)
    error = yes.error(whole) * rest + no.error(whole) * value
    return min(value, 1.0), 1.01 * error + 16 * EPSILON * value


def _drawn(
    component: Component, terms: Sequence[Term], count: int, random: np.random.Generator
) -> list[NDArray[Any]]:
    known = {name: const(value) for name, value in component.world.items()}
    known |= {name: var(name) + const(component.origin) for name in component.reals}
    function = ArrayFunction(
        [collected(substitute(term, known), component.reals) for term in terms]
    )
    columns = function({name: real.sample(count, random) for name, real in component.reals.items()})
    return [np.broadcast_to(column, (count,)) for column in columns]
