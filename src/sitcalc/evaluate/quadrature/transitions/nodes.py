"""The things that can be done to a component. A step is a tree of them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np
from gmpy2 import mpq

from sitcalc.evaluate import breaks
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.calculus import derivative
from sitcalc.evaluate.quadrature.densities.density import Density, End, affine_end
from sitcalc.evaluate.quadrature.densities.mesh import Precision
from sitcalc.evaluate.quadrature.densities.noise import standard_density
from sitcalc.evaluate.quadrature.densities.origins import OnArrays, collected
from sitcalc.evaluate.quadrature.transitions.components import (
    MOST_COMPONENTS,
    Component,
    Forbidden,
    Later,
    Node,
    Work,
    World,
)
from sitcalc.evaluate.quadrature.transitions.lineage import Change
from sitcalc.evaluate.quadrature.transitions.program import Task
from sitcalc.evaluate.weights import EPSILON, Weight
from sitcalc.memo import Memo
from sitcalc.steps.distributions import Law
from sitcalc.steps.logarithms import logarithm
from sitcalc.terms import Term, apply, const, postorder, substitute, value_of
from sitcalc.terms.values import Value, not_a_number, to_float


def number(term: Term, world: World) -> End:
    """The value as a rational, to which an irrational one is rounded."""
    value = term.value if term.value is not None else value_of(term, world)
    if type(value) is mpq:
        return value
    if isinstance(value, str):
        raise not_a_number(value)
    return breaks.rational(value)


def ground(term: Term, world: World) -> Term:
    """`term` with the exact values put in."""
    return _ground(term, *((name, world[name]) for name in term.names if name in world))


@lru_cache(maxsize=256)
def _ground(term: Term, *values: tuple[str, Value]) -> Term:
    known = substitute(term, {name: const(value) for name, value in values})
    return collected(known, known.names)


@dataclass
class Refuse(Node):
    reason: str

    def run(self, component: Component, work: Work) -> None:
        raise Unsuited(self.reason)


@dataclass
class Violate(Node):
    place: int

    def run(self, component: Component, work: Work) -> None:
        raise Forbidden(self.place, component.world)


@dataclass
class Fork(Node):
    """The component goes every way. With none, it is lost."""

    place: int
    ways: list[Later]

    def run(self, component: Component, work: Work) -> None:
        if not self.ways:
            work.lose(self.place)
        for way in self.ways:
            work.send(way, component)


@dataclass
class Choose(Node):
    """The component goes the way for the exact value of `key`."""

    key: Term
    way_for: Callable[[Value], Later]
    ways: Memo[Value, Later] = field(default_factory=lambda: Memo(1024))

    def run(self, component: Component, work: Work) -> None:
        work.send(self.way(value_of(self.key, component.world)), component)

    def way(self, value: Value) -> Later:
        return self.ways.get(value) or self.ways.keep(value, self.way_for(value))


@dataclass
class Count(Node):
    """A component for each integer value of `name`."""

    name: str
    low: Term
    high: Term
    onward: Later

    def run(self, component: Component, work: Work) -> None:
        low, high = (int(number(end, component.world)) for end in (self.low, self.high))
        if high - low > MOST_COMPONENTS:
            raise Unsuited("a discrete distribution has too many values to keep a density for each")
        for value in range(low, high + 1):
            work.send(self.onward, component.knowing(self.name, mpq(value)))


@dataclass
class Spread(Node):
    """A new real, with a standard law."""

    name: str
    law: Law
    onward: Later
    fixed: dict[Precision, Density] = field(default_factory=dict)

    def run(self, component: Component, work: Work) -> None:
        density = self.fixed.get(work.precision)
        if density is None:
            shape = tuple([value_of(term, component.world) for term in self.law.parameters])
            density = standard_density(self.law.family.name, shape, work.precision)
            if not any(term.names for term in self.law.parameters):
                self.fixed[work.precision] = density
        work.send(self.onward, component.having(self.name, density))


@dataclass
class SumOut(Node):
    names: list[str]
    onward: Later

    def run(self, component: Component, work: Work) -> None:
        mass = component.mass
        for name in self.names:
            mass = mass.times(component.reals[name].mass)
        work.send(
            self.onward,
            Component(component.world, component.lacking(*self.names).reals, mass, component.order),
        )


@dataclass
class Forget(Node):
    """A noise is summed out by its cdf, which the ways weigh by."""

    name: str
    ways: list[Later]

    def run(self, component: Component, work: Work) -> None:
        for way in self.ways:
            work.send(way, component.lacking(self.name))


class Cut(Node):
    """There is a way for where `offset + slope * name` is below 0, is 0, and is above 0."""

    def __init__(self, name: str, offset: Term, slope: Term, ways: list[Later]) -> None:
        self.name, self.offset, self.slope, self.ways = name, offset, slope, ways
        self.fixed = None if offset.names or slope.names else self.stretches({})

    def stretches(self, world: World) -> list[tuple[End, End, Later]]:
        offset, slope = number(self.offset, world), number(self.slope, world)
        if slope == 0:
            return [(-math.inf, math.inf, self.ways[(offset >= 0) + (offset > 0)])]
        left, right = self.ways[:: 2 if slope > 0 else -2]
        return [(-math.inf, -offset / slope, left), (-offset / slope, math.inf, right)]

    def run(self, component: Component, work: Work) -> None:
        density = component.reals[self.name]
        for low, high, way in self.fixed or self.stretches(component.world):
            if part := density.cut(low, high, work.precision):
                work.send(way, component.having(self.name, part))

    def cuts(self, name: str, world: World) -> list[float]:
        if name != self.name:
            return []
        stretches = self.fixed or self.stretches(world)
        further = [at for *_, way in stretches for at in way.node.cuts(name, world)]
        return [float(stretches[0][1]), *further]


@dataclass
class Stairs(Node):
    """A component for each value `whole` of the floor of `offset + slope * name`.

    Of countless values, those near the window stand for all. That loses no world if it `repeats`.
    """

    name: str
    offset: Term
    slope: Term
    whole: str
    repeats: bool
    onward: Later

    def run(self, component: Component, work: Work) -> None:
        offset, slope = number(self.offset, component.world), number(self.slope, component.world)
        if slope == 0:
            work.send(self.onward, component.knowing(self.whole, mpq(math.floor(offset))))
            return
        density = component.reals[self.name]
        low, high = sorted(affine_end(end, slope, offset) for end in density.support)
        if high - low > MOST_COMPONENTS / 4:
            work.is_partial |= not self.repeats
            edges = [edge for ends in density.intervals for edge in ends]
            places = [offset + slope * mpq(at) for at in edges or [breaks.inside(*density.support)]]
            low, high = min(places) - 1, max(places) + 1
        # The turns of a ring come together again at the end of the step.
        if high - low > MOST_COMPONENTS * (5 if self.repeats else 1):
            raise Unsuited("a value is rounded to too many steps")
        for whole in range(int(low // 1) - 1, int(high // 1) + 2):
            ends = sorted([(whole - offset) / slope, (whole + 1 - offset) / slope])
            if part := density.cut(ends[0], ends[1], work.precision):
                work.send(
                    self.onward, component.having(self.name, part).knowing(self.whole, mpq(whole))
                )

    def cuts(self, name: str, world: World) -> list[float]:
        offset, slope = number(self.offset, world), number(self.slope, world)
        is_cut = name == self.name and slope != 0
        return [float((whole - offset) / slope) for whole in (0, 1)] if is_cut else []


@dataclass
class Pieces(Node):
    """A component for each stretch between the breaks of a switch that is not affine."""

    name: str
    switch: Term
    way_for: Callable[[Term], Later]
    ways: Memo[Term, Later] = field(default_factory=lambda: Memo(256))

    def run(self, component: Component, work: Work) -> None:
        density = component.reals[self.name]
        switch = ground(self.switch, component.world)
        for low, high, (term,) in smooth_pieces((switch,), self.name, *density.support):
            if part := density.cut(low, high, work.precision):
                way = self.ways.get(term) or self.ways.keep(term, self.way_for(term))
                work.send(way, component.having(self.name, part))


@lru_cache(maxsize=256)
def smooth_pieces(terms: tuple[Term, ...], name: str, low: End, high: End) -> list[breaks.Piece]:
    return breaks.split(terms, name, low, high)


class Scale(Node):
    """Weighs by the sum of smooth `parts`, which have the real `name` or none."""

    def __init__(self, task: Task, parts: list[Term], name: str | None, onward: Later) -> None:
        self.task, self.weight, self.name, self.onward = task, apply("+", *parts), name, onward
        logs = [logarithm(part) for part in parts]
        log = apply("logaddexp", *logs) if len(logs) > 1 else logs[0]
        inner = [node.args for node in postorder([log]) if node.op in ("exp", "logaddexp")]
        exponents = [log, *(arg for args in inner for arg in args if name in arg.names)]
        self.logs = list(dict.fromkeys(exponents))
        self.exponents = OnArrays(self.logs, name)

    def run(self, component: Component, work: Work) -> None:
        world = component.world
        exponents, reals, kind = self.exponents.given(world), component.reals, self.task.kind
        if self.name is None:
            log = float(exponents(None)[0])
        else:
            rounding = self.exponents.rounding(world)
            log, density = reals[self.name].weighed(exponents, rounding, work.precision)
            reals = {**reals, self.name: density}
        if not math.isfinite(log):
            inside = {name: breaks.inside(*density.support) for name, density in reals.items()}
            if value_of(self.weight, {**world, **inside}) != 0:
                raise Unsuited("a likelihood is too large or too small for floats")
            work.lose(self.task.place)
            return
        mass = component.mass.times(
            Weight(log, EPSILON * (abs(log) + min(abs(component.mass.log), 1e9)))
        )
        if kind == "chance" and self.name is None and log < 0:
            mass = mass._replace(lost=component.mass.lost)
            reals = {name: density.with_lost_scaled(-log) for name, density in reals.items()}
        work.send(self.onward, Component(world, reals, mass, component.order + (kind == "density")))


@dataclass
class Constrain(Node):
    """An exact reading: `gap` is 0. A component goes the `flat` way if the gap does not vary."""

    place: int
    name: str
    gap: Term
    onward: Later
    flat: Later

    def run(self, component: Component, work: Work) -> None:
        gap, density = ground(self.gap, component.world), component.reals[self.name]
        low, high = density.support
        straight = breaks.affine(gap, self.name)
        if straight and straight[0] == 0:
            work.send(self.flat, component)
            return
        roots: list[Any] = (
            [-straight[1] / straight[0]] if straight else breaks.zeros_of(gap, self.name, low, high)
        )
        work.lose(self.place)
        for root in roots:
            if low <= breaks.rational(root) <= high:
                slope = abs(float(number(derivative(gap, self.name), {self.name: root})))
                if slope == 0:
                    raise Unsuited("a value is read exactly where its density is infinite")
                mass = component.mass.times(density.height(to_float(root)).scaled(-math.log(slope)))
                constrained = component.lacking(self.name).knowing(self.name, root)
                change = Change(self.name, None, partial(np.add, to_float(root)))
                work.send(
                    self.onward,
                    Component(constrained.world, constrained.reals, mass, component.order + 1),
                    change,
                )
