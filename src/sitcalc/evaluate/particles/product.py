"""Independent parts that are each exact, and that only a question joins: plain Monte Carlo.

    p(x, y | history) = p(x | history) p(y | history)

Each part draws from its own posterior, so the samples have equal weights however long the history
is. The error is four standard errors. For a mean it adds what worlds that are too rare to be drawn
could change, by intervals on a box that the parts show to hold all but a trace of their weight.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from sitcalc.deadline import check_deadline
from sitcalc.evaluate import columns
from sitcalc.evaluate.block import (
    SAMPLING_AIM,
    Block,
    Estimate,
    NeedsHistory,
    Settings,
    Unsuited,
    Violation,
)
from sitcalc.evaluate.intervals import ANY, Interval, IntervalFunction
from sitcalc.evaluate.particles import budget
from sitcalc.evaluate.particles.estimates import Measure, averaged, out_of_reach
from sitcalc.evaluate.particles.population import Population
from sitcalc.evaluate.particles.questions import Questions, TooRare
from sitcalc.evaluate.parts import Part, Parts
from sitcalc.evaluate.probability import probability
from sitcalc.evaluate.sweep import Sweep
from sitcalc.memo import Memo
from sitcalc.steps.families import less
from sitcalc.steps.step import Run
from sitcalc.terms import TRUE, Term, const, names_in, var
from sitcalc.terms.arrays import Floats, to_array
from sitcalc.terms.values import Value

# Tunings: the samples of a batch and of a tracker's, and the most batches without a tolerance.
_BATCH, _LIVE_BATCH, _MOST_BATCHES = 2**18, 2**14, 4
# Tuning: what one drawn value costs, in the units of `budget`.
_COST = 100
# Tolerances: the box is this many times the range of the samples beyond them, and the weight that
# may lie outside it.
_MARGIN, _OUTSIDE = 2, 1e-13
# Tuning: `Particles` look further into the tails, so they get a term that reaches this many
# deviations in the box, and a condition that leaves this error.
_FAR, _POOR = 1000, 0.1

_RARE = "the condition is rare"


class Product(Block):
    is_approximate = True

    def __init__(self, sweep: Sweep, names: frozenset[str]) -> None:
        if any(sweep.is_approximate(part) for part in set(map(sweep.part_of, names))):
            raise Unsuited("")
        self._sweep, self._names, self._settings = sweep, names, sweep.settings
        samples, is_live = sweep.settings.samples, sweep.settings.is_live
        room = budget.MOST_VALUES // (_MOST_BATCHES * len(names))
        self._size = samples or min(_LIVE_BATCH if is_live else _BATCH, room)
        self._count = 1 if samples or is_live else _MOST_BATCHES
        self._batches: Memo[tuple[frozenset[str], int], Questions] = Memo(_MOST_BATCHES)

    @classmethod
    def of(cls, run: Run, settings: Settings) -> Product:
        parts = Parts(run)
        # With nothing to weigh them, `Particles` have equal weights too, and draw faster.
        if len(set(parts.of_name.values())) < 2 or not any(s.weighs for _, s in parts.strands):
            raise Unsuited("")
        return cls(Sweep(run, settings), frozenset(parts.of_name))

    def after(self, run: Run) -> Product:
        return Product(self._sweep.after(run, _coupled), self._names)

    def log_weight(self) -> Estimate:
        raise Unsuited("")

    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        names, most, tolerance = formula.names | given.names, self._count, self._settings.tolerance
        if tolerance and not self._settings.samples:
            most = budget.MOST_WORK // (_COST * len(names) * self._size)
        measures: list[Measure] = []
        while True:
            try:
                measures.append(self._batch(names, len(measures)).probability(formula, given))
            except TooRare:
                raise Unsuited(_RARE) from None
            found = averaged(measures)
            least = found.error(max(most // len(measures), 1))
            if least > _POOR and given is not TRUE:
                raise Unsuited(_RARE)
            if tolerance and least > tolerance:
                raise out_of_reach(tolerance, least)
            if found.error() <= (tolerance or SAMPLING_AIM) or len(measures) >= most:
                return Estimate(found.value, found.error(), "sampling")

    def expectation(self, term: Term) -> float:
        return self._mean(term).value

    def error_of_mean(self, term: Term, mean: float, deviation: float) -> Estimate:
        return self._mean(term)

    def atoms(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        return self._batch(names_in(terms)).atoms(terms)

    def density(self, term: Term, points: Floats) -> Floats:
        return self._batch(term.names).density(term, points)

    def sample(
        self, terms: Sequence[Term], count: int, random: np.random.Generator
    ) -> list[NDArray[Any]]:
        return self._drawn(names_in(terms), max(count, 1), random).values(terms, count)

    def _mean(self, term: Term) -> Estimate:
        batches = [self._batch(term.names, number) for number in range(self._count)]
        found = averaged([batch.mean(term) for batch in batches])
        variables = batches[0].population.variables
        box = {name: self._range(var(name), column) for name, column in variables.items()}
        ((low, high),) = IntervalFunction([term])(box)
        reach = max(high - found.value, found.value - low)
        if not reach <= _FAR * math.sqrt(found.variance * found.independent):
            raise Unsuited("a mean may rest on rare worlds")
        return Estimate(found.value, found.error_of_mean(reach), "sampling")

    def _range(self, variable: Term, column: columns.Column) -> Interval:
        numbers = columns.loose_floats(column)
        if math.isfinite(margin := _MARGIN * np.ptp(numbers)):
            low, high = numbers.min() - margin, numbers.max() + margin
            is_outside = less(variable, const(float(low))) | less(const(float(high)), variable)
            with suppress(Violation):
                if probability(self._sweep, is_outside).value < _OUTSIDE:
                    return low, high
        return ANY

    def _batch(self, names: frozenset[str], number: int = 0) -> Questions:
        if batch := self._batches.get((names, number)):
            return batch
        random = np.random.default_rng([self._settings.seed, number])
        return self._batches.keep((names, number), self._drawn(names, self._size, random))

    def _drawn(self, names: frozenset[str], count: int, random: np.random.Generator) -> Questions:
        if count * len(names) > budget.MOST_VALUES:
            raise Unsuited("")
        groups: dict[Part, list[str]] = {}
        for name in sorted(names):
            groups.setdefault(self._sweep.part_of(name), []).append(name)
        variables: dict[str, columns.Column] = {}
        for own in groups.values():
            check_deadline()
            found = self._sweep.ask(own, lambda block: _columns(block, own, count, random))  # noqa: B023
            variables.update(zip(own, found, strict=True))
        return Questions(Population.of(count).holding(variables))


def _coupled() -> NoReturn:
    raise NeedsHistory("")


def _columns(
    block: Block, names: Sequence[str], count: int, random: np.random.Generator
) -> list[columns.Column]:
    if block.is_approximate:
        raise Unsuited("")
    terms = list(map(var, names))
    arrays = block.sample(terms, count, random)
    atoms = ([value for (value,) in block.atoms([term])] for term in terms)
    return list(map(_with_atoms, arrays, atoms))


def _with_atoms(array: NDArray[Any], atoms: Sequence[Value]) -> columns.Column:
    """Draws are floats, in which 0.1 + 0.2 is not 0.3. An atom gets back its exact value."""
    if not atoms or array.dtype == bool:
        return array
    places = {atom if isinstance(atom, str) else to_array(atom): k for k, atom in enumerate(atoms)}
    if len(places) < len(atoms):
        raise Unsuited("")
    codes = np.fromiter(map(places.get, array.tolist(), repeat(len(atoms))), np.intp, len(array))
    if codes.max() < len(atoms):
        return columns.looked_up(atoms, codes)
    exact = columns.looked_up(atoms, codes.clip(max=len(atoms) - 1))
    varies = codes == len(atoms)
    return columns.select(varies, [exact, np.where(varies, array, 0.0).astype(float)])
