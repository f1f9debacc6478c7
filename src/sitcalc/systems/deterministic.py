"""What automata and Mealy machines share: a table of moves, and tests that pass or fail."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sitcalc.deadline import check_deadline, deadline
from sitcalc.errors import TheoryError
from sitcalc.systems.duals.limits import DualTooLarge, check_size
from sitcalc.systems.experiments import Step, Test
from sitcalc.systems.linear.filtering import Outcome, cut_off
from sitcalc.systems.names import Name, Names, fresh, text, unknown
from sitcalc.systems.refinement import coarsest, shortest_word
from sitcalc.systems.storage.arrays import CUT, Flags, Ints, Partition, frozen
from sitcalc.systems.storage.tables import Table
from sitcalc.systems.system import Self, System

if TYPE_CHECKING:
    from sitcalc.systems.duals.graph import DualGraph

MOST_MOVES = 50_000_000


class Deterministic(System):
    successor: Ints
    """The position of the next state, by state and action."""
    label: Ints
    """Equal for two states just when the shortest tests give them the same results."""

    @property
    def start(self) -> Any:
        """A state, None, or for a theory with an uncertain prior the probability of each state."""
        if self.start_table is None:
            return None
        row = self.start_table.fractions()[0]
        chances = {self.state_names[state]: float(chance) for state, chance in row.items()}
        return chances if len(chances) > 1 else next(iter(chances))

    @property
    def has_one_start(self) -> bool:
        return not isinstance(self.start, dict)

    @abstractmethod
    def _shortest_tests(self) -> list[Step]: ...

    @abstractmethod
    def _passes(self, step: Step, before: Ints, after: Ints) -> Flags:
        """For moves from `before` to `after`, whether the step's observation is seen."""

    @abstractmethod
    def outcomes(self, state: int) -> set[Step]:
        """The shortest tests that a state passes."""

    @abstractmethod
    def _own_parts(self, states: Ints) -> dict[str, Any]:
        """The attributes of this kind of machine, for some of its states."""

    def _moved(self, states: Ints, action: int) -> Ints:
        return states if action == self.alphabet.stay else self.successor[states, action]

    def _run(self, start: Table, steps: Sequence[Step]) -> Outcome:
        states, weights = start.column, start.floats
        for index, step in enumerate(steps):
            check_deadline()
            before, states = states, self._moved(states, step[0])
            if not self.complete and (states == CUT).any():
                raise cut_off(index)
            if step[1] != self.alphabet.unseen:
                passed = self._passes(step, before, states)
                states, weights = states[passed], weights[passed]
                if not len(states):
                    return Outcome.impossible(index)
        total = float(weights.sum())
        return Outcome(min(1.0, total), states, weights / total)

    def _meaning(self, steps: Sequence[Step]) -> Flags:
        states = np.arange(len(self.successor))
        passing = np.ones(len(states), bool)
        for step in reversed(steps):
            check_deadline()
            after = self._moved(states, step[0])
            passing = passing[after]
            if step[1] != self.alphabet.unseen:
                passing &= self._passes(step, states, after)
        return passing

    def _classes(self) -> Partition:
        return coarsest(self.successor, self.label)

    def _difference(self, first: int, second: int) -> list[Step] | None:
        found = shortest_word(self.successor, self.label, first, second)
        if found is None:
            return None
        word, left, right = found
        passed, other = self.outcomes(left), self.outcomes(right)
        return self.alphabet.test(word, min(passed - other or other - passed))

    def _quotient(self: Self, classes: Partition, successor: Ints | None = None) -> Self:
        assert isinstance(self, Deterministic)
        if successor is None:
            successor = classes.block[self.successor.take(classes.firsts, axis=0)]
        start = self.start_table
        return self.of_parts(
            state_names=self.state_names.merged(classes),
            alphabet=self.alphabet,
            start_table=start and start.with_columns(classes.block[start.column], len(classes)),
            successor=frozen(successor),
            label=self.label[classes.firsts],
            **self._own_parts(classes.firsts),
        )

    def dual_graph(self, depth: int | None = None) -> DualGraph:
        """Definition 5. Its `seeds` are places among the shortest tests.

        >>> from sitcalc import read_system
        >>> graph = read_system("examples/systems/lights.dot").dual_graph()
        >>> len(graph), graph.nodes[0]["vector"].nonzero()[0].tolist()
        (3, [0, 3])
        """
        from sitcalc.systems.duals.definitions import automaton_dual

        if not (tests := self._shortest_tests()):
            raise TheoryError("this system has no observations, so its dual has no states")
        firsts: dict[bytes, tuple[int, Flags]] = {}
        for at, test in enumerate(tests):
            passing = self._meaning([test])
            firsts.setdefault(np.packbits(passing).tobytes(), (at, passing))
            check_size(len(firsts), len(passing), depth)
        places, seeds = map(np.array, zip(*firsts.values(), strict=True))
        dual = automaton_dual(self.successor, seeds, depth, 0 if self.alphabet.in_states else 1)
        dual.seeds = places
        return dual

    def test_names(self, dual: DualGraph) -> list[Test]:
        seeds = self.alphabet.experiment(self._shortest_tests())
        return dual.tests(seeds, [(action, None) for action in self.actions])

    @cached_property
    def _satisfaction(self) -> tuple[list[Test], Flags]:
        from sitcalc.systems.duals.definitions import sat

        self.require_complete()
        dual = self.dual_graph()
        return self.test_names(dual), sat(dual)

    def sat(self, state: Name, *, timeout: float | None = None) -> frozenset[Test]:
        """Sat of Definition 6: the states of the dual that `state` passes.

        >>> from sitcalc import read_system
        >>> list(map(str, read_system("examples/systems/lights.dot").sat("s1")))
        ['G']
        """
        position = self.state_names.index(state)
        with deadline(timeout):
            tests, sats = self._satisfaction
        return frozenset(tests[test] for test in np.flatnonzero(sats[position]).tolist())

    def _double_dual(self, depth: int | None) -> System:
        """Every state is some Sat(s) (Lemma 8), so `depth` cuts nothing off."""
        from sitcalc.systems.duals.definitions import automaton_double_dual

        if not self._shortest_tests():
            return self.minimize(rewards=False)
        try:
            double, classes = automaton_double_dual(self.dual_graph())
        except DualTooLarge:
            return self.minimize(rewards=False)  # the same machine, by Theorem 12
        return self._quotient(classes, double.successor)


