"""The operations of a step, as moves."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Protocol

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.distributions import Branch, Law
from sitcalc.evaluate.families import ALL_REALS
from sitcalc.evaluate.intervals import IntervalFunction
from sitcalc.evaluate.logarithms import logarithm
from sitcalc.evaluate.operations import (
    Assign,
    Draw,
    Drop,
    Forbid,
    Observe,
    Operation,
    Require,
    Weigh,
)
from sitcalc.evaluate.piecewise.moves import Check, Count, Pin, Spread, Update
from sitcalc.evaluate.piecewise.plans import Exact, Move, Plan, Rounded, Slots
from sitcalc.evaluate.piecewise.worlds import World
from sitcalc.evaluate.ranges import ranges
from sitcalc.evaluate.resolving import MATCHES, STAIRS
from sitcalc.evaluate.steps import Step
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

_EXACT = FORMULAS | MATCHES | STAIRS | {"case"}


class Carrier(Protocol):
    def carry(self, worlds: Sequence[World], exact: Exact, floats: Rounded) -> list[World]: ...


class _Fork:
    """Each world goes each of several ways."""

    def __init__(self, ways: list[list[Plan]]) -> None:
        self._ways = ways

    def carry(self, worlds: Sequence[World], exact: Exact, floats: Rounded) -> list[World]:
        done = []
        for way in self._ways:
            own = [world.copy() for world in worlds]
            for plan in way:
                own = plan.carry(own, exact, floats)
            done += own
        return done


class Program:
    """`may_diverge` is false if the step cannot make a finite weight infinite."""

    def __init__(self, step: Step) -> None:
        ways = [(operation, _ways(operation)) for operation in step.operations]
        exact = names_in(t for _, own in ways for way in own for m in way for t in _exact_terms(m))
        self.slots = Slots([slot for slot in step.slots if slot in exact], step.slots)
        self.carriers: list[tuple[Operation, Carrier]] = []
        for operation, own in ways:
            plans = [[Plan(move, self.slots) for move in way] for way in own]
            carriers = plans[0] if len(plans) == 1 else [_Fork(plans)]
            self.carriers += [(operation, carrier) for carrier in carriers]
        self.may_diverge = any(map(_may_diverge, step.operations))


def program(step: Step) -> Program:
    return step.compiled.get(Program) or step.compiled.setdefault(Program, Program(step))


def _ways(operation: Operation) -> list[list[Move]]:
    match operation:
        case Require(formula=formula):
            return [[Update(formula)]]
        case Weigh(weight=weight):
            return [[Update(_nonzero(weight), operation.log_weight)]]
        case Forbid(formula=formula):
            return [[Check(formula)]]
        case Assign(values=values):
            return [[Update(values=values)]]
        case Drop(names=names):
            return [[Update(dropped=names)]]
        case Draw(name=name, branches=branches):
            return [_drawn(name, branch) for branch in branches]
    return _observed(operation)


def _drawn(name: str, branch: Branch) -> list[Move]:
    chosen = branch.when & _nonzero(branch.chance), logarithm(branch.chance)
    law = branch.source
    if not isinstance(law, Law):
        return [Update(*chosen, values={name: law})]
    # The law may mention the old value of the variable, so the new one has a name of its own.
    fresh = var(f"{name} anew")
    density = law.density(fresh)
    is_possible = _nonzero(density) if law.family.is_discrete else law.covers(fresh)
    return [
        *([] if chosen == (TRUE, ZERO) else [Update(*chosen)]),
        Count(fresh.label, law) if law.family.is_discrete else Spread(fresh.label),
        Update(is_possible, logarithm(density), 0, {name: fresh}, fresh.names),
    ]


def _observed(operation: Observe) -> list[list[Move]]:
    has_mass, has_density = _nonzero(operation.mass), _nonzero(operation.density)
    ways: list[list[Move]] = []
    if has_mass is not FALSE:
        ways.append([Update(has_mass, operation.log_mass)])
    if ~has_mass & has_density is not FALSE:
        ways.append([Update(~has_mass & has_density, operation.log_density, 1)])
    for branch in operation.branches:
        if isinstance(branch.source, Term) and _may_vary(branch.source, operation):
            guard = ~has_mass & branch.when & _nonzero(branch.chance)
            ways.append(
                [Update(guard, logarithm(branch.chance), 1), Pin(branch.source, operation.value)]
            )
    return ways


def _may_vary(source: Term, operation: Operation) -> bool:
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


def _exact_terms(move: Move) -> Iterable[Term]:
    match move:
        case Update(guard=guard, log_weight=log_weight, values=values):
            return [
                guard,
                *values.values(),
                *(n for n in postorder([log_weight]) if n.op in _EXACT),
            ]
        case Check(formula=formula):
            return [formula]
        case Count(law=law):
            return law.terms
        case Pin(source=source, value=value):
            return [source, value]
    return []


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
