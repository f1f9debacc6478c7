"""Systems with chance in them: POPAs and DASOs (Definitions 2 and 3), and POMDPs (Definition 4).

Each row of probabilities is divided by its sum, which may miss 1 by at most 1e-4.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from sitcalc.errors import TheoryError
from sitcalc.systems.experiments import Alphabet, Step
from sitcalc.systems.linear import filtering, probes
from sitcalc.systems.linear.kernel import Kernel, by_arrival
from sitcalc.systems.names import Name, Names, text
from sitcalc.systems.rewards import Payoff
from sitcalc.systems.storage import modular
from sitcalc.systems.storage.arrays import Array, Floats, Ints, Partition, frozen
from sitcalc.systems.storage.tables import ROUNDING, Table
from sitcalc.systems.system import Start, System, distribution


class Stochastic(System):
    start_table: Table

    @property
    def start(self) -> Floats:
        """The probability of starting in each state."""
        return self.start_table.dense()[0]

    def _run(self, start: Table, steps: Sequence[Step]) -> filtering.Outcome:
        return filtering.run(self.kernel, start.dense()[0], steps)

    def _meaning(self, steps: Sequence[Step]) -> Array:
        return self.kernel.exact.of_experiment(steps)

    def _classes(self) -> Partition:
        return probes.equivalent_states(self.kernel)

    def _difference(self, first: int, second: int) -> list[Step] | None:
        weights = np.zeros(self.kernel.size, np.int64)
        weights[first] += 1
        weights[second] -= 1
        return probes.shortest_difference(self.kernel, weights % modular.PRIME, weights * 1.0)

    def _merged_parts(self, classes: Partition) -> dict[str, Any]:
        start = self.start_table
        return {
            "state_names": self.state_names.merged(classes),
            "alphabet": self.alphabet,
            "start_table": start.with_columns(classes.block[start.column], len(classes)),
        }

    def _dual(self, depth: int | None) -> System:
        from sitcalc.systems.duals import dual

        return dual(self, depth)

    def _double_dual(self, depth: int | None) -> System:
        from sitcalc.systems.duals import double_dual

        return double_dual(self, depth)


class POPA(Stochastic):
    """Random moves, and states that each show each observation with some probability.

    The rows of `observations` need not sum to 1. With certain moves this is a DASO.
    """

    moves: Table
    """τ, with a row for each action and state."""
    shows: Table
    """γ, with a row for each state."""

    def __init__(
        self,
        transitions: Any,
        observations: Any,
        start: Start = None,
        *,
        states: Iterable[Name] | None = None,
        actions: Iterable[Name] | None = None,
        observation_names: Iterable[Name] | None = None,
    ) -> None:
        """Arrays A x S x S and S x O. Any matrix may be sparse, or hold Fractions."""
        moves, state_names, action_names = _transitions(transitions, states, actions)
        shows = _sightings(observations)
        if len(shows) != len(state_names):
            raise TheoryError(f"observations has {len(shows)} rows, for {len(state_names)} states")
        seen = Names.given("observation", observation_names, shows.width)
        vars(self).update(
            state_names=state_names,
            alphabet=Alphabet(action_names, seen, True),
            start_table=starting_table(state_names, start),
            moves=moves,
            shows=shows,
        )

    @cached_property
    def kernel(self) -> Kernel:
        return Kernel.in_states(self.moves, np.arange(len(self.shows)), self.shows)

    def shown(self, state: Name) -> dict[Name, float]:
        """γ: the probability of each observation that a state can show."""
        row = self.shows.take(np.array([self.state_names.index(state)]))
        seen = (self.observations[column] for column in row.column.tolist())
        return dict(zip(seen, row.floats.tolist(), strict=True))

    def _quotient(self, classes: Partition) -> POPA:
        rows = np.arange(0, len(self.moves), len(self.shows))[:, None] + classes.firsts
        moves = self.moves.take(rows.ravel())
        return POPA.of_parts(
            moves=moves.with_columns(classes.block[moves.column], len(classes)),
            shows=self.shows.take(classes.firsts),
            **self._merged_parts(classes),
        )


class POMDP(Stochastic):
    """Random moves, each of which shows one observation.

    >>> tiger = POMDP([[[1, 0], [0, 1]]], [[[0.75, 0.25], [0.25, 0.75]]], actions=["listen"])
    >>> tiger.belief([("listen", 0)]).tolist()
    [0.75, 0.25]
    """

    joint: Kernel

    def __init__(
        self,
        transitions: Any,
        observations: Any,
        start: Start = None,
        *,
        states: Iterable[Name] | None = None,
        actions: Iterable[Name] | None = None,
        observation_names: Iterable[Name] | None = None,
        rewards: Any = None,
        discount: float | None = None,
    ) -> None:
        """Arrays A x S x S and A x S x O, and A x S for `rewards`.

        The matrix of an action may be sparse, or hold Fractions. An observation depends on the
        action and on the state entered.
        """
        moves, state_names, action_names = _transitions(transitions, states, actions)
        matrices = _per_action(observations, "observations")
        size, width = len(state_names), matrices[0].width
        if [(len(m), m.width) for m in matrices] != [(size, width)] * len(action_names):
            raise TheoryError(
                f"observations must be {len(action_names)} matrices of one shape, "
                f"each with a row for each of the {size} states"
            )
        shows = Table.stacked(matrices)
        _check_rows(shows, "observations on entering", state_names, action_names)
        seen = Names.given("observation", observation_names, width)
        action, target = np.divmod(np.arange(len(shows)), size)
        vars(self).update(
            state_names=state_names,
            alphabet=Alphabet(action_names, seen, False),
            start_table=starting_table(state_names, start),
            joint=Kernel.on_moves(by_arrival(moves), action, target, shows, size),
            payoff=Payoff.checked(rewards, discount, (len(action_names), size)),
        )

    @property
    def kernel(self) -> Kernel:
        return self.joint

    @property
    def rewards(self) -> Floats | None:
        """The expected reward of each action in each state; a cost if `payoff.costs`."""
        return self.payoff.expected

    @property
    def discount(self) -> float | None:
        return self.payoff.discount

    def _quotient(self, classes: Partition) -> POMDP:
        return POMDP.of_parts(
            joint=self.kernel.quotient(classes),
            **self._merged_parts(classes),
        )


def daso(successor: Ints, shows: Floats, **parts: Any) -> POPA:
    """From a table of moves, states by actions, in which negative ones are cut off."""
    return POPA.of_parts(
        moves=Table.certain(frozen(successor).T.ravel(), len(successor)),
        shows=_sightings(np.minimum(shows, 1)),
        **parts,
    )


def _sightings(matrix: Any) -> Table:
    """γ of a POPA. Only a row that misses 1 by mere rounding is taken for a distribution."""
    table = Table.of_matrix(matrix, "observations", scaled=False)
    return replace(table, scaled=abs(table.sums - 1) <= ROUNDING)


def starting_table(states: Names, start: Start) -> Table:
    if start is None:
        return Table.of_matrix(np.ones((1, len(states))), "start")
    return distribution(states, start, TheoryError)


def _per_action(matrices: Any, what: str) -> list[Table]:
    if not isinstance(matrices, Iterable) or isinstance(matrices, str | dict):
        raise TheoryError(f"{what} must be a sequence with a matrix for each action")
    tables = [Table.of_matrix(matrix, f"{what}[{at}]") for at, matrix in enumerate(matrices)]
    if not tables:
        raise TheoryError(f"{what} is empty, but a system needs at least one action")
    return tables


def _transitions(
    matrices: Any, states: Iterable[Name] | None, actions: Iterable[Name] | None
) -> tuple[Table, Names, Names]:
    tables = _per_action(matrices, "transitions")
    size = len(tables[0])
    if size == 0 or any((len(table), table.width) != (size, size) for table in tables):
        raise TheoryError("transitions must be square matrices of one size, with a row or more")
    moves = Table.stacked(tables)
    names = Names.given("state", states, size), Names.given("action", actions, len(tables))
    _check_rows(moves, "moves from", *names)
    return moves, *names


def _check_rows(table: Table, what: str, states: Names, actions: Names) -> None:
    table.check_rows(lambda row, why: TheoryError(row_fault(what, row, why, states, actions)))


def row_fault(what: str, row: int, complaint: str, states: Names, actions: Names) -> str:
    action, state = divmod(row, len(states))
    place = f"`{text(states[state])}` under `{text(actions[action])}`"
    return f"the probabilities of the {what} {place} {complaint}"
