"""The way to Prolog: one line of text in, one line of JSON out, over either of two transports.

Prolog normally runs inside this process (`embedded`). The REPL's Python child talks to the Prolog
that started it, and a process whose own Prolog is lost, as after a fork, starts another (`piped`).
Nothing here imports numpy, so that `warm_up` can run while that is being imported.
"""

from __future__ import annotations

import json
import os
import re
import threading
from typing import Any, Protocol

from sitcalc.engine.embedded import Embedded
from sitcalc.engine.installation import well_formed


class Transport(Protocol):
    """`unused` names the theories that Prolog may free. A transport that is closed has lost all."""

    unused: list[str]
    is_closed: bool

    def exchange(self, request: str) -> str: ...


_lock = threading.Lock()
_transport: Transport | None = None


def current() -> Transport:
    """The transport of this process, which is started on first use."""
    global _transport
    with _lock:
        if _transport is None:
            _transport = Embedded()
        elif _transport.is_closed:
            from sitcalc.engine.piped import Spawned

            _transport = Spawned()
        return _transport


def warm_up() -> None:
    """Start Prolog in the background. If that fails, the first request says why."""
    current()


def connect(transport: Transport) -> None:
    """Send all requests through `transport` from now on."""
    global _transport
    _transport = transport


def ask(transport: Transport, name: str, *arguments: Any) -> Any:
    """Arguments are strings, integers and lists, whose JSON is Prolog text too."""
    return decode(transport.exchange(well_formed(f"{name}({_encode(arguments)[1:-1]})")))


_encode = json.JSONEncoder(ensure_ascii=False).encode
_ESCAPE = re.compile(r"\\(U[0-9A-Fa-f]{8}|.)")
_NOT_JSON = {"a": "\a", "v": "\v", "e": "\x1b", "'": "'"}
_DECODER = json.JSONDecoder(strict=False)


def decode(line: str) -> Any:
    """Read what Prolog's writer made of lists, strings and integers."""
    return _DECODER.decode(_ESCAPE.sub(_as_json, line) if "\\" in line else line)


def _as_json(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _NOT_JSON.get(code, escape[0])


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    if _transport is not None:
        _transport.is_closed = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
