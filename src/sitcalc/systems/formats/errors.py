"""The one error that is particular to system files."""

from sitcalc.errors import LimitExceeded, TheoryError


class FileTooLarge(TheoryError, LimitExceeded):
    """A stated limit, passed at a line of a file."""
