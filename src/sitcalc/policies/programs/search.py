"""The best policy of a program that tests belief, by a search over beliefs (AO*).

What is allowed depends on the belief, so the value is not convex in it, and α vectors will not do.
A node is a program, a belief and the number of actions left; equal ones are merged. Its bounds
start as those of the `Relaxation`. A low bound of -inf says that the node may get stuck, and a high
one that it must. Each pass lets a flow run down from the start, expands the nodes that get more
than a threshold, and backs the bounds up. The threshold then falls.

A search that grows large gets `Estimates` from the POMDP in which the tests restrict nothing. They
bound the start, and guide passes that follow only the one policy that is guessed to be best.
"""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from operator import mul
from typing import Any

from sitcalc import progress
from sitcalc.deadline import check_deadline, deadline
from sitcalc.errors import LimitExceeded, QueryError
from sitcalc.evaluate.block import Unsuited
from sitcalc.golog.listed import ListedAgent, Row
from sitcalc.golog.moves import Believes
from sitcalc.golog.worlds import Widened
from sitcalc.policies.histories import Reader
from sitcalc.policies.programs.choices import Choice, Found, Known, Task, no_policy
from sitcalc.policies.programs.graph import Decisions, Option
from sitcalc.policies.programs.product import Estimates
from sitcalc.policies.programs.relaxation import Lenient, Relaxation, expected
from sitcalc.policies.solver import ROUNDING, Settings
from sitcalc.queries.failures import explained
from sitcalc.rounding import rounded_up

MOST_CELLS = 3_000_000  # limit on the worlds of all nodes, past which the search ends
FEW_NODES = 2_000  # tuning: a search that is still so small goes on, whatever the gap
# Tuning: the share of the flow that an option gets if it is not the most promising, and how much
# the threshold falls after a pass.
RIVAL, FALL = 0.25, 0.2
LEAST = 1e-15  # tuning: a threshold at which a pass has nothing more to find


@dataclass(eq=False, slots=True)
class _Node:
    program: str
    agent: ListedAgent
    left: int
    low: float
    high: float
    options: list[Option] | None = None
    guess: float | None = None


def policy(
    task: Task, program: str, belief: dict[Row, float], settings: Settings, reader: Reader
) -> Found:
    if settings.horizon is None:
        raise QueryError("a program that tests `bel` or `mean` needs a `horizon` (--horizon)")
    search = _Search(task, program, belief, settings, reader)
    rounding = (ROUNDING + task.dynamics.drift) * settings.steps**2 * search.largest
    return search.start.low - rounding, search.start.high + rounding, search


