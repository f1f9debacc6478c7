"""A derivation as rows of words and terms, set as plain text or in LaTeX."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from sitcalc.steps.distributions import is_distribution
from sitcalc.terms import Term, apply, postorder, rewrite, var
from sitcalc.terms.latex import formula_latex, name_latex, text_latex
from sitcalc.terms.printing import text

Item = TypeVar("Item")

WIDTH = 96

# The lengths, in letters, from which a part gets a name: if it repeats, and in any case.
_REPEATED, _LONG = 21, 60
_MOST_ARGUMENTS = 10
_MOST_DEFINITIONS = 6


class Sign(NamedTuple):
    """Notation, which text and LaTeX each write in their own way."""

    text: str
    latex: str


class Bracketed(NamedTuple):
    """A factor of a product, in brackets if it is a sum."""

    term: Term


class Defined(NamedTuple):
    """A named part, written out."""

    term: Term


# Plain strings are words. At a `BREAK` the row goes on below, if it would be too wide.
Part: TypeAlias = str | Term | Sign | Bracketed | Defined
BREAK = Sign("", "")


class Row(NamedTuple):
    """An equation goes on from the one before it. Any other row is a remark, at this `depth`."""

    parts: Sequence[Part]
    depth: int = 1
    is_equation: bool = False


class Paragraph:
    """Rows, followed by the definitions of the names that keep their terms short."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._rows = [row._replace(parts=list(map(_abridged, row.parts))) for row in rows]
        parts = [part for row in self._rows for part in row.parts]
        terms = [p.term if isinstance(p, Bracketed) else p for p in parts]
        self._names = _names([term for term in terms if isinstance(term, Term)])
        definitions = [
            Row(["where ", var(name), Sign(" = ", " = "), Defined(term)], 2)
            for term, name in reversed(self._names.items())
        ]
        self._rows += elided(
            definitions, _MOST_DEFINITIONS, lambda n: Row([f"... {n} more ..."], 2)
        )

    def text(self) -> str:
        lines = []
        for row in self._rows:
            first, *rest = ["".join(map(self._text, line)) for line in self._lines(row)]
            lines.append(("= " if row.is_equation else "  " * row.depth) + first)
            lines += [f"      {line.lstrip()}" for line in rest]
        return "\n".join(line.rstrip() for line in lines)

    def latex(self) -> str:
        lines = []
        for row in self._rows:
            first, *rest = [" ".join(map(self._latex, line)) for line in self._lines(row)]
            lines.append(("&= " if row.is_equation else "& " + r"\quad " * row.depth) + first)
            lines += [rf"& \qquad\quad {line}" for line in rest]
        return " \\\\\n".join(lines)

    def _lines(self, row: Row) -> list[list[Part]]:
        chunks: list[list[Part]] = [[]]
        for part in row.parts:
            if part is BREAK:
                chunks.append([])
            else:
                chunks[-1].append(part)
        lines = chunks[:1]
        for chunk in chunks[1:]:
            if sum(len(self._text(part)) for part in lines[-1] + chunk) > WIDTH - 6:
                lines.append([])
            lines[-1] += chunk
        return lines

    def _text(self, part: Part) -> str:
        if isinstance(part, str | Sign):
            return part if isinstance(part, str) else part.text
        term, needs_brackets = self._shown(part)
        return f"({text(term, self._names)})" if needs_brackets else text(term, self._names)

    def _latex(self, part: Part) -> str:
        if isinstance(part, str | Sign):
            return text_latex(part) if isinstance(part, str) else part.latex
        term, needs_brackets = self._shown(part)
        nodes = postorder([term], lambda node: node is term or node not in self._names)
        names = {node: name_latex(self._names[node]) for node in nodes if node in self._names}
        written = formula_latex(term, names)
        return rf"\left({written}\right)" if needs_brackets else written

    def _shown(self, part: Term | Bracketed | Defined) -> tuple[Term, bool]:
        term = part if isinstance(part, Term) else part.term
        if term in self._names and not isinstance(part, Defined):
            return var(self._names[term]), False
        return term, isinstance(part, Bracketed) and term.op in ("+", "-", "neg", "mod", "//")


class Derivation:
    """How a belief follows from the axioms. It prints as text, and a notebook typesets it.

    >>> import sitcalc
    >>> coin = sitcalc.loads("fluent(heads). prior(heads, bernoulli(0.5)).")
    >>> print(coin.explain("heads"))  # doctest: +ELLIPSIS
    Bel(heads, S0)
    ...
    = 0.5
    ...
    """

    def __init__(self, paragraphs: Iterable[Iterable[Row]]) -> None:
        self._paragraphs = list(map(Paragraph, paragraphs))

    def __str__(self) -> str:
        return "\n\n".join(paragraph.text() for paragraph in self._paragraphs)

    __repr__ = __str__

    def latex(self) -> str:
        """An `align*` environment, which needs the package amsmath.

        >>> print(Derivation([[Row([var("h")], 0)]]).latex())
        \\begin{align*}
        & h
        \\end{align*}
        """
        return f"\\begin{{align*}}\n{self._rows()}\n\\end{{align*}}"

    def _repr_latex_(self) -> str:
        return f"$$\\begin{{aligned}}\n{self._rows()}\n\\end{{aligned}}$$"

    def _rows(self) -> str:
        return " \\\\[1.5ex]\n".join(paragraph.latex() for paragraph in self._paragraphs)


def elided(items: Sequence[Item], most: int, gap: Callable[[int], Item]) -> list[Item]:
    """The first and the last few, around a `gap` that is told how many it stands for."""
    if len(items) <= most + 1:
        return list(items)
    half = most // 2
    return [*items[:half], gap(len(items) - 2 * half), *items[-half:]]


def _abridged(part: Part) -> Part:
    """Without the middle of a long conjunction, sum or list."""

    def shorter(node: Term) -> Term:
        width = 2 if node.op in ("case", "categorical", "mixture") else 1
        is_list = width == 2 or node.op in ("and", "or", "+", "*", "in")
        if not is_list or len(node.args) <= width * _MOST_ARGUMENTS + 2:
            return node
        head, tail = 3 * width + (node.op == "case"), 2 * width + (node.op == "case")
        return apply(node.op, *node.args[:head], *[var("...")] * width, *node.args[-tail:])

    if isinstance(part, Bracketed):
        return Bracketed(rewrite(part.term, shorter))
    return rewrite(part, shorter) if isinstance(part, Term) else part


def _names(terms: Sequence[Term]) -> dict[Term, str]:
    nodes = postorder(terms)
    uses = Counter(arg for node in nodes for arg in _written_args(node))
    sizes: dict[Term, int] = {}
    names: dict[Term, str] = {}
    for node in nodes:
        own = len(node.op) if node.args else len(text(node))
        size = own + sum(sizes[arg] + 2 for arg in _written_args(node))
        is_long = node.args and uses[node] and size >= (_REPEATED if uses[node] > 1 else _LONG)
        if is_long and (size >= 2 * _LONG or not is_distribution(node)):
            names[node], size = f"T{len(names) + 1}", 2
        sizes[node] = size
    return names


def _written_args(term: Term) -> Sequence[Term]:
    """The key of a `case` stands in each of its rows."""
    return (
        [*term.args, *term.args[:1] * (len(term.args) // 2 - 2)] if term.op == "case" else term.args
    )
