"""The joint kernel P(next state, observation | state, action), in which every kind of system fits.

A move leads to an *arrival*: an action, the state entered and a row of observation probabilities.
A plain POMDP has one arrival for each action and state. Merging states keeps their arrivals apart,
so a quotient needs no arithmetic and loses nothing.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from sitcalc.systems.experiments import Step
from sitcalc.systems.storage.arrays import Flags, Ints, Partition, gather, offsets
from sitcalc.systems.storage.tables import Table

if TYPE_CHECKING:
    from sitcalc.systems.linear.matrices import Operators


@dataclass(frozen=True, eq=False)
class Kernel:
    size: int
    moves: Table  # from action * size + state to arrivals
    action: Ints  # of each arrival, in rising order
    target: Ints  # of each arrival
    view: Ints  # of each arrival: its row of `shows`
    shows: Table
    acts: Flags  # the actions, and then "do not act", that experiments may use
    sees: Flags  # the observations, and then "do not look"

    @classmethod
    def on_moves(cls, moves: Table, action: Ints, target: Ints, shows: Table, size: int) -> Kernel:
        """For a system that is observed as it moves; `shows` has a row for each arrival."""
        actions = len(moves) // size
        acts, sees = np.arange(actions + 1) < actions, np.arange(shows.width + 1) < shows.width
        return cls(size, moves, action, target, np.arange(len(shows)), shows, acts, sees)

    @classmethod
    def in_states(cls, moves: Table, view: Ints, shows: Table) -> Kernel:
        """For a system that is observed in its states. Looking is one more action."""
        size = len(view)
        moves = Table.stacked([moves, Table.certain(np.arange(size), size)])
        action, target = np.divmod(np.arange(len(moves)), size)
        acts, sees = np.ones(len(moves) // size, bool), np.ones(shows.width + 1, bool)
        return cls(size, by_arrival(moves), action, target, view[target], shows, acts, sees)

    @cached_property
    def real(self) -> Operators:
        from sitcalc.systems.linear.matrices import Operators, Reals

        return Operators(self, Reals())

    @cached_property
    def exact(self) -> Operators:
        from sitcalc.systems.linear.matrices import Operators, Residues

        return Operators(self, Residues())

    @property
    def unseen(self) -> int:
        return self.shows.width

    @cached_property
    def letters(self) -> Ints:
        """The steps that experiments may use, each as one number."""
        return np.flatnonzero(np.outer(self.acts, self.sees))

    @property
    def blind_letters(self) -> Ints:
        """Each action, with nobody looking."""
        return np.arange(len(self.acts) - 1) * len(self.sees) + self.unseen

    def letter(self, step: Step) -> int:
        return step[0] * len(self.sees) + step[1]

    def step(self, letter: int) -> Step:
        return divmod(int(letter), len(self.sees))

    @cached_property
    def arrival_bounds(self) -> Ints:
        return offsets(self.action, len(self.acts))

    def arrivals(self, action: int) -> slice:
        return slice(*self.arrival_bounds[action : action + 2].tolist())

    def entries(self, action: int) -> slice:
        """The part of `moves` that belongs to an action."""
        return slice(*self.moves.bounds[[action * self.size, (action + 1) * self.size]].tolist())

    @cached_property
    def _by_observation(self) -> tuple[Ints, Ints]:
        return np.argsort(self.shows.column, kind="stable"), offsets(self.shows.column, self.unseen)

    def sightings(self, observation: int) -> Ints:
        """The entries of `shows` in one column."""
        order, bounds = self._by_observation
        return order[bounds[observation] : bounds[observation + 1]]

    def arrival_sightings(self) -> tuple[Ints, Ints]:
        """Every pair of an arrival and an entry of its row of `shows`."""
        return gather(self.shows.bounds, self.view)

    def quotient(self, classes: Partition) -> Kernel:
        """Each class moves as its first member does."""
        rows = np.arange(0, len(self.moves), self.size)[:, None] + classes.firsts
        moves = self.moves.take(rows.ravel())
        return replace(self, size=len(classes), moves=moves, target=classes.block[self.target])


def by_arrival(moves: Table) -> Table:
    """Moves between states, as moves to the one arrival of each action and state."""
    return moves.with_columns(moves.row // moves.width * moves.width + moves.column, len(moves))


def side_by_side(
    kernels: Sequence[Kernel], actions: Sequence[Ints], observations: Sequence[Ints], sees: Flags
) -> Kernel:
    """The disjoint union, with each kernel's actions and observations at the given positions."""
    acts = np.logical_and.reduce([kernel.acts for kernel in kernels])
    sizes = np.cumsum([0, *(kernel.size for kernel in kernels)])
    views = np.cumsum([0, *(len(kernel.shows) for kernel in kernels)])
    moves, arrivals, count = [], [], 0
    for action in np.flatnonzero(acts).tolist():
        for side, kernel in enumerate(kernels):
            own = np.append(np.argsort(actions[side]), len(acts) - 1)[action]
            part = kernel.arrivals(own)
            rows = kernel.moves.take(own * kernel.size + np.arange(kernel.size))
            moves.append(rows.with_columns(rows.column - part.start + count, 0))
            target, view = kernel.target[part] + sizes[side], kernel.view[part] + views[side]
            arrivals.append([np.full(len(target), action), target, view])
            count += len(target)
    shows = [
        kernel.shows.with_columns(place[kernel.shows.column], len(sees) - 1)
        for kernel, place in zip(kernels, observations, strict=True)
    ]
    all_moves = replace(Table.stacked(moves), width=count)
    action_of, target, view = np.hstack(arrivals)
    return Kernel(
        int(sizes[-1]), all_moves, action_of, target, view, Table.stacked(shows), acts, sees
    )
