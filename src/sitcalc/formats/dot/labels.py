"""What the labels of a machine's nodes and edges say, in the forms that learning tools write."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from sitcalc.formats.dot.syntax import Markup
from sitcalc.formats.graph import Attributes
from sitcalc.formats.numbers import NUMBER

ACCEPT = "accept"
SILENT = {"ε", "ϵ"}


def split_outside_brackets(text: str, separator: str) -> list[str]:
    """`SYN(V,V,0)` is one name. Brackets that do not pair up are ordinary characters."""
    if separator not in text:
        return [text]
    parts, depth, begin = [], 0, 0
    for match in re.finditer(rf"{re.escape(separator)}|[][(){{}}]", text):
        if match[0] != separator:
            depth += 1 if match[0] in "([{" else -1
        elif depth == 0:
            parts.append(text[begin : match.start()])
            begin = match.end()
    return [*parts, text[begin:]] if depth == 0 else text.split(separator)


def lines_of(label: str) -> list[str]:
    """Each line of an edge's label is a move, except in HTML, where a break ends the inputs."""
    if isinstance(label, Markup):
        return [label]
    return [line.strip() for line in label.split("\n") if line.strip()]


def without_probability(line: str) -> tuple[str, str] | None:
    """`go:0.5` as its move and its number."""
    move, colon, number = line.rpartition(":")
    is_chance = colon and NUMBER.fullmatch(number.strip()) and 0 <= float(number) <= 1
    return (move.strip(), number.strip()) if is_chance else None


def inputs_and_output(line: str, slash: str) -> tuple[list[str], str] | None:
    if isinstance(line, Markup) and "\n" in line:
        inputs, _, output = line.partition("\n")
        return [name.strip() for name in inputs.split(" | ")], output.strip()
    action, *rest = split_outside_brackets(f"{line} ", slash)
    return ([action.strip()], slash.join(rest).strip()) if rest and action.strip() else None


def symbols(line: str) -> list[str]:
    """`a, b` as two actions."""
    parts = [part.strip() for part in split_outside_brackets(line, ",")]
    return parts if all(parts) else [line]


def record_output(node: str, attributes: Attributes) -> str | None:
    """The output in `s|o` or `{ s | o }`."""
    label = attributes.get("label", "").strip()
    braced = label.startswith("{") and label.endswith("}")
    name, *rest = re.split(r"(?<!\\)\|", label[1:-1] if braced else label, maxsplit=1)
    is_record = braced or attributes.get("shape", "").endswith("record") or name.strip() == node
    return re.sub(r"\\([|{}<> ])", r"\1", rest[0]).strip() if rest and is_record else None


def slash_between(lines: Iterable[str]) -> str:
    """With spaces round it in every line, a bare `/` is part of a name. Nothing need follow it."""
    return " / " if all(" / " in f"{line} " for line in lines) else "/"


def outputs_after_ids(nodes: Mapping[str, Attributes]) -> dict[str, str]:
    """The outputs of LearnLib's `id / output`, if every node has one, and an id of its own."""
    lines = {node: attributes.get("label", "") for node, attributes in nodes.items()}
    slash = slash_between(lines.values())
    parts = {node: split_outside_brackets(f"{line} ", slash) for node, line in lines.items()}
    ids = {name.strip() for name, *rest in parts.values() if rest}
    outputs = {node: slash.join(rest).strip() for node, (_, *rest) in parts.items()}
    return outputs if len(ids) == len(nodes) else {}


def is_accepting(attributes: Attributes) -> bool:
    return attributes.get("shape", "").startswith("double") or attributes.get("peripheries") == "2"


def is_invisible(attributes: Attributes) -> bool:
    shape = attributes.get("shape")
    blank = shape in ("none", "plaintext", "plain") and not attributes.get("label", "?").strip()
    return blank or shape == "point" or "invis" in attributes.get("style", "")
