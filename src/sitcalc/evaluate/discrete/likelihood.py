"""The weight that a term gives to each world of a frame.

A few rational weights are computed exactly, and rounded once. Otherwise the logarithm is computed
in floats with a running bound on its error (Higham, Accuracy and Stability of Numerical Algorithms,
section 3.3). Cells where that bound is too large, or where rounding could have turned a comparison,
are done again in long doubles, and then with exact comparisons and 100 bits.

The error is reported as an `amplification` A: each logarithm is within A eps (1 + |log|).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from itertools import accumulate, compress
from typing import Any, NamedTuple

import gmpy2
import numpy as np
from gmpy2 import mpq

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.columns import Coded, Column, chosen, coded
from sitcalc.evaluate.discrete.frames import Frame, mapped
from sitcalc.evaluate.discrete.weights import EPSILON, Array, Weights, spread
from sitcalc.steps.domains import is_evident
from sitcalc.steps.logarithms import logarithm
from sitcalc.terms import FORMULAS, ONE, ZERO, Term, apply, postorder, replace, var
from sitcalc.terms.arrays import Floats
from sitcalc.terms.names import Auxiliary, without_slots
from sitcalc.terms.operators import FLOAT_MARGIN, OPERATORS
from sitcalc.terms.reals import Real
from sitcalc.terms.values import Fault, not_a_number, to_float

# Tolerances: the amplification that is accepted of floats, and of long doubles.
_PRECISIONS = (np.float64, 2.0**8), (np.longdouble, 2.0**12)
# Tuning: up to this many cells, exact rationals cost no more than floats with their bounds.
_FEW_CELLS = 256
# Tuning: many cells are done in pieces that fit the processor's cache.
_PIECE_CELLS = 2**16
# Limit on the table of log-factorials.
_MOST_FACTORIALS = 2**16

_STATISTIC = Auxiliary("statistic")
_FINE = gmpy2.context(precision=100)
_IN_100_BITS: dict[str, Callable[..., Any]] = {
    "+": lambda *args: reduce(_FINE.add, args),
    "*": lambda *args: reduce(_FINE.mul, args),
    "-": _FINE.sub,
    "/": _FINE.div,
    "neg": _FINE.minus,
    "abs": _FINE.abs,
    "min": min,
    "max": max,
    "**": _FINE.pow,
    "sqrt": _FINE.sqrt,
    "log": _FINE.log,
    "exp": _FINE.exp,
    "expm1": _FINE.expm1,
    "lgamma": lru_cache(2**14)(lambda x: _FINE.lgamma(x)[0]),
    "logaddexp": lambda *logs: _log_sum(logs),
    "log_ndtr": lambda x: _FINE.plus(float(OPERATORS["log_ndtr"].numpy(float(x)))),
}
_RATIONAL = frozenset(["+", "*", "-", "/", "neg", "abs", "min", "max"])
# Their exact values may be slow to compute, or too small even for an interval.
_VAST = frozenset(["exp", "**", "factorial", "ndtr", "sqrt"])
# Even their exact values are intervals of the relative width `FLOAT_MARGIN`.
_ROUGH = frozenset(["betainc", "gammainc", "gammaincc", "i0e", "von_mises_tail"])


class Arithmetic:
    """Computes weights, as rationals if `is_exact`, and keeps their worst `amplification`."""

    def __init__(self, is_exact: bool, amplification: float = 1.0) -> None:
        self.is_exact, self.amplification = is_exact, amplification

    def weights(self, parts: tuple[Term, ...], frame: Frame) -> Weights:
        """The sum of `parts`, which are not negative. It is 0 where a fault is noted."""
        total, is_vast, is_rough = _sum(parts)
        self.amplification = max(self.amplification, is_rough * FLOAT_MARGIN / EPSILON)
        if self.is_exact or not (is_vast or (frame.size > _FEW_CELLS and not is_rough)):
            codes, table, _ = coded(frame.defined(mapped(_number, [frame[total]]), mpq(0)))
            return self.of_numbers(table)[spread(codes, frame.shape)]
        count = _whole_statistic(total) if frame.size > _PIECE_CELLS else None
        if count and not _decimals(frame) and type(frame[count]) is np.ndarray:
            # The worlds matter only through one integer, such as how many lamps are lit.
            frame.variables = {**frame.variables, _STATISTIC: frame[count]}
            part, which = frame.distinct(total.names - count.names | {_STATISTIC})
            shorter = tuple(replace(each, {count: var(_STATISTIC)}) for each in parts)
            return self.weights(shorter, part)[which]
        return Weights.of_logs(self.floats(_logarithm(parts), frame, -math.inf))

    def of_numbers(self, numbers: Sequence[Any]) -> Weights:
        if self.is_exact:
            if any(type(number) is not mpq for number in numbers):
                raise Unsuited("a weight is not rational")
            return Weights(np.array(numbers, object))
        floats = list(map(to_float, numbers))
        for number in numbers:
            if type(number) is Real and number.low > 0:
                width = float(_FINE.div(_FINE.sub(number.high, number.low), number.low))
                self.amplification = max(self.amplification, width / EPSILON)
        sizes = list(compress(floats, numbers)) or [1.0]
        if 1e-100 < min(sizes) <= max(sizes) < 1e100:
            return Weights(
                np.array(floats), span=max(-math.log2(min(sizes)), math.log2(max(sizes)))
            )
        parts = [_FINE.frexp(_FINE.abs(_midpoint(number))) for number in numbers]
        exponents, mantissas = np.array(parts, float).T
        return Weights(mantissas, exponents, span=1)

    def truths(self, formula: Term, frame: Frame) -> Array:
        """Where `formula` holds. An action's real numbers are made exact only near a tie."""
        if not _decimals(frame) & formula.names:
            return frame.truths(formula)
        return self.floats(apply("if", formula, ONE, ZERO), frame, 0.0) > 0

    def floats(self, term: Term, frame: Frame, stand_in: float) -> Floats:
        """A term's value to nearly all digits, with `stand_in` where a fault is noted."""
        if frame.size > 2 * _PIECE_CELLS:
            parts = [
                self.floats(term, part, stand_in).ravel() for part in frame.pieces(_PIECE_CELLS)
            ]
            return np.concatenate(parts).reshape(frame.shape)
        result = np.empty(frame.shape)
        cells: Any = None
        for dtype, tolerance in _PRECISIONS:
            check_deadline()
            with np.errstate(all="ignore"):
                value, radius = _Balls(frame, dtype)[term]
                value = spread(value, frame.shape).astype(float, copy=False).ravel()
                ratio = (spread(radius, frame.shape).ravel() / (1 + np.abs(value))).astype(float)
            ratio[value == -math.inf] = 0
            is_sure = (ratio < tolerance * EPSILON) & (value < math.inf)
            worst = float(ratio.max(initial=0, where=is_sure)) / EPSILON
            self.amplification = max(self.amplification, worst)
            result.reshape(-1)[slice(None) if cells is None else cells] = value
            if is_sure.all():
                return result
            doubtful = (~is_sure).nonzero()[0]
            cells = doubtful if cells is None else cells[doubtful]
            frame = frame.at(doubtful, term.names)
        precise = frame.defined(mapped(_finite, [_precise(term, frame)]), stand_in)
        result.reshape(-1)[cells] = _enclosed(precise, np.float64).value
        return result


