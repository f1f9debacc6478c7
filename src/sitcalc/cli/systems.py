"""Commands on transition systems."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from sitcalc.cli.common import answer, command

if TYPE_CHECKING:
    from sitcalc.systems import System

MOST_LISTED = 50
Command = Callable[..., int | None]


def load_system(path: str, *, kind: str | None) -> System:
    """Every SYSTEM argument is read here, with the options that `system_options` adds."""
    from sitcalc.systems import read_system

    return read_system(path, kind)


def system_options(function: Command) -> Command:
    return click.option(
        "--kind",
        type=click.Choice(["dfa", "nfa", "moore", "mealy", "popa", "pomdp"]),
        help="What a DOT file holds, where its labels do not tell.",
    )(function)


def output_option(forms: str = ".dot, .pomdp, .svg or .png", **more: Any) -> Callable[..., Any]:
    return click.option("-o", "--output", metavar="FILE", help=f"Write to a {forms} file.", **more)


def _listed(heading: str, lines: list[str]) -> str:
    rest = [f"and {len(lines) - MOST_LISTED:,} more; --json lists all"] * (len(lines) > MOST_LISTED)
    return "\n  ".join([heading, *lines[:MOST_LISTED], *rest])


def _write_merged(system: System, output: str) -> dict[str, bool]:
    """Write a system in which states may have merged, and say if that changed rewards."""
    from sitcalc.systems import POMDP

    system.write(output)
    differed = isinstance(system, POMDP) and system.payoff.merged_unequal
    if differed:
        click.echo(
            f"warning: merged states differed in reward. {output} gives each class the rewards "
            "of its first state, so it predicts the same but may call for another policy.",
            err=True,
        )
    return {"rewards_differed": differed}


@command
@click.argument("source", metavar="SYSTEM")
@output_option()
@system_options
def minimize(source: str, output: str | None, **options: Any) -> None:
    """Merge the states that no experiment tells apart."""
    from sitcalc.systems.system import counted

    system = load_system(source, **options)
    classes: list[list[str]] = [[] for _ in range(len(system.partition))]
    for state, block in zip(system.state_names.texts, system.partition.block, strict=True):
        classes[block].append(state)
    data: dict[str, Any] = {"states": len(system.states), "classes": classes}
    if output is not None:
        data |= _write_merged(system.minimize(), output)
    count = f"{len(classes):,} class{'es' * (len(classes) != 1)}"
    merged = ["{" + ", ".join(members) + "}" for members in classes if len(members) > 1]
    answer(_listed(f"{counted(len(system.states), 'state')} in {count}", merged), data)


@command
@click.argument("source", metavar="SYSTEM")
@click.option("--double", is_flag=True, help="Build the dual of the dual.")
@click.option("--depth", type=int, metavar="N", help="Stop at tests of N actions.")
@output_option()
@system_options
def dual(source: str, double: bool, depth: int | None, output: str | None, **options: Any) -> None:
    """Build the system whose states are the classes of tests."""
    from sitcalc.systems.system import counted

    system = load_system(source, **options)
    result = system.double_dual(depth) if double else system.dual(depth)
    states = list(result.state_names.texts)
    notes = {} if output is None else _write_merged(result, output)
    heading = f"the {'double ' * double}dual has {counted(len(states), 'state')}"
    heading += "" if result.complete else f" to depth {depth}, and more beyond"
    answer(_listed(heading, states), {"states": states, "complete": result.complete, **notes})


@command
@click.argument("source", metavar="SYSTEM")
@output_option(".json or .npz")
@system_options
def psr(source: str, output: str | None, **options: Any) -> None:
    """Find core tests, whose probabilities fix all others."""
    from sitcalc.systems.experiments import as_text, spell

    result = load_system(source, **options).psr()
    if output is not None:
        result.write(output)
    answer(
        _listed(f"rank {result.rank}, with core tests", list(map(spell, result.core_tests))),
        {"rank": result.rank, "core_tests": list(map(as_text, result.core_tests))},
    )


@command
@click.argument("first", metavar="A")
@click.argument("second", metavar="[B]", required=False)
@system_options
def compare(first: str, second: str | None, **options: Any) -> int:
    """Find a shortest experiment on which two systems differ; exit with 1 if there is one."""
    from sitcalc import systems
    from sitcalc.systems.experiments import as_text, spell

    a = load_system(first, **options)
    if second is None:
        raise click.UsageError("a system needs a second one, B, to be compared with")
    b = load_system(second, **options)
    experiment = systems.compare(a, b)
    if experiment is None:
        answer("they behave alike", {"equivalent": True, "experiment": None})
        return 0
    chances = [a.probability(experiment), b.probability(experiment)]
    lines = [
        f"probability {p!r} in {path}" for p, path in zip(chances, (first, second), strict=True)
    ]
    answer(
        _listed(f"they differ on {spell(experiment)}", lines),
        {"equivalent": False, "experiment": as_text(experiment), "probabilities": chances},
    )
    return 1


@command
@click.argument("source")
@output_option(required=True)
@system_options
def convert(source: str, output: str, **options: Any) -> None:
    """Write a system in another format, or draw it."""
    system = load_system(source, **options)
    system.write(output)
    answer(f"wrote {output}", {"output": output, "states": len(system.states)})


COMMANDS: list[click.Command] = [minimize, dual, psr, compare, convert]
