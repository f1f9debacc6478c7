"""Every error that sitcalc raises on purpose, with its exit status on the command line."""

from __future__ import annotations

from collections.abc import Iterable


class SitcalcError(Exception):
    """Base of all errors. Each pickles, so it can come back from a worker process.

    >>> try:
    ...     sitcalc.loads("fluent(h")
    ... except SitcalcError as error:
    ...     error.exit_status
    2
    """

    exit_status = 2


class TheoryError(SitcalcError):
    """A fault in a theory or a system file, at `path` and `line` where those are known.

    >>> try:
    ...     sitcalc.loads("fluent(h). prior(hh, 1).")
    ... except TheoryError as error:
    ...     error.line
    1
    """

    def __init__(self, message: str, path: str | None = None, line: int | None = None) -> None:
        super().__init__(message, path, line)
        self.message, self.path, self.line = message, path, line

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.path, self.line) if part is not None)
        return f"{place}: {self.message}" if place else self.message


class QueryError(SitcalcError):
    """A fault in a formula, a history, an experiment or an option.

    >>> try:
    ...     sitcalc.load("examples/wall.pl").bel("hh > 1")
    ... except QueryError as error:
    ...     "Did you mean `h`?" in str(error)
    True
    """


class UndefinedBelief(SitcalcError):
    """No world has weight after the action at `index`; None if the prior is the cause.

    >>> try:
    ...     sitcalc.loads("action(a). poss(a, false).").bel("true", ["a"])
    ... except UndefinedBelief as error:
    ...     error.index
    0
    """

    exit_status = 3

    def __init__(self, message: str, index: int | None = None) -> None:
        super().__init__(message, index)
        self.message, self.index = message, index

    def __str__(self) -> str:
        return self.message


class LimitExceeded(SitcalcError):
    """A stated limit, a tolerance or the timeout was reached.

    >>> try:
    ...     sitcalc.load("examples/wall.pl").bel("h < 5", tolerance=1e-30)
    ... except LimitExceeded as error:
    ...     error.exit_status
    4
    """

    exit_status = 4


class PoorEstimate(UserWarning):
    """A belief came with an error of over 0.05.

    >>> import warnings
    >>> with warnings.catch_warnings(record=True) as caught:
    ...     _ = sitcalc.load("examples/rover.pl").bel("y > 0", ["roll(1, _)"] * 4, samples=100)
    >>> caught[0].category is PoorEstimate
    True
    """


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to end a message with, naming the closest known name; empty if none is close."""
    from difflib import get_close_matches

    closest = get_close_matches(name, list(known), n=1)
    return f" Did you mean `{closest[0]}`?" if closest else ""
