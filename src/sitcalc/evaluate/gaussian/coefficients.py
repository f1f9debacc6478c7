"""Affine maps whose coefficients are terms over exact values and an action's numbers.

Each coefficient is computed in floats to a few units in its last place, which the filter's account
of rounding assumes. What would lose more is computed exactly.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from itertools import count

import numpy as np

from sitcalc.evaluate.forms import ARITHMETIC
from sitcalc.evaluate.gaussian.factors import Factor, to_wide
from sitcalc.evaluate.gaussian.forms import CONSTANT, Form
from sitcalc.steps.step import Run
from sitcalc.terms import ZERO, Term, apply, number_of, postorder, replace, var
from sitcalc.terms.arrays import ArrayFunction, Floats, Integers
from sitcalc.terms.names import Auxiliary
from sitcalc.terms.values import Value, to_float

World = Mapping[str, Value]

# Tolerance: a sum of floats may cancel this factor.
_MOST_CANCELLED = 32

_SUMS = frozenset(["+", "-"])
_CONTINUOUS = ARITHMETIC | {"**", "abs", "min", "max", "sqrt", "exp", "log", "sin", "cos"}


class Coefficients:
    """Terms over slots and exact values, as floats, at many positions at once.

    What jumps, as `floor` and `if` do, is computed exactly, and so is a sum that cancels, as the
    difference of two time stamps does. The last term is a logarithm, in which that does no harm.
    """

    def __init__(self, terms: Sequence[Term]) -> None:
        self.places = np.array([i for i, term in enumerate(terms) if term.value is None], np.intp)
        floats = {t: 0.0 if t.value is None else to_float(number_of(t, {})) for t in set(terms)}
        self.fixed = np.array(list(map(floats.__getitem__, terms)))
        self._terms = [term for term in terms if term.value is None]
        nodes = postorder(self._terms, lambda node: node.op in _CONTINUOUS)
        inputs = [node for node in nodes if node.value is None and node.op not in _CONTINUOUS]
        self._inputs: dict[str, Term] = {
            Auxiliary("input", i): node for i, node in enumerate(inputs)
        }
        renaming = {node: var(name) for name, node in self._inputs.items()}
        smooth = [replace(term, renaming) for term in self._terms]
        self._checked = len(smooth) - (terms[-1].value is None)
        sums = [n for n in postorder(smooth[: self._checked]) if n.op in _SUMS and n.value is None]
        margins = [_margin(node) for node in sums]
        self._function = ArrayFunction(smooth + margins)

    def varying(self, run: Run, positions: Integers, worlds: Sequence[World]) -> Floats:
        """A row for each of `places` and a column for each position. `worlds` has one or all."""
        table = np.empty((len(self._terms), len(positions)))
        if not self._terms:
            return table
        inputs = {name: _column(t, run, positions, worlds) for name, t in self._inputs.items()}
        results = self._function(inputs)
        for row, result in zip(table, results, strict=False):
            row[:] = result
        if margins := results[len(table) :]:
            least = np.min(np.broadcast_arrays(table[0], *margins)[1:], axis=0)
            for place in np.flatnonzero(least < 0).tolist():
                world = {**worlds[place % len(worlds)], **run.slots_at(positions[place])}
                exact = [to_float(number_of(term, world)) for term in self._terms[: self._checked]]
                table[: self._checked, place] = exact
        return table


class AffineMap:
    """Forms over the coordinates and the noises of a step, as a matrix and an offset."""

    def __init__(
        self, forms: Sequence[Form], sources: Mapping[str, Term], log_weight: Term = ZERO
    ) -> None:
        """`sources` has the scale of each: 1 for a coordinate, the deviation for a noise."""
        self.shape = len(forms), len(sources)
        entries, columns = [ZERO] * math.prod(self.shape), dict(zip(sources, count(), strict=False))
        for row, form in enumerate(forms):
            for name in form.keys() - {CONSTANT}:
                entries[row * len(sources) + columns[name]] = form[name] * sources[name]
        offsets = [form.get(CONSTANT, ZERO) for form in forms]
        self._terms = [*entries, *offsets]
        self.coefficients = Coefficients([*self._terms, log_weight])
        self._varying = int(np.searchsorted(self.coefficients.places, len(entries)))
        self.numbers_each = 1 + len(forms) * (len(sources) if self._varying else 4)

    def at(self, run: Run, position: int, world: World) -> tuple[Floats, Floats, float]:
        numbers, places = self.coefficients.fixed, self.coefficients.places
        if len(places):
            numbers = numbers.copy()
            numbers[places] = self.coefficients.varying(run, np.array([position]), [world])[:, 0]
        split = self.shape[0] * self.shape[1]
        return numbers[:split].reshape(self.shape), numbers[split:-1], float(numbers[-1])

    def wide(self, world: World) -> tuple[Factor, Factor]:
        """The matrix and the offset at 256 bits. `world` has the action's numbers too."""
        numbers = np.array([to_wide(number_of(term, world)) for term in self._terms], object)
        split = self.shape[0] * self.shape[1]
        return numbers[:split].reshape(self.shape), numbers[split:]

    def over(
        self, run: Run, positions: Integers, worlds: Sequence[World]
    ) -> tuple[Floats, Integers, list[Floats], float]:
        """The different matrices, which is at each position, each row's offsets, the log weight."""
        fixed, places = self.coefficients.fixed, self.coefficients.places
        table = self.coefficients.varying(run, positions, worlds)
        split = self.shape[0] * self.shape[1]
        entries, which = _different(table[: self._varying])
        matrices = np.tile(fixed[:split], (entries.shape[1], 1))
        matrices[:, places[: self._varying]] = entries.T
        varying = dict(zip(places.tolist(), table, strict=True))
        *offsets, logs = (varying.get(place, fixed[place]) for place in range(split, len(fixed)))
        log = float(logs.sum()) if logs.ndim else float(logs) * len(positions)
        return matrices.reshape(len(matrices), *self.shape), which, offsets, log


def _margin(total: Term) -> Term:
    """Negative where a sum has cancelled too much."""
    from_parts = [_size(part) for part in total.args]
    return _MOST_CANCELLED * _size(total) - sum(from_parts[1:], from_parts[0])


def _size(term: Term) -> Term:
    return apply("abs", term)


def _column(term: Term, run: Run, positions: Integers, worlds: Sequence[World]) -> Floats:
    """A name that has no exact value is one of the action's numbers."""
    slots = term.names - worlds[0].keys()
    if term.op == "var" and slots:
        return run.floats(term.label, positions)
    if slots:
        places = enumerate(positions.tolist())
        worlds = [{**worlds[i % len(worlds)], **run.slots_at(position)} for i, position in places]
    return np.array([to_float(number_of(term, world)) for world in worlds])


def _different(table: Floats) -> tuple[Floats, Integers]:
    """Most equal columns once only, and for each column the one that stands for it."""
    if not len(table):
        return table[:, :1], np.zeros(table.shape[1], np.intp)
    order = np.argsort(table.sum(axis=0))
    table = table[:, order]
    is_new = np.append(True, (table[:, 1:] != table[:, :-1]).any(axis=0))
    which = np.empty(len(order), np.intp)
    which[order] = np.cumsum(is_new) - 1
    return table[:, is_new], which
