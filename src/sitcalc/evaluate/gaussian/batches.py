"""Many Kalman steps at once: neighbours are joined in pairs, round by round, until few are left.

Joining is associative (Sarkka and Garcia-Fernandez, "Temporal parallelization of Bayesian
smoothers"), so a round is a few calls on whole arrays. A matrix depends on the order of the actions
but not on what was read, so it is worked out once for all the pairs that are alike.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.arrays import Floats, Integers
from sitcalc.evaluate.gaussian.factors import EPSILON, triangular
from sitcalc.evaluate.gaussian.normal import Evidence, Link, Normal
from sitcalc.limits import check_deadline

# Joining stops short of links that magnify their input, or their noise, by more than this.
_MOST_GAIN = 1e5

# A factorisation costs about the same for any number of rows up to this.
_FEW = 6


class Chain(NamedTuple):
    """Links on `size` coordinates: the one at place i is `matrices[kinds[i]]` and `offsets[i]`.

    Each stands for `span` steps. `peaks` has the largest number that went into each output, and
    last into any reading. `evidence` is the part of the weight that no longer depends on the state.
    """

    size: int
    matrices: Floats
    kinds: Integers
    offsets: Floats
    peaks: Floats
    span: int = 1
    evidence: Evidence = Evidence(0.0, 0.0)


def filtered(normal: Normal, chain: Chain) -> tuple[Normal, Evidence]:
    """Rounding in a joined link can pass for news about what is still vague. Then none is used."""
    result, evidence = _applied(normal, _joined(chain))
    if result.skew - normal.skew > _MOST_GAIN**2:
        return _applied(normal, chain)
    return result, evidence


def _joined(chain: Chain) -> Chain:
    size = chain.size
    limit = _MOST_GAIN * max(1.0, _largest(chain.matrices[:, :size, :size]))
    while len(chain.kinds) > 1:
        check_deadline()
        joined = _paired(chain)
        if not _largest(joined.matrices[:, size:, size:]) < _MOST_GAIN:
            break
        joined = _compressed(joined)
        if not _largest(joined.matrices[:, :size, :size]) < limit:
            break
        chain = joined
    return chain


def _applied(normal: Normal, chain: Chain) -> tuple[Normal, Evidence]:
    log, error = chain.evidence
    for kind, offset in zip(chain.kinds.tolist(), chain.offsets, strict=True):
        check_deadline()
        normal, evidence = normal.through(_link(chain, chain.matrices[kind], offset, normal))
        log, error = log + evidence.log, error + evidence.error
    return normal, Evidence(log, error)


def _link(chain: Chain, matrix: Floats, offset: Floats, normal: Normal) -> Link:
    """The error of a coefficient that is not whole compounds with each step that it is used in."""
    size = chain.size
    transition = matrix[:size, :size]
    compounded = np.abs(transition * (transition != np.rint(transition))) @ np.abs(normal.mean)
    blur = np.full(len(offset), chain.peaks[-1])
    blur[:size] = chain.peaks[:-1]
    blur *= np.sqrt(chain.span.bit_length())
    blur[:size] += chain.span * compounded
    return Link(matrix, offset, size, blur=blur, is_joined=chain.span > 1)


def _paired(chain: Chain) -> Chain:
    """Each link put into the next. The readings and the noises of the two are only collected."""
    size, matrices, kinds, offsets = chain[:4]
    count, rows, columns = matrices.shape
    if len(kinds) % 2:
        idle = np.zeros((1, rows, columns))
        idle[0, :size, :size] = np.eye(size)
        matrices, kinds = np.concatenate([matrices, idle]), np.append(kinds, count)
        offsets = np.concatenate([offsets, np.zeros((1, rows))])
    pairs, new_kinds = _distinct(kinds[::2] * (count + 1) + kinds[1::2], (count + 1) ** 2)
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
    return Chain(size, joined, new_kinds, offsets, chain.peaks, 2 * chain.span, chain.evidence)


def _compressed(chain: Chain) -> Chain:
    """The same links with at most `size` readings and noises each, once those have piled up."""
    size, matrices, kinds, offsets = chain[:4]
    if max(matrices.shape[1:]) <= size + max(size, _FEW):
        return chain
    spread, gain, left = _triangle(matrices, size)
    noisy, readings = spread.shape[1], matrices.shape[1] - size
    whiten = np.linalg.inv(spread)
    seen = matrices[:, size:, :size].copy()
    seen[:, :noisy] = whiten @ seen[:, :noisy]
    transition = matrices[:, :size, :size] - gain @ seen[:, :noisy]
    # What the offsets of the readings add to those of the outputs, and of the new readings.
    effects = np.zeros((len(matrices), size + readings, readings))
    effects[:, :size, :noisy] = -gain @ whiten
    if readings > size:
        # A rotation gathers all that the readings say about the input in `size` of them.
        rotation, seen = np.linalg.qr(seen, mode="complete")
        effects[:, size:], seen = rotation.mT, seen[:, :size]
    else:
        effects[:, size:] = np.eye(readings)
    effects[:, size:, :noisy] = effects[:, size:, :noisy] @ whiten
    rows = size + seen.shape[1]
    result = np.zeros((len(matrices), rows, size + left.shape[2]))
    result[:, :size, :size], result[:, :size, size:] = transition, left
    result[:, size:, :size] = seen
    moved = _times(effects, kinds, offsets[:, size:])
    moved[:, :size] += offsets[:, :size]
    peaks = _peaks(chain, effects)
    evidence = _with_misfits(chain, spread, moved[:, rows:], peaks[-1])
    return Chain(size, result, kinds, moved[:, :rows], peaks, chain.span, evidence)


def _triangle(matrices: Floats, size: int) -> tuple[Floats, Floats, Floats]:
    """The spread of the readings that depend on noise, the gain, and the noise that is left."""
    noises = matrices.shape[2] - size
    noisy = int(np.flatnonzero(matrices[:, size:, size:].any(axis=(0, 2))).max(initial=-1)) + 1
    stacked = np.zeros((len(matrices), noisy + size, noises + noisy))
    stacked[:, :noisy, :noises] = matrices[:, size : size + noisy, size:]
    stacked[:, :noisy, noises:] = np.eye(noisy)
    stacked[:, noisy:, :noises] = matrices[:, :size, size:]
    lower = triangular(stacked)
    return lower[:, :noisy, :noisy], lower[:, noisy:, :noisy], lower[:, noisy:, noisy:]


def _peaks(chain: Chain, effects: Floats) -> Floats:
    size = chain.size
    data = np.abs(chain.offsets.T, order="C").max(axis=1)
    sizes = np.abs(effects).max(axis=0) @ data[size:]
    noise = np.abs(chain.matrices[:, :size, size:]).max(axis=0).sum(axis=1)
    outputs = sizes[:size] + data[:size] + noise
    return np.maximum(chain.peaks, np.append(outputs, sizes[size:].max(initial=0.0)))


def _with_misfits(chain: Chain, spread: Floats, misfits: Floats, peak: float) -> Evidence:
    widths = np.log(np.abs(spread.diagonal(axis1=1, axis2=2))).sum(axis=1)
    log = -float(widths[chain.kinds].sum() + np.square(misfits).sum() / 2)
    error = 8 * EPSILON * (float(np.abs(misfits).sum()) * peak + 8 * abs(log) + misfits.size)
    return Evidence(chain.evidence.log + log, chain.evidence.error + error)


def _distinct(codes: Integers, limit: int) -> tuple[Integers, Integers]:
    """As `np.unique` with its inverse, but without sorting where the codes are small."""
    if limit > 8 * len(codes):
        return np.unique(codes, return_inverse=True)
    is_present = np.bincount(codes) > 0
    return np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[codes]


def _times(matrices: Floats, kinds: Integers, vectors: Floats) -> Floats:
    """Each vector times the matrix of its kind."""
    if len(kinds) * matrices[0].size < 4000 * len(matrices):
        return np.einsum("kij,kj->ki", matrices[kinds], vectors)
    commonest = np.bincount(kinds).argmax()
    result = vectors @ matrices[commonest].T
    for kind, matrix in enumerate(matrices):
        if kind != commonest:
            places = np.flatnonzero(kinds == kind)
            result[places] = vectors[places] @ matrix.T
    return result


def _largest(array: Floats) -> float:
    return float(np.abs(array).max(initial=0.0))
