"""What the readers' errors have in common."""

from sitcalc.errors import LimitExceeded, TheoryError


class FileTooLarge(TheoryError, LimitExceeded):
    """A stated limit, passed at a line of a file."""


def excerpt(word: str) -> str:
    """The beginning of a word, with any invisible character spelt out."""
    return "`" + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in word[:50]) + "`"
