"""Variable elimination (Zhang and Poole, 1994): sum a product of factors over one node at a time.

Barren nodes are left out (Shachter, 1986), and evidence takes values out of the factors first. All
terms are positive, so each sum and product adds one rounding to a weight's relative error.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.discrete.factors import (
    MOST_CELLS,
    MOST_EXACT_CELLS,
    MOST_KEPT,
    Factor,
    Scope,
    Sizes,
    lined_up,
    require_keepable,
    require_room,
    summed,
)
from sitcalc.evaluate.discrete.ordering import Plan, elimination_order, partial_order
from sitcalc.evaluate.discrete.weights import Array, Weights, spread
from sitcalc.terms.arrays import Integers

# Tuning: what any sum costs, in cells.
_CELLS_PER_SUM = 2**9
# Tuning: a sum this small costs less as a part of the next one.
_TINY_CELLS, _TINY_FACTORS = 2**6, 6
# Tuning: so does a sum that leaves this many cells, if their small factors have this many together.
_LARGE_CELLS, _MATRIX_CELLS = 2**13, 2**8


def joint(
    factors: Sequence[Factor], scope: Scope, sizes: Sizes, is_exact: bool, cheap: float = math.inf
) -> Weights:
    """The product of the factors, summed over all nodes but those of `scope`."""
    require_room(math.prod([sizes[node] for node in scope]), is_exact)
    factors, sizes = _with_evidence(without_barren(factors, scope), scope, sizes, 1)
    try:
        left = eliminated(factors, scope, sizes, is_exact, cheap)
    except Unsuited:
        # Evidence rules out more if it is passed on, as when an `and` is true. That takes longer.
        count = sum(sizes.values())
        while (found := _with_evidence(factors, scope, sizes, 3))[1] is not sizes:
            check_deadline()
            factors, sizes = found
        if sum(sizes.values()) == count:
            raise
        left = eliminated(factors, scope, sizes, is_exact)
    return _in_full(_onto(left, scope, sizes, is_exact), scope, sizes)


def without_barren(factors: Sequence[Factor], kept: Iterable[int]) -> list[Factor]:
    """A conditional factor sums to 1 if nothing else needs its node."""
    needed, found = set(kept), []
    for factor in reversed(factors):
        if not factor.is_conditional or factor.scope[-1] in needed:
            needed.update(factor.scope)
            found.append(factor)
    return found[::-1]


def eliminated(
    factors: Sequence[Factor],
    kept: Collection[int],
    sizes: Sizes,
    is_exact: bool,
    cheap: float = math.inf,
) -> list[Factor]:
    """Factors over `kept` alone, with the same product. Raises `Unsuited` if none can be found."""
    most = MOST_EXACT_CELLS if is_exact else MOST_CELLS
    return _carried_out(
        elimination_order(factors, kept, sizes, most, cheap), factors, sizes, is_exact
    )


def marginals(factors: Sequence[Factor], scopes: Sequence[Scope], sizes: Sizes) -> list[Weights]:
    """The `joint` of each scope: all together, unless the scopes would tie too much together."""
    ones = {s: Factor(s, Weights.ones(tuple([sizes[node] for node in s]), False)) for s in scopes}
    needed = without_barren([*factors, *ones.values()], ())
    alone = _cells(elimination_order(without_barren(factors, ()), (), sizes, MOST_CELLS))
    apart = (alone + _CELLS_PER_SUM * len(needed)) * len(ones)
    with suppress(Unsuited):
        plan = elimination_order(needed, (), sizes, MOST_CELLS)
        if _cells(plan) <= min(apart, MOST_KEPT):
            found = _forth_and_back(plan, needed, list(ones.values()), sizes)
            return [_in_full(found.get(id(ones[s]), ones[s]), s, sizes) for s in scopes]
    require_keepable(alone * len(ones))
    return [joint(factors, scope, sizes, False) for scope in scopes]


def _cells(plan: Plan) -> float:
    return sum(cells for _, _, cells in plan)


def _forth_and_back(
    plan: Plan, factors: Sequence[Factor], asked: Sequence[Factor], sizes: Sizes
) -> dict[int, Factor]:
    """For the id of each factor `asked`, the product of all others, summed onto its nodes.

    These are the two passes of Shafer and Shenoy (1990), over the tree of buckets.
    """
    sums: list[tuple[list[Factor], Factor]] = []
    _carried_out(plan, factors, sizes, False, sums)
    wanted = set(map(id, asked))
    for bucket, result in sums:
        if not wanted.isdisjoint(map(id, bucket)):
            wanted.add(id(result))
    back: dict[int, Factor] = {}
    for bucket, result in reversed(sums):
        check_deadline()
        rest = [back.pop(id(result))] if id(result) in back else []
        for factor in (factor for factor in bucket if id(factor) in wanted):
            others = [other for other in bucket if other is not factor] + rest
            back[id(factor)] = _onto(others, factor.scope, sizes, False)
    return back


def tidied(
    factors: Sequence[Factor], kept: Collection[int], sizes: Sizes, is_exact: bool
) -> list[Factor]:
    """Like `eliminated`, but it leaves the nodes whose removal would make a larger factor."""
    largest = max([8, *(factor.cells for factor in factors)])
    return _carried_out(partial_order(factors, kept, sizes, largest), factors, sizes, is_exact)


def _onto(factors: Sequence[Factor], scope: Scope, sizes: Sizes, is_exact: bool) -> Factor:
    """Their product, summed over the nodes outside `scope`."""
    if not factors:
        return Factor((), Weights.ones((), is_exact))
    mentioned = set[int]().union(*[factor.scope for factor in factors])
    return summed(factors, tuple([node for node in scope if node in mentioned]), sizes, is_exact)


def _in_full(factor: Factor, scope: Scope, sizes: Sizes) -> Weights:
    shape = tuple([sizes[node] for node in scope])
    return lined_up(factor, scope).map(lambda array: spread(array, shape))


def _with_evidence(
    factors: Sequence[Factor], kept: Scope, sizes: Sizes, most_nodes: int
) -> tuple[Sequence[Factor], Sizes]:
    """Without the values that are ruled out by a factor on at most that many nodes."""
    fixed = {factor.scope[-1] for factor in factors if factor.codes is not None}.union(kept)
    masks: dict[int, Array] = {}
    for scope, weights, is_conditional, codes in factors:
        if not is_conditional and len(scope) <= most_nodes and codes is None and weights.has_zeros:
            for axis, node in enumerate(scope):
                mask = weights.mantissa
                if len(scope) > 1:
                    mask = weights.is_alive.swapaxes(0, axis).reshape(sizes[node], -1).any(1)
                masks[node] = np.logical_and(mask, masks[node]) if node in masks else mask
    found = {node: mask.nonzero()[0] for node, mask in masks.items() if node not in fixed}
    possible = {node: values for node, values in found.items() if 0 < len(values) < sizes[node]}
    return restricted(factors, possible, sizes) if possible else (factors, sizes)


def restricted(
    factors: Sequence[Factor], possible: Mapping[int, Integers], sizes: Sizes
) -> tuple[list[Factor], dict[int, int]]:
    """With only these values of some nodes. A node that has one left loses its axis."""
    factors = list(factors)
    for place, (scope, weights, _, codes) in enumerate(factors):
        if possible.keys().isdisjoint(scope):
            continue
        for node in possible.keys() & scope:
            axis, values = scope.index(node), possible[node]
            index = (*[slice(None)] * axis, values if len(values) > 1 else int(values[0]))
            weights, codes = (weights[index], None) if codes is None else (None, codes[index])
            scope = scope if len(values) > 1 else scope[:axis] + scope[axis + 1 :]
        factors[place] = Factor(scope, weights, False, codes)
    return factors, {**sizes, **{node: len(values) for node, values in possible.items()}}


def _is_one_pass(factors: Sequence[Factor], sizes: Sizes) -> bool:
    """Whether all but the largest make one small matrix, so that memory is read only once."""
    small = sorted(factors, key=lambda factor: factor.cells)[:-1]
    nodes = {node for factor in small for node in factor.scope}
    is_small = math.prod(map(sizes.__getitem__, nodes)) <= _MATRIX_CELLS
    return is_small and all(factor.codes is None for factor in factors)


def _carried_out(
    plan: Plan,
    factors: Iterable[Factor],
    sizes: Sizes,
    is_exact: bool,
    sums: list[tuple[list[Factor], Factor]] | None = None,
) -> list[Factor]:
    """Each factor waits in the bucket of the first of its nodes to go (Dechter, 1999).

    `sums` is given each bucket with its result.
    """
    end = len(plan)
    turns = dict.fromkeys(sizes, end) | {n: t for t, (own, _, _) in enumerate(plan) for n in own}
    turn_of = turns.__getitem__
    buckets: list[list[Factor]] = [[] for _ in range(end + 1)]
    for factor in factors:
        buckets[min(map(turn_of, factor.scope)) if factor.scope else end].append(factor)
    terms = [cells * sizes[own[0]] if len(own) == 1 else math.inf for own, _, cells in plan]
    terms.append(math.inf)
    for turn, (_, rest, cells) in enumerate(plan):
        bucket, buckets[turn] = buckets[turn], []
        later = min(map(turn_of, rest)) if rest else end
        together = terms[later] * terms[turn] / cells
        is_tiny = together <= _TINY_CELLS and len(bucket) <= _TINY_FACTORS
        is_large = later == turn + 1 < end and cells > _LARGE_CELLS
        if sums is None and (
            is_tiny or (is_large and _is_one_pass(bucket + buckets[later], sizes))
        ):
            buckets[later] += bucket
            terms[later] = together
            continue
        if terms[turn] > _CELLS_PER_SUM:
            check_deadline()
        buckets[later].append(result := summed(bucket, rest, sizes, is_exact))
        if sums is not None:
            sums.append((bucket, result))
    return buckets[end]
