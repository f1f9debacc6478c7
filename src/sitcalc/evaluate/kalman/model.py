"""One case of a step with its Jacobians, which takes a Gaussian forward and a message back.

    x' = f(z) ~ f(p) + A (z - p)        u = h(z) ~ h(p) + H (z - p)

for z = (x, noises), about a point p that is the mean unless a `Place` is given. The error is what
the tangents leave out. Small states go through straight-line code, and all others through numpy.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import gmpy2
import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.calculus import derivative
from sitcalc.evaluate.cases import NORMAL, Case
from sitcalc.evaluate.forms import is_affine, linear, varies
from sitcalc.evaluate.gaussian.factors import is_wide, to_wide, widened
from sitcalc.evaluate.kalman import equations, sites
from sitcalc.evaluate.kalman.equations import Affine, Array, Filtered
from sitcalc.evaluate.kalman.noises import Tail, standardized, tails
from sitcalc.evaluate.kalman.recurrence import Program
from sitcalc.evaluate.kalman.states import SMALL, Gaussians, State, packed, unpacked
from sitcalc.evaluate.straight_line import NO_VALUE, compiled
from sitcalc.memo import remembered
from sitcalc.terms import (
    ONE,
    ZERO,
    Term,
    apply,
    const,
    number_of,
    postorder,
    replace,
    substitute,
    value_of,
    var,
)
from sitcalc.terms.arrays import Floats, to_array
from sitcalc.terms.names import Auxiliary, Slot, without_slots
from sitcalc.terms.reals import WIDE
from sitcalc.terms.values import Value, to_float

Known = Any

NOT_EXACT = "it is not linear and Gaussian, or has too many modes"

# Tuning: a reading that is not linear gets a closer look if it narrows or moves what it reads by
# this many variances of its noise, or if its squared innovation is this many variances.
_SHARP, _SURPRISING = 9, 36
# Tolerance: a step may cancel this factor of a variance before it is done in wide numbers.
TAME = 1e5


class Window(NamedTuple):
    """The factor exp(-(row . z - centre)^2 / 2), which confines a component to one place."""

    row: Floats
    centre: float


class Place(NamedTuple):
    """Where a case is linearised, in x and the noises."""

    point: Sequence[float]
    windows: tuple[Window, ...] = ()


class Stepped(NamedTuple):
    """`alarm` is over 1 if the linearisation is in doubt. `cancelled` is as for `TAME`.

    `rivals` confine the case to where a surprising reading would be right.
    """

    state: State
    alarm: float = 0.0
    cancelled: float = 0.0
    rivals: tuple[Place, ...] = ()


class Model:
    """`reals` are the coordinates before the case, and `reals_after` those after it.

    What a model needs besides a state is `known`: the first `width` of the action's numbers, and
    then some terms of the exact values. For a wide state it is the world with all of these, exact.
    """

    _of_case: WeakKeyDictionary[Case, dict[Tail | None, Model]] = WeakKeyDictionary()

    def __init__(self, case: Case, reals: tuple[str, ...], width: int, tail: Tail | None) -> None:
        self.outcomes, self.order, self.dropped = case.outcomes, case.order, case.dropped
        self.reals, self.size = reals, len(reals) + len(case.noises)
        self.reals_after = tuple(sorted(n for n, t in case.values.items() if case.is_real(t)))
        self.updates = {n: t for n, t in case.values.items() if not case.is_real(t)}
        self._names = [*reals, *(name for name, _ in case.noises)]
        self._varying, self.width = frozenset(self._names), width
        # The numbers that `backward` gives about the noises.
        self.row_count = sum(range(len(reals) + 2, self.size + 2))
        standard, self.scales, log_share = standardized(case, tail)
        weighings = [sites.Weighing.of(factor, self._varying) for factor in case.likelihoods]
        self._weighings = [weighing for weighing in weighings if weighing]
        unread = (
            f.log
            for f, w in zip(case.likelihoods, weighings, strict=True)
            if not w and not sites.has_choices(f.log)
        )
        groups = [
            [case.values[name] for name in self.reals_after],
            [reading.residual for reading in case.readings],
            [*case.tests, *(weighing.argument for weighing in self._weighings)],
            [reading.deviation**2 for reading in case.readings],
            [apply("+", case.log_weight, log_share, *unread)],
            [weighing.seen for weighing in self._weighings],
        ]
        groups = [[substitute(term, standard) for term in group] for group in groups]
        self._exact = self._exact_parts([term for group in groups for term in group])
        inputs = {term: var(Slot(width + place)) for place, term in enumerate(self._exact)}
        groups = [[replace(term, inputs) for term in group] for group in groups]
        self._outputs, self.residuals, self._others, self.noises, logs, self._seen = groups
        self._log_weight, self._tests = logs[0], len(case.tests)
        self._is_still = not case.noises and self._outputs == list(map(var, self._names))
        self.has_normal_noises = all(law.family is NORMAL for _, law in case.noises)
        self.has_long_tails = bool(tails(case))
        self._is_curved = [not self._is_affine(residual) for residual in self.residuals]
        self.has_curved_readings = any(self._is_curved)
        self.is_partial = case.partial or len(self._weighings) < len(weighings)
        self.is_plain = not self._others and ZERO not in self.noises
        self.is_linear = (
            self.is_plain
            and not (case.partial or case.likelihoods)
            and self.has_normal_noises
            and not self.has_curved_readings
            and all(map(self._is_affine, self._outputs))
            and not any(varies(term, self._varying) for term in (*self.noises, *logs))
        )
        self.is_compiled = self.is_plain and self.size <= SMALL
        self._programs: dict[tuple[Callable[..., Program], bool], Program] = {}

    @classmethod
    def of(cls, case: Case, reals: tuple[str, ...], width: int, tail: Tail | None = None) -> Model:
        """`width` counts the action's numbers that come before the exact terms."""
        own = cls._of_case.setdefault(case, {})
        return own.get(tail) or own.setdefault(tail, cls(case, reals, width, tail))

    @property
    def needs_world(self) -> bool:
        return bool(self._exact or self._weighings or self.updates)

    def known(self, numbers: Known, world: Mapping[str, Value]) -> Known:
        """Differences of exact values, such as time stamps, are taken before they are rounded."""
        if not self._exact and not self._weighings:
            return numbers
        exact = [to_float(number_of(term, world)) for term in self._exact]
        rest = [{name: to_array(world[name]) for name in w.names} for w in self._weighings]
        return (*numbers, *exact, *rest)

    def values_after(self, world: Mapping[str, Value]) -> dict[str, Value]:
        return {name: value_of(term, world) for name, term in self.updates.items()}

    def forward(self, state: State, known: Known, place: Place | None = None) -> Stepped:
        if self._has_code(known, place):
            with suppress(*NO_VALUE):
                if after := self.forwards(bool(place)).function(state, known, *(place or ())[:1]):
                    return Stepped(after)
        log, mean, covariance = unpacked(state, len(self.reals))
        case = self._affine(mean, covariance, known, place)
        result = _filtered(covariance, case)
        after = packed(log + result.log, result.mean, result.covariance)
        cancelled = float(result.cancelled) if result.cancelled > TAME else 0.0
        if place:
            return Stepped(after, 0.0, cancelled)
        origin = np.append(mean, np.zeros(self.size - len(mean)))
        rivals = tuple(
            Place(tuple(origin), (Window(row / width, (middle - value + row @ origin) / width),))
            for row, value, (*_, update) in zip(
                case.jacobian, case.residuals, result.innovations, strict=True
            )
            for middle, width in update.fits
        )
        return Stepped(after, self._alarm(result, case.sensors), cancelled, rivals)

    def backward(
        self, state: State, after: State, later: State, known: Known, place: Place | None
    ) -> tuple[State, State]:
        """The message for `state` from that for the state `after`, and the rows of the noises."""
        if self._has_code(known, place):
            with suppress(*NO_VALUE):
                function = self.backwards(bool(place)).function
                output = function(later, state, after, known, *(place or ())[:1])
                return output[: len(state)], output[len(state) :]
        _, mean, covariance = unpacked(state, len(self.reals))
        case = self._affine(mean, covariance, known, place)
        if self.is_plain:
            found = list(map(equations.normal_site, case.sensors))
        else:
            updates = zip(case.sensors, _filtered(covariance, case).innovations, strict=True)
            found = [equations.site_of(sensor, *update) for sensor, update in updates]
        count = len(self.reals_after)
        centre, message = np.asarray(after[1 : 1 + count]), unpacked(later, count)
        message, rows = equations.backward(message, centre, case, found, len(mean))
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

    def forwards(self, is_placed: bool = False) -> Program:
        """From a state, what is known, and a point if it `is_placed`, to the state after.

        It gives up where `forward` must have a closer look.
        """
        return self._program(Model._forward_program, is_placed)

    def backwards(self, is_placed: bool) -> Program:
        """From the later message and the other arguments of `backward`, to both its results."""
        return self._program(Model._backward_program, is_placed)

    @remembered
    def read_places(self) -> list[int]:
        """The coordinates of z that the normal readings depend on."""
        names = frozenset[str]().union(*(term.names for term in self.residuals))
        return [place for place, name in enumerate(self._names) if name in names]

    def whitened(self, points: Floats, known: Known) -> tuple[Floats, Floats]:
        """The residuals in deviations, and their Jacobians, at many rows of `read_places`."""
        count, rows = len(self.read_places), len(self.residuals)
        values = self._whitened(points.T, known)
        table = np.empty((len(points), len(values)))
        for place, column in enumerate(values):
            table[:, place] = column
        return table[:, :rows], table[:, rows:].reshape(len(points), rows, count)

    @remembered
    def _whitened(self) -> Callable[..., Any]:
        names = [self._names[place] for place in self.read_places]
        others = dict.fromkeys(self._varying.difference(names), ONE)
        scales = [substitute(apply("sqrt", noise), others) for noise in self.noises]
        pairs = [(r, ONE if s is ZERO else s) for r, s in zip(self.residuals, scales, strict=True)]
        slopes = [derivative(r, name) / scale for r, scale in pairs for name in names]
        outputs = [r / scale for r, scale in pairs] + slopes
        return compiled([list(map(var, names)), self._inputs], [outputs], on_arrays=True)

    @remembered
    def _inputs(self) -> list[Term]:
        return [var(Slot(place)) for place in range(self.width + len(self._exact))]

    @remembered
    def _rows(self) -> list[Term]:
        return [*([] if self._is_still else self._outputs), *self.residuals, *self._others]

    @remembered
    def _jacobian(self) -> Array:
        entries = [derivative(term, name) for term in self._rows for name in self._names]
        return np.array(entries, object).reshape(len(self._rows), self.size)

    @remembered
    def _numeric(self) -> tuple[Floats, Any, Callable[..., Any]]:
        """The Jacobian's constant entries, where the others are, and code for all that varies."""
        entries = self._jacobian.ravel().tolist()
        fixed = [0.0 if term.names else to_float(number_of(term, {})) for term in entries]
        places = np.array([place for place, term in enumerate(entries) if term.names], np.intp)
        outputs = [self._rows, [entries[p] for p in places], self.noises, self._seen]
        code = compiled([list(map(var, self._names)), self._inputs], [*outputs, [self._log_weight]])
        return np.array(fixed), places, code

    def _affine(
        self, mean: Floats, covariance: Floats, known: Known, place: Place | None
    ) -> Affine:
        origin = np.concatenate([mean, np.zeros(self.size - len(mean))])
        if is_wide(mean):
            return self._wide(origin, known)
        fixed, places, code = self._numeric
        for point in _nudged(np.asarray(place.point) if place else origin, covariance):
            try:
                values, slopes, noises, seen, (log,) = code(point.tolist(), known)
                break
            except NO_VALUE:
                continue
        else:
            raise Unsuited("a term has no value or no slope near the mean")
        jacobian = fixed.copy()
        jacobian[places] = slopes
        jacobian = jacobian.reshape(len(values), self.size)
        sensors = [*noises, *[sites.negative] * self._tests]
        for weighing, near, rest in zip(
            self._weighings, seen, known[len(self._inputs) :], strict=True
        ):
            sensors.append(partial(sites.weighed, partial(weighing.log, rest), near))
        values = np.asarray(values) + jacobian @ (origin - point)
        if place and place.windows:
            rows, centres = map(np.array, zip(*place.windows, strict=True))
            # They go first, so that the other sites see how narrow the component is.
            first = 0 if self._is_still else len(self._outputs)
            jacobian = np.insert(jacobian, first, rows, axis=0)
            values = np.insert(values, first, rows @ origin - centres)
            sensors = [1.0] * len(rows) + sensors
            log += len(rows) * math.log(math.tau) / 2
        return self._split(mean, values, jacobian, sensors, log)

    def _wide(self, origin: Array, world: Mapping[str, Value]) -> Affine:
        """Of a linear case, with coefficients that have not been rounded to floats."""
        if not self.is_linear:
            raise Unsuited(NOT_EXACT)
        inputs = zip(self._inputs[self.width :], self._exact, strict=True)
        at = {name.label: number_of(term, world) for name, term in inputs}
        at |= dict(world) | dict.fromkeys(self._names, ZERO.label)
        wide: Any = np.frompyfunc(lambda term: to_wide(number_of(term, at)), 1, 1)
        jacobian, offsets = wide(self._jacobian), wide(np.array(self._rows, object))
        noises, mean = list(map(wide, self.noises)), origin[: len(self.reals)]
        values = offsets + jacobian @ origin
        return self._split(mean, values, jacobian, noises, wide(self._log_weight))

    def _split(self, mean: Array, values: Array, jacobian: Array, sensors: Any, log: Any) -> Affine:
        if self._is_still:
            return Affine(None, mean, jacobian, values, sensors, log)
        count = len(self._outputs)
        return Affine(
            jacobian[:count], values[:count], jacobian[count:], values[count:], sensors, log
        )

    def _alarm(self, result: Filtered, noises: Sequence[Any]) -> Any:
        alarm: Any = 0
        updates = zip(self._is_curved, noises, result.innovations, strict=False)
        for is_curved, noise, (innovation, variance, update) in updates:
            if is_curved:
                moved = variance * update.slope
                narrowed = (variance + moved * moved) / (noise * _SHARP + 1e-300)
                alarm = alarm + narrowed - innovation * update.slope / _SURPRISING
        return alarm

    def _is_affine(self, term: Term) -> bool:
        return is_affine(linear(term, self._varying))

    def _has_code(self, known: Known, place: Place | None) -> bool:
        return self.is_compiled and type(known) is not dict and not (place and place.windows)

    def _exact_parts(self, terms: list[Term]) -> list[Term]:
        """The largest subterms that mention exact values and no real, or are not arithmetic."""

        def is_exact(node: Term) -> bool:
            if not node.names or varies(node, self._varying):
                return False
            return sites.has_choices(node) or bool(without_slots(node.names))

        return list(filter(is_exact, postorder(terms, lambda node: not is_exact(node))))

    def _symbolic(self, is_placed: bool) -> tuple[list[list[Term | None]], Array, Affine]:
        """The inputs of straight-line code, and the covariance and the case in terms of them."""
        state, mean, covariance = _variables("state", len(self.reals))
        origin = np.array([*mean, *[ZERO] * (self.size - len(mean))], object)
        points = [var(Auxiliary("point", i)) for i in range(self.size)]
        point = np.array(points, object) if is_placed and not self.is_linear else origin
        at: Any = np.frompyfunc(
            partial(substitute, bindings=dict(zip(self._names, point, strict=True))), 1, 1
        )
        jacobian, values = at(self._jacobian), at(np.array(self._rows, object))
        values = values + jacobian @ (origin - point)
        noises = [at(noise) for noise in self.noises]
        case = self._split(mean, values, jacobian, noises, at(self._log_weight))
        return [state, [*self._inputs], [*points]][: 2 + is_placed], covariance, case

    def _program(self, make: Callable[[Model, bool], Program], is_placed: bool) -> Program:
        key = make, is_placed
        return self._programs.get(key) or self._programs.setdefault(key, make(self, is_placed))

    def _forward_program(self, is_placed: bool) -> Program:
        inputs, covariance, case = self._symbolic(is_placed)
        result = equations.forward(covariance, case)
        limit = (ZERO + result.cancelled) * const(1 / TAME)
        limit = limit if is_placed else limit + self._alarm(result, case.sensors)
        after = _terms(inputs[0][0] + result.log, result.mean, result.covariance)
        return Program(inputs, after, limit)

    def _backward_program(self, is_placed: bool) -> Program:
        (state, *inputs), _, case = self._symbolic(is_placed)
        after, centre, _ = _variables("after", len(self.reals_after))
        later, *message = _variables("later", len(self.reals_after))
        found = list(map(equations.normal_site, case.sensors))
        before, rows = equations.backward(
            Gaussians(later[0], *message), centre, case, found, len(self.reals)
        )
        return Program([later, state, after, *inputs], _terms(*before, *rows))


