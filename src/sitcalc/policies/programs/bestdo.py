"""DT-Golog's `bestDo` (Boutilier, Reiter, Soutchanski and Thrun, 2000), by backward induction.

    V(program, s, h) = R(s) + max over moves of  Σ P(outcome | s) V(rest, do(outcome, s), h - 1)

The agent sees each outcome, and every situation earns its reward, the last one too. A test that
fails or an action that is impossible ends the run. A move after which some run succeeds beats one
after which none does, and of two equal moves the later wins. Unlike `bp`, this visits each program
in each state once for each h, and not once for each history.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from itertools import chain

from sitcalc import progress
from sitcalc.errors import LimitExceeded, QueryError
from sitcalc.golog.listed import Row
from sitcalc.golog.obstacles import Obstacle
from sitcalc.policies.histories import Reader
from sitcalc.policies.programs.choices import Found, Known, Task
from sitcalc.policies.programs.graph import Decisions, Option
from sitcalc.policies.solver import Settings
from sitcalc.terms.values import to_float

MOST_PLACES = 500_000
DIGITS = 12  # tolerance: values that agree to so many digits are equal


@dataclass(eq=False)
class _Place:
    """Beside each option stands whether it ends the run with success."""

    program: str
    row: Row
    options: list[tuple[Option, bool]] = field(default_factory=list)
    ranked: list[Option] = field(default_factory=list)
    succeeds: bool = False
    value: float = 0.0


class _BestDo(Decisions[int]):
    """Places go by their numbers, so that a long policy is no deep structure."""

    def __init__(self, reader: Reader, places: list[_Place]) -> None:
        super().__init__(reader, 0)
        number = {place: at for at, place in enumerate(places)}

        def numbered(option: Option) -> Option:
            return option._replace(then={o: (p, number[to]) for o, (p, to) in option.then.items()})

        self._ranked = [list(map(numbered, place.ranked)) for place in places]

    def ranked(self, place: int) -> list[Option]:
        return self._ranked[place]


def policy(
    task: Task, program: str, belief: dict[Row, float], settings: Settings, reader: Reader
) -> Found:
    if settings.horizon is None:
        raise QueryError("in DT-Golog's dialect a policy needs a `horizon` (--horizon)")
    if len(belief) > 1:
        raise QueryError(
            "DT-Golog's agent knows the state, but several are possible here. In the history, give"
            " the outcome of each stochastic action in its place."
        )
    start = _Place(program, next(iter(belief)))
    levels, count = [[start]], 0
    while levels[-1]:
        later: dict[tuple[str, Row], _Place] = {}
        for place in levels[-1]:
            progress.advance(len(levels), settings.horizon + 1)
            _expand(task, place, later, is_last=len(levels) > settings.horizon)
            if (count := count + 1) + len(later) > MOST_PLACES:
                raise LimitExceeded(
                    f"a policy is limited to {MOST_PLACES:,} combinations of a state, a program and"
                    " the steps that are left. Give a shorter horizon."
                )
        levels.append(list(later.values()))
    for level in reversed(levels):
        for place in level:
            _back_up(place, settings.discount)
    return start.value, start.value, _BestDo(reader, list(chain(*levels)))


def _expand(
    task: Task, place: _Place, later: dict[tuple[str, Row], _Place], *, is_last: bool
) -> None:
    dynamics, row = task.dynamics, place.row
    earned = _reward(task, row) if task.earns else 0.0
    end, obstacles = Option(None, earned + task.worth(False, row), {}), list[Obstacle]()
    known = Known(dynamics, [row], dynamics.agent({row: 1}))
    for move in task.moves(place.program, known, obstacles, [""] if is_last else ["", "nil"]):
        if move is None or is_last:
            place.options.append((end, True))
        elif task.includes(move.action) and (ways := dynamics.ways(row, move.action)):
            then = {
                seen: (chance, later.setdefault((move.rest, target), _Place(move.rest, target)))
                for target, seen, chance in ways
            }
            if len(then) < len(ways):
                raise QueryError(f"`{move.action}` has an effect that DT-Golog's agent cannot see")
            place.options.append((Option(move.action, earned, then), False))
        else:
            place.options.append((end, False))
    if obstacles or not place.options:
        place.options.insert(0, (end, is_last and any(o.kind == "action" for o in obstacles)))


def _reward(task: Task, row: Row) -> float:
    term = task.dynamics.survey.reward
    assert term is not None
    if isinstance(value := task.dynamics.value(term, row), str):
        raise QueryError(
            "reward/2 gives no number for a situation that the program reaches, so `bp` would fail."
            " Add a clause for the other situations, such as `reward(0, _)`."
        )
    return to_float(value)


def _back_up(place: _Place, discount: float) -> None:
    scored = []
    for order, (option, succeeds) in enumerate(place.options):
        branches = option.then.values()
        value = option.earned + discount * math.fsum(p * to.value for p, to in branches)
        succeeds = succeeds or any(to.succeeds for _, to in branches)
        scored.append((succeeds, float(f"{value:.{DIGITS}g}"), order, value, option))
    scored.sort(reverse=True)
    place.succeeds, _, _, place.value, _ = scored[0]
    place.ranked = [option for *_, option in scored]
