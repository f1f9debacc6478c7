"""Sums and integrates variables out of a weight, splitting its region until each has two ends."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import sympy
from gmpy2 import mpq

from sitcalc.symbolic import unevaluated
from sitcalc.symbolic.algebra import (
    ONE,
    UNIT,
    ZERO,
    Form,
    Quantity,
    Variable,
    atom,
    coefficients,
    expanded,
    grouped,
    packed,
    product,
    symbols,
    term,
    terms,
    total,
    variables,
)
from sitcalc.symbolic.bridge import applied, simplest, substitute, to_expr
from sitcalc.symbolic.inequalities import above, sign_in, signs, within
from sitcalc.symbolic.integrals import Divergent, Span, Undecided, closed_form
from sitcalc.symbolic.regions import Condition, Region, is_continuous, is_whole


class Piece(NamedTuple):
    """A weight on a region. It is None where the total is infinite."""

    region: Region
    weight: Quantity | None


class _Outcome(NamedTuple):
    """`cost` is 1 if special functions of the other variables came in, 2 if no rule applied."""

    cost: int
    pieces: list[Piece]


Moves = list[tuple[Variable, Quantity]]


def moved(piece: Piece, x: Variable, value: Quantity) -> list[Piece]:
    """With `value` in place of `x`."""
    conditions = [c for c in piece.region if x in symbols(c.quantity)]
    changed = [Condition(substitute(q, x, value), is_strict) for q, is_strict in conditions]
    parts = within(piece.region.without(x), changed)
    weight = substitute(piece.weight, x, value) if parts else ZERO
    return [Piece(part, weight) for part in parts if weight]


def reduced(piece: Piece, values: Sequence[Any]) -> Iterator[tuple[list[Any], Piece]]:
    """Without the variables that `values` can do without, if they go at no cost.

    A change of variables may be needed first, which changes `values` too.
    """
    if not variables(*values):
        yield from ((list(values), part) for part in closed(piece))
    elif piece.weight is None:
        yield list(values), piece
    elif found := _free_step(piece, values):
        moves, pieces = found
        yield from (case for part in pieces for case in reduced(part, _changed(values, moves)))
    else:
        # With a variable for each value that a fluent has had, the integrals form a chain.
        moves, _ = _shear(values, piece.region)
        yield from ((_changed(values, moves), part) for part in _all_moved(piece, moves))


def _changed(values: Sequence[Any], moves: Moves) -> list[Any]:
    for x, value in moves:
        values = [expanded(substitute(v, x, value)) if x in symbols(v) else v for v in values]
    return list(values)


def _all_moved(piece: Piece, moves: Moves) -> list[Piece]:
    pieces = [piece]
    for move in moves:
        pieces = [after for before in pieces for after in moved(before, *move)]
    return pieces


def closed(piece: Piece) -> Iterator[Piece]:
    """Pieces with no variables left."""
    left = variables(piece.region, piece.weight)
    if not left:
        yield piece
    elif piece.weight is None:
        yield from (Piece(part, None) for part in shadow(piece.region))
    else:
        found = _free_step(piece, ())
        pieces = found[1] if found else _costly_step(piece, left)
        yield from (last for part in _merged(pieces) for last in closed(part))


def shadow(region: Region) -> Iterator[Region]:
    """The values of the parameters for which `region` has points. None are given if in doubt."""
    if not variables(region):
        yield region
    elif x := next((x for x in variables(region) if _is_linear(region, x)), None):
        yield from (part for span in _spans(region, x) for part in shadow(span.region))


def _free_step(piece: Piece, values: Sequence[Any]) -> tuple[Moves, list[Piece]] | None:
    """A direction along which no bound changes is tried first: a Gaussian then stays one."""
    present = variables(piece.region, piece.weight)
    for kept in ([*values, *piece.region.floors], values):
        moves, needed = _shear(kept, piece.region)
        spare = [x for x in reversed(present) if x not in needed]
        pieces = _all_moved(piece, moves) if spare else []
        for x in spare:
            if all(_is_linear(part.region, x) for part in pieces):
                outcome = _combined(_eliminated(part, x, 0) for part in pieces)
                if outcome.cost == 0:
                    return moves, outcome.pieces
    return None


def _costly_step(piece: Piece, left: list[Variable]) -> list[Piece]:
    linear = [x for x in reversed(left) if _is_linear(piece.region, x)]
    if not linear:
        return [_with_indicator(piece, max(reversed(left), key=is_continuous))]
    for x in linear:
        if (outcome := _eliminated(piece, x, 1)).cost <= 1:
            return outcome.pieces
    groups = [f for monomial in terms(piece.weight) for f in _couplings(monomial)]
    x = min(linear, key=lambda x: len({y for group in groups if x in group for y in group}))
    return _eliminated(piece, x, 2).pieces


def _couplings(monomial: Iterable[tuple[Any, Any]]) -> Iterator[list[Variable]]:
    for base, exponent in monomial:
        yield from (variables(base, term(part)) for part in terms(exponent))


def _shear(forms: Iterable[Any], region: Region) -> tuple[Moves, set[Variable]]:
    """Changes of variable that keep volume, and the fewest variables that `forms` then need."""
    moves: Moves = []
    needed: set[Variable] = set()
    for form in forms:
        (form,) = _changed([form], moves)
        new = [x for x in variables(form) if x not in needed and not x.is_integer]
        slopes = {x: (coefficients(form, x, 1) or [ZERO, atom(x)])[1] for x in new}
        pivots = [x for x in new if len(new) > 1 and sign_in(region, slopes[x])]
        if pivots and not variables(*slopes.values()):
            x, slope = pivots[-1], slopes.pop(pivots[-1])
            own = atom(x) * (slope if slope in (1, -1) else ONE)
            moves.append((x, own - expanded(form - slope * atom(x)) / slope))
        else:
            slopes.clear()
        needed.update(x for x in variables(form) if x not in slopes)
    return moves, needed


def _is_linear(region: Region, x: Variable) -> bool:
    """Whether its bounds can be read off. Those of a sum must not jump within an integral."""
    forms = [form for form in region.floors if x in form.free_symbols]
    jumps = x.is_integer and is_continuous(*forms)
    return not jumps and all(coefficients(form, x, 1) for form in forms)


def _with_indicator(piece: Piece, x: Variable) -> Piece:
    """The inequalities that cannot be solved for `x` become a factor that is 1 or 0."""
    hard = [c for c in piece.region if not coefficients(c.quantity, x, 1)]
    indicator = sympy.Piecewise((1, sympy.And(*map(relation, hard))), (0, True))
    floors = {f: low for f, low in piece.region.floors.items() if coefficients(f, x, 1)}
    return Piece(Region(floors), product(piece.weight, atom(indicator)))


def relation(condition: Condition) -> Any:
    """In sympy, with the symbols on the sides where they are positive."""
    parts = dict(terms(condition.quantity))
    constant = parts.pop(UNIT, ZERO)
    more, less = (total(term(m, s * c) for m, c in parts.items() if s * c > 0) for s in (1, -1))
    sign = "" if condition.is_strict else "="
    if not more or (less and constant >= 0):
        return sympy.Rel(to_expr(less), to_expr(more + constant), f"<{sign}")
    return sympy.Rel(to_expr(more), to_expr(less - constant), f">{sign}")


def _spans(region: Region, x: Variable) -> Iterator[Span]:
    cases: list[tuple[Region, list[Quantity], list[Quantity]]] = [(region.without(x), [], [])]
    for quantity, is_strict in region:
        if x in symbols(quantity):
            offset, slope = coefficients(quantity, x, 1) or (ZERO, ZERO)
            split = [(s, p, lo, hi) for whole, lo, hi in cases for s, p in signs(whole, slope)]
            cases = []
            for sign, part, lows, highs in split:
                if sign == 0:
                    cases += [(p, lows, highs) for p in above(part, offset, is_strict)]
                    continue
                end = simplest(expanded(-offset / slope))
                end = sign * _next_integer(sign * end, is_strict) if x.is_integer else end
                cases.append((part, lows + [end] * (sign > 0), highs + [-end] * (sign < 0)))
    for whole, lows, highs in cases:
        for low, part in _greatest(whole, lows):
            for high, inner in _greatest(part, highs):
                is_bounded = low is not None and high is not None
                parts = above(inner, -high - low, not x.is_integer) if is_bounded else [inner]
                yield from (Span(x, low, None if high is None else -high, p) for p in parts)


def _next_integer(end: Quantity, is_strict: bool) -> Quantity:
    if is_whole(end):
        return end + is_strict
    if type(end) is not Form:
        return mpq(math.ceil(end))
    return applied(sympy.floor, end) + 1 if is_strict else -applied(sympy.floor, -end)


def _greatest(region: Region, ends: list[Quantity]) -> Iterator[tuple[Quantity, Region]]:
    """Each end with where it is the greatest; None if there are none."""
    if not ends:
        yield None, region
    for place, end in enumerate(ends):
        beats = [Condition(end - other, k < place) for k, other in enumerate(ends) if k != place]
        yield from ((end, part) for part in within(region, beats))


def _eliminated(piece: Piece, x: Variable, budget: int) -> _Outcome:
    """It stops early, with some pieces missing, once the cost is over `budget`."""
    outcomes = []
    for span in _spans(piece.region, x):
        roundings = _functions(span.low or ZERO) | _functions(span.high or ZERO)
        if x.is_integer and budget < 2 and variables(*roundings):
            return _Outcome(2, [])
        outcomes.append(_over(piece.weight, span, budget, frozenset()))
        if outcomes[-1].cost > budget:
            break
    return _combined(outcomes)


def _over(weight: Quantity, span: Span, budget: int, asked: frozenset[Quantity]) -> _Outcome:
    if budget == 0 and _leaves_erf(weight, span):
        return _Outcome(1, [])
    try:
        solved, left = closed_form(weight, span)
    except Divergent:
        return _Outcome(0, [Piece(span.region, None)])
    except Undecided as undecided:
        (quantity,) = undecided.args
        if quantity not in asked and not variables(*_functions(quantity)):
            spans = (replace(span, region=part) for _, part in signs(span.region, quantity))
            return _combined(_over(weight, part, budget, asked | {quantity}) for part in spans)
        solved, left = ZERO, weight
    if left:
        written = [Piece(span.region, solved + _written(left, span))] if budget == 2 else []
        return _Outcome(2, written)
    cost = 1 if variables(*_functions(solved) - _functions(weight)) else 0
    return _Outcome(cost, [Piece(span.region, _with_simple_exponents(solved))] * bool(solved))


def _leaves_erf(weight: Quantity, span: Span) -> bool:
    """Whether part of a Gaussian is cut off at a point that other variables move."""
    if span.x.is_integer or (span.low is None and span.high is None):
        return False
    exponents = (dict(monomial).get(sympy.E, ZERO) for monomial in terms(weight))
    curves = (coefficients(exponent, span.x, 2) for exponent in exponents)
    return any(curve and curve[2] and variables(curve[1], span.low, span.high) for curve in curves)


def _functions(quantity: Quantity) -> set[Any]:
    bases = [base for monomial in terms(quantity) for base, _ in monomial]
    nested = (_functions(base) for base in bases if type(base) is Form)
    return {base for base in bases if getattr(base, "args", ())}.union(*nested)


def _with_simple_exponents(weight: Quantity) -> Quantity:
    """Or a chain of Gaussians with parameters would double in size at each step."""

    def simpler(base: Any, exponent: Quantity) -> Quantity:
        return atom(base, simplest(exponent) if base is sympy.E else exponent)

    if len(variables(weight)) == len(symbols(weight)):
        return weight
    return total(product(c, *(simpler(*f) for f in m)) for m, c in terms(weight).items())


def _written(weight: Quantity, span: Span) -> Quantity:
    """The unevaluated total, with what is constant taken out."""
    ((inner, outer),) = grouped(packed(weight), span.x.__eq__).items()
    low = -sympy.oo if span.low is None else to_expr(span.low)
    high = sympy.oo if span.high is None else to_expr(span.high)
    kind = unevaluated.Sum if span.x.is_integer else unevaluated.Integral
    return atom(kind(to_expr(term(inner)), (span.x, low, high))) * outer


def _combined(outcomes: Iterable[_Outcome]) -> _Outcome:
    listed = list(outcomes)
    pieces = [piece for outcome in listed for piece in outcome.pieces]
    return _Outcome(max((outcome.cost for outcome in listed), default=0), pieces)


def _merged(pieces: Iterable[Piece]) -> list[Piece]:
    weights: dict[Region, list[Quantity | None]] = {}
    for region, weight in pieces:
        weights.setdefault(region, []).append(weight)
    return [Piece(region, None if None in w else total(w)) for region, w in weights.items()]
