"""The extended Kalman filter and smoother, derived from the axioms, with a Gaussian for each mode.

A case of a step is differentiated to a `model`. `equations` has the update, the prediction and the
backward step, and `sites` turns other likelihoods into Gaussian ones. Where a reading is too sharp
to linearise at the mean, `peaks` finds better places. `mixture` carries the components forward and
`reduction` keeps them few. The `lattice` records their ways, and the `smoother` goes back over it.
"""
