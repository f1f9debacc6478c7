"""One real draw, and any discrete ones: the paper's single integral over the initial value.

The worlds fall into a few `components`, in each of which every variable is one smooth term of the
real draws. The `compiler` turns a step into a tree for each shape of those terms, and a component
`answers` its questions, dividing wherever a break passes through it. Far from any break, steps are
plain shifts and go in `batches`. The `mixture` only writes its weights down, and integrates them
over the `pieces` of a question.
"""

from sitcalc.evaluate.quadrature.piecewise.block import Piecewise

__all__ = ["Piecewise"]
