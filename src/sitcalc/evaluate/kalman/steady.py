"""Steps that have one case, with straight-line code, and leave the mode as it is."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from sitcalc.evaluate.cases import Cases
from sitcalc.evaluate.kalman.model import Model
from sitcalc.evaluate.kalman.recurrence import Program
from sitcalc.evaluate.kalman.states import Mode, State
from sitcalc.evaluate.margins import risk
from sitcalc.steps.step import Step
from sitcalc.terms import Term, value_of
from sitcalc.terms.values import Fault, Value


class Steady(NamedTuple):
    """`program` knows the action's numbers and then the `constants` of the mode.

    It gives up on numbers that might lead to another case.
    """

    model: Model
    program: Program
    constants: Sequence[float]

    @property
    def function(self) -> Callable[[State, Sequence[float]], State | None]:
        """From a state and the action's numbers."""
        function, constants = self.program.function, self.constants
        if not constants:
            return function
        return lambda state, numbers: function(state, (*numbers, *constants))


def steady(step: Step, mode: Mode, slots: Mapping[str, Value]) -> Steady | None:
    """For actions like the one with these `slots`."""
    world, answered = dict(mode.values) | dict(slots), dict[Term, Value]()
    try:
        leaf = Cases.of(step, mode.reals).asking(
            lambda test: answered.setdefault(test, value_of(test, world))
        )
        if len(leaf.cases) != 1:
            return None
        model = Model.of(leaf.cases[0], mode.reals, width(step))
        if not model.is_steady or not model.dropped.isdisjoint(dict(mode.values)):
            return None
        constants = model.known((), world)
    except Fault:
        return None
    limit = risk(tuple(answered.items()))
    return None if limit is None else Steady(model, model.forwards(False, limit), constants)


def width(step: Step) -> int:
    """How many of an action's numbers its step needs, counted from the first."""
    return max((slot.place + 1 for slot in step.slots), default=0)
