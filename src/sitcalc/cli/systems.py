"""Commands on transition systems."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sitcalc.cli.common import answer, command, remark
from sitcalc.cli.theories import Texts, all_of, load_theory, seed_option, theory_options
from sitcalc.files import read_text, write_whole
from sitcalc.formats import read_system
from sitcalc.formats.kinds import (
    DECLARES_STATES,
    DOT_SUFFIXES,
    KINDS,
    OPENS_A_GRAPH,
    POMDP_SUFFIXES,
)

if TYPE_CHECKING:
    from sitcalc.systems import System
    from sitcalc.theory import Theory

MOST_LISTED = 50


def is_theory(path: str) -> bool:
    """Golog theories often have no suffix, and then it is a system only if it opens like one."""
    suffix = Path(path).suffix.lower()
    if suffix == ".pl" or suffix in (*POMDP_SUFFIXES, *DOT_SUFFIXES) or path == "-":
        return suffix == ".pl"
    source = read_text(path)
    return not (OPENS_A_GRAPH.search(source) or DECLARES_STATES.search(source))


def load_system(path: str, *, kind: str | None, **options: Any) -> System:
    """Every SYSTEM argument is read here, with the options that `system_options` adds."""
    if is_theory(path):
        theory, actions, observe = _with_alphabet(path, **options)
        return theory.as_system(actions, observe)
    return read_system(path, kind)


def _with_alphabet(
    path: str, actions: Texts, observe: Texts, also: Texts, values: Texts
) -> tuple[Theory, str | None, str]:
    return load_theory(path, also, values), "\n".join(actions) or None, "\n".join(observe)


system_options = all_of(
    click.option(
        "--kind",
        type=click.Choice(KINDS),
        metavar="KIND",
        help=f"What a DOT file holds, where its labels do not tell: {', '.join(KINDS)}.",
    ),
    click.option(
        "--actions",
        multiple=True,
        metavar="ACTIONS",
        help="For a theory: the actions to use; by default all.",
    ),
    click.option(
        "--observe", multiple=True, metavar="FORMULAS", help="For a theory: what can be seen."
    ),
    theory_options,
)


def output_option(forms: str = ".dot, .pomdp, .svg or .png", **more: Any) -> Callable[..., Any]:
    return click.option("-o", "--output", metavar="FILE", help=f"Write to a {forms} file.", **more)


def _listed(heading: str, lines: list[str]) -> str:
    rest = [f"and {len(lines) - MOST_LISTED:,} more; --json lists all"] * (len(lines) > MOST_LISTED)
    return "\n  ".join([heading, *lines[:MOST_LISTED], *rest])


@command
@click.argument("source", metavar="SYSTEM")
@click.option(
    "--no-rewards", is_flag=True, help="Merge by experiments alone, and drop the rewards."
)
@output_option()
@system_options
def minimize(source: str, no_rewards: bool, output: str | None, **options: Any) -> None:
    """Merge the states that no experiment tells apart, and that earn the same."""
    from sitcalc.systems.system import counted

    system = load_system(source, **options)
    partition = system.partition if no_rewards else system.partition_with_rewards
    classes: list[list[str]] = [[] for _ in range(len(partition))]
    for state, block in zip(system.state_names.texts, partition.block, strict=True):
        classes[block].append(state)
    data: dict[str, Any] = {"states": len(system.states), "classes": classes}
    if output is not None:
        system.minimize(rewards=not no_rewards).write(output)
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
    """Build the system whose states are the classes of tests.

    For a theory with exact actions this is done by regression, without listing its states.
    """
    from sitcalc.systems.system import counted

    if not double and depth is None and is_theory(source) and _regressed(source, output, **options):
        return
    system = load_system(source, **options)
    result = system.double_dual(depth) if double else system.dual(depth)
    states = list(result.state_names.texts)
    if output is not None:
        result.write(output)
    heading = f"the {'double ' * double}dual has {counted(len(states), 'state')}"
    heading += "" if result.complete else f" to depth {depth}, and more beyond"
    answer(_listed(heading, states), {"states": states, "complete": result.complete})


def _regressed(source: str, output: str | None, kind: str | None, **options: Any) -> bool:
    """Report the dual by regression, if the theory has one."""
    theory, actions, observe = _with_alphabet(source, **options)
    from sitcalc.convert.dual import NoDualByRegression
    from sitcalc.systems.system import counted

    try:
        found = theory.dual(actions, observe)
    except NoDualByRegression as reason:
        remark(f"{reason.cause}, so this is the dual of the worlds that can be reached")
        return False
    if output is not None:
        found.write(output)
    tests = {state: str(test) for state, test in found.tests.items()}
    text = _listed(
        f"the dual has {counted(len(tests), 'state')}", list(map("    ".join, tests.items()))
    )
    if found.unobservable:
        text += f"\nno test depends on {textwrap.shorten(', '.join(found.unobservable), 300)}"
    data = {"states": found.states, "tests": tests, "moves": found.moves, "complete": True}
    answer(text, data | {"unobservable": found.unobservable, "undetermined": found.undetermined})
    return True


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
@seed_option
def compare(first: str, second: str | None, seed: int, **options: Any) -> int:
    """Find where two systems or two theories differ.

    The exit status is 1 if they do. Theories are compared as systems if --actions or --observe is
    given. A Golog theory alone is compared with its own execution in Prolog.
    """
    is_as_systems = options["actions"] or options["observe"]
    if not is_as_systems and all(map(is_theory, filter(None, (first, second)))):
        from sitcalc.cli.programs import compare_theories

        return compare_theories(first, second, seed, options["also"], options["values"])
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
@output_option(".dot, .pomdp, .pl, .svg or .png", required=True)
@system_options
def convert(source: str, output: str, **options: Any) -> None:
    """Write a system or a theory in another format, or draw it."""
    system = load_system(source, **options)
    if Path(output).suffix.lower() == ".pl":
        from sitcalc.convert.theory_text import theory_text

        write_whole(output, theory_text(system))
    else:
        system.write(output)
    answer(f"wrote {output}", {"output": output, "states": len(system.states)})


COMMANDS: list[click.Command] = [minimize, dual, psr, compare, convert]
