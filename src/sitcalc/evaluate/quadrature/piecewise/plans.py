"""A move as a tree of tests, for components of one shape. It grows as its branches are taken."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from sitcalc.evaluate.forms import linear, varies
from sitcalc.evaluate.quadrature.integration.regions import VARYING, Answered, Region, Undecided
from sitcalc.evaluate.quadrature.piecewise.code import Code
from sitcalc.evaluate.quadrature.piecewise.components import Component, templates
from sitcalc.memo import Memo
from sitcalc.terms import ONE, ZERO, Term, const, substitute
from sitcalc.terms.names import Slot
from sitcalc.terms.values import Rational, Value

Exact = Sequence[Rational]
Rounded = Sequence[float]
Cases = list[tuple[Region, Term]]
# Changes the component and returns None, or returns the components that take its place.
Leaf = Callable[[Component, Exact, Rounded], Sequence[Component] | None]

# Tuning: the sizes of caches.
_SHAPES_KEPT, _OUTCOMES_KEPT, _REGIONS_KEPT = 1024, 4096, 64


class Care(NamedTuple):
    """How weights keep their digits: by exact sums, and by measuring new draws from `origins`."""

    is_exact: bool = False
    origins: Mapping[str, Rational] = {}


def known(term: Term, component: Component, exact: Exact) -> Term:
    """`term` with the numbers of the component and of the action put in."""
    slots: dict[str, Term] = {Slot(index): const(number) for index, number in enumerate(exact)}
    return substitute(term, component.bindings() | slots)


class Move(ABC):
    """Something that happens to each component."""

    @abstractmethod
    def leaf(self, values: Mapping[str, Term], resolver: Answered, care: Care) -> Leaf:
        """What it does where the variables have these values. May raise `Undecided`."""


class Plan:
    def __init__(self, move: Move, care: Care) -> None:
        self.move, self.care = move, care
        self._roots: Memo[Term, _Node] = Memo(_SHAPES_KEPT)

    def carry(
        self,
        components: Sequence[Component],
        exact: Exact,
        floats: Rounded,
        start: _Node | None = None,
    ) -> list[Component]:
        """The components after the move. Those given are used up."""
        done: list[Component] = []
        for component in components:
            node = start or self._roots.get(component.shape) or self._root(component.shape)
            while (result := node.code(component, exact, floats)) is not None:
                if node.children is None:
                    done += result
                    break
                if type(result) is list:
                    done += self._divided(component, result, node, exact, floats)
                    break
                node = node.children.get(result) or node.child(result)
            else:
                done.append(component)
        return done

    def _divided(
        self, component: Component, cases: Cases, node: _Node, exact: Exact, floats: Rounded
    ) -> Iterator[Component]:
        for region, outcome in cases:
            yield from self.carry(
                [component.copy(region)], exact, floats, node.child(outcome.value)
            )

    def _root(self, shape: Term) -> _Node:
        return self._roots.keep(shape, _Node(self, shape, {}))


class _Node:
    """`code` is a leaf if there are no `children`; else it gives an outcome of `test`, or cases."""

    __slots__ = ("children", "code", "outcomes", "plan", "shape", "test")

    def __init__(self, plan: Plan, shape: Term, outcomes: dict[Term, Term]) -> None:
        self.plan, self.shape, self.outcomes = plan, shape, outcomes
        self.children: Memo[Value, _Node] | None = None
        self.code: Callable[..., Any]
        try:
            self.code = plan.move.leaf(templates(shape), Answered(outcomes), plan.care)
        except Undecided as undecided:
            (self.test,) = undecided.args
            self.children, self.code = Memo(_OUTCOMES_KEPT), _tester(self.test)

    def child(self, outcome: Value) -> _Node:
        assert self.children is not None
        return self.children.get(outcome) or self.children.keep(
            outcome, _Node(self.plan, self.shape, {**self.outcomes, self.test: const(outcome)})
        )


def _tester(test: Term) -> Callable[..., Value | Cases]:
    code = Code()
    if not varies(test, VARYING):
        code.add(f"return {code.exact(test)}")
        return code.function()
    form = linear(test.args[0], VARYING)
    offset = form.pop(ONE, ZERO)
    (part, slope), *others = form.items()
    if others or part.op != "var" or test.op not in ("<", "=<"):
        return partial(_cases, test, Memo(_REGIONS_KEPT))
    root = code.exact(offset if slope is -ONE else _negated(offset) / slope)
    draw = code.given(part.label)
    rises = "True" if slope is ONE else f"({code.exact(slope)} > 0)"
    code.add(f"span = component.region.spans[{draw}]")
    code.add(f"if type({root}) is {code.given(Rational)}:")
    # A root at an end leaves the span as it is, if the test is the same there as inside.
    is_lower = f"({test.op == '=<'} == {rises})"
    code.add(f"    if {root} < span[0] or {root} == span[0] and not {is_lower}:")
    code.add(f"        return 'false' if {rises} else 'true'")
    code.add(f"    if {root} > span[1] or {root} == span[1] and {is_lower}:")
    code.add(f"        return 'true' if {rises} else 'false'")
    code.add(f"return component.region.sides({draw}, {root}, {rises}, {test.op == '=<'})")
    return code.function()


def _negated(term: Term) -> Term:
    return term.args[1] - term.args[0] if term.op == "-" else -term


def _cases(
    test: Term, seen: Memo[object, Cases], component: Component, exact: Exact, _: Rounded
) -> Cases:
    key = component.numbers, component.region, exact
    return seen.get(key) or seen.keep(key, component.region.cases(known(test, component, exact)))
