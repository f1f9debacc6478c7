"""Reading and writing systems: Cassandra's `.pomdp`, DOT, pictures and networkx graphs."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sitcalc.deadline import deadline
from sitcalc.errors import QueryError, TheoryError
from sitcalc.files import PathLike, read_text
from sitcalc.formats.kinds import DOT_SUFFIXES, OPENS_A_GRAPH, POMDP_SUFFIXES

if TYPE_CHECKING:
    import networkx

    from sitcalc.systems.system import System


def read_system(path: PathLike, kind: str | None = None, *, timeout: float | None = None) -> System:
    """Read a `.pomdp` or a DOT file. Under any other suffix, or as `-`, the text tells which.

    `kind` says what a DOT file holds, if its labels do not: dfa, nfa, moore, mealy, popa or pomdp.

    >>> read_system("examples/systems/tiger.pomdp")
    <POMDP: 2 states, 3 actions, 2 observations>
    """
    name, suffix = os.fspath(path), Path(path).suffix.lower()
    source = read_text(path)
    try:
        with deadline(timeout):
            if suffix in DOT_SUFFIXES or (
                suffix not in POMDP_SUFFIXES and OPENS_A_GRAPH.search(source)
            ):
                from sitcalc.formats.dot.reader import read_dot

                return read_dot(source, kind)
            if kind not in (None, "pomdp"):
                raise QueryError(f"{name} is a .pomdp file, so its kind cannot be {kind}")
            from sitcalc.formats.pomdp.reader import read_pomdp

            return read_pomdp(source)
    except TheoryError as error:
        raise type(error)(error.message, name, error.line) from None


def from_networkx(
    graph: networkx.DiGraph[Any], kind: str | None = None, *, timeout: float | None = None
) -> System:
    """The system of a graph with the attributes of `to_networkx`, or with labels as in DOT.

    >>> from_networkx(read_system("examples/systems/lights.dot").to_networkx())
    <Automaton: 6 states, 2 actions, 3 observations>
    """
    from sitcalc.formats.networks import reader

    with deadline(timeout):
        return reader.from_networkx(graph, kind)
