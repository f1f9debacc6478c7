"""The forward algorithm of hidden Markov models (Rabiner, 1989): alpha' = (alpha T) * L.

A state is a joint value of all the variables. T is the sparse transition matrix of a stage, and L
the likelihood of a reading. Each step rounds each weight a few times, and nothing else is lost,
unless the caller gives a `margin` below which states may be dropped.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.columns import Coded, Column, rearranged
from sitcalc.evaluate.discrete.frames import Frame
from sitcalc.evaluate.discrete.likelihood import Arithmetic
from sitcalc.evaluate.discrete.marginals import Marginal
from sitcalc.evaluate.discrete.matrices import Diagonals, Matrix
from sitcalc.evaluate.discrete.outcomes import MOST_OUTCOMES, faulty_cells, likelihood
from sitcalc.evaluate.discrete.propagation import Segment, Vectors, propagated, unknown
from sitcalc.evaluate.discrete.transitions import (
    Instance,
    Stage,
    StateSpace,
    Transition,
    cause_of_stop,
    stages,
    too_many_states,
)
from sitcalc.evaluate.discrete.weights import Weights, heavy
from sitcalc.memo import kept_on_first
from sitcalc.steps.step import START, Run, Step
from sitcalc.terms import TRUE, Term, has_calls
from sitcalc.terms.arrays import Integers

# Limit: the states that have weight at one time.
MOST_STATES = 2**18

# Tuning: a longer run is staged in parts, whose arrays stay in the processor's cache.
_RUN_STEPS = 2**15
# Tuning: the most stages in a segment, and the most weights in all their vectors.
_SEGMENT_STAGES, _SEGMENT_CELLS = 2**12, 2**19
# Tuning: likelihoods are computed in arrays that fit the processor's cache.
_READING_CELLS = 2**14
# Tuning: the outcomes that may be listed in any case, and for each state allowed.
_FEW_OUTCOMES, _OUTCOMES_PER_STATE = 2**16, 16
# Tuning: so few states are not worth pruning.
_FEW_STATES = 64
# Tuning: a space with more states than this, and this many for each with weight, is left behind.
_ROOMY_STATES, _STALE_RATIO = 2**13, 16
# Tuning: new states may be listed this often, and once more for each so many steps, before
# elimination is preferred; but only if it has no more than so many states to start from.
PATIENCE, _STEPS_PER_LISTING, _CHEAP_STATES = 48, 32, 2**8
# Tuning: so few matrices are made even if none is used again; a new one counts as more listings.
_FEW_MATRICES, _LISTINGS_PER_MATRIX = 16, 3
# Tuning: rows are found for states this many margins down, so that they are seldom missed.
_BEYOND = 1.25


class OutOfPatience(Unsuited):
    """The states can be listed, but elimination is likely to be quicker."""


class Options(NamedTuple):
    """Whether weights are rationals, and whether many steps are taken at once.

    States more than `margin` nats below the heaviest may be dropped. A pass that `ignores_weights`
    finds only which states are possible. A run that `is_live` is likely to go on.
    """

    is_exact: bool = False
    batching: bool = True
    margin: float = math.inf
    ignores_weights: bool = False
    is_live: bool = False


class StagedRun(NamedTuple):
    """A run as stages: the `instances` at the places in `order`, from these `positions`."""

    run: Run
    instances: list[Instance]
    order: Integers
    positions: Integers

    @staticmethod
    def of(run: Run, is_exact: bool = False, is_split: bool = True) -> StagedRun:
        if len(run) == 1:
            # A tracker comes here for every action.
            own = stages(run.steps[0], bool(run.index[0] == START), is_split)
            instances = [Instance(s, _numbers(s, run, run.order, is_exact)[0][0]) for s in own]
            return StagedRun(run, instances, np.arange(len(own)), np.zeros(len(own), np.intp))
        pairs = zip(run.steps, run.positions, strict=True)
        staged = [stages(step, bool(run.index[at[0]] == START), is_split) for step, at in pairs]
        counts = np.array(list(map(len, staged)), np.intp)[run.order]
        starts, order = counts.cumsum() - counts, np.empty(counts.sum(), np.intp)
        instances = []
        for own, at in zip(staged, run.positions, strict=True):
            for place, stage in enumerate(own):
                rows, codes = _numbers(stage, run, at, is_exact)
                order[starts[at] + place] = len(instances) + codes
                instances += [Instance(stage, row) for row in rows]
        return StagedRun(run, instances, order, np.repeat(np.arange(len(run)), counts))

    @property
    def has_new_numbers(self) -> bool:
        """Whether most matrices that depend on an action's numbers would be used only once."""
        uses = np.bincount(self.order)[[bool(numbers) for _, numbers in self.instances]]
        return bool(np.count_nonzero(uses == 1) > _FEW_MATRICES + uses.sum() / 2)


