"""A vector of weights taken through many links, by the fastest means that loses no world."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.discrete.linear import Linear, condensed, diagonals, through
from sitcalc.evaluate.discrete.readings import Reading
from sitcalc.evaluate.discrete.space import Link, ReadingLink
from sitcalc.evaluate.discrete.tally import Tally
from sitcalc.evaluate.discrete.vectors import Vector
from sitcalc.evaluate.discrete.weights import LOGS, Array, Weights
from sitcalc.history.numerals import encode
from sitcalc.steps.step import Run
from sitcalc.terms.arrays import Integers

# Up to this many rows, multiplying matrices in batches beats a Python call for each.
_NARROW = 12
_FEW_LINKS = 12
# A link is laid out for plain floats only if it is used about this often.
REUSE = 3


class Lines(NamedTuple):
    """The weights of one reading: a line, padded with zeros, for each of its `places`."""

    places: list[int]
    weights: Array
    blur: float


def weigh_readings(
    links: Sequence[Link], run: Run, positions: Integers, weights: Weights
) -> list[Lines] | None:
    """None if some reading may offend."""
    found: dict[Reading, tuple[list[int], list[ReadingLink]]] = {}
    for place, link in enumerate(links):
        if type(link) is ReadingLink:
            places, its_links = found.setdefault(link.reading, ([], []))
            places.append(place)
            its_links.append(link)
    readings = [
        Lines(places, *_weighed(its_links, run, positions[places], weights))
        for places, its_links in found.values()
    ]
    return None if any(np.isnan(lines.weights).any() for lines in readings) else readings


def multiplied(
    vector: Vector,
    links: Sequence[Link],
    readings: Sequence[Lines],
    weights: Weights,
    tally: Tally | None,
) -> Vector:
    """The vector after all the links. A `tally` is shown the vector after each."""
    if len(links) > _FEW_LINKS and (found := _on_logs(vector, links, readings, weights, tally)):
        return Vector(found.parts.astype(weights.dtype, copy=False), found.levels)
    return _link_by_link(links, readings, tally)(vector, 0, len(links))


def _link_by_link(
    links: Sequence[Link], readings: Sequence[Lines], tally: Tally | None
) -> Callable[[Vector, int, int], Vector]:
    """A function that applies the links from one place up to another."""
    lines = {p: line for each in readings for p, line in zip(*each[:2], strict=True)}

    def applied(vector: Vector, start: int, end: int) -> Vector:
        passed = []
        for place in range(start, end):
            line = lines.get(place)
            if line is None:
                vector = links[place].apply(vector)
            else:
                vector = vector.times(line[: len(vector.parts)])
            if tally:
                passed.append(vector)
        if tally:
            tally.add(start, passed)
        return vector

    return applied


def _on_logs(
    vector: Vector,
    links: Sequence[Link],
    readings: Sequence[Lines],
    weights: Weights,
    tally: Tally | None,
) -> Vector | None:
    """None if the weights are more than logarithms, or if nothing is gained over link by link."""
    distinct = Counter(links)
    arrays = vector.parts, *(lines.weights for lines in readings)
    if not all(map(weights.are_logs, arrays)) or not all(link.has_logs for link in distinct):
        return None
    vector = Vector(vector.parts.real, vector.levels)
    readings = [lines._replace(weights=lines.weights.real) for lines in readings]
    if weights is LOGS and not (tally or readings):
        vector, links = _without_scalars(vector, links, distinct)
        if len(links) <= _FEW_LINKS:
            return _link_by_link(links, [], None)(vector, 0, len(links))
    width = max([link.width for link in distinct])
    if not tally and all(link.is_diagonal for link in distinct):
        return _added(vector, distinct, readings)
    if not tally and width <= _NARROW:
        return _batched(vector, links, distinct, readings, width)
    is_worth_it = width <= _NARROW or REUSE * len(distinct) <= len(links)
    return _in_turn(vector, links, readings, tally) if is_worth_it else None


def _weighed(
    links: list[ReadingLink], run: Run, positions: Integers, weights: Weights
) -> tuple[Array, float]:
    reading = links[0].reading
    distinct, which = encode(links) if len(links) > 1 else (links, positions)
    if len(distinct) == 1:
        found, blur = reading.weights(links[0].features[:, None], run, positions)
    else:
        widths = np.array([link.width for link in distinct])
        is_row = np.arange(widths.max()) < widths[:, None]
        places = (is_row.cumsum() - 1).reshape(is_row.shape)[which]
        features = np.concatenate([link.features for link in distinct], 1)
        found, blur = reading.weights(features.take(places, 1), run, positions)
        found[~is_row[which]] = weights.zero
    reading.settle(found, lambda line, place: links[line].row(place), run, positions)
    return found, blur


def _without_scalars(
    vector: Vector, links: Sequence[Link], counts: Counter[Link]
) -> tuple[Vector, Sequence[Link]]:
    """A link from one row to one row is just a factor. Such links leave `counts` too."""
    factors = [counts.pop(link) * link.factors.item() for link in list(counts) if link.width == 1]
    if not factors:
        return vector, links
    return vector.times(math.fsum(factors)), list(filter(counts.get, links))


def _added(vector: Vector, counts: Mapping[Link, int], readings: Sequence[Lines]) -> Vector:
    """Where no row moves, the order is of no account."""
    parts = [count * link.factors.real for link, count in counts.items()]
    parts += [lines.weights.T.copy().sum(1) for lines in readings]
    return vector.times(np.array(parts).T.copy().sum(1))


def _batched(
    vector: Vector,
    links: Sequence[Link],
    distinct: Iterable[Link],
    readings: Sequence[Lines],
    width: int,
) -> Vector:
    known = {link: link.square(width) for link in distinct}
    stack = bytearray().join(map(known.__getitem__, links))
    squares = np.frombuffer(stack).reshape(-1, width, width)
    for places, lines, _ in readings:
        diagonal = np.arange(lines.shape[1])
        squares[np.array(places)[:, None], diagonal, diagonal] = lines
    vector = vector.spread(np.arange(len(vector.parts)), width, LOGS)
    squares, scale = condensed(squares)
    for square in squares:
        vector = vector.through(square)
    return vector.at(slice(len(links[-1].support.numbers))).times(scale)


def _in_turn(
    vector: Vector, links: Sequence[Link], readings: Sequence[Lines], tally: Tally | None
) -> Vector:
    matrices: list[Linear] = [link.linear for link in links]
    for places, lines, _ in readings:
        sizes = [links[place].width for place in places]
        for place, matrix in zip(places, diagonals(lines, sizes), strict=True):
            matrices[place] = matrix
    return through(vector, matrices, _link_by_link(links, readings, tally), tally)
