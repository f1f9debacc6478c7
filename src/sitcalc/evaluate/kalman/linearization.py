"""One case of a step with its Jacobians, about any point: in floats, in wide numbers, or as terms.

    x' = f(z) ~ f(p) + A (z - p)        u = h(z) ~ h(p) + H (z - p)

for z = (x, noises), about a point p that is the mean unless a `Place` is given. Each u is what a
normal reading, a test or another likelihood depends on. The error is what the tangents leave out.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.calculus import derivative
from sitcalc.evaluate.cases import NORMAL, Case
from sitcalc.evaluate.forms import is_affine, linear, varies
from sitcalc.evaluate.gaussian.factors import is_wide, to_wide
from sitcalc.evaluate.kalman import sites
from sitcalc.evaluate.kalman.equations import Affine, Array
from sitcalc.evaluate.kalman.noises import Tail, standardized, tails
from sitcalc.evaluate.straight_line import NO_VALUE, compiled
from sitcalc.memo import remembered
from sitcalc.terms import ONE, ZERO, Term, apply, number_of, postorder, replace, substitute, var
from sitcalc.terms.arrays import Floats, to_array
from sitcalc.terms.names import Slot, without_slots
from sitcalc.terms.values import Value, to_float

# The first `width` of an action's numbers, then some terms of the exact values, then what each
# other likelihood needs. For a wide state it is instead a dictionary of all exact values.
Known = Any

NOT_EXACT = "it is not linear and Gaussian, or has too many modes"


class Window(NamedTuple):
    """The factor exp(-(row . z - centre)^2 / 2), which confines a component to one place."""

    row: Floats
    centre: float


class Place(NamedTuple):
    """Where a case is linearised, in x and the noises."""

    point: Sequence[float]
    windows: tuple[Window, ...] = ()


class Linearization:
    """`reals` are the coordinates before the case, and `reals_after` those after it.

    `residuals` are the normal readings, with the variances in `noises`. It `is_plain` if there are
    no others and none is exact, and `is_partial` if something was left out or not checked.
    """

    def __init__(self, case: Case, reals: tuple[str, ...], width: int, tail: Tail | None) -> None:
        self.outcomes, self.order, self.dropped = case.outcomes, case.order, case.dropped
        self.reals, self.size, self.width = reals, len(reals) + len(case.noises), width
        self.reals_after = tuple(sorted(n for n, t in case.values.items() if case.is_real(t)))
        self.updates = {n: t for n, t in case.values.items() if not case.is_real(t)}
        self._names = [*reals, *(name for name, _ in case.noises)]
        self._varying = frozenset(self._names)
        self._take_terms(case, tail)
        self.known_count = width + len(self._exact)
        self._is_still = not case.noises and self._outputs == list(map(var, self._names))
        self._is_curved = [not self._is_affine(residual) for residual in self.residuals]
        self.has_curved_readings = any(self._is_curved)
        self.has_long_tails = bool(tails(case))
        self.is_partial = case.partial or len(self._weighings) < len(case.likelihoods)
        self.is_plain = not self._others and ZERO not in self.noises
        self._is_limited = (
            bool(case.tests)
            or len(self._weighings) < len(case.likelihoods)
            or ZERO in self.noises
            or any(law.support != (None, None) for _, law in case.noises)
            or any(sites.has_choices(factor.log) for factor in case.likelihoods)
        )
        self.is_linear = (
            self.is_plain
            and all(law.family is NORMAL for _, law in case.noises)
            and not (self.is_partial or self.has_curved_readings)
            and all(map(self._is_affine, self._outputs))
            and not any(varies(term, self._varying) for term in (*self.noises, self._log_weight))
        )

    def _take_terms(self, case: Case, tail: Tail | None) -> None:
        """Over standard noises, and with a further slot for each part that is computed exactly."""
        standard, self.scales, log_share = standardized(case, tail)
        weighings = {f: sites.Weighing.of(f, self._varying) for f in case.likelihoods}
        self._weighings = [own for f in case.likelihoods if (own := weighings[f])]
        unread = (f.log for f in case.likelihoods if not (weighings[f] or sites.has_choices(f.log)))
        groups = [
            [case.values[name] for name in self.reals_after],
            [reading.residual for reading in case.readings],
            [*case.tests, *(weighing.argument for weighing in self._weighings)],
            [reading.deviation**2 for reading in case.readings],
            [weighing.seen for weighing in self._weighings],
            [apply("+", case.log_weight, log_share, *unread)],
        ]
        groups = [[substitute(term, standard) for term in group] for group in groups]
        self._exact = self._exact_parts([term for group in groups for term in group])
        inputs = {term: var(Slot(place)) for place, term in enumerate(self._exact, self.width)}
        groups = [[replace(term, inputs) for term in group] for group in groups]
        self._outputs, self.residuals, self._others, self.noises, self._seen, logs = groups
        self._log_weight, self._tests = logs[0], len(case.tests)

    def known(self, numbers: Sequence[float], world: Mapping[str, Value]) -> Known:
        """Differences of exact values, such as time stamps, are taken before they are rounded."""
        if not self._exact and not self._weighings:
            return numbers
        exact = [to_float(number_of(term, world)) for term in self._exact]
        rest = [{name: to_array(world[name]) for name in w.names} for w in self._weighings]
        return (*numbers, *exact, *rest)

    def about(self, mean: Floats, covariance: Floats, known: Known, place: Place | None) -> Affine:
        origin = np.concatenate([mean, np.zeros(self.size - len(mean))])
        if is_wide(mean):
            return self._in_wide_numbers(origin, known)
        (fixed, places, code), numbers = self._in_floats, known[: self.known_count]
        for point in _nudged(np.asarray(place.point) if place else origin, covariance):
            try:
                values, slopes, noises, seen, (log,) = code(point.tolist(), numbers)
                break
            except NO_VALUE:
                continue
        else:
            raise Unsuited("a term has no value or no slope near the mean")
        jacobian = fixed.copy()
        jacobian.flat[places] = slopes
        sensors = [*noises, *[sites.negative] * self._tests]
        for weighing, near, rest in zip(
            self._weighings, seen, known[self.known_count :], strict=True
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
        return self._affine(mean, values, jacobian, sensors, log)

    def in_terms(self, mean: Array, point: Sequence[Term] | None) -> Affine:
        """Of a plain case, over `inputs` and the variables of `mean` and `point`."""
        origin = np.array([*mean, *[ZERO] * (self.size - len(mean))], object)
        about = origin if point is None or self.is_linear else np.array(point, object)
        bindings = dict(zip(self._names, about, strict=True))
        return self._evaluated(partial(substitute, bindings=bindings), origin, about)

    @remembered
    def has_hard_limits(self) -> bool:
        """Whether a Gaussian may have weight where the case has none, as between rounded values."""
        pairs = ((term, name) for term in self._outputs for name in term.names & self._varying)
        return self._is_limited or any(derivative(term, name) is ZERO for term, name in pairs)

    @remembered
    def inputs(self) -> list[Term]:
        """The variables for the numbers that it knows."""
        return [var(Slot(place)) for place in range(self.known_count)]

    @remembered
    def read_places(self) -> list[int]:
        """The coordinates of z that the normal readings depend on."""
        names = frozenset[str]().union(*(term.names for term in self.residuals))
        return [place for place, name in enumerate(self._names) if name in names]

    def whitened(self, points: Floats, known: Known) -> tuple[Floats, Floats]:
        """The residuals in deviations, and their Jacobians, at many rows of `read_places`."""
        count, rows = len(self.read_places), len(self.residuals)
        values = self._whitened(points.T, known[: self.known_count])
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
        return compiled([list(map(var, names)), self.inputs], [outputs], on_arrays=True)

    @remembered
    def _rows(self) -> list[Term]:
        return [*([] if self._is_still else self._outputs), *self.residuals, *self._others]

    @remembered
    def _jacobian(self) -> Array:
        entries = [derivative(term, name) for term in self._rows for name in self._names]
        return np.array(entries, object).reshape(len(self._rows), self.size)

    @remembered
    def _in_floats(self) -> tuple[Floats, Any, Callable[..., Any]]:
        """The Jacobian's constant entries, where the others are, and code for all that varies."""
        entries = self._jacobian.ravel().tolist()
        fixed = [0.0 if term.names else to_float(number_of(term, {})) for term in entries]
        places = np.array([place for place, term in enumerate(entries) if term.names], np.intp)
        outputs = [self._rows, [entries[p] for p in places], self.noises, self._seen]
        code = compiled([list(map(var, self._names)), self.inputs], [*outputs, [self._log_weight]])
        return np.reshape(fixed, self._jacobian.shape), places, code

    def _in_wide_numbers(self, origin: Array, world: Mapping[str, Value]) -> Affine:
        """Of a linear case, with coefficients that have not been rounded to floats."""
        if not self.is_linear:
            raise Unsuited(NOT_EXACT)
        at = {**world, **dict.fromkeys(self._names, ZERO.label)}
        at |= {Slot(p): number_of(term, world) for p, term in enumerate(self._exact, self.width)}
        return self._evaluated(lambda term: to_wide(number_of(term, at)), origin, 0)

    def _evaluated(self, value: Callable[[Term], Any], origin: Array, point: Any) -> Affine:
        """`value` gives that of a term at `point`."""
        each: Any = np.frompyfunc(value, 1, 1)
        jacobian, noises = each(self._jacobian), list(map(value, self.noises))
        values = each(np.array(self._rows, object)) + jacobian @ (origin - point)
        mean = origin[: len(self.reals)]
        return self._affine(mean, values, jacobian, noises, value(self._log_weight))

    def _affine(self, mean: Array, rows: Array, jacobian: Array, sensors: Any, log: Any) -> Affine:
        if self._is_still:
            return Affine(None, mean, jacobian, rows, sensors, log)
        count = len(self._outputs)
        return Affine(jacobian[:count], rows[:count], jacobian[count:], rows[count:], sensors, log)

    def _is_affine(self, term: Term) -> bool:
        return is_affine(linear(term, self._varying))

    def _exact_parts(self, terms: list[Term]) -> list[Term]:
        """The largest subterms that mention exact values and no real, or are not arithmetic."""

        def is_exact(node: Term) -> bool:
            if not node.names or varies(node, self._varying):
                return False
            return sites.has_choices(node) or bool(without_slots(node.names))

        return list(filter(is_exact, postorder(terms, lambda node: not is_exact(node))))


def _nudged(point: Floats, covariance: Floats) -> Iterator[Floats]:
    """`point`, and some near it, since a distance has no slope where it is 0."""
    yield point
    deviations = np.ones(len(point))
    deviations[: len(covariance)] = np.sqrt(abs(covariance.diagonal()))
    for share in (0.01, -0.01, 0.3, -0.3, 1.0, -1.0, 3.0, -3.0):
        yield point + share * deviations * np.cos(np.arange(len(point)) / 3)
