"""The forward pass of a stochastic system: ⟨start|e|q⟩ for every q (Definition 18).

Each state's weight has a binary exponent of its own, so a state that has become unlikely beyond
the range of floats is still there when later evidence favours it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.systems.experiments import Step
from sitcalc.systems.linear.kernel import Kernel
from sitcalc.systems.storage.arrays import Array, Floats, Ints

NO_WEIGHT = -(2**60)
MOST_KEPT_ENTRIES = 5_000_000


@dataclass(frozen=True)
class Outcome:
    """The probability of an experiment and the belief after it, or the step that cannot happen."""

    probability: float
    states: Ints
    weights: Floats
    impossible_at: int | None = None
    log_probability: float = -math.inf

    def ends(self) -> Ints:
        if (self.states < 0).any():
            raise LimitExceeded("the experiment ends in a state that `depth` cut off")
        return self.states

    @classmethod
    def impossible(cls, index: int) -> Outcome:
        return cls(0.0, np.zeros(0, np.intp), np.zeros(0), index)


def cut_off(index: int) -> LimitExceeded:
    return LimitExceeded(f"step {index + 1} takes a move that `depth` cut off")


class _Transfer:
    """The nonzero entries of one step's matrix."""

    def __init__(self, kernel: Kernel, step: Step) -> None:
        action, observation = step
        entries = kernel.entries(action)
        arrival, chance = kernel.moves.column[entries], kernel.moves.floats[entries]
        source = kernel.moves.row[entries] % kernel.size
        self.stuck = np.flatnonzero(np.bincount(source, minlength=kernel.size) == 0)
        seen = np.full(len(kernel.shows), float(observation == kernel.unseen))
        if observation != kernel.unseen:
            sightings = kernel.sightings(observation)
            seen[kernel.shows.row[sightings]] = kernel.shows.floats[sightings]
        (move, move_power), (sight, sight_power) = map(
            np.frexp, (chance, seen[kernel.view[arrival]])
        )
        kept = np.flatnonzero(move * sight)
        self.source, self.target = source[kept], kernel.target[arrival[kept]]
        self.factor, self.power = (move * sight)[kept], (move_power + sight_power)[kept]

    def __call__(self, mantissa: Floats, exponent: Ints) -> tuple[Floats, Ints]:
        power = exponent[self.source] + self.power
        top = np.full(len(mantissa), NO_WEIGHT)
        np.maximum.at(top, self.target, power)
        terms = _shifted(mantissa[self.source] * self.factor, power - top[self.target])
        return _split(np.bincount(self.target, terms, len(mantissa)), top)


def _shifted(values: Floats, power: Ints) -> Floats:
    return np.ldexp(values, np.maximum(power, -2000).astype(np.int32))


def _split(values: Array, exponent: Ints) -> tuple[Floats, Ints]:
    mantissa, power = np.frexp(values)
    return mantissa, np.where(mantissa == 0, NO_WEIGHT, exponent + power)


def run(kernel: Kernel, weights: Floats, steps: Sequence[Step]) -> Outcome:
    mantissa, exponent = _split(weights, np.zeros(kernel.size, np.int64))
    transfers: dict[Step, _Transfer] = {}
    for index, step in enumerate(steps):
        check_deadline()
        if step not in transfers:
            if sum(len(known.source) for known in transfers.values()) > MOST_KEPT_ENTRIES:
                transfers.clear()
            transfers[step] = _Transfer(kernel, step)
        transfer = transfers[step]
        if len(transfer.stuck) and mantissa[transfer.stuck].any():
            raise cut_off(index)
        mantissa, exponent = transfer(mantissa, exponent)
        if not mantissa.any():
            return Outcome.impossible(index)
    top = int(exponent.max())
    weights = _shifted(mantissa, exponent - top)
    total = math.fsum(weights)
    probability, log = min(1.0, math.ldexp(total, top)), math.log(total) + top * math.log(2)
    return Outcome(probability, np.arange(kernel.size), weights / total, log_probability=log)
