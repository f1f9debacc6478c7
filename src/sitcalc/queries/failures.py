"""Turns the ways in which an evaluation stops into errors that say where and why."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sitcalc.engine.rules import Axiom
from sitcalc.errors import LimitExceeded, QueryError, SitcalcError, TheoryError, UndefinedBelief
from sitcalc.evaluate.block import ImpossibleCondition, NoBelief, Stopped
from sitcalc.steps.ranges import outcomes
from sitcalc.steps.step import START
from sitcalc.terms.values import Fault

_EMPTIED_BY = {
    "poss": "it is possible in none of them",
    "likelihood": "its likelihood is 0 in all of them",
    "reading": "none of them can give this reading",
    "noise": "none of them can give this outcome",
}


@contextmanager
def explained(place: Callable[[int], str]) -> Iterator[None]:
    """`place` describes the action at an index."""
    try:
        yield
    except NoBelief as stop:
        raise _undefined(stop, place) from None
    except Stopped as stop:
        raise _violated(stop, place) from None
    except ImpossibleCondition:
        raise UndefinedBelief("belief is undefined: what is given holds in no world") from None
    except Fault as fault:
        raise QueryError(f"in the query: {fault}") from None
    except MemoryError:
        raise LimitExceeded("this needs more memory than there is") from None
    except RecursionError:
        raise LimitExceeded("an expression is nested too deeply to evaluate") from None


def _undefined(stop: NoBelief, place: Callable[[int], str]) -> UndefinedBelief:
    axiom, is_empty = stop.axiom, stop.cause == "none"
    source = f"{axiom.path or 'line '}{':' * bool(axiom.path)}{axiom.line}" if axiom else ""
    notes = [source] if axiom and axiom.line else []
    if stop.index == START:
        cause = "no initial world has weight" if is_empty else "the weight cannot be normalised"
        notes = notes if is_empty else ["its total is infinite", *notes]
    elif is_empty:
        cause = f"no world is left after {place(stop.index)}"
        notes = [_EMPTIED_BY[axiom.kind], *notes] if axiom and axiom.kind in _EMPTIED_BY else notes
        notes += _symbols_given(axiom)
    else:
        cause = f"the total weight is infinite after {place(stop.index)}"
    message = f"belief is undefined: {cause}" + (f" ({'; '.join(notes)})" if notes else "")
    return UndefinedBelief(message, None if stop.index == START else stop.index)


def _symbols_given(axiom: Axiom | None) -> list[str]:
    """The usual cause is a misspelt reading."""
    values = outcomes(axiom.term) if axiom and axiom.kind in ("reading", "noise") else set()
    if not 0 < len(values) <= 12 or not all(isinstance(term.value, str) for term in values):
        return []
    return [f"its values are {', '.join(sorted(map(repr, values)))}"]


def _violated(stop: Stopped, place: Callable[[int], str]) -> SitcalcError:
    axiom = stop.axiom
    if axiom and axiom.line is not None:
        when = "in the initial worlds" if stop.index == START else f"at {place(stop.index)}"
        return TheoryError(f"{stop.cause}, {when}", axiom.path, axiom.line)
    is_action = stop.index != START and not (axiom and axiom.kind == "query")
    return QueryError(f"{place(stop.index) if is_action else 'in the query'}: {stop.cause}")
