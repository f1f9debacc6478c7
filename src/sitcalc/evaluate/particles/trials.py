"""Populations that go through one run in different ways, and are held against each other.

Guided samples do best under sharp sensors, but go only where the Kalman smoother has looked. Blind
ones reach into every tail. Where both leave signs of unseen worlds, a third population searches for
those. Each estimates the total weight without bias, so one that finds clearly less than another has
missed some of the best worlds. Samples without a guide go through again with a lookahead, where
later readings have left few of their families.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sitcalc import progress
from sitcalc.evaluate.block import Settings
from sitcalc.evaluate.kalman.bounds import bounds_after
from sitcalc.evaluate.kalman.mixture import Mixture
from sitcalc.evaluate.particles import budget
from sitcalc.evaluate.particles.estimates import evidence, hardest, lead
from sitcalc.evaluate.particles.explorer import Explorer
from sitcalc.evaluate.particles.filter import Extinct, Filter, Plan
from sitcalc.evaluate.particles.guide import Guide
from sitcalc.evaluate.particles.lookahead import Trail
from sitcalc.evaluate.particles.plans import fitted_proposals, guide_of, planned, scaled, work_of
from sitcalc.evaluate.particles.population import BATCHES, Population, pooled
from sitcalc.evaluate.particles.quasi import QuasiRandom
from sitcalc.steps.step import Run

# Tunings: a population that has been down to fewer effective samples is made so much larger.
_COMFORTABLE, _GROWTH = 200, 8
# Tuning: a tracker is content with so many, which keeps the error of a belief under 0.1.
_AMPLE = 800
# Tuning: guided samples must be so many times as efficient, for blind ones miss less, and gain
# more from even noises.
_GUIDED_EDGE = 3
# Tuning, in nats: what samples must find beyond the weight of the Kalman filter to overrule it.
_AHEAD = 3.0
# Tuning: a run of up to this many steps is searched even where no sign calls for it.
_SHORT = 60
# Tuning: unseen worlds are searched for if they may have this share of the belief.
UNSEEN = 5e-3
# Tunings: a lookahead is learnt where under this share of the samples count as independent, and
# again, at most so often in all, while they are few and it has made them so many times more.
_WASTEFUL, _ROUNDS, _HEALTHIER = 1 / 8, 3, 1.5
# Limit: the samples at all positions together, of a run that keeps its trail.
_LONGEST_TRAIL = 20_000_000


class Trial(NamedTuple):
    plan: Plan
    samples: Filter
    recorder: Any = None

    @property
    def missed(self) -> float:
        """More batches make up for scouts that are few, but not for worlds that are unseen."""
        batches = BATCHES if self.plan.is_eager else 1
        return self.samples.unseen + self.samples.population.undercounted.share / batches

    @property
    def health(self) -> float:
        return min(self.samples.narrowest, self.samples.population.independent)


class Recording(NamedTuple):
    """For questions about every point: a `new` recorder, and the plan for a guide or for none.

    Unless it `is_smooth`, the samples must stay where the readings so far put the belief.
    """

    new: Callable[[], Any]
    plan: Callable[[Run, Guide | None], Plan]
    largest: int
    is_smooth: bool


class Trials:
    """`best` is one of `all`, or None if they have all died. Then `failure` says where.

    They start from nothing, or go on from those `before`, which took `age` steps.
    """

    def __init__(
        self,
        run: Run,
        settings: Settings,
        before: Trials | None = None,
        age: int = 0,
        recording: Recording | None = None,
    ) -> None:
        self._run, self._settings, self._age, self._recording = run, settings, age, recording
        is_brief = settings.is_live and settings.tolerance is None
        self._work = budget.LIVE_WORK if is_brief else budget.USUAL_WORK
        self._proposals = {} if before else fitted_proposals(run, settings.seed)
        start = before.mixture if before else None if self._proposals else Mixture()
        self.guide = guide_of(start, run)
        self.mixture: Mixture | None = self.guide.mixture if self.guide else None
        self.all: list[Trial] = []
        self.best: Trial | None = None
        self.failure: str = before.failure if before else ""
        if before is None:
            self._begin()
        elif before.best:
            self._go_on(before)
        if self.best is None:
            # The mixture may stand in for them, and it has weight even where no world is.
            bounds_after({}, run)
        self._first_health: float = before._first_health if before else self._health

    @property
    def thinning(self) -> float:
        """How many times as many samples a fresh start gave, unless there are still plenty."""
        return 1.0 if self._health > _AMPLE else (self._first_health + 1) / (self._health + 1)

    @property
    def rivals(self) -> list[Trial]:
        """The other populations, unless they have surely found less weight."""
        return [t for t in self.all if t is not self.best and not self._is_behind(t)]

    @property
    def stand_in(self) -> Mixture | None:
        """For samples that cannot tell their error, unless even they have found more weight."""
        if self.best and self.mixture:
            logs = [component.log_weight for component in self.mixture.components()]
            if self.best.samples.population.log_total > np.logaddexp.reduce(logs) + _AHEAD:
                return None
        return self.mixture

    @property
    def cost(self) -> int:
        """Of one more batch like the best."""
        assert self.best
        return self.best.samples.meter.spent + 10 * len(self.best.samples.logs)

    def pooled(self, aim: float, series: int = 0) -> tuple[Population, bool]:
        """Batches like the best, and whether they can tell their error.

        They are enough for the hardest question, whose answer is one half, or as many as can be
        afforded. Each `series` is independent of the others.
        """
        assert self.best
        plan, first, _ = self.best
        room = budget.MOST_VALUES // (len(first.variables) + 4)
        most = min(min(budget.MOST_SAMPLES, room) // len(first.logs), self._work // self.cost)
        needed = math.ceil(1.05 * (2 / max(aim, 1e-9)) ** 2 / first.population.independent)
        if plan.is_eager and 2 * most >= BATCHES:
            most = max(most, BATCHES)
        count = 1 if self._settings.samples or self._age else max(min(needed, most), 1)
        parts, is_vouched = [] if series else [first.population], first.is_vouched
        while len(parts) < count:
            if (trial := self._tried(plan, None, len(parts), count, series)) is None:
                # Leaving out the unlucky ones would bias the answer, so take one large population.
                large = self._tried(scaled(plan, count), None, 0, 1, series)
                samples = large.samples if large else first
                return samples.population, bool(large) and samples.is_vouched
            parts.append(trial.samples.population)
            is_vouched &= trial.samples.is_vouched
            if len(parts) == BATCHES < count:
                count = min(count, math.ceil(BATCHES * (hardest(parts) / aim) ** 2))
        return pooled(parts), is_vouched

    @property
    def _health(self) -> float:
        return self.best.health if self.best else 0.0

    def _begin(self) -> None:
        """Try each way once, and then with more samples while the best is short of them."""
        plans, blind = self._ways(0)
        plans = list(map(self._practised, plans))
        plain = self.best
        is_called_for = plain is not None and plain.missed > UNSEEN
        if is_called_for or len(self._run) <= _SHORT:
            explorer = Explorer(self._run)
            if is_called_for or plain is None or explorer.has_tests:
                searching = self._practised(replace(blind, explorer=explorer))
                # It costs far more, so it grows only for worlds that the others do not reach.
                if plain is None or plain.samples.unseen > UNSEEN or self._is_behind(plain):
                    plans.insert(0, searching)
        if not self._settings.samples:
            self._grow(plans)

    def _practised(self, plan: Plan) -> Plan:
        """Tries `plan`, and again with what that shows of the readings to come. Gives the last."""
        may_look_ahead = not (plan.guide or (self._recording and not self._recording.is_smooth))
        rounds = _ROUNDS if may_look_ahead and sum(plan.sizes) <= _LONGEST_TRAIL else 0
        health = 0.0
        for left in range(rounds, -1, -1):
            samples = Filter(Population.of(plan.sizes[0]))
            samples.trail = trail = Trail(plan.sizes[0]) if left else None
            trial, samples.trail = self._consider(plan, samples), None
            if not (trial and trail and trial.health > _HEALTHIER * health):
                break
            enough = _COMFORTABLE if health or plan.explorer else _WASTEFUL * plan.sizes[-1]
            is_content = (health := trial.health) >= enough and trial.missed <= UNSEEN
            if is_content or not (lookahead := trail.lookahead(samples.logs)):
                break
            plan = replace(plan, lookahead=lookahead)
        return plan

    def _go_on(self, before: Trials) -> None:
        """Each way has its own samples, or the best if those have fallen behind."""
        assert before.best
        plans, blind = self._ways(len(before.best.samples.logs))
        live, starts = [before.best, *before.rivals], []
        for plan in plans:
            own = (trial for trial in live if bool(trial.plan.guide) == bool(plan.guide))
            starts.append(next(own, before.best).samples)
            self._consider(plan, starts[-1].copy())
        # However few they are, those that have found most weight may know of what the others miss.
        heaviest = max((trial.samples for trial in live), key=lambda s: s.population.log_total)
        if heaviest not in starts and len(plans) > 1:
            self._consider(blind, heaviest.copy())

    def _ways(self, brought: int) -> tuple[list[Plan], Plan]:
        """The plans that can be afforded, and the blind one in any case."""
        guided, blind = (self._plan(guide, brought) for guide in (self.guide, None))
        blind = replace(blind, knows_the_tails=guided.knows_the_tails)
        if not guided.guide:
            return [blind], blind
        is_affordable = self._settings.samples or work_of(blind) <= 2 * self._work
        return [guided, blind] if is_affordable else [guided], blind

    def _grow(self, plans: list[Plan]) -> None:
        is_needed = self._settings.tolerance is not None or not (self.best or self.guide)
        limit = budget.MOST_WORK // 2 if is_needed else 2 * budget.USUAL_WORK
        largest = self._recording.largest if self._recording else budget.LARGEST_BATCH
        while plans and not (self.best and self.best.health >= _COMFORTABLE):
            plan = plans.pop(0)
            # More samples do not help where there were enough, and they missed the best worlds.
            own = (trial for trial in self.all if trial.plan is plan and trial.samples.is_vouched)
            if any(map(self._is_behind, own)):
                continue
            if (factor := min(_GROWTH, limit // work_of(plan), largest // plan.sizes[-1])) >= 2:
                plans.append(scaled(plan, int(factor)))
                self._consider(plans[-1])

    def _plan(self, guide: Guide | None, brought: int) -> Plan:
        if self._recording:
            return replace(self._recording.plan(self._run, guide), proposals=self._proposals)
        return planned(self._run, guide, self._settings, self._work, self._proposals, brought)

    def _is_behind(self, trial: Trial) -> bool:
        assert self.best
        return bool(_lead(self.best, trial) > 1)

    def _consider(self, plan: Plan, start: Filter | None = None) -> Trial | None:
        if trial := self._tried(plan, start):
            self.all.append(trial)
            if self.best is None or _is_better(trial, self.best):
                self.best = trial
        return trial

    def _tried(
        self, plan: Plan, start: Filter | None, number: int = 0, total: int = 1, series: int = 0
    ) -> Trial | None:
        purpose = self._age, len(self.all), plan.sizes[0], number, series
        random = QuasiRandom(self._settings.seed, *purpose)
        samples = start or Filter(Population.of(plan.sizes[0]))
        recorder = self._recording.new() if self._recording else None
        try:
            samples.carry_out(plan, random, partial(_report, number, total), recorder)
        except Extinct as extinct:
            self.failure = str(extinct)
            return None
        return Trial(plan, samples, recorder)


def _report(number: int, total: int, done: int, steps: int) -> None:
    progress.advance(number + done / steps, total)


def _lead(trial: Trial, rival: Trial) -> Any:
    return lead(evidence(trial.samples.population), evidence(rival.samples.population))


def _is_better(trial: Trial, rival: Trial) -> bool:
    if abs(ahead := _lead(trial, rival)) > 1:
        return bool(ahead > 0)
    if all(one.health >= _COMFORTABLE and one.samples.unseen <= UNSEEN for one in (trial, rival)):
        return _efficiency(trial) > _efficiency(rival)
    return _error(trial) < _error(rival)


def _error(trial: Trial) -> float:
    """Roughly that of a belief of one half."""
    return 2 / math.sqrt(trial.health + 1) + trial.missed + (not trial.samples.is_vouched)


def _efficiency(trial: Trial) -> float:
    spent = trial.samples.meter.spent * (_GUIDED_EDGE if trial.plan.guide else 1)
    return trial.samples.population.independent / spent
