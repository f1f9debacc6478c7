"""Searches for values of unbounded draws that meet an error together, as in `1 / (n * m - 5183)`.

This is branch and bound over boxes, nearest to 0 first, with interval arithmetic. It only proposes
values. The exact method then tells whether a world with those values has weight and a fault.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from sitcalc.evaluate.discrete.envelope import Envelope
from sitcalc.steps.operations import Draw, Operation
from sitcalc.steps.step import Run, Step
from sitcalc.terms.arrays import Floats

# Limits on the search: its reach in bits, the steps and boxes that it looks at, and what it gives.
_BITS, _MOST_STEPS, _MOST_BOXES, _MOST_WITNESSES = 24, 128, 2**11, 16
# Limit: a draw that is made more often than this has one value at all its turns.
_MOST_TURNS = 3


def witnesses(runs: Sequence[Run], wide: Mapping[Draw, bool]) -> list[tuple[Draw, Floats]]:
    """Values for the `wide` draws, each of which comes with whether it is a prior."""
    runs = [run.part(slice(_MOST_STEPS)) for run in runs[:_MOST_STEPS] if len(run)]
    runs, originals = _unrolled(runs, wide)
    draws = list(originals)
    if len(draws) < 2:
        return []
    starts, stops = np.full((2, 1, len(draws)), 2.0**_BITS) * [[[-1]], [[1]]]
    for _ in range((_BITS + 2) * min(len(draws), 4)):
        others = {draw: (starts[:, k], stops[:, k]) for k, draw in enumerate(draws) if k}
        envelope = Envelope(draws[0], starts[:, 0], stops[:, 0], not all(wide.values()), others)
        may, must = reduce(Envelope.after, runs, envelope).fault_times < math.inf
        nearest = np.clip(0, starts, stops - 1)
        order = np.abs(nearest).max(1).argsort(kind="stable")
        is_settled = (must | (may & (stops - starts == 1).all(1)))[order]
        if (
            must.any()
            or is_settled.sum() >= _MOST_WITNESSES
            or not (may[order] & ~is_settled).any()
        ):
            chosen = order[must[order] if must.any() else is_settled][:_MOST_WITNESSES]
            return (
                list(zip(originals.values(), nearest[chosen].T, strict=True)) if len(chosen) else []
            )
        kept = order[may[order]][:_MOST_BOXES]
        starts, stops = _halved(starts[kept], stops[kept])
    return []


def _unrolled(runs: Sequence[Run], wide: Mapping[Draw, bool]) -> tuple[list[Run], dict[Draw, Draw]]:
    """With a copy of a draw for each of its few turns; and the original of each draw."""
    made = [op for run in runs for step in run for op in step.operations if op in wide]
    originals = {draw: draw for draw in wide if made.count(draw) > _MOST_TURNS}

    def own(operation: Operation) -> Operation:
        if not isinstance(operation, Draw) or operation not in wide or operation in originals:
            return operation
        originals[copy := replace(operation)] = operation
        return copy

    def apart(step: Step) -> Step:
        operations = tuple(map(own, step.operations))
        return step if operations == step.operations else Step(operations)

    unrolled = [replace(r, steps=list(map(apart, r)), order=np.arange(len(r))) for r in runs]
    return unrolled, originals


def _halved(starts: Floats, stops: Floats) -> tuple[Floats, Floats]:
    """Each box that is more than a point is cut across its longest side."""
    lengths = stops - starts
    is_cut = np.arange(lengths.shape[1]) == lengths.argmax(1)[:, None]
    is_cut &= lengths > 1
    middles, is_box = starts + lengths // 2, is_cut.any(1)
    lower, upper = np.where(is_cut, middles, stops), np.where(is_cut, middles, starts)
    return np.r_[starts, upper[is_box]], np.r_[lower, stops[is_box]]
