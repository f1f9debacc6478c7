"""A segment of a run in which a component does not split, if each guard keeps its first answer."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence, Set
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.gaussian.coefficients import AffineMap, World
from sitcalc.evaluate.gaussian.compiler import transitions
from sitcalc.evaluate.gaussian.component import Component
from sitcalc.evaluate.gaussian.guards import Guard
from sitcalc.evaluate.gaussian.scan.elements import Chain
from sitcalc.evaluate.gaussian.support import AffineSupport
from sitcalc.evaluate.gaussian.transitions import Layout, Transition
from sitcalc.evaluate.margins import Answered, risk
from sitcalc.history.numerals import grouped
from sitcalc.memo import remembered
from sitcalc.steps.step import Run
from sitcalc.terms import ZERO, Term, value_of
from sitcalc.terms.arrays import ArrayFunction, Floats, Integers
from sitcalc.terms.names import slots_in
from sitcalc.terms.values import Fault, Value

# Tuning: this bounds the memory that a segment takes.
_MOST_NUMBERS = 1 << 22

# Tuning: the labels that are looked up at once, at least.
_LOOK_AHEAD = 256

# Tunings: a step that is done at most so often is compared with so many of the commonest.
_RARE, _MOST_WHOLES = 16, 4


class _NoGuess(Exception):
    pass


class Labels:
    """Positions with one label have one step, and its tests on their numbers get the same answers.

    At first a label is only the number of the step, and says nothing of the answers.
    """

    def __init__(self, run: Run) -> None:
        self.run, self.of_position = run, run.order.astype(np.intp)
        self._of_tests: dict[tuple[int, Term], int] = {}

    def __len__(self) -> int:
        return len(self.run.steps) + len(self._of_tests)

    def is_telling(self, position: int, answered: Answered) -> bool:
        """Whether its label settles these tests, once all that floats can tell has been noted."""
        run, kind = self.run, int(self.run.order[position])
        if (term := risk(answered)) is None or term is ZERO:
            return term is ZERO
        if (kind, term) not in self._of_tests:
            positions = run.positions[kind]
            slots: dict[str, Floats] = {s: run.floats(s, positions) for s in slots_in(term.names)}
            (risks,) = ArrayFunction([term])(slots)
            self.of_position[positions[risks <= 1]] = self._of_tests[kind, term] = len(self)
        return bool(self.of_position[position] == self._of_tests[kind, term])

    def looked_up(self, codes: dict[int, int], positions: slice) -> Integers:
        """The codes of the labels at these positions, until one has none."""
        table = np.full(len(self), -1)
        table[list(codes)] = list(codes.values())
        found = table[self.of_position[positions]]
        return found if found.min() >= 0 else found[: found.argmin()]


class Segment:
    """The transitions from `start` to `end`, and the `layout` and the exact `values` after them.

    A transition was chosen on the guess that its `guards` have their `signs`. If some names are
    `watched`, the segment ends before their exact values or the layout change. Each coordinate
    keeps one of the `places` throughout, so that the rounding of one is not taken for another's.
    """

    def __init__(
        self, labels: Labels, positions: range, component: Component, watched: Set[str] | None
    ) -> None:
        self.run, self.start = labels.run, positions.start
        self._labels, self._component, self._watched = labels, component, watched
        self.layout, self.values = component.layout, component.values
        self.transitions: dict[Transition, int] = {}
        self.guards: dict[Transition, list[Guard]] = {}
        self.signs: dict[Guard, int] = {}
        self.places = {name: place for place, name in enumerate(self.layout.reals)}
        self._worlds, self._since = [component.values], [0]
        self.codes = self._walk(positions.stop)
        self.end = self.start + len(self.codes)

    @property
    def is_watched(self) -> bool:
        return self._watched is not None

    @property
    def order(self) -> int:
        return sum(transition.order * len(places) for transition, places in self.by_transition)

    def _walk(self, end: int) -> Integers:
        """While the exact values and the layout stay, most steps are done as they were before."""
        codes, done = np.empty(end - self.start, np.intp), 0
        same: dict[int, int] = {}
        labels, streak = self._labels.of_position, _LOOK_AHEAD
        while (position := self.start + done) < end:
            if labels[position] in same:
                # Looking ahead only a few times as far as last time keeps a failed look cheap.
                ahead = self._labels.looked_up(same, slice(position, min(end, position + streak)))
                codes[done : done + len(ahead)] = ahead
                done, streak = done + len(ahead), 4 * len(ahead) + _LOOK_AHEAD
                continue
            check_deadline()
            transition, guards, answered = self._transition(position)
            if transition is None:
                break
            values = transition.values_after(self.values, self.run, position)
            if self._disturbs(transition.layout, values):
                break
            if guards:
                self.guards[transition] = guards
            end = min(end, self.start + 1 + _MOST_NUMBERS // self._numbers_each(transition))
            codes[done] = code = self.transitions.setdefault(transition, len(self.transitions))
            done += 1
            if values is not self.values or transition.layout != self.layout:
                self.values, self.layout, same = values, transition.layout, {}
                for name in self.layout.reals:
                    self.places.setdefault(name, len(self.places))
                self._worlds.append(values)
                self._since.append(done)
            elif self._labels.is_telling(position, answered):
                same[labels[position]] = code
        return codes[:done]

    def _disturbs(self, layout: Layout, values: World) -> bool:
        if self._watched is None:
            return len(self.places) > 2 * max(
                len(layout.reals), len(self._component.layout.reals), 4
            )
        changes = (values.get(name) != self.values.get(name) for name in self._watched)
        return layout != self.layout or any(changes)

    def _numbers_each(self, transition: Transition) -> int:
        """Guards and watchers need the Gaussian at every step."""
        if self.guards or self._watched is not None:
            return transition.map.numbers_each + 4 * len(transition.outputs) ** 2
        return transition.map.numbers_each

    def _world_at(self, place: int) -> World:
        return self._worlds[bisect_right(self._since, place) - 1]

    def _transition(self, position: int) -> tuple[Transition | None, list[Guard], Answered]:
        """The one transition of a step, if any, its guards, and its tests on exact values."""
        answered: dict[Term, Value] = {}
        guards: list[Guard] = []

        def answer(test: Term | Guard) -> Any:
            if isinstance(test, Guard):
                guards.append(test)
                return self._guess(test, position)
            world = {**self.values, **self.run.slots_at(position)}
            return answered.setdefault(test, value_of(test, world))

        step = self.run.steps[self.run.order[position]]
        try:
            found = transitions(step, self.layout, answer)
        except (Unsuited, Fault, _NoGuess):
            if guards or self.signs:
                return None, [], ()
            raise
        # To answer 0 claims nothing, but a term that it leaves deferred may not have to be.
        claims = [guard for guard in guards if self.signs[guard]]
        if len(found.each) != 1 or found.need_all_worlds:
            return None, [], ()
        (only,) = found.each
        if only.layout.tests != self.layout.tests or (claims != guards and only.layout.deferred):
            return None, [], ()
        return only, claims, tuple(answered.items())

    def _guess(self, guard: Guard, position: int) -> int:
        """The answer that the Gaussian at the start would give."""
        if guard not in self.signs:
            if self.layout.reals != self._component.layout.reals:
                raise _NoGuess
            self.signs[guard] = self._component.side(guard, self.run, position, self.values)[0]
        return self.signs[guard]

    def support(self, support: AffineSupport | None) -> AffineSupport | None:
        """Exact work is done only for steps that find the Gaussian singular or may leave it so."""
        transitions, is_safe = list(self.transitions), np.ones(len(self.codes), bool)
        for transition, places in self.by_transition:
            if not transition.keeps_rank:
                matrices, which, _, _ = self.numbers(transition.map, places)
                is_safe[places] = _has_full_rank(matrices[:, : len(transition.outputs)])[which]
        if support is None and is_safe.all():
            return None
        for place, code in enumerate(self.codes.tolist()):
            if not (transitions[code].is_still or (support is None and is_safe[place])):
                check_deadline()
                world = {**self._world_at(place), **self.run.slots_at(self.start + place)}
                image = transitions[code].support_after(support, world)
                support = image and image.support
        return support

    def chain(self) -> tuple[Chain, float]:
        """The steps, padded with zeros to one shape, and the log weight common to all worlds."""
        size = len(self.places)
        rows = size + max(len(transition.readings) for transition in self.transitions)
        columns = size + max(transition.noises for transition in self.transitions)
        kinds, offsets = np.empty(len(self.codes), np.intp), np.zeros((len(self.codes), rows))
        stacks: list[Floats] = []
        common, count, peaks = 0.0, 0, np.zeros(rows)
        for transition, places in self._by_whole():
            matrices, which, vectors, log = self.numbers(transition.map, places)
            down = self.indices(transition.layout.reals, len(transition.readings))
            across = self.indices(list(transition.sources)[: transition.inputs], transition.noises)
            stack = np.zeros((len(matrices), rows, columns))
            stack[:, down[:, None], across] = matrices
            stacks.append(stack)
            for row, vector in zip(down.tolist(), vectors, strict=True):
                if vector.ndim or vector:
                    offsets[places, row] = vector
                    peaks[row] = max(peaks[row], abs(vector).max())
            kinds[places] = count + which
            common, count = common + log, count + len(matrices)
        peaks, logs = np.append(peaks[:size], 0.0), np.zeros(len(kinds))
        return Chain(size, np.concatenate(stacks), kinds, offsets, peaks, logs), common

    def _by_whole(self) -> Iterator[tuple[Transition, Integers]]:
        """As variables cease to matter, each step is a smaller part of a common one.

        That stands in for it, as steps that are alike are joined only once.
        """
        groups: dict[Transition, list[Integers]] = {}
        for transition, places in sorted(self.by_transition, key=lambda pair: -len(pair[1])):
            wholes = islice(groups, _MOST_WHOLES if len(places) <= _RARE else 0)
            whole = next(filter(transition.is_part_of, wholes), transition)
            groups.setdefault(whole, []).append(places)
        for transition, parts in groups.items():
            yield transition, np.sort(np.concatenate(parts), kind="stable")

    def indices(self, reals: Sequence[str], others: int = 0) -> Integers:
        """The places of these coordinates in a chain, and then of so many noises or readings."""
        size = len(self.places)
        return np.array(
            [*map(self.places.__getitem__, reals), *range(size, size + others)], np.intp
        )

    @remembered
    def by_transition(self) -> list[tuple[Transition, Integers]]:
        """Each with the places where it is done."""
        return list(zip(self.transitions, grouped(self.codes), strict=True))

    def numbers(
        self, forms: AffineMap, places: Integers
    ) -> tuple[Floats, Integers, list[Floats], float]:
        is_steady = self._world_at(places[0]) is self._world_at(places[-1])
        worlds = list(map(self._world_at, (places[:1] if is_steady else places).tolist()))
        return forms.over(self.run, self.start + places, worlds)


def _has_full_rank(matrices: Floats) -> NDArray[np.bool_]:
    """True only where the rows are independent by a margin far beyond any rounding."""
    sizes = np.linalg.svd(matrices, compute_uv=False)
    return (sizes > 1e-6 * np.maximum(sizes[:, :1], 1)).sum(axis=1) == matrices.shape[1]
