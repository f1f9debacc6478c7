"""Takes a Gaussian forward through one linearised case, and a message back.

Both ways are those of `equations`. For a small state they are run once on terms, which gives
straight-line code. Larger states, and steps at which that code gives up, go through numpy.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import gmpy2
import numpy as np

from sitcalc.evaluate.cases import Case
from sitcalc.evaluate.gaussian.factors import is_wide, widened
from sitcalc.evaluate.kalman import equations
from sitcalc.evaluate.kalman.equations import Affine, Array, Filtered
from sitcalc.evaluate.kalman.linearization import Known, Linearization, Place, Window
from sitcalc.evaluate.kalman.noises import Tail
from sitcalc.evaluate.kalman.recurrence import Program
from sitcalc.evaluate.kalman.states import SMALL, Gaussians, Mode, State, packed, unpacked
from sitcalc.evaluate.straight_line import NO_VALUE, compiled, economical
from sitcalc.memo import kept_on_first, remembered
from sitcalc.terms import ZERO, Term, const, value_of, var
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.names import Auxiliary, slots_in
from sitcalc.terms.reals import WIDE
from sitcalc.terms.values import Value

# Tuning: a reading that is not linear gets a closer look if it narrows or moves what it reads by
# this many variances of its noise, or if its squared innovation is this many variances.
_SHARP, _SURPRISING = 9, 36
# Tolerance: a step may cancel this factor of a variance before it is done in wide numbers.
TAME = 1e5


class Stepped(NamedTuple):
    """`alarm` is over 1 if the linearisation is in doubt. `cancelled` is 0, or else over `TAME`.

    `alternatives` confine the case to where a surprising reading would be right.
    """

    state: State
    alarm: float = 0.0
    cancelled: float = 0.0
    alternatives: tuple[Place, ...] = ()


class Model(Linearization):
    _of_case: WeakKeyDictionary[Case, dict[Tail | None, Model]] = WeakKeyDictionary()

    def __init__(self, case: Case, reals: tuple[str, ...], width: int, tail: Tail | None) -> None:
        super().__init__(case, reals, width, tail)
        self.compiled: dict[Any, Program] = {}
        self.has_code = self.is_plain and self.size <= SMALL

    @classmethod
    def of(cls, case: Case, reals: tuple[str, ...], width: int, tail: Tail | None = None) -> Model:
        """`width` counts the action's numbers that come before the exact terms."""
        own = cls._of_case.setdefault(case, {})
        return own.get(tail) or own.setdefault(tail, cls(case, reals, width, tail))

    @remembered
    def is_steady(self) -> bool:
        """Whether it has code, and what it knows of the exact values is the same each time."""
        is_mixed = any(slots_in(term.names) for term in self._exact)
        return self.has_code and self.reals_after == self.reals and not (self.updates or is_mixed)

    @property
    def row_count(self) -> int:
        """How many numbers `backward` gives about the noises."""
        return sum(range(len(self.reals) + 2, self.size + 2))

    def mode_after(self, mode: Mode, world: Mapping[str, Value]) -> Mode:
        gone = self.dropped.union(self.reals_after)
        values = {name: value for name, value in mode.values if name not in gone}
        values |= {name: value_of(term, world) for name, term in self.updates.items()}
        return Mode(self.reals_after, tuple(sorted(values.items())), mode.order + self.order)

    def forward(self, state: State, known: Known, place: Place | None = None) -> Stepped:
        if self._takes_code(known, place):
            with suppress(*NO_VALUE):
                function = self.forwards(bool(place), ZERO).function
                if after := function(state, known, *(place or ())[:1]):
                    return Stepped(after)
        log, mean, covariance = unpacked(state, len(self.reals))
        result = _filtered(covariance, case := self.about(mean, covariance, known, place))
        after = packed(log + result.log, result.mean, result.covariance)
        cancelled = float(equations.cancelled(covariance, case, result)) if self.is_linear else 0.0
        if place or self.is_linear:
            return Stepped(after, 0.0, cancelled if cancelled > TAME else 0.0)
        origin = np.append(mean, np.zeros(self.size - len(mean)))
        each = zip(case.jacobian, case.residuals, result.innovations, strict=True)
        windows = (
            Window(row / width, (middle - value + row @ origin) / width)
            for row, value, (*_, update) in each
            for middle, width in update.fits
        )
        alternatives = tuple(Place(tuple(origin), (window,)) for window in windows)
        return Stepped(after, self._alarm(result, case.sensors), 0.0, alternatives)

    def backward(
        self, state: State, after: State, later: State, known: Known, place: Place | None
    ) -> tuple[State, State]:
        """The message for `state` from that for the state `after`, and the rows of the noises."""
        if self._takes_code(known, place):
            with suppress(*NO_VALUE):
                function = self.backwards(bool(place), False).function
                output = function(later, state, after, known, *(place or ())[:1])
                return output[: len(state)], output[len(state) :]
        _, mean, covariance = unpacked(state, len(self.reals))
        case = self.about(mean, covariance, known, place)
        if self.is_plain:
            sites = list(map(equations.normal_site, case.sensors))
        else:
            updates = zip(case.sensors, _filtered(covariance, case).innovations, strict=True)
            sites = [equations.site_of(sensor, *update) for sensor, update in updates]
        count = len(self.reals_after)
        centre, message = np.asarray(after[1 : 1 + count]), unpacked(later, count)
        message, rows = equations.backward(message, centre, case, sites, len(mean))
        return packed(*message), tuple(np.concatenate([[], *rows]).tolist())

    def noises_given(self, gaps: Floats, rows: Floats) -> tuple[Floats, Floats]:
        """For each row of `gaps` from the mean, the means of the noises and their own variances."""
        start, size = 0, len(self.reals)
        variances = np.zeros((len(gaps), self.size - size, self.size - size))
        for place, count in enumerate(range(size, self.size)):
            own, start = rows[:, start : start + count + 2], start + count + 2
            variances[:, place, place] = variance = 1 / (1 + own[:, 1])
            gaps = np.column_stack([gaps, (own[:, 0] - np.vecdot(own[:, 2:], gaps)) * variance])
        return gaps[:, size:], variances

    @kept_on_first
    def forwards(self, is_placed: bool, limit: Term) -> Program:
        """From a state, what is known, and a point if it `is_placed`, to the state after.

        It gives up where `forward` must have a closer look, or where `limit` is over 1.
        """
        inputs, covariance, case = self._symbolic(is_placed)
        result = equations.forward(covariance, case)
        limit += _sharpness(case, result) * const(1 / TAME)
        limit += 0 if is_placed else self._alarm(result, case.sensors)
        *after, limit = economical(_terms(inputs[0][0] + result.log, *result[1:3], limit))
        return Program(inputs, after, limit)

    @kept_on_first
    def backwards(self, is_placed: bool, is_alone: bool) -> Program:
        """From the later message and the other arguments of `backward`, to both its results.

        If it `is_alone`, the state after it has not been merged with another.
        """
        (state, *inputs), _, case = self._symbolic(is_placed)
        after, (_, centre, _) = _variables("after", len(self.reals_after))
        centre = case.offset if is_alone and not self.residuals else centre
        later, message = _variables("later", len(self.reals_after))
        sites = list(map(equations.normal_site, case.sensors))
        before, rows = equations.backward(message, centre, case, sites, len(self.reals))
        return Program([later, state, after, *inputs], economical(_terms(*before, *rows)))

    def cancelled(self, states: Floats, knowns: Floats, places: Integers) -> Floats:
        """As in `equations`, at some rows of a table of states and of what is known."""
        program = self.forwards(False, ZERO)
        return self._cancelled(
            program.columns(0, states, places), program.columns(1, knowns, places)
        )

    @remembered
    def _cancelled(self) -> Callable[..., Any]:
        inputs, covariance, case = self._symbolic(False)
        factor = equations.cancelled(covariance, case, equations.forward(covariance, case))
        return compiled(inputs, [_terms(factor)], on_arrays=True)

    def _takes_code(self, known: Known, place: Place | None) -> bool:
        return self.has_code and type(known) is not dict and not (place and place.windows)

    def _alarm(self, result: Filtered, noises: Sequence[Any]) -> Any:
        alarm: Any = 0
        updates = zip(self._is_curved, noises, result.innovations, strict=False)
        for is_curved, noise, (innovation, variance, update) in updates:
            if is_curved:
                moved = variance * update.slope
                narrowed = (variance + moved * moved) / (noise * _SHARP + 1e-300)
                alarm = alarm + narrowed - innovation * update.slope / _SURPRISING
        return alarm

    def _symbolic(self, is_placed: bool) -> tuple[list[list[Any]], Array, Affine]:
        """The inputs of straight-line code, and the covariance and the case in terms of them."""
        state, (_, mean, covariance) = _variables("state", len(self.reals))
        point = [var(Auxiliary("point", i)) for i in range(self.size)] if is_placed else None
        inputs = [state, self.inputs] if point is None else [state, self.inputs, point]
        return inputs, covariance, self.in_terms(mean, point)


