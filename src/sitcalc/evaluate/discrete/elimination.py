"""Variable elimination (Zhang and Poole, 1994): sum a product of factors over one node at a time.

The order is found on the graph alone, so what is too wide is refused before any arithmetic. Barren
nodes are left out (Shachter, 1986), and evidence takes values out of the factors first. All terms
are positive, so each sum and product adds one rounding to a weight's relative error.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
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
from sitcalc.evaluate.discrete.weights import Array, Weights, spread

# Each node to sum out, with the scope of the factor that this leaves.
Plan = list[tuple[int, Scope]]
Graph = dict[int, set[int]]

# Limit: the cells of all the factors that one elimination makes, in factors of the greatest size.
_MOST_WORK = 2**9
# Limit: no node with more neighbours can be summed out.
_MOST_NEIGHBOURS = 24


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
    graph, most = _graph(factors), MOST_EXACT_CELLS if is_exact else MOST_CELLS
    obvious = _leaves_and_links(graph, kept, sizes)
    count = len(graph.keys() - kept)
    best: Plan = []
    least = math.inf if count else 0
    for order, price in _ORDERS:
        if least > price * count:
            plan = order({node: set(links) for node, links in graph.items()}, kept, sizes, most)
            work = sum([_cells(rest, sizes) for _, rest in plan])
            if len(plan) == count and work < least:
                best, least = plan, work
    if least == math.inf:
        require_room(least, is_exact)
    if least > _MOST_WORK * most:
        raise Unsuited(f"too many fluents depend on each other: an exact sum has {least:.0e} terms")
    return _carried_out(obvious + best, factors, sizes, is_exact)


def tidied(
    factors: Sequence[Factor], kept: Collection[int], sizes: Sizes, is_exact: bool
) -> list[Factor]:
    """Like `eliminated`, but it leaves the nodes whose removal would make a larger factor."""
    largest = max([8, *(factor.cells for factor in factors)])
    return _carried_out(_greedy(_graph(factors), kept, sizes, largest), factors, sizes, is_exact)


def _with_evidence(
    factors: Sequence[Factor], kept: Scope, sizes: Sizes
) -> tuple[Sequence[Factor], Sizes]:
    """Without the values that a factor on one node rules out. A node with one left has no axis."""
    fixed = {factor.scope[-1] for factor in factors if factor.codes is not None}.union(kept)
    masks: dict[int, Array] = {}
    for scope, weights, is_conditional, _ in factors:
        is_evidence = len(scope) == 1 and not is_conditional and scope[0] not in fixed
        if is_evidence and not weights.mantissa.all():
            masks[scope[0]] = weights.is_alive & masks.get(scope[0], True)
    possible = {node: mask.nonzero()[0] for node, mask in masks.items() if mask.any()}
    if not possible:
        return factors, sizes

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


def _graph(factors: Iterable[Factor]) -> Graph:
    graph: Graph = {}
    for factor in factors:
        for node in factor.scope:
            if node in graph:
                graph[node].update(factor.scope)
            else:
                graph[node] = set(factor.scope)
    for node, neighbours in graph.items():
        neighbours.discard(node)
    return graph


def _cells(nodes: Collection[int], sizes: Sizes) -> float:
    return math.inf if len(nodes) > _MOST_NEIGHBOURS else math.prod(map(sizes.__getitem__, nodes))


def _size(graph: Graph, node: int, sizes: Sizes) -> float:
    return _cells(graph[node], sizes)


def _fill(graph: Graph, node: int, sizes: Sizes) -> float:
    """The links that removing the node would add, each weighted by the sizes of its ends."""
    neighbours = graph[node]
    if len(neighbours) > _MOST_NEIGHBOURS:
        return math.inf
    size = sizes.__getitem__
    return sum([size(n) * (sum(map(size, neighbours - graph[n])) - size(n)) for n in neighbours])


def _leaves_and_links(graph: Graph, kept: Collection[int], sizes: Sizes) -> Plan:
    """Removes, in time order, the nodes with up to two small neighbours: no order does better."""
    plan: Plan = []
    for node in sorted(graph.keys() - kept):
        neighbours = graph[node]
        if len(neighbours) < 2 or (len(neighbours) == 2 and _cells(neighbours, sizes) <= 16):
            plan.append((node, _removed(graph, node)))
    return plan


def _greedy(
    graph: Graph,
    kept: Collection[int],
    sizes: Sizes,
    most: int,
    cost: Callable[[Graph, int, Sizes], float] = _size,
) -> Plan:
    """Removes the cheapest node again and again, until a factor would have over `most` cells."""
    costs = {node: cost(graph, node, sizes) for node in graph if node not in kept}
    queue = [(price, node) for node, price in costs.items()]
    heapq.heapify(queue)
    plan: Plan = []
    while queue:
        price, node = heapq.heappop(queue)
        if costs.get(node) != price:
            continue
        if (price if cost is _size else _size(graph, node, sizes)) > most:
            break
        del costs[node]
        plan.append((node, rest := _removed(graph, node)))
        for other in rest:
            if other in costs and (price := cost(graph, other, sizes)) != costs[other]:
                costs[other] = price
                heapq.heappush(queue, (price, other))
        if len(rest) > 4:
            check_deadline()
    return plan


def _in_time_order(graph: Graph, kept: Collection[int], sizes: Sizes, most: int) -> Plan:
    plan: Plan = []
    for node in sorted(graph.keys() - set(kept)):
        if _size(graph, node, sizes) > most:
            break
        plan.append((node, _removed(graph, node)))
    return plan


# Tuning: an order is tried only if the best so far has more cells for each node than it costs.
_ORDERS: list[tuple[Callable[[Graph, Collection[int], Sizes, int], Plan], int]] = [
    (_greedy, 0),
    (_in_time_order, 2**10),
    (partial(_greedy, cost=_fill), 2**12),
]


def _removed(graph: Graph, node: int) -> Scope:
    """Takes a node out and links its neighbours, which it returns."""
    neighbours = graph.pop(node)
    for other in neighbours:
        links = graph[other]
        links |= neighbours
        links.discard(other)
        links.discard(node)
    return tuple(neighbours)


def _carried_out(
    plan: Plan, factors: Iterable[Factor], sizes: Sizes, is_exact: bool
) -> list[Factor]:
    """Each factor waits in the bucket of the first of its nodes to go (Dechter, 1999)."""
    end = len(plan)
    turns = dict.fromkeys(sizes, end) | {node: turn for turn, (node, _) in enumerate(plan)}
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
