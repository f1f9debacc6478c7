"""One case of a step with its Jacobians, which takes a Gaussian forward and a message back.

Each noise is its law's mean plus its deviation times a standard normal value, whatever the law. A
state is one flat sequence: the log weight, the mean, and the covariance row by row. A message is
laid out alike. Small states go through straight-line code, and all others through numpy.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import gmpy2
import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.calculus import derivative
from sitcalc.evaluate.cases import NORMAL, Case, Likelihood
from sitcalc.evaluate.forms import is_affine, linear, varies
from sitcalc.evaluate.gaussian.factors import widened
from sitcalc.evaluate.kalman import equations, sites
from sitcalc.evaluate.kalman.equations import Affine, Array, Filtered, Message
from sitcalc.evaluate.straight_line import NO_VALUE, compiled
from sitcalc.memo import remembered
from sitcalc.steps.distributions import Law
from sitcalc.steps.families import ALL_INTEGERS, ALL_REALS
from sitcalc.steps.logarithms import logarithm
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
from sitcalc.terms.arrays import ArrayFunction, Floats, to_array
from sitcalc.terms.names import Auxiliary, Slot, without_slots
from sitcalc.terms.reals import WIDE
from sitcalc.terms.values import Value, to_float

State = Sequence[float]
Known = Sequence[Any]

# Tuning: the most reals and noises for which straight-line code beats numpy.
_SMALL = 10
# Tuning: the deviation that stands for an even spread over all numbers.
_VAGUE = const(10**6)
# Tuning: a reading that is not linear gets a closer look if it narrows or moves what it reads by
# this many variances of its noise, or if its squared innovation is this many variances.
_SHARP, _SURPRISING = 9, 36
# Tolerance: an update may cancel this factor of a variance before it is done in wide numbers.
TAME = 1e5

# Tunings: the widths of the normal laws for a long tail, and the most noises that get them.
_TAIL_SCALES, _MOST_TAILS = (3, 8, 25), 6


class Window(NamedTuple):
    """The factor exp(-(row . z - centre)^2 / 2), which confines a component to one place."""

    row: Floats
    centre: float


class Place(NamedTuple):
    """Where a case is linearised, in x and the noises."""

    point: Sequence[float]
    windows: tuple[Window, ...] = ()


class Tail(NamedTuple):
    """A long tail of the noise at this place, as one more normal law, `scale` times as wide."""

    noise: int
    scale: int


class Stepped(NamedTuple):
    """`alarm` is over 1 if the linearisation is in doubt. `cancelled` is as for `TAME`.

    `rivals` confine the case to where a surprising reading would be right.
    """

    state: State
    alarm: float = 0.0
    cancelled: float = 0.0
    rivals: tuple[Place, ...] = ()


class _Weighing(NamedTuple):
    """A likelihood as a function of the one real term `argument`."""

    argument: Term
    function: ArrayFunction
    names: tuple[str, ...]


class Model:
    """`reals` are the coordinates before the case, and `reals_after` those after it.

    What a model needs besides a state is `known`: the action's numbers, and then some terms of the
    exact values.
    """

    _of_case: WeakKeyDictionary[Case, dict[Tail | None, Model]] = WeakKeyDictionary()

    def __init__(self, case: Case, reals: tuple[str, ...], width: int, tail: Tail | None) -> None:
        self.outcomes, self.order, self.dropped = case.outcomes, case.order, case.dropped
        self.reals, self.size = reals, len(reals) + len(case.noises)
        self.reals_after = tuple(sorted(n for n, t in case.values.items() if case.is_real(t)))
        self.updates = {n: t for n, t in case.values.items() if not case.is_real(t)}
        self._names = [*reals, *(name for name, _ in case.noises)]
        self._varying, self._width = frozenset(self._names), width
        standard: dict[str, Term] = {}
        self.scales = [1] * len(case.noises)
        if tail:
            self.scales[tail.noise] = tail.scale
            weight = _log_weight_of(case.noises[tail.noise][1], tail.scale)
            case = dataclasses.replace(case, log_weight=case.log_weight + weight)
        for (name, law), scale in zip(case.noises, self.scales, strict=True):
            mean, deviation = (substitute(term, standard) for term in moments(law))
            standard[name] = mean + deviation * scale * var(name)
        weighings = [_weighing(factor, self._varying) for factor in case.likelihoods]
        self._weighings = [weighing for weighing in weighings if weighing]
        unread = (
            f.log
            for f, w in zip(case.likelihoods, weighings, strict=True)
            if not w and not _has_choices(f.log)
        )
        groups = [
            [case.values[name] for name in self.reals_after],
            [reading.residual for reading in case.readings],
            [*case.tests, *(weighing.argument for weighing in self._weighings)],
            [reading.deviation**2 for reading in case.readings],
            [apply("+", case.log_weight, *unread)],
            [f.seen or ZERO for f, w in zip(case.likelihoods, weighings, strict=True) if w],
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
        self.has_curved_readings = not all(map(self._is_affine, self.residuals))
        self.is_partial = case.partial or len(self._weighings) < len(weighings)
        self.is_plain = not self._others and ZERO not in self.noises
        self.is_linear = (
            self.is_plain
            and not (case.partial or case.likelihoods)
            and self.has_normal_noises
            and all(map(self._is_affine, (*self._outputs, *self.residuals)))
            and not any(varies(term, self._varying) for term in (*self.noises, *logs))
        )
        self.is_compiled = self.is_plain and self.size <= _SMALL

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
        if self.is_compiled and not (place and place.windows):
            try:
                after = self._about(state, known, place.point) if place else self.code(state, known)
                if after is not None:
                    return Stepped(after)
            except NO_VALUE:
                pass
        log, mean, covariance = unpacked(state, len(self.reals))
        case = self._affine(mean, covariance, known, place)
        result, cancelled = _filtered(covariance, case)
        after = packed(log + result.log, result.mean, result.covariance)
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
        if self.is_compiled and not (place and place.windows):
            try:
                if place:
                    return self._back_about(state, after, later, known, place.point)
                return self._back(state, after, later, known)
            except NO_VALUE:
                pass
        _, mean, covariance = unpacked(state, len(self.reals))
        case = self._affine(mean, covariance, known, place)
        if self.is_plain:
            found = list(map(equations.normal_site, case.sensors))
        else:
            updates = zip(case.sensors, _filtered(covariance, case)[0].innovations, strict=True)
            found = [equations.site_of(sensor, *update) for sensor, update in updates]
        count = len(self.reals_after)
        centre, message = np.asarray(after[1 : 1 + count]), Message(*unpacked(later, count))
        message, rows = equations.backward(message, centre, case, found, len(mean))
        return packed(*message), tuple(np.concatenate([[], *rows]).tolist())

    def noises_given(self, gaps: Floats, rows: Sequence[State]) -> tuple[Floats, Floats]:
        """For each row of `gaps` from the mean, the means of the noises and their own variances."""
        table, start, size = np.asarray(rows, float), 0, len(self.reals)
        variances = np.zeros((len(gaps), self.size - size, self.size - size))
        for place, count in enumerate(range(size, self.size)):
            own, start = table[:, start : start + count + 2], start + count + 2
            variances[:, place, place] = variance = 1 / (1 + own[:, 1])
            gaps = np.column_stack([gaps, (own[:, 0] - np.vecdot(own[:, 2:], gaps)) * variance])
        return gaps[:, size:], variances

    @remembered
    def code(self) -> Callable[[State, Known], State | None]:
        """The whole step at the mean. It gives None where `forward` must have a closer look."""
        return self._forward_code(False)

    @remembered
    def read_places(self) -> list[int]:
        """The coordinates of z that the normal readings depend on."""
        names = frozenset[str]().union(*(term.names for term in self.residuals))
        return [place for place, name in enumerate(self._names) if name in names]

    def whitened(self, points: Floats, known: Known) -> tuple[Floats, Floats]:
        """The residuals in deviations, and their Jacobians, at many rows of `read_places`."""
        count, rows = len(self.read_places), len(self.residuals)
        values = self._whitened(points.T, known[: len(self._inputs)])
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
        return [var(Slot(place)) for place in range(self._width + len(self._exact))]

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
        fixed, places, code = self._numeric
        for point in _nudged(np.asarray(place.point) if place else origin, covariance):
            try:
                values, slopes, noises, seen, (log,) = code(
                    point.tolist(), known[: len(self._inputs)]
                )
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
            sensors.append(partial(sites.weighed, partial(_log_of, weighing, rest), near))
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

    def _split(self, mean: Array, values: Array, jacobian: Array, sensors: Any, log: Any) -> Affine:
        if self._is_still:
            return Affine(None, mean, jacobian, values, sensors, log)
        count = len(self._outputs)
        return Affine(
            jacobian[:count], values[:count], jacobian[count:], values[count:], sensors, log
        )

    def _alarm(self, result: Filtered, noises: Sequence[Any]) -> Any:
        alarm: Any = 0
        updates = zip(self.residuals, noises, result.innovations, strict=False)
        for residual, noise, (innovation, variance, update) in updates:
            if not self._is_affine(residual):
                moved = variance * update.slope
                narrowed = (variance + moved * moved) / (noise * _SHARP + 1e-300)
                alarm = alarm + narrowed - innovation * update.slope / _SURPRISING
        return alarm

    def _is_affine(self, term: Term) -> bool:
        return self._affinity.get(term) or self._affinity.setdefault(
            term, term not in self._affinity and is_affine(linear(term, self._varying))
        )

    @remembered
    def _affinity(self) -> dict[Term, bool]:
        return {}

    def _exact_parts(self, terms: list[Term]) -> list[Term]:
        """The largest subterms that mention exact values and no real, or are not arithmetic."""

        def is_exact(node: Term) -> bool:
            if not node.names or varies(node, self._varying):
                return False
            return _has_choices(node) or bool(without_slots(node.names))

        return list(filter(is_exact, postorder(terms, lambda node: not is_exact(node))))

    def _symbolic(self, is_placed: bool) -> tuple[list[list[Term | None]], Array, Affine]:
        """The inputs of straight-line code, and the covariance and the case in terms of them."""
        state, mean, covariance = _variables("state", len(self.reals))
        origin = np.array([*mean, *[ZERO] * (self.size - len(mean))], object)
        point = np.array([var(f"point {i}") for i in range(self.size)], object)
        point = point if is_placed else origin
        at: Any = np.frompyfunc(
            partial(substitute, bindings=dict(zip(self._names, point, strict=True))), 1, 1
        )
        jacobian, values = at(self._jacobian), at(np.array(self._rows, object))
        values = values + jacobian @ (origin - point)
        noises = [at(noise) for noise in self.noises]
        case = self._split(mean, values, jacobian, noises, at(self._log_weight))
        return [state, [*self._inputs], *([list(point)] if is_placed else [])], covariance, case

    def _forward_code(self, is_placed: bool) -> Callable[..., Any]:
        inputs, covariance, case = self._symbolic(is_placed)
        result = equations.forward(covariance, case)
        pairs = zip(result.innovations, case.sensors, strict=True)
        limit = sum(variance / (noise * TAME) for (_, variance, _), noise in pairs)
        limit = limit if is_placed else limit + self._alarm(result, case.sensors)
        after = _terms(inputs[0][0] + result.log, result.mean, result.covariance)
        return compiled(inputs, [after], limit=limit if isinstance(limit, Term) else None)

    def _backward_code(self, is_placed: bool) -> Callable[..., Any]:
        (state, *inputs), _, case = self._symbolic(is_placed)
        after, centre, _ = _variables("after", len(self.reals_after))
        later, *message = _variables("later", len(self.reals_after))
        found = list(map(equations.normal_site, case.sensors))
        before, rows = equations.backward(
            Message(later[0], *message), centre, case, found, len(self.reals)
        )
        return compiled([state, after, later, *inputs], [_terms(*before), _terms(*rows)])

    @remembered
    def _about(self) -> Callable[..., Any]:
        return self._forward_code(True)

    @remembered
    def _back(self) -> Callable[..., Any]:
        return self._backward_code(False)

    @remembered
    def _back_about(self) -> Callable[..., Any]:
        return self._backward_code(True)


def packed(log: Any, vector: Array, matrix: Array) -> State:
    flat: Any = np.concatenate([[log], vector, matrix.ravel()]).astype(float, copy=False)
    return tuple(flat.tolist()) if len(vector) <= _SMALL else flat


def unpacked(states: Any, count: int) -> tuple[Any, Floats, Floats]:
    """The parts of a state or a message over `count` reals, or of a list of them."""
    if type(states) is list and type(states[0]) is tuple:
        table = np.fromiter(chain.from_iterable(states), float).reshape(len(states), -1)
    else:
        table = np.asarray(states, float)
    matrices = table[..., 1 + count :].reshape(*table.shape[:-1], count, count)
    return table[..., 0], table[..., 1 : 1 + count], matrices


def _filtered(covariance: Floats, case: Affine) -> tuple[Filtered, float]:
    """After a vague prior, a sharp reading leaves a difference that floats have lost."""
    result = equations.forward(covariance, case)
    pairs = zip(result.innovations, case.sensors, strict=True)
    ratios = (
        variance / noise for (_, variance, _), noise in pairs if not callable(noise) and noise
    )
    if (cancelled := max(ratios, default=0.0)) <= TAME:
        return result, 0.0
    with gmpy2.context(WIDE):
        return equations.forward(widened(covariance), case), cancelled


def _nudged(point: Floats, covariance: Floats) -> Iterator[Floats]:
    """`point`, and some near it, since a distance has no slope where it is 0."""
    yield point
    deviations = np.ones(len(point))
    deviations[: len(covariance)] = np.sqrt(abs(covariance.diagonal()))
    for share in (0.01, -0.01, 0.3, -0.3, 1.0, -1.0, 3.0, -3.0):
        yield point + share * deviations * np.cos(np.arange(len(point)) / 3)


def moments(law: Law) -> tuple[Term, Term]:
    if law.family in (ALL_REALS, ALL_INTEGERS):
        return ZERO, _VAGUE
    return law.family.mean(*law.parameters), law.family.deviation(*law.parameters)


def tails(case: Case) -> list[Tail]:
    laws = enumerate(law for _, law in case.noises)
    long = [place for place, law in laws if law.family is not NORMAL and None in law.support]
    return [Tail(place, scale) for place in long[:_MOST_TAILS] for scale in _TAIL_SCALES]


def _log_weight_of(law: Law, scale: int) -> Term:
    """That with which a normal law, `scale` times as wide, meets the tail at two deviations."""
    mean, deviation = moments(law)
    far = mean + 2 * scale * deviation
    far = apply("ceiling", far) if law.family.is_discrete else far
    log = logarithm(law.family.density(far, *law.parameters) * deviation)
    return apply("min", log + const(math.log(scale * math.sqrt(math.tau)) + 2), const(-2))


def _weighing(factor: Likelihood, varying: frozenset[str]) -> _Weighing | None:
    """By the smallest subterm through which alone the likelihood depends on reals.

    A distance serves better than its square. If there is no such term, the likelihood is only
    taken at the point of linearisation, or left out if it has branches.
    """
    whole = factor.weight or apply("exp", factor.log)
    reals, stand_in, nodes = whole.names & varying, var(Auxiliary("value")), postorder([whole])
    for node in (node for node in nodes[:-1] if reals <= node.names):
        node = apply("sqrt", node) if apply("sqrt", node) in nodes else node
        weight = replace(whole, {node: stand_in})
        if not varies(weight, varying) and not _has_choices(node):
            log = logarithm(weight)
            return _Weighing(node, ArrayFunction([log]), tuple(log.names - stand_in.names))
    return None


def _has_choices(term: Term) -> bool:
    return any(node.op in ("if", "case", "call") for node in postorder([term]))


def _log_of(weighing: _Weighing, known: Mapping[str, Any], values: Floats) -> Floats:
    return weighing.function({**known, Auxiliary("value"): values})[0]


def _variables(name: str, count: int) -> tuple[list[Any], Array, Array]:
    """Those of a state or a message: as code unpacks them, the vector, and the matrix."""
    vector = [var(f"{name} {i}") for i in range(count)]
    cells = [(i, j) for i in range(count) for j in range(count)]
    matrix = [var(f"{name} {max(i, j)} {min(i, j)}") for i, j in cells]
    flat = [
        var(name),
        *vector,
        *(t if j <= i else None for t, (i, j) in zip(matrix, cells, strict=True)),
    ]
    return flat, np.array(vector, object), np.array(matrix, object).reshape(count, count)


def _terms(*parts: Any) -> list[Term]:
    items = (item for part in parts for item in np.ravel(np.array(part, object)))
    return [item if isinstance(item, Term) else const(item) for item in items]
