"""The density of a smooth function of one draw, by the change of variables.

q(y) = sum over the x with f(x) = y of  p(x) / |f'(x)|
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sitcalc.evaluate.calculus import derivative
from sitcalc.evaluate.quadrature.integration.adaptive import log_sums
from sitcalc.evaluate.quadrature.integration.regions import Region
from sitcalc.evaluate.roots import Zeros
from sitcalc.evaluate.weights import NOTHING
from sitcalc.terms import Term, var
from sitcalc.terms.arrays import Floats, on_arrays
from sitcalc.terms.names import Auxiliary

_POINT = Auxiliary("point")


def log_marginal(
    log_density: Callable[[Floats], Floats], term: Term, region: Region, points: Floats
) -> Floats:
    """The log of the density of `term` at `points`."""
    ((draw, span),) = region.spans.items()
    low, high = (np.full(len(points), end.item()) for end in region.box())
    rows, roots = Zeros(term - var(_POINT), draw)(low, high, {_POINT: points})
    is_kept = ((roots > low[rows]) | span.has_low) & ((roots < high[rows]) | span.has_high)
    rows, roots = rows[is_kept], roots[is_kept]
    if not len(rows):
        return np.full(len(points), NOTHING)
    slopes = on_arrays(derivative(term, draw), {draw: roots})
    return log_sums(rows, log_density(roots) - np.log(abs(slopes)), len(points))
