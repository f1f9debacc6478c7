"""The sines and cosines of many angles together, in a third of numpy's time.

Each angle is a tabulated one plus a rest so small that two terms of its series are enough. The
error is about that which rounding has already put into the angle.
"""

from __future__ import annotations

import numpy as np

from sitcalc.terms.arrays import Floats

LARGEST_ANGLE = 2.0**31

_STEPS = 2**13
_STEP = 2 * np.pi / _STEPS
_TURNS = np.exp(1j * _STEP * np.arange(_STEPS))


def sine_and_cosine(angles: Floats) -> tuple[Floats, Floats]:
    rest = angles * (1 / _STEP)
    places = np.rint(rest, out=rest).astype(np.intp)
    places &= _STEPS - 1
    rest *= -_STEP
    rest += angles
    turns = np.empty(len(angles), complex)
    square = rest * rest
    square *= -1 / 2
    np.add(square, 1, out=turns.real)
    square *= 1 / 3
    square += 1
    np.multiply(square, rest, out=turns.imag)
    turns *= _TURNS.take(places, mode="clip")
    return turns.imag, turns.real
