"""Rewards and discount. No prediction depends on them, but they travel with a POMDP."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import TheoryError
from sitcalc.systems.linear.kernel import Kernel
from sitcalc.systems.storage import modular
from sitcalc.systems.storage.arrays import Floats, Ints, frozen, gather
from sitcalc.systems.storage.wildcards import ANY, Rules

BATCH_CELLS = 2_000_000
DIGITS = 14  # an expected reward is a sum of floats, so its later digits are rounding


@dataclass(frozen=True, eq=False)
class Payoff:
    expected: Floats | None = None
    """By action and state."""
    discount: float | None = None
    costs: bool = False
    detail: tuple[Rules, Floats] | None = None
    """By action, state, next state and observation, as long as the states are those of the file."""
    fully_observed: bool = False
    """Whether this is an MDP, whose agent sees every state, the first included."""

    @classmethod
    def checked(cls, rewards: Any, discount: Any, shape: tuple[int, int]) -> Payoff:
        try:
            dense = rewards.toarray() if hasattr(rewards, "toarray") else rewards
            expected = None if rewards is None else frozen(np.array(dense, float))
            discount = None if discount is None else float(discount)
        except (TypeError, ValueError):
            raise TheoryError("rewards and discount must be numbers") from None
        if expected is not None and (expected.shape != shape or not np.isfinite(expected).all()):
            raise TheoryError(f"rewards must be finite, by action and state: of shape {shape}")
        if discount is not None and not 0 <= discount <= 1:
            raise TheoryError(f"the discount is {discount:g}, but must be from 0 to 1")
        return cls(expected, discount)

    def of_states(self, expected: Floats | None) -> Payoff:
        """For a derived system, with other states."""
        return Payoff(None if expected is None else frozen(expected), self.discount, self.costs)

    def residues(self) -> Ints:
        """The expected rewards as exact numbers, by state and action, without their rounding."""
        assert self.expected is not None
        distinct, which = np.unique(self.expected, return_inverse=True)
        exact = [modular.residue(Fraction(f"{reward:.{DIGITS}g}")) for reward in distinct.tolist()]
        return np.array(exact)[which].reshape(self.expected.shape).T


def expected_rewards(kernel: Kernel, rules: Rules, values: Floats) -> Floats:
    """By action and state, visiting only the moves and observations that can happen."""
    moves, shows, values = kernel.moves, kernel.shows, np.append(values, 0.0)
    by_observation = (rules.patterns[:, 3] != ANY).any()
    batch = max(1, BATCH_CELLS // (shows.width if by_observation else 1))
    total = np.zeros(len(moves))
    for begin in range(0, len(moves.row), batch):
        check_deadline()
        move: Ints = np.arange(begin, min(begin + batch, len(moves.row)))
        chance, seen = moves.floats[move], np.zeros_like(move)
        if by_observation:
            owner, entry = gather(shows.bounds, kernel.view[moves.column[move]])
            move, seen = move[owner], shows.column[entry]
            chance = chance[owner] * shows.floats[entry]
        row = moves.row[move]
        cells = *np.divmod(row, kernel.size), kernel.target[moves.column[move]], seen
        total += np.bincount(row, chance * values[rules.deciding(cells)], len(moves))
    return frozen(total.reshape(-1, kernel.size))
