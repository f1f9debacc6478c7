"""The backward pass: what all later readings say about each node of a lattice.

    smoothed(x) = filtered(x) * message(x)

This is the two-filter smoother (Fraser and Potter, 1969). Where several edges leave a node, their
messages are replaced by one that gives the same smoothed moments (Kim, 1994). Linearising every
case again at its smoothed mean is Gauss-Newton on the whole path, and ends at the most likely one
(Bell, 1994). The errors are those of the linearisation and of that replacement.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from sitcalc import progress
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.kalman.lattice import Lattice
from sitcalc.evaluate.kalman.model import Model, Place, State, packed, unpacked
from sitcalc.terms.arrays import Floats

Result = TypeVar("Result")
Key = TypeVar("Key")

# Tuning, in nats: an edge with less of the smoothed weight is not followed further back.
_NEGLIGIBLE = 14.0


class Moments(NamedTuple):
    """Of several Gaussians: their log weights, means and covariances."""

    logs: Floats
    means: Floats
    covariances: Floats


class Messages(NamedTuple):
    """Those of one block, for the nodes and edges that matter. An edge's has its noises' rows."""

    block: range
    of_node: dict[int, State]
    of_edge: dict[int, tuple[State, State]]


def smoothed(states: Sequence[State] | Floats, messages: Sequence[State], size: int) -> Moments:
    logs, means, covariances = unpacked(states, size)
    constants, gradients, information = unpacked(messages, size)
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
            moved: dict[int, Place] = {}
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
            for number, place in moved.items():
                lattice.edges[number] = (*lattice.edges[number][:4], place)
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
    of_node: dict[int, Any] = {node: [-total] + [0.0] * (len(states[node]) - 1) for node in last}
    for block in reversed(lattice.blocks()):
        lattice.recall(block)
        of_edge: dict[int, tuple[State, State]] = {}
        for time in reversed(block):
            if not time % 256:
                progress.advance(lattice.length - time, lattice.length)
            number = exits[time]
            if exits[time + 1] == number + 1:
                parent, child, model, known, place = edges[number]
                of_edge[number] = found = model.backward(
                    states[parent], states[child], of_node[child], known, place
                )
                of_node[parent] = found[0]
            else:
                _layer(lattice, range(number, exits[time + 1]), of_node, of_edge)
        yield Messages(block, of_node, of_edge)
        of_node = {node: of_node[node] for node in lattice.layer(block.start) if node in of_node}
        lattice.release(block)


def _layer(
    lattice: Lattice, numbers: range, of_node: dict[int, Any], of_edge: dict[int, Any]
) -> None:
    states, edges = lattice.states, lattice.edges
    found = {}
    for number in numbers:
        parent, child, model, known, place = edges[number]
        if child in of_node:
            found[number] = model.backward(
                states[parent], states[child], of_node[child], known, place
            )
    if len({edges[number][0] for number in found}) < len(found):
        logs: dict[int, float] = {}
        for size, own in grouped((len(edges[n][2].reals) for n in found), found).items():
            parents, messages = [states[edges[n][0]] for n in own], [found[n][0] for n in own]
            logs.update(zip(own, smoothed(parents, messages, size).logs.tolist(), strict=True))
        floor = np.nanmax(list(logs.values())) - _NEGLIGIBLE
        found = {number: found[number] for number, log in logs.items() if log > floor}
    if not found:
        raise Unsuited("the backward pass has left the range of floats")
    of_edge.update(found)
    for parent, own in grouped((edges[number][0] for number in found), found).items():
        size, messages = len(lattice.modes[parent].reals), [found[number][0] for number in own]
        of_node[parent] = _sum(states[parent], messages, size) if own[1:] else messages[0]


def _sum(state: State, messages: list[State], size: int) -> State:
    """By the slope and curvature of the log evidence in the mean, which need no inverse."""
    _, mean, covariance = unpacked(state, size)
    _, gradients, information = unpacked(messages, size)
    logs, means, covariances = smoothed([state] * len(messages), messages, size)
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


def _relinearised(lattice: Lattice, messages: Messages, moved: dict[int, Place]) -> float:
    """Note the smoothed mean of each edge in `moved`, and give the furthest move that matters."""
    edges, of_edge, furthest = lattice.edges, messages.of_edge, 0.0
    for model, numbers in grouped((edges[number][2] for number in of_edge), of_edge).items():
        if model.is_linear:
            continue
        size, states = len(model.reals), [lattice.states[edges[number][0]] for number in numbers]
        table = np.asarray(states, float)
        _, means, covariances = unpacked(table, size)
        logs, points, _ = smoothed(table, [of_edge[number][0] for number in numbers], size)
        gaps = with_noises(model, points - means, [of_edge[number][1] for number in numbers])
        origins = np.pad(means, [(0, 0), (0, model.size - size)])
        points, places = origins + gaps, [edges[number][4] for number in numbers]
        before = [p.point if p else own for p, own in zip(places, origins.tolist(), strict=True)]
        scales = np.sqrt(abs(covariances.diagonal(0, 1, 2))) + 1e-12 * abs(means) + 1e-300
        moves = abs(points - before)[:, :size] / scales * np.exp(logs.clip(max=0))[:, None]
        furthest = max(furthest, float(np.nan_to_num(moves, nan=np.inf).max(initial=0.0)))
        for number, point, place in zip(numbers, points.tolist(), places, strict=True):
            moved[number] = Place(point, place.windows if place else ())
    return furthest


def with_noises(model: Model, gaps: Floats, rows: Sequence[State]) -> Floats:
    """`gaps` from the mean, each with the smoothed mean of the noises that follow from it."""
    table, start = np.asarray(rows, float), 0
    for count in range(len(model.reals), model.size):
        own, start = table[:, start : start + count + 2], start + count + 2
        noise = (own[:, 0] - np.einsum("ki,ki->k", own[:, 2:], gaps)) / (1 + own[:, 1])
        gaps = np.column_stack([gaps, noise])
    return gaps
