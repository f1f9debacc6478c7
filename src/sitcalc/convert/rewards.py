"""What the actions of a theory earn."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from sitcalc.engine.respell import respell
from sitcalc.engine.rules import Axiom
from sitcalc.steps import Regressor
from sitcalc.terms import number_of


@dataclass(frozen=True)
class Rewards:
    """For each action, terms about the state before it, which add up. False if there are none."""

    summands: list[list[Axiom]]
    discount: float | None = None

    @classmethod
    def none(cls, actions: int) -> Rewards:
        return cls([[] for _ in range(actions)])

    def __bool__(self) -> bool:
        return any(self.summands)


def rewards_of(regressor: Regressor, actions: Sequence[str]) -> Rewards:
    """Only a theory that was converted from a POMDP has a discount of its own."""
    texts = list(map(respell, actions))
    decoder, (has_discount, rows) = regressor.rulebook.axioms.ask("deciding", "rewards", texts)
    discount = float(number_of(regressor.term("discount", False), {})) if has_discount else None
    return Rewards([list(map(decoder.axiom, row)) for row in rows], discount)
