"""A new column from a list of branches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import SFC64, Generator

from sitcalc.evaluate.particles import columns
from sitcalc.evaluate.particles.columns import Column
from sitcalc.evaluate.particles.evaluator import Evaluator, spread
from sitcalc.evaluate.sampling import draw_law, pick
from sitcalc.steps.distributions import Branch, Law
from sitcalc.terms import ZERO, Term, apply
from sitcalc.terms.arrays import Floats

# A rarer branch is taken this often, with less weight, so that later evidence for it finds it.
_LEAST_CHANCE = 1 / 512


class _Mirrored(Generator):
    """Neighbours get opposite normal noise. That halves its cost, and errors tend to cancel."""

    def standard_normal(self, size: Any) -> Floats:  # type: ignore[override]
        if not isinstance(size, int):
            return super().standard_normal(size)
        half = super().standard_normal((size + 1) // 2)
        both = np.empty(2 * len(half))
        both[::2] = half
        np.negative(half, out=both[1::2])
        return both[:size]


def stream(seed: int, *purpose: int) -> Generator:
    return _Mirrored(SFC64([abs(seed), int(seed < 0), *purpose]))


class Drawn(NamedTuple):
    """The values, and what to add to the log weights, or None."""

    column: Column
    logs: Any = None


def drawn(branches: Sequence[Branch], now: Evaluator, random: Generator) -> Drawn:
    chances = [chance_of(branch, now) for branch in branches]
    possible = [place for place, chance in enumerate(chances) if chance.ndim or chance > 0]
    sources = [branches[place].source for place in possible]
    if len(sources) == 1:
        return Drawn(_from_source(sources[0], now, random))
    chances = [chances[place] for place in possible]
    raised = raised_chances(chances)
    now.meter.charge(now.count * min(4 + 2 * len(chances), 30))
    index = pick(raised, now.count, random)
    column = from_sources(sources, index, now, random)
    if raised is chances:
        return Drawn(column)
    odds = columns.chosen(index, chances) / columns.chosen(index, raised)
    return Drawn(column, np.log(odds * sum(raised)))


def raised_chances(chances: list[Any]) -> list[Any]:
    least = min(_LEAST_CHANCE, 0.05 / len(chances))
    is_even = not any(np.any((chance > 0) & (chance < least)) for chance in chances)
    return chances if is_even else [np.maximum(c, least * (c > 0)) for c in chances]


def from_sources(
    sources: Sequence[Law | Term], index: Any, now: Evaluator, random: Generator
) -> Column:
    """Each sample's value from the source that its `index` names."""
    if len(sources) == 1:
        return _from_source(sources[0], now, random)
    options = [_option(source, index, place, now, random) for place, source in enumerate(sources)]
    filler = next(option for option in options if option is not None)
    return columns.select(index, [filler if option is None else option for option in options])


def chance_of(branch: Branch, now: Evaluator) -> Any:
    """A chance such as 1 - p - q is worked out exactly if it may be 0 but for rounding."""
    term = apply("if", branch.when, branch.chance, ZERO)
    chance = now.floats(term)
    if np.any((chance != 0) & (chance < 1e-12)):
        return np.maximum(columns.floats(now.column(term)), 0)
    return chance


def _option(source: Law | Term, index: Any, place: int, now: Evaluator, random: Generator) -> Any:
    """A column that is right where `index` is `place`; None if that is nowhere."""
    if isinstance(source, Term) and source.op in ("const", "var"):
        return now.column(source)
    here = index == place
    if not here.any():
        return None
    some = now.within(here, *(source.terms if isinstance(source, Law) else [source]))
    return spread(_from_source(source, some, random), here)


def _from_source(source: Law | Term, now: Evaluator, random: Generator) -> Column:
    if isinstance(source, Term):
        return now.column(source)
    now.meter.charge(now.count * (100 if source.is_cut else 8))
    return draw_law(source, now.floats, now.count, random)
