"""The exact method for runs whose draws are all discrete, or can be lumped to be.

`block` answers questions, and `trajectories` those about every step. `methods` chooses between:

- the forward algorithm on one vector of states: `forward`, with `transitions` to find its
  `matrices`, `propagation` to take many steps at once, and `smoothing` to go back;
- variable elimination on a factor graph: `network`, made from `templates` that `narrowing` keeps
  small, and summed by `elimination`, `ordering` and `factors`.

Both take a step in the order of `schedule`, and get what an operation does from `outcomes`: exact
values in `frames`, and `weights` from `likelihood`. Supports that are too large to list are cut by
`truncation`, with `envelope` to bound what that loses, and `witnesses` to find faults beyond the
cut, or else merged by `lumping`.
"""

from sitcalc.evaluate.discrete.block import Discrete, exact_probability

__all__ = ["Discrete", "exact_probability"]
