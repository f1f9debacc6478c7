"""A vector of weights taken through many links, by the fastest means that loses no world."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.arrays import Floats, Integers
from sitcalc.evaluate.steps import Run
from sitcalc.evaluate.table.linear import Linear, condensed, diagonals, through
from sitcalc.evaluate.table.readings import Reading
from sitcalc.evaluate.table.space import Link, ReadingLink
from sitcalc.evaluate.table.weights import LOGS, Array, Weights
from sitcalc.numerals import encode

# Up to this many rows, multiplying matrices in batches beats a Python call for each.
_NARROW = 12
_FEW_LINKS = 12
# A link is laid out for plain floats only if it is used about this often.
_REUSE = 3


class Lines(NamedTuple):
    """The weights of one reading: a line, padded with zeros, for each of its `places`."""

    places: list[int]
    weights: Array


def weigh_readings(
    links: Sequence[Link], run: Run, positions: Integers, weights: Weights
) -> list[Lines]:
    found: dict[Reading, tuple[list[int], list[ReadingLink]]] = {}
    for place, link in enumerate(links):
        if type(link) is ReadingLink:
            places, its_links = found.setdefault(link.reading, ([], []))
            places.append(place)
            its_links.append(link)
    return [
        Lines(places, _weighed(its_links, run, positions[places], weights))
        for places, its_links in found.values()
    ]


def multiplied(
    vector: Array, links: Sequence[Link], readings: Sequence[Lines], weights: Weights
) -> tuple[Array, float]:
    """The vector after all the links, less the log of a common factor, which comes with it."""
    if len(links) > _FEW_LINKS and (found := _on_logs(vector, links, readings, weights)):
        return found[0].astype(weights.dtype), found[1]
    lines, scale = _by_place(readings), 0.0
    for place, link in enumerate(links):
        vector = _applied(vector, link, lines.get(place))
        if lines or (len(links) - place) % 4 == 1:
            vector, top = weights.rescaled(vector)
            scale += top
    return vector, scale


def _on_logs(
    vector: Array, links: Sequence[Link], readings: Sequence[Lines], weights: Weights
) -> tuple[Floats, float] | None:
    """None if the weights are more than logarithms, or if nothing is gained over link by link."""
    distinct = set(links)
    arrays = vector, *(lines.weights for lines in readings)
    if not all(map(weights.are_logs, arrays)) or not all(link.has_logs for link in distinct):
        return None
    logs, plain = vector.real, [Lines(lines.places, lines.weights.real) for lines in readings]
    if all(link.is_diagonal for link in distinct):
        return _added(logs, links, plain)
    width = max([link.width for link in distinct])
    if width <= _NARROW:
        return _batched(logs, links, distinct, plain, width)
    return _in_turn(logs, links, plain) if _REUSE * len(distinct) <= len(links) else None


def _weighed(links: list[ReadingLink], run: Run, positions: Integers, weights: Weights) -> Array:
    reading = links[0].reading
    distinct, which = encode(links)
    if len(distinct) == 1:
        found = reading.weights(links[0].features[:, None], run, positions)
    else:
        widths = np.array([link.width for link in distinct])
        is_row = np.arange(widths.max()) < widths[:, None]
        places = (is_row.cumsum() - 1).reshape(is_row.shape)[which]
        features = np.concatenate([link.features for link in distinct], 1)
        found = reading.weights(features.take(places, 1), run, positions)
        found[~is_row[which]] = weights.zero
    reading.settle(found, lambda line, place: links[line].row(place), run, positions)
    return found


def _by_place(readings: Sequence[Lines]) -> dict[int, Array]:
    return {place: line for lines in readings for place, line in zip(*lines, strict=True)}


def _applied(vector: Array, link: Link, line: Array | None) -> Array:
    return link.apply(vector) if line is None else vector + line[: len(vector)]


def _added(logs: Floats, links: Sequence[Link], readings: list[Lines]) -> tuple[Floats, float]:
    """Where no row moves, the order is of no account."""
    parts = [count * link.factors.real for link, count in Counter(links).items()]
    parts += [lines.weights.T.copy().sum(1) for lines in readings]
    return LOGS.rescaled(logs + np.sum(parts, 0))


def _batched(
    logs: Floats, links: Sequence[Link], distinct: set[Link], readings: list[Lines], width: int
) -> tuple[Floats, float]:
    known = {link: link.square(width) for link in distinct}
    stack = bytearray().join(map(known.__getitem__, links))
    squares = np.frombuffer(stack).reshape(-1, width, width)
    for places, lines in readings:
        diagonal = np.arange(lines.shape[1])
        squares[np.array(places)[:, None], diagonal, diagonal] = lines
    squares, scale = condensed(squares)
    logs = np.concatenate([logs, np.full(width - len(logs), -np.inf)])
    for place, square in enumerate(squares):
        logs = np.logaddexp.reduce(square + logs, 1)
        if place % 4 == 0 and (top := logs.max()) > -np.inf:
            logs, scale = logs - top, scale + float(top)
    return logs[: len(links[-1].support.numbers)], scale


def _in_turn(logs: Floats, links: Sequence[Link], readings: list[Lines]) -> tuple[Floats, float]:
    matrices: list[Linear] = [link.linear for link in links]
    for places, lines in readings:
        sizes = [links[place].width for place in places]
        for place, matrix in zip(places, diagonals(lines, sizes), strict=True):
            matrices[place] = matrix
    by_place = _by_place(readings)
    return through(
        logs, matrices, lambda place, logs: _applied(logs, links[place], by_place.get(place)).real
    )
