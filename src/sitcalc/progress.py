"""How far the long work in progress has come, for whoever shows it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from sitcalc.deadline import check_deadline

_listener: ContextVar[Callable[[float], None] | None] = ContextVar("listener", default=None)


def advance(done: float, total: float) -> None:
    """Report progress, and stop if the deadline has passed."""
    check_deadline()
    if listener := _listener.get():
        listener(done / total if total else 1.0)


@contextmanager
def reported_to(listener: Callable[[float], None]) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