class _Ball(NamedTuple):
    """The true value is within `radius` of `value`. NaN stands for a value that is not known."""

    value: Any
    radius: Any


class _Balls:
    """The balls of terms over a frame, in floats of one `dtype`. A formula is 1, 0 or NaN."""

    def __init__(self, frame: Frame, dtype: Any) -> None:
        self._frame, self._dtype = frame, dtype
        self._unit = float(np.finfo(dtype).eps) / 2
        self._decimals = _decimals(frame)
        self._known: dict[Term, _Ball] = {}

    def __getitem__(self, term: Term) -> _Ball:
        if term not in self._known:
            self._known[term] = self._computed(term) if term.names else _constant(term, self._dtype)
        return self._known[term]

    def _computed(self, term: Term) -> _Ball:
        op, args = term.op, term.args
        if op == "var" and term.label in self._decimals and self._dtype is np.float64:
            value = self._frame[term].reals
            return _Ball(value, np.abs(value) * self._unit)
        if op in ("if", "case"):
            return self._choice(term)
        if op == "**" and args[1].value == 2:
            return self._rounded(*_times(self[args[0]], self[args[0]]))
        if op in _FOLDED:
            return reduce(
                lambda a, b: self._rounded(*_FOLDED[op](a, b)), map(self.__getitem__, args)
            )
        if op in _SLOPES:
            balls = list(map(self.__getitem__, args))
            value = OPERATORS[op].numpy(*(ball.value for ball in balls))
            slope = _SLOPES[op](value, *balls)
            radius = reduce(np.add, [ball.radius for ball in balls])
            if np.ndim(radius) or radius:
                value = np.where((radius > 0) & ~(slope < math.inf), math.nan, value)
                radius = np.where(radius > 0, radius * slope, 0)
            return _Ball(value, radius + np.abs(value) * (2 * self._unit) + _UNDERFLOWS.get(op, 0))
        if op == "lgamma" and type(whole := self._frame[args[0]]) is np.ndarray:
            top = int(whole.max())
            if whole.dtype != bool and top < min(4 * whole.size + _FEW_CELLS, _MOST_FACTORIALS):
                table = _log_gammas(1 << top.bit_length(), self._dtype)
                return _Ball(*(array.take(whole, mode="clip") for array in table))
        if op == "neg":
            return _Ball(-self[args[0]].value, self[args[0]].radius)
        if op == "abs":
            return _Ball(np.abs(self[args[0]].value), self[args[0]].radius)
        return _enclosed(_precise(term, self._frame), self._dtype)

    def _rounded(self, value: Any, radius: Any) -> _Ball:
        return _Ball(value, radius + np.abs(value) * self._unit)

    def _choice(self, term: Term) -> _Ball:
        options: Sequence[Term]
        if term.op == "if" and self._decimals & term.args[0].names:
            index, options = self._truth(term.args[0]), term.args[:0:-1]
        else:
            exact, options = self._frame.branching(term)
            if type(exact) is mpq:
                return self[options[int(exact)]]
            index = _enclosed(exact, np.float64).value
        values, radii = zip(*map(self.__getitem__, options), strict=True)
        places = np.where(index >= 0, index, 0).astype(np.intp)
        return _Ball(chosen(places, values) + 0 * index, chosen(places, radii))

    def _truth(self, formula: Term) -> Any:
        op, args = formula.op, formula.args
        if self._decimals & formula.names:
            if op == "not":
                return 1 - self._truth(args[0])
            if op in ("and", "or"):
                parts = map(self._truth, args)
                return reduce(lambda a, b: np.where(a == (op == "and"), b, a), parts)
            if op in _COMPARISONS and not any(a.op in FORMULAS for a in args):
                (left, a), (right, b) = self[args[0]], self[args[1]]
                is_sure = np.abs(left - right) > 2 * (a + b)
                return np.where(is_sure, OPERATORS[op].numpy(left, right), math.nan)
        return _enclosed(self._frame[apply("if", formula, ONE, ZERO)], np.float64).value


