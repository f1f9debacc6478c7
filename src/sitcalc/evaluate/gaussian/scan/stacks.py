"""Many Gaussians of one size, each taken through its own element with all the readings at once.

The equations and the account of rounding are those of `normal`, with vectors of innovations.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sitcalc.evaluate.gaussian.factors import TINY, conditioned, lengths, square, times
from sitcalc.evaluate.gaussian.normal import Normal
from sitcalc.evaluate.weights import EPSILON
from sitcalc.terms.arrays import Floats, Integers


class Stack(NamedTuple):
    """Each array has an entry for each Gaussian. The first five are as in a `Normal`.

    `log` is its weight, with `log_error`. `condition` is the largest factor by which an element
    shrank a deviation: floats lose that much of their precision.
    """

    mean: Floats
    factor: Floats
    roundoff: Floats
    rel_error: Floats
    steps: Floats
    log: Floats
    log_error: Floats
    condition: Floats

    @staticmethod
    def of(normal: Normal) -> Stack:
        factor = np.asarray(normal.factor, float)
        if factor.shape != normal.roundoff.shape:
            factor = square(factor)
        numbers = np.array([[normal.rel_error], [normal.steps], [0.0], [0.0], [0.0]])
        return Stack(normal.mean[None], factor[None], normal.roundoff[None], *numbers)

    def part(self, places: slice | Integers) -> Stack:
        return Stack(*(array[places] for array in self))

    def through(
        self, matrices: Floats, offsets: Floats, errors: Floats | float, residuals: Floats
    ) -> Stack:
        """The arguments are stacks of the parts of an `Element`, with as many outputs as inputs."""
        size = self.mean.shape[1]
        transitions, noises = matrices[:, :, :size], matrices[:, :, size:]
        joint = np.concatenate([transitions @ self.factor, noises], axis=2)
        root, whiten, gain, left = conditioned(joint, size)
        means = times(transitions, self.mean) + offsets
        innovations = times(whiten, means[:, size:])

        sizes, distance = np.abs(transitions), lengths(innovations)
        widths = times(sizes, lengths(self.factor)) + lengths(noises)
        rounding = times(sizes, np.abs(self.mean)) + np.abs(offsets) + errors
        rounding += widths * (4 + distance[:, None]) + TINY / EPSILON
        closed = transitions[:, :size] - gain @ transitions[:, size:]
        own = rounding[:, :size] + times(np.abs(gain), rounding[:, size:])
        roundoff = closed @ self.roundoff @ closed.mT
        np.einsum("kii->ki", roundoff)[...] += own * own
        earlier = np.sqrt(np.abs(self.roundoff.diagonal(0, 1, 2)) * self.steps[:, None])
        drift = lengths(times(np.abs(whiten), times(sizes[:, size:], earlier) + rounding[:, size:]))
        drift += self.rel_error
        log = -distance * distance / 2 - np.log(np.abs(root.diagonal(0, 1, 2))).sum(axis=1)
        tilt = lengths(times(np.abs(whiten), widths[:, size:])) * (1 + distance)
        tilt *= (distance / 2).clip(1.0, 2 * np.sqrt(self.steps + 1))
        rel_error = self.rel_error + tilt + residuals * lengths(widths[:, size:])
        widths[:, :size] /= lengths(left) + 1e-300
        return Stack(
            mean=means[:, :size] - times(gain, means[:, size:]),
            factor=left,
            roundoff=roundoff,
            rel_error=rel_error,
            steps=self.steps + 1,
            log=self.log + log,
            log_error=self.log_error
            + 8 * EPSILON * ((1 + distance) * drift + 2 * (root.shape[1] - log)),
            condition=np.maximum(self.condition, widths.max(axis=1, initial=0.0)),
        )

    def line(self, rows: Floats, offsets: Floats) -> tuple[Floats, Floats, Floats]:
        """The mean, deviation and error of `row @ (x, noise) + offset`, with a row for each."""
        slopes, noises = rows[:, : self.mean.shape[1]], rows[:, self.mean.shape[1] :]
        mean = np.vecdot(slopes, self.mean) + offsets
        deviation = np.hypot(lengths(times(self.factor.mT, slopes)), lengths(noises))
        roundoff = np.abs(np.vecdot(slopes, times(self.roundoff, slopes)))
        earlier = np.sqrt(roundoff * self.steps) + self.rel_error * deviation
        now = np.vecdot(np.abs(slopes), np.abs(self.mean) + lengths(self.factor)) + np.abs(offsets)
        return mean, deviation, EPSILON * (earlier + now)
