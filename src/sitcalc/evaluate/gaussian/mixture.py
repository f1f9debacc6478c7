"""The Gaussian sum filter: each component goes through each case of a step.

    p'(x') = sum over components and cases of  weight * evidence * N(x'; mean', covariance')

(Alspach and Sorenson, 1972.) Only equal Gaussians are merged, so there is no error but rounding and
the weight that components count as lost.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import AIM, Unsuited
from sitcalc.evaluate.gaussian.compiler import MOST_TESTS, NEAR_TESTS, transitions
from sitcalc.evaluate.gaussian.component import Component
from sitcalc.evaluate.gaussian.guards import Guard
from sitcalc.evaluate.gaussian.normal import Element
from sitcalc.evaluate.gaussian.precise import Precise
from sitcalc.evaluate.gaussian.scan.batches import SHORTEST, Batches
from sitcalc.evaluate.gaussian.transitions import Transition
from sitcalc.evaluate.mixture import AtFault, Batcher, BayesFilter, Stepper
from sitcalc.evaluate.weights import total
from sitcalc.steps.operations import Forbid, Operation
from sitcalc.steps.step import Run
from sitcalc.terms import Term, value_of

# Limits: the components, and those of them that are cut by tests.
MOST_COMPONENTS, _MOST_CUT = 1024, 32

# Tuning: from this many components on, their growth is taken to go on.
_MANY = 16
# Tuning, in nats: so small a share is given up as lost, since it can gain much and still not count.
_NEGLIGIBLE = -60.0
# Tuning: for so many steps after a test has split a component, they all go one step at a time.
_PATIENCE = 16

GAINED = "later readings may favour the worlds beyond a guard, a clamp or a sensor's switch"
_TOO_MANY = f"discrete outcomes make too many modes, more than {MOST_COMPONENTS:,}"


class Move(NamedTuple):
    """A component `after` one case of a step, whose `transition` had the numbers of `element`."""

    after: Component
    transition: Transition
    element: Element


@dataclass(eq=False)
class GaussianMixture(BayesFilter[Component]):
    """It `is_partial` once a test has cut a component, since its tests may then leave no world."""

    LONG_BATCH = SHORTEST

    def _stepper(self, run: Run) -> Stepper:
        self._split_at = 0
        return partial(self._step, run)

    def _batcher(self, run: Run) -> Batcher:
        return partial(self._batch, Batches(run))

    def _step(self, run: Run, position: int) -> Operation | None:
        before, after, last = self.components, [], None
        for component in before:
            check_deadline()
            try:
                outcomes = list(moves(component, run, position))
            except AtFault:
                if component.order > self.leading[0].order:
                    raise Unsuited("an axiom is at fault in worlds that are outweighed") from None
                raise
            for outcome in outcomes:
                if not isinstance(outcome, Move):
                    last = outcome
                    continue
                after.append(outcome.after)
                if outcome.after.layout.tests != component.layout.tests:
                    self._split_at, self.is_partial = position, True
        self.components = after
        if after:
            self._tidy()
            _refuse_explosion(before, self.components, run, position)
        return last

    def _batch(self, batches: Batches, start: int, end: int | None = None) -> int:
        """All components go as far as the first of them may split."""
        if _is_cut(self.components) and start < self._split_at + _PATIENCE:
            return 0
        end, ends = end or len(batches.run), list[tuple[int, Component]]()
        for component in self.components:
            if (batch := batches.longest(component, start, end)) is None:
                return 0
            ends.append((end := batch.segment.end, batch.after()))
        if ends[0][0] != end:
            return self._batch(batches, start, end)
        self.components = [component for _, component in ends]
        return end - start

    def _tidy(self) -> None:
        self.components = pruned(_merged(self.components), _NEGLIGIBLE)
        check_lost(self.leading, AIM)


def pruned(
    components: list[Component], negligible: float, is_final: bool = False
) -> list[Component]:
    """Without the tests that readings have decided, nor the components that fail theirs.

    The heaviest counts these as lost. Unless it `is_final`, they must have its exact values.
    """
    if not _is_cut(components):
        return components
    tested = [component.tested(negligible) for component in components]
    host, most = max(tested, key=lambda pair: (-pair[0].order, pair[1]))
    kept, lost = [], []
    for component, log in tested:
        is_alike = is_final or host.values.items() <= component.values.items()
        if log < most + negligible and is_alike and component.order == host.order:
            lost += [log, component.weight.lost]
        elif component is not host:
            kept.append(component)
    kept.append(host.losing(*lost))
    counts = [len(component.layout.tests) for component in kept]
    if max(counts) > MOST_TESTS or np.count_nonzero(counts) > _MOST_CUT:
        raise Unsuited(NEAR_TESTS)
    return kept


def check_lost(components: list[Component], aim: float) -> None:
    if all(component.is_whole for component in components):
        return
    log, _, lost, _ = total([component.weight for component in components])
    if not lost - log < math.log(aim / 10):
        raise Unsuited(GAINED)


def _is_cut(components: list[Component]) -> bool:
    return any(component.layout.tests for component in components)


def _refuse_explosion(old: list[Component], new: list[Component], run: Run, position: int) -> None:
    """A step that multiplies the components will pass the limit, if it comes often enough."""
    before, after = len(old), len(new)
    if before >= _MANY and after > 1.7 * before and not _is_cut(old):
        repeats = np.count_nonzero(run.order[position + 1 :] == run.order[position])
        if repeats * math.log(after / before) > math.log(MOST_COMPONENTS / after):
            raise Unsuited(_TOO_MANY)


def moves(component: Component, run: Run, position: int) -> Iterator[Move | Operation]:
    """Those of one step, and for a case with no weight the operation that took it."""
    values, lost = component.values, list[float]()

    def answer(test: Term | Guard) -> Any:
        if isinstance(test, Term):
            return value_of(test, {**values, **run.slots_at(position)})
        sign, log_share = component.side(test, run, position, values)
        lost.append(component.weight.log + log_share)
        return sign

    found = transitions(run.steps[run.order[position]], component.layout, answer)
    if lost:
        component = component.losing(*lost)
    if found.need_all_worlds and not component.is_whole:
        raise Unsuited("the worlds beyond a guard or at a clamp may be all that count")
    if isinstance(found.last, Forbid):
        if component.layout.tests:
            raise Unsuited("an axiom is at fault in worlds that may have no weight")
        at = {name: answer(term) for name, term in found.at.items()}
        raise AtFault(found.last, None, {**values, **at})
    if found.last:
        yield found.last
    for transition in found.each:
        before, after = component.layout, transition.layout
        # The blocks for one real value take any number of tests.
        is_cut_first = after.tests and not before.tests
        if is_cut_first and max(len(before.real_variables), len(after.real_variables)) < 2:
            raise Unsuited("a condition cuts the Gaussian where it has weight")
        yield _moved(component, transition, run, position)


def _moved(
    component: Component, transition: Transition, run: Run, position: int
) -> Move | Operation:
    _, values, normal, support, weight, _ = component
    matrix, offset, common = transition.map.at(run, position, values)
    if isinstance(normal, Precise):
        matrix, offset = transition.map.wide({**values, **run.slots_at(position)})
    exact = 0
    if not (transition.is_still or (support is None and transition.keeps_rank)):
        image = transition.support_after(support, {**values, **run.slots_at(position)})
        if image is None:
            return transition.exact[-1][1]
        # A reading of what is known already is a mass of 1, and leaves the Gaussian alone.
        kept = np.array([True] * (len(offset) - len(image.news)) + image.news[::-1], bool)
        support, exact, matrix, offset = image.support, sum(image.news), matrix[kept], offset[kept]
    element = Element(matrix, offset, len(transition.outputs), exact)
    normal, evidence = normal.through(element)
    if bound := transition.bound_map:
        gain = math.log(max(bound.at(run, position, values)[1].item(), 1.0))
        weight = weight._replace(lost=weight.lost + gain)
    values = transition.values_after(values, run, position)
    moved = Component(transition.layout, values, normal, support, weight)
    moved = moved.weighed(common, evidence._replace(order=transition.order + exact))
    return Move(moved.settled(), transition, element)


def _merged(components: list[Component]) -> list[Component]:
    if len(components) == 1:
        return components
    alike: dict[Any, list[Component]] = {}
    for component in components:
        layout, values, normal, support = component[:4]
        numbers = (*normal.mean.tolist(), *normal.factor.ravel().tolist())
        key = layout, frozenset(values.items()), support, numbers
        alike.setdefault(key, []).append(component)
    if len(alike) > MOST_COMPONENTS:
        raise Unsuited(_TOO_MANY)
    return [own[0]._replace(weight=total([c.weight for c in own])) for own in alike.values()]
