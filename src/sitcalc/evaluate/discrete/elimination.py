"""Variable elimination (Zhang and Poole, 1994): sum a product of factors over one node at a time.

Barren nodes are left out (Shachter, 1986), and evidence takes values out of the factors first. All
terms are positive, so each sum and product adds one rounding to a weight's relative error.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.discrete.factors import (
    MOST_CELLS,
    MOST_EXACT_CELLS,
    Factor,
    Scope,
    Sizes,
    lined_up,
    require_room,
    summed,
)
from sitcalc.evaluate.discrete.ordering import Plan, elimination_order, harmless_order
from sitcalc.evaluate.discrete.weights import Array, Weights, spread
from sitcalc.terms.arrays import Integers


def joint(factors: Sequence[Factor], scope: Scope, sizes: Sizes, is_exact: bool) -> Weights:
    """The product of the factors, summed over all nodes but those of `scope`."""
    shape = tuple([sizes[node] for node in scope])
    require_room(math.prod(shape), is_exact)
    factors, sizes = _with_evidence(without_barren(factors, scope), scope, sizes)
    left = eliminated(factors, scope, sizes, is_exact)
    if not left:
        return Weights.ones(shape, is_exact)
    mentioned = tuple(node for node in scope if any(node in factor.scope for factor in left))
    total = lined_up(summed(left, mentioned, sizes, is_exact), scope)
    return total.map(lambda array: spread(array, shape))


def without_barren(factors: Sequence[Factor], kept: Iterable[int]) -> list[Factor]:
    """A conditional factor sums to 1 if nothing else needs its node."""
    needed, found = set(kept), []
    for factor in reversed(factors):
        if not factor.is_conditional or factor.scope[-1] in needed:
            needed.update(factor.scope)
            found.append(factor)
    return found[::-1]


def eliminated(
    factors: Sequence[Factor], kept: Collection[int], sizes: Sizes, is_exact: bool
) -> list[Factor]:
    """Factors over `kept` alone, with the same product. Raises `Unsuited` if none can be found."""
    plan = elimination_order(factors, kept, sizes, MOST_EXACT_CELLS if is_exact else MOST_CELLS)
    return _carried_out(plan, factors, sizes, is_exact)


def tidied(
    factors: Sequence[Factor], kept: Collection[int], sizes: Sizes, is_exact: bool
) -> list[Factor]:
    """Like `eliminated`, but it leaves the nodes whose removal would make a larger factor."""
    largest = max([8, *(factor.cells for factor in factors)])
    return _carried_out(harmless_order(factors, kept, sizes, largest), factors, sizes, is_exact)


def _with_evidence(
    factors: Sequence[Factor], kept: Scope, sizes: Sizes
) -> tuple[Sequence[Factor], Sizes]:
    """Without the values that a factor on one node rules out."""
    fixed = {factor.scope[-1] for factor in factors if factor.codes is not None}.union(kept)
    masks: dict[int, Array] = {}
    for scope, weights, is_conditional, _ in factors:
        is_evidence = len(scope) == 1 and not is_conditional and scope[0] not in fixed
        if is_evidence and not weights.mantissa.all():
            masks[scope[0]] = weights.is_alive & masks.get(scope[0], True)
    possible = {node: mask.nonzero()[0] for node, mask in masks.items() if mask.any()}
    return restricted(factors, possible, sizes) if possible else (factors, sizes)


def restricted(
    factors: Sequence[Factor], possible: Mapping[int, Integers], sizes: Sizes
) -> tuple[list[Factor], dict[int, int]]:
    """With only these values of some nodes. A node that has one left loses its axis."""

    def cut(factor: Factor) -> Factor:
        def take(array: Array) -> Array:
            for axis, node in reversed(list(enumerate(factor.scope[: array.ndim]))):
                if node in possible:
                    values = possible[node]
                    array = array.take(values if len(values) > 1 else values[0], axis)
            return array

        scope = tuple([node for node in factor.scope if len(possible.get(node, "..")) > 1])
        if factor.codes is None:
            return Factor(scope, factor.weights.map(take))
        return Factor(scope, None, codes=take(factor.codes))

    nodes = possible.keys()
    smaller = {**sizes, **{node: len(values) for node, values in possible.items()}}
    return [f if nodes.isdisjoint(f.scope) else cut(f) for f in factors], smaller


def _carried_out(
    plan: Plan, factors: Iterable[Factor], sizes: Sizes, is_exact: bool
) -> list[Factor]:
    """Each factor waits in the bucket of the first of its nodes to go (Dechter, 1999)."""
    end = len(plan)
    turns = dict.fromkeys(sizes, end) | {
        n: turn for turn, (nodes, _) in enumerate(plan) for n in nodes
    }
    turn_of = turns.__getitem__
    buckets: list[list[Factor]] = [[] for _ in range(end + 1)]
    for factor in factors:
        buckets[min(map(turn_of, factor.scope), default=end)].append(factor)
    for turn, (_, rest) in enumerate(plan):
        if len(rest) > 1 or not turn % 16:
            check_deadline()
        buckets[min(map(turn_of, rest), default=end)].append(
            summed(buckets[turn], rest, sizes, is_exact)
        )
        buckets[turn] = []
    return buckets[end]
