"""A new column from a list of branches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sitcalc.evaluate import columns
from sitcalc.evaluate.columns import Column
from sitcalc.evaluate.particles.evaluator import Evaluator, spread
from sitcalc.evaluate.particles.tails import stretched
from sitcalc.evaluate.sampling import draw_law, pick
from sitcalc.steps.distributions import Branch, Law
from sitcalc.terms import ZERO, Term, apply

# A rarer branch is taken this often, with less weight, so that later evidence for it finds it.
_LEAST_CHANCE = 1 / 512


class Drawn(NamedTuple):
    """The values, and what to add to the log weights, or None."""

    column: Column
    logs: Any = None


def drawn(branches: Sequence[Branch], now: Evaluator, random: Generator) -> Drawn:
    """Rare branches and the tails of laws get more samples than their due, with less weight."""
    chances = [chance_of(branch, now) for branch in branches]
    possible = [place for place, chance in enumerate(chances) if chance.ndim or chance > 0]
    sources = [branches[place].source for place in possible]
    if len(sources) == 1:
        return from_source(sources[0], now, random, True)
    chances = [chances[place] for place in possible]
    raised = raised_chances(chances)
    now.meter.charge(now.count * min(4 + 2 * len(chances), 30))
    index = pick(raised, now.count, random)
    column, logs = from_sources(sources, index, now, random, True)
    if raised is chances:
        return Drawn(column, logs)
    odds = np.log(columns.chosen(index, chances) / columns.chosen(index, raised) * sum(raised))
    return Drawn(column, odds if logs is None else odds + logs)


def raised_chances(chances: list[Any]) -> list[Any]:
    least = min(_LEAST_CHANCE, 0.05 / len(chances))
    is_even = not any(np.any((chance > 0) & (chance < least)) for chance in chances)
    return chances if is_even else [np.maximum(c, least * (c > 0)) for c in chances]


def from_sources(
    sources: Sequence[Law | Term], index: Any, now: Evaluator, random: Generator, stretches: bool
) -> Drawn:
    """Each sample's value from the source that its `index` names."""
    if len(sources) == 1:
        return from_source(sources[0], now, random, stretches)
    options: list[Column] = [None] * len(sources)
    logs = None
    for place, source in enumerate(sources):
        if isinstance(source, Term) and source.op in ("const", "var"):
            options[place] = now.column(source)
        elif (here := index == place).any():
            some = now.within(here, *(source.terms if isinstance(source, Law) else [source]))
            column, own = from_source(source, some, random, stretches)
            options[place] = spread(column, here)
            if own is not None:
                logs = np.zeros(now.count) if logs is None else logs
                logs[here] = own
    filler = next(option for option in options if option is not None)
    return Drawn(columns.select(index, [filler if o is None else o for o in options]), logs)


def chance_of(branch: Branch, now: Evaluator) -> Any:
    """A chance such as 1 - p - q is worked out exactly if it may be 0 but for rounding."""
    term = apply("if", branch.when, branch.chance, ZERO)
    chance = now.floats(term)
    if np.any((chance != 0) & (chance < 1e-12)):
        return np.maximum(columns.floats(now.column(term)), 0)
    return chance


def from_source(source: Law | Term, now: Evaluator, random: Generator, stretches: bool) -> Drawn:
    if isinstance(source, Term):
        return Drawn(now.column(source))
    now.meter.charge(now.count * (100 if source.is_cut else 6))
    values = draw_law(source, now.floats, now.count, random)
    return Drawn(values, stretched(source, values, now, random) if stretches else None)
