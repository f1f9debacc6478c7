"""The whole distribution of an expression, or of several, after a history."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sitcalc.deadline import deadline
from sitcalc.errors import QueryError
from sitcalc.evaluate.block import Block, Estimate, Method, Settings, worst
from sitcalc.evaluate.parts import connected
from sitcalc.evaluate.probability import probability, total
from sitcalc.evaluate.sweep import Sweep
from sitcalc.history import Actions
from sitcalc.memo import remembered
from sitcalc.queries.belief import stepwise
from sitcalc.queries.expressions import expressions_in, one_or_several
from sitcalc.queries.failures import explained
from sitcalc.steps import Regressor
from sitcalc.steps.families import at_most, less
from sitcalc.terms import FORMULAS, ONE, ZERO, Term, apply, const, names_in
from sitcalc.terms.arrays import Floats
from sitcalc.terms.values import Value, exact, to_float, to_python

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Result = TypeVar("Result")
Origin = Callable[[], tuple[Regressor, Actions]]
Moments = tuple[Any, Any]

MAX_SAMPLES = 100_000_000


class NoMoment(QueryError):
    """A mean or a variance was asked of a distribution whose tails are too heavy to have one."""


class Source(NamedTuple):
    """The terms of a posterior in their sweep. Each question put to it gets `timeout` anew."""

    sweep: Sweep
    terms: list[Term]
    place: Callable[[int], str]
    timeout: float | None
    origin: Origin

    @staticmethod
    def of(
        sweep: Sweep,
        terms: Sequence[Term],
        place: Callable[[int], str],
        timeout: float | None,
        origin: Origin,
    ) -> Source:
        with explained(place):
            return Source(sweep, [total(sweep, term) for term in terms], place, timeout, origin)


class _Marginal(ABC):
    """Some terms of a sweep, which may be worked out only when it is first needed.

    It pickles as the call that its origin gives, and is worked out again where it arrives.
    """

    _given: Source | Callable[[], Source]

    @property
    def why(self) -> str:
        """What kept it from a more exact method."""
        return self._sweep.why(names_in(self._terms)) if self.method else ""

    @property
    @abstractmethod
    def method(self) -> Method: ...

    @remembered
    def _source(self) -> Source:
        return self._given if isinstance(self._given, Source) else self._given()

    @property
    def _sweep(self) -> Sweep:
        return self._source.sweep

    @property
    def _terms(self) -> list[Term]:
        return self._source.terms

    @remembered
    def _random(self) -> np.random.Generator:
        return np.random.default_rng(self._sweep.settings.seed)

    def __reduce__(self) -> tuple[Any, ...]:
        regressor, history = self._source.origin()
        settings, timeout = self._sweep.settings, self._source.timeout
        return posterior, (regressor, self._asked, history, settings, timeout)

    @property
    @abstractmethod
    def _asked(self) -> str | Sequence[str]: ...

    @abstractmethod
    def plot(self, ax: Axes | None = None, **style: Any) -> Axes:
        """Draw it on `ax`, or on matplotlib's current axes."""

    def _repr_png_(self) -> bytes | None:
        from sitcalc.plot import picture

        try:
            return picture(self, "png")
        except QueryError:
            return None

    def _guarded(self, work: Callable[..., Result], *arguments: Any) -> Result:
        with deadline(self._source.timeout), explained(self._source.place):
            return work(*arguments)

    def _ask(self, terms: Sequence[Term], question: Callable[[Block], Result]) -> Result:
        return self._guarded(self._sweep.ask, names_in(terms), question)

    def _expectation(self, term: Term, moment: str) -> float:
        if term.value is not None and not isinstance(term.value, str):
            return to_float(term.value)
        value = float(self._ask([term], lambda block: block.expectation(term)))
        if not math.isfinite(value):
            raise NoMoment(f"the {moment} does not exist: its integral has no finite value")
        return value

    def _groups(self) -> list[list[int]]:
        """The places of the terms, such that those of different groups are independent."""
        parts = [frozenset(map(self._sweep.part_of, term.names)) for term in self._terms]
        cluster = connected(parts)
        groups: dict[object, list[int]] = {}
        for place, own in enumerate(parts):
            groups.setdefault(cluster[next(iter(own))] if own else None, []).append(place)
        return list(groups.values())

    def _columns(self, count: int, seed: int | None) -> list[NDArray[Any]]:
        if not isinstance(count, int | np.integer) or not 0 <= count <= MAX_SAMPLES:
            raise QueryError(f"the number of samples must be from 0 to {MAX_SAMPLES:,}")
        random = self._random if seed is None else np.random.default_rng(seed)

        def drawn(terms: list[Term]) -> list[NDArray[Any]]:
            return self._ask(terms, lambda block: block.sample(terms, int(count), random))

        columns: dict[int, NDArray[Any]] = {}
        for places in self._groups():
            columns.update(zip(places, drawn([self._terms[i] for i in places]), strict=True))
        with explained(self._source.place):
            return [np.broadcast_to(columns[place], (count,)).copy() for place in sorted(columns)]


