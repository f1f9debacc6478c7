"""Components: sets of worlds that differ only in their real draws, and how they are merged."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from gmpy2 import mpq

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.forms import combined, linear, varies
from sitcalc.evaluate.quadrature.integration.bounding import branch_and_bound
from sitcalc.evaluate.quadrature.integration.factors import window
from sitcalc.evaluate.quadrature.integration.integrand import Effort, Integrand
from sitcalc.evaluate.quadrature.integration.measure import Measure
from sitcalc.evaluate.quadrature.integration.regions import VARYING, Region, Span
from sitcalc.evaluate.quadrature.integration.weights import WeightFunction
from sitcalc.evaluate.roots import FARTHEST
from sitcalc.evaluate.weights import Weight, total
from sitcalc.terms import ONE, ZERO, Term, apply, const, postorder, replace, substitute, var
from sitcalc.terms.names import Auxiliary
from sitcalc.terms.values import Number, to_float

# Limits: the components at one time, and the subterms of one value.
MOST_COMPONENTS, _LARGEST_SHAPE = 5000, 400
# Tolerance: a tail that is this far below the peak, in logarithms, may be cut off.
_UNDERFLOW = 760.0
# Tuning: sets that only touch are quicker apart, unless there are more than this.
_FEW = 16


@dataclass(slots=True, eq=False)
class Component:
    """`shape` gives each variable as a term of the draws and of `numbers`.

    `order` counts density factors. `is_fringe` marks the last worlds before an infinite range
    was cut off: while those weigh nothing, the ones beyond them weigh nothing either.
    """

    shape: Term
    numbers: tuple[Number, ...]
    region: Region
    weight: WeightFunction
    order: int = 0
    is_fringe: bool = False

    def copy(self, region: Region | None = None) -> Component:
        region, weight = region or self.region, self.weight.copy()
        return Component(self.shape, self.numbers, region, weight, self.order, self.is_fringe)

    def bindings(self) -> dict[str, Term]:
        return {number(place).label: const(value) for place, value in enumerate(self.numbers)}

    def values(self) -> dict[str, Term]:
        """Each variable as a term of the draws alone."""
        numbers = self.bindings()
        return {name: substitute(term, numbers) for name, term in templates(self.shape).items()}

    def integrate_idle(self, effort: Effort) -> None:
        """Integrate out the draws that no variable depends on any more."""
        if self.region.spans.keys() <= self.shape.names:
            return
        if not (self.shape.names & VARYING or self.weight.parts):
            log, error, *_ = Measure(self.weight, self.region).mass(self.region, effort)
            self.weight = WeightFunction(self.weight.log + log, self.weight.error + error)
            self.region = Region({}, (), self.region.is_sure)
            return
        measure = Measure(self.weight, self.region)
        for draws in measure.groups(self.region):
            if draws.isdisjoint(self.shape.names):
                mass = measure.mass_of(self.region.only(draws), effort)
                self.weight = self.weight.without(draws, mass)
                self.region = self.region.only(VARYING - draws)

    def core(self, depth: float, effort: Effort) -> Region:
        """The region without those infinite tails whose log weight is `depth` below the rest."""
        region = self.region
        if all(span.width < math.inf for span in region.spans.values()):
            return region
        cells = branch_and_bound(Integrand(self.weight, region), region, effort, depth)[0]
        for draw, low, high in zip(region.spans, cells.low.min(0), cells.high.max(0), strict=True):
            span = region.spans[draw]
            if span.low == -math.inf and low > -FARTHEST:
                span = span._replace(low=mpq(low), has_low=True)
            if span.high == math.inf and high < FARTHEST:
                span = span._replace(high=mpq(high), has_high=True)
            region = region.with_span(draw, span)
        return region

    def trimmed(self, effort: Effort) -> list[Component]:
        """Itself without the tails that weigh less than the least float, and their fringes."""
        core = self.core(_UNDERFLOW, effort)
        if any(span.width == math.inf for span in core.spans.values()):
            return [self]
        fringes = []
        for draw, (low, high, _, _) in core.spans.items():
            whole, margin = self.region.spans[draw], (high - low) / 16
            spans = [Span(low - margin, low)] * (whole.low < low)
            spans += [Span(high, high + margin)] * (high < whole.high)
            fringes += [self.copy(core.with_span(draw, span)) for span in spans]
        for component in fringes:
            component.is_fringe = True
        return [self.copy(core), *fringes]


@cache
def number(place: int) -> Term:
    """The variable for one of a component's numbers."""
    return var(Auxiliary("number", place))