class Forward:
    """`alpha` has the weight of each of the first few `states`; the others have none.

    It starts with no variables, in the space that is kept on the first step of `run`. At most
    `dropped` states have been dropped for being light.
    """

    def __init__(
        self, run: Run, options: Options, most_states: int, patience: float = math.inf
    ) -> None:
        spaces = _spaces(run.steps[run.order[0]]) if len(run) else {}
        space = spaces.get(options.is_exact)
        if space is None or space.is_full:
            space = spaces[options.is_exact] = StateSpace(options.is_exact)
        self.states, self.alpha = space.states(()), Weights.ones((1,), options.is_exact)
        self.options, self.dropped, self.amplification = options, 0, 1.0
        self._most_states, self._patience = most_states, patience

    def after(self, run: Run) -> Forward:
        later = copy.copy(self)
        for start in range(0, len(run), _RUN_STEPS):
            part = run.part(slice(start, start + _RUN_STEPS)) if len(run) > _RUN_STEPS else run
            staged = StagedRun.of(part, self.options.is_exact)
            if len(run) > _FEW_MATRICES and self._patience < math.inf and staged.has_new_numbers:
                raise OutOfPatience("the actions keep having new numbers")
            for _ in later.advance(staged, False):
                pass
        return later

    def advance(
        self, staged: StagedRun, is_recorded: bool, keeps_space: bool = False
    ) -> Iterator[tuple[Segment, list[Vectors]]]:
        """Changes this pass. Gives each segment, and the vector after each step if `is_recorded`.

        If it `keeps_space`, states have the same numbers from start to end.
        """
        done, length = 0, _SEGMENT_STAGES
        while done < len(staged.order):
            if not keeps_space:
                self._make_room()
            length = min(length, _SEGMENT_STAGES, _SEGMENT_CELLS // self.states.space.widest + 1)
            transitions, segment = self._segment(staged, slice(done, done + length))
            vectors: list[Vectors] = []
            count = self._through(segment, vectors if is_recorded else None)
            if count:
                yield segment.first(count), vectors
            if count < len(segment.kinds):
                kind, position = segment.kinds[count], int(staged.positions[done + count])
                # Of several readings, it may be another that has a fault in the state.
                if len(segment.kinds) == 1 or not isinstance(segment.matrices[kind], Diagonals):
                    self._explore(transitions[kind], segment.matrices[kind], staged.run, position)
            done, length = done + count, 4 * length if count == length else count + 1

    def joint(self, terms: Sequence[Term], given: Term = TRUE) -> Marginal:
        now = self
        if self.states.space.is_extrapolated and any(map(has_calls, [*terms, given])):
            (now := copy.copy(self))._start_afresh()
        alpha = now.alpha.resized(min(now.alpha.shape[0], now.states.count))
        return now.states.groups(terms, given).marginal(alpha, now.amplification)

    def active(self) -> tuple[dict[str, Column], Weights]:
        """The values of the variables in the states that have weight, and those weights."""
        (places,) = self.alpha.mantissa.nonzero()
        return self.states.at(places), self.alpha[places]

    def _segment(self, staged: StagedRun, steps: slice) -> tuple[list[Transition], Segment]:
        """The matrices of these steps as far as they are known, each with its transition."""
        transitions: list[Transition] = []
        # For some states, and an instance that has met them: its place, and what comes after it.
        links: dict[Any, dict[int, tuple[int, Any]]] = {self.states: {}}
        here = links[self.states]
        kinds: list[int] = []
        for instance in staged.order[steps].tolist():
            try:
                kind, here = here[instance]
            except KeyError:
                before = transitions[kinds[-1]].after if kinds else self.states
                transitions.append(transition := before.transition(staged.instances[instance]))
                here[instance] = len(transitions) - 1, links.setdefault(transition.after, {})
                kind, here = here[instance]
            kinds.append(kind)
        matrices, lines = (
            [transition.matrix for transition in transitions],
            np.zeros(len(kinds), int),
        )
        for kind, transition in enumerate(transitions):
            if transition.instance.numbers is None and transition.before.count:
                (own,) = np.equal(kinds, kind).nonzero()
                lines[own] = np.arange(len(own))
                matrices[kind] = self._readings(
                    transition, staged.run, staged.positions[steps][own]
                )
            self.amplification = max(self.amplification, transition.amplification)
        return transitions, Segment(matrices, kinds, lines)

    def _readings(self, transition: Transition, run: Run, positions: Integers) -> Diagonals:
        """The likelihoods at these positions. A state is not known if any has a fault there."""
        stage, states = transition.instance.stage, transition.before.frame
        variables = {name: rearranged(c, np.atleast_2d) for name, c in states.variables.items()}
        arithmetic, is_faulty = Arithmetic(False, self.amplification), np.zeros(states.size, bool)
        parts: list[Any] = []
        for start in range(0, len(positions), size := _READING_CELLS // states.size + 1):
            own = positions[start : start + size]
            for slot in stage.slots:
                codes, floats = np.arange(len(own))[:, None], run.floats(slot, own)[:, None]
                variables[slot] = Coded(codes, run.exact(slot, own), floats)
            weights = None
            for operation in stage.operations:
                frame = Frame(variables, (len(own), states.size))
                factors = likelihood(operation, frame, arithmetic)
                if frame.faults:
                    is_faulty |= (faulty_cells(frame) & (not weights or weights.is_alive)).any(0)
                weights = weights * factors if weights else factors
            parts.append(weights)
        self.amplification = arithmetic.amplification
        return Diagonals.of(transition.before, Weights.joined(parts), ~is_faulty)

    def _through(self, segment: Segment, record: list[Vectors] | None) -> int:
        """Takes as many of the steps as have the rows that they need, and says how many."""
        _, batching, margin, ignores_weights, _ = self.options
        if ignores_weights:
            segment = segment._replace(matrices=[matrix.pattern for matrix in segment.matrices])
        alpha, count = propagated(self.alpha, segment, batching, margin, record)
        if not count:
            return 0
        self.states = segment.matrices[segment.kinds[count - 1]].after
        self._patience += count / _STEPS_PER_LISTING
        if margin < math.inf:
            self.dropped += (count + 1) * self.states.space.widest
        if alpha.shape[0] > _FEW_STATES:
            alpha = alpha.resized(min(alpha.shape[0], self.states.count))
            if margin < math.inf:
                alpha = alpha.where(heavy(alpha, _BEYOND * margin))
            if np.count_nonzero(alpha.mantissa) > self._most_states:
                raise too_many_states(self._most_states)
        self.alpha = alpha
        return count

    def _explore(self, transition: Transition, matrix: Matrix, run: Run, position: int) -> None:
        """Finds the rows that the next step lacks, or else raises what stops the run there."""
        margin, known = self.options.margin, transition.after.count
        most = min(_FEW_OUTCOMES + _OUTCOMES_PER_STATE * self._most_states, MOST_OUTCOMES)
        if not isinstance(matrix, Diagonals) and unknown(self.alpha, matrix, margin).any():
            if self._patience < 0 and self._is_stale(_CHEAP_STATES):
                raise OutOfPatience("the fluents keep taking new values")
            needed = unknown(self.alpha, matrix, _BEYOND * margin).nonzero()[0]
            transition.explore(needed, self._most_states, most, margin == math.inf)
            if transition.after.count > known:
                cost = 1 if len(matrix.known) else _LISTINGS_PER_MATRIX
                self._patience = max(self._patience - cost, -1)
            if not unknown(self.alpha, transition.matrix, margin).any():
                return
        active = heavy(self.alpha, margin).nonzero()[0]
        raise cause_of_stop(transition.instance.stage, self.states, active, run, position, most)

    def _is_stale(self, most_active: float = math.inf) -> bool:
        """Whether most states have been left behind."""
        active = np.count_nonzero(self.alpha.mantissa)
        return bool(active <= min(self.states.count / _STALE_RATIO, most_active))

    def _make_room(self) -> None:
        if self.states.space.is_full or (self.states.count > _ROOMY_STATES and self._is_stale()):
            self._start_afresh()

    def _start_afresh(self) -> None:
        """In a space of its own, with only the states that have weight."""
        variables, weights = self.active()
        (count,) = weights.shape
        self.states = StateSpace(weights.is_exact).states(self.states.names)
        numbers = self.states.numbered(variables, count, count)
        self.alpha = weights.collected(numbers, self.states.count)


@kept_on_first
def _spaces(_: Step) -> dict[bool, StateSpace]:
    """That in floats and that in rationals."""
    return {}


def _numbers(
    stage: Stage, run: Run, at: Integers, is_exact: bool
) -> tuple[Sequence[Any], Integers | int]:
    """The different numbers of a stage, and which each position has.

    Readings that seldom recur are not worth a matrix each, and all get None.
    """
    if not stage.slots:
        return [()], 0
    if is_exact or not stage.is_reading:
        return run.distinct(stage.slots, at)
    items, offsets = run.numerals.items, [slot.place for slot in stage.slots]
    some = [float(items[first + k]) for first in run.first[at[:32]].tolist() for k in offsets]
    if all(abs(x) < 256 and x % 0.5 == 0 for x in some) or 4 * len(set(some)) <= len(some):
        rows, codes = run.distinct(stage.slots, at)
        if len(rows) <= 64 + len(at) // 32:
            return rows, codes
    return [None], 0