class Posterior(_Marginal):
    """The distribution of one expression: `atoms` that have mass, and a density for the rest.

    In `mean`, `variance`, `cdf` and `quantile`, true counts as 1 and false as 0.

    >>> h = sitcalc.load("examples/wall.pl").posterior("h", ["fwd(4)"])
    >>> round(h.mean, 9), round(h.cdf(4), 9), h.error < 1e-9
    (3.2, 0.6, True)
    """

    def __init__(
        self, name: str, source: Source | Callable[[], Source], moments: Moments | None = None
    ) -> None:
        self.name, self._given = name, source
        if moments:
            vars(self).update(mean=moments[0].item(), variance=moments[1].item())

    def __repr__(self) -> str:
        atoms = sorted(self.atoms.items(), key=lambda atom: -atom[1])
        facts = [f"{value}: {mass:.4g}" for value, mass in atoms[:6]] + ["..."] * (len(atoms) > 6)
        listed = [f"atoms {{{', '.join(facts)}}}"] if atoms else []
        if self.has_moments:
            listed.insert(0, f"mean {self.mean:.6g}, deviation {self.deviation:.6g}")
        elif self.is_numeric:
            listed.insert(0, f"median {self.quantile(0.5):.6g}")
        return f"<Posterior of {self.name}: {', '.join(listed)}>"

    @remembered
    def atoms(self) -> dict[bool | int | float | str, float]:
        """Each value that has mass, numbers in rising order."""
        masses: dict[bool | int | float | str, float] = {}
        for value, mass in self._atoms.items():
            masses[to_python(value)] = masses.get(to_python(value), 0.0) + mass
        return masses

    @property
    def is_numeric(self) -> bool:
        return not any(isinstance(value, str) for value in self.atoms)

    @remembered
    def has_moments(self) -> bool:
        try:
            return self.is_numeric and self.variance >= 0
        except NoMoment:
            return False

    @remembered
    def error(self) -> float:
        """A bound on the error of `mean`; of any of the atoms, if there is no mean."""
        if not (self.has_moments or set(self.atoms) <= {True, False}):
            return self._at_the_middle.error
        number, mean, deviation = self._number, self.mean, self.deviation
        if not number.names:
            return 0.0

        def question(block: Block) -> float:
            own = block.expectation(number)
            return abs(mean - own) + block.error_of_mean(number, own, deviation).error

        return float(self._ask([number], question))

    @property
    def method(self) -> Method:
        """How its probabilities are computed, as for a belief."""
        return self._at_the_middle.method

    @remembered
    def _at_the_middle(self) -> Estimate:
        middle = self._extent[0] if self.is_numeric else next(iter(self._atoms))
        test = at_most(self._number, const(middle)) if self.is_numeric else None
        formula = test or apply("=", self._term, const(middle))
        return self._guarded(probability, self._sweep, formula)

    @remembered
    def mean(self) -> float:
        return self._expectation(self._number, f"mean of `{self.name}`")

    @remembered
    def variance(self) -> float:
        squared = (self._number - const(self.mean)) ** 2
        return max(self._expectation(squared, f"variance of `{self.name}`"), 0.0)

    @property
    def deviation(self) -> float:
        return math.sqrt(max(self.variance, 0.0))

    def cdf(self, x: ArrayLike) -> Any:
        """The probability of at most `x`, for a number or an array.

        >>> h = sitcalc.load("examples/wall.pl").posterior("h", ["fwd(4)"])
        >>> h.cdf(4)
        0.6
        """
        return _for_each(self._cdf, x)

    def pdf(self, x: ArrayLike) -> Any:
        """The density at `x`, for a number or an array. It leaves out the mass of `atoms`.

        >>> h = sitcalc.load("examples/wall.pl").posterior("h", ["fwd(4)"])
        >>> h.pdf(4)
        0.1
        """
        points, term = _numbers(x).astype(np.float64), self._number
        flat = points.ravel()
        density = np.where(np.isnan(flat), np.nan, 0.0)
        if (finite := np.isfinite(flat)).any() and term.names:
            density[finite] = self._ask([term], lambda block: block.density(term, flat[finite]))
        return density.reshape(points.shape) if points.ndim else float(density[0])

    def quantile(self, q: ArrayLike) -> Any:
        """The least value whose `cdf` reaches `q`, for a number or an array.

        >>> h = sitcalc.load("examples/wall.pl").posterior("h", ["fwd(4)"])
        >>> h.quantile(0.7)
        5.0
        """
        return _for_each(self._quantile, q)

    def sample(self, n: int, seed: int | None = None) -> NDArray[Any]:
        """An array of `n` draws.

        >>> h = sitcalc.load("examples/wall.pl").posterior("h", ["fwd(4)"])
        >>> h.sample(3).shape
        (3,)
        """
        return self._columns(n, seed)[0]

    def plot(self, ax: Axes | None = None, **style: Any) -> Axes:
        """Draw the density, and the atoms as stems.

        >>> h = sitcalc.load("examples/wall.pl").posterior("h", ["fwd(4)"])
        >>> h.plot().get_xlabel()
        'h'
        """
        from sitcalc.plot import plot_posterior

        return plot_posterior(self, ax, **style)

    @property
    def _asked(self) -> str:
        return self.name if isinstance(one_or_several(self.name), str) else f"({self.name})"

    @property
    def _term(self) -> Term:
        return self._terms[0]

    @remembered
    def _atoms(self) -> dict[Value, float]:
        if self._term.value is not None:
            return {self._term.value: 1.0}
        found = self._ask(self._terms, lambda block: block.atoms(self._terms))
        atoms = [(value, float(mass)) for (value,), mass in found.items() if mass > 0]
        return dict(sorted(atoms, key=lambda atom: _sort_key(atom[0])))

    @remembered
    def _number(self) -> Term:
        if self._term.op in FORMULAS:
            return apply("if", self._term, ONE, ZERO)
        may_be_symbol = self._term.op in ("var", "const", "if", "case", "call")
        symbols = (
            {value for value in self._atoms if isinstance(value, str)} if may_be_symbol else ()
        )
        if not symbols:
            return self._term
        if symbols <= {"true", "false"}:
            return apply("if", self._term, ONE, ZERO)
        raise QueryError(f"`{self.name}` can be the symbol `{min(symbols)}`. Look at its atoms.")

    @property
    def _extent(self) -> tuple[float, float]:
        """Where to start looking for a quantile, and by what steps."""
        return (self.mean, self.deviation) if self.has_moments else (0.0, 1.0)

    def _cdf(self, x: Any) -> float:
        if not math.isfinite(x):
            return math.nan if math.isnan(x) else float(x > 0)
        return self._probability(at_most(self._number, const(exact(x))))

    def _probability(self, formula: Term) -> float:
        return self._guarded(probability, self._sweep, formula).value

    def _quantile(self, q: float) -> float:
        if not 0 <= q <= 1:
            raise QueryError(f"a quantile is taken at a probability from 0 to 1, not at {q}")
        number = self._number
        steps = np.array([float(value) for value in self.atoms])
        below = np.cumsum(list(self.atoms.values()))
        # Sums of floats miss a step such as 0.3 by a rounding.
        reach = q * (1 - 1e-13)
        if len(below) and below[-1] > 1 - 1e-12:
            return float(steps[min(int(below.searchsorted(reach)), len(steps) - 1)])

        def excess(x: float) -> float:
            if q <= 0.5:
                return (self._cdf(x) - reach) or -5e-324 * (q == 0)
            return 1 - q - self._probability(less(const(x), number))

        return _first_crossing(excess, *self._extent, steps)


