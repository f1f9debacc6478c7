"""A step as smooth cases: one for each outcome of its discrete draws, each part of a mixture, and
each side of a test on real values.

    p(x', readings | x) = sum over cases of  weight * [tests hold] * p(noises) * likelihoods

Within a case every new value is a smooth term of the old reals and the noises. Which cases there
are depends on the exact values and the action's numbers, so they hang on a tree of `Cases` that
asks about those, and grows as its branches are taken. A case holds no belief, and can be read
forwards or backwards. A method that knows more about its belief refines the `Compiler`, and may
put questions of its own in the tree. Where one of those has several answers, the belief divides.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.forms import TWO, combined, linear, varies
from sitcalc.evaluate.resolving import ORDERS, Resolver
from sitcalc.memo import Memo, kept_on_first
from sitcalc.steps.distributions import Branch, Law
from sitcalc.steps.families import FAMILIES, at_most, equal, less
from sitcalc.steps.logarithms import logarithm
from sitcalc.steps.operations import (
    Assign,
    Draw,
    Drop,
    Forbid,
    Observe,
    Operation,
    Require,
    Weigh,
)
from sitcalc.steps.ranges import ranges
from sitcalc.steps.step import Step
from sitcalc.terms import FALSE, ONE, TRUE, ZERO, Term, apply, const, substitute, value_of, var
from sitcalc.terms.names import Auxiliary
from sitcalc.terms.values import Fault, Value, to_float

NORMAL = FAMILIES["normal"]

# Limit: the cases of one step.
MOST_CASES = 1024

# Tuning: the trees that are kept for one step.
_MOST_TREES = 1024

# Tuning: a law without an end is listed to this many deviations, and this many values more.
_DEVIATIONS, _MORE_VALUES = 6, 14

LOG_ROOT_TAU = apply("log", 2 * apply("pi")) / 2


class Outcome(NamedTuple):
    """What a draw gave: its `branch`, and there a known `value`, or the noise at `place`."""

    branch: int
    value: Term | None = None
    place: int | None = None


class Reading(NamedTuple):
    """`residual` is seen to be 0, under normal noise of this `deviation`, which may be 0."""

    residual: Term
    deviation: Term


class Likelihood(NamedTuple):
    """Any other factor that depends on reals. It may have breaks, and often peaks at `seen`.

    `weight` is the factor as it was written, where that is known.
    """

    log: Term
    seen: Term | None = None
    weight: Term | None = None


@dataclass(frozen=True, eq=False)
class Case:
    """`values` has all that is real before or after the step, and the exact values that change.

    Each of `tests` is negative. `log_weight` depends on no real, and `order` counts the density
    factors. It is `partial` if the case rests on something that was not checked or was cut off.
    """

    values: Mapping[str, Term]
    reals: frozenset[str]
    noises: tuple[tuple[str, Law], ...] = ()
    outcomes: Mapping[str, Outcome] = field(default_factory=dict)
    tests: tuple[Term, ...] = ()
    readings: tuple[Reading, ...] = ()
    likelihoods: tuple[Likelihood, ...] = ()
    log_weight: Term = ZERO
    order: int = 0
    dropped: frozenset[str] = frozenset()
    partial: bool = False

    def is_real(self, term: Term) -> bool:
        return varies(term, self.reals)


AnyCase = TypeVar("AnyCase", bound=Case)
End = TypeVar("End")
State = TypeVar("State")

# It answers a term with its exact value. Other questions are those of a refined `Compiler`.
Oracle = Callable[[Any], Any]


class Leaf(NamedTuple):
    """With no `cases`, `last` took the weight or, if it is a `Forbid`, holds in the world `at`."""

    cases: Sequence[Case]
    last: Operation | None = None
    at: Mapping[str, Term] = {}


class Unanswered(Exception):
    """The compiler needs the answer to `test`. With `resume`, it need not start afresh then."""

    resume: Callable[[Any], Any] | None = None

    def __init__(self, test: Any) -> None:
        self.test = test


class Answers(dict[Any, Any]):
    """An oracle that knows the answers on the way to one node."""

    def __call__(self, test: Any) -> Any:
        if test not in self:
            raise Unanswered(test)
        if isinstance(answer := self[test], Fault):
            raise Fault(*answer.args)
        return answer


class Cases(Generic[End]):
    """A node of the tree. It has a `test`, or else a `leaf`."""

    __slots__ = ("_answers", "_children", "_compile", "leaf", "test")
    leaf: End

    def __init__(self, compile_leaf: Callable[[Any], End], test: Any = None) -> None:
        self._compile, self.test, self._answers = compile_leaf, test, _NO_ANSWERS
        self._children: Memo[Any, Cases[End]] = Memo(MOST_CASES)

    @staticmethod
    def of(step: Step, reals: tuple[str, ...]) -> Cases[Leaf]:
        """The root, for worlds in which just these variables vary continuously."""
        return Cases.by(_plain_leaf, step, reals)

    @staticmethod
    def by(compile_leaf: Callable[..., End], step: Step, start: Hashable) -> Cases[End]:
        """The root of the leaves that `compile_leaf(operations, start, oracle)` gives."""
        roots = _roots(step)
        if (root := roots.get((compile_leaf, start))) is None:
            root = Cases._opened(partial(compile_leaf, step.operations, start), _NO_ANSWERS)
            roots.keep((compile_leaf, start), root)
        return root

    @staticmethod
    def _opened(compile_leaf: Callable[[Any], End], answers: Answers) -> Cases[End]:
        """The node for the first test that `answers` lacks."""
        node = Cases(compile_leaf)
        try:
            node.leaf = compile_leaf(answers)
        except Unanswered as question:
            node.test, node._answers = question.test, answers
            node._compile = question.resume or compile_leaf
        return node

    def at(self, world: Mapping[str, Value]) -> End:
        """`world` has the exact values and the action's numbers."""
        return self.asking(lambda test: value_of(test, world))

    def asking(self, oracle: Oracle) -> End:
        node, answers = self, {}
        while (test := node.test) is not None:
            answers[test] = answer = oracle(test)
            if (child := node._children.get(answer)) is None:
                return node._grown(answers, oracle)
            node = child
        return node.leaf

    def each(self, state: State, ask: Callable[[Any, State], Any]) -> Iterator[tuple[End, State]]:
        """The leaves that the parts of `state` come to. The tree grows one node at a time.

        `ask` gives the answer to a test or, as a list, each answer with the part that has it.
        """
        node = self
        while (test := node.test) is not None:
            if type(answer := ask(test, state)) is list:
                for own, part in answer:
                    yield from node._child(own).each(part, ask)
                return
            node = node._children.get(answer) or node._child(answer)
        yield node.leaf, state

    def _child(self, answer: Any) -> Cases[End]:
        return self._children.get(answer) or self._children.keep(
            answer, Cases._opened(self._compile, Answers(self._answers | {self.test: answer}))
        )

    def _grown(self, answers: dict[Any, Any], oracle: Oracle) -> End:
        """Compile a leaf below this node, with a new node for each test that `answers` lacks."""

        def noted(test: Any) -> Any:
            return answers[test] if test in answers else answers.setdefault(test, oracle(test))

        depth, node = len(answers), Cases(self._compile)
        node.leaf = leaf = self._compile(noted)
        for test in reversed(list(answers)[depth:]):
            child, node = node, Cases(self._compile, test)
            node._children.keep(answers[test], child)
        self._children.keep(answers[self.test], node)
        return leaf


