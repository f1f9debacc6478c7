"""Integrals of a weight over a region of up to three real draws, in logarithms.

`weights` records a weight and `regions` its range. `measure` takes the integral: by `quadratics`
and `powers` where the weight has a closed form, by `curves` where it has many smooth factors, and
else by `adaptive` and `nesting`, over the boxes that `bounding` leaves, with the cuts of `levels`
and `ridges`.
"""
