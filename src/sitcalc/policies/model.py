"""A POMDP as sparse matrices of floats, with its step forward and its step backward.

    forward:   b'(t) = Σ_s b(s) P(t, o | s, a), for each action a and observation o
    backward:  α(s)  = r(s, a) + γ Σ_o Σ_t P(t, o | s, a) α_o(t)

Beliefs are left unnormalised: their total is the probability of the observation. P is kept as a
product, of moves to arrivals and of what arrivals show, since the factors are much sparser.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sitcalc.errors import LimitExceeded
from sitcalc.systems.storage.arrays import Floats, Ints

Sparse = Any  # a scipy CSR array
MOST_ENTRIES = 40_000_000


def compact(rows: Sparse) -> Sparse:
    """With indices of 32 bits. They are much of what a search holds, and scipy keeps 64."""
    rows.indices, rows.indptr = (
        a.astype(np.int32, copy=False) for a in (rows.indices, rows.indptr)
    )
    return rows


class Successors(NamedTuple):
    """Beliefs one step on. `choice` is the row that each came from, times actions, plus action."""

    beliefs: Sparse
    choice: Ints
    observation: Ints


class Moves(NamedTuple):
    """P(target, observation | source, action) as a list of its entries."""

    action: Ints
    source: Ints
    target: Ints
    observation: Ints
    chance: Floats


@dataclass(frozen=True, eq=False)
class Model:
    """An *outcome* is an action, an observation and a target. Outcomes are sorted in that way."""

    moves: Sparse  # states by arrivals
    sightings: Sparse  # arrivals by outcomes
    action: Ints  # of each outcome, as are the next two
    observation: Ints
    target: Ints
    rewards: Floats  # states by actions
    starts: Sparse  # a belief for each thing that can be seen before the first action
    final: Floats  # what each state is worth at the horizon

    @classmethod
    def of_factors(
        cls,
        moves: Sparse,
        arrival: Ints,
        outcomes: tuple[Ints, Ints, Ints],
        chance: Floats,
        rewards: Floats,
        starts: Sparse,
        final: Floats,
    ) -> Model:
        """Each `arrival` has an action, observation and target in `outcomes`, with a `chance`."""
        shape = tuple(int(part.max()) + 1 for part in outcomes)
        distinct, column = np.unique(np.ravel_multi_index(outcomes, shape), return_inverse=True)
        sightings = csr_array((chance, (arrival, column)), (moves.shape[1], len(distinct)))
        if (entries := np.diff(sightings.indptr)[moves.indices].sum()) > MOST_ENTRIES:
            raise LimitExceeded(
                f"a policy is limited to {MOST_ENTRIES:,} combinations of a move and an observation"
                f" that can happen; there are {entries:,}"
            )
        action, observation, target = np.unravel_index(distinct, shape)
        return cls(moves, sightings, action, observation, target, rewards, starts, final)

    @classmethod
    def of_moves(cls, listed: Moves, rewards: Floats, starts: Sparse, final: Floats) -> Model:
        each = np.arange(len(listed.chance))
        moves = csr_array((listed.chance, (listed.source, each)), (len(rewards), len(each)))
        outcomes = listed.action, listed.observation, listed.target
        return cls.of_factors(moves, each, outcomes, np.ones(len(each)), rewards, starts, final)

    @property
    def states(self) -> int:
        return self.rewards.shape[0]

    @property
    def actions(self) -> int:
        return self.rewards.shape[1]

    @cached_property
    def observations(self) -> int:
        return int(self.observation.max()) + 1

    @cached_property
    def _letter(self) -> Ints:
        return self.action * self.observations + self.observation

    def successors(self, beliefs: Sparse) -> Successors:
        """The step forward from each row, for every action and every observation that it allows."""
        joint = beliefs @ self.moves @ self.sightings
        joint.sort_indices()
        letter = self._letter[joint.indices]
        opens = np.append(np.diff(letter, prepend=-1) != 0, True)
        opens[joint.indptr] = True
        bounds = np.flatnonzero(opens)
        rows = csr_array(
            (joint.data, self.target[joint.indices], bounds), (len(bounds) - 1, self.states)
        )
        source = np.searchsorted(joint.indptr, bounds[:-1], side="right") - 1
        action, observation = np.divmod(letter[bounds[:-1]], self.observations)
        return Successors(compact(rows), source * self.actions + action, observation)

    @cached_property
    def _by_action(self) -> list[tuple[list[Sparse], Ints, Ints]]:
        """The factors of an action's P, multiplied out if that is no larger, and its outcomes."""
        bounds, parts = np.searchsorted(self.action, np.arange(self.actions + 1)), []
        for own in map(slice, bounds, bounds[1:]):
            sightings = self.sightings[:, own]
            arrivals = np.flatnonzero(np.diff(sightings.indptr))
            factors = [sightings[arrivals], self.moves[:, arrivals]]
            if (joint := factors[1] @ factors[0]).nnz <= factors[0].nnz + factors[1].nnz:
                factors = [joint]
            parts.append((factors, self.observation[own], self.target[own]))
        return parts

    @cached_property
    def _forward(self) -> list[list[Sparse]]:
        return [[factor.T for factor in reversed(factors)] for factors, *_ in self._by_action]

    def after(self, belief: Floats, action: int, observation: int | None) -> Floats:
        """The step forward from one dense belief. With None, nobody looks."""
        _, seen, target = self._by_action[action]
        for factor in self._forward[action]:
            belief = factor @ belief
        weights = belief if observation is None else belief * (seen == observation)
        return np.bincount(target, weights, self.states).astype(float, copy=False)

    def expectation(self, action: Ints, then: Ints, count: int) -> Callable[[Floats], Floats]:
        """The sum of the step backward, for plans that do `action` and go on by the observation.

        It maps `count` vectors, the columns of a matrix, to one for each plan. Plans are sorted by
        action, and `then[plan, observation]` is a column.
        """
        bounds, groups = np.searchsorted(action, np.arange(self.actions + 1)), []
        for (factors, seen, target), low, high in zip(
            self._by_action, bounds, bounds[1:], strict=False
        ):
            if low < high:
                groups.append((factors, then[low:high].T[seen] + (target * count)[:, None]))

        def apply(vectors: Floats) -> Floats:
            results = []
            for factors, cells in groups:
                result = vectors.take(cells)
                for factor in factors:
                    result = factor @ result
                results.append(result)
            return np.hstack(results)

        return apply
