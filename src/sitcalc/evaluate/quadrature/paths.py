"""A step as a tree with one case at each leaf, since here the belief can say which cases it has.

The shared compiler lists all cases of a step. This one puts every alternative in the tree: the side
of a test on real values, the branch of a draw, the value of a count. A component divides where it
has worlds for several answers, so no case is compiled that no world comes to. A sum of likelihoods
stays one factor, which quadrature takes as easily as its parts.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.cases import (
    Answers,
    Case,
    Cases,
    Compiler,
    Likelihood,
    Sides,
    Unanswered,
    Violated,
)
from sitcalc.evaluate.resolving import STAIRS, Resolver
from sitcalc.steps.distributions import Branch, Law, weights_at
from sitcalc.steps.operations import Observe, Operation, Weigh
from sitcalc.steps.ranges import ranges
from sitcalc.steps.step import Step
from sitcalc.terms import FALSE, FORMULAS, TRUE, ZERO, Term, apply, const, rebuild, substitute
from sitcalc.terms.values import Fault

# What floats cannot be trusted with.
JUMPS = STAIRS | {"sign"}


@dataclass(frozen=True)
class Choice:
    """Which of `count` alternatives is taken for this `purpose`? Each is, by all worlds."""

    purpose: Hashable
    count: int


@dataclass(frozen=True)
class Drawn:
    """Which term stands for the value that is drawn from `law`, by the operation at `place`?"""

    place: int
    law: Law


@dataclass(frozen=True, eq=False)
class Path(Case):
    """`log_chance` is that of the draws, where it depends on no real.

    In each of `equalities` a real term is read exactly, and is seen to equal the second.
    The tests on the way are not in the case, but among the answers that lead to it.
    """

    log_chance: Term = ZERO
    equalities: tuple[tuple[Term, Term], ...] = ()


class Ending(NamedTuple):
    """How the worlds of `case` fare. Unless they are `through`, they stop at the `last` operation.

    A faulty or refused path has its `reason`.
    """

    fate: Literal["through", "lost", "forbidden", "faulty", "refused"]
    case: Path
    last: Operation | None = None
    reason: str | None = None


class Asking(Sides):
    """Asks about tests on real values as it does about the others."""

    def decide(self, test: Term) -> Term:
        return const(self._ask(test))

    def vanishes(self, coefficient: Term) -> bool:
        return Resolver.vanishes(self, coefficient)


class PathCompiler(Compiler[Path]):
    """Follows the one path that `answers` choose, through the `operations` of a step."""

    # The worlds before the operation at `_place`.
    _case: Path

    def __init__(self, operations: Sequence[Operation], start: Any, answers: Answers) -> None:
        super().__init__(answers)
        self._operations, self._start, self._answers, self._place = operations, start, answers, 0

    @classmethod
    def tree(cls, step: Step, start: Hashable) -> Cases[Any]:
        return Cases.by(cls._leaf, step, start)

    @classmethod
    def _leaf(
        cls,
        operations: Sequence[Operation],
        start: Any,
        answers: Answers,
        since: tuple[int, Path] | None = None,
    ) -> Any:
        compiler = cls(operations, start, answers)
        compiler._place, compiler._case = since or (0, compiler._first_case())
        try:
            return compiler._compiled(compiler._end())
        except Unanswered as question:
            since = compiler._place, compiler._case
            question.resume = partial(cls._leaf, operations, start, since=since)
            raise

    @abstractmethod
    def _first_case(self) -> Path: ...

    @abstractmethod
    def _compiled(self, end: Ending) -> Any:
        """The leaf: the path in the form in which the method runs it."""

    @abstractmethod
    def _log_of(self, weights: Sequence[Term], sides: Sides) -> Term:
        """Of the sum of `weights`, which are not negative, and not all 0."""

    @abstractmethod
    def _constrained(self, case: Path, source: Term, value: Term) -> Iterator[Path]:
        """An exact reading: the smooth, varying `source` is seen to be `value`."""

    def _end(self) -> Ending:
        for operation in self._operations[self._place :]:
            try:
                cases = self._through(self._case, operation)
            except Violated:
                return Ending("forbidden", self._case, operation)
            except Fault as fault:
                return Ending("faulty", self._case, operation, str(fault))
            except Unsuited as refusal:
                return Ending("refused", self._case, operation, str(refusal))
            if not cases:
                return Ending("lost", self._case, operation)
            self._place, (self._case,) = self._place + 1, cases
        return Ending("through", self._case)

    def _sides(self, case: Path) -> Sides:
        return Asking(case, self._ask)

    def _chosen(self, purpose: str, alternatives: Sequence[Any]) -> Sequence[Any]:
        if len(alternatives) < 2:
            return alternatives
        return [alternatives[self._answers(Choice((self._place, purpose), len(alternatives)))]]

    def _taken_branches(self, branches: Sequence[Branch]) -> Iterable[tuple[int, Branch]]:
        return self._chosen("branch", list(enumerate(branches)))

    def _listed(self, case: Path, law: Law) -> list[Term]:
        return []

    def _noisy(self, case: Path, law: Law, sides: Sides) -> Iterator[tuple[Path, Term]]:
        if law.family.is_discrete:
            ends = [end and sides.resolved(end) for end in law.support]
            if ends[0] is None or any(end and case.is_real(end) for end in ends):
                raise Unsuited("the range of a count is unknown, or depends on a real value")
        value = self._answers(Drawn(self._place, law))
        if law.family.is_discrete:
            yield from ((new, value) for new in self._weighed(case, law.density(value), sides))
        elif sides.holds(law.covers(value)):
            yield self._times_log(case, self._log_of([law.density(value)], sides)), value

    def _after(self, case: Path, operation: Operation, sides: Sides) -> Iterator[Path]:
        if isinstance(operation, Weigh):
            return self._by_evidence(case, [substitute(operation.weight, case.values)], sides)
        if isinstance(operation, Observe):
            seen = operation.map(partial(substitute, bindings=case.values))
            return self._observed(case, seen, sides)
        return super()._after(case, operation, sides)

    def _observed(self, case: Path, seen: Observe, sides: Sides) -> Iterator[Path]:
        """Where no branch gives a mass, there is a density, and an exact reading of each real."""
        masses = weights_at((b for b in seen.branches if not b.is_continuous), seen.value)
        if found := list(self._by_evidence(case, masses, sides)):
            yield from found
            return
        densities = weights_at((b for b in seen.branches if b.is_continuous), seen.value)
        exact = [
            b for b in seen.branches if isinstance(b.source, Term) and _is_free(b.source, case)
        ]
        exact = [branch for branch in exact if sides.holds(branch.when)]
        case = replace(case, order=case.order + 1)
        for branch in self._chosen("reading", [None] * bool(densities) + exact):
            if branch is None:
                yield from self._by_evidence(case, densities, sides)
            else:
                for new in self._by_evidence(case, [branch.chance], sides):
                    source, value = sides.resolved(branch.source), sides.resolved(seen.value)
                    if case.is_real(source) and not isinstance(value.value, str):
                        yield from self._constrained(new, source, value)

    def _by_evidence(self, case: Path, weights: Sequence[Term], sides: Sides) -> Iterator[Path]:
        if sides.holds(apply("or", FALSE, *map(_nonzero, weights))):
            yield self._times_log(case, self._log_of(weights, sides))

    def _weighed(self, case: Path, weight: Term, sides: Sides) -> Iterator[Path]:
        """By the chance of a draw."""
        if sides.holds(_nonzero(weight)):
            log = self._log_of([weight], sides)
            if case.is_real(log):
                yield self._times_log(case, log)
            else:
                yield replace(case, log_chance=case.log_chance + log)

    def _times_log(self, case: Path, log: Term) -> Path:
        if case.is_real(log):
            return replace(case, likelihoods=(*case.likelihoods, Likelihood(log)))
        return replace(case, log_weight=case.log_weight + log)


def _is_free(source: Term, case: Path) -> bool:
    """Whether it may vary continuously."""
    return case.is_real(source) and source.op not in FORMULAS | STAIRS - {"mod"}


def _nonzero(weight: Term) -> Term:
    """The formula that a weight is not 0, as far as possible without computing the weight."""
    found = ranges(weight)

    def test(term: Term) -> Term:
        op, args = term.op, term.args
        if found[term][0] > 0 or op in ("exp", "ndtr", "factorial"):
            return TRUE
        if op == "*":
            return apply("and", *map(test, args))
        if op in ("/", "neg", "abs", "sqrt"):
            return test(args[0])
        if op == "**":
            return test(args[0]) | apply("=", args[1], ZERO)
        if op == "if":
            return apply("if", args[0], test(args[1]), test(args[2]))
        if op == "case":
            is_value = [(i > 0 and i % 2 == 0) or i == len(args) - 1 for i in range(len(args))]
            return rebuild(term, [test(a) if v else a for a, v in zip(args, is_value, strict=True)])
        if op == "+" and all(found[arg][0] >= 0 for arg in args):
            return apply("or", *map(test, args))
        return apply("\\=", term, ZERO)

    return test(weight)
