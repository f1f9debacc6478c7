"""What an agent knows along a run, as the tests of a program ask for it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from sitcalc.errors import QueryError, UndefinedBelief
from sitcalc.evaluate.block import Estimate
from sitcalc.evaluate.probability import probability
from sitcalc.evaluate.worlds import World, too_many
from sitcalc.queries.failures import explained
from sitcalc.queries.tracker import Tracker
from sitcalc.terms import Term, names_in, value_of, var
from sitcalc.terms.values import Value, exact, truth

MAX_WORLDS = 200_000


class Agent(Tracker):
    """A tracker that is asked about terms."""

    def after(self, action: str) -> Agent | None:
        """None if the action is possible in no world."""
        later = Agent.__new__(Agent)
        vars(later).update(vars(self))
        try:
            later.do(action)
        except UndefinedBelief:
            return None
        return later

    def agent(self, asked: Term) -> Agent:
        return self

    def belief(self, formula: Term) -> float:
        return self.estimate(formula).value

    def estimate(self, formula: Term) -> Estimate:
        self.hold(formula)
        with explained(self._state.log.place):
            return probability(self._state.sweep, formula)

    def truths(self, formula: Term) -> Sequence[Value]:
        belief = self.belief(formula)
        if belief == 0:
            return ["false"]
        return ["true"] if belief > 0.5 and self.belief(~formula) == 0 else ["true", "false"]

    def atoms(self, term: Term) -> dict[Value, float]:
        """The values that have mass."""
        return {value: mass for (value,), mass in self.worlds([term]).items()}

    def worlds(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        """The joint values that have mass. Independent terms are asked for apart."""
        self.hold(*terms)
        groups: dict[frozenset[str], list[Term]] = {}
        for term in terms:
            parts = frozenset[str]().union(*map(self._state.sweep.part_of, term.names))
            groups.setdefault(parts, []).append(term)
        rows: list[tuple[dict[Term, Value], float]] = [({}, 1.0)]
        with explained(self._state.log.place):
            for group in groups.values():
                atoms = self._atoms(group)
                if len(rows) * len(atoms) > MAX_WORLDS:
                    raise too_many(MAX_WORLDS)
                rows = [
                    (row | dict(zip(group, values, strict=True)), weight * mass)
                    for row, weight in rows
                    for values, mass in atoms.items()
                ]
        return {tuple(map(row.__getitem__, terms)): weight for row, weight in rows}

    def _atoms(self, terms: list[Term]) -> dict[tuple[Value, ...], float]:
        if names := names_in(terms):
            return self._state.sweep.ask(names, lambda block: block.atoms(terms))
        return {tuple(value_of(term, {}) for term in terms): 1.0}

    def sample(self, names: Sequence[str], random: Generator) -> World:
        """One draw of fluents that are not independent."""
        terms = [var(name) for name in names]
        self.hold(*terms)
        with explained(self._state.log.place):
            columns = self._state.sweep.ask(names, lambda block: block.sample(terms, 1, random))
        return {name: _drawn(column) for name, column in zip(names, columns, strict=True)}

    def values(self, term: Term) -> Sequence[Value]:
        atoms = self.atoms(term)
        if sum(atoms.values()) < 1 - 1e-9:
            raise QueryError(
                f"the program needs `{term}`, which is not known for certain here."
                " Test a belief, as in bel(Formula) > 0.9."
            )
        return list(atoms)

    def hold(self, *terms: Term) -> None:
        if not (asked := self._regressor.fluents_in(terms)) <= self._state.kept:
            self._state = self._after((), asked)


def _drawn(column: ArrayLike) -> Value:
    (value,) = np.ravel(column).tolist()
    if isinstance(value, bool):
        return truth(value)
    return value if isinstance(value, str) else exact(value)
