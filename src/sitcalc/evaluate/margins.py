"""Whether floats can tell that a test on an action's numbers gets the answer that it got before.

The `risk` of a comparison is its rounding error, much enlarged, over the gap between its sides. At
most 1, it shows that exact numbers would give the same answer. So a step whose cases depend on its
numbers, as on the width of a bell curve, can still be taken with many others at once.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from sitcalc.evaluate.forms import ARITHMETIC
from sitcalc.evaluate.resolving import ORDERS
from sitcalc.terms import ZERO, Term, apply, const, postorder
from sitcalc.terms.names import without_slots
from sitcalc.terms.values import Value

# Tolerance: the sides of a comparison are off by less than this share of all their parts, even
# after a root has halved the digits of a difference.
_SHARE, _TINY = const(1e-7), const(1e-290)

_SMOOTH = ARITHMETIC | {"var", "abs", "min", "max", "sqrt", "**", "sin", "cos", "exp", "log"}

Answered = tuple[tuple[Term, Value], ...]


@lru_cache(maxsize=256)
def risk(answered: Answered) -> Term | None:
    """Of all the tests that mention an action's numbers. None if floats cannot tell."""
    asked = [(test, answer) for test, answer in answered if test.names != without_slots(test.names)]
    if any(without_slots(test.names) for test, _ in asked):
        return None
    return _of_all(_risk(test, answer == "true") for test, answer in asked)


def _risk(test: Term, holds: bool) -> Term | None:
    op, args = test.op, test.args
    if op == "not":
        return _risk(args[0], not holds)
    if op in ("and", "or"):
        parts = [_risk(arg, holds) for arg in args]
        if holds == (op == "and"):
            return _of_all(parts)
        return apply("min", *known) if (known := list(filter(None, parts))) else None
    is_apart = op in ("=", "\\=") and holds == (op == "\\=")
    nodes = postorder(args, lambda node: node.value is None)
    if not (op in ORDERS or is_apart) or not all(map(_is_smooth, nodes)):
        return None
    gap = args[1] - args[0] if ("<" in op) == holds else args[0] - args[1]
    error = _SHARE * apply("+", *(apply("abs", node) for node in nodes)) + 2 * _TINY
    return error / ((apply("abs", gap) if is_apart else apply("max", gap, ZERO)) + _TINY)


def _of_all(risks: Iterable[Term | None]) -> Term | None:
    listed = list(risks)
    return None if None in listed else apply("+", *filter(None, listed))


def _is_smooth(node: Term) -> bool:
    return node.op in _SMOOTH if node.value is None else not isinstance(node.value, str)
