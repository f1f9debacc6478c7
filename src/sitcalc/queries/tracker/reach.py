"""Which fluents a tracker carries, and the steps that carry them through more actions."""

from __future__ import annotations

from collections.abc import Set
from typing import NamedTuple

from sitcalc.evaluate.ties import REACH, reads_exactly, ties
from sitcalc.history import read_history
from sitcalc.queries.tracker.log import Log
from sitcalc.steps import Regressor
from sitcalc.steps.rulebook import Ruled
from sitcalc.steps.step import START, Run


class Reach(NamedTuple):
    """`kept` are carried through `length` actions.

    `touched` are the fluents changed or drawn so far; None if they cannot be listed.
    """

    length: int = 0
    kept: frozenset[str] = frozenset()
    touched: frozenset[str] | None = frozenset()

    def onward(
        self, regressor: Regressor, ruled: Ruled, asked: frozenset[str]
    ) -> tuple[Reach, Run | None]:
        """No run if a fluent is first needed on which the earlier actions bear."""
        kept = regressor.closure(
            ruled.rules, self.kept if asked <= self.kept else self.kept | asked
        )
        run: Run | None = regressor.onward(ruled, kept, self.length)
        if run is not None and kept is not self.kept:
            new = kept - self.kept
            is_untouched = self.touched is not None and self.touched.isdisjoint(new)
            run = regressor.introducing(new, run) if is_untouched else None
        touched = self.touched
        for rule in ruled.rules:
            touched = united(touched, rule.effects.keys()) if rule.is_complete else None
        return Reach(self.length + len(ruled.history), kept, touched), run

    def replay(self, regressor: Regressor, log: Log) -> Run:
        """The whole run, from the priors on."""
        actions = read_history(log.since(0)[: self.length])
        return regressor.keeping(regressor.rulebook.ruled(actions), self.kept)

    def meets_tie(self, regressor: Regressor, log: Log, latest: Run) -> bool:
        """Whether its `latest` steps read exactly a value at which an earlier test was tied."""
        if not reads_exactly(latest):
            return False
        start = max(int(latest.index[latest.index != START][0]) - REACH, 0)
        actions = read_history(log.since(start)[: self.length - start])
        recent = regressor.keeping(regressor.rulebook.ruled(actions), self.kept)
        return any(start + recent.index[tie.seen] in latest.index for tie in ties(recent))

    def having_drawn(self, whole: Run) -> Reach:
        drawn = {name for op in whole.steps[whole.order[0]].operations for name in op.writes}
        return self._replace(touched=united(self.touched, drawn))


def united(names: frozenset[str] | None, more: Set[str]) -> frozenset[str] | None:
    """Without a copy, unless there is something new."""
    return names if names is None or more <= names else names.union(more)
