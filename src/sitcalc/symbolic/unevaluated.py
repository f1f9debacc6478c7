"""sympy's `Integral` and `Sum`, with an `evalf` that copes with what beliefs lead to.

sympy's own gives up on multiple integrals and misses a narrow peak. This one works on arrays, and
on logarithms, so that a peak shows from afar and the product of many readings does not underflow.
"""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import sympy

from sitcalc.deadline import check_deadline
from sitcalc.terms.arrays import Floats

MAX_NESTING = 3

_ORDER = 32
_MOST_HALVINGS = 50
_MOST_POINTS = 4_000_000
_BATCH = 2_000

Point = dict[Any, Floats]


class _Numerical:
    plain: Any
    limits: Any
    function: Any

    def __new__(cls, function: Any, *limits: Any, **options: Any) -> Any:
        """sympy's would move every condition inside to the front, at great cost when nested."""
        if {len(limit) if isinstance(limit, tuple | sympy.Tuple) else 1 for limit in limits} != {3}:
            return cls.plain(function, *limits, **options)
        function, ranges = sympy.sympify(function), [sympy.Tuple(*limit) for limit in limits]
        inner = (function.function, *function.limits) if type(function) is cls else (function,)
        total = sympy.Expr.__new__(cls, *inner, *ranges)
        total.is_commutative = True
        return total

    @property
    def free_symbols(self) -> set[Any]:
        found = set(self.function.free_symbols)
        for x, low, high in self.limits:
            found = (found - {x}) | low.free_symbols | high.free_symbols
        return found

    @property
    def is_number(self) -> bool:
        """sympy evaluates every number in an expression to print it, so only a quick one is."""
        return isinstance(self, Integral) and _nesting(self) == 1 and not self.free_symbols

    def _eval_evalf(self, prec: int) -> Any:
        # sympy asks for two bits whenever it wonders about a sign, which is not worth an integral.
        return None if prec < 8 else _number(self)


class Integral(_Numerical, sympy.Integral):
    plain = sympy.Integral


class Sum(_Numerical, sympy.Sum):
    plain = sympy.Sum


class _Unsettled(Exception):
    pass


class _Logged(NamedTuple):
    """sign * exp(log)"""

    sign: Any
    log: Any


@lru_cache(maxsize=1024)
def _number(total: Any) -> Any:
    if total.free_symbols or _nesting(total) > MAX_NESTING:
        return None
    with suppress(_Unsettled):
        return _float(total)
    if isinstance(total, Integral):
        with suppress(_Unsettled):
            return _float(_without_poles(total))
    elif _nesting(total) == 1 and not total.has(sympy.Piecewise, sympy.floor):
        # sympy extrapolates a smooth series that converges too slowly to be added up.
        value = sympy.Sum(*total.args).evalf()
        return value if value.is_Float and value._prec > 32 else None
    return None


def _float(expr: Any) -> Any:
    with np.errstate(all="ignore"):
        sign, log = _logged(expr, {None: np.zeros(1)}, 1e-6 if _nesting(expr) > 2 else 1e-11)
    return int(sign[0]) * sympy.exp(sympy.Float(log[0], 20)) if sign[0] else sympy.S.Zero


def _without_poles(integral: Any) -> Any:
    """Each finite end is approached as d ** 20, which flattens a pole and keeps its digits."""
    *inner, (x, low, high) = integral.limits
    body = Integral(integral.function, *inner) if inner else integral.function
    d, reach = sympy.Dummy("d", positive=True), min((high - low) / 2, sympy.S.One)
    parts = [Integral(body, (x, low + reach, high - reach))] if high - low > 2 else []
    for end, side in ((low, 1), (high, -1)):
        if end.is_finite:
            near = body.subs(x, end + side * d**20) * 20 * d**19
            parts.append(Integral(near, (d, 0, reach ** sympy.Rational(1, 20))))
    return sympy.Add(*parts)


def _nesting(expr: Any) -> int:
    own = len(expr.limits) if isinstance(expr, _Numerical) else 0
    return own + max(map(_nesting, expr.args), default=0)


