"""The extremes of a ratio over the distributions that meet some linear limits, in rationals.

Evidence can make one initial value 1e-300 times as likely as another, and a prior may still put all
its weight there. A solver in floats takes such a coefficient for 0, so this one is exact.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from sitcalc.deadline import check_deadline
from sitcalc.terms.values import Rational

# Which of the limited formulas hold. Points with the same signature are alike to the limits.
Signature = tuple[bool, ...]


class Limit(NamedTuple):
    """The total probability of the points where a formula holds is `=<`, `=` or `>=` the bound."""

    relation: str
    bound: Rational


class Point(NamedTuple):
    signature: Signature
    numerator: Rational
    denominator: Rational


def best_mixture(
    gains: dict[Signature, Rational], limits: Sequence[Limit]
) -> dict[Signature, Rational] | None:
    """The distribution over signatures with the best mean gain; None if the limits allow none."""
    signatures, zero = list(gains), Rational(0)
    slack = {"=<": 1, "=": 0, ">=": -1}
    rows = [[*[1] * len(signatures), *[0] * len(limits), 1]]
    for place, (relation, bound) in enumerate(limits):
        slacks = [slack[relation] * (other == place) for other in range(len(limits))]
        rows.append([*(signature[place] for signature in signatures), *slacks, bound])
    solution = _simplex(rows, [*gains.values(), *[zero] * len(limits)])
    if solution is None:
        return None
    return {signatures[j]: share for j, share in solution.items() if j < len(signatures) and share}


def greatest_ratio(points: Sequence[Point], limits: Sequence[Limit]) -> Rational:
    """By Dinkelbach's method. Some denominator must be positive."""
    ratio = Rational(-1)
    while True:
        check_deadline()
        gains = [point.numerator - ratio * point.denominator for point in points]
        best = {points[i].signature: i for i in sorted(range(len(points)), key=gains.__getitem__)}
        mixture = best_mixture({signature: gains[i] for signature, i in best.items()}, limits) or {}
        chosen = [(points[best[signature]], share) for signature, share in mixture.items()]
        numerator = sum(point.numerator * share for point, share in chosen)
        denominator = sum(point.denominator * share for point, share in chosen)
        if numerator <= ratio * denominator:
            return ratio
        ratio = numerator / denominator


def _simplex(rows: list[list[Rational]], gains: list[Rational]) -> dict[int, Rational] | None:
    """Maximise over x >= 0, where each row is an equation with its right side last."""
    width = len(gains)
    tableau = [[Rational(-1 if row[-1] < 0 else 1) * x for x in row] for row in rows]
    basis = [width + place for place in range(len(rows))]
    # An artificial variable for each row gives a first vertex. They are driven out first.
    _climb(tableau, basis, [Rational(0)] * width + [Rational(-1)] * len(rows))
    for place, row in enumerate(tableau):
        if basis[place] >= width:
            if row[-1]:
                return None
            if (column := next((j for j in range(width) if row[j]), None)) is not None:
                _pivot(tableau, basis, place, column)
    _climb(tableau, basis, gains + [Rational(0)] * len(rows))
    return {column: row[-1] for column, row in zip(basis, tableau, strict=True) if column < width}


def _climb(tableau: list[list[Rational]], basis: list[int], gains: list[Rational]) -> None:
    """Bland's rule, the lowest index each time, cannot cycle."""
    while True:
        check_deadline()
        prices = [(gains[column], row) for column, row in zip(basis, tableau, strict=True)]
        columns = range(len(tableau[0]) - 1)
        better = (j for j in columns if gains[j] > sum(price * row[j] for price, row in prices))
        if (column := next(better, None)) is None:
            return
        room = [(r[-1] / r[column], basis[i], i) for i, r in enumerate(tableau) if r[column] > 0]
        _pivot(tableau, basis, min(room)[2], column)


def _pivot(tableau: list[list[Rational]], basis: list[int], place: int, column: int) -> None:
    pivot = [x / tableau[place][column] for x in tableau[place]]
    for row in tableau:
        row[:] = [x - row[column] * y for x, y in zip(row, pivot, strict=True)]
    tableau[place][:], basis[place] = pivot, column
