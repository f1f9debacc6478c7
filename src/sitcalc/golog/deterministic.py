"""The one step that a program without choices takes in a world."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from itertools import islice

from sitcalc.errors import QueryError
from sitcalc.golog.listed import Dynamics, Row
from sitcalc.golog.moves import Interpreter, Knowledge, Move
from sitcalc.golog.outlook import InWorld, Outlook

NEGLIGIBLE = 1e-14  # tolerance: a weight that may be left over, and counts as error


def in_world(dynamics: Dynamics, row: Row, outlook: Callable[[], Outlook]) -> InWorld:
    return InWorld(dynamics.stage, dynamics.world(row), outlook, partial(dynamics.ways, row))


def only_move(interpreter: Interpreter, program: str, knowledge: Knowledge) -> Move | None:
    """None if the program stops here, or cannot go on."""
    moves = interpreter.moves(program, knowledge)
    possible = (m for m in moves if m is None or not m.action or knowledge.allows(m.action))
    found = list(islice(possible, 2))
    if len(found) > 1:
        raise QueryError(
            "`chance` is for programs without choices, but this one may"
            f" {' or '.join(map(_in_words, found))}. Ask `policy` for the best choices."
        )
    return found[0] if found else None


def blocked(dynamics: Dynamics, row: Row, action: str) -> float:
    """The chance that the action's own noise breaks its precondition, which ends the run."""
    if dynamics.stage.effect(action).rule.likelihood:
        return 0
    lost = 1 - math.fsum(weight for _, _, weight in dynamics.ways(row, action))
    return lost if lost > NEGLIGIBLE else 0


def _in_words(move: Move | None) -> str:
    if move is None:
        return "stop"
    return f"do `{move.action}`" if move.action else f"go on with `{move.rest[:60]}`"
