"""Rewards and discount. No prediction depends on them, but they travel with a POMDP."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import TheoryError
from sitcalc.systems.linear.kernel import Kernel
from sitcalc.systems.linear.probes import is_bisimulation, unit
from sitcalc.systems.storage.arrays import Floats, Ints, Partition, frozen, gather
from sitcalc.systems.storage.wildcards import ANY, Rules

BATCH_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Payoff:
    expected: Floats | None = None
    """By action and state."""
    discount: float | None = None
    costs: bool = False
    detail: tuple[Rules, Floats] | None = None
    """By action, state, next state and observation, as long as the states are those of the file."""
    merged_unequal: bool = False
    """Whether `minimize` merged states that differed in reward, at once or later on."""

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

    def merged(self, kernel: Kernel, classes: Partition) -> Payoff:
        """Each class keeps the rewards of its first member."""
        if self.expected is None:
            return self
        return replace(
            self,
            expected=frozen(self.expected[:, classes.firsts]),
            detail=None,
            merged_unequal=not _alike(self.expected.T, kernel, classes),
        )

    def mixed(self, kernel: Kernel, classes: Partition, mixtures: Floats) -> Payoff:
        """For states that stand for distributions over the present ones."""
        if self.expected is None:
            return self
        return replace(self.merged(kernel, classes), expected=frozen(self.expected @ mixtures.T))


def _alike(rewards: Floats, kernel: Kernel, classes: Partition) -> bool:
    """Whether the members of each class expect the same reward after every experiment."""
    rng, rewards = np.random.default_rng(0), unit(rewards)
    scale, leader = abs(rewards), classes.firsts[classes.block]
    if (abs(rewards - rewards[leader]) > 1e-9 * scale + 1e-14).any():
        return False
    # States that are alike but not bisimilar may lead to different classes, with other rewards.
    for _ in range(0 if is_bisimulation(kernel, classes) else len(classes)):
        rewards = unit(kernel.real.before_any(rewards, rng))
        if abs(rewards - rewards[leader]).max() > 1e-9:
            return False
    return True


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
