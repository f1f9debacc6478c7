"""A theory times the states of its program, as one POMDP for the solver.

A *point* is what is left of the program, with the worlds that the agent holds possible. It follows
from the actions and the observations, and the tests read no more than it. So the model's states
are pairs of a point and one of its worlds, and the model's action k is the point's k-th move.

Where nothing depends on which worlds are possible, as in `while(true, left # right)`, all the
points of one program are pooled. They may be exponentially many otherwise.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import cycle, islice

import numpy as np
from scipy.sparse import csr_array

from sitcalc import progress
from sitcalc.convert.worlds import MAX_STATES
from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded, QueryError
from sitcalc.evaluate.worlds import too_many
from sitcalc.golog.listed import Row, Seen
from sitcalc.golog.moves import Move
from sitcalc.golog.obstacles import Obstacle
from sitcalc.policies import knowledge
from sitcalc.policies.controller import Controller
from sitcalc.policies.histories import Reader, Told, label
from sitcalc.policies.knowledge import MOST_PAIRS, Situations
from sitcalc.policies.model import Model, Moves
from sitcalc.policies.programs.choices import Found, Known, Task, no_policy
from sitcalc.policies.solver import Settings, solve
from sitcalc.systems.storage.arrays import Floats
from sitcalc.terms import Term
from sitcalc.terms.values import Value

MOST_POINTS = 50_000
MOST_GROWTH = 200  # limit, without a horizon, on the steps that leave a longer program than ever

# A program, and the worlds that the agent holds possible: none if they are pooled.
_Key = tuple[str, frozenset[Row]]


@dataclass(eq=False)
class _Point:
    """It is first reached by the action from `source`. `rows` says whether each world's moves have
    been followed, and `then` has the branches of each move."""

    program: str
    source: tuple[_Point, str] | None
    rows: dict[Row, bool] = field(default_factory=dict)
    then: dict[Move, dict[Seen, _Point]] = field(default_factory=dict)
    obstacles: list[Obstacle] = field(default_factory=list)
    may_stop: bool = False
    goes_on: bool = False

    @property
    def is_dead(self) -> bool:
        """Not even the horizon can end the program here."""
        return not (self.may_stop or self.goes_on)

    @property
    def is_blocked(self) -> bool:
        return not (self.may_stop or self.then)

    def options(self) -> list[Move | None]:
        """None stops."""
        alive = (move for move, to in self.then.items() if not any(p.is_dead for p in to.values()))
        return [*[None] * self.may_stop, *alive]

    def path(self) -> list[str]:
        point, actions = self, []
        while point.source:
            point, action = point.source
            actions.append(action)
        return actions[::-1]


class _Differ(Exception):
    """Pooled worlds disagree on something that the program depends on."""


class _Pool(Known):
    def values(self, term: Term) -> Sequence[Value]:
        if len(values := super().values(term)) > 1:
            raise _Differ
        return values

    def allows(self, action: str) -> bool:
        if not super().allows(action):
            raise _Differ
        return True


def policy(
    task: Task, program: str, belief: dict[Row, float], settings: Settings, reader: Reader
) -> Found:
    """Raises `Believes` if the program tests a degree of belief."""
    product = _Product(task, _points(task, program, belief, settings.horizon))
    model, situations = product.model(belief, settings.horizon)
    solution, sights = solve(model, settings), product.sights
    controller = Controller(solution, list(product.actions), list(map(label, sights)), situations)
    return solution.low, solution.high, Told(reader, controller, sights)


class Estimates:
    """The most that a program can earn, and about what it earns from each belief on the way."""

    def __init__(
        self, task: Task, program: str, belief: dict[Row, float], settings: Settings
    ) -> None:
        points = _points(task, program, belief, settings.horizon)
        product = _Product(task, points)
        solution = solve(product.model(belief, settings.horizon)[0], settings)
        self.high, self._vectors = solution.high, solution.vectors[::-1]
        self._states = {
            key: {row: product.states[point, row] for row in point.rows}
            for key, point in points.items()
            if product.is_whole
        }

    def value(self, program: str, chances: dict[Row, float], left: int) -> float:
        known = self._states
        states = known.get((program, frozenset())) or known.get((program, frozenset(chances)))
        if not (states and chances.keys() <= states.keys()):
            return math.inf
        vectors = self._vectors[left].values.take([states[row] for row in chances], axis=0)
        return float(np.dot(list(chances.values()), vectors).max())


def _points(
    task: Task, program: str, belief: dict[Row, float], horizon: int | None
) -> dict[_Key, _Point]:
    try:
        return _explored(task, program, belief, horizon, _Pool)
    except _Differ:
        return _explored(task, program, belief, horizon, Known)


def _explored(
    task: Task, program: str, belief: dict[Row, float], horizon: int | None, kind: type[Known]
) -> dict[_Key, _Point]:
    """Breadth first, so that no world is left without moves before the horizon."""

    def key(program: str, rows: Iterable[Row]) -> _Key:
        return program, frozenset(() if kind is _Pool else rows)

    start = _Point(program, None, dict.fromkeys(belief, False))
    points, level, depth, pairs = {key(program, belief): start}, {start: list(belief)}, 0, 0
    longest, growth = 0, 0
    while level:
        later: dict[_Point, list[Row]] = defaultdict(list)
        for point, new in level.items():
            progress.advance(depth, horizon or 0)
            # One world stands for those of a pool that have been found to agree.
            known = kind(task.dynamics, dict.fromkeys([next(iter(point.rows)), *new]))
            choice = task.choice(point.program, known, is_last=depth == horizon)
            # A pool has branches that may never happen, so it cannot tell what gets stuck.
            is_alive = choice.goes_on if depth == horizon else choice.moves
            if kind is _Pool and not (choice.may_stop or is_alive):
                raise _Differ
            point.may_stop, point.goes_on = choice.may_stop, choice.goes_on
            point.obstacles = choice.obstacles
            if depth == horizon:
                continue
            point.rows.update(dict.fromkeys(new, True))
            for move in choice.moves:
                then = point.then.setdefault(move, {})
                for seen, rows in Known(task.dynamics, new).after(move.action).items():
                    found = _Point(move.rest, (point, move.action))
                    then[seen] = target = points.setdefault(key(move.rest, rows), found)
                    if added := [row for row in rows if row not in target.rows]:
                        target.rows.update(dict.fromkeys(added, False))
                        later[target] += added
                        pairs += len(added)
            if max(new) > MAX_STATES:
                raise too_many(MAX_STATES)
            if pairs > MOST_PAIRS or len(points) > MOST_POINTS:
                raise LimitExceeded(
                    f"a policy is limited to {MOST_POINTS:,} states of the program and of what the"
                    f" agent knows, with {MOST_PAIRS:,} worlds in all. Give a shorter horizon."
                )
        level, depth = later, depth + 1
        length = max((len(point.program) for point in level), default=0)
        longest, growth = max(longest, length), growth + (length > longest)
        if horizon is None and growth > MOST_GROWTH:
            raise LimitExceeded("what is left of this program keeps growing. Give a `horizon`.")
    return points


class _Product:
    """The last state follows the program's end. In it, and past the horizon, nothing happens.

    It `is_whole` if its model has these very `states`, since no choice can get stuck.
    """

    def __init__(self, task: Task, found: dict[_Key, _Point]) -> None:
        self._points = points = list(found.values())
        self._task, self.is_whole = task, True
        pairs = ((point, row) for point in points for row in point.rows)
        self.states = {pair: state for state, pair in enumerate(pairs)}
        self._options = [point.options() for point in points]
        self._width = max(1, *map(len, self._options))
        names = [move.action for options in self._options for move in options if move]
        self.actions = {name: at for at, name in enumerate(dict.fromkeys([None, *names]))}
        shown = [seen for point in points for then in point.then.values() for seen in then]
        self.sights = {seen: at for at, seen in enumerate(dict.fromkeys([(), *shown]))}

    def model(self, belief: dict[Row, float], horizon: int | None) -> tuple[Model, Situations]:
        """In which no policy can get stuck."""
        (moves, rewards), size = self._moves(), len(self.states) + 1
        sizes = [*(len(point.rows) for point in self._points), 1]
        point = np.repeat(np.arange(len(sizes)), sizes)
        does = np.array([self._letters(options) for options in [*self._options, []]])
        final = np.array([*(self._task.worth(at.may_stop, row) for at, row in self.states), 0])
        prior = np.zeros(size)
        prior[[self.states[self._points[0], row] for row in belief]] = list(belief.values())
        nodes, situations = self._nodes(), Situations(point, does)
        if (lasting := self._lasting(nodes, horizon)) is not nodes:
            self.is_whole = False
            moves, state, timed = knowledge.product(moves, lasting, size, self._width)
            own = point[[min(node.states) for node in lasting]]
            rewards = rewards[state[:, None], timed.does[timed.of_state]]
            final, prior = final[state], prior[state] * (timed.of_state == 0)
            situations = Situations(timed.of_state, does[own[:, None], timed.does])
        return Model.of_moves(moves, rewards, csr_array(prior[None]), final), situations

    def _letters(self, options: list[Move | None]) -> list[int]:
        """A point with few options repeats them."""
        names = [self.actions[move and move.action] for move in options] or [0]
        return list(islice(cycle(names), self._width))

    def _moves(self) -> tuple[Moves, Floats]:
        task, states, end = self._task, self.states, len(self.states)
        entries = [(slot, end, end, 0, 1.0) for slot in range(self._width)]
        rewards = np.zeros((end + 1, self._width))
        for point, options in zip(self._points, self._options, strict=True):
            for row, is_explored in point.rows.items():
                check_deadline()
                state = states[point, row]
                if not (options and is_explored):
                    entries += [(slot, state, state, 0, 1.0) for slot in range(self._width)]
                    continue
                for slot, move in zip(range(self._width), cycle(options)):
                    if move is None:
                        entries.append((slot, state, end, 0, 1.0))
                        rewards[state, slot] = task.worth(True, row)
                        continue
                    then, rewards[state, slot] = point.then[move], task.earned(move.action, row)
                    entries += [
                        (slot, state, states[then[seen], later], self.sights[seen], chance)
                        for later, seen, chance in task.dynamics.ways(row, move.action)
                    ]
        return Moves(*map(np.array, zip(*entries, strict=True))), rewards

    def _nodes(self) -> list[knowledge.Node]:
        number, end = {point: at for at, point in enumerate(self._points)}, len(self._points)

        def branches(point: _Point, move: Move | None) -> dict[int, int]:
            if move is None:
                return {0: end}
            return {self.sights[seen]: number[to] for seen, to in point.then[move].items()}

        nodes = []
        for point, options in zip(self._points, self._options, strict=True):
            states = frozenset(self.states[point, row] for row in point.rows)
            choices = {slot: branches(point, move) for slot, move in enumerate(options)}
            is_open = any(point.rows.values()) and not point.is_dead
            nodes.append(knowledge.Node(states, choices if is_open else None))
        return [*nodes, knowledge.Node(frozenset([len(self.states)]), {0: {0: end}})]

    def _lasting(self, nodes: list[knowledge.Node], horizon: int | None) -> list[knowledge.Node]:
        with suppress(QueryError):
            if not self._points[0].is_dead:
                return knowledge.never_stuck(nodes, horizon)
        stuck = [p for p in self._points if p.is_dead or any(p.rows.values()) and p.is_blocked]
        furthest = max(stuck, key=lambda point: len(point.path()))
        raise no_policy(furthest.path(), furthest.obstacles)
