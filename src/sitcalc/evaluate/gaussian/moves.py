"""What one outcome of a step does to a row: an affine map whose coefficients are terms."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sitcalc.evaluate.forms import ARITHMETIC
from sitcalc.evaluate.gaussian.forms import CONSTANT, Form
from sitcalc.evaluate.gaussian.support import Flat, Image, echelon, image
from sitcalc.memo import remembered
from sitcalc.steps.operations import Operation
from sitcalc.steps.step import Run
from sitcalc.terms import ONE, ZERO, Term, apply, number_of, postorder, replace, value_of, var
from sitcalc.terms.arrays import ArrayFunction, Floats, Integers
from sitcalc.terms.values import Value, to_float

World = Mapping[str, Value]

# A guard is far away at this many deviations, beyond which there is less than 1e-12.
FAR = 7.1

# For one position, so little arithmetic is quicker on exact numbers than on arrays.
_FEW_OPERATIONS = 8

_SUMS = frozenset(["+", "-"])
_CONTINUOUS = _SUMS | {
    "*",
    "/",
    "**",
    "neg",
    "abs",
    "min",
    "max",
    "sqrt",
    "exp",
    "log",
    "sin",
    "cos",
}


class Layout(NamedTuple):
    """How a row holds its variables. Any that is not named here has an exact value.

    `reals` are the coordinates of the Gaussian. A `deferred` variable is a term over copies of its
    parts, since it is not affine in them, or has an exact anchor.
    """

    reals: tuple[str, ...] = ()
    deferred: tuple[tuple[str, Term], ...] = ()

    @property
    def real_variables(self) -> set[str]:
        """The variables that have no exact value, without the copies behind them."""
        copies = (term.names for _, term in self.deferred)
        return set(self.reals).difference(*copies).union(dict(self.deferred))


class Coefficients:
    """Terms over slots and exact values, as floats, at many positions at once.

    What jumps, as `floor` and `if` do, is computed exactly, and so is a sum that cancels, as the
    difference of two time stamps does. The last term is a logarithm, in which that does no harm.
    """

    def __init__(self, terms: Sequence[Term]) -> None:
        self.places = np.array([i for i, term in enumerate(terms) if term.value is None], np.intp)
        self.fixed = np.array(
            [0.0 if t.value is None else to_float(number_of(t, {})) for t in terms]
        )
        self._terms = [term for term in terms if term.value is None]
        nodes = postorder(self._terms, lambda node: node.op in _CONTINUOUS)
        inputs = [node for node in nodes if node.value is None and node.op not in _CONTINUOUS]
        self._inputs = {f"@{i}": node for i, node in enumerate(inputs)}
        renaming = {node: var(name) for name, node in self._inputs.items()}
        smooth = [replace(term, renaming) for term in self._terms]
        self._checked = len(smooth) - (terms[-1].value is None)
        sums = [n for n in postorder(smooth[: self._checked]) if n.op in _SUMS and n.value is None]
        margins = [_margin(node) for node in sums]
        self._function = ArrayFunction(smooth + margins)
        work = [node.op for node in postorder(self._terms) if node.args and node.names]
        self._is_simple = len(work) <= _FEW_OPERATIONS and ARITHMETIC.issuperset(work)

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

    def at(self, run: Run, position: int, world: World) -> Floats:
        if not self._terms:
            return self.fixed
        numbers = self.fixed.copy()
        if self._is_simple:
            world = {**world, **run.slots_at(position)}
            numbers[self.places] = [to_float(number_of(term, world)) for term in self._terms]
        else:
            numbers[self.places] = self.varying(run, np.array([position]), [world])[:, 0]
        return numbers


class Rows:
    """Forms over the coordinates and the noises of a step, as a matrix and an offset."""

    def __init__(
        self, forms: Sequence[Form], sources: Mapping[str, Term], log_weight: Term = ZERO
    ) -> None:
        """`sources` has the scale of each: 1 for a coordinate, the deviation for a noise."""
        self.shape = len(forms), len(sources)
        entries = [
            form[name] * scale if name in form else ZERO
            for form in forms
            for name, scale in sources.items()
        ]
        offsets = [form.get(CONSTANT, ZERO) for form in forms]
        self.coefficients = Coefficients([*entries, *offsets, log_weight])
        self._varying = int(np.searchsorted(self.coefficients.places, len(entries)))
        self.numbers_each = 1 + len(forms) * (len(sources) if self._varying else 4)

    def at(self, run: Run, position: int, world: World) -> tuple[Floats, Floats, float]:
        numbers = self.coefficients.at(run, position, world)
        split = self.shape[0] * self.shape[1]
        return numbers[:split].reshape(self.shape), numbers[split:-1], float(numbers[-1])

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


@dataclass(frozen=True, eq=False)
class Guard:
    """A question to the Gaussian: on which side of 0 is this form, or for a tie, does it vary?"""

    form: Form
    sources: dict[str, Term]
    is_tie: bool

    @remembered
    def rows(self) -> Rows:
        return Rows([self.form], self.sources)

    @property
    def key(self) -> frozenset[tuple[str, Term]]:
        return frozenset(self.form.items())

    @property
    def inputs(self) -> int:
        return _coordinates(self.sources)


def clearance(mean: Any, deviation: Any, error: Any) -> Any:
    """How many deviations a mean is above 0, at least."""
    return (mean - error) / (deviation + error + 1e-300)


@dataclass(frozen=True, eq=False)
class Move:
    """`outputs` are the coordinates of `layout`. `readings` and `exact` are as in a `Link`.

    `updates` and `dropped` change the exact values. `densities` leaves out the exact readings.
    `rival` and `is_bent` are as in a `Path`.
    """

    layout: Layout
    sources: dict[str, Term]
    outputs: list[Form]
    readings: list[Form]
    exact: list[tuple[Form, Operation]]
    log_weight: Term
    densities: int
    updates: dict[str, Term]
    dropped: frozenset[str]
    rival: Term
    is_bent: bool

    @remembered
    def rivalry(self) -> Rows | None:
        return None if self.rival is ZERO else Rows([{CONSTANT: self.rival}], {})

    @remembered
    def rows(self) -> Rows:
        forms = [*self.outputs, *self.readings, *(form for form, _ in reversed(self.exact))]
        return Rows(forms, self.sources, self.log_weight)

    @remembered
    def inputs(self) -> int:
        return _coordinates(self.sources)

    @property
    def noises(self) -> int:
        return len(self.sources) - self.inputs

    @remembered
    def keeps_rank(self) -> bool:
        """Whether a Gaussian that is not singular stays so, whatever the slots and exact values."""
        forms = list(self.outputs)
        while forms:
            columns = [[form.get(name, ZERO) for form in forms] for name in self.sources]
            fixed = [c for c in columns if all(entry.op == "const" for entry in c)]
            basis = echelon(tuple(number_of(entry, {}) for entry in column) for column in fixed)
            # An output that can be moved on its own cannot be part of a dependence.
            alone = {place for place, way in basis.items() if sum(map(bool, way)) == 1}
            if not alone:
                return False
            forms = [form for place, form in enumerate(forms) if place not in alone]
        return not self.exact

    @remembered
    def is_still(self) -> bool:
        """Whether it leaves the coordinates as they are."""
        same = [{name: ONE} for name in list(self.sources)[: self.inputs]]
        return self.outputs == same and not self.exact

    def support_after(self, flat: Flat | None, world: World) -> Image | None:
        forms = [*(form for form, _ in self.exact), *self.outputs]
        matrix = [
            tuple([number_of(f.get(name, ZERO), world) for name in self.sources]) for f in forms
        ]
        offset = tuple([number_of(form.get(CONSTANT, ZERO), world) for form in forms])
        return image(flat, matrix, offset, len(self.exact))

    def values_after(self, values: World, run: Run, position: int) -> World:
        if not self.updates and not self.dropped:
            return values
        world = {**values, **run.slots_at(position)}
        kept = {name: value for name, value in values.items() if name not in self.dropped}
        return kept | {name: value_of(term, world) for name, term in self.updates.items()}


def _coordinates(sources: Mapping[str, Term]) -> int:
    """How many of the sources are coordinates; the noises follow them."""
    return sum(name[0] != "~" for name in sources)


def _margin(total: Term) -> Term:
    """Negative where a sum has lost more than five bits."""
    from_parts = [_size(part) for part in total.args]
    return 32 * _size(total) - sum(from_parts[1:], from_parts[0])


def _size(term: Term) -> Term:
    return apply("abs", term)


def _column(term: Term, run: Run, positions: Integers, worlds: Sequence[World]) -> Floats:
    if term.op == "var" and term.label[0] == "#":
        return run.floats(term.label, positions)
    if any(name[0] == "#" for name in term.names):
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
