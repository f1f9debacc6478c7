"""Beliefs about real values, by numerical integration with a bound on its error.

There are two ways to hold a belief. `piecewise` keeps each value as a term of one real draw, and
`nested` of up to three; they record the likelihood, and `integration` integrates it when a
question is asked. `panels` is Bayes' filter for one real value under any number of noisy moves: its
`densities` go through `transitions`, or through `batches` of those. Both ways read a step as
`paths`, are mixtures in the sense of `evaluate.mixture`, and integrate by one `rule`. On those
panels, `parameter` integrates out one fixed real beside a Gaussian or a discrete block.

A constant is marked as a limit, past which a method refuses; a tolerance, on which the error bound
rests; or a tuning, which only affects speed.
"""
