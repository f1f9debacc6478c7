"""A bound on the weight of the worlds in which one draw falls into some blocks of integers.

    weight(block) <= P(the draw falls into it) * product of the greatest value of each likelihood

Every variable is followed as an interval, one for each block, through the whole run (Moore, 1966).
So the bound holds whatever is seen later, and evidence far out in a tail shows up where it lies. It
holds up to the rounding of floats.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.discrete.outcomes import Truncated
from sitcalc.evaluate.discrete.schedule import summands
from sitcalc.evaluate.intervals import Interval, IntervalFunction
from sitcalc.memo import Memo, kept_on_first
from sitcalc.steps.distributions import Branch, Law
from sitcalc.steps.domains import is_evident
from sitcalc.steps.families import ALL_INTEGERS
from sitcalc.steps.operations import Assign, Draw, Drop, Forbid, Observe, Operation, Require, Weigh
from sitcalc.steps.step import START, Run, Step
from sitcalc.terms import (
    FALSE,
    TRUE,
    ZERO,
    Term,
    apply,
    const,
    names_in,
    replace,
    rewrite,
    var,
)
from sitcalc.terms.arrays import Floats
from sitcalc.terms.names import Auxiliary, without_slots

# A log-weight that stands for no bound.
UNBOUNDED = 1e300
_DRAWN = Auxiliary("drawn")
# Tolerance, in nats: it covers the rounding of a log-mass at its peak.
_SLACK = 1e-6
# Limit on the memory of results, in blocks.
_MOST_REMEMBERED = 2**10

# Blocks that cover the integers as far as 2 ** 200, each about as long as it is far from 0.
_EDGES: Floats = np.concatenate([np.arange(0, 64, 4), 2.0 ** np.r_[6:50, 50:201:3]])
_LOWS: Floats = np.concatenate([-_EDGES[:0:-1], _EDGES[:-1]])
ALL_BLOCKS: tuple[Floats, Floats] = _LOWS, np.append(_LOWS[1:], _EDGES[-1])


class Envelope:
    """Block `i` has the integers from `starts[i]` up to, but without, `stops[i]`.

    A prior is drawn once, so its variable is followed block by block. An action's draw may fall
    into a block at any of its turns, so only its chance of doing so tells the blocks apart.
    Arrays have a line for each block. Their columns are for a second fluent that is spread evenly.

    A probe bounds nothing. It looks for errors, by letting the draw fall into the block at every
    turn, whatever is seen. `fault_times` has two lines: when each block first may meet an error,
    and when it first must. In a search for errors, `others` has blocks for further draws.
    """

    def __init__(
        self,
        target: Draw,
        starts: Floats,
        stops: Floats,
        is_probe: bool = False,
        others: Mapping[Draw, tuple[Floats, Floats]] | None = None,
    ) -> None:
        self._others = {draw: (a[:, None], b[:, None]) for draw, (a, b) in (others or {}).items()}
        self._is_probe, self._time = is_probe, 0
        self._target, self._blocks = target, (starts[:, None], stops[:, None])
        self._box: dict[str, Interval] = {}
        self._whole = frozenset[str]()
        self._chance: Any = np.full((len(starts), 1), -math.inf)
        self._least: Any = 0.0
        self._most: Any = 0.0
        self.fault_times: Floats = np.full((2, len(starts)), math.inf)
        self._has_columns = self._is_gone = False

    @property
    def bounds(self) -> Floats:
        """For each block, an upper bound on the log of its weight."""
        bounds = np.logaddexp.reduce(np.minimum(_times(self._chance, self._most), UNBOUNDED), 1)
        return np.where(self._is_gone, -math.inf, bounds)

    @property
    def ceiling(self) -> float:
        """For an action's draw, a bound on the log of what all the weights multiply a world by."""
        return min(float(np.max(self._most)), UNBOUNDED)

    @property
    def diverges(self) -> bool:
        """Whether an outermost block surely has weight that is not small."""
        least = _times(self._chance, self._least)
        return is_improper(self._target) and bool((least[[0, -1]] > -10).any())

    @property
    def suspects(self) -> int:
        """How many signs of an error there are in the blocks that are left."""
        return int(np.count_nonzero((self.fault_times < math.inf) & ~np.asarray(self._is_gone)))

    def without(self, is_gone: Any) -> Envelope:
        rest = copy.copy(self)
        rest._is_gone = is_gone
        return rest

    def after(self, run: Run) -> Envelope:
        later = copy.copy(self)
        box = later._box = self._box.copy()
        for position, step in enumerate(run):
            check_deadline()
            later._time += 1
            for slot in step.slots:
                number = run.numerals.floats[run.first[position] + slot.place]
                box[slot] = number, number
            whole = [slot for slot in step.slots if box[slot][0] % 1 == 0]
            functions, later._whole = _functions(step, later._whole.union(whole))
            with np.errstate(all="ignore"):
                for operation, function in functions:
                    later._do(operation, function(box), run.index[position] == START)
        return later

    def _do(self, operation: Operation, results: list[Interval], is_prior: bool) -> None:
        if isinstance(operation, Assign):
            self._box.update(zip(operation.values, results, strict=True))
        elif isinstance(operation, Draw):
            self._draw(operation, results, is_prior)
        elif isinstance(operation, Forbid):
            is_alive = _times(self._chance, self._most) > -math.inf
            must, may = (((end > 0) & is_alive).any(1) for end in results[0])
            self.fault_times = np.minimum(
                self.fault_times, np.where([may, must], self._time, math.inf)
            )
        elif self._is_probe:
            if isinstance(operation, Observe):
                self._pin(operation)
        else:
            (least, most), *density = results
            if density:
                # A world where the reading has mass may outweigh all others, whatever its weight.
                most = np.where(most > -math.inf, math.inf, density[0][1])
            elif isinstance(operation, Observe) and operation.density is ZERO:
                most = np.fmin(most, self._peak(operation))
            self._least, self._most = _times(self._least, least), _times(self._most, most)
            if isinstance(operation, Observe):
                self._pin(operation)

    def _peak(self, reading: Observe) -> Any:
        """A bound on the log of its mass, with each law's parameter at its likeliest value."""
        parameters, log_mass = _at_peaks(reading)
        values, box = parameters(self._box), self._box.copy()
        for place in range(0, len(values), 3):
            (low, _), (_, high), (peak, _) = values[place : place + 3]
            best = np.clip(peak, low, high)
            box[Auxiliary("peak", place)] = best, best
        return np.fmin(log_mass(box)[0][1] + _SLACK, 0) if values else 0

    def _pin(self, reading: Observe) -> None:
        """After an exact reading of a variable, that is its value."""
        match reading.branches:
            case [Branch(source=Term(op="var", label=name))] if name in reading.reads:
                (self._box[name],) = IntervalFunction([reading.value])(self._box)

    def _draw(self, draw: Draw, ends: list[Interval], is_prior: bool) -> None:
        low, high = _hull(draw, ends)
        if draw is self._target:
            inside, log_count = _inside(*self._blocks)
            ((_, log_mass),) = _log_mass(draw)(self._box | {_DRAWN: inside})
            chance = log_count + log_mass
            chance = chance if is_improper(draw) else np.minimum(chance, 0)
            self._chance = np.logaddexp(self._chance, chance)
            low, high = inside if is_prior or self._is_probe else (low, high)
        elif draw in self._others:
            (low, high), _ = _inside(*self._others[draw])
            ((_, log_mass),) = _log_mass(draw)(self._box | {_DRAWN: (low, high)})
            self._most = _times(self._most, np.minimum(log_mass, 0))
        elif is_improper(draw) and isinstance(draw, Truncated) and draw.window:
            self._most, self._least = self._most + math.log(sum(map(len, draw.window))), -math.inf
        elif is_improper(draw):
            if self._has_columns:
                raise Unsuited("more than two fluents are spread over all the integers")
            (low, high), log_count = _inside(*(ends[None] for ends in ALL_BLOCKS))
            self._most, self._has_columns = self._most + log_count, True
        self._box[draw.name] = low, high


