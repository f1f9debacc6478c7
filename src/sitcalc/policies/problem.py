"""What all parts of one search share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sitcalc.policies.model import Model
from sitcalc.systems.storage.arrays import Ints

END = -1


class Plans:
    """All the plans made so far, by number. At the horizon the action is `END`."""

    def __init__(self, observations: int) -> None:
        self.count = 0
        self._rows = np.zeros((64, 1 + observations), np.int32)

    @property
    def action(self) -> Ints:
        return self._rows[: self.count, 0]

    @property
    def then(self) -> Ints:
        return self._rows[: self.count, 1:]

    def add(self, action: Ints, then: Ints) -> Ints:
        first, self.count = self.count, self.count + len(action)
        if self.count > len(self._rows):
            self._rows = np.pad(self._rows, ((0, self.count), (0, 0)))
        self.action[first:], self.then[first:] = action, then
        return np.arange(first, self.count)


@dataclass(frozen=True)
class Problem:
    model: Model
    discount: float
    plans: Plans
    is_over: Callable[[], bool]
