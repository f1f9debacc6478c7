"""What all commands share: `--json`, `--timeout`, `--debug`, and errors as exit statuses."""

from __future__ import annotations

import functools
import json
import math
import os
import re
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import click

from sitcalc.cli.status import clear_status, status_line
from sitcalc.deadline import deadline, seconds_left, seconds_to_wait, timed_out
from sitcalc.errors import SitcalcError

INTERRUPTED = 130
# A limit: how many seconds a command may outlast its timeout.
_LAST_MOMENT = 0.8

_SHARED_OPTIONS = [
    click.Option(["--json", "as_json"], is_flag=True, help="Print the answer as JSON."),
    click.Option(["--timeout"], type=float, metavar="SECONDS", help="Give up after this long."),
    click.Option(["--debug"], is_flag=True, help="Show the traceback of an error."),
]


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Click would take the formula `-h < 3` for options, and drop the first of two values."""
        options = {name: o for o in self.get_params(ctx) for name in o.opts if name[0] == "-"}
        used = Counter(options.get(word.partition("=")[0]) for word in args)
        for option, count in used.items():
            if isinstance(option, click.Option) and count > 1 and not option.multiple:
                raise click.UsageError(f"{option.opts[-1]} is given {count} times", ctx)
        if args.count("-") > 1:
            raise click.UsageError("only one file can be standard input", ctx)
        is_signed = re.compile(r"-(?!-)\S*[\s<>=(]").match
        return super().parse_args(ctx, [f" {word}" if is_signed(word) else word for word in args])


def command(function: Callable[..., int | None]) -> click.Command:
    """Make a command of `function`, which may return its exit status."""

    @click.command(cls=_Command)
    @functools.wraps(function)
    def run(as_json: bool, timeout: float | None, debug: bool, **arguments: Any) -> None:
        click.get_current_context().meta["json"] = as_json
        # An exact belief may have more digits than Python prints by default.
        sys.set_int_max_str_digits(0)
        try:
            with deadline(timeout), status_line(), _ended_if_stuck():
                sys.exit(function(**arguments))
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        except BrokenPipeError:
            raise
        except Exception as error:
            if debug:
                raise
            _fail(error)

    run.params += _SHARED_OPTIONS
    return run


@contextmanager
def _ended_if_stuck() -> Iterator[None]:
    """End the process if the timeout finds it where nothing can be raised, as in a long C call."""
    context, error = click.get_current_context(), timed_out()

    def end() -> None:
        with context.scope(cleanup=False):
            clear_status()
            _report(error, str(error))
        os._exit(error.exit_status)

    timer = threading.Timer(min(seconds_to_wait() + _LAST_MOMENT, threading.TIMEOUT_MAX), end)
    # A program that has taken the output runs the command inside itself, and must live on.
    if math.isfinite(seconds_left()) and sys.stdout is sys.__stdout__:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def answer(text: object, data: dict[str, Any]) -> None:
    """Print `text`, or `data` on one line under `--json`."""
    clear_status()
    click.echo(json.dumps(data, ensure_ascii=False) if _wants_json() else str(text))


def remark(text: str) -> None:
    """Say something beside the answer, where a pipe does not see it."""
    if not _wants_json():
        click.echo(text, err=True)


def _wants_json() -> bool:
    return bool(click.get_current_context().meta["json"])


def _public_name(error: Exception) -> str:
    public = (kind for kind in type(error).__mro__ if kind.__module__ == SitcalcError.__module__)
    return next(public, type(error)).__name__


def _fail(error: Exception) -> NoReturn:
    if isinstance(error, click.ClickException):
        raise error
    if isinstance(error, SitcalcError):
        message, status = str(error), error.exit_status
    elif isinstance(error, OSError):
        message, status = f"the system refused: {error.strerror}", 2
    elif isinstance(error, MemoryError | RecursionError):
        message, status = "the input needs more memory than there is", 4
    else:
        message, status = f"internal error: {error!r}. Run with --debug to see where.", 2
    _report(error, message)
    sys.exit(status)


def _report(error: Exception, message: str) -> None:
    click.echo(message, err=True)
    if _wants_json():
        place = {
            key: getattr(error, key) for key in ("path", "line", "index") if hasattr(error, key)
        }
        answer(message, {"error": _public_name(error), "message": message, **place})
