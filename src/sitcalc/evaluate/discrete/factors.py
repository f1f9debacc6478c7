"""Arrays of weights over nodes, and the sum of their product over one node.

A node is a number, with an axis in each factor that mentions it. A `scope` is sorted, so factors
line up by reshaping alone.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.discrete.weights import Array, Weights
from sitcalc.terms.arrays import Integers

Scope = tuple[int, ...]
Sizes = Mapping[int, int]


class Factor(NamedTuple):
    """With `codes` it is sparse: the last axis of both arrays lists some values of the last node.

    That is how a node that follows from its parents, such as a running sum, stays cheap.
    """

    scope: Scope
    table: Array
    codes: Integers | None = None


def product(factors: Sequence[Factor], scope: Scope, sizes: Sizes, weights: Weights) -> Array:
    """It has an axis for each node of `scope`, of length 1 where no factor has that node."""
    result = None
    for own, table, codes in factors if len(scope) < 8 else sorted(factors, key=_size):
        if codes is not None:
            table = dense(table, codes, sizes[own[-1]], weights)
        if own != scope:
            table = table.reshape([sizes[node] if node in own else 1 for node in scope])
        result = table if result is None else weights.times(result, table)
        # numpy gives a bare scalar for arrays without axes.
        result = result if scope else np.asarray(result)
    return np.full((1,) * len(scope), weights.one, weights.dtype) if result is None else result


def summed(
    factors: Sequence[Factor], node: int, rest: Scope, sizes: Sizes, weights: Weights
) -> Factor:
    """The product of `factors` with `node` summed out. `rest` are their other nodes."""
    if len(rest) == 1 and (found := _passed_on(factors, node, rest, weights)):
        return found
    for factor in factors:
        if factor.codes is not None and (child := factor.scope[-1]) != node:
            others = [other for other in factors if other is not factor]
            if not any(child in other.scope for other in others):
                return _scattered(factor, others, node, rest, sizes, weights)
    scope = tuple(sorted((node, *rest)))
    require_room(math.prod([sizes[other] for other in scope]), weights)
    return Factor(rest, weights.total(product(factors, scope, sizes, weights), scope.index(node)))


def dense(table: Array, codes: Integers, size: int, weights: Weights) -> Array:
    """The full array of a sparse factor whose last node has `size` values."""
    lines = math.prod(table.shape[:-1])
    require_room(lines * size, weights)
    places = codes + np.arange(0, lines * size, size).reshape(*table.shape[:-1], 1)
    full = weights.collect(table.ravel(), places.ravel(), lines * size)
    return full.reshape(*table.shape[:-1], size)


def require_room(cells: float, weights: Weights) -> None:
    if cells > weights.max_cells:
        raise Unsuited("too many fluents depend on each other for exact elimination")


def _size(factor: Factor) -> int:
    return factor.table.size


def _passed_on(
    factors: Sequence[Factor], node: int, rest: Scope, weights: Weights
) -> Factor | None:
    """The usual case, along a chain or up a tree: dense factors over the node and one other."""
    alone = pair = None
    for scope, table, codes in factors:
        if codes is not None:
            return None
        if len(scope) == 1:
            alone = table if alone is None else weights.times(alone, table)
        else:
            pair = table if pair is None else weights.times(pair, table)
    assert pair is not None
    if node < rest[0]:
        pair = pair.T
    return Factor(rest, weights.total(pair if alone is None else weights.times(pair, alone), 1))


def _scattered(
    sparse: Factor, others: list[Factor], node: int, rest: Scope, sizes: Sizes, weights: Weights
) -> Factor:
    """Each entry of the product is added where its code sends it, with no axis for the child."""
    assert sparse.codes is not None
    *parents, child = sparse.scope
    scope = tuple(sorted({node, *rest} - {child}))
    require_room(math.prod(map(sizes.__getitem__, scope)) * sparse.table.shape[-1], weights)
    shape = [*(sizes[other] if other in parents else 1 for other in scope), -1]
    entries = weights.times(
        product(others, scope, sizes, weights)[..., None], sparse.table.reshape(shape)
    )
    axes = dict(zip(scope, np.indices(entries.shape, sparse=True), strict=False))
    axes[child] = sparse.codes.reshape(shape)
    lengths = [sizes[other] for other in rest]
    places = np.ravel_multi_index([axes[other] for other in rest], lengths)
    places = np.broadcast_to(places, entries.shape).ravel()
    return Factor(
        rest, weights.collect(entries.ravel(), places, math.prod(lengths)).reshape(lengths)
    )
