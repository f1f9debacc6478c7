"""Bayes' filter for one real value at a time: exact atoms, and a density on Gauss panels.

The `filter` sends its components through `transitions`, or through `batches` of them. The `block`
asks it questions at the depth that they need, and `smoothing` is the backward pass.
"""

from sitcalc.evaluate.quadrature.panels.block import Panels

__all__ = ["Panels"]
