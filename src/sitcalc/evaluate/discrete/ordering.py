"""Orders of elimination, by the greedy rules of Kjaerulff (1990).

An order is found on the graph alone, so what is too wide is refused before any arithmetic.
"""

from __future__ import annotations

import copy
import heapq
import math
from collections.abc import Callable, Collection, Sequence

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.discrete.factors import Factor, Scope, Sizes, too_wide

# For each sum its nodes, and the scope and the cells of the factor that it leaves.
Plan = list[tuple[Scope, Scope, float]]

# Limit: the terms of all the sums of one elimination, in factors of the greatest size.
_MOST_WORK = 2**11
# Limit: no node with more neighbours can be summed out.
_MOST_NEIGHBOURS = 24
# Tuning: the most cells of a factor that is made without a search: if it links two nodes, and if
# it links none that were not linked.
_SMALL_LINK, _SMALL_CLIQUE = 2**5, 2**10


class Costly(Exception):
    """There are more terms than the caller would take on without another thought."""


def elimination_order(
    factors: Sequence[Factor],
    kept: Collection[int],
    sizes: Sizes,
    most: int,
    cheap: float = math.inf,
) -> Plan:
    """For all nodes but those `kept`, with no factor of over `most` cells. Or raises `Unsuited`.

    Raises `Costly` if there are likely to be more than `cheap` terms.
    """
    graph = _Graph(factors, kept, sizes, most)
    graph.remove_harmless()
    best, count = graph, len(graph.left)
    least = math.inf if count else 0
    for order, price in _ORDERS:
        if order is _ORDERS[-1][0] and least > cheap:
            raise Costly
        if least > price * count:
            order(trial := graph.copy())
            if not trial.left and trial.work < least:
                best, least = trial, trial.work
    if least == math.inf:
        raise too_wide(most)
    if least > _MOST_WORK * most:
        raise Unsuited(f"too many fluents depend on each other: a sum would have {least:.0e} terms")
    return best.plan


def partial_order(
    factors: Sequence[Factor], kept: Collection[int], sizes: Sizes, most: int
) -> Plan:
    """For as many nodes as can go with no factor of over `most` cells."""
    graph = _Graph(factors, kept, sizes, most)
    graph.remove_greedily(_Graph.cells)
    return graph.plan


class _Graph:
    """Nodes are linked if they share a factor. Those `left` are still to be added to the `plan`."""

    def __init__(
        self, factors: Sequence[Factor], kept: Collection[int], sizes: Sizes, most: int
    ) -> None:
        self._size, self._most = sizes.__getitem__, most
        self._links: dict[int, set[int]] = {}
        functions = [factor.scope for factor in factors if factor.codes is not None]
        self._results = {node: scope[-1] for scope in functions for node in scope}
        links = self._links
        for scope, _, _, _ in factors:
            for node in scope:
                if node in links:
                    links[node].update(scope)
                else:
                    links[node] = set(scope)
        for node, neighbours in links.items():
            neighbours.remove(node)
        self.left = links.keys() - kept
        self.plan: Plan = []
        self.work = 0.0

    def copy(self) -> _Graph:
        twin = copy.copy(self)
        twin._links = {node: set(neighbours) for node, neighbours in self._links.items()}
        twin.left, twin.plan = set(self.left), list(self.plan)
        return twin

    def cells(self, node: int) -> float:
        """Of the factor that summing it out leaves."""
        neighbours = self._links[node]
        if len(neighbours) > _MOST_NEIGHBOURS:
            return math.inf
        if node in self._results:
            neighbours = neighbours.difference(self._partners(node))
        return math.prod(map(self._size, neighbours))

    def terms(self, node: int) -> float:
        """Of the sum over it. The result of a function has one value for each of its arguments'."""
        neighbours = self._links[node]
        if len(neighbours) > _MOST_NEIGHBOURS:
            return math.inf
        terms = math.prod(map(self._size, neighbours), start=self._size(node))
        if node not in self._results:
            return terms
        result = self._results[node]
        terms //= self._size(result if result in neighbours else node)
        return max(terms, self.cells(node)) if terms <= 2 * self._most else math.inf

    def fill(self, node: int) -> float:
        """The links that removing it would add, each weighted by the sizes of its ends."""
        links, size, own = self._links, self._size, self._links[node]
        if self.cells(node) > self._most:
            return math.inf
        return sum([size(n) * (sum(map(size, own - links[n])) - size(n)) for n in own])

    def remove_harmless(self) -> None:
        """Leaves, small links and simplicial nodes, for which no order does better."""
        links, size, count = self._links, self._size, -1
        while count != len(self.plan):
            count = len(self.plan)
            for node in sorted(self.left):
                own = links[node]
                if len(own) > 2 and (len(own) > 8 or node in self._results):
                    continue
                cells = math.prod(map(size, own))
                if (
                    len(own) < 2
                    or (len(own) == 2 and cells <= _SMALL_LINK)
                    or (cells <= _SMALL_CLIQUE and all(len(own - links[n]) == 1 for n in own))
                ):
                    self.plan.append(((node,), self._remove(node), cells))
            if len(self.plan) - count < len(self.left) / 4:
                return

    def remove_in_time_order(self) -> None:
        for node in sorted(self.left):
            if node in self.left and not self._removed_if_fit(node):
                return

    def remove_greedily(self, cost: Callable[[_Graph, int], float]) -> None:
        """The cheapest node again and again, until a factor would be too large."""
        costs = {node: cost(self, node) for node in self.left}
        queue = [(price, node) for node, price in costs.items()]
        heapq.heapify(queue)
        while queue:
            price, node = heapq.heappop(queue)
            if node not in self.left or costs[node] != price:
                continue
            if not self._removed_if_fit(node):
                return
            for other in self.left.intersection(self.plan[-1][1]):
                if (price := cost(self, other)) != costs[other]:
                    costs[other] = price
                    heapq.heappush(queue, (price, other))

    def _partners(self, node: int) -> list[int]:
        """Those that can go with a node of a function, whose sum would else be mostly zeros."""
        clique = self._links[node] | {node}
        return [other for other in self._links[node] & self.left if self._links[other] <= clique]

    def _removed_if_fit(self, node: int) -> bool:
        cells = self.cells(node)
        terms = self.terms(node) if node in self._results else cells * self._size(node)
        if cells > self._most or terms == math.inf:
            return False
        if cells > _SMALL_CLIQUE:
            check_deadline()
        self.work += terms
        nodes = (node, *self._partners(node)) if node in self._results else (node,)
        self.plan.append((nodes, list(map(self._remove, nodes))[-1], cells))
        return True

    def _remove(self, node: int) -> Scope:
        """Takes a node out, and links its neighbours, which it returns."""
        neighbours = self._links.pop(node)
        for other in neighbours:
            links = self._links[other]
            links |= neighbours
            links.discard(other)
            links.discard(node)
        self.left.remove(node)
        return tuple(neighbours)


# Tuning: an order is tried only if the best so far has more terms for each node than it costs.
_ORDERS: list[tuple[Callable[[_Graph], None], int]] = [
    (lambda graph: graph.remove_greedily(_Graph.terms), 0),
    (_Graph.remove_in_time_order, 2**13),
    (lambda graph: graph.remove_greedily(_Graph.fill), 2**15),
]
