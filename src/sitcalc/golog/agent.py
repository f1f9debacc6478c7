"""What an agent knows along a run, as the tests of a program ask for it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from sitcalc.errors import QueryError, UndefinedBelief
from sitcalc.evaluate.block import Estimate, Unsuited
from sitcalc.evaluate.probability import probability
from sitcalc.evaluate.worlds import World, successors, too_many
from sitcalc.golog.survey import Survey
from sitcalc.golog.worlds import Stage, widening
from sitcalc.queries.failures import explained
from sitcalc.queries.tracker import Tracker
from sitcalc.terms import Term, names_in, number_of, value_of, var
from sitcalc.terms.values import Value, exact, to_float, truth

MAX_WORLDS = 200_000

# Mass that may go missing by rounding.
_TOLERATED = 1e-9


class Agent(Tracker):
    """A tracker that is asked about terms."""

    def after(self, action: str) -> Agent | None:
        """None if the action is possible in no world."""
        later = self._copy()
        try:
            later.do(action)
        except UndefinedBelief:
            return None
        return later

    def _copy(self) -> Agent:
        twin = Agent.__new__(Agent)
        vars(twin).update(vars(self))
        return twin

    def observing(self, action: str, survey: Survey) -> list[tuple[float, Agent]]:
        """The chance of each thing that the action may show, and the belief after it."""

        def sights(kept: frozenset[str]) -> dict[tuple[str, ...], float]:
            stage, names = Stage(self._regressor, kept), sorted(kept)
            effect, worlds = stage.effect(action), self.listed(names)
            found: dict[tuple[str, ...], float] = defaultdict(float)
            for row, chance in worlds.items():
                world = dict(zip(names, row, strict=True))
                for later, weight in successors(effect.run, 0, world, MAX_WORLDS):
                    seen = effect.as_seen(later), *survey.sensed(action, stage, later)
                    found[seen] += chance * to_float(weight)
            return found

        chances = widening((), sights)
        agents = [self._copy() for _ in chances]
        for agent, seen in zip(agents, chances, strict=True):
            agent.do_all(seen)
        return list(zip(chances.values(), agents, strict=True))

    def may_fail(self, action: str) -> bool:
        later = self.after(action)
        return later is None or later.log_evidence < self.log_evidence - _TOLERATED

    def mean(self, term: Term) -> float:
        if not term.names:
            return to_float(number_of(term, {}))
        self.hold(term)
        with explained(self._state.log.place):
            mean = self._state.sweep.ask(term.names, lambda block: block.expectation(term))
        if not math.isfinite(mean):
            raise QueryError(f"the program needs the mean of `{term}`, which does not exist")
        return float(mean)

    def listed(self, names: Sequence[str]) -> dict[tuple[Value, ...], float]:
        """The joint values of these fluents. Raises `Unsuited` if they have no finite list."""
        worlds = self.worlds([var(name) for name in names])
        if sum(worlds.values()) < 1 - _TOLERATED:
            raise Unsuited("a fluent has infinitely many values")
        return worlds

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
        if sum(atoms.values()) < 1 - _TOLERATED:
            raise QueryError(
                f"the program needs `{term}`, which is not known for certain here."
                " Test a belief, as in bel(Formula) > 0.9."
            )
        return list(atoms)

    def hold(self, *terms: Term) -> None:
        self._carry(self._regressor.fluents_in(terms))


def _drawn(column: ArrayLike) -> Value:
    (value,) = np.ravel(column).tolist()
    if isinstance(value, bool):
        return truth(value)
    return value if isinstance(value, str) else exact(value)
