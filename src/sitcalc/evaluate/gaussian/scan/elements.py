"""Many Kalman steps at once: neighbours are joined in pairs, round by round, until few are left.

An element is a law p(x' | x) = N(A x + a, B B') with a likelihood exp(-|H x + h|^2 / 2). Joining
is associative (Särkkä and García-Fernández, "Temporal parallelization of Bayesian smoothers"), so
a round is a few calls on whole arrays. A matrix depends on the order of the actions but not on what
was read, so it is worked out once for all the pairs that are alike. The error is rounding, which
grows with the largest number in each row and with the count of rounds.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.gaussian.factors import MOST_RATIO, conditioned, is_wide, times
from sitcalc.evaluate.gaussian.normal import Element, Normal
from sitcalc.evaluate.gaussian.scan.stacks import Stack
from sitcalc.evaluate.weights import EPSILON, Weight
from sitcalc.history.numerals import grouped
from sitcalc.terms.arrays import Floats, Integers

# Tolerance: no element is made that magnifies its input, or its noise, by more than this.
_MOST_GAIN = 1e5

# Tuning: joined elements are given up if they add this relative error, in units of `EPSILON`.
_MOST_REL_ERROR = 1e6

# Tuning: so few elements are quicker to apply than to join.
_LEFT_OVER = 4

# Tuning: a factorisation costs about the same for any number of rows up to this.
_FEW = 6


class Chain(NamedTuple):
    """Elements on `size` coordinates: that at place i is `matrices[kinds[i]]` and `offsets[i]`.

    Each stands for `span` steps. `peaks` has the largest number that went into each output, and
    last into any reading. `logs` has the part of each element's weight that no longer depends on
    the state, so no world gets more. `log_error` is the error of their sum.
    """

    size: int
    matrices: Floats
    kinds: Integers
    offsets: Floats
    peaks: Floats
    logs: Floats
    log_error: float = 0.0
    span: int = 1

    def part(self, places: slice | Integers) -> Chain:
        kinds, offsets, logs = self.kinds[places], self.offsets[places], self.logs[places]
        return self._replace(kinds=kinds, offsets=offsets, logs=logs)

    def errors(self, matrices: Floats, means: Floats) -> Floats:
        """The error of a coefficient that is not whole compounds with each step that uses it."""
        size = self.size
        transitions = matrices[:, :size, :size]
        compounded = times(abs(transitions) * (transitions != np.rint(transitions)), abs(means))
        errors = np.full(matrices.shape[:2], self.peaks[-1])
        errors[:, :size] = self.peaks[:-1]
        errors *= np.sqrt(self.span.bit_length())
        errors[:, :size] += self.span * compounded
        return errors

    @property
    def residuals(self) -> Floats:
        """For each element, what joining has moved from readings to `logs`, once for each round."""
        return 2 * np.sqrt((2 * abs(self.logs) + self.span) * (self.span - 1).bit_length())

    def carry(self, stack: Stack, places: slice) -> Stack:
        """Each Gaussian of `stack` through the element at one of `places`."""
        matrices = self.matrices[self.kinds[places]]
        errors = self.errors(matrices, stack.mean)
        stack = stack.through(matrices, self.offsets[places], errors, self.residuals[places])
        return stack._replace(
            log=stack.log + self.logs[places], rel_error=stack.rel_error + self.span
        )


def rounds(chain: Chain, is_thorough: bool = False) -> list[Chain]:
    """The chain after each round of joining, from itself on.

    With `is_thorough`, `logs` takes in as much as it can, at whatever cost.
    """
    size, chains = chain.size, [chain]
    limit = _MOST_GAIN * max(1.0, _largest(chain.matrices[:, :size, :size]))
    while len(chain.kinds) > (1 if is_thorough else _LEFT_OVER):
        check_deadline()
        chain = _paired(chain)
        if not _largest(chain.matrices[:, size:, size:]) < _MOST_GAIN:
            break
        if _is_bulky(chain, is_thorough):
            chain = compressed(chain)
        if not _largest(chain.matrices[:, :size, :size]) < limit:
            break
        chains.append(chain)
    return chains


def filtered(normal: Normal, steps: Chain, joined: Iterable[Chain]) -> tuple[Normal, Weight]:
    """The Gaussian after `steps`, for which the `joined` chains, one after another, may stand.

    Rounding in a joined element can pass for news about what is still vague. Then none is used.
    """
    result, evidence = _applied(normal, joined)
    is_joined = result.steps < normal.steps + len(steps.kinds)
    if is_joined and result.rel_error - normal.rel_error > _MOST_REL_ERROR:
        return _applied(normal, [steps])
    return result, evidence


def states(normal: Normal, chains: list[Chain]) -> Stack:
    """The Gaussian before each step and after the last: each round fills in the midpoints."""
    *finer, coarsest = chains
    ends = [Stack.of(normal)]
    for place in range(len(coarsest.kinds)):
        check_deadline()
        ends.append(coarsest.carry(ends[-1], slice(place, place + 1)))
    stack = Stack(*map(np.concatenate, zip(*ends, strict=True)))
    for chain in reversed(finer):
        check_deadline()
        count = len(chain.kinds)
        middles = chain.carry(stack.part(slice((count + 1) // 2)), slice(0, None, 2))
        stack = Stack(*(interleaved(a, b, count + 1) for a, b in zip(stack, middles, strict=True)))
    return stack


def interleaved(even: Floats, odd: Floats, count: int) -> Floats:
    result = np.empty((count, *even.shape[1:]))
    result[::2], result[1::2] = even[: (count + 1) // 2], odd
    return result


def _is_bulky(chain: Chain, is_thorough: bool) -> bool:
    """Whether readings or noises have piled up."""
    return max(chain.matrices.shape[1:]) > chain.size + max(chain.size, 0 if is_thorough else _FEW)


def _applied(normal: Normal, chains: Iterable[Chain]) -> tuple[Normal, Weight]:
    evidence = Weight()
    for chain in chains:
        evidence = evidence.times(Weight(float(chain.logs.sum()), chain.log_error))
        residuals = chain.residuals.tolist() if chain.span > 1 else repeat(None)
        for kind, offset, residual in zip(
            chain.kinds.tolist(), chain.offsets, residuals, strict=False
        ):
            check_deadline()
            matrix = chain.matrices[kind]
            (own,) = chain.errors(matrix[None], normal.mean[None])
            element = Element(matrix, offset, chain.size, error=own, residual=residual)
            normal, likelihood = _at_once(normal, element) or normal.through(element)
            evidence = evidence.times(likelihood)
        # A rounded coefficient changes a deviation by as much in each step that uses it.
        normal = normal._replace(rel_error=normal.rel_error + chain.span * len(chain.kinds))
    return normal, evidence


def _at_once(normal: Normal, element: Element) -> tuple[Normal, Weight] | None:
    """The quick way with many readings, if floats can bear it."""
    if len(element.offset) - element.outputs <= _FEW or is_wide(normal.factor):
        return None
    matrix, offset, _, _, error, residual = element
    stack = Stack.of(normal).through(matrix[None], offset[None], error, np.array([residual or 0.0]))
    mean, factor, roundoff, rel_error, _, log, error, condition = (part[0] for part in stack)
    if not condition < MOST_RATIO:
        return None
    return Normal(mean, factor, roundoff, rel_error, normal.steps + 1), Weight(log, error)


def _paired(chain: Chain) -> Chain:
    """Each element put into the next. The readings and the noises of the two are only collected."""
    size, matrices, kinds, offsets = chain[:4]
    count, rows, columns = matrices.shape
    if len(kinds) % 2:
        idle = np.zeros((1, rows, columns))
        idle[0, :size, :size] = np.eye(size)
        matrices, kinds = np.concatenate([matrices, idle]), np.append(kinds, count)
        offsets = np.concatenate([offsets, np.zeros((1, rows))])
    pairs, new_kinds = np.unique(kinds[::2] * (count + 1) + kinds[1::2], return_inverse=True)
    first, second = matrices[pairs // (count + 1)], matrices[pairs % (count + 1)]
    transitions = second[:, :, :size]
    joined = np.zeros((len(pairs), 2 * rows - size, 2 * columns - size))
    joined[:, :rows, :columns] = transitions @ first[:, :size]
    joined[:, :rows, columns:] = second[:, :, size:]
    joined[:, rows:, :columns] = first[:, size:]
    later = offsets[1::2] + _times(transitions, new_kinds, offsets[::2, :size])
    offsets = np.concatenate([later, offsets[::2, size:]], axis=1)
    # Steps of different shapes were padded with zeros.
    is_used: Any = joined.any(axis=0)
    used_rows, used_columns = is_used.any(axis=1), is_used.any(axis=0)
    used_rows[:size] = used_columns[:size] = True
    if not used_rows.all():
        used_rows[~used_rows] = offsets[:, ~used_rows].any(axis=0)
        joined, offsets = joined[:, used_rows], offsets[:, used_rows]
    if not used_columns.all():
        joined = joined[:, :, used_columns]
    logs = np.add.reduceat(chain.logs, np.arange(0, len(chain.logs), 2))
    return Chain(
        size, joined, new_kinds, offsets, chain.peaks, logs, chain.log_error, 2 * chain.span
    )


def compressed(chain: Chain) -> Chain:
    """The same elements with at most `size` readings and noises each."""
    size, matrices, kinds, offsets = chain[:4]
    readings = matrices.shape[1] - size
    noisy = int(np.flatnonzero(matrices[:, size:, size:].any(axis=(0, 2))).max(initial=-1)) + 1
    root, whiten, gain, left = conditioned(matrices[:, : size + noisy, size:], size)
    seen = matrices[:, size:, :size].copy()
    transition = matrices[:, :size, :size] - gain @ seen[:, :noisy]
    seen[:, :noisy] = whiten @ seen[:, :noisy]
    # What the offsets of the readings add to those of the outputs, and of the new readings.
    effects = np.zeros((len(matrices), size * (1 + (readings > size)) + readings, readings))
    effects[:, :size, :noisy] = -gain
    whitened = effects[:, effects.shape[1] - readings :]
    whitened[:, :noisy, :noisy] = whiten
    np.einsum("kii->ki", whitened)[:, noisy:] = 1
    if readings > size:
        # All that the readings say about the input lies along `size` axes. The rest is residual.
        axes, seen = np.linalg.qr(seen)
        effects[:, size : 2 * size] = along = axes.mT @ whitened
        whitened -= axes @ along
    rows = size + seen.shape[1]
    result = np.zeros((len(matrices), rows, size + left.shape[2]))
    result[:, :size, :size], result[:, :size, size:] = transition, left
    result[:, size:, :size] = seen
    moved = _times(effects, kinds, offsets[:, size:])
    moved[:, :size] += offsets[:, :size]
    peaks = _peaks(chain, effects)
    logs, error = _settled(root, kinds, moved[:, rows:], peaks[-1])
    logs, error = chain.logs + logs, chain.log_error + error
    return Chain(size, result, kinds, moved[:, :rows], peaks, logs, error, chain.span)


def _peaks(chain: Chain, effects: Floats) -> Floats:
    size = chain.size
    data = np.abs(chain.offsets.T, order="C").max(axis=1)
    sizes = np.abs(effects).max(axis=0) @ data[size:]
    noise = np.abs(chain.matrices[:, :size, size:]).max(axis=0).sum(axis=1)
    outputs = sizes[:size] + data[:size] + noise
    return np.maximum(chain.peaks, np.append(outputs, sizes[size:].max(initial=0.0)))


def _settled(root: Floats, kinds: Integers, residuals: Floats, peak: float) -> tuple[Floats, float]:
    """The log weight that each element has from its innovations, whatever its input."""
    widths = np.log(np.abs(root.diagonal(axis1=1, axis2=2))).sum(axis=1)
    logs = -widths[kinds] - np.einsum("ki,ki->k", residuals, residuals) / 2
    return logs, 8 * EPSILON * float(
        np.abs(residuals).sum() * peak - 8 * logs.sum() + residuals.size
    )


def _times(matrices: Floats, kinds: Integers, vectors: Floats) -> Floats:
    """Each vector times the matrix of its kind."""
    if len(kinds) * matrices[0].size < 4000 * len(matrices):
        return times(matrices[kinds], vectors)
    result = np.empty((len(kinds), matrices.shape[1]))
    for matrix, places in zip(matrices, grouped(kinds, len(matrices)), strict=True):
        result[places] = vectors[places] @ matrix.T
    return result


def _largest(array: Floats) -> float:
    return float(np.abs(array).max(initial=0.0))
