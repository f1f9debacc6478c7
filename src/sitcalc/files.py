"""Reading users' text files, and writing ours whole or not at all."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from sitcalc.errors import LimitExceeded, QueryError, TheoryError

MOST_CHARACTERS = 200_000_000

PathLike = str | os.PathLike[str]


def read_text(path: PathLike) -> str:
    """The UTF-8 text of a file, or of standard input for `-`, with plain newlines."""
    with _opened(os.fspath(path)) as file:
        return _within_limit(file.read(MOST_CHARACTERS + 1), path)


def read_lines(path: PathLike) -> Iterator[str]:
    """The same line by line, each as soon as it arrives."""
    with _opened(os.fspath(path)) as file:
        while line := file.readline(MOST_CHARACTERS + 1):
            yield _within_limit(line, path)


@contextmanager
def as_query_error() -> Iterator[None]:
    """A history that cannot be read is no fault of the theory."""
    try:
        yield
    except TheoryError as unreadable:
        raise QueryError(str(unreadable)) from None


def _within_limit(text: str, path: PathLike) -> str:
    if len(text) > MOST_CHARACTERS:
        raise LimitExceeded(f"{path}: a file is limited to {MOST_CHARACTERS // 10**6} MB")
    return text


@contextmanager
def _opened(name: str) -> Iterator[TextIO]:
    source = sys.stdin.fileno() if name == "-" else name
    try:
        with open(source, encoding="utf-8-sig", closefd=name != "-") as file:
            yield file
    except OSError as error:
        raise TheoryError(f"cannot be read: {error.strerror}", name) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise TheoryError("this is not UTF-8 text. Save the file as UTF-8.", name, line) from None


def write_whole(path: PathLike, content: str | bytes) -> None:
    """Replace a file in one step, so that a failure leaves the old one as it was.

    A pipe or a device is written to instead.
    """
    target, data = Path(path), content.encode() if isinstance(content, str) else content
    try:
        if target.exists() and not target.is_file():
            target.write_bytes(data)
        else:
            _replace(target.resolve(), data)
    except OSError as error:
        raise QueryError(f"{os.fspath(path)}: cannot be written: {error.strerror}") from None


def _replace(target: Path, data: bytes) -> None:
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}")
    try:
        draft.write_bytes(data)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
