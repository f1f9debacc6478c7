"""The normal laws that stand for a noise of any law.

    noise = mean + deviation * w,  for a standard normal w

The error is all that a mean and a deviation leave out. A long tail may get wider laws of its own.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from sitcalc.evaluate.cases import NORMAL, Case
from sitcalc.steps.distributions import Law
from sitcalc.steps.families import ALL_INTEGERS, ALL_REALS
from sitcalc.steps.logarithms import logarithm
from sitcalc.terms import ZERO, Term, apply, const, substitute, var

# Tuning: the deviation that stands for an even spread over all numbers.
_VAGUE = const(10**6)
# Tunings: the widths of the normal laws for a long tail, and the most noises that get them.
_TAIL_SCALES, _MOST_TAILS = (3, 8, 25), 6


class Tail(NamedTuple):
    """A long tail of the noise at this place, as one more normal law, `scale` times as wide."""

    noise: int
    scale: int


def standardized(case: Case, tail: Tail | None) -> tuple[dict[str, Term], list[int], Term]:
    """Each noise in terms of standard ones, how far each is widened, and the log weight of that."""
    standard: dict[str, Term] = {}
    scales = [tail.scale if tail and tail.noise == p else 1 for p in range(len(case.noises))]
    for (name, law), scale in zip(case.noises, scales, strict=True):
        mean, deviation = (substitute(term, standard) for term in moments(law))
        standard[name] = mean + deviation * scale * var(name)
    return (
        standard,
        scales,
        _log_weight_of(case.noises[tail.noise][1], tail.scale) if tail else ZERO,
    )


def moments(law: Law) -> tuple[Term, Term]:
    if law.family in (ALL_REALS, ALL_INTEGERS):
        return ZERO, _VAGUE
    return law.family.mean(*law.parameters), law.family.deviation(*law.parameters)


def tails(case: Case) -> list[Tail]:
    laws = enumerate(law for _, law in case.noises)
    long = [place for place, law in laws if law.family is not NORMAL and None in law.support]
    return [Tail(place, scale) for place in long[:_MOST_TAILS] for scale in _TAIL_SCALES]


def _log_weight_of(law: Law, scale: int) -> Term:
    """That with which a normal law, `scale` times as wide, meets the tail at two deviations."""
    mean, deviation = moments(law)
    far = mean + 2 * scale * deviation
    far = apply("ceiling", far) if law.family.is_discrete else far
    log = logarithm(law.family.density(far, *law.parameters) * deviation)
    return apply("min", log + const(math.log(scale * math.sqrt(math.tau)) + 2), const(-2))
