"""Random values of any law, for many worlds at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sitcalc.errors import LimitExceeded
from sitcalc.steps.distributions import Law
from sitcalc.steps.families import FAMILIES, Family
from sitcalc.steps.logarithms import logarithm
from sitcalc.terms import Term, var
from sitcalc.terms.arrays import ArrayFunction, Floats, Integers

# Beyond a tail of this mass a distribution function is about to underflow.
_FAR = 1e-250
_MOST_ROUNDS = 200
_HALVINGS = 52


def pick(chances: Sequence[Any], count: int, random: Generator) -> Integers:
    """For each world the index of one of `chances`, which are scalars or arrays of any sum."""
    if len(chances) == 1:
        return np.zeros(count, np.intp)
    ends = [chances[0]]
    for chance in chances[1:]:
        ends.append(ends[-1] + chance)
    points = random.random(count) * ends.pop()
    if len(ends) > 8 and np.ndim(ends[-1]) == 0:
        return np.searchsorted(ends, points, side="right")
    chosen = (ends[0] <= points).astype(np.intp)
    for end in ends[1:]:
        chosen += end <= points
    return chosen


def draw_law(
    law: Law, floats: Callable[[Term], Any], count: int, random: Generator
) -> NDArray[Any]:
    """Integers from a discrete law, else floats. `floats` gives a scalar or `count` values."""
    family = law.family
    parameters = [floats(parameter) for parameter in law.parameters]
    if not law.is_cut:
        return family.draw(random, count, *parameters)
    first, last = law.support
    low, high = floats(first) if first else -np.inf, floats(last) if last else np.inf
    if family.name in ("uniform", "discrete_uniform"):
        return family.draw(random, count, low, high)
    values = family.draw(random, count, *parameters)
    outside = (values < low) | (values > high)
    if outside.any():
        low, high, *parameters = (part_of(array, outside) for array in (low, high, *parameters))
        with np.errstate(all="ignore"):
            inside = _between(family, parameters, low, high, int(outside.sum()), random)
        values[outside] = np.clip(inside, low, high)
    return values


def _between(
    family: Family, parameters: list[Any], low: Any, high: Any, count: int, random: Generator
) -> Floats:
    """Invert the distribution function, from the nearer tail so that nothing cancels."""
    below, above, _, mean = functions_of(family.name)
    edge = low - family.is_discrete
    is_upper = np.broadcast_to(low > mean(0, parameters), count)
    values = np.empty(count)
    for tail, here, near, far in ((above, is_upper, edge, high), (below, ~is_upper, high, edge)):
        if not here.any():
            continue
        near, far, start, end, *given = (
            part_of(a, here) for a in (near, far, low, high, *parameters)
        )
        most, least = tail(near, given), np.where(np.isinf(far), 0, tail(far, given))
        if family.is_discrete and tail is below:
            least = np.where(far < 0, 0, least)
        levels = least + (most - least) * (1 - random.random(int(here.sum())))
        if family.quantile:
            found = family.quantile(levels, tail is above, *given)
        else:
            search = _search if family.is_discrete else _bisection
            found = search(tail, tail is above, levels, start, end, given)
        lost = np.broadcast_to(~(most > _FAR), found.shape)
        if lost.any():
            start, end, *given = (part_of(a, lost) for a in (start, end, *given))
            ends = (start, end) if tail is above else (end, start)
            found[lost] = _far_tail(family, given, *ends, int(lost.sum()), random)
        values[here] = found
    return values


def _bisection(
    tail: Callable[..., Any], is_upper: bool, level: Floats, low: Any, high: Any, given: list[Any]
) -> Floats:
    """The point between two finite ends at which the tail passes `level`."""
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        passed = (tail(middle, given) <= level) == is_upper
        low, high = np.where(passed, low, middle), np.where(passed, middle, high)
    return high


def _search(
    tail: Callable[..., Any], is_upper: bool, level: Floats, low: Any, high: Any, given: list[Any]
) -> Floats:
    """The least integer from `low` on at which the tail has passed `level`, in doubling strides."""
    short, stride = np.full(level.shape, low - 1.0), np.ones(level.shape)
    enough = np.full(level.shape, high, float)
    for _ in range(_MOST_ROUNDS):
        if not (enough - short > 1).any():
            break
        trial = np.minimum(short + stride, np.ceil((short + enough) / 2))
        mass = tail(trial, given)
        passed = mass <= level if is_upper else mass >= level
        passed |= trial == enough
        enough, short = np.where(passed, trial, enough), np.where(passed, short, trial)
        stride *= 2
    return enough


def _far_tail(
    family: Family, given: list[Any], near: Any, far: Any, count: int, random: Generator
) -> Floats:
    """Rejection under the exponential that touches the density at the `near` end.

    So far out, the logarithm of each family's density is concave or as good as straight.
    """
    _, _, log_density, mean = functions_of(family.name)
    inward = mean(0, given) - near
    if family.is_discrete:
        stride = np.sign(inward)
    else:
        stride = 1e-6 * np.sign(inward) * np.minimum(abs(inward), abs(near) + (near == 0))
    top = log_density(near, given)
    rate = (log_density(near + stride, given) - top) / abs(stride)
    reach = -np.expm1(-rate * (abs(far - near) + family.is_discrete))
    values, is_open = np.empty(count), np.ones(count, bool)
    for _ in range(_MOST_ROUNDS):
        distance = -np.log1p(-reach * random.random(count)) / rate
        distance = np.floor(distance) if family.is_discrete else distance
        trial = near - np.sign(inward) * distance
        odds = log_density(trial, given) - top + rate * distance
        accepted = is_open & (random.standard_exponential(count) >= -odds)
        values[accepted] = trial[accepted]
        is_open &= ~accepted
        if not is_open.any():
            return values
    raise LimitExceeded(f"`truncated` leaves too little of a {family.name} to draw from")


class Functions(NamedTuple):
    """Of one family. Each takes x and a list of parameters."""

    below: Callable[..., Any]
    above: Callable[..., Any]
    log_density: Callable[..., Any]
    mean: Callable[..., Any]


@cache
def functions_of(name: str) -> Functions:
    family, x = FAMILIES[name], var("x")
    names = [f"p{index}" for index in range(family.mean.__code__.co_argcount)]
    parameters = [var(name) for name in names]

    def function(term: Term) -> Callable[..., Any]:
        compiled = ArrayFunction([term])
        return lambda at, given: compiled({"x": at, **dict(zip(names, given, strict=True))})[0]

    tails = family.below(x, *parameters), family.above(x, *parameters)
    log_density = logarithm(family.density(x, *parameters))
    return Functions(*map(function, (*tails, log_density, family.mean(*parameters))))


def part_of(array: Any, places: Any) -> Any:
    """Of an array, or of a scalar that stands for one."""
    return array[places] if np.ndim(array) else array
