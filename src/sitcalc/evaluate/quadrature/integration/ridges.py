"""Narrow ridges across several draws, such as a sharp reading of `x + y` makes.

Samples would lose one where it turns or leaves the range, so its two edges are made breaks.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.forms import quotient, solutions
from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.evaluate.quadrature.integration.factors import Factor, columns
from sitcalc.evaluate.quadrature.integration.regions import VARYING, Region, by_name
from sitcalc.terms import ONE, Term, const, substitute
from sitcalc.terms.arrays import Floats, on_arrays

# Tolerances: how far the log weight has fallen at the edges, and how often a narrow ridge fits in
# the range.
_DEPTH, _NARROW = 50.0, 300.0
# Tuning: more ridges are left to the branch and bound.
_MOST_RIDGES = 4


class Ridges(NamedTuple):
    """`edges` are 0 along the two sides of each ridge; each use of a `covered` one has them."""

    edges: list[Term]
    covered: set[tuple[Factor, Term]]


def ridges_of(tables: Mapping[Factor, Floats], region: Region) -> Ridges:
    ridges = Ridges([], set())
    for kind, table in tables.items():
        for ridge_line, scale in kind.ridge_lines if len(table) <= _MOST_RIDGES else ():
            if edges := list(_edges(ridge_line, scale, table, region)):
                ridges.edges.extend(edges)
                if len(edges) == 2 * len(table):
                    ridges.covered.add((kind, ridge_line))
    return ridges if len(ridges.edges) <= 2 * _MOST_RIDGES else Ridges([], set())


def _edges(ridge_line: Term, scale: Term, table: Floats, region: Region) -> Iterator[Term]:
    low, high = region.box()
    nearest = np.clip(0, low, high)
    low, high = np.where(np.isinf([low, high]), [nearest - 1, nearest + 1], [low, high])
    for row in table:
        gap = substitute(
            ridge_line.args[0], {name: const(float(x)) for name, x in columns(row).items()}
        )
        least, most = IntervalFunction([gap])(by_name(region.spans, low, high))[0]
        reach = (_DEPTH / -on_arrays(scale, columns(row))) ** (1 if ridge_line.op == "abs" else 0.5)
        if 0 < _NARROW * reach < np.max(most - least) < math.inf:
            above, below = quotient(gap, VARYING) or (gap, ONE)
            edges = [above - const(float(side * reach)) * below for side in (-1, 1)]
            if all(solutions(edge, draw) for edge in edges for draw in edge.names):
                yield from edges
