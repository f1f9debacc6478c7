"""Chooses how to carry a run: as one table in time order, or as a network of small ones."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from sitcalc.evaluate.block import Unsuited
from sitcalc.evaluate.discrete.chain import Chain
from sitcalc.evaluate.discrete.kernels import MAX_VALUES, is_graded, is_wide
from sitcalc.evaluate.discrete.network import Network
from sitcalc.evaluate.discrete.weights import Weights
from sitcalc.evaluate.parts import NO_FLUENT, Parts
from sitcalc.steps.distributions import Law
from sitcalc.steps.operations import Draw
from sitcalc.steps.step import Dropping, Run, Step

Joint: TypeAlias = Chain | Network

_FEW_VARIABLES = 8
# A chain pays for each row once, and then for almost nothing, so longer runs can afford more rows.
_LEAST_ROWS, _ROWS_PER_POSITION = 256, 32
_ROWS_OF_A_PRODUCT = 2**10
_LAST_RESORT_ROWS = 2**13


class Survey(NamedTuple):
    """`variables` are those that are set, apart from hidden ones."""

    variables: frozenset[str] = frozenset()
    has_draws: bool = False
    has_real_draws: bool = False
    has_wide_draws: bool = False
    is_graded: bool = False


def survey(run: Run) -> Survey:
    """Raises `Unsuited` if the run draws a real number."""
    surveys = [step.compiled.get(Survey) or _survey(step) for step in run.steps]
    if len(surveys) == 1:
        found = surveys[0]
    else:
        variables, *flags = zip(Survey(), *surveys, strict=True)
        found = Survey(frozenset[str]().union(*variables), *map(any, flags))
    if found.has_real_draws:
        raise Unsuited("a table cannot hold a value that varies continuously")
    return found


def joint_after(run: Run, found: Survey, weights: Weights, margin: float = math.inf) -> Joint:
    """A chain may let go of rows that are `margin` nats below its heaviest."""
    rows = rows_for_a_chain(run, found)
    if rows:
        with suppress(Unsuited):
            return Chain.of(run, weights, rows, margin)
    try:
        return Network.of(run, weights)
    except Unsuited:
        # Dense factors know nothing of hard constraints, which may leave few joint values.
        if rows == MAX_VALUES:
            raise
    return Chain.of(run, weights, MAX_VALUES if rows else _LAST_RESORT_ROWS, margin)


def rows_for_a_chain(run: Run, found: Survey) -> int:
    """How many it may have before a network is the better method; 0 if that is so at once.

    Independent parts are carried side by side, unless their product is small.
    """
    if not found.has_draws or len(found.variables) > _FEW_VARIABLES:
        return 0
    if len(found.variables) <= 1:
        return MAX_VALUES
    rows = min(_LEAST_ROWS + _ROWS_PER_POSITION * len(run), MAX_VALUES)
    if rows <= _ROWS_OF_A_PRODUCT:
        return rows
    parts = {part for name, part in Parts(run).of_name.items() if name != NO_FLUENT}
    return rows if len(parts) == 1 else _ROWS_OF_A_PRODUCT


def _survey(step: Step) -> Survey:
    if isinstance(step, Dropping):
        return step.compiled.setdefault(
            Survey, step.whole.compiled.get(Survey) or _survey(step.whole)
        )
    operations = step.operations
    draws = [operation for operation in operations if isinstance(operation, Draw)]
    with_laws = [draw for draw in draws for b in draw.branches if isinstance(b.source, Law)]
    found = step.compiled[Survey] = Survey(
        frozenset([name for op in operations for name in op.writes if name[0] != "_"]),
        has_draws=bool(draws),
        has_real_draws=any(b.is_continuous for draw in with_laws for b in draw.branches),
        has_wide_draws=any(map(is_wide, with_laws)),
        is_graded=any(map(is_graded, operations)),
    )
    return found
