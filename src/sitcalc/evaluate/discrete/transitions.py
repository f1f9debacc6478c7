"""The transition matrix of each stage of a step, over the joint values that have been reached.

States are numbered as they are met, and a matrix gets the row of a state when that is first needed.
Both are kept between queries, so a theory with few states soon has all its matrices.
"""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited, no_world
from sitcalc.evaluate.columns import Coded, Column, coded, concatenate, is_whole, plain, take
from sitcalc.evaluate.discrete.frames import Frame, distinct_rows
from sitcalc.evaluate.discrete.likelihood import Arithmetic
from sitcalc.evaluate.discrete.marginals import Groups
from sitcalc.evaluate.discrete.matrices import Matrix
from sitcalc.evaluate.discrete.outcomes import assigned, drawn, faulty_cells, likelihood, violation
from sitcalc.evaluate.discrete.schedule import with_early_drops
from sitcalc.evaluate.discrete.weights import Array, Weights, spread
from sitcalc.memo import Memo, kept_on_first, remembered
from sitcalc.steps.operations import Assign, Draw, Drop, Operation
from sitcalc.steps.step import Run, Step
from sitcalc.terms import Term, has_calls
from sitcalc.terms.arrays import Integers
from sitcalc.terms.names import slots_in
from sitcalc.terms.values import Rational

# Limit on the memory of a `StateSpace`, in entries of matrices. Each matrix counts for a few more.
_MOST_ENTRIES, _ENTRIES_PER_MATRIX = 2**24, 2**10
# Tuning: states are listed ahead once they have grown this often, and at most this many at a time.
_GROWTHS, _MOST_EXTRAPOLATED = 12, 2**11
# Beyond the integers of a column, so that the other values can be numbered from here.
_FIRST_CODE = 2**54


class Stage:
    """Operations that make one matrix. A reading only weighs states, by the action's numbers."""

    def __init__(self, operations: Sequence[Operation]) -> None:
        self.operations = operations
        self.slots = slots_in(name for op in operations for name in op.mentions)

    @remembered
    def has_calls(self) -> bool:
        """If so, it is put only to states that are reached, for a goal need not end on others."""
        return any(map(has_calls, (term for op in self.operations for term in op.terms)))

    @remembered
    def is_reading(self) -> bool:
        return bool(self.slots) and all(map(_only_weighs, self.operations)) and not self.has_calls

    def names_after(self, before: Sequence[str]) -> tuple[str, ...]:
        names = set(before)
        for op in self.operations:
            names = names - op.names if isinstance(op, Drop) else names.union(op.writes)
        return tuple(sorted(names))


@kept_on_first
def stages(step: Step, is_start: bool, is_split: bool) -> list[Stage]:
    """A stage ends at a reading, and where values have merged ahead of another draw.

    Unless `is_split`, all that follows the first draw is one stage.
    """
    groups: list[list[Operation]] = [[]]
    is_reading = has_drawn = has_merged = False
    for operation in with_early_drops(step, is_start):
        reads = _only_weighs(operation) and (is_reading or operation.mentions != operation.reads)
        is_draw = isinstance(operation, Draw)
        if (reads != is_reading or (is_draw and has_merged)) and (is_split or not has_drawn):
            groups.append([])
            is_reading, has_drawn, has_merged = reads, False, False
        groups[-1].append(operation)
        has_drawn |= is_draw
        has_merged |= has_drawn and isinstance(operation, Drop)
    return [Stage(group) for group in groups if group]


class Instance(NamedTuple):
    """A stage with the `numbers` of its slots; None for a reading that is done with many others."""

    stage: Stage
    numbers: tuple[Rational, ...] | None


class StateSpace:
    """The states and matrices of one theory. They only grow, under the `lock`.

    If it `is_extrapolated`, it also has states that may never be reached.
    """

    def __init__(self, is_exact: bool) -> None:
        self.is_exact, self.is_extrapolated = is_exact, False
        self.entries, self.widest = 0, 1
        self.lock = threading.Lock()
        self._states: dict[tuple[str, ...], States] = {}
        self.states(()).numbered({}, 1, 1)

    @property
    def is_full(self) -> bool:
        return self.entries > _MOST_ENTRIES

    def states(self, names: tuple[str, ...]) -> States:
        return self._states.get(names) or self._states.setdefault(names, States(self, names))


