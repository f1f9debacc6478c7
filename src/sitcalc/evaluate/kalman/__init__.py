"""The extended Kalman filter and smoother, derived from the axioms, with a Gaussian for each mode.

A case of a step is differentiated to a `model`, whose `noises` are made normal. `equations` has the
update, the prediction and the backward step, and `sites` makes other likelihoods Gaussian.
Where a reading is too sharp to linearise at the mean, `peaks` finds better places. `mixture`
carries the `states` forward, many steps at once in a `recurrence`, and `reduction` keeps them few.
The `lattice` records their ways, the `smoother` goes back over it, and `along` takes each
`marginal`.
"""
