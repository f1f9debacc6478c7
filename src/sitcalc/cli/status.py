"""A line on the terminal that shows that long work is going on, and how far it has come."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from sitcalc.progress import reported_to

_PATIENCE = 1.0
_ERASE = "\r\x1b[K"


class _Status:
    def __init__(self) -> None:
        self._progress = ""
        self._is_shown = False
        self._finished = threading.Event()
        self._lock = threading.Lock()

    def note(self, share: float, words: str) -> None:
        self._progress = f", {words}" if words else f", {share:.0%}"

    def show_until_finished(self) -> None:
        start = time.monotonic()
        self._finished.wait(_PATIENCE)
        while not self._finished.wait(0.2):
            with self._lock:
                self._is_shown = not self._finished.is_set()
                if self._is_shown:
                    _write(f"{_ERASE}working: {time.monotonic() - start:.0f} s{self._progress}")

    def finish(self) -> None:
        with self._lock:
            self._finished.set()
            if self._is_shown:
                _write(_ERASE)
            self._is_shown = False


@contextmanager
def status_line() -> Iterator[None]:
    status = click.get_current_context().meta["status"] = _Status()
    if sys.stderr.isatty():
        threading.Thread(target=status.show_until_finished, daemon=True).start()
    try:
        with reported_to(status.note):
            yield
    finally:
        status.finish()


def clear_status() -> None:
    """The command starts to speak, or to wait for its user."""
    click.get_current_context().meta["status"].finish()


def _write(text: str) -> None:
    sys.stderr.write(text)
    sys.stderr.flush()
