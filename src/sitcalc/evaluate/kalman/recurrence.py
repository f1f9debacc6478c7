"""The one way to take a Gaussian through many steps: a loop over straight-line code.

    output[t] = program[kind[t]](state[t], rows[t]...)        state[t + 1] = the start of output[t]

A short loop runs in Python. A long one is worth the few hundredths of a second in which LLVM turns
its programs into machine code, which does the same operations on the same floats.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from sitcalc.evaluate.kalman import machine_code
from sitcalc.evaluate.straight_line import NO_VALUE, compiled
from sitcalc.memo import remembered
from sitcalc.terms import ZERO, Term
from sitcalc.terms.arrays import Floats, Integers

# Tuning: machine code is made for a loop with so many steps for each program that has none yet.
WORTH_COMPILING = 512


@dataclass(frozen=True, eq=False)
class Program:
    """The first of `inputs` is the state. It gives up unless `limit` comes to at most 1."""

    inputs: Sequence[Sequence[Term | None]]
    outputs: Sequence[Term]
    limit: Term = ZERO

    @remembered
    def function(self) -> Callable[..., Any]:
        return compiled(
            self.inputs, [self.outputs], limit=None if self.limit is ZERO else self.limit
        )

    @remembered
    def machine(self) -> machine_code.Function | None:
        return machine_code.function(self.inputs, self.outputs, self.limit)


def scanned(
    programs: Mapping[int, Program],
    kinds: Integers,
    start: Sequence[float],
    tables: Sequence[Floats],
    otherwise: Callable[[int, Any], Sequence[float]] | None = None,
) -> Floats:
    """A row for `start` and then one for each output, padded to one width.

    Where a program gives up or has no value, `otherwise(place, state)` gives the output. Without
    that, the loop ends there.
    """
    size, done = len(start), 0
    rows = np.empty((len(kinds) + 1, max(len(program.outputs) for program in programs.values())))
    rows[0, :size] = start
    new = sum("machine" not in vars(program) for program in programs.values())
    is_long = len(kinds) >= WORTH_COMPILING * new
    machines: Any = {kind: is_long and program.machine for kind, program in programs.items()}
    while done < len(kinds):
        rest = kinds[done:], rows[done:], [table[done:] for table in tables]
        if all(machines.values()):
            done += machine_code.loop(machines, *rest)
        else:
            done += _loop(programs, size, *rest)
        if done == len(kinds) or otherwise is None:
            break
        output = otherwise(done, tuple(rows[done, :size].tolist()))
        rows[done + 1, : len(output)] = output
        done += 1
    return rows[: done + 1]


def _loop(
    programs: Mapping[int, Program], size: int, kinds: Integers, rows: Floats, tables: list[Floats]
) -> int:
    """Fill `rows` from the first on, and count the steps that were taken."""
    width, state, outputs = rows.shape[1], rows[0, :size].tolist(), list[float]()
    steps = {k: (p.function, (0.0,) * (width - len(p.outputs))) for k, p in programs.items()}
    inputs = zip(*(map(np.ndarray.tolist, table) for table in tables), strict=True)
    with suppress(*NO_VALUE):
        for (function, padding), given in zip(map(steps.__getitem__, kinds), inputs, strict=True):
            if (output := function(state, *given)) is None:
                break
            outputs += output + padding
            state = output[:size]
    rows.ravel()[width : width + len(outputs)] = outputs
    return len(outputs) // width
