"""Along a run: the filtered or smoothed state at each stop, and the most likely path.

Smoothing is the forward-backward algorithm, gamma = alpha * beta, where beta goes through the
transposed matrices. The most likely path is Viterbi's, with max in place of sum (Rabiner, 1989).
Each pass rounds as `forward` does.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.discrete.columns import listed, taken
from sitcalc.evaluate.discrete.forward import Forward, Word
from sitcalc.evaluate.discrete.marginals import defined
from sitcalc.evaluate.discrete.matrices import Diagonals, Matrix, Segment, Vectors, propagated
from sitcalc.evaluate.discrete.transitions import States
from sitcalc.evaluate.discrete.weights import Array, Weights
from sitcalc.steps.step import Run
from sitcalc.terms import Term
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.values import Value

# Limit: the weights that a backward pass may keep.
_MOST_CELLS = 2**26
# Tuning: the weights that are looked at in one piece, which should fit the processor's cache.
_PIECE_CELLS = 2**15
# In bits: a block's weights are raised this far, so that only shares below all floats underflow.
_HEADROOM = 660

# It is given the states, and for some of the stops a row of floats. Times the further array, they
# are in proportion to the probabilities of the states.
Observer = Callable[[States, Floats, Floats, Integers], None]


def along(start: Forward, run: Run, stops: Integers, smooth: bool, show: Observer) -> Forward:
    """Shows the distribution after each of `stops` steps, and gives the end of the run."""
    word = Word.of(run)
    lasts = np.searchsorted(word.positions, stops) - 1
    passed: list[tuple[Segment, list[Vectors], int]] = []
    done = cells = 0

    def record(segment: Segment, alphas: list[Vectors]) -> None:
        nonlocal done, cells
        if smooth:
            passed.append((segment, alphas, done))
            cells = _counted(cells + sum(block.rows.mantissa.size for block in alphas))
        else:
            _show_stops(lasts - done, alphas, None, show)
        done += len(segment.kinds)

    end = start.through(word, record, keeps=smooth)
    beta = Weights.ones(end.alpha.shape, False)
    while passed:
        segment, alphas, done = passed.pop()
        betas = [
            Vectors(beta[None], [alphas[-1].states[-1]]),
            *propagated(beta, segment.backwards, start.options.batching),
        ]
        beta = betas[-1].last
        _show_stops(lasts - done, alphas, betas, show)
    return end


def most_likely(
    start: Forward, run: Run, terms: Sequence[Term], stops: Integers
) -> list[tuple[Value, ...]]:
    """A step's draws are summed within its one matrix, so only states are chosen between."""
    word = Word.of(run, is_split=False)
    steps: list[tuple[Matrix, int]] = []

    def record(segment: Segment, _: list[Vectors]) -> None:
        matrices = map(segment.matrices.__getitem__, segment.kinds.tolist())
        steps.extend(zip(matrices, segment.lines.tolist(), strict=True))

    start.through(word, record, keeps=True)
    _counted(sum(matrix.size for matrix, _ in steps))
    lasts = np.searchsorted(word.positions, stops) - 1
    path = np.array(_viterbi(steps))[lasts]
    ends: Any = np.array([matrix.after for matrix, _ in steps], object)[lasts]
    values = np.empty((len(stops), len(terms)), object)
    for states in set(ends):
        own = (ends == states).nonzero()[0]
        for place, term in enumerate(terms):
            values[own, place] = listed(taken(states.values(term), path[own]), len(own))
    return [tuple(map(defined, row)) for row in values.tolist()]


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


def _show_stops(
    lasts: Integers, alphas: list[Vectors], betas: list[Vectors] | None, show: Observer
) -> None:
    """`lasts` has the last step before each stop. The `betas` go backwards from the last step."""
    ends: Any = np.concatenate([np.array(block.states, object) for block in alphas])
    own = np.arange(*np.searchsorted(lasts, [0, len(ends)]))
    for states in set(ends[lasts[own]]):
        stops = own[ends[lasts[own]] == states]
        forwards = _rows(alphas, lasts[stops], states)
        if betas is not None:
            alpha = Weights.joined([rows for rows, _ in forwards])
            backwards = _rows(betas, len(ends) - 1 - lasts[stops][::-1], states)
            beta = Weights.joined([rows for rows, _ in backwards])[::-1]
            size = _PIECE_CELLS // states.count + 1
            pieces = (slice(start, start + size) for start in range(0, len(stops), size))
            forwards = ((alpha[piece] * beta[piece], None) for piece in pieces)
        done = 0
        for rows, levels in forwards:
            check_deadline()
            at, done = stops[done : done + rows.shape[0]], done + rows.shape[0]
            if levels is None:
                show(states, rows.shares(), np.ones(states.count), at)
            else:
                show(states, rows.mantissa, np.exp2(levels + _HEADROOM), at)


def _rows(
    blocks: Iterable[Vectors], steps: Integers, states: States
) -> Iterator[tuple[Weights, Floats | None]]:
    """The vectors after these sorted steps, some at a time, with the exponents that all share."""
    singles: list[Weights] = []
    start, first, wanted = 0, 0, steps.tolist()
    for block in blocks:
        end = start + len(block.states)
        last = bisect.bisect_left(wanted, end, first)
        if last > first:
            is_all = wanted[first:last] == list(range(start, end))
            rows = block.at(slice(None) if is_all else steps[first:last] - start, states)
            rows = rows.resized(states.count)
            if singles and (block.scales is not None or len(singles) * states.count > _PIECE_CELLS):
                yield Weights.joined(singles), None
                singles = []
            if block.scales is None:
                singles.append(rows)
            else:
                yield rows, rows.exponent[0] if block.levels else np.zeros(states.count)
        start, first = end, last
    if singles:
        yield Weights.joined(singles), None


def _counted(cells: int) -> int:
    if cells > _MOST_CELLS:
        raise Unsuited(f"a backward pass would keep more than {_MOST_CELLS:,} weights")
    return cells
