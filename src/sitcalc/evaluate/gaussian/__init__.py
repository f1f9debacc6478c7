"""The exact Kalman filter, found from the terms.

The `compiler` refines the shared cases of a step to `affine_cases`, skipping far `guards`, and each
becomes one of the `transitions`. The `mixture` takes each `component` through them: a step at a
time by the update in `normal`, or in `precise` where floats lose too much, and many at once by the
`scan`. What is known exactly is kept in `support`. The `block` reduces a question to a few
`combinations`, whose `marginal` answers it.
"""
