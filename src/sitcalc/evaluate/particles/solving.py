"""Exact readings of a real value: no sample ever hits one, so a recent draw is solved for.

If x was moved by a noise Y and is then seen to be Z, each sample takes the Y that leads to Z, and
the density of that Y as its weight. Nothing else may have been weighed or drawn from Y in between.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate import columns
from sitcalc.evaluate.columns import Column, Mask
from sitcalc.evaluate.particles.evaluator import Evaluator
from sitcalc.steps.families import equal, less
from sitcalc.steps.operations import Assign, Draw, Forbid, Observe, Operation
from sitcalc.terms import FALSE, ONE, TRUE, ZERO, Term, apply, substitute, var
from sitcalc.terms.arrays import Integers
from sitcalc.terms.names import Auxiliary

_UNKNOWN, _TARGET = var(Auxiliary("unknown")), var(Auxiliary("target"))


class Record(NamedTuple):
    """An operation that was done, with the columns that it read and the one that it drew."""

    operation: Operation
    inputs: Mapping[str, Column]
    drawn: Column = None


# The latest operations, and between them the parents of each resampling.
Tape = Sequence[Record | Integers]


class Inverse(NamedTuple):
    """Where `exists` holds, the unknown is `value`, which moves by `slope` for each unit read."""

    value: Term
    slope: Term
    exists: Term


class Solution(NamedTuple):
    """Had the record at `place` drawn `values`, the reading would be met, with density `logs`.

    If it `is_total`, the term that is read has no atoms and takes every value.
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
) -> Solution | None:
    """The latest draw that can make `term` equal `target`, in the samples that are `wanted`."""
    reading = Record(Assign({_TARGET.label: term}), now.variables)
    for place, (draw, inputs, drawn) in _continuous_draws(past):
        known = {_UNKNOWN.label: drawn, _TARGET.label: target}
        read = _in_terms_of(draw.name, [*past[place + 1 :], reading], known)
        inverse = None if read is None else _inverse(read, Inverse(_TARGET, ONE, TRUE))
        if read is None or inverse is None:
            continue
        then = Evaluator(known, now.count, now.meter)
        is_free = columns.varying(drawn)
        is_moved = is_free & _moves(read, then)
        if np.any(wanted & columns.varying(now.column(term)) & ~is_moved):
            continue
        values = then.column(apply("if", inverse.exists, inverse.value, _UNKNOWN))
        numbers = np.broadcast_to(columns.loose_floats(values), now.count)
        before = Evaluator({**inputs, _UNKNOWN.label: numbers}, now.count, now.meter)
        logs = _log_density(draw, before) + np.log(abs(then.floats(inverse.slope)))
        logs = np.where(wanted & is_free & then.truths(inverse.exists), logs, -np.inf)
        return Solution(place, values, logs, inverse.exists is TRUE and bool(np.all(is_free)))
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


def _inverse(term: Term, outer: Inverse) -> Inverse | None:
    """Undo the operators of `term` from the outside in, until the unknown is left."""
    while term is not _UNKNOWN:
        if _UNKNOWN.label not in term.names:
            return Inverse(_UNKNOWN, ONE, FALSE)
        if term.op == "if":
            return _inverse_of_choice(term, outer)
        places = [place for place, arg in enumerate(term.args) if _UNKNOWN.label in arg.names]
        undone = _undone(term, places[0], outer.value) if len(places) == 1 else None
        if undone is None:
            return None
        outer = Inverse(undone.value, outer.slope * undone.slope, outer.exists & undone.exists)
        term = term.args[places[0]]
    return outer


def _inverse_of_choice(term: Term, outer: Inverse) -> Inverse | None:
    test, then, otherwise = term.args
    first, second = _inverse(then, outer), _inverse(otherwise, outer)
    if first is None or second is None:
        return None
    if _UNKNOWN.label not in test.names:
        return Inverse(*(apply("if", test, a, b) for a, b in zip(first, second, strict=True)))
    if (first.exists is FALSE) == (second.exists is FALSE):
        return None
    only, test = (second, ~test) if first.exists is FALSE else (first, test)
    return only._replace(exists=only.exists & substitute(test, {_UNKNOWN.label: only.value}))


def _undone(term: Term, place: int, result: Term) -> Inverse | None:
    """The argument at `place` with which `term` comes to `result`."""
    op, others = term.op, term.args[:place] + term.args[place + 1 :]
    rest = others[0] if len(others) == 1 else apply(op, *others) if others else ZERO
    match op, place:
        case "+", _:
            return Inverse(result - rest, ONE, TRUE)
        case "-", 0:
            return Inverse(result + rest, ONE, TRUE)
        case "-" | "neg", _:
            return Inverse(rest - result, ONE, TRUE)
        case "*", _:
            return Inverse(result / rest, 1 / rest, ~equal(rest, ZERO))
        case "/", 0:
            return Inverse(result * rest, rest, TRUE)
        case "/", 1:
            return Inverse(rest / result, rest / result**2, ~equal(result * rest, ZERO))
        case "exp", _:
            return Inverse(apply("log", result), 1 / result, less(ZERO, result))
        case "log", _:
            return Inverse(apply("exp", result), apply("exp", result), TRUE)
        case "sqrt", _:
            return Inverse(result**2, 2 * result, less(ZERO, result))
        case "max", _:
            return Inverse(result, ONE, less(rest, result))
        case "min", _:
            return Inverse(result, ONE, less(result, rest))
    return None
