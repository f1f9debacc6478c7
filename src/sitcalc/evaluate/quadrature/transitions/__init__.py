"""One step of the panel filter, for components that have exact values and at most one density.

The `compiler` turns each path of a step into `stages`. The `components` find their paths by their
`answers`, and `step` takes them along those.
"""
