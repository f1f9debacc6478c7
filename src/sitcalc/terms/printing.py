"""Terms as text in the theory language, which reads back as the same term."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping

from sitcalc.terms import Term, postorder
from sitcalc.terms.values import spell

ARGUMENT = 999

# Prolog's priority of each operator, and the highest that its left and right sides may have.
_INFIX = {
    "implies": (950, 949, 950),
    "or": (940, 939, 939),
    "and": (930, 929, 929),
    **dict.fromkeys(["=", "\\=", "<", "=<", ">", ">="], (700, 699, 699)),
    **dict.fromkeys(["+", "-"], (500, 500, 499)),
    **dict.fromkeys(["*", "/", "//", "mod"], (400, 400, 399)),
    "**": (200, 0, 0),
}

Piece = tuple[str, int]


def text(term: Term, names: Mapping[Term, str] | None = None) -> str:
    """`names` stand in for subterms, other than `term` itself unless that is a variable."""
    named = {
        part: name for part, name in (names or {}).items() if part is not term or not part.args
    }
    pieces: dict[Term, Piece] = {}
    for node in postorder([term], lambda node: node not in named):
        if node in named:
            pieces[node] = named[node], 0
        else:
            pieces[node] = _piece(node, [pieces[arg] for arg in node.args])
    return pieces[term][0]


def short_text(term: Term) -> str:
    """With a name for each part that repeats, once writing them all out would be long."""
    nodes = postorder([term])
    if written_size(term) <= max(200, 2 * len(nodes)):
        return text(term)
    uses = Counter(arg for node in nodes for arg in node.args)
    shared = [node for node in nodes if node.args and uses[node] > 1]
    names = {node: f"T{number}" for number, node in enumerate(shared, 1)}
    opened = (
        f"exists({names[node]}, {names[node]} = ({text(node, names)}) and " for node in shared
    )
    return f"{''.join(opened)}({text(term, names)}){')' * len(shared)}"


def written_size(term: Term) -> int:
    """How many subterms it has, counting each as often as it stands in the text."""
    sizes: dict[Term, int] = {}
    for node in postorder([term]):
        sizes[node] = 1 + sum(map(sizes.__getitem__, node.args))
    return sizes[term]


def _piece(term: Term, args: list[Piece]) -> Piece:
    op = term.op
    if op == "const":
        return _constant(spell(term.label), isinstance(term.label, str))
    if op == "var":
        return variable_text(term.label), 0
    if op in _INFIX:
        priority, left, right = _INFIX[op]
        sides = [_within(args[0], left), *(_within(arg, right) for arg in args[1:])]
        return f" {op} ".join(sides), priority
    if op == "not":
        return f"not {_within(args[0], 900)}", 900
    if op == "neg":
        return f"-{_within(args[0], 0)}", 200
    if op == "case":
        return _case(args)
    if op in ("in", "between", "integer", "number"):
        return f"{_within(args[0], 699)} in {_domain(op, args[1:])}", 700
    if op in ("categorical", "mixture"):
        pairs = zip(args[::2], args[1::2], strict=True)
        items = (f"{_within(w, 689)}::{_apart(_within(v, 689))}" for w, v in pairs)
        return f"{op}([{', '.join(items)}])", 0
    if op == "fault":
        return "undefined", 0
    if op == "call" and (job := job_text(term)):
        return job, 0
    name = term.label.name if op == "call" else op
    return (f"{name}({_arguments(args)})" if args else name), 0


def variable_text(name: str) -> str:
    """A Golog dialect keeps all the instances of a relation in one fluent, `extension(at,1)`."""
    relation = re.fullmatch(r"extension\((.+),(\d+)\)", name)
    return f"{relation[1]}/{relation[2]}" if relation else name


def job_text(call: Term) -> str | None:
    """An axiom of a Golog dialect that is run, which has the name `'Stored % Shown % Read ...'`.

    It is shown in its own words, with what stands for each fluent that it reads.
    """
    name: str = call.label.name
    if not name.startswith("'") or " % " not in name:
        return None
    _, shown, *reads = re.sub(r"\\(['\\])", r"\1", name[1:-1]).split(" % ")
    values = zip(reads, map(text, call.args), strict=False)
    given = ", ".join(f"{read} = {value}" for read, value in values if value != read)
    return f"({shown} where {given})" if given else f"({shown})"


def _constant(spelling: str, is_symbol: bool) -> Piece:
    if is_symbol:
        return spelling, 0
    return spelling, 400 if "/" in spelling else 200 if spelling.startswith("-") else 0


def _case(args: list[Piece]) -> Piece:
    key = _within(args[0], 699)
    rows = list(zip(args[1:-1:2], args[2:-1:2], strict=True))
    opened = "".join(f"if({key} = {_within(k, 699)}, {_within(v, ARGUMENT)}, " for k, v in rows)
    return opened + _within(args[-1], ARGUMENT) + ")" * len(rows), 0


def _domain(op: str, args: list[Piece]) -> str:
    if op == "in":
        return f"[{_arguments(args)}]"
    return {"between": f"between({_arguments(args)})", "integer": "integer", "number": "real"}[op]


def _arguments(args: list[Piece]) -> str:
    return ", ".join(_within(arg, ARGUMENT) for arg in args)


def _within(piece: Piece, limit: int) -> str:
    return piece[0] if piece[1] <= limit else f"({piece[0]})"


def _apart(value: str) -> str:
    """Prolog would read `::-` as one operator."""
    return f" {value}" if value.startswith("-") else value