def _logged(expr: Any, point: Point, tolerance: float) -> _Logged:
    from scipy import special

    if isinstance(expr, _Numerical):
        return _total(expr, point, tolerance)
    if isinstance(expr, sympy.exp):
        return _Logged(1.0, _plain(expr.exp, point))
    if isinstance(expr, sympy.gamma):
        z = _plain(expr.args[0], point)
        return _Logged(np.nan_to_num(special.gammasgn(z), nan=1.0), special.gammaln(z))
    if gap := _as_gap(expr):
        scale, *ends = gap
        low, high = (_plain(end, point) * np.sqrt(2) for end in ends)
        side = np.where(low + high > 0, -1.0, 1.0)
        both = [_Logged(s * side, special.log_ndtr(z * side)) for s, z in ((1, high), (-1, low))]
        sign, log = _added(both)
        return _Logged(sign * np.sign(scale), log + np.log(2 * abs(scale)))
    if expr.is_Pow:
        (sign, log), exponent = _logged(expr.base, point, tolerance), _plain(expr.exp, point)
        powered = np.where(sign < 0, (-1.0) ** exponent, np.where(exponent == 0, 1, sign))
        return _Logged(powered, np.where(exponent == 0, 0.0, log * exponent))
    if expr.is_Add or expr.is_Mul:
        parts = [_logged(arg, point, tolerance) for arg in expr.args]
        return _added(parts) if expr.is_Add else _multiplied(parts)
    if isinstance(expr, sympy.Piecewise):
        conditions = [np.broadcast_to(_plain(c, point), point[None].shape) for _, c in expr.args]
        signs, logs = zip(
            *(_logged(value, point, tolerance) for value, _ in expr.args), strict=True
        )
        return _Logged(np.select(conditions, signs), np.select(conditions, logs))
    if expr.is_number:
        return _Logged(
            float(sympy.sign(expr)), float(sympy.log(abs(expr.evalf(20)))) if expr else -np.inf
        )
    value = _plain(expr, point)
    return _Logged(np.sign(value), np.log(np.abs(value)))


def _as_gap(expr: Any) -> tuple[float, Any, Any] | None:
    """As c * (erf(high) - erf(low)). sympy writes erfc(-z) as 2 - erfc(z), which would cancel."""
    if isinstance(expr, sympy.erf2 | sympy.erfc):
        return 1.0, expr.args[0], (*expr.args, sympy.oo)[1]
    constant, rest = expr.as_coeff_Add()
    scale, function = rest.as_coeff_Mul()
    if isinstance(function, sympy.erfc) and constant == -2 * scale:
        return -float(scale), -sympy.oo, function.args[0]
    return None


def _plain(expr: Any, point: Point) -> Any:
    names, function = _compiled(expr)
    value = function(*map(point.__getitem__, names))
    return value if isinstance(expr, sympy.logic.boolalg.Boolean) else np.asarray(value, float)


@lru_cache(maxsize=1024)
def _compiled(expr: Any) -> tuple[list[Any], Any]:
    names = list(expr.free_symbols)
    return names, sympy.lambdify(names, expr, ["scipy", "numpy"], dummify=True)


def _multiplied(parts: list[_Logged]) -> _Logged:
    sign, log = 1.0, 0.0
    for part in parts:
        sign, log = sign * part.sign, log + part.log
    return _Logged(sign, log)


def _added(parts: list[_Logged]) -> _Logged:
    arrays = np.broadcast_arrays(*(array for part in parts for array in part))
    return _summed(np.stack(arrays[::2], axis=-1), np.stack(arrays[1::2], axis=-1))


def _summed(signs: Floats, logs: Floats) -> _Logged:
    top = np.nan_to_num(logs.max(axis=-1), neginf=0.0)
    value = (signs * np.exp(logs - top[..., None])).sum(axis=-1)
    return _Logged(np.sign(value), top + np.log(np.abs(value)))


def _total(expr: Any, point: Point, tolerance: float) -> _Logged:
    """The outermost sum or integral of `expr`, for each entry of the arrays in `point`."""
    count = len(point[None])
    if count > 1 and not expr.free_symbols:
        return _total(expr, {None: np.zeros(1)}, tolerance)
    if count > _BATCH:
        batches = (
            {k: v[i : i + _BATCH] for k, v in point.items()} for i in range(0, count, _BATCH)
        )
        parts = zip(*(_total(expr, batch, tolerance) for batch in batches), strict=True)
        return _Logged(*map(np.concatenate, parts))
    *inner, (x, *ends) = expr.limits
    body = expr.func(expr.function, *inner) if inner else expr.function
    low, high = (np.broadcast_to(_plain(end, point), count) for end in ends)

    def at(owners: Any, xs: Floats) -> _Logged:
        """Each row of `xs` belongs to the entry in `owners`. Only its ends may be poles."""
        check_deadline()
        if xs.size > _MOST_POINTS:
            raise _Unsettled
        wider = {name: np.repeat(values[owners], xs.shape[1]) for name, values in point.items()}
        sign, log = _logged(body, {**wider, x: xs.ravel()}, tolerance)
        if np.isposinf(np.broadcast_to(log, xs.size).reshape(xs.shape)[:, 1:-1]).any():
            raise _Unsettled
        is_known = np.broadcast_to(np.isfinite(log + sign), xs.size)
        sign, log = np.where(is_known, sign, 0.0), np.where(is_known, log, -np.inf)
        return _Logged(sign.reshape(xs.shape), log.reshape(xs.shape))

    return _series(at, low, high) if isinstance(expr, Sum) else _integral(at, low, high, tolerance)


