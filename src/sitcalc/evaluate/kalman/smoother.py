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
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sitcalc import progress
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.kalman.lattice import Lattice
from sitcalc.evaluate.kalman.model import State, packed, unpacked
from sitcalc.evaluate.kalman.reduction import divergences
from sitcalc.terms.arrays import Floats

Result = TypeVar("Result")
Key = TypeVar("Key")

# Tuning, in nats: an edge with less of the smoothed weight is not followed further back.
_NEGLIGIBLE = 14.0
# Tunings: messages whose smoothed Gaussians are within this many nats are one; the most at a node.
_ALIKE, _MOST = 2.0, 6
# Tuning, in nats: a message so much lighter than one like it adds only its weight.
_SLIGHT = 5.0


class Moments(NamedTuple):
    """Of several Gaussians: their log weights, means and covariances."""

    logs: Floats
    means: Floats
    covariances: Floats

    def take(self, rows: list[int]) -> Moments:
        return Moments(self.logs[rows], self.means[rows], self.covariances[rows])


class Messages(NamedTuple):
    """Those of one block, for the nodes and edges that matter, the heaviest first.

    Each of an edge's comes with the rows of its noises.
    """

    block: range
    of_node: dict[int, list[State]]
    of_edge: dict[int, list[tuple[State, State]]]


def smoothed(states: Sequence[State], messages: Sequence[State], size: int) -> Moments:
    return _product(unpacked(states, size), unpacked(messages, size))


def _product(filtered: tuple[Floats, ...], messages: tuple[Floats, ...]) -> Moments:
    (logs, means, covariances), (constants, gradients, information) = filtered, messages
    size = means.shape[1]
    spread = np.eye(size) + covariances @ information
    covariances = np.asarray(np.linalg.solve(spread, covariances), float)
    shifts = np.einsum("kij,kj->ki", covariances, gradients)
    gains = np.einsum("ki,ki->k", gradients, shifts) - np.linalg.slogdet(spread)[1]
    return Moments(logs + constants + gains / 2, means + shifts, (covariances + covariances.mT) / 2)


def iterated(
    lattice: Lattice, gather: Callable[[Messages], Result], precision: float, rounds: int
) -> list[Result]:
    """What `gather` makes of each block, once the path has settled to within `precision`.

    That is in filtered deviations. A round that moves the path further than the one before ends
    the search, with the results from before it.
    """
    is_linear = all(model.is_linear for model in {edge[2] for edge in lattice.edges})
    best: list[Result] = []
    last = math.inf
    with np.errstate(all="ignore"):
        for done in range(rounds):
            moved: list[tuple[list[int], Floats]] = []
            results, move = [], 0.0
            for messages in _backwards(lattice):
                results.append(gather(messages))
                if not is_linear:
                    move = max(move, _relinearised(lattice, messages, moved))
            if done and not move < last:
                break
            best, last = results[::-1], move
            if move < precision or done == rounds - 1:
                break
            for numbers, points in moved:
                lattice.move(numbers, points)
            if not _replayed(lattice):
                break
    return best


def grouped(keys: Iterable[Key], items: Iterable[int]) -> dict[Key, list[int]]:
    groups: dict[Key, list[int]] = {}
    for key, item in zip(keys, items, strict=True):
        groups.setdefault(key, []).append(item)
    return groups


def _replayed(lattice: Lattice) -> bool:
    try:
        for block in lattice.blocks():
            lattice.replay(block)
            lattice.release(block)
    except Unsuited:
        return False
    return all(math.isfinite(sum(lattice.states[node])) for node in lattice.layer(lattice.length))


def _backwards(lattice: Lattice) -> Iterable[Messages]:
    states, edges, exits = lattice.states, lattice.edges, lattice.exits
    last = [node for node in lattice.layer(lattice.length) if not lattice.modes[node].order]
    total = float(np.logaddexp.reduce([states[node][0] for node in last]))
    # Divided by the evidence, a message times a state's weight is its share of the smoothed whole.
    of_node: dict[int, Any] = {n: [[-total] + [0.0] * (len(states[n]) - 1)] for n in last}
    for block in reversed(lattice.blocks()):
        lattice.recall(block)
        of_edge: dict[int, Any] = {}
        for time in reversed(block):
            if not time % 256:
                progress.advance(lattice.length - time, lattice.length)
            parent, child, model, known, place = edges[number := exits[time]]
            if exits[time + 1] == number + 1 and len(later := of_node.get(child, ())) == 1:
                found = model.backward(states[parent], states[child], later[0], known, place)
                of_edge[number], of_node[parent] = (found,), found[:1]
            else:
                _layer(lattice, range(number, exits[time + 1]), of_node, of_edge)
        yield Messages(block, of_node, of_edge)
        of_node = {node: of_node[node] for node in lattice.layer(block.start) if node in of_node}
        lattice.release(block)


