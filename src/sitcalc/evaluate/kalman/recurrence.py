"""The one way to take a Gaussian through many steps: a loop over straight-line code.

    output[t] = program[kind[t]](state[t], rows[t]...)        state[t + 1] = the start of output[t]

Only what one step hands to the next must wait for it. So in a long loop, Python computes just that.
What does not depend on the state is computed on arrays beforehand, and what the state does not
depend on afterwards: the log weight, any further outputs, and whether a step should have given up.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np

from sitcalc.evaluate.kalman.states import unpacked
from sitcalc.evaluate.straight_line import NO_VALUE, compiled, looped
from sitcalc.memo import remembered
from sitcalc.terms import ZERO, Term, names_in, postorder, substitute, var
from sitcalc.terms.arrays import Floats, Integers

# Tuning: arrays pay in a loop with so many steps for each of its programs.
LONG = 96


@dataclass(frozen=True, eq=False)
class Program:
    """The first of `inputs` is a state, with its lower triangle only, and so are the first outputs.

    It gives up unless `limit` comes to at most 1.
    """

    inputs: Sequence[Sequence[Any]]
    outputs: Sequence[Term]
    limit: Term = ZERO

    @remembered
    def function(self) -> Callable[..., Any]:
        return compiled(self.inputs, [self.outputs], limit=self.limit)

    @remembered
    def carried(self) -> dict[Term, Term]:
        """What each number of the state becomes, apart from its weight."""
        pairs = zip(self.inputs[0][1:], self.outputs[1:], strict=False)
        return {old: new for old, new in pairs if old is not None}

    @remembered
    def fed(self) -> list[Term]:
        """The largest parts of those that do not depend on the state."""
        names = names_in(self.carried)
        nodes = postorder(self.carried.values(), lambda node: not names.isdisjoint(node.names))
        return [node for node in nodes if node.names and names.isdisjoint(node.names)]

    @remembered
    def before(self) -> Callable[..., Any]:
        return compiled(self.inputs[1:], [self.fed], on_arrays=True)

    @remembered
    def after(self) -> Callable[..., Any]:
        """Gives the limit, what the log weight gains, and the outputs beyond the state."""
        gain = substitute(self.outputs[0], {self.inputs[0][0].label: ZERO})
        others = self.outputs[len(self.inputs[0]) :]
        return compiled(self.inputs, [[self.limit, gain, *others]], on_arrays=True)

    def columns(self, group: int, table: Floats, places: Integers) -> list[Floats | None]:
        """Those of one group of inputs at some rows of its table, as far as they are read."""
        pairs = zip(self.inputs[group], table.T, strict=False)
        return [own[places] if term in self._read else None for term, own in pairs]

    @remembered
    def _read(self) -> set[Term]:
        return set(map(var, names_in([*self.outputs, self.limit])))


def scanned(
    programs: Mapping[int, Program],
    kinds: Integers,
    start: Sequence[float],
    tables: Sequence[Floats],
    otherwise: Callable[[int, Any], Sequence[float]] | None = None,
) -> Floats:
    """A row for `start` and then one for each output, padded to one width like those of `tables`.

    Where a program gives up or has no value, `otherwise(place, state)` gives the output. Without
    that, the loop ends there.
    """
    size, done, reach = len(start), 0, len(kinds)
    width = max(len(program.outputs) for program in programs.values())
    rows = np.empty((width, len(kinds) + 1)).T
    rows[0, :size] = start
    while done < len(kinds):
        own = kinds[done : done + reach]
        loop = _split if len(own) >= LONG * len(programs) and size > 1 else _plain
        count = loop(programs, size, own, rows[done:], [table[done:] for table in tables])
        # The work beyond a step that gives up is wasted, so the reach follows what was achieved.
        done, reach = done + count, 4 * count + 16
        if count < len(own):
            if otherwise is None:
                break
            output = otherwise(done, tuple(rows[done, :size].tolist()))
            rows[done + 1, : len(output)] = output
            done += 1
    return rows[: done + 1]


def _plain(
    programs: Mapping[int, Program], size: int, kinds: Integers, rows: Floats, tables: list[Floats]
) -> int:
    """Fill `rows` from the first on, and count the steps that were taken."""
    state, outputs, width = rows[0, :size].tolist(), list[float](), rows.shape[1]
    lists = (table[: len(kinds)].tolist() for table in tables)
    with suppress(*NO_VALUE):
        for program, *given in zip(map(programs.__getitem__, kinds.tolist()), *lists, strict=True):
            given = [row[: len(own)] for row, own in zip(given, program.inputs[1:], strict=True)]
            if (output := program.function(state, *given)) is None:
                break
            outputs += output + (0.0,) * (width - len(output))
            state = output[:size]
    rows[1 : 1 + len(outputs) // width] = np.reshape(outputs, (-1, width))
    return len(outputs) // width


def _split(
    programs: Mapping[int, Program], size: int, kinds: Integers, rows: Floats, tables: list[Floats]
) -> int:
    """As `_plain`, in the three parts of a long loop."""
    parts, codes = [], np.empty(len(kinds), np.intp)
    for code, (kind, program) in enumerate(programs.items()):
        codes[places := np.flatnonzero(kinds == kind)] = code
        given = [program.columns(group, table, places) for group, table in enumerate(tables, 1)]
        parts.append((program, places, given))
    feeds = (_rows(program.before(*given)) for program, _, given in parts)
    (own, sources), numbers = _triangle(size), bytearray()
    with suppress(*NO_VALUE):
        start = rows[0, own].tolist()
        _loop(tuple(programs.values()))(numbers, codes.tolist(), start, *feeds)
    carried = np.frombuffer(numbers).reshape(-1, len(own))
    count = len(carried)
    for column, source in zip(rows.T[1:], sources, strict=False):
        column[1 : count + 1] = carried[:, source]
    limits, gains = np.zeros((2, len(kinds)))
    for program, places, given in parts:
        states = program.columns(0, rows, places)
        limits[places], gains[places], *others = program.after(states, *given)
        for column, other in zip(rows.T[size:], others, strict=False):
            column[1:][places] = other
    rows[1 : count + 1, 0] = rows[0, 0] + gains[:count].cumsum()
    is_taken = (limits[:count] <= 1) & np.isfinite(rows[1 : count + 1, :size].sum(axis=1))
    return count if is_taken.all() else int(is_taken.argmin())


def _rows(table: Sequence[Any]) -> Iterator[tuple[float, ...]]:
    return zip(*(column.data for column in table), strict=True)


@cache
def _triangle(size: int) -> tuple[Integers, Integers]:
    """The places in a state that are carried, and which of them each but the weight equals."""
    _, mean, covariance = unpacked(np.arange(size), math.isqrt(size - 1))
    return np.unique(np.append(mean, np.maximum(covariance, covariance.T)), return_inverse=True)


@lru_cache(maxsize=64)
def _loop(programs: tuple[Program, ...]) -> Callable[..., None]:
    bodies = [(program.fed, list(program.carried.values())) for program in programs]
    return looped(list(programs[0].carried), bodies)
