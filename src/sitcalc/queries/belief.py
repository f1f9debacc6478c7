"""Degrees of belief: at the end of a history, along it, and the weight of the history itself."""

from __future__ import annotations

import math
from collections.abc import Iterable
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from sitcalc.errors import LimitExceeded, QueryError
from sitcalc.evaluate.block import Estimate, Method, Settings
from sitcalc.evaluate.probability import probability
from sitcalc.evaluate.sweep import Sweep
from sitcalc.evaluate.trace import along
from sitcalc.history import Actions, read_history
from sitcalc.queries.failures import explained
from sitcalc.steps import NoPrior, Regressor

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Approximation(float):
    """A float with `error`, a bound on its absolute error, and the `method` that gave it.

    The error of a sampled value is four standard errors.
    """

    __slots__ = ("error", "method")
    error: float
    method: Method

    def __new__(cls, value: float, error: float = 0.0, method: Method = "sum") -> Any:
        number = super().__new__(cls, value)
        number.error, number.method = float(error), method
        return number

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (float(self), self.error, self.method)

    def _repr_markdown_(self) -> str:
        return f"{float(self)!r} ± {self.error:.1g} ({self.method})"


class Belief(Approximation):
    """A degree of belief, from 0 to 1, with its `error` and `method`."""

    __slots__ = ()


class Trace(list[Belief]):
    """The belief in `formula` before a history and after each of its actions."""

    def __init__(self, beliefs: Iterable[Belief] = (), formula: str = "") -> None:
        super().__init__(beliefs)
        self.formula = formula

    def plot(self, ax: Axes | None = None, **style: Any) -> Axes:
        from sitcalc.plot import plot_trace

        return plot_trace(self, self.formula, ax, **style)


def settings_of(tolerance: float | None, seed: int) -> Settings:
    if tolerance is not None and not (isinstance(tolerance, Real) and tolerance > 0):
        raise QueryError(f"tolerance must be a positive number, not {tolerance!r}")
    if not isinstance(seed, Integral) or seed < 0:
        raise QueryError(f"seed must be an integer from 0 up, not {seed!r}")
    return Settings(None if tolerance is None else float(tolerance), int(seed))


def vouched(estimate: Estimate, settings: Settings) -> Estimate:
    value, error, method = estimate
    if not (math.isfinite(value) and math.isfinite(error)):
        raise LimitExceeded("the numbers in this question are beyond the range of floats")
    if settings.tolerance is not None and error > settings.tolerance:
        raise LimitExceeded(
            f"cannot reach the tolerance {settings.tolerance:g}:"
            f" the best is {value:.10g} ± {error:.1g}, by {method}"
        )
    return estimate


def belief(
    regressor: Regressor, formula: str, history: Actions, given: str | None, settings: Settings
) -> Belief:
    history = read_history(history)
    if given is None and regressor.rulebook.axioms.has_one_world:
        from sitcalc.golog.progression import projected

        if (is_true := projected(regressor, formula, history)) is not None:
            return Belief(is_true)
    try:
        question = regressor.question(history, [formula] if given is None else [formula, given])
    except NoPrior as missing:
        from sitcalc.queries.bounds import where_bounds_meet

        return Belief(*where_bounds_meet(regressor, formula, history, given, missing))
    with explained(question.history.place):
        estimate = probability(Sweep(question.run, settings), *question.terms)
    return Belief(*vouched(estimate, settings))


def log_evidence(regressor: Regressor, history: Actions, settings: Settings) -> Approximation:
    question = regressor.question(history)
    with explained(question.history.place):
        return Approximation(*vouched(Sweep(question.run, settings).log_weight(), settings))


def trace(regressor: Regressor, formula: str, history: Actions, settings: Settings) -> Trace:
    ruled = regressor.rulebook.ruled(read_history(history))
    asked = regressor.term(formula, True, ruled.symbols)
    question = regressor.about(ruled, [asked], throughout=True)
    with explained(ruled.history.place):
        estimates = along(question.run, question.terms[0], len(ruled.history), settings)
    return Trace((Belief(*vouched(estimate, settings)) for estimate in estimates), formula)
