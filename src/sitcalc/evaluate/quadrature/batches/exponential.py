"""Uniform, exponential and Laplace noise on a `Grid`.

    q(y) = ∫ p(x) k(y - x) dx,   k(y - x) = f(y) g(x) between the breaks of the noise

So q is f times the difference of two values of one antiderivative of p g. That is a sum of whole
panels, all positive so that the tails keep their digits, and a Chebyshev series within one panel.
The error comes from the last coefficients of those series.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any, ClassVar

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.quadrature.batches.convolution import Convolution
from sitcalc.evaluate.quadrature.batches.grid import FLOOR, Grid
from sitcalc.evaluate.quadrature.batches.routes import Landing
from sitcalc.evaluate.quadrature.rule import Rule
from sitcalc.evaluate.weights import EPSILON
from sitcalc.terms.arrays import Floats, Integers

# Limit: an exponential noise may fall by this much, in logarithms, over one panel.
_STEEPEST = 6.0
# Tuning: the low degrees of the basis below, and the moves whose bases fit in the cache.
_LOW, _AT_ONCE = 3, 13


class _Primitives:
    """Integrals from the start of a panel up to some `ends`, with a row of those for each mesh.

    `which` has their panels. Both methods take a row for each of some functions, and give the
    sum of each panel too.
    """

    def __init__(self, rule: Rule, edges: Floats, ends: Floats) -> None:
        self._order = order = len(rule.nodes)
        ranks = np.append(np.arange(edges.shape[1] - 1), np.nextafter(edges.shape[1] - 1, 0))
        places = np.array([np.interp(*row, ranks) for row in zip(ends, edges, strict=True)])
        self.which = places.astype(int)
        # Panel k is taken to lie from 2k to 2k + 1, so that no two touch.
        self._apart = places + self.which
        self._cells = (2 * ranks[:-1, None] + np.append(0, rule.weights.cumsum())).ravel()
        self._sums = np.triu(np.ones((order, order + 1)), 1)
        self._to_series = _to_products(order) @ (rule.to_primitive.T / rule.weights)
        self._bases: dict[int, tuple[Floats, Floats]] = {}

    def of_masses(self, masses: Floats, place: int) -> tuple[Floats, Floats]:
        (low, high), panels = self._basis(place), masses.reshape(len(masses), -1, self._order)
        series = (self._to_series @ panels.swapaxes(1, 2)).take(self.which[place], axis=2)
        inner = np.einsum("fabn,bn->fan", series.reshape(len(masses), len(high), _LOW, -1), low)
        return panels @ self._sums[:, -1], np.einsum("fan,an->fn", inner, high)

    def _basis(self, place: int) -> tuple[Floats, Floats]:
        """Products of a low and a high Chebyshev polynomial are a basis with few rows to keep."""
        if place not in self._bases:
            some = slice(place, place + _AT_ONCE)
            low = _waves(2 * self._apart[some] - (4 * self.which[some] + 1), _LOW + 1)
            high = _waves(low[-1], self._order // _LOW + 1)
            pairs = zip(low[:-1].swapaxes(0, 1), high.swapaxes(0, 1), strict=True)
            self._bases = dict(enumerate(pairs, place))
        return self._bases[place]

    def of_errors(self, errors: Floats, place: int) -> tuple[Floats, Any]:
        """Each error is spread evenly around its node."""
        sums = errors.reshape(-1, self._order).dot(self._sums).reshape(len(errors), -1)
        parts = [np.interp(self._apart[place], self._cells, row) for row in sums]
        return sums[:, self._order :: self._order + 1], parts


def _waves(x: Floats, count: int) -> Floats:
    waves, twice = np.empty((count, *x.shape)), 2 * x
    waves[0], waves[1] = 1, x
    for degree in range(2, count):
        np.multiply(twice, waves[degree - 1], out=waves[degree])
        waves[degree] -= waves[degree - 2]
    return waves


@cache
def _to_products(degree: int) -> Any:
    """From a Chebyshev series to one in T(a * _LOW) T(b), which is half the sum of two T's."""
    size = (degree // _LOW + 1) * _LOW
    products = np.zeros((size, size))
    for column in range(size):
        products[column, column] += 0.5
        products[abs(column - 2 * (column % _LOW)), column] += 0.5
    return np.linalg.inv(products)[:, : degree + 1]


_Integrate = Callable[[Floats, int], tuple[Floats, Floats]]


class _Separable(Convolution):
    """A real moves from where it is, and an atom from its place among `centres`.

    There are `shifts` and `spreads` for each of `positions`.
    """

    def __init__(
        self,
        grid: Grid,
        positions: Integers,
        centres: Floats,
        shifts: Floats,
        spreads: Floats,
        landings: Sequence[Landing],
    ) -> None:
        super().__init__(grid, landings, grid.meshes(positions + 1))
        meshes, shifts, spreads = grid.meshes(positions), shifts[:, None], spreads[:, None]
        self._edges, self._points = grid.edges[meshes], grid.points[meshes]
        self._spreads, self._ends = spreads, self._ends - shifts
        moved = grid.atoms[~np.isnan(centres[grid.atoms])]
        # The real modes are added up, then come the atoms, and last whatever is not moved.
        self._columns = np.full(grid.size, grid.count + len(moved))
        self._columns[grid.panels.reshape(-1, grid.count)] = np.arange(grid.count)
        self._columns[moved] = grid.count + np.arange(len(moved))
        atoms = np.broadcast_to(centres[moved], (len(positions), len(moved)))
        noises = (self._ends[:, :, None] - atoms[:, None, :]) / spreads[:, :, None]
        self._from_atoms = self._density(noises) * (self._scales / abs(spreads))[:, :, None]
        starts = np.hstack([self._points, atoms]) + shifts

        def chance(low: float, high: float) -> Floats:
            # An infinite end needs only a column.
            a, b = (
                (end - starts[:, : 1 if math.isinf(end) else None]) / spreads for end in (low, high)
            )
            return np.broadcast_to(self._chance(a, b), starts.shape)

        chances = self._chances(chance)
        self._to_singles = np.reshape(chances, (len(chances), *starts.shape)).swapaxes(0, 1)
        size = abs(self._edges).max() + abs(shifts).max()
        self.rel_error = EPSILON * (32 + 4 * size / abs(spreads).min())
        self._primitives = _Primitives(grid.rule, self._edges, self._upper_limits())
        self._prepare(self._primitives.which)

    @staticmethod
    @abstractmethod
    def _density(noises: Floats) -> Floats: ...

    @staticmethod
    @abstractmethod
    def _chance(a: Floats, b: Floats) -> Floats:
        """Of a noise between the two, whichever is the greater."""

    @abstractmethod
    def _upper_limits(self) -> Floats:
        """The points at which the antiderivative is needed."""

    @abstractmethod
    def _prepare(self, which: Integers) -> None:
        """Given the panels of those points."""

    @abstractmethod
    def _on_targets(self, integrate: _Integrate, masses: Floats, place: int) -> Floats:
        """What the masses on the nodes give to `_targets`."""

    def masses(self, vector: Floats, place: int) -> Floats:
        return self._moved(self._primitives.of_masses, vector, place)

    def errors(self, vector: Floats, place: int) -> Floats:
        return self._moved(self._primitives.of_errors, vector, place)

    def _moved(self, integrate: _Integrate, vector: Floats, place: int) -> Floats:
        sources: Any = np.bincount(self._columns, vector)[:-1]
        count = self._grid.count
        spread = np.maximum(self._on_targets(integrate, sources[:count], place), 0)
        spread += self._from_atoms[place].dot(sources[count:])
        after: Any = np.bincount(self._targets, spread, len(vector))
        after[self._singles] = self._to_singles[place].dot(sources)
        return after

    def missed(self, masses: Floats) -> Floats:
        # The antiderivative of a wave of degree n is at most 1 / n, on a panel of half the width.
        rule = self._grid.rule
        return rule.tails(masses) / (2 * rule.order * masses.sum(axis=2) + FLOOR)


class Uniform(_Separable):
    @staticmethod
    def _density(noises: Floats) -> Floats:
        return ((noises > 0) & (noises < 1)).astype(float)

    @staticmethod
    def _chance(a: Floats, b: Floats) -> Floats:
        return abs(np.clip(a, 0, 1) - np.clip(b, 0, 1))

    def _upper_limits(self) -> Floats:
        reach = np.maximum(self._spreads, 0), np.minimum(self._spreads, 0)
        return np.hstack([self._ends - own for own in reach])

    def _prepare(self, which: Integers) -> None:
        count, panels = self._ends.shape[1], self._edges.shape[1] - 1
        self._pairs = which[:, :count] * panels + which[:, count:]
        ranks = np.arange(panels)
        self._is_from, self._is_before = (
            (ranks[:, None] <= ranks) * 1.0,
            (ranks[:, None] < ranks) * 1.0,
        )
        self._scales = self._scales / abs(self._spreads)

    def _on_targets(self, integrate: _Integrate, masses: Floats, place: int) -> Floats:
        sums, rows = integrate(masses[None], place)
        parts = rows[0]
        between = (self._is_from * sums).dot(self._is_before).take(self._pairs[place])
        between += parts[len(between) :]
        between -= parts[: len(between)]
        between *= self._scales[place]
        return between


class Exponential(_Separable):
    """It falls away from 0 on each of `SIDES`."""

    SIDES: ClassVar[Floats] = np.array([[1.0]])

    @staticmethod
    def _density(noises: Floats) -> Floats:
        return np.exp(-abs(noises)) * (noises > 0)

    @staticmethod
    def _chance(a: Floats, b: Floats) -> Floats:
        return abs(np.exp(-np.maximum(a, 0)) - np.exp(-np.maximum(b, 0)))

    def _upper_limits(self) -> Floats:
        return self._ends

    def _prepare(self, which: Integers) -> None:
        starts, scales = self._edges[:, :-1], abs(self._spreads)
        if not (np.diff(self._edges) < _STEEPEST * scales).all():
            raise Unsuited("a noise is too fine for the mesh")
        self._signs = np.sign(self._spreads[:, None]) * self.SIDES
        within = (self._points - starts.repeat(self._grid.rule.order, axis=1)) / scales
        self._factors = np.exp(self._signs * within[:, None])
        self._decays = np.exp(-abs(starts[:, :, None] - starts[:, None, :]) / scales[:, :, None])
        self._is_before = np.triu(np.ones(self._decays.shape[1:]), 1)
        ahead = (self._ends - np.take_along_axis(starts, which, axis=1)) / scales
        # Before the first panel there is nothing, however large the factor.
        falls = np.exp(np.minimum(-self._signs * ahead[:, None], _STEEPEST))
        self._scales = falls * (self._scales / (len(self.SIDES) * scales))[:, None]

    def _on_targets(self, integrate: _Integrate, masses: Floats, place: int) -> Floats:
        sums, parts = integrate(masses * self._factors[place], place)
        decays, signs = self._decays[place], self._signs[place]
        earlier = decays * self._is_before
        rows = zip(sums, signs.tolist(), strict=True)
        wholes = [own.dot(earlier if sign > 0 else decays - earlier) for own, (sign,) in rows]
        parts = signs * parts
        parts += np.take(wholes, self._primitives.which[place], axis=1)
        return np.einsum("fn,fn->n", parts, self._scales[place])

    def missed(self, masses: Floats) -> Floats:
        factors = np.tile(
            self._factors[: len(masses)], masses[0].size // self._grid.count
        ).swapaxes(0, 1)
        tilted = (masses * own.reshape(masses.shape) for own in factors)
        return reduce(np.maximum, map(super().missed, tilted))


class Laplace(Exponential):
    SIDES = np.array([[1.0], [-1.0]])

    @staticmethod
    def _density(noises: Floats) -> Floats:
        return np.exp(-abs(noises)) / 2

    @staticmethod
    def _chance(a: Floats, b: Floats) -> Floats:
        first, second = np.exp(-abs(a)) / 2, np.exp(-abs(b)) / 2
        return np.where((a > 0) == (b > 0), abs(first - second), 1 - first - second)


CONVOLUTIONS: dict[str, Callable[..., Convolution]] = {
    "uniform": Uniform,
    "exponential": Exponential,
    "laplace": Laplace,
}
