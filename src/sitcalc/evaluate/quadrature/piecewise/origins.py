"""Values far from 0, where a float is too coarse for the gap to a reading or a wall.

A run that may have such values is ill-conditioned. Its sums of exact numbers are then taken as
rationals, each draw is measured from its mean or its peak, and what still cancels, as in
(c + x)² - z, is measured and counted as error (`Integrand.rounding`).
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from gmpy2 import mpq

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.forms import varies
from sitcalc.evaluate.quadrature.integration.bounding import branch_and_bound
from sitcalc.evaluate.quadrature.integration.integrand import Effort, Integrand
from sitcalc.evaluate.quadrature.integration.regions import Region, Span
from sitcalc.evaluate.quadrature.piecewise.components import Component
from sitcalc.evaluate.quadrature.piecewise.pieces import Piece
from sitcalc.memo import kept_on_first
from sitcalc.steps.logarithms import logarithm
from sitcalc.steps.operations import Draw, Observe, Operation, Weigh
from sitcalc.steps.step import Run, Step
from sitcalc.terms import Term, apply, names_in, postorder, var
from sitcalc.terms.arrays import ArrayFunction, Floats
from sitcalc.terms.values import Rational, is_rational, to_float

# Tolerance: a value that is this many widths of a peak from 0 has lost too many of its digits.
_FAR = 1e4
# Tuning: of more components, the heaviest stands for all.
_FEW_PEAKS = 4


class _Scales(NamedTuple):
    """`size` is the largest constant of a step.

    `slopes` multiply fluents in its log weights, or are the inverse of a length that it adds.
    """

    size: float
    slopes: ArrayFunction


def is_ill_conditioned(run: Run) -> bool:
    size, slope = 0.0, 1.0
    for kind, step in enumerate(run.steps):
        scales = _scales(step)
        positions = run.positions[kind] if len(run) > 1 else run.order
        slots: dict[str, Floats] = {slot: run.floats(slot, positions) for slot in step.slots}
        size = max([size, scales.size, *(abs(column).max() for column in slots.values())])
        slope = max([slope, *(abs(own).max() for own in scales.slopes(slots))])
    return size * slope > _FAR


def has_far_quadratic(components: Sequence[Component]) -> bool:
    """Many readings, or a deviation that is a fluent, make a peak sharper than the steps show."""
    quadratics = (
        quadratic for component in components for quadratic in component.weight.quadratics.values()
    )
    return any(
        centre * centre * curvature > (30 * _FAR) ** 2 for centre, _, curvature in quadratics
    )


def far_peak(pieces: Sequence[Piece]) -> dict[str, Rational]:
    """Where the weight is greatest, in the draws for which that is many widths from 0."""
    pieces = [piece for piece in pieces if piece.region.spans]
    if len(pieces) > _FEW_PEAKS:
        with suppress(Unsuited):
            pieces = [max(pieces, key=lambda piece: piece.mass().log)]
    peaks = [_peak(piece.component, piece.effort) for piece in pieces]
    _, cell = max(peaks, key=lambda peak: peak[0], default=(0.0, Region({})))
    middles = {draw: to_float(span.low + span.high) / 2 for draw, span in cell.spans.items()}
    return {d: mpq(x) for d, x in middles.items() if abs(x) > 100 * cell.spans[d].width}


def _peak(component: Component, effort: Effort) -> tuple[float, Region]:
    """A small cell of great weight, and a bound on the log of its mass."""
    region = component.region
    integrand = Integrand(component.weight, region)
    for _ in range(3):
        cells = branch_and_bound(integrand, region, effort)[0]
        top = (cells.most + cells.log_volume).argmax()
        ends = zip(region.spans, cells.low[top], cells.high[top], strict=True)
        region = replace(region, spans={d: Span(mpq(low), mpq(high)) for d, low, high in ends})
    return component.weight.log + cells.log_mass[top], region


@kept_on_first
def _scales(step: Step) -> _Scales:
    terms = [term for operation in step.operations for term in operation.terms]
    logs = [log for operation in step.operations for log in _log_weights(operation)]
    sizes = [abs(to_float(n.label)) for n in postorder(terms) if is_rational(n.label)]
    slopes = list(_slopes(logs, names_in(logs) - set(step.slots)))
    addends = {arg for n in postorder(terms) if n.op in ("+", "-") for arg in n.args}
    slopes += [1 / addend for addend in addends if is_rational(addend.label) and addend.label]
    return _Scales(max(sizes, default=0.0), ArrayFunction(slopes))


def _log_weights(operation: Operation) -> list[Term]:
    if isinstance(operation, Draw):
        chances = [branch.chance for branch in operation.branches]
        densities = [law.density(var(operation.name)) for law in operation.laws]
        return list(map(logarithm, chances + densities))
    if isinstance(operation, Observe):
        return [operation.log_mass, operation.log_density]
    return [operation.log_weight] if isinstance(operation, Weigh) else []


def _slopes(logs: Sequence[Term], fluents: frozenset[str]) -> Iterable[Term]:
    def fixed_factor(term: Term) -> Term:
        factors = term.args if term.op == "*" else [term]
        return apply("*", *(factor for factor in factors if not varies(factor, fluents)))

    for node in postorder(logs):
        if node.op == "/" and varies(node.args[0], fluents):
            yield 1 / fixed_factor(node.args[1])
        elif node.op == "*" and varies(node, fluents):
            yield fixed_factor(node)
