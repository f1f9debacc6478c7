"""Where the samples should go, given the later readings too: a twisted particle filter.

The Kalman smoother's message psi(x) approximates the likelihood of all later readings. Each noise
is drawn from its law times that message, and weighed by its true density over the one it was drawn
from (Durbin and Koopman, 1997). Samples are resampled by their weight times psi (Whiteley and Lee,
2014). With several hypotheses there is a message for each, and one constant message stands for all
that the smoother may have missed (Hesterberg, 1995).

The weights are right for any message. A poor one costs samples, and that shows in the error.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from sitcalc.evaluate import columns
from sitcalc.evaluate.cases import NORMAL, Outcome
from sitcalc.evaluate.kalman.lattice import Lattice
from sitcalc.evaluate.kalman.mixture import Mixture, advanced
from sitcalc.evaluate.kalman.model import Model
from sitcalc.evaluate.kalman.noises import moments
from sitcalc.evaluate.kalman.reduction import Budget
from sitcalc.evaluate.kalman.smoother import Ways, grouped, iterated
from sitcalc.evaluate.kalman.states import Mode, State, divergences, unpacked
from sitcalc.evaluate.particles.drawing import Drawn, chance_of, from_sources, raised_chances
from sitcalc.evaluate.particles.evaluator import Evaluator
from sitcalc.evaluate.sampling import pick
from sitcalc.steps.distributions import Branch, Law
from sitcalc.steps.families import equal
from sitcalc.steps.logarithms import logarithm
from sitcalc.steps.operations import Draw
from sitcalc.steps.step import Run
from sitcalc.terms import ONE, TRUE, ZERO, const, var
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.names import Auxiliary

# Tunings: the path is settled to this many deviations, in at most this many rounds.
_PRECISION, _ROUNDS = 1.0, 4
# Tunings: the most hypotheses at one step, and the least share of the samples that each gets,
# unless it is this implausible for them.
_MOST_HINTS, _LEAST_SHARE, _IMPLAUSIBLE = 12, 0.01, 1e-9
# Tunings: the constant message is at most this, and adds up to about `_BLIND_TOTAL` over a run.
_BLIND, _BLIND_TOTAL = 0.2, 10.0
# Tuning: a single hypothesis goes without it through more draws than this.
_LONG = 500
# Tuning: a run of up to this many steps can afford more components and hypotheses.
_SHORT = 100

# Tuning, in nats: hypotheses this close are one.
_ALIKE = 2.0

_VALUE = var(Auxiliary("value"))


class Hint(NamedTuple):
    """One hypothesis about a step: its message about `mean`, and the rows of its noises."""

    mode: Mode
    model: Model
    mean: Floats
    message: Floats
    rows: State


class Guide:
    """`hints` are for the positions that draw, with messages whose mean under the filter is 1."""

    def __init__(self, start: Mixture, run: Run, is_thorough: bool) -> None:
        lattice = Lattice(start.states)
        is_lavish = is_thorough and len(run) <= _SHORT
        budget = Budget(most=40, tails=True) if is_lavish else Budget()
        self._most_hints = _MOST_HINTS * (3 if is_lavish else 1)
        self.mixture = advanced(start, run, lattice, budget=budget)
        models = lattice.models
        # An exact reading is met by changing a draw, which would undo that draw's guidance.
        self.has_exact_readings = any(ZERO in model.noises for model in models)
        blocks = (
            [] if self.has_exact_readings else iterated(lattice, self._hints, _PRECISION, _ROUNDS)
        )
        self.has_hard_limits = any(model.has_hard_limits for model in models)
        # On a long run, what may lie beyond a curve is left to the search for peaks.
        is_curved = len(run) <= _SHORT and any(model.has_curved_readings for model in models)
        has_long_tails = any(model.has_long_tails for model in models)
        self.knows_the_tails = self.mixture.is_plain and not (has_long_tails or is_curved)
        self.hints = {position: own for block in blocks for position, own in block.items()}
        is_sure = lattice.is_chain and len(self.hints) > _LONG
        self.blind = 0.0 if is_sure else min(_BLIND, _BLIND_TOTAL / max(len(self.hints), 1))

    @property
    def cost(self) -> float:
        """About how many times the work of blind samples guided ones take."""
        if not self.blind or not self.hints:
            return 1.3
        return 1.2 + sum(map(len, self.hints.values())) / len(self.hints)

    def _hints(self, block: list[Ways]) -> dict[int, list[Hint]]:
        ranked: dict[int, list[tuple[float, Hint]]] = {}
        for ways in (ways for ways in block if ways.model.outcomes):
            own = _distinct(ways)
            means, messages = ways.states[own, 1 : 1 + len(ways.mode.reals)], ways.messages[own]
            messages[:, 0] += ways.evidence[own]
            hints = map(
                partial(Hint, ways.mode, ways.model), means, messages, ways.rows[own].tolist()
            )
            logs = np.zeros(len(own)) if ways.are_alone else ways.smoothed.logs[own]
            for time, log, hint in zip(ways.times[own].tolist(), logs.tolist(), hints, strict=True):
                ranked.setdefault(time, []).append((-log, hint))
        return {
            time: [hint for _, hint in sorted(own, key=itemgetter(0))[: self._most_hints]]
            for time, own in ranked.items()
        }


def _distinct(ways: Ways) -> Integers:
    """The rows, but for those that lead where a heavier one of their time does."""
    if ways.are_alone:
        return np.arange(len(ways.times))
    (logs, means, covariances), (noises, variances), kept = ways.smoothed, ways.noises, []
    heaviest = np.argsort(-logs)
    for rows in grouped(ways.times[heaviest].tolist(), heaviest.tolist()).values():
        places = [0]
        if rows[1:]:
            apart = divergences(means[rows], covariances[rows])[1]
            apart += divergences(noises[rows], variances[rows])[1]
            for place, gaps in enumerate(apart.tolist()):
                if place and all(gaps[other] > _ALIKE for other in places):
                    places.append(place)
        kept += [rows[place] for place in places]
    return np.array(kept)


class GuidedDraws:
    """The draws of one step, for samples that start it as in `now`."""

    def __init__(self, hints: list[Hint], blind: float, now: Evaluator) -> None:
        self._hints, self._blind, self._start = hints, blind, now
        self._gaps = [self._gaps_from(hint, now) for hint in hints]
        # Each sample's belief in each hint, and last in none.
        self._shares: Any = None
        self.is_sure = not blind and len(hints) == 1

    def twist(self) -> Floats:
        """The log of psi. The hints overlap, so it is their largest, and not their sum."""
        now = self._start
        logs = np.full((len(self._hints) + 1, now.count), math.log(self._blind or 1e-300))
        for row, hint, gaps in zip(logs, self._hints, self._gaps, strict=False):
            size = len(hint.mean)
            log, gradient, information = unpacked(hint.message, size)
            slopes = (information * -0.5) @ gaps[:size]
            slopes += gradient[:, None]
            np.add(np.einsum("in,in->n", slopes, gaps[:size]), log, out=row)
            for name, value in hint.mode.values:
                np.copyto(row, -np.inf, where=~now.truths(equal(var(name), const(value))))
            now.meter.charge(now.count * (8 + size * (2 + size // 8)))
        if self.is_sure:
            return logs[0]
        top = np.fmax.reduce(logs)
        shares = np.exp(logs - top)
        is_plausible = shares > _IMPLAUSIBLE
        is_plausible[-1] = True
        shares += _LEAST_SHARE * is_plausible
        self._shares = shares / shares.sum(axis=0)
        return top

    def take(self, places: Integers) -> None:
        self._gaps = [gaps.take(places, axis=1) for gaps in self._gaps]
        if self._shares is not None:
            self._shares = self._shares.take(places, axis=1)

    def draw(self, operation: Draw, now: Evaluator, random: Generator) -> Drawn:
        outcomes = [hint.model.outcomes[operation.name] for hint in self._hints]
        law = operation.branches[0].source
        if len(operation.branches) == 1 and isinstance(law, Law) and _is_normal(law):
            return self._normal(law, outcomes, now, random)
        return self._mixed(operation.branches, outcomes, now, random)

    def _normal(
        self, law: Law, outcomes: list[Outcome], now: Evaluator, random: Generator
    ) -> Drawn:
        laws = [self._conditional(place, outcome) for place, outcome in enumerate(outcomes)]
        fresh = random.standard_normal(now.count)
        if self.is_sure:
            ((centre, width),) = laws
            noise = fresh * width + centre
            logs = (fresh - noise) * (fresh + noise) * 0.5 + math.log(width)
        else:
            centres, widths = zip(*laws, (0.0, 1.0), strict=True)
            followed = pick(list(self._shares), now.count, random)
            noise = fresh * np.take(widths, followed) + columns.chosen(followed, centres)
            logs = self._weighed([*(_normal_odds(noise, *law) for law in laws), 0.0])
        for gaps, hint, outcome in zip(self._gaps, self._hints, outcomes, strict=True):
            gaps[len(hint.mean) + (outcome.place or 0)] = noise
            now.meter.charge(now.count * (len(gaps) + (12 if self.is_sure else 24)))
        mean, deviation = map(now.floats, law.parameters)
        return Drawn(mean + deviation * noise, logs)

    def _weighed(self, odds: list[Any]) -> Floats:
        """The log weights, from the logs of how much likelier each hint was to draw this."""
        logs = np.log(self._shares)
        for row, own in zip(logs, odds, strict=True):
            row += own
        top = logs.max(axis=0)
        logs -= top
        shares = np.exp(logs, out=logs)
        total = shares.sum(axis=0)
        self._shares = np.divide(shares, total, out=shares)
        return -np.log(total) - top

    def _mixed(
        self,
        branches: Sequence[Branch],
        outcomes: list[Outcome],
        now: Evaluator,
        random: Generator,
    ) -> Drawn:
        """Each sample follows one hint or none, and is weighed by how all of them would draw."""
        if self._shares is None:
            self._shares = np.repeat([[1 - _LEAST_SHARE], [_LEAST_SHARE]], now.count, axis=1)
            self.is_sure = False
        shares = self._shares
        chances = [chance_of(branch, now) for branch in branches]
        raised = raised_chances(chances)
        followed = pick(list(shares), now.count, random)
        blind = pick(raised, now.count, random)
        index = np.array([outcome.branch for outcome in outcomes] + [-1]).take(followed)
        index = np.where(index < 0, blind, index)
        # A hint may name a branch that a sample cannot take. That sample is lost.
        chance = columns.chosen(index, chances) if len(branches) > 1 else chances[0]
        index = np.where(chance > 0, index, blind)
        column, _ = from_sources([b.source for b in branches], index, now, random, False)
        steered = {}
        for place, outcome in enumerate(outcomes):
            source, here = branches[outcome.branch].source, (followed == place) & (chance > 0)
            if outcome.value is not None:
                column = columns.select(here, [column, now.column(outcome.value)])
            elif outcome.place is not None and isinstance(source, Law):
                mean, deviation, scale = self._standard(place, outcome, source, now)
                centre, width = self._conditional(place, outcome)
                is_telling = (
                    _is_normal(source) or scale > 1 or width < 0.7 or abs(centre).mean() > 1
                )
                if is_telling and not source.family.is_discrete:
                    # A Gaussian may point beyond the law's ends, where every sample would be lost.
                    for end, nearer in zip(source.support, (np.maximum, np.minimum), strict=True):
                        if end is not None:
                            centre = nearer(centre, (now.floats(end) - mean) / deviation)
                    noise = centre + width * random.standard_normal(now.count)
                    column = columns.select(here, [column, mean + deviation * noise])
                    steered[place] = centre, width
        seen = now.having(_VALUE.label, column)
        odds = []
        for place, outcome in enumerate(outcomes):
            own = self._odds(place, branches[outcome.branch].source, outcome, steered, seen)
            odds.append(np.where(index == outcome.branch, own - np.log(chance), -np.inf))
        unguided = columns.chosen(index, raised) / sum(raised) / chance if branches[1:] else 1.0
        now.meter.charge(now.count * 20 * len(shares))
        logs = self._weighed([*odds, np.log(unguided)])
        return Drawn(column, np.where((chance > 0) & (logs < np.inf), logs, -np.inf))

    def _odds(
        self, place: int, source: Any, outcome: Outcome, steered: dict[int, Any], seen: Evaluator
    ) -> Any:
        """The log of how much likelier a hint is to draw each value than its branch's law is."""
        if outcome.value is not None:
            mass = seen.floats(Branch(TRUE, ONE, source).weight_at(outcome.value))
            return np.where(seen.truths(equal(_VALUE, outcome.value)), -np.log(mass), -np.inf)
        if outcome.place is None:
            return 0.0
        values = np.nan_to_num(columns.loose_floats(seen.variables[_VALUE.label]))
        mean, deviation, _ = self._standard(place, outcome, source, seen)
        noise = self._gaps[place][len(self._hints[place].mean) + outcome.place]
        noise[:] = np.nan_to_num((values - mean) / deviation)
        if place not in steered:
            return 0.0
        centre, width = steered[place]
        if _is_normal(source):
            return _normal_odds(noise, centre, width)
        fresh = (noise - centre) / width
        plain = seen.having(_VALUE.label, values)
        log = plain.floats(logarithm(Branch(TRUE, ONE, source).weight_at(_VALUE)))
        return -fresh * fresh / 2 - log - np.log(width * deviation * math.sqrt(math.tau))

    def _standard(
        self, place: int, outcome: Outcome, law: Law, now: Evaluator
    ) -> tuple[Any, Any, int]:
        """The mean and the deviation that a hint gives a law, and how far it has widened it."""
        scale = self._hints[place].model.scales[outcome.place or 0]
        mean, deviation = map(now.floats, moments(law))
        return mean, deviation * scale, scale

    def _conditional(self, place: int, outcome: Outcome) -> tuple[Floats, float]:
        """The mean and the deviation of a standard noise, under one hint."""
        hint, earlier = self._hints[place], outcome.place or 0
        count = len(hint.mean) + earlier
        start = earlier * (len(hint.mean) + 2) + earlier * (earlier - 1) // 2
        own, curvature, *coupling = hint.rows[start : start + count + 2]
        precision = 1 + max(curvature, 0.0)
        centre = np.multiply(coupling, -1 / precision) @ self._gaps[place][:count]
        centre += own / precision
        return centre, precision**-0.5

    @staticmethod
    def _gaps_from(hint: Hint, now: Evaluator) -> Floats:
        """A row for each real less its mean, and room for the noises."""
        gaps = np.empty((hint.model.size, now.count))
        for row, name, mean in zip(gaps, hint.mode.reals, hint.mean.tolist(), strict=False):
            column = now.variables[name]
            if not columns.is_continuous(column):
                column = np.nan_to_num(columns.loose_floats(column), nan=mean)
            np.subtract(column, mean, out=row)
        return gaps


def _normal_odds(noise: Floats, centre: Floats, width: float) -> Floats:
    """The log of a normal density over the standard one."""
    fresh = (noise - centre) * (1 / width)
    return (noise - fresh) * (noise + fresh) * 0.5 - math.log(width)


def _is_normal(source: Any) -> bool:
    return isinstance(source, Law) and source.family is NORMAL and not source.is_cut
