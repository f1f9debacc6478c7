"""Which components came of which in one step, for the backward pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from sitcalc.evaluate.quadrature.densities.gather import Part
    from sitcalc.evaluate.quadrature.transitions.components import Component


class Change(NamedTuple):
    """The real `old` has become the real `new`, or with none, one value. `back` undoes that."""

    old: str
    new: str | None
    back: Callable[[Any], Any]


class Descent(NamedTuple):
    """A real that only the `parent` has was summed out, unless it is that of the `change`."""

    parent: Component
    child: Component
    change: Change | None


class Share(NamedTuple):
    """What a `parent` adds to a sum. With a real, it is `part`, made of the real `source`."""

    parent: Component
    part: Part | None = None
    source: str | None = None


class Sum(NamedTuple):
    """The `children` are the sum of the `shares`, on different stretches of the real `name`."""

    shares: Sequence[Share]
    children: Sequence[Component]
    name: str | None
