"""Prolog in another process, at the far end of a pair of pipes."""

from __future__ import annotations

import math
import os
import select
import subprocess
import threading
from typing import IO

from sitcalc.deadline import seconds_left, timed_out
from sitcalc.engine.installation import ISOLATED, environment, server_file, swipl
from sitcalc.errors import SitcalcError


class Piped:
    """One line for each request, and one for its reply."""

    def __init__(self, replies: IO[bytes], requests: IO[bytes]) -> None:
        self.unused: list[str] = []
        self.is_closed = False
        self._replies, self._requests = replies, requests
        self._turn = threading.Lock()

    def exchange(self, request: str) -> str:
        with self._turn:
            self._requests.write(request.encode() + b"\n")
            self._requests.flush()
            self._await_reply()
            reply = self._replies.readline()
        if not reply:
            self.is_closed = True
            raise SitcalcError("SWI-Prolog has stopped")
        return reply.decode()

    def _await_reply(self) -> None:
        """The REPL's Prolog is the user's to interrupt."""


class Spawned(Piped):
    """A `swipl` of our own. An interrupt ends it, and theories load again into the next."""

    def __init__(self) -> None:
        command = [swipl(), *ISOLATED, "-g", "serve_lines", "-t", "halt", str(server_file())]
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | environment(),
            start_new_session=True,
        )
        assert self._process.stdout is not None and self._process.stdin is not None
        super().__init__(self._process.stdout, self._process.stdin)

    def _await_reply(self) -> None:
        left = seconds_left()
        timeout = None if math.isinf(left) else max(0, left)
        try:
            if not select.select([self._replies], [], [], timeout)[0]:
                raise timed_out()
        except BaseException:
            self.is_closed = True
            self._process.kill()
            self._process.communicate()
            raise
