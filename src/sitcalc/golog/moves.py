"""The next moves of a program. Prolog finds them, and asks here for what it must know."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import Any, Literal, NamedTuple, Protocol

from sitcalc.deadline import check_deadline
from sitcalc.engine import wire
from sitcalc.engine.respell import query_text
from sitcalc.errors import LimitExceeded, QueryError, SitcalcError
from sitcalc.evaluate.block import Estimate
from sitcalc.golog.obstacles import Obstacle
from sitcalc.memo import Memo
from sitcalc.queries.belief import POOR
from sitcalc.steps import Regressor
from sitcalc.terms import Term, const, substitute, value_of
from sitcalc.terms.values import Fault, Value, exact, is_rational, spell, truth

# Actions and tests, in one run of a program.
MAX_STEPS = 20_000

_FIRST_BATCH = 32

# Prolog would read the `:?` of `a:?(p)` as one operator.
_JOINED = re.compile(r"""('(?:[^'\\]|\\.)*')|(?<=[:#&])(?=[?-][\w(])""")


class Move(NamedTuple):
    """An action, or a test if there is none, and the program that is left after it."""

    action: str
    rest: str


class Believes(Exception):
    """The program tests a degree of belief, which the knowledge at hand does not have."""


class Worlds(Protocol):
    """One world, or all that an agent holds possible."""

    def truths(self, formula: Term) -> Sequence[Value]: ...

    def values(self, term: Term) -> Sequence[Value]: ...


class Believer(Worlds, Protocol):
    def estimate(self, formula: Term) -> Estimate: ...

    def mean(self, term: Term) -> float: ...


class Slot(NamedTuple):
    """A variable that stands for the agent's "belief" in a term, or its "mean". The term may have
    the slots before it."""

    name: str
    kind: str
    term: Term


class Judgement(NamedTuple):
    """A question for the "truth" or the "value" of a term with slots."""

    kind: str
    is_believed: bool
    term: Term
    slots: tuple[Slot, ...]


class Knowledge(Worlds, Protocol):
    """What a program's moves are decided from."""

    def agent(self, asked: Term) -> Believer:
        """Whose belief `bel` and `mean` are."""

    def judged(self, judgement: Judgement) -> Sequence[Value]:
        """As `judge` gives it."""

    def allows(self, action: str) -> bool:
        """Asked only where the next choice depends on it, as under `pconc`."""

    def finishes(self, action: str, program: str) -> bool:
        """Whether `search` may take this step, which is "" for a test."""


class _Question(NamedTuple):
    key: str
    answer: Callable[[Knowledge], Sequence[Value]]


_Answers = tuple[tuple[str, tuple[str, ...]], ...]
# After the moves: a question, an error, the obstacles if there are no more moves, or None.
_Reply = tuple[list[Move | None], _Question | SitcalcError | list[Obstacle] | None]


