"""An agent whose belief is a list of worlds, so that equal beliefs are one."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sitcalc.evaluate.block import Estimate
from sitcalc.evaluate.worlds import World, successors
from sitcalc.golog.agent import MAX_WORLDS, Agent
from sitcalc.golog.survey import Survey, assumptions
from sitcalc.golog.worlds import Stage
from sitcalc.memo import Memo
from sitcalc.terms import Term, number_of, value_of, var
from sitcalc.terms.values import Number, Rational, Value, holds, is_rational, to_float

# The number that `Dynamics` has given to a world. Exact values are slow to hash.
Row = int
# The values of an action's readings, and then IndiGolog's results of sensing.
Seen = tuple[str, ...]

FAINT = 1e-200  # the least probability kept, so that what is possible never rounds to impossible
ROUNDING = 1e-12  # tolerance: how far probabilities that are not rational may miss a sum of 1


class Result(NamedTuple):
    """`ways` has each later row, with what the agent sees and its chance. It is empty if the action
    is impossible. The action `is_sure` if no noise can make it so. `earned` is its mean reward."""

    ways: list[tuple[Row, Seen, float]]
    is_sure: bool
    earned: float


class Dynamics:
    """The ways in which actions turn out in rows, and the beliefs that have been met.

    Beliefs are one if their probabilities are written alike in the format `precision`. The
    greatest distance between two that were taken for one is `drift`.
    """

    def __init__(self, stage: Stage, survey: Survey, precision: str = ".12f") -> None:
        self.stage, self.survey, self.names = stage, survey, sorted(stage.kept)
        self._precision, self.drift = precision, 0.0
        self._tuples: list[tuple[Value, ...]] = []
        self._rows: dict[tuple[Value, ...], Row] = {}
        self._results: Memo[tuple[Row, str], Result] = Memo(MAX_WORLDS)
        self._values: Memo[tuple[Row, Term], Value] = Memo(MAX_WORLDS)
        self._agents: Memo[frozenset[tuple[Row, str]], ListedAgent] = Memo(MAX_WORLDS)

    def __reduce__(self) -> tuple[Any, ...]:
        """The rows keep their numbers. All else is found again."""
        rows = {"_tuples": self._tuples, "_rows": self._rows}
        return Dynamics, (self.stage, self.survey, self._precision), rows

    def world(self, row: Row) -> World:
        return dict(zip(self.names, self._tuples[row], strict=True))

    def listed(self, agent: Agent) -> dict[Row, float]:
        return {self._row(values): max(p, FAINT) for values, p in agent.listed(self.names).items()}

    def _row(self, values: tuple[Value, ...]) -> Row:
        if (row := self._rows.setdefault(values, len(self._tuples))) == len(self._tuples):
            self._tuples.append(values)
        return row

    def value(self, term: Term, row: Row) -> Value:
        if (value := self._values.get((row, term))) is None:
            self.stage.need(term.names)
            value = self._values.keep((row, term), value_of(term, self.world(row)))
        return value

    def ways(self, row: Row, action: str) -> list[tuple[Row, Seen, float]]:
        return self.result(row, action).ways

    def result(self, row: Row, action: str) -> Result:
        key = row, action
        return self._results.get(key) or self._results.keep(key, self._result(row, action))

    def _result(self, row: Row, action: str) -> Result:
        if branches := assumptions(action):
            # sGolog has no probabilities, so its branches count alike.
            ways = [(to, (way,), p / 2) for way in branches for to, _, p in self.ways(row, way)]
            return Result(list(ways), True, 0)
        effect, rewards = self.stage.effect(action), []
        weights: dict[tuple[Row, Seen], Number] = defaultdict(Rational)
        for later, weight in successors(effect.run, 0, self.world(row), MAX_WORLDS):
            seen = *effect.shown(later), *self.survey.sensed(action, self.stage, later)
            weights[self._row(tuple(map(later.__getitem__, self.names))), seen] += weight
            rewards += [weight * number_of(var(name), later) for name in effect.rewards]
        lost = 1 - sum(weights.values(), Rational(0))
        return Result(
            [(*way, max(to_float(weight), FAINT)) for way, weight in weights.items()],
            lost <= (0 if is_rational(lost) and not effect.rule.likelihood else ROUNDING),
            to_float(sum(rewards, Rational(0))),
        )

    def agent(self, weights: Mapping[Row, float]) -> ListedAgent:
        """Agents that believe the same are one, whatever they have seen."""
        total = math.fsum(weights.values())
        chances = {row: weight / total for row, weight in weights.items()}
        key = frozenset((row, format(p, self._precision)) for row, p in chances.items())
        if (agent := self._agents.get(key)) is None:
            return self._agents.keep(key, ListedAgent(self, chances))
        self.drift = max(self.drift, sum(abs(p - agent.chances[r]) for r, p in chances.items()))
        return agent


class ListedAgent:
    """Made by `Dynamics.agent`, and compared by identity."""

    def __init__(self, dynamics: Dynamics, chances: dict[Row, float]) -> None:
        self._dynamics, self.chances = dynamics, chances
        self._estimates: dict[Term, Estimate] = {}
        self._later: dict[str, dict[Seen, tuple[float, ListedAgent]]] = {}

    def values(self, term: Term) -> Sequence[Value]:
        return list(dict.fromkeys(self._dynamics.value(term, row) for row in self.chances))

    truths = values

    def estimate(self, formula: Term) -> Estimate:
        if formula not in self._estimates:
            value, pairs = self._dynamics.value, self.chances.items()
            belief = math.fsum(p for row, p in pairs if holds(value(formula, row)))
            self._estimates[formula] = Estimate(belief, 0.0, "sum")
        return self._estimates[formula]

    def mean(self, term: Term) -> float:
        self._dynamics.stage.need(term.names)
        world, pairs = self._dynamics.world, self.chances.items()
        return math.fsum(p * to_float(number_of(term, world(row))) for row, p in pairs)

    def seeing(self, action: str) -> dict[Seen, tuple[float, ListedAgent]]:
        """For each thing that the agent may see, its chance and the belief after it."""
        if action not in self._later:
            weights: dict[Seen, dict[Row, float]] = defaultdict(lambda: defaultdict(float))
            for row, chance in self.chances.items():
                for later, seen, weight in self._dynamics.ways(row, action):
                    weights[seen][later] += max(chance * weight, FAINT)
            self._later[action] = {
                seen: (math.fsum(rows.values()), self._dynamics.agent(rows))
                for seen, rows in weights.items()
            }
        return self._later[action]

    def observing(self, action: str, survey: Survey) -> list[tuple[float, ListedAgent]]:
        return list(self.seeing(action).values())

    def after(self, action: str) -> ListedAgent | None:
        weights: dict[Row, float] = defaultdict(float)
        for chance, agent in self.seeing(action).values():
            for row, p in agent.chances.items():
                weights[row] += chance * p
        return self._dynamics.agent(weights) if weights else None

    def may_fail(self, action: str) -> bool:
        return not all(self._dynamics.result(row, action).is_sure for row in self.chances)
