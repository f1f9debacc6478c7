"""A search for a history after which two theories differ: shortest first, and then at random.

They differ if the history is possible in only one, or if they believe differently in a formula that
both can read. Finding nothing proves nothing, so the report says how much was tried.
"""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sitcalc.comparison.sides import Direct, Regressed, Side, TooSlow, Untold
from sitcalc.deadline import check_deadline
from sitcalc.errors import QueryError
from sitcalc.evaluate.block import Settings
from sitcalc.steps import Regressor

# Histories in order of length, random walks, and the length of a walk.
SHORTEST, WALKS, LENGTH = 300, 10, 30

# With many fluents each of the two stages ends sooner: once it has compared this many beliefs.
EFFORT = 3_000


class Difference(NamedTuple):
    """If the history is possible in only one of the theories, the formula is `true`."""

    history: list[str]
    formula: str


@dataclass
class Report:
    """`answers` are the two beliefs at the difference; None where the history is impossible."""

    difference: Difference | None = None
    answers: tuple[float | None, float | None] = (None, None)
    histories: int = 0
    beliefs: int = 0
    longest: int = 0


class _Node(NamedTuple):
    """`formulas` are all that were of interest along the way: what was true may have to end."""

    history: list[str]
    sides: tuple[Side, Side]
    formulas: tuple[str, ...] = ()
    beliefs: frozenset[tuple[str, float]] = frozenset()


class _Found(Exception):
    pass


def compare_theories(a: Regressor, b: Regressor | None, settings: Settings) -> Difference | None:
    """Without `b`, a Golog theory is compared with its own execution in Prolog."""
    return search(a, b, settings).difference


def search(a: Regressor, b: Regressor | None, settings: Settings) -> Report:
    first = Regressed.start(a, settings)
    second = Direct.start(first) if b is None else Regressed.start(b, settings)
    searcher = _Searcher(random.Random(settings.seed))
    try:
        root = searcher.checked(_Node([], (first, second)))
        searcher.shortest_first(root)
        searcher.at_random(root)
    except _Found:
        return searcher.report
    if searcher.report.histories == 1 and not searcher.report.beliefs:
        raise QueryError("there is nothing to compare: no fluent in common, and no possible action")
    return searcher.report


class _Searcher:
    def __init__(self, chooser: random.Random) -> None:
        self._random, self.report = chooser, Report()

    def shortest_first(self, root: _Node) -> None:
        """A history that leaves all beliefs as an earlier one did is not extended."""
        waiting, seen = deque([root]), {root.beliefs}
        while waiting and self.report.histories < SHORTEST:
            for node in self._children(waiting.popleft(), is_shuffled=False):
                if node.beliefs not in seen:
                    seen.add(node.beliefs)
                    waiting.append(node)
                if self.report.beliefs >= EFFORT:
                    return

    def at_random(self, root: _Node) -> None:
        enough = self.report.beliefs + EFFORT
        for _ in range(WALKS):
            node: _Node | None = root
            while node and len(node.history) < LENGTH:
                node = next(self._children(node, is_shuffled=True), None)
            if self.report.beliefs >= enough:
                return

    def checked(self, node: _Node) -> _Node:
        first, second = node.sides
        self.report.histories += 1
        self.report.longest = max(self.report.longest, len(node.history))
        formulas = tuple(dict.fromkeys([*node.formulas, *first.formulas(), *second.formulas()]))
        ours, theirs = first.beliefs(formulas), second.beliefs(formulas)
        for formula in formulas:
            if formula in ours and formula in theirs:
                self.report.beliefs += 1
                a, b = ours[formula], theirs[formula]
                if abs(a.value - b.value) > a.error + b.error + 1e-9:
                    self._stop(node.history, formula, a.value, b.value)
        held = [(f, round(b.value, 9)) for side in (ours, theirs) for f, b in side.items()]
        lasting = tuple(f for f in formulas if " =< " not in f)
        return node._replace(formulas=lasting, beliefs=frozenset(item for item in held if item[1]))

    def _children(self, node: _Node, is_shuffled: bool) -> Iterator[_Node]:
        for action in self._some(node.sides, is_shuffled):
            check_deadline()
            history = [*node.history, action]
            try:
                first, second = (side.after(action) for side in node.sides)
            except TooSlow:
                return
            except Untold:
                continue
            if first and second:
                yield self.checked(_Node(history, (first, second), node.formulas))
            elif first or second:
                self._stop(history, "true", 1.0 if first else None, 1.0 if second else None)

    def _some(self, sides: Iterable[Side], is_shuffled: bool) -> list[str]:
        actions = list(dict.fromkeys(a for side in sides for a in side.actions(self._random)))
        if is_shuffled:
            self._random.shuffle(actions)
        return actions

    def _stop(self, history: list[str], formula: str, a: float | None, b: float | None) -> None:
        self.report.difference, self.report.answers = Difference(history, formula), (a, b)
        raise _Found
