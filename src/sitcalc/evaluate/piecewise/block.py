"""Questions about sets of worlds, answered by integrating their weights."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import wraps
from typing import Any, ClassVar, NamedTuple, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from sitcalc.evaluate.arrays import ArrayFunction, Floats, on_arrays
from sitcalc.evaluate.block import (
    Block,
    Estimate,
    ImpossibleCondition,
    Settings,
    Unsuited,
    diverges,
)
from sitcalc.evaluate.calculus import derivative
from sitcalc.evaluate.families import less
from sitcalc.evaluate.integration.bells import Mass, total
from sitcalc.evaluate.integration.factors import at_points, factor
from sitcalc.evaluate.integration.integrand import Effort
from sitcalc.evaluate.integration.measure import Measure
from sitcalc.evaluate.integration.quadrature import EPSILON, log_sums
from sitcalc.evaluate.integration.regions import Region
from sitcalc.evaluate.logarithms import logarithm
from sitcalc.evaluate.operations import Draw
from sitcalc.evaluate.piecewise.pinning import pinned
from sitcalc.evaluate.piecewise.programs import program
from sitcalc.evaluate.piecewise.sampling import draws_from
from sitcalc.evaluate.piecewise.walk import Limits, State, start, trimmed, walk
from sitcalc.evaluate.piecewise.worlds import World
from sitcalc.evaluate.roots import TooManyPieces, Zeros
from sitcalc.evaluate.steps import Run, Step
from sitcalc.memo import remembered
from sitcalc.terms import ONE, TRUE, ZERO, Term, apply, const, substitute, value_of, var
from sitcalc.values import Value, to_float

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# With a larger relative error than this an integral is not vouched for.
_WORST_ERROR = 1e-3
_NEGLIGIBLE_FRINGE = math.log(1e-15)


def _quietly(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Infinite logarithms are meant, and what is not a number is looked for where it matters."""
    return wraps(method)(np.errstate(all="ignore")(method))


class _Held(NamedTuple):
    world: World
    values: dict[str, Term]
    measure: Measure


_Piece = tuple[_Held, Region, list[Term]]


