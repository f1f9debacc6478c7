"""A step as smooth cases: one for each outcome of its discrete draws, each part of a mixture, and
each side of a test on real values.

    p(x', readings | x) = sum over cases of  weight * [tests hold] * p(noises) * likelihoods

Within a case every new value is a smooth term of the old reals and the noises. Which cases there
are depends on the exact values and the action's numbers, so they hang on a tree of `Cases` that
asks about those, and grows as its branches are taken. A case holds no belief, and can be read
forwards or backwards.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.forms import TWO, linear, varies
from sitcalc.evaluate.resolving import Resolver
from sitcalc.memo import Memo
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
from sitcalc.terms.values import Value, to_float

NORMAL = FAMILIES["normal"]

# Limits: the cases of one step, and the values of one discrete law that become cases. A law with
# more is a noise, as a continuous one is.
MOST_CASES = 1024
_MOST_OUTCOMES = 40

# Tuning: a law without an end is listed to this many deviations, and this many values more.
_DEVIATIONS, _MORE_VALUES = 6, 14

_LOG_ROOT_TAU = apply("log", 2 * apply("pi")) / 2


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
    """Any other factor that depends on reals. It may have breaks, and often peaks at `seen`."""

    log: Term
    seen: Term | None = None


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


class Leaf(NamedTuple):
    """With no `cases`, `last` took the weight or, if it is a `Forbid`, holds in the world `at`."""

    cases: list[Case]
    last: Operation | None = None
    at: Mapping[str, Term] = {}


class Cases:
    """A node of the tree. It has a `test` on exact values, or else a `leaf`."""

    __slots__ = ("_answers", "_children", "_reals", "_step", "leaf", "test")

    def __init__(self, step: Step, reals: tuple[str, ...], answers: dict[Term, Value]) -> None:
        self._step, self._reals, self._answers = step, reals, answers
        self._children: Memo[Value, Cases] = Memo(MOST_CASES)
        self.test: Term | None = None
        try:
            self.leaf = _Compiler(answers).leaf(step, reals)
        except _Unanswered as question:
            (self.test,) = question.args

    @staticmethod
    def of(step: Step, reals: tuple[str, ...]) -> Cases:
        """The root, for worlds in which just these variables vary continuously."""
        roots = step.compiled.get(Cases) or step.compiled.setdefault(Cases, Memo(64))
        return roots.get(reals) or roots.keep(reals, Cases(step, reals, {}))

    def at(self, world: Mapping[str, Value]) -> Leaf:
        """`world` has the exact values and the action's numbers."""
        node = self
        while (test := node.test) is not None:
            answer = value_of(test, world)
            node = node._children.get(answer) or node._children.keep(
                answer, Cases(node._step, node._reals, {**node._answers, test: answer})
            )
        return node.leaf


class _Unanswered(Exception):
    """The compiler needs the value of an exact term."""


class _Undecided(Exception):
    """The compiler needs the sign of a real term."""


class _Violated(Exception):
    pass


class _Sides(Resolver):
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
        if side in self._tests or -side in self._tests:
            return TRUE if side in self._tests else FALSE
        raise _Undecided(side)

    def vanishes(self, coefficient: Term) -> bool:
        return coefficient is ZERO