class States:
    """Numbered joint values of the variables `names`. `frame` has a world for each."""

    def __init__(self, space: StateSpace, names: tuple[str, ...]) -> None:
        self.space, self.names = space, names
        self.frame, self.count = Frame({}, (0,)), 0
        self._numbers: dict[bytes, int] = {}
        self._codes: dict[Any, int] = {}
        self._transitions: dict[Instance, Transition] = {}
        self._columns: Memo[tuple[Term, int], Column] = Memo(16)
        self._groups: Memo[tuple[Any, ...], Groups] = Memo(16)
        self._growths, self._frontier, self._ahead = 0, 0, 2 * _GROWTHS

    def transition(self, instance: Instance) -> Transition:
        found = self._transitions.get(instance)
        return found or self._transitions.setdefault(instance, Transition(self, instance))

    def column(self, term: Term) -> Column:
        frame = self.frame
        found = self._columns.get(key := (term, frame.size))
        if found is None:
            found = self._columns.keep(key, Frame(frame.variables, frame.shape)[term])
        return found

    def groups(self, terms: Sequence[Term], given: Term) -> Groups:
        frame = self.frame
        found = self._groups.get(key := (*terms, given, frame.size))
        if found is None:
            worlds = Frame(frame.variables, frame.shape)
            found = Groups.of(worlds[given], [worlds[term] for term in terms], frame.shape)
            self._groups.keep(key, found)
        return found

    def at(self, places: Integers) -> dict[str, Column]:
        return {name: take(column, places) for name, column in self.frame.variables.items()}

    def numbered(self, variables: Mapping[str, Column], worlds: int, most: int) -> Integers:
        """The number of each world's state. Raises `Unsuited` if over `most` of them differ."""
        different, count, which = distinct_rows([variables[name] for name in self.names])
        if count > most:
            raise too_many_states(most)
        keys, old = self._keys(different, count), self.count
        numbers = np.fromiter(map(self._numbers.get, keys, repeat(-1)), np.intp, count)
        if len(new := (numbers < 0).nonzero()[0]):
            numbers[new] = np.arange(old, old + len(new))
            grown = {n: take(column, new) for n, column in zip(self.names, different, strict=True)}
            for name, column in self.frame.variables.items():
                grown[name] = concatenate([column, grown[name]], [old, len(new)])
            self.frame, self.count = Frame(grown, (old + len(new),)), old + len(new)
            self._numbers.update(zip(keys, numbers.tolist(), strict=True))
            self.space.widest = max(self.space.widest, self.count)
            self.space.entries += len(new) * 8 * len(self.names)
            self._growths += 1
        return spread(numbers.take(which), (worlds,))

    def recur(self, frontier: Integers, older: Integers) -> bool:
        """Whether the `frontier` differs from the `older` states at most in being new integers."""
        codes = (c.codes for c in self.frame.variables.values() if isinstance(c, Coded))
        return bool(len(older)) and all(own[frontier].max() <= own[older].max() for own in codes)

    def extrapolate(self, frontier: Integers, older: Integers) -> None:
        """Lists ever more states ahead along integers that keep growing, as a clock or a walk does.

        Not if the `frontier` itself grows, for then they spread in more than one direction.
        """
        is_steady, self._frontier = len(frontier) <= self._frontier, len(frontier)
        if self._growths < _GROWTHS or not is_steady:
            return
        turns = min(self._ahead, _MOST_EXTRAPOLATED // len(frontier) + 1)
        places, ahead = np.tile(frontier, turns), np.arange(1, turns + 1).repeat(len(frontier))
        arrays = {n: c for n, c in self.frame.variables.items() if type(c) is np.ndarray}
        counters = {n: c for n, c in arrays.items() if is_whole(c) and abs(c).max() < 2**32}
        for sign in 1, -1:
            shifted = {
                name: column[places] + sign * np.gcd.reduce(column - column[0]) * ahead
                for name, column in counters.items()
                if (sign * column[frontier]).max() > (sign * column[older]).max()
            }
            if shifted:
                self.numbered(self.at(places) | shifted, len(places), len(places))
                self.space.is_extrapolated, self._ahead = True, 2 * turns

    def _keys(self, lines: Sequence[Column], count: int) -> list[bytes]:
        """Equal for equal rows, at any time."""
        keys = np.zeros((count, max(len(lines), 1)), np.int64)
        for place, column in enumerate(lines):
            if is_whole(column):
                keys[:, place] = plain(column)
            else:
                codes, table, _ = coded(column)
                keys[:, place] = np.array(list(map(self._code, table))).take(codes)
        return keys.view(f"V{keys[0].nbytes}").ravel().tolist()

    def _code(self, value: Any) -> int:
        if is_whole(value):
            return int(value)
        return _FIRST_CODE + self._codes.setdefault(value, len(self._codes))


class Transition:
    """What an instance does to the states `before`. A state that meets a fault has no known row."""

    def __init__(self, before: States, instance: Instance) -> None:
        self.before, self.instance = before, instance
        self.after = before.space.states(instance.stage.names_after(before.names))
        self.amplification = 1.0
        none, self._explored = np.zeros(0, np.intp), np.zeros(0, bool)
        weights = Weights.ones((0,), before.space.is_exact)
        self.matrix = Matrix(before, self.after, none, none, weights, self._explored, 0)
        before.space.entries += _ENTRIES_PER_MATRIX

    def explore(self, needed: Integers, most_states: int, most: int, is_eager: bool) -> None:
        """Finds the rows of these states; if it `is_eager`, of all, unless they are many more."""
        with self.before.space.lock:
            needed, older = needed[self._is_new()[needed]], self._explored.nonzero()[0]
            if not len(needed):
                return
            if is_eager and not self.instance.stage.has_calls:
                if is_regular := self.before.recur(needed, older):
                    self.before.extrapolate(needed, older)
                (others,) = self._is_new().nonzero()
                is_ahead = is_regular and self.before.space.is_extrapolated
                if len(needed) < len(others) and (is_ahead or len(others) <= 2 * len(needed) + 64):
                    with suppress(Unsuited):
                        self._add(others, most_states, most)
                        return
            self._add(needed, most_states, most)

    def _is_new(self) -> Array:
        return np.append(~self._explored, np.ones(self.before.count - len(self._explored), bool))

    def _add(self, states: Integers, most_states: int, most_outcomes: int) -> None:
        stage, numbers = self.instance
        arithmetic = Arithmetic(self.before.space.is_exact, self.amplification)
        slots = dict(zip(stage.slots, numbers or (), strict=True))
        paths = _Paths(self.before, states, slots, arithmetic)
        for operation in stage.operations:
            paths.do(operation, most_outcomes)
        old, count = self.matrix, len(paths.sources)
        sources, targets, weights = paths.sources, paths.sources, paths.weights
        if count:
            targets = self.after.numbered(paths.variables, count, most_states)
            (sources, targets), count, which = distinct_rows([sources, targets])
            weights = weights.collected(which, count)
        explored, known = np.zeros((2, self.before.count), bool)
        explored[: len(self._explored)], known[: len(old.known)] = self._explored, old.known
        explored[states], known[states] = True, ~paths.is_faulty[states]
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


class _Paths:
    """The paths through some operations: for each its state among `sources`, values and weight."""

    def __init__(
        self, states: States, sources: Integers, slots: Mapping[Any, Column], arithmetic: Arithmetic
    ) -> None:
        self.sources, self._arithmetic = sources, arithmetic
        self.variables = {**states.at(sources), **slots}
        self.weights = Weights.ones(sources.shape, arithmetic.is_exact)
        self.is_faulty: Array = np.zeros(states.count, bool)

    def do(self, operation: Operation, most: int) -> Frame:
        """Gives the frame of the paths before it, with the faults that they met."""
        check_deadline()
        frame, sources = Frame(self.variables, self.sources.shape), self.sources
        if isinstance(operation, Drop):
            self.variables = {n: c for n, c in self.variables.items() if n not in operation.names}
        elif not len(sources):
            pass
        elif isinstance(operation, Assign):
            self.variables = self.variables | assigned(operation, frame)
        elif isinstance(operation, Draw):
            cells, values, chances = drawn(operation, frame, self._arithmetic, most)
            self._keep(cells, chances)
            self.variables[operation.name] = values
        else:
            factors = likelihood(operation, frame, self._arithmetic)
            cells = factors.mantissa.nonzero()[0]
            self._keep(cells, factors[cells])
        if frame.faults:
            self.is_faulty[sources[faulty_cells(frame)]] = True
        return frame

    def _keep(self, cells: Integers, factors: Weights) -> None:
        self.sources, self.weights = self.sources[cells], self.weights[cells] * factors
        self.variables = {name: take(column, cells) for name, column in self.variables.items()}


def cause_of_stop(
    stage: Stage, states: States, active: Integers, run: Run, position: int, most: int
) -> Exception:
    """For a stage that meets a fault in one of the `active` states, or that leaves no world."""
    paths = _Paths(states, active, run.slots_at(position), Arithmetic(states.space.is_exact))
    for operation in stage.operations:
        frame = paths.do(operation, most)
        if error := violation(operation, frame, np.ones(frame.shape, bool), run, position):
            return error
        if not len(paths.sources):
            return no_world(run, position, operation)
    raise AssertionError("the stage stopped the run")


def too_many_states(most: int) -> Unsuited:
    return Unsuited(f"the fluents have too many joint values to list: more than {most:,}")


def _only_weighs(operation: Operation) -> bool:
    return not isinstance(operation, Draw | Assign | Drop)