def _filtered(covariance: Floats, case: Affine) -> Filtered:
    """After a vague prior, a sharp reading leaves a difference that floats have lost."""
    result = equations.forward(covariance, case)
    if not result.cancelled > TAME or is_wide(covariance):
        return result
    with gmpy2.context(WIDE):
        log, mean, covariance, innovations, _ = equations.forward(widened(covariance), case)
    mean, covariance = mean.astype(float), covariance.astype(float)
    return Filtered(float(log), mean, covariance, innovations, result.cancelled)


def _nudged(point: Floats, covariance: Floats) -> Iterator[Floats]:
    """`point`, and some near it, since a distance has no slope where it is 0."""
    yield point
    deviations = np.ones(len(point))
    deviations[: len(covariance)] = np.sqrt(abs(covariance.diagonal()))
    for share in (0.01, -0.01, 0.3, -0.3, 1.0, -1.0, 3.0, -3.0):
        yield point + share * deviations * np.cos(np.arange(len(point)) / 3)


def _variables(role: str, count: int) -> tuple[list[Any], Array, Array]:
    """Those of a state or a message: as code unpacks them, the vector, and the matrix."""
    flat = np.array([var(Auxiliary(role, i)) for i in range(1 + count + count * count)], object)
    _, vector, cells = unpacked(flat, count)
    is_lower = np.tri(count, dtype=bool)
    matrix, cells[~is_lower] = np.where(is_lower, cells, cells.T), None
    return list(flat), vector, matrix


def _terms(*parts: Any) -> list[Term]:
    items = (item for part in parts for item in np.ravel(np.array(part, object)))
    return [item if isinstance(item, Term) else const(item) for item in items]
