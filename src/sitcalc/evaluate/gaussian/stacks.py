"""Many Gaussians of one size, each taken through its own link with all the readings at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.gaussian.factors import EPSILON, lengths, times, triangular
from sitcalc.evaluate.gaussian.normal import Normal
from sitcalc.terms.arrays import Floats, Integers


class Stack(NamedTuple):
    """Each array has an entry for each Gaussian. The first four are as in a `Normal`.

    `log` is its weight, with `log_error`. `strain` is the largest factor by which a link shrank a
    deviation: floats lose that much of their precision.
    """

    mean: Floats
    factor: Floats
    doubt: Floats
    steps: Floats
    log: Floats
    log_error: Floats
    strain: Floats

    @staticmethod
    def of(normal: Normal) -> Stack:
        factor = np.asarray(normal.factor, float)
        if factor.shape != normal.doubt.shape:
            factor = triangular(np.concatenate([factor, np.zeros_like(normal.doubt)], axis=1))
        steps = np.full(1, float(normal.steps))
        return Stack(normal.mean[None], factor[None], normal.doubt[None], steps, *np.zeros((3, 1)))

    def part(self, places: slice | Integers) -> Stack:
        return Stack(*(array[places] for array in self))

    def through(self, matrices: Floats, offsets: Floats, blurs: Floats) -> Stack:
        """The arguments are stacks of the parts of a `Link`, with as many outputs as inputs."""
        size = self.mean.shape[1]
        transitions, noises = matrices[:, :, :size], matrices[:, :, size:]
        spread, whiten, gain, left = _conditioned(transitions @ self.factor, noises)
        means = times(transitions, self.mean) + offsets
        surprises = times(whiten, means[:, size:])

        sizes, misfit = np.abs(transitions), lengths(surprises)
        widths = times(sizes, lengths(self.factor)) + lengths(noises)
        rounding = times(sizes, np.abs(self.mean)) + np.abs(offsets) + blurs
        rounding += widths * (4 + misfit[:, None])
        closed = transitions[:, :size] - gain @ transitions[:, size:]
        own = rounding[:, :size] + times(np.abs(gain), rounding[:, size:])
        doubt = closed @ self.doubt @ closed.mT
        np.einsum("kii->ki", doubt)[...] += own * own
        earlier = np.sqrt(np.abs(self.doubt.diagonal(0, 1, 2)) * self.steps[:, None])
        drift = lengths(times(np.abs(whiten), times(sizes[:, size:], earlier) + rounding[:, size:]))
        log = -misfit * misfit / 2 - np.log(np.abs(spread.diagonal(0, 1, 2))).sum(axis=1)
        widths[:, :size] /= lengths(left) + 1e-300
        return Stack(
            mean=means[:, :size] - times(gain, means[:, size:]),
            factor=left,
            doubt=doubt,
            steps=self.steps + 1,
            log=self.log + log,
            log_error=self.log_error
            + 8 * EPSILON * ((1 + misfit) * drift + 2 * (spread.shape[1] - log)),
            strain=np.maximum(self.strain, widths.max(axis=1, initial=0.0)),
        )

    def line(self, rows: Floats, offsets: Floats, skew: float) -> tuple[Floats, Floats, Floats]:
        """The mean, deviation and error of `row @ (x, noise) + offset`, with a row for each."""
        slopes, noises = rows[:, : self.mean.shape[1]], rows[:, self.mean.shape[1] :]
        mean = np.vecdot(slopes, self.mean) + offsets
        deviation = np.hypot(lengths(times(self.factor.mT, slopes)), lengths(noises))
        doubt = np.abs(np.vecdot(slopes, times(self.doubt, slopes)))
        earlier = np.sqrt(doubt * self.steps) + skew * deviation
        now = np.vecdot(np.abs(slopes), np.abs(self.mean) + lengths(self.factor)) + np.abs(offsets)
        return mean, deviation, EPSILON * (earlier + now)


def _conditioned(carried: Floats, noises: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The spread of the readings, its inverse, the gain, and the factor that is left.

    They come from the three blocks of a triangular factor of the readings and then the outputs.
    """
    _, rows, size = carried.shape
    count = rows - size
    own_noises = np.broadcast_to(np.eye(rows, count, -size), (len(carried), rows, count))
    factor = np.concatenate([carried, noises, own_noises], axis=2)
    lower = triangular(factor[:, np.arange(-count, size)])
    spread = lower[:, :count, :count]
    whiten = np.asarray(1 / spread if count == 1 else np.linalg.inv(spread))
    return spread, whiten, lower[:, count:, :count] @ whiten, lower[:, count:, count:]
