"""The block for runs whose draws are all discrete: exact sums over tables of values.

`chain` carries one table in time order, and `network` many small ones, by variable elimination.
Both do an operation through its kernel, in any arithmetic of `weights`. A chain finds its
rows in a `space`, and takes a vector through their links by `products`. `tails` cuts supports that
are too large to list, and bounds what that loses. `rounding` bounds what floats lose.
"""

from sitcalc.evaluate.discrete.block import Discrete, exact_probability

__all__ = ["Discrete", "exact_probability"]
