"""One real draw, and any discrete ones: the paper's single integral over the initial value.

The worlds fall into a few `components`, in each of which every variable is one smooth term of the
real draws. A step is made of `moves`, which `plans` compiles for each shape of those terms, and
which divide a component wherever a break passes through it. Far from any break, steps are plain
`shifts` and go in `segments`. Weights are only written down on the `walk`; the `block` integrates
them when it is asked a question.
"""

from sitcalc.evaluate.quadrature.piecewise.block import Piecewise

__all__ = ["Piecewise"]
