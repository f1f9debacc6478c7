"""The extended Kalman filter and smoother, derived from the axioms, with a Gaussian for each mode.

| module | job |
|---|---|
| `equations` | the update, the prediction and the backward step, on `states` |
| `linearization`, `noises`, `sites` | a case's Jacobians; other laws and likelihoods made normal |
| `model` | those equations for one case, also as straight-line code |
| `peaks` | better places to linearise a sharp reading |
| `mixture`, `reduction` | the forward pass, and what keeps its components few |
| `steady`, `recurrence` | many steps at once |
| `lattice`, `smoother` | the record of the forward pass, and the way back over it |
| `along`, `marginal` | trajectories |
| `block`, `bounds`, `sums` | `method="linearized"`, the actions that it refuses; Gaussian sums |
"""