_NO_ANSWERS = Answers()


@kept_on_first
def _roots(step: Step) -> Memo[Hashable, Cases[Any]]:
    return Memo(_MOST_TREES)


class Undecided(Exception):
    """The compiler needs the sign of a real term."""


class Violated(Exception):
    """A `Forbid` holds in a case."""


def _plain_leaf(operations: Sequence[Operation], reals: tuple[str, ...], oracle: Oracle) -> Leaf:
    start = Case({name: var(name) for name in reals}, frozenset(reals))
    return Compiler[Case](oracle).leaf(operations, start)


class Sides(Resolver):
    """Resolves terms within one case. A rounding stays in its term, with a slope of 0."""

    def __init__(self, case: Case, ask: Callable[[Term], Value]) -> None:
        super().__init__(case.reals)
        self._tests, self._ask = case.tests, ask

    def decide(self, test: Term) -> Term:
        if not varies(test, self.varying):
            return const(self._ask(test))
        if test.op == "floor":
            return test
        if test.op == "=":
            return FALSE
        (side, _) = test.args
        if side in self._tests or opposite(side, self.varying) in self._tests:
            return TRUE if side in self._tests else FALSE
        raise Undecided(side)

    def vanishes(self, coefficient: Term) -> bool:
        return coefficient is ZERO

    def _resolved(self, term: Term) -> Term:
        if term.op in ("and", "or"):
            return self._junction(term.args, TRUE if term.op == "or" else FALSE)
        if term.op in ORDERS and (parts := self._by_parts(term)):
            return self.resolved(parts)
        return super()._resolved(term)

    def _junction(self, parts: Sequence[Term], decisive: Term) -> Term:
        """A later part that decides makes it needless to split on an earlier one."""
        first = None
        for part in parts:
            try:
                if self.holds(part) == (decisive is TRUE):
                    return decisive
            except Undecided as question:
                first = first or question
            except (Fault, Unsuited):
                if first is None:
                    raise
                break
        if first:
            raise first
        return ~decisive

    def _by_parts(self, comparison: Term) -> Term | None:
        """`abs(x) < 100` is `x < 100 and -x < 100`, for which the sign of x is not needed."""
        op, args = comparison.op, comparison.args
        for place, side in enumerate(args):
            if side.op in ("abs", "min", "max") and varies(side, self.varying):
                parts = (side.args[0], -side.args[0]) if side.op == "abs" else side.args
                is_lower = ("<" in op) == (place == 0)
                each = (apply(op, *args[:place], part, *args[place + 1 :]) for part in parts)
                return apply("and" if is_lower == (side.op != "min") else "or", *each)
        return None