class _Bounds(IntervalFunction):
    """It remembers its results, since a long history soon meets the same intervals again."""

    def __init__(self, terms: Sequence[Term]) -> None:
        super().__init__(terms)
        self._names = list(names_in(terms))
        self._results: Memo[tuple[Any, ...], list[Interval]] = Memo(64)

    def __call__(self, variables: Mapping[str, Interval]) -> list[Interval]:
        ends = [np.asarray(end) for name in self._names for end in variables[name]]
        if any(end.size > _MOST_REMEMBERED for end in ends):
            return super().__call__(variables)
        key = tuple([(end.shape, end.tobytes()) for end in ends])
        return self._results.get(key) or self._results.keep(key, super().__call__(variables))


def is_improper(draw: Draw) -> bool:
    return any(isinstance(b.source, Law) and b.source.family is ALL_INTEGERS for b in draw.branches)


def _times(a: Any, b: Any) -> Any:
    """On logarithms, where 0 times anything is 0."""
    with np.errstate(invalid="ignore"):
        return np.fmax(a + b, -math.inf)


def _inside(starts: Floats, stops: Floats) -> tuple[Interval, Floats]:
    """The blocks, a little wider so that no rounding can hide a tie, and the log of each count."""
    return (starts - 2**-10, stops - 1 + 2**-10), np.log(stops - starts)


