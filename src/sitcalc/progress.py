"""How far the long work in progress has come, for whoever shows it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from sitcalc.deadline import check_deadline

Listener = Callable[[float, str], None]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def advance(done: float, total: float, note: str = "") -> None:
    """Report progress, as a share or else in a `note`, and stop if the deadline has passed."""
    check_deadline()
    if listener := _listener.get():
        listener(done / total if total else 1.0, note)


@contextmanager
def reported_to(listener: Listener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