class JointPosterior(_Marginal):
    """The joint distribution of several expressions.

    >>> joint = sitcalc.load("examples/cart.pl").posterior(["x", "v"], ["tick(_)"])
    >>> joint.mean.round(9), joint.covariance.shape
    (array([1., 1.]), (2, 2))
    """

    def __init__(
        self,
        names: Sequence[str],
        source: Source | Callable[[], Source],
        moments: Moments | None = None,
    ) -> None:
        self.names, self._given, self._moments = tuple(names), source, moments
        if moments:
            self.__dict__["mean"], self.__dict__["covariance"] = moments

    @remembered
    def marginals(self) -> tuple[Posterior, ...]:
        def source(place: int) -> Source:
            return self._source._replace(terms=[self._terms[place]])

        def own(place: int) -> Moments | None:
            return self._moments and (self._moments[0][place], self._moments[1][place, place])

        return tuple(Posterior(n, partial(source, p), own(p)) for p, n in enumerate(self.names))

    @property
    def error(self) -> float:
        """A bound on the error of each of `mean`."""
        return max(marginal.error for marginal in self.marginals)

    @property
    def method(self) -> Method:
        return worst(marginal.method for marginal in self.marginals)

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.marginals))

    @remembered
    def mean(self) -> Floats:
        return np.array([marginal.mean for marginal in self.marginals])

    @remembered
    def covariance(self) -> Floats:
        centred = [marginal._number - const(marginal.mean) for marginal in self.marginals]
        matrix = np.diag([marginal.variance for marginal in self.marginals])
        for places in self._groups():
            for i, j in ((i, j) for i in places for j in places if i < j):
                matrix[i, j] = matrix[j, i] = self._expectation(
                    centred[i] * centred[j], "covariance"
                )
        return matrix

    @property
    def deviation(self) -> Floats:
        return np.array([marginal.deviation for marginal in self.marginals])

    @remembered
    def atoms(self) -> dict[tuple[bool | int | float | str, ...], float]:
        found = self._ask(self._terms, lambda block: block.atoms(self._terms))
        return {
            tuple(map(to_python, values)): float(mass) for values, mass in found.items() if mass
        }

    def sample(self, n: int, seed: int | None = None) -> NDArray[Any]:
        """A row for each draw, and a column for each expression.

        >>> cart = sitcalc.load("examples/cart.pl")
        >>> joint = cart.posterior(["x", "v"])
        >>> joint.sample(3).shape
        (3, 2)
        """
        columns = self._columns(n, seed)
        is_numeric = all(column.dtype.kind in "fib" for column in columns)
        with explained(self._source.place):
            return np.column_stack(columns if is_numeric else [c.astype(object) for c in columns])

    def plot(self, ax: Axes | None = None, **style: Any) -> Axes:
        """Draw two expressions as a map.

        >>> cart = sitcalc.load("examples/cart.pl")
        >>> joint = cart.posterior(["x", "v"])
        >>> joint.plot().get_ylabel()
        'v'
        """
        from sitcalc.plot import plot_joint

        return plot_joint(self, ax, **style)

    @property
    def _asked(self) -> Sequence[str]:
        return self.names


