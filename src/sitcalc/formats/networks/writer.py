"""From a system to its networkx graph."""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import networkx

from sitcalc.formats.dot.writer import move_label
from sitcalc.systems.names import Name

if TYPE_CHECKING:
    from sitcalc.systems.system import System

KEPT = ("actions", "observations", "complete", "discount", "costs", "fully_observed", "double_dual")


class Chance(float):
    """A probability that remembers its fraction, so a graph turns back into the same system."""

    exact: Fraction

    @classmethod
    def of(cls, exact: Fraction) -> Chance:
        chance = cls(exact)
        chance.exact = exact
        return chance


def _chances(row: Mapping[Name, Fraction]) -> dict[Name, Chance]:
    return {name: Chance.of(number) for name, number in row.items()}


def to_networkx(system: System) -> networkx.MultiDiGraph[Any]:
    listing = system.listing()
    is_random = listing.kind in ("popa", "pomdp") or len(listing.start) > 1
    graph = networkx.MultiDiGraph(kind=listing.kind, **{key: getattr(listing, key) for key in KEPT})
    graph.graph["start"] = _chances(listing.start) if is_random else next(iter(listing.start), None)
    graph.add_nodes_from(listing.states)
    for state, shown in listing.shows.items():
        graph.nodes[state]["observations"] = _chances(shown) if is_random else frozenset(shown)
    networkx.set_node_attributes(graph, listing.rewards, "rewards")
    for move in listing.moves:
        parts = {"action": move.action, "label": move_label(move)}
        if move.observation is not None:
            parts["observation"] = move.observation
        if is_random:
            parts["probability"] = Chance.of(move.probability)
        graph.add_edge(move.source, move.target, **parts)
    return graph
