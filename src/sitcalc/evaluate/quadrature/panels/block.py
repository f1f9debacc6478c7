"""The block: filters of ever deeper windows, of which the first that can vouch for it answers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from sitcalc.evaluate.block import AIM, Block, Estimate, ImpossibleCondition, Settings, Unsuited
from sitcalc.evaluate.quadrature.panels.filter import Filter, Outlier, TooShallow
from sitcalc.evaluate.quadrature.panels.masses import NOTHING, Mass, total
from sitcalc.evaluate.quadrature.panels.mesh import ROUNDING, Precision
from sitcalc.evaluate.quadrature.panels.origins import collected
from sitcalc.evaluate.quadrature.panels.rows import Row
from sitcalc.evaluate.quadrature.questions import refined_mean, shuffled
from sitcalc.steps.families import less
from sitcalc.steps.step import Run
from sitcalc.terms import ONE, TRUE, ZERO, Term, apply, const, substitute, var
from sitcalc.terms.arrays import ArrayFunction, Floats
from sitcalc.terms.values import Value

Answer = TypeVar("Answer")

# Each precision, with the most steps for which it is worth its cost.
_LEVELS = [
    (Precision(44, 0.0), math.inf),
    (Precision(140, 0.3), math.inf),
    (Precision(560, 0.3), 20_000),
    (Precision(2000, 0.3), 250),
    (Precision(8000, 0.3), 30),
    (Precision(40_000, 0.3), 8),
]
# The digits of a tiny probability are sought this deep; after few steps, down to the least float.
_LAST_FOR_DIGITS = 2
_FEW_STEPS = 30
_DIGITS = 1e-5
_MOST_OPERATIONS = 80
_WORST_ERROR = 1e-6
_ERROR_OF_A_STEP = 4e-12


class _Backlog(NamedTuple):
    run: Run
    earlier: _Backlog | None


class _Level(NamedTuple):
    """A filter, and the runs that it has yet to see. There is none if it has lost the belief."""

    filter: Filter | None
    backlog: _Backlog | None


class Panels(Block):
    """One real value at a time under continuous noise, in each row of a small table of modes.

    A deeper filter catches up only when it is needed, and never sees a step twice. So an outlier
    makes a tracker go through its history again at most once for each level.
    """

    def __init__(self, settings: Settings, levels: list[_Level], steps: int, first: int) -> None:
        self._settings, self._levels, self._steps, self._first = settings, levels, steps, first

    @classmethod
    def of(cls, run: Run, settings: Settings) -> Panels:
        if any(len(step.operations) > _MOST_OPERATIONS for step in run.steps):
            raise Unsuited("there are too many variables for a density in each of their modes")
        levels = [_Level(Filter(precision), None) for precision, _ in _LEVELS]
        return cls(settings, levels, 0, 0).after(run)

    def after(self, run: Run) -> Panels:
        levels = [
            _Level(state, state and _Backlog(run, backlog)) for state, backlog in self._levels
        ]
        later = Panels(self._settings, levels, self._steps + len(run), self._first)
        _, later._first = later._best(lambda state: (None, _relative_error(state.weight) / 2, True))
        levels[: later._first] = [_Level(None, None)] * later._first
        return later

    def log_weight(self) -> Estimate:
        def ask(state: Filter) -> tuple[Estimate, float, bool]:
            weight = state.weight
            log, error = state.unit + weight.log, _relative_error(weight)
            return Estimate(log, 2 * error + 8 * ROUNDING * abs(log), "quadrature"), error, True

        return self._best(ask)[0]

    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        def ask(state: Filter) -> tuple[Estimate, float, bool]:
            rows, is_partial = state.asked(
                [apply("if", given, apply("if", formula, ONE, -ONE), ZERO)]
            )
            yes, no = ([row.mass for row in rows if _values(row) == (n,)] for n in (1, -1))
            if not yes and not no:
                if is_partial:
                    raise TooShallow("no world near the belief meets the condition")
                raise ImpossibleCondition
            if not (yes and no) and not is_partial:
                return Estimate(float(bool(yes)), 0.0, "quadrature"), 0.0, True
            value, error = _share(total(yes), total(no))
            error += math.exp(-state.precision.depth + 4) * is_partial
            value = max(value, math.ulp(0.0)) if yes else value
            has_digits = error <= _DIGITS * value
            return Estimate(value, error + math.ulp(0.0), "quadrature"), error, has_digits

        return self._best(ask)[0]

    def expectation(self, term: Term) -> float:
        return refined_mean(self._mean, term)

    def _mean(self, term: Term) -> float:
        def ask(state: Filter) -> tuple[float, float, bool]:
            whole = state.weight
            sides = [apply("if", less(ZERO, side), side, ZERO) for side in (term, -term)]
            above, below = (
                total([row.mass for row in state.asked([side], "weight")[0]]) for side in sides
            )
            mean = math.exp(above.log - whole.log) - math.exp(below.log - whole.log)
            return mean, _relative_error(whole), True

        return self._best(ask)[0]

    def atoms(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        def ask(state: Filter) -> tuple[dict[tuple[Value, ...], float], float, bool]:
            whole, rows = state.weight, state.asked(terms, "atoms")[0]
            shares = {_values(row): min(math.exp(row.mass.log - whole.log), 1.0) for row in rows}
            has_digits = all(_relative_error(row.mass) <= _DIGITS for row in rows)
            return shares, _relative_error(whole), has_digits or len(rows) > 8

        return self._best(ask)[0]

    def density(self, term: Term, points: Floats) -> Floats:
        state, density = self._filter(self._first), np.zeros(points.shape)
        with np.errstate(all="ignore"):
            for row in state.asked([term])[0]:
                for real in row.reals.values():
                    logs = real.at(points - float(row.origin))[0]
                    density += np.exp(logs + (row.mass.log - state.weight.log))
        return density

    def sample(
        self, terms: Sequence[Term], count: int, random: np.random.Generator
    ) -> list[NDArray[Any]]:
        state = self._filter(self._first)
        rows = state.leading
        shares = np.exp([row.weight.log - state.weight.log for row in rows])
        counts = random.multinomial(count, shares / shares.sum()).tolist()
        sizes = [(row, size) for row, size in zip(rows, counts, strict=True) if size or not count]
        return shuffled([_drawn(row, terms, size, random) for row, size in sizes], random)

    def _filter(self, level: int) -> Filter:
        state, backlog = self._levels[level]
        if state is None:
            raise TooShallow("the evidence is too far out for panels")
        runs = []
        while backlog:
            runs.append(backlog.run)
            backlog = backlog.earlier
        try:
            for run in reversed(runs):
                state = state.after(run)
        except TooShallow:
            self._levels[level] = _Level(None, None)
            raise
        self._levels[level] = _Level(state, None)
        return state

    def _best(self, ask: Callable[[Filter], tuple[Answer, float, bool]]) -> tuple[Answer, int]:
        """`ask` gives an answer, its error, and whether its small values have their digits."""
        tolerance = self._settings.tolerance
        aim = tolerance or max(AIM, self._steps * _ERROR_OF_A_STEP)
        best: tuple[Answer, int] | None = None
        least, last = math.inf, _LAST_FOR_DIGITS + (self._steps <= _FEW_STEPS)
        failures: list[tuple[float, Outlier]] = []
        for level in range(self._first, len(_LEVELS)):
            if self._steps > _LEVELS[level][1] or (least <= aim and level > last):
                break
            if _is_hopeless(depth := _LEVELS[level][0].depth, failures):
                continue
            try:
                answer, error, has_digits = ask(self._filter(level))
            except TooShallow as failure:
                failures += [(depth, failure)] if isinstance(failure, Outlier) else []
                continue
            except Unsuited:
                if best is None:
                    raise
                break
            # Rounding is what is left when a deeper window does not help.
            if aim < least <= _WORST_ERROR and error > least / 4:
                break
            if error <= max(least, aim):
                best, least = (answer, level), error
            if error <= aim and has_digits:
                break
        if best is None or not least <= (tolerance or _WORST_ERROR):
            raise Unsuited("panels cannot vouch for their error here")
        return best


def _is_hopeless(depth: float, failures: list[tuple[float, Outlier]]) -> bool:
    """A window grows as the root of its depth, and what an outlier asks for falls ever more slowly.

    So the line through the last two failures shows the least that it will ask for at `depth`.
    """
    match failures[-2:]:
        case [(a, first), (b, second)] if first.position == second.position and depth > 1000:
            fall = max(first.depth - second.depth, 0) / (math.sqrt(b) - math.sqrt(a))
            return depth < second.depth - fall * (math.sqrt(depth) - math.sqrt(b)) < math.inf
    return False


def _values(row: Row) -> tuple[Value, ...]:
    return tuple(row.world.values())


def _relative_error(mass: Mass) -> float:
    return mass.error(mass.log) if mass.log > NOTHING else math.inf


def _share(yes: Mass, no: Mass) -> tuple[float, float]:
    """yes / (yes + no), and its error."""
    whole = total([yes, no]).log
    if whole == NOTHING:
        return 0.0, math.inf
    value, rest = math.exp(yes.log - whole), math.exp(no.log - whole)
    error = yes.error(whole) * rest + no.error(whole) * value
    return min(value, 1.0), 1.01 * error + 16 * ROUNDING * value


def _drawn(
    row: Row, terms: Sequence[Term], count: int, random: np.random.Generator
) -> list[NDArray[Any]]:
    known = {name: const(value) for name, value in row.world.items()}
    known |= {name: var(name) + const(row.origin) for name in row.reals}
    function = ArrayFunction([collected(substitute(term, known), row.reals) for term in terms])
    columns = function({name: real.sample(count, random) for name, real in row.reals.items()})
    return [np.broadcast_to(column, (count,)) for column in columns]
