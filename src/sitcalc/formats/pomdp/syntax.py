"""The grammar of Cassandra's `.pomdp` files. Entries become rules; nothing is made dense."""

from __future__ import annotations

import json
import re
from array import array
from decimal import Decimal
from fractions import Fraction
from itertools import product
from typing import NoReturn

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import TheoryError, suggestion
from sitcalc.formats.errors import FileTooLarge, excerpt
from sitcalc.formats.numbers import NUMBER
from sitcalc.systems.names import unknown
from sitcalc.systems.storage.arrays import Ints
from sitcalc.systems.storage.wildcards import ANY, Rules

MOST_NAMES = 1_000_000
MOST_ROWS = 10_000_000
MOST_ENTRIES = 10_000_000
MOST_IDENTITY_ENTRIES = 3_000_000
LISTS = ("states", "actions", "observations")
AXES = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "OO": ("actions", "states", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}
KEYWORDS = {"discount", "values", "start", *LISTS, *AXES}
RESERVED = KEYWORDS | {"include", "exclude", "uniform", "identity", "reset", "reward", "cost"}
TRUE_NAME = re.compile(r'^# sitcalc: in (\w+), (\S+) stands for (".*")[ \t]*$', re.MULTILINE)
COMMENT = re.compile(r"#[^\n]*")
FIRST_ENTRY = re.compile(r"(?<!\S)(?:T|O|OO|R)\s+:")
LONE_SIGN = re.compile(r"([-+])(?<!\S[-+])(\s+)(?=[0-9.])")
INNER_SIGN = re.compile(r"[-+](?<=[0-9.*][-+])")
RUN_TOGETHER = re.compile(rf"(?<!\S)(?:\*|{NUMBER.pattern})(?:(?=[-+]){NUMBER.pattern})+(?!\S)")
RESET = -1
END = ""


class Entries:
    """The rules of one table, flat: a pattern, then the code of its number, then its token."""

    def __init__(self) -> None:
        self.flat = array("q")

    def rules(self, shape: tuple[int, ...]) -> tuple[Rules, Ints, Ints]:
        table = np.array(self.flat, np.int64).reshape(-1, len(shape) + 2)
        return Rules(shape, table[:, :-2]), table[:, -2], table[:, -1]


def _spaced(source: str) -> str:
    """With spaces between tokens. A sign belongs to the number after it, as in `- 5` or `1-1`."""
    text = LONE_SIGN.sub(r"\2\1", COMMENT.sub("", source).replace(":", " : "))
    if not (INNER_SIGN.search(text) and (entry := FIRST_ENTRY.search(text))):
        return text
    head, entries = text[: entry.start()], text[entry.start() :]
    names = set(head.split())
    return head + RUN_TOGETHER.sub(
        lambda word: word[0] if word[0] in names else INNER_SIGN.sub(r" \g<0>", word[0]), entries
    )


