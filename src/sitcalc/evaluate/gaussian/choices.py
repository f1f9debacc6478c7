"""Takes the choices out of a term (`if`, `max`, comparisons), as far as a row can settle them."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

from sitcalc.evaluate.gaussian.forms import COMPARISONS, CONSTANT, ORDERS, varies
from sitcalc.evaluate.gaussian.moves import Guard
from sitcalc.evaluate.gaussian.paths import Path
from sitcalc.terms import FALSE, TRUE, ZERO, Term, apply, const, rebuild

# A term is answered with its exact value. A guard is answered with the sign of its form, if that
# is all but certain, or with 1 for a tie that has no mass; else with 0.
Test = Term | Guard
Oracle = Callable[[Test], Any]


class Choices:
    """With `use_guards`, a comparison of real values may go by where nearly all the weight is."""

    def __init__(self, path: Path, ask: Oracle, use_guards: bool) -> None:
        self.path, self.ask, self.use_guards = path, ask, use_guards
        self._done: dict[Term, Term] = {}

    def settled(self, term: Term) -> Term:
        if self.path.is_exact(term) or term.op == "var":
            return term
        if term not in self._done:
            self._done[term] = self._settle(term)
        return self._done[term]

    def decided(self, term: Term) -> Term:
        """A constant, if the term can be settled to an exact value."""
        term = self.settled(term)
        return const(self.ask(term)) if self.path.is_exact(term) else term

    def _settle(self, term: Term) -> Term:
        op, args = term.op, term.args
        if op in ("if", "case"):
            key = self.decided(args[0])
            chosen = apply(op, key, *args[1:])
            if key.value is not None and chosen is not term:
                return self.settled(chosen)
        if op in ("and", "or"):
            return self._junction(op, args)
        if op == "implies":
            return self.settled(~args[0] | args[1])
        if self.use_guards and op in ORDERS and (verdict := self._by_parts(term)) is not term:
            return verdict
        term = rebuild(term, [self.settled(arg) for arg in args])
        return term if self.path.is_exact(term) else self._on_reals(term)

    def _junction(self, op: str, args: tuple[Term, ...]) -> Term:
        """Later parts need not have a value once an earlier one has decided."""
        result = TRUE if op == "and" else FALSE
        for arg in args:
            result = apply(op, result, self.decided(arg))
            if result is (FALSE if op == "and" else TRUE):
                break
        return result

    def _on_reals(self, term: Term) -> Term:
        op, args = term.op, term.args
        if op == "number" and self.path.form(args[0]) is not None:
            return TRUE
        if not self.use_guards:
            return term
        if op in COMPARISONS:
            side = self._side(args[0] - args[1], is_tie=op in ("=", "\\="))
            return term if side is None else apply(op, side, ZERO)
        if op == "integer" and (side := self._side(args[0], is_tie=True)):
            return apply(op, side) if self._is_fixed(args[0]) else FALSE
        if op in ("abs", "sign") and (side := self._side(args[0])):
            return apply("sign", side) * args[0] if op == "abs" else apply("sign", side)
        if op in ("min", "max"):
            return reduce(lambda a, b: self._extreme(op, a, b), args)
        return term

    def _by_parts(self, comparison: Term) -> Term:
        """`abs(x) < 100` is certain where both `x < 100` and `-x < 100` are, whatever x's sign."""
        op, args = comparison.op, comparison.args
        for place, side in enumerate(args):
            if side.op in ("abs", "min", "max"):
                parts = (side.args[0], -side.args[0]) if side.op == "abs" else side.args
                is_lower = ("<" in op) == (place == 0)
                each = tuple(apply(op, *args[:place], part, *args[place + 1 :]) for part in parts)
                verdict = self._junction("and" if is_lower == (side.op != "min") else "or", each)
                return comparison if verdict.value is None else verdict
        return comparison

    def _extreme(self, op: str, a: Term, b: Term) -> Term:
        is_less = self.decided(apply("<", a, b))
        if is_less.value is None:
            return apply(op, a, b)
        return a if (is_less is TRUE) == (op == "min") else b

    def _is_fixed(self, term: Term) -> bool:
        return not varies(self.path.linear(term))

    def _side(self, term: Term, is_tie: bool = False) -> Term | None:
        """An exact term that compares with 0 as `term` does."""
        form = self.path.form(term)
        if form is None or not self.path.even.isdisjoint(form):
            return None
        if not varies(form):
            return form.get(CONSTANT, ZERO)
        sign = self.ask(Guard(form, self.path.sources, is_tie))
        return const(sign) if sign else None
