"""Many steps of the panel filter at once, as linear maps on one vector of masses.

    m' = K (L m)

L is the likelihood at the nodes of a `grid`, and K the convolution with a move's noise: `normal`
for normal noise, and `exponential` for uniform, exponential and Laplace noise. `routes` follows the
paths of a step for all positions at once, `layout` chooses the grid and its `kinks`, `transfers`
builds L and K, and `segments` applies them. Errors are a second vector under the same maps.
"""
