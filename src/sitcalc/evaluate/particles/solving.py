"""Exact readings of a real value: no sample ever hits one, so a recent draw is solved for.

If x was moved by a noise Y and is then seen to be Z, each sample takes the Y that leads to Z, and
the density of that Y as its weight. Nothing else may have been weighed or drawn from Y in between.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate import columns
from sitcalc.evaluate.calculus import derivative
from sitcalc.evaluate.columns import Column, Mask
from sitcalc.evaluate.forms import solutions
from sitcalc.evaluate.particles.evaluator import Evaluator
from sitcalc.steps.families import equal, less
from sitcalc.steps.operations import Assign, Draw, Forbid, Observe, Operation
from sitcalc.terms import ONE, TRUE, ZERO, Term, apply, postorder, replace, substitute, var
from sitcalc.terms.arrays import Integers
from sitcalc.terms.names import Auxiliary

_UNKNOWN, _TARGET = var(Auxiliary("unknown")), var(Auxiliary("target"))
_BREAKS = frozenset(["if", "min", "max", "abs"])
# Limit: the smooth pieces of a term that is read.
_MOST_PIECES = 16


class Record(NamedTuple):
    """An operation that was done, with the columns that it read and the one that it drew."""

    operation: Operation
    inputs: Mapping[str, Column]
    drawn: Column = None


# The latest operations, and between them the parents of each resampling.
Tape = Sequence[Record | Integers]


class Solution(NamedTuple):
    """Had the record at `place` drawn `values`, the reading would be met, with density `logs`.

    It `is_total` if every sample has such a value.
    """

    place: int
    values: Column
    logs: Any
    is_total: bool


def records(tape: Tape) -> list[Record]:
    """The records, with their columns as the present samples have inherited them."""
    found: list[Record] = []
    parents = None
    for entry in reversed(tape):
        if not isinstance(entry, Record):
            parents = entry if parents is None else entry.take(parents)
        elif parents is None:
            found.append(entry)
        else:
            inputs = {name: columns.take(column, parents) for name, column in entry.inputs.items()}
            found.append(Record(entry.operation, inputs, columns.take(entry.drawn, parents)))
    return found[::-1]


def solve(
    past: Sequence[Record], now: Evaluator, term: Term, target: Column, wanted: Any
) -> list[Solution] | None:
    """The ways in which the latest draw that can will make `term` equal `target`.

    They are for the samples that are `wanted`.
    """
    reading = Record(Assign({_TARGET.label: term}), now.variables)
    for place, (draw, inputs, drawn) in _continuous_draws(past):
        known = {_UNKNOWN.label: drawn, _TARGET.label: target}
        read = _in_terms_of(draw.name, [*past[place + 1 :], reading], known)
        if read is None or (roots := _roots(read)) is None:
            continue
        then = Evaluator(known, now.count, now.meter)
        is_free = columns.varying(drawn)
        is_moved = is_free & _moves(read, then)
        if np.any(wanted & columns.varying(now.column(term)) & ~is_moved):
            continue
        found = []
        for value, slope, exists in roots:
            values = then.column(apply("if", exists, value, _UNKNOWN))
            numbers = np.broadcast_to(columns.loose_floats(values), now.count)
            before = Evaluator(inputs, now.count, now.meter).having(_UNKNOWN.label, numbers)
            steepness = abs(then.floats(apply("if", exists, slope, ONE)))
            logs = _log_density(draw, before) - np.log(steepness)
            logs = np.where(wanted & is_free & then.truths(exists), logs, -np.inf)
            found.append(Solution(place, values, logs, exists is TRUE and bool(np.all(is_free))))
        return found
    return None


def revise(
    past: list[Record], now: Evaluator, solution: Solution, where: Mask
) -> dict[str, Column]:
    """Put the solution into `past`, in the samples `where`, and give the variables that result."""
    record = past[solution.place]
    drawn = solution.values
    drawn = drawn if where.all() else columns.select(where, [record.drawn, drawn])
    past[solution.place] = record._replace(drawn=drawn)
    changed = dict.fromkeys(record.operation.writes, drawn)
    for place in range(solution.place + 1, len(past)):
        operation, inputs, _ = past[place]
        inputs = {name: changed.get(name, column) for name, column in inputs.items()}
        past[place] = past[place]._replace(inputs=inputs)
        values = operation.values if isinstance(operation, Assign) else {}
        evaluator = Evaluator(inputs, now.count, now.meter)
        news = {n: evaluator.column(t) for n, t in values.items() if t.names & changed.keys()}
        changed = {n: c for n, c in changed.items() if n not in operation.writes} | news
    return {name: changed.get(name, column) for name, column in now.variables.items()}


def _continuous_draws(past: Sequence[Record]) -> Iterator[tuple[int, tuple[Draw, Any, Column]]]:
    for place, (operation, inputs, drawn) in reversed(list(enumerate(past))):
        if isinstance(operation, Draw) and columns.varying(drawn).any():
            yield place, (operation, inputs, drawn)


def _moves(read: Term, then: Evaluator) -> Any:
    """Where the term that is read changes with the unknown."""
    drawn = then.column(_UNKNOWN)
    nudged = 1.001 * columns.loose_floats(drawn) + 0.001
    nudged = columns.select(columns.varying(drawn), [drawn, nudged])
    other = Evaluator({**then.variables, _UNKNOWN.label: nudged}, then.count, then.meter)
    return columns.loose_floats(other.column(read)) != columns.loose_floats(then.column(read))


def _log_density(draw: Draw, evaluator: Evaluator) -> Any:
    """Of the unknown, given that it came from a continuous branch."""
    chances = (apply("if", b.when, b.chance, ZERO) for b in draw.branches if b.is_continuous)
    density = evaluator.floats(Observe(_UNKNOWN, draw.branches).log_density)
    return density - np.log(evaluator.floats(apply("+", *chances)))


def _in_terms_of(name: str, later: Sequence[Record], known: dict[str, Column]) -> Term | None:
    """The reading as a term in the value drawn for `name`, and in columns that go into `known`."""
    dependent = {name: _UNKNOWN}
    for place, (operation, inputs, _) in enumerate(later):
        news = {}
        if isinstance(operation, Assign):
            for written, term in operation.values.items():
                if term.names & dependent.keys():
                    others = {
                        other: Auxiliary(other, place) for other in term.names - dependent.keys()
                    }
                    known |= {new: inputs[old] for old, new in others.items()}
                    renamed = {old: var(new) for old, new in others.items()}
                    news[written] = substitute(term, dependent | renamed)
        elif operation.reads & dependent.keys() and not isinstance(operation, Forbid):
            return None
        dependent = {n: t for n, t in dependent.items() if n not in operation.writes} | news
    return dependent.get(_TARGET.label)


@lru_cache(maxsize=256)
def _roots(read: Term) -> list[tuple[Term, Term, Term]] | None:
    """Each unknown at which `read` meets the target, its slope there, and when that is so."""
    pieces = list(islice(_pieces(read, TRUE), _MOST_PIECES + 1))
    found = []
    for piece, where in pieces:
        roots = solutions(piece, _UNKNOWN.label, _TARGET)
        if roots is None or len(pieces) > _MOST_PIECES:
            return None
        for value, exists in roots:
            at = {_UNKNOWN.label: value}
            slope = substitute(derivative(piece, _UNKNOWN.label), at)
            divisors = (node.args[1] for node in postorder([value]) if node.op == "/")
            is_defined = apply("and", *(~equal(divisor, ZERO) for divisor in divisors), exists)
            found.append((value, slope, is_defined & substitute(where, at)))
    return found


def _pieces(term: Term, where: Term) -> Iterator[tuple[Term, Term]]:
    """The smooth terms that `term` is in the unknown, and where it is each."""
    breaks = (n for n in postorder([term]) if n.op in _BREAKS and _UNKNOWN.label in n.names)
    if (node := next(breaks, None)) is None:
        yield term, where
        return
    first, *rest = node.args
    if node.op == "if":
        test, sides = first, rest
    elif node.op == "abs":
        test, sides = less(ZERO, first), [first, -first]
    else:
        other = apply(node.op, *rest) if rest[1:] else rest[0]
        test, sides = less(first, other) if node.op == "min" else less(other, first), [first, other]
    for side, holds in zip(sides, (test, ~test), strict=True):
        yield from _pieces(replace(term, {node: side}), where & holds)