def _sharpness(case: Affine, result: Filtered) -> Any:
    """The variances of what the normal readings read, over those of their noises."""
    pairs = zip(result.innovations, case.sensors, strict=True)
    return sum(own / noise for (_, own, _), noise in pairs if noise and not callable(noise))


def _filtered(covariance: Floats, case: Affine) -> Filtered:
    """After a vague prior, a sharp reading leaves a difference that floats have lost."""
    result = equations.forward(covariance, case)
    if is_wide(covariance) or not _sharpness(case, result) > TAME:
        return result
    with gmpy2.context(WIDE):
        log, mean, covariance, innovations = equations.forward(widened(covariance), case)
    return Filtered(float(log), mean.astype(float), covariance.astype(float), innovations)


def _variables(role: str, count: int) -> tuple[list[Any], Gaussians]:
    """Those of a state or a message: as code unpacks them, with one triangle, and in its parts."""
    flat = np.array([var(Auxiliary(role, i)) for i in range(1 + count + count * count)], object)
    _, vector, cells = unpacked(flat, count)
    is_lower = np.tri(count, dtype=bool)
    matrix, cells[~is_lower] = np.where(is_lower, cells, cells.T), None
    return list(flat), Gaussians(flat[0], vector, matrix)


def _terms(*parts: Any) -> list[Term]:
    items = (item for part in parts for item in np.ravel(np.array(part, object)))
    return [item if isinstance(item, Term) else const(item) for item in items]
