"""The Kalman filter, found from the terms.

`plans` reads a step as affine `moves`, one for each discrete outcome. `rows` applies them to a
`mixture` of Gaussians: singly through `normal`, and in `stretches` through `gathering`, `batches`
and `stacks`. What is known exactly is kept in `support`. `passages` and `rivals` bound the weight
beyond far guards. A question is reduced to a few `combinations`, whose `marginal` answers it, or
`traces` at every step.
"""

from sitcalc.evaluate.gaussian.mixture import Gaussian

__all__ = ["Gaussian"]
