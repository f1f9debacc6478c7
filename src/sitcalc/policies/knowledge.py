"""Choices that depend on what the agent knows, built into the model for the solver.

A *situation* here is the set of states that the agent holds possible. It follows from the actions
and the observations, so the agent always knows it. An action is allowed if it is possible in all
those states, and if whatever it shows, the agent can go on to the horizon. The new model's states
are pairs of a situation and a state of it. There an action that is not allowed stands for one that
is, so every policy is legal, and no value changes.
"""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded, QueryError
from sitcalc.policies.model import Moves
from sitcalc.systems.storage.arrays import Flags, Ints, gather, offsets

MOST_PAIRS = 500_000

# By action and observation, the next node. Only allowed actions are there.
Choices = dict[int, dict[int, int]]


class Situations(NamedTuple):
    """`does[situation, a]` is the action that is really done when a plan says `a`."""

    of_state: Ints
    does: Ints

    @classmethod
    def single(cls, states: int, actions: int) -> Situations:
        return cls(np.zeros(states, np.intp), np.arange(actions)[None])


class Node(NamedTuple):
    """A situation. One that is only reached at the horizon has None for its choices."""

    states: frozenset[int]
    choices: Choices | None


def known_sets(moves: Moves, possible: Flags, start: list[int], horizon: int | None) -> list[Node]:
    """The situations that actions which are surely possible reach. The first is the start."""
    results: dict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
    for action, source, target, seen in zip(*(part.tolist() for part in moves[:4]), strict=True):
        results[source, action].append((seen, target))
    sets, depths, nodes, pairs = [frozenset(start)], [0], [], 0
    places = {sets[0]: 0}
    for states, depth in zip(sets, depths, strict=False):
        _check_size(pairs := pairs + len(states))
        nodes.append(Node(states, None if depth == horizon else {}))
        if (choices := nodes[-1].choices) is None:
            continue
        for action in np.flatnonzero(possible[list(states)].all(axis=0)).tolist():
            after = defaultdict(set)
            for state in states:
                for seen, target in results[state, action]:
                    after[seen].add(target)
            choices[action] = {}
            for seen, targets in after.items():
                place = choices[action][seen] = places.setdefault(frozenset(targets), len(sets))
                if place == len(sets):
                    sets.append(frozenset(targets))
                    depths.append(depth + 1)
    return nodes


def never_stuck(nodes: list[Node], horizon: int | None) -> list[Node]:
    """Without the choices that may end too soon. If any may, a node also has its steps to go."""
    lasts = _lifetimes(nodes)
    needed = math.inf if horizon is None else horizon
    if lasts[0] < needed:
        raise QueryError(
            f"there is no policy: after {lasts[0]} actions at most, the agent may know of none that"
            " is possible. Shorten the horizon, or add an action that always is."
        )
    if min(lasts) == math.inf:
        return nodes
    timed, places, kept, pairs = [(0, needed)], {(0, needed): 0}, [], 0
    for node, left in timed:
        states, choices = nodes[node]
        _check_size(pairs := pairs + len(states))
        lasting = {
            action: {seen: (to, left - 1) for seen, to in then.items()}
            for action, then in (choices or {}).items()
            if left and all(lasts[to] >= left - 1 for to in then.values())
        }
        for then in lasting.values():
            for later in then.values():
                if places.setdefault(later, len(timed)) == len(timed):
                    timed.append(later)
        numbered = {a: {o: places[to] for o, to in then.items()} for a, then in lasting.items()}
        kept.append(Node(states, numbered or None))
    return kept


def _lifetimes(nodes: list[Node]) -> list[float]:
    """How many actions the agent can be sure to do from each node, from the dead ends back."""
    sources = defaultdict(list)
    for at, (_, choices) in enumerate(nodes):
        for action, then in (choices or {}).items():
            for target in then.values():
                sources[target].append((at, action))
    lasting = [set(choices or ()) for _, choices in nodes]
    ending = [at for at, (_, choices) in enumerate(nodes) if choices == {}]
    lasts: list[float] = [0 if choices == {} else math.inf for _, choices in nodes]
    for node in ending:
        for source, action in sources[node]:
            if action in lasting[source]:
                lasting[source].remove(action)
                if not lasting[source]:
                    lasts[source] = lasts[node] + 1
                    ending.append(source)
    return lasts


def product(
    moves: Moves, nodes: list[Node], states: int, actions: int
) -> tuple[Moves, Ints, Situations]:
    """The moves between pairs of a node and a state, and the state and the node of each pair."""
    pairs = np.array(
        [at * states + s for at, node in enumerate(nodes) for s in sorted(node.states)]
    )
    node, state = np.divmod(pairs, states)
    does = np.array(
        [[a if not then or a in then else max(then) for a in range(actions)] for _, then in nodes]
    )
    key = moves.source * actions + moves.action
    choices = (state[:, None] * actions + does[node]).ravel()
    choice, entry = gather(offsets(key, states * actions), choices)
    (source, action), entry = np.divmod(choice, actions), np.argsort(key, kind="stable")[entry]
    seen, width = moves.observation[entry], int(moves.observation.max()) + 1
    steps = sorted(
        ((at * actions + done) * width + shown, to)
        for at, (_, then) in enumerate(nodes)
        for done, row in (then or {}).items()
        for shown, to in row.items()
    )
    letters, following = np.array([*steps, (len(nodes) * actions * width, 0)]).T
    letter = (node[source] * actions + does[node[source], action]) * width + seen
    reached = following[np.searchsorted(letters, letter)] * states + moves.target[entry]
    is_last = np.array([then is None for _, then in nodes])[node[source]]
    target = np.where(is_last, source, np.searchsorted(pairs, reached))
    return Moves(action, source, target, seen, moves.chance[entry]), state, Situations(node, does)


def _check_size(pairs: int) -> None:
    check_deadline()
    if pairs > MOST_PAIRS:
        raise LimitExceeded(
            f"to know which actions are possible, the agent must tell apart sets of {MOST_PAIRS:,}"
            " worlds in all, which is the limit. Shorten the horizon, or let the actions do nothing"
            " where they are now impossible."
        )
