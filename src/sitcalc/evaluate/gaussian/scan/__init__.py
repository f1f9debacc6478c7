"""The one way to take many steps at once: an associative scan of the Kalman filter.

A `segment` of the run in which a component does not split is a chain of `elements`, which are
joined in pairs, after `gathering` has made irregular readings regular. Where the Gaussian is needed
at every step, `stacks` fill in the midpoints. `batches` finds the segments, and checks the guards
along them, and `traces` answers a question at each of their steps.
"""
