"""The forward pass: a sum of Gaussians, each with the exact values of its mode.

    p'(x', mode') = sum over components and cases of  weight * evidence * N(x'; mean', covariance')

This is the Gaussian sum filter (Alspach and Sorenson, 1972). It is exact, but for rounding, while
every case is linear and no component has been merged or dropped.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import numpy as np

from sitcalc import progress
from sitcalc.evaluate.block import Component, Stopped, Unsuited, faulty, forbidden, no_world
from sitcalc.evaluate.cases import Cases
from sitcalc.evaluate.gaussian.factors import threads_for
from sitcalc.evaluate.gaussian.normal import OUT_OF_RANGE
from sitcalc.evaluate.kalman.lattice import Edge, Lattice, Layer, Link, Stretch
from sitcalc.evaluate.kalman.linearization import NOT_EXACT, Known, Place
from sitcalc.evaluate.kalman.model import Model, Stepped
from sitcalc.evaluate.kalman.noises import tails
from sitcalc.evaluate.kalman.peaks import places
from sitcalc.evaluate.kalman.recurrence import scanned
from sitcalc.evaluate.kalman.reduction import Budget, Reduced, clusters
from sitcalc.evaluate.kalman.states import Mode, State, cast, merged, unpacked
from sitcalc.evaluate.kalman.steady import Steady, steady, width
from sitcalc.evaluate.straight_line import NO_VALUE
from sitcalc.steps.operations import Forbid, Operation
from sitcalc.steps.step import Run
from sitcalc.terms import value_of
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.values import Fault

# Tunings: the most components while a few readings have yet to settle a curved belief, and how
# many steps may pass before components that have drawn together are merged.
_MOST_UNSETTLED, _TIDYING = 96, 8
_USUAL = Budget()
# Tuning, in nats: a surprising reading is looked into if its case is within this of the best.
_CONTENDER = 25.0
# Tuning, in nats below the heaviest component.
_HEAVY = 5.0
# Tunings: the steps that are tried at once, at least and at first; and the most numbers in their
# states, which should stay in the cache.
_LEAST_REACH, _FIRST_REACH, _MOST_NUMBERS = 16, 4096, 2**17

# All that a caller may meet who only tries whether a Gaussian will do.
FAILURES = (Unsuited, Stopped, Fault, RecursionError, *NO_VALUE)


class Mixture(NamedTuple):
    """It `is_exact` as the module says, and `is_whole` if no mode can have been lost.

    `cancelled` is the worst factor of a variance that an update has cancelled, if that was large.
    Until it `has_forked` into cases, its components are only the peaks of sharp readings. While it
    `is_plain`, no real value has decided a fault, or whether a world has weight. It
    `is_linear` if every case was, and `resampled` adds up the shares of weight that have been.
    Its components have been as many for `age` steps, and were last `tidied` at that age.
    """

    modes: Sequence[Mode] = (Mode((), (), 0),)
    states: Sequence[State] = ((0.0,),)
    is_exact: bool = True
    is_whole: bool = True
    cancelled: float = 0.0
    age: int = 0
    tidied: int = 0
    has_forked: bool = False
    is_plain: bool = True
    is_linear: bool = True
    resampled: float = 0.0

    @property
    def respite(self) -> float:
        """The steps until it is tidied. Components that have long stayed apart can wait longer."""
        if len(self.states) == 1:
            return math.inf
        return self.tidied + max(_TIDYING, self.tidied // 2) - self.age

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


def advanced(
    mixture: Mixture,
    run: Run,
    lattice: Lattice | None = None,
    *,
    budget: Budget = _USUAL,
    demand: Callable[[Mixture], str] | None = None,
    wide: int = 0,
) -> Mixture:
    """The mixture after `run`. `lattice` records the way there.

    It is refused as soon as `demand` has an objection to it. The first `wide` steps, which must
    be linear, are taken at 256 bits.
    """
    position, reach = 0, _FIRST_REACH
    with np.errstate(all="ignore"), threads_for(len(run)):
        while position < len(run):
            progress.advance(position, len(run))
            link: Link | None = None
            if wide and position <= wide:
                states = [cast(state, position < wide) for state in mixture.states]
                mixture = mixture._replace(states=states)
            if not budget.tails and position >= wide:
                link = _stretch(mixture, run, position, reach)
            if link:
                mixture = _after(mixture, link.models)._replace(
                    states=link.after, age=mixture.age + link.length
                )
            else:
                mixture, link = _step(mixture, run, position, budget, position < wide)
            if lattice:
                lattice.add(link)
            position += link.length
            # What was prepared beyond an alarm is wasted, so the reach follows what was achieved.
            reach = max(8 * link.length, reach // 2, _LEAST_REACH)
            if demand and (objection := demand(mixture)):
                raise Unsuited(objection)
    return mixture


def exactly(mixture: Mixture) -> str:
    return "" if mixture.is_exact else NOT_EXACT


def _stretch(mixture: Mixture, run: Run, start: int, reach: int) -> Stretch | None:
    """Take components of one mode as far as their steps are `steady`, and raise no alarm."""
    mode, reach = mixture.modes[0], int(min(reach, mixture.respite))
    if reach < 1 or len(set(mixture.modes)) > 1:
        return None
    kinds = run.order[start : start + min(reach, _MOST_NUMBERS // sum(map(len, mixture.states)))]
    steps: dict[int, Steady] = {}
    listed, first = kinds.tolist(), 0
    for kind in dict.fromkeys(listed):
        first = listed.index(kind, first)
        found = steady(run.steps[kind], mode, run.slots_at(start + first))
        # The first step that is not linear goes alone, as a demand may end the pass there.
        if found is None or (mixture.is_linear and not found.model.is_linear):
            kinds = kinds[:first]
            break
        steps[kind] = found
    if not steps:
        return None
    knowns, tracks = _knowns(steps, kinds, run, start), []
    programs = {kind: own.program for kind, own in steps.items()}
    for state in mixture.states:
        tracks.append(scanned(programs, kinds, state, [knowns[: len(kinds)]]))
        if not len(kinds := kinds[: len(tracks[-1]) - 1]):
            return None
    if len(kinds) < len(knowns):
        knowns, tracks = knowns[: len(kinds)].copy(), [t[: len(kinds) + 1].copy() for t in tracks]
        steps = {kind: steps[kind] for kind in dict.fromkeys(kinds.tolist())}
    if not all(np.isfinite(track[-1]).all() for track in tracks):
        raise Unsuited(OUT_OF_RANGE)
    return Stretch(mode, {kind: own.model for kind, own in steps.items()}, kinds, knowns, tracks)


def _knowns(steps: dict[int, Steady], kinds: Integers, run: Run, start: int) -> Floats:
    """A row for each step from `start` on. Beyond what its model knows, it may have anything."""
    knowns = np.empty((len(kinds), max(own.model.known_count for own in steps.values())))
    if len(numbers := run.numerals.floats):
        slots = run.first[start : start + len(kinds), None] + np.arange(knowns.shape[1])
        numbers.take(slots, mode="clip", out=knowns)
    for kind, (model, _, constants) in steps.items():
        if constants:
            knowns[kinds == kind, model.width : model.known_count] = constants
    return knowns


def _after(mixture: Mixture, models: set[Model]) -> Mixture:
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
    mixture: Mixture, run: Run, position: int, budget: Budget, is_wide: bool
) -> tuple[Mixture, Layer]:
    ways, lasts = {}, []
    for mode in dict.fromkeys(mixture.modes):
        ways[mode], last = _ways(mode, run, position, budget.tails, is_wide)
        lasts.append(last)
    children = [
        _Child(after, model.forward(state, known), parent, model, known)
        for parent, (mode, state) in enumerate(zip(mixture.modes, mixture.states, strict=True))
        for after, model, known in ways[mode]
    ]
    count = len(children)
    children = [child for child in children if math.isfinite(child.stepped.state[0])]
    if not children:
        if not count and mixture.is_whole and lasts[0]:
            raise no_world(run, position, lasts[0])
        raise Unsuited("no Gaussian that was kept allows what happened")
    mixture = _after(mixture, {model for own in ways.values() for _, model, _ in own})
    is_forked = any(len(own) > 1 for own in ways.values())
    children = _looked_into(children, mixture.states, is_forked, budget.tails)
    groups, boosts, resampled = Reduced([[place] for place in range(len(children))], [])
    is_due = len(children) > len(mixture.states) or mixture.respite <= 0
    if len(children) > 1 and is_due:
        sizes = [len(child.mode.reals) for child in children]
        states = [cast(child.stepped.state, False) for child in children]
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
    kept = ((node, children[m]) for node, members in enumerate(groups) for m in members)
    edges = [Edge(c.parent, node, c.model, c.known, c.place) for node, c in kept]
    cancelled = max(child.stepped.cancelled for child in children)
    layer = Layer(mixture.modes, modes, edges, mixture.states, states, cancelled, is_wide)
    age = mixture.age + 1 if len(states) == len(mixture.states) == count else 0
    after = mixture._replace(
        modes=modes,
        states=states,
        is_exact=mixture.is_exact and len(groups) == count and not resampled,
        is_whole=mixture.is_whole and sum(map(len, groups)) >= count,
        cancelled=max(mixture.cancelled, cancelled),
        age=age,
        tidied=age if is_due else min(mixture.tidied, age),
        has_forked=mixture.has_forked or is_forked or any(c.stepped.alternatives for c in children),
        resampled=mixture.resampled + resampled,
    )
    return after, layer


def _ways(
    mode: Mode, run: Run, position: int, has_tails: bool, is_wide: bool
) -> tuple[list[tuple[Mode, Model, Known]], Operation | None]:
    """For each case: the mode after it, its model, and what that must know.

    If there is none, the operation that took the weight comes with them.
    """
    step, first = run.steps[run.order[position]], run.first[position]
    numbers = run.numerals.floats[first : first + width(step)].tolist()
    world, ways = dict(mode.values) | run.slots_at(position), []
    try:
        cases, last, at = Cases.of(step, mode.reals).at(world)
        if isinstance(last, Forbid):
            offending = {name: value_of(term, world) for name, term in at.items()}
            raise forbidden(run, position, last, dict(mode.values) | offending)
        for case in cases:
            for tail in (None, *(tails(case) if has_tails else ())):
                model = Model.of(case, mode.reals, width(step), tail)
                known = world if is_wide else model.known(numbers, world)
                ways.append((model.mode_after(mode, world), model, known))
    except Fault as fault:
        raise faulty(run, position, step.operations[0], fault) from None
    return ways, last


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
        for alternative in stepped.alternatives if stepped.state[0] > floor else ():
            if math.isfinite((again := model.forward(state, known, alternative)).state[0]):
                found.append(child._replace(stepped=again, place=alternative))
        if stepped.alarm <= 1 or (is_crowded and stepped.state[0] < floor and state[0] < heavy):
            found.append(child)
            continue
        for place in places(model, state, known):
            again = model.forward(state, known, place) if place else stepped
            if math.isfinite(again.state[0]):
                found.append(child._replace(stepped=again, place=place))
    return found or children
