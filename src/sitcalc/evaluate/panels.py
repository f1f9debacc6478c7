"""Where the sweep looks for this block."""

from sitcalc.evaluate.quadrature.panels import Panels

__all__ = ["Panels"]
