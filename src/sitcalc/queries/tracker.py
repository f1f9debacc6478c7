"""Belief that follows a history as it happens."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from sitcalc.errors import QueryError
from sitcalc.evaluate.block import Settings
from sitcalc.evaluate.probability import probability
from sitcalc.evaluate.steps import Run
from sitcalc.evaluate.sweep import Sweep
from sitcalc.history import Action, Actions, read_history
from sitcalc.limits import deadline
from sitcalc.queries.belief import Approximation, Belief, vouched
from sitcalc.queries.failures import explained
from sitcalc.queries.posterior import JointPosterior, Posterior, listed, marginal
from sitcalc.script import Regressor
from sitcalc.script.past import mentions_past
from sitcalc.script.rulebook import ground_actions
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


class Tracker:
    """Carries the belief forward, so that an action costs the same however many came before.

    It holds only the fluents that have mattered so far. When another is first needed, it goes
    through its history once more.
    """

    def __init__(self, regressor: Regressor, settings: Settings) -> None:
        self._regressor, self._settings = regressor, settings
        self._log = _Log()
        self._symbols = frozenset[str]()
        self._kept = frozenset[str]()
        with explained(self._log.place):
            self._sweep = Sweep(_replay(regressor, self._log, self._kept), settings)

    def __repr__(self) -> str:
        return f"<Tracker after {self._log.length} actions>"

    @property
    def history(self) -> list[str]:
        return self._log.texts()

    def do(self, action: Action, *, timeout: float | None = None) -> Tracker:
        """Take in one action. If it is refused, the tracker is as it was."""
        return self.do_all([action], timeout=timeout)

    def do_all(self, actions: Actions, *, timeout: float | None = None) -> Tracker:
        """Take in all of these actions, or none."""
        regressor, before = self._regressor, self._log.length
        with deadline(timeout):
            ruled = regressor.rulebook.ruled(read_history(actions), before)
            log = self._log.extended(ground_actions(ruled))
            kept = regressor.closure(ruled.rules, self._kept)
            replay = partial(_replay, regressor, log, kept)
            with explained(log.place):
                if kept is self._kept:
                    sweep = self._sweep.after(regressor.onward(ruled, kept, before), replay)
                else:
                    sweep = Sweep(replay(), self._settings)
        self._log, self._kept, self._sweep = log, kept, sweep
        self._symbols |= ruled.symbols
        return self

    def bel(
        self, formula: str, *, given: str | None = None, timeout: float | None = None
    ) -> Belief:
        with deadline(timeout), explained(self._log.place):
            terms = self._terms([formula] if given is None else [formula, given], is_formula=True)
            return Belief(*vouched(probability(self._sweep, *terms), self._settings))

    def posterior(
        self, expr: str | Sequence[str], *, timeout: float | None = None
    ) -> Posterior | JointPosterior:
        with deadline(timeout), explained(self._log.place):
            terms = self._terms(listed(expr), is_formula=False)
            return marginal(expr, self._sweep, terms, self._log.place, timeout)

    @property
    def log_evidence(self) -> Approximation:
        with explained(self._log.place):
            return Approximation(*self._sweep.log_weight())

    def copy(self) -> Tracker:
        """A tracker that goes its own way from here."""
        return copy.copy(self)

    def _terms(self, texts: list[str], is_formula: bool) -> list[Term]:
        """Read queries, and start to hold the fluents that they mention."""
        terms = [self._regressor.term(text, is_formula, self._symbols) for text in texts]
        if any(map(mentions_past, terms)):
            raise QueryError("a tracker keeps no past, so it refuses `after`. Ask the theory.")
        if new := self._regressor.fluents_in(terms) - self._kept:
            kept = self._kept | new
            self._sweep = Sweep(_replay(self._regressor, self._log, kept), self._settings)
            self._kept = kept
        return terms


def _replay(regressor: Regressor, log: _Log, kept: frozenset[str]) -> Run:
    return regressor.keeping(regressor.rulebook.ruled(read_history(log.texts())), kept)
