"""The Gaussian sum filter: each component goes through each case of a step.

    p'(x') = sum over components and cases of  weight * evidence * N(x'; mean', covariance')

(Alspach and Sorenson, 1972.) Only equal Gaussians are merged, so there is no error but rounding and
the weight that components count as lost.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import AIM, Unsuited, Violation, forbidden, no_world
from sitcalc.evaluate.gaussian.compiler import MOST_TESTS, NEAR_TESTS, transitions
from sitcalc.evaluate.gaussian.component import Component
from sitcalc.evaluate.gaussian.factors import EPSILON
from sitcalc.evaluate.gaussian.guards import Guard
from sitcalc.evaluate.gaussian.normal import Element, Evidence
from sitcalc.evaluate.gaussian.precise import Precise
from sitcalc.evaluate.gaussian.scan.batches import Batcher
from sitcalc.evaluate.gaussian.tails import log_sum
from sitcalc.evaluate.gaussian.transitions import Transition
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


def advanced(start: list[Component], run: Run, batching: bool) -> list[Component]:
    """Each component runs ahead as far as it can, and waits for the others where it may split."""
    batcher, waiting = Batcher(run, batching), {0: start}
    last: tuple[int, Operation] | None = None
    split_at = 0 if _is_cut(start) else None
    while waiting and (position := min(waiting)) < len(run):
        here = pruned(_merged(waiting.pop(position)), _NEGLIGIBLE)
        if position and not waiting:
            check_lost(of_lowest_order(here), AIM)
        is_watched = split_at is not None and position < split_at + _PATIENCE and _is_cut(here)
        for component in here:
            check_deadline()
            if not is_watched and (batch := batcher.batch(component, position)):
                waiting.setdefault(batch.segment.end, []).append(batch.after())
                continue
            try:
                outcomes = list(_outcomes(component, run, position))
            except Violation:
                before = advanced(start, run.part(slice(position)), batching)
                if component.order > of_lowest_order(before)[0].order:
                    raise Unsuited("an axiom is at fault in worlds that are outweighed") from None
                raise
            for outcome in outcomes:
                if not isinstance(outcome, Component):
                    last = position, outcome
                    continue
                waiting.setdefault(position + 1, []).append(outcome)
                if outcome.layout.tests != component.layout.tests:
                    split_at = position
        if len(here) >= _MANY and position + 1 in waiting and not is_watched:
            _refuse_explosion(len(here), len(_merged(waiting[position + 1])), run, position)
    if last and not waiting:
        if split_at is not None:
            raise Unsuited("conditions on real values may leave no world")
        raise no_world(run, *last)
    return pruned(_merged(waiting[len(run)]), _NEGLIGIBLE)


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
            lost += [log, component.log_lost]
        elif component is not host:
            kept.append(component)
    kept.append(host.losing(*lost))
    counts = [len(component.layout.tests) for component in kept]
    if max(counts) > MOST_TESTS or np.count_nonzero(counts) > _MOST_CUT:
        raise Unsuited(NEAR_TESTS)
    return kept


def check_lost(components: list[Component], aim: float) -> None:
    log_lost = log_sum([component.log_lost for component in components])
    if not log_lost - log_sum([c.weight.log for c in components]) < math.log(aim / 10):
        raise Unsuited(GAINED)


def of_lowest_order(components: list[Component]) -> list[Component]:
    if len(components) == 1:
        return components
    lowest = min(component.order for component in components)
    return [component for component in components if component.order == lowest]


def _is_cut(components: list[Component]) -> bool:
    return any(component.layout.tests for component in components)


def _refuse_explosion(before: int, after: int, run: Run, position: int) -> None:
    """A step that multiplies the components will pass the limit, if it comes often enough."""
    if after > 1.7 * before:
        repeats = np.count_nonzero(run.order[position + 1 :] == run.order[position])
        if repeats * math.log(after / before) > math.log(MOST_COMPONENTS / after):
            raise Unsuited(_TOO_MANY)


def _outcomes(component: Component, run: Run, position: int) -> Iterator[Component | Operation]:
    """The components after one step, and for a case with no weight the operation that took it."""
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
    if found.need_all_worlds and component.log_lost > -math.inf:
        raise Unsuited("the worlds beyond a guard or at a clamp may be all that count")
    if isinstance(found.last, Forbid):
        if component.layout.tests:
            raise Unsuited("an axiom is at fault in worlds that may have no weight")
        at = {name: answer(term) for name, term in found.at.items()}
        raise forbidden(run, position, found.last, {**values, **at})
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
) -> Component | Operation:
    _, values, normal, support, weight, order, log_lost, _ = component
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
    normal, evidence = normal.through(Element(matrix, offset, len(transition.outputs), exact))
    if bound := transition.bound_map:
        log_lost += math.log(max(bound.at(run, position, values)[1].item(), 1.0))
    values, order = transition.values_after(values, run, position), order + transition.order + exact
    moved = Component(transition.layout, values, normal, support, weight, order, log_lost)
    return moved.weighed(common, evidence).settled()


def _merged(components: list[Component]) -> list[Component]:
    if len(components) == 1:
        return components
    alike: dict[Any, list[Component]] = {}
    for component in components:
        layout, values, normal, support = component[:4]
        numbers = (*normal.mean.tolist(), *normal.factor.ravel().tolist())
        alike.setdefault((layout, frozenset(values.items()), support, numbers), []).append(
            component
        )
    if len(alike) > MOST_COMPONENTS:
        raise Unsuited(_TOO_MANY)
    return [_sum_of(of_lowest_order(group)) for group in alike.values()]


def _sum_of(components: list[Component]) -> Component:
    first, *others = components
    if not others:
        return first
    log = log_sum([component.weight.log for component in components])
    error = max(component.weight.error for component in components) + EPSILON * (abs(log) + 2)
    return first.losing(*(other.log_lost for other in others))._replace(weight=Evidence(log, error))
