"""Prolog inside this process, through pyswip's bindings, on one thread of its own.

The caller only waits, so Ctrl-C and deadlines reach it however long Prolog runs.
"""

from __future__ import annotations

import atexit
import sys
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue

from sitcalc.deadline import seconds_to_wait, timed_out
from sitcalc.engine.installation import (
    HOW_TO_INSTALL,
)
from sitcalc.engine.library import Library, leave_signals_to_python
from sitcalc.errors import SitcalcError

# Prolog's reader and writer recurse in C. Untouched pages cost nothing. Windows allows under 256.
STACK_BYTES = 255 << 20
# A limit: how many seconds Prolog has to heed an interrupt.
_PATIENCE = 0.5


class GivenUp(Exception):
    """The request was not begun, because this Prolog is stuck in an earlier one."""


class _Job:
    __slots__ = ("finished", "is_abandoned", "reply", "request")

    def __init__(self, request: str) -> None:
        self.request = request
        self.reply: str | Exception = ""
        self.is_abandoned = False
        self.finished = threading.Lock()
        self.finished.acquire()


class Embedded:
    """Requests from any thread are answered one at a time, in order."""

    def __init__(self) -> None:
        self.unused: list[str] = []
        self.is_closed = False
        self._jobs: SimpleQueue[_Job] = SimpleQueue()
        self._running: _Job | None = None
        self._turn = threading.Lock()
        self._started = threading.Event()
        usual = threading.stack_size(STACK_BYTES)
        try:
            threading.Thread(target=self._work, name="prolog", daemon=True).start()
        finally:
            threading.stack_size(usual)
        # Leaving while the library initialises can crash the process.
        atexit.register(self._await_start)
        sys.meta_path.insert(0, self)

    def exchange(self, request: str) -> str:
        job = _Job(request)
        try:
            self._jobs.put(job)
            if self.is_closed:
                raise GivenUp
            if not job.finished.acquire(timeout=seconds_to_wait()):
                raise timed_out()
        except BaseException:
            self._abandon(job)
            raise
        if isinstance(job.reply, Exception):
            raise job.reply
        return job.reply

    def find_spec(self, name: str, *_: object) -> None:
        """Hear of an `import pyswip`, which takes for granted that its thread has an engine."""
        if name == "pyswip.prolog" and hasattr(self, "_library"):
            self._library.attach()

    def _await_start(self) -> None:
        if not self.is_closed:
            self._started.wait()

    def _abandon(self, job: _Job) -> None:
        """A signal can come just before Prolog starts on the job, so it is sent until one lands.

        If none does, as in a blocking call, this Prolog is given up for a new process.
        """
        job.is_abandoned = True
        end = time.monotonic() + _PATIENCE
        while time.monotonic() < end:
            with self._turn:
                if self._running is not job:
                    return
                self._library.interrupt()
            job.finished.acquire(timeout=0.02)
        self.is_closed = True
        with suppress(Empty):
            while waiting := self._jobs.get_nowait():
                waiting.reply = GivenUp()
                waiting.finished.release()

    def _work(self) -> None:
        leave_signals_to_python()
        failure = None
        try:
            self._library = Library()
        except SitcalcError as error:
            failure = error
        except BaseException as error:
            failure = SitcalcError(f"SWI-Prolog could not be started ({error!r}). {HOW_TO_INSTALL}")
        finally:
            self._started.set()
        while True:
            job = self._running = self._jobs.get()
            if not job.is_abandoned:
                job.reply = failure or self._library.serve(job.request)
            with self._turn:
                self._running = None
            job.finished.release()
