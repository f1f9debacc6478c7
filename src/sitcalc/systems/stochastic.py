"""Systems with chance in them: POPAs and DASOs (Definitions 2 and 3), and POMDPs (Definition 4).

Each row of probabilities is divided by its sum, which may miss 1 by at most 1e-4.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import TheoryError
from sitcalc.systems.experiments import Alphabet, Step, Test
from sitcalc.systems.linear import filtering, probes
from sitcalc.systems.linear.kernel import Kernel, by_arrival
from sitcalc.systems.listing import Listing, certain_moves, listed, named, random_moves
from sitcalc.systems.names import Name, Names, text
from sitcalc.systems.rewards import Payoff
from sitcalc.systems.storage import modular
from sitcalc.systems.storage.arrays import CUT, Array, Floats, Ints, Partition, frozen
from sitcalc.systems.storage.tables import ROUNDING, Row, Table, summed
from sitcalc.systems.system import Start, System, distribution

if TYPE_CHECKING:
    from sitcalc.systems.duals.graph import DualGraph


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
        """A POPA's tests look once, at the end. A POMDP's experiments may look after any action."""
        from sitcalc.systems.duals.definitions import stochastic_dual

        kernel, alphabet = self.kernel, self.alphabet
        tests, letters = kernel.letters, np.append(kernel.blind_letters, kernel.letters)
        if alphabet.in_states:
            tests = kernel.letter((alphabet.stay, 0)) + np.arange(kernel.unseen)
            letters = kernel.blind_letters
        if not len(tests):
            raise TheoryError("this system has no observations, so its dual has no states")
        dual, shows = stochastic_dual(kernel, tests, letters, depth, 0 if alphabet.in_states else 1)
        pairs = (alphabet.experiment(map(kernel.step, part.tolist())) for part in (tests, letters))
        names = Names("state", dual.tests(*pairs))
        return daso(
            dual.successor[:, : alphabet.stay],
            shows,
            state_names=names,
            alphabet=Alphabet(alphabet.actions, self.state_names.in_role("observation"), True),
            start_table=starting_table(names, None),
            complete=dual.complete,
        )

    def _double_dual_parts(
        self, depth: int | None
    ) -> tuple[DualGraph, Partition, Floats, dict[str, Any]]:
        """The graph, the class of each state, the mixtures, and what every system needs."""
        from sitcalc.systems.duals.definitions import stochastic_double_dual

        in_states, start = self.alphabet.in_states, self.start_table
        double, classes, mixtures = stochastic_double_dual(
            self.kernel, len(self.partition), in_states, depth
        )
        names = [Reached(self.states[first], ()) for first in classes.firsts.tolist()]
        for parent, action in double.origins:
            names.append(
                Reached(names[parent].state, (*names[parent].actions, self.actions[action]))
            )
        parts = {
            "state_names": self.state_names.merged(classes, names[len(classes) :]),
            "alphabet": self.alphabet,
            "start_table": start.with_columns(classes.block[start.column], len(double)),
            "complete": double.complete,
        }
        return double, classes, mixtures, parts


@dataclass(frozen=True)
class Reached:
    """Names a state of a double dual: where some actions lead from a state, with nothing seen."""

    state: Name
    actions: tuple[Name, ...]

    def __str__(self) -> str:
        return f"{text(self.state)} after {' '.join(map(text, self.actions))}"


class POPA(Stochastic):
    """Random moves, and states that each show each observation with some probability.

    The rows of `observations` need not sum to 1. With certain moves this is a DASO.

    >>> POPA([[[0.5, 0.5], [0, 1]]], [[0], [0.5]], start=0).probability([(0, 0)])
    0.25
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
        """γ: the probability of each observation that a state can show.

        >>> POPA([[[1]]], [[0.5]], observation_names=["red"]).shown(0)
        {'red': 0.5}
        """
        row = self.shows.take(np.array([self.state_names.index(state)]))
        seen = (self.observations[column] for column in row.column.tolist())
        return dict(zip(seen, row.floats.tolist(), strict=True))

    def listing(self) -> Listing:
        rows = (named(row, self.observations) for row in self.shows.fractions())
        shows = dict(zip(self.states, rows, strict=True))
        return replace(listed(self, "popa", random_moves(self)), shows=shows)

    def _double_dual(self, depth: int | None) -> POPA:
        double, _, mixtures, parts = self._double_dual_parts(depth)
        return daso(double.successor, mixtures @ self.shows.dense(), **parts)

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

    def listing(self) -> Listing:
        listing, payoff = listed(self, "pomdp", random_moves(self)), self.payoff
        if self.rewards is not None:
            rows = (dict(zip(self.actions, row, strict=True)) for row in self.rewards.T.tolist())
            listing.rewards = dict(zip(self.states, rows, strict=True))
        return replace(
            listing,
            discount=self.discount,
            costs=payoff.costs,
            fully_observed=payoff.fully_observed,
        )

    def _double_dual(self, depth: int | None) -> DoubleDual:
        """It has rewards only if the states that it merges earn the same."""
        double, classes, mixtures, parts = self._double_dual_parts(depth)
        merges_alike = len(self.partition_with_rewards) == len(classes)
        rewards = self.rewards if merges_alike and not self.payoff.fully_observed else None
        return DoubleDual.of_parts(
            payoff=self.payoff.of_states(None if rewards is None else rewards @ mixtures.T),
            primal=self,
            depth=depth,
            successor=frozen(double.successor),
            mixtures=frozen(mixtures),
            _origins=double.origins,
            _seeds=classes,
            **parts,
        )

    def _quotient(self, classes: Partition) -> POMDP:
        return POMDP.of_parts(
            joint=self.kernel.quotient(classes),
            **self._merged_parts(classes),
        )


