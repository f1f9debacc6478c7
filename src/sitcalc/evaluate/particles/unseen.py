"""What the samples have not drawn: how much it could matter, and draws that go looking for it.

If all N samples take one branch of a likelihood, the worlds that take another may still have about
8 / N of the weight. Each reading multiplies that by how much better their branch fits it. Likewise,
where no sample fits a reading as well as intervals show that some world might. If the product could
rival the weight that was found, the run is done again with an `Explorer`. What is still unseen then
goes into the error.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.random import Generator

from sitcalc.evaluate import columns
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.evaluate.particles.drawing import Drawn, chance_of, drawn, from_source
from sitcalc.evaluate.particles.evaluator import Evaluator
from sitcalc.evaluate.particles.proposals import Proposal, landmarks_in
from sitcalc.steps.distributions import Law
from sitcalc.steps.families import equal
from sitcalc.steps.operations import Draw, Observe
from sitcalc.steps.step import Run
from sitcalc.terms import FALSE, FORMULAS, TRUE, Term, const, postorder, replace, substitute, var
from sitcalc.terms.arrays import Floats
from sitcalc.terms.names import Auxiliary, without_slots
from sitcalc.terms.values import Fault

# Limit: the branches of one likelihood that are watched.
_MOST_BRANCHES = 16
# Tunings: the most of a draw's samples that explore, and about how often one does over a run.
_EXPLORING, _EXPLORATIONS = 0.3, 6.0
# Tuning: how widely they go round a law's own mean and round a number, in its deviations.
_SCALES, _NEAR = np.array([1e-9, 1e-3, 3.0, 6.0, 9.0]), np.array([1e-9, 1e-3, 0.5])

# Limit, in nats: a value so unlikely is dropped, before floats lose its digits.
_HOPELESS = 1e5
# Tolerance, in nats: what a world that has fitted better is taken to lose at each later reading.
_FORGETTING = 1.0
# Tolerance: it takes so many samples to tell the weight of the worlds that fit as they do.
_WITNESSES = 6

_VALUE, _ANYWHERE, _ALL = (
    var(Auxiliary("value")),
    (TRUE, TRUE),
    (np.float64(-np.inf), np.float64(np.inf)),
)

# For a test, and a value of it that no sample has: the log of what its worlds may have gained.
Gains = Mapping[tuple[Term, Term], float]


def gained(gains: Gains, log_weight: Term, now: Evaluator, before: Floats, logs: Any) -> Gains:
    """After `log_weight` has added `logs` to the log weights `before`."""
    if not (branches := _branches(log_weight)):
        return gains
    gains, own = dict(gains), None
    for test, value, other in branches:
        try:
            if not _is_untaken(test, value, now):
                gains.pop((test, value), None)
                continue
            theirs = np.nan_to_num(now.floats(other), nan=-np.inf, neginf=-np.inf)
        except Fault:
            continue
        own = _log_total(before + logs) if own is None else own
        gain = gains.get((test, value), 0.0) + _log_total(before + theirs) - own
        gains[test, value] = gain if gain > 0 else 0.0
    return gains


def misfitted(gains: Gains, log_weight: Term, now: Evaluator, logs: Any) -> Gains:
    """With what a world gains that fits this reading perfectly, over the best few samples."""
    if not np.ndim(logs) or (best := _supremum(log_weight)) is None:
        return gains
    if best == math.inf and (best := supremum(log_weight, now)) == math.inf:
        return gains
    fit = logs.max()
    if np.count_nonzero(logs > fit - _FORGETTING) < _WITNESSES < len(logs):
        fit = np.partition(logs, -_WITNESSES)[-_WITNESSES]
    gain = gains.get(_ANYWHERE, 0.0) + best - float(fit) - _FORGETTING
    return {**gains, _ANYWHERE: gain if gain > 0 else 0.0}


def jump(term: Term, now: Evaluator, jumps: Mapping[str, float]) -> float | None:
    """How far `term` may be off in a branch that no sample takes. None if there is none.

    `jumps` has that distance for its variables.
    """
    found = [jumps[name] for name in term.names & jumps.keys()] if jumps else []
    for test, value, other in _branches(term):
        with suppress(Fault):
            if _is_untaken(test, value, now):
                # Symbols have no distance, but there is such a branch all the same.
                found.append(0.0)
                gaps = columns.numbers(now.column(other)) - columns.numbers(now.column(term))
                found.append(float(np.ravel(abs(gaps))[:: now.count // 64 + 1].mean()))
    return max(found, default=None)


def supremum(term: Term, now: Evaluator) -> float:
    """Over all values of whatever is not the same in every world."""
    known = {name: now.variables[name] for name in term.names}
    fixed = {name: const(value) for name, value in known.items() if columns.is_constant(value)}
    found = _supremum(substitute(term, fixed))
    return math.inf if found is None else found


def share(gains: Gains, samples: float) -> float:
    """Of the belief, that unseen worlds may have beyond what any error allows for."""
    odds = 8 / samples * math.expm1(min(max(gains.values(), default=0.0), 700))
    return odds / (1 + odds)


class Explorer:
    """Draws some samples from heavy tails round each law's mean, and round the tests' numbers."""

    def __init__(self, run: Run) -> None:
        terms = [term for step in run.steps for op in step.operations for term in op.terms]
        tests = [node for node in postorder(terms) if node.op in FORMULAS]
        self.has_tests = any(without_slots(test.names) for test in tests)
        latest = run.slots_at(len(run) - 1).values()
        self._landmarks = landmarks_in(tests, latest)
        draws = np.array([sum(isinstance(op, Draw) for op in s.operations) for s in run.steps])
        self._share = min(_EXPLORING, _EXPLORATIONS / max(draws[run.order].sum(), 1))

    def draw(self, operation: Draw, now: Evaluator, random: Generator) -> Drawn:
        law, *others = (
            branch.source for branch in operation.branches if chance_of(branch, now).any()
        )
        if others or not isinstance(law, Law):
            return drawn(operation.branches, now, random)
        family, count = law.family, now.count
        mean, deviation = (now.floats(f(*law.parameters)) for f in (family.mean, family.deviation))
        mean = np.rint(mean).astype(np.int64) if family.is_discrete else mean
        marks = self._landmarks[self._is_covered(law, now)]
        centres, scales = (
            np.repeat(marks, len(_NEAR)),
            np.tile(_NEAR * deviation.mean(), len(marks)),
        )
        own = Proposal(
            np.zeros(0), family.is_discrete, np.zeros(len(_SCALES)), _SCALES * deviation.mean()
        )
        far = (
            own._replace(centres=centres, scales=scales + 1e-14 * abs(centres))
            if len(marks)
            else own
        )
        plain = from_source(law, now, random, False).column
        choices = np.searchsorted([self._share / 2, self._share], random.random(count))
        values = np.choose(
            choices, [own.draw(count, random)[0] + mean, far.draw(count, random)[0], plain]
        )
        seen = Evaluator({**now.variables, _VALUE.label: values}, count, now.meter)
        reading = Observe(_VALUE, operation.branches)
        true = seen.floats(reading.log_mass if family.is_discrete else reading.log_density)
        proposed = np.logaddexp(own.log_density(values - mean), far.log_density(values))
        mixed = np.logaddexp(true + math.log1p(-self._share), proposed + math.log(self._share / 2))
        now.meter.charge(count * 2 * (own.cost + far.cost))
        return Drawn(values, np.where(true - mixed > -_HOPELESS, true - mixed, -np.inf))

    def _is_covered(self, law: Law, now: Evaluator) -> Any:
        low, high = (None if end is None else now.floats(end) for end in law.support)
        marks = self._landmarks
        return (marks >= (-np.inf if low is None else low.min())) & (
            marks <= (np.inf if high is None else high.max())
        )


def _is_untaken(test: Term, value: Term, now: Evaluator) -> bool:
    """By every sample, though some world might take it."""
    return not (columns.is_constant(now.column(test)) or now.truths(equal(test, value)).any())


@lru_cache(maxsize=256)
def _supremum(term: Term) -> float | None:
    try:
        return float(IntervalFunction([term])(dict.fromkeys(term.names, _ALL))[0][1])
    except (Unsuited, Fault):
        return None


@lru_cache(maxsize=256)
def _branches(term: Term) -> list[tuple[Term, Term, Term]]:
    """Each test in `term` with each of its values, and the term where it has that."""
    found: dict[tuple[Term, Term], None] = {}
    for node in postorder([term]):
        if node.op in ("if", "case") and without_slots(node.args[0].names):
            values: Iterable[Term] = (TRUE, FALSE) if node.op == "if" else node.args[1:-1:2]
            found.update(dict.fromkeys((node.args[0], value) for value in values))
        elif node.op in ("and", "or"):
            deciding = TRUE if node.op == "or" else FALSE
            found.update({(arg, deciding): None for arg in node.args if without_slots(arg.names)})
    pairs = list(found)[-_MOST_BRANCHES:]
    return [(test, value, replace(term, {test: value})) for test, value in pairs]


def _log_total(logs: Floats) -> float:
    top = logs.max()
    return float(top + np.log(np.exp(logs - top).sum())) if top > -np.inf else -math.inf