def _layer(
    lattice: Lattice, numbers: range, of_node: dict[int, Any], of_edge: dict[int, Any]
) -> None:
    states, edges = lattice.states, lattice.edges
    found: list[Any] = []
    for number in numbers:
        parent, child, model, known, place = edges[number]
        for later in of_node.get(child, ()):
            found.append(
                (
                    number,
                    parent,
                    *model.backward(states[parent], states[child], later, known, place),
                )
            )
    if len({parent for _, parent, *_ in found}) == len(found) > 0:
        for number, parent, message, rows in found:
            of_edge[number], of_node[parent] = [(message, rows)], [message]
        return
    sizes = [len(lattice.modes[parent].reals) for _, parent, *_ in found]
    tables = [
        (own, smoothed([states[found[k][1]] for k in own], [found[k][2] for k in own], size))
        for size, own in grouped(sizes, range(len(found))).items()
    ]
    floor = max((np.fmax.reduce(table.logs) for _, table in tables), default=math.nan) - _NEGLIGIBLE
    if not math.isfinite(floor):
        raise Unsuited("the backward pass has left the range of floats")
    for own, table in tables:
        heavy = np.argsort(-table.logs)[: np.count_nonzero(table.logs > floor)].tolist()
        for number, _, message, rows in (found[own[row]] for row in heavy):
            of_edge.setdefault(number, []).append((message, rows))
        for parent, members in grouped((found[own[row]][1] for row in heavy), heavy).items():
            of_node[parent] = [
                _sum(states[parent], [found[own[row]][2] for row in alike], table.take(alike))
                for alike in _alike(members, table)
            ]


def _alike(rows: list[int], table: Moments) -> list[list[int]]:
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


def _sum(state: State, messages: list[State], smooth: Moments) -> State:
    """By the slope and curvature of the log evidence in the mean, which need no inverse."""
    logs, means, covariances = smooth
    size = means.shape[1]
    if logs[0] - logs[1:].max(initial=-np.inf) > _SLIGHT:
        return [messages[0][0] + np.logaddexp.reduce(logs) - logs[0], *messages[0][1:]]
    _, mean, covariance = unpacked(state, size)
    _, gradients, information = unpacked(messages, size)
    total = np.logaddexp.reduce(logs)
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


def _relinearised(
    lattice: Lattice, messages: Messages, moved: list[tuple[list[int], Floats]]
) -> float:
    """Note the smoothed mean of each edge in `moved`, and give the furthest move that matters."""
    edges, of_edge, furthest = lattice.edges, messages.of_edge, 0.0
    for model, numbers in grouped((edges[number][2] for number in of_edge), of_edge).items():
        if model.is_linear:
            continue
        size, states = len(model.reals), [lattice.states[edges[number][0]] for number in numbers]
        _, means, covariances = filtered = unpacked(states, size)
        later = unpacked([of_edge[number][0][0] for number in numbers], size)
        logs, points, _ = _product(filtered, later)
        noises, _ = model.noises_given(
            points - means, [of_edge[number][0][1] for number in numbers]
        )
        origins = np.pad(means, [(0, 0), (0, model.size - size)])
        points, places = np.hstack([points, noises]), [edges[number][4] for number in numbers]
        before = origins
        if any(places):
            before = np.array([p.point if p else o for p, o in zip(places, origins, strict=True)])
        scales = np.sqrt(abs(covariances.diagonal(0, 1, 2))) + 1e-12 * abs(means) + 1e-300
        moves = abs(points - before)[:, :size] / scales * np.exp(logs.clip(max=0))[:, None]
        furthest = max(furthest, float(np.nan_to_num(moves, nan=np.inf).max(initial=0.0)))
        moved.append((numbers, points))
    return furthest