def marginal(
    expressions: str | Sequence[str],
    source: Source | Callable[[], Source],
    moments: Moments | None = None,
) -> Posterior | JointPosterior:
    """`moments` are the means and the covariances, if a tracker's Kalman filter has them."""
    if isinstance(expressions, str):
        return Posterior(expressions, source, moments)
    return JointPosterior(expressions, source, moments)


def posterior(
    regressor: Regressor,
    expressions: str | Sequence[str],
    history: Actions,
    settings: Settings,
    timeout: float | None,
) -> Posterior | JointPosterior:
    expressions = one_or_several(expressions)
    question = regressor.question(history, expressions=expressions_in(expressions))
    with explained(question.history.place):
        sweep = Sweep(question.run, stepwise(settings))
    place, read = question.history.place, question.history
    source = Source.of(sweep, question.terms, place, timeout, lambda: (regressor, read))
    return marginal(expressions, source)


def _sort_key(value: Value) -> tuple[float, str]:
    return (math.inf, value) if isinstance(value, str) else (to_float(value), "")


def _numbers(given: ArrayLike) -> NDArray[Any]:
    points = np.asarray(given)
    if points.dtype.kind not in "biuf" and not all(isinstance(x, Real) for x in points.flat):
        raise QueryError(f"this takes a number or an array of numbers, not {given!r}")
    return points.astype(int) if points.dtype == bool else points


def _for_each(function: Callable[[Any], float], given: ArrayLike) -> Any:
    points = _numbers(given)
    if points.ndim == 0:
        return function(points[()])
    return np.array([function(x) for x in points.flat]).reshape(points.shape)


def _first_crossing(
    excess: Callable[[float], float], centre: float, scale: float, jumps: Floats
) -> float:
    """The least x at which a rising function, with `jumps`, is no longer negative."""
    from scipy.optimize import brentq

    scale = scale or 1.0
    low, high = centre - scale, centre + scale
    for _ in range(64):
        if excess(low) >= 0:
            low, high = low - 2 * (high - low), low
        elif excess(high) < 0:
            low, high = high, high + 2 * (high - low)
        else:
            break
    else:
        return math.copysign(math.inf, high - centre)
    precision = 1e-12 * scale
    # Where the function is flat at 0, it is the left end that is wanted.
    root = brentq(lambda x: excess(x) or 1e-300, low, high, xtol=precision, maxiter=500)
    # An atom, or else the shortest decimal that the search cannot tell from its result.
    candidates = [*jumps.tolist(), *(float(f"{root:.{digits}g}") for digits in range(1, 18))]
    return next(x for x in candidates if abs(x - root) <= 4 * precision + 1e-15 * abs(root))
