"""Running the plans of a solution: along one history, or along all of them as a graph."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded, QueryError, UndefinedBelief
from sitcalc.policies.knowledge import Situations
from sitcalc.policies.model import Sparse
from sitcalc.policies.policy import Node, merged
from sitcalc.policies.problem import END
from sitcalc.policies.solver import Solution
from sitcalc.systems.storage.arrays import Floats, Ints

MOST_NODES = 20_000
NODES_AT_ONCE = 200
FAINT = 1e-200  # the least probability kept, so that what is possible never rounds to impossible

Step = tuple[int, int | None]


class _Place(NamedTuple):
    start: int | None
    steps: tuple[Step, ...]
    plan: int
    belief: Floats


class Controller:
    """Steps are positions among `actions` and `observations`. The action None stops."""

    def __init__(
        self,
        solution: Solution,
        actions: Sequence[str | None],
        observations: Sequence[str],
        situations: Situations | None = None,
        start_names: Sequence[str] = (),
    ) -> None:
        self.solution, self.model, self.plans = solution, solution.model, solution.plans
        self.actions, self.observations, self.start_names = actions, observations, start_names
        self.situations = situations or Situations.single(self.model.states, self.model.actions)
        self._last: _Place | None = None

    def action(self, steps: Sequence[Step], start: int | None = 0) -> str | None:
        """A run asks again after each step, so the last history is kept and continued."""
        place = self._last
        if not (place and place.start == start and place.steps == tuple(steps[: len(place.steps)])):
            place = self._started(start)
        plan, belief = place.plan, place.belief
        for index in range(len(place.steps), len(steps)):
            check_deadline()
            plan, belief = self._after(plan, belief, steps[index], index)
        self._last = _Place(start, tuple(steps), plan, belief)
        return self._name(self._done(plan, self._situation(belief)))

    def _started(self, start: int | None) -> _Place:
        if start is None:
            belief = self.model.starts.sum(axis=0)
            return _Place(start, (), self._best(belief, 0), belief)
        belief = self.model.starts[[start]].toarray()[0]
        return _Place(start, (), int(self.solution.first[start]), belief)

    def _after(self, plan: int, belief: Floats, step: Step, index: int) -> tuple[int, Floats]:
        (action, seen), situation = step, self._situation(belief)
        if self.plans.action[plan] == END:
            return plan, belief
        is_planned = action == self._done(plan, situation)
        if not len(ways := np.flatnonzero(self.situations.does[situation] == action)):
            raise QueryError(
                f"step {index + 1} of the policy's history, {self.actions[action]}, may have been"
                " impossible, or was not allowed. Ask for a new policy from this history."
            )
        after = self.model.after(belief, self.plans.action[plan] if is_planned else ways[0], seen)
        if not after.any():
            raise UndefinedBelief(
                f"belief is undefined: step {index + 1} of the policy's history,"
                f" {self.actions[action]}, cannot show {self.observations[seen or 0]}",
                index,
            )
        after = np.where(after > 0, np.maximum(after / after.sum(), FAINT), 0)
        if seen is not None and is_planned:
            return int(self.plans.then[plan, seen]), after
        return self._best(after, index + 1), after

    def _best(self, belief: Floats, step: int) -> int:
        plans, values = self.solution.vectors[min(step, len(self.solution.vectors) - 1)]
        return int(plans[(belief @ values).argmax()])

    def _situation(self, belief: Floats) -> int:
        return int(self.situations.of_state[belief.argmax()])

    def _done(self, plan: int, situation: int) -> int:
        """The action that is really done, or `END`."""
        action = self.plans.action[plan]
        done = END if action == END else int(self.situations.does[situation, action])
        return END if done == END or self.actions[done] is None else done

    def _name(self, action: int) -> str | None:
        return None if action == END else self.actions[action]

    def nodes(self) -> list[Node]:
        """Only the branches that can happen, and one node for all the plans that act alike."""
        starts, graph = self.model.starts, _Unfolding(self.situations.of_state)
        looks = starts.shape[0] > 1
        firsts = [
            graph.reach(plan, states)
            for plan, states in zip(self.solution.first.tolist(), _supports(starts), strict=True)
        ]
        while graph.pending:
            self._follow(graph)
        nodes = [Node(None, dict(zip(self.start_names, firsts, strict=True)))] if looks else []
        for (plan, situation), then in zip(graph.places, graph.branches, strict=True):
            named = {self.observations[seen]: then[seen] for seen in sorted(then)}
            nodes.append(Node(self._name(self._done(plan, situation)), named))
        return merged([Node(a, {o: to + looks for o, to in then.items()}) for a, then in nodes])

    def _follow(self, graph: _Unfolding) -> None:
        """One step from the states in which some nodes have newly been reached."""
        check_deadline()
        batch = [graph.pending.popitem() for _ in range(min(len(graph.pending), NODES_AT_ONCE))]
        batch = [(node, states) for node, states in batch if self._done(*graph.places[node]) != END]
        if not batch:
            return
        plans = [graph.places[node][0] for node, _ in batch]
        bounds = np.cumsum([0, *(len(states) for _, states in batch)])
        columns = [state for _, states in batch for state in states]
        rows = csr_array((np.ones(len(columns)), columns, bounds), (len(batch), self.model.states))
        beliefs, choice, observation = self.model.successors(rows)
        row, action = np.divmod(choice, self.model.actions)
        taken = np.flatnonzero(action == self.plans.action[plans][row])
        for at, seen, states in zip(
            row[taken].tolist(), observation[taken].tolist(), _supports(beliefs[taken]), strict=True
        ):
            then = int(self.plans.then[plans[at], seen])
            graph.branches[batch[at][0]][seen] = graph.reach(then, states)


class _Unfolding:
    """The nodes found so far, each a plan in a situation, and the states that each may be in."""

    def __init__(self, situation: Ints) -> None:
        self._situation = situation
        self._numbers: dict[tuple[int, int], int] = {}
        self._states: list[set[int]] = []
        self.places: list[tuple[int, int]] = []
        self.branches: list[dict[int, int]] = []
        self.pending: dict[int, set[int]] = {}

    def reach(self, plan: int, states: list[int]) -> int:
        place = plan, int(self._situation[states[0]])
        node = self._numbers.setdefault(place, len(self.places))
        if node == MOST_NODES:
            raise too_many_nodes()
        if node == len(self.places):
            self.places.append(place)
            self.branches.append({})
            self._states.append(set())
        if not self._states[node].issuperset(states):
            self.pending.setdefault(node, set()).update(set(states) - self._states[node])
            self._states[node].update(states)
        return node


def too_many_nodes() -> LimitExceeded:
    return LimitExceeded(
        f"the graph of a policy is limited to {MOST_NODES:,} nodes; allow a wider `gap`, or give a"
        " shorter horizon"
    )


def _supports(beliefs: Sparse) -> list[list[int]]:
    states, bounds = beliefs.indices.tolist(), beliefs.indptr.tolist()
    return [states[low:high] for low, high in pairwise(bounds)]
