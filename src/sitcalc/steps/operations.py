"""The seven operations that steps are made of, and that every kind of block carries out.

Their terms are total where they are used: whatever could go wrong in one is the condition of a
`Forbid` before it. They hold no `pdf`, `cdf` or Dist, and slots only within continuous functions or
beside variables. A symbol that is used as a number shows only when computed, as a `Fault`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from sitcalc.engine.rules import Axiom
from sitcalc.memo import remembered
from sitcalc.steps.conditional_table import ConditionalTable
from sitcalc.steps.distributions import Branch, Law, density_at, mass_at, possible, weights_at
from sitcalc.steps.logarithms import logarithm
from sitcalc.terms import ZERO, Term, apply, names_in
from sitcalc.terms.names import without_slots

Change = Callable[[Term], Term]


@dataclass(frozen=True, eq=False)
class _Operation:
    """`axiom` is where it came from, for messages. `map` gives it with each term changed."""

    axiom: Axiom | None = field(default=None, kw_only=True, repr=False)

    @property
    def terms(self) -> Iterable[Term]:
        return ()

    @property
    def writes(self) -> Iterable[str]:
        return ()

    @remembered
    def compiled(self) -> dict[Any, Any]:
        """As on a step. The steps of the start differ from query to query, but share these."""
        return {}

    @remembered
    def mentions(self) -> frozenset[str]:
        return names_in(self.terms)

    @remembered
    def reads(self) -> frozenset[str]:
        """The variables that it looks at, apart from slots."""
        return without_slots(self.mentions)


@dataclass(frozen=True, eq=False)
class Draw(_Operation):
    """A new variable takes a random value."""

    name: str
    branches: Sequence[Branch]

    @property
    def terms(self) -> Iterable[Term]:
        return [term for branch in self.branches for term in branch.terms]

    @property
    def writes(self) -> Iterable[str]:
        return (self.name,)

    @remembered
    def mentions(self) -> frozenset[str]:
        table = self.branches
        return table.dist.names if isinstance(table, ConditionalTable) else names_in(self.terms)

    @remembered
    def laws(self) -> tuple[Law, ...]:
        """Its sources that are not points."""
        if isinstance(self.branches, ConditionalTable):
            return ()
        return tuple(b.source for b in self.branches if isinstance(b.source, Law))

    def map(self, change: Change) -> Draw:
        return replace(self, branches=possible(b.map(change) for b in self.branches))


@dataclass(frozen=True, eq=False)
class Observe(_Operation):
    """A draw is seen to give `value`, which is the same in all worlds.

    A world is weighed by `mass` where that is positive. Elsewhere it is weighed by `density` and
    has one more density factor; in the end only the worlds with the fewest count. A point mass at a
    term that varies continuously is an exact reading, and a density factor too, which these two
    terms do not show.
    """

    value: Term
    branches: Sequence[Branch]

    @property
    def terms(self) -> Iterable[Term]:
        return [self.value, *(term for branch in self.branches for term in branch.terms)]

    @remembered
    def mass(self) -> Term:
        return mass_at(self.branches, self.value)

    @remembered
    def density(self) -> Term:
        return density_at(self.branches, self.value)

    @remembered
    def log_mass(self) -> Term:
        return _log_sum(weights_at((b for b in self.branches if not b.is_continuous), self.value))

    @remembered
    def log_density(self) -> Term:
        return _log_sum(weights_at((b for b in self.branches if b.is_continuous), self.value))

    def map(self, change: Change) -> Observe:
        branches = possible(b.map(change) for b in self.branches)
        return replace(self, value=change(self.value), branches=branches)


@dataclass(frozen=True, eq=False)
class Require(_Operation):
    """Worlds in which `formula` is false lose their weight."""

    formula: Term

    @property
    def terms(self) -> Iterable[Term]:
        return (self.formula,)

    def map(self, change: Change) -> Require:
        return replace(self, formula=change(self.formula))


@dataclass(frozen=True, eq=False)
class Weigh(_Operation):
    """Each world's weight is multiplied by `weight`, which is not negative and may be 0."""

    weight: Term

    @property
    def terms(self) -> Iterable[Term]:
        return (self.weight,)

    @remembered
    def log_weight(self) -> Term:
        return logarithm(self.weight)

    def map(self, change: Change) -> Weigh:
        return replace(self, weight=change(self.weight))


@dataclass(frozen=True, eq=False)
class Forbid(_Operation):
    """It is an error, the `fault`, if `formula` holds in worlds that have weight at this point."""

    formula: Term
    fault: Term

    @property
    def terms(self) -> Iterable[Term]:
        return (self.formula,)

    def map(self, change: Change) -> Forbid:
        return replace(self, formula=change(self.formula), fault=change(self.fault))


@dataclass(frozen=True, eq=False)
class Assign(_Operation):
    """Variables, old or new, take these values all at once. `axioms` has the source of each."""

    values: Mapping[str, Term]
    axioms: Mapping[str, Axiom] = field(default_factory=dict, repr=False)

    @property
    def terms(self) -> Iterable[Term]:
        return self.values.values()

    @property
    def writes(self) -> Iterable[str]:
        return self.values.keys()

    def map(self, change: Change) -> Assign:
        return replace(self, values={name: change(term) for name, term in self.values.items()})


@dataclass(frozen=True, eq=False)
class Drop(_Operation):
    """Nothing later reads these variables: sum them out."""

    names: frozenset[str]

    def map(self, change: Change) -> Drop:
        return self


Operation: TypeAlias = Draw | Observe | Require | Weigh | Forbid | Assign | Drop


def _log_sum(weights: Iterable[Term]) -> Term:
    """The parts are known not to be negative, which `logarithm` could not see in their sum."""
    logs = [logarithm(weight) for weight in weights] or [logarithm(ZERO)]
    return apply("logaddexp", *logs) if len(logs) > 1 else logs[0]