def opposite(test: Term, reals: Set[str]) -> Term:
    return combined(linear(-test, reals))


class Compiler(Generic[AnyCase]):
    """Carries out operations on cases, and asks `oracle` whatever depends on exact values."""

    # Limit: the values of a discrete law that become cases. A law with more is a noise.
    MOST_OUTCOMES = 40

    def __init__(self, oracle: Oracle) -> None:
        self._oracle = oracle

    def leaf(self, operations: Sequence[Operation], start: AnyCase) -> Leaf:
        cases = [start]
        for operation in operations:
            try:
                cases = [new for case in cases for new in self._through(case, operation)]
            except Violated as violation:
                (case,) = violation.args
                at = {name: term for name, term in case.values.items() if not case.is_real(term)}
                return Leaf([], operation, at)
            if len(cases) > MOST_CASES:
                raise Unsuited(f"an action has more than {MOST_CASES:,} discrete outcomes")
            if not cases:
                return Leaf([], operation)
        return Leaf(cases)

    def holds(self, formula: Term) -> bool:
        return self._ask(formula) == "true"

    def _ask(self, term: Term) -> Value:
        return self._oracle(term) if term.value is None else term.value

    def _sides(self, case: AnyCase) -> Sides:
        return Sides(case, self._ask)

    def _through(self, case: AnyCase, operation: Operation) -> list[AnyCase]:
        return self._on_each_side(case, operation)

    def _on_each_side(self, case: AnyCase, operation: Operation) -> list[AnyCase]:
        try:
            return list(self._after(case, operation, self._sides(case)))
        except Undecided as question:
            (side,) = question.args
        both = self._split(case, side)
        return [new for one in both for new in self._on_each_side(one, operation)]

    def _split(self, case: AnyCase, side: Term) -> list[AnyCase]:
        if 2 ** len(case.tests) > MOST_CASES:
            raise Unsuited("an action has too many tests on real values")
        tests = side, opposite(side, case.reals)
        return [replace(case, tests=(*case.tests, test)) for test in tests]

    def _after(self, case: AnyCase, operation: Operation, sides: Sides) -> Iterator[AnyCase]:
        def now(term: Term) -> Term:
            return substitute(term, case.values)

        match operation:
            case Assign(values=values):
                new = {name: self._value(case, now(term), sides) for name, term in values.items()}
                yield replace(case, values={**case.values, **new})
            case Drop(names=names):
                kept = {name: term for name, term in case.values.items() if name not in names}
                yield replace(case, values=kept, dropped=case.dropped | names)
            case Draw(name=name, branches=branches):
                for place, branch in self._taken_branches(branches):
                    for drawn, value, outcome in self._drawn(case, place, branch.map(now), sides):
                        values, outcomes = {name: value}, {**drawn.outcomes, name: outcome}
                        yield replace(drawn, values={**drawn.values, **values}, outcomes=outcomes)
            case Observe(value=value, branches=branches):
                ways = (self._seen(case, now(value), b.map(now), sides) for b in branches)
                yield from self._of_lowest_order([new for way in ways for new in way])
            case Weigh(weight=weight):
                yield from self._weighed(case, now(weight), sides)
            case Require(formula=formula) if sides.holds(now(formula)):
                yield case
            case Forbid(formula=formula):
                yield self._checked(case, now(formula), sides)

    def _taken_branches(self, branches: Sequence[Branch]) -> Iterable[tuple[int, Branch]]:
        return enumerate(branches)

    def _value(self, case: AnyCase, term: Term, sides: Sides) -> Term:
        return sides.resolved(term)

    def _of_lowest_order(self, cases: list[AnyCase]) -> list[AnyCase]:
        """Mass outweighs density, unless a likelihood may yet take that mass away."""
        least = min((case.order for case in cases if not case.likelihoods), default=math.inf)
        return [case for case in cases if case.order <= least]

    def _checked(self, case: AnyCase, formula: Term, sides: Sides) -> AnyCase:
        """Whether a fault that depends on reals has weight is not for a case to say."""
        try:
            if not sides.holds(formula):
                return case
        except Undecided:
            return self._unchecked(case)
        if case.tests:
            return self._unchecked(case)
        raise Violated(case)

    def _unchecked(self, case: AnyCase) -> AnyCase:
        return replace(case, partial=True)

    def _drawn(
        self, case: AnyCase, place: int, branch: Branch, sides: Sides
    ) -> Iterator[tuple[AnyCase, Term, Outcome]]:
        if not sides.holds(branch.when):
            return
        source = branch.source
        for chosen in self._weighed(case, branch.chance, sides):
            if isinstance(source, Term):
                yield chosen, self._value(chosen, source, sides), Outcome(place)
                continue
            law = source.map(sides.resolved) if source.family.is_discrete else source
            if values := self._listed(chosen, law):
                chosen = replace(chosen, partial=chosen.partial or law.support[1] is None)
                for value in values:
                    for new in self._weighed(chosen, law.density(value), sides):
                        yield new, value, Outcome(place, value)
                continue
            for new, value in self._noisy(chosen, law, sides):
                yield new, value, Outcome(place, place=len(chosen.noises))

    def _noisy(self, case: AnyCase, law: Law, sides: Sides) -> Iterator[tuple[AnyCase, Term]]:
        """The case with a new noise, and the value that is drawn."""
        case, noise = with_noise(case, law := law.map(sides.resolved))
        ends = (law.cut_low and law.cut_low - noise, law.cut_high and noise - law.cut_high)
        case = replace(case, tests=(*case.tests, *filter(None, ends)))
        for new in self._times(case, 1 / law.kept, sides) if law.is_cut else [case]:
            yield new, noise

    def _listed(self, case: AnyCase, law: Law) -> list[Term]:
        """The values of a discrete law, if it has few."""
        (low, high), family = law.support, law.family
        if not family.is_discrete or low is None or any(map(case.is_real, law.terms)):
            return []
        if high is None:
            reach = family.mean(*law.parameters) + _DEVIATIONS * family.deviation(*law.parameters)
            high = apply("ceiling", reach) + _MORE_VALUES
        count: Any = self._ask(apply("min", high - low + 1, const(self.MOST_OUTCOMES + 1)))
        return [] if count > self.MOST_OUTCOMES else [low + step for step in range(int(count))]

    def _seen(self, case: AnyCase, value: Term, branch: Branch, sides: Sides) -> Iterator[AnyCase]:
        source = branch.source
        if not sides.holds(branch.when):
            return
        if isinstance(source, Term):
            source = sides.resolved(source)
            if not case.is_real(source):
                if self.holds(equal(source, value)):
                    yield from self._weighed(case, branch.chance, sides)
                return
        if isinstance(value.value, str):
            return
        for new in self._weighed(case, branch.chance, sides):
            new = replace(new, order=new.order + (isinstance(source, Term) or branch.is_continuous))
            if isinstance(source, Term):
                yield self._read(new, source - value, ZERO)
            elif source.family is NORMAL and not source.is_cut:
                mean, deviation = map(sides.resolved, source.parameters)
                yield self._read(new, mean - value, deviation)
            else:
                weight = Branch(TRUE, ONE, source).weight_at(value)
                yield from self._times(new, weight, sides, value)

    def _weighed(self, case: AnyCase, weight: Term, sides: Sides) -> Iterator[AnyCase]:
        """Sums become cases, and bell curves become readings."""
        op, args = weight.op, weight.args
        if not case.is_real(weight):
            yield from self._times(case, weight, sides)
        elif op == "if":
            yield from self._weighed(case, args[1 if sides.holds(args[0]) else 2], sides)
        elif op == "+" and all(ranges(weight)[arg][0] >= 0 for arg in args):
            for part in args:
                yield from self._weighed(case, part, sides)
        elif op == "*" or (op == "/" and args[0] is not ONE):
            rest = apply("*", *args[1:]) if op == "*" else 1 / args[1]
            for new in self._weighed(case, args[0], sides):
                yield from self._weighed(new, rest, sides)
        elif op == "exp" and self._is_bell(case, args[0]):
            yield self._bells(case, linear(sides.resolved(args[0]), case.reals))
        else:
            yield from self._times(case, weight, sides)

    def _is_bell(self, case: AnyCase, exponent: Term) -> bool:
        parts = linear(exponent, case.reals).items()
        return all(
            part is ONE or (_is_square(part) and self.holds(at_most(scale, ZERO)))
            for part, scale in parts
        )

    def _bells(self, case: AnyCase, exponent: Mapping[Term, Term]) -> AnyCase:
        for part, scale in exponent.items():
            if part is ONE:
                case = replace(case, log_weight=case.log_weight + scale)
            elif _is_square(part):
                case = self._read(case, part.args[0] * apply("sqrt", -2 * scale), ONE)
                case = replace(case, log_weight=case.log_weight + LOG_ROOT_TAU)
            else:
                case = replace(case, likelihoods=(*case.likelihoods, Likelihood(scale * part)))
        return case

    def _times(
        self, case: AnyCase, weight: Term, sides: Sides, seen: Term | None = None
    ) -> Iterator[AnyCase]:
        if case.is_real(weight):
            factor = Likelihood(logarithm(weight), seen, weight)
            yield replace(case, likelihoods=(*case.likelihoods, factor))
        elif _is_positive(weight) or self.holds(less(ZERO, apply("abs", weight))):
            log = sides.resolved(logarithm(weight))
            yield replace(case, log_weight=case.log_weight + log)

    def _read(self, case: AnyCase, residual: Term, deviation: Term) -> AnyCase:
        return replace(case, readings=(*case.readings, Reading(residual, deviation)))


def with_noise(case: AnyCase, law: Law) -> tuple[AnyCase, Term]:
    noise = var(Auxiliary("noise", len(case.noises)))
    noises = (*case.noises, (noise.label, law))
    return replace(case, reals=case.reals | noise.names, noises=noises), noise


def _is_square(term: Term) -> bool:
    return term.op == "**" and term.args[1] is TWO


def _is_positive(weight: Term) -> bool:
    value: Any = weight.value
    return ranges(weight)[weight][0] > 0 if value is None else to_float(value) > 0
