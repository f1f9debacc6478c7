"""The questions that a table answers, from the joint values of their terms."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gmpy2 import mpq
from numpy.typing import NDArray

from sitcalc.evaluate.arrays import Floats, to_array
from sitcalc.evaluate.block import Block, Estimate, ImpossibleCondition, Settings, Unsuited
from sitcalc.evaluate.steps import Run
from sitcalc.evaluate.table.kernels import Row
from sitcalc.evaluate.table.methods import Joint, joint_after, survey
from sitcalc.evaluate.table.weights import GRADED_LOGS, GRADED_RATIONALS, LOGS, RATIONALS, Weights
from sitcalc.terms import TRUE, Term
from sitcalc.values import Fault, Value, holds, to_float

_ROUNDING = 4 * sys.float_info.epsilon


@dataclass(frozen=True)
class Table(Block):
    """`operations` counts those done so far, each of which may have rounded."""

    joint: Joint
    weights: Weights
    operations: int

    @classmethod
    def of(cls, run: Run, settings: Settings) -> Table:
        found = survey(run)
        weights = GRADED_LOGS if found.is_graded else LOGS
        return Table(joint_after(run, found, weights), weights, len(run) + len(found.variables))

    def after(self, run: Run) -> Table:
        if survey(run).is_graded and self.weights is LOGS:
            raise Unsuited("this table does not count density factors")
        return Table(self.joint.after(run), self.weights, self.operations + len(run))

    def log_weight(self) -> Estimate:
        total, scale = self.joint.total()
        log = float(total[0].real) + scale
        return Estimate(log, _ROUNDING * (self.operations + abs(log)), "sum")

    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        rows, weights = self.joint.joint([given & formula, given])
        logs = self.weights.leading(weights)
        yes = np.logaddexp.reduce(logs[[holds(row[0]) for row in rows]], initial=-math.inf)
        no = np.logaddexp.reduce(
            logs[[not holds(row[0]) and holds(row[1]) for row in rows]], initial=-math.inf
        )
        if yes == no == -math.inf:
            raise ImpossibleCondition
        value = math.exp(yes - np.logaddexp(yes, no))
        return Estimate(value, _ROUNDING * self.operations * value, "sum")

    def expectation(self, term: Term) -> float:
        rows, masses = self._masses([term])
        return math.fsum(_number(row[0]) * m for row, m in zip(rows, masses.tolist(), strict=True))

    def atoms(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        found: dict[Row, float] = {}
        rows, masses = self._masses(terms)
        for row, mass in zip(rows, masses.tolist(), strict=True):
            found[row] = found.get(row, 0.0) + mass
        return found

    def density(self, term: Term, points: Floats) -> Floats:
        return np.zeros(np.shape(points))

    def sample(
        self, terms: Sequence[Term], count: int, random: np.random.Generator
    ) -> list[NDArray[Any]]:
        rows, masses = self._masses(terms)
        chosen = random.choice(len(rows), count, p=masses)
        return [_array(column)[chosen] for column in zip(*rows, strict=True)]

    def _masses(self, terms: Sequence[Term]) -> tuple[list[Row], Floats]:
        rows, weights = self.joint.joint(terms)
        logs = self.weights.leading(weights)
        places = np.flatnonzero(logs > -math.inf)
        masses = np.exp(logs[places] - logs.max())
        return [rows[place] for place in places.tolist()], masses / masses.sum()


def exact_probability(run: Run, formula: Term) -> mpq:
    """Raises `Unsuited` if a weight is irrational, or if the values are too many to list."""
    found = survey(run)
    weights = GRADED_RATIONALS if found.is_graded else RATIONALS
    rows, masses = joint_after(run, found, weights).joint([formula])
    masses = weights.leading(masses)
    return sum(masses[[holds(row[0]) for row in rows]], mpq(0)) / sum(masses)


def _number(value: Value) -> float:
    if isinstance(value, str):
        raise Fault(f"the symbol `{value}` is used as a number")
    return to_float(value)


def _array(values: Sequence[Value]) -> NDArray[Any]:
    items = list(map(to_array, values))
    if len(set(map(type, items))) == 1:
        return np.array(items)
    return np.array([v if isinstance(v, str) else to_float(v) for v in values], object)
