"""One real that never changes, given which a run is discrete, or linear and Gaussian.

    p(t | history) ∝ p(t) L(t)        Bel(φ) = ∫ p(t | history) Bel(φ | t) dt

Such a parameter is the size of a noise, a coefficient, or how often a sensor is right. At each node
of a mesh on t, an exact block gives L(t) and Bel(φ | t), as in INLA (Rue, Martino and Chopin,
2009). The error is that of the rule, and of those blocks.

Nothing is known between the nodes. So t must enter smoothly, L must have no peak where the mesh is
coarse, and what a question compares must not move by more than its deviation from node to node.
"""

from sitcalc.evaluate.quadrature.parameter.block import Parameter

__all__ = ["Parameter"]
