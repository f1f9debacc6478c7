"""Weighted samples and their ancestry, from which their error follows.

Samples with a common ancestor err together, so an estimate varies as much as the sums over whole
families do (Chan and Lai, 2013). In a long history all samples come to share one ancestor. If the
theory has by then forgotten its past, later ancestors serve instead (Olsson and Douc, 2019).
Evenly spread noises make the errors of families cancel, which only whole independent runs can show.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate import columns
from sitcalc.evaluate.columns import Column
from sitcalc.memo import remembered
from sitcalc.terms.arrays import Floats, Integers

# Tolerance: with fewer effective samples or ancestors, the estimate of the error is itself a guess.
FEWEST = 40
# Tolerance: the spread of this many independent runs tells their error.
BATCHES = 16
# Tolerances: the founders are replaced by their heirs when only so many of those are left,
_FEW_HEIRS = 300
# provided that ancestry explains at most this share of the variance of any variable.
_FORGOTTEN = 0.2
# Tolerance: the factor by which the weight of a lone family of scouts may be too low.
_UNDERCOUNT = 50
# Tolerance: where more than this share may be missing, a mean may be anything.
_LITTLE = 0.03
# Tolerance: this share of the weight may be dropped, where it lies too far out for floats.
_WEIGHTLESS = 1e-7
# A discrete variable with less variance than this is settled.
_SETTLED = 1e-4


class Missed(NamedTuple):
    """A `share` of the belief that may be missing, and its `shift` of a mean in deviations."""

    share: float = 0.0
    shift: float = 0.0

    @staticmethod
    def anywhere(share: float) -> Missed:
        """A little is taken to lie four deviations out."""
        return Missed(share, 4 * share if share < _LITTLE else math.inf)

    def plus(self, other: Missed) -> Missed:
        return Missed(self.share + other.share, self.shift + other.shift)


@dataclass(frozen=True)
class Population:
    """`logs` are the log weights, all finite, and `factors` count the density factors.

    `founders` and `heirs` name each sample's ancestor at an early and at a later time. There
    were `founded` families at the start. `batches` name the independent runs that were pooled.
    `scouts` are the samples with an ancestor that had next to no weight.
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
    batches: Integers | None = None
    scouts: Any = False
    known: dict[str, Any] = field(default_factory=dict, repr=False)

    @staticmethod
    def of(count: int) -> Population:
        return Population({}, np.full(count, -math.log(count)), np.arange(count), count)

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
            batches=columns.take(self.batches, places),
            scouts=columns.take(self.scouts, places),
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

    @remembered
    def undercounted(self) -> Missed:
        """What may be missing where a few scouts have come to matter.

        A weight far out in a tail rests on rare paths, so it is mostly too low.
        """
        places = np.flatnonzero(self.scouts)
        weights = self.weights.take(places)
        if (total := weights.sum()) < 1e-5:
            return Missed()
        largest = np.bincount(self.founders.take(places), weights).max()
        share = min(_UNDERCOUNT * largest * (largest / total) ** 2, 1.0)
        # They lie no further out than their part in the variance allows.
        return Missed(share, share / math.sqrt(total) if share < 0.5 else math.inf)

    def weighty(self) -> Integers:
        """The samples that are left without the lightest, which have next to no weight in all."""
        rising = np.sort(self.weights)
        return np.flatnonzero(self.weights >= rising[rising.cumsum().searchsorted(_WEIGHTLESS)])

    def renewed(self) -> Population:
        """With later founders, if these are growing few and the samples have forgotten them."""
        if self.heirs is None:
            is_early = self.ancestors > _FEW_HEIRS
            return self if is_early else replace(self, heirs=np.arange(len(self)))
        heirs = effective(np.bincount(self.heirs, self.weights))
        if not FEWEST <= heirs <= min(_FEW_HEIRS, self.effective / 2):
            return self
        # Even samples that have forgotten everything show this much, by chance.
        chance = heirs / self.effective
        if self._memory(self.heirs) > chance + _FORGOTTEN * (1 - chance):
            return self
        past = self.past_variance + max(1 / self.ancestors - 1 / heirs, 1e-12)
        return replace(self, founders=self.heirs, heirs=np.arange(len(self)), past_variance=past)

    def features(self) -> Iterator[tuple[Floats, float]]:
        """Numbers that show what a sample is like: each variable, and how far out it lies.

        Each comes with a variance under which it counts as settled.
        """
        for column in self.variables.values():
            if columns.is_truth(column) and not columns.is_constant(column):
                yield column.astype(float), _SETTLED
            elif not columns.is_constant(column):
                codes, _, reals = columns.coded(column)
                if codes.ndim:
                    yield codes.astype(float), _SETTLED
                if reals is not None:
                    reals = reals if reals is column else np.nan_to_num(reals)
                    yield reals, 0.0
                    yield abs(reals - inner(self.weights, reals)), 0.0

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
        for values, slack in self.features():
            deviations = values - inner(weights, values)
            weighted = weights * deviations
            if (variance := inner(weighted, deviations)) > 0:
                sums = np.bincount(ancestors, weighted)
                share = max(share, inner(sums, sums) / ((variance + slack) * concentration))
        return min(share, 1.0)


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
    starts = np.cumsum([0] + [part.founders.max() + 1 for part in parts[:-1]])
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
        scouts=np.concatenate([np.broadcast_to(part.scouts, len(part)) for part in parts]),
        memory=parts[0].ancestors / parts[0].independent,
        batches=np.repeat(np.arange(len(parts)), counts) if len(parts) >= BATCHES else None,
    )
