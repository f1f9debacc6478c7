"""Where the sweep looks for this block."""

from sitcalc.evaluate.quadrature.nested import Nested

__all__ = ["Nested"]
