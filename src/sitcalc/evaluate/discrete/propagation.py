"""A vector of weights taken through a sequence of matrices: v' = v M for each M in turn.

`Weights` can do any step, at a dozen calls of numpy. Many steps are therefore tried in plain
floats, as far as their range is found to hold the weights. They round just as single steps do.

- While few states have weight, a loop over a dictionary costs less than any call of numpy.
- Otherwise a block of steps costs one call each. Its entries are clipped to 2^-700 from below, so
  nothing underflows. A step is accepted only if every weight stays within 2^±320 of its level,
  beside which what the clipping added is less than a rounding error.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.discrete.matrices import Matrix, Rows
from sitcalc.evaluate.discrete.weights import LEVEL_SPAN, LN2, Array, Weights, heavy, spread
from sitcalc.terms.arrays import Floats, Integers

# Tuning: steps are taken singly at first and after a block has failed, at least this many.
_SINGLE_STEPS = 4
_SHORTEST_BLOCK = 8
# Tuning: a block is checked in pieces that fit the processor's cache, and of at most so many steps.
_PIECE_CELLS, _PIECE_STEPS = 2**15, 512
# Tuning: the most states in a dictionary.
_FEW_STATES = 32


class Segment(NamedTuple):
    """Step `t` is the line `lines[t]` of `matrices[kinds[t]]`. Only `Diagonals` have several."""

    matrices: Sequence[Matrix]
    kinds: list[int]
    lines: Integers

    def first(self, steps: int) -> Segment:
        return Segment(self.matrices, self.kinds[:steps], self.lines[:steps])

    @property
    def backwards(self) -> Segment:
        return Segment([m.transposed for m in self.matrices], self.kinds[::-1], self.lines[::-1])


class Vectors(NamedTuple):
    """The vector after each of some steps, up to a factor of its own, as a row of `rows`.

    With `levels`, each entry has the further exponent that its states have there.
    """

    rows: Weights
    levels: Mapping[Any, Floats] | None = None

    def at(self, steps: Any, states: Any) -> Weights:
        """After some steps that all lead to these states."""
        rows = self.rows[steps]
        if not self.levels:
            return rows
        return Weights(
            rows.mantissa, np.broadcast_to(self.levels[states], rows.shape), 0, rows.span
        )


def propagated(
    vector: Weights,
    segment: Segment,
    may_batch: bool,
    margin: float = math.inf,
    record: list[Vectors] | None = None,
) -> tuple[Weights, int]:
    """The vector after the steps, and how many: until one leaves no weight or meets unknown states.

    An unknown state that is more than `margin` nats below the heaviest is dropped instead.
    """
    matrices, kinds, lines = segment
    may_batch = may_batch and not vector.is_exact
    may_block = (
        may_batch and len(kinds) >= _SHORTEST_BLOCK and all(m.suits_blocks for m in matrices)
    )
    latest: dict[Any, Weights] = {}
    done, pause = 0, _SINGLE_STEPS
    singles = 0 if vector.is_plain else pause
    if may_batch and record is None:
        vector, done = _over_few_states(vector, segment)
    while done < len(kinds):
        check_deadline()
        matrix = matrices[kinds[done]]
        latest[matrix.before] = vector
        if vector.shape[0] > matrix.covers and unknown(vector, matrix, margin).any():
            break
        if may_block and not (singles or vector.is_graded or len(kinds) - done < _SHORTEST_BLOCK):
            rest = Segment(matrices, kinds[done:], lines[done:])
            vector, count = _block(latest, rest, margin, record)
            singles = pause = _SINGLE_STEPS if count >= _SHORTEST_BLOCK else 4 * pause
            done += count
            continue
        if not np.count_nonzero((after := matrix.times(vector, lines[done])).mantissa):
            break
        vector, done, singles = after, done + 1, max(singles - 1, 0)
        if record is not None:
            record.append(Vectors(vector[None]))
    return vector, done


def unknown(vector: Weights, matrix: Matrix, margin: float) -> Array:
    """The heavy states for which the matrix is not known."""
    is_unknown = heavy(vector, margin)
    is_unknown[: len(matrix.known)] &= ~matrix.known[: len(is_unknown)]
    return is_unknown


def _over_few_states(vector: Weights, segment: Segment) -> tuple[Weights, int]:
    """As many of the steps as keep few states with weight, within the range of floats."""
    matrices, kinds, _ = segment
    (active,) = vector.mantissa.nonzero()
    # So many steps cannot take a weight from within 2^±320 to beyond the range of floats.
    safe = int(2 * LEVEL_SPAN / max([matrix.bits for matrix in matrices]))
    if not safe or len(active) > _FEW_STATES or not vector.is_plain:
        return vector, 0
    weights = dict(zip(active.tolist(), vector.mantissa[active].tolist(), strict=True))
    # In states: a step of a block costs about this much, and its start as much as many steps.
    worth, credit = 3 + max([matrix.size for matrix in matrices]) / 64, _FEW_STATES * 4.0
    exponent, done, end = vector.exponent, 0, 0
    rows = [matrix.rows for matrix in matrices]
    while done == end < len(kinds) and credit > 0:
        low, high = math.frexp(min(weights.values()))[1], math.frexp(max(weights.values()))[1]
        if high - low > 2 * LEVEL_SPAN:
            break
        if max(-low, high) > LEVEL_SPAN:
            exponent += (shift := (low + high) // 2)
            weights = {state: math.ldexp(weight, -shift) for state, weight in weights.items()}
        end = done + min(safe, _SHORTEST_BLOCK + 2 * done)
        weights, count = _by_rows(weights, rows, kinds[done:end])
        done, credit = done + count, credit + count * (worth - len(weights))
    mantissa = np.zeros(max(weights) + 1)
    mantissa[list(weights)] = values = list(weights.values())
    span = max(-math.log2(min(values)), math.log2(max(values)))
    return Weights(mantissa, exponent, vector.order, span), done


def _by_rows(
    weights: dict[int, float], matrices: Sequence[Rows], kinds: list[int]
) -> tuple[dict[int, float], int]:
    """It stops before a step that meets an unknown state, or that leaves none or many."""
    count = 0
    if len(weights) == 1:
        # While the state is certain, there is nothing to add up.
        ((state, weight),) = weights.items()
        with suppress(KeyError, ValueError):
            for kind in kinds:
                ((state, entry),) = matrices[kind][state]
                weight, count = weight * entry, count + 1
        weights = {state: weight}
    with suppress(KeyError):
        for kind in kinds[count:]:
            rows = matrices[kind]
            after: dict[int, float] = {}
            for source in weights:
                for target, entry in rows[source]:
                    after[target] = after.get(target, 0.0) + weights[source] * entry
            if not after or len(after) > _FEW_STATES:
                break
            weights, count = after, count + 1
    return weights, count


def _block(
    latest: dict[Any, Weights], segment: Segment, margin: float, record: list[Vectors] | None
) -> tuple[Weights, int]:
    """As many of the steps as plain floats can vouch for. `latest` has recent vectors."""
    matrices, kinds = segment.matrices, np.array(segment.kinds)
    given = latest[matrices[kinds[0]].before]
    width = max(given.shape[0], *[max(matrix.size, len(matrix.known)) for matrix in matrices])
    # Rounded up, so that the plain matrices outlast some growth.
    width += -width % max(8, 2 ** (width.bit_length() - 5))
    vector, levels = given.rescaled().resized(width), {}
    last, scale = vector.mantissa, vector.exponent
    if not vector.is_plain or vector.span > LEVEL_SPAN / 2:
        ends = {end for matrix in matrices for end in (matrix.before, matrix.after)}
        levels = {end: _exponents(latest.get(end), width)[0] for end in ends}
        last, scale = np.frexp(last)[0], _exponents(vector, width)[1]
    functions, operands = zip(*[p for m in matrices for p in m.plain(width, levels)], strict=True)
    places = np.cumsum([0] + [len(matrix.scales) for matrix in matrices])[kinds] + segment.lines
    is_unknown = np.full((len(matrices), width), not matrices[0].is_complete)
    for mask, matrix in zip(is_unknown, matrices, strict=True):
        mask[: len(matrix.known)] &= ~matrix.known
    done, length = 0, min(_PIECE_CELLS // width + 1, _PIECE_STEPS)
    while done < len(kinds) and not done % length:
        check_deadline()
        piece = slice(done, done + length)
        rows = np.empty((len(places[piece]) + 1, width))
        # So that only the spread of the weights ends a block, and not their common drift.
        bits = np.frexp(last[last != 0])[1]
        drift = 0 if levels else int(bits.min() + bits.max() - 1) // 2
        rows[0] = last = np.ldexp(last, -drift)
        with np.errstate(all="ignore"):
            for place, row in zip(places[piece].tolist(), rows[1:], strict=True):
                functions[place](last, operands[place], row)
                last = row
            stops = is_unknown.take(kinds[piece], 0)
            if margin < math.inf:
                logs = np.log(rows[:-1])
                if levels:
                    logs += LN2 * np.array([levels[matrices[k].before] for k in kinds[piece]])
                stops &= logs > logs.max(1, keepdims=True) - margin
        count = _vouched_for(rows, stops)
        last, scale, done = rows[count], scale + drift, done + count
        if not count:
            break
        if record is not None:
            record.append(Vectors(Weights(rows[1 : count + 1], span=LEVEL_SPAN), levels))
    if not done:
        return given, 0
    scale += np.concatenate([matrix.scales for matrix in matrices])[places[:done]].sum()
    exponent = scale + levels[matrices[kinds[done - 1]].after] if levels else float(scale)
    return Weights(last.copy(), exponent, vector.order, LEVEL_SPAN + 1), done


def _vouched_for(rows: Floats, is_unknown: Array) -> int:
    """How many of the steps from each row to the next come before the first that goes wrong."""
    is_alive = rows != 0
    is_wrong = (rows[1:] < 2.0**-LEVEL_SPAN) == is_alive[1:]
    is_wrong |= rows[1:] > 2.0**LEVEL_SPAN
    is_wrong |= is_alive[:-1] & is_unknown
    first = int(is_wrong.argmax())
    count = first // rows.shape[1] if is_wrong.flat[first] else len(is_wrong)
    return count if is_alive[count].any() else int(is_alive.any(1).argmin()) - 1


def _exponents(vector: Weights | None, width: int) -> tuple[Floats, float]:
    """Each weight's exponent less the greatest, or 0 for a weight of 0; and that greatest."""
    if vector is None:
        return np.zeros(width), 0.0
    vector = vector.resized(width)
    bits = np.frexp(vector.mantissa)[1] + spread(vector.exponent, vector.shape)
    top = float(bits.max(initial=-np.inf, where=vector.is_alive))
    return np.where(vector.is_alive, bits - top, 0), top