def check_rows(transitions: Any) -> None:
    if not isinstance(transitions, Mapping):
        raise TheoryError("transitions must map each state to a mapping from actions to moves")
    for state, row in transitions.items():
        if not isinstance(row, Mapping):
            raise TheoryError(f"the moves of `{text(state)}` must be a mapping from actions")


def tabulate(
    transitions: Mapping[Any, Mapping[Any, Any]],
    more_states: Iterable[Name],
    actions: Iterable[Name],
    start: Name,
    target_of: Callable[[Any], Name] = lambda move: move,
) -> tuple[Names, Names, Ints, Table | None]:
    """States, actions, successors and start. Missing moves lead to a new last state, the sink."""
    position = {state: at for at, state in enumerate(dict.fromkeys([*transitions, *more_states]))}
    listed = dict.fromkeys([*actions, *(action for row in transitions.values() for action in row)])
    column = {action: at for at, action in enumerate(listed)}
    if not position:
        raise TheoryError("a system needs at least one state")
    if len(position) * len(column) > MOST_MOVES:
        raise TheoryError(f"states times actions is over the limit of {MOST_MOVES:,}")

    def place(state: Name, role: str) -> int:
        if not isinstance(state, Hashable):
            raise TheoryError(f"{role} is {state!r}, not a state. For sets use `determinize`.")
        if state not in position:
            raise TheoryError(f"{role}: {unknown('state', state, position)}")
        return position[state]

    sink = len(position)
    rows = [[sink] * len(column) for _ in range(sink + 1)]
    for row, (state, moves) in zip(rows, transitions.items(), strict=False):
        for action, move in moves.items():
            try:
                row[column[action]] = position[target_of(move)]
            except (KeyError, TypeError):
                place(target_of(move), f"the move of `{text(state)}` on `{text(action)}`")
    successor, states = np.array(rows, np.intp), list(position)
    if (successor[:sink] == sink).any():
        states.append(fresh("sink", position))
    first = None if start is None else Table.certain(np.array([place(start, "start")]), len(states))
    action_names = Names.given("action", column, len(column))
    return Names("state", states), action_names, frozen(successor[: len(states)]), first