class _Search(Decisions[_Node]):
    def __init__(
        self, task: Task, program: str, belief: dict[Row, float], settings: Settings, reader: Reader
    ) -> None:
        assert settings.horizon is not None
        self._task, self._settings, self._cells, self.largest = task, settings, 0, 0.0
        self._nodes: dict[tuple[str, ListedAgent, int], _Node] = {}
        self._estimates: Estimates | None = None
        self._choices: dict[tuple[str, ListedAgent, bool], Choice] = {}
        began, point = time.monotonic(), (program, frozenset(belief))
        self._bounds = Relaxation(
            task,
            point,
            settings.horizon,
            settings.discount,
            lambda: _is_past(began + settings.seconds / 3),
        ).bounds
        super().__init__(reader, self._node(program, task.dynamics.agent(belief), settings.horizon))
        self._close(self.start, began + settings.seconds)

    def __getstate__(self) -> dict[str, Any]:
        """A flat list of the nodes, whose options are found again when they are needed."""
        nodes = [(n.program, n.agent.chances, n.left, n.low, n.high) for n in self._nodes.values()]
        return vars(self) | {"start": None, "_nodes": nodes, "_choices": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _nodes={})
        for program, chances, left, low, high in state["_nodes"]:
            key = program, self._task.dynamics.agent(chances), left
            self._nodes[key] = _Node(*key, low, high)
        self.start = next(iter(self._nodes.values()))

    def ranked(self, place: _Node) -> list[Option]:
        with explained(lambda _: "an action of the program"):
            options = [o for o in self._options(place) if self._high(o) > -math.inf]
        return sorted(options, key=self._low, reverse=True)

    def departed(self, place: _Node) -> None:
        try:
            self._close(place, time.monotonic() + self._settings.seconds)
        except Widened:
            raise QueryError(
                "this history leads to a part of the program that the policy has not looked at."
                " Ask for a new policy from there."
            ) from None

    def _close(self, root: _Node, end: float) -> None:
        thresholds, may_estimate = {False: 1.0, True: 1.0}, root is self.start
        while True:
            if may_estimate and len(self._nodes) > FEW_NODES:
                self._estimate(end)
                may_estimate = False
            guess = root.high if root.guess is None else root.guess
            is_guided = bool(self._estimates) and guess - root.low > root.high - guess
            is_guided &= thresholds[True] > LEAST
            is_whole = self._pass(root, thresholds[is_guided], end, is_guided)
            if root.high == -math.inf:
                raise self._stuck(root)
            gap = self._settings.gap * (len(self._nodes) > FEW_NODES or thresholds[False] < LEAST)
            if root.high - root.low <= gap or not is_whole:
                break
            progress.advance(0, 0, f"gap {rounded_up(root.high - root.low, 3)}")
            thresholds[is_guided] *= FALL
        if root.low == -math.inf:
            raise LimitExceeded(
                f"after {len(self._nodes):,} beliefs, no policy has been found that is sure not to"
                " get stuck. Give a shorter horizon, or more `seconds`."
            )

    def _estimate(self, end: float) -> None:
        start, left = self.start, end - time.monotonic()
        settings = replace(self._settings, gap=self._settings.gap / 4, seconds=left / 4)
        limit = deadline(max(2 * settings.seconds, 0.5))
        with suppress(Believes, LimitExceeded, QueryError, Unsuited), limit:
            task = Lenient(**vars(self._task))
            self._estimates = Estimates(task, start.program, start.agent.chances, settings)
            start.high = min(start.high, self._estimates.high)

    def _stuck(self, node: _Node) -> QueryError:
        """Tells of one run to a dead end."""
        actions = []
        while options := self._options(node):
            actions.append(str(options[0].action))
            node = min((child for _, child in options[0].then.values()), key=lambda n: n.high)
        return no_policy(actions, self._choices[node.program, node.agent, not node.left].obstacles)

    def _pass(self, root: _Node, threshold: float, end: float, is_guided: bool) -> bool:
        """False if time or room ran out. The most promising policy is followed, whatever its flow,
        as far as it may get stuck."""
        promise, rival = (self._guess, 0.0) if is_guided else (self._high, RIVAL)
        level, needed, visited, is_whole = {root: 1.0}, {root}, [], True
        while level and is_whole:
            later: dict[_Node, float] = defaultdict(float)
            for node, flow in level.items():
                is_needed = node in needed and node.low == -math.inf
                if not is_needed and (flow < threshold or node.high <= node.low):
                    continue
                if _is_past(end) or self._cells > MOST_CELLS:
                    is_whole = False
                    break
                visited.append(node)
                highs = self._back_up(node)
                hopeful = [
                    o for o, high in zip(self._options(node), highs, strict=True) if high > node.low
                ]
                best = max(hopeful, key=promise, default=None)
                for option in hopeful:
                    for chance, child in option.then.values():
                        later[child] += flow * chance * (1 if option is best else rival)
                        if is_needed and option is best:
                            needed.add(child)
            level = later
        for node in reversed(visited):
            self._back_up(node)
        return is_whole

    def _back_up(self, node: _Node) -> list[float]:
        """Gives the high bounds of the options."""
        options = self._options(node)
        highs = list(map(self._high, options))
        node.low = max(map(self._low, options), default=-math.inf)
        node.high = min(node.high, max(highs, default=-math.inf))
        if self._estimates:
            node.guess = max(map(self._guess, options), default=-math.inf)
        return highs

    def _guess(self, option: Option) -> float:
        assert self._estimates
        for _, child in option.then.values():
            if child.guess is None:
                guess = self._estimates.value(child.program, child.agent.chances, child.left)
                child.guess = min(guess, child.high)
        branches = ((chance, child.guess) for chance, child in option.then.values())
        return option.earned + expected(branches, self._settings.discount)

    def _low(self, option: Option) -> float:
        branches = ((chance, child.low) for chance, child in option.then.values())
        return option.earned + expected(branches, self._settings.discount)

    def _high(self, option: Option) -> float:
        branches = ((chance, child.high) for chance, child in option.then.values())
        return option.earned + expected(branches, self._settings.discount)

    def _options(self, node: _Node) -> list[Option]:
        if node.options is None:
            node.options = self._expanded(node)
        return node.options

    def _expanded(self, node: _Node) -> list[Option]:
        task, agent, options = self._task, node.agent, []
        if (key := (node.program, agent, not node.left)) not in self._choices:
            known = Known(task.dynamics, agent.chances, agent)
            self._choices[key] = task.choice(node.program, known, is_last=not node.left)
        moves, may_stop, goes_on, _ = self._choices[key]
        if may_stop or (goes_on and not node.left):
            options.append(Option(None, self._mean(agent, partial(task.worth, may_stop)), {}))
        for action, rest in moves:
            then = {
                seen: (chance, self._node(rest, later, node.left - 1))
                for seen, (chance, later) in agent.seeing(action).items()
            }
            options.append(Option(action, self._mean(agent, partial(task.earned, action)), then))
        return options

    def _mean(self, agent: ListedAgent, value: Callable[[Row], float]) -> float:
        values = list(map(value, agent.chances))
        self.largest = max(self.largest, *map(abs, values))
        return math.fsum(map(mul, values, agent.chances.values()))

    def _node(self, program: str, agent: ListedAgent, left: int) -> _Node:
        if (node := self._nodes.get((program, agent, left))) is None:
            chances, low, high = agent.chances, -math.inf, self._task.ceiling
            if bounds := self._bounds[left].get((program, frozenset(chances))):
                low, high = (
                    expected(((p, side[r]) for r, p in chances.items()), 1) for side in bounds
                )
            node = self._nodes[program, agent, left] = _Node(program, agent, left, low, high)
            self._cells += 10 + len(chances)
        return node


def _is_past(end: float) -> bool:
    check_deadline()
    return time.monotonic() > end
