"""Commands that run Golog programs and compare theories."""

from __future__ import annotations

import sys
from itertools import islice
from typing import TYPE_CHECKING

import click

from sitcalc.cli.common import answer, command, remark
from sitcalc.cli.theories import (
    Texts,
    history_of,
    history_options,
    load_theory,
    seed_option,
    theory_argument,
    theory_options,
)
from sitcalc.errors import QueryError
from sitcalc.rounding import rounded_up

if TYPE_CHECKING:
    from sitcalc.golog import Online, Plans, Simulation


@command
@theory_argument
@click.argument("program")
@history_options
@click.option(
    "--plans", "most", type=click.IntRange(1), metavar="N", help="Give up to N executions, not one."
)
@click.option("--simulate", is_flag=True, help="Run it once, in a world drawn from the prior.")
@click.option("--horizon", type=int, metavar="N", help="End a simulation after N actions.")
@click.option("--online", is_flag=True, help="Print each action, and read its readings as a line.")
@click.option("--chance", metavar="FORMULA", help="Give the probability of FORMULA at its end.")
@seed_option
@theory_options
def run(
    theory: str,
    program: str,
    after: str | None,
    history_file: str | None,
    most: int | None,
    simulate: bool,
    horizon: int | None,
    online: bool,
    chance: str | None,
    seed: int,
    also: Texts,
    values: Texts,
) -> int:
    """Find an execution of the Golog PROGRAM.

    The exit status is 1 if there is none, or if a run does not finish.

    \b
    sitcalc run examples/golog/elevator_reiter.pl control
    """
    from sitcalc.golog import Online, chances, plans, simulation
    from sitcalc.queries.belief import settings_of

    history = history_of(after, history_file)
    if simulate + online + (chance is not None) + (most is not None) > 1:
        raise click.UsageError("--plans, --simulate, --online and --chance exclude each other")
    if horizon is not None and not simulate:
        raise click.UsageError("--horizon goes with --simulate")
    if simulate and history:
        raise click.UsageError("--simulate starts from the prior, so it takes no history")
    loaded = load_theory(theory, also, values)
    if simulate:
        return _simulation(
            simulation.simulate(loaded.regressor, program, settings_of(None, seed), horizon)
        )
    if online:
        return _online(Online(loaded.regressor, program, history, settings_of(None, seed)))
    if chance is None:
        return _plans(plans(loaded.regressor, program, history, None), most or 1)
    found = chances.chance(loaded.regressor, chance, program, history, seed)
    answer(float(found), {"chance": float(found), "error": found.error, "method": found.method})
    if found.error > 1e-8:
        remark(f"error at most {rounded_up(found.error, 2)}, by {found.method}")
    return 0


def _plans(plans: Plans, most: int) -> int:
    status = 1
    for plan in islice(plans, most):
        answer(f"[{', '.join(plan)}]", {"plan": plan})
        status = 0
    if status:
        answer(f"the program has no execution: {plans.why}", {"plan": None, "why": plans.why})
    return status


def _simulation(run: Simulation) -> int:
    from sitcalc.terms.values import spell_python

    values = [f"% {name} = {spell_python(value)}" for name, value in run.world.items()]
    answer("\n".join(run.history + values), vars(run))
    if not run.finished:
        remark(f"the program could not go on: {run.why}")
    return int(not run.finished)


def _online(run: Online) -> int:
    while action := run.action():
        answer(action, {"action": action, "readings": run.readings})
        if not run.readings:
            run.done()
        elif line := sys.stdin.readline().strip():
            run.done(*line.split(",", run.readings - 1))
        else:
            raise QueryError(f"the input has no reading for `{action}`")
    if run.why:
        remark(f"the program could not go on: {run.why}")
    return int(bool(run.why))


def compare_theories(first: str, second: str | None, seed: int, also: Texts, values: Texts) -> int:
    """Prints what was found and how much was tried, and gives the exit status."""
    from sitcalc.comparison.theories import search
    from sitcalc.queries.belief import settings_of

    a = load_theory(first, also, values).regressor
    b = None if second is None else load_theory(second, also, values).regressor
    report = search(a, b, settings_of(None, seed))
    tried = {"histories": report.histories, "beliefs": report.beliefs, "longest": report.longest}
    effort = (
        f"tried {report.histories:,} histories of up to {report.longest} actions,"
        f" and compared {report.beliefs:,} beliefs"
    )
    if report.difference is None:
        answer(f"no difference was found: {effort}", {"differ": False, **tried})
        return 0
    history, formula = report.difference
    lines = [f"they differ on `{formula}` after [{', '.join(history)}]"]
    for found, name in zip(report.answers, (first, second or "Prolog"), strict=True):
        lines.append(f"  {name}: {'the history is impossible' if found is None else found}")
    data = {"differ": True, "history": history, "formula": formula, "answers": report.answers}
    answer("\n".join([*lines, effort]), data | tried)
    return 1


COMMANDS = [run]