class _Compiler:
    def __init__(self, answers: Mapping[Term, Value]) -> None:
        self._answers = answers

    def leaf(self, step: Step, reals: tuple[str, ...]) -> Leaf:
        cases = [Case({name: var(name) for name in reals}, frozenset(reals))]
        for operation in step.operations:
            try:
                cases = [new for case in cases for new in self._on_each_side(case, operation)]
            except _Violated as violation:
                return Leaf([], operation, *violation.args)
            if len(cases) > MOST_CASES:
                raise Unsuited(f"an action has more than {MOST_CASES:,} discrete outcomes")
            if not cases:
                return Leaf([], operation)
        return Leaf(cases)

    def _ask(self, term: Term) -> Value:
        if term.value is not None:
            return term.value
        if term not in self._answers:
            raise _Unanswered(term)
        return self._answers[term]

    def _holds(self, formula: Term) -> bool:
        return self._ask(formula) == "true"

    def _on_each_side(self, case: Case, operation: Operation) -> list[Case]:
        try:
            return list(self._after(case, operation, _Sides(case, self._ask)))
        except _Undecided as question:
            (side,) = question.args
        if 2 ** len(case.tests) > MOST_CASES:
            raise Unsuited("an action has too many tests on real values")
        both = (replace(case, tests=(*case.tests, test)) for test in (side, -side))
        return [new for one in both for new in self._on_each_side(one, operation)]

    def _after(self, case: Case, operation: Operation, sides: _Sides) -> Iterator[Case]:
        def now(term: Term) -> Term:
            return substitute(term, case.values)

        match operation:
            case Assign(values=values):
                new = {name: sides.resolved(now(term)) for name, term in values.items()}
                yield replace(case, values={**case.values, **new})
            case Drop(names=names):
                kept = {name: term for name, term in case.values.items() if name not in names}
                yield replace(case, values=kept, dropped=case.dropped | names)
            case Draw(name=name, branches=branches):
                for place, branch in enumerate(branches):
                    yield from self._drawn(case, name, place, branch.map(now), sides)
            case Observe(value=value, branches=branches):
                ways = (self._seen(case, now(value), b.map(now), sides) for b in branches)
                found = [new for way in ways for new in way]
                least = min((new.order for new in found if not new.likelihoods), default=math.inf)
                yield from (new for new in found if new.order <= least)
            case Weigh(weight=weight):
                yield from self._weighed(case, now(weight), sides)
            case Require(formula=formula) if sides.holds(now(formula)):
                yield case
            case Forbid(formula=formula):
                yield self._checked(case, now(formula), sides)

    def _checked(self, case: Case, formula: Term, sides: _Sides) -> Case:
        """Whether a fault that depends on reals has weight is not for a case to say."""
        try:
            if not sides.holds(formula):
                return case
        except _Undecided:
            return replace(case, partial=True)
        if case.tests:
            return replace(case, partial=True)
        raise _Violated({name: t for name, t in case.values.items() if not case.is_real(t)})

    def _drawn(
        self, case: Case, name: str, place: int, branch: Branch, sides: _Sides
    ) -> Iterator[Case]:
        def giving(case: Case, value: Term, outcome: Outcome) -> Case:
            values, outcomes = {**case.values, name: value}, {**case.outcomes, name: outcome}
            return replace(case, values=values, outcomes=outcomes)

        if not sides.holds(branch.when):
            return
        for chosen in self._weighed(case, branch.chance, sides):
            if isinstance(branch.source, Term):
                yield giving(chosen, sides.resolved(branch.source), Outcome(place))
                continue
            law = branch.source.map(sides.resolved)
            if values := self._listed(chosen, law):
                chosen = replace(chosen, partial=chosen.partial or law.support[1] is None)
                for value in values:
                    for new in self._weighed(chosen, law.density(value), sides):
                        yield giving(new, value, Outcome(place, value))
                continue
            noise = var(f"~{len(chosen.noises)}")
            ends = (law.cut_low and law.cut_low - noise, law.cut_high and noise - law.cut_high)
            new = replace(
                chosen,
                reals=chosen.reals | noise.names,
                noises=(*chosen.noises, (noise.label, law)),
                tests=(*chosen.tests, *filter(None, ends)),
            )
            yield giving(new, noise, Outcome(place, place=len(chosen.noises)))

    def _listed(self, case: Case, law: Law) -> list[Term]:
        """The values of a discrete law, if it has few."""
        (low, high), family = law.support, law.family
        if not family.is_discrete or low is None or any(map(case.is_real, law.terms)):
            return []
        if high is None:
            reach = family.mean(*law.parameters) + _DEVIATIONS * family.deviation(*law.parameters)
            high = apply("ceiling", reach) + _MORE_VALUES
        count: Any = self._ask(apply("min", high - low + 1, const(_MOST_OUTCOMES + 1)))
        return [] if count > _MOST_OUTCOMES else [low + step for step in range(int(count))]

    def _seen(self, case: Case, value: Term, branch: Branch, sides: _Sides) -> Iterator[Case]:
        source = branch.source
        if not sides.holds(branch.when):
            return
        if isinstance(source, Term):
            source = sides.resolved(source)
            if not case.is_real(source):
                if self._holds(equal(source, value)):
                    yield from self._weighed(case, branch.chance, sides)
                return
        if isinstance(value.value, str):
            return
        for new in self._weighed(case, branch.chance, sides):
            new = replace(new, order=new.order + (isinstance(source, Term) or branch.is_continuous))
            if isinstance(source, Term):
                yield _read(new, source - value, ZERO)
            elif source.family is NORMAL and not source.is_cut:
                mean, deviation = map(sides.resolved, source.parameters)
                yield _read(new, mean - value, deviation)
            else:
                weight = Branch(TRUE, ONE, source).weight_at(value)
                yield from self._times(new, weight, value)

    def _weighed(self, case: Case, weight: Term, sides: _Sides) -> Iterator[Case]:
        """Sums become cases, and bell curves become readings."""
        op, args = weight.op, weight.args
        if not case.is_real(weight):
            yield from self._times(case, weight)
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
            yield from self._times(case, weight)

    def _is_bell(self, case: Case, exponent: Term) -> bool:
        parts = linear(exponent, case.reals).items()
        return all(
            part is ONE or (_is_square(part) and self._holds(at_most(scale, ZERO)))
            for part, scale in parts
        )

    def _bells(self, case: Case, exponent: Mapping[Term, Term]) -> Case:
        for part, scale in exponent.items():
            if part is ONE:
                case = replace(case, log_weight=case.log_weight + scale)
            elif _is_square(part):
                case = _read(case, part.args[0] * apply("sqrt", -2 * scale), ONE)
                case = replace(case, log_weight=case.log_weight + _LOG_ROOT_TAU)
            else:
                case = replace(case, likelihoods=(*case.likelihoods, Likelihood(scale * part)))
        return case

    def _times(self, case: Case, weight: Term, seen: Term | None = None) -> Iterator[Case]:
        if case.is_real(weight):
            factor = Likelihood(logarithm(weight), seen)
            yield replace(case, likelihoods=(*case.likelihoods, factor))
        elif _is_positive(weight) or self._holds(less(ZERO, apply("abs", weight))):
            log = _Sides(case, self._ask).resolved(logarithm(weight))
            yield replace(case, log_weight=case.log_weight + log)


def _read(case: Case, residual: Term, deviation: Term) -> Case:
    return replace(case, readings=(*case.readings, Reading(residual, deviation)))


def _is_square(term: Term) -> bool:
    return term.op == "**" and term.args[1] is TWO


def _is_positive(weight: Term) -> bool:
    value: Any = weight.value
    return ranges(weight)[weight][0] > 0 if value is None else to_float(value) > 0
