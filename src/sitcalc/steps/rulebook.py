"""What Prolog has regressed so far, so that a long history need not cross into it at all."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, cast
from weakref import WeakKeyDictionary

import numpy as np

from sitcalc.engine.axioms import Axioms
from sitcalc.engine.respell import literals, respell
from sitcalc.engine.rules import Axiom, Fluent, Inspected, Rule, Source, slot_text
from sitcalc.errors import QueryError, SitcalcError
from sitcalc.history import History
from sitcalc.history.history import GAP, filled
from sitcalc.history.numerals import grouped
from sitcalc.memo import Memo
from sitcalc.steps.families import equal
from sitcalc.terms import Term, apply, const, var
from sitcalc.terms.arrays import Integers
from sitcalc.terms.names import Carried
from sitcalc.terms.values import Rational, spell

# Rules, and the steps cut from them. With what blocks compile from it, each takes about 25 KB.
MOST_REMEMBERED = 2_000

_NATURAL = re.compile(r"[0-9]{1,15}")
_NEEDLESSLY_QUOTED = re.compile(r"'[a-z]\w*'", re.ASCII)


# A shape, the slots that the axioms inspect, and the numbers in those.
Form = tuple[str, tuple[int, ...], tuple[Rational, ...]]


@dataclass(frozen=True, eq=False)
class Ruled:
    """A history with the rule of each action: that of action `i` is `rules[order[i]]`."""

    history: History
    rules: list[Rule]
    order: Integers

    @property
    def symbols(self) -> frozenset[str]:
        return frozenset[str]().union(*(rule.symbols for rule in self.rules))


Answer = Rule | Inspected | SitcalcError


class Rulebook:
    def __init__(self, axioms: Axioms) -> None:
        self.axioms = axioms
        self._rules: Memo[Form, Rule | Inspected] = Memo(MOST_REMEMBERED)
        self._queries: Memo[tuple[str, bool], Term] = Memo(4_000)
        self._fluents: dict[str, Fluent] = {}
        self._ranks: dict[str, int] = {}
        self._successors: WeakKeyDictionary[Rule, dict[str, Axiom | None]] = WeakKeyDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return _loaded, (self.axioms.sources,)

    def expression(self, text: str, is_formula: bool, symbols: Iterable[str]) -> Term:
        known = self._queries.get((text, is_formula)) if type(text) is str else None
        return known or self.expressions([(text, is_formula)], lambda: symbols)[0]

    def expressions(
        self, queries: Sequence[tuple[str, bool]], symbols: Callable[[], Iterable[str]]
    ) -> list[Term]:
        """Each query is a text and whether it is a formula. `symbols` are the history's."""
        queries = [(_as_text(text), is_formula) for text, is_formula in queries]
        # Evidence comes in ever new conjunctions of the same few literals.
        groups = [[(part, True) for part in literals(q[0])] if q[1] else [q] for q in queries]
        terms: dict[Any, Any] = {part: self._known(part) for own in groups for part in own}
        if new := [query for query, term in terms.items() if term is None]:
            try:
                found = self.axioms.expressions(new)
            except QueryError:
                # What only this history makes sense of is not remembered.
                ask = partial(self.axioms.expression, symbols=symbols())
                return [ask(text, is_formula=is_formula) for text, is_formula in queries]
            terms.update(zip(new, map(self._queries.keep, new, found), strict=True))
        return [
            apply("and", *map(terms.__getitem__, own)) if own[1:] else terms[own[0]]
            for own in groups
        ]

    def _known(self, query: tuple[str, bool]) -> Term | None:
        if known := self._queries.get(query):
            return known
        equation = self._equation(query[0])
        return equation and self._queries.keep(query, equation)

    def _equation(self, text: str) -> Term | None:
        """That a known fluent has some member of its Domain, which leaves Prolog nothing to do."""
        name, _, written = text.partition(" = ")
        fluent = self._fluents.get(name)
        if not fluent or not isinstance(fluent.domain, tuple | range):
            return None
        if _NATURAL.fullmatch(written):
            return equal(var(name), const(int(written)))
        symbol = written[1:-1] if _NEEDLESSLY_QUOTED.fullmatch(written) else written
        is_member = isinstance(fluent.domain, tuple) and symbol in fluent.domain
        return equal(var(name), const(symbol)) if is_member else None

    def fluent(self, name: str) -> Fluent:
        return self._fluents.get(name) or self.fluents([name])[0]

    def fluents(self, names: Iterable[str]) -> list[Fluent]:
        """These fluents, each after those that its prior mentions."""
        return list(map(self._fluents.__getitem__, self.in_order(names)))

    def in_order(self, names: Iterable[str]) -> list[str]:
        """The names of `fluents`."""
        wanted = set(names)
        if missing := wanted.difference(self._ranks):
            for name, fluent in self.axioms.fluents(sorted(missing, key=_naturally)).items():
                self._fluents.setdefault(name, fluent)
                self._ranks.setdefault(name, len(self._ranks))
        return sorted(wanted, key=self._ranks.__getitem__)

    def effects(self, rule: Rule, fluents: set[str]) -> Mapping[str, Axiom]:
        """All that `rule` does to `fluents`, and perhaps to others."""
        if rule.is_complete:
            return rule.effects
        known = self._successors.setdefault(rule, dict(rule.effects))
        if unasked := [name for name in fluents - known.keys() if not isinstance(name, Carried)]:
            known.update(dict.fromkeys(unasked) | self.axioms.successors(rule.form, unasked))
        return {name: effect for name in fluents if (effect := known.get(name))}

    def ruled(self, history: History, before: int = 0) -> Ruled:
        """Raises the error of the first action that the theory does not have."""
        history = history.spelt(self.axioms.spelling)
        forms: list[Form] = [(shape, (), ()) for shape in history.shapes]
        order = history.order
        answers = self._answers(forms, history.is_padded)
        while Inspected in map(type, answers):
            forms, order = _specialised(history, forms, answers, order)
            answers = self._answers(forms, history.is_padded)
        if not all(type(answer) is Rule and answer.is_declared for answer in answers):
            self._refuse_first_fault(history, answers, order, before)
        return Ruled(history, cast(list[Rule], answers), order)

    def _answers(self, forms: Sequence[Form], is_padded: bool) -> list[Answer]:
        answers: list[Any] = list(map(self._rules.get, forms))
        if new := [index for index, answer in enumerate(answers) if answer is None]:
            regressed = self.axioms.rules([_text(forms[index]) for index in new])
            for index, answer in zip(new, regressed, strict=True):
                if not isinstance(answer, SitcalcError):
                    answers[index] = self._rules.keep(forms[index], answer)
                else:
                    answers[index] = (is_padded and self._unpadded(forms[index])) or answer
        return answers

    def _unpadded(self, form: Form) -> Rule | Inspected | None:
        """The answer for a row without its last cell, if that is empty and the rest an action."""
        shape, slots, values = form
        if not shape.endswith((", _)", "(_)")):
            return None
        shape = shape[:-3] if shape.endswith("(_)") else shape[:-4] + ")"
        (answer,) = self._answers([(shape, slots, values)], is_padded=True)
        return None if isinstance(answer, SitcalcError) else answer

    def _refuse_first_fault(
        self, history: History, answers: list[Answer], order: Integers, before: int
    ) -> None:
        faults = {
            int(np.argmax(order == kind)): answer
            for kind, answer in enumerate(answers)
            if isinstance(answer, SitcalcError)
        }
        unsure = [k for k, a in enumerate(answers) if isinstance(a, Rule) and not a.is_declared]
        places: dict[str, int] = {}
        for index in np.flatnonzero(np.isin(order, unsure)).tolist():
            places.setdefault(_ground(answers[order[index]], history, index), index)
        if places:
            undeclared = self.axioms.undeclared(list(places))
            faults |= {places[text]: error for text, error in undeclared.items()}
        if faults:
            index = min(faults)
            if isinstance(faults[index], QueryError):
                cause = _with_numbers(str(faults[index]), history, index)
                raise QueryError(f"{history.place(index, before)}: {cause}")
            raise faults[index]


