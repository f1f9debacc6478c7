"""The forward pass: a sum of Gaussians, each with the exact values of its mode.

    p'(x', mode') = sum over components and cases of  weight * evidence * N(x'; mean', covariance')

This is the Gaussian sum filter (Alspach and Sorenson, 1972). It is exact, but for rounding, while
every case is linear and no component has been merged or dropped.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sitcalc import progress
from sitcalc.evaluate.block import Component, Stopped, Unsuited, faulty, forbidden, no_world
from sitcalc.evaluate.cases import Cases, Leaf
from sitcalc.evaluate.kalman.lattice import Edge, Lattice, Mode
from sitcalc.evaluate.kalman.model import Known, Model, Place, State, Stepped, tails, unpacked
from sitcalc.evaluate.kalman.peaks import places
from sitcalc.evaluate.kalman.reduction import Budget, Reduced, clusters, merged
from sitcalc.evaluate.straight_line import NO_VALUE
from sitcalc.memo import Memo
from sitcalc.steps.operations import Forbid
from sitcalc.steps.step import Run, Step
from sitcalc.terms import value_of
from sitcalc.terms.values import Fault, Value

# Tunings: the most components while a few readings have yet to settle a curved belief, and how
# many steps may pass before components that have drawn together are merged.
_MOST_UNSETTLED, _TIDYING = 96, 8
_USUAL = Budget()
# Tuning, in nats: a surprising reading is looked into if its case is within this of the best.
_CONTENDER = 25.0
# Tuning, in nats below the heaviest component.
_HEAVY = 5.0
_STRETCH = 4096


# All that a caller may meet who only tries whether a Gaussian will do.
FAILURES = (Unsuited, Stopped, Fault, RecursionError, *NO_VALUE)


class Mixture(NamedTuple):
    """It `is_exact` as the module says, and `is_whole` if no mode can have been lost.

    `cancelled` is the worst factor of a variance that an update has cancelled, if that was large.
    Until it `has_forked` into cases, its components are only the peaks of sharp readings. While it
    `is_plain`, no real value has decided a fault, or whether a world has weight. It
    `is_linear` if every case was, and `resampled` adds up the shares of weight that have been.
    """

    modes: Sequence[Mode] = (Mode((), (), 0),)
    states: Sequence[State] = ((0.0,),)
    is_exact: bool = True
    is_whole: bool = True
    cancelled: float = 0.0
    untidied: int = 0
    has_forked: bool = False
    is_plain: bool = True
    is_linear: bool = True
    resampled: float = 0.0

    def components(self) -> list[Component]:
        """Those with the fewest density factors, which take all the belief."""
        found = []
        for (reals, values, order), state in zip(self.modes, self.states, strict=True):
            if not order:
                log, mean, covariance = unpacked(state, len(reals))
                found.append(Component(reals, dict(values), float(log), mean, covariance))
        return found

    def without(self, places: Container[int]) -> Mixture:
        kept = [place for place in range(len(self.modes)) if place not in places]
        if len(kept) == len(self.modes) or all(self.modes[place].order for place in kept):
            return self
        modes, states = [self.modes[k] for k in kept], [self.states[k] for k in kept]
        return Mixture(modes, states, False, False, *self[4:])


class _Child(NamedTuple):
    mode: Mode
    stepped: Stepped
    parent: int
    model: Model
    known: Known
    place: Place | None = None


def steady(step: Step, mode: Mode) -> Model | None:
    """The step's model, if it has only one, which has code and leaves the mode as it is."""
    shelf = step.compiled.get(steady) or step.compiled.setdefault(steady, Memo(64))
    if mode not in shelf:
        root, model = Cases.of(step, mode.reals), None
        if root.test is None and len(root.leaf.cases) == 1:
            model = Model.of(root.leaf.cases[0], mode.reals, width(step))
            is_steady = model.reals_after == mode.reals and not model.needs_world
            if not (
                is_steady and model.is_compiled and model.dropped.isdisjoint(dict(mode.values))
            ):
                model = None
        return shelf.keep(mode, model)
    return shelf.get(mode)


def width(step: Step) -> int:
    """How many of an action's numbers its step needs, counted from the first."""
    return max((slot.place + 1 for slot in step.slots), default=0)


