"""Where the sweep looks for this block."""

from sitcalc.evaluate.quadrature.piecewise import Piecewise

__all__ = ["Piecewise"]
