"""The forward algorithm of hidden Markov models (Rabiner, 1989): alpha' = (alpha T) * L.

A state is a joint value of all the variables. T is the sparse transition matrix of a stage, and L
the likelihood of a reading. Each step rounds each weight a few times, and nothing else is lost,
unless the caller gives a `margin` below which states may be dropped.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.discrete.columns import Column, Decimals, Frame, rearranged, taken
from sitcalc.evaluate.discrete.likelihood import Arithmetic
from sitcalc.evaluate.discrete.marginals import Marginal
from sitcalc.evaluate.discrete.matrices import (
    Diagonals,
    Matrix,
    Segment,
    Vectors,
    propagated,
    unknown,
)
from sitcalc.evaluate.discrete.outcomes import MOST_OUTCOMES, faulty_cells, likelihood
from sitcalc.evaluate.discrete.transitions import (
    Letter,
    Space,
    Stage,
    States,
    Transition,
    cause_of_stop,
    stages,
    too_many_states,
)
from sitcalc.evaluate.discrete.weights import Weights, heavy
from sitcalc.steps.step import START, Run
from sitcalc.terms import TRUE, Term
from sitcalc.terms.arrays import Integers

# Limit: the states that have weight at one time.
MOST_STATES = 2**18

# Tuning: the most stages in a segment, and the most weights in all their vectors.
_SEGMENT_STAGES, _SEGMENT_CELLS = 2**12, 2**19
# Tuning: likelihoods are computed in arrays that fit the processor's cache.
_READING_CELLS = 2**14
# Tuning: the outcomes that may be listed for each state allowed; and states too few to prune.
_OUTCOMES_PER_STATE, _FEW_STATES = 64, 64
# Tuning: a space with more states than this, and this many for each with weight, is left behind.
_ROOMY_STATES, _STALE_RATIO = 2**13, 16
# Tuning: the steps that pay for listing new states once, if elimination has only this many states.
_STEPS_PER_LISTING, _CHEAP_STATES = 32, 2**8
# Tuning: how often new states may be listed before the steps must pay for that; and how many
# stages must be left for it to be worth listing states ahead.
PATIENCE, _LONG_RUN = 32, 64
# Tuning: rows are found for states this many margins down, so that they are seldom missed.
_BEYOND = 1.25

# It is shown each segment that was done, and the vectors after its steps.
Recorder = Callable[[Segment, list[Vectors]], None]


class OutOfPatience(Unsuited):
    """The states can be listed, but elimination is likely to be quicker."""


class Options(NamedTuple):
    """Whether weights are rationals, and whether steps are taken in blocks.

    States more than `margin` nats below the heaviest may be dropped. A pass that `ignores_weights`
    finds only which states are possible. A run that `is_live` is likely to go on.
    """

    is_exact: bool = False
    batching: bool = True
    margin: float = math.inf
    ignores_weights: bool = False
    is_live: bool = False


class Word(NamedTuple):
    """A run as stages: the `letters` at the places in `order`, from these `positions`."""

    run: Run
    letters: list[Letter]
    order: Integers
    positions: Integers

    @staticmethod
    def of(run: Run, is_exact: bool = False, is_split: bool = True) -> Word:
        if len(run) == 1:
            # A tracker comes here for every action.
            its_stages = stages(run.steps[0], run.index[0] == START, is_split)
            letters = [Letter(s, _numbers(s, run, run.order, is_exact)[0][0]) for s in its_stages]
            return Word(run, letters, np.arange(len(letters)), np.zeros(len(letters), np.intp))
        own = run.positions
        staged = [
            stages(step, run.index[at[0]] == START, is_split)
            for step, at in zip(run.steps, own, strict=False)
        ]
        counts = np.array(list(map(len, staged)), np.intp)[run.order]
        starts, order = counts.cumsum() - counts, np.empty(counts.sum(), np.intp)
        letters = []
        for its_stages, at in zip(staged, own, strict=False):
            for place, stage in enumerate(its_stages):
                rows, codes = _numbers(stage, run, at, is_exact)
                order[starts[at] + place] = len(letters) + codes
                letters += [Letter(stage, row) for row in rows]
        return Word(run, letters, order, np.repeat(np.arange(len(run)), counts))


@dataclass(frozen=True)
class Forward:
    """`alpha` has the weight of each of the first few `states`; the others have none.

    At most `dropped` states have been dropped for being light. `patience` is how many more times
    new states are worth listing, and grows with each step.
    """

    states: States
    alpha: Weights
    most_states: int
    options: Options
    dropped: int = 0
    amplification: float = 1.0
    patience: float = math.inf

    @staticmethod
    def before(run: Run, options: Options, most_states: int, patience: float = math.inf) -> Forward:
        """With no variables yet, in the space that is kept on the first step of `run`."""
        is_exact = options.is_exact
        shelf = run.steps[run.order[0]].compiled if len(run) else {}
        space = shelf.get((Space, is_exact))
        if space is None or space.is_full:
            space = shelf[Space, is_exact] = Space(is_exact)
        states = space.states(())
        if not states.count:
            with space.lock:
                states.numbered({}, 1, 1)
        return Forward(
            states, Weights.ones((1,), is_exact), most_states, options, patience=patience
        )

    def after(self, run: Run) -> Forward:
        return self.through(Word.of(run, self.states.space.is_exact))

    def through(self, word: Word, record: Recorder | None = None, keeps: bool = False) -> Forward:
        """If it `keeps` its space, states have the same numbers from start to end."""
        now, done, length = self, 0, _SEGMENT_STAGES
        while done < len(word.order):
            if now.patience < 0:
                now = now._hurried(word, not record and len(word.order) - done > _LONG_RUN)
            now = now if keeps else now._with_room()
            length = min(length, _SEGMENT_STAGES, _SEGMENT_CELLS // now.states.space.widest + 1)
            now, count = now._advanced(word, slice(done, done + length), record)
            done, length = done + count, 4 * length if count == length else count + 1
        return now._afresh(False) if now.states.space.extrapolates else now

    def joint(self, terms: Sequence[Term], given: Term = TRUE) -> Marginal:
        alpha = self.alpha[: self.states.count]
        return self.states.groups(terms, given).marginal(alpha, self.amplification)

    def active(self) -> tuple[dict[str, Column], Weights]:
        """The values of the variables in the states that have weight, and those weights."""
        places, columns = self.alpha.is_alive.nonzero()[0], self.states.frame.columns
        return {name: taken(column, places) for name, column in columns.items()}, self.alpha[places]

    def _advanced(self, word: Word, steps: slice, record: Recorder | None) -> tuple[Forward, int]:
        """After as many of these steps as have their matrices, and with those of the next."""
        arithmetic = Arithmetic(False, self.amplification)
        transitions, segment = _segment(self.states, word, steps, arithmetic)
        _, batching, margin, ignores_weights, _ = self.options
        matrices = [matrix.pattern if ignores_weights else matrix for matrix in segment.matrices]
        count = 0
        vectors: list[Vectors] = []
        for block in propagated(self.alpha, segment._replace(matrices=matrices), batching, margin):
            count += len(block.states)
            vectors = vectors if record else []
            vectors.append(block)
        now = self
        if count:
            now = self._moved(transitions[segment.kinds[count - 1]].after, vectors[-1].last, count)
            worst = max(arithmetic.amplification, *(t.amplification for t in transitions))
            now = now if worst == now.amplification else replace(now, amplification=worst)
            if record:
                record(segment.first(count), vectors)
        if count < len(segment.kinds):
            kind, position = segment.kinds[count], int(word.positions[steps][count])
            is_alone = len(segment.kinds) == 1
            known = (reached := transitions[kind].after).count
            now._mend(transitions[kind], segment.matrices[kind], word.run, position, is_alone)
            if reached.count > known and now.patience < math.inf:
                now = replace(now, patience=now.patience - 1)
        return now, count

    def _mend(
        self, transition: Transition, matrix: Matrix, run: Run, position: int, is_alone: bool
    ) -> None:
        """Finds the rows that the next step lacks, or else raises what stops the run there."""
        margin = self.options.margin
        most = min(_OUTCOMES_PER_STATE * self.most_states, MOST_OUTCOMES)
        if isinstance(matrix, Diagonals):
            if not is_alone:
                # It may be another of these readings that has a fault in the state.
                return
        elif unknown(self.alpha, matrix, margin).any():
            needed = unknown(self.alpha, matrix, _BEYOND * margin).nonzero()[0]
            transition.explore(needed, self.most_states, most, margin == math.inf)
            if not unknown(self.alpha, transition.matrix, margin).any():
                return
        active = heavy(self.alpha, margin).nonzero()[0]
        raise cause_of_stop(transition.letter.stage, self.states, active, run, position, most)

    def _hurried(self, word: Word, may_extrapolate: bool) -> Forward:
        """States keep being new. They are listed ahead, and if that fails elimination may do."""
        active = np.count_nonzero(self.alpha.mantissa)
        is_stale = active <= min(self.states.count / _STALE_RATIO, _CHEAP_STATES)
        # Readings that are done together cost as much for a stale state as for any other.
        pays = not any(s.has_calls or (is_stale and n is None) for s, n in word.letters)
        if may_extrapolate and pays and not self.states.space.extrapolates:
            return replace(self._afresh(True), patience=PATIENCE)
        if is_stale:
            raise OutOfPatience("the fluents keep taking new values")
        return replace(self, patience=PATIENCE)

    def _moved(self, states: States, alpha: Weights, steps: int) -> Forward:
        margin, dropped = self.options.margin, self.dropped
        if margin < math.inf:
            dropped += (steps + 1) * states.space.widest
        if alpha.shape[0] > _FEW_STATES:
            alpha = alpha.resized(min(alpha.shape[0], states.count))
            if margin < math.inf:
                alpha = alpha.where(heavy(alpha, _BEYOND * margin))
            if np.count_nonzero(alpha.mantissa) > self.most_states:
                raise too_many_states(self.most_states)
        patience = self.patience + steps / _STEPS_PER_LISTING
        return Forward(
            states, alpha, self.most_states, self.options, dropped, self.amplification, patience
        )

    def _with_room(self) -> Forward:
        """In a new space, if this one is full or has mostly states that have been left behind."""
        count, space = self.states.count, self.states.space
        is_stale = count > _ROOMY_STATES and count > _STALE_RATIO * self.alpha.is_alive.sum()
        return self._afresh(space.extrapolates) if is_stale or space.is_full else self

    def _afresh(self, extrapolates: bool) -> Forward:
        """In a space of its own, with only the states that have weight."""
        columns, weights = self.active()
        (count,) = weights.shape
        fresh = Space(weights.is_exact, extrapolates).states(self.states.names)
        numbers = fresh.numbered(columns, count, count)
        return replace(self, states=fresh, alpha=weights.collected(numbers, fresh.count))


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


def _segment(
    states: States, word: Word, steps: slice, arithmetic: Arithmetic
) -> tuple[list[Transition], Segment]:
    """The matrices of these steps as far as they are known, each with its transition."""
    transitions: list[Transition] = []
    links: dict[States, dict[int, tuple[int, Any]]] = {states: {}}
    here = links[states]
    order: list[int] = []
    for letter in word.order[steps].tolist():
        link = here.get(letter)
        if link is None:
            before = transitions[order[-1]].after if order else states
            transitions.append(transition := before.transition(word.letters[letter]))
            link = here[letter] = len(transitions) - 1, links.setdefault(transition.after, {})
        kind, here = link
        order.append(kind)
    kinds = np.array(order, np.intp)
    matrices, lines = [transition.matrix for transition in transitions], np.zeros_like(kinds)
    for kind, transition in enumerate(transitions):
        if transition.letter.numbers is None and transition.before.count:
            own = (kinds == kind).nonzero()[0]
            lines[own] = np.arange(len(own))
            matrices[kind] = _readings(transition, word.run, word.positions[steps][own], arithmetic)
    return transitions, Segment(matrices, kinds, lines)


def _readings(
    transition: Transition, run: Run, positions: Integers, arithmetic: Arithmetic
) -> Diagonals:
    """The likelihoods at these positions. A state is not known if any of them has a fault there."""
    stage, states = transition.letter.stage, transition.before.frame
    (count,), items = states.shape, run.numerals.items
    columns = {name: rearranged(c, np.atleast_2d) for name, c in states.columns.items()}
    is_faulty, size = np.zeros(count, bool), _READING_CELLS // count + 1
    parts: list[Any] = []
    for start in range(0, len(positions), size):
        firsts = run.first[positions[start : start + size]]
        for slot in stage.slots:
            numerals = np.array([[items[at]] for at in (firsts + slot.place).tolist()], object)
            columns[slot] = Decimals(numerals.astype(float), numerals)
        weights = None
        for operation in stage.operations:
            frame = Frame(columns, (len(firsts), count))
            factors = likelihood(operation, frame, arithmetic)
            if frame.faults:
                is_reached = weights.is_alive if weights else True
                is_faulty |= (faulty_cells(frame).reshape(frame.shape) & is_reached).any(0)
            weights = weights * factors if weights else factors
        parts.append(weights)
    return Diagonals.of(transition.before, Weights.joined(parts), ~is_faulty)
