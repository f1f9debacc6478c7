"""The few calls of SWI-Prolog's C interface that a pipe for text needs, by pyswip's bindings."""

from __future__ import annotations

import atexit
import ctypes
import importlib.util
import locale
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sitcalc.engine.compiled import quick_load_file
from sitcalc.engine.installation import (
    HOW_TO_INSTALL,
    ISOLATED,
    ascii_atom,
    environment,
    library_variables,
    server_file,
    swipl,
    well_formed,
)
from sitcalc.errors import SitcalcError, TheoryError


class Library:
    """It is made, and serves, on one thread."""

    def __init__(self) -> None:
        executable = swipl()
        try:
            self._c = c = _bindings(executable)
        except Exception as error:
            message = f"the SWI-Prolog library could not be loaded ({error}). {HOW_TO_INSTALL}"
            raise SitcalcError(message) from error
        is_ours = not _is_true(c.PL_is_initialised(None, None))
        if is_ours:
            home = [f"--home={c.SWI_HOME_DIR}"] if c.SWI_HOME_DIR else []
            options = [executable, *ISOLATED, "--no-signals", "--no-tty", *home]
            # Prolog keeps these pointers.
            self._argv = (ctypes.c_char_p * (len(options) + 1))(*map(os.fsencode, options))
            with _variables(environment()), _locale_of_this_thread():
                c._lib.PL_initialise(len(options), self._argv)
        self.attach()
        self._thread = c.PL_thread_self()
        # A library that someone else has chosen may be of another version than the executable.
        if is_ours and "LIBSWIPL_PATH" not in os.environ and (file := quick_load_file(executable)):
            self._run(f"catch(load_files({ascii_atom(file.as_posix())}, []), error(_, _), true)")
        path = ascii_atom(server_file().as_posix())
        if not self._run(f"use_module({path}, []), sitcalc_serve:prepare_thread"):
            raise SitcalcError(f"SWI-Prolog could not load {server_file()}. {HOW_TO_INSTALL}")
        self._serve = c.PL_predicate("serve_alone", 2, "sitcalc_serve")

    def attach(self) -> None:
        """Give the calling thread an engine."""
        self._c.PL_thread_attach_engine(None)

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
            if _is_true(c.PL_call_predicate(None, flags, self._serve, arguments)):
                c.PL_get_chars(arguments + 1, ctypes.byref(reply), c.CVT_STRING | c.REP_UTF8)
            text = reply.value
        c._lib.PL_clear_exception()
        c.PL_discard_foreign_frame(frame)
        # `serve_alone` words every exception but that of abort/0, which cannot be stopped.
        return text.decode(errors="replace") if text else TheoryError("the theory called abort")

    def interrupt(self) -> None:
        """Signal Prolog from a thread that then ends.

        Sending needs an engine, and a thread that had one is left with a freed signal stack.
        """
        sender = threading.Thread(target=self._send_interrupt)
        sender.start()
        sender.join()

    def _send_interrupt(self) -> None:
        leave_signals_to_python()
        self.attach()
        self._run(f"thread_signal({self._thread}, sitcalc_serve:interrupt)")
        self._c._lib.PL_thread_destroy_engine()

    def _run(self, goal: str) -> bool:
        c = self._c
        frame = c.PL_open_foreign_frame()
        term = c.PL_new_term_ref()
        is_read = _is_true(c.PL_chars_to_term(goal.encode(), term))
        succeeded = is_read and _is_true(c.PL_call(term, None))
        c.PL_discard_foreign_frame(frame)
        return succeeded


def _is_true(result: int) -> bool:
    """SWI-Prolog 10 returns a `bool` where pyswip reads an `int`, whose other bytes are noise."""
    return bool(result & 0xFF)


def leave_signals_to_python() -> None:
    """Keep Python's handlers off this thread, whose signal stack is Prolog's."""
    if hasattr(signal, "pthread_sigmask"):
        names = "SIGINT SIGALRM SIGTERM SIGCHLD SIGWINCH SIGHUP SIGUSR1"
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.Signals[name] for name in names.split()])


def _bindings(executable: str) -> Any:
    """`pyswip.core` alone: importing the package would start Prolog with the user's settings."""
    if hasattr(sys.modules.get("pyswip"), "Prolog"):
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
        with _variables({"PATH": path, **environment(), **library_variables(executable)}):
            spec.loader.exec_module(core)
    finally:
        sys.exit, sys.argv = usual_exit, usual_arguments
    # Its exit hook would lose the exit status.
    atexit.unregister(core.cleanupProlog)
    return core


@contextmanager
def _locale_of_this_thread() -> Iterator[None]:
    """Give the process its locale back afterwards. This thread keeps the one that was set."""
    usual = locale.setlocale(locale.LC_ALL)
    try:
        yield
        if os.name == "posix":
            libc, of_the_process = ctypes.CDLL(None), ctypes.c_void_p(-1)
            libc.duplocale.restype = ctypes.c_void_p
            libc.uselocale(ctypes.c_void_p(libc.duplocale(of_the_process)))
    finally:
        locale.setlocale(locale.LC_ALL, usual)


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
