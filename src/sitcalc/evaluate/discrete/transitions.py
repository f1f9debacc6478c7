"""The transition matrix of each stage of a step, over the joint values that have been reached.

States are numbered as they are met, and a matrix gets the row of a state when that is first needed.
Both are kept between queries, so a theory with few states soon has all its matrices.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited, no_world
from sitcalc.evaluate.discrete.columns import Column, Frame, distinct, joined, row_keys, taken
from sitcalc.evaluate.discrete.likelihood import Arithmetic
from sitcalc.evaluate.discrete.marginals import Groups
from sitcalc.evaluate.discrete.matrices import Matrix
from sitcalc.evaluate.discrete.outcomes import assigned, drawn, faulty_cells, likelihood, violation
from sitcalc.evaluate.discrete.schedule import schedule, with_early_drops
from sitcalc.evaluate.discrete.weights import Array, Weights, spread
from sitcalc.memo import Memo, remembered
from sitcalc.steps.operations import Assign, Draw, Drop, Operation
from sitcalc.steps.step import Run, Step
from sitcalc.terms import Term, postorder
from sitcalc.terms.arrays import Integers
from sitcalc.terms.names import slots_in
from sitcalc.terms.values import Rational

# Limit on the memory of a `Space`, in entries of matrices. Each matrix counts for a few more.
_MOST_ENTRIES, _ENTRIES_PER_MATRIX = 2**24, 2**10
# Tuning: the most states that are listed ahead at one time.
_MOST_EXTRAPOLATED = 2**11


class Stage:
    """Operations that make one matrix. A reading only weighs states, by the action's numbers."""

    def __init__(self, operations: Sequence[Operation]) -> None:
        self.operations = operations
        self.slots = slots_in(name for op in operations for name in op.mentions)
        self.is_reading = bool(self.slots) and all(map(_only_weighs, operations))

    @remembered
    def has_calls(self) -> bool:
        terms = (term for operation in self.operations for term in operation.terms)
        return any(node.op == "call" for node in postorder(terms))

    def names_after(self, before: Sequence[str]) -> tuple[str, ...]:
        names = set(before)
        for op in self.operations:
            names = names - op.names if isinstance(op, Drop) else names.union(op.writes)
        return tuple(sorted(names))


def stages(step: Step, is_start: bool, is_split: bool) -> list[Stage]:
    """Unless `is_split`, all that follows the first draw is one stage."""
    key = Stage, is_split
    if key not in step.compiled:
        groups = _grouped(with_early_drops(schedule(step, is_start)), is_split)
        step.compiled[key] = [Stage(group) for group in groups if group]
    return step.compiled[key]


def _grouped(operations: Sequence[Operation], is_split: bool) -> Iterator[list[Operation]]:
    """A stage ends at a reading, and where values have merged ahead of another draw."""
    group: list[Operation] = []
    is_reading = has_drawn = has_merged = False
    for operation in operations:
        reads = _only_weighs(operation) and (is_reading or operation.mentions != operation.reads)
        is_draw = isinstance(operation, Draw)
        if (reads != is_reading or (is_draw and has_merged)) and (is_split or not has_drawn):
            yield group
            group, is_reading, has_drawn, has_merged = [], reads, False, False
        group.append(operation)
        has_drawn |= is_draw
        has_merged |= has_drawn and isinstance(operation, Drop)
    yield group


def _only_weighs(operation: Operation) -> bool:
    return not isinstance(operation, Draw | Assign | Drop)


class Letter(NamedTuple):
    """A stage with the `numbers` of its slots; None for a reading that is done with many others."""

    stage: Stage
    numbers: tuple[Rational, ...] | None


class Space:
    """The states and matrices of one theory. They only grow, under the `lock`.

    One that `extrapolates` also has states that may never be reached, so no goal is called on it.
    """

    def __init__(self, is_exact: bool, extrapolates: bool = False) -> None:
        self.is_exact, self.extrapolates = is_exact, extrapolates
        self.entries, self.widest = 0, 1
        self.lock = threading.Lock()
        self._states: dict[tuple[str, ...], States] = {}

    @property
    def is_full(self) -> bool:
        return self.entries > _MOST_ENTRIES

    def states(self, names: tuple[str, ...]) -> States:
        return self._states.get(names) or self._states.setdefault(names, States(self, names))


