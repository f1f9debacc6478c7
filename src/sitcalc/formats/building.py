"""From a listing, which a file, a graph or a theory gave, to its system."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import TheoryError
from sitcalc.systems.automaton import Automaton
from sitcalc.systems.deterministic import Deterministic
from sitcalc.systems.experiments import Alphabet
from sitcalc.systems.linear.kernel import Kernel
from sitcalc.systems.listing import ONE, Listing, Move, certain_moves, check_count
from sitcalc.systems.mealy import Mealy
from sitcalc.systems.names import Name, Names, text
from sitcalc.systems.rewards import Payoff
from sitcalc.systems.stochastic import POMDP, POPA, row_fault, starting_table
from sitcalc.systems.storage.arrays import CUT
from sitcalc.systems.storage.tables import Row, Table, normalised, summed
from sitcalc.systems.system import System


def system_of(listing: Listing) -> System:
    """Check a listing and build its system. A fault names the line of its move, if it has one."""
    if not listing.states:
        raise TheoryError("a system needs at least one state")
    if listing.double_dual is not None:
        if _edges(listing.moves) != _edges(
            certain_moves(listing.double_dual, listing.double_dual.successor)
        ):
            raise TheoryError("these are not the moves of the double dual that the graph names")
        return listing.double_dual
    if listing.kind == "nfa":
        return _determinized(listing)
    if listing.kind in ("moore", "mealy"):
        machine = _deterministic(listing)
        if len(listing.start) < 2:
            return machine
        start = starting_table(machine.state_names, listing.start)
        return machine.of_parts(**vars(machine) | {"start_table": start})
    return _Stochastic(listing).system()


def _edges(moves: list[Move]) -> set[tuple[str, ...]]:
    return {tuple(map(text, move[:3])) for move in moves}


def _determinized(listing: Listing) -> Automaton:
    moves: dict[Name, dict[Name, set[Name]]] = {state: {} for state in listing.states}
    for move in listing.moves:
        moves[move.source].setdefault(move.action, set()).add(move.target)
    shows = {state: set(shown) for state, shown in listing.shows.items()}
    subsets = Automaton.determinize(moves, shows, set(listing.start)).listing()
    name = dict(zip(subsets.states, Names("state", subsets.states).texts, strict=True))
    return Automaton(
        _rows(subsets, lambda move: name[move.target], name.__getitem__),
        {name[subset]: set(shown) for subset, shown in subsets.shows.items()},
        name[subsets.states[0]],
        observation_names=listing.observations,
    )


def _rows(listing: Listing, result_of: Any, rename: Any = lambda state: state) -> dict[Any, Any]:
    rows: dict[Name, dict[Name, Any]] = {rename(state): {} for state in listing.states}
    for move in listing.moves:
        result = result_of(move)
        if rows[rename(move.source)].setdefault(move.action, result) != result:
            raise TheoryError(
                f"`{text(move.source)}` has two different moves on `{text(move.action)}`, "
                "but this kind of machine is deterministic",
                line=move.line,
            )
    return rows


def _deterministic(listing: Listing) -> Deterministic:
    start = next(iter(listing.start), None)
    names = {"actions": listing.actions, "observation_names": listing.observations}
    if listing.kind == "mealy":
        return Mealy(_rows(listing, lambda move: (move.target, move.observation)), start, **names)
    shows = {state: set(shown) for state, shown in listing.shows.items()}
    automaton = Automaton(_rows(listing, lambda move: move.target), shows, start, **names)
    size = len(listing.states)
    if listing.complete or len(automaton.states) == size:
        return automaton
    successor = automaton.successor[:size]
    return Automaton.of_parts(
        state_names=Names("state", listing.states),
        alphabet=automaton.alphabet,
        start_table=automaton.start_table,
        complete=False,
        successor=np.where(successor == size, CUT, successor),
        label=automaton.label[:size],
        lights=automaton.lights,
    )


class _Stochastic:
    def __init__(self, listing: Listing) -> None:
        self.listing, moves = listing, listing.moves
        seen = [*listing.observations, *(name for row in listing.shows.values() for name in row)]
        seen += [move.observation for move in moves if move.observation is not None]
        actions = dict.fromkeys([*listing.actions, *(move.action for move in moves)])
        if not actions:
            raise TheoryError("a stochastic system needs at least one move")
        check_count(len(actions) * len(listing.states))
        self.states = Names("state", listing.states)
        self.actions = Names.given("action", actions, len(actions))
        self.seen = Names("observation", list(dict.fromkeys(seen)))
        self.rows: list[list[Move]] = [[] for _ in range(len(actions) * len(self.states))]
        for move in moves:
            row = self.actions.index(move.action) * len(self.states) + self.states.index(
                move.source
            )
            self.rows[row] += [move] if move.probability else []

    def system(self) -> System:
        listing = self.listing
        parts = {
            "state_names": self.states,
            "alphabet": Alphabet(self.actions, self.seen, listing.kind == "popa"),
            "start_table": starting_table(self.states, listing.start or None),
        }
        if listing.kind == "pomdp":
            return POMDP.of_parts(joint=self._kernel(), payoff=self._payoff(), **parts)
        rows = [summed((self.states.index(m.target), m.probability) for m in r) for r in self.rows]
        shown = (listing.shows.get(state, {}).items() for state in self.states)
        shows = [{self.seen.index(name): chance for name, chance in row} for row in shown]
        return POPA.of_parts(
            moves=self._moves(rows, len(self.states)),
            shows=Table.of_rows(shows, len(self.seen), scaled=False),
            complete=listing.complete,
            **parts,
        )

    def _moves(self, rows: list[Row], width: int) -> Table:
        def fault(row: int, complaint: str) -> TheoryError:
            line = next((move.line for move in self.rows[row]), None)
            message = row_fault("moves from", row, complaint, self.states, self.actions)
            return TheoryError(message, line=line)

        table = Table.of_rows(rows, width)
        table.check_rows(fault, may_be_empty=not self.listing.complete)
        return table

    def _kernel(self) -> Kernel:
        arrivals: dict[tuple[int, int, frozenset[tuple[int, Fraction]]], int] = {}
        rows: list[Row] = []
        for at, moves in enumerate(self.rows):
            check_deadline()
            sights: dict[int, list[tuple[int, Fraction]]] = {}
            for move in moves:
                sight = self.seen.index(move.observation), move.probability
                sights.setdefault(self.states.index(move.target), []).append(sight)
            rows.append({})
            for target, listed in sights.items():
                joint = summed(listed)
                arrival = at // len(self.states), target, frozenset(normalised(joint).items())
                rows[-1][arrivals.setdefault(arrival, len(arrivals))] = sum(joint.values(), ONE * 0)
        table = self._moves(rows, len(arrivals))
        action, entered = np.array([arrival[:2] for arrival in arrivals], np.intp).reshape(-1, 2).T
        shows = Table.of_rows([dict(sorted(arrival[2])) for arrival in arrivals], len(self.seen))
        return Kernel.on_moves(table, action, entered, shows, len(self.states))

    def _payoff(self) -> Payoff:
        listing, shape = self.listing, (len(self.actions), len(self.states))
        rewards = [
            [listing.rewards.get(s, {}).get(a, 0) for s in self.states] for a in self.actions
        ]
        payoff = Payoff.checked(rewards if listing.rewards else None, listing.discount, shape)
        return replace(payoff, costs=listing.costs, fully_observed=listing.fully_observed)
