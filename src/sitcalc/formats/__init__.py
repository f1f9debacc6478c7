"""Reading and writing systems: Cassandra's `.pomdp`, DOT, pictures and networkx graphs."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sitcalc.deadline import deadline
from sitcalc.errors import QueryError, TheoryError
from sitcalc.files import PathLike, read_text, write_whole
from sitcalc.formats.graph import DOT_SUFFIXES, GRAPH_SUFFIXES
from sitcalc.systems.system import System

if TYPE_CHECKING:
    import networkx

OPENS_A_GRAPH = re.compile(r"^\s*(strict\s+)?(di)?graph\b", re.IGNORECASE | re.MULTILINE)


def read_system(path: PathLike, kind: str | None = None, *, timeout: float | None = None) -> System:
    """Read a `.pomdp` or a DOT file. Under any other suffix, or as `-`, the text tells which.

    `kind` says what a DOT file holds, if its labels do not: dfa, nfa, moore, mealy, popa or pomdp.
    """
    name, suffix = os.fspath(path), Path(path).suffix.lower()
    source = read_text(path)
    try:
        with deadline(timeout):
            if suffix in DOT_SUFFIXES or (suffix != ".pomdp" and OPENS_A_GRAPH.search(source)):
                from sitcalc.formats.dot.reader import read_dot

                return read_dot(source, kind)
            if kind not in (None, "pomdp"):
                raise QueryError(f"{name} is a .pomdp file, so its kind cannot be {kind}")
            from sitcalc.formats.pomdp.reader import read_pomdp

            return read_pomdp(source)
    except TheoryError as error:
        raise type(error)(error.message, name, error.line) from None


def write_system(system: System, path: PathLike) -> None:
    from sitcalc.formats.dot.writer import dot_graph, picture
    from sitcalc.formats.pomdp.writer import pomdp_text

    suffix = Path(path).suffix.lower()
    if suffix == ".pomdp":
        write_whole(path, pomdp_text(system))
    elif suffix in GRAPH_SUFFIXES:
        (dot_graph if suffix in DOT_SUFFIXES else picture)(system).write(path)
    else:
        raise QueryError(f"{os.fspath(path)}: the suffix must be .dot, .pomdp, .svg or .png")


def from_networkx(
    graph: networkx.DiGraph[Any], kind: str | None = None, *, timeout: float | None = None
) -> System:
    """The system of a graph with the attributes of `to_networkx`, or with labels as in DOT."""
    from sitcalc.formats import networks

    with deadline(timeout):
        return networks.from_networkx(graph, kind)
