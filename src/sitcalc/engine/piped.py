"""Prolog in another process, at the far end of a pair of pipes."""

from __future__ import annotations

import math
import os
import subprocess
import threading
from typing import IO

from sitcalc.deadline import check_deadline, seconds_left, seconds_to_wait, timed_out
from sitcalc.engine.embedded import GivenUp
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
        if not self._turn.acquire(timeout=seconds_to_wait()):
            raise timed_out()
        try:
            if self.is_closed:
                raise GivenUp
            reply = self._reply_to(request)
        finally:
            self._turn.release()
        if not reply.endswith(b"\n"):
            self.is_closed = True
            raise SitcalcError("SWI-Prolog has stopped")
        return reply.decode()

    def _reply_to(self, request: str) -> bytes:
        """The REPL's Prolog is the user's to interrupt."""
        try:
            self._requests.write(request.encode() + b"\n")
            self._requests.flush()
        except BrokenPipeError:
            return b""
        return self._replies.readline()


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

    def _reply_to(self, request: str) -> bytes:
        # Windows cannot wait on a pipe with a timeout.
        timer = threading.Timer(seconds_to_wait(), self._process.kill)
        try:
            if math.isfinite(seconds_left()):
                timer.start()
            reply = super()._reply_to(request)
            timer.cancel()
            check_deadline()
        except BaseException:
            timer.cancel()
            self.is_closed = True
            self._process.kill()
            self._process.wait()
            raise
        return reply
