"""What every kind of block can do, and the ways in which it can stop."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from sitcalc.engine.rules import Axiom
from sitcalc.steps.families import at_most
from sitcalc.steps.operations import Assign, Forbid, Operation
from sitcalc.steps.step import Run
from sitcalc.terms import TRUE, Term, const, fault_message, substitute
from sitcalc.terms.arrays import Floats, Integers
from sitcalc.terms.names import slots_in
from sitcalc.terms.values import Value, spell

Method = Literal["sum", "closed-form", "quadrature", "sampling", "linearized"]

_METHODS = get_args(Method)

AIM = 1e-9
SAMPLING_AIM = 2e-3


@dataclass(frozen=True)
class Settings:
    """With no `tolerance`, aim for `AIM`, or `SAMPLING_AIM` when sampling.

    A tracker `is_live`, and spends less on each answer. Without `batching`, no block takes many
    steps at once.
    """

    tolerance: float | None = None
    seed: int = 0
    method: str | None = None
    samples: int | None = None
    is_live: bool = False
    batching: bool = True


class Estimate(NamedTuple):
    """`error` bounds the absolute error; of a sampled value it is four standard errors."""

    value: float
    error: float
    method: Method


class Component(NamedTuple):
    """One Gaussian of a mixture, over `reals`, with the exact `values` of its mode."""

    reals: tuple[str, ...]
    values: Mapping[str, Value]
    log_weight: float
    mean: Floats
    covariance: Floats


class Moments(NamedTuple):
    """Of some terms at many times. `error` bounds that of the means: one for all, or for each."""

    means: Floats
    covariances: Floats
    error: Floats | float
    method: Method


def worst(methods: Iterable[Method]) -> Method:
    return max(methods, key=_METHODS.index)


def conditional(both: Estimate, condition: Estimate) -> Estimate:
    """The quotient of two probabilities, of which the second exceeds its error."""
    ratio = both.value / condition.value
    error = (both.error + ratio * condition.error) / (condition.value - condition.error)
    return Estimate(ratio, error, worst([both.method, condition.method]))


class Unsuited(Exception):
    """This kind of block cannot do the job, for the reason given. The next kind is tried."""


class NeedsHistory(Unsuited):
    """A block that came from `after` cannot answer, but one made by `of` from the whole run may."""


class Stopped(Exception):
    """The evaluation ends at the action with this `index`, because of `axiom`."""

    def __init__(self, cause: str, index: int, axiom: Axiom | None) -> None:
        super().__init__(cause, index, axiom)
        self.cause, self.index, self.axiom = cause, index, axiom


class NoBelief(Stopped):
    """The total weight is exactly 0, or infinite."""


class Violation(Stopped):
    """An axiom has no value, or a forbidden one, in worlds with weight."""


class ImpossibleCondition(Exception):
    """What a probability is conditioned on has no weight."""


class Block(ABC):
    """The joint weight of some variables. It is a value: nothing changes a block once it is made.

    The terms of a question are total, as those of operations are, and mention only variables that
    the block holds. Any method may raise `Unsuited`.
    """

    # Whether its error is more than that of rounding and quadrature.
    is_approximate: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def of(cls, run: Run, settings: Settings) -> Block:
        """The block after a run that starts from no variables. An unsuited run is refused fast."""

    @classmethod
    def trace(cls, run: Run, formula: Term, settings: Settings) -> Sequence[Estimate]:
        """The probability of `formula` after each position, if there is a way to get all at once.

        The first position is the start, and from then on the formula's variables are all there.
        """
        raise Unsuited("this block goes one step at a time")

    @classmethod
    def moments_along(
        cls, run: Run, terms: Sequence[Term], stops: Integers, smooth: bool, settings: Settings
    ) -> tuple[Floats, Floats, Floats | float, Method]:
        """The `Moments` after each of `stops`, which are rising counts of steps.

        They are given the steps so far or, if `smooth`, the whole run. True counts as 1.
        """
        # An empty reason is left out of `why`.
        raise Unsuited("")

    @classmethod
    def most_likely(
        cls, run: Run, terms: Sequence[Term], stops: Integers, settings: Settings
    ) -> list[tuple[Value, ...]]:
        """The values of `terms` at `stops`, along the most likely sequence of states."""
        raise Unsuited("its fluents do not have finitely many values")

    @abstractmethod
    def after(self, run: Run) -> Block:
        """The block after more steps, at a cost that does not grow with those before.

        Like `of`, it raises `Stopped` for the first position that stops.
        """

    @abstractmethod
    def log_weight(self) -> Estimate:
        """The log of the total weight, of the worlds with the fewest density factors."""

    @abstractmethod
    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        """A tiny probability keeps its leading digits, and only an impossible formula gets 0."""

    @abstractmethod
    def expectation(self, term: Term) -> float:
        """The mean of a numeric term."""

    def error_of_mean(self, term: Term, mean: float, deviation: float) -> Estimate:
        """As if the weight that may be on the wrong side of the mean lay far out."""
        side = self.probability(at_most(term, const(mean)))
        rounding = 8 * sys.float_info.epsilon * (abs(mean) + deviation)
        return Estimate(mean, 40 * deviation * side.error + rounding, side.method)

    @abstractmethod
    def atoms(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        """The probability of each joint value of `terms` that has mass."""

    @abstractmethod
    def density(self, term: Term, points: Floats) -> Floats:
        """The density of `term`, leaving out its atoms."""

    @abstractmethod
    def sample(
        self, terms: Sequence[Term], count: int, random: np.random.Generator
    ) -> list[NDArray[Any]]:
        """Joint draws, an array for each term, in the form that `ArrayFunction` gives."""


def no_world(run: Run, position: int, operation: Operation) -> NoBelief:
    """`operation` took the weight of the last worlds."""
    return NoBelief("none", int(run.index[position]), operation.axiom)


def diverges(run: Run, position: int, operation: Operation | None = None) -> NoBelief:
    """The total weight is infinite."""
    return NoBelief("infinite", int(run.index[position]), operation.axiom if operation else None)


def forbidden(
    run: Run, position: int, operation: Forbid, world: Mapping[str, Value] | None = None
) -> Violation:
    """`world` has the values of an offending world, as far as they are known."""
    slots = slots_in(operation.fault.names)
    known: dict[str, Value] = {slot: run.exact(slot, np.array([position]))[0] for slot in slots}
    known.update(world or {})
    bindings = {name: const(value) for name, value in known.items()}
    shown = (substitute(arg, bindings) for arg in operation.fault.args)
    texts = (repr(term) if term.value is None else spell(term.value) for term in shown)
    return faulty(run, position, operation, fault_message(operation.fault, texts))


def faulty(
    run: Run, position: int, operation: Operation, cause: object, name: str | None = None
) -> Violation:
    """A `Fault` came up in `operation`; in an `Assign`, in the value of `name`."""
    axiom = operation.axiom
    if isinstance(operation, Assign) and operation.axioms:
        axiom = operation.axioms.get(name or "") or next(iter(operation.axioms.values()))
    return Violation(str(cause), int(run.index[position]), axiom)
