"""What one operation does to each world of a frame: its likelihood, or the outcomes of its draw."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gmpy2 import mpq

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import Unsuited, faulty, forbidden
from sitcalc.evaluate.columns import Column, concatenate, listed, plain, take
from sitcalc.evaluate.discrete.frames import Frame, Undefined, applied, column_of, mapped
from sitcalc.evaluate.discrete.likelihood import Arithmetic
from sitcalc.evaluate.discrete.weights import Array, Weights, spread
from sitcalc.memo import kept_on_first
from sitcalc.steps.conditional_table import ConditionalTable
from sitcalc.steps.distributions import Branch, Law, by_condition, weights_at
from sitcalc.steps.operations import Assign, Draw, Forbid, Observe, Operation, Require, Weigh
from sitcalc.steps.step import Run
from sitcalc.terms import Term, apply, const, names_in, var
from sitcalc.terms.arrays import Integers
from sitcalc.terms.names import Auxiliary
from sitcalc.terms.values import Fault

# Limit: the outcomes of one draw, over all the worlds of a frame.
MOST_OUTCOMES = 2**22

# The families whose far tails need not be listed to be bounded.
CONCENTRATED = frozenset(["poisson", "binomial"])

Ends = tuple[Term | None, Term | None]

_DRAWN, _FIRST, _LAST = Auxiliary("drawn"), Auxiliary("first"), Auxiliary("last")
_FORBIDDEN = Undefined(Fault, ())


@dataclass(frozen=True, eq=False)
class Truncated(Draw):
    """A draw whose laws give only some of their values, each with its own full mass.

    Those are the integers in `window`, if there is one, that have a mass over exp(-`margin`).
    """

    window: tuple[range, ...] | None = None
    margin: float = math.inf


@dataclass(frozen=True, eq=False)
class Abbreviate(Assign):
    """Names for subterms. One that has no value is a fault only where its name is looked at."""


class Outcomes(NamedTuple):
    """Each comes from one of the `cells` of a frame. A cell may give a value more than once."""

    cells: Integers
    values: Column
    weights: Weights


def likelihood(operation: Operation, frame: Frame, arithmetic: Arithmetic) -> Weights:
    """For an operation that sets no variable. It is 0 where a fault is noted."""
    if isinstance(operation, Weigh):
        return arithmetic.weights((operation.weight,), frame)
    if isinstance(operation, Observe):
        return _observed(operation, frame, arithmetic)
    assert isinstance(operation, Require | Forbid)
    is_kept = arithmetic.truths(operation.formula, frame)
    if isinstance(operation, Forbid):
        frame.note(is_kept.ravel().nonzero()[0], _FORBIDDEN)
        is_kept = ~is_kept
    return Weights.ones(frame.shape, arithmetic.is_exact).where(is_kept)


def assigned(operation: Assign, frame: Frame) -> dict[str, Column]:
    columns = {name: frame[term] for name, term in operation.values.items()}
    if isinstance(operation, Abbreviate):
        return columns
    return {name: frame.defined(column, mpq(0), name) for name, column in columns.items()}


def drawn(draw: Draw, frame: Frame, arithmetic: Arithmetic, most: int = MOST_OUTCOMES) -> Outcomes:
    """Those with weight. Raises `Unsuited`, before listing them, if there are more than `most`."""
    table = _rows(draw, arithmetic.is_exact)
    if isinstance(draw.branches, ConditionalTable):
        cells, rows = np.arange(frame.size), _looked_up(draw.branches, frame)
    else:
        where = [frame.truths(when).ravel().nonzero()[0] for when in table.conditions]
        cells, rows = np.concatenate(where), np.arange(len(where)).repeat(list(map(len, where)))
    which, entries = _enumerated(table.counts[rows], most)
    entries += table.starts[rows][which]
    parts = [Outcomes(cells[which], take(table.values, entries), table.chances[entries])]
    for row, branch in table.others:
        check_deadline()
        parts += _branch(draw, branch, frame, where[row], arithmetic, most)
    parts = [part for part in parts if len(part.cells)] or parts[:1]
    if len(parts) == 1:
        return _alive(*parts[0])
    lines, values, weights = zip(*parts, strict=True)
    column = concatenate(values, list(map(len, lines)))
    return _alive(np.concatenate(lines), column, Weights.joined(weights))


def faulty_cells(frame: Frame) -> Array:
    """A mask of the worlds in which a fault has been noted."""
    is_faulty = np.zeros(frame.size, bool)
    for cells, _, _ in frame.faults:
        is_faulty[cells] = True
    return is_faulty.reshape(frame.shape)


def violation(
    operation: Operation, frame: Frame, is_alive: Array, run: Run, position: int
) -> Exception | None:
    """The first fault that `operation` met in a world with weight."""
    for cells, fault, name in frame.faults:
        if len(cells := cells[is_alive[cells]]):
            if fault.kind is not Fault:
                return fault.error
            if fault is not _FORBIDDEN or not isinstance(operation, Forbid):
                return faulty(run, position, operation, fault.error, name)
            columns = frame.at(cells[:1], operation.fault.names).variables
            world = {name: listed(column, 1)[0] for name, column in columns.items()}
            known = {name: value for name, value in world.items() if type(value) is not Undefined}
            return forbidden(run, position, operation, known)
    return None


class _Rows(NamedTuple):
    """A draw's branches, in a row for each of their `conditions`, or each row of its table.

    Constant values with constant chances are in one line, where each row has `counts` of them from
    its entry of `starts`. The `others` come with their rows.
    """

    conditions: list[Term]
    starts: Integers
    counts: Integers
    values: Column
    chances: Weights
    others: list[tuple[int, Branch]]


@kept_on_first
def _rows(draw: Draw, is_exact: bool) -> _Rows:
    groups: dict[Term, list[Any]] = {}
    if isinstance(draw.branches, ConditionalTable):
        rows = draw.branches.entries()
    else:
        groups = by_condition(draw.branches)
        constant: Any = (filter(_is_constant, group) for group in groups.values())
        rows = [[(branch.chance.value, branch.source.value) for branch in row] for row in constant]
    counts = np.array(list(map(len, rows)), np.intp)
    return _Rows(
        list(groups),
        counts.cumsum() - counts,
        counts,
        column_of([value for row in rows for _, value in row]),
        Arithmetic(is_exact).of_numbers([chance for row in rows for chance, _ in row]),
        [(n, b) for n, group in enumerate(groups.values()) for b in group if not _is_constant(b)],
    )


def _looked_up(table: ConditionalTable, frame: Frame) -> Integers:
    """The row of each world."""
    names = list(table.dist.names)
    keys = [frame.variables[name] for name in names]
    rows = mapped(lambda *values: mpq(table.row(dict(zip(names, values, strict=True)))), keys)
    return spread(plain(frame.defined(rows, mpq(0))), frame.shape).ravel()


def _is_constant(branch: Branch) -> bool:
    is_point = isinstance(branch.source, Term) and branch.source.value is not None
    return is_point and type(branch.chance.value) is mpq


def _branch(
    draw: Draw, branch: Branch, frame: Frame, cells: Integers, arithmetic: Arithmetic, most: int
) -> list[Outcomes]:
    """Its source need have a value only where its chance is not 0."""
    if len(cells):
        chances = arithmetic.weights((branch.chance,), frame.at(cells, branch.chance.names))
        cells, _, chances = _alive(cells, None, chances)
    law = branch.source
    if not len(cells):
        return []
    if not isinstance(law, Law):
        part = frame.at(cells, law.names)
        return [Outcomes(cells, part.defined(part[law], mpq(0)), chances)]
    names = names_in(law.terms)
    part, found = frame.at(cells, names), []
    window, margin = (draw.window, draw.margin) if isinstance(draw, Truncated) else (None, math.inf)
    ends = law.support
    if margin < math.inf and law.family.name in CONCENTRATED:
        ends = _near_the_mean(law, part, margin)
    for first, last in _spans(law, ends, window):
        count = apply("max", const(0), apply("min", last - first + 1, const(most + 1)))
        counts = part.defined(part[apply("round", count)], mpq(0))
        which, offsets = _enumerated(spread(counts, part.shape).astype(np.intp), most)
        if len(which):
            values = applied("+", take(part.defined(part[first], mpq(0)), which), offsets)
            outcome = part.at(which, names)
            outcome.variables = {**outcome.variables, _DRAWN: values}
            masses = arithmetic.weights((law.density(var(_DRAWN)),), outcome)
            if margin < math.inf:
                masses = masses.where(masses.logs() > -margin)
            found.append(Outcomes(cells[which], values, chances[which] * masses))
            most -= len(which)
    return found


def _near_the_mean(law: Law, frame: Frame, margin: float) -> Ends:
    """Ends, as new variables of `frame`, with under exp(-`margin`) of the mass beyond each.

    By Bernstein's inequality, as the variance is at most the mean.
    """
    low, high = law.support
    if law.is_cut:
        return low, high
    mean = Arithmetic(False).floats(law.family.mean(*law.parameters), frame, 0.0).clip(0, 2.0**52)
    reach = np.sqrt(2 * mean * margin) + margin + 1
    first, last = np.maximum(mean - reach, 0).astype(np.int64), (mean + reach).astype(np.int64)
    frame.variables = {**frame.variables, _FIRST: first, _LAST: last}
    return var(_FIRST), apply("min", high or var(_LAST), var(_LAST))


def _spans(law: Law, support: Ends, window: Sequence[range] | None) -> list[tuple[Term, Term]]:
    """The first and the last value of each run of integers that it gives."""
    low, high = support
    if window is None:
        if low is None or high is None:
            raise Unsuited(f"`{law.family.name}` has too many values to list")
        return [(low, high)]
    ends = [(const(span.start), const(span.stop - 1)) for span in window]
    return [(apply("max", low or a, a), apply("min", high or b, b)) for a, b in ends]


def _enumerated(counts: Integers, most: int) -> tuple[Integers, Integers]:
    """Each place as often as its count, and beside it 0, 1, 2 and so on."""
    if counts.sum() > most:
        raise Unsuited("a draw and the fluents have too many joint values to list")
    which = np.repeat(np.arange(len(counts)), counts)
    return which, np.arange(len(which)) - (counts.cumsum() - counts)[which]


def _alive(cells: Integers, values: Column, weights: Weights) -> Outcomes:
    if not weights.has_zeros:
        return Outcomes(cells, values, weights)
    kept = weights.mantissa.nonzero()[0]
    return Outcomes(cells[kept], take(values, kept), weights[kept])


@kept_on_first
def _masses_and_densities(reading: Observe) -> list[tuple[Term, ...]]:
    kinds = ([b for b in reading.branches if b.is_continuous == kind] for kind in (False, True))
    return [tuple(weights_at(branches, reading.value)) for branches in kinds]


def _observed(reading: Observe, frame: Frame, arithmetic: Arithmetic) -> Weights:
    """The mass of the value where it has one, and elsewhere its density."""
    masses, densities = _masses_and_densities(reading)
    if not masses or not densities:
        # A density factor that every world gets need not be counted.
        return arithmetic.weights(masses or densities, frame)
    mass = arithmetic.weights(masses, frame).map(np.ravel)
    with_mass, without = mass.is_alive.nonzero()[0], (~mass.is_alive).nonzero()[0]
    if not len(without):
        return mass.map(lambda array: array.reshape(frame.shape))
    density = arithmetic.weights(densities, frame.at(without, reading.mentions))
    density = Weights(density.mantissa, density.exponent, 1, density.span)
    places = np.argsort(np.concatenate([with_mass, without])).reshape(frame.shape)
    return Weights.joined([mass[with_mass], density])[places]
