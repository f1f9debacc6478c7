"""Chooses how to carry a run: as one table in time order, or as a network of small ones."""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.operations import Draw
from sitcalc.evaluate.steps import Run, Step
from sitcalc.evaluate.table.chain import Chain
from sitcalc.evaluate.table.kernels import MAX_VALUES, is_graded, is_wide
from sitcalc.evaluate.table.network import Network
from sitcalc.evaluate.table.weights import Weights

Joint: TypeAlias = Chain | Network

_FEW_VARIABLES = 8
# A chain pays for each row once, and then for almost nothing, so longer runs can afford more rows.
_LEAST_ROWS, _ROWS_PER_POSITION = 256, 32
_LAST_RESORT_ROWS = 2**13


class Survey(NamedTuple):
    """`variables` are those that are set, apart from hidden ones."""

    variables: frozenset[str]
    has_draws: bool
    is_graded: bool
    has_wide_draws: bool


def survey(run: Run) -> Survey:
    """Raises `Unsuited` if the run draws a real number."""
    surveys = [step.compiled.get(Survey) or _survey(step) for step in run.steps]
    if len(surveys) == 1:
        return surveys[0]
    variables, *flags = zip(Survey(frozenset(), False, False, False), *surveys, strict=True)
    return Survey(frozenset[str]().union(*variables), *map(any, flags))


def joint_after(run: Run, found: Survey, weights: Weights, margin: float = math.inf) -> Joint:
    """A chain may let go of rows that are `margin` nats below its heaviest."""
    count = len(found.variables)
    is_narrow = found.has_draws and count <= _FEW_VARIABLES
    rows = min(_LEAST_ROWS + _ROWS_PER_POSITION * len(run), MAX_VALUES) if count > 1 else MAX_VALUES
    if is_narrow:
        with suppress(Unsuited):
            return Chain.of(run, weights, rows, margin)
    try:
        return Network.of(run, weights)
    except Unsuited:
        # Dense factors know nothing of hard constraints, which may leave few joint values.
        if is_narrow and rows == MAX_VALUES:
            raise
    return Chain.of(run, weights, MAX_VALUES if is_narrow else _LAST_RESORT_ROWS, margin)


def _survey(step: Step) -> Survey:
    draws = [operation for operation in step.operations if isinstance(operation, Draw)]
    if _is_real(draws):
        raise Unsuited("a table cannot hold a value that varies continuously")
    written = (name for operation in step.operations for name in operation.writes)
    found = step.compiled[Survey] = Survey(
        frozenset(name for name in written if name[0] != "_"),
        bool(draws),
        any(map(is_graded, step.operations)),
        any(map(is_wide, draws)),
    )
    return found


def _is_real(draws: Iterable[Draw]) -> bool:
    return any(branch.is_continuous for draw in draws for branch in draw.branches)
