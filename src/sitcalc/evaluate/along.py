"""Questions about every point of a history, in one pass forward and at most one back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np

from sitcalc import progress
from sitcalc.engine.rules import Axiom
from sitcalc.evaluate.block import (
    Block,
    Estimate,
    Method,
    Moments,
    Settings,
    Stopped,
    Unsuited,
    worst,
)
from sitcalc.evaluate.parts import Parts, connected
from sitcalc.evaluate.probability import clipped, probability
from sitcalc.evaluate.sweep import Sweep, block_named, ladder, reason, unevaluable
from sitcalc.evaluate.ties import settled, ties
from sitcalc.steps.lowering import checked
from sitcalc.steps.step import START, Run, Step
from sitcalc.terms import FALSE, ONE, TRUE, ZERO, Term, names_in, number_of, value_of
from sitcalc.terms.arrays import Integers
from sitcalc.terms.values import Value, to_float

Result = TypeVar("Result")


class Along:
    """Before the `length` actions of `run`, and after each. `why` is that of the latest answer."""

    def __init__(self, run: Run, terms: Sequence[Term], length: int, settings: Settings) -> None:
        self._asked, self._length, self._settings, self.why = terms, length, settings, ""
        lowered = [checked(Axiom(term, "query")) for term in terms]
        self._terms = [term for _, term in lowered]
        self._plain = run
        # What can go wrong in a term is looked for after every step, as in an axiom.
        if checks := tuple(check for own, _ in lowered for check in own):
            is_whole = np.zeros(len(run.steps), bool)
            is_whole[run.order[np.count_nonzero(run.index == START) - 1 :]] = True
            steps = zip(run.steps, is_whole, strict=True)
            run = replace(run, steps=[Step(s.operations + checks) if w else s for s, w in steps])
        self._parts = Parts(run)

    def probabilities(self, smooth: bool) -> list[Estimate]:
        parts = self._in_stretches(Along._probabilities, smooth)
        return [estimate for first, estimates in parts for estimate in estimates[first:]]

    def moments(self, smooth: bool) -> Moments:
        parts = list(self._in_stretches(Along._moments, smooth))
        if len(parts) == 1:
            return parts[0][1]
        rows = ([np.asarray(table)[first:] for table in own[:3]] for first, own in parts)
        means, covariances, errors = map(np.concatenate, zip(*rows, strict=True))
        return Moments(means, covariances, errors, worst(own.method for _, own in parts))

    def _in_stretches(
        self, question: Callable[[Along, bool], Result], smooth: bool
    ) -> Iterator[tuple[int, Result]]:
        """Answers, each with the first row that it is for. A filter knows a tie once it is read."""
        run, asked = self._plain, self._terms if smooth else ()
        if not (ends := sorted({int(run.index[tie.seen]) for tie in ties(run, asked)})):
            yield 0, question(self, smooth)
            return
        for before, end in pairwise([-1, *(() if smooth else ends), self._length]):
            part = settled(run.part(np.flatnonzero(run.index < end)), asked)
            along = Along(part, self._asked, end, self._settings)
            yield before + 1, question(along, smooth)
            self.why = max(self.why, along.why, key=len)

    def _probabilities(self, smooth: bool) -> list[Estimate]:
        (formula,) = self._terms
        if not smooth:
            if found := self._traced(formula):
                return found
            sweep = Sweep(self._plain, self._settings)
            if not formula.names or not sweep.is_approximate(formula.names):
                self.why = sweep.why(formula.names)
                return self._step_by_step(*self._asked)
        means, _, errors, method = self._moments(smooth)
        pairs = zip(means[:, 0].tolist(), np.minimum(errors, 1.0).ravel().tolist(), strict=True)
        return [clipped(Estimate(value, error, method)) for value, error in pairs]

    def _moments(self, smooth: bool) -> Moments:
        rows, count = self._length + 1, len(self._terms)
        means, errors = np.zeros((2, rows, count))
        covariances, methods = np.zeros((rows, count, count)), list[Method](["sum"])
        for places, terms, run in self._groups():
            if run is None:
                numbers = ({TRUE: ONE, FALSE: ZERO}.get(term, term) for term in terms)
                means[:, places] = [to_float(number_of(number, {})) for number in numbers]
                continue
            stops = self._stops(run)
            own, joint, error, method = self._first(
                lambda kind: kind.moments_along(run, terms, stops, smooth, self._settings)  # noqa: B023
            )
            if len(places) == count:
                means, covariances, errors = own, joint, np.broadcast_to(error, own.shape)
            else:
                means[:, places], errors[:, places] = own, error
                covariances[:, np.array(places)[:, None], places] = joint
            methods.append(method)
        return Moments(means, covariances, errors, worst(methods))

    def most_likely(self) -> list[tuple[Value, ...]]:
        columns: dict[int, Sequence[Value]] = {}
        for places, terms, run in self._groups():
            if run is None:
                rows = [tuple(value_of(term, {}) for term in terms)] * (self._length + 1)
            else:
                kind = block_named("Discrete")
                rows = kind.most_likely(run, terms, self._stops(run), self._settings)
            columns.update(zip(places, zip(*rows, strict=True), strict=True))
        return list(zip(*(columns[place] for place in sorted(columns)), strict=True))

    def _groups(self) -> Iterator[tuple[list[int], list[Term], Run | None]]:
        """The terms that are independent of the others, their places, and their run."""
        parts = self._parts
        own = [frozenset(map(parts.of_name.__getitem__, term.names)) for term in self._terms]
        cluster = connected(own)
        groups: dict[frozenset[frozenset[str]], list[int]] = {}
        for place, held in enumerate(own):
            groups.setdefault(cluster[next(iter(held))] if held else held, []).append(place)
        try:
            self._check_others(frozenset[str]().union(*cluster))
            for held, places in groups.items():
                run = parts.run_of(frozenset[str]().union(*held)) if held else None
                yield places, [self._terms[place] for place in places], run
        except Stopped:
            # What stops one part need not be the first thing that stops.
            Sweep(parts.run, self._settings)
            raise

    def _check_others(self, names: frozenset[str]) -> None:
        if others := frozenset(self._parts.of_name.keys() - names):
            Sweep(self._parts.run_of(others), self._settings)

    def _first(self, question: Callable[[type[Block]], Result]) -> Result:
        refusals: list[str] = []
        for name in ladder(self._settings):
            try:
                answer = question(block_named(name))
            except Unsuited as refusal:
                refusals.append(str(refusal))
            else:
                self.why = max(self.why, reason(refusals, self._settings), key=len)
                return answer
        raise unevaluable(refusals)

    def _traced(self, formula: Term) -> list[Estimate] | None:
        """By a block that has a way to keep the digits of tiny probabilities at all steps."""
        parts = self._parts
        if parts.run is not self._plain or np.count_nonzero(parts.run.index == START) > 1:
            return None
        names = frozenset[str]().union(*map(parts.of_name.__getitem__, names_in([formula])))
        run = parts.run_of(names)
        for name in ladder(self._settings)[:2] if names else ():
            # What stops this part need not be the first thing that stops; the slow way finds that.
            with suppress(Unsuited, Stopped):
                estimates = block_named(name).trace(run, formula, self._settings)
                self._check_others(names)
                return [clipped(estimates[stop - 1]) for stop in self._stops(run).tolist()]
        return None

    def _step_by_step(self, formula: Term) -> list[Estimate]:
        run = self._plain
        start, *ends = self._stops(run).tolist()
        sweep = Sweep(run.part(slice(start)), self._settings)
        estimates = [probability(sweep, formula)]
        for end in ends:
            progress.advance(end, len(run))
            sweep = sweep.after(run.part(slice(end - 1, end)), partial(run.part, slice(end)))
            estimates.append(probability(sweep, formula))
        return estimates

    def _stops(self, run: Run) -> Integers:
        """How many positions come before each action, and before the end."""
        return np.searchsorted(run.index, np.arange(self._length + 1))
