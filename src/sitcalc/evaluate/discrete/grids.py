"""Terms over whole numbers and truth values, for all combinations of their inputs at once.

Floats are exact on integers of up to 53 bits, so this gives just what the kernel would, row by row.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from sitcalc.evaluate.discrete.weights import Array
from sitcalc.terms import Term, postorder
from sitcalc.terms.arrays import ArrayFunction, Integers, from_array, to_array
from sitcalc.terms.values import Fault, Rational, Value, is_rational, to_float, truth

_ORDERS = {"<", "=<", ">", ">="}
_ON_NUMBERS = _ORDERS | {"+", "-", "*", "//", "mod", "neg", "abs", "min", "max", "sign"}
_ON_NUMBERS |= {"in", "between", "integer", "number"}
_ON_ANYTHING = {"var", "const", "=", "\\=", "if", "not", "and", "or", "implies"}
# It leaves room for the partial sums of a long sum.
_LARGEST = 2.0**40
_LONGEST_TUPLE = 2**12


class Column:
    """Whole numbers or truth values, too many to make an object of each."""

    def __init__(self, array: Array) -> None:
        self.array = array

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, place: int) -> Value:
        return from_array(self.array[place])

    def __iter__(self) -> Iterator[Value]:
        if self.array.dtype == bool:
            return map(truth, self.array.tolist())
        return map(Rational, self.array.astype(np.int64).tolist())

    def count(self, value: Value) -> int:
        return int(np.count_nonzero(self.array == to_array(value)))


Values: TypeAlias = tuple[Value, ...] | Column


def as_values(array: Array) -> Values:
    return Column(array) if len(array) > _LONGEST_TUPLE else tuple(Column(array))


def chosen(values: Values, is_wanted: Array) -> Values:
    if isinstance(values, Column):
        return as_values(values.array[is_wanted])
    return tuple(compress(values, is_wanted.tolist()))


def distinct(numbers: Integers) -> tuple[Integers, Integers]:
    """Like `np.unique` with the inverse, which is slow on very few numbers and sorts many."""
    if len(numbers) < 32:
        different = np.array(sorted(set(numbers.tolist())), np.intp)
        return different, different.searchsorted(numbers)
    low = numbers.min()
    if numbers.max() - low > 16 * len(numbers) + 4096:
        return np.unique(numbers, return_inverse=True)
    is_there = np.bincount(numbers - low) > 0
    return is_there.nonzero()[0] + low, (is_there.cumsum() - 1)[numbers - low]


def on_grid(
    term: Term, inputs: Mapping[str, tuple[int | None, Values]], shape: Sequence[int]
) -> Array | None:
    """Each input varies along its axis, if it has one. None if floats might not be exact."""
    nodes = postorder([term])
    if not all(node.op in _ON_NUMBERS or node.op in _ON_ANYTHING for node in nodes):
        return None
    # A fraction is in order with whole numbers just as its float is, unless that is whole.
    operands = {arg for node in nodes if node.op not in _ORDERS for arg in node.args} | {term}
    constants = [
        (node.label,)
        for node in nodes
        if node.op == "const" and (node in operands or not _is_fraction(node.label))
    ]
    if not all(map(_are_exact, constants + [values for _, values in inputs.values()])):
        return None
    arrays = {
        name: _as_array(values).reshape([-1 if a == axis else 1 for a in range(len(shape))])
        for name, (axis, values) in inputs.items()
    }
    try:
        results = dict(zip(nodes, map(np.asarray, ArrayFunction(nodes)(arrays)), strict=True))
    except Fault:
        return None
    is_exact = all(_is_exact(node, results) for node in nodes)
    return np.broadcast_to(results[term], shape) if is_exact else None


def _as_array(values: Values) -> Array:
    return values.array if isinstance(values, Column) else np.array(list(map(to_array, values)))


def _is_fraction(value: Value) -> bool:
    return is_rational(value) and to_float(value) % 1 > 0


def _are_exact(values: Sequence[Any] | Column) -> bool:
    if isinstance(values, Column):
        return True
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