def _times(a: _Ball, b: _Ball) -> tuple[Any, Any]:
    if a is b:
        return a.value * a.value, a.radius * (2 * np.abs(a.value) + a.radius)
    return a.value * b.value, a.radius * (np.abs(b.value) + b.radius) + b.radius * np.abs(a.value)


def _over(a: _Ball, b: _Ball) -> tuple[Any, Any]:
    value = a.value / np.where(np.abs(b.value) > 2 * b.radius, b.value, math.nan)
    return value, (a.radius + np.abs(value) * b.radius) / (np.abs(b.value) - b.radius)


def _extreme(pick: Callable[..., Any], reach: float, a: _Ball, b: _Ball) -> tuple[Any, Any]:
    """An argument counts only if it may be within `reach` of the result, as no infinite one is."""
    value = pick(a.value, b.value)
    radii = [np.where(np.isinf(x), 0, r) * (np.abs(x - value) <= reach + r) for x, r in (a, b)]
    return value, np.maximum(*radii) + (EPSILON if reach else 0)


_COMPARISONS = frozenset(["=", "\\=", "<", "=<", ">", ">="])
_FOLDED: dict[str, Callable[[_Ball, _Ball], tuple[Any, Any]]] = {
    "+": lambda a, b: (a.value + b.value, a.radius + b.radius),
    "-": lambda a, b: (a.value - b.value, a.radius + b.radius),
    "*": _times,
    "/": _over,
    "min": partial(_extreme, np.minimum, 0),
    "max": partial(_extreme, np.maximum, 0),
    "logaddexp": partial(_extreme, np.logaddexp, 60),
}
# For each function, a bound on its slope over the balls of its arguments, given its value.
_SLOPES: dict[str, Any] = {
    "sqrt": lambda root, x: 1 / root,
    "log": lambda _, x: 1 / np.maximum(x.value - 2 * x.radius, 0),
    "exp": lambda power, x: power * np.exp(x.radius),
    "expm1": lambda excess, x: (excess + 1) * np.exp(x.radius),
    "hypot": lambda *_: 1.0,
    # Not across the negative x axis, where it jumps.
    "atan2": lambda _, y, x: (
        2
        / (np.hypot(x.value, y.value) * ((x.value > 2 * x.radius) | (abs(y.value) > 2 * y.radius)))
    ),
    **dict.fromkeys(["sin", "cos", "atan", "tanh"], lambda *_: 1.0),
}
# Tolerance: the absolute error of a function that may underflow.
_UNDERFLOWS = {"exp": 1e-300}


