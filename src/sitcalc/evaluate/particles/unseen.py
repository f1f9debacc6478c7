"""What the samples have not drawn: how much it could matter.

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
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate import columns
from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.intervals import ANY, IntervalFunction
from sitcalc.evaluate.particles.evaluator import Evaluator
from sitcalc.steps.families import equal
from sitcalc.steps.operations import Draw
from sitcalc.terms import FALSE, TRUE, Term, const, postorder, replace, substitute
from sitcalc.terms.arrays import Floats
from sitcalc.terms.names import without_slots
from sitcalc.terms.values import Fault

# Limit: the branches of one likelihood that are watched.
_MOST_BRANCHES = 16
# Tolerance, in nats below the best sample.
_HOPELESS = 30
# Tolerance, in nats: what a world that has fitted better is taken to lose at each later reading.
_FORGETTING = 1.0
# Tolerance: it takes so many samples to tell the weight of the worlds that fit as they do.
_WITNESSES = 6

_ANYWHERE = TRUE, TRUE


class Signs(NamedTuple):
    """What a population has met on its way.

    `gains` are for a test, and a value of it that no sample has: the log of what its worlds may
    have gained. `jumps` are for the variables that rest on an effect with a branch that no sample
    took: how far off that branch is.
    """

    gains: Mapping[tuple[Term, Term], float] = {}
    jumps: Mapping[str, float] = {}

    def share(self, samples: float) -> float:
        """Of the belief, that unseen worlds may have beyond what any error allows for."""
        odds = 8 / samples * math.expm1(min(max(self.gains.values(), default=0.0), 700))
        return odds / (1 + odds)

    def jump(self, term: Term, now: Evaluator) -> float | None:
        """How far `term` may be off in a branch that no sample takes. None if there is none."""
        found = [self.jumps[name] for name in term.names & self.jumps.keys()]
        for test, value, other in _branches(term):
            with suppress(Fault):
                if _is_untaken(test, value, now):
                    # Symbols have no distance, but there is such a branch all the same.
                    found.append(0.0)
                    gaps = columns.numbers(now.column(other)) - columns.numbers(now.column(term))
                    found.append(float(np.fmax(abs(gaps), 0).mean()))
        return max(found, default=None)

    def assigned(self, values: Mapping[str, Term], now: Evaluator) -> Signs:
        jumps = {**self.jumps, **{name: self.jump(term, now) for name, term in values.items()}}
        return Signs(self.gains, {name: jump for name, jump in jumps.items() if jump is not None})

    def drawn(self, draw: Draw) -> Signs:
        jumps = [self.jumps[name] for name in draw.reads & self.jumps.keys()]
        return Signs(self.gains, {**self.jumps, draw.name: max(jumps)}) if jumps else self

    def weighed(self, log_weight: Term, now: Evaluator, before: Floats, logs: Any) -> Signs:
        """After `log_weight` has added `logs` to the log weights `before`."""
        if not (branches := _branches(log_weight)):
            return self
        gains, own = dict(self.gains), None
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
        return Signs(gains, self.jumps)

    def fitted(
        self, log_weight: Term, now: Evaluator, before: Floats, logs: Any, knows_the_tails: bool
    ) -> Signs:
        """With what a world gains that fits this reading perfectly, over the best few samples.

        A guide `knows_the_tails` of normal noises and sensors, but not what lies beyond a jump.
        """
        has_jumps = not self.jumps.keys().isdisjoint(log_weight.names)
        if (knows_the_tails and not has_jumps) or not np.ndim(logs):
            return self
        best = _supremum(log_weight)
        if best is None or (best == math.inf and (best := supremum(log_weight, now)) == math.inf):
            return self
        # A sample that fits, but is hopeless, does not speak for likelier ways to get there.
        logs = np.where(before > before.max() - _HOPELESS, logs, -np.inf)
        fit = logs.max()
        if (
            np.count_nonzero(logs > fit - _FORGETTING)
            < _WITNESSES
            < np.count_nonzero(logs > -np.inf)
        ):
            fit = np.partition(logs, -_WITNESSES)[-_WITNESSES]
        gain = self.gains.get(_ANYWHERE, 0.0) + best - float(fit) - _FORGETTING
        return Signs({**self.gains, _ANYWHERE: gain if gain > 0 else 0.0}, self.jumps)


def supremum(term: Term, now: Evaluator) -> float:
    """Over all values of whatever is not the same in every world."""
    known = {name: now.variables[name] for name in term.names}
    fixed = {name: const(value) for name, value in known.items() if columns.is_constant(value)}
    found = _supremum(substitute(term, fixed))
    return math.inf if found is None else found


def _is_untaken(test: Term, value: Term, now: Evaluator) -> bool:
    """By every sample, though some world might take it."""
    return not (columns.is_constant(now.column(test)) or now.truths(equal(test, value)).any())


@lru_cache(maxsize=256)
def _supremum(term: Term) -> float | None:
    try:
        return float(IntervalFunction([term])(dict.fromkeys(term.names, ANY))[0][1])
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
