"""A plain labelled graph, written as DOT or drawn by Graphviz. It knows nothing of systems."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from sitcalc.deadline import check_deadline, seconds_left, timed_out
from sitcalc.errors import LimitExceeded, QueryError
from sitcalc.files import PathLike, write_whole
from sitcalc.formats.kinds import DOT_SUFFIXES

GRAPH_SUFFIXES = (*DOT_SUFFIXES, ".svg", ".png")
MOST_DRAWN_EDGES = 1500
MOST_NODES_SHOWN, MOST_EDGES_SHOWN = 40, 300
LONGEST_DRAWN_LABEL = 2000
LONGEST_STRING = 4000  # Graphviz reads at most 16 KB between two quotes
UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
FONT = {"fontname": "Helvetica", "fontsize": "11"}
MARKER = {"label": "", "shape": "none", "width": "0", "height": "0"}

Attributes = dict[str, str]


class Edge(NamedTuple):
    source: str
    target: str
    attributes: Attributes
    line: int | None = None


@dataclass
class Graph:
    """Names and attributes are plain text: nothing in them is read as markup or as an escape."""

    nodes: dict[str, Attributes] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)
    attributes: Attributes = field(default_factory=dict)

    @classmethod
    def labelled(
        cls, nodes: Mapping[Hashable, str], edges: Iterable[tuple[Hashable, str, Hashable]]
    ) -> Graph:
        """From a label for each node, and (source, label, target) triples. Parallel edges merge."""
        name = {node: f"n{at}" for at, node in enumerate(nodes)}
        labels: dict[tuple[str, str], list[str]] = {}
        for source, label, target in edges:
            labels.setdefault((name[source], name[target]), []).append(label)
        box = {"shape": "box", "style": "rounded", **FONT}
        return cls(
            {name[node]: {"label": label, **box} for node, label in nodes.items()},
            [Edge(*ends, {"label": "\n".join(lines), **FONT}) for ends, lines in labels.items()],
            {"rankdir": "LR"},
        )

    def point_at(self, node: str, label: str = "") -> None:
        """Mark a start, with an arrow from nowhere."""
        self.nodes[f"to_{node}"] = MARKER
        self.edges.append(Edge(f"to_{node}", node, {"label": label}))

    def dot(self) -> str:
        lines = [f"{key}={_value(key, value)};" for key, value in self.attributes.items()]
        lines += [f"{quoted(node)}{_bracketed(parts)};" for node, parts in self.nodes.items()]
        for source, target, parts, _ in self.edges:
            check_deadline()
            lines.append(f"{quoted(source)} -> {quoted(target)}{_bracketed(parts)};")
        return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"

    def render(self, form: str) -> bytes:
        if max(len(self.edges), len(self.nodes)) > MOST_DRAWN_EDGES:
            raise LimitExceeded(
                f"a picture is limited to {MOST_DRAWN_EDGES:,} nodes and edges; write a .dot file"
            )
        source, patience = self.dot().encode(), min(seconds_left(), 1e6)
        try:
            run = subprocess.run(
                ["dot", f"-T{form}"], input=source, capture_output=True, timeout=patience
            )
        except FileNotFoundError:
            raise QueryError("pictures need Graphviz: its `dot` is not on the PATH") from None
        except subprocess.TimeoutExpired:
            raise timed_out() from None
        if run.returncode:
            raise LimitExceeded(f"Graphviz failed: {run.stderr.decode(errors='replace').strip()}")
        return run.stdout

    def svg(self) -> str:
        return self.render("svg").decode()

    def svg_if_legible(self) -> str | None:
        """A picture for notebooks, unless it would be too crowded to read."""
        is_legible = len(self.nodes) <= MOST_NODES_SHOWN and len(self.edges) <= MOST_EDGES_SHOWN
        return self.svg() if is_legible and shutil.which("dot") else None

    def write(self, path: PathLike) -> None:
        suffix = Path(path).suffix.lower()
        if suffix not in GRAPH_SUFFIXES:
            raise QueryError(f"{os.fspath(path)}: the suffix must be .dot, .svg or .png")
        write_whole(path, self.dot() if suffix in DOT_SUFFIXES else self.render(suffix[1:]))


def quoted(text: str) -> str:
    if len(text) > LONGEST_STRING:
        pieces = (text[at : at + LONGEST_STRING] for at in range(0, len(text), LONGEST_STRING))
        return "\n    + ".join(map(quoted, pieces))
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + escaped.replace("\n", "\\n").replace("\r", "\\r") + '"'


def _value(key: str, text: str) -> str:
    if key == "label":
        text = text if len(text) <= LONGEST_DRAWN_LABEL else text[:LONGEST_DRAWN_LABEL] + "…"
        text = UNPRINTABLE.sub("\ufffd", text).replace("&", "&amp;")
    return quoted(text)


def _bracketed(attributes: Attributes) -> str:
    listed = ", ".join(f"{key}={_value(key, value)}" for key, value in attributes.items())
    return f" [{listed}]" if listed else ""