def _text(form: Form) -> str:
    shape, slots, values = form
    known = dict(zip(slots, map(spell, values), strict=True))
    numbers = [known.get(slot) or slot_text(slot) for slot in range(shape.count(GAP))]
    return filled(_respelt(shape), numbers)


_respelt = lru_cache(maxsize=64)(respell)


def _as_text(query: Any) -> str:
    if hasattr(query, "describe"):
        # What `regress` gave.
        return str(query)
    if not isinstance(query, str):
        raise QueryError(f"a query is a string, not {type(query).__name__}")
    return query


@lru_cache(maxsize=8)
def _loaded(sources: tuple[Source, ...]) -> Rulebook:
    """A worker gets the theory again with each task, and should load it only once."""
    return Rulebook(Axioms(sources))


def ground_actions(ruled: Ruled) -> list[str]:
    """Each action as text that Prolog reads, however it was given."""
    if not ruled.history.is_padded:
        return ruled.history.texts()
    kinds = enumerate(ruled.order.tolist())
    return [_ground(ruled.rules[kind], ruled.history, index) for index, kind in kinds]


def _ground(rule: Answer, history: History, index: int) -> str:
    assert isinstance(rule, Rule)
    return _with_numbers(rule.form, history, index)


def _with_numbers(text: str, history: History, index: int) -> str:
    first = history.first[index]
    for slot in range(history.slots(index)):
        text = text.replace(slot_text(slot), spell(*history.numerals.exact([first + slot])))
    return text


def _specialised(
    history: History, forms: list[Form], answers: list[Answer], order: Integers
) -> tuple[list[Form], Integers]:
    """A form for each value of the slots that are inspected."""
    finer: list[Form] = []
    new_order = np.empty_like(order)
    for form, answer, positions in zip(forms, answers, grouped(order, len(forms)), strict=True):
        if isinstance(answer, Inspected):
            shape, slots = form[0], form[1] + answer.slots
            rows, codes = history.numerals.distinct(history.first[positions], slots)
            new_order[positions] = len(finer) + codes
            finer += [(shape, slots, row) for row in rows]
        else:
            new_order[positions] = len(finer)
            finer.append(form)
    return finer, new_order


def _naturally(name: str) -> tuple[int, str]:
    """`lit(9)` before `lit(10)`: neighbours in a theory then start side by side."""
    return len(name), name
