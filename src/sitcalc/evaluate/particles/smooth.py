"""The smooth top of a term as straight-line code on arrays, and the parts that go into it."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from sitcalc.evaluate.straight_line import compiled
from sitcalc.terms import Term, apply, postorder
from sitcalc.terms.arrays import Floats

# What each operator costs on one float, in the units of `budget`.
SMOOTH = {
    **dict.fromkeys(["+", "-", "*", "/", "neg", "abs", "**"], 1),
    **dict.fromkeys(["sqrt", "exp", "log"], 2),
    **dict.fromkeys(["sin", "cos", "tan", "atan2", "mod", "logaddexp"], 8),
}


def waves(angle: Term, values: Floats) -> dict[Term, Floats]:
    """They mostly come as a pair, and one tangent takes a quarter of the time of both."""
    tangent = np.tan(values * 0.5)
    scale = 2 / (1 + tangent * tangent)
    return {apply("sin", angle): tangent * scale, apply("cos", angle): scale - 1}


class Smooth:
    """`code` takes the values of `parts`. Of those, `waves` are sines and cosines of a real."""

    def __init__(self, term: Term, reals: frozenset[str], is_value: bool) -> None:
        def is_wave(node: Term) -> bool:
            return node.op in ("sin", "cos") and node.args[0].label in reals

        def is_inside(node: Term) -> bool:
            """A value may land on the stair of a `mod`, which matters to no weight."""
            is_smooth = node.op in SMOOTH and not (is_value and node.op == "mod")
            return is_smooth and not is_wave(node) and not reals.isdisjoint(node.names)

        nodes = postorder([term], is_inside)
        self.parts = [node for node in nodes if node.value is None and not is_inside(node)]
        self.waves = frozenset(filter(is_wave, self.parts))
        self.cost = sum(SMOOTH[node.op] for node in nodes if is_inside(node))
        self.code = compiled([self.parts], [[term]], on_arrays=True)

    @staticmethod
    @lru_cache(maxsize=1024)
    def of(term: Term, reals: frozenset[str], is_value: bool) -> Smooth:
        return Smooth(term, reals, is_value)
