"""What automata and Mealy machines share: a table of moves, and tests that pass or fail."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sitcalc.deadline import check_deadline, deadline
from sitcalc.errors import TheoryError
from sitcalc.systems.experiments import Alphabet, Step, Test
from sitcalc.systems.linear.filtering import Outcome, cut_off
from sitcalc.systems.names import Name, Names, fresh, text, unknown
from sitcalc.systems.refinement import coarsest, shortest_word
from sitcalc.systems.search import CUT, DualTooLarge, Found, Space, check_size, search
from sitcalc.systems.storage.arrays import Flags, Ints, Partition, frozen
from sitcalc.systems.storage.tables import Table
from sitcalc.systems.system import Self, System

if TYPE_CHECKING:
    from sitcalc.systems.automaton import Automaton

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

    def _passing_sets(self, depth: int | None) -> Found:
        """The sets ⟦t⟧ of the states that pass a test, with moves from ⟦t⟧ to ⟦a·t⟧."""
        tests, size = self._shortest_tests(), len(self.successor)
        if not tests:
            raise TheoryError("this system has no observations, so its dual has no states")
        seeds: dict[bytes, Flags] = {}
        keys = []
        for test in tests:
            passing = self._meaning([test])
            keys += _set_keys(passing[None])
            seeds.setdefault(keys[-1], passing)
            check_size(len(seeds), size, depth)
        level = 0 if self.alphabet.in_states else 1
        space = preimages(self.successor)
        found = search(space, np.array(list(seeds.values())), list(seeds), depth, level)
        first_use = {key: at for at, key in reversed(list(enumerate(keys)))}
        used = np.array([first_use[key] for key in seeds])
        return Found(found.vectors, used, found.origins, found.successor)

    def _test_names(self, found: Found) -> list[Test]:
        seeds = self.alphabet.experiment(self._shortest_tests())
        return found.tests(seeds, [(action, None) for action in self.actions])

    def _dual(self, depth: int | None) -> Automaton:
        """Definition 5. With one shortest test, as in an acceptor, the dual starts there."""
        from sitcalc.systems.automaton import Automaton

        found = self._passing_sets(depth)
        count, single = len(found.vectors), len(self._shortest_tests()) == 1
        return Automaton.of_parts(
            state_names=Names("state", self._test_names(found)),
            alphabet=Alphabet(self.alphabet.actions, self.state_names.in_role("observation"), True),
            start_table=Table.certain(np.zeros(1, np.intp), count) if single else None,
            complete=found.complete,
            successor=frozen(found.successor),
            label=np.arange(count),
            lights=[tuple(row.nonzero()[0].tolist()) for row in found.vectors],
        )

    @cached_property
    def _satisfaction(self) -> tuple[list[Test], Flags]:
        self.require_complete()
        found = self._passing_sets(None)
        return self._test_names(found), found.vectors

    def sat(self, state: Name, *, timeout: float | None = None) -> frozenset[Test]:
        """Sat of Definition 6: the states of the dual that `state` passes."""
        position = self.state_names.index(state)
        with deadline(timeout):
            tests, passing = self._satisfaction
        return frozenset(tests[test] for test in np.flatnonzero(passing[:, position]).tolist())

    def _double_dual(self, depth: int | None) -> System:
        """Definition 11. Every state is some Sat(s) (Lemma 8), so `depth` cuts nothing off."""
        if not self._shortest_tests():
            return self.minimize(rewards=False)
        try:
            dual = self._passing_sets(None)
        except DualTooLarge:
            return self.minimize(rewards=False)  # the same machine, by Theorem 12
        sats = np.ascontiguousarray(dual.vectors.T)
        keys = _set_keys(sats)
        first_with = {key: state for state, key in reversed(list(enumerate(keys)))}
        classes = Partition(np.array([first_with[key] for key in keys]))
        return self._quotient(classes, search(preimages(dual.successor), sats, keys, 0).successor)


def _set_keys(sets: Flags) -> list[bytes]:
    packed = np.ascontiguousarray(np.packbits(sets, axis=1))
    return packed.view(f"V{packed.shape[1]}").ravel().tolist()


def preimages(successor: Ints) -> Space:
    """Sets of states, which an action takes to the states from which it leads into them."""
    size, actions = successor.shape
    return Space(
        actions,
        lambda sets: _set_keys(sets.take(successor.T.ravel(), axis=1).reshape(-1, size)),
        lambda sets, letters: np.take_along_axis(sets, successor.T[letters], axis=1),
    )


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
