"""Checks the values that users give to a theory's parameters."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

from sitcalc.errors import QueryError, suggestion
from sitcalc.steps.rulebook import Rulebook
from sitcalc.terms import Term, const
from sitcalc.terms.values import exact, quoted


def bindings(rulebook: Rulebook, values: Mapping[str, Any]) -> dict[str, Term]:
    """A value is a number, or the text of a constant such as `pi / 2`."""
    declared = rulebook.axioms.parameters
    bound = {}
    for given, value in values.items():
        name = quoted(given) if quoted(given) in declared else given
        if name not in declared:
            raise QueryError(f"`{name}` is not a parameter.{suggestion(name, declared)}")
        term = _constant(rulebook, value)
        if term is None or term.value is None or isinstance(term.value, str):
            raise QueryError(f"the parameter `{name}` must be a number, not {value!r}")
        if declared[name] and not term.value > 0:
            raise QueryError(f"the parameter `{name}` must be positive, not {value}")
        bound[name] = term
    return bound


def _constant(rulebook: Rulebook, value: Any) -> Term | None:
    if getattr(value, "size", None) == 1:
        # An optimiser hands over its one unknown as an array.
        value = value.ravel()[0]
    try:
        if isinstance(value, Real | Decimal) and not isinstance(value, bool):
            return const(exact(value))
        return rulebook.expression(str(value), False, ())
    except (ValueError, QueryError):
        return None
