"""The dual and the double dual of a stochastic system (section 4, and Definitions 21 and 22).

The search runs on residues, where equality is exact. Floats are then filled in along its tree.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import TheoryError
from sitcalc.systems.experiments import Alphabet, Step
from sitcalc.systems.linear import filtering
from sitcalc.systems.linear.kernel import Kernel
from sitcalc.systems.linear.probes import fingerprints
from sitcalc.systems.names import Name, Names, text
from sitcalc.systems.search import CUT, Found, Space, check_size, search
from sitcalc.systems.stochastic import POMDP, POPA, Stochastic, daso, starting_table
from sitcalc.systems.storage import modular
from sitcalc.systems.storage.arrays import Array, Floats, Ints, Partition, frozen, ranks
from sitcalc.systems.storage.tables import Row, Table, summed

if TYPE_CHECKING:
    from sitcalc.systems.linear.matrices import Operators

EXTRA_LENGTH = 1000  # a search that goes this much deeper than there are states is taken as endless


def _keys(first: Ints, second: Ints) -> list[Hashable]:
    """Two residues as one key."""
    return (first.ravel() + 1j * second.ravel()).tolist()


def _floats(found: Found, seeds: Floats, apply: Callable[[Array, Ints], Array]) -> Floats:
    """The vectors that were found, in floats, a level at a time."""
    vectors = np.empty(found.vectors.shape)
    vectors[: len(seeds)] = seeds
    parent, letter = np.array(found.origins, np.intp).reshape(-1, 2).T
    done = 0
    while done < len(parent):
        level = slice(done, done := int(np.searchsorted(parent, len(seeds) + done)))
        vectors[len(seeds) :][level] = apply(vectors[parent[level]], letter[level])
    return vectors


def _blind_letters(kernel: Kernel) -> Ints:
    return np.arange(len(kernel.acts) - 1) * len(kernel.sees) + kernel.unseen


def _put_before(operators: Operators, letters: Ints, vectors: Array, chosen: Ints) -> Array:
    return operators.before(letters[chosen], vectors.T).T


def dual(system: Stochastic, depth: int | None) -> POPA:
    """A POPA's tests look once, at the end. A POMDP's experiments may look after any action."""
    kernel, alphabet = system.kernel, system.alphabet
    exact, letters = kernel.exact, _blind_letters(kernel)
    if alphabet.in_states:
        tests: Ints = kernel.letter((alphabet.stay, 0)) + np.arange(kernel.unseen)
    else:
        tests = kernel.letters
        letters = np.concatenate([letters, tests])
    if not len(tests):
        raise TheoryError("this system has no observations, so its dual has no states")
    check_size(1, len(tests) * kernel.size, depth)
    rng = np.random.default_rng(0)
    fans = [exact.after_each(exact.field.random(rng, kernel.size)) for _ in range(2)]

    def keys(vectors: Ints, letters: Ints = letters) -> list[Hashable]:
        return _keys(*((fan @ vectors.T)[letters].T for fan in fans))

    def seeds(operators: Operators, tests: Ints) -> Array:
        return operators.before(tests, operators.ones().repeat(len(tests), axis=1)).T

    space = Space(len(letters), keys, partial(_put_before, exact, letters), _longest(kernel))
    level = 0 if alphabet.in_states else 1
    found = search(space, seeds(exact, tests), keys(exact.ones().T, tests), depth, level)
    real = kernel.real
    shows = _floats(found, seeds(real, tests[found.seeds]), partial(_put_before, real, letters))
    pairs = (alphabet.experiment(map(kernel.step, part.tolist())) for part in (tests, letters))
    names = Names("state", found.tests(*pairs))
    return daso(
        found.successor[:, : alphabet.stay],
        shows,
        state_names=names,
        alphabet=Alphabet(alphabet.actions, system.state_names.in_role("observation"), True),
        start_table=starting_table(names, None),
        complete=found.complete,
    )


def _longest(kernel: Kernel) -> int:
    return kernel.size + EXTRA_LENGTH


def _move_on(operators: Operators, mixtures: Array, actions: Ints) -> Array:
    moved, letters = np.empty_like(mixtures), _blind_letters(operators.kernel)
    for action in np.unique(actions).tolist():
        chosen = actions == action
        moved[chosen] = operators.after(letters[action], mixtures[chosen].T).T
    return moved


@dataclass(frozen=True)
class Reached:
    """Names a state of a double dual: where some actions lead from a state, with nothing seen."""

    state: Name
    actions: tuple[Name, ...]

    def __str__(self) -> str:
        return f"{text(self.state)} after {' '.join(map(text, self.actions))}"


def double_dual(system: Stochastic, depth: int | None) -> Stochastic:
    """The test αs of the dual is the distribution that α reaches from s, up to equivalence."""
    kernel, size = system.kernel, system.kernel.size
    check_size(len(system.partition), size, depth)
    marks = fingerprints(kernel, len(system.partition), system.alphabet.in_states)
    classes = Partition.by_number(ranks(*marks.T))
    letters = _blind_letters(kernel)
    marks_before = kernel.exact.before(letters.repeat(2), np.tile(marks, len(letters)))

    def keys(mixtures: Ints) -> list[Hashable]:
        values = modular.reduced(mixtures @ marks_before, mixtures @ marks_before.astype(float))
        return _keys(values[:, 0::2], values[:, 1::2])

    seeds = (classes.firsts[:, None] == np.arange(size)).astype(np.int64)
    space = Space(len(letters), keys, partial(_move_on, kernel.exact), _longest(kernel))
    found = search(space, seeds, _keys(*marks[classes.firsts].T), depth)
    mixtures = _floats(found, seeds, partial(_move_on, kernel.real))
    start = system.start_table
    parts = {
        "state_names": system.state_names.merged(classes, _reached(system, classes, found)),
        "alphabet": system.alphabet,
        "start_table": start.with_columns(classes.block[start.column], len(mixtures)),
        "complete": found.complete,
    }
    if isinstance(system, POPA):
        return daso(found.successor, mixtures @ system.shows.dense(), **parts)
    assert isinstance(system, POMDP)
    merges_alike = len(system.partition_with_rewards) == len(classes)
    rewards = system.rewards if merges_alike and not system.payoff.fully_observed else None
    return DoubleDual.of_parts(
        payoff=system.payoff.of_states(None if rewards is None else rewards @ mixtures.T),
        primal=system,
        depth=depth,
        successor=frozen(found.successor),
        mixtures=frozen(mixtures),
        _origins=found.origins,
        _seeds=classes,
        **parts,
    )


def _reached(system: Stochastic, classes: Partition, found: Found) -> list[Reached]:
    names = [Reached(system.states[first], ()) for first in classes.firsts.tolist()]
    for parent, action in found.origins:
        names.append(Reached(names[parent].state, (*names[parent].actions, system.actions[action])))
    return names[len(classes) :]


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
