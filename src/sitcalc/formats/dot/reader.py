"""From a labelled graph to the machine that it draws."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any, NoReturn

from sitcalc.deadline import check_deadline
from sitcalc.errors import QueryError, TheoryError
from sitcalc.formats.building import system_of
from sitcalc.formats.dot import labels
from sitcalc.formats.dot.labels import ACCEPT
from sitcalc.formats.dot.syntax import DotFile
from sitcalc.formats.errors import excerpt
from sitcalc.formats.graph import Attributes, Edge, Graph
from sitcalc.formats.kinds import KINDS
from sitcalc.formats.numbers import NUMBER
from sitcalc.systems.listing import ONE, Listing, Move
from sitcalc.systems.names import Name
from sitcalc.systems.stochastic import DoubleDual
from sitcalc.systems.system import System

START_MARKER = re.compile(r"__start\d*|fake\d*")
START_WORD = re.compile(r"_*(start|init|initial|qi|)_*\d*", re.IGNORECASE)


def read_dot(source: str, kind: str | None) -> System:
    file = DotFile(source)
    return read_graph(file.graph, kind, file.node_lines)


def read_graph(graph: Graph, kind: str | None, node_lines: dict[str, int]) -> System:
    check_kind(kind)
    return system_of(_Drawing(graph, kind, node_lines).listing())


def check_kind(kind: str | None) -> None:
    if kind is not None and kind not in KINDS:
        raise QueryError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")


class _Drawing:
    def __init__(self, graph: Graph, kind: str | None, node_lines: dict[str, int]) -> None:
        self.graph, self.node_lines = graph, node_lines
        stated = graph.attributes.get("kind")
        self.stated = stated if stated in KINDS else None
        self.markers = self._markers()
        self.nodes = {
            node: parts for node, parts in graph.nodes.items() if node not in self.markers
        }
        self.edges = [
            edge
            for edge in graph.edges
            if edge.source not in self.markers and "invis" not in edge.attributes.get("style", "")
        ]
        if not self.nodes:
            raise TheoryError("the graph has no states", line=1)
        plain = [edge for edge in self.edges if "action" not in edge.attributes]
        self.lines = list(dict.fromkeys(line for edge in plain for line in self._lines(edge)))
        self.slash = labels.slash_between(self.lines)
        self.outputs = labels.outputs_after_ids(self.nodes)
        self.kind = kind or self.stated or self._evident_kind()
        self.splits_commas = self._splits_commas(plain)
        self.may_branch = self.kind == "nfa" or (self.kind == "dfa" and kind is None)

    def _markers(self) -> set[str]:
        """The nodes that only point at the start."""
        entered = {edge.target for edge in self.graph.edges}
        left = {edge.source for edge in self.graph.edges}
        acting = {edge.source for edge in self.graph.edges if edge.attributes.get("label")}
        return {
            node
            for node, attributes in self.graph.nodes.items()
            if node not in entered
            and (
                labels.is_invisible(attributes)
                or (not self.stated and START_MARKER.fullmatch(node))
                or (node in left and node not in acting and START_WORD.fullmatch(node))
            )
        }

    def _lines(self, edge: Edge) -> list[str]:
        lines = labels.lines_of(edge.attributes.get("label", ""))
        if not lines:
            message = (
                f"the edge from `{edge.source}` to `{edge.target}` has no label for its action"
            )
            raise TheoryError(message, line=edge.line)
        return lines

    def _evident_kind(self) -> str:
        accepting = any(map(labels.is_accepting, self.nodes.values()))
        chances = [labels.without_probability(line) for line in self.lines]
        if chances and all(chances) and not accepting:
            moves = (
                labels.inputs_and_output(chance[0], self.slash) for chance in chances if chance
            )
            return "pomdp" if all(moves) else "popa"
        if all(labels.record_output(*node) is not None for node in self.nodes.items()):
            return "moore"
        if self.outputs and not accepting:
            if self.lines and self.slash == " / ":
                self._ask("both its states and its edges have outputs")
            return "moore"
        outputs = [labels.inputs_and_output(line, self.slash) for line in self.lines]
        if outputs and all(outputs) and not accepting:
            return "mealy"
        if any(outputs):
            odd = self.lines[outputs.index(None)] if None in outputs else None
            line = next((e.line for e in self.edges if odd in self._lines(e)), None)
            self._ask(
                f"`{odd}` has no output, but other edges do"
                if odd
                else "it has both accepting states and outputs",
                line,
            )
        shown = [parts.get("label", node) for node, parts in self.nodes.items()]
        if accepting or any(marker.startswith("fake") for marker in self.markers):
            return "dfa"
        if len(set(shown)) == len(shown):
            self._ask("no state accepts, and no label is plainly an output")
        return "moore"

    def _ask(self, reason: str, line: int | None = None) -> NoReturn:
        raise TheoryError(
            f"cannot tell what kind of machine this is: {reason}. "
            "Give kind= or --kind, as dfa, moore or mealy.",
            line=line,
        )

    def _splits_commas(self, edges: list[Edge]) -> bool:
        """`a,b` is two actions, unless every state has one move on each whole label."""
        moves = {(edge.source, line) for edge in edges for line in self._lines(edge)}
        return len(self.lines) < 2 or len(moves) < len(self.nodes) * len(self.lines)

    def listing(self) -> Listing:
        own = self.graph.attributes
        moves = [move for edge in self.edges for move in self._moves(edge)]
        listing = Listing(self.kind, list(self.nodes), moves, start=self._start())
        listing.actions = list(_json(own, "actions", list))
        listing.observations = list(_json(own, "observations", list))
        listing.complete = own.get("complete") != "false" or self.kind == "pomdp"
        listing.costs = own.get("values") == "cost"
        listing.fully_observed = own.get("fully_observed") == "true"
        listing.discount = float(_probability(own["discount"], None)) if "discount" in own else None
        listing.double_dual = _double_dual(own) if "double_dual_of" in own else None
        for node, attributes in self.nodes.items():
            if self.kind not in ("mealy", "pomdp"):
                listing.shows[node] = self._shows(node, attributes)
            if "rewards" in attributes:
                listing.rewards[node] = _json(
                    attributes, "rewards", dict, self.node_lines.get(node)
                )
        if self.kind in ("dfa", "nfa"):
            branches = len({move[:3] for move in moves}) > len({move[:2] for move in moves})
            branches |= len(listing.start) > 1 or any(move.action is None for move in moves)
            listing.kind = "nfa" if branches and self.may_branch else "moore"
            listing.observations = [ACCEPT]
        return listing

    def _start(self) -> dict[Name, Fraction]:
        roots = (n for n, parts in self.nodes.items() if parts.get("root", "").lower() == "true")
        arrows = [edge for edge in self.graph.edges if edge.source in self.markers]
        if arrows and all("probability" in edge.attributes for edge in arrows):
            return {e.target: _probability(e.attributes["probability"], e.line) for e in arrows}
        starts = dict.fromkeys([*(edge.target for edge in arrows), *roots])
        is_deterministic = self.kind in ("moore", "mealy") or (
            self.kind == "dfa" and not self.may_branch
        )
        if len(starts) > 1 and is_deterministic:
            raise TheoryError("several states are marked as the start of a deterministic machine")
        return {state: Fraction(1, len(starts)) for state in starts}

    def _shows(self, node: str, attributes: Attributes) -> dict[Name, Fraction]:
        if self.kind in ("dfa", "nfa"):
            return {ACCEPT: ONE} if labels.is_accepting(attributes) else {}
        if "shows" in attributes:
            line = self.node_lines.get(node)
            shown = _json(attributes, "shows", dict, line)
            return {name: _probability(str(chance), line) for name, chance in shown.items()}
        output = labels.record_output(node, attributes)
        if output is None:
            output = self.outputs.get(node, attributes.get("label", node).strip())
        return {output: ONE} if output else {}

    def _moves(self, edge: Edge) -> Iterator[Move]:
        check_deadline()
        source, target, attributes, at = edge
        has_output = self.kind in ("mealy", "pomdp")
        if "action" in attributes and has_output == ("observation" in attributes):
            chance = _probability(attributes.get("probability", "1"), at)
            yield Move(
                source, attributes["action"], target, attributes.get("observation"), chance, at
            )
            return
        for line in self._lines(edge):
            chance = ONE
            if self.kind in ("popa", "pomdp") and (parts := labels.without_probability(line)):
                line, chance = parts[0], _probability(parts[1], at)
            actions, output = self._actions_and_output(line, has_output, at)
            for action in actions:
                silent = self.may_branch and action in labels.SILENT
                yield Move(source, None if silent else action, target, output, chance, at)

    def _actions_and_output(
        self, line: str, has_output: bool, at: int | None
    ) -> tuple[list[str], str | None]:
        if not has_output:
            lines = labels.lines_of(line[:])
            return [
                s for one in lines for s in labels.symbols(one)
            ] if self.splits_commas else lines, None
        parts = labels.inputs_and_output(line, self.slash)
        if parts is None:
            raise TheoryError(f"the label `{line}` is not of the form input/output", line=at)
        return parts


def _double_dual(attributes: Attributes) -> DoubleDual:
    """A double dual's file carries the POMDP that it came from, and is built again from that."""
    depth = attributes.get("depth", "")
    if not re.fullmatch("[0-9]{0,9}", depth):
        raise TheoryError("the attribute `depth` must be a whole number")
    try:
        primal = read_dot(attributes["double_dual_of"], None)
    except TheoryError as error:
        raise TheoryError(f"in the attribute `double_dual_of`: {error.message}") from None
    double = primal.double_dual(int(depth) if depth else None)
    if not isinstance(double, DoubleDual):
        raise TheoryError("the attribute `double_dual_of` must hold a POMDP")
    return double


def _probability(text: str, line: int | None) -> Fraction:
    number = _fraction(text)
    if number is None or not 0 <= number <= 1.0001:
        raise TheoryError(f"{excerpt(text)} is not a probability", line=line)
    return number


@lru_cache(maxsize=4096)
def _fraction(text: str) -> Fraction | None:
    parts = text.split("/")
    if len(parts) > 2 or not all(map(NUMBER.fullmatch, parts)):
        return None
    top, bottom = (Fraction(Decimal(part)) for part in [*parts, "1"][:2])
    return top / bottom if bottom else None


def _json(attributes: Attributes, key: str, shape: type, line: int | None = None) -> Any:
    """An attribute that holds a list of names, or an object keyed by names."""
    try:
        value = json.loads(attributes[key]) if key in attributes else shape()
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, shape) or not all(isinstance(name, str) for name in value):  # type: ignore[attr-defined]
        form = "a JSON list of names" if shape is list else "a JSON object"
        raise TheoryError(f"the attribute `{key}` must be {form}", line=line)
    return value
