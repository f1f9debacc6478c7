"""A vector of weights taken through many links, by the fastest means that loses no world."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.arrays import Floats, Integers
from sitcalc.evaluate.steps import Run
from sitcalc.evaluate.table.linear import Linear, condensed, diagonals, through
from sitcalc.evaluate.table.readings import Reading
from sitcalc.evaluate.table.space import Link, ReadingLink
from sitcalc.evaluate.table.weights import Array, Weights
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
    if len(links) > _FEW_LINKS and (logs := weights.as_logs(vector)) is not None:
        distinct = set(links)
        width = max([link.width for link in distinct])
        is_plain = all(link.is_plain for link in distinct) and all(
            weights.as_logs(lines.weights) is not None for lines in readings
        )
        if is_plain and (width <= _NARROW or _REUSE * len(distinct) <= len(links)):
            plain = [Lines(lines.places, lines.weights.real) for lines in readings]
            if width <= _NARROW:
                logs, scale = _batched(logs, links, distinct, plain, width)
            else:
                logs, scale = _in_turn(logs, links, plain)
            return logs.astype(weights.dtype), scale
    lines, scale = _by_place(readings), 0.0
    for place, link in enumerate(links):
        vector, top = weights.rescaled(_applied(vector, link, lines.get(place)))
        scale += top
    return vector, scale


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