def advanced(
    mixture: Mixture,
    run: Run,
    lattice: Lattice | None = None,
    *,
    budget: Budget = _USUAL,
    demand: Callable[[Mixture], str] | None = None,
) -> Mixture:
    """The mixture after `run`. `lattice` records the way there.

    It is refused as soon as `demand` has an objection to it.
    """
    # Tuples of floats cost the garbage collector nothing, where lists would double the time.
    numbers, kinds = tuple(run.numerals.floats.tolist()), run.order.tolist()
    ends = run.first + np.array(list(map(width, run.steps)), np.intp)[run.order]
    knowns = list(map(numbers.__getitem__, map(slice, run.first.tolist(), ends.tolist())))
    position = 0
    with np.errstate(all="ignore"):
        while position < len(run):
            progress.advance(position, len(run))
            start = position
            if len(mixture.states) == 1 and not budget.tails:
                mixture, position = _stretch(mixture, run, kinds, knowns, position, lattice)
            if position == start:
                mixture = _step(mixture, run, position, knowns[position], lattice, budget)
                position += 1
            if demand and (objection := demand(mixture)):
                raise Unsuited(objection)
    return mixture


def exactly(mixture: Mixture) -> str:
    return "" if mixture.is_exact else "it is not linear and Gaussian, or has too many modes"


def _stretch(
    mixture: Mixture,
    run: Run,
    kinds: list[int],
    knowns: list[Any],
    start: int,
    lattice: Lattice | None,
) -> tuple[Mixture, int]:
    """Take one component as far as its steps are `steady`, and raise no alarm."""
    (mode,), (state,) = mixture.modes, mixture.states
    models: dict[int, Any] = {}
    codes: dict[int, Callable[..., Any]] = {}
    states: list[State] = []
    try:
        for position in range(start, min(2 * start + 16, start + _STRETCH, len(kinds))):
            code = codes.get(kind := kinds[position])
            if code is None:
                if (model := steady(run.steps[kind], mode)) is None:
                    break
                models[kind], code = model, codes.setdefault(kind, model.code)
            if (state := code(state, knowns[position])) is None:
                break
            states.append(state)
    except (*NO_VALUE, Fault):
        pass
    if not states:
        return mixture, start
    end = start + len(states)
    if not math.isfinite(sum(states[-1])):
        raise Unsuited("a value is out of the range of floats")
    if lattice:
        lattice.add_chain(
            states, list(map(models.__getitem__, kinds[start:end])), knowns[start:end]
        )
    return _after(mixture, list(models.values()))._replace(states=states[-1:]), end


def _after(mixture: Mixture, models: list[Model]) -> Mixture:
    """With the claims that these cases leave standing."""
    is_linear = mixture.is_linear and all(model.is_linear for model in models)
    is_plain = mixture.is_plain and all(m.is_plain and not m.is_partial for m in models)
    return mixture._replace(
        is_exact=mixture.is_exact and is_linear,
        is_whole=mixture.is_whole and is_plain,
        is_plain=is_plain,
        is_linear=is_linear,
    )


