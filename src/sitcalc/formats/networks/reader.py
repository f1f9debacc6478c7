"""From a networkx graph to its system."""

from __future__ import annotations

from collections.abc import Mapping, Set
from fractions import Fraction
from numbers import Real
from typing import Any

import networkx
import numpy as np

from sitcalc.errors import QueryError, TheoryError
from sitcalc.formats.building import system_of
from sitcalc.formats.dot.reader import check_kind, read_graph
from sitcalc.formats.dot.syntax import DotFile
from sitcalc.formats.graph import Attributes, Edge, Graph
from sitcalc.formats.networks.writer import KEPT, Chance
from sitcalc.systems.listing import ONE, Listing, Move
from sitcalc.systems.names import Name, text
from sitcalc.systems.storage.tables import meant_by
from sitcalc.systems.system import System


def from_networkx(graph: networkx.DiGraph[Any], kind: str | None) -> System:
    if not isinstance(graph, networkx.DiGraph):
        raise QueryError("from_networkx needs a directed networkx graph")
    check_kind(kind)
    edges = list(graph.edges(data=True))
    if "kind" not in graph.graph and not any("action" in parts for *_, parts in edges):
        return read_graph(_as_drawn(graph), kind, {})
    listing = Listing(kind or graph.graph.get("kind") or _evident_kind(graph), list(graph), [])
    check_kind(listing.kind)
    listing.kind = "moore" if listing.kind == "dfa" else listing.kind
    vars(listing).update({key: graph.graph[key] for key in KEPT if key in graph.graph})
    needed = ["action", "observation"] if listing.kind in ("mealy", "pomdp") else ["action"]
    for source, target, parts in edges:
        for key in set(needed) - parts.keys():
            raise TheoryError(f"the edge from `{text(source)}` to `{text(target)}` has no `{key}`")
        chance = _exact(parts.get("probability", ONE))
        listing.moves.append(
            Move(source, parts["action"], target, parts.get("observation"), chance)
        )
    start = graph.graph.get("start")
    listing.start = {start: ONE} if start in graph else _weighted(start)
    listing.shows = {state: _weighted(shown) for state, shown in graph.nodes(data="observations")}
    listing.rewards = networkx.get_node_attributes(graph, "rewards")
    return system_of(listing)


def _evident_kind(graph: networkx.DiGraph[Any]) -> str:
    keys = {key for *_, parts in graph.edges(data=True) for key in parts}
    if "observation" in keys:
        return "pomdp" if "probability" in keys else "mealy"
    unsure = any(isinstance(shown, Mapping) for _, shown in graph.nodes(data="observations"))
    return "popa" if unsure or "probability" in keys else "moore"


def _exact(number: Any) -> Fraction:
    if not (isinstance(number, Real) and 0 <= float(number) <= 1):
        raise TheoryError(f"{number!r} is not a probability")
    if isinstance(number, Chance):
        return number.exact
    return number if isinstance(number, Fraction) else meant_by(np.array([float(number)]))[0]


def _weighted(names: Any) -> dict[Name, Fraction]:
    """Nothing, one name, a collection of names, or a probability for each name."""
    if isinstance(names, Mapping):
        return {name: _exact(number) for name, number in names.items()}
    if isinstance(names, Set | list):
        return dict.fromkeys(names, ONE)
    return {} if names is None else {names: ONE}


def _as_drawn(graph: networkx.DiGraph[Any]) -> Graph:
    edges = graph.edges(data=True)
    return Graph(
        {text(node): _unquoted(parts) for node, parts in graph.nodes(data=True)},
        [Edge(text(source), text(target), _unquoted(parts)) for source, target, parts in edges],
    )


def _unquoted(attributes: Mapping[str, Any]) -> Attributes:
    """pydot leaves values as the file spelt them, within quotes or angle brackets."""
    plain = {key: str(value) for key, value in attributes.items()}
    for key, value in plain.items():
        if len(value) > 1 and value[0] + value[-1] in ('""', "<>"):
            plain[key] = DotFile(f"digraph {{ n [label={value}] }}").graph.nodes["n"]["label"]
    return plain
