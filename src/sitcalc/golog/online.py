"""A program that runs in the real world: the caller does each action, and tells what it showed."""

from __future__ import annotations

from sitcalc.deadline import deadline
from sitcalc.errors import QueryError
from sitcalc.evaluate.block import Settings
from sitcalc.golog.agent import Agent
from sitcalc.golog.moves import MAX_STEPS, Interpreter, Move, too_long
from sitcalc.golog.obstacles import Obstacle, dead_end
from sitcalc.golog.outlook import Outlook, Planner
from sitcalc.golog.survey import Survey
from sitcalc.golog.worlds import blanks_filled, reading_blanks
from sitcalc.history import Action, Actions
from sitcalc.history.rows import cell_text
from sitcalc.queries.tracker import Tracker
from sitcalc.steps import Regressor


class Online:
    """Ask for the next `action`, do it, and say that it is `done`, with its readings.

    Tests look at what the agent knows. The first step that is sure to be possible is taken.

    >>> import sitcalc
    >>> program = "listen(_) : if(bel(tiger = left) > 0.5, open(right), open(left))"
    >>> run = sitcalc.load("examples/tiger.pl").online(program)
    >>> run.action(), run.readings
    ('listen(_)', 1)
    >>> run.done("left").action(), run.happened("listen(right)").action()
    ('open(right)', 'open(left)')
    >>> run.done().tracker.history
    ['listen(left)', 'listen(right)', 'open(left)']
    """

    def __init__(
        self, regressor: Regressor, program: str, history: Actions, settings: Settings
    ) -> None:
        self._planner = Planner(Interpreter(regressor), Survey(regressor))
        self._program, self._agent = (
            self._planner.interpreter.read(program),
            Agent(regressor, settings),
        )
        self._agent.do_all(history)
        self._next: Move | None = None
        self.why = ""

    @property
    def tracker(self) -> Tracker:
        """The agent's belief now. It goes its own way from here."""
        return self._agent.copy()

    def action(self, *, timeout: float | None = None) -> str | None:
        """None at the end. If the program is stuck there, `why` says what stops it."""
        with deadline(timeout):
            self._next = self._next or self._chosen()
        return self._next and self._next.action

    @property
    def readings(self) -> int:
        """How many values `done` takes for the next action."""
        action, survey = self.action(), self._planner.survey
        if action is None:
            return 0
        return len(reading_blanks(survey.regressor, action)) + len(survey.senses(action))

    def done(self, *readings: float | str, timeout: float | None = None) -> Online:
        """The next action has been done. If its readings are refused, nothing changes."""
        with deadline(timeout):
            if (action := self.action()) is None or self._next is None:
                raise QueryError("the program has ended, so there is no action to be done")
            if len(readings) != self.readings:
                count = f"{self.readings} reading{'s' * (self.readings != 1)}"
                raise QueryError(f"`{action}` has {count}, not {len(readings)}")
            survey, texts = self._planner.survey, iter(map(cell_text, readings))
            shown = {
                blank: next(texts) for blank in sorted(reading_blanks(survey.regressor, action))
            }
            results = (f"e({fluent},{next(texts)})" for fluent in survey.senses(action))
            seen = blanks_filled(action, lambda blank: shown.get(blank, "_"))
            self._agent.do_all([seen, *results])
            self._program, self._next = self._next.rest, None
        return self

    def happened(self, action: Action, *, timeout: float | None = None) -> Online:
        """Something that the program did not do. The next action is then chosen anew."""
        self._agent.do(action, timeout=timeout)
        self._next = None
        return self

    def _chosen(self) -> Move | None:
        outlook, program = Outlook(self._planner, self._agent), self._program
        self.why = ""
        for _ in range(MAX_STEPS):
            obstacles: list[Obstacle] = []
            for move in self._planner.interpreter.moves(program, outlook, obstacles, "online"):
                if move is None:
                    return None
                if isinstance(later := outlook.after(move.action), Outlook):
                    break
                obstacles.append(later)
            else:
                self.why = dead_end(self._agent.history, obstacles)
                return None
            if move.action:
                return move
            program = move.rest
        raise too_long()
