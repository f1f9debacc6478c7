"""Bounds on the value of a program that tests belief, which hold for every belief.

Let another player answer the tests on beliefs. What is left depends only on which worlds are
possible, so it is small. If he answers as badly as he can, and the agent still has a plan that
cannot get stuck, then so has the real agent, and it earns at least as much from each world. If he
answers as well as he can, and the agent sees the world, it earns no less than the real one can.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

from sitcalc.errors import QueryError
from sitcalc.evaluate.block import Unsuited
from sitcalc.golog.listed import Row, Seen
from sitcalc.golog.moves import Believes, Judgement, Move
from sitcalc.policies.programs.choices import Choice, Known, Task
from sitcalc.steps.ranges import outcomes
from sitcalc.terms import Term, postorder, value_of
from sitcalc.terms.values import Rational, Value, is_rational

MOST_CELLS = 200_000  # tuning: the worlds of all points and steps, past which it is given up
MOST_CASES = 64  # tuning: the ways to answer the tests of one step

Point = tuple[str, frozenset[Row]]
Vector = dict[Row, float]


class Bounds(NamedTuple):
    """By world. `low` is -inf unless the agent is sure not to get stuck."""

    low: Vector
    high: Vector


class _Open(Exception):
    """A judgement has no answer yet. It comes with those that it may have."""


class _Supposing(Known):
    def __init__(self, known: Known, answers: dict[Judgement, Value]) -> None:
        super().__init__(known.dynamics, known.rows)
        self._known, self._answers = known, answers

    def values(self, term: Term) -> Sequence[Value]:
        return self._known.values(term)

    def allows(self, action: str) -> bool:
        return self._known.allows(action)

    def judged(self, judgement: Judgement) -> Sequence[Value]:
        if judgement not in self._answers:
            asked = frozenset[str]().union(*(slot.term.names for slot in judgement.slots))
            self.dynamics.stage.need(asked - {slot.name for slot in judgement.slots})
            raise _Open(judgement, _answers_to(judgement))
        return [self._answers[judgement]]


def _answers_to(judgement: Judgement) -> list[Value]:
    """An argument such as `if(mean(x) < 5, 1, -1)` has few values too."""
    kind, _, term, slots = judgement
    values = [each.value for each in outcomes(term)] if kind == "value" else ["true", "false"]
    if None in values or term.names - {slot.name for slot in slots}:
        raise Believes
    return [value for value in values if value is not None]


def _is_consistent(answers: dict[Judgement, Value], latest: Judgement) -> bool:
    """False if no one number gives these answers, as to `bel(F) > 0.9` and `bel(F) < 0.5`.

    Comparisons with constants change only at those, so it is enough to try them and a number
    between each two.
    """
    alike = {j.term: a for j, a in answers.items() if j.slots == latest.slots and _is_plain(j.term)}
    if len(latest.slots) > 1 or not alike:
        return True
    ((name, kind, _),) = latest.slots
    parts = postorder(list(alike), lambda part: part.value is None)
    constants: list[Any] = [0, 1, *(part.value for part in parts if is_rational(part.value))]
    marks = sorted(map(Rational, constants))
    numbers = [marks[0] - 1, *marks, *((a + b) / 2 for a, b in pairwise(marks)), marks[-1] + 1]
    return any(
        all(value_of(term, {name: number}) == answer for term, answer in alike.items())
        for number in numbers
        if kind == "mean" or 0 <= number <= 1
    )


def _is_plain(term: Term) -> bool:
    if term.op in ("and", "or", "not"):
        return all(map(_is_plain, term.args))
    is_comparison = term.op in ("<", "=<", ">", ">=", "=", "\\=")
    return is_comparison and all(side.op == "var" or is_rational(side.value) for side in term.args)


def _choices(task: Task, program: str, known: Known, is_last: bool) -> list[Choice]:
    """One for each way to answer. Raises `Believes` if those cannot be listed."""
    cases, found = [dict[Judgement, Value]()], []
    for answers in cases:
        try:
            found.append(Task.choice(task, program, _Supposing(known, answers), is_last=is_last))
        except _Open as test:
            judgement, possible = test.args
            longer = (answers | {judgement: answer} for answer in possible)
            cases += [each for each in longer if _is_consistent(each, judgement)]
        if len(cases) > 2 * MOST_CASES:
            raise Believes
    return found


class Lenient(Task):
    """The agent itself answers its tests on belief. That is a POMDP, in which it does no worse."""

    def choice(self, program: str, known: Known, *, is_last: bool = False) -> Choice:
        moves, may_stop, goes_on, _ = zip(*_choices(self, program, known, is_last), strict=True)
        return Choice(list(dict.fromkeys(chain(*moves))), any(may_stop), any(goes_on), [])


class Relaxation:
    """`bounds[left]` has the points that can be reached with so many actions left, or none."""

    def __init__(
        self, task: Task, start: Point, horizon: int, discount: float, is_over: Callable[[], bool]
    ) -> None:
        self._task, self._discount = task, discount
        self._cases: dict[tuple[Point, bool], list[Choice] | None] = {}
        self._then: dict[tuple[Point, Move], dict[Seen, Point]] = {}
        self.bounds: dict[int, dict[Point, Bounds]] = defaultdict(dict)
        levels, cells = [{start}], 0
        for left in range(horizon, -1, -1):
            levels.append(set())
            for point in levels[-2]:
                if (cells := cells + len(point[1])) > MOST_CELLS or is_over():
                    return
                for move in self._moves(point, left):
                    levels[-1].update(self._branches(point, move).values())
        for left, level in enumerate(reversed(levels[:-1])):
            for point in level:
                if is_over():
                    return
                self.bounds[left][point] = self._backed_up(point, left)

    def _choices(self, point: Point, left: int) -> list[Choice] | None:
        """None if the program needs the beliefs' very numbers."""
        if (key := (point, not left)) not in self._cases:
            try:
                known = Known(self._task.dynamics, point[1])
                self._cases[key] = _choices(self._task, point[0], known, not left)
            except (Believes, QueryError, Unsuited):
                # The real agent may never come here, so no fault is its concern yet.
                self._cases[key] = None
        return self._cases[key]

    def _moves(self, point: Point, left: int) -> set[Move]:
        return {move for choice in self._choices(point, left) or () for move in choice.moves}

    def _branches(self, point: Point, move: Move) -> dict[Seen, Point]:
        if (point, move) not in self._then:
            after = Known(self._task.dynamics, point[1]).after(move.action)
            self._then[point, move] = {o: (move.rest, frozenset(rows)) for o, rows in after.items()}
        return self._then[point, move]

    def _backed_up(self, point: Point, left: int) -> Bounds:
        rows, stuck = point[1], dict.fromkeys(point[1], -math.inf)
        if (choices := self._choices(point, left)) is None:
            return Bounds(stuck, dict.fromkeys(rows, self._task.ceiling))
        moves = {move: self._of_move(point, move, left) for move in self._moves(point, left)}
        lows, highs = [], [stuck]
        for choice in choices:
            options = [moves[move] for move in choice.moves]
            if choice.may_stop or (choice.goes_on and not left):
                worth = {row: self._task.worth(choice.may_stop, row) for row in rows}
                options.append(Bounds(worth, worth))
            lows.append(max((low for low, _ in options), key=_total, default=stuck))
            highs += [high for _, high in options]
        return Bounds(
            {row: min(low[row] for low in lows) for row in rows},
            {row: max(high[row] for high in highs) for row in rows},
        )

    def _of_move(self, point: Point, move: Move, left: int) -> Bounds:
        task, later, found = self._task, self.bounds[left - 1], Bounds({}, {})
        then = {seen: later[target] for seen, target in self._branches(point, move).items()}
        for row in point[1]:
            ways, earned = task.dynamics.ways(row, move.action), task.earned(move.action, row)
            for side, vector in enumerate(found):
                branches = ((p, then[seen][side][target]) for target, seen, p in ways)
                vector[row] = earned + expected(branches, self._discount)
        return found


def expected(branches: Iterable[tuple[float, float]], discount: float) -> float:
    """Of bounds, by their chances. One that is -inf, however unlikely or late, decides."""
    total = 0.0
    for chance, value in branches:
        if value == -math.inf:
            return value
        total += value if value == math.inf else discount * chance * value
    return total


def _total(vector: Vector) -> float:
    return sum(vector.values())
