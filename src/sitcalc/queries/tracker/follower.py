"""A Kalman filter that keeps up with a tracker's actions, and gives its means and covariances.

An action of a known form goes straight to the code of its step. For a linear theory the filter is
exact. Otherwise a few samples go through the latest actions now and then, and where they disagree
with it, the tracker's own samples answer instead.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from sitcalc.engine.rules import Axiom, slot_text
from sitcalc.evaluate.block import Settings
from sitcalc.evaluate.kalman.marginal import marginal_of, mixed
from sitcalc.evaluate.kalman.mixture import Mixture
from sitcalc.evaluate.kalman.states import State
from sitcalc.evaluate.kalman.steady import steady, width
from sitcalc.history import Action, read_history
from sitcalc.history.texts import NUMBER
from sitcalc.queries.tracker.log import Log
from sitcalc.queries.tracker.reach import Reach
from sitcalc.steps import Regressor
from sitcalc.steps.lowering import checked
from sitcalc.steps.rulebook import Ruled
from sitcalc.terms import Term, names_in
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import Fault

# Tunings: samples check at least the latest `WINDOW` actions. They do so whenever the history has
# doubled, but at least this often while they agree with the filter, and this often while not.
WINDOW, _CALM, _WARY = 32, 1024, 32

# Limit: the routes of one form of action.
_MOST_ROUTES = 1024

_NUMBERS = frozenset([float, int, np.float64, np.int64])
_WORDS = frozenset([str, bool, np.bool_])


class Route(NamedTuple):
    """`numbers` picks what `code` needs from the cells of an action."""

    code: Callable[[State, Sequence[float]], State | None]
    numbers: Callable[[Any], Any]


class Fork(NamedTuple):
    """The routes of one form of action, by the cells at `places`, which axioms look at."""

    places: list[int]
    fixed: Callable[[Any], Any]
    routes: dict[Hashable, Route]


class View(NamedTuple):
    """Picks the means and the covariances of some fluents from a state."""

    mean: Callable[[State], Any]
    covariance: Callable[[State], Any]
    shape: tuple[int, int]


class Mark(NamedTuple):
    reach: Reach
    mixture: Mixture


class Follower(NamedTuple):
    """`routes` and `views` hold while there is one component, and its mode stays as it is.

    `marks` are two earlier points, if it is not exact. The fluents in `doubted` were found wrong
    by the last check, and the next is `due` after so many actions.
    """

    reach: Reach
    mixture: Mixture
    routes: dict[Hashable, Fork]
    views: dict[Hashable, View]
    marks: tuple[Mark, ...] = ()
    doubted: frozenset[str] = frozenset()
    due: float = 0

    def moved(self, reach: Reach, mixture: Mixture) -> Follower:
        old, marks = self.mixture, self.marks
        if reach.kept is not self.reach.kept:
            return Follower(reach, mixture, {}, {}, (Mark(reach, mixture),), self.doubted, self.due)
        if not marks or reach.length - marks[-1].reach.length >= WINDOW:
            marks = (*marks[-1:], Mark(reach, mixture))
        is_same = (old.modes, old.is_exact) == (mixture.modes, mixture.is_exact)
        tables = (self.routes, self.views) if is_same else ({}, {})
        return Follower(reach, mixture, *tables, marks, self.doubted, self.due)

    def learn_route(self, regressor: Regressor, action: Action, ruled: Ruled) -> None:
        """Note the route of an action that has just been taken the long way, if it has one."""
        (rule,), (mode, *others) = ruled.rules, self.mixture.modes
        key, cells = cells_of(action)
        if key is None or others or not rule.is_declared:
            return
        if isinstance(action, str):
            places, fixed = list(range(len(cells))), []
        else:
            places = [place for place, cell in enumerate(cells) if type(cell) in _NUMBERS]
            fixed = [place for place, cell in enumerate(cells) if place and type(cell) in _WORDS]
            if 1 + len(places) + len(fixed) + cells.count(None) != len(cells):
                return
        if [float(cells[place]) for place in places] != ruled.history.numerals.floats.tolist():
            return
        fixed += [place for slot, place in enumerate(places) if slot_text(slot) not in rule.form]
        step = regressor.core(rule, set(self.reach.kept))[0].step(frozenset())
        numbers = ruled.history.numerals.exact(slot.place for slot in step.slots)
        if (found := steady(step, mode, dict(zip(step.slots, numbers, strict=True)))) is None:
            return
        if not found.model.is_partial and (found.model.is_linear or not self.mixture.is_exact):
            fork = self.routes.get(key)
            if fork is None or fork.places != fixed or len(fork.routes) > _MOST_ROUTES:
                fork = self.routes[key] = Fork(fixed, itemgetter(*fixed) if fixed else type, {})
            fork.routes[fork.fixed(cells)] = Route(found.function, _picker(places[: width(step)]))

    def checked(self, regressor: Regressor, log: Log, settings: Settings) -> Follower:
        """After samples have gone through the latest actions, if that is due."""
        length = self.reach.length
        if length < self.due:
            return self
        if self.mixture.is_exact or settings.method == "linearized":
            return self._replace(due=np.inf if settings.method else length + _CALM)
        if length <= 2 * WINDOW:
            start, run = Mixture(), self.reach.replay(regressor, log)
        else:
            (reach, start), kept = self.marks[0], self.reach.kept
            ruled = regressor.rulebook.ruled(read_history(log.since(reach.length)), reach.length)
            run = regressor.onward(ruled, kept, reach.length)
        from sitcalc.evaluate.particles.coverage import disagreement

        doubted, refuted = disagreement(start, run, self.mixture, settings)
        follower = self._replace(views={}).moved(self.reach, self.mixture.without(refuted))
        if refuted:
            follower = follower._replace(marks=(Mark(self.reach, follower.mixture),))
        pause = min(length, _WARY if doubted else _CALM)
        return follower._replace(doubted=doubted, due=length + max(pause, 1))

    def moments(self, key: Hashable, terms: Sequence[Term]) -> tuple[Floats, Floats] | None:
        """None where the sweep knows better."""
        mixture = self.mixture
        if not self.doubted.isdisjoint(names_in(terms)) or (mixture.is_exact and mixture.cancelled):
            return None
        if any(checked(Axiom(term, "query")) != ([], term) for term in terms):
            return None
        try:
            marginals = [marginal_of(tuple(terms), *mode[:2]) for mode in mixture.modes]
            if mixture.is_exact and not all(marginal.is_closed for marginal in marginals):
                return None
            found = mixed(marginals, mixture)
        except (Fault, TypeError, ValueError):
            return None
        if len(marginals) == 1 and (places := marginals[0].picked):
            size = len(mixture.modes[0].reals)
            cells = [1 + size * (1 + row) + column for row in places for column in places]
            self.views[key] = View(
                _picker([1 + place for place in places]), _picker(cells), (len(places),) * 2
            )
        return found


def cells_of(action: Any) -> tuple[Hashable, Sequence[Any]]:
    """What actions with one route have in common, and the cells that hold this one's numbers."""
    if type(action) is tuple and action and type(action[0]) is str:
        return (action[0], *map(type, action)), action
    if isinstance(action, str):
        pieces = NUMBER.split(action)
        return (type(action), *pieces[::3], *pieces[1::3]), pieces[2::3]
    return None, ()


def _picker(places: list[int]) -> Callable[[Any], Any]:
    """As `itemgetter`, which gives no sequence for fewer than two places."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))
