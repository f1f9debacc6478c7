"""A move as a tree of tests, for the worlds of one shape. It grows as its branches are taken."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from sitcalc.evaluate.breaks import rational
from sitcalc.evaluate.forms import linear, varies
from sitcalc.evaluate.integration.regions import VARYING, Answered, Region, Span, Undecided
from sitcalc.evaluate.piecewise.code import Code
from sitcalc.evaluate.piecewise.worlds import World, templates
from sitcalc.memo import Memo
from sitcalc.terms import FALSE, ONE, TRUE, ZERO, Term, const, substitute
from sitcalc.values import Number, Rational, Value, is_rational

Exact = Sequence[Rational]
Rounded = Sequence[float]
Cases = list[tuple[Region, Term]]
# Changes the world and returns None, or returns the worlds that take its place.
Leaf = Callable[[World, Exact, Rounded], Sequence[World] | None]

_SHAPES_KEPT, _OUTCOMES_KEPT = 1024, 4096


class Slots(NamedTuple):
    """The slots of a step that its moves need exactly, and all of them."""

    exact: Sequence[str]
    every: Sequence[str]

    def known(self, term: Term, world: World, exact: Exact) -> Term:
        """`term` with the numbers of the world and of the action put in."""
        return substitute(
            term, world.bindings() | dict(zip(self.exact, map(const, exact), strict=True))
        )


class Move(ABC):
    """Something that happens to each world."""

    @abstractmethod
    def leaf(self, values: Mapping[str, Term], resolver: Answered, slots: Slots) -> Leaf:
        """What it does where the variables have these values. May raise `Undecided`."""


class Plan:
    def __init__(self, move: Move, slots: Slots) -> None:
        self.move, self.slots = move, slots
        self._roots: Memo[Term, _Node] = Memo(_SHAPES_KEPT)

    def carry(self, worlds: Sequence[World], exact: Exact, floats: Rounded) -> list[World]:
        """The worlds after the move. Those given are used up."""
        done: list[World] = []
        for world in worlds:
            shape = world.shape
            node = self._roots.get(shape) or self._roots.keep(shape, _Node(self, shape, {}))
            node.follow(world, exact, floats, done)
        return done


class _Node:
    """`code` is a leaf if there are no `children`; else it gives an outcome of `test`, or cases."""

    __slots__ = ("children", "code", "outcomes", "plan", "shape", "test")

    def __init__(self, plan: Plan, shape: Term, outcomes: dict[Term, Term]) -> None:
        self.plan, self.shape, self.outcomes = plan, shape, outcomes
        self.children: Memo[Value, _Node] | None = None
        self.code: Callable[..., Any]
        try:
            self.code = plan.move.leaf(templates(shape), Answered(outcomes), plan.slots)
        except Undecided as undecided:
            (self.test,) = undecided.args
            self.children, self.code = Memo(_OUTCOMES_KEPT), _tester(self.test, plan.slots)

    def follow(self, world: World, exact: Exact, floats: Rounded, done: list[World]) -> None:
        node = self
        while (children := node.children) is not None:
            outcome = node.code(world, exact, floats)
            if type(outcome) is list:
                for region, constant in outcome:
                    node._child(constant.value).follow(world.copy(region), exact, floats, done)
                return
            node = children.get(outcome) or node._child(outcome)
        others = node.code(world, exact, floats)
        if others is None:
            done.append(world)
        else:
            done += others

    def _child(self, outcome: Value) -> _Node:
        assert self.children is not None
        return self.children.get(outcome) or self.children.keep(
            outcome, _Node(self.plan, self.shape, {**self.outcomes, self.test: const(outcome)})
        )


def _tester(test: Term, slots: Slots) -> Callable[..., Value | Cases]:
    code = Code(*slots)
    if not varies(test, VARYING):
        code.add(f"return {code.exact(test)}")
        return code.function()
    form = linear(test.args[0], VARYING)
    offset = form.pop(ONE, ZERO)
    (part, slope), *others = form.items()
    if others or part.op != "var" or test.op not in ("<", "=<"):
        return partial(_cases, test, slots)
    is_rising = slope.value is not None and slope.value > 0
    root = code.exact(-offset if slope is ONE else offset if slope is -ONE else -offset / slope)
    rises = str(is_rising) if slope.value is not None else f"{code.exact(slope)} > 0"
    side = f"{code.given(_side)}(world.region, {code.given(part.label)}, {root}, {rises}"
    code.add(f"return {side}, {test.op == '=<'})")
    return code.function()


def _cases(test: Term, slots: Slots, world: World, exact: Exact, _: Rounded) -> Cases:
    return world.region.cases(slots.known(test, world, exact))


def _side(region: Region, draw: str, root: Number, rises: bool, at_root: bool) -> str | Cases:
    """The outcome of a test that holds below `root` if its term `rises`, and else above."""
    low, high, has_low, has_high = region.spans[draw]
    if not is_rational(root):
        root = rational(root)
    if root < low:
        return "false" if rises else "true"
    if root > high:
        return "true" if rises else "false"
    is_with_lower = at_root == rises
    lower = Span(low, root, has_low, is_with_lower and (has_high or root < high))
    upper = Span(root, high, not is_with_lower and (has_low or root > low), has_high)
    sides = [(lower, TRUE if rises else FALSE), (upper, FALSE if rises else TRUE)]
    return region.cut(draw, [(span, outcome) for span, outcome in sides if span.low < span.high])
