"""Mealy machines: deterministic, with one output on each move."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from sitcalc.errors import TheoryError
from sitcalc.systems.automaton import Automaton, dual_automaton
from sitcalc.systems.deterministic import Deterministic, check_rows, tabulate
from sitcalc.systems.experiments import Alphabet, Step
from sitcalc.systems.linear.kernel import Kernel
from sitcalc.systems.listing import Listing, certain_moves, listed
from sitcalc.systems.names import Name, Names, fresh, text
from sitcalc.systems.storage.arrays import Flags, Ints, frozen, ranks
from sitcalc.systems.storage.tables import Table


class Mealy(Deterministic):
    """A machine whose tests are a word and its last output.

    A missing move gives the output `undefined` and leads to a sink, where all moves do so.

    >>> toggle = Mealy({"a": {"go": ("b", "tick")}, "b": {"go": ("a", "tock")}}, "a")
    >>> toggle.distinguish("a", "b")
    [('go', 'tick')]
    """

    output: Ints
    """The position of the output, by state and action."""

    def __init__(
        self,
        transitions: Mapping[Any, Mapping[Any, tuple[Any, Any]]],
        start: Name = None,
        *,
        actions: Iterable[Name] = (),
        observation_names: Iterable[Name] = (),
    ) -> None:
        """`actions` and `observation_names` fix an order, and may add names that no move uses."""
        check_rows(transitions)
        outputs = {name: at for at, name in enumerate(dict.fromkeys(observation_names))}
        for state, row in transitions.items():
            for action, move in row.items():
                outputs.setdefault(_output(state, action, move), len(outputs))
        states, inputs, successor, first = tabulate(transitions, (), actions, start, lambda m: m[0])
        if not len(inputs):
            raise TheoryError("a Mealy machine needs at least one move")
        missing = len(outputs)
        rows = [transitions.get(state, {}) for state in states]
        output = np.array(
            [[outputs[row[a][1]] if a in row else missing for a in inputs] for row in rows]
        )
        if (output == missing).any():
            outputs[fresh("undefined", outputs)] = missing
        vars(self).update(
            state_names=states,
            alphabet=Alphabet(inputs, Names.given("observation", outputs, len(outputs)), False),
            start_table=first,
            successor=successor,
            output=frozen(output),
            label=ranks(*output.T),
        )

    @cached_property
    def kernel(self) -> Kernel:
        target, size = self.successor.T.ravel(), len(self.successor)
        arrival = np.arange(len(target))
        shows = Table.certain(self.output.T.ravel(), self.alphabet.unseen)
        return Kernel.on_moves(
            Table.certain(arrival, len(target)), arrival // size, target, shows, size
        )

    def listing(self) -> Listing:
        return listed(self, "mealy", certain_moves(self, self.successor, self.output))

    def _dual(self, depth: int | None) -> Automaton:
        return dual_automaton(self, depth)

    def _shortest_tests(self) -> list[Step]:
        return [(a, o) for a in range(self.alphabet.stay) for o in range(self.alphabet.unseen)]

    def _passes(self, step: Step, before: Ints, after: Ints) -> Flags:
        return self.output[before, step[0]] == step[1]

    def outcomes(self, state: int) -> set[Step]:
        return set(enumerate(self.output[state].tolist()))

    def _own_parts(self, states: Ints) -> dict[str, Any]:
        return {"output": frozen(self.output[states])}


def _output(state: Name, action: Name, move: Any) -> Name:
    if not (isinstance(move, tuple | list) and len(move) == 2 and isinstance(move[1], Hashable)):
        raise TheoryError(
            f"the move of `{text(state)}` on `{text(action)}` is {move!r}, "
            "not a pair of the next state and the output"
        )
    return move[1]
