"""The options with which a command is given a history."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from sitcalc.history import LogFile


def _noted(context: click.Context, option: click.Parameter, value: Any) -> None:
    """Keep an option for `history_of`, so that no command has to pass it on."""
    context.meta[f"history.{option.name}"] = value


HISTORY_OPTIONS = [
    click.option(
        "--after",
        multiple=True,
        metavar="ACTIONS",
        callback=lambda _, __, given: "\n".join(given) if given else None,
        help='The history: "fwd(-2), sonar(8)". Several are joined.',
    ),
    click.option(
        "--history",
        "history_file",
        metavar="FILE",
        help="Read the history, one action a line or as a CSV log; - is standard input.",
    ),
    click.option(
        "--row",
        metavar="ACTIONS",
        expose_value=False,
        callback=_noted,
        help='The actions in each row of the log: "fwd(speed * dt), sonar(range)".',
    ),
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        expose_value=False,
        callback=_noted,
        help="The log's decimal mark, if its numbers leave that open.",
    ),
]


def history_of(after: str | None, history_file: str | None) -> str | Path | LogFile:
    noted = click.get_current_context().meta
    row, decimal = noted["history.row"], noted["history.decimal"]
    if after is not None and history_file is not None:
        raise click.UsageError("give the history with --after or with --history, not both")
    if row is None and decimal is None:
        return after or "" if history_file is None else Path(history_file)
    if history_file is None:
        raise click.UsageError("--row and --decimal describe a log. Name it with --history FILE.")
    from sitcalc.history import LogFile

    return LogFile(history_file, row, decimal)
