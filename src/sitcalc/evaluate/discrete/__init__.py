"""The exact method for runs whose draws are all discrete.

`block` answers questions, and `trajectories` those about every step. `methods` chooses between:

- the forward algorithm on one vector of states: `forward`, `transitions`, `matrices`, `smoothing`;
- variable elimination on a factor graph: `network`, `tables`, `narrowing`, `elimination`,
  `ordering`, `factors`.

Both take a step in the order of `schedule`, and get what an operation does from `outcomes`: exact
values in `columns`, and `weights` from `likelihood`. Supports that are too large to list are cut by
`truncation`, with `envelope` to bound what that loses, and `witnesses` to find faults
beyond the cut, or else merged by `lumping`.
"""

from sitcalc.evaluate.discrete.block import Discrete, exact_probability

__all__ = ["Discrete", "exact_probability"]
