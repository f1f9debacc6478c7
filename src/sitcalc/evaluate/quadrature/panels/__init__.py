"""Bayes' filter for one real value at a time: exact atoms, and a density on Gauss panels.

The `compiler` turns each path of a step into `stages`, and `components` find their paths by their
`answers`. The `filter` takes one `step` at a time, or `batches` of them. The `block` asks it
questions at the depth that they need, and `smoothing` is the backward pass.
"""

from sitcalc.evaluate.quadrature.panels.block import Panels

__all__ = ["Panels"]
