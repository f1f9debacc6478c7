"""The grammar of DOT. General parsers are far slower: pydot takes 0.7 s for 33 KB."""

from __future__ import annotations

import html
import re
from itertools import product
from typing import NoReturn

from sitcalc.deadline import check_deadline
from sitcalc.errors import TheoryError
from sitcalc.formats.errors import FileTooLarge, excerpt
from sitcalc.formats.graph import Attributes, Edge, Graph

DEEPEST = 100
MOST_EDGES = 5_000_000
TOKEN = re.compile(
    r"""\s*(?: (?P<comment> //[^\n]* | /\*.*?\*/ | \#[^\n]* )
             | (?P<mark> -> | -- | [][{}=;,:+] )
             | (?P<word> -?[\w.\x80-\U0010ffff]+ )
             | " (?P<quoted> [^"\\]*(?:\\.[^"\\]*)* ) "
             | < (?P<markup> [^<>]*(?:<[^<>]*>[^<>]*)* ) >
             | (?P<other> /\* | \S ) | (?P<end> \Z ))""",
    re.VERBOSE | re.DOTALL,
)
ESCAPE = re.compile(r"\\(.)", re.DOTALL)
ESCAPES = {"\\": "\\", '"': '"', "\n": "", "n": "\n", "r": "\r"}
NODE_NAME = "\0"  # stands for \N in a label until the node is known
LABEL_ESCAPES = ESCAPES | {"l": "\n", "r": "\n", "N": NODE_NAME}
ENTITY = re.compile(r"&#?\w{1,30};")
NAMES = ("word", "quoted", "markup")


class Markup(str):
    """The text of an HTML label, with a newline for each break."""


class DotFile:
    """A graph as the file gives it, with defaults applied and subgraphs flattened."""

    def __init__(self, source: str) -> None:
        self.graph, self.node_lines = Graph(), dict[str, int]()
        self._source, self._matches = source, TOKEN.finditer(source)
        self._counted, self._lines = 0, 1
        self._advance()
        self._keyword("strict")
        if not self._keyword("digraph"):
            self._fail(f"a system begins with `digraph`, but found {self._found()}")
        if self._kind in NAMES:
            self._name()
        self._body({}, {}, self.graph.attributes, 0)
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

    def _name(self, is_label: bool = False) -> str:
        kind, text = self._kind, self._text
        if kind not in NAMES:
            self._fail(f"expected a name, but found {self._found()}")
        self._advance()
        if kind == "markup":
            lines = re.sub(r"(?i)<br\b[^<>]*>", "\n", " ".join(text.split()))
            return Markup(html.unescape(re.sub(r"<[^<>]*>", "", lines)))
        while kind == "quoted" and self._take("+"):
            text += self._text
            self._expect("quoted")
        if "\\" in text:
            escapes = LABEL_ESCAPES if is_label else ESCAPES
            text = ESCAPE.sub(lambda match: escapes.get(match[1], match[0]), text)
        if is_label and "&" in text:
            text = ENTITY.sub(lambda match: html.unescape(match[0]), text)
        return text

    def _attributes(self) -> Attributes:
        attributes = {}
        while self._take("["):
            while not self._take("]"):
                key = self._name()
                attributes[key] = self._name(key == "label") if self._take("=") else "true"
                self._take(",") or self._take(";")
        return attributes

    def _body(self, node: Attributes, edge: Attributes, own: Attributes, depth: int) -> list[str]:
        """The statements between braces, under the given defaults. Gives the nodes named."""
        if depth > DEEPEST:
            raise FileTooLarge(f"subgraphs may be nested {DEEPEST} deep", line=self._line())
        self._expect("{")
        defaults = {"node": dict(node), "edge": dict(edge), "graph": own}
        members: dict[str, None] = {}
        while not self._take("}"):
            check_deadline()
            if self._kind == "end":
                self._expect("}")
            if self._kind == "word" and (word := self._text.lower()) in defaults:
                self._advance()
                defaults[word].update(self._attributes())
            elif not self._take(";"):
                members |= dict.fromkeys(self._statement(defaults, depth))
        return list(members)

    def _statement(self, defaults: dict[str, Attributes], depth: int) -> list[str]:
        line, is_subgraph = self._line(), self._opens_subgraph()
        ends = [self._end(defaults, depth, line)]
        while self._take("->"):
            ends.append(self._end(defaults, depth, line))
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
            shared = defaults["edge"] | attributes
            self.graph.edges += [Edge(*pair, shared, line) for pair in product(sources, targets)]
        return [node for end in ends for node in end]

    def _opens_subgraph(self) -> bool:
        return self._kind == "{" or (self._kind == "word" and self._text.lower() == "subgraph")

    def _end(self, defaults: dict[str, Attributes], depth: int, line: int) -> list[str]:
        """One side of an edge: a subgraph, or nodes. `name = value` gives no node."""
        if self._opens_subgraph():
            if self._keyword("subgraph") and self._kind in NAMES:
                self._name()
            return self._body(defaults["node"], defaults["edge"], {}, depth + 1)
        nodes: list[str] = []
        while not nodes or self._take(","):
            name = str(self._name())
            if not nodes and self._take("="):
                defaults["graph"][name] = self._name()
                break
            while self._take(":"):
                self._name()  # a port says only where to draw
            if name not in self.graph.nodes:
                self.graph.nodes[name], self.node_lines[name] = dict(defaults["node"]), line
            nodes.append(name)
        return nodes
