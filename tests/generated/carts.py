"""Random carts that are linear but for rare events, each with its truth from a sum over all events.

Nothing here comes from the product. Each sequence of events has a textbook Kalman filter, whose
state also holds every earlier place, so that the last one is the smoother too.
"""

import random
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from generated.lines import FAULT_BIAS, FRAMES
from scipy import special, stats


class Stage(NamedTuple):
    """For each sequence of events: its weight, whether it has a fault, and the place's law."""

    weights: Any
    faults: Any
    means: Any
    deviations: Any


class Truth(NamedTuple):
    filtered: list
    smoothed: list
    log_evidence: float

    def rows(self, smooth):
        return self.smoothed if smooth else self.filtered

    def above(self, place, smooth=False):
        rows = self.rows(smooth)
        return np.array([r.weights @ stats.norm.sf(place, r.means, r.deviations) for r in rows])

    def broken(self):
        return np.array([row.weights @ row.faults for row in self.filtered])

    def mean(self, smooth=False):
        return np.array([row.weights @ row.means for row in self.rows(smooth)])


class Cart:
    """Its rare `event` is an outlier of the sensor, a kick, or the start or the end of a fault."""

    slack = 1e-10

    def __init__(self, seed, *, cycles=None, event=None, frame=None):
        source = random.Random(seed)
        drawn = source.choice([4, 9, 13]), source.choice(["outlier", "kick", "fault"])
        self.cycles, self.event = cycles or drawn[0], event or drawn[1]
        self.chance = source.choice(["0.2", "0.01", "0.000001"])
        self.start, self.push, self.error, self.wide = (
            source.choice(own) for own in ([1, 30], [0.05, 0.3], [0.1, 0.5], [3, 20])
        )
        drawn_frame = source.choice(FRAMES)
        self.origin, self.unit = map(Decimal, frame or drawn_frame)
        self.readings = self._simulate(source)
        self.threshold = round(self.truths[0].mean()[-1] + source.uniform(-0.1, 0.1), 2)

    def __repr__(self):
        return (
            f"{self.event} of chance {self.chance}, {self.cycles} cycles,"
            f" origin {self.origin}, unit {self.unit}"
        )

    @property
    def text(self):
        def law(event, mean, deviation):
            usual, rare = (f"normal({mean}, {own} * {unit})" for own in (deviation, self.wide))
            either = f"mixture([(1 - {self.chance})::{usual}, {self.chance}::{rare}])"
            return either if event == self.event else usual

        unit, fault = f"{self.unit:f}", self.chance if self.event == "fault" else 0
        seen = f"x + if(broken, {FAULT_BIAS} * {unit}, 0)"
        return f"""
            fluent(x). prior(x, normal({self.origin}, {self.start} * {unit})).
            fluent(v). prior(v, normal(0, {unit})).
            fluent(broken). initially(broken, false).
            action(tick(_)). noise(tick(W), W, {law("kick", 0, self.push)}).
            ssa(x, tick(W), x + v + W / 2). ssa(v, tick(W), v + W).
            ssa(broken, tick(_), bernoulli(if(broken, 0.9, {fault}))).
            action(fix(_)). reading(fix(Z), Z, {law("outlier", seen, self.error)}).
        """

    @property
    def history(self):
        fixes = [f"fix({self.origin + self.unit * Decimal(str(z)):f})" for z in self.readings]
        return [action for fix in fixes for action in ("tick(_)", fix)]

    @property
    def formula(self):
        return f"x > {self.origin + self.unit * Decimal(str(self.threshold)):f}"

    def _simulate(self, source):
        """Events come often, however rare the theory takes them to be."""
        x, v, is_on, readings = source.gauss(0, self.start), source.gauss(0, 1), False, []
        for _ in range(self.cycles):
            happens = source.random() < 0.2
            push = source.gauss(0, self.wide if happens and self.event == "kick" else self.push)
            x, v, is_on = x + v + push / 2, v + push, is_on != (happens and self.event == "fault")
            error = self.wide if happens and self.event == "outlier" else self.error
            readings.append(round(source.gauss(x + FAULT_BIAS * is_on, error), 3))
        return readings

    @cached_property
    def truths(self):
        """The state is the speed and then each place so far."""
        size, chance = self.cycles + 2, float(self.chance)
        logs, faults = np.zeros(1), np.zeros(1, bool)
        means, covariances = np.zeros((1, size)), np.zeros((1, size, size))
        covariances[0, 0, 0], covariances[0, 1, 1] = 1, self.start**2

        def stage(place):
            deviations = np.sqrt(covariances[:, place, place])
            return Stage(special.softmax(logs), faults, means[:, place], deviations)

        filtered = [stage(1)]
        for place, z in enumerate(self.readings, 2):
            happens = np.repeat([False, True], len(logs))
            logs, faults, means, covariances = (
                np.concatenate([own, own]) for own in (logs, faults, means, covariances)
            )
            chances = np.where(faults, 0.9, chance)
            logs = logs + np.log(np.where(happens, chances, 1 - chances))
            faults = happens & (self.event == "fault")
            push, error = (
                np.where(happens & (self.event == event), self.wide, usual) ** 2
                for event, usual in (("kick", self.push), ("outlier", self.error))
            )
            move, effect = np.eye(size), np.zeros(size)
            move[place, [0, place - 1]], effect[[0, place]] = 1, (1, 0.5)
            means = means @ move.T
            noise = push[:, None, None] * np.outer(effect, effect)
            covariances = move @ covariances @ move.T + noise
            filtered.append(stage(place))
            news = z - means[:, place] - FAULT_BIAS * faults
            variances = covariances[:, place, place] + error
            gains = covariances[:, place] / variances[:, None]
            logs = logs + stats.norm.logpdf(news, 0, np.sqrt(variances))
            means = means + gains * news[:, None]
            covariances = covariances - gains[:, :, None] * covariances[:, None, place]
            filtered.append(stage(place))
        smoothed = [stage((row + 3) // 2) for row in range(len(filtered))]
        log_evidence = special.logsumexp(logs) - self.cycles * np.log(float(self.unit))
        return (Truth(filtered, smoothed, log_evidence),)
