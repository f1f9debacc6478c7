"""The executions of a program, by depth-first search in Golog's order."""

from __future__ import annotations

from collections.abc import Iterator

from sitcalc.deadline import deadline
from sitcalc.errors import LimitExceeded
from sitcalc.golog.agent import Agent
from sitcalc.golog.moves import MAX_STEPS, Interpreter, Move, too_long
from sitcalc.history import Actions, read_history
from sitcalc.queries.belief import settings_of
from sitcalc.steps import Regressor

# Steps tried between one execution and the next.
MAX_TRIED = 200_000


def plans(
    regressor: Regressor, program: str, history: Actions, timeout: float | None
) -> Iterator[list[str]]:
    """Each different execution once. A fault in the program or the history is raised at once."""
    interpreter = Interpreter(regressor)
    with deadline(timeout):
        agent = Agent(regressor, settings_of(None, 0))
        agent.do_all(read_history(history))
        found = executions(interpreter, interpreter.read(program), agent)
    return _each_in_time(found, timeout)


def executions(interpreter: Interpreter, program: str, start: Agent) -> Iterator[list[str]]:
    stack: list[tuple[Iterator[Move | None], Agent, str]]
    stack = [(interpreter.moves(program, start), start, "")]
    seen: set[tuple[str, ...]] = set()
    tried = 0
    while stack:
        moves, agent, _ = stack[-1]
        move = next(moves, False)
        if move is None:
            if (plan := tuple(action for _, _, action in stack if action)) not in seen:
                seen.add(plan)
                tried = 0
                yield list(plan)
        elif not isinstance(move, Move):
            stack.pop()
        elif (tried := tried + 1) > MAX_TRIED:
            raise LimitExceeded(f"no execution was found in {MAX_TRIED:,} steps, the limit")
        elif later := agent.after(move.action) if move.action else agent:
            if len(stack) > MAX_STEPS:
                raise too_long()
            stack.append((interpreter.moves(move.rest, later), later, move.action))


def _each_in_time(found: Iterator[list[str]], timeout: float | None) -> Iterator[list[str]]:
    while True:
        with deadline(timeout):
            plan = next(found, None)
        if plan is None:
            return
        yield plan
