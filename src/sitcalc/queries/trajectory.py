"""Some expressions at every point of a history: their moments, or their most likely values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sitcalc.errors import LimitExceeded, QueryError
from sitcalc.evaluate.along import Along
from sitcalc.evaluate.block import Estimate, Method, Settings, Unsuited
from sitcalc.history import Actions, History, read_history
from sitcalc.queries.belief import stepwise, vouched
from sitcalc.queries.expressions import expressions_in
from sitcalc.queries.failures import explained
from sitcalc.rounding import rounded_up
from sitcalc.steps import Regressor
from sitcalc.steps.past import mentions_past
from sitcalc.steps.rulebook import Ruled
from sitcalc.steps.step import Run
from sitcalc.terms import var
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import to_python

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The `mean` and `covariance` of `names`, in a row for the start and one after each action.

    `error` bounds that of every mean.

    >>> cart = sitcalc.load("examples/cart.pl")
    >>> path = cart.trajectory(["x", "v"], "tick(_), gps(1.1), tick(_), gps(2.7)")
    >>> path.mean.shape, path.covariance.shape
    ((5, 2), (5, 2, 2))
    """

    names: tuple[str, ...]
    mean: Floats
    covariance: Floats
    error: float
    method: Method
    why: str

    def __repr__(self) -> str:
        return (
            f"<Trajectory of {', '.join(self.names)} over {len(self) - 1:,} actions,"
            f" by {self.method}, error {rounded_up(self.error, 1)}>"
        )

    def __len__(self) -> int:
        return len(self.mean)

    @property
    def deviation(self) -> Floats:
        return np.sqrt(self.covariance.diagonal(0, 1, 2).clip(min=0))

    @property
    def headings(self) -> list[str]:
        return [*self.names, *(f"deviation({name})" for name in self.names)]

    @property
    def table(self) -> Floats:
        """The means beside the deviations."""
        return np.hstack([self.mean, self.deviation])

    def to_frame(self) -> DataFrame:
        """Its `table` as a data frame, whose index counts the actions done.

        >>> cart = sitcalc.load("examples/cart.pl")
        >>> list(cart.trajectory("x", ["tick(_)"]).to_frame())
        ['x', 'deviation(x)']
        """
        import pandas

        return pandas.DataFrame(self.table, columns=self.headings).rename_axis("step")

    def plot(self, ax: Axes | None = None, *, plane: bool | None = None, **style: Any) -> Axes:
        """Draw each mean with a band of two deviations, or the first two as a path in the `plane`.

        The latter is the default for exactly two expressions.

        >>> cart = sitcalc.load("examples/cart.pl")
        >>> cart.trajectory("x, v", ["tick(_)"]).plot().get_ylabel()
        'v'
        """
        from sitcalc.plot import plot_bands, plot_path

        is_plane = len(self.names) == 2 if plane is None else plane
        return (plot_path if is_plane else plot_bands)(self, ax, **style)

    def _repr_png_(self) -> bytes | None:
        from sitcalc.plot import can_plot, picture

        return picture(self, "png") if can_plot() else None


def trajectory(
    regressor: Regressor,
    expressions: str | Sequence[str],
    history: Actions,
    smooth: bool,
    settings: Settings,
) -> Trajectory:
    names, read = expressions_in(expressions), read_history(history)
    with explained(read.place):
        along = _along(regressor, names, read, settings)
        means, covariances, errors, method = along.moments(smooth)
    error = vouched(
        Estimate(float(abs(means).max()), float(np.max(errors)), method), settings
    ).error
    return Trajectory(tuple(names), means, covariances, error, method, along.why)


def most_likely(
    regressor: Regressor, expressions: str | Sequence[str], history: Actions
) -> list[tuple[Any, ...]]:
    read = read_history(history)
    try:
        with explained(read.place):
            ruled = regressor.rulebook.ruled(read)
            terms = [regressor.term(e, False, ruled.symbols) for e in expressions_in(expressions)]
            if any(map(mentions_past, terms)):
                raise QueryError("the most likely sequence has every time in it: leave out `after`")
            run = _coupled(regressor, ruled, regressor.fluents_in(terms))
            rows = Along(run, terms, len(read), Settings()).most_likely()
    except Unsuited as reason:
        raise LimitExceeded(
            f"the most likely sequence is for finite theories, and here {reason}."
            " For real values, ask for the trajectory."
        ) from None
    return [tuple(map(to_python, row)) for row in rows]


def _coupled(regressor: Regressor, ruled: Ruled, kept: frozenset[str]) -> Run:
    """The run that keeps `kept`, all that they depend on, and all that depends on them."""
    effects = {item for rule in ruled.rules for item in rule.effects.items()}
    while True:
        kept = regressor.closure(ruled.rules, kept)
        run = regressor.keeping(ruled, kept)
        drawn = (name for op in run.steps[run.order[0]].operations for name in op.writes)
        driven = (name for name, effect in effects if not kept.isdisjoint(effect.term.names))
        if (wider := kept | regressor.fluents_in(map(var, [*drawn, *driven]))) == kept:
            return run
        kept = wider


def _along(regressor: Regressor, texts: list[str], history: History, settings: Settings) -> Along:
    ruled = regressor.rulebook.ruled(history)
    terms = [regressor.term(text, False, ruled.symbols) for text in texts]
    question = regressor.about(ruled, terms, throughout=True)
    return Along(question.run, question.terms, len(history), stepwise(settings))
