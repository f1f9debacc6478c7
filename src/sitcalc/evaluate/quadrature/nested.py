"""Two or three real draws, by one quadrature within another."""

from sitcalc.evaluate.quadrature.piecewise import Piecewise
from sitcalc.evaluate.quadrature.piecewise.mixture import Limits


class Nested(Piecewise):
    """The same sets of worlds, whose regions may now have curved sides: see `integration.nesting`.

    Little but sampling is left after this block, so it bears with longer sums of discrete cases.
    """

    LIMITS = Limits(draws=3, sums=30_000, aim=1e-10)
