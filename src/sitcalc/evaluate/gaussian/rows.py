"""The rows of a mixture, each a mode with its own Gaussian, and how a run changes them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sitcalc.deadline import check_deadline
from sitcalc.evaluate.block import AIM, Unsuited, Violation, forbidden, no_world
from sitcalc.evaluate.gaussian.choices import Test
from sitcalc.evaluate.gaussian.factors import EPSILON
from sitcalc.evaluate.gaussian.moves import Guard, Move, World
from sitcalc.evaluate.gaussian.normal import Evidence, Link
from sitcalc.evaluate.gaussian.passages import Pace
from sitcalc.evaluate.gaussian.plans import MOST_ROWS, plan_for
from sitcalc.evaluate.gaussian.state import Row
from sitcalc.evaluate.gaussian.tails import log_sum
from sitcalc.steps.operations import Operation
from sitcalc.steps.step import Run
from sitcalc.terms import value_of

_MANY_ROWS = 32


def advanced(rows: list[Row], run: Run, batching: bool = True) -> list[Row]:
    """Each row runs ahead alone as far as it can, and waits for the others where it may split."""
    order, pace = run.order.tolist(), Pace(run, batching)
    waiting = {0: rows}
    last: tuple[int, Operation] | None = None
    while waiting and (position := min(waiting)) < len(order):
        here = _merged(waiting.pop(position))
        if position and not waiting:
            check_cut(fewest_densities(here), AIM)
        for row in here:
            check_deadline()
            if passage := pace.passage(row, position):
                waiting.setdefault(passage.stretch.end, []).append(passage.after())
                continue
            try:
                outcomes = list(_outcomes(row, run, position))
            except Violation:
                if row.densities > _fewest(advanced(rows, run.part(slice(position)))):
                    raise Unsuited("an axiom is at fault in worlds that are outweighed") from None
                raise
            for outcome in outcomes:
                if isinstance(outcome, Row):
                    waiting.setdefault(position + 1, []).append(outcome)
                else:
                    last = position, outcome
        if len(here) >= _MANY_ROWS and position + 1 in waiting:
            _refuse_explosion(len(here), len(_merged(waiting[position + 1])), order, position)
    if last and not waiting:
        raise no_world(run, *last)
    return _merged(waiting[len(order)])


def check_cut(rows: list[Row], aim: float) -> None:
    log_cut = log_sum([row.log_cut for row in rows])
    if not log_cut - log_sum([row.weight.log for row in rows]) < math.log(aim / 10):
        raise Unsuited("the worlds beyond a guard may have gained weight")


def _refuse_explosion(before: int, after: int, order: list[int], position: int) -> None:
    """A step that multiplies the rows will pass the limit, if it comes often enough."""
    if after > 1.7 * before:
        repeats = order[position + 1 :].count(order[position])
        if repeats * math.log(after / before) > math.log(MOST_ROWS / after):
            raise Unsuited("there are too many modes")


def _outcomes(row: Row, run: Run, position: int) -> Iterator[Row | Operation]:
    """The rows after one step, and for an outcome with no weight the operation that took it."""
    cuts: list[float] = []

    def world() -> World:
        return {**row.values, **run.slots_at(position)}

    def answer(test: Test) -> Any:
        if not isinstance(test, Guard):
            return value_of(test, world())
        sign, log_cut = row.side(test, run, position, row.values)
        cuts.append(row.weight.log + log_cut)
        return sign

    plan = plan_for(run.steps[run.order[position]], row.layout, answer)
    if cuts:
        row = row._replace(log_cut=log_sum([row.log_cut, *cuts]))
    if plan.needs_all_worlds and row.log_cut > -math.inf:
        raise Unsuited("the worlds beyond a guard may be all that count")
    if plan.violation:
        operation, known = plan.violation
        values = {name: value_of(term, world()) for name, term in known.items()}
        raise forbidden(run, position, operation, {**row.values, **values})
    if plan.last:
        yield plan.last
    for move in plan.moves:
        yield _moved(row, move, run, position)


def _moved(row: Row, move: Move, run: Run, position: int) -> Row | Operation:
    matrix, offset, common = move.rows.at(run, position, row.values)
    flat, exact = row.flat, 0
    if not (move.is_still or (flat is None and move.keeps_rank)):
        image = move.support_after(flat, {**row.values, **run.slots_at(position)})
        if image is None:
            return move.exact[-1][1]
        # A reading of what is known already is a mass of 1, and leaves the Gaussian alone.
        kept = np.array([True] * (len(offset) - len(image.news)) + image.news[::-1], bool)
        flat, exact, matrix, offset = image.flat, sum(image.news), matrix[kept], offset[kept]
    normal, evidence = row.normal.through(Link(matrix, offset, len(move.outputs), exact))
    values = move.values_after(row.values, run, position)
    densities = row.densities + move.densities + exact
    log_cut = row.log_cut
    if move.rivalry:
        log_cut += math.log(max(move.rivalry.at(run, position, row.values)[1].item(), 1.0))
    moved = Row(move.layout, values, normal, flat, row.weight, densities, log_cut)
    return moved.weighed(common, evidence).settled()


def _merged(rows: list[Row]) -> list[Row]:
    if len(rows) == 1:
        return rows
    alike: dict[Any, list[Row]] = {}
    for row in rows:
        numbers = row.normal.mean.tobytes(), row.normal.factor.tobytes()
        key = row.layout, frozenset(row.values.items()), row.flat, numbers
        alike.setdefault(key, []).append(row)
    if len(alike) > MOST_ROWS:
        raise Unsuited("there are too many modes")
    return [_sum_of(fewest_densities(group)) for group in alike.values()]


def _sum_of(rows: list[Row]) -> Row:
    if len(rows) == 1:
        return rows[0]
    log = log_sum([row.weight.log for row in rows])
    error = max(row.weight.error for row in rows) + EPSILON * (abs(log) + 2)
    log_cut = log_sum([row.log_cut for row in rows])
    return rows[0]._replace(weight=Evidence(log, error), log_cut=log_cut)


def fewest_densities(rows: list[Row]) -> list[Row]:
    if len(rows) == 1:
        return rows
    fewest = _fewest(rows)
    return [row for row in rows if row.densities == fewest]


def _fewest(rows: list[Row]) -> int:
    return min(row.densities for row in rows)
