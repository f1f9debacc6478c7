"""What a program lets the agent do next, given what it knows, and what that is worth."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sitcalc.errors import QueryError
from sitcalc.evaluate.block import Estimate
from sitcalc.golog.listed import Dynamics, ListedAgent, Row, Seen
from sitcalc.golog.moves import (
    MAX_STEPS,
    Believer,
    Believes,
    Interpreter,
    Judgement,
    Move,
    judge,
    too_long,
)
from sitcalc.golog.obstacles import Obstacle, dead_end
from sitcalc.policies.policy import Strategy
from sitcalc.terms import Term
from sitcalc.terms.values import Value, holds

# What each action costs on the way to a goal, so that of two equal plans the shorter wins.
HASTE = 1e-12

# The bounds on the best value, and how the policy chooses.
Found = tuple[float, float, Strategy]


class Known:
    """The worlds that the agent holds possible and, where they matter, their probabilities."""

    def __init__(
        self, dynamics: Dynamics, rows: Iterable[Row], believer: ListedAgent | None = None
    ):
        self.dynamics, self.rows, self._believer = dynamics, tuple(rows), believer

    def values(self, term: Term) -> Sequence[Value]:
        return list(dict.fromkeys(self.dynamics.value(term, row) for row in self.rows))

    def truths(self, formula: Term) -> Sequence[Value]:
        return self.values(formula)

    def judged(self, judgement: Judgement) -> Sequence[Value]:
        return judge(self, judgement)

    def agent(self, asked: Term) -> Believer:
        return self._believer or self

    def estimate(self, formula: Term) -> Estimate:
        raise Believes

    def mean(self, term: Term) -> float:
        raise Believes

    def allows(self, action: str) -> bool:
        return all(self.dynamics.result(row, action).is_sure for row in self.rows)

    def finishes(self, action: str, program: str) -> bool:
        """A policy looks ahead anyway, so `search` adds nothing."""
        return True

    def after(self, action: str) -> dict[Seen, list[Row]]:
        """The worlds that are possible after each thing that the action may show."""
        later: dict[Seen, dict[Row, None]] = defaultdict(dict)
        for row in self.rows:
            for target, seen, _ in self.dynamics.ways(row, action):
                later[seen][target] = None
        return {seen: list(rows) for seen, rows in later.items()}


class Choice(NamedTuple):
    """`moves` are the actions that are sure to be possible, each with the program left after it.

    A program `goes_on` if it has come to some action, possible or not. The horizon may end it.
    """

    moves: list[Move]
    may_stop: bool
    goes_on: bool
    obstacles: list[Obstacle]


@dataclass(frozen=True)
class Task:
    """What is maximised: the rewards if it `earns`, or else the chance of the `goal`, or else the
    chance that the program finishes. Only the actions that it `includes` are allowed."""

    interpreter: Interpreter
    dynamics: Dynamics
    earns: bool
    goal: Term | None
    includes: Callable[[str], bool]

    @property
    def ceiling(self) -> float:
        """No policy has a higher value."""
        return math.inf if self.earns else 1.0

    def earned(self, action: str, row: Row) -> float:
        return self.dynamics.result(row, action).earned if self.earns else -HASTE

    def worth(self, is_finished: bool, row: Row) -> float:
        """Of the world in which a run ends."""
        if self.goal is not None:
            return float(holds(self.dynamics.value(self.goal, row)))
        return float(is_finished and not self.earns)

    def choice(self, program: str, known: Known, *, is_last: bool = False) -> Choice:
        """At the horizon no action is looked into."""
        obstacles: list[Obstacle] = []
        found = list(dict.fromkeys(self.moves(program, known, obstacles)))
        moves, allowed = [move for move in found if move], []
        goes_on = bool(moves) or any(obstacle.kind == "action" for obstacle in obstacles)
        for move in () if is_last else moves:
            if not self.includes(move.action):
                obstacles.append(Obstacle("excluded", move.action))
            elif known.allows(move.action):
                allowed.append(move)
            else:
                kind = "unsure" if known.after(move.action) else "action"
                obstacles.append(Obstacle(kind, move.action))
        return Choice(allowed, None in found, goes_on, obstacles)

    def moves(
        self, program: str, known: Known, obstacles: list[Obstacle], silent: Sequence[str] = ("",)
    ) -> Iterator[Move | None]:
        """Each action and each end that tests alone lead to, in Golog's order."""
        met = {program}
        stack = [self.interpreter.moves(program, known, obstacles, "branching")]
        while stack:
            for move in stack[-1]:
                if move is None or move.action not in silent:
                    yield move
                elif move.rest not in met:
                    met.add(move.rest)
                    stack.append(self.interpreter.moves(move.rest, known, obstacles, "branching"))
                    break
            else:
                stack.pop()
            if len(met) > MAX_STEPS:
                raise too_long()


def no_policy(actions: Sequence[str], obstacles: Sequence[Obstacle]) -> QueryError:
    unknown = [text for kind, text in obstacles if kind == "unknown"]
    causes = [o for o in obstacles if o.kind != "action" or not any(u in o.text for u in unknown)]
    return QueryError(
        "there is no policy, since the program can get stuck whatever the agent chooses. For"
        f" instance, {dead_end(actions, causes)}"
    )
