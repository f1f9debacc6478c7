"""Random values of any law or list of branches, for many worlds at once.

`draw(branches, variables, count, random)` is the way in. `draw_law` and `pick` take a function that
gives the floats of a term, for callers that compute terms in a way of their own.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sitcalc.errors import LimitExceeded
from sitcalc.steps.distributions import Branch, Law
from sitcalc.steps.families import FAMILIES, Family
from sitcalc.steps.logarithms import logarithm
from sitcalc.terms import ZERO, Term, apply, var
from sitcalc.terms.arrays import ArrayFunction, Floats, Integers, on_arrays
from sitcalc.terms.operators import OPERATORS

# Beyond a tail of this mass a distribution function is about to underflow.
_FAR = 1e-250
_MOST_ROUNDS = 200

_UNCUT: dict[str, Callable[..., Any]] = {
    "uniform": lambda random, n, a, b: a + (b - a) * random.random(n),
    "normal": lambda random, n, m, s: m + s * random.standard_normal(n),
    "exponential": lambda random, n, rate: random.standard_exponential(n) / rate,
    "gamma": lambda random, n, k, s: _inside(random.gamma(k, s, n), np.inf),
    "beta": lambda random, n, a, b: _inside(random.beta(a, b, n), 1),
    "laplace": lambda random, n, m, s: m + s * random.laplace(size=n),
    "discrete_uniform": lambda random, n, a, b: random.integers(_whole(a), _whole(b) + 1, n),
    "binomial": lambda random, n, trials, p: random.binomial(_whole(trials), p, n),
    "poisson": lambda random, n, m: random.poisson(_in_reach(m), n),
}


def draw(
    branches: Sequence[Branch], variables: Mapping[str, Any], count: int, random: Generator
) -> NDArray[Any]:
    """A value for each of `count` worlds, in the form that `ArrayFunction` takes and gives."""
    chances = ArrayFunction([apply("if", b.when, b.chance, ZERO) for b in branches])(variables)
    chosen = pick(chances, count, random)
    result = None
    for index in np.unique(chosen).tolist():
        here = chosen == index
        worlds = {name: _at(array, here) for name, array in variables.items()}
        part = _from_source(branches[index].source, worlds, int(here.sum()), random)
        spread = np.broadcast_to(part, here.sum())[np.maximum(np.cumsum(here) - 1, 0)]
        result = spread if result is None else OPERATORS["if"].numpy(here, spread, result)
    return np.empty(0) if result is None else result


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
    if family.name not in _UNCUT:
        raise LimitExceeded("a fluent that is spread evenly over all numbers cannot be drawn")
    parameters = [floats(parameter) for parameter in law.parameters]
    if not law.is_cut:
        return _UNCUT[family.name](random, count, *parameters)
    first, last = law.support
    low, high = floats(first) if first else -np.inf, floats(last) if last else np.inf
    if family.name in ("uniform", "discrete_uniform"):
        return _UNCUT[family.name](random, count, low, high)
    values = _UNCUT[family.name](random, count, *parameters)
    outside = (values < low) | (values > high)
    if outside.any():
        low, high, *parameters = (_at(array, outside) for array in (low, high, *parameters))
        with np.errstate(all="ignore"):
            inside = _between(family, parameters, low, high, int(outside.sum()), random)
        values[outside] = np.clip(inside, low, high)
    return values


def _from_source(source: Law | Term, worlds: Mapping[str, Any], n: int, random: Generator) -> Any:
    if isinstance(source, Law):
        return draw_law(source, lambda term: on_arrays(term, worlds), n, random).astype(float)
    return on_arrays(source, worlds)


def _between(
    family: Family, parameters: list[Any], low: Any, high: Any, count: int, random: Generator
) -> Floats:
    """Invert the distribution function, from the nearer tail so that nothing cancels."""
    below, above, _, mean = _functions(family.name)
    edge = low - family.is_discrete
    is_upper = np.broadcast_to(low > mean(0, parameters), count)
    values = np.empty(count)
    for tail, here, near, far in ((above, is_upper, edge, high), (below, ~is_upper, high, edge)):
        if not here.any():
            continue
        near, far, start, end, *given = (_at(a, here) for a in (near, far, low, high, *parameters))
        most, least = tail(near, given), np.where(np.isinf(far), 0, tail(far, given))
        if family.is_discrete and tail is below:
            least = np.where(far < 0, 0, least)
        levels = least + (most - least) * (1 - random.random(int(here.sum())))
        if family.is_discrete:
            found = _search(tail, tail is above, levels, start, end, given)
        else:
            found = _inverse(family.name, tail is above, levels, *given)
        lost = np.broadcast_to(~(most > _FAR), found.shape)
        if lost.any():
            start, end, *given = (_at(a, lost) for a in (start, end, *given))
            ends = (start, end) if tail is above else (end, start)
            found[lost] = _far_tail(family, given, *ends, int(lost.sum()), random)
        values[here] = found
    return values


def _inverse(name: str, is_upper: bool, level: Floats, a: Any, b: Any = None) -> Floats:
    """The point that has the mass `level` above it, or below it."""
    from scipy import special

    side = -1 if is_upper else 1
    if name == "normal":
        return a + side * b * special.ndtri(level)
    if name == "laplace":
        return a + side * b * np.where(level < 0.5, np.log(2 * level), -np.log(2 - 2 * level))
    if name == "exponential":
        return -(np.log(level) if is_upper else np.log1p(-level)) / a
    if name == "gamma":
        return b * (special.gammainccinv if is_upper else special.gammaincinv)(a, level)
    return (special.betainccinv if is_upper else special.betaincinv)(a, b, level)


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
    _, _, log_density, mean = _functions(family.name)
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


@cache
def _functions(name: str) -> list[Callable[..., Any]]:
    """The two tails, the log density and the mean, each as a function of (x, parameters)."""
    family, x = FAMILIES[name], var("x")
    names = ["a", "b"][: family.mean.__code__.co_argcount]
    parameters = [var(name) for name in names]

    def function(term: Term) -> Callable[..., Any]:
        compiled = ArrayFunction([term])
        return lambda at, given: compiled({"x": at, **dict(zip(names, given, strict=True))})[0]

    tails = family.below(x, *parameters), family.above(x, *parameters)
    log_density = logarithm(family.density(x, *parameters))
    return [function(term) for term in (*tails, log_density, family.mean(*parameters))]


def _at(array: Any, places: Any) -> Any:
    return array[places] if np.ndim(array) else array


def _inside(values: Floats, end: float) -> Floats:
    """A small shape makes draws round to an end of the support, which would pass for an atom."""
    return np.clip(values, np.finfo(float).tiny, np.nextafter(end, 0))


def _whole(number: Any) -> Any:
    return np.rint(_in_reach(number)).astype(np.int64)


def _in_reach(number: Any) -> Any:
    if np.max(np.abs(number), initial=0) > 2**53:
        raise LimitExceeded("a distribution over integers beyond 2**53 cannot be sampled")
    return number
