"""The deadline of the call in progress.

Long loops call `check_deadline`. Code that does not, such as a library's, is stopped a moment later
by a watchdog thread, in the way that Ctrl-C would stop it.
"""

from __future__ import annotations

import math
import os
import sys
import threading
import time
from contextvars import ContextVar, Token
from numbers import Number
from types import FrameType

from sitcalc.errors import LimitExceeded, QueryError

# Tunings, in seconds: how long the work has to stop by itself, and how often the watchdog looks.
_GRACE = 0.3
_ROUND = 0.05

# Modules that could leave half an import, a lock held or Prolog at work.
_DELICATE = ("importlib.", "threading", "sitcalc.deadline", "sitcalc.engine.embedded")

# When it is, and the timeout that set it.
_deadline: ContextVar[tuple[float, float]] = ContextVar("deadline", default=(math.inf, math.inf))


class _Overdue(BaseException):
    """Not an `Exception`, so that no library takes it for a failure of its own and goes on."""


class deadline:
    """Give the enclosed work `timeout` seconds, or what is left of an outer deadline if less."""

    __slots__ = ("_timeout", "_token", "caller", "end", "thread")

    def __init__(self, timeout: float | None) -> None:
        if timeout is not None and not (isinstance(timeout, Number) and timeout > 0):
            raise QueryError(f"timeout must be a positive number of seconds, not {timeout!r}")
        self._timeout = timeout
        self._token: Token[tuple[float, float]] | None = None

    def __enter__(self) -> None:
        if self._timeout is not None and self._timeout < seconds_left():
            self.end, self.thread = time.monotonic() + float(self._timeout), threading.get_ident()
            self.caller: FrameType | None = sys._getframe(1)
            self._token = _deadline.set((self.end, self._timeout))
            _watchdog.watch(self)

    def __exit__(self, kind: type | None, *_: object) -> None:
        if self._token is not None:
            _watchdog.watched.discard(self)
            self.caller = None
            error = timed_out() if kind is _Overdue else None
            _deadline.reset(self._token)
            if error:
                raise error from None


def seconds_left() -> float:
    """Infinite when there is no deadline."""
    return _deadline.get()[0] - time.monotonic()


def seconds_to_wait() -> float:
    """The same, as a lock or a timer takes it."""
    return max(0, min(seconds_left(), threading.TIMEOUT_MAX / 2))


def timed_out() -> LimitExceeded:
    return LimitExceeded(f"no answer within the timeout of {_deadline.get()[1]:g} s")


def check_deadline() -> None:
    if seconds_left() <= 0:
        raise timed_out()


class _Watchdog:
    """Its thread lives only while there are deadlines."""

    def __init__(self) -> None:
        self.watched: set[deadline] = set()
        self._lock = threading.Lock()
        self._is_running = False

    def watch(self, given: deadline) -> None:
        with self._lock:
            if not self._is_running:
                threading.Thread(target=self._run, name="deadlines", daemon=True).start()
                self._is_running = True
            self.watched.add(given)

    def _run(self) -> None:
        while True:
            time.sleep(_ROUND)
            for one in self.watched.copy():
                if time.monotonic() > one.end + _GRACE:
                    self._stop(one)
            with self._lock:
                if not self.watched:
                    self._is_running = False
                    return

    def _stop(self, late: deadline) -> None:
        import ctypes

        raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
        arguments = ctypes.c_ulong(late.thread), ctypes.py_object(_Overdue)
        if _may_stop(sys._current_frames().get(late.thread), late.caller):
            # Its handlers and `finally` clauses get a grace of their own.
            late.end = time.monotonic()
            if late in self.watched:
                raise_in(*arguments)


def _may_stop(frame: FrameType | None, caller: FrameType | None) -> bool:
    """Whether `frame` runs inside `caller`, and not where being stopped would spoil later calls."""
    while frame is not None and frame is not caller:
        if frame.f_globals.get("__name__", "").startswith(_DELICATE):
            return False
        frame = frame.f_back
    return frame is not None


_watchdog = _Watchdog()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_watchdog.__init__)  # type: ignore[misc]