def _ends(draw: Draw) -> list[Term | None]:
    """The least and the greatest value of each branch; None where there is no end."""
    ends: list[Term | None] = []
    for source in (branch.source for branch in draw.branches):
        if not isinstance(source, Law):
            ends += source, source
        elif isinstance(draw, Truncated) and draw.window:
            ends += const(draw.window[0].start), const(draw.window[-1].stop - 1)
        else:
            ends += source.support
    return ends


def _hull(draw: Draw, known: list[Interval]) -> Interval:
    results = iter(known)
    ends = [next(results) if end else (-math.inf, math.inf) for end in _ends(draw)]
    lows, highs = [low for low, _ in ends[::2]], [high for _, high in ends[1::2]]
    return reduce(np.minimum, lows), reduce(np.maximum, highs)


@kept_on_first
def _at_peaks(reading: Observe) -> tuple[IntervalFunction, IntervalFunction]:
    """Intervals make far too much of k log m - m. But each of these laws has just one peak.

    The first function gives the ends and the peak of each parameter that varies, and the second the
    log-mass, with a variable for each of those.
    """
    terms: list[Term] = []
    branches = list(reading.branches)
    for branch in reading.branches:
        law = branch.source
        if not isinstance(law, Law) or law.family.name not in _PEAKS or law.is_cut:
            continue
        if without_slots(names_in(law.parameters[1:])):
            continue
        # The law covers the point to which it collapses, so that need not be counted twice.
        collapsed, when = law.family.collapsed(*law.parameters), branch.when
        anyway = replace(when, {collapsed: FALSE})
        point = Branch(anyway & collapsed, branch.chance, law.family.mean(*law.parameters))
        if point in branches and law.family.name == "poisson":
            branches.remove(point)
            when = anyway
        peaked = Law(law.family, (var(Auxiliary("peak", len(terms))), *law.parameters[1:]))
        branches[branches.index(branch)] = Branch(when, branch.chance, peaked)
        terms += _PEAKS[law.family.name](reading.value, *law.parameters)
    return _Bounds(terms), _Bounds([Observe(reading.value, tuple(branches)).log_mass])


