"""Many steps of the panel filter at once, as linear maps on one vector of masses.

    m' = K (L m)

L is the likelihood at the nodes of a `grid`, and K the convolution with a move's noise: `normal`
for normal noise, and `exponential` for uniform, exponential and Laplace noise. `routes` follows a
step through its nodes for all positions at once, `layout` chooses the grid, `transfers` builds L
and K, and `segments` applies them. Errors are a second vector that goes through the same maps.
"""
