"""What an agent can foresee of a run that it has not yet begun."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from sitcalc.errors import QueryError
from sitcalc.evaluate.block import Estimate, Unsuited
from sitcalc.golog.moves import MAX_STEPS, Believer, Interpreter, Move, judge, too_long, too_wide
from sitcalc.golog.obstacles import Obstacle, dead_end
from sitcalc.golog.survey import Survey
from sitcalc.golog.worlds import Stage
from sitcalc.history import read_history
from sitcalc.memo import Memo, remembered
from sitcalc.terms import TRUE, Term, const, substitute, value_of
from sitcalc.terms.values import Value

# Steps tried between one execution and the next, and beliefs that one step is tried in.
MAX_TRIED, _MAX_CASES = 200_000, 1_000


class Foreseer(Believer, Protocol):
    def after(self, action: str) -> Foreseer | None:
        """Without a look at its readings. None if the action is possible in no world."""

    def observing(self, action: str, survey: Survey) -> Sequence[tuple[float, Foreseer]]:
        """The chance of each thing that the action may show, and the belief after it."""

    def may_fail(self, action: str) -> bool:
        """Whether the noise of the action may break its precondition."""


class _Traits(NamedTuple):
    """`precondition` is None if it depends on the action's noise."""

    precondition: Term | None
    shows_something: bool


class _Unseen(Exception):
    """A belief is tested that depends on readings which are yet to come."""


class Planner:
    """What all the outlooks of one query share."""

    def __init__(self, interpreter: Interpreter, survey: Survey) -> None:
        self.interpreter, self.survey = interpreter, survey
        self.later: Memo[tuple[Outlook, str], Outlook | Obstacle] = Memo(20_000)
        self.finishing: Memo[tuple[Outlook, str], bool] = Memo(50_000)
        self._traits: Memo[str, _Traits] = Memo(10_000)

    def traits(self, action: str) -> _Traits:
        return self._traits.get(action) or self._traits.keep(action, self._traits_of(action))

    def _traits_of(self, action: str) -> _Traits:
        regressor = self.survey.regressor
        ruled = regressor.rulebook.ruled(read_history([action]))
        (rule,) = ruled.rules
        hidden = [outcome for outcome in rule.outcomes if outcome.hidden]
        shows = any(outcome.distribution.kind == "reading" for outcome in hidden)
        slots = regressor.onward(ruled, frozenset(), 0).slots_at(0)
        term = regressor.bound(rule.precondition.term) if rule.precondition else TRUE
        term = substitute(term, {name: const(value) for name, value in slots.items()})
        is_noisy = any(outcome.value.names & term.names for outcome in hidden)
        return _Traits(None if is_noisy else term, shows or bool(self.survey.senses(action)))


