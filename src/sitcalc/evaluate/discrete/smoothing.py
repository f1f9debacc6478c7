"""Along a run: the filtered or smoothed state at each stop, and the most likely path.

Smoothing is the forward-backward algorithm, gamma = alpha * beta, where beta goes through the
transposed matrices. The most likely path is Viterbi's, with max in place of sum (Rabiner, 1989).
Each pass rounds as `forward` does.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.columns import listed
from sitcalc.evaluate.discrete.factors import require_keepable
from sitcalc.evaluate.discrete.forward import Forward, StagedRun
from sitcalc.evaluate.discrete.frames import Frame
from sitcalc.evaluate.discrete.marginals import defined
from sitcalc.evaluate.discrete.matrices import Diagonals, Matrix
from sitcalc.evaluate.discrete.propagation import Segment, Vectors, propagated
from sitcalc.evaluate.discrete.transitions import States
from sitcalc.evaluate.discrete.weights import Array, Weights
from sitcalc.steps.step import Run
from sitcalc.terms import Term
from sitcalc.terms.arrays import Integers
from sitcalc.terms.values import Value

# Tuning: the weights that are looked at in one piece, which should fit the processor's cache.
_PIECE_CELLS = 2**15

# Some states; for some of the stops a row in proportion to their probabilities; and those stops.
Beliefs = tuple[States, Weights, Integers]


def beliefs(forward: Forward, run: Run, stops: Integers, smooth: bool) -> Iterator[Beliefs]:
    """After each of `stops` steps, in any order. It takes `forward` to the end of the run."""
    staged = StagedRun.of(run)
    lasts = np.searchsorted(staged.positions, stops) - 1
    passed: list[tuple[Segment, list[Vectors], int]] = []
    done = cells = 0
    for segment, alphas in forward.advance(staged, True, keeps_space=smooth):
        if smooth:
            passed.append((segment, alphas, done))
            require_keepable(cells := cells + sum(block.rows.mantissa.size for block in alphas))
        else:
            yield from _at_stops(segment, lasts - done, alphas)
        done += len(segment.kinds)
    beta = Weights.ones(forward.alpha.shape, False)
    while passed:
        segment, alphas, done = passed.pop()
        betas = [Vectors(beta[None])]
        beta, _ = propagated(beta, segment.backwards, forward.options.batching, record=betas)
        yield from _at_stops(segment, lasts - done, alphas, betas)


def most_likely(
    forward: Forward, run: Run, terms: Sequence[Term], stops: Integers
) -> list[tuple[Value, ...]]:
    """A step's draws are summed within its one matrix, so only states are chosen between."""
    staged = StagedRun.of(run, is_split=False)
    steps = [
        (segment.matrices[kind], line)
        for segment, _ in forward.advance(staged, False, keeps_space=True)
        for kind, line in zip(segment.kinds, segment.lines.tolist(), strict=True)
    ]
    require_keepable(sum(matrix.size for matrix, _ in steps))
    lasts = np.searchsorted(staged.positions, stops) - 1
    path = np.array(_viterbi(steps))[lasts]
    ends: Any = np.array([matrix.after for matrix, _ in steps], object)[lasts]
    values = np.empty((len(stops), len(terms)), object)
    for states in set(ends):
        (own,) = (ends == states).nonzero()
        frame = Frame(states.at(path[own]), own.shape)
        for place, term in enumerate(terms):
            values[own, place] = list(map(defined, listed(frame[term], len(own))))
    return list(map(tuple, values.tolist()))


def _viterbi(steps: Sequence[tuple[Matrix, int]]) -> list[int]:
    """The state after each step."""
    is_graded = any(matrix.weights.is_graded for matrix, _ in steps)
    logs = {matrix: _scores(matrix.weights, is_graded) for matrix in {m for m, _ in steps}}
    columns = {
        m: (c[0], _scores(c[1], is_graded))
        for m in logs
        if type(m) is Matrix and (c := m.by_target)
    }
    best: list[Array] = [np.zeros(1, complex if is_graded else float)]
    for matrix, line in steps:
        check_deadline()
        if (missing := len(matrix.known) - len(best[-1])) > 0:
            best[-1] = np.pad(best[-1], (0, missing), constant_values=-math.inf)
        before = best[-1][: len(matrix.known)]
        if isinstance(matrix, Diagonals):
            after = before + logs[matrix][line]
        elif matrix in columns:
            after = (before.take(columns[matrix][0]) + columns[matrix][1]).max(0)
        else:
            after = np.full(matrix.size, -math.inf, before.dtype)
            np.maximum.at(after, matrix.targets, before.take(matrix.sources) + logs[matrix])
        best.append(after - after.max())
    path = [int(best.pop().argmax())]
    for (matrix, _), before in zip(steps[:0:-1], best[:0:-1], strict=True):
        if isinstance(matrix, Diagonals):
            path.append(path[-1])
        else:
            ways = (matrix.targets == path[-1]).nonzero()[0]
            sources = matrix.sources[ways]
            path.append(int(sources[(before[sources] + logs[matrix][ways]).argmax()]))
    return path[::-1]


def _scores(weights: Weights, is_graded: bool) -> Array:
    """Logs; or complex numbers, which numpy orders by fewer density factors and then by the log."""
    if not is_graded:
        return weights.logs()
    logs = np.where(weights.is_alive, weights.logs(), 0)
    return np.where(weights.is_alive, -weights.order, -math.inf) + 1j * logs


def _at_stops(
    segment: Segment, lasts: Integers, alphas: list[Vectors], betas: Sequence[Vectors] = ()
) -> Iterator[Beliefs]:
    """`lasts` has the last step before each stop. The `betas` go backwards from the last step."""
    ends: Any = np.array([matrix.after for matrix in segment.matrices], object)[segment.kinds]
    own = np.arange(*np.searchsorted(lasts, [0, len(ends)]))
    for states in set(ends[lasts[own]]):
        stops = own[ends[lasts[own]] == states]
        pieces = _rows(alphas, lasts[stops], states)
        if betas:
            alpha = Weights.joined(list(pieces))
            beta = Weights.joined(list(_rows(betas, len(ends) - 1 - lasts[stops][::-1], states)))
            size, beta = _PIECE_CELLS // states.count + 1, beta[::-1]
            parts = (slice(start, start + size) for start in range(0, len(stops), size))
            pieces = (alpha[part] * beta[part] for part in parts)
        for rows in pieces:
            check_deadline()
            yield states, rows, stops[: rows.shape[0]]
            stops = stops[rows.shape[0] :]


def _rows(blocks: Iterable[Vectors], steps: Integers, states: States) -> Iterator[Weights]:
    """The vectors after these sorted steps, a block at a time."""
    start = first = 0
    for block in blocks:
        end = start + block.rows.shape[0]
        last = int(steps.searchsorted(end))
        if last > first:
            own: Any = steps[first:last] - start
            if own.tolist() == list(range(end - start)):
                own = slice(None)
            yield block.at(own, states).resized(states.count)
        start, first = end, last
