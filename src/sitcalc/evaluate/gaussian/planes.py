"""The probability of any formula made of half-planes, in closed form.

Along each ray from the mean, the truth of the formula changes only where the ray crosses a line.
So its probability is its truth at the mean, plus or minus the mass in the shadow of each segment
where it changes. That mass is Owen's T function.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.gaussian.factors import lengths
from sitcalc.evaluate.gaussian.forms import CONSTANT, affine
from sitcalc.evaluate.resolving import ORDERS
from sitcalc.evaluate.weights import EPSILON
from sitcalc.terms import ZERO, Term, apply, const, number_of, postorder, replace, var
from sitcalc.terms.arrays import ArrayFunction, Floats, as_truths
from sitcalc.terms.names import Auxiliary
from sitcalc.terms.values import to_float


class Planes:
    """`formulas` of two variables, as functions of the side of each of a few `lines`."""

    def __init__(self, formulas: Sequence[Term], names: Sequence[str]) -> None:
        lines: dict[tuple[Term, ...], Term] = {}
        sides = {}
        for node in postorder(formulas):
            form = affine(node.args[0] - node.args[1], set(names)) if node.op in ORDERS else None
            parts = [(form or {}).get(name, ZERO) for name in (*names, CONSTANT)]
            if lead := next((part for part in parts[:2] if part is not ZERO), None):
                line = tuple(const(number_of(part / lead, {})) for part in parts)
                side = lines.setdefault(line, var(Auxiliary("side", len(lines))))
                sides[node] = apply(node.op, lead * side, ZERO)
        plain = [replace(formula, sides) for formula in formulas]
        if not lines or any(not formula.names.isdisjoint(names) for formula in plain):
            raise Unsuited("the question is not made of half-planes")
        self.lines = np.array([[to_float(number_of(part, {})) for part in line] for line in lines])
        self._function = ArrayFunction(plain)

    def probabilities(self, mean: Floats, root: Floats) -> tuple[list[float], float]:
        """That of each formula, and a bound on the absolute error of each."""
        from scipy.special import owens_t

        count, normals = len(self.lines), self.lines[:, :2] @ root
        offsets = (self.lines[:, :2] @ mean + self.lines[:, 2]) / lengths(normals)
        # Lines through the mean are moved off it, each by a different hair.
        offsets = np.where(abs(offsets) < 1e-18, np.exp(np.linspace(-43, -42, count)), offsets)
        outward = -np.sign(offsets)
        normals *= (outward / lengths(normals))[:, None]
        distances = abs(offsets)
        # Line j is crossed on line i where `gaps[i, j] + t * slopes[i, j]` is 0.
        gaps = distances[:, None] * (normals @ normals.T) - distances
        slopes = np.outer(normals[:, 0], normals[:, 1]) - np.outer(normals[:, 1], normals[:, 0])
        if np.count_nonzero(np.hypot(gaps, slopes) < 1e-4) > count:
            raise Unsuited("two lines are too close for floats")
        crossings = np.where(abs(slopes) > 1e-200, -gaps / slopes, np.inf)
        ends = np.pad(np.sort(crossings), [(0, 0), (1, 1)], constant_values=(-np.inf, np.inf))
        shadows = np.diff(owens_t(distances[:, None], ends / distances[:, None]))
        is_past = crossings.T[:, :, None] <= ends[:, :-1]
        at_start = np.where(np.isinf(crossings), np.sign(gaps), -np.sign(slopes)).T[:, :, None]
        beyond = np.where(is_past, -at_start, at_start)
        own = np.eye(count, dtype=bool)[:, :, None]
        near, far = (self._truths(np.where(own, side, beyond), outward) for side in (-1, 1))
        centre = self._truths(-np.ones((count, 1, 1)), outward)
        changes = zip(centre, near, far, strict=True)
        totals = [float(c.sum() + ((f - n) * shadows).sum()) for c, n, f in changes]
        return totals, 16 * EPSILON * shadows.size

    def _truths(self, beyond: Floats, outward: Floats) -> list[Floats]:
        """`beyond` is 1 or -1 for each line, by whether it lies between the point and the mean."""
        sides: dict[str, Floats] = {
            Auxiliary("side", line): beyond[line] * outward[line] for line in range(len(outward))
        }
        return [as_truths(truth).astype(float) for truth in self._function(sides)]
