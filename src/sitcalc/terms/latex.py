"""Terms and plain text in LaTeX, for math mode, in the part of it that MathJax reads too."""

from __future__ import annotations

import re
from collections.abc import Mapping

from sitcalc.errors import LimitExceeded
from sitcalc.terms import Term, postorder
from sitcalc.terms.printing import job_text, variable_text, written_size
from sitcalc.terms.values import Value, spell

MAX_SIZE = 100_000

_IMPLIES, _OR, _AND, _NOT, _RELATION, _SUM, _PRODUCT, _POWER, _ATOM = range(9)

# Each operator's sign and rank, and the lowest rank that needs no brackets on its right.
_INFIX = {
    "implies": (r"\supset", _IMPLIES, _OR),
    "or": (r"\lor", _OR, _AND),
    "and": (r"\land", _AND, _AND),
    "=": ("=", _RELATION, _SUM),
    "\\=": (r"\neq", _RELATION, _SUM),
    "<": ("<", _RELATION, _SUM),
    "=<": (r"\leq", _RELATION, _SUM),
    ">": (">", _RELATION, _SUM),
    ">=": (r"\geq", _RELATION, _SUM),
    "+": ("+", _SUM, _PRODUCT),
    "-": ("-", _SUM, _PRODUCT),
    "*": (r"\cdot", _PRODUCT, _POWER),
    "mod": (r"\bmod", _PRODUCT, _POWER),
}

# Forms whose arguments, at the `#`, need no brackets.
_ENCLOSING = {
    "/": (r"\frac{#}{#}", _POWER),
    "//": (r"\left\lfloor \frac{#}{#} \right\rfloor", _ATOM),
    "abs": (r"\left| # \right|", _ATOM),
    "floor": (r"\left\lfloor # \right\rfloor", _ATOM),
    "ceiling": (r"\left\lceil # \right\rceil", _ATOM),
    "sqrt": (r"\sqrt{#}", _POWER),
    "pi": (r"\pi", _ATOM),
    "inf": (r"\infty", _ATOM),
    "fault": (r"\text{undefined}", _ATOM),
    "between": (r"# \in \{#, \ldots, #\}", _RELATION),
    "integer": (r"# \in \mathbf{Z}", _RELATION),
    "number": (r"# \in \mathbf{R}", _RELATION),
}

_GREEK = "alpha beta gamma delta epsilon eta theta kappa lambda mu nu rho sigma tau phi psi omega"

# LaTeX and MathJax escape these differently within \text, and alike outside it.
_SPECIAL = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "<>|"},
    "\\": r"{\backslash}",
    "^": r"{\wedge}",
    "~": r"{\sim}",
    "`": r"\grave{\ }",
    '"': r'\texttt{"}',
}

Piece = tuple[str, int]


def formula_latex(term: Term, names: Mapping[Term, str] | None = None) -> str:
    """`names`, in LaTeX, stand in for subterms other than `term` itself."""
    named = {part: name for part, name in (names or {}).items() if part is not term}
    if not names and written_size(term) > MAX_SIZE:
        raise LimitExceeded(f"the formula has over {MAX_SIZE:,} symbols when written out")
    pieces: dict[Term, Piece] = {part: (name, _ATOM) for part, name in named.items()}
    for node in postorder([term], lambda node: node not in named):
        if node not in named:
            pieces[node] = _piece(node, [pieces[arg] for arg in node.args])
    return pieces[term][0]


def text_latex(text: str) -> str:
    """Whatever `text` holds is shown as it is, and nothing in it is markup."""
    printable = "".join(sign if sign.isprintable() else " " for sign in text)
    runs = re.split(f"([{re.escape(''.join(_SPECIAL))}]|(?<=-)(?=-))", printable)
    return "".join(_SPECIAL.get(run) or rf"\text{{{run}}}" for run in runs if run)


def name_latex(name: str) -> str:
    """`h`, `mu1` and the hidden value `_Y2` are mathematics, and longer names are text."""
    match = re.fullmatch(r"(?:_(?=[A-Z]))?([A-Za-z]+)([0-9]*)", name)
    if not match or (len(match[1]) > 1 and match[1] not in _GREEK.split()):
        return text_latex(name)
    letter = match[1] if len(match[1]) == 1 else f"\\{match[1]}"
    return f"{letter}_{{{match[2]}}}" if match[2] else letter


def _piece(term: Term, args: list[Piece]) -> Piece:
    op, texts = term.op, [text for text, _ in args]
    if op == "const":
        return _constant(term.label)
    if op == "var":
        return name_latex(variable_text(term.label)), _ATOM
    if op in _INFIX:
        sign, rank, right = _INFIX[op]
        left = right if rank in (_IMPLIES, _OR, _RELATION) else rank
        sides = [_within(args[0], left), *(_within(arg, right) for arg in args[1:])]
        return f" {sign} ".join(sides), rank
    if op in _ENCLOSING:
        form, rank = _ENCLOSING[op]
        head, *tails = form.split("#")
        return head + "".join(text + tail for text, tail in zip(texts, tails, strict=False)), rank
    if op == "not":
        return rf"\lnot {_within(args[0], _POWER)}", _NOT
    if op == "neg":
        return f"-{_within(args[0], _PRODUCT)}", _SUM
    if op == "**":
        return f"{{{_within(args[0], _ATOM)}}}^{{{texts[1]}}}", _POWER
    if op == "in":
        return rf"{_within(args[0], _SUM)} \in \{{{', '.join(texts[1:])}\}}", _RELATION
    if op in ("if", "case"):
        return _choice(op, args), _ATOM
    if op in ("categorical", "mixture"):
        texts = [f"{w} : {value}" for w, value in zip(texts[::2], texts[1::2], strict=True)]
    if op == "call" and (job := job_text(term)):
        return text_latex(job), _ATOM
    name = text_latex(term.label.name if op == "call" else op)
    return rf"{name}{{\left({', '.join(texts)}\right)}}", _ATOM


def _constant(value: Value) -> Piece:
    if isinstance(value, str):
        return text_latex(value), _ATOM
    digits = spell(abs(value))
    if "/" in digits:
        piece = r"\frac{{{}}}{{{}}}".format(*digits.split("/")), _POWER
    elif "e" in digits:
        piece = r"{} \cdot 10^{{{}}}".format(*digits.split("e")), _PRODUCT
    else:
        piece = digits, _ATOM
    return (f"-{piece[0]}", _SUM) if value < 0 else piece


def _choice(op: str, args: list[Piece]) -> str:
    key, *rest = args
    if op == "if":
        rows = [(rest[0][0], key[0])]
    else:
        pairs = zip(rest[:-1:2], rest[1::2], strict=True)
        rows = [(value[0], f"{_within(key, _SUM)} = {match[0]}") for match, value in pairs]
    lines = [rf"{value} & \text{{if }} {condition}" for value, condition in rows]
    if rest[-1] != _ENCLOSING["fault"]:
        lines.append(rf"{rest[-1][0]} & \text{{otherwise}}")
    body = r" \\ ".join(lines)
    return rf"\left.\begin{{cases}} {body} \end{{cases}}\right\}}"


def _within(piece: Piece, rank: int) -> str:
    return piece[0] if piece[1] >= rank else rf"\left({piece[0]}\right)"
