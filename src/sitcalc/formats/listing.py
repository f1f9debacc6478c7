"""A system as a list of moves by name: the form that graphs and graph files have in common."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded, TheoryError
from sitcalc.systems.automaton import Automaton
from sitcalc.systems.deterministic import Deterministic
from sitcalc.systems.duals import DoubleDual
from sitcalc.systems.experiments import Alphabet, Test
from sitcalc.systems.linear.kernel import Kernel
from sitcalc.systems.mealy import Mealy
from sitcalc.systems.names import Name, Names, text
from sitcalc.systems.rewards import Payoff
from sitcalc.systems.search import CUT
from sitcalc.systems.stochastic import POMDP, POPA, row_fault, starting_table
from sitcalc.systems.storage.tables import Row, Table, normalised, summed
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


def listing_of(system: System) -> Listing:
    states, seen = system.states, system.observations
    listing = Listing("", list(states), [], complete=system.complete)
    listing.actions, listing.observations = list(system.actions), list(seen)
    if system.start_table is not None:
        listing.start = _named(system.start_table.fractions()[0], states)
    if isinstance(system, Deterministic | DoubleDual):
        listing.moves = _certain_moves(system)
    else:
        listing.moves = _random_moves(system)
    if isinstance(system, Automaton):
        shown = [{seen[light]: ONE for light in lights} for lights in system.lights]
        labels = map(shown.__getitem__, system.label.tolist())
        return replace(listing, kind="moore", shows=dict(zip(states, labels, strict=True)))
    if isinstance(system, POPA):
        rows = (_named(row, seen) for row in system.shows.fractions())
        return replace(listing, kind="popa", shows=dict(zip(states, rows, strict=True)))
    if isinstance(system, DoubleDual):
        return _with_core_tests(listing, system)
    if isinstance(system, POMDP):
        if system.rewards is not None:
            rewards = (dict(zip(system.actions, r, strict=True)) for r in system.rewards.T.tolist())
            listing.rewards = dict(zip(states, rewards, strict=True))
        listing.fully_observed = system.payoff.fully_observed
        return replace(listing, kind="pomdp", discount=system.discount, costs=system.payoff.costs)
    return replace(listing, kind="mealy")


def _named(row: Row, names: tuple[Name, ...]) -> dict[Name, Fraction]:
    return {names[at]: number for at, number in row.items()}


def _check_count(moves: int) -> None:
    if moves > MOST_MOVES:
        raise LimitExceeded(f"a graph is limited to {MOST_MOVES:,} moves; this has {moves:,}")


def _certain_moves(system: Deterministic | DoubleDual) -> list[Move]:
    _check_count(system.successor.size)
    states, moves = system.states, []
    for at, row in enumerate(system.successor.tolist()):
        check_deadline()
        outputs: list[Name] = [None] * len(row)
        if isinstance(system, Mealy):
            outputs = [system.observations[output] for output in system.output[at].tolist()]
        for action, target, output in zip(system.actions, row, outputs, strict=True):
            if target != CUT:
                moves.append(Move(states[at], action, states[target], output))
    return moves


def _random_moves(system: System) -> list[Move]:
    kernel, states = system.kernel, system.states
    seen: list[dict[Name, Fraction]] = [{None: ONE}] * len(kernel.shows)
    if not system.alphabet.in_states:
        _check_count(int(np.diff(kernel.shows.bounds)[kernel.view[kernel.moves.column]].sum()))
        seen = [_named(row, system.observations) for row in kernel.shows.fractions()]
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


def _with_core_tests(listing: Listing, system: DoubleDual) -> Listing:
    """Its observations are all experiments. A graph shows the core tests, which fix the others."""
    tests = [Test(test) for test in system.primal.psr().core_tests]
    vectors = [system.primal.kernel.real.of_experiment(system.alphabet.steps(t)) for t in tests]
    chances = np.minimum(system.mixtures @ np.array(vectors).T, 1)
    rows = Table.of_matrix(chances, "predictions", scaled=False).fractions()
    shows = {
        state: _named(row, tuple(tests)) for state, row in zip(system.states, rows, strict=True)
    }
    return replace(listing, kind="popa", shows=shows, observations=list(tests), double_dual=system)


def system_of(listing: Listing) -> System:
    """Check a listing and build its system. A fault names the line of its move, if it has one."""
    if not listing.states:
        raise TheoryError("a system needs at least one state")
    if listing.double_dual is not None:
        if _edges(listing.moves) != _edges(_certain_moves(listing.double_dual)):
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
    subsets = listing_of(Automaton.determinize(moves, shows, set(listing.start)))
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
        _check_count(len(actions) * len(listing.states))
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