def _decimals(frame: Frame) -> set[str]:
    """The slots of many readings at once, which have their floats beside their exact values."""
    return {n for n, c in frame.variables.items() if type(c) is Coded and c.reals is not None}


@lru_cache(maxsize=1024)
def _sum(parts: tuple[Term, ...]) -> tuple[Term, bool, bool]:
    """With whether it is better computed by its logarithm, and whether it is known only roughly."""
    total = apply("+", *parts)
    operators = {node.op for node in postorder([total])}
    return total, not operators.isdisjoint(_VAST), not operators.isdisjoint(_ROUGH)


@lru_cache(maxsize=256)
def _whole_statistic(term: Term) -> Term | None:
    """The innermost sum of integers through which alone it depends on its several variables."""
    names = without_slots(term.names)
    for node in postorder([term]) if len(names) > 1 else ():
        if (
            node.names == names
            and node.op == "+"
            and is_evident(node, "integer", lambda _: "integer")
        ):
            return None if names & replace(term, {node: var(_STATISTIC)}).names else node
    return None


@lru_cache(maxsize=256)
def _logarithm(parts: tuple[Term, ...]) -> Term:
    logs = [logarithm(part) for part in parts or [ZERO]]
    return apply("logaddexp", *logs) if len(logs) > 1 else logs[0]


@lru_cache(maxsize=1024)
def _constant(term: Term, dtype: Any) -> _Ball:
    return _enclosed(_precise(term, Frame({}, ())), dtype)


@lru_cache(maxsize=32)
def _log_gammas(count: int, dtype: Any) -> _Ball:
    """Of the integers from 0 up to `count`."""
    logs = accumulate(map(_FINE.log, range(1, count)), _FINE.add, initial=_FINE.log(1))
    return _enclosed(Coded(np.arange(count + 1), [math.inf, *logs]), dtype)


def _enclosed(column: Column, dtype: Any) -> _Ball:
    """Exact values as floats, with NaN for those that are not numbers."""
    if type(column) is np.ndarray:
        return _Ball(np.where(column.dtype == bool, math.nan, column.astype(dtype)), 0.0)
    codes, table, _ = coded(column)
    high, low = np.array([_in_two_floats(value) for value in table], dtype).reshape(-1, 2).T
    radius = np.where(low == 0, 0, np.abs(high) * (np.finfo(dtype).eps / 2) + 1e-300)
    return _Ball((high + low).take(codes), radius.take(codes))


def _in_two_floats(value: Any) -> tuple[float, float]:
    """The nearest float and what it leaves out, which is 0 only if it is exact."""
    if not isinstance(value, mpq | Real | gmpy2.mpfr | float):
        return math.nan, 0.0
    high = to_float(value)
    if not math.isfinite(high):
        return high if high == value else math.nan, 0.0
    rest = _FINE.sub(_midpoint(value), high)
    return high, float(rest) or (5e-324 if rest else 0.0)


def _precise(term: Term, frame: Frame) -> Column:
    """Exact where it is rational and in every comparison, and otherwise to 100 bits."""
    if term.op in ("if", "case"):
        return frame.choice(term, lambda option: _precise(option, frame))
    if not _is_irrational(term):
        return frame[term]
    return mapped(partial(_in_100_bits, term.op), [_precise(arg, frame) for arg in term.args])


@lru_cache(maxsize=4096)
def _is_irrational(term: Term) -> bool:
    if term.op in _RATIONAL or term.op in ("if", "case"):
        return any(map(_is_irrational, term.args))
    return term.op in _IN_100_BITS


def _in_100_bits(op: str, *values: Any) -> Any:
    return _IN_100_BITS[op](*[_midpoint(_number(value)) for value in values])


def _log_sum(logs: Sequence[Any]) -> Any:
    top = max(logs)
    if not gmpy2.is_finite(top):
        return top
    terms = [_FINE.exp(_FINE.sub(log, top)) for log in logs]
    return _FINE.add(top, _FINE.log(reduce(_FINE.add, terms)))


def _number(value: Any) -> Any:
    if isinstance(value, str):
        raise not_a_number(value)
    return value


def _midpoint(number: Any) -> Any:
    return _FINE.div(_FINE.add(number.low, number.high), 2) if type(number) is Real else number


def _finite(value: Any) -> Any:
    if not _number(value) < math.inf:
        raise Fault("the weight of a world is infinite")
    return value
