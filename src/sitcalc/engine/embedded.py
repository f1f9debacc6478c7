"""Prolog inside this process, through pyswip's bindings, on one thread of its own.

The caller only waits, so Ctrl-C and deadlines reach it however long Prolog runs.
"""

from __future__ import annotations

import atexit
import ctypes
import importlib.util
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from sitcalc.deadline import seconds_left, timed_out
from sitcalc.engine.installation import (
    HOW_TO_INSTALL,
    ISOLATED,
    ascii_atom,
    environment,
    server_file,
    swipl,
    well_formed,
)
from sitcalc.errors import LimitExceeded, SitcalcError

# Prolog's reader and writer recurse in C. Untouched pages of a stack cost nothing.
STACK_BYTES = 256 << 20

# What a theory prints must not mix with our own output, which may be JSON.
_START = "set_output(user_error), set_prolog_flag(debug_on_error, false)"


class _Job:
    __slots__ = ("finished", "is_abandoned", "reply", "request")

    def __init__(self, request: str) -> None:
        self.request = request
        self.reply: str | SitcalcError = ""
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

    def exchange(self, request: str) -> str:
        job = _Job(request)
        try:
            self._jobs.put(job)
            if not job.finished.acquire(timeout=max(0, min(seconds_left(), 1e9))):
                raise timed_out()
        except BaseException:
            self._abandon(job)
            raise
        if isinstance(job.reply, SitcalcError):
            raise job.reply
        return job.reply

    def _await_start(self) -> None:
        if not self.is_closed:
            self._started.wait()

    def _abandon(self, job: _Job) -> None:
        """A signal can come just before Prolog starts on the job, so it is sent until one lands.

        If none does, as in a blocking call, this Prolog is given up for a new process.
        """
        job.is_abandoned = True
        for _ in range(50):
            with self._turn:
                if self._running is not job:
                    return
                self._library.interrupt()
            job.finished.acquire(timeout=0.02)
        self.is_closed = True

    def _work(self) -> None:
        _leave_signals_to_python()
        failure = None
        try:
            self._library = _Library()
        except SitcalcError as error:
            failure = error
        finally:
            self._started.set()
        while True:
            job = self._running = self._jobs.get()
            if not job.is_abandoned:
                job.reply = failure or self._library.serve(job.request)
            with self._turn:
                self._running = None
            job.finished.release()


class _Library:
    """The few calls of SWI-Prolog's C interface that a pipe for text needs."""

    def __init__(self) -> None:
        executable = swipl()
        try:
            self._c = c = _bindings(executable)
        except Exception as error:
            message = f"the SWI-Prolog library could not be loaded ({error}). {HOW_TO_INSTALL}"
            raise SitcalcError(message) from error
        if not c.PL_is_initialised(None, None):
            home = [f"--home={c.SWI_HOME_DIR}"] if c.SWI_HOME_DIR else []
            options = [executable, *ISOLATED, "--no-signals", "--no-tty", *home]
            # Prolog keeps these pointers.
            self._argv = (ctypes.c_char_p * (len(options) + 1))(*map(os.fsencode, options))
            with _variables(environment()):
                c._lib.PL_initialise(len(options), self._argv)
        c.PL_thread_attach_engine(None)
        self._thread = c.PL_thread_self()
        path = ascii_atom(server_file().as_posix())
        if not self._run(f"{_START}, use_module({path}, [])"):
            raise SitcalcError(f"SWI-Prolog could not load {server_file()}. {HOW_TO_INSTALL}")
        self._serve = c.PL_predicate("serve", 2, "sitcalc_serve")

    def serve(self, request: str) -> str | SitcalcError:
        c = self._c
        frame = c.PL_open_foreign_frame()
        arguments = c.PL_new_term_refs(2)
        encoded = request.encode()
        c.PL_put_chars(arguments, c.PL_STRING | c.REP_UTF8, len(encoded), encoded)
        reply = ctypes.c_char_p()
        flags = c.PL_Q_NODEBUG | c.PL_Q_CATCH_EXCEPTION
        # Without the mark, Prolog would keep the buffer of every reply.
        with c.PL_STRINGS_MARK():
            if c.PL_call_predicate(None, flags, self._serve, arguments):
                c.PL_get_chars(arguments + 1, ctypes.byref(reply), c.CVT_STRING | c.REP_UTF8)
            text = reply.value
        c._lib.PL_clear_exception()
        c.PL_discard_foreign_frame(frame)
        return text.decode(errors="replace") if text else LimitExceeded("Prolog gave no answer")

    def interrupt(self) -> None:
        """Signal Prolog from a thread that then ends.

        Sending needs an engine, and a thread that had one is left with a freed signal stack.
        """
        sender = threading.Thread(target=self._send_interrupt)
        sender.start()
        sender.join()

    def _send_interrupt(self) -> None:
        _leave_signals_to_python()
        self._c.PL_thread_attach_engine(None)
        self._run(f"thread_signal({self._thread}, sitcalc_serve:interrupt)")
        self._c._lib.PL_thread_destroy_engine()

    def _run(self, goal: str) -> bool:
        c = self._c
        frame = c.PL_open_foreign_frame()
        term = c.PL_new_term_ref()
        succeeded = c.PL_chars_to_term(goal.encode(), term) and c.PL_call(term, None)
        c.PL_discard_foreign_frame(frame)
        return bool(succeeded)


def _leave_signals_to_python() -> None:
    """Keep Python's handlers off this thread, whose signal stack is Prolog's."""
    if hasattr(signal, "pthread_sigmask"):
        names = "SIGINT SIGALRM SIGTERM SIGCHLD SIGWINCH SIGHUP SIGUSR1"
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.Signals[name] for name in names.split()])


def _bindings(executable: str) -> Any:
    """`pyswip.core` alone: importing the package would start Prolog with the user's settings."""
    if "pyswip.core" in sys.modules:
        return sys.modules["pyswip.core"]
    package = importlib.util.find_spec("pyswip")
    assert package is not None and package.origin is not None
    spec = importlib.util.spec_from_file_location(
        "_pyswip", Path(package.origin).parent / "core.py"
    )
    assert spec is not None and spec.loader is not None
    core = importlib.util.module_from_spec(spec)
    usual_exit, usual_arguments = sys.exit, sys.argv
    path = os.pathsep.join([os.path.dirname(executable), *os.get_exec_path()])
    # It encodes the arguments, which need not be UTF-8, though it never uses them.
    sys.argv = list(map(well_formed, sys.argv))
    try:
        with _variables({"PATH": path, **environment()}):
            spec.loader.exec_module(core)
    finally:
        sys.exit, sys.argv = usual_exit, usual_arguments
    # Its exit hook would lose the exit status.
    atexit.unregister(core.cleanupProlog)
    return core


@contextmanager
def _variables(values: dict[str, str]) -> Iterator[None]:
    """Set environment variables for a moment."""
    usual = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values.keys() - usual.keys():
            del os.environ[name]
        os.environ.update(usual)
