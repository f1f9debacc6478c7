"""The record of a forward pass: its components as nodes, and the cases between them as edges.

Layer t has the nodes after t steps, and the edges that leave them. Nodes and edges are numbered in
order of time. Large states would fill the memory, so only the first layer of each block keeps
them, and a block is replayed when it is needed.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain, count, repeat
from typing import Any, NamedTuple

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.kalman.model import Known, Model, Place, State
from sitcalc.evaluate.kalman.reduction import merged
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import Value

# Limit: the numbers in the states of one block.
_BLOCK = 4_000_000


class Mode(NamedTuple):
    """The coordinates of a Gaussian, the exact values beside it, and its extra density factors."""

    reals: tuple[str, ...]
    values: tuple[tuple[str, Value], ...]
    order: int


class Edge(NamedTuple):
    parent: int
    child: int
    model: Model
    known: Known
    place: Place | None


class Lattice:
    """`nodes[t]` and `exits[t]` are the first node and the first edge of layer t.

    An edge is a plain tuple laid out as `Edge`, which is several times as quick to make.
    """

    def __init__(self, modes: Sequence[Mode], states: Sequence[State]) -> None:
        self.modes = list(modes)
        self.states: list[Any] = list(states)
        self._edges: list[Any] = []
        self._unlisted: list[Iterable[Any]] = []
        self.nodes, self.exits = [0, len(states)], [0]
        self._starts, self._held = [0], 0

    @property
    def length(self) -> int:
        """The number of steps."""
        return len(self.exits) - 1

    @property
    def edges(self) -> list[Any]:
        """They are listed when first needed, since a filter that keeps its states needs none."""
        if self._unlisted:
            self._edges += chain.from_iterable(self._unlisted)
            self._unlisted.clear()
        return self._edges

    @property
    def is_chain(self) -> bool:
        return self.exits[-1] == self.length

    def layer(self, time: int) -> range:
        return range(self.nodes[time], self.nodes[time + 1])

    def add_layer(self, modes: list[Mode], states: list[State], edges: list[Edge]) -> None:
        """The edges count their nodes within the two layers."""
        before, after = self.nodes[-2:]
        self._unlisted.append([(before + p, after + c, *rest) for p, c, *rest in edges])
        self.modes += modes
        self.states += states
        self.nodes.append(len(self.states))
        self.exits.append(self.exits[-1] + len(edges))
        self._hold(sum(map(len, states)))

    def add_chain(self, states: list[State], models: list[Model], knowns: list[Known]) -> None:
        """Layers of one node each, in the mode of the last."""
        first, end, edges = len(self.states), len(self.states) + len(states), self.exits[-1]
        self._unlisted.append(zip(count(first - 1), count(first), models, knowns, repeat(None)))
        self.modes += [self.modes[-1]] * len(states)
        self.states += states
        self.nodes += range(first + 1, end + 1)
        self.exits += range(edges + 1, edges + len(states) + 1)
        self._hold(len(states) * len(states[0]))

    def blocks(self) -> list[range]:
        """The steps of each block. It has the layers before and after each of them."""
        ends = [*self._starts[1:], self.length]
        return [
            range(start, end) for start, end in zip(self._starts, ends, strict=True) if start < end
        ]

    def move(self, numbers: list[int], points: Floats) -> None:
        """Have these edges linearised at other points."""
        edges = self.edges
        for number, point in zip(numbers, map(tuple, points.tolist()), strict=True):
            *rest, place = edges[number]
            edges[number] = (*rest, Place(point, place.windows if place else ()))

    def recall(self, block: range) -> None:
        """Make sure that the states of a block are there."""
        if len(block) > 1 and self.states[self.nodes[block.start + 1]] is None:
            self.replay(block)

    def release(self, block: range) -> None:
        if len(self._starts) > 1 and block:
            first, end = self.nodes[block.start + 1], self.nodes[block.stop]
            self.states[first:end] = [None] * (end - first)

    def replay(self, block: range) -> None:
        """Work the states out again, at the places that the edges now have."""
        states, exits, edges = self.states, self.exits, self.edges
        for time in block:
            if exits[time + 1] - exits[time] == 1:
                parent, child, model, known, place = edges[exits[time]]
                states[child] = model.forward(states[parent], known, place).state
            else:
                arriving: dict[int, list[State]] = {}
                for parent, child, model, known, place in edges[exits[time] : exits[time + 1]]:
                    after = model.forward(states[parent], known, place).state
                    arriving.setdefault(child, []).append(after)
                for child, parts in arriving.items():
                    states[child] = merged(parts, len(self.modes[child].reals))
            if not time % 64:
                check_deadline()

    def _hold(self, numbers: int) -> None:
        self._held += numbers
        if self._held > _BLOCK:
            self._starts.append(self.length)
            self._held = 0
            self.release(range(*self._starts[-2:]))
