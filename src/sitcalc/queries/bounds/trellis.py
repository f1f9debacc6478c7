"""Every course of events from each start, as a graph whose edges weigh by terms in a real fluent.

The weight of a node is the sum, over its edges, of the edge's weight times that of its source. This
is the forward algorithm, with the initial value of the real fluent left as a variable.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import reduce
from typing import Any, NamedTuple

from sitcalc.deadline import check_deadline
from sitcalc.errors import LimitExceeded
from sitcalc.steps.distributions import Branch, Law, weights_at
from sitcalc.steps.logarithms import logarithm
from sitcalc.steps.operations import Assign, Draw, Drop, Observe, Operation, Require, Weigh
from sitcalc.steps.step import Run
from sitcalc.terms import ONE, ZERO, Term, apply, const, rewrite, substitute, var
from sitcalc.terms.values import Value, is_rational

MAX_COURSES = 2_000

# The value of each variable, in terms of the real fluent's initial value.
Values = frozenset[tuple[str, Term]]
# The initial values of the other fluents without a prior.
Start = frozenset[tuple[str, Value | None]]


class Edge(NamedTuple):
    source: int
    weight: Term
    is_density: bool = False


class Ends(NamedTuple):
    """The nodes for the courses from one start in which a formula holds, and those where not."""

    holds: int
    fails: int


class Trellis:
    """Node 0 has weight 1. `checks` are the conditions under which the theory has a fault."""

    NOWHERE = 1

    def __init__(self, name: str, unknown: Collection[str]) -> None:
        self.name, self._unknown = name, unknown
        self.nodes: list[list[Edge]] = [[], []]
        self.checks: set[Term] = set()

    @property
    def logs(self) -> dict[Term, Term]:
        """The logarithm of each edge's weight. It stays apart from 0 where a float would not."""
        weights = dict.fromkeys(edge.weight for edges in self.nodes for edge in edges)
        return {weight: logarithm(rewrite(weight, _by_cases)) for weight in weights}

    def add(self, run: Run, formula: Term, given: Term) -> dict[Start, Ends]:
        courses: dict[tuple[Start, Values], int] = {(frozenset(), frozenset()): 0}
        for position, step in enumerate(run):
            slots = {slot: const(value) for slot, value in run.slots_at(position).items()}
            for operation in step.operations:
                courses = self._after(courses, operation, slots)
        ends: dict[Start, tuple[list[Edge], list[Edge]]] = defaultdict(lambda: ([], []))
        for (start, values), node in courses.items():
            for edges, outcome in zip(ends[start], (formula, ~formula), strict=True):
                edges.append(Edge(node, _indicator(substitute(given & outcome, dict(values)))))
        return {start: Ends(*map(self._node, both)) for start, both in ends.items()}

    def _after(
        self, courses: dict[tuple[Start, Values], int], operation: Operation, slots: dict[str, Term]
    ) -> dict[tuple[Start, Values], int]:
        check_deadline()
        later = defaultdict(list)
        for (start, values), node in courses.items():
            known = dict(values) | slots
            is_start = isinstance(operation, Draw) and operation.name in self._unknown
            is_start = is_start and not any(name in operation.writes for name, _ in start)
            for changes, weight, is_density in self._outcomes(operation, known, is_start):
                dropped = operation.names if isinstance(operation, Drop) else ()
                kept = (item for item in (dict(values) | changes).items() if item[0] not in dropped)
                drawn = {(name, term.value) for name, term in changes.items() if is_start}
                if weight is not ZERO:
                    later[start | drawn, frozenset(kept)].append(Edge(node, weight, is_density))
            if len(later) > MAX_COURSES:
                raise LimitExceeded(
                    f"bounds over `{self.name}` follow at most {MAX_COURSES:,} courses of events"
                )
        return {course: self._node(edges) for course, edges in later.items()}

    def _node(self, edges: list[Edge]) -> int:
        if len(edges) == 1 and edges[0][1:] == (ONE, False):
            return edges[0].source
        self.nodes.append([edge for edge in edges if edge.weight is not ZERO])
        return len(self.nodes) - 1

    def _outcomes(
        self, operation: Operation, known: Mapping[str, Term], is_start: bool
    ) -> Iterator[tuple[dict[str, Term], Term, bool]]:
        """The variables that are set, the weight, and whether that is a density."""
        match operation.map(lambda term: substitute(term, known)):
            case Draw(name) if is_start and name == self.name:
                yield {name: var(name)}, ONE, False
            case Draw(name, branches):
                for branch in branches:
                    for value, chance in self._values(branch):
                        yield {name: value}, ONE if is_start else chance, False
            case Observe(value, branches):
                for is_density in False, True:
                    alike = (branch for branch in branches if branch.is_continuous == is_density)
                    yield from (({}, weight, is_density) for weight in weights_at(alike, value))
            case Assign(values):
                yield dict(values), ONE, False
            case Require(formula):
                yield {}, _indicator(formula), False
            case Weigh(weight):
                yield {}, weight, False
            case other:
                self.checks.update(other.terms)
                yield {}, ONE, False

    def _values(self, branch: Branch) -> list[tuple[Term, Term]]:
        law = branch.source
        if not isinstance(law, Law):
            return [(law, apply("if", branch.when, branch.chance, ZERO))]
        ends: list[Any] = [end and end.value for end in law.support]
        low, high = ends
        if not (law.family.is_discrete and is_rational(low) and is_rational(high)):
            raise LimitExceeded(
                f"bounds over the real `{self.name}`, which has no prior, need all that it is"
                f" coupled to to have finitely many outcomes, and `{law.family.name}` has not"
            )
        values = map(const, range(int(low), min(int(high), int(low) + MAX_COURSES) + 1))
        return [(value, branch.weight_at(value)) for value in values]


def _by_cases(term: Term) -> Term:
    """The logarithm of 0 has no exact value, by which a `min` or `max` could be decided."""
    if term.op not in ("min", "max"):
        return term
    order = "<" if term.op == "min" else ">"
    return reduce(lambda a, b: apply("if", apply(order, a, b), a, b), term.args)


def _indicator(formula: Term) -> Term:
    return apply("if", formula, ONE, ZERO)
