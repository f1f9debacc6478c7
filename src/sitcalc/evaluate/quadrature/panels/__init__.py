"""A filter for one real value at a time: exact atoms, and a density on Gauss panels.

`program`, `switches` and `planner` turn a step into a tree of `nodes` and `motions`, through which
`filter` sends its `rows`. A `density` is held on a `mesh`, and `gather` adds up its noisy `moves`:
by `blend` and `integrals` in general, and by `normal` on `sheets` in the common case.

A long run is quicker in `strides`. A `survey` follows its `routes` through the nodes, once for all
positions, and they become `transfers` and `diffusion` on the vector of one fixed `lattice`.
"""

from sitcalc.evaluate.quadrature.panels.block import Panels

__all__ = ["Panels"]
