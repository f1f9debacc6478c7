"""Which of many agents answer a program's tests on belief alike.

The beliefs are the rows of a matrix, and the tests are computed on floats. These only sort the
agents into classes. One agent of each class is then asked exactly, and an agent who is within
rounding of a threshold shares a class only with those who have the very same numbers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from sitcalc.golog.moves import Believer, Judgement, Knowledge
from sitcalc.terms import Term, const, substitute
from sitcalc.terms.arrays import Floats, Integers, on_arrays
from sitcalc.terms.values import Fault, Value

MARGIN = 1e-10  # tolerance: well above the rounding of beliefs to 12 digits


class Overheard:
    """Notes what one agent is asked. It `is_personal` if that is more than judgements."""

    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge, self.is_personal = knowledge, False
        self.truths, self.values, self.allows = knowledge.truths, knowledge.values, knowledge.allows
        self.judgements: list[Judgement] = []

    def judged(self, judgement: Judgement) -> Sequence[Value]:
        self.judgements.append(judgement)
        self.is_personal |= judgement.is_believed
        return self._knowledge.judged(judgement)

    def agent(self, asked: Term) -> Believer:
        self.is_personal = True
        return self._knowledge.agent(asked)

    def finishes(self, action: str, program: str) -> bool:
        self.is_personal = True
        return self._knowledge.finishes(action, program)


class Verdicts:
    """`beliefs` has a column for each of `worlds`."""

    def __init__(self, beliefs: Floats, worlds: Sequence[dict[str, Value]]) -> None:
        self._beliefs = beliefs
        self._worlds = [{name: const(value) for name, value in w.items()} for w in worlds]
        self._classes: dict[Judgement, Integers] = {}

    def classes(self, judgement: Judgement, column: int) -> Integers:
        """A number for each agent, where the actual world is that of `column`."""
        judgement = judgement._replace(term=substitute(judgement.term, self._worlds[column]))
        if judgement not in self._classes:
            try:
                self._classes[judgement] = self._sorted(judgement)
            except Fault:
                # It may lie in a world that the agents who are asked have ruled out.
                self._classes[judgement] = np.arange(len(self._beliefs))
        return self._classes[judgement]

    def _sorted(self, judgement: Judgement) -> Integers:
        (below, _), (verdict, numbers), (above, _) = (
            self._computed(judgement, shift) for shift in (-MARGIN, 0, MARGIN)
        )
        classes = np.unique(verdict, return_inverse=True)[1]
        if (is_close := (below != verdict) | (above != verdict)).any():
            fraction, exponent = np.frexp(numbers[is_close])
            digits = np.hstack([fraction.round(13), exponent])
            own = np.unique(digits, axis=0, return_inverse=True)[1].ravel()
            classes[is_close] = len(classes) + own
        return classes

    def _computed(self, judgement: Judgement, shift: float) -> tuple[Any, Floats]:
        numbers: dict[str, Floats] = {}
        for name, _, term in judgement.slots:
            values = [on_arrays(substitute(term, world), numbers) for world in self._worlds]
            table = np.stack(np.broadcast_arrays(*values), axis=-1)
            if table.dtype.kind not in "bf" or not np.isfinite(table).all():
                raise Fault("no number")
            mean = self._beliefs @ table if table.ndim == 1 else (self._beliefs * table).sum(axis=1)
            numbers[name] = mean + shift * (1 + abs(mean))
        verdict = np.broadcast_to(on_arrays(judgement.term, numbers), len(self._beliefs))
        if verdict.dtype == object:
            verdict = verdict.astype(str)
        return verdict, np.column_stack(list(numbers.values()))
