"""A system as a list of moves by name: the form that graphs and graph files have in common."""

from __future__ import annotations

from dataclasses import dataclass, field
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.systems.names import Name
from sitcalc.systems.storage.arrays import CUT, Ints
from sitcalc.systems.storage.tables import Row, summed

if TYPE_CHECKING:
    from sitcalc.systems.stochastic import DoubleDual
    from sitcalc.systems.system import System

MOST_MOVES = 5_000_000
ONE = Fraction(1)


class Move(NamedTuple):
    source: Name
    action: Name
    target: Name
    observation: Name = None
    probability: Fraction = ONE
    line: int | None = None


@dataclass
class Listing:
    """`kind` is moore, nfa, mealy, popa or pomdp. Moves may add actions and observations."""

    kind: str
    states: list[Name]
    moves: list[Move]
    shows: dict[Name, dict[Name, Fraction]] = field(default_factory=dict)
    start: dict[Name, Fraction] = field(default_factory=dict)
    actions: list[Name] = field(default_factory=list)
    observations: list[Name] = field(default_factory=list)
    complete: bool = True
    rewards: dict[Name, dict[Name, float]] = field(default_factory=dict)
    discount: float | None = None
    costs: bool = False
    fully_observed: bool = False
    double_dual: DoubleDual | None = None
    """What this lists, if a double dual: its moves alone do not hold its predictions."""


def listed(system: System, kind: str, moves: list[Move]) -> Listing:
    """With the parts that every kind of system has."""
    listing = Listing(kind, list(system.states), moves, complete=system.complete)
    listing.actions, listing.observations = list(system.actions), list(system.observations)
    if system.start_table is not None:
        listing.start = named(system.start_table.fractions()[0], system.states)
    return listing


def named(row: Row, names: tuple[Name, ...]) -> dict[Name, Fraction]:
    return {names[at]: number for at, number in row.items()}


def check_count(moves: int) -> None:
    if moves > MOST_MOVES:
        raise LimitExceeded(f"a graph is limited to {MOST_MOVES:,} moves; this has {moves:,}")


def certain_moves(system: System, successor: Ints, output: Ints | None = None) -> list[Move]:
    check_count(successor.size)
    states, moves = system.states, []
    for at, row in enumerate(successor.tolist()):
        check_deadline()
        outputs: list[Name] = [None] * len(row)
        if output is not None:
            outputs = [system.observations[seen] for seen in output[at].tolist()]
        for action, target, seen in zip(system.actions, row, outputs, strict=True):
            if target != CUT:
                moves.append(Move(states[at], action, states[target], seen))
    return moves


def random_moves(system: System) -> list[Move]:
    kernel, states = system.kernel, system.states
    seen: list[dict[Name, Fraction]] = [{None: ONE}] * len(kernel.shows)
    if not system.alphabet.in_states:
        check_count(int(np.diff(kernel.shows.bounds)[kernel.view[kernel.moves.column]].sum()))
        seen = [named(row, system.observations) for row in kernel.shows.fractions()]
    rows, target, view = kernel.moves.fractions(), kernel.target.tolist(), kernel.view.tolist()
    moves = []
    for at, state in enumerate(states):
        check_deadline()
        for action, row in zip(system.actions, rows[at :: len(states)], strict=False):
            joint = summed(
                ((states[target[arrival]], observation), chance * sight)
                for arrival, chance in row.items()
                for observation, sight in seen[view[arrival]].items()
            )
            moves += [Move(state, action, to, o, chance) for (to, o), chance in joint.items()]
    return moves
