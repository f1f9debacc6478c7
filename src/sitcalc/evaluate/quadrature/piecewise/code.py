"""Python functions written from terms, so that a step costs a microsecond for each component.

Such a function takes a component, and the numerals of the action. Only names made here get into its
text; every value reaches it through its globals.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

from sitcalc.evaluate.forms import is_exact_sum
from sitcalc.evaluate.quadrature.paths import JUMPS
from sitcalc.terms import Term, const
from sitcalc.terms.names import Slot
from sitcalc.terms.operators import OPERATORS
from sitcalc.terms.reals import shorten
from sitcalc.terms.values import Rational, exact, to_float

Numerals = Sequence[str | int | float | Rational]

# All components need the same numbers, and many actions do.
rational = lru_cache(maxsize=512, typed=True)(exact)

_INFIX = {"+": " + ", "-": " - ", "*": " * ", "/": " / "}
_ORDERS = {"<": "<", "=<": "<=", ">": ">", ">=": ">="}
_BUILT_IN = frozenset(["abs", "min", "max"])
_PLAIN = _BUILT_IN | {"+", "-", "neg"}


class Code:
    """`exact` and `rounded` give Python for a term of slots and of a component's numbers.

    If it `is_exact`, sums of rationals are rounded only once they are taken.
    """

    def __init__(self, is_exact: bool = False) -> None:
        self._is_exact = is_exact
        self._lines = ["def code(component, numerals):", "numbers = component.numbers"]
        self._globals: dict[str, Any] = {"rational": rational}
        self._locals: dict[tuple[Term, bool], str] = {}

    def add(self, line: str) -> None:
        self._lines.append(line)

    def function(self) -> Callable[..., Any]:
        exec("\n    ".join(self._lines), self._globals)
        return self._globals.pop("code")

    def given(self, thing: object) -> str:
        name = f"g{len(self._globals)}"
        self._globals[name] = thing
        return name

    def exact(self, term: Term) -> str:
        if term.value is not None:
            return self.given(term.value)
        return self._locals.get((term, True)) or self._named(term, True, self._exact(term))

    def rounded(self, term: Term) -> str:
        if term.value is not None:
            return self.given(to_float(term.value))
        return self._locals.get((term, False)) or self._named(term, False, self._rounded(term))

    def _named(self, term: Term, is_exact: bool, text: str) -> str:
        name = self._locals[term, is_exact] = f"v{len(self._locals)}"
        self.add(f"{name} = {text}")
        return name

    def _exact(self, term: Term) -> str:
        op, name = term.op, term.label
        if op == "var":
            is_slot = isinstance(name, Slot)
            return f"rational(numerals[{name.place}])" if is_slot else f"numbers[{name.place}]"
        args = list(map(self.exact, term.args))
        if op in _ORDERS:
            return f"'true' if {args[0]} {_ORDERS[op]} {args[1]} else 'false'"
        if op == "*":
            return f"{self.given(shorten)}({' * '.join(args)})"
        meaning = term.label if op == "call" else OPERATORS[op].exact
        return self._applied(op, args) if op in _PLAIN else self._called(meaning, args)

    def _rounded(self, term: Term) -> str:
        op = term.op
        if op == "var" and isinstance(term.label, Slot):
            return f"float(numerals[{term.label.place}])"
        if op == "var" or op in JUMPS or (self._is_exact and is_exact_sum(term)):
            return f"float({self.exact(term)})"
        args = list(map(self.rounded, term.args))
        if op == "**" and term.args[1] is const(2):
            return f"{args[0]} * {args[0]}"
        if op in _PLAIN or op in _INFIX:
            return self._applied(op, args)
        return f"float({self._called(OPERATORS[op].numpy, args)})"

    def _applied(self, op: str, args: list[str]) -> str:
        if op in ("min", "max") and len(args) == 2:
            return "{0} if {0} {2} {1} else {1}".format(*args, "<" if op == "min" else ">")
        if op in _BUILT_IN:
            return f"{op}({', '.join(args)})"
        return f"-{args[0]}" if op == "neg" else _INFIX[op].join(args)

    def _called(self, function: object, args: list[str]) -> str:
        return f"{self.given(function)}({', '.join(args)})"


def as_tuple(items: Iterable[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"
