"""The rounds of the solver.

Each round adds the points that matter most to the gap at the start, and then backs both bounds up.
Both hold after every step, so the search can stop at any time.
"""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from sitcalc import progress
from sitcalc.policies import upper
from sitcalc.policies.problem import Problem
from sitcalc.policies.stages import Branches, Stage
from sitcalc.rounding import rounded_up
from sitcalc.systems.storage.arrays import Floats

MOST_CELLS = 25_000_000  # limit on the numbers in beliefs and vectors, past which no point is added


class Search(ABC):
    def __init__(self, problem: Problem, stages: list[Stage]) -> None:
        self.problem, self.stages = problem, stages
        self.start = Branches(problem.model.starts, stages[0])

    @abstractmethod
    def back_up(self, tolerance: float) -> None:
        """Tighten both bounds on the present points, to about `tolerance` in all."""

    @abstractmethod
    def expand(self, tolerance: float, may_grow: bool) -> None:
        """Add points, and choose better weights."""

    def bounds(self) -> tuple[float, float]:
        return float(self.start.lower().value.sum()), float(self.start.upper().sum())

    def close(self, gap: float) -> tuple[float, float]:
        """Rounds, until the bounds are within `gap`, the time is up, or nothing changes."""
        (low, high), looseness = self.bounds(), None
        while high - low > gap and not self.problem.is_over():
            progress.advance(0, 0, f"gap {rounded_up(high - low, 3)}")
            tolerance = (high - low) / 50
            self.expand(tolerance, sum(map(_cells, self.stages)) < MOST_CELLS)
            self.back_up(tolerance)
            low, high = self.bounds()
            before, looseness = looseness, [high - low, *map(Stage.looseness, self.stages)]
            if looseness == before:
                break
        return low, high

    def entering(self, branches: Branches, flow: Floats) -> Floats:
        """The flow into each point and action of a stage, from that on the branches to it."""
        values, each = branches.target.upper, np.arange(len(flow))
        return flow @ upper.greedy(branches.weights, each, len(each), values)[1]


def _cells(stage: Stage) -> int:
    return stage.vectors.values.size + (stage.branches.beliefs.nnz if stage.points.added else 0)
