"""Belief that follows a history as it happens."""

from __future__ import annotations

from collections.abc import Sequence, Set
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
from sitcalc.script.rulebook import Ruled, ground_actions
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

    It holds only the fluents that have mattered so far. When another is first needed, on which its
    history bears, it goes through that history once more.
    """

    _sweep: Sweep

    def __init__(self, regressor: Regressor, settings: Settings) -> None:
        self._regressor, self._settings = regressor, settings
        self._log = _Log()
        self._symbols = self._kept = frozenset[str]()
        # The fluents that were changed or drawn so far; None once they cannot be listed.
        self._touched: frozenset[str] | None = frozenset()
        with explained(self._log.place):
            self._start_again(self._log, self._kept)

    def __repr__(self) -> str:
        return f"<Tracker after {self._log.length} actions>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _resumed, (self._regressor, self._settings, self.history)

    @property
    def history(self) -> list[str]:
        return self._log.texts()

    def do(self, action: Action, *, timeout: float | None = None) -> Tracker:
        """Take in one action. If it is refused, the tracker is as it was."""
        return self.do_all([action], timeout=timeout)

    def do_all(self, actions: Actions, *, timeout: float | None = None) -> Tracker:
        """Take in all of these actions, or none."""
        with deadline(timeout):
            self._go_on(self._regressor.rulebook.ruled(read_history(actions), self._log.length))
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
            regressor, log = self._regressor, self._log
            return marginal(
                expr, self._sweep, terms, log.place, timeout, lambda: (regressor, log.texts())
            )

    @property
    def log_evidence(self) -> Approximation:
        with explained(self._log.place):
            return Approximation(*self._sweep.log_weight())

    def copy(self) -> Tracker:
        """A tracker that goes its own way from here."""
        twin = Tracker.__new__(Tracker)
        vars(twin).update(vars(self))
        return twin

    __copy__ = copy

    def _terms(self, texts: list[str], is_formula: bool) -> list[Term]:
        """Read queries, and start to hold the fluents that they mention."""
        terms = [self._regressor.term(text, is_formula, self._symbols) for text in texts]
        if any(map(mentions_past, terms)):
            raise QueryError("a tracker keeps no past, so it refuses `after`. Ask the theory.")
        if not (asked := self._regressor.fluents_in(terms)) <= self._kept:
            self._go_on(self._regressor.rulebook.ruled(read_history(())), asked)
        return terms

    def _go_on(self, ruled: Ruled, asked: frozenset[str] = frozenset()) -> None:
        """Nothing is changed until all has gone well."""
        regressor, touched = self._regressor, self._touched
        log = self._log.extended(ground_actions(ruled))
        kept = regressor.closure(ruled.rules, self._kept | asked if asked else self._kept)
        run: Run | None = regressor.onward(ruled, kept, self._log.length)
        if run is not None and kept is not self._kept:
            new = kept - self._kept
            is_untouched = touched is not None and touched.isdisjoint(new)
            run = regressor.introducing(new, run) if is_untouched else None
        with explained(log.place):
            if run is None:
                self._start_again(log, kept)
            else:
                self._sweep = self._sweep.after(run, partial(_replay, regressor, log, kept))
        self._log, self._kept = log, kept
        self._symbols |= ruled.symbols
        for rule in ruled.rules:
            self._touch(rule.effects.keys() if rule.is_complete else None)

    def _start_again(self, log: _Log, kept: frozenset[str]) -> None:
        run = _replay(self._regressor, log, kept)
        self._sweep = Sweep(run, self._settings)
        self._touch({name for op in run.steps[run.order[0]].operations for name in op.writes})

    def _touch(self, fluents: Set[str] | None) -> None:
        if fluents is None or self._touched is None:
            self._touched = None
        elif not fluents <= self._touched:
            self._touched = self._touched.union(fluents)


def _resumed(regressor: Regressor, settings: Settings, history: list[str]) -> Tracker:
    return Tracker(regressor, settings).do_all(history)


def _replay(regressor: Regressor, log: _Log, kept: frozenset[str]) -> Run:
    return regressor.keeping(regressor.rulebook.ruled(read_history(log.texts())), kept)
