"""Degrees of belief: at the end of a history, along it, and the weight of the history itself."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from sitcalc.errors import LimitExceeded, PoorEstimate, QueryError, suggestion
from sitcalc.evaluate.along import Along
from sitcalc.evaluate.block import Estimate, Method, Settings
from sitcalc.evaluate.probability import probability
from sitcalc.evaluate.sweep import Sweep
from sitcalc.history import Actions, read_history
from sitcalc.queries.failures import explained
from sitcalc.rounding import rounded_up
from sitcalc.steps import NoPrior, Regressor
from sitcalc.terms import names_in

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METHODS = ("linearized", "sampling", "regression")

# A belief with a larger error says so.
POOR = 0.05
# Limit: the samples that may be asked for.
MAX_PARTICLES = 2**22


class Approximation(float):
    """A float with `error`, a bound on its absolute error, and the `method` that gave it.

    `why` says what kept it from a more exact method. The error of a sampled value is four standard
    errors.
    """

    __slots__ = ("error", "method", "why")
    error: float
    method: Method
    why: str

    def __new__(
        cls, value: float, error: float = 0.0, method: Method = "sum", why: str = ""
    ) -> Any:
        number = super().__new__(cls, value)
        number.error, number.method, number.why = float(error), method, why
        return number

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (float(self), self.error, self.method, self.why)

    def _repr_markdown_(self) -> str:
        return f"{float(self)!r} ± {rounded_up(self.error, 1)} ({self.method})"


class Belief(Approximation):
    """A degree of belief, from 0 to 1, with its `error`, its `method` and `why`.

    >>> belief = sitcalc.load("examples/wall.pl").bel("h = 0", ["fwd(4)"])
    >>> round(belief, 9), belief.error < 1e-9, belief.method
    (0.2, True, 'quadrature')
    """

    __slots__ = ()

    @property
    def is_poor(self) -> bool:
        """Whether its error is large, although it was not asked for as a mere linearisation."""
        return self.error > POOR and self.method != "linearized"

    def __repr__(self) -> str:
        return self._repr_markdown_() if self.is_poor else repr(float(self))

    def __str__(self) -> str:
        return repr(float(self))


class Trace(list[Belief]):
    """The belief in `formula` before a history and after each of its actions.

    >>> wall = sitcalc.load("examples/wall.pl")
    >>> wall.trace("h = 0", ["fwd(3)", "fwd(1)"])
    [0.0, 0.1, 0.2]
    """

    def __init__(self, beliefs: Iterable[Belief] = (), formula: str = "") -> None:
        super().__init__(beliefs)
        self.formula = formula

    def plot(self, ax: Axes | None = None, **style: Any) -> Axes:
        """Draw the beliefs against the actions done, with their errors as a band.

        >>> wall = sitcalc.load("examples/wall.pl")
        >>> wall.trace("h = 0", ["fwd(3)"]).plot().get_ylabel()
        'belief'
        """
        from sitcalc.plot import plot_trace

        return plot_trace(self, self.formula, ax, **style)


def settings_of(
    tolerance: float | None, seed: int, method: str | None = None, samples: int | None = None
) -> Settings:
    if tolerance is not None and not (isinstance(tolerance, Real) and tolerance > 0):
        raise QueryError(f"tolerance must be a positive number, not {tolerance!r}")
    if not isinstance(seed, Integral) or seed < 0:
        raise QueryError(f"seed must be an integer from 0 up, not {seed!r}")
    if method is not None and method not in METHODS:
        listed = ", ".join(METHODS)
        raise QueryError(
            f"method is one of {listed}, not {method!r}.{suggestion(str(method), METHODS)}"
        )
    if samples is not None and not (isinstance(samples, Integral) and samples > 0):
        raise QueryError(f"samples must be an integer from 1 up, not {samples!r}")
    if samples is not None and samples > MAX_PARTICLES:
        raise LimitExceeded(f"samples may be at most {MAX_PARTICLES:,}")
    return Settings(tolerance and float(tolerance), int(seed), method, samples and int(samples))


def stepwise(settings: Settings) -> Settings:
    """For the calls that have no one formula to regress."""
    if settings.method == "regression":
        raise QueryError('method="regression" is only for `bel`')
    return settings


def vouched(estimate: Estimate, settings: Settings) -> Estimate:
    value, error, method = estimate
    is_open = method in ("sampling", "linearized")
    if not (math.isfinite(value) and (math.isfinite(error) or (is_open and error > 0))):
        raise LimitExceeded("the numbers in this question are beyond the range of floats")
    if settings.tolerance is not None and error > settings.tolerance:
        raise LimitExceeded(
            f"cannot reach the tolerance {settings.tolerance:g}:"
            f" the best is {value:.10g} ± {rounded_up(error, 1)}, by {method}"
        )
    return estimate


def warn_if_poor(belief: Belief, settings: Settings) -> bool:
    """Whoever chose a method or a tolerance knows what to expect."""
    is_unexpected = belief.is_poor and settings.method is None and settings.tolerance is None
    if is_unexpected:
        error = rounded_up(belief.error, 2)
        message = f"a belief of {float(belief):.3g} may be off by {error}. {belief.why}"
        warnings.warn(message, PoorEstimate, stacklevel=4)
    return is_unexpected


def belief(
    regressor: Regressor, formula: str, history: Actions, given: str | None, settings: Settings
) -> Belief:
    history, formulas = read_history(history), [formula] if given is None else [formula, given]
    if given is None and settings.method is None and regressor.rulebook.axioms.has_one_world:
        from sitcalc.golog.progression import projected

        if (is_true := projected(regressor, formula, history)) is not None:
            return Belief(is_true)
    try:
        if settings.method == "regression":
            from sitcalc.queries.regressed import regressed_question

            question = regressed_question(regressor, history, formulas)
        else:
            question = regressor.question(history, formulas)
    except NoPrior as missing:
        from sitcalc.queries.bounds import where_bounds_meet

        return Belief(*where_bounds_meet(regressor, formula, history, given, missing))
    with explained(question.history.place):
        sweep = Sweep(question.run, settings)
        estimate = vouched(probability(sweep, *question.terms), settings)
    found = Belief(*estimate, sweep.why(names_in(question.terms)))
    warn_if_poor(found, settings)
    return found


def log_evidence(regressor: Regressor, history: Actions, settings: Settings) -> Approximation:
    question = regressor.question(history)
    with explained(question.history.place):
        sweep = Sweep(question.run, stepwise(settings))
        return Approximation(*vouched(sweep.log_weight(), settings), sweep.why())


def trace(
    regressor: Regressor, formula: str, history: Actions, smooth: bool, settings: Settings
) -> Trace:
    ruled = regressor.rulebook.ruled(read_history(history))
    asked = regressor.term(formula, True, ruled.symbols)
    question = regressor.about(ruled, [asked], throughout=True)
    with explained(ruled.history.place):
        along = Along(question.run, question.terms, len(ruled.history), stepwise(settings))
        estimates = along.probabilities(smooth)
    found = Trace((Belief(*vouched(e, settings), along.why) for e in estimates), formula)
    warn_if_poor(max(found, key=lambda belief: belief.error), settings)
    return found
