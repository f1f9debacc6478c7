"""Belief that follows a history as it happens."""

from __future__ import annotations

from collections.abc import Sequence, Set
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from sitcalc.deadline import deadline
from sitcalc.errors import QueryError
from sitcalc.evaluate.block import Settings
from sitcalc.evaluate.probability import probability
from sitcalc.evaluate.sweep import Sweep
from sitcalc.history import Action, Actions, read_history
from sitcalc.queries.belief import Approximation, Belief, vouched
from sitcalc.queries.failures import explained
from sitcalc.queries.posterior import JointPosterior, Posterior, listed, marginal
from sitcalc.steps import Regressor
from sitcalc.steps.past import mentions_past
from sitcalc.steps.rulebook import ground_actions
from sitcalc.steps.step import Run
from sitcalc.terms import Term


class _Log(NamedTuple):
    """The actions so far, latest first, so that copies of a tracker share their common past."""

    length: int = 0
    latest: tuple[str, ...] = ()
    earlier: Any = None

    def extended(self, more: list[str]) -> _Log:
        return _Log(self.length + len(more), tuple(more), self)

    def texts(self) -> list[str]:
        pieces, log = [], self
        while log is not None:
            pieces.append(log.latest)
            log = log.earlier
        return list(chain.from_iterable(reversed(pieces)))

    def place(self, index: int) -> str:
        back = index - self.length
        text = self.latest[back] if -back <= len(self.latest) else self.texts()[index]
        return f"action {index + 1} of {self.length}, {text}"


class _State(NamedTuple):
    """`touched` are the fluents changed or drawn so far; None if they cannot be listed."""

    log: _Log
    kept: frozenset[str]
    sweep: Sweep
    touched: frozenset[str] | None
    symbols: frozenset[str] = frozenset()


class Tracker:
    """Carries the belief forward, so that an action costs the same however many came before.

    It holds only the fluents that have mattered so far. When another is first needed, on which its
    history bears, it goes through that history once more. Its state changes in one assignment, so
    neither an error nor Ctrl-C can leave it halfway.
    """

    def __init__(self, regressor: Regressor, settings: Settings) -> None:
        self._regressor, self._settings = regressor, settings
        log, kept = _Log(), frozenset[str]()
        run = _replay(regressor, log, kept)
        with explained(log.place):
            self._state = _State(log, kept, Sweep(run, settings), _drawn(run))

    def __repr__(self) -> str:
        return f"<Tracker after {self._state.log.length} actions>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _resumed, (self._regressor, self._settings, self.history)

    @property
    def history(self) -> list[str]:
        return self._state.log.texts()

    def do(self, action: Action, *, timeout: float | None = None) -> Tracker:
        """Take in one action. If it is refused, the tracker is as it was."""
        return self.do_all([action], timeout=timeout)

    def do_all(self, actions: Actions, *, timeout: float | None = None) -> Tracker:
        """Take in all of these actions, or none."""
        with deadline(timeout):
            self._state = self._after(actions)
        return self

    def bel(
        self, formula: str, *, given: str | None = None, timeout: float | None = None
    ) -> Belief:
        with deadline(timeout), explained(self._state.log.place):
            terms = self._terms([formula] if given is None else [formula, given], is_formula=True)
            return Belief(*vouched(probability(self._state.sweep, *terms), self._settings))

    def posterior(
        self, expr: str | Sequence[str], *, timeout: float | None = None
    ) -> Posterior | JointPosterior:
        regressor, log = self._regressor, self._state.log
        with deadline(timeout), explained(log.place):
            terms, sweep = self._terms(listed(expr), is_formula=False), self._state.sweep
            return marginal(
                expr, sweep, terms, log.place, timeout, lambda: (regressor, log.texts())
            )

    @property
    def log_evidence(self) -> Approximation:
        with explained(self._state.log.place):
            return Approximation(*self._state.sweep.log_weight())

    def copy(self) -> Tracker:
        """A tracker that goes its own way from here."""
        twin = Tracker.__new__(Tracker)
        vars(twin).update(vars(self))
        return twin

    __copy__ = copy

    def _terms(self, texts: list[str], is_formula: bool) -> list[Term]:
        """Read queries, and start to hold the fluents that they mention."""
        terms = [self._regressor.term(text, is_formula, self._state.symbols) for text in texts]
        if any(map(mentions_past, terms)):
            raise QueryError("a tracker keeps no past, so it refuses `after`. Ask the theory.")
        if not (asked := self._regressor.fluents_in(terms)) <= self._state.kept:
            self._state = self._after((), asked)
        return terms

    def _after(self, actions: Actions, asked: frozenset[str] = frozenset()) -> _State:
        regressor, old = self._regressor, self._state
        ruled = regressor.rulebook.ruled(read_history(actions), old.log.length)
        log, touched = old.log.extended(ground_actions(ruled)), old.touched
        kept = regressor.closure(ruled.rules, old.kept | asked if asked else old.kept)
        run: Run | None = regressor.onward(ruled, kept, old.log.length)
        if run is not None and kept is not old.kept:
            new = kept - old.kept
            is_untouched = touched is not None and touched.isdisjoint(new)
            run = regressor.introducing(new, run) if is_untouched else None
        with explained(log.place):
            if run is None:
                whole = _replay(regressor, log, kept)
                sweep, touched = Sweep(whole, self._settings), _united(touched, _drawn(whole))
            else:
                sweep = old.sweep.after(run, partial(_replay, regressor, log, kept))
        for rule in ruled.rules:
            touched = _united(touched, rule.effects.keys()) if rule.is_complete else None
        return _State(log, kept, sweep, touched, _united(old.symbols, ruled.symbols) or frozenset())


def _drawn(run: Run) -> frozenset[str]:
    return frozenset(name for op in run.steps[run.order[0]].operations for name in op.writes)


def _united(names: frozenset[str] | None, more: Set[str]) -> frozenset[str] | None:
    """Without a copy, unless there is something new."""
    return names if names is None or more <= names else names.union(more)


def _resumed(regressor: Regressor, settings: Settings, history: list[str]) -> Tracker:
    return Tracker(regressor, settings).do_all(history)


def _replay(regressor: Regressor, log: _Log, kept: frozenset[str]) -> Run:
    return regressor.keeping(regressor.rulebook.ruled(read_history(log.texts())), kept)
