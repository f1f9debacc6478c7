"""The matrices ⟨s|aω|q⟩ of Definition 17, applied without being formed, in floats or exactly.

A matrix of vectors has a row for each state and a column for each vector.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from sitcalc.deadline import check_deadline
from sitcalc.systems.experiments import Step
from sitcalc.systems.storage import modular
from sitcalc.systems.storage.arrays import Array, Ints, offsets
from sitcalc.systems.storage.tables import Table

if TYPE_CHECKING:
    from sitcalc.systems.linear.kernel import Kernel


class Pattern:
    """Where the entries of a sparse matrix go. Entries in one place add up."""

    def __init__(self, row: Ints, column: Ints, shape: tuple[int, int]) -> None:
        self._order = np.argsort(row, kind="stable")
        self._columns = column[self._order].astype(np.int32)
        self._bounds, self._shape = offsets(row, shape[0]).astype(np.int32), shape

    def filled(self, values: Array) -> Any:
        return csr_array((values[self._order], self._columns, self._bounds), self._shape)


class ResidueMatrix:
    def __init__(self, pattern: Pattern, values: Ints) -> None:
        self._wrapping = pattern.filled(values.astype(np.uint64))
        self._rough = pattern.filled(values.astype(float))

    def __matmul__(self, vectors: Ints) -> Ints:
        wrapped = (self._wrapping @ vectors.astype(np.uint64)).view(np.int64)
        return modular.reduced(wrapped, self._rough @ vectors.astype(float))


class Reals:
    dtype = np.dtype(np.float64)

    def values(self, table: Table) -> Array:
        return table.floats

    def times(self, left: Array, right: Array) -> Array:
        return left * right

    def matrix(self, pattern: Pattern, values: Array) -> Any:
        return pattern.filled(values)

    def random(self, rng: np.random.Generator, count: int) -> Array:
        return rng.standard_normal(count)


class Residues:
    dtype = np.dtype(np.int64)

    def values(self, table: Table) -> Array:
        return table.residues

    def times(self, left: Array, right: Array) -> Array:
        return modular.times(left, right)

    def matrix(self, pattern: Pattern, values: Array) -> Any:
        return ResidueMatrix(pattern, values)

    def random(self, rng: np.random.Generator, count: int) -> Array:
        return rng.integers(1, modular.PRIME, count)


class Operators:
    def __init__(self, kernel: Kernel, field: Reals | Residues) -> None:
        self.kernel, self.field = kernel, field
        self._move_values, self._show_values = map(field.values, (kernel.moves, kernel.shows))
        self._backward_by_action: dict[int, Any] = {}
        self._forward_by_action: dict[int, tuple[Any, Any]] = {}

    def ones(self) -> Array:
        """The empty experiment, which every state passes."""
        return np.ones((self.kernel.size, 1), self.field.dtype)

    def _matrix(self, row: Ints, column: Ints, values: Array, shape: tuple[int, int]) -> Any:
        return self.field.matrix(Pattern(row, column, shape), values)

    def _moves(self, entries: slice, arrivals: slice, forward: bool) -> Any:
        moves, size = self.kernel.moves, self.kernel.size
        source, arrival = moves.row[entries] % size, moves.column[entries] - arrivals.start
        values, count = self._move_values[entries], arrivals.stop - arrivals.start
        if forward:
            return self._matrix(arrival, source, values, (count, size))
        return self._matrix(source, arrival, values, (size, count))

    @cached_property
    def _backward(self) -> Any:
        return self._moves(slice(None), slice(0, len(self.kernel.action)), forward=False)

    @cached_property
    def _forward(self) -> Any:
        return self._moves(slice(None), slice(0, len(self.kernel.action)), forward=True)

    @cached_property
    def shows(self) -> Any:
        table = self.kernel.shows
        return self._matrix(table.row, table.column, self._show_values, (len(table), table.width))

    def _sighting(self, action: int, observation: int) -> Array:
        """The probability of an observation at each arrival of an action."""
        kernel = self.kernel
        chance = np.full(len(kernel.shows), observation == kernel.unseen, self.field.dtype)
        if observation != kernel.unseen:
            entries = kernel.sightings(observation)
            chance[kernel.shows.row[entries]] = self._show_values[entries]
        return chance[kernel.view[kernel.arrivals(action)]]

    def before(self, letters: Ints, vectors: Array) -> Array:
        """From the vectors ⟨·|e⟩ to ⟨·|aω e⟩, each with a letter of its own."""
        check_deadline()
        kernel = self.kernel
        actions, observations = np.divmod(letters, len(kernel.sees))
        result = np.empty(vectors.shape, self.field.dtype)
        for action in np.unique(actions).tolist():
            chosen, arrivals = np.flatnonzero(actions == action), kernel.arrivals(action)
            if action not in self._backward_by_action:
                moves = self._moves(kernel.entries(action), arrivals, forward=False)
                self._backward_by_action[action] = moves
            distinct, which = np.unique(observations[chosen], return_inverse=True)
            seen = np.column_stack([self._sighting(action, o) for o in distinct.tolist()])
            entered = self.field.times(seen[:, which], vectors[:, chosen][kernel.target[arrivals]])
            result[:, chosen] = self._backward_by_action[action] @ entered
        return result

    def of_letters(self, letters: Ints) -> Array:
        """⟨·|e⟩ for experiments of one step, each in a row."""
        return self.before(letters, self.ones().repeat(len(letters), axis=1)).T

    def of_experiment(self, steps: Sequence[Step]) -> Array:
        """⟨s|e⟩ for every s."""
        vector = self.ones()
        for step in reversed(steps):
            vector = self.before(np.array([self.kernel.letter(step)]), vector)
        return vector[:, 0]

    def after(self, letter: int, weights: Array) -> Array:
        """Weights on states, carried through one step."""
        kernel, (action, observation) = self.kernel, self.kernel.step(letter)
        if action not in self._forward_by_action:
            arrivals = kernel.arrivals(action)
            target = kernel.target[arrivals]
            shape, ones = (kernel.size, len(target)), np.ones(len(target), self.field.dtype)
            self._forward_by_action[action] = (
                self._moves(kernel.entries(action), arrivals, forward=True),
                self._matrix(target, np.arange(len(target)), ones, shape),
            )
        moves, entering = self._forward_by_action[action]
        seen = self._sighting(action, observation)[:, None]
        return entering @ self.field.times(seen, moves @ weights)

    def before_any(self, vectors: Array, rng: np.random.Generator, blind: bool = False) -> Array:
        """`before`, for a random combination of all letters; if `blind`, of those that do not look.

        A linear condition that this meets is met by every letter (Schwartz and Zippel).
        """
        check_deadline()
        kernel, field = self.kernel, self.field
        weight = (field.random(rng, len(kernel.acts)) * kernel.acts)[kernel.action]
        if not blind:
            sees = field.random(rng, len(kernel.sees)) * kernel.sees
            weight = field.times(weight, (self.shows @ sees[:-1] + sees[-1])[kernel.view])
        return self._backward @ field.times(weight[:, None], vectors[kernel.target])

    @cached_property
    def _fan(self) -> tuple[Pattern, Ints, Array]:
        kernel = self.kernel
        seeing, entry = kernel.arrival_sightings()
        count = len(kernel.action)
        arrival = np.concatenate([seeing, np.arange(count)])
        seen = np.concatenate([kernel.shows.column[entry], np.full(count, kernel.unseen)])
        chance = np.concatenate([self._show_values[entry], np.ones(count, self.field.dtype)])
        letter = kernel.action[arrival] * len(kernel.sees) + seen
        shape = len(kernel.acts) * len(kernel.sees), kernel.size
        return Pattern(letter, kernel.target[arrival], shape), arrival, chance

    def after_each(self, weights: Array) -> Any:
        """A sparse matrix whose row for each letter is `after` of one vector of weights."""
        pattern, arrival, chance = self._fan
        return self.field.matrix(
            pattern, self.field.times((self._forward @ weights)[arrival], chance)
        )
