"""Histories from tables: a robot's log as a CSV file or a data frame.

Most histories are no logs, so the modules that read one are imported when there is one.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from sitcalc.deadline import deadline
from sitcalc.files import as_query_error, read_text
from sitcalc.history.history import History


def read_log(
    table: Any, row: str | None = None, *, decimal: str | None = None, timeout: float | None = None
) -> History:
    """The history in a CSV file or a data frame. `row` lists the actions of one row.

    Their arguments are columns, or arithmetic on them. An action is left out where all its columns
    are empty. Without `row`, the column `action` and those after it are read. `decimal` is "." or
    ",", for a file that leaves open whether 1,234 is above a thousand.

    >>> log = {"km": [0.5, 0.25], "sonar": [None, 7.5]}
    >>> list(read_log(log, "fwd(km * 1000), sonar(sonar)"))
    ['fwd(500)', 'fwd(250)', 'sonar(7.5)']
    """
    from sitcalc.history.logs.actions import histories

    with deadline(timeout):
        (history,) = histories(table, row, decimal, is_live=False)
        return history


@dataclass(frozen=True)
class LogFile:
    """A log that is yet to be read: whole, or by iterating, each row as soon as it arrives."""

    path: str
    row: str | None = None
    decimal: str | None = None

    def read(self) -> History:
        return read_log(self.path, self.row, decimal=self.decimal)

    def __iter__(self) -> Iterator[str]:
        from sitcalc.history.logs.actions import histories

        is_live = not os.path.isfile(self.path)
        return chain.from_iterable(histories(self.path, self.row, self.decimal, is_live))


def is_table(path: str) -> bool:
    """Whether a history's file is named as a table, and is not just one action a line."""
    if not path.lower().endswith((".csv", ".tsv")):
        return False
    with as_query_error():
        text = read_text(path) if os.path.isfile(path) else "action"
    outside = re.sub(r"\(.*\)|[%#].*", "", text[:100_000])
    return bool(re.search(r"(?im)^\W*action\W*$|[,;|].*\w|\w\t+\S|^\s*[-.\d]", outside))
