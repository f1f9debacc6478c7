"""Deterministic Kripke automata (Definition 1)."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from sitcalc.deadline import check_deadline, deadline
from sitcalc.errors import LimitExceeded, QueryError, TheoryError
from sitcalc.systems.deterministic import Deterministic, check_rows, tabulate
from sitcalc.systems.duals.limits import MOST_CELLS, MOST_STATES
from sitcalc.systems.experiments import Alphabet, Step
from sitcalc.systems.linear.kernel import Kernel
from sitcalc.systems.listing import ONE, Listing, certain_moves, listed
from sitcalc.systems.names import Name, Names, text, unknown
from sitcalc.systems.storage.arrays import Flags, Ints, frozen
from sitcalc.systems.storage.tables import Table


class Automaton(Deterministic):
    """States that each show a set of observations. A DFA has the one observation `accept`.

    A missing move leads to a sink that shows nothing.

    >>> switch = Automaton({"off": {"flip": "on"}, "on": {"flip": "off"}}, {"on": {"lit"}}, "off")
    >>> switch.probability([("flip", "lit")])
    1.0
    """

    lights: Sequence[tuple[int, ...]]
    """For each label, the positions of the observations that it shows."""

    def __init__(
        self,
        transitions: Mapping[Any, Mapping[Any, Any]],
        observations: Mapping[Any, Any],
        start: Name = None,
        *,
        actions: Iterable[Name] = (),
        observation_names: Iterable[Name] = (),
    ) -> None:
        """`actions` and `observation_names` fix an order, and may add names that no state uses."""
        check_rows(transitions)
        _check_observations(observations)
        states, action_names, successor, first = tabulate(transitions, observations, actions, start)
        seen = {name: at for at, name in enumerate(dict.fromkeys(observation_names))}
        labels: dict[frozenset[Name], int] = {}
        label = [labels.setdefault(_as_set(observations.get(s)), len(labels)) for s in states]
        lights = [
            tuple(sorted(seen.setdefault(name, len(seen)) for name in sorted(shown, key=text)))
            for shown in labels
        ]
        vars(self).update(
            state_names=states,
            alphabet=Alphabet(action_names, Names.given("observation", seen, len(seen)), True),
            start_table=first,
            successor=successor,
            label=np.array(label),
            lights=lights,
        )

    @classmethod
    def from_arrays(
        cls,
        successor: Any,
        label: Any,
        start: Name = None,
        *,
        states: Iterable[Name] | None = None,
        actions: Iterable[Name] | None = None,
    ) -> Automaton:
        """From integer arrays, states by actions and states. Each label is an observation.

        It starts in the first state unless `start` names another.

        >>> Automaton.from_arrays([[1], [2], [1]], [0, 7, 7]).minimize().states
        (0, 1)
        """
        moves, shown = _integers(successor, "successor", 2), _integers(label, "label", 1)
        if not 0 < len(moves) == len(shown):
            raise TheoryError(f"successor has {len(moves)} rows and label has {len(shown)} entries")
        if moves.size and (moves.min() < 0 or moves.max() >= len(moves)):
            state, action = np.argwhere((moves < 0) | (moves >= len(moves)))[0]
            raise TheoryError(
                f"successor[{state}, {action}] is {moves[state, action]}, "
                f"but the states are 0 to {len(moves) - 1}"
            )
        names, observations = Names.given("state", states, len(moves)), np.unique(shown)
        action_names = Names.given("action", actions, moves.shape[1])
        first = 0 if start is None else names.find(start)
        if first is None:
            raise TheoryError(f"start: {unknown('state', start, names)}")
        return cls.of_parts(
            state_names=names,
            alphabet=Alphabet(action_names, Names("observation", observations), True),
            start_table=Table.certain(np.array([first]), len(moves)),
            successor=frozen(moves),
            label=np.searchsorted(observations, shown),
            lights=[(at,) for at in range(len(observations))],
        )

    @classmethod
    def determinize(
        cls,
        transitions: Mapping[Any, Mapping[Any, Any]],
        observations: Mapping[Any, Any],
        start: Any,
        *,
        timeout: float | None = None,
    ) -> Automaton:
        """The subset construction. Moves, and `start`, are sets of states or single states.

        A set shows all that its members show. The action None is a move that needs no action.

        >>> guess = Automaton.determinize({"p": {"a": {"p", "q"}}}, {"q": {"accept"}}, "p")
        >>> list(map(sorted, guess.states))
        [['p'], ['p', 'q']]
        """
        check_rows(transitions)
        _check_observations(observations)
        known = dict.fromkeys([*transitions, *observations])
        moves = {
            s: {a: _states(to, known) for a, to in row.items()} for s, row in transitions.items()
        }
        first = _states(start, known)
        mentioned = known.keys() | {t for row in moves.values() for to in row.values() for t in to}
        if not first:
            raise TheoryError("the subset construction needs a start state")
        for state in first - mentioned:
            raise TheoryError(f"start: {unknown('state', state, known)}")
        with deadline(timeout):
            subsets = _subsets(moves, first)
        shown = {state: _as_set(lights) for state, lights in observations.items()}
        names = [name for lights in shown.values() for name in sorted(lights, key=text)]
        joint = {subset: {o for s in subset for o in shown.get(s, ())} for subset in subsets}
        return cls(subsets, joint, next(iter(subsets)), observation_names=names)

    def shown(self, state: Name) -> frozenset[Name]:
        """γ: the observations of a state.

        >>> Automaton({"on": {}}, {"on": {"lit"}}).shown("on")
        frozenset({'lit'})
        """
        lights = self.lights[self.label[self.state_names.index(state)]]
        return frozenset(self.observations[light] for light in lights)

    def brzozowski(self, *, timeout: float | None = None) -> Automaton:
        """The smallest acceptor of the same words, by taking the dual twice.

        Unlike `minimize`, this drops unreachable states, and it may take exponential time.

        >>> ring = Automaton({n: {"a": (n + 1) % 4} for n in range(4)}, {0: "even", 2: "even"}, 0)
        >>> len(ring.brzozowski().states)
        2
        """
        if len(self.observations) != 1:
            raise QueryError("Brzozowski's method needs an automaton with exactly one observation")
        with deadline(timeout):
            return self._reversed()._reversed()

    def _reversed(self) -> Automaton:
        """The dual, of whose observations only the start is kept: it accepts words backwards."""
        self.require_complete()
        if not self.has_one_start:
            raise QueryError("an acceptor has one start state, and this automaton has several")
        start, found = self.starting().column[0], self.dual_graph()
        return self.of_parts(
            state_names=Names("state", np.arange(len(found.vectors))),
            alphabet=self.alphabet,
            start_table=Table.certain(np.zeros(1, np.intp), len(found.vectors)),
            successor=frozen(found.successor),
            label=found.vectors[:, start].astype(np.intp),
            lights=[(), (0,)],
        )

    @cached_property
    def _shows(self) -> Table:
        rows = [dict.fromkeys(lights, 1) for lights in self.lights]
        return Table.of_rows(rows, self.alphabet.unseen, scaled=False)

    @cached_property
    def kernel(self) -> Kernel:
        moves = Table.certain(self.successor.T.ravel(), len(self.successor))
        return Kernel.in_states(moves, self.label, self._shows)

    def listing(self) -> Listing:
        shown = [{self.observations[light]: ONE for light in lights} for lights in self.lights]
        shows = dict(zip(self.states, map(shown.__getitem__, self.label.tolist()), strict=True))
        return replace(listed(self, "moore", certain_moves(self, self.successor)), shows=shows)

    def _dual(self, depth: int | None) -> Automaton:
        return dual_automaton(self, depth)

    def _shortest_tests(self) -> list[Step]:
        return [(self.alphabet.stay, seen) for seen in range(self.alphabet.unseen)]

    def _passes(self, step: Step, before: Ints, after: Ints) -> Flags:
        labels = self.label[after]
        if len(labels) < len(self.lights):
            return np.array([step[1] in self.lights[label] for label in labels.tolist()])
        lit = np.zeros(len(self.lights), bool)
        lit[self._shows.row[self._shows.column == step[1]]] = True
        return lit[labels]

    def outcomes(self, state: int) -> set[Step]:
        return {(self.alphabet.stay, seen) for seen in self.lights[self.label[state]]}

    def _own_parts(self, states: Ints) -> dict[str, Any]:
        return {"lights": self.lights}


def dual_automaton(machine: Deterministic, depth: int | None) -> Automaton:
    """With one shortest test, as in an acceptor, the dual starts there."""
    dual, alphabet = machine.dual_graph(depth), machine.alphabet
    is_single = alphabet.unseen * (1 if alphabet.in_states else alphabet.stay) == 1
    return Automaton.of_parts(
        state_names=Names("state", machine.test_names(dual)),
        alphabet=Alphabet(alphabet.actions, machine.state_names.in_role("observation"), True),
        start_table=Table.certain(np.zeros(1, np.intp), len(dual)) if is_single else None,
        complete=dual.complete,
        successor=frozen(dual.successor),
        label=np.arange(len(dual)),
        lights=_Passing(dual.vectors),
    )


class _Passing(Sequence[tuple[int, ...]]):
    """The states that pass each test, listed only when they are asked for."""

    def __init__(self, sets: Flags) -> None:
        self._sets = sets

    def __len__(self) -> int:
        return len(self._sets)

    def __getitem__(self, test: Any) -> Any:
        return tuple(self._sets[test].nonzero()[0].tolist())


def _check_observations(observations: Any) -> None:
    if not isinstance(observations, Mapping):
        raise TheoryError("observations must map states to the sets that they show")


def _as_set(names: Any) -> frozenset[Name]:
    """One name, or a collection of them."""
    try:
        if isinstance(names, Set | list | tuple):
            return frozenset(names)
        return frozenset(() if names is None else [names])
    except TypeError:
        raise TheoryError(f"{names!r} is not a name or a set of names") from None


def _states(targets: Any, known: Mapping[Name, None]) -> frozenset[Name]:
    is_state = isinstance(targets, tuple | frozenset) and targets in known
    return frozenset([targets]) if is_state else _as_set(targets)


def _integers(values: Any, what: str, dimensions: int) -> Ints:
    try:
        array = np.asarray(values)
    except ValueError:
        raise TheoryError(f"the rows of {what} differ in length") from None
    if array.ndim != dimensions or (array.size and array.dtype.kind not in "biu"):
        shape = "states by actions" if dimensions == 2 else "one for each state"
        raise TheoryError(f"{what} must be an array of integers, {shape}")
    return array.astype(np.intp)


def _subsets(
    moves: Mapping[Name, Mapping[Name, frozenset[Name]]], start: frozenset[Name]
) -> dict[frozenset[Name], dict[Name, frozenset[Name]]]:
    """The moves between the sets of states that can be reached."""
    actions = dict.fromkeys(action for row in moves.values() for action in row)
    by_action = {a: {s: row[a] for s, row in moves.items() if a in row} for a in [*actions, None]}

    def image(states: Iterable[Name], action: Name) -> frozenset[Name]:
        return frozenset().union(*filter(None, map(by_action[action].get, states)))

    def closed(states: frozenset[Name]) -> frozenset[Name]:
        new = states
        while by_action[None] and (new := image(new, None) - states):
            states |= new
        return states

    queue, cells = [closed(start)], 0
    known, table = {queue[0]: queue[0]}, {}
    for subset in queue:
        check_deadline()
        row = table[subset] = {a: closed(image(subset, a)) for a in actions if a is not None}
        for action, target in row.items():
            if target not in known:
                queue.append(target)
            row[action] = known.setdefault(target, target)
        cells += len(subset) + len(row)
        if len(queue) > MOST_STATES or cells > MOST_CELLS:
            raise LimitExceeded(f"the subset construction passed its limit at {len(queue):,} sets")
    return table
