"""The next moves of a program. Prolog finds them, and asks here for what it must know."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from sitcalc.deadline import check_deadline
from sitcalc.engine import wire
from sitcalc.engine.respell import query_text
from sitcalc.errors import LimitExceeded, QueryError, SitcalcError
from sitcalc.memo import Memo
from sitcalc.steps import Regressor
from sitcalc.terms import Term
from sitcalc.terms.values import Value, exact, is_rational, spell

# Actions and tests, in one run of a program.
MAX_STEPS = 20_000

_FIRST_BATCH = 32

# Prolog would read the `:?` of `a:?(p)` as one operator.
_JOINED = re.compile(r"""('(?:[^'\\]|\\.)*')|(?<=[:#&])(?=[?-][\w(])""")


class Move(NamedTuple):
    """An action, or a test if there is none. After it `search` must still be able to finish."""

    action: str
    rest: str
    search: str


class Knowledge(Protocol):
    """What tests are answered from: one world, or all that an agent holds possible."""

    def truths(self, formula: Term) -> Sequence[Value]: ...

    def values(self, term: Term) -> Sequence[Value]: ...

    def agent(self, asked: Term) -> Believer: ...


class Believer(Knowledge, Protocol):
    def belief(self, formula: Term) -> float: ...


class _Question(NamedTuple):
    key: str
    kind: str
    is_believed: bool
    term: Term


_Answers = tuple[tuple[str, tuple[str, ...]], ...]
_Reply = tuple[list[Move | None], _Question | SitcalcError | bool]


class Interpreter:
    """Remembers the moves of each program for the answers that they depended on."""

    def __init__(self, regressor: Regressor) -> None:
        self._regressor, self._axioms = regressor, regressor.rulebook.axioms
        self._replies: Memo[tuple[str, _Answers, int], _Reply] = Memo(50_000)

    def read(self, program: str) -> str:
        if not isinstance(program, str):
            raise QueryError(f"a program is a string, not {type(program).__name__}")
        text = _JOINED.sub(lambda found: found[1] or " ", query_text(program))
        return str(self._axioms.ask("program", text)[1])

    def moves(self, program: str, knowledge: Knowledge) -> Iterator[Move | None]:
        """In Golog's order, with None where the program may stop. An action may be impossible."""
        answers: _Answers = ()
        given, count = 0, _FIRST_BATCH
        while True:
            check_deadline()
            key = program, answers, count
            moves, then = self._replies.get(key) or self._replies.keep(key, self._ask(*key))
            yield from moves[given:]
            given = len(moves)
            if isinstance(then, _Question):
                answers += ((then.key, tuple(map(_text, _answer(then, knowledge)))),)
            elif isinstance(then, SitcalcError):
                raise then
            elif not then:
                return
            elif (count := 4 * count) > MAX_STEPS:
                raise LimitExceeded(f"a program has over {given:,} ways to take one step")

    def _ask(self, program: str, answers: _Answers, count: int) -> _Reply:
        decoder, (rows, (reason, *details)) = self._axioms.ask("moves", program, answers, count)
        moves = [Move(*row) if row else None for row in rows]
        if reason == "ask":
            key, kind, whose, tokens = details
            term = self._regressor.bound(decoder.term(tokens))
            return moves, _Question(key, kind, whose == "believed", term)
        return moves, wire.error(details[0]) if reason == "error" else reason == "more"


def too_long() -> LimitExceeded:
    return LimitExceeded(
        f"the program has not ended after {MAX_STEPS:,} actions and tests, which is the limit"
    )


def _answer(question: _Question, knowledge: Knowledge) -> Sequence[Value]:
    if question.kind == "belief":
        # Rounding keeps `bel(F) >= 0.9` true where the belief is 0.9 but for a float's last digit.
        return [exact(float(f"{knowledge.agent(question.term).belief(question.term):.12g}"))]
    source = knowledge.agent(question.term) if question.is_believed else knowledge
    return (source.truths if question.kind == "truth" else source.values)(question.term)


def _text(value: Value) -> str:
    return str(value).replace("/", "r") if is_rational(value) else spell(value)
