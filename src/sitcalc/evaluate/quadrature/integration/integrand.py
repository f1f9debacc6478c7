"""The logarithm of a weight at many points, and bounds on it over many cells."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.forms import is_affine, linear, varies
from sitcalc.evaluate.intervals import Interval
from sitcalc.evaluate.quadrature.integration.factors import (
    VISIBLE,
    Factor,
    column,
    columns,
    parabola,
)
from sitcalc.evaluate.quadrature.integration.regions import VARYING, Region, by_name
from sitcalc.evaluate.quadrature.integration.ridges import ridges_of
from sitcalc.evaluate.quadrature.integration.weights import WeightFunction
from sitcalc.evaluate.weights import EPSILON
from sitcalc.terms import ZERO, Term, replace
from sitcalc.terms.arrays import Floats, Integers

# Tuning: arrays of about this size stay in the processor's cache.
_BATCH = 2**15
_LARGEST_ARRAY = 2**22
# Tolerances: a peak shows in samples of a cell over which a part of a sum varies no more.
_VISIBLE_PART = 30.0
_NEGLIGIBLE_PART = 36.0
# Tolerance: a factor that has no bound, at a pole or because a float overflows, is taken to have
# this one.
_POLE = 1500.0
# Limit: the additions that one question may take.
_MOST_WORK = 1e10


class Effort:
    """How closely to integrate, and how many values of factors one question may still compute.

    If the draws are measured from origins, the size of a point no longer shows its rounding.
    """

    def __init__(self, aim: float, has_origins: bool = False) -> None:
        self.aim, self.has_origins, self._left = aim, has_origins, _MOST_WORK

    def anew(self) -> Effort:
        return Effort(self.aim, self.has_origins)

    def spend(self, work: float) -> None:
        self.require(work)
        self._left -= work

    def require(self, work: float) -> None:
        check_deadline()
        if work > self._left:
            raise Unsuited("the quadrature would take too long")


class _Level(NamedTuple):
    """Weights whose parts are all ready. Those of `sums[i]` begin at `parts[starts[i]]`."""

    sums: Integers
    parts: Integers
    starts: Integers


class Integrand:
    """The factors of a weight that mention the draws of `region`, apart from its `log`.

    A weight with parts is a graph, in which each row belongs to one node, its owner.
    """

    def __init__(self, weight: WeightFunction, region: Region) -> None:
        draws = frozenset(region.spans)
        self.draws = sorted(draws)
        nodes = list(weight.nodes())
        self._logs = np.array([node.log for node in nodes[:-1]] + [0.0])
        self._levels = _levels(nodes)
        found = defaultdict(list)
        for place, node in enumerate(nodes):
            for kind, table in node.all_tables().items():
                if kind.draws <= draws:
                    kind, table = (kind, table) if self._levels else kind.condensed(table)
                    found[kind].append((place, table))
        self.tables = {kind: np.concatenate([t for _, t in own]) for kind, own in found.items()}
        self._owners = {
            kind: np.repeat([place for place, _ in own], [len(table) for _, table in own])
            for kind, own in found.items()
        }
        self.ridges = ridges_of(self.tables, region)
        self._features = {kind: self._uncut(kind) for kind in self.tables}
        self.is_sum = bool(self._levels)
        quadratic = (() if self.is_sum else kind.quadratic_draws for kind in found)
        self.quadratic_draws = draws.intersection(*quadratic)
        self.has_cusps = any(kind.cusps for kind in self.tables)
        cusps = (cusp for kind in self.tables for cusp in kind.cusps)
        self.has_curved_cusps = not all(is_affine(linear(cusp, draws)) for cusp in cusps)
        self.cost = 60 * (len(nodes) - 1) + sum(
            kind.cost * len(t) for kind, t in self.tables.items()
        )

    def values(self, variables: Mapping[str, Any], shape: tuple[int, ...]) -> Floats:
        """Each variable is a scalar, or an array of this shape or with 1 for its last length."""
        result = np.empty(shape)
        for some in self._slices(shape):
            own = {name: x[some] if np.ndim(x) else x for name, x in variables.items()}
            logs = self._start(result[some].shape)
            for kind, table, owners in self._batches(logs.shape[1:]):
                _add(logs, owners, kind.values(own | columns(table))[0])
            result[some] = self._combined(logs)[-1]
        return result

    def rounding(self, variables: Mapping[str, Any], shape: tuple[int, ...]) -> Floats:
        """How far `values` may be off because the numbers of its rows were rounded.

        Of the parts of a sum, the one that is off the most counts, since they are averaged.
        """
        change = np.zeros((len(self._logs), *shape))
        for kind, table, owners in self._batches(shape):
            if kind is not parabola(min(kind.draws)):
                own = {**variables, **columns(table)}
                value = kind.values(own)[0]
                for name, numbers in columns(table).items():
                    nudged = kind.values(own | {name: numbers * (1 + 2 * EPSILON)})[0]
                    _add(change, owners, _finite(abs(nudged - value)))
        for sums, parts, starts in self._levels:
            change[sums] += np.maximum.reduceat(change[parts], starts)
        return change[-1]

    def bounds(self, low: Floats, high: Floats) -> tuple[Floats, Floats, Any]:
        """For each cell: a lower bound, an upper one, and along which axes a peak may hide."""
        found = [self._bounds(low[:, some], high[:, some]) for some in self._slices(low.shape[1:])]
        least, most, is_rough = (np.hstack(parts) for parts in zip(*found, strict=True))
        return least, most, is_rough

    def _bounds(self, low: Floats, high: Floats) -> tuple[Floats, Floats, Any]:
        cells, shape = by_name(self.draws, low, high), low.shape[1:]
        least, most = self._start(shape), self._start(shape)
        swing, is_rough = np.zeros(least.shape), np.zeros(low.shape, bool)
        has_pole = np.zeros(shape, bool)
        for kind, table, owners in self._batches(shape):
            variables = cells | {name: (c, c) for name, c in columns(table).items()}
            bottom, top = kind.bounds(variables)[0]
            if (is_pole := np.atleast_2d(top == math.inf)).any():
                has_pole |= is_pole.any(axis=0)
                bottom, top = np.where(is_pole, -math.inf, bottom), np.where(is_pole, 0, top)
            _add(least, owners, bottom)
            _add(most, owners, top)
            if self._levels:
                _add(swing, owners, _finite(_swing(kind, variables, top - bottom)))
            ranges = kind.feature_bounds(variables)
            for feature, (bottom, top) in zip(kind.features, ranges, strict=True):
                if feature not in self._features[kind]:
                    continue
                hides = np.atleast_2d(_finite(top - bottom) > VISIBLE).any(axis=0)
                is_rough[[draw in feature.names for draw in self.draws]] |= hides
        least, most = self._combined(least), self._combined(most)
        is_rough |= self._widest(swing, least, most) > _VISIBLE_PART
        return least[-1], most[-1] + _POLE * has_pole, is_rough

    def _uncut(self, kind: Factor) -> list[Term]:
        """The features that are not just ridges, whose edges are breaks already."""
        flat = {ridge_line: ZERO for own, ridge_line in self.ridges.covered if own is kind}
        return [f for f in kind.features if not flat or varies(replace(f, flat), VARYING)]

    def _widest(self, swing: Floats, least: Floats, most: Floats) -> Floats:
        """The most that any product within the sums varies, of those that have a say."""
        for sums, parts, starts in self._levels:
            counts = np.diff(starts, append=len(parts))
            others = np.repeat(np.maximum.reduceat(least[parts], starts), counts, axis=0)
            swings = np.where(most[parts] > others - _NEGLIGIBLE_PART, swing[parts], 0)
            swing[sums] += np.maximum.reduceat(swings, starts)
        return swing[-1]

    def _slices(self, shape: tuple[int, ...]) -> Iterator[slice]:
        size = min(_BATCH, _LARGEST_ARRAY // len(self._logs))
        step = max(1, size // math.prod(shape[1:]))
        return (slice(start, start + step) for start in range(0, shape[0], step))

    def _start(self, shape: tuple[int, ...]) -> Floats:
        return self._logs.reshape(-1, *[1] * len(shape)) + np.zeros(shape)

    def _batches(self, shape: tuple[int, ...]) -> Iterator[tuple[Factor, Floats, Integers]]:
        """Rows, on an axis before those of `shape`."""
        step = max(1, _BATCH // max(1, math.prod(shape)))
        for kind, table in self.tables.items():
            spread = table.reshape(len(table), *[1] * len(shape), table.shape[1])
            for start in range(0, len(table), step):
                check_deadline()
                yield kind, spread[start : start + step], self._owners[kind][start : start + step]

    def _combined(self, logs: Floats) -> Floats:
        for sums, parts, starts in self._levels:
            terms = logs[parts]
            top = np.nan_to_num(np.maximum.reduceat(terms, starts), posinf=0, neginf=0)
            terms -= np.repeat(top, np.diff(starts, append=len(parts)), axis=0)
            logs[sums] += top + np.log(np.add.reduceat(np.exp(terms, out=terms), starts))
        return logs


def _add(logs: Floats, owners: Integers, values: Any) -> None:
    """Add each row of `values` to that of its owner. Owners come in order."""
    if np.ndim(values) < logs.ndim:
        values = np.broadcast_to(values, (len(owners), *logs.shape[1:]))
    if owners[0] == owners[-1]:
        logs[owners[0]] += values[0] if len(owners) == 1 else values.sum(axis=0)
    else:
        different, starts = np.unique(owners, return_index=True)
        logs[different] += values if len(starts) == len(owners) else np.add.reduceat(values, starts)


def _swing(kind: Factor, variables: Mapping[str, Interval], whole: Any) -> Any:
    """Only a bend can hide a peak, and that of a parabola is known."""
    draw = min(kind.draws)
    if kind is not parabola(draw):
        return whole
    low, high = variables[draw]
    return abs(variables[column(2).label][0]) * (high - low) ** 2 / 8


def _finite(swing: Any) -> Any:
    """Where a factor has no bound it is singular or 0, and a break is there anyway."""
    return np.where(swing < math.inf, swing, 0)


def _levels(nodes: list[WeightFunction]) -> list[_Level]:
    place = {node: index for index, node in enumerate(nodes)}
    depth: dict[WeightFunction, int] = {}
    members = defaultdict(list)
    for node in nodes:
        depth[node] = 1 + max((depth[part] for part in node.parts), default=-1)
        members[depth[node]].append(node)
    return [
        _Level(
            np.array([place[node] for node in sums]),
            np.array([place[part] for node in sums for part in node.parts]),
            np.cumsum([0] + [len(node.parts) for node in sums[:-1]]),
        )
        for sums in (members[level] for level in range(1, len(members)))
    ]
