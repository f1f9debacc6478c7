"""Terms as straight-line Python, which computes each subterm once, on floats or on arrays.

On a few numbers such code is many times as fast as numpy, and on arrays it spares the walk over
the terms. Floats cannot decide a tie, so the terms should be smooth. On floats, a term without a
value raises one of `NO_VALUE`; on arrays it gives NaN or an infinity.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from sitcalc.evaluate.forms import TWO
from sitcalc.terms import Term, const, names_in, number_of, postorder
from sitcalc.terms.operators import OPERATORS
from sitcalc.terms.values import to_float

NO_VALUE = (ArithmeticError, ValueError)

# Limit: Python's parser refuses deeply nested brackets.
_DEEPEST = 12

_INFIX = frozenset(["+", "-", "*", "/"])
_ON_FLOATS: dict[str, Callable[..., Any]] = {
    "**": math.pow,
    "abs": abs,
    "max": max,
    "min": min,
    **{op: getattr(math, op) for op in ("sqrt", "exp", "log", "sin", "cos", "tan", "atan2")},
    "floor": math.floor,
}
_MINUS_ONE = const(-1)


def compiled(
    inputs: Sequence[Sequence[Term | None]],
    outputs: Sequence[Sequence[Term]],
    *,
    limit: Term | None = None,
    on_arrays: bool = False,
) -> Callable[..., Any]:
    """A function from one sequence for each of `inputs`, to one tuple for each of `outputs`.

    An input that is None is passed over, and so is the end of a longer sequence, except in the
    first. A single tuple is returned by itself. Unless `limit` comes to at most 1, the function
    gives None.

    >>> x, y = var("x"), var("y")
    >>> compiled([[x, None, y]], [[x * y, x - y]])([3.0, 0.0, 2.0])
    (6.0, 1.0)
    """
    roots = [*chain(*outputs), *([] if limit is None else [limit])]
    source = _Source(roots, on_arrays)
    for place, group in enumerate(inputs):
        (source.pick if place else source.unpack)(f"given{place}", group)
    source.compute()
    if limit is not None:
        source.lines.append(f"if not {source.text[limit]} <= 1.0: return None")
    tuples = ("(" + "".join(f"{source.text[term]}, " for term in group) + ")" for group in outputs)
    source.lines.append(f"return {', '.join(tuples)}")
    parameters = ", ".join(f"given{place}" for place in range(len(inputs)))
    exec(f"def function({parameters}):\n " + "\n ".join(source.lines), source.namespace)
    return source.namespace["function"]


class _Source:
    """Only numbers and names made here reach the text, and nothing that a user wrote."""

    def __init__(self, roots: list[Term], on_arrays: bool) -> None:
        self.lines: list[str] = []
        self.text: dict[Term, str] = {}
        self.namespace: dict[str, Any] = {"inf": math.inf}
        self._roots, self._on_arrays = roots, on_arrays

    def unpack(self, sequence: str, terms: Sequence[Term | None]) -> None:
        targets = [
            "_" if term is None else self.text.setdefault(term, f"v{len(self.text)}")
            for term in terms
        ]
        if set(targets) - {"_"}:
            self.lines.append(f"{', '.join(targets)}, = {sequence}")

    def pick(self, sequence: str, terms: Sequence[Term | None]) -> None:
        used = names_in(self._roots)
        for place, term in enumerate(terms):
            if term is not None and term.names <= used:
                self.text[term] = f"v{len(self.text)}"
                self.lines.append(f"{self.text[term]} = {sequence}[{place}]")

    def compute(self) -> None:
        nodes = postorder(self._roots, lambda node: node.value is None and node not in self.text)
        nodes = [node for node in nodes if node not in self.text]
        uses = Counter(chain(self._roots, *(node.args for node in nodes if node.value is None)))
        uses.update(node.args[0] for node in nodes if is_square(node))
        depth: dict[Term, int] = {}
        for node in nodes:
            if node.value is not None:
                self.text[node] = f"({to_float(number_of(node, {}))!r})"
                continue
            expression = self._expression(node)
            depth[node] = 1 + max(depth.get(arg, 0) for arg in node.args)
            if uses[node] == 1 and depth[node] < _DEEPEST:
                self.text[node] = expression
            else:
                self.text[node], depth[node] = f"v{len(self.text)}", 0
                self.lines.append(f"{self.text[node]} = {expression}")

    def _expression(self, node: Term) -> str:
        op, args = node.op, [self.text[arg] for arg in node.args]
        if op == "*" and len(args) == 2 and _MINUS_ONE in node.args:
            return f"(-{args[node.args[0] is _MINUS_ONE]})"
        if op in _INFIX:
            return "(" + f" {op} ".join(args) + ")"
        if op == "neg":
            return f"(-{args[0]})"
        if is_square(node):
            return f"({args[0]} * {args[0]})"
        name = f"f{list(OPERATORS).index(op)}"
        self.namespace[name] = (not self._on_arrays and _ON_FLOATS.get(op)) or OPERATORS[op].numpy
        return f"{name}({', '.join(args)})"


def is_square(term: Term) -> bool:
    return term.op == "**" and term.args[1] is TWO
