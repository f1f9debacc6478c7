"""`chance` for runs on which the agent may hold very many beliefs.

The runs of one program are rows of matrices, and an action is a matrix product for each thing
that it may show. Equal rows merge. While the rows are few enough, the result is exact. Beyond that
the heavy ones are kept, and a light one of weight w survives with probability w / c and then weighs
c (Fearnhead and Clifford, 2003). That is unbiased. It is done in several independent replicates,
and the error is four standard errors of their mean, with the weight that all could have missed.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.golog.deterministic import NEGLIGIBLE, blocked, in_world, only_move
from sitcalc.golog.listed import Dynamics, ListedAgent, Row, Seen
from sitcalc.golog.moves import Move
from sitcalc.golog.outlook import Outlook, Planner
from sitcalc.golog.verdicts import Overheard, Verdicts
from sitcalc.queries.belief import POOR, Belief
from sitcalc.terms import Term
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import holds

REPLICATES = 16
MOST_STEPS = 2_000  # limit, after which what has not ended counts as error
MOST_CELLS = 40_000_000  # limit on the runs times the worlds, after one step
# Tolerance: runs that weigh this many times c are missed by all replicates with chance e ** -10.
MISSED = 10 / REPLICATES
# Tuning: the runs times the worlds that are carried on, the fewest runs, and the step after which
# they get fewer. An agent who must be asked alone costs as much as `PERSONAL` rows.
CELLS, FEWEST, LATE, PERSONAL = 600_000, 256, 64, 100


class _Runs(NamedTuple):
    """By row: the agent's belief, the distribution of the actual world, and the weight in each
    replicate. The first two have a column for each of `rows`, and differ once a test has looked."""

    rows: list[Row]
    beliefs: Floats
    actual: Floats
    weights: Floats

    def only(self, kept: Any) -> _Runs:
        return _Runs(self.rows, self.beliefs[kept], self.actual[kept], self.weights[kept])


class Crowd:
    def __init__(self, planner: Planner, dynamics: Dynamics, goal: Term, seed: int) -> None:
        self._planner, self._dynamics, self._goal = planner, dynamics, goal
        self._random = np.random.default_rng(seed)
        self._reached, self._least, self._asked = np.zeros(REPLICATES), 0.0, 0

    def chance(self, runs: Mapping[tuple[str, ListedAgent], Mapping[Row, float]]) -> Belief:
        """`runs` has the weight of each actual world, by program and belief."""
        parts = defaultdict(list)
        for (program, agent), actual in runs.items():
            rows = list(agent.chances)
            tables = np.array([[[p.get(row, 0) for row in rows]] for p in (agent.chances, actual)])
            parts[program].append(_normalised(rows, tables[0], tables[1], np.ones((1, REPLICATES))))
        for step in range(1, MOST_STEPS + 1):
            groups = self._thinned({p: self._merged(runs) for p, runs in parts.items()}, step)
            if (left := sum(g.weights.sum() for g in groups.values()) / REPLICATES) < NEGLIGIBLE:
                return self._estimate(left + 1e-15 * step)
            parts, cells = defaultdict(list), 0
            for program, group in groups.items():
                for rest, later in self._stepped(program, group):
                    parts[rest].append(later)
                    if (cells := cells + later.beliefs.size) > MOST_CELLS:
                        raise _too_many()
        if left > POOR:
            raise LimitExceeded(
                f"with probability {left:.2g} the program has not ended after {MOST_STEPS:,}"
                " actions and tests, which is the limit where the agent may hold so many beliefs"
            )
        return self._estimate(left)

    def _estimate(self, error: float) -> Belief:
        value, spread = self._reached.mean(), self._reached.std(ddof=1)
        error += 4 * spread / math.sqrt(REPLICATES) + MISSED * self._least
        if not self._least:
            return Belief(value, error, "sum")
        why = "the agent may come to too many beliefs, so the least likely were sampled"
        return Belief(value, error, "sampling", why)

    def _stepped(self, program: str, runs: _Runs) -> Iterator[tuple[str, _Runs]]:
        for move, share in self._moves(program, runs).items():
            check_deadline()
            taken = share.any(axis=1)
            part = runs._replace(actual=share).only(taken)
            if move is None:
                self._stop(part, part.actual)
            elif not move.action:
                yield move.rest, _normalised(*part)
            else:
                yield from ((move.rest, later) for later in self._done(move.action, part))

    def _stop(self, runs: _Runs, share: Floats) -> None:
        self._reached += share @ self._in_goal(runs.rows) @ runs.weights

    def _in_goal(self, rows: list[Row]) -> Floats:
        return np.array([holds(self._dynamics.value(self._goal, row)) for row in rows], float)

    def _moves(self, program: str, runs: _Runs) -> dict[Move | None, Floats]:
        """The part of `runs.actual` that takes each move."""
        verdicts = Verdicts(runs.beliefs, list(map(self._dynamics.world, runs.rows)))
        shares: dict[Move | None, Floats] = defaultdict(lambda: np.zeros(runs.actual.shape))
        for column, row in enumerate(runs.rows):
            waiting = np.flatnonzero(runs.actual[:, column])
            while len(waiting):
                asked = Overheard(
                    in_world(self._dynamics, row, partial(self._of, runs, waiting[0]))
                )
                move = only_move(self._planner.interpreter, program, asked)
                agrees = (waiting == waiting[0]) | (not asked.is_personal)
                for judgement in () if asked.is_personal else asked.judgements:
                    classes = verdicts.classes(judgement, column)[waiting]
                    agrees &= classes == classes[0]
                shares[move][waiting[agrees], column] = runs.actual[waiting[agrees], column]
                waiting, self._asked = waiting[~agrees], self._asked + 1
        return shares

    def _of(self, runs: _Runs, agent: int) -> Outlook:
        chances = zip(runs.rows, runs.beliefs[agent].tolist(), strict=True)
        return Outlook(self._planner, self._dynamics.agent({row: p for row, p in chances if p}))

    def _done(self, action: str, runs: _Runs) -> Iterator[_Runs]:
        dynamics = self._dynamics
        stops = [bool(dynamics.ways(r, action)) * blocked(dynamics, r, action) for r in runs.rows]
        if any(stops):
            self._stop(runs, runs.actual * stops)
        entries: dict[Seen, dict[Row, Floats]] = defaultdict(
            lambda: defaultdict(lambda: np.zeros(len(runs.rows)))
        )
        if len(runs.rows) ** 2 > MOST_CELLS:
            raise _too_many()
        for column, row in enumerate(runs.rows):
            for later, seen, chance in dynamics.ways(row, action):
                entries[seen][later][column] += chance
        for columns in entries.values():
            step = np.column_stack(list(columns.values()))
            yield _normalised(list(columns), runs.beliefs @ step, runs.actual @ step, runs.weights)

    def _merged(self, parts: list[_Runs]) -> _Runs:
        """Runs are one if their probabilities agree to 12 places, as a random hash tells."""
        rows = list(dict.fromkeys(row for part in parts for row in part.rows))
        place, weights = {row: at for at, row in enumerate(rows)}, np.vstack([p[3] for p in parts])
        if len(weights) * len(rows) > MOST_CELLS:
            raise _too_many()
        both, low = np.zeros((2, len(weights), len(rows))), 0
        for part in parts:
            columns, high = [place[row] for row in part.rows], low + len(part.weights)
            both[0][low:high, columns], both[1][low:high, columns] = part.beliefs, part.actual
            low = high
        digits = (both * 1e12 + 0.5).astype(np.uint64) + (both > 0)
        salt = self._random.integers(2**64, size=(2, len(rows), 1), dtype=np.uint64)
        hashes = (digits @ salt).sum(axis=0).ravel()
        order = np.argsort(hashes)
        firsts = np.flatnonzero(np.diff(hashes[order], prepend=~hashes[order[:1]]))
        both = both[:, order[firsts]]
        held = both[0].any(axis=0)
        total = np.add.reduceat(weights[order], firsts)
        return _Runs(list(compress(rows, held)), both[0][:, held], both[1][:, held], total)

    def _thinned(self, groups: dict[str, _Runs], step: int) -> dict[str, _Runs]:
        groups = {program: runs for program, runs in groups.items() if len(runs.weights)}
        count = sum(len(runs.weights) for runs in groups.values())
        width = max((len(runs.rows) for runs in groups.values()), default=1)
        most = max(CELLS / (width + 4) * min(1, LATE / step) ** 2 - PERSONAL * self._asked, FEWEST)
        self._asked = self._asked * 3 // 4
        if count > most:
            weights = np.concatenate([g.weights[g.weights > 0] for g in groups.values()])
            self._least = max(self._least, _threshold(weights, most))
        if not self._least:
            return groups
        thinned = {program: self._resampled(runs) for program, runs in groups.items()}
        return {program: runs for program, runs in thinned.items() if len(runs.weights)}

    def _resampled(self, runs: _Runs) -> _Runs:
        """Systematically, in the order of the goal's probability, so that like stands for like."""
        order = np.argsort(runs.actual @ self._in_goal(runs.rows))
        weights, least = runs.weights[order], self._least
        light = np.where(weights < least, weights, 0)
        marks = np.floor(np.cumsum(light, axis=0) / least + self._random.random(REPLICATES))
        weights += np.diff(marks, axis=0, prepend=0) * least - light
        kept = weights.any(axis=1)
        return runs.only(order[kept])._replace(weights=weights[kept])


def _normalised(rows: list[Row], beliefs: Floats, actual: Floats, weights: Floats) -> _Runs:
    """Without the runs that have no weight."""
    mass = actual.sum(axis=1, keepdims=True)
    kept = mass[:, 0] > 0
    beliefs, mass = beliefs[kept], mass[kept]
    beliefs /= beliefs.sum(axis=1, keepdims=True)
    return _Runs(rows, beliefs, actual[kept] / mass, weights[kept] * mass)


def _threshold(weights: Floats, survivors: float) -> float:
    """The c at which so many are expected to survive."""
    least = weights.sum() / survivors
    for _ in range(8):
        is_heavy = weights >= least
        least = weights[~is_heavy].sum() / max(survivors - is_heavy.sum(), 1)
    return float(least)


def _too_many() -> LimitExceeded:
    return LimitExceeded(f"the agent's beliefs hold over {MOST_CELLS:,} worlds, which is the limit")