def _series(at: Any, low: Floats, high: Floats) -> _Logged:
    """Outwards from a point in range, in blocks that double, until the last adds nothing."""
    owners, middle = np.arange(len(low)), np.clip(0.0, low, high)[:, None]
    result, reach = _Logged(np.zeros(len(low)), np.full(len(low), -np.inf)), 0
    while True:
        steps = np.arange(reach, reach := 2 * reach + 64)
        xs = middle + np.concatenate([steps, -1 - steps])
        signs, logs = at(owners, xs)
        block = _summed(
            signs, np.where((low[:, None] <= xs) & (xs <= high[:, None]), logs, -np.inf)
        )
        result = _added([result, block])
        is_covered = (middle[:, 0] + reach > high) & (middle[:, 0] - reach <= low)
        if np.all(is_covered | (block.log < result.log - 36)):
            return result


def _integral(at: Any, low: Floats, high: Floats, tolerance: float) -> _Logged:
    """Halves each panel on which two Clenshaw-Curtis rules differ, or that may hide a peak."""
    nodes, fine, coarse = _rule()
    count, width = len(low), 0.5
    owners, starts = np.repeat(np.arange(count), 2), np.tile([0.0, 0.5], count)
    value, scale = np.zeros(count), np.full(count, -1e300)
    for halvings in range(_MOST_HALVINGS):
        xs, stretch = _mapped(
            starts[:, None] + width * nodes, low[owners, None], high[owners, None]
        )
        signs, logs = at(owners, xs)
        logs = np.nan_to_num(logs + np.log(stretch * width), nan=-np.inf, neginf=-np.inf)
        top = scale.copy()
        np.maximum.at(top, owners, logs.max(axis=1))
        value, scale = value * np.exp(scale - top), top
        heights = signs * np.exp(logs - scale[owners, None])
        areas = heights @ fine
        sizes = np.abs(value) + np.bincount(owners, np.abs(heights[:, 1:-1] @ fine[1:-1]), count)
        # Far out, the rounding of the points and of the logarithms is all that the rules differ by.
        reach = np.abs(xs[:, _ORDER // 2]) / np.minimum(high - low, 0.01)[owners]
        rounding = 1e-14 * (np.abs(scale[owners]) + np.nan_to_num(reach))
        allowed = tolerance * sizes[owners] + rounding * np.abs(areas)
        is_open = np.abs(areas - heights[:, ::2] @ coarse) > allowed
        if count == 1 and halvings < 16:
            drops = logs[:, 1:-1] - np.maximum(logs[:, :-2], logs[:, 2:])
            is_open |= (drops > 1).any(axis=1) & (logs.max(axis=1) < scale - 20)
        value += np.bincount(owners, areas * ~is_open, count)
        if not is_open.any():
            return _Logged(np.sign(value), scale + np.log(np.abs(value)))
        width /= 2
        owners, starts = np.repeat(owners[is_open], 2), (starts[is_open, None] + [0, width]).ravel()
    raise _Unsettled


def _mapped(t: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """From (0, 1) to the range, slowly at a finite end so as to tame a pole; and dx/dt."""
    t = np.clip(t, 1e-15, 1 - 1e-15)
    sine, cosine = np.sin(np.pi * t / 2), np.sin(np.pi * (1 - t) / 2)
    tangent = sine / cosine
    if np.isfinite(low).all() and np.isfinite(high).all():
        return low + (high - low) * sine**2, np.abs(high - low) * np.pi * sine * cosine
    if np.isfinite(low).all() or np.isfinite(high).all():
        xs = low + tangent**2 if np.isfinite(low).all() else high - tangent**2
        return xs, np.pi * tangent / cosine**2
    return tangent - 1 / tangent, np.pi / 2 / (sine * cosine) ** 2


@lru_cache(maxsize=1)
def _rule() -> tuple[Floats, Floats, Floats]:
    """Nodes on [0, 1], their weights, and the weights of every other node."""

    def weights(points: Floats) -> Floats:
        basis = np.polynomial.legendre.legvander(points, len(points) - 1)
        return np.linalg.solve(basis.T, np.eye(len(points))[0])

    points = -np.cos(np.pi * np.arange(_ORDER + 1) / _ORDER)
    return (points + 1) / 2, weights(points), weights(points[::2])