class States:
    """Numbered joint values of the variables `names`. `frame` has a world for each."""

    def __init__(self, space: Space, names: tuple[str, ...]) -> None:
        self.space, self.names = space, names
        self.frame = Frame({}, (0,))
        self._numbers: dict[bytes, int] = {}
        self._codes: dict[Any, int] = {}
        self._transitions: dict[Letter, Transition] = {}
        self._values: Memo[tuple[Term, int], Column] = Memo(16)
        self._groups: Memo[tuple[Any, ...], Groups] = Memo(16)

    @property
    def count(self) -> int:
        return self.frame.shape[0]

    def transition(self, letter: Letter) -> Transition:
        found = self._transitions.get(letter)
        return found or self._transitions.setdefault(letter, Transition(self, letter))

    def values(self, term: Term) -> Column:
        frame = self.frame
        found = self._values.get(key := (term, frame.shape[0]))
        if found is None:
            found = self._values.keep(key, Frame(frame.columns, frame.shape)[term])
        return found

    def groups(self, terms: Sequence[Term], given: Term) -> Groups:
        frame = self.frame
        found = self._groups.get(key := (*terms, given, frame.shape))
        if found is None:
            worlds = Frame(frame.columns, frame.shape)
            found = Groups.of(worlds[given], [worlds[term] for term in terms], frame.shape)
            self._groups.keep(key, found)
        return found

    def numbered(self, columns: Mapping[str, Column], worlds: int, most: int) -> Integers:
        """The number of each world's state. Raises `Unsuited` if over `most` of them differ."""
        different, count, which = distinct([columns[name] for name in self.names])
        if count > most:
            raise too_many_states(most)
        keys, old = row_keys(different, count, self._codes), self.count
        numbers = np.fromiter(map(self._numbers.get, keys, repeat(-1)), np.intp, count)
        if len(new := (numbers < 0).nonzero()[0]):
            numbers[new] = np.arange(old, old + len(new))
            added = [taken(column, new) for column in different]
            grown = {
                name: joined([self.frame.columns[name], column], [old, len(new)]) if old else column
                for name, column in zip(self.names, added, strict=True)
            }
            self.frame = Frame(grown, (old + len(new),))
            self._numbers.update(zip(keys, numbers.tolist(), strict=True))
            self.space.widest = max(self.space.widest, self.count)
            self.space.entries += len(new) * 8 * len(self.names)
        return spread(numbers.take(which), (worlds,))

    def extrapolate(self, frontier: Integers, older: Integers) -> None:
        """Doubles the states, further along the integers in which the `frontier` has moved on."""
        turns = min(self.count, _MOST_EXTRAPOLATED) // len(frontier) + 1
        places, ahead = np.tile(frontier, turns), np.arange(1, turns + 1).repeat(len(frontier))
        counters = {
            name: column
            for name, column in self.frame.columns.items()
            if type(column) is np.ndarray and column.dtype != bool and abs(column).max() < 2**32
        }
        for sign in 1, -1:
            columns = {name: taken(column, places) for name, column in self.frame.columns.items()}
            for name, column in counters.items():
                if (sign * column[frontier]).max() > (sign * column[older]).max():
                    columns[name] += sign * np.gcd.reduce(column - column[0]) * ahead
            self.numbered(columns, len(places), len(places))


