"""Integrals of a weight over a region of up to three real draws, in logarithms.

`weights` records a weight and `regions` its range. `measure` takes the integral: by `bells` where
the weight has a closed form, and else by `quadrature`, over the boxes that `survey` leaves, with
the cuts that `nesting` finds.
"""
