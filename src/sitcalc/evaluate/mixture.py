"""A belief as a mixture of components, each with exact values and a density over its reals.

    p'(x') = sum over components and cases of  weight * ∫ p(x) p(x', readings | x, case) dx

This is Bayes' filter. A method supplies its components, what one step does to them, and at most one
way to take many steps at once. The loop over a run, the errors for faults and for no world, and the
questions are here. The error of an answer comes from the `Weight` of each piece.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Generic, NamedTuple, ParamSpec, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from sitcalc.evaluate.block import (
    Block,
    Estimate,
    ImpossibleCondition,
    Method,
    Unsuited,
    faulty,
    forbidden,
    no_world,
)
from sitcalc.evaluate.weights import EPSILON, NOTHING, Weight, log_sum
from sitcalc.steps.families import less
from sitcalc.steps.operations import Forbid, Operation
from sitcalc.steps.step import Run
from sitcalc.terms import FALSE, ONE, TRUE, ZERO, Term, apply, const, value_of
from sitcalc.terms.arrays import ArrayFunction, Floats
from sitcalc.terms.values import Value

# Tuning: a larger mean is worth a second pass.
_LARGE_MEAN = 100.0
# Tuning: the relative error at which a tiny probability has its leading digits, and the most atoms
# of which that is asked.
_DIGITS, _FEW_ATOMS = 1e-5, 8


class Component(Protocol):
    @property
    def order(self) -> int:
        """The count of its density factors."""


class Piece(Protocol):
    """Some worlds of one component, and the `terms` of a question in its reals."""

    @property
    def terms(self) -> Sequence[Term]: ...

    @property
    def is_partial(self) -> bool:
        """Whether it stands for further worlds too, which were cut off as too unlikely."""

    @property
    def is_sure(self) -> bool:
        """Whether it is known to have worlds, however light."""

    def log_density(self, points: Floats) -> Floats:
        """Of its one term, which must vary, in the units of the mixture."""

    def draws(self, count: int, random: np.random.Generator) -> Mapping[str, Floats]:
        """Of its reals."""


AnyComponent = TypeVar("AnyComponent", bound=Component)
AnyPiece = TypeVar("AnyPiece", bound=Piece)
AnyFilter = TypeVar("AnyFilter", bound="BayesFilter[Any]")
Answer = TypeVar("Answer")
Arguments = ParamSpec("Arguments")

# Takes the step at a position. If no component is left, gives the operation that took the last.
Stepper = Callable[[int], Operation | None]
# Takes many steps from a position on, or none, and tells how many.
Batcher = Callable[[int], int]


class AtFault(Exception):
    """`operation` has no value, for this `cause`. With none it is a `Forbid`, true in `world`."""

    def __init__(
        self, operation: Operation, cause: str | None, world: Mapping[str, Value] | None = None
    ) -> None:
        self.operation, self.cause, self.world = operation, cause, world


class CutOff(Unsuited):
    """The answer lies in worlds that were cut off. It may take this `depth` to keep them."""

    def __init__(self, reason: str, depth: float = 0.0) -> None:
        super().__init__(reason)
        self.depth = depth


@dataclass(eq=False)
class BayesFilter(ABC, Generic[AnyComponent]):
    """All weights are times `unit`. If it `is_partial`, some far worlds have no component.

    Only `after` changes a mixture, and only the one that it makes. Use it with numpy's warnings
    off.
    """

    components: list[AnyComponent]
    unit: Weight = Weight()
    is_partial: bool = False

    # Tunings: the single steps after a batch, which double after each that is not this long.
    PAUSE: ClassVar[int] = 1
    LONG_BATCH: ClassVar[int] = 1

    def after(self: AnyFilter, run: Run, batching: bool) -> AnyFilter:
        """Raises `Stopped` for the first position that stops."""
        later = replace(self)
        step, batch = later._stepper(run), later._batcher(run) if batching else None
        done, pause, length = 0, self.PAUSE, len(run)
        while done < length:
            start, done = done, min(done + pause, length) if batch else length
            for position in range(start, done):
                try:
                    last = step(position)
                except AtFault as fault:
                    raise _violation(fault, run, position) from None
                if last and not later.components:
                    if later.is_partial:
                        raise CutOff("any worlds that are left were cut off as too unlikely")
                    raise no_world(run, position, last)
            if batch and done < length:
                if count := batch(done):
                    later._tidy()
                done, pause = done + count, self.PAUSE if count >= self.LONG_BATCH else 2 * pause
        later._tidy()
        return later

    @property
    def leading(self) -> list[AnyComponent]:
        """Mass outweighs density: the components with the fewest density factors."""
        least = min([component.order for component in self.components])
        return [component for component in self.components if component.order == least]

    @abstractmethod
    def _stepper(self, run: Run) -> Stepper:
        """It works on this mixture, whose components must not be changed in place before."""

    @abstractmethod
    def _batcher(self, run: Run) -> Batcher | None: ...

    @abstractmethod
    def _tidy(self) -> None:
        """Merge what can be merged, bring the weights near 1, and refuse what has grown too far."""


class Mixture(BayesFilter[AnyComponent], Generic[AnyComponent, AnyPiece]):
    """One that a question can divide into pieces."""

    @property
    @abstractmethod
    def weight(self) -> Weight:
        """Of the leading components."""

    @abstractmethod
    def whole(self, terms: Sequence[Term]) -> list[AnyPiece]:
        """One piece for each leading component. Its terms may have breaks."""

    @abstractmethod
    def pieces(self, terms: Sequence[Term]) -> list[AnyPiece]:
        """The leading components in parts, on each of which the terms are smooth."""

    @abstractmethod
    def weight_of(self, pieces: Sequence[AnyPiece]) -> Weight: ...

    @abstractmethod
    def integrals(self, groups: Sequence[Sequence[AnyPiece]]) -> list[Weight]:
        """For each group, of the size of the first term. That keeps its sign on a piece."""

    @abstractmethod
    def cut_off(self, pieces: Sequence[AnyPiece], log_answer: float) -> float:
        """The log of a bound on the further worlds that partial pieces stand for."""


def _violation(fault: AtFault, run: Run, position: int) -> Exception:
    if fault.cause is None and isinstance(fault.operation, Forbid):
        return forbidden(run, position, fault.operation, fault.world)
    return faulty(run, position, fault.operation, fault.cause)


def quietly(method: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
    """Infinite logarithms are meant, and what is not a number is looked for where it matters."""
    return np.errstate(all="ignore")(method)


class Found(NamedTuple):
    """An answer, its error as a share of all weight, and whether small values have their digits."""

    answer: Any
    error: float
    has_digits: bool = True


Question = Callable[[Mixture[Any, Any]], Found]


class MixtureBlock(Block):
    """Answers each question from the pieces into which its terms divide a mixture."""

    METHOD: ClassVar[Method]

    @abstractmethod
    def _answer(self, question: Question) -> Any:
        """Put it to a mixture that is fine enough for it."""

    @quietly
    def log_weight(self) -> Estimate:
        def question(mixture: Mixture[Any, Any]) -> Found:
            weight = mixture.weight.times(mixture.unit)
            error = 2 * weight.whole_rel_error + 8 * EPSILON * abs(weight.log)
            return Found(Estimate(weight.log, error, self.METHOD), weight.whole_rel_error)

        return self._answer(question)

    @quietly
    def probability(self, formula: Term, given: Term = TRUE) -> Estimate:
        indicator = apply("if", given, apply("if", formula, ONE, -ONE), ZERO)
        return self._answer(lambda mixture: self._probability(mixture, indicator))

    def _probability(self, mixture: Mixture[Any, Any], indicator: Term) -> Found:
        everywhere = mixture.pieces([indicator])
        pieces = [piece for piece in everywhere if piece.terms[0] is not ZERO]
        if not any(piece.is_sure for piece in pieces):
            if pieces or mixture.is_partial or any(piece.is_partial for piece in everywhere):
                raise CutOff("it is unclear whether a condition can hold")
            raise ImpossibleCondition
        sides = [[piece for piece in pieces if piece.terms[0] is side] for side in (ONE, -ONE)]
        if not all(sides) and not any(piece.is_partial for piece in pieces):
            return Found(Estimate(float(bool(sides[0])), 0.0, self.METHOD), 0.0)
        yes, no = map(mixture.weight_of, sides)
        if not math.isfinite(whole := log_sum([yes.log, no.log])):
            raise CutOff("the likelihood cannot be integrated accurately")
        value, other = min(math.exp(yes.log - whole), 1.0), math.exp(no.log - whole)
        error = 1.01 * (yes.error(whole) * other + no.error(whole) * value)
        if value:
            error += 2 * EPSILON * value * (8 + other * abs(whole) + abs(yes.log - whole))
        # A probability that is too small for a float needs only the weight to show that.
        log_answer = max(yes.log, whole + math.log(1e-300))
        error += math.exp(min(mixture.cut_off(pieces, log_answer) - whole, 0))
        value = max(value, math.ulp(0.0)) if sides[0] else value
        estimate = Estimate(value, error + math.ulp(0.0), self.METHOD)
        return Found(estimate, error, error <= _DIGITS * value)

    @quietly
    def expectation(self, term: Term) -> float:
        """The error of a mean is relative to the size of the term, so a large one is taken away."""
        mean = self._mean(term)
        return mean + self._mean(term - const(mean)) if _LARGE_MEAN < abs(mean) < math.inf else mean

    def _mean(self, term: Term) -> float:
        def question(mixture: Mixture[Any, Any]) -> Found:
            pieces = [p for p in mixture.pieces([term, less(term, ZERO)]) if p.terms[0] is not ZERO]
            sides = [[p for p in pieces if p.terms[1] is side] for side in (FALSE, TRUE)]
            integrals, whole = mixture.integrals(sides), mixture.weight
            above, below = np.exp([integral.log - whole.log for integral in integrals])
            return Found(float(above - below), whole.whole_rel_error)

        return self._answer(question)

    @quietly
    def atoms(self, terms: Sequence[Term]) -> dict[tuple[Value, ...], float]:
        def question(mixture: Mixture[Any, Any]) -> Found:
            groups = defaultdict(list)
            for piece in mixture.pieces(terms):
                if not any(term.names for term in piece.terms):
                    groups[tuple(value_of(term, {}) for term in piece.terms)].append(piece)
            weights, whole = [*map(mixture.weight_of, groups.values())], mixture.weight
            shares = (min(math.exp(weight.log - whole.log), 1.0) for weight in weights)
            has_digits = len(groups) > _FEW_ATOMS or all(
                weight.whole_rel_error <= _DIGITS for weight in weights
            )
            return Found(dict(zip(groups, shares, strict=True)), whole.whole_rel_error, has_digits)

        return self._answer(question)

    @quietly
    def density(self, term: Term, points: Floats) -> Floats:
        def question(mixture: Mixture[Any, Any]) -> Found:
            logs, whole = np.full(len(points), NOTHING), mixture.weight
            for piece in mixture.pieces([term]):
                if piece.terms[0].names:
                    logs = np.logaddexp(logs, piece.log_density(points))
            return Found(np.exp(logs - whole.log), whole.whole_rel_error)

        return self._answer(question)

    @quietly
    def sample(
        self, terms: Sequence[Term], count: int, random: np.random.Generator
    ) -> list[NDArray[Any]]:
        def question(mixture: Mixture[Any, Any]) -> Found:
            pieces, whole = mixture.whole(terms), mixture.weight
            shares = np.exp([mixture.weight_of([piece]).log - whole.log for piece in pieces])
            counts = random.multinomial(count, shares / shares.sum()).tolist()
            batches: list[list[NDArray[Any]]] = []
            for piece, size in zip(pieces, counts, strict=True):
                if size or not (count or batches):
                    columns = ArrayFunction(piece.terms)(piece.draws(size, random))
                    batches.append([np.broadcast_to(column, size) for column in columns])
            return Found(shuffled(batches, count, random), 0.0)

        return self._answer(question)


def shuffled(
    batches: Sequence[Sequence[NDArray[Any]]], count: int, random: np.random.Generator
) -> list[NDArray[Any]]:
    """An array for each term, from batches of joint draws that have `count` of them in all."""
    order = random.permutation(count)
    return [one_array(parts)[order] for parts in zip(*batches, strict=True)]


def one_array(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Numbers, symbols and truth values must not be turned into each other."""
    if len({part.dtype.kind for part in parts}) == 1:
        return np.concatenate(parts)
    return np.concatenate(
        [(np.where(p, "true", "false") if p.dtype == bool else p).astype(object) for p in parts]
    )