class Transition:
    """What a letter does to the states `before`. A state that meets a fault has no known row."""

    def __init__(self, before: States, letter: Letter) -> None:
        self.before, self.letter = before, letter
        self.after = before.space.states(letter.stage.names_after(before.names))
        self.amplification = 1.0
        none, self._explored = np.zeros(0, np.intp), np.zeros(0, bool)
        weights = Weights.ones((0,), before.space.is_exact)
        self.matrix = Matrix(before, self.after, none, none, weights, self._explored, 0)
        before.space.entries += _ENTRIES_PER_MATRIX

    def explore(
        self, needed: Integers, most_states: int, most_outcomes: int, is_eager: bool
    ) -> None:
        """Finds the rows of these states; if it `is_eager`, of all, unless they are many more."""
        with self.before.space.lock:
            is_new = np.ones(self.before.count, bool)
            is_new[: len(self._explored)] = ~self._explored
            needed, extrapolates = needed[is_new[needed]], self.before.space.extrapolates
            is_few = np.count_nonzero(is_new) <= 2 * len(needed) + 64
            if extrapolates and is_few and len(needed) and not is_new.all():
                self.before.extrapolate(needed, (~is_new).nonzero()[0])
            everything = np.append(is_new.nonzero()[0], np.arange(len(is_new), self.before.count))
            if is_eager and (is_few or extrapolates) and 0 < len(needed) < len(everything):
                with suppress(Unsuited):
                    self._add(everything, most_states, most_outcomes)
                    return
            if len(needed):
                self._add(needed, most_states, most_outcomes)

    def _add(self, states: Integers, most_states: int, most_outcomes: int) -> None:
        stage, numbers = self.letter
        arithmetic = Arithmetic(self.before.space.is_exact, self.amplification)
        slots = dict(zip(stage.slots, numbers or (), strict=True))
        ways = Ways(self.before, states, slots, arithmetic)
        for operation in stage.operations:
            ways.do(operation, most_outcomes)
        old, count = self.matrix, len(ways.sources)
        sources, targets, weights = ways.sources, ways.sources, ways.weights
        if count:
            targets = self.after.numbered(ways.columns, count, most_states)
            (sources, targets), count, which = distinct([sources, targets])
            weights = weights.collected(which, count)
        explored, known = np.zeros((2, self.before.count), bool)
        explored[: len(self._explored)], known[: len(old.known)] = self._explored, old.known
        explored[states], known[states] = True, ~ways.is_faulty[states]
        self.amplification = arithmetic.amplification
        self.matrix = Matrix(
            self.before,
            self.after,
            np.concatenate([old.sources, sources]),
            np.concatenate([old.targets, targets]),
            (Weights.joined([old.weights, weights]) if len(old.sources) else weights).rescaled(),
            known,
            self.after.count,
        )
        self._explored = explored
        self.before.space.entries += count


class Ways:
    """The ways through some operations: for each its state among `sources`, values and weight."""

    def __init__(
        self, states: States, sources: Integers, slots: Mapping[str, Column], arithmetic: Arithmetic
    ) -> None:
        self.sources, self._arithmetic = sources, arithmetic
        self.columns = {name: taken(c, sources) for name, c in states.frame.columns.items()}
        self.columns.update(slots)
        self.weights = Weights.ones(sources.shape, arithmetic.is_exact)
        self.is_faulty: Array = np.zeros(states.count, bool)

    def do(self, operation: Operation, most: int) -> Frame:
        """Gives the frame of the ways before it, with the faults that they met."""
        check_deadline()
        frame = Frame(self.columns, self.sources.shape)
        if isinstance(operation, Drop):
            self.columns = {n: c for n, c in self.columns.items() if n not in operation.names}
        if isinstance(operation, Drop) or not len(self.sources):
            return frame
        sources = self.sources
        if isinstance(operation, Assign):
            self.columns = self.columns | assigned(operation, frame)
        elif isinstance(operation, Draw):
            cells, values, chances = drawn(operation, frame, self._arithmetic, most)
            self._keep(cells, chances)
            self.columns[operation.name] = values
        else:
            part, which = frame.distinct(operation.mentions)
            factors = likelihood(operation, part, self._arithmetic)[which]
            cells = factors.mantissa.nonzero()[0]
            self._keep(cells, factors[cells])
        if frame.faults:
            self.is_faulty[sources[faulty_cells(frame)]] = True
        return frame

    def _keep(self, cells: Integers, factors: Weights) -> None:
        self.sources, self.weights = self.sources[cells], self.weights[cells] * factors
        self.columns = {name: taken(column, cells) for name, column in self.columns.items()}


def cause_of_stop(
    stage: Stage, states: States, active: Integers, run: Run, position: int, most: int
) -> Exception:
    """For a stage that meets a fault in one of the `active` states, or that leaves no world."""
    ways = Ways(states, active, run.slots_at(position), Arithmetic(states.space.is_exact))
    for operation in stage.operations:
        frame = ways.do(operation, most)
        if error := violation(operation, frame, np.ones(frame.shape, bool), run, position):
            return error
        if not len(ways.sources):
            return no_world(run, position, operation)
    raise AssertionError("the stage stopped the run")


def too_many_states(most: int) -> Unsuited:
    return Unsuited(f"the fluents have too many joint values to list: more than {most:,}")
