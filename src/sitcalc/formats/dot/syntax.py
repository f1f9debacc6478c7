"""The grammar of DOT. General parsers are far slower: pydot takes 0.7 s for 33 KB."""

from __future__ import annotations

import html
import re
from dataclasses import dataclass, field
from itertools import product
from typing import NoReturn

from sitcalc.deadline import check_deadline
from sitcalc.errors import TheoryError
from sitcalc.formats.errors import FileTooLarge, excerpt
from sitcalc.formats.graph import Attributes, Edge, Graph
from sitcalc.systems.names import fresh

DEEPEST = 100
MOST_EDGES = 5_000_000
TOKEN = re.compile(
    r"""\s*(?: (?P<comment> //[^\n]* | /\*.*?\*/ | \#[^\n]* )
             | (?P<mark> -> | -- | [][{}=;,:+] )
             | (?P<word> -?[\w.\x80-\U0010ffff]+ )
             | " (?P<quoted> [^"\\]*(?:\\.[^"\\]*)* ) "
             | < (?P<markup> [^<>]*(?:(?:<!--(?:(?!-->).)*-->|<(?!!--)[^<>]*>)[^<>]*)* ) >
             | (?P<other> /\* | \S ) | (?P<end> \Z ))""",
    re.VERBOSE | re.DOTALL,
)
ESCAPE = re.compile(r"\\(.)", re.DOTALL)
ESCAPES = {"\\": "\\", '"': '"', "\n": "", "n": "\n", "r": "\r"}
NODE_NAME = "\0"  # stands for \N in a label until the node is known
LABEL_ESCAPES = ESCAPES | {"l": "\n", "r": "\n", "N": NODE_NAME}
LITERAL_ESCAPES = {'"': '"', "\n": ""}  # all that Graphviz undoes before it compares names
ENTITY = re.compile(r"&#?\w{1,30};")
NAMES = ("word", "quoted", "markup")


class Markup(str):
    """The text of an HTML label, with a newline for each break."""


@dataclass
class _Scope:
    """A graph or a subgraph. One that is named again goes on with what it had."""

    parent: _Scope | None = None
    own: dict[str, Attributes] = field(
        default_factory=lambda: {"node": {}, "edge": {}, "graph": {}}
    )
    members: dict[str, None] = field(default_factory=dict)
    subgraphs: dict[str, _Scope] = field(default_factory=dict)

    def defaults(self, kind: str) -> Attributes:
        return (self.parent.defaults(kind) if self.parent else {}) | self.own[kind]


def _unescaped(text: str, escapes: dict[str, str]) -> str:
    return ESCAPE.sub(lambda match: escapes.get(match[1], match[0]), text) if "\\" in text else text


def _meaning(spelling: str, is_markup: bool, is_label: bool) -> str:
    if is_markup:
        text = re.sub(r"<!--.*?-->", "", " ".join(spelling.split()))
        lines = re.sub(r"(?i)<br\b[^<>]*>", "\n", text)
        return Markup(html.unescape(re.sub(r"<[^<>]*>", "", lines)))
    text = _unescaped(spelling, LABEL_ESCAPES if is_label else ESCAPES)
    if is_label and "&" in text:
        return ENTITY.sub(lambda match: html.unescape(match[0]), text)
    return text


