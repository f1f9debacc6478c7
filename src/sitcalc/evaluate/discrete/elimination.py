"""Variable elimination (Zhang and Poole, 1994), in an order that keeps the tables small.

The order is found on the graph alone, so what is too wide is refused before any arithmetic.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.discrete.factors import Factor, Scope, Sizes, require_room, summed
from sitcalc.evaluate.discrete.weights import Array, Weights

# Each node to sum out, with the scope of the table that this leaves.
Plan = list[tuple[int, Scope]]
Graph = dict[int, set[int]]

# How many tables of the greatest size a plan may come to.
_MOST_WORK = 32
_MOST_NEIGHBOURS = 40
_SMALL = 16
_RESCALE_EVERY = 32


class Reduced(NamedTuple):
    """The product of `factors` and exp(`scale`). `wear` is what making them added to `Rounding`."""

    factors: list[Factor]
    scale: float
    wear: float


def eliminated(
    factors: Sequence[Factor], kept: Collection[int], sizes: Sizes, weights: Weights
) -> Reduced:
    """Factors over `kept` alone with the same product."""
    graph = _graph(factors)
    obvious = _at_a_glance(graph, kept, sizes)
    count = len(graph.keys() - kept)
    best: Plan = []
    least = math.inf if count else 0
    for order, worth in _ORDERS:
        if least > worth * count:
            copy = {node: set(neighbours) for node, neighbours in graph.items()}
            plan = order(copy, kept, sizes, weights.max_cells)
            work = sum([_cells(rest, sizes) for _, rest in plan])
            if len(plan) == count and work < least:
                best, least = plan, work
    require_room(least / _MOST_WORK, weights)
    return _carried_out(obvious + best, factors, sizes, weights)


def tidied(
    factors: Sequence[Factor], kept: Collection[int], sizes: Sizes, weights: Weights
) -> Reduced:
    """Like `eliminated`, but it leaves the nodes whose removal would make a larger table."""
    largest = max(factor.table.size for factor in factors)
    plan = _greedy(_graph(factors), kept, sizes, max(largest, 8))
    return _carried_out(plan, factors, sizes, weights)


def rescaled(table: Array, roundings: int, weights: Weights) -> tuple[Array, float, float]:
    """As `Weights.rescaled`, with the wear of rounding each of its entries that many times."""
    table, top = weights.rescaled(table)
    return table, top, roundings * (abs(top) + weights.depth(table))


def _graph(factors: Iterable[Factor]) -> Graph:
    graph: Graph = {}
    for scope, _, _ in factors:
        for node in scope:
            if node in graph:
                graph[node].update(scope)
            else:
                graph[node] = set(scope)
    for node, neighbours in graph.items():
        neighbours.discard(node)
    return graph


def _cells(nodes: Collection[int], sizes: Sizes) -> float:
    return math.inf if len(nodes) > _MOST_NEIGHBOURS else math.prod(map(sizes.__getitem__, nodes))


def _table_size(graph: Graph, node: int, sizes: Sizes) -> float:
    return _cells(graph[node], sizes)


def _fill(graph: Graph, node: int, sizes: Sizes) -> float:
    """How many links removing the node would add."""
    neighbours = graph[node]
    if len(neighbours) > _MOST_NEIGHBOURS:
        return math.inf
    return sum(len(neighbours - graph[other]) - 1 for other in neighbours)


def _at_a_glance(graph: Graph, kept: Collection[int], sizes: Sizes) -> Plan:
    """Removes, in time order, the nodes with up to two small neighbours: no order does better."""
    plan: Plan = []
    for node in sorted(graph.keys() - kept):
        neighbours = graph[node]
        if len(neighbours) < 2 or (len(neighbours) == 2 and _cells(neighbours, sizes) <= _SMALL):
            plan.append((node, _removed(graph, node)))
    return plan


def _greedy(
    graph: Graph,
    kept: Collection[int],
    sizes: Sizes,
    limit: int,
    cost: Callable[[Graph, int, Sizes], float] = _table_size,
) -> Plan:
    """Removes the cheapest node again and again, until a table would pass the limit."""
    costs = {node: cost(graph, node, sizes) for node in graph if node not in kept}
    queue = [(price, node) for node, price in costs.items()]
    heapq.heapify(queue)
    plan: Plan = []
    while queue:
        price, node = heapq.heappop(queue)
        if costs.get(node) != price:
            continue
        if (price if cost is _table_size else _cells(graph[node], sizes)) > limit:
            break
        del costs[node]
        plan.append((node, rest := _removed(graph, node)))
        for other in rest:
            if other in costs and (price := cost(graph, other, sizes)) != costs[other]:
                costs[other] = price
                heapq.heappush(queue, (price, other))
    return plan


def _in_time_order(graph: Graph, kept: Collection[int], sizes: Sizes, limit: int) -> Plan:
    plan: Plan = []
    for node in sorted(graph.keys() - set(kept)):
        if _cells(graph[node], sizes) > limit:
            break
        plan.append((node, _removed(graph, node)))
    return plan


# Each order is tried only if the best so far has more cells for each node than trying it costs.
_ORDERS: list[tuple[Callable[[Graph, Collection[int], Sizes, int], Plan], int]] = [
    (_greedy, 0),
    (_in_time_order, 2**9),
    (partial(_greedy, cost=_fill), 2**14),
]


def _removed(graph: Graph, node: int) -> Scope:
    """Takes a node out and links its neighbours, which it returns."""
    neighbours = graph.pop(node)
    if len(neighbours) == 1:
        (other,) = neighbours
        graph[other].remove(node)
        return (other,)
    for other in neighbours:
        links = graph[other]
        links |= neighbours
        links.discard(other)
        links.discard(node)
    return tuple(sorted(neighbours))


def _carried_out(plan: Plan, factors: Iterable[Factor], sizes: Sizes, weights: Weights) -> Reduced:
    """Each factor waits in the bucket of the first of its nodes to go."""
    end = len(plan)
    turns = {node: turn for turn, (node, _) in enumerate(plan)}
    turn_of = defaultdict(lambda: end, turns).__getitem__
    buckets: list[list[Factor]] = [[] for _ in range(end + 1)]
    ages, scale, wear = [0] * (end + 1), 0.0, 0.0

    def target_of(scope: Scope) -> int:
        return turn_of(scope[0]) if len(scope) == 1 else min(map(turn_of, scope)) if scope else end

    for factor in factors:
        buckets[target_of(factor.scope)].append(factor)
    for turn, (node, rest) in enumerate(plan):
        factor = summed(buckets[turn], node, rest, sizes, weights)
        buckets[turn], age = [], ages[turn] + len(buckets[turn])
        target = target_of(rest)
        if age >= _RESCALE_EVERY or target == end or factor.table.size > 4096:
            check_deadline()
            table, top, more = rescaled(factor.table, age, weights)
            factor, scale, wear, age = Factor(rest, table), scale + top, wear + more, 0
        buckets[target].append(factor)
        ages[target] += age
    return Reduced(buckets[end], scale, wear)
