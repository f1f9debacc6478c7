"""Programs that Prolog runs whole, because the theory has one world and no test is on a belief."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

from sitcalc.engine import wire
from sitcalc.golog.moves import too_long, too_wide
from sitcalc.golog.obstacles import Obstacle, cut_short, dead_end
from sitcalc.steps import Regressor
from sitcalc.terms.values import Value

# Steps and procedure calls from one execution to the next, as in execution.pl.
_MAX_TRIED = 1_000_000


class Execution(NamedTuple):
    history: list[str]
    world: dict[str, Value]
    why: str


def executions_in_prolog(
    regressor: Regressor, program: str, history: list[str]
) -> Generator[list[str], None, str | None]:
    """Returns why the longest run that failed did so, or None if this is no case for Prolog."""
    known = 0
    while reply := _ask(regressor, "plans", program, history, known):
        plans, (reason, *details) = reply
        yield from plans
        known += len(plans)
        if reason == "end":
            return _why(*details)
    return None


def run_in_prolog(
    regressor: Regressor, program: str, seed: int, fluents: Sequence[str], horizon: int
) -> Execution | None:
    if not (reply := _ask(regressor, "simulate", program, [], seed, list(fluents), horizon)):
        return None
    (_, actions, obstacles), end, values = reply
    world = dict(zip(fluents, map(wire.value, values), strict=True))
    why = {"finished": "", "horizon": cut_short(actions), "stuck": _why(actions, obstacles)}
    return Execution(actions, world, why[end])


def _ask(regressor: Regressor, *arguments: Any) -> Any:
    axioms = regressor.rulebook.axioms
    reply = axioms.ask("run", *arguments)[1] if axioms.has_one_world else []
    if len(reply) == 1:
        raise too_long() if reply == ["run"] else too_wide(_MAX_TRIED)
    return reply


def _why(actions: list[str], obstacles: list[list[str]]) -> str:
    return dead_end(actions, [Obstacle(*obstacle) for obstacle in obstacles])
