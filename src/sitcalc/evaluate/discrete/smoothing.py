"""Along a run: the filtered or smoothed state at each stop, and the most likely path.

Smoothing is the forward-backward algorithm, gamma = alpha * beta, where beta goes through the
transposed matrices. The most likely path is Viterbi's, with max in place of sum (Rabiner, 1989).
Each pass rounds as `forward` does.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.discrete.columns import Column, Frame, as_coded, listed, taken
from sitcalc.evaluate.discrete.forward import Forward, Word
from sitcalc.evaluate.discrete.marginals import raise_faults
from sitcalc.evaluate.discrete.matrices import Diagonals, Matrix, Segment, Vectors, propagated
from sitcalc.evaluate.discrete.transitions import States
from sitcalc.evaluate.discrete.weights import Array, Weights
from sitcalc.steps.step import Run
from sitcalc.terms import Term
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.values import Value, not_a_number, to_float

# Limit: the weights that a backward pass may keep.
_MOST_CELLS = 2**26

# It is given the states, and a row of their probabilities for each of some of the stops.
Observer = Callable[[States, Floats, Integers], None]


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
            _show_stops(segment, lasts - done, [alphas], show)
        done += len(segment.kinds)

    end = start.through(word, record, keeps=smooth)
    beta = Weights.ones(end.alpha.shape, False)
    while passed:
        segment, alphas, done = passed.pop()
        betas = [Vectors(beta[None]), *propagated(beta, segment.backwards)]
        beta = betas[-1].last
        _show_stops(segment, lasts - done, [alphas, betas], show)
    return end


def probabilities(states: States, shares: Floats, formula: Term) -> Floats:
    """For each row of `shares`."""
    used = np.flatnonzero(shares.any(0))
    truths = np.zeros(shares.shape[1])
    truths[used] = _floats(taken(states.values(formula), used), len(used))
    yes, no = shares @ truths, shares @ (1 - truths)
    return yes / (yes + no)


def moments(states: States, shares: Floats, terms: Sequence[Term]) -> tuple[Floats, Floats, Floats]:
    """For each row of `shares`, the means of the terms, their covariances, and their reach."""
    used = np.flatnonzero(shares.any(0))
    shares = shares[:, used]
    values = np.array([_floats(taken(states.values(t), used), len(used)) for t in terms])
    # About the likeliest state, so that large values lose no digits.
    centres = values[:, shares.argmax(1)].T
    offsets = values - centres[:, :, None]
    weighted = offsets * shares[:, None]
    shifts = weighted.sum(2)
    products = weighted @ offsets.swapaxes(1, 2) - shifts[:, :, None] * shifts[:, None]
    return centres + shifts, products, np.abs(weighted).sum(2)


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
    path = _viterbi(steps)
    rows = []
    for last in (np.searchsorted(word.positions, stops) - 1).tolist():
        states: Any = steps[last][0].after
        frame, place = Frame({}, (1,)), np.array([path[last]])
        columns = [frame.defined(taken(states.values(term), place), "false") for term in terms]
        raise_faults(frame)
        rows.append(tuple(listed(column, 1)[0] for column in columns))
    return rows


def _viterbi(steps: Sequence[tuple[Matrix, int]]) -> list[int]:
    """The state after each step."""
    is_graded = any(matrix.weights.is_graded for matrix, _ in steps)
    logs = {matrix: _scores(matrix.weights, is_graded) for matrix in {m for m, _ in steps}}
    best: list[Array] = [np.zeros(1, complex if is_graded else float)]
    for matrix, line in steps:
        check_deadline()
        before = np.full(len(matrix.known), -math.inf, best[0].dtype)
        before[: len(best[-1])] = best[-1][: len(before)]
        best[-1] = before
        if isinstance(matrix, Diagonals):
            after = before + logs[matrix][line]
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
    segment: Segment, lasts: Integers, passes: Sequence[list[Vectors]], show: Observer
) -> None:
    """`lasts` has the last step before each stop. A second of the `passes` went backwards."""
    count = len(segment.kinds)
    own = np.arange(*np.searchsorted(lasts, [0, count]))
    ends: list[Any] = [matrix.after for matrix in segment.matrices]
    kinds = segment.kinds[lasts[own]].tolist()
    for states, group in groupby(zip(own.tolist(), kinds, strict=True), lambda p: ends[p[1]]):
        check_deadline()
        stops = np.array([stop for stop, _ in group])
        weights = _rows(passes[0], lasts[stops], states.count)
        if len(passes) > 1:
            weights *= _rows(passes[1], count - 1 - lasts[stops][::-1], states.count)[::-1]
        show(states, weights.shares(), stops)


def _rows(blocks: Iterable[Vectors], steps: Integers, width: int) -> Weights:
    """The vectors after these sorted steps."""

    def parts() -> Iterator[Weights]:
        start, first, wanted = 0, 0, steps.tolist()
        for block in blocks:
            end = start + block.rows.shape[0]
            if first < len(wanted) and wanted[first] < end:
                last = int(steps.searchsorted(end))
                yield block.at(steps[first:last] - start).resized(width)
                first = last
            start = end

    return Weights.joined(list(parts()))


def _floats(column: Column, count: int) -> Floats:
    """With true as 1."""
    if type(column) is np.ndarray:
        return column.astype(float)
    frame = Frame({}, (count,))
    coded = as_coded(frame.defined(column, "false"))
    raise_faults(frame)
    floats = np.zeros(len(coded.values))
    for code in np.unique(coded.codes).tolist():
        value = coded.values[code]
        if isinstance(value, str) and value not in ("true", "false"):
            raise not_a_number(value)
        floats[code] = value == "true" if isinstance(value, str) else to_float(value)
    return np.broadcast_to(floats.take(coded.codes), count)


def _counted(cells: int) -> int:
    if cells > _MOST_CELLS:
        raise Unsuited(f"a backward pass would keep more than {_MOST_CELLS:,} weights")
    return cells