class PomdpFile:
    """A file without `observations:` is an MDP, in which each state is its own observation."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._spaced = _spaced(source)
        self.is_mdp = False
        self._tokens = [*self._spaced.split(), END, END, END]
        self.headers: dict[str, tuple[int, list[str]]] = {}
        self.positions: dict[str, dict[str, int]] = {}
        self.entries = {table: Entries() for table in AXES}
        self.numbers: list[Decimal | Fraction] = []
        self._codes: dict[str, int] = {}
        self._rewards: dict[str, int] = {}
        self._listed = 0
        if self._tokens[0] == END:
            self.fail(0, "the file is empty")
        at = 0
        while self._tokens[at] != END:
            check_deadline()
            is_entry = self._tokens[at] in AXES and self._tokens[at + 1] == ":"
            at = self._entry(at) if is_entry else self._header(at)
        self._require_lists(at - 1)

    def line(self, token: int) -> int:
        for number, line in enumerate(self._spaced.split("\n"), 1):
            token -= len(line.split())
            if token < 0:
                return number
        return self._spaced.rstrip().count("\n") + 1

    def fail(self, token: int, message: str) -> NoReturn:
        raise TheoryError(message, line=self.line(token))

    def limit(self, token: int, message: str) -> NoReturn:
        raise FileTooLarge(f"this is too large: {message}", line=self.line(token))

    def shape(self, table: str) -> tuple[int, ...]:
        return tuple(len(self.positions[axis]) for axis in self._axes(table))

    def _axes(self, table: str) -> tuple[str, ...]:
        return AXES[table][:3] if self.is_mdp else AXES[table]

    def names(self, axis: str) -> list[str]:
        """As declared, or as they were before the writer fitted them to this format."""
        axis, true = "states" if self.is_mdp and axis == "observations" else axis, {}
        for listed, written, name in TRUE_NAME.findall(self._source):
            try:
                true[listed, written] = json.loads(name)
            except ValueError:
                continue  # any other text is only a comment
        return [true.get((axis, name), name) for name in self.positions[axis]]

    def _opens_statement(self, at: int) -> bool:
        word, following = self._tokens[at : at + 2]
        is_start = word == "start" and following in ("include", "exclude")
        return word == END or following == ":" or (is_start and self._tokens[at + 2] == ":")

    def _header(self, at: int) -> int:
        word = self._tokens[at]
        if word not in KEYWORDS or not self._opens_statement(at):
            if NUMBER.fullmatch(word):
                self.fail(at, f"`{word}` is one number too many for the entry before it")
            hint = " Put a colon after it." if word in KEYWORDS else suggestion(word[:50], KEYWORDS)
            self.fail(at, f"{excerpt(word)} does not begin a header or an entry.{hint}")
        if word in self.headers:
            self.fail(at, f"`{word}` is given twice")
        if word == "observations" and self.is_mdp:
            self.fail(at, "`observations:` must be declared before any entry")
        end = first = self._tokens.index(":", at) + 1
        while not self._opens_statement(end):
            end += 1
        words = self._tokens[first:end]
        if not words:
            self.fail(at, f"`{word}:` needs a value")
        self.headers[word] = at, words
        if word in LISTS:
            self._declare(word, first, words)
        return end

    def start_form(self) -> str:
        """`include`, `exclude`, or a colon."""
        return self._tokens[self.headers["start"][0] + 1]

    def _declare(self, axis: str, at: int, words: list[str]) -> None:
        if len(words) == 1 and NUMBER.fullmatch(words[0]):
            if not words[0].isdigit() or Decimal(words[0]) == 0:
                self.fail(at, f"the number of {axis} must be a whole number above 0")
            if Decimal(words[0]) > MOST_NAMES:
                self.limit(at, f"a file may have {MOST_NAMES:,} {axis}")
            words = list(map(str, range(int(Decimal(words[0])))))
        positions = self.positions[axis] = {}
        for place, name in enumerate(words):
            if name in ("*", ":"):
                self.fail(at + place, f"`{name}` cannot be the name of one of the {axis}")
            if positions.setdefault(name, place) != place:
                self.fail(at + place, f"two {axis} are named `{name}`")
        self._check_sizes(at)

    def _check_sizes(self, at: int) -> None:
        states, actions, seen = (len(self.positions.get(name, "1")) for name in LISTS)
        if actions * max(states, seen) > MOST_ROWS:
            self.limit(at, f"actions times states, or times observations, may be {MOST_ROWS:,}")
        if states**2 * actions * (1 if self.is_mdp else seen) >= 2**63:
            self.limit(at, "the table of rewards must have under 2**63 cells")

    def _require_lists(self, at: int) -> None:
        for axis in ("states", "actions"):
            if axis not in self.positions:
                self.fail(at, f"`{axis}:` must be declared before any entry")
        if "observations" not in self.positions:
            self.is_mdp, self.positions["observations"] = True, self.positions["states"]
            self._check_sizes(at)

    def position(self, axis: str, word: str, at: int) -> int:
        positions = self.positions[axis]
        if word in positions:
            return positions[word]
        if word in (END, ":"):
            self.fail(at, f"one of the {axis}, or `*`, is missing here")
        if not (re.fullmatch("[0-9]{1,9}", word) and int(word) < len(positions)):
            self.fail(at, unknown(axis[:-1], word, positions))
        return int(word)

    def _entry(self, at: int) -> int:
        tokens, table, begin = self._tokens, self._tokens[at], at
        if len(self.positions) < len(LISTS):
            self._require_lists(at)
        if self.is_mdp and table in ("O", "OO"):
            self.fail(at, f"`observations:` must be declared before an `{table}:` entry")
        axes, pattern = self._axes(table), []
        at += 1
        for axis in axes:
            if tokens[at] != ":":
                break
            word = tokens[at + 1]
            place = ANY if word == "*" else self.positions[axis].get(word)
            pattern.append(self.position(axis, word, at + 1) if place is None else place)
            at += 2
        if len(pattern) < len(axes):
            return self._block(table, pattern, at, begin)
        at += tokens[at] == ":"
        self.entries[table].flat.extend((*pattern, self._code(table, at, 1, 0), begin))
        return at + 1

    def _block(self, table: str, pattern: list[int], at: int, begin: int) -> int:
        """A row or a matrix. It first clears its cells, so that only what is not 0 is listed."""
        word, shape, flat = self._tokens[at], self.shape(table), self.entries[table].flat
        rest = shape[len(pattern) :]
        everything = (*pattern, *[ANY] * len(rest))
        if word == "uniform" and table != "R":
            self.numbers.append(Fraction(1, shape[-1]))
            flat.extend((*everything, len(self.numbers) - 1, begin))
        elif word == "reset" and table == "T":
            flat.extend((*everything, RESET, begin))
        elif word == "identity" and table != "R" and len(rest) == 2 and rest[0] == rest[1]:
            self._listed += rest[0]
            if self._listed > MOST_IDENTITY_ENTRIES:
                self.limit(at, f"`identity` may stand for {MOST_IDENTITY_ENTRIES:,} entries in all")
            flat.extend((*everything, self.code("0", at), begin))
            one = self.code("1", at)
            for state in range(rest[0]):
                flat.extend((*pattern, state, state, one, begin))
        else:
            flat.extend((*everything, self.code("0", at), begin))
            count = int(np.prod(rest))
            for done, cell in enumerate(product(*map(range, rest))):
                code = self._code(table, at + done, count, done)
                if self.numbers[code]:
                    flat.extend((*pattern, *cell, code, at + done))
            return at + count
        return at + 1

    def _code(self, table: str, at: int, count: int, done: int) -> int:
        word, codes = self._tokens[at], self._rewards if table == "R" else self._codes
        if word in codes:
            return codes[word]
        check_deadline()
        if self._opens_statement(at) and not NUMBER.fullmatch(word):
            self.fail(at - 1, f"this `{table}:` entry needs {count} numbers, but has {done}")
        if table != "R":
            return self.code(word, at)
        self.numbers.append(self.number(word, at))
        return codes.setdefault(word, len(self.numbers) - 1)

    def code(self, word: str, at: int) -> int:
        """Where a probability stands in `numbers`."""
        if word not in self._codes:
            self.numbers.append(self.number(word, at))
            if not 0 <= self.numbers[-1] <= 1.0001:
                self.fail(at, f"{word} is not a probability")
            self._codes[word] = len(self.numbers) - 1
        return self._codes[word]

    def number(self, word: str, at: int) -> Decimal:
        if not NUMBER.fullmatch(word) or abs(float(word)) > 1e300:
            self.fail(at, f"{excerpt(word)} is not a number that can stand here")
        return Decimal(word)