class DotFile:
    """A graph as the file gives it, with defaults applied and subgraphs flattened."""

    def __init__(self, source: str) -> None:
        self.graph, self.node_lines = Graph(), dict[str, int]()
        self._source, self._matches = source, TOKEN.finditer(source)
        self._counted, self._lines = 0, 1
        self._nodes: dict[str, str] = {}
        self._edges: dict[tuple[str, str, str | None], Attributes] = {}
        self._advance()
        self._is_strict = self._keyword("strict")
        if not self._keyword("digraph"):
            self._fail(f"a system begins with `digraph`, but found {self._found()}")
        if self._kind in NAMES:
            self._name()
        root = _Scope()
        self._body(root, 0)
        self.graph.attributes = root.own["graph"]
        self._take(";")
        if self._kind != "end":
            self._fail(f"{self._found()} follows the end of the graph")
        for node, attributes in self.graph.nodes.items():
            if NODE_NAME in attributes.get("label", ""):
                attributes["label"] = attributes["label"].replace(NODE_NAME, node)

    def _advance(self) -> None:
        for match in self._matches:
            kind = match.lastgroup
            if kind != "comment":
                assert kind is not None
                self._match, self._text = match, match[kind]
                self._kind = self._text if kind == "mark" else kind
                return

    def _line(self) -> int:
        position = self._match.start(self._match.lastgroup or 0)
        position = self._match.start() if self._kind == "end" else position
        self._lines += self._source.count("\n", self._counted, position)
        self._counted = position
        return self._lines

    def _fail(self, message: str) -> NoReturn:
        raise TheoryError(message, line=self._line())

    def _found(self) -> str:
        if self._kind == "other" and self._text in ('"', "<", "/*"):
            return f"a `{self._text}` that is never closed"
        return "the end of the file" if self._kind == "end" else excerpt(self._text)

    def _take(self, mark: str) -> bool:
        if self._kind != mark:
            return False
        self._advance()
        return True

    def _expect(self, mark: str) -> None:
        if not self._take(mark):
            self._fail(f"expected `{mark}`, but found {self._found()}")

    def _keyword(self, word: str) -> bool:
        return self._kind == "word" and self._text.lower() == word and self._take("word")

    def _spelling(self) -> tuple[str, bool]:
        """A name as it is written, and whether it is HTML. Pieces joined by `+` are not."""
        kind, text = self._kind, self._text
        if kind not in NAMES:
            self._fail(f"expected a name, but found {self._found()}")
        self._advance()
        while kind != "word" and self._take("+"):
            kind, text = "quoted", text + self._text
            self._expect("markup" if self._kind == "markup" else "quoted")
        return text, kind == "markup"

    def _name(self, is_label: bool = False) -> str:
        return _meaning(*self._spelling(), is_label)

    def _attributes(self) -> Attributes:
        attributes = {}
        while self._take("["):
            while not self._take("]"):
                key = self._name()
                attributes[key] = self._name(key == "label") if self._take("=") else "true"
                self._take(",") or self._take(";")
        return attributes

    def _body(self, scope: _Scope, depth: int) -> None:
        if depth > DEEPEST:
            raise FileTooLarge(f"subgraphs may be nested {DEEPEST} deep", line=self._line())
        self._expect("{")
        while not self._take("}"):
            check_deadline()
            if self._kind == "end":
                self._expect("}")
            if self._kind == "word" and (word := self._text.lower()) in scope.own:
                self._advance()
                scope.own[word].update(self._attributes())
            elif not self._take(";"):
                self._statement(scope, depth)

    def _statement(self, scope: _Scope, depth: int) -> None:
        line, is_subgraph = self._line(), self._opens_subgraph()
        ends = [self._end(scope, depth, line)]
        while self._take("->"):
            ends.append(self._end(scope, depth, line))
        if self._kind == "--":
            self._fail("a move needs a direction: write `->`")
        attributes = self._attributes()
        if len(ends) == 1 and not is_subgraph:
            for node in ends[0]:
                self.graph.nodes[node].update(attributes)
                self.node_lines[node] = line
        for sources, targets in zip(ends, ends[1:], strict=False):
            if len(self.graph.edges) + len(sources) * len(targets) > MOST_EDGES:
                raise FileTooLarge(f"a file may have {MOST_EDGES:,} edges", line=line)
            defaults = scope.defaults("edge")
            for source, target in product(sources, targets):
                self._edge(Edge(source, target, defaults | attributes, line), attributes)
        scope.members |= dict.fromkeys(node for end in ends for node in end)

    def _edge(self, edge: Edge, stated: Attributes) -> None:
        """The same `key`, or in a strict graph the same ends, names an edge again."""
        key = stated.get("key")
        by_key, by_ends = (edge.source, edge.target, key), (edge.source, edge.target, None)
        if by_key in self._edges:
            self._edges[by_key].update(stated)
        elif by_ends not in self._edges:
            self.graph.edges.append(edge)
            if key is not None:
                self._edges[by_key] = edge.attributes
            if self._is_strict:
                self._edges[by_ends] = edge.attributes

    def _opens_subgraph(self) -> bool:
        return self._kind == "{" or (self._kind == "word" and self._text.lower() == "subgraph")

    def _end(self, scope: _Scope, depth: int, line: int) -> list[str]:
        """One side of an edge: a subgraph, or nodes. `name = value` gives no node."""
        if self._opens_subgraph():
            inner = _Scope(scope)
            if self._keyword("subgraph") and self._kind in NAMES:
                inner = scope.subgraphs.setdefault(self._name(), inner)
            self._body(inner, depth + 1)
            return list(inner.members)
        nodes: list[str] = []
        while not nodes or self._take(","):
            spelling, is_markup = self._spelling()
            if not nodes and self._take("="):
                scope.own["graph"][_meaning(spelling, is_markup, False)] = self._name()
                break
            while self._take(":"):
                self._name()  # a port says only where to draw
            nodes.append(self._node(spelling, is_markup, scope, line))
        return nodes

    def _node(self, spelling: str, is_markup: bool, scope: _Scope, line: int) -> str:
        """Two spellings are two nodes, even if they show the same text."""
        identity = _unescaped(spelling, LITERAL_ESCAPES)
        if identity not in self._nodes:
            name = fresh(str(_meaning(spelling, is_markup, False)), self.graph.nodes)
            self._nodes[identity] = name
            self.graph.nodes[name], self.node_lines[name] = scope.defaults("node"), line
        return self._nodes[identity]