class Piecewise(Block):
    LIMITS: ClassVar[Limits] = Limits(draws=1, sums=3000)
    # The relative error that one panel of a quadrature may have.
    AIM: ClassVar[float] = 2e-11

    def __init__(self, state: State, settings: Settings, limits: Limits) -> None:
        self._state, self._settings, self._limits = state, settings, limits

    @classmethod
    def of(cls, run: Run, settings: Settings) -> Piecewise:
        certain, possible = np.array([(0, 0), *map(_real_draws, run.steps)]).T
        if certain[1:][run.order].sum() > cls.LIMITS.draws:
            raise Unsuited("there are too many real draws")
        # A run with no real draw at all has been refused as a table, so it is large.
        limits = cls.LIMITS if possible.any() else cls.LIMITS._replace(worlds=64, sums=0)
        return cls(start(), settings, limits).after(run)

    @_quietly
    def after(self, run: Run) -> Piecewise:
        later = self._walked(run)
        may_diverge = any(program(step).may_diverge for step in run.steps)
        if later._is_infinite(may_diverge):
            ends = range(1, len(run))
            first = bisect_left(
                ends, True, key=lambda n: self._walked(run.part(slice(n)))._is_infinite(may_diverge)
            )
            raise diverges(run, first)
        return later

    @_quietly
    def log_weight(self) -> Estimate:
        log, error = self._total
        log += self._state.scale
        return Estimate(log, error + self._rounding + 2 * EPSILON * abs(log), "quadrature")

    @_quietly
    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        verdict = apply("if", given, apply("if", formula, ONE, -ONE), ZERO)
        pieces = [piece for piece in self._pieces([verdict]) if piece[2] != [ZERO]]
        if not any(region.is_sure for _, region, _ in pieces):
            raise self._nothing_left(pieces, ImpossibleCondition())
        if len({terms[0] for _, _, terms in pieces}) == 1 and not self._state.is_cut_off:
            return Estimate(float(pieces[0][2] == [ONE]), 0.0, "quadrature")
        effort = self._effort()
        masses = [(h.world, _mass(h, region, effort), terms) for h, region, terms in pieces]
        yes, no = (total([m for _, m, terms in masses if terms == [t]]) for t in (ONE, -ONE))
        whole = self._vouched([(world, mass) for world, mass, _ in masses])
        value, other = math.exp(yes.log - whole.log), math.exp(no.log - whole.log)
        slack = 2 * self._rounding * (len(self._held) > 1) + 2 * EPSILON * abs(whole.log)
        error = value * other * (yes.error + no.error + slack)
        error += 2 * EPSILON * value * (1 + abs(yes.log - whole.log)) if value else 0.0
        return Estimate(value, error, "quadrature")

    @_quietly
    def expectation(self, term: Term) -> float:
        effort, mean = self._effort(), 0.0
        for held, region, (smooth, is_negative) in self._pieces([term, less(term, ZERO)]):
            if smooth is ZERO:
                continue
            if smooth.names:
                weight = held.world.weight.copy()
                weight.recent.append((factor(logarithm(smooth)), ()))
                mass, size = (
                    _mass(held._replace(measure=Measure(weight, region)), region, effort),
                    1.0,
                )
            else:
                mass, size = _mass(held, region, effort), abs(to_float(value_of(smooth, {})))
            share = float(np.exp(mass.log - self._total.log))
            if share * mass.error > _WORST_ERROR * max(share, 1e-6):
                raise Unsuited("a mean cannot be vouched for")
            mean += -size * share if is_negative is TRUE else size * share
        return mean

    @_quietly
    def atoms(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        effort = self._effort()
        found: dict[tuple[Value, ...], float] = defaultdict(float)
        for held, region, smooth in self._pieces(terms):
            if not any(term.names for term in smooth):
                share = math.exp(_mass(held, region, effort).log - self._total.log)
                found[tuple(value_of(term, {}) for term in smooth)] += share
        return dict(found)

    @_quietly
    def density(self, term: Term, points: Floats) -> Floats:
        logs = [np.full(len(points), -math.inf)]
        for held, region, (smooth,) in self._pieces([term]):
            if smooth.names:
                logs.append(self._log_density(held, region, smooth, points))
        return np.exp(np.logaddexp.reduce(logs) - self._total.log)

    @_quietly
    def sample(
        self, terms: Sequence[Term], count: int, random: np.random.Generator
    ) -> list[NDArray[Any]]:
        effort = self._effort()
        shares = np.exp(
            [_mass(h, h.world.region, effort).log - self._total.log for h in self._held]
        )
        counts = random.multinomial(count, shares / shares.sum()).tolist()
        batches = []
        for held, size in zip(self._held, counts, strict=True):
            if size or not (count or batches):
                draws = draws_from(held.measure, size, random, effort)
                columns = ArrayFunction([substitute(term, held.values) for term in terms])(draws)
                batches.append([np.broadcast_to(column, size) for column in columns])
        order = random.permutation(count)
        return [_one_array(parts)[order] for parts in zip(*batches, strict=True)]

    def _walked(self, run: Run) -> Piecewise:
        state = walk(self._state, run, self._limits, self._effort())
        return type(self)(state, self._settings, self._limits)

    def _effort(self) -> Effort:
        tolerance = self._settings.tolerance
        return Effort(self.AIM if tolerance is None else min(max(tolerance / 50, 1e-15), 1e-7))

    @remembered
    def _leading(self) -> list[World]:
        """Mass outweighs density."""
        fewest = min(world.densities for world in self._state.worlds)
        return [world for world in self._state.worlds if world.densities == fewest]

    @remembered
    def _held(self) -> list[_Held]:
        return _held(self._leading)

    @remembered
    def _masses(self) -> list[tuple[World, Mass]]:
        effort = self._effort()
        return [(held.world, _mass(held, held.world.region, effort)) for held in self._held]

    @remembered
    def _total(self) -> Mass:
        return self._vouched(self._masses)

    @property
    def _rounding(self) -> float:
        """How far the logarithms of the weights may have drifted."""
        return 16 * EPSILON * self._state.turnover

    def _is_infinite(self, may_diverge: bool) -> bool:
        logs = [world.weight.log for world in self._leading]
        if any(map(math.isnan, logs)) or max(logs) == -math.inf:
            raise Unsuited("a weight is too large or too small for floats")
        if not any(world.region.is_sure for world in self._leading):
            raise Unsuited("it is unclear whether any world is left")
        if self._state.is_cut_off and len(self._leading) < len(self._state.worlds):
            self._vouched(self._masses)
        return math.inf in logs or (may_diverge and any(m.log == math.inf for _, m in self._masses))

    def _vouched(self, masses: list[tuple[World, Mass]]) -> Mass:
        whole = total([mass for _, mass in masses])
        if not (math.isfinite(whole.log) and whole.error < _WORST_ERROR):
            raise Unsuited("the weight cannot be integrated accurately")
        if any(world.is_fringe and m.log > whole.log + _NEGLIGIBLE_FRINGE for world, m in masses):
            raise Unsuited("the evidence points to worlds that were cut off as too unlikely")
        return whole

    def _nothing_left(self, doubtful: Sequence[object], otherwise: Exception) -> Exception:
        is_unclear = doubtful or self._state.is_cut_off
        return Unsuited("it is unclear whether a condition can hold") if is_unclear else otherwise

    def _pieces(self, terms: Sequence[Term]) -> list[_Piece]:
        try:
            return list(_pieces(self._held, terms))
        except TooManyPieces:
            return list(_pieces(_held(trimmed(self._leading, self._effort())), terms))

    def _log_density(self, held: _Held, region: Region, term: Term, points: Floats) -> Floats:
        if len(region.spans) > 1:
            return np.array([self._log_section(held.world.copy(region), term, x) for x in points])
        ((draw, span),) = region.spans.items()
        low, high = (np.full(len(points), end.item()) for end in region.box())
        rows, roots = Zeros(term - var("$"), draw)(low, high, {"$": points})
        is_kept = ((roots > low[rows]) | span.has_low) & ((roots < high[rows]) | span.has_high)
        rows, roots = rows[is_kept], roots[is_kept]
        logs = held.measure.integrand(frozenset([draw])).values(
            at_points({draw: roots}), roots.shape
        )
        logs += held.world.weight.log - np.log(
            abs(on_arrays(derivative(term, draw), {draw: roots}))
        )
        return log_sums(rows, logs, len(points))

    def _log_section(self, world: World, term: Term, point: float) -> float:
        held = _held(pinned(world, term, const(float(point))))
        return total([_mass(each, each.world.region, self._effort()) for each in held]).log


def _held(worlds: Iterable[World]) -> list[_Held]:
    """Discrete cases often come from one world, and then need its integrals only once."""
    held: list[_Held] = []
    for world in worlds:
        last = held[-1].measure if held else None
        if not (last and last.region == world.region and last.weight.is_proportional(world.weight)):
            last = Measure(world.weight, world.region)
        held.append(_Held(world, world.values(), last))
    return held


def _pieces(worlds: list[_Held], terms: Sequence[Term]) -> Iterator[_Piece]:
    for held in worlds:
        for region, smooth in held.world.region.pieces([substitute(t, held.values) for t in terms]):
            yield held, region, smooth


def _mass(held: _Held, region: Region, effort: Effort) -> Mass:
    log, error = held.measure.mass(region, effort)
    return Mass(log + held.world.weight.log, error + held.world.weight.error)


def _real_draws(step: Step) -> tuple[int, int]:
    """How many the step makes in every world, and how many in some."""
    if _real_draws not in step.compiled:
        draws = [operation for operation in step.operations if isinstance(operation, Draw)]
        kinds = [[branch.is_continuous for branch in draw.branches] for draw in draws]
        step.compiled[_real_draws] = sum(map(all, kinds)), sum(map(any, kinds))
    return step.compiled[_real_draws]


def _one_array(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Numbers, symbols and truth values must not be turned into each other."""
    if len({part.dtype.kind for part in parts}) == 1:
        return np.concatenate(parts)
    return np.concatenate(
        [(np.where(p, "true", "false") if p.dtype == bool else p).astype(object) for p in parts]
    )
