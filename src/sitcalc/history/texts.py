"""Histories written as text. Only numbers are found here; Prolog reads the rest, once a shape."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from sitcalc.errors import LimitExceeded, QueryError
from sitcalc.history.history import GAP, History
from sitcalc.history.numerals import Numerals, batches, encode

MAX_BRACKETS = 1_000
MAX_LENGTH = 30_000

_END = "\x1e"
_MASK = "\x01"

# A whole argument that is a numeral within the range of floats. Any other is left to Prolog.
NUMBER = re.compile(
    r"([(,\[] *)(-?(?:[0-9]{1,40}\.?|\.[0-9])[0-9]{0,60}(?:[eE][-+]?[01]?[0-9]{1,2}|))(?= *[),\]])"
)
_QUOTED = r"""'(?:[^'\\\n\x1e]|\\.)*'|"(?:[^"\\\n\x1e]|\\.)*\""""
_QUOTED_OR_COMMENT = re.compile(rf"{_QUOTED}|%.*|^[ \t]*#.*", re.MULTILINE)
_NAME = re.compile(rf"{_QUOTED}|%.*|(\w+)")
_SITUATION = re.compile(r"(do\s*\(.*),\s*s0([\s)]+)", re.DOTALL)
_DO = re.compile(r"(^|,)\s*do\s*\(")
# Limit: the characters of an action that is remembered.
_SHORT = 200


def from_texts(texts: Sequence[str]) -> History:
    return _without_variables(_shaped(texts))


def _shaped(texts: Sequence[str]) -> History:
    may_recur = len(texts) <= 1 and all(len(text) < _SHORT and "." not in text for text in texts)
    return _recently_searched(tuple(texts)) if may_recur else _searched(texts)


