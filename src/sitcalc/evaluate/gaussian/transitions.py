"""What one case of a step does to a component: x' = A x + B w + a, with standard normal w."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from sitcalc.evaluate.gaussian.coefficients import AffineMap, World
from sitcalc.evaluate.gaussian.forms import CONSTANT, Form
from sitcalc.evaluate.gaussian.support import (
    AffineSupport,
    Image,
    Vector,
    coordinates,
    echelon,
    image,
)
from sitcalc.memo import Memo, remembered
from sitcalc.steps.operations import Operation
from sitcalc.steps.step import Run
from sitcalc.terms import ONE, ZERO, Term, names_in, number_of, value_of


class Layout(NamedTuple):
    """How a component holds its variables. Any that is not named here has an exact value.

    `reals` are the coordinates of the Gaussian. A `deferred` variable is a term over copies of its
    parts, since it is not affine in them, or has an exact anchor. The coordinates that are `tests`
    are known to be negative.
    """

    reals: tuple[str, ...] = ()
    deferred: tuple[tuple[str, Term], ...] = ()
    tests: tuple[str, ...] = ()

    @property
    def copies(self) -> frozenset[str]:
        return names_in(term for _, term in self.deferred)

    @property
    def real_variables(self) -> set[str]:
        """The variables that have no exact value."""
        return set(self.reals).difference(self.copies, self.tests).union(dict(self.deferred))


@dataclass(frozen=True, eq=False)
class Transition:
    """Forms over `sources`, of which the first `inputs` are coordinates and the others noises.

    `outputs` are the coordinates of `layout`. `readings` and `exact` are as in an `Element`, and
    `order` leaves out the exact ones. `updates` and `dropped` change the exact values. The last two
    are as in an `AffineCase`.
    """

    layout: Layout
    sources: dict[str, Term]
    inputs: int
    outputs: list[Form]
    readings: list[Form]
    exact: list[tuple[Form, Operation]]
    log_weight: Term
    order: int
    updates: dict[str, Term]
    dropped: frozenset[str]
    likelihood_bound: Term
    is_clamped: bool

    @remembered
    def bound_map(self) -> AffineMap | None:
        bound = self.likelihood_bound
        return None if bound is ZERO else AffineMap([{CONSTANT: bound}], {})

    @remembered
    def map(self) -> AffineMap:
        forms = [*self.outputs, *self.readings, *(form for form, _ in reversed(self.exact))]
        return AffineMap(forms, self.sources, self.log_weight)

    @property
    def noises(self) -> int:
        return len(self.sources) - self.inputs

    @remembered
    def keeps_rank(self) -> bool:
        """Whether a Gaussian that is not singular stays so, whatever the slots and exact values."""
        forms = list(self.outputs)
        while forms:
            if not (alone := _free_outputs(forms)):
                return False
            forms = [form for place, form in enumerate(forms) if place not in alone]
        return not self.exact

    @remembered
    def is_still(self) -> bool:
        """Whether it leaves the coordinates as they are."""
        same = [{name: ONE} for name in list(self.sources)[: self.inputs]]
        return self.outputs == same and not self.exact

    def is_part_of(self, whole: Transition) -> bool:
        """Whether `whole` does the same, but for more outputs and for the names of the noises."""
        if whole not in self._wholes:
            self._wholes.keep(whole, self._is_part_of(whole))
        return self._wholes.get(whole, False)

    @remembered
    def _wholes(self) -> Memo[Transition, bool]:
        return Memo(16)

    @remembered
    def _names(self) -> frozenset[str]:
        """The exact values and the action's numbers that the coefficients need."""
        entries = (entry for form in (*self.outputs, *self.readings) for entry in form.values())
        return names_in([*entries, *self.sources.values(), self.log_weight])

    def _is_part_of(self, whole: Transition) -> bool:
        outputs = dict(zip(whole.layout.reals, whole.outputs, strict=True))
        forms = [*(outputs.get(name, {}) for name in self.layout.reals), *whole.readings]
        return (
            whole.log_weight is self.log_weight
            and whole._names <= self._names
            and whole._numbered(forms) == self._numbered([*self.outputs, *self.readings])
        )

    def _numbered(self, forms: list[Form]) -> list[dict[object, Term]]:
        """With each noise named by its deviation, and by how many were met before it."""
        noises, met = set(list(self.sources)[self.inputs :]), dict[str, int]()

        def key(name: str) -> object:
            return (self.sources[name], met.setdefault(name, len(met))) if name in noises else name

        return [{key(name): entry for name, entry in form.items()} for form in forms]

    def support_after(self, support: AffineSupport | None, world: World) -> Image | None:
        rows = self._rows([*(form for form, _ in self.exact), *self.outputs], world)
        return image(support, rows, len(self.exact))

    def support_before(
        self,
        support: AffineSupport | None,
        reals: Sequence[str],
        later: AffineSupport | None,
        world: World,
    ) -> AffineSupport | None:
        """The part of `support` from which the outputs named `reals` can come to lie in `later`."""
        equations = self._rows([form for form, _ in self.exact], world)
        if later is not None:
            outputs = dict(zip(self.layout.reals, self.outputs, strict=True))
            equations += later.equations(self._rows([outputs[name] for name in reals], world))
        if not equations:
            return support
        inputs = coordinates(range(self.inputs), len(self.sources))
        return cast("Image", image(support, equations + inputs, len(equations))).support

    def _rows(self, forms: list[Form], world: World) -> list[Vector]:
        names = [*self.sources, CONSTANT]
        return [tuple([number_of(form.get(n, ZERO), world) for n in names]) for form in forms]

    def values_after(self, values: World, run: Run, position: int) -> World:
        if not self.updates and self.dropped.isdisjoint(values):
            return values
        world = {**values, **run.slots_at(position)}
        kept = {name: value for name, value in values.items() if name not in self.dropped}
        return kept | {name: value_of(term, world) for name, term in self.updates.items()}


def _free_outputs(forms: list[Form]) -> set[int]:
    """Some that fixed coefficients can move on their own, and so are part of no dependence."""
    columns: dict[str, dict[int, Term]] = {}
    for place, form in enumerate(forms):
        for name in form.keys() - {CONSTANT}:
            columns.setdefault(name, {})[place] = form[name]
    fixed = [c for c in columns.values() if all(entry.op == "const" for entry in c.values())]
    if alone := {place for column in fixed if len(column) == 1 for place in column}:
        return alone
    places = range(len(forms))
    basis = echelon(tuple(number_of(c.get(place, ZERO), {}) for place in places) for c in fixed)
    return {place for place, way in basis.items() if sum(map(bool, way)) == 1}
