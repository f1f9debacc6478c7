"""A filter for one real value at a time: exact atoms, and a density on Gauss panels.

`program` and `planner` turn a step into a tree of `nodes`, which `filter` sends rows through.
The numerics are in `mesh`, `density`, `blend` and `gather`.
"""

from sitcalc.evaluate.panels.block import Panels

__all__ = ["Panels"]