class Interpreter:
    """Remembers the moves of each program for the answers that they depended on."""

    def __init__(self, regressor: Regressor) -> None:
        self._regressor, self._axioms = regressor, regressor.rulebook.axioms
        self._replies: Memo[tuple[str, str, _Answers, int], _Reply] = Memo(50_000)

    def __reduce__(self) -> tuple[Any, ...]:
        return Interpreter, (self._regressor,)

    def read(self, program: str) -> str:
        if not isinstance(program, str):
            raise QueryError(f"a program is a string, not {type(program).__name__}")
        text = _JOINED.sub(lambda found: found[1] or " ", query_text(program))
        return str(self._axioms.ask("program", text)[1])

    def moves(
        self,
        program: str,
        knowledge: Knowledge,
        obstacles: list[Obstacle] | None = None,
        when: Literal["offline", "online", "branching"] = "offline",
    ) -> Iterator[Move | None]:
        """In Golog's order, with None where the program may stop. An action may be impossible.

        After the last, `obstacles` gets the tests that failed.
        """
        answers: _Answers = ()
        given, count = 0, _FIRST_BATCH
        while True:
            check_deadline()
            key = program, when, answers, count
            moves, then = self._replies.get(key) or self._replies.keep(key, self._ask(*key))
            yield from moves[given:]
            given = len(moves)
            if isinstance(then, _Question):
                answers += ((then.key, tuple(map(_text, then.answer(knowledge)))),)
            elif isinstance(then, SitcalcError):
                raise then
            elif then is not None:
                if obstacles is not None:
                    obstacles += then
                return
            elif (count := 4 * count) > MAX_STEPS:
                raise LimitExceeded(f"a program has over {given:,} ways to take one step")

    def _ask(self, program: str, when: str, answers: _Answers, count: int) -> _Reply:
        decoder, reply = self._axioms.ask("moves", program, when, answers, count)
        rows, (reason, *details) = reply
        moves = [Move(*row) if row else None for row in rows]
        if reason == "ask":
            key, kind, whose, subject, listed = details
            if kind in ("possible", "finishes"):
                return moves, _Question(key, partial(_foreseen, subject))
            term = self._regressor.bound(decoder.term(subject))
            if slots := tuple(
                Slot(name, sort, self._regressor.bound(decoder.term(tokens)))
                for name, sort, tokens in listed
            ):
                judgement = Judgement(kind, whose == "believed", term, slots)
                return moves, _Question(key, lambda knowledge: knowledge.judged(judgement))
            return moves, _Question(key, partial(_answer, kind, whose == "believed", term))
        if reason == "end":
            return moves, [Obstacle(*obstacle) for obstacle in details[0]]
        return moves, wire.error(details[0]) if reason == "error" else None


def checked_horizon(horizon: object) -> int:
    if not (isinstance(horizon, Integral) and int(horizon) >= 0):
        raise QueryError(f"horizon must be a whole number, 0 or more, not {horizon!r}")
    return int(horizon)


def too_long(advice: str = "") -> LimitExceeded:
    return LimitExceeded(
        f"the program has not ended after {MAX_STEPS:,} actions and tests, which is the limit"
        + advice
    )


def too_wide(steps: int) -> LimitExceeded:
    return LimitExceeded(f"no execution was found in {steps:,} steps, the limit")


def judge(knowledge: Knowledge, judgement: Judgement) -> Sequence[Value]:
    """The values that the term may have. If there are none, as where a belief is too rough or
    a division is by zero, Prolog asks again for each belief, and says what is wrong.
    """
    kind, is_believed, term, slots = judgement
    numbers: dict[str, Value] = {}
    for slot in slots:
        numbers[slot.name], *bounds = _answer(
            slot.kind, True, _given(slot.term, numbers), knowledge
        )
        if bounds:
            return []
    if term.names - numbers.keys():
        return _answer(kind, is_believed, _given(term, numbers), knowledge)
    try:
        return [value_of(term, numbers)]
    except Fault:
        return []


def _given(term: Term, numbers: dict[str, Value]) -> Term:
    return substitute(term, {name: const(numbers[name]) for name in term.names & numbers.keys()})


def _foreseen(step: list[str], knowledge: Knowledge) -> Sequence[Value]:
    return [truth(knowledge.allows(*step) if len(step) == 1 else knowledge.finishes(*step))]


def _answer(kind: str, is_believed: bool, term: Term, knowledge: Knowledge) -> Sequence[Value]:
    if kind == "mean":
        return [_rounded(knowledge.agent(term).mean(term))]
    if kind == "belief":
        value, error, _ = knowledge.agent(term).estimate(term)
        bounds = [max(value - error, 0), min(value + error, 1)] * (error > POOR)
        return [_rounded(number) for number in (value, *bounds)]
    source = knowledge.agent(term) if is_believed else knowledge
    return (source.truths if kind == "truth" else source.values)(term)


def _rounded(number: float) -> Value:
    """So `bel(F) >= 0.9` holds where the belief is 0.9 but for a float's last digit."""
    return exact(float(f"{number:.12g}"))


def _text(value: Value) -> str:
    return str(value).replace("/", "r") if is_rational(value) else spell(value)