@dataclass(eq=False)
class Outlook:
    """The knowledge of an agent after some actions. It has not seen the readings of those since
    `before`, which is None while there were none."""

    planner: Planner
    believer: Foreseer
    before: tuple[Outlook, str] | None = None
    _means: dict[Term, float] = field(default_factory=dict)

    def truths(self, formula: Term) -> Sequence[Value]:
        return self.believer.truths(formula)

    def values(self, term: Term) -> Sequence[Value]:
        return self.believer.values(term)

    def agent(self, asked: Term) -> Believer:
        return self

    def estimate(self, formula: Term) -> Estimate:
        found = self.believer.estimate(formula)
        if self.before and len(self.truths(formula)) > 1:
            raise _Unseen
        return found

    def mean(self, term: Term) -> float:
        if self.before:
            raise _Unseen
        if term not in self._means:
            self._means[term] = self.believer.mean(term)
        return self._means[term]

    judged = judge

    def allows(self, action: str) -> bool:
        return isinstance(self.after(action), Outlook)

    def finishes(self, action: str, program: str) -> bool:
        later = self.after(action)
        if not isinstance(later, Outlook):
            return False
        if (is_so := self.planner.finishing.get((later, program))) is None:
            is_so = next(later.executions(program), None) is not None
        return self.planner.finishing.keep((later, program), is_so)

    def after(self, action: str) -> Outlook | Obstacle:
        """An obstacle, unless the action is possible in every world. A test is the action ""."""
        if not action:
            return self
        known = self.planner.later
        return known.get((self, action)) or known.keep((self, action), self._after(action))

    def _after(self, action: str) -> Outlook | Obstacle:
        if (later := self.believer.after(action)) is None:
            return Obstacle("action", action)
        precondition, shows_something = self.planner.traits(action)
        if precondition is None:
            is_unsure = self.believer.may_fail(action)
        else:
            is_unsure = precondition != TRUE and self.believer.estimate(~precondition).value > 0
        if is_unsure:
            return Obstacle("unsure", action)
        is_unseen = self.before or shows_something
        return Outlook(self.planner, later, (self, action) if is_unseen else None)

    def moves(self, program: str, obstacles: list[Obstacle]) -> Iterator[Move | None]:
        """Refused if they depend on what the agent will have seen by then."""
        interpreter, given = self.planner.interpreter, 0
        try:
            for move in interpreter.moves(program, self, obstacles):
                given += 1
                yield move
        except _Unseen:
            cases = [Outlook(self.planner, believer) for believer in self._cases]
            options = {tuple(interpreter.moves(program, case, obstacles)) for case in cases}
            if len(options) > 1:
                raise self._branches() from None
            yield from options.pop()[given:]

    @remembered
    def _cases(self) -> list[Foreseer]:
        """The beliefs that the agent may have here, once it has seen its readings."""
        start, actions = self._unseen()
        cases, survey = [start.believer], self.planner.survey
        for action in actions:
            if not self.planner.traits(action).shows_something:
                cases = [later for case in cases if (later := case.after(action))]
                continue
            try:
                cases = [later for case in cases for _, later in case.observing(action, survey)]
            except Unsuited:
                raise self._branches() from None
            if len(cases) > _MAX_CASES:
                raise self._branches()
        return cases

    def _unseen(self) -> tuple[Outlook, list[str]]:
        outlook, actions = self, []
        while outlook.before:
            outlook, action = outlook.before
            actions.append(action)
        return outlook, actions[::-1]

    def _branches(self) -> QueryError:
        return QueryError(
            f"the program tests a belief that depends on what `{self._unseen()[1][0]}` will show,"
            " so it is no one list of actions. Ask `policy` for a plan that branches."
        )

    def executions(self, program: str) -> Generator[list[str], None, str]:
        """Each different one once, depth first. Returns why the longest run that failed did so."""
        stack = [_Choice(self, program, "")]
        seen: set[tuple[str, ...]] = set()
        tried, longest, why = 0, -1, ""
        while stack:
            choice = stack[-1]
            move = next(choice.moves, False)
            if move is None:
                choice.is_blocked = False
                for step in stack:
                    self.planner.finishing.keep((step.outlook, step.program), True)
                if (plan := tuple(step.action for step in stack if step.action)) not in seen:
                    seen.add(plan)
                    tried = 0
                    yield list(plan)
            elif not isinstance(move, Move):
                if choice.is_blocked and choice.length > longest:
                    actions = [step.action for step in stack if step.action]
                    longest, why = choice.length, dead_end(actions, choice.obstacles)
                stack.pop()
            elif (tried := tried + 1) > MAX_TRIED:
                raise too_wide(MAX_TRIED)
            elif isinstance(later := choice.outlook.after(move.action), Obstacle):
                choice.obstacles.append(later)
            elif len(stack) > MAX_STEPS:
                raise too_long()
            else:
                choice.is_blocked = False
                length = choice.length + bool(move.action)
                stack.append(_Choice(later, move.rest, move.action, length))
        return why


@dataclass(frozen=True)
class InWorld:
    """Tests look at the world itself. `bel`, `mean` and `search` go by what the agent has seen."""

    stage: Stage
    world: Mapping[str, Value]
    outlook: Callable[[], Outlook]
    is_possible: Callable[[str], object]

    def agent(self, asked: Term) -> Believer:
        self.stage.need(asked.names)
        return self.outlook()

    def values(self, term: Term) -> Sequence[Value]:
        self.stage.need(term.names)
        return [value_of(term, self.world)]

    truths = values
    judged = judge

    def allows(self, action: str) -> bool:
        return bool(self.is_possible(action))

    def finishes(self, action: str, program: str) -> bool:
        return self.outlook().finishes(action, program)


class _Choice:
    """A point of the search: the `action` that led to it, and the moves yet to be tried."""

    def __init__(self, outlook: Outlook, program: str, action: str, length: int = 0) -> None:
        self.outlook, self.program, self.action, self.length = outlook, program, action, length
        self.obstacles: list[Obstacle] = []
        self.moves = outlook.moves(program, self.obstacles)
        self.is_blocked = True
