"""What Prolog tells Python about a theory: each axiom regressed to terms about the state before.

These are plain data. `Axioms` makes them, and `steps` strings them into steps.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from sitcalc.terms import TRUE, Term
from sitcalc.terms.values import Value

# A finite Domain is its members, or a range for `between(Low, High)`.
Domain = tuple[Value, ...] | range | Literal["integer", "real"]


class Source(NamedTuple):
    """The text of a theory, and its file if it has one.

    Once loaded, the first source carries the files that any of them `includes`, for Prolog to read.
    """

    text: str
    path: str | None = None
    includes: tuple[tuple[str, ...], ...] = ()


class Axiom(NamedTuple):
    """What a clause says, such as `ssa` or `prior`, and where. A query has no place."""

    term: Term
    kind: str
    path: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Fluent:
    """`start` is its `prior` or `initially`: a Dist or an expression over initial values."""

    name: str
    domain: Domain | None
    start: Axiom | None
    declaration: Axiom


class Outcome(NamedTuple):
    """A `noise` or `reading` argument. If `hidden`, `value` is the variable that it is drawn to."""

    value: Term
    distribution: Axiom
    hidden: bool


@dataclass(frozen=True, eq=False)
class Rule:
    """One form of action, such as `slide(#0, _)`, with the slots of its numbers left open.

    `outcomes` come in an order in which each mentions only earlier ones. An effect is the fluent's
    new value or its Dist; one that keeps the old value is left out. Unless `is_complete`, it may
    change more fluents than can be listed, and `Axioms.successors` answers for the others.
    Unless `is_declared`, some values of the slots may give an action that the theory does not have.
    """

    form: str
    outcomes: tuple[Outcome, ...] = ()
    precondition: Axiom = Axiom(TRUE, "poss")
    likelihood: Axiom | None = None
    effects: Mapping[str, Axiom] = field(default_factory=dict)
    symbols: frozenset[str] = frozenset()
    is_complete: bool = True
    is_declared: bool = True


class Inspected(NamedTuple):
    """The axioms look at the numbers in these slots, so each value needs a rule of its own."""

    slots: tuple[int, ...]


def slot_text(index: int) -> str:
    """A slot in the text of a form, as Prolog reads it."""
    return f"'$slot'({index})"
