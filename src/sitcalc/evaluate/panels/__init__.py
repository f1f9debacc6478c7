"""A filter for one real value at a time: exact atoms, and a density on Gauss panels.

`program`, `switches` and `planner` turn a step into a tree of `nodes` and `motions`, through which
`filter` sends its `rows`. A `density` is held on a `mesh`, and `gather` adds up its noisy `moves`:
by `blend` and `integrals` in general, and by `normal` on `sheets` in the common case.
"""

from sitcalc.evaluate.panels.block import Panels

__all__ = ["Panels"]
