"""The deadline of the call in progress. Long loops call `check_deadline`."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from sitcalc.errors import LimitExceeded, QueryError

_deadline: ContextVar[tuple[float, float]] = ContextVar("deadline", default=(math.inf, math.inf))


@contextmanager
def deadline(timeout: float | None) -> Iterator[None]:
    """Give the enclosed work `timeout` seconds, or what is left of an outer deadline if less."""
    if timeout is None:
        yield
        return
    if isinstance(timeout, str) or not timeout > 0:
        raise QueryError(f"timeout must be a positive number of seconds, not {timeout!r}")
    token = _deadline.set(min(_deadline.get(), (time.monotonic() + timeout, timeout)))
    try:
        yield
    finally:
        _deadline.reset(token)


def seconds_left() -> float:
    """Infinite when there is no deadline."""
    return _deadline.get()[0] - time.monotonic()


def timed_out() -> LimitExceeded:
    return LimitExceeded(f"no answer within the timeout of {_deadline.get()[1]:g} s")


def check_deadline() -> None:
    if seconds_left() <= 0:
        raise timed_out()
