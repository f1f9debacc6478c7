"""The components at every point of a run, at 256 bits, however singular their Gaussians are.

    x[t] = mean[t] + factor[t] w[t]        w[t] = M w[t + 1] + N noise + c

The filter's orthogonal transformations give the standard noise w behind each Gaussian in terms of
that behind the next. Following this back from the end smooths without an inverse or a decision on
rank (Kailath, Sayed and Hassibi, Linear Estimation, chapter 12). What later readings make certain
is followed back in exact numbers. The error is rounding, and the weight that is lost at guards.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, cast

from sitcalc import progress
from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.gaussian.component import PRECISE_BLANK, Component
from sitcalc.evaluate.gaussian.mixture import Move, moves
from sitcalc.evaluate.gaussian.precise import Precise, wide_work
from sitcalc.steps.step import Run

# Limit: the sequences of discrete outcomes in an exact trajectory.
MOST_PATHS = 128


class _Node(NamedTuple):
    """A component, with the node and the move that it comes from."""

    component: Component
    origin: tuple[int, Move] | None = None


def filtered(run: Run, most_work: float) -> Iterator[tuple[int, list[Component]]]:
    """Each count of steps, with the components after so many. `most_work` is a `wide_work`."""
    for done, nodes in enumerate(_forward(run, most_work), 1):
        yield done, [node.component for node in nodes]


def smoothed(run: Run, most_work: float) -> Iterator[tuple[int, list[Component]]]:
    """As `filtered`, from the end back. There is a component for each of those at the end."""
    layers = [[_Node(PRECISE_BLANK)], *_forward(run, most_work)]
    places, later = list(range(len(layers[-1]))), [node.component for node in layers[-1]]
    noises = [cast("Precise", component.normal).standard() for component in later]
    for done in range(len(run), 1, -1):
        yield done, later.copy()
        check_deadline()
        nodes, slots = layers.pop(), run.slots_at(done - 1)
        for path, component in enumerate(later):
            places[path], move = cast("tuple[int, Move]", nodes[places[path]].origin)
            before = layers[-1][places[path]].component
            normal, world = cast("Precise", before.normal), {**before.values, **slots}
            noises[path], _ = noises[path].through(normal.reversed(move.element))
            support = move.transition.support_before(
                before.support, component.layout.reals, component.support, world
            )
            later[path] = before._replace(
                normal=normal.given(noises[path]), support=support, weight=component.weight
            )
    yield 1, later


def _forward(run: Run, most_work: float) -> Iterator[list[_Node]]:
    """No components are merged, since their pasts differ."""
    nodes = [_Node(PRECISE_BLANK)]
    for position in range(len(run)):
        progress.advance(position, len(run))
        nodes = [
            _Node(move.after, (place, move))
            for place, node in enumerate(nodes)
            for move in moves(node.component, run, position)
            if isinstance(move, Move)
        ]
        layouts = [node.component.layout for node in nodes]
        if not nodes or any(layout.tests for layout in layouts):
            raise Unsuited("a condition cuts the Gaussian where it has weight")
        size = max(len(layout.reals) for layout in layouts)
        if len(nodes) > MOST_PATHS or wide_work(len(run), len(nodes), size) > most_work:
            raise Unsuited(
                "the history is too long, or has too many modes, for an exact trajectory"
            )
        yield nodes
