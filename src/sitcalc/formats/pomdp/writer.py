"""Any system as a plain `.pomdp` file that behaves the same.

There an observation depends only on the action and the state entered. A state that can be entered
in ways that look different is therefore written as several copies.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING

from sitcalc.deadline import check_deadline
from sitcalc.errors import QueryError
from sitcalc.formats.numbers import decimals
from sitcalc.formats.pomdp.syntax import RESERVED
from sitcalc.systems.experiments import NOTHING
from sitcalc.systems.names import fresh
from sitcalc.systems.rewards import Payoff
from sitcalc.systems.storage.tables import ROUNDING, Row, normalised, summed
from sitcalc.systems.storage.wildcards import ANY

if TYPE_CHECKING:
    from sitcalc.systems.system import System

Sights = tuple[tuple[int, Fraction], ...]


class _Names:
    """Names fitted to the format, with comments from which `read_system` restores them."""

    def __init__(self, axis: str, names: Sequence[str]) -> None:
        self.written = list(names)
        if self.written == list(map(str, range(len(names)))):
            self.header = [f"{axis}: {len(names)}"]
            return
        taken, notes = {*names, *RESERVED}, []
        for at, name in enumerate(names):
            if name in RESERVED or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
                plain = re.sub(r"[^A-Za-z0-9-]+", "_", name).strip("_")[:60]
                plain = plain if plain[:1].isalpha() else axis[0] + plain
                self.written[at] = plain = fresh(
                    f"{plain}_{at}" if plain in taken else plain, taken
                )
                taken.add(plain)
                notes.append(f"# sitcalc: in {axis}, {plain} stands for {json.dumps(name)}")
        self.header = [*notes, f"{axis}: {' '.join(self.written)}"]


class _Copies:
    """The moves between copies of states, and what is seen on entering each copy."""

    def __init__(self, system: System) -> None:
        kernel, size = system.kernel, system.kernel.size
        self.observations = list(system.alphabet.observations.texts)
        sights = [self._sights(row, system) for row in kernel.shows.fractions()]
        numbers: dict[Sights, int] = {}
        kind = [numbers.setdefault(seen, len(numbers)) for seen in sights]
        kinds, target, view = list(numbers), kernel.target.tolist(), kernel.view.tolist()
        self.original = list(range(size))
        self._copies = [[state] for state in range(size)]
        self.moves: list[list[Row]] = []
        self.shows: list[dict[int, Sights]] = []
        rows = kernel.moves.fractions()
        for action in range(len(system.actions)):
            own = rows[action * size : (action + 1) * size]
            entered: dict[int, dict[int, int]] = {}
            for arrival in sorted({arrival for row in own for arrival in row}):
                ways = entered.setdefault(target[arrival], {})
                if kind[view[arrival]] not in ways:
                    ways[kind[view[arrival]]] = self._copy(target[arrival], len(ways))
            self.moves.append(
                [summed((entered[target[m]][kind[view[m]]], p) for m, p in r.items()) for r in own]
            )
            arrivals = range(len(target))[kernel.arrivals(action)]
            shown = {target[arrival]: sights[view[arrival]] for arrival in reversed(arrivals)}
            shown |= {copy: kinds[way] for ways in entered.values() for way, copy in ways.items()}
            self.shows.append(shown)

    def _copy(self, state: int, number: int) -> int:
        copies = self._copies[state]
        if number == len(copies):
            copies.append(len(self.original))
            self.original.append(state)
        return copies[number]

    def _sights(self, row: Row, system: System) -> Sights:
        """A distribution: a state that may show no observation gets one that says so."""
        rest = 1 - sum(row.values())
        if rest < -ROUNDING:
            raise QueryError(
                "a .pomdp file shows one observation at a time, but a state of this system "
                "shows several. Write a .dot file."
            )
        if rest <= ROUNDING:
            return tuple(sorted(normalised(row).items()))
        if len(self.observations) == len(system.observations):
            self.observations.append(fresh(NOTHING, self.observations))
        return (*sorted(row.items()), (len(system.observations), Fraction(rest)))


def pomdp_text(system: System) -> str:
    if not system.actions or system.start_table is None:
        raise QueryError("a .pomdp file needs an action and a start. Write a .dot file.")
    if system.alphabet.in_states:
        system.require_complete()
    copies, texts = _Copies(system), system.state_names.texts
    names = dict.fromkeys(texts)
    for copy in range(len(texts), len(copies.original)):
        names[fresh(f"{texts[copies.original[copy]]}_{copy}", names)] = None
    states, actions = (
        _Names("states", list(names)),
        _Names("actions", system.alphabet.actions.texts),
    )
    seen = _Names("observations", copies.observations)
    payoff = system.payoff
    lines = [f"discount: {1.0 if payoff.discount is None else payoff.discount!r}"]
    lines += [f"values: {'cost' if payoff.costs else 'reward'}"]
    lines += [*states.header, *actions.header, *([] if payoff.fully_observed else seen.header)]
    lines += [*_start(system.start_table.fractions()[0], states.written, payoff.fully_observed), ""]
    for action, moves, shows in zip(actions.written, copies.moves, copies.shows, strict=True):
        for state, original in zip(states.written, copies.original, strict=True):
            lines += _row(f"T: {action} : {state}", moves[original], states.written)
        for copy, state in enumerate([] if payoff.fully_observed else states.written):
            sights = shows.get(copy) or shows.get(copies.original[copy]) or ((0, Fraction(1)),)
            lines += _row(f"O: {action} : {state}", dict(sights), seen.written)
        lines.append("")
    lines += _rewards(payoff, copies.original, actions.written, states.written, seen.written)
    return "\n".join(lines).rstrip() + "\n"


def _start(start: Row, states: list[str], is_mdp: bool) -> list[str]:
    """An MDP starts in one state, or else in any."""
    if is_mdp and len(start) == 1:
        return [f"start: {states[min(start)]}"]
    if is_mdp and len(start) == len(states) and len(set(start.values())) == 1:
        return []
    shares = dict(zip(start, decimals(start.values()), strict=True))
    return ["start: " + " ".join(shares.get(state, "0.0") for state in range(len(states)))]


def _row(head: str, row: Row, names: list[str]) -> Iterator[str]:
    check_deadline()
    for column, number in zip(row, decimals(row.values()), strict=True):
        yield f"{head} : {names[column]} {number}"


def _rewards(
    payoff: Payoff, original: list[int], actions: list[str], states: list[str], seen: list[str]
) -> Iterator[str]:
    """The file's own entries while its states stand; else the expected rewards."""
    if payoff.expected is None:
        return
    count = 3 if payoff.fully_observed else 4
    if payoff.detail is not None and len(states) == payoff.expected.shape[1]:
        rules, values = payoff.detail
        for pattern, value in zip(rules.patterns.tolist(), values.tolist(), strict=True):
            axes = zip(pattern[:count], (actions, states, states, seen), strict=False)
            cell = " : ".join("*" if at == ANY else names[at] for at, names in axes)
            yield f"R: {cell} {value!r}"
        return
    for action, values in zip(actions, payoff.expected[:, original].tolist(), strict=True):
        for state, value in zip(states, values, strict=True):
            yield f"R: {action} : {state}{' : *' * (count - 2)} {value:.15g}"
