"""Terms as functions on arrays of floats, for many worlds at once.

Floats cannot decide a tie. Put exact values in first, with `terms.substitute`, and use this for
what varies continuously. A term with no value gives NaN or an infinity, without a warning.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sitcalc.terms import CONNECTIVES, Term, postorder
from sitcalc.terms.operators import OPERATORS
from sitcalc.terms.values import Fault, Value, exact, to_float, truth

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]


class ArrayFunction:
    """Maps the variables' arrays to those of the terms, by numpy's broadcasting.

    Numbers are floats and truth values are bools. A term without variables gives a scalar.
    """

    def __init__(self, terms: Sequence[Term]) -> None:
        nodes = postorder(terms, lambda node: node.value is None)
        place = {node: index for index, node in enumerate(nodes)}
        self._start = [None if node.value is None else to_array(node.value) for node in nodes]
        self._inputs = [(place[node], node.label) for node in nodes if node.op == "var"]
        self._outputs = [place[term] for term in terms]
        self._program = [
            (place[node], _function(node), [place[arg] for arg in node.args])
            for node in nodes
            if node.value is None and node.op != "var"
        ]

    def __call__(self, variables: Mapping[str, Any]) -> list[Any]:
        values = self._start.copy()
        for index, name in self._inputs:
            values[index] = variables[name]
        try:
            with np.errstate(all="ignore"):
                for index, function, args in self._program:
                    values[index] = function(*[values[arg] for arg in args])
        except TypeError:
            raise Fault("a symbol is used as a number") from None
        return [values[index] for index in self._outputs]


def on_arrays(term: Term, variables: Mapping[str, Any]) -> Any:
    return ArrayFunction([term])(variables)[0]


def to_array(value: Value) -> Any:
    """The scalar that stands for an exact value among arrays."""
    if not isinstance(value, str):
        return np.float64(to_float(value))
    return np.bool_(value == "true") if value in ("true", "false") else value


def from_array(item: Any) -> Value:
    if isinstance(item, bool | np.bool_):
        return truth(item)
    return str(item) if isinstance(item, str) else exact(item)


def as_truths(array: Any) -> Any:
    """Numpy would take any number or symbol for true."""
    array = np.asarray(array)
    if array.dtype == bool:
        return array
    is_true = array.astype(object) == "true"
    if not np.all(is_true | (array.astype(object) == "false")):
        raise Fault("a value that is neither true nor false is used as a formula")
    return is_true


def _function(term: Term) -> Callable[..., Any]:
    if term.op == "call":
        return lambda *args: _called(term.label, args)
    if term.op == "fault":
        return lambda *_: math.nan
    if term.op not in OPERATORS:
        raise Fault(f"`{term}` is used as a value, but has none")
    function = OPERATORS[term.op].numpy
    if term.op in CONNECTIVES:
        return lambda *args: function(*map(as_truths, args))
    if term.op == "if":
        return lambda condition, *rest: function(as_truths(condition), *rest)
    return function


def _called(function: Callable[..., Value], args: Sequence[Any]) -> Any:
    def each(*items: Any) -> Any:
        return to_array(function(*map(from_array, items)))

    results = np.vectorize(each, otypes=[object])(*args)
    kinds = set(map(type, results.flat))
    return results.astype(kinds.pop()) if kinds in ({np.bool_}, {np.float64}) else results