def shape_of(values: Mapping[str, Term]) -> Term:
    """As one shared term, so that it is hashed and compared at once."""
    return apply("shape", *(part for name in sorted(values) for part in (var(name), values[name])))


def templates(shape: Term) -> dict[str, Term]:
    return {name.label: term for name, term in zip(shape.args[::2], shape.args[1::2], strict=True)}


def shaped(values: Mapping[str, Term]) -> tuple[Term, list[Term]]:
    """The shape of these smooth values, and a term for each of its numbers."""
    numbers: list[Term] = []
    inner: dict[Term, Term] = {}

    def numbered(term: Term) -> Term:
        numbers.append(term)
        return number(len(numbers) - 1)

    def curve(part: Term) -> Term:
        nodes = postorder([part], lambda node: varies(node, VARYING))
        if len(nodes) > _LARGEST_SHAPE:
            raise Unsuited("a fluent has become too intricate a function of its random start")
        fresh = [n for n in nodes if n.names and not varies(n, VARYING) and n not in inner]
        inner.update({node: numbered(node) for node in fresh})
        return replace(part, inner)

    def template(value: Term) -> Term:
        if not varies(value, VARYING):
            return value if isinstance(value.value, str) else numbered(value)
        form = linear(value, VARYING)
        offset = numbered(form.pop(ONE, ZERO))
        parts = {curve(p): c if c is ONE else numbered(c) for p, c in form.items()}
        return combined(parts | {ONE: offset})

    return shape_of({name: template(values[name]) for name in sorted(values)}), numbers


def merged(components: list[Component], effort: Effort) -> tuple[list[Component], int]:
    """Those that have come to the same values, as one; and how many sums of weights that took."""
    alike = defaultdict(list)
    for component in components:
        alike[component.shape, component.numbers, component.order, component.is_fringe].append(
            component
        )
    if len(alike) == len(components):
        return components, 0
    result, sums = [], 0
    for group in alike.values():
        for component in group if len(group) > 1 else ():
            if not component.weight.parts:
                component.integrate_idle(effort)
        for axis, members in _overlapping(group):
            sums += _absorb(members, axis)
            result.append(members[0])
    return result, sums


def _overlapping(components: list[Component]) -> Iterator[tuple[str, list[Component]]]:
    """Components whose regions differ only along one axis, and there leave no gap."""
    if len(components) == 1 or not any(component.region.spans for component in components):
        yield "", components
        return
    draws = sorted({draw for component in components for draw in component.region.spans})
    axis = max(
        draws, key=lambda draw: len({component.region.spans.get(draw) for component in components})
    )
    rows = defaultdict(list)
    for component in components:
        spans, constraints = component.region.spans, component.region.constraints
        others = tuple((draw, draw == axis or spans[draw]) for draw in spans)
        rows[constraints, others].append(component)
    for row in rows.values():
        if axis not in row[0].region.spans:
            yield "", row
            continue
        may_touch = len(row) > _FEW or axis not in row[0].shape.names
        chain: list[Component] = []
        reach = -math.inf
        for component in sorted(row, key=lambda component: component.region.spans[axis].low):
            low, high = component.region.spans[axis][:2]
            if chain and (low > reach or (low == reach and not may_touch)):
                yield axis, chain
                chain = []
            chain.append(component)
            reach = max(reach, high)
        yield axis, chain


def _absorb(components: list[Component], axis: str) -> bool:
    """Give the first the region and the weight of all. Tells whether that needed a sum."""
    first, weights = components[0], [component.weight for component in components]
    if len(components) == 1:
        return False
    if axis:
        spans = [component.region.spans[axis] for component in components]
        low, lacks_low = min((span.low, not span.has_low) for span in spans)
        high, has_high = max((span.high, span.has_high) for span in spans)
        first.region = first.region.with_span(axis, Span(low, high, not lacks_low, has_high))
        for weight, span in zip(weights, spans, strict=True):
            if span[:2] != (low, high):
                start = -math.inf if span.low == low else to_float(span.low)
                weight.recent.append((window(axis), (start, to_float(span.high))))
    if not first.region.spans or all(map(first.weight.is_proportional, weights)):
        first.weight.log, first.weight.error, *_ = total([Weight(w.log, w.error) for w in weights])
        return False
    log = max(weight.log for weight in weights)
    for weight in weights:
        weight.log -= log
        weight.seal()
    first.weight = WeightFunction(log, max(weight.error for weight in weights), weights)
    return True
