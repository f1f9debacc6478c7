"""Terms as straight-line Python, which computes each subterm once, on floats or on arrays.

On a few numbers such code is many times as fast as numpy, and on arrays it spares the walk over
the terms. Floats cannot decide a tie, so the terms should be smooth. On floats, a term without a
value raises one of `NO_VALUE`; on arrays it gives NaN or an infinity.
"""

from __future__ import annotations

import math
import re
import struct
from collections import Counter
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

from sitcalc.evaluate.forms import TWO
from sitcalc.terms import ONE, ZERO, Term, const, number_of, postorder, rebuild
from sitcalc.terms.operators import OPERATORS
from sitcalc.terms.values import to_float

NO_VALUE = (ArithmeticError, ValueError)

# Limit: Python's parser refuses deeply nested brackets.
_DEEPEST = 12
# Limit: a constant factor is moved only within this range, so that no product of them overflows.
_LEAST, _MOST = 1e-30, 1e30

_INFIX = frozenset(["+", "-", "*", "/"])
_ON_FLOATS: dict[str, Callable[..., Any]] = {
    "**": math.pow,
    "abs": abs,
    "max": max,
    "min": min,
    **{op: getattr(math, op) for op in ("sqrt", "exp", "log", "sin", "cos", "tan", "atan2")},
}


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
    lines = _freeing(source.lines) if on_arrays else source.lines
    parameters = ", ".join(f"given{place}" for place in range(len(inputs)))
    exec(f"def function({parameters}):\n " + "\n ".join(lines), source.namespace)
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
        new = ((name, source.text[term]) for name, term in zip(names, outputs, strict=True))
        source.lines += _all_at_once({name: text for name, text in new if name != text})
        lines.append(f"{'elif' if code else 'if'} code == {code}:")
        lines += [f" {line}" for line in source.lines or ["pass"]]
        namespace |= source.namespace
    feeds = "".join(f", feed{code}" for code in range(len(bodies)))
    head = f"def function(states, codes, state{feeds}):\n {start}\n for code in codes:"
    exec("\n  ".join([head, *lines, f"states += pack({', '.join(names)})"]), namespace)
    return namespace["function"]


def economical(terms: Sequence[Term]) -> list[Term]:
    """The same values, but for rounding, in fewer operations: signs and factors are gathered.

    >>> x, y = var("x"), var("y")
    >>> economical([(-2 * x) * (y / 2) + y]) == [y - x * y]
    True
    """
    nodes = postorder(terms, lambda node: node.value is None)
    uses = Counter(chain(terms, *(node.args for node in nodes)))
    found: dict[Term, _Scaled] = {}
    for node in nodes:
        own = _scaled(node, [found[arg] for arg in node.args if node.value is None])
        # A shared factor would be multiplied in at each use. A power of 2 mostly cancels there.
        is_shared = uses[node] > 1 and abs(math.frexp(own.factor)[0]) != 0.5
        is_kept = own.rest is ONE or (not is_shared and _LEAST < abs(own.factor) < _MOST)
        found[node] = own if is_kept else own.signed
    return [found[term].whole for term in terms]


class _Scaled(NamedTuple):
    factor: float
    rest: Term

    @property
    def whole(self) -> Term:
        return -self.rest if self.factor == -1 else const(self.factor) * self.rest

    @property
    def signed(self) -> _Scaled:
        """With only the sign left in the factor."""
        return _Scaled(math.copysign(1.0, self.factor), const(abs(self.factor)) * self.rest)

    @property
    def negated(self) -> _Scaled:
        return _Scaled(-self.factor, self.rest)

    def plus(self, other: _Scaled) -> _Scaled:
        if abs(self.factor) != abs(other.factor):
            return self.signed.plus(other.signed)
        if self.factor == other.factor:
            return _Scaled(self.factor, self.rest + other.rest)
        added, taken = (self, other) if self.factor > 0 else (other, self)
        return _Scaled(added.factor, added.rest - taken.rest)


def _scaled(node: Term, args: list[_Scaled]) -> _Scaled:
    if node.value is not None:
        number = to_float(number_of(node, {}))
        return _Scaled(number, ONE) if _LEAST < abs(number) < _MOST else _Scaled(1.0, node)
    match node.op, args:
        case ("neg", [last]) | ("-", [_, last]) if node.op == "neg" or node.args[0] is ZERO:
            return last.negated
        case "+", _:
            return reduce(_Scaled.plus, args)
        case "-", [first, last]:
            return first.plus(last.negated)
        case "*", _:
            factors, rests = zip(*args, strict=True)
            return _Scaled(math.prod(factors), rebuild(node, rests))
        case "/", [first, last]:
            return _Scaled(first.factor / last.factor, first.rest / last.rest)
    return _Scaled(1.0, rebuild(node, [arg.whole for arg in args]))


def _all_at_once(texts: dict[str, str]) -> list[str]:
    """Assignments that see only the old values, without the cost of a tuple."""
    last = _last_uses(list(texts.values()))
    waiting = [name for place, name in enumerate(texts) if last.get(name, 0) > place]
    lines = [f"{'new_' * (name in waiting)}{name} = {text}" for name, text in texts.items()]
    return lines + [f"{name} = new_{name}" for name in waiting]


def _freeing(lines: list[str]) -> list[str]:
    """Each array is deleted after its last use, so that the next takes its place in the cache."""
    freed = lines.copy()
    for name, place in _last_uses(lines).items():
        freed[place] += f"; del {name}"
    return freed


def _last_uses(lines: list[str]) -> dict[str, int]:
    return {name: place for place, line in enumerate(lines) for name in re.findall(r"v\d+", line)}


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
