"""Every error that sitcalc raises on purpose, with its exit status on the command line."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches


class SitcalcError(Exception):
    """Base of all errors. Each pickles, so it can come back from a worker process."""

    exit_status = 2


class TheoryError(SitcalcError):
    """A fault in a theory or a system file, at `path` and `line` where those are known."""

    def __init__(self, message: str, path: str | None = None, line: int | None = None) -> None:
        super().__init__(message, path, line)
        self.message, self.path, self.line = message, path, line

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line) if part is not None)
        return f"{place}: {self.message}" if place else self.message


class QueryError(SitcalcError):
    """A fault in a formula, a history, an experiment or an option."""


class UndefinedBelief(SitcalcError):
    """No world has weight after the action at `index`; None if the prior is the cause."""

    exit_status = 3

    def __init__(self, message: str, index: int | None = None) -> None:
        super().__init__(message, index)
        self.message, self.index = message, index

    def __str__(self) -> str:
        return self.message


class LimitExceeded(SitcalcError):
    """A stated limit, a tolerance or the timeout was reached."""

    exit_status = 4


class PoorEstimate(UserWarning):
    """A belief came with an error of over 0.05."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to end a message with, naming the closest known name; empty if none is close."""
    closest = get_close_matches(name, list(known), n=1)
    return f" Did you mean `{closest[0]}`?" if closest else ""
