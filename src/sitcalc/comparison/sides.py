"""A theory after some history, as one side of a comparison."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Protocol

from sitcalc.engine import wire
from sitcalc.errors import QueryError, TheoryError
from sitcalc.evaluate.block import Estimate, Settings
from sitcalc.golog.agent import Agent
from sitcalc.golog.survey import Survey
from sitcalc.golog.worlds import blanks_filled
from sitcalc.memo import Memo
from sitcalc.queries.posterior import Posterior
from sitcalc.steps import Regressor
from sitcalc.terms import Term, var
from sitcalc.terms.values import Value, spell

# Of the listed actions, of guesses at each open one, and of the values of each fluent.
_MOST_ACTIONS, _GUESSES, _MOST_VALUES = 200, 4, 8


class Untold(Exception):
    """A side cannot say whether the action is possible, so the history is passed over."""


class TooSlow(Untold):
    """Prolog takes too long over a history of this length."""


class Side(Protocol):
    def after(self, action: str) -> Side | None:
        """None if the action is impossible."""

    def actions(self, chooser: random.Random) -> Iterator[str]:
        """Some that may be possible next."""

    def formulas(self) -> Iterator[str]:
        """Some that tell the state."""

    def beliefs(self, formulas: Sequence[str]) -> dict[str, Estimate]:
        """For those of `formulas` that this side can read."""


@dataclass(frozen=True)
class Regressed:
    """A theory as sitcalc evaluates it. `terms` remembers its formulas; None if it lacks one."""

    survey: Survey
    agent: Agent
    terms: Memo[str, Term | None]

    @staticmethod
    def start(regressor: Regressor, settings: Settings) -> Regressed:
        return Regressed(Survey(regressor), Agent(regressor, settings), Memo(100_000))

    def after(self, action: str) -> Regressed | None:
        try:
            agent = self.agent.after(action)
        except QueryError:
            return None
        except TheoryError as fault:
            # A guess may well put a symbol where the axioms want a number.
            raise Untold from fault
        return None if agent is None else replace(self, agent=agent)

    def actions(self, chooser: random.Random) -> Iterator[str]:
        patterns, possible, constants = self.survey.actions
        if len(patterns) > _MOST_ACTIONS:
            patterns = chooser.sample(patterns, _MOST_ACTIONS)
        found: list[str] = []
        for term in possible:
            with suppress(QueryError, TheoryError):
                found += [a for value in self.agent.atoms(term) for a in self.survey.members(value)]
        numbers = [text for text in constants if text.lstrip("-")[0].isdigit()] + ["0", "1", "2"]
        solved = {action.partition("(")[0] for action in found}
        for pattern in [*patterns, *found]:
            # A `_` may stand for what nature chooses, which only the theory language allows.
            if not self.survey.summary.dialect or self.survey.summary.is_mixed:
                yield pattern
            is_solved = pattern.partition("(")[0] in solved and pattern not in found
            for pool in [numbers] if is_solved else [numbers, constants + numbers] * _GUESSES:
                yield _guess(pattern, pool, chooser)

    def formulas(self) -> Iterator[str]:
        for name in self.survey.summary.fluents:
            atoms = self.agent.atoms(var(name))
            if name in self.survey.summary.relations:
                members = (atom for value in atoms for atom in self.survey.members(value))
                yield from (atom for atom in members if blanks_filled(atom, str) == atom)
                continue
            likeliest = sorted(atoms, key=atoms.__getitem__, reverse=True)[:_MOST_VALUES]
            yield from (_equation(name, value) for value in likeliest if value != "no_value")
            if sum(atoms.values()) < 1 - 1e-9:
                posterior = self.agent.posterior(name)
                assert isinstance(posterior, Posterior)
                yield from (f"{name} =< {posterior.quantile(q):f}" for q in (0.2, 0.7))

    def beliefs(self, formulas: Sequence[str]) -> dict[str, Estimate]:
        terms = {formula: term for formula in formulas if (term := self._term(formula))}
        self.agent.hold(*terms.values())
        return {formula: self.agent.estimate(term) for formula, term in terms.items()}

    def _term(self, formula: str) -> Term | None:
        if formula not in self.terms:
            try:
                self.terms.keep(formula, self._read(formula))
            except QueryError:
                return self.terms.keep(formula, None)
        return self.terms[formula]

    def _read(self, formula: str) -> Term | None:
        """Any symbol may be a value, so what has no fluent in it is about the other theory."""
        term = self.survey.regressor.term(formula, True, [formula])
        return term if term.names else None


@dataclass(frozen=True)
class Direct:
    """A Golog theory as Prolog runs it. `found` are the beliefs in the atoms that hold."""

    survey: Survey
    history: tuple[str, ...]
    found: dict[str, Estimate]

    @staticmethod
    def start(side: Regressed) -> Direct:
        if not side.survey.summary.dialect or side.survey.summary.is_mixed:
            raise QueryError(
                "only a theory written wholly in a Golog dialect can be run by Prolog itself."
                " Give a second theory to compare it with."
            )
        return Direct(side.survey, (), {})

    def after(self, action: str) -> Direct | None:
        history = (*self.history, action)
        try:
            found = _directly(self.survey, history, ())
        except (QueryError, TheoryError) as fault:
            raise Untold from fault
        return None if found is None else Direct(self.survey, history, found)

    def actions(self, chooser: random.Random) -> Iterator[str]:
        return iter(())

    def formulas(self) -> Iterator[str]:
        return iter(self.found)

    def beliefs(self, formulas: Sequence[str]) -> dict[str, Estimate]:
        try:
            return _directly(self.survey, self.history, formulas) or {}
        except TooSlow:
            return self.found


def _directly(
    survey: Survey, history: Sequence[str], formulas: Sequence[str]
) -> dict[str, Estimate] | None:
    outcome, *pairs = survey.directly(history, formulas)
    if outcome == "slow":
        raise TooSlow
    if outcome == "impossible":
        return None
    return {formula: Estimate(float(wire.value(p)), 0.0, "sum") for formula, p in pairs[0]}


def _guess(pattern: str, pool: list[str], chooser: random.Random) -> str:
    return blanks_filled(pattern, lambda _: chooser.choice(pool))


def _equation(name: str, value: Value) -> str:
    return name if value in ("true", "false") else f"{name} = {spell(value)}"