class DoubleDual(POMDP):
    """The double dual of a POMDP: certain moves, between states that are bundles of predictions.

    `probability(e, start)` is γ″(start, [e]) of Theorem 25, which is not a product over steps.
    The moves never depend on what is seen, and so neither do `belief` and `end`.
    """

    primal: Stochastic
    depth: int | None
    successor: Ints
    mixtures: Floats
    """For each state, a distribution over the states of `primal` that predicts the same."""
    _origins: list[tuple[int, int]]
    _seeds: Partition

    def _run(self, start: Table, steps: Sequence[Step]) -> filtering.Outcome:
        states, weights = start.column, start.floats
        outcome = filtering.run(self.primal.kernel, weights @ self.mixtures[states], steps)
        if outcome.impossible_at is not None:
            return outcome
        if len(states) > 1:
            chances = [filtering.run(self.primal.kernel, self.mixtures[s], steps) for s in states]
            logs = np.log(weights) + [chance.log_probability for chance in chances]
            weights = np.exp(logs - logs.max())
        for action, _ in steps:
            states = np.where(states == CUT, CUT, self.successor[states, action])
        return filtering.Outcome(outcome.probability, states, weights / weights.sum())

    @cached_property
    def kernel(self) -> Kernel:
        """A POMDP on these states that predicts the same: each acts as its mixture does."""
        primal, size = self.primal.kernel, self.primal.kernel.size
        moves, target = primal.moves.fractions(), primal.target.tolist()
        mixtures = [{first: Fraction(1)} for first in self._seeds.firsts.tolist()]

        def arrivals(mixture: Row, action: int) -> Row:
            check_deadline()
            rows = ((moves[action * size + state], share) for state, share in mixture.items())
            return summed((to, share * chance) for row, share in rows for to, chance in row.items())

        for parent, action in self._origins:
            reached = arrivals(mixtures[parent], action)
            mixtures.append(summed((target[to], chance) for to, chance in reached.items()))
        rows = [arrivals(mixture, a) for a in range(len(self.actions)) for mixture in mixtures]
        table, entered = Table.of_rows(rows, len(target)), self._seeds.block[primal.target]
        return Kernel.on_moves(table, primal.action, entered, primal.shows, len(mixtures))

    def listing(self) -> Listing:
        """Its observations are all experiments. A graph shows the core tests, which fix all."""
        tests = tuple(map(Test, self.primal.psr().core_tests))
        vectors = [self.primal.kernel.real.of_experiment(self.alphabet.steps(t)) for t in tests]
        chances = np.minimum(self.mixtures @ np.array(vectors).T, 1)
        rows = Table.of_matrix(chances, "predictions", scaled=False).fractions()
        shows = {state: named(row, tests) for state, row in zip(self.states, rows, strict=True)}
        listing = listed(self, "popa", certain_moves(self, self.successor))
        return replace(listing, shows=shows, observations=list(tests), double_dual=self)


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
