"""A product of factors, kept in groups that share no node, and summed down as nodes die."""

from __future__ import annotations

import bisect
import copy
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from sitcalc.evaluate.block import NoBelief, no_world
from sitcalc.evaluate.discrete.elimination import Reduced, eliminated, rescaled, tidied
from sitcalc.evaluate.discrete.factors import Factor, Scope, product, require_room
from sitcalc.evaluate.discrete.rounding import Rounding
from sitcalc.evaluate.discrete.weights import Array, Weight, Weights
from sitcalc.evaluate.parts import connected
from sitcalc.steps.operations import Operation
from sitcalc.steps.step import Run

# While the live nodes have at most this many joint values, all others are summed out.
_NARROW = 2**16
_FACTORS_AT_ONCE = 2**11
_CELLS_AT_ONCE = 2**14


@dataclass(frozen=True, eq=False, slots=True)
class _Group:
    factors: list[Factor]


class Graph:
    """The weight is the product of its factors, `constant` and exp(`scale`). It changes in place.

    New factors are `fresh` until they are settled into groups. The groups always have some weight.
    """

    def __init__(self, weights: Weights) -> None:
        self.weights, self.constant, self.scale = weights, weights.one, 0.0
        self.rounding = Rounding()
        self.sizes: dict[int, int] = {}
        self.fresh: list[Factor] = []
        self._groups: dict[int, _Group] = {}
        # Each fresh factor that could leave no world: how many there are with it, and its source.
        self._killers: list[tuple[int, int, Operation]] = []
        self._nodes = self.cells = 0
        self._most_factors, self._most_cells = _FACTORS_AT_ONCE, _CELLS_AT_ONCE

    def copy(self) -> Graph:
        twin = copy.copy(self)
        twin.sizes, twin.fresh = self.sizes.copy(), self.fresh.copy()
        twin._groups, twin._killers = self._groups.copy(), self._killers.copy()
        return twin

    @property
    def is_due(self) -> bool:
        """Whether settling now keeps the cost of each factor constant."""
        return len(self.fresh) > self._most_factors or self.cells > self._most_cells

    @property
    def may_be_empty(self) -> bool:
        return bool(self._killers)

    def is_narrow(self, nodes: Iterable[int]) -> bool:
        return math.prod(self.sizes.get(node, 1) for node in nodes) <= _NARROW

    def node(self, size: int) -> int:
        self._nodes += 1
        self.sizes[self._nodes] = size
        return self._nodes

    def add(self, factor: Factor) -> None:
        self.fresh.append(factor)
        self.cells += factor.table.size
        require_room(self.cells / 2, self.weights)

    def weigh(self, weight: Weight) -> None:
        if weight is not self.weights.one:
            product = np.array([self.weights.times(self.constant, weight)], self.weights.dtype)
            (self.constant,), top = self.weights.rescaled(product)
            self.scale += top

    def suspect(self, position: int, operation: Operation) -> None:
        """The latest factor, which comes from this operation, may leave no world."""
        self._killers.append((len(self.fresh), position, operation))

    def marginal(self, scope: Scope) -> tuple[Array, float, Rounding]:
        """Weights in proportion to the joint probabilities of these nodes, as `_summed` gives."""
        require_room(math.prod(map(self.sizes.__getitem__, scope)), self.weights)
        return self._summed(self._around(self.fresh, scope), scope)

    def log_total(self) -> tuple[float, Rounding]:
        total, scale, rounding = self._summed(self._around(self.fresh, self._groups), ())
        return float(total.real + self.constant.real) + scale, rounding

    def extinction(self, run: Run) -> NoBelief | None:
        """The first point of `run` at which no world is left, if there is one."""

        def is_empty(killer: tuple[int, int, Operation]) -> bool:
            return self._is_empty(self._around(self.fresh[: killer[0]]))

        first = bisect.bisect_left(self._killers, True, key=is_empty)
        return no_world(run, *self._killers[first][1:]) if first < len(self._killers) else None

    def settle(self, live: Collection[int], run: Run) -> dict[int, Array]:
        """Sums out what it can of the nodes that are not `live`. Raises if no world is left.

        Values that turn out to be impossible are removed: it returns which ones each node keeps.
        """
        dead = [node for node in self._groups if node not in live]
        factors = self._around(self.fresh, dead)
        nodes = set(chain.from_iterable(factor.scope for factor in factors))
        reduced = eliminated if self.is_narrow(nodes.intersection(live)) else tidied
        left, scale, wear = self._merged(reduced(factors, live, self.sizes, self.weights))
        if self._killers and self._is_empty(left):
            raise self.extinction(run) or AssertionError("only a suspect can leave no world")
        kept = self._possible(left, live)
        self._regroup([_cut(factor, kept) for factor in left] if kept else left, nodes)
        self.sizes.update((node, int(mask.sum())) for node, mask in kept.items())
        self.scale, self.rounding = self.scale + scale, self.rounding.worn(wear)
        self.fresh, self._killers, self.cells = [], [], 0
        self._most_factors = _FACTORS_AT_ONCE + len(left)
        self._most_cells = _CELLS_AT_ONCE + sum(factor.table.size for factor in left)
        return kept

    def _around(self, fresh: list[Factor], nodes: Iterable[int] = ()) -> list[Factor]:
        """These fresh factors, and the groups that they or `nodes` touch."""
        if not self._groups:
            return fresh
        touched = chain(nodes, *(factor.scope for factor in fresh))
        groups = dict.fromkeys(map(self._groups.get, touched))
        return [factor for group in groups if group for factor in group.factors] + fresh

    def _summed(self, factors: Sequence[Factor], scope: Scope) -> tuple[Array, float, Rounding]:
        """Their product over `scope`, the log of the scale taken out of it, and its rounding."""
        left, scale, wear = eliminated(factors, scope, self.sizes, self.weights)
        table = product(left, scope, self.sizes, self.weights)
        table, top, more = rescaled(table, len(left), self.weights)
        return table, self.scale + scale + top, self.rounding.worn(wear + more)

    def _is_empty(self, factors: Sequence[Factor]) -> bool:
        return not self.weights.alive(self._summed(factors, ())[0]).any()

    def _merged(self, reduced: Reduced) -> Reduced:
        """One factor for each scope, so that readings of a live node do not pile up."""
        factors, scale, wear = reduced
        alike: dict[Scope, list[Factor]] = {}
        for factor in factors:
            alike.setdefault(factor.scope, []).append(factor)
        merged = []
        for scope, same in alike.items():
            if len(same) > 1:
                table = product(same, scope, self.sizes, self.weights)
                table, top, more = rescaled(table, len(same), self.weights)
                same, scale, wear = [Factor(scope, table)], scale + top, wear + more
            merged += same
        return Reduced(merged, scale, wear)

    def _possible(self, factors: list[Factor], live: Collection[int]) -> dict[int, Array]:
        """For live nodes with a value that some factor rules out, a mask of the other values."""
        masks: dict[int, Array] = {}
        sparse = {node for factor in factors if factor.codes is not None for node in factor.scope}
        for scope, table, _ in factors:
            if scope and not (alive := self.weights.alive(table)).all():
                for axis, node in enumerate(scope):
                    if node in live and node not in sparse:
                        mask = np.moveaxis(alive, axis, 0).reshape(self.sizes[node], -1).any(1)
                        masks[node] = mask & masks.get(node, True)
        return {node: mask for node, mask in masks.items() if not mask.all()}

    def _regroup(self, factors: list[Factor], former: set[int]) -> None:
        cluster = connected(frozenset(factor.scope) for factor in factors)
        groups = {nodes: _Group([]) for nodes in cluster.values()}
        for factor in factors:
            if factor.scope:
                groups[cluster[factor.scope[0]]].factors.append(factor)
            else:
                self.weigh(factor.table.item())
        for node in former - cluster.keys():
            self._groups.pop(node, None)
            del self.sizes[node]
        self._groups.update((node, groups[nodes]) for node, nodes in cluster.items())


def _cut(factor: Factor, kept: dict[int, Array]) -> Factor:
    table = factor.table
    for axis, node in enumerate(factor.scope):
        if node in kept:
            table = table.compress(kept[node], axis)
    return factor._replace(table=table)