def _searched(texts: Sequence[str]) -> History:
    """One search over many actions finds their numbers: a loop would be too slow."""
    different, codes = encode(texts)
    gapped, numbers = list[str](), list[str]()
    for batch in batches(different):
        joined = _END.join(batch)
        if GAP in joined or _MASK in joined or joined.count(_END) != len(batch) - 1:
            index = next(i for i, text in enumerate(texts) if {GAP, _MASK, _END} & set(text))
            raise QueryError(f"action {index + 1} of {len(texts)} contains a control character")
        if "'" in joined or '"' in joined:
            joined = re.sub(_QUOTED, lambda quoted: _MASK.join(quoted[0]), joined)
        pieces = NUMBER.split(joined)
        numbers += pieces[2::3]
        pieces[2::3] = [GAP] * (len(pieces) // 3)
        gapped += "".join(pieces).split(_END)
    shapes, kinds = encode(gapped)
    if any(shape.count("(") > MAX_BRACKETS or len(shape) > MAX_LENGTH for shape in shapes):
        raise LimitExceeded(
            f"an action may have at most {MAX_BRACKETS:,} brackets, and {MAX_LENGTH:,} characters"
            " besides its numbers"
        )
    counts = np.array([shape.count(GAP) for shape in shapes], np.intp)[kinds]
    first = counts.cumsum() - counts
    tidy = [shape.replace(_MASK, "").strip().removesuffix(".") for shape in shapes]
    return History(tidy, kinds[codes], first[codes], Numerals(numbers))


# A tracker reads one action at a time, and those without decimals again and again.
_recently_searched = lru_cache(maxsize=256)(_searched)


def from_lines(texts: Sequence[str]) -> History:
    """Strings may be the lines of a file, with blank ones and comments among them."""
    history = _shaped(texts)
    if all(shape and "%" not in shape and shape[0] not in "#\ufeff" for shape in history.shapes):
        return _without_variables(history)
    bare = (_without_comments(text.removeprefix("\ufeff")) for text in texts)
    return from_texts([text for text in bare if text.strip()])


def _without_variables(history: History) -> History:
    """Prolog would take `look(True)` for `look(_)`, and the reading would be lost unnoticed."""
    for kind, shape in enumerate(history.shapes):
        names = _NAME.findall(shape) if not shape.islower() or shape.count("_") > 1 else []
        shared = (name for name in names if name[1:] and name[0] == "_" and names.count(name) > 1)
        if name := next(chain((name for name in names if name[:1].isupper()), shared), None):
            unknown = "" if shape.startswith(name) else ", or `_` for an unknown value"
            raise QueryError(
                f"{history.place(int(np.argmax(history.order == kind)))}: `{name}` is a variable."
                f" Write {name.lower().lstrip('_')} or '{name}'{unknown}."
            )
    return history


def _without_comments(text: str) -> str:
    return _QUOTED_OR_COMMENT.sub(lambda found: found[0] if found[0][0] in "'\"" else "", text)


def split(text: str, path: str | None = None, line: int = 1) -> tuple[list[str], NDArray[np.intp]]:
    """The actions of a list, a situation `do(..., s0)` or a file, and the line of each."""
    text = text.removeprefix("\ufeff")
    plain = text
    if any(mark in text for mark in "'\"%#"):
        text = _without_comments(text)
        plain = re.sub(_QUOTED, lambda quoted: "q" * len(quoted[0]), text)
    content = plain.strip().removesuffix(".").rstrip()
    start = len(plain) - len(plain.lstrip())
    line += text.count("\n", 0, start)
    if content == "s0":
        return [], np.zeros(0, np.intp)
    if situation := _SITUATION.fullmatch(content):
        actions = _unwound(text[start : start + situation.end(1)], situation[2].count(")"))
        return actions, np.full(len(actions), line)
    end = start + len(content)
    if content.startswith("[") and content.endswith("]"):
        start, end = start + 1, end - 1
    return _at_top_level(text[start:end], plain[start:end], path, line)


def _unwound(opened: str, depth: int) -> list[str]:
    """`opened` is a situation up to its `s0`, which `depth` brackets then close."""
    listed, count = _DO.subn(r"\1", opened)
    steps = split(listed + ",")[0]
    if not count == depth == len(steps):
        raise QueryError("a situation is written do(Action, Situation), and ends in s0")
    groups = [split(step)[0] if step.startswith("[") else [step] for step in reversed(steps)]
    return [action for group in groups for action in group]


def _at_top_level(
    text: str, plain: str, path: str | None, first_line: int
) -> tuple[list[str], NDArray[np.intp]]:
    """Cut `text` at the commas and newlines outside brackets. `plain` is it without quotations."""
    marks = np.frombuffer(plain.encode("ascii", "replace"), np.uint8)
    opens, closes = (marks == ord("(")) | (marks == ord("[")), (marks == 41) | (marks == 93)
    depth = (opens.view(np.int8) - closes.view(np.int8)).cumsum(dtype=np.int32)
    newlines = (marks == ord("\n")).nonzero()[0]
    if len(depth) and (depth[-1] or depth.min() < 0):
        raise _unbalanced(text, depth, path, first_line)
    cuts = (((marks == ord(",")) | (marks == ord("\n"))) & (depth == 0)).nonzero()[0]
    starts, ends = [0, *(cuts + 1).tolist()], [*cuts.tolist(), len(text)]
    actions = [text[start:end].strip() for start, end in zip(starts, ends, strict=True)]
    lines = first_line + newlines.searchsorted(starts)
    return list(filter(None, actions)), lines[np.fromiter(map(bool, actions), bool, len(actions))]


def _unbalanced(
    text: str, depth: NDArray[np.int32], path: str | None, first_line: int
) -> QueryError:
    is_extra = depth.min() < 0
    at = int(np.argmax(depth < 0) if is_extra else np.append(-1, (depth == 0).nonzero()[0])[-1] + 1)
    begin, line = text.rfind("\n", 0, at) + 1, first_line + text.count("\n", 0, at)
    near = text[max(begin, at - 30) : at + 30].partition("\n")[0].strip()
    cause = "closes nothing" if is_extra else "is never closed"
    return QueryError(f"{f'{path}:{line}' if path else 'history'}: a bracket {cause} in `{near}`")
