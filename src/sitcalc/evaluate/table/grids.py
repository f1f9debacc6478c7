"""Terms over whole numbers and truth values, for all combinations of their inputs at once.

Floats are exact on integers of up to 53 bits, so this gives just what the kernel would, row by row.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sitcalc.evaluate.arrays import ArrayFunction, to_array
from sitcalc.evaluate.table.weights import Array
from sitcalc.terms import Term, postorder
from sitcalc.values import Fault, Value, is_rational

_ON_NUMBERS = {"+", "-", "*", "//", "mod", "neg", "abs", "min", "max", "<", "=<", ">", ">="}
_ON_ANYTHING = {"var", "const", "=", "\\=", "if", "not", "and", "or", "implies"}
# It leaves room for the partial sums of a long sum.
_LARGEST = 2.0**40


def on_grid(
    term: Term, inputs: Mapping[str, tuple[int | None, Sequence[Value]]], shape: Sequence[int]
) -> Array | None:
    """Each input varies along its axis, if it has one. None if floats might not be exact."""
    nodes = postorder([term])
    if not all(node.op in _ON_NUMBERS or node.op in _ON_ANYTHING for node in nodes):
        return None
    constants = [[node.label] for node in nodes if node.op == "const"]
    if not all(map(_are_exact, constants + [values for _, values in inputs.values()])):
        return None
    arrays = {
        name: np.reshape(
            list(map(to_array, values)), [-1 if a == axis else 1 for a in range(len(shape))]
        )
        for name, (axis, values) in inputs.items()
    }
    try:
        results = dict(zip(nodes, map(np.asarray, ArrayFunction(nodes)(arrays)), strict=True))
    except Fault:
        return None
    is_exact = all(_is_exact(node, results) for node in nodes)
    return np.broadcast_to(results[term], shape) if is_exact else None


def _are_exact(values: Sequence[Any]) -> bool:
    return all(value in ("true", "false") for value in values) or all(
        is_rational(value) and value.denominator == 1 for value in values
    )


def _is_exact(term: Term, results: Mapping[Term, Array]) -> bool:
    """numpy would take a truth value for a number."""
    if term.op in _ON_NUMBERS and any(results[arg].dtype != float for arg in term.args):
        return False
    result = results[term]
    return result.dtype == bool or (
        result.dtype == float and bool((np.abs(result) < _LARGEST).all())
    )
