"""The executions of a program, in the order of its dialect's interpreter."""

from __future__ import annotations

from collections.abc import Generator, Iterator

from sitcalc.deadline import deadline
from sitcalc.golog.agent import Agent
from sitcalc.golog.execution import executions_in_prolog
from sitcalc.golog.moves import Interpreter
from sitcalc.golog.outlook import Outlook, Planner
from sitcalc.golog.survey import Survey
from sitcalc.history import Actions, read_history
from sitcalc.queries.belief import settings_of
from sitcalc.steps import Regressor


class Plans(Iterator[list[str]]):
    """The executions of a program, found one at a time.

    Once there are no more, `why` says how far the longest run that failed got, and what stopped it.

    >>> import sitcalc
    >>> plans = sitcalc.load("examples/golog/elevator.pl").plans("[up, serve(4)]")
    >>> list(plans), plans.why
    ([], 'after 1 action, [up], the precondition of `serve(4)` does not hold')
    """

    def __init__(self, found: Generator[list[str], None, str], timeout: float | None) -> None:
        self._found, self._timeout, self.why = found, timeout, ""

    def __next__(self) -> list[str]:
        try:
            with deadline(self._timeout):
                return next(self._found)
        except StopIteration as end:
            self.why = self.why or end.value or ""
            raise


def plans(regressor: Regressor, program: str, history: Actions, timeout: float | None) -> Plans:
    """Each different execution once. A fault in the program or the history is raised at once."""
    interpreter = Interpreter(regressor)
    with deadline(timeout):
        agent = Agent(regressor, settings_of(None, 0))
        agent.do_all(read_history(history))
        start = interpreter.read(program)

    def found() -> Generator[list[str], None, str]:
        why = yield from executions_in_prolog(regressor, start, agent.history)
        if why is None:
            why = yield from Outlook(Planner(interpreter, Survey(regressor)), agent).executions(
                start
            )
        return why

    return Plans(found(), timeout)
