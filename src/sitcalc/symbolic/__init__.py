"""Terms in sympy, and beliefs as formulas. Importing this package imports sympy."""

from sitcalc.symbolic.convert import to_sympy

__all__ = ["to_sympy"]
