"""What the constraints say: which initial values are allowed, and how much weight they may get."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sitcalc.deadline import check_deadline
from sitcalc.engine.rules import Axiom, Domain, Fluent
from sitcalc.errors import LimitExceeded, QueryError, TheoryError
from sitcalc.evaluate.breaks import End
from sitcalc.memo import remembered
from sitcalc.queries.bounds.fractional import Limit, Signature, best_mixture
from sitcalc.queries.bounds.landmarks import around, landmarks
from sitcalc.steps.domains import suggested
from sitcalc.steps.lowering import checked
from sitcalc.terms import Term, const, substitute, value_of
from sitcalc.terms.values import Fault, Rational, Value, holds, is_rational

MAX_WORLDS = 200_000

World = tuple[Value, ...]

_MIRRORED = {">=": "=<", "=<": ">=", "=": "="}


class Constraint(NamedTuple):
    """With no `limit`, the formula is simply known to hold."""

    formula: Term
    limit: Limit | None
    axiom: Axiom


def constraint_of(axiom: Axiom) -> Constraint:
    term = axiom.term
    if not any(side.op == "bel" for side in term.args):
        return Constraint(checked(axiom)[1], None, axiom)
    belief, bound = term.args if term.args[0].op == "bel" else reversed(term.args)
    if not is_rational(bound.value):
        raise TheoryError(
            f"a belief is bounded by a number, not by `{bound}`", axiom.path, axiom.line
        )
    relation = term.op if term.args[0] is belief else _MIRRORED[term.op]
    formula = checked(axiom._replace(term=belief.args[0]))[1]
    return Constraint(formula, Limit(relation, bound.value), axiom)


class Knowledge:
    """Fluents without a prior, and the constraints on them. At most one has infinitely many values.

    That one is `open`, and is represented by some of its values.
    """

    def __init__(
        self, fluents: Sequence[Fluent], constraints: Sequence[Constraint], uses: Sequence[Term]
    ) -> None:
        """`uses` are the query's formulas, by which a missing Domain is guessed for the message."""
        uses = [*uses, *(constraint.formula for constraint in constraints)]
        self.names = [fluent.name for fluent in fluents]
        self.domains = [_domain(fluent, uses) for fluent in fluents]
        self.constraints = constraints
        self.limits = [constraint.limit for constraint in constraints if constraint.limit]
        endless = [f.name for f in fluents if isinstance(f.domain, str)]
        if len(endless) > 1:
            raise LimitExceeded(
                f"bounds can take one real or integer fluent without a prior, not both"
                f" `{endless[0]}` and `{endless[1]}`"
            )
        self.open = self.names.index(endless[0]) if endless else None
        self.is_whole = "integer" in self.domains

    def worlds(self, marks: Iterable[Rational] = ()) -> dict[World, Signature]:
        """The values that some allowed prior gives weight. `marks` are where more must be tried."""
        candidates = self.with_open(around(sorted({*marks, *self.marks}), self.is_whole))
        allowed = self.allowed(candidates)
        signatures = set(allowed.values())
        if not self._is_consistent(self.constraints, candidates):
            raise self._contradiction(candidates)
        usable: set[Signature] = set()
        while mixture := best_mixture(
            {s: Rational(s not in usable) for s in signatures}, self.limits
        ):
            if mixture.keys() <= usable:
                break
            usable |= mixture.keys()
        return {world: signature for world, signature in allowed.items() if signature in usable}

    def allowed(
        self, worlds: Iterable[World], constraints: Sequence[Constraint] | None = None
    ) -> dict[World, Signature]:
        constraints = self.constraints if constraints is None else constraints
        known = [constraint for constraint in constraints if not constraint.limit]
        limited = [constraint for constraint in constraints if constraint.limit]
        found = {}
        for world in worlds:
            check_deadline()
            values = dict(zip(self.names, world, strict=True))
            if all(_holds(constraint, values) for constraint in known):
                found[world] = tuple(_holds(constraint, values) for constraint in limited)
        return found

    @remembered
    def marks(self) -> list[Rational]:
        """The values of the open fluent at which a constraint can change its verdict."""
        if self.open is None:
            return []
        formulas = {
            substitute(constraint.formula, self._others(world))
            for world in self.with_open([Rational(0)])
            for constraint in self.constraints
        }
        return sorted(landmarks(formulas, self.names[self.open], self.is_whole))

    def span(self) -> tuple[End, End]:
        """The marks between which the open fluent must start."""
        assert self.open is not None
        values = [world[self.open] for world in self.worlds()]
        low = max((mark for mark in self.marks if mark <= min(values)), default=-math.inf)
        return low, min((mark for mark in self.marks if mark >= max(values)), default=math.inf)

    def with_open(self, values: Sequence[Rational]) -> list[World]:
        """All worlds in which the open fluent has one of these values."""
        return _product([values if isinstance(domain, str) else domain for domain in self.domains])

    def _others(self, world: World) -> dict[str, Term]:
        pairs = enumerate(zip(self.names, world, strict=True))
        return {name: const(value) for place, (name, value) in pairs if place != self.open}

    def _is_consistent(self, constraints: Sequence[Constraint], worlds: list[World]) -> bool:
        gains = dict.fromkeys(self.allowed(worlds, constraints).values(), Rational(0))
        limits = [constraint.limit for constraint in constraints if constraint.limit]
        return best_mixture(gains, limits) is not None

    def _contradiction(self, worlds: list[World]) -> TheoryError:
        """Names a set of constraints of which none can be left out."""
        core = list(self.constraints)
        for constraint in self.constraints:
            rest = [other for other in core if other is not constraint]
            core = core if self._is_consistent(rest, worlds) else rest
        listed = [f"`{c.axiom.term}` (line {c.axiom.line})" for c in core]
        message = f"these constraints contradict each other: {', '.join(listed)}"
        if len(core) == 1:
            message = f"no prior over the Domain meets the constraint {listed[0]}"
        return TheoryError(message, core[-1].axiom.path, core[-1].axiom.line)


def _domain(fluent: Fluent, uses: Sequence[Term]) -> Domain:
    if fluent.domain is None:
        domain = suggested(fluent.name, uses, are_formulas=True)
        raise QueryError(
            f"the answer depends on `{fluent.name}`, which has no prior. Give it a `prior` or an"
            f" `initially`, or a Domain for bounds to range over:"
            f" fluent({fluent.name}, {domain}), say."
        )
    return fluent.domain


def _product(columns: Sequence[Sequence[Value]]) -> list[World]:
    if (count := math.prod(map(len, columns))) > MAX_WORLDS:
        raise LimitExceeded(
            f"bounds would range over {count:,} initial values of the fluents without a prior,"
            f" and the limit is {MAX_WORLDS:,}"
        )
    exact = [list(map(Rational, c)) if isinstance(c, range) else c for c in columns]
    return list(itertools.product(*exact))


def _holds(constraint: Constraint, world: dict[str, Value]) -> bool:
    try:
        return holds(value_of(constraint.formula, world))
    except Fault as fault:
        raise TheoryError(str(fault), constraint.axiom.path, constraint.axiom.line) from None
