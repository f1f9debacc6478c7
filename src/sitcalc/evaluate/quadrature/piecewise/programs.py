"""The operations of a step, as moves."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import TypeAlias

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.evaluate.quadrature.piecewise.components import Component
from sitcalc.evaluate.quadrature.piecewise.moves import Check, Constrain, Count, Spread, Update
from sitcalc.evaluate.quadrature.piecewise.plans import Care, Exact, Move, Plan, Rounded
from sitcalc.evaluate.resolving import MATCHES, STAIRS
from sitcalc.steps.distributions import Branch, Law, by_condition, weights_at
from sitcalc.steps.families import ALL_REALS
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
from sitcalc.terms import (
    FALSE,
    FORMULAS,
    TRUE,
    ZERO,
    Term,
    apply,
    names_in,
    postorder,
    rebuild,
    var,
)
from sitcalc.terms.names import Auxiliary

_EXACT = FORMULAS | MATCHES | STAIRS | {"case"}


Carry = Callable[[Sequence[Component], Exact, Rounded], list[Component]]
# Stages in order. One that is a list has several ways, and each component goes all of them.
Way: TypeAlias = "list[Move | list[Way]]"


class Program:
    """A step, ready to run. Each of `carriers` has its operation, and whether that is a draw.

    They need the first `width` numbers of the action as floats, and if it `is_exact`, as rationals.
    """

    def __init__(self, step: Step, care: Care) -> None:
        ways = [(operation, way_of(operation)) for operation in step.operations]
        exact = names_in(term for _, way in ways for term in _exact_terms(way))
        self.width = max((slot.place + 1 for slot in step.slots), default=0)
        self.is_exact = care.is_exact or not exact.isdisjoint(step.slots)
        self._care = care
        self.carriers = [
            (operation, carry, isinstance(operation, Draw))
            for operation, way in ways
            for carry in self._carries(way)
        ]
        self.is_certain = not any(is_draw for _, _, is_draw in self.carriers)
        self.may_diverge = any(map(_may_diverge, step.operations))

    def _carries(self, way: Way) -> Iterator[Carry]:
        for stage in way:
            if isinstance(stage, Move):
                yield Plan(stage, self._care).carry
            elif len(stage) == 1:
                yield from self._carries(stage[0])
            else:
                yield partial(_forked, [list(self._carries(each)) for each in stage])


def _forked(
    ways: list[list[Carry]], components: Sequence[Component], exact: Exact, floats: Rounded
) -> list[Component]:
    done = []
    for way in ways if components else ():
        own = [component.copy() for component in components]
        for carry in way:
            own = carry(own, exact, floats)
        done += own
    return done


def program(step: Step, care: Care) -> Program:
    if care.origins and any(isinstance(operation, Draw) for operation in step.operations):
        return Program(step, care)
    key = Program, care.is_exact
    return step.compiled.get(key) or step.compiled.setdefault(key, Program(step, care))


def way_of(operation: Operation) -> Way:
    match operation:
        case Require(formula=formula):
            return [Update(formula)]
        case Weigh(weight=weight):
            return [Update(_nonzero(weight), operation.log_weight)]
        case Forbid(formula=formula):
            return [Check(formula)]
        case Assign(values=values):
            return [Update(values=values)]
        case Drop(names=names):
            return [Update(dropped=names)]
        case Draw(name=name, branches=branches):
            rows = by_condition(branches).items()
            return [[[*_kept(when), [_drawn(name, b) for b in row]] for when, row in rows]]
    return [_observed(operation)]


def _kept(guard: Term, log_weight: Term = ZERO) -> Way:
    return [] if guard is TRUE and log_weight is ZERO else [Update(guard, log_weight)]


def _drawn(name: str, branch: Branch) -> Way:
    chosen = _nonzero(branch.chance), logarithm(branch.chance)
    law = branch.source
    if not isinstance(law, Law):
        return [Update(*chosen, values={name: law})]
    # The law may mention the old value of the variable, so the new one has a name of its own.
    fresh = var(Auxiliary(f"{name} anew"))
    density = law.density(fresh)
    is_possible = _nonzero(density) if law.family.is_discrete else law.covers(fresh)
    return [
        *_kept(*chosen),
        Count(fresh.label, law) if law.family.is_discrete else Spread(fresh.label, law),
        Update(is_possible, logarithm(density), 0, {name: fresh}, fresh.names),
    ]


def _observed(operation: Observe) -> list[Way]:
    def is_positive(is_continuous: bool) -> Term:
        branches = (b for b in operation.branches if b.is_continuous == is_continuous)
        return apply("or", *map(_nonzero, weights_at(branches, operation.value)))

    has_mass, has_density = is_positive(False), is_positive(True)
    ways: list[Way] = []
    if has_mass is not FALSE:
        ways.append([Update(has_mass, operation.log_mass)])
    if ~has_mass & has_density is not FALSE:
        ways.append([Update(~has_mass & has_density, operation.log_density, 1)])
    for branch in operation.branches:
        if isinstance(branch.source, Term) and _may_vary(branch.source, branch.when, operation):
            guard = ~has_mass & branch.when & _nonzero(branch.chance)
            ways.append(
                [
                    Update(guard, logarithm(branch.chance), 1),
                    Constrain(branch.source, operation.value),
                ]
            )
    return ways


def _may_vary(source: Term, when: Term, operation: Operation) -> bool:
    if when.op == "=" and when.args[0] is source and not when.args[1].names:
        return False
    is_stepwise = source.op in FORMULAS | STAIRS and source.op != "mod"
    return not is_stepwise and not source.names.isdisjoint(operation.reads)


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


def moves_in(way: Way) -> Iterator[Move]:
    for stage in way:
        yield from [stage] if isinstance(stage, Move) else chain(*map(moves_in, stage))


def _exact_terms(way: Way) -> Iterator[Term]:
    """All but the continuous parts of weights."""
    for move in moves_in(way):
        match move:
            case Update(guard=guard, log_weight=log_weight, values=values):
                yield from (guard, *values.values())
                yield from (node for node in postorder([log_weight]) if node.op in _EXACT)
            case Check(formula=formula):
                yield formula
            case Count(law=law):
                yield from law.terms
            case Constrain(source=source, value=value):
                yield from (source, value)


def _may_diverge(operation: Operation) -> bool:
    if isinstance(operation, Draw):
        return any(
            isinstance(b.source, Law) and b.source.family is ALL_REALS for b in operation.branches
        )
    if not isinstance(operation, Weigh):
        return False
    try:
        bounds = IntervalFunction([operation.log_weight])
    except Unsuited:
        return True
    return bool(bounds(dict.fromkeys(operation.mentions, (-math.inf, math.inf)))[0][1] == math.inf)
