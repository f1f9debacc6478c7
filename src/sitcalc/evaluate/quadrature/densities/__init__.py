"""The density of one real value on Gauss panels, and what can be done to it.

A `density` is held on a `mesh`, from one of the `origins`. It is cut, weighed (`peaks`), and mapped
exactly (`pushforward`). `sums` adds up noisy `moves`: `prediction` lays out the panels of each, and
`integrals` is the convolution with a `noise` at their nodes.
"""
