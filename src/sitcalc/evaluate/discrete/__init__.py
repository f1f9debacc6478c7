"""The exact method for runs whose draws are all discrete.

`block` chooses between the forward algorithm on one vector of states (`forward`, `transitions`,
`matrices`, `smoothing`) and variable elimination on a factor graph (`network`, `tables`,
`narrowing`, `elimination`, `factors`). Both take a step in the order of `schedule`, and get what an
operation does from `outcomes`: exact values in `columns`, and `weights` from `likelihood`.
`truncation` cuts supports that are too large to list, and `envelope` bounds what that loses.
"""

from sitcalc.evaluate.discrete.block import Discrete, exact_probability

__all__ = ["Discrete", "exact_probability"]
