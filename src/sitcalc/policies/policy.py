"""A policy as users meet it: bounds, the next action, and a graph that branches on what is seen."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from sitcalc.deadline import deadline
from sitcalc.errors import LimitExceeded, QueryError
from sitcalc.files import PathLike
from sitcalc.formats.graph import GRAPH_SUFFIXES, Graph
from sitcalc.rounding import rounded_down, rounded_up
from sitcalc.systems.refinement import coarsest

if TYPE_CHECKING:
    import networkx

SAME = 1e-9  # tolerance: the relative gap below which the bounds are shown as one value


class MustLook(QueryError):
    """The first action depends on the state that an MDP starts in."""


class Node(NamedTuple):
    """Do `action`, and go to the node of what is seen. A node without either is the end.

    One with branches but no action only looks.
    """

    action: str | None
    then: Mapping[str, int]

    @property
    def label(self) -> str:
        return self.action if self.action is not None else "look" if self.then else "stop"


def merged(nodes: list[Node]) -> list[Node]:
    """The smallest graph that acts the same."""
    kinds: dict[tuple[str | None, ...], int] = {}
    label = [kinds.setdefault((action, *then), len(kinds)) for action, then in nodes]
    successor = np.zeros((len(nodes), max(len(then) for _, then in nodes) or 1), np.intp)
    for row, (_, then) in zip(successor, nodes, strict=True):
        row[: len(then)] = list(then.values())
    classes = coarsest(successor, np.array(label))
    block, kept = classes.block.tolist(), (nodes[first] for first in classes.firsts.tolist())
    return [Node(action, {seen: block[to] for seen, to in then.items()}) for action, then in kept]


class Strategy(Protocol):
    """How a policy chooses, whatever search found it."""

    def action(self, history: Any) -> str | None: ...

    def nodes(self) -> list[Node]:
        """The graph, whose first node is the start."""


class Policy:
    """What to do, given only what has been seen. The best value is from `low` to `high`.

    The policy itself earns at least `low`; where values are costs, it costs at most `high`.

    >>> from sitcalc import read_system
    >>> policy = read_system("examples/systems/tiger.pomdp").policy()
    >>> round(policy.low, 2), round(policy.high, 2)
    (19.37, 19.37)
    """

    def __init__(self, low: float, high: float, strategy: Strategy) -> None:
        self.low, self.high, self._strategy = low, high, strategy

    def __repr__(self) -> str:
        return f"<Policy: {self.value_text()}>"

    def value_text(self) -> str:
        """One number only if the bounds differ by no more than the rounding of floats."""
        low, high = self.low, self.high
        if low <= 0 <= high and high - low < SAME:
            return "value 0"
        if high - low < SAME * abs(high):
            return f"value {(low + high) / 2:.9g}"
        return f"value from {rounded_down(low, 7)} to {rounded_up(high, 7)}"

    def action(self, history: Any = (), *, timeout: float | None = None) -> str | None:
        """The next action, or None at the end. For a system, `history` is an experiment.

        After an action that the policy would not have chosen, it goes on with its best plan for the
        belief then.

        >>> from sitcalc import read_system
        >>> policy = read_system("examples/systems/tiger.pomdp").policy()
        >>> policy.action(), policy.action([("listen", "hear-left")] * 2)
        ('listen', 'open-right')
        """
        with deadline(timeout):
            return self._strategy.action(history)

    def to_networkx(self, *, timeout: float | None = None) -> networkx.MultiDiGraph[int]:
        """Each node has an `action`, each edge an `observation`. The start is node 0.

        >>> from sitcalc import read_system
        >>> graph = read_system("examples/systems/tiger.pomdp").policy().to_networkx()
        >>> sorted(action for _, action in graph.nodes(data="action"))
        ['listen', 'listen', 'listen', 'open-left', 'open-right']
        """
        import networkx

        with deadline(timeout):
            nodes = self._strategy.nodes()
        graph: networkx.MultiDiGraph[int] = networkx.MultiDiGraph(
            start=0, low=self.low, high=self.high
        )
        for at, node in enumerate(nodes):
            graph.add_node(at, action=node.action, label=node.label)
        for at, node in enumerate(nodes):
            for seen, target in node.then.items():
                graph.add_edge(at, target, observation=seen, label=seen)
        return graph

    def write(self, path: PathLike, *, timeout: float | None = None) -> None:
        """Write the graph as `.dot`, `.svg` or `.png`; for a system also `.alpha` or `.policy`.

        >>> from sitcalc import read_system
        >>> read_system("examples/systems/tiger.pomdp").policy().write("tiger.alpha")
        """
        with deadline(timeout):
            if Path(path).suffix.lower() in GRAPH_SUFFIXES:
                self._picture().write(path)
            else:
                self._write_vectors(path)

    def _write_vectors(self, path: PathLike) -> None:
        raise QueryError(f"{os.fspath(path)}: the suffix must be .dot, .svg or .png")

    def _picture(self) -> Graph:
        nodes = self._strategy.nodes()
        graph = Graph.labelled({at: node.label for at, node in enumerate(nodes)}, _edges(nodes))
        graph.point_at(next(iter(graph.nodes)))
        return graph

    def _repr_svg_(self) -> str | None:
        try:
            return self._picture().svg_if_legible()
        except LimitExceeded:
            return None


def _edges(nodes: list[Node]) -> Iterator[tuple[int, str, int]]:
    """An edge has no label where nothing depends on what is seen."""
    for at, node in enumerate(nodes):
        if len(targets := set(node.then.values())) == 1:
            yield at, "", targets.pop()
        else:
            yield from ((at, seen, target) for seen, target in node.then.items())
