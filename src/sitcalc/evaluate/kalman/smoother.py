"""The backward pass: what all later readings say about each node of a lattice.

    smoothed(x) = filtered(x) * message(x)

This is the two-filter smoother (Fraser and Potter, 1969). Where several edges leave a node, it has
a sum of messages, and those that say much the same are replaced by one with the same smoothed
moments (Kim, 1994). Linearising every case again at its smoothed mean is Gauss-Newton on the whole
path, and ends at the most likely one (Bell, 1994). The errors are those of the linearisation and of
that replacement.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, TypeVar

import numpy as np

from sitcalc import progress
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.gaussian.factors import threads_for, widened
from sitcalc.evaluate.kalman.lattice import Lattice, Layer, Stretch, Tables
from sitcalc.evaluate.kalman.model import Model
from sitcalc.evaluate.kalman.states import (
    Gaussians,
    Mode,
    State,
    divergences,
    packed,
    smoothed,
    unpacked,
)
from sitcalc.memo import remembered
from sitcalc.terms.arrays import Floats, Integers

Result = TypeVar("Result")
Key = TypeVar("Key")

# Tuning, in nats: an edge with less of the smoothed weight is not followed further back.
_NEGLIGIBLE = 14.0
# Tunings: messages whose smoothed Gaussians are within this many nats are one; the most at a node.
_ALIKE, _MOST = 2.0, 6
# Tuning, in nats: a message so much lighter than one like it adds only its weight.
_SLIGHT = 5.0


@dataclass(frozen=True)
class Ways:
    """Edges of one model that leave nodes of one mode, with a row for each message along them.

    A row has the time before the edge, its number, the log evidence until that time, the state of
    its parent, the message for that, and the `rows` of its noises. A message is divided by the
    whole evidence, so times its state it is a share of the smoothed belief. That share is 1 if the
    edges `are_alone` at their times.
    """

    model: Model
    mode: Mode
    are_alone: bool
    times: Integers
    numbers: Integers
    evidence: Floats
    states: Floats
    messages: Floats
    rows: Floats

    @remembered
    def smoothed(self) -> Gaussians:
        return smoothed(self.states, self.messages, len(self.mode.reals))

    @property
    def cancelled(self) -> Floats:
        """Bounds the factor by which each message narrows its state."""
        pairs = (unpacked(table, len(self.mode.reals)) for table in (self.states, self.messages))
        diagonals = (pair.covariances.diagonal(0, 1, 2) for pair in pairs)
        return np.einsum("ki,ki->k", *diagonals).astype(float)

    @remembered
    def noises(self) -> tuple[Floats, Floats]:
        """Their smoothed means, and their variances given the state."""
        gaps = self.smoothed.means - unpacked(self.states, len(self.mode.reals)).means
        return self.model.noises_given(gaps, self.rows)


class _Way(NamedTuple):
    edge: int
    parent: int
    message: State
    rows: State


_WayTables = Tables[tuple[Model, Mode, bool]]


def iterated(
    lattice: Lattice, gather: Callable[[list[Ways]], Result], precision: float, rounds: int
) -> list[Result]:
    """What `gather` makes of each block, once the path has settled to within `precision`.

    That is in filtered deviations. A round that moves the path further than the one before ends
    the search, with the results from before it.
    """
    path, best, last = _Path(lattice), list[Result](), math.inf
    with np.errstate(all="ignore"), threads_for(lattice.length):
        for done in range(rounds):
            results, move = [], 0.0
            for block in backwards(lattice):
                results.append(gather(block))
                move = max([move, *map(path.move_to, block)])
            if done and not move < last:
                break
            best, last = results[::-1], move
            if move < precision or done == rounds - 1 or not path.follow():
                break
    return best


def backwards(lattice: Lattice, is_exact: bool = False) -> Iterator[list[Ways]]:
    """Those of each block, from the last. If it `is_exact`, no message is merged or left out."""
    end = lattice.recalled(len(lattice.blocks) - 1)[-1]
    logs = [
        -math.inf if m.order else float(s[0]) for m, s in zip(end.modes, end.after, strict=True)
    ]
    total = float(np.logaddexp.reduce(logs))
    later: list[list[State]] = [
        [] if mode.order else [(-total, *[0.0] * (len(state) - 1))]
        for mode, state in zip(end.modes, end.after, strict=True)
    ]
    for place in reversed(range(len(lattice.blocks))):
        tables: _WayTables = Tables()
        for link in reversed(lattice.recalled(place)):
            progress.advance(lattice.length - link.time, lattice.length)
            if isinstance(link, Stretch):
                later = _through_stretch(link, later, tables)
            else:
                later = _through_layer(link, later, tables, is_exact)
        yield [Ways(model, mode, lattice.is_chain, *own) for (model, mode, _), own in tables]


def grouped(keys: Iterable[Key], items: Iterable[int]) -> dict[Key, list[int]]:
    groups: dict[Key, list[int]] = {}
    for key, item in zip(keys, items, strict=True):
        groups.setdefault(key, []).append(item)
    return groups


class _Path:
    """For each edge, the smoothed mean of its state and its noises, or NaN while it has none."""

    def __init__(self, lattice: Lattice) -> None:
        self._lattice = lattice
        width = max((model.size for model in lattice.models if not model.is_linear), default=0)
        self._points = np.full((lattice.count, max(width, 1)), np.nan)
        for link in lattice.links:
            for number, edge in enumerate(link.edges if isinstance(link, Layer) else ()):
                if edge.place:
                    self._points[link.number + number, : edge.model.size] = edge.place.point
        self._next = self._points.copy()

    def move_to(self, ways: Ways) -> float:
        """Note where the heaviest message of each edge leads. Gives the furthest weighty move."""
        if ways.model.is_linear:
            return 0.0
        size, (logs, points, _) = len(ways.mode.reals), ways.smoothed
        heaviest = np.argsort(-logs, kind="stable")
        numbers, firsts = np.unique(ways.numbers[heaviest], return_index=True)
        own = heaviest[firsts]
        self._next[numbers, : ways.model.size] = np.hstack([points, ways.noises[0]])[own]
        _, means, covariances = unpacked(ways.states, size)
        before = self._points[ways.numbers, :size]
        scales = np.sqrt(abs(covariances.diagonal(0, 1, 2))) + 1e-12 * abs(means) + 1e-300
        moves = abs(points - np.where(np.isnan(before), means, before)) / scales
        moves *= np.exp(logs.clip(max=0))[:, None]
        return float(np.nan_to_num(moves[own], nan=np.inf).max(initial=0.0))

    def follow(self) -> bool:
        """Filter again along the new path. False if that fails."""
        self._points = self._next.copy()
        self._lattice.move(self._points)
        try:
            self._lattice.replay()
        except Unsuited:
            return False
        return all(math.isfinite(sum(state)) for state in self._lattice.last.after)


def _through_stretch(
    stretch: Stretch, later: list[list[State]], tables: _WayTables
) -> list[list[State]]:
    evidence = reduce(np.logaddexp, (track[:, 0] for track in stretch.tracks))
    earlier: list[list[State]] = [[] for _ in later]
    for node, message in ((node, own) for node, each in enumerate(later) for own in each):
        outputs, size = stretch.backward(node, message), len(message)
        earlier[node].append(tuple(outputs[0, :size].tolist()))
        for kind, model in stretch.of_kind.items():
            places = np.flatnonzero(stretch.kinds == kind)
            times, numbers = stretch.time + places, stretch.number + node * stretch.length + places
            states, own = (_at(table, places) for table in (stretch.tracks[node], outputs))
            cells = evidence[places], states, own[:, :size], own[:, size : size + model.row_count]
            tables.extend((model, stretch.mode, False), times, numbers, *cells)
    return earlier


def _at(table: Floats, places: Integers) -> Floats:
    """These rows, with each column kept in one piece, as operations on a whole stack like it."""
    return np.array([column[places] for column in table.T]).T


def _through_layer(
    layer: Layer, later: list[list[State]], tables: _WayTables, is_exact: bool
) -> list[list[State]]:
    """The messages for each node before a layer, from those for each node after it."""
    before, after = layer.before, layer.after
    ways = [
        _Way(edge, parent, *model.backward(before[parent], after[child], message, known, place))
        for edge, (parent, child, model, known, place) in enumerate(layer.edges)
        for message in (map(widened, later[child]) if layer.is_wide else later[child])
    ]
    earlier: list[list[State]] = [[] for _ in before]
    if ways and (is_exact or len({way.parent for way in ways}) == len(ways)):
        for way in ways:
            earlier[way.parent].append(way.message)
    else:
        ways = _reduced(layer, ways, earlier)
    logs = [float(state[0]) for state in before]
    evidence = np.logaddexp.reduce(logs) if logs[1:] else logs[0]
    for edge, parent, message, rows in ways:
        key = layer.edges[edge].model, layer.modes_before[parent], layer.is_wide
        tables.add(key, layer.time, layer.number + edge, evidence, before[parent], message, rows)
    return earlier


def _reduced(layer: Layer, ways: list[_Way], earlier: list[list[State]]) -> list[_Way]:
    """The ways that matter. Each node gets a few messages in `earlier`, for the sum of its own."""
    states, sizes = layer.before, (len(layer.modes_before[way.parent].reals) for way in ways)
    groups = [
        ([ways[place] for place in places], size)
        for size, places in grouped(sizes, range(len(ways))).items()
    ]
    tables = [
        smoothed([states[way.parent] for way in own], [way.message for way in own], size)
        for own, size in groups
    ]
    floor = max((np.fmax.reduce(table.logs) for table in tables), default=math.nan) - _NEGLIGIBLE
    if not math.isfinite(floor):
        raise Unsuited("the backward pass has left the range of floats")
    kept = []
    for (own, _), table in zip(groups, tables, strict=True):
        heavy = np.argsort(-table.logs)[: np.count_nonzero(table.logs > floor)].tolist()
        kept += [own[row] for row in heavy]
        for parent, members in grouped((own[row].parent for row in heavy), heavy).items():
            earlier[parent] = [
                _sum(states[parent], [own[row].message for row in alike], table.take(alike))
                for alike in _alike(members, table)
            ]
    return kept


def _alike(rows: list[int], table: Gaussians) -> list[list[int]]:
    """These rows of the table, which come heaviest first, in a few groups."""
    if len(rows) == 1:
        return [rows]
    apart = divergences(*table.take(rows)[1:])[1].tolist()
    groups: dict[int, list[int]] = {0: [rows[0]]}
    for place, row in enumerate(rows[1:], 1):
        nearest = min(groups, key=apart[place].__getitem__)
        if apart[place][nearest] < _ALIKE or len(groups) == _MOST:
            groups[nearest].append(row)
        else:
            groups[place] = [row]
    return list(groups.values())


def _sum(state: State, messages: list[State], smooth: Gaussians) -> State:
    """By the slope and curvature of the log evidence in the mean, which need no inverse."""
    logs, means, covariances = smooth
    size, total = means.shape[1], np.logaddexp.reduce(logs)
    if logs[0] - logs[1:].max(initial=-np.inf) > _SLIGHT:
        first, *rest = messages[0]
        return (float(first + total - logs[0]), *rest)
    _, mean, covariance = unpacked(state, size)
    _, gradients, information = unpacked(messages, size)
    shares = np.exp(logs - total)
    slopes = gradients - np.einsum("kij,kj->ki", information, means - mean)
    slope = shares @ slopes
    gaps = slopes - slope
    curvatures = information - information @ covariances @ information
    curvature = np.einsum("k,kij->ij", shares, curvatures) - (gaps.T * shares) @ gaps
    # A message that widened its node could not be integrated over the nodes before.
    scales = np.sqrt(abs(covariance.diagonal())) + 1e-150
    values, axes = np.linalg.eigh(curvature * np.outer(scales, scales))
    curvature = (axes * values.clip(min=0)) @ axes.T / np.outer(scales, scales)
    joined = np.linalg.solve(np.eye(size) - curvature @ covariance, curvature)
    spread = np.eye(size) + joined @ covariance
    gradient = spread @ slope
    gain = gradient @ covariance @ slope - np.linalg.slogdet(spread)[1]
    return packed(total - state[0] - gain / 2, gradient, (joined + joined.T) / 2)
