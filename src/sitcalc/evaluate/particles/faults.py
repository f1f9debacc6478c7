"""Whether a fault that floats show in a sample is the theory's own, or the work of rounding."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from sitcalc.evaluate import columns
from sitcalc.evaluate.columns import Column
from sitcalc.steps.operations import Forbid
from sitcalc.terms import Term, value_of
from sitcalc.terms.values import Fault, Value, exact, holds


def witness(check: Forbid, variables: Mapping[str, Column], place: int) -> dict[str, Value] | None:
    """The world of one offending sample. None if the next floats escape, so it has no weight."""
    own = {name: columns.take(variables[name], np.array([place])) for name in check.mentions}
    worlds = [{name: _nudged(column, way) for name, column in own.items()} for way in (0, -1, 1)]
    return worlds[0] if all(_offends(check.formula, world) for world in worlds) else None


def _offends(formula: Term, world: Mapping[str, Value]) -> bool:
    with suppress(Fault):
        return holds(value_of(formula, world))
    return True


def _nudged(column: Column, way: int) -> Value:
    """The value of one sample. A real is moved to the next float, unless `way` is 0."""
    _, (value,), _ = columns.coded(column)
    if value is not None:
        return value
    (real,) = columns.loose_floats(column)
    return exact(np.nextafter(real, way * math.inf) if way else real)
