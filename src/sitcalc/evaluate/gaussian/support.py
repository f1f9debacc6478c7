"""The affine subspace on which a singular Gaussian lives, in exact numbers.

Floats cannot tell a variance of 0 from a rounding error. Whether `x = y` has mass, and whether an
exact reading says anything new, is decided here instead.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gmpy2 import mpq

from sitcalc.terms.reals import compare, shorten
from sitcalc.terms.values import Number

Vector = tuple[Number, ...]

NOUGHT, UNIT = mpq(0), mpq(1)


class AffineSupport(NamedTuple):
    """The points `origin + sum(x[pivot] * direction)`: the coordinates at `pivots` are free."""

    origin: Vector
    pivots: tuple[int, ...]
    directions: tuple[Vector, ...]

    def fixed(self) -> dict[int, Number]:
        """The coordinates that do not vary, with their values."""
        places = enumerate(self.origin)
        return {i: value for i, value in places if all(is_zero(way[i]) for way in self.directions)}

    def equations(self, rows: Sequence[Vector]) -> list[Vector]:
        """What must be 0 for these affine rows, whose constants come last, to lie in it."""
        found = []
        for place in sorted(set(range(len(rows))).difference(self.pivots)):
            slopes = tuple(-way[place] for way in self.directions)
            *entries, constant = _mixed([rows[p] for p in self.pivots], slopes, rows[place])
            found.append((*entries, constant - self.origin[place]))
        return found

    def only(self, places: Sequence[int]) -> AffineSupport | None:
        """That of some coordinates alone."""
        found = image(self, coordinates(places, len(self.origin)), 0)
        return found and found.support


class Image(NamedTuple):
    """`support` is None for the whole space. `news` says which exact readings were not known."""

    support: AffineSupport | None
    news: list[bool]


def is_zero(number: Number) -> bool:
    return not number if type(number) is mpq else compare(number, NOUGHT) == 0


def echelon(vectors: Iterable[Vector]) -> dict[int, Vector]:
    """A basis of the span. Each vector is 1 at its own pivot and 0 at those of the others."""
    basis: dict[int, Vector] = {}
    for vector in vectors:
        if len(basis) == len(vector):
            break
        vector = _reduced(vector, basis)
        pivot = next((place for place, entry in enumerate(vector) if not is_zero(entry)), None)
        if pivot is not None:
            new = {pivot: _normalised(vector, pivot)}
            basis = {place: _reduced(old, new) for place, old in basis.items()} | new
    return dict(sorted(basis.items()))


def coordinates(places: Iterable[int], count: int) -> list[Vector]:
    """As affine rows over so many."""
    return [tuple(UNIT if i == place else NOUGHT for i in range(count + 1)) for place in places]


def image(support: AffineSupport | None, rows: Sequence[Vector], readings: int) -> Image | None:
    """Where `rows @ (x, noise, 1)` lies, for x in `support`, if the first `readings` are 0.

    None if they cannot all be 0.
    """
    if not rows:
        return Image(None, [])
    *columns, offset = zip(*rows, strict=True)
    if support is not None:
        noise = columns[len(support.origin) :]
        offset = _mixed(columns, support.origin, offset)
        columns = [
            _mixed(columns, way, (NOUGHT,) * len(offset)) for way in support.directions
        ] + noise
    basis = echelon(columns)
    origin = _reduced(offset, basis)
    if not all(map(is_zero, origin[:readings])):
        return None
    news = [place in basis for place in range(readings)]
    free = {place - readings: way[readings:] for place, way in basis.items() if place >= readings}
    if len(free) == len(origin) - readings:
        return Image(None, news)
    return Image(AffineSupport(origin[readings:], tuple(free), tuple(free.values())), news)


def _mixed(columns: Sequence[Vector], weights: Vector, start: Vector) -> Vector:
    for column, weight in zip(columns, weights, strict=False):
        start = _added(start, weight, column)
    return start


def _added(vector: Vector, weight: Number, other: Vector) -> Vector:
    if not weight:
        return vector
    return tuple([shorten(a + weight * b) if b else a for a, b in zip(vector, other, strict=True)])


def _reduced(vector: Vector, basis: dict[int, Vector]) -> Vector:
    """Zeros are written, not computed: an irrational number minus itself is only an interval."""
    for pivot, way in basis.items():
        if vector[pivot]:
            vector = _added(vector, -vector[pivot], way)
            vector = (*vector[:pivot], NOUGHT, *vector[pivot + 1 :])
    return vector


def _normalised(vector: Vector, pivot: int) -> Vector:
    rest = (shorten(entry / vector[pivot]) if entry else entry for entry in vector[pivot + 1 :])
    return (*[NOUGHT] * pivot, UNIT, *rest)
