"""Terms as straight-line Python, which computes each subterm once, on floats or on arrays.

On a few numbers such code is many times as fast as numpy, and on arrays it spares the walk over
the terms. Floats cannot decide a tie, so the terms should be smooth. On floats, a term without a
value raises one of `NO_VALUE`; on arrays it gives NaN or an infinity.
"""

from __future__ import annotations

import math
import struct
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from sitcalc.evaluate.forms import TWO
from sitcalc.terms import ZERO, Term, const, number_of, postorder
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
}
_MINUS_ONE = const(-1)


def compiled(
    inputs: Sequence[Sequence[Term | None]],
    outputs: Sequence[Sequence[Term]],
    *,
    limit: Term = ZERO,
    on_arrays: bool = False,
) -> Callable[..., Any]:
    """A function from one sequence for each of `inputs`, to one tuple for each of `outputs`.

    An input that is None is passed over. A single tuple is returned by itself. Unless `limit` comes
    to at most 1, the function gives None.

    >>> x, y = var("x"), var("y")
    >>> compiled([[x, None, y]], [[x * y, x - y]])([3.0, 0.0, 2.0])
    (6.0, 1.0)
    """
    source = _Source([*chain(*outputs), limit], on_arrays)
    for place, group in enumerate(inputs):
        source.unpack(f"given{place}", group)
    source.compute()
    if limit is not ZERO:
        source.lines.append(f"if not {source.text[limit]} <= 1.0: return None")
    source.lines.append(f"return {', '.join(map(source.listed, outputs))}")
    parameters = ", ".join(f"given{place}" for place in range(len(inputs)))
    exec(f"def function({parameters}):\n " + "\n ".join(source.lines), source.namespace)
    return source.namespace["function"]


def looped(
    state: Sequence[Term], bodies: Sequence[tuple[Sequence[Term], Sequence[Term]]]
) -> Callable[..., None]:
    """A loop, each of whose `bodies` has some further inputs and the terms of the next state.

    The function takes bytes that it extends by the floats of each state, the number of the body
    for each turn, the first state, and for each body an iterator over its inputs.

    >>> x, y, states = var("x"), var("y"), bytearray()
    >>> looped([x], [([], [x * x]), ([y], [x + y])])(states, [1, 0], [2.0], None, iter([[1.0]]))
    >>> memoryview(states).cast("d").tolist()
    [3.0, 9.0]
    """
    lines, namespace = [], dict[str, Any](pack=struct.Struct(f"{len(state)}d").pack)
    for code, (inputs, outputs) in enumerate(bodies):
        source = _Source(list(outputs), on_arrays=False)
        source.unpack("state", state)
        start, names = source.lines.pop(), [source.text[term] for term in state]
        source.unpack(f"next(feed{code})", inputs)
        source.compute()
        new = {
            n: source.text[t] for n, t in zip(names, outputs, strict=True) if n != source.text[t]
        }
        # All are computed before any is replaced, and without the cost of a tuple.
        source.lines += [f"new_{name} = {text}" for name, text in new.items()]
        source.lines += [f"{name} = new_{name}" for name in new]
        lines.append(f"{'elif' if code else 'if'} code == {code}:")
        lines += [f" {line}" for line in source.lines or ["pass"]]
        namespace |= source.namespace
    feeds = "".join(f", feed{code}" for code in range(len(bodies)))
    head = f"def function(states, codes, state{feeds}):\n {start}\n for code in codes:"
    exec("\n  ".join([head, *lines, f"states += pack({', '.join(names)})"]), namespace)
    return namespace["function"]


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

    def listed(self, terms: Sequence[Term]) -> str:
        return "(" + "".join(f"{self.text[term]}, " for term in terms) + ")"

    def compute(self) -> None:
        nodes = postorder(self._roots, lambda node: node.value is None and node not in self.text)
        nodes = [node for node in nodes if node not in self.text]
        uses = Counter(chain(self._roots, *(node.args for node in nodes if node.value is None)))
        uses.update(node.args[0] for node in nodes if _is_square(node))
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
        if op == "floor" and not self._on_arrays:
            return f"({args[0]} // 1.0)"
        if _is_square(node):
            return f"({args[0]} * {args[0]})"
        name = f"f{list(OPERATORS).index(op)}"
        self.namespace[name] = (not self._on_arrays and _ON_FLOATS.get(op)) or OPERATORS[op].numpy
        return f"{name}({', '.join(args)})"


def _is_square(term: Term) -> bool:
    return term.op == "**" and term.args[1] is TWO
