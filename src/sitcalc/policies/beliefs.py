"""The beliefs at which both bounds are backed up, and the branches that leave them."""

from __future__ import annotations

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from sitcalc.policies.model import Model, Sparse, Successors
from sitcalc.systems.storage.arrays import Floats, Ints, gather, offsets


class Points:
    """Beliefs, each with all its successors. It only grows.

    The first are the corners, which are certain of one state. Next is the uniform belief. The
    others leave out the states whose probability is `negligible`; no bound rests on that.
    """

    def __init__(self, model: Model, negligible: float) -> None:
        self.model, self._negligible = model, negligible
        uniform = csr_array(np.full((1, model.states), 1 / model.states))
        self.beliefs: Sparse = vstack([eye_array(model.states, format="csr"), uniform], "csr")
        self.rewards: Floats = self.beliefs @ model.rewards
        self.branches = model.successors(self.beliefs)
        self.branch_bounds = offsets(self.branches.choice, self.rewards.size)
        self._places: dict[bytes, int] = {}

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def uniform(self) -> int:
        return self.model.states

    @property
    def added(self) -> int:
        return len(self._places)

    def copy(self) -> Points:
        other = Points.__new__(Points)
        vars(other).update(vars(self), _places=dict(self._places))
        return other

    def totals(self, values: Floats) -> Floats:
        """Sums over the branches of each point and action."""
        sums = np.bincount(self.branches.choice, values, self.rewards.size)
        return sums.astype(float, copy=False).reshape(self.rewards.shape)

    def continuations(self, point: Ints, action: Ints, plan: Ints) -> Ints:
        """By observation, the `plan` of each branch that leaves a point by an action.

        An observation that the point rules out is followed as the uniform belief follows it.
        """
        actions, seen = self.model.actions, self.branches.observation
        bounds = self.branch_bounds
        owner, row = gather(bounds, self.uniform * actions + np.arange(actions))
        usual = np.full((actions, self.model.observations), plan[row[0]])
        usual[owner, seen[row]] = plan[row]
        then = usual[action]
        owner, row = gather(bounds, point * actions + action)
        then[owner, seen[row]] = plan[row]
        return then

    def add(self, beliefs: Sparse) -> Ints:
        """The place of each belief, once normalised. Those that differ by rounding share one."""
        beliefs = _normalised(beliefs)
        beliefs.data[beliefs.data < self._negligible] = 0
        beliefs.eliminate_zeros()
        beliefs = _normalised(beliefs)
        cells = beliefs.indices.astype(np.int64) << 32 | beliefs.data.astype("f4").view("i4")
        data, bounds = cells.tobytes(), (beliefs.indptr * cells.itemsize).tolist()
        first = self.uniform + 1
        keys = map(data.__getitem__, map(slice, bounds, bounds[1:]))
        places = np.array([self._places.setdefault(k, first + len(self._places)) for k in keys])
        distinct, rows = np.unique(places, return_index=True)
        if len(new := rows[distinct >= len(self)]):
            self._extend(beliefs[new])
        return places

    def _extend(self, beliefs: Sparse) -> None:
        old, new = self.branches, self.model.successors(beliefs)
        self.branches = Successors(
            vstack([old.beliefs, new.beliefs], "csr"),
            np.append(old.choice, new.choice + self.rewards.size),
            np.append(old.observation, new.observation),
        )
        self.beliefs = vstack([self.beliefs, beliefs], "csr")
        self.rewards = np.vstack([self.rewards, beliefs @ self.model.rewards])
        self.branch_bounds = offsets(self.branches.choice, self.rewards.size)


def _normalised(beliefs: Sparse) -> Sparse:
    totals = np.add.reduceat(beliefs.data, beliefs.indptr[:-1])
    data = beliefs.data / np.repeat(totals, np.diff(beliefs.indptr))
    return csr_array((data, beliefs.indices.copy(), beliefs.indptr.copy()), beliefs.shape)