def _step(
    mixture: Mixture,
    run: Run,
    position: int,
    numbers: Known,
    lattice: Lattice | None,
    budget: Budget,
) -> Mixture:
    step = run.steps[run.order[position]]
    leaves: list[Leaf] = []
    ways = {
        mode: list(_ways(mode, step, run, position, numbers, leaves, budget.tails))
        for mode in dict.fromkeys(mixture.modes)
    }
    children = [
        _Child(after, model.forward(state, known), parent, model, known)
        for parent, (mode, state) in enumerate(zip(mixture.modes, mixture.states, strict=True))
        for after, model, known in ways[mode]
    ]
    count = len(children)
    children = [child for child in children if math.isfinite(child.stepped.state[0])]
    if not children:
        if not count and mixture.is_whole and leaves[0].last:
            raise no_world(run, position, leaves[0].last)
        raise Unsuited("no Gaussian that was kept allows what happened")
    mixture = _after(mixture, [model for own in ways.values() for _, model, _ in own])
    is_forked = any(len(own) > 1 for own in ways.values())
    children = _looked_into(children, mixture.states, is_forked, budget.tails)
    groups, boosts, resampled = Reduced([[place] for place in range(len(children))], [])
    is_due = len(children) > len(mixture.states) or mixture.untidied >= _TIDYING
    if len(children) > 1 and is_due:
        sizes = [len(child.mode.reals) for child in children]
        states = [child.stepped.state for child in children]
        if not is_forked and not mixture.is_linear and mixture.is_plain:
            budget = budget._replace(most=max(budget.most, _MOST_UNSETTLED))
        if is_forked or mixture.has_forked:
            budget = budget._replace(keeps_covered=mixture.is_linear or budget.tails)
        groups, boosts, resampled = clusters(
            [child.mode for child in children], sizes, states, budget
        )
    least = min(children[members[0]].mode.order for members in groups)
    modes = [children[members[0]].mode for members in groups]
    modes = [mode._replace(order=mode.order - least) for mode in modes] if least else modes
    states = [
        merged([children[member].stepped.state for member in members], len(mode.reals))
        for members, mode in zip(groups, modes, strict=True)
    ]
    for place, boost in enumerate(boosts):
        states[place] = (states[place][0] + boost, *states[place][1:]) if boost else states[place]
    if lattice:
        kept = ((node, children[m]) for node, members in enumerate(groups) for m in members)
        edges = [Edge(c.parent, node, c.model, c.known, c.place) for node, c in kept]
        lattice.add_layer(modes, states, edges)
    return mixture._replace(
        modes=modes,
        states=states,
        is_exact=mixture.is_exact and len(groups) == count and not resampled,
        is_whole=mixture.is_whole and sum(map(len, groups)) >= count,
        cancelled=max(mixture.cancelled, *(child.stepped.cancelled for child in children)),
        untidied=0 if is_due else mixture.untidied + 1,
        has_forked=mixture.has_forked or is_forked or any(c.stepped.rivals for c in children),
        resampled=mixture.resampled + resampled,
    )


def _ways(
    mode: Mode,
    step: Step,
    run: Run,
    position: int,
    numbers: Known,
    leaves: list[Leaf],
    has_tails: bool,
) -> Iterator[tuple[Mode, Model, Known]]:
    """For each case: the mode after it, its model, and what that must know."""
    world = _World(mode.values)
    world.slots = lambda: run.slots_at(position)
    try:
        leaves.append(leaf := Cases.of(step, mode.reals).at(world))
        if isinstance(leaf.last, Forbid):
            at = {name: value_of(term, world) for name, term in leaf.at.items()}
            raise forbidden(run, position, leaf.last, dict(mode.values) | at)
        for model in (
            Model.of(case, mode.reals, width(step), tail)
            for case in leaf.cases
            for tail in (None, *(tails(case) if has_tails else ()))
        ):
            values = mode.values
            if values or model.updates:
                gone = model.dropped.union(model.reals_after)
                kept = {name: value for name, value in values if name not in gone}
                values = tuple(sorted((kept | model.values_after(world)).items()))
            after = Mode(model.reals_after, values, mode.order + model.order)
            yield after, model, model.known(numbers, world)
    except Fault as fault:
        raise faulty(run, position, step.operations[0], fault) from None


class _World(dict[str, Value]):
    """The action's numbers are made exact only if they are looked at."""

    slots: Callable[[], Mapping[str, Value]]

    def __missing__(self, name: str) -> Value:
        self.update(slots := self.slots())
        return slots[name]


def _looked_into(
    children: list[_Child], states: Sequence[State], is_forked: bool, is_thorough: bool
) -> list[_Child]:
    """Linearise anew where a reading raised the alarm. Most cases of a fork are simply wrong.

    But a flat tangent makes a heavy component look wrong too, so a thorough search goes by parents.
    """
    floor = max(child.stepped.state[0] for child in children) - _CONTENDER
    is_crowded = is_forked or len(children) > _USUAL.most
    heavy = max(state[0] for state in states) - _HEAVY if is_thorough else math.inf
    found = []
    for child in children:
        state, (_, stepped, _, model, known, _) = states[child.parent], child
        for rival in stepped.rivals if stepped.state[0] > floor else ():
            if math.isfinite((again := model.forward(state, known, rival)).state[0]):
                found.append(child._replace(stepped=again, place=rival))
        if stepped.alarm <= 1 or (is_crowded and stepped.state[0] < floor and state[0] < heavy):
            found.append(child)
            continue
        for place in places(model, state, known):
            again = model.forward(state, known, place) if place else stepped
            if math.isfinite(again.state[0]):
                found.append(child._replace(stepped=again, place=place))
    return found or children
