"""An agent whose belief is a list of worlds, so that equal beliefs are one."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from sitcalc.evaluate.block import Estimate
from sitcalc.evaluate.worlds import World, successors
from sitcalc.golog.agent import MAX_WORLDS
from sitcalc.golog.survey import Survey
from sitcalc.golog.worlds import Stage
from sitcalc.memo import Memo
from sitcalc.terms import Term, number_of, value_of
from sitcalc.terms.values import Value, holds, to_float

# The values of the fluents of a stage, in the order of their names.
Row = tuple[Value, ...]
Seen = tuple[str, ...]


class Dynamics:
    """The ways in which actions turn out in rows, and the beliefs that have been met."""

    def __init__(self, stage: Stage, survey: Survey) -> None:
        self.stage, self.survey, self.names = stage, survey, sorted(stage.kept)
        self._ways: Memo[tuple[Row, str], list[tuple[Row, Seen, float]]] = Memo(MAX_WORLDS)
        self._values: Memo[tuple[Row, Term], Value] = Memo(MAX_WORLDS)
        self._agents: Memo[frozenset[tuple[Row, str]], ListedAgent] = Memo(MAX_WORLDS)

    def world(self, row: Row) -> World:
        return dict(zip(self.names, row, strict=True))

    def value(self, term: Term, row: Row) -> Value:
        if (value := self._values.get((row, term))) is None:
            self.stage.need(term.names)
            value = self._values.keep((row, term), value_of(term, self.world(row)))
        return value

    def ways(self, row: Row, action: str) -> list[tuple[Row, Seen, float]]:
        """Each later row, with what the agent sees and its chance. Empty if impossible."""
        if (ways := self._ways.get((row, action))) is None:
            effect, ways = self.stage.effect(action), []
            for later, weight in successors(effect.run, 0, self.world(row), MAX_WORLDS):
                seen = effect.as_seen(later), *self.survey.sensed(action, self.stage, later)
                ways.append((tuple(map(later.__getitem__, self.names)), seen, to_float(weight)))
            self._ways.keep((row, action), ways)
        return ways

    def agent(self, weights: Mapping[Row, float]) -> ListedAgent:
        """Agents that believe the same, to 12 places, are one, whatever they have seen."""
        total = math.fsum(weights.values())
        chances = {row: weight / total for row, weight in weights.items()}
        key = frozenset((row, f"{chance:.12f}") for row, chance in chances.items())
        return self._agents.get(key) or self._agents.keep(key, ListedAgent(self, chances))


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
                    if chance * weight > 0:
                        weights[seen][later] += chance * weight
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
        return math.fsum(chance for chance, _ in self.seeing(action).values()) < 1 - 1e-12
