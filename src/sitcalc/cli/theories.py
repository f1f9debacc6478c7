"""The options with which commands name a theory, a history and an accuracy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from sitcalc.cli import histories

if TYPE_CHECKING:
    from sitcalc.theory import Theory

Texts = tuple[str, ...]
Function = TypeVar("Function", bound=Callable[..., Any])


def all_of(*options: Callable[[Any], Any]) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def _warmed_up(_: click.Context, __: click.Parameter, path: str) -> str:
    _warm_up()
    return path


theory_argument = click.argument("theory", callback=_warmed_up)
also_option = click.option(
    "--also", multiple=True, metavar="FILE", help="Add a file to the theory."
)
theory_options = all_of(
    also_option,
    click.option("--set", "values", multiple=True, metavar="NAME=VALUE", help="Bind a parameter."),
)
history_options = all_of(*histories.HISTORY_OPTIONS)
history_of: Callable[[str | None, str | None], Any] = histories.history_of
seed_option = click.option("--seed", type=int, default=0, help="The seed, for what is sampled.")


def accuracy_options(*more_methods: str) -> Callable[[Function], Function]:
    return all_of(
        click.option(
            "--method",
            type=click.Choice(["linearized", "sampling", *more_methods]),
            help="How to compute it; by default, as exactly as possible.",
        ),
        click.option("--samples", type=int, help="How many samples to draw, where it samples."),
        click.option("--tolerance", type=float, help="The largest error to accept."),
        seed_option,
    )


def _warm_up() -> None:
    """Prolog starts on its own thread, while Python imports numpy and the rest."""
    from sitcalc import engine

    engine.warm_up()


def load_theory(path: str, also: Sequence[str] = (), values: Sequence[str] = ()) -> Theory:
    _warm_up()
    from sitcalc.theory import load

    settings = [value.partition("=") for value in values]
    if not all(equals for _, equals, _ in settings):
        raise click.UsageError("--set takes NAME=VALUE, such as --set sigma=0.5")
    theory = load(path, *also)
    return theory.bind(**{name.strip(): text for name, _, text in settings}) if values else theory