_PEAKS: dict[str, Callable[..., list[Term]]] = {
    "poisson": lambda seen, mean: [apply("max", mean, const(1e-300))] * 2 + [seen],
    "binomial": lambda seen, count, chance: [
        apply("ceiling", count),
        apply("floor", count),
        apply("//", seen, chance),
    ],
}


@kept_on_first
def _log_mass(draw: Draw) -> IntervalFunction:
    """Of its laws. A window leaves its point masses alone."""
    laws = [branch for branch in draw.branches if isinstance(branch.source, Law)]
    return _Bounds([Observe(var(_DRAWN), tuple(laws)).log_mass])


@kept_on_first
def _functions(
    step: Step, whole: frozenset[str]
) -> tuple[list[tuple[Operation, IntervalFunction]], frozenset[str]]:
    """Given which of its variables and slots are integers; and with those that are so after it."""
    facts = _Facts(set(whole))
    functions: list[tuple[Operation, IntervalFunction]] = []
    for operation in step.operations:
        if not isinstance(operation, Drop):
            terms = [rewrite(term, facts.sharpened) for term in _terms(operation)]
            functions.append((operation, _Bounds(terms)))
        facts.take_in(operation)
    return functions, frozenset(facts.whole.difference(step.slots))


class _Facts:
    """What intervals cannot hold: which variables are integers, and the `limits` of draws."""

    def __init__(self, whole: set[str]) -> None:
        self.whole = whole
        self._limits: dict[Term, Term] = {}

    def take_in(self, operation: Operation) -> None:
        verdicts = {}
        if isinstance(operation, Assign):
            verdicts = {name: self._is_whole(term) for name, term in operation.values.items()}
            self._limits = {d: n for d, n in self._limits.items() if n.names.isdisjoint(verdicts)}
        elif isinstance(operation, Draw):
            # A law collapses to its mean only where that is one of its values.
            means = {law.family.mean(*law.parameters): law for law in operation.laws}
            points = [b for b in operation.branches if not isinstance(b.source, Law)]
            others: list[Any] = [b.source for b in points if not _is_collapsed(b, means)]
            verdicts[operation.name] = all(map(self._is_whole, others))
            highs = set(_ends(operation)[1::2])
            if len(highs) == 1 and (high := highs.pop()):
                self._limits[var(operation.name)] = high
        self.whole.difference_update(verdicts)
        self.whole.update(name for name, is_whole in verdicts.items() if is_whole)

    def sharpened(self, term: Term) -> Term:
        """So that `n - D` is not negative where D is `binomial(n, P)`, for one."""
        if term.op == "integer" and self._is_whole(term.args[0]):
            return TRUE
        parts = summands(term)
        for drawn, high in self._limits.items():
            if high in parts and -drawn in parts:
                parts.remove(high)
                parts.remove(-drawn)
                return apply("+", apply("max", ZERO, high - drawn), *parts)
        return term

    def _is_whole(self, term: Term) -> bool:
        return is_evident(term, "integer", lambda name: "integer" if name in self.whole else None)


def _is_collapsed(point: Branch, laws: Mapping[Any, Law]) -> bool:
    """Whether it is taken only where the law with that mean has collapsed."""
    law = laws.get(point.source)
    return bool(
        law and replace(point.when, {law.family.collapsed(*law.parameters): FALSE}) is FALSE
    )


def _terms(operation: Operation) -> list[Term]:
    """Its values, the ends of its draw, or its log-weight: of a mass and then of a density."""
    never = apply("log", ZERO)
    match operation:
        case Draw():
            return list(filter(None, _ends(operation)))
        case Observe():
            kinds = sorted({branch.is_continuous for branch in operation.branches}) or [False]
            return [operation.log_density if kind else operation.log_mass for kind in kinds]
        case Require():
            return [apply("if", operation.formula, ZERO, never)]
        case Weigh():
            return [operation.log_weight]
    return list(operation.terms)
