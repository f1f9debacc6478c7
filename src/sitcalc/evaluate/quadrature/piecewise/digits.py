"""Sharp sensors at large values, where a float is too coarse for the gap to a reading.

Such a run is delicate. Its gaps are taken exactly, and its draws are measured from their peak.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gmpy2 import mpq

from sitcalc.evaluate.forms import varies
from sitcalc.evaluate.quadrature.integration.integrand import Effort, Integrand
from sitcalc.evaluate.quadrature.integration.regions import Region, Span
from sitcalc.evaluate.quadrature.integration.survey import survey
from sitcalc.evaluate.quadrature.piecewise.moves import Update
from sitcalc.evaluate.quadrature.piecewise.programs import moves_in, way_of
from sitcalc.evaluate.quadrature.piecewise.worlds import World
from sitcalc.steps.operations import Assign
from sitcalc.steps.step import Run, Step
from sitcalc.terms import FORMULAS, Term, apply, const, postorder
from sitcalc.terms.arrays import ArrayFunction
from sitcalc.terms.values import is_rational, to_float

# A value that is this many widths of a peak from 0 has lost too many of its digits.
_FAR = 1e4
_STRAIGHT = FORMULAS | {"var", "+", "-", "neg", "min", "max", "abs", "if", "case"}


class _Gaps(NamedTuple):
    """The quotients in the log weights of a step, such as (x - reading) / deviation.

    `size` is the largest constant in a dividend, `width` the least constant factor of a divisor,
    and `widths` are those that depend on slots.
    """

    size: float
    width: float
    widths: ArrayFunction | None
    is_straight: bool


def is_delicate(run: Run) -> bool:
    size, width = 0.0, math.inf
    for kind, step in enumerate(run.steps):
        gaps = _gaps(step)
        positions = run.positions[kind] if len(run) > 1 else run.order
        slots = {slot: run.floats(slot, positions) for slot in step.slots}
        size = max([size, gaps.size, *(abs(column).max() for column in slots.values())])
        widths = gaps.widths(slots) if gaps.widths else ()
        width = min([width, gaps.width, *(abs(own).min() for own in widths)])
    return size > _FAR * width


def has_far_bell(worlds: Sequence[World]) -> bool:
    """Many readings, or a deviation that is a fluent, make a peak sharper than the steps show."""
    bells = (bell for world in worlds for bell in world.weight.bells.values())
    return any(centre * centre * curvature > (30 * _FAR) ** 2 for centre, _, curvature in bells)


def may_be_centred(run: Run) -> bool:
    """A curved gap cancels wherever the origin is, and moving that would only hide the error."""
    return all(_gaps(step).is_straight for step in run.steps)


def far_peak(worlds: Sequence[World], effort: Effort) -> dict[str, Term]:
    """Where the weight is greatest, in the draws for which that is many widths from 0."""
    peaks = [_peak(world, effort) for world in worlds if world.region.spans]
    _, cell = max(peaks, key=lambda peak: peak[0], default=(0.0, Region({})))
    middles = {draw: to_float(span.low + span.high) / 2 for draw, span in cell.spans.items()}
    return {d: const(x) for d, x in middles.items() if abs(x) > 100 * cell.spans[d].width}


def _peak(world: World, effort: Effort) -> tuple[float, Region]:
    """A small cell of great weight, and a bound on the log of its mass."""
    region = world.region
    integrand = Integrand(world.weight, region)
    for _ in range(3):
        cells = survey(integrand, region, effort)[0]
        top = (cells.most + cells.log_volume).argmax()
        ends = zip(region.spans, cells.low[top], cells.high[top], strict=True)
        region = replace(region, spans={d: Span(mpq(low), mpq(high)) for d, low, high in ends})
    return world.weight.log + cells.log_mass[top], region


def _gaps(step: Step) -> _Gaps:
    if _Gaps not in step.compiled:
        step.compiled[_Gaps] = _found(step)
    return step.compiled[_Gaps]


def _found(step: Step) -> _Gaps:
    moves = (move for operation in step.operations for move in moves_in(way_of(operation)))
    nodes = postorder(move.log_weight for move in moves if isinstance(move, Update))
    fluents = {node.label for node in nodes if node.op == "var"} - set(step.slots)
    gaps = [node.args for node in nodes if node.op == "/" and varies(node.args[0], fluents)]
    widths = [_fixed_factor(divisor, fluents) for _, divisor in gaps]
    of_slots = [width for width in widths if width.names]
    values = [term for op in step.operations if isinstance(op, Assign) for term in op.terms]
    return _Gaps(
        max(_sizes(postorder(dividend for dividend, _ in gaps)), default=0.0),
        min(_sizes(widths), default=math.inf),
        ArrayFunction(of_slots) if of_slots else None,
        all(map(_is_straight, postorder([*values, *(_inner(gap[0]) for gap in gaps)]))),
    )


def _fixed_factor(term: Term, fluents: set[str]) -> Term:
    factors = term.args if term.op == "*" else [term]
    return apply("*", *(factor for factor in factors if not varies(factor, fluents)))


def _inner(dividend: Term) -> Term:
    """What a normal density squares."""
    is_square = dividend.op == "neg" and dividend.args[0].op == "**"
    inner = dividend.args[0].args[0] if is_square else dividend
    return inner.args[0] if is_square and inner.op == "/" else inner


def _sizes(terms: Sequence[Term]) -> Iterator[float]:
    return (abs(to_float(term.label)) for term in terms if is_rational(term.label))


def _is_straight(node: Term) -> bool:
    moving = [any(name[0] != "#" for name in arg.names) for arg in node.args]
    if node.op in ("*", "/", "mod"):
        return sum(moving) < 2 if node.op == "*" else not moving[1]
    return node.op in _STRAIGHT or not any(moving)
