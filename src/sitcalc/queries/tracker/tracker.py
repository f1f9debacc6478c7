"""The tracker: what it does with an action, and where each answer comes from."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sitcalc.deadline import deadline
from sitcalc.errors import QueryError
from sitcalc.evaluate.block import Settings
from sitcalc.evaluate.kalman.mixture import FAILURES, Mixture, advanced, exactly
from sitcalc.evaluate.parts import draws_reals, may_stop
from sitcalc.evaluate.probability import probability
from sitcalc.evaluate.straight_line import NO_VALUE
from sitcalc.evaluate.sweep import Sweep
from sitcalc.history import Action, Actions, read_history
from sitcalc.queries.belief import Approximation, Belief, stepwise, vouched, warn_if_poor
from sitcalc.queries.expressions import expressions_in, one_or_several
from sitcalc.queries.failures import explained
from sitcalc.queries.posterior import JointPosterior, Posterior, Source, marginal
from sitcalc.queries.tracker.follower import WINDOW, Follower, cells_of
from sitcalc.queries.tracker.log import Links, Log
from sitcalc.queries.tracker.reach import Reach, united
from sitcalc.steps import Regressor
from sitcalc.steps.past import mentions_past
from sitcalc.steps.rulebook import Ruled, ground_actions
from sitcalc.steps.step import Run
from sitcalc.terms import Term

_NOTHING: frozenset[str] = frozenset()


class _Settled(NamedTuple):
    """The `sweep` has gone as far as `reach`, and the `follower` to the end of the `log`.

    Without a follower the sweep is at the end, and another is tried after `retry` actions.
    It `is_linear` until an exact one has failed.
    """

    log: Log
    symbols: frozenset[str]
    reach: Reach
    sweep: Sweep
    follower: Follower | None = None
    retry: int = 0
    is_linear: bool = True


# What is settled; how many actions have gone by their routes since, those, and the state they left.
_Now = tuple[_Settled, int, Links, Any]


class Tracker:
    """Carries the belief forward, so that an action costs the same however many came before.

    It holds only the fluents that have mattered so far. When another is first needed, on which its
    history bears, it goes through that history once more. Its state changes in one assignment, so
    neither an error nor Ctrl-C can leave it halfway.

    >>> tracker = sitcalc.load("examples/cart.pl").track()
    >>> tracker.do("tick(_)").do(("gps", 1.1)).posterior(["x", "v"]).mean.round(2)
    array([1.1, 1. ])
    """

    _now: _Now

    def __init__(self, regressor: Regressor, settings: Settings) -> None:
        self._regressor, self._settings = regressor, replace(stepwise(settings), is_live=True)
        self._has_warned = False
        run = Reach().replay(regressor, log := Log())
        with explained(log.place):
            self._keep(
                _Settled(log, _NOTHING, Reach().having_drawn(run), Sweep(run, self._settings))
            )

    def __repr__(self) -> str:
        return f"<Tracker after {_settled(self._now).log.length} actions>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _resumed, (self._regressor, self._settings, self.history)

    @property
    def history(self) -> list[str]:
        actions = read_history(_settled(self._now).log.since(0))
        return ground_actions(self._regressor.rulebook.ruled(actions))

    def do(self, action: Action, *, timeout: float | None = None) -> Tracker:
        """Take in one action. If it is refused, the tracker is as it was.

        >>> tracker = sitcalc.load("examples/wall.pl").track()
        >>> tracker.do("fwd(4)").do(("sonar", 1.5)).history
        ['fwd(4)', 'sonar(1.5)']
        """
        settled, count, links, state = self._now
        if state is not None and timeout is None:
            key, cells = cells_of(action)
            fork = settled.follower and settled.follower.routes.get(key)
            if fork and (route := fork.routes.get(fork.fixed(cells))):
                try:
                    state = route.code(state, numbers := [*map(float, route.numbers(cells))])
                except NO_VALUE:
                    state = None
                if state is not None and math.isfinite(sum(state, sum(numbers))):
                    now = settled, count + 1, (action, links), state
                    self._now = now if count < WINDOW else (_settled(now), 0, None, state)
                    return self
        with deadline(timeout):
            self._keep(self._after(_settled(self._now), [action], _NOTHING, action))
        return self

    def do_all(self, actions: Actions, *, timeout: float | None = None) -> Tracker:
        """Take in all of these actions, or none.

        >>> tracker = sitcalc.load("examples/wall.pl").track()
        >>> tracker.do_all("fwd(4), sonar(1.5)")
        <Tracker after 2 actions>
        """
        with deadline(timeout):
            self._keep(self._after(_settled(self._now), actions, _NOTHING))
        return self

    def bel(
        self, formula: str, *, given: str | None = None, timeout: float | None = None
    ) -> Belief:
        """The belief in `formula` now.

        >>> tracker = sitcalc.load("examples/wall.pl").track()
        >>> tracker.do("fwd(4)").bel("h = 0")
        0.2
        """
        with deadline(timeout):
            terms = self._terms([formula] if given is None else [formula, given], is_formula=True)
            settled = self._state
            with explained(settled.log.place):
                estimate = vouched(probability(settled.sweep, *terms), self._settings)
        belief = Belief(*estimate, settled.sweep.why(self._regressor.fluents_in(terms)))
        self._has_warned = self._has_warned or warn_if_poor(belief, self._settings)
        return belief

    def posterior(
        self, expr: str | Sequence[str], *, timeout: float | None = None
    ) -> Posterior | JointPosterior:
        """The distribution of an expression now, or the joint one of a list or of "x, y".

        >>> tracker = sitcalc.load("examples/wall.pl").track()
        >>> tracker.do("fwd(4)").posterior("h").mean
        3.2
        """
        expr = one_or_several(expr)
        key = tuple(expr) if type(expr) is list else expr
        settled, count, _, state = now = self._now
        if state is not None and type(key) in (tuple, str):
            follower: Any = settled.follower
            view = follower.views.get(key)
            if view and settled.log.length + count < follower.due:
                moments = np.array(view.mean(state)), np.array(view.covariance(state))
                moments[1].shape = view.shape
                return marginal(expr, partial(self._source, now, key, timeout), moments)
        with deadline(timeout):
            terms, found = self._terms(expressions_in(expr), is_formula=False), None
            settled = _settled(self._now)
            if settled.follower:
                follower = settled.follower.checked(self._regressor, settled.log, self._settings)
                self._keep(settled._replace(follower=follower))
                found = follower.moments(key, terms)
            source = partial(self._source, self._now, key, timeout)
            return marginal(expr, source if found else source(), found)

    @property
    def log_evidence(self) -> Approximation:
        settled = self._state
        with explained(settled.log.place):
            return Approximation(*settled.sweep.log_weight(), settled.sweep.why())

    def copy(self) -> Tracker:
        """A tracker that goes its own way from here.

        >>> tracker = sitcalc.load("examples/wall.pl").track()
        >>> tracker.copy().do("fwd(4)").history, tracker.history
        (['fwd(4)'], [])
        """
        twin = Tracker.__new__(Tracker)
        vars(twin).update(vars(self))
        return twin

    __copy__ = copy

    @property
    def _state(self) -> _Settled:
        """With the sweep at the end of the log."""
        return self._caught_up(self._now)

    def _keep(self, settled: _Settled) -> None:
        states = settled.follower.mixture.states if settled.follower else ()
        self._now = settled, 0, None, states[0] if len(states) == 1 else None

    def _source(self, now: _Now, expr: Any, timeout: float | None) -> Source:
        """What a posterior needs beyond its moments. The tracker may have moved on since."""
        with deadline(timeout):
            settled = self._caught_up(now)
            terms = [
                self._regressor.term(text, False, settled.symbols) for text in expressions_in(expr)
            ]
            origin = partial(_origin, self._regressor, settled.log)
            return Source.of(settled.sweep, terms, settled.log.place, timeout, origin)

    def _terms(self, texts: list[str], is_formula: bool) -> list[Term]:
        """Read queries, and start to hold the fluents that they mention."""
        settled = self._now[0]
        terms = [self._regressor.term(text, is_formula, settled.symbols) for text in texts]
        if any(map(mentions_past, terms)):
            raise QueryError("a tracker keeps no past, so it refuses `after`. Ask the theory.")
        self._carry(self._regressor.fluents_in(terms))
        return terms

    def _carry(self, fluents: frozenset[str]) -> None:
        settled = self._now[0]
        if not fluents <= (settled.follower or settled).reach.kept:
            self._keep(self._after(_settled(self._now), (), fluents))

    def _after(
        self, old: _Settled, actions: Actions, asked: frozenset[str], action: Action | None = None
    ) -> _Settled:
        """`action` is the only one of `actions`, if a route may be learnt from it."""
        regressor = self._regressor
        ruled = regressor.rulebook.ruled(read_history(actions), old.log.length)
        is_one = action is not None and len(ruled.history) == 1
        is_tuple = is_one and type(action) is tuple and all(type(c) is not list for c in action)
        log = old.log.extended([action] if is_tuple and action else ground_actions(ruled))
        new = old._replace(log=log, symbols=united(old.symbols, ruled.symbols) or _NOTHING)
        if old.follower is None:
            return self._with_follower(self._swept(new, ruled, asked))
        reach, run = old.follower.reach.onward(regressor, ruled, asked)
        start = Mixture() if run is None else old.follower.mixture
        if run is None:
            reach = reach.having_drawn(run := reach.replay(regressor, log))
        mixture = _followed(start, run, None)
        if mixture is None or (old.follower.mixture.is_exact and not mixture.is_exact):
            # An exact method may yet apply, or the action may have to be refused.
            new = self._swept(new._replace(follower=None), None, reach.kept)
            return self._with_follower(new._replace(retry=log.length * (2 - bool(mixture))))
        new = new._replace(follower=old.follower.moved(reach, mixture))
        if not mixture.is_plain and any(map(may_stop, run.steps)):
            return self._swept(new, None, reach.kept)
        if is_one and new.follower:
            new.follower.learn_route(regressor, action or "", ruled)
        return new

    def _caught_up(self, now: _Now) -> _Settled:
        """With the sweep at the end of the log."""
        settled = _settled(now)
        if settled.follower and settled.reach[:2] != settled.follower.reach[:2]:
            settled = self._swept(settled, None, settled.follower.reach.kept)
            if now is self._now:
                self._keep(settled)
        return settled

    def _swept(self, settled: _Settled, ruled: Ruled | None, asked: frozenset[str]) -> _Settled:
        """`ruled` has the actions that the sweep has yet to see, if they are at hand."""
        regressor, log, reach = self._regressor, settled.log, settled.reach
        if ruled is None:
            ruled = regressor.rulebook.ruled(read_history(log.since(reach.length)), reach.length)
        reach, run = reach.onward(regressor, ruled, asked)
        with explained(log.place):
            if run is None or (settled.sweep.has_reals and reach.meets_tie(regressor, log, run)):
                whole = reach.replay(regressor, log)
                sweep, reach = Sweep(whole, self._settings), reach.having_drawn(whole)
            else:
                sweep = settled.sweep.after(run, partial(reach.replay, regressor, log))
        return settled._replace(reach=reach, sweep=sweep)

    def _with_follower(self, settled: _Settled) -> _Settled:
        """One serves a linear theory, and one that nothing but the last rung holds."""
        settings, sweep, length = self._settings, settled.sweep, settled.log.length
        is_linearized = settings.method == "linearized"
        if not is_linearized and (settings.method or settings.samples or settings.tolerance):
            return settled
        is_approximate = is_linearized or sweep.holds_approximation
        if length < settled.retry or not (
            sweep.has_reals and (is_approximate or settled.is_linear)
        ):
            return settled
        run = settled.reach.replay(self._regressor, settled.log)
        if not any(map(draws_reals, run.steps)):
            return settled._replace(retry=2 * length + 1)
        if (mixture := _followed(Mixture(), run, None if is_approximate else exactly)) is None:
            return settled._replace(retry=(2 * length + 1) * is_approximate, is_linear=False)
        first = Follower(settled.reach, mixture, {}, {})
        return settled._replace(follower=first.moved(settled.reach, mixture))


def _settled(now: _Now) -> _Settled:
    """With the actions that went by their routes written into the log and the follower."""
    settled, count, links, state = now
    if not count or settled.follower is None:
        return settled
    reach, mixture = settled.follower[:2]
    reach = Reach(reach.length + count, *reach[1:])
    follower = settled.follower.moved(reach, Mixture(mixture.modes, (state,), *mixture[2:]))
    return _Settled(settled.log.linked(links), *settled[1:4], follower, *settled[5:])


def _followed(
    mixture: Mixture, run: Run, demand: Callable[[Mixture], str] | None
) -> Mixture | None:
    """What stops the filter is for the sweep to confirm and explain."""
    with suppress(*FAILURES):
        return advanced(mixture, run, demand=demand)
    return None


def _origin(regressor: Regressor, log: Log) -> tuple[Regressor, Actions]:
    return regressor, log.since(0)


def _resumed(regressor: Regressor, settings: Settings, history: list[str]) -> Tracker:
    return Tracker(regressor, settings).do_all(history)
