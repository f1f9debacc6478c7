"""A step, compiled for components that have exact values and one density.

`program` lists what a step does. `planner` turns that into a tree of `nodes` and `motions`, and
chooses with `switches` which mix of the noise and the state to keep, so that there is never more
than one real to tabulate. `components` go through the tree, and their `lineage` can be recorded.
"""
