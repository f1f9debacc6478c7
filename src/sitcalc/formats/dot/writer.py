"""A system as a graph: one to be read again, and one to be looked at."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate, groupby
from math import lcm
from typing import TYPE_CHECKING

from sitcalc.deadline import check_deadline
from sitcalc.formats.dot.labels import ACCEPT
from sitcalc.formats.graph import MARKER, Attributes, Edge, Graph
from sitcalc.formats.numbers import decimals
from sitcalc.systems.listing import Listing, Move
from sitcalc.systems.names import Name, Names, fresh, text

if TYPE_CHECKING:
    from sitcalc.systems.system import System

PLAIN = re.compile(r"(?![εϵ])[\w.+()-]+( [\w.+()-]+)*")
"""Names that a label gives back unchanged. Others are repeated in attributes of their own."""


def _texts(names: list[Name]) -> dict[Name, str]:
    return dict(zip(names, Names("name", names).texts, strict=True))


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _is_acceptor(listing: Listing) -> bool:
    return listing.kind == "moore" and listing.observations == [ACCEPT]


class _Writer:
    """In the conventions of AALpy and LearnLib, as far as they go."""

    def __init__(self, listing: Listing) -> None:
        self.listing = listing
        self.states, self.actions = _texts(listing.states), _texts(listing.actions)
        self.seen = _texts(listing.observations)
        self.is_random = listing.kind in ("popa", "pomdp")

    def graph(self) -> Graph:
        listing = self.listing
        graph = Graph({name: self._node(state) for state, name in self.states.items()})
        graph.attributes["kind"] = "dfa" if _is_acceptor(listing) else listing.kind
        graph.attributes["actions"] = _json(list(self.actions.values()))
        graph.attributes["observations"] = _json(list(self.seen.values()))
        if not listing.complete:
            graph.attributes["complete"] = "false"
        if listing.discount is not None:
            graph.attributes["discount"] = repr(listing.discount)
        if listing.costs:
            graph.attributes["values"] = "cost"
        if listing.fully_observed:
            graph.attributes["fully_observed"] = "true"
        if (double := listing.double_dual) is not None:
            graph.attributes["double_dual_of"] = dot_graph(double.primal).dot()
            graph.attributes["depth"] = "" if double.depth is None else str(double.depth)
        graph.edges += self._edges()
        if listing.start:
            marker = fresh("__start0", graph.nodes)
            graph.nodes[marker] = MARKER
            for state, share in zip(listing.start, decimals(listing.start.values()), strict=True):
                parts = {"probability": share} if len(listing.start) > 1 else {}
                graph.edges.append(Edge(marker, self.states[state], parts))
        return graph

    def _node(self, state: Name) -> Attributes:
        listing, name = self.listing, self.states[state]
        shown = {self.seen[seen]: chance for seen, chance in listing.shows.get(state, {}).items()}
        if _is_acceptor(listing):
            return {"label": name, "shape": "doublecircle" if shown else "circle"}
        if state in listing.rewards:
            rewards = {self.actions[a]: value for a, value in listing.rewards[state].items()}
            return {"label": name, "rewards": _json(rewards)}
        if listing.kind in ("mealy", "pomdp"):
            return {"label": name}
        if list(shown.values()) == [1] and all(map(_is_plain, [name, *shown])):
            return {"label": "|".join([name, *shown]), "shape": "record", "style": "rounded"}
        exact = {seen: _ratio(chance) for seen, chance in shown.items()}
        return {"label": _node_label(listing, state), "shape": "box", "shows": _json(exact)}

    def _edges(self) -> Iterator[Edge]:
        for _, group in groupby(self.listing.moves, lambda move: move[:2]):
            check_deadline()
            moves = list(group)
            chances = self._chances([move.probability for move in moves])
            for move, chance in zip(moves, chances, strict=True):
                names = {"action": self.actions[move.action]}
                if move.observation is not None:
                    names["observation"] = self.seen[move.observation]
                parts = {"label": "/".join(names.values()) + (chance and f":{chance}")}
                if "/" in chance or not all(map(_is_plain, names.values())):
                    parts = {"label": move_label(move), **names}
                    parts |= {"probability": chance} if chance else {}
                yield Edge(self.states[move.source], self.states[move.target], parts)

    def _chances(self, row: list[Fraction]) -> list[str]:
        """Decimals, unless only very long ones would keep the proportions."""
        if not self.is_random:
            return [""]
        wholes = accumulate((number.denominator for number in row), lcm)
        return decimals(row) if all(whole < 10**30 for whole in wholes) else list(map(_ratio, row))


@lru_cache(maxsize=4096)
def _is_plain(name: str) -> bool:
    return len(name) < 500 and bool(PLAIN.fullmatch(name)) and name.count("(") == name.count(")")


def _ratio(number: Fraction) -> str:
    top, bottom = Decimal(number.numerator), Decimal(number.denominator)
    return f"{top}" if bottom == 1 else f"{top}/{bottom}"


def dot_graph(system: System) -> Graph:
    return _Writer(system.listing()).graph()


def _chance(number: Fraction) -> str:
    return "" if number == 1 else f": {float(number):.3g}"


def _node_label(listing: Listing, state: Name) -> str:
    chances = listing.shows.get(state, {})
    certain = all(chance == 1 for chance in chances.values())
    shown = [text(seen) + ("" if certain else f": {float(p):.3g}") for seen, p in chances.items()]
    rows = (", ".join(shown[at : at + 4]) for at in range(0, len(shown), 4))
    return "\n".join([text(state), *([] if _is_acceptor(listing) else rows)])


def move_label(move: Move) -> str:
    output = "" if move.observation is None else f" / {text(move.observation)}"
    return text(move.action) + output + _chance(move.probability)


def picture(system: System) -> Graph:
    """Rounded numbers, one edge between two states, and dashes round a state with moves cut off."""
    listing = system.listing()
    graph = Graph.labelled(
        {state: _node_label(listing, state) for state in listing.states},
        ((move.source, move_label(move), move.target) for move in listing.moves),
    )
    taken = {move[:2] for move in listing.moves}
    spread = 1 < len(listing.start) == len(listing.states) and len({*listing.start.values()}) == 1
    for state, (node, attributes) in zip(listing.states, list(graph.nodes.items()), strict=True):
        if _is_acceptor(listing) and listing.shows[state]:
            attributes["peripheries"] = "2"
        if any((state, action) not in taken for action in listing.actions):
            attributes["style"] = "rounded,dashed"
        if state in listing.start and not spread:
            graph.point_at(node, _chance(listing.start[state])[2:])
    return graph
