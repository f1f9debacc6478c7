"""Writing a system in the format that a suffix names."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from sitcalc.errors import QueryError
from sitcalc.files import PathLike, write_whole
from sitcalc.formats.dot.writer import dot_graph, picture
from sitcalc.formats.graph import GRAPH_SUFFIXES
from sitcalc.formats.kinds import DOT_SUFFIXES, POMDP_SUFFIXES
from sitcalc.formats.pomdp.writer import pomdp_text

if TYPE_CHECKING:
    from sitcalc.systems.system import System


def write_system(system: System, path: PathLike) -> None:
    suffix = Path(path).suffix.lower()
    if suffix in POMDP_SUFFIXES:
        write_whole(path, pomdp_text(system))
    elif suffix in GRAPH_SUFFIXES:
        (dot_graph if suffix in DOT_SUFFIXES else picture)(system).write(path)
    else:
        raise QueryError(f"{os.fspath(path)}: the suffix must be .dot, .pomdp, .svg or .png")
