"""Weighted samples and their ancestry, from which their error follows.

Samples with a common ancestor err together, so an estimate varies as much as the sums over whole
families do (Chan and Lai, 2013). In a long history all samples come to share one ancestor. If the
theory has by then forgotten its past, later ancestors serve instead (Olsson and Douc, 2019).
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from sitcalc.evaluate.particles import columns
from sitcalc.evaluate.particles.columns import Column
from sitcalc.memo import remembered
from sitcalc.terms.arrays import Floats, Integers

# Tolerance: with fewer effective samples or ancestors, the estimate of the error is itself a guess.
FEWEST = 40
# Tolerances: the founders are replaced by their heirs when only so many of those are left,
_FEW_HEIRS = 300
# provided that ancestry explains at most this share of the variance of any variable.
_FORGOTTEN = 0.2
# A discrete variable with less variance than this is settled.
_SETTLED = 1e-4


@dataclass(frozen=True)
class Population:
    """`logs` are the log weights, all finite, and `factors` count the density factors.

    `founders` and `heirs` name each sample's ancestor at an early and at a later time, in
    rising order. There were `founded` families at the start.
    `past_variance` is that of the log of the total weight, from the time before the founders.
    `memory` is the share of the variables' variance that the founders explain, if it is known.
    """

    variables: Mapping[str, Column]
    logs: Floats
    founders: Integers
    founded: int
    heirs: Integers | None = None
    factors: Any = 0
    past_variance: float = 0.0
    memory: float | None = None
    known: dict[str, Any] = field(default_factory=dict, repr=False)

    @staticmethod
    def of(count: int) -> Population:
        return Population({}, np.full(count, -math.log(count)), _pairs(count), (count + 1) // 2)

    def __len__(self) -> int:
        return len(self.logs)

    def holding(self, variables: Mapping[str, Column]) -> Population:
        """The same samples and weights, which need not be worked out again."""
        return replace(self, variables=variables)

    def weighed(self, logs: Floats, factors: Any) -> Population:
        return replace(self, logs=logs, factors=factors, known={})

    def take(self, places: Integers) -> Population:
        return Population(
            {name: columns.take(column, places) for name, column in self.variables.items()},
            columns.take(self.logs, places),
            columns.take(self.founders, places),
            self.founded,
            columns.take(self.heirs, places),
            columns.take(self.factors, places),
            self.past_variance,
        )

    @property
    def weights(self) -> Floats:
        """They sum to 1, over the samples with the fewest density factors."""
        return self._normalised()[0]

    @property
    def log_total(self) -> float:
        return self._normalised()[1]

    @property
    def effective(self) -> float:
        """As many samples of equal weight would be as good."""
        return self._normalised()[2]

    @remembered
    def ancestors(self) -> float:
        """The effective number of founders."""
        return effective(np.bincount(self.founders, self.weights))

    @remembered
    def independent(self) -> float:
        """About as many independent samples would be as good, for any of the variables."""
        memory = self.memory or self._memory(self.founders)
        return min(self.effective, self.ancestors / max(memory, 1e-9))

    def renewed(self) -> Population:
        """With later founders, if these are growing few and the samples have forgotten them."""
        if self.heirs is None:
            is_early = self.ancestors > _FEW_HEIRS
            return self if is_early else replace(self, heirs=_pairs(len(self)))
        heirs = effective(np.bincount(self.heirs, self.weights))
        if not FEWEST <= heirs <= min(_FEW_HEIRS, self.effective / 2):
            return self
        # Even samples that have forgotten everything show this much, by chance.
        chance = heirs / self.effective
        if self._memory(self.heirs) > chance + _FORGOTTEN * (1 - chance):
            return self
        past = self.past_variance + max(1 / self.ancestors - 1 / heirs, 1e-12)
        return replace(self, founders=self.heirs, heirs=_pairs(len(self)), past_variance=past)

    def _normalised(self) -> tuple[Floats, float, float]:
        if not self.known:
            logs = self.logs
            if np.ndim(self.factors):
                logs = np.where(self.factors == self.factors.min(), logs, -np.inf)
            top = logs.max()
            weights = logs - top
            total = np.exp(weights, out=weights).sum()
            weights *= 1 / total
            self.known["weights"] = weights, float(top + math.log(total)), effective(weights)
        return self.known["weights"]

    def _memory(self, ancestors: Integers) -> float:
        """The largest share of a variable's variance that lies between families."""
        weights, share = self.weights, 0.0
        concentration = 1 / effective(np.bincount(ancestors, weights))
        for values, slack in self._features():
            deviations = values - inner(weights, values)
            weighted = weights * deviations
            if (variance := inner(weighted, deviations)) > 0:
                sums = np.bincount(ancestors, weighted)
                share = max(share, inner(sums, sums) / ((variance + slack) * concentration))
        return min(share, 1.0)

    def _features(self) -> Iterator[tuple[Floats, float]]:
        """Numbers that show what a sample is like: each variable, and how far out it lies."""
        for column in self.variables.values():
            if columns.is_truth(column) and not columns.is_constant(column):
                yield column.astype(float), _SETTLED
            elif not columns.is_constant(column):
                codes, _, reals = columns.coded(column)
                if codes.ndim:
                    yield codes.astype(float), _SETTLED
                if reals is not None:
                    reals = np.nan_to_num(reals)
                    yield reals, 0.0
                    yield abs(reals - inner(self.weights, reals)), 0.0


def _pairs(count: int) -> Integers:
    """Neighbours share their noise, so each pair is one family."""
    return np.arange(count) >> 1


def inner(a: Any, b: Any) -> float:
    """BLAS would start threads, which costs more than it saves and changes the last digits."""
    return float(np.einsum("i,i", a, b))


def effective(weights: Any) -> float:
    """The effective number of weights that sum to 1."""
    return 1 / inner(weights, weights)


def pooled(parts: Sequence[Population]) -> Population:
    """Independent populations of one size, as one."""
    if len(parts) == 1:
        return parts[0]
    counts = [len(part) for part in parts]
    shifts = np.full(len(parts), -math.log(len(parts)))
    past = sum(part.past_variance for part in parts) / len(parts) ** 2
    if past:
        # Their total weights differ by chance events that no longer matter.
        totals = np.array([part.log_total for part in parts])
        shifts += np.logaddexp.reduce(totals + shifts) - totals
    starts = np.cumsum([0] + [part.founders[-1] + 1 for part in parts[:-1]])
    factors = [part.factors for part in parts]
    return Population(
        {
            name: columns.concatenate([part.variables[name] for part in parts], counts)
            for name in parts[0].variables
        },
        np.concatenate([part.logs + shift for part, shift in zip(parts, shifts, strict=True)]),
        np.concatenate([part.founders + start for part, start in zip(parts, starts, strict=True)]),
        sum(part.founded for part in parts),
        factors=np.concatenate(list(map(np.broadcast_to, factors, counts)))
        if any(np.ndim(some) or some != factors[0] for some in factors)
        else factors[0],
        past_variance=past,
        memory=parts[0].ancestors / parts[0].independent,
    )
