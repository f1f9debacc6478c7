"""The command that decides what to do."""

from __future__ import annotations

from typing import Any

import click

from sitcalc.cli.common import answer, command, remark
from sitcalc.cli.systems import is_theory, output_option
from sitcalc.cli.theories import Texts, history_of, history_options, load_theory, theory_options
from sitcalc.formats import read_system


@command
@click.argument("model")
@click.argument("program", required=False)
@click.option("--horizon", type=int, metavar="N", help="Do N actions; for a goal, at most N.")
@click.option("--discount", type=float, help="What a reward is worth one action later.")
@click.option("--goal", metavar="FORMULA", help="For a theory: make this as likely as can be.")
@click.option(
    "--actions", multiple=True, metavar="ACTIONS", help="For a theory: the actions to choose from."
)
@click.option("--gap", default=1e-3, show_default=True, help="Stop when the bounds are this close.")
@click.option("--seconds", default=10.0, show_default=True, help="Stop after this long.")
@output_option(".dot, .svg, .png, .alpha or .policy")
@history_options
@theory_options
def solve(
    model: str,
    program: str | None,
    goal: str | None,
    actions: Texts,
    output: str | None,
    after: str | None,
    history_file: str | None,
    also: Texts,
    values: Texts,
    **settings: Any,
) -> None:
    """Find the best policy of a theory or a system, with bounds on its value."""
    from sitcalc.policies.policy import MustLook

    history = history_of(after, history_file)
    if is_theory(model):
        theory, choices = load_theory(model, also, values), "\n".join(actions) or None
        policy = theory.policy(program, history, actions=choices, goal=goal, **settings)
    elif any([program, goal, actions, history, also, values]):
        raise click.UsageError(
            "a program, a history, --goal, --actions, --also and --set are only for a theory"
        )
    else:
        policy = read_system(model).policy(**settings)
    try:
        first = said = policy.action()
    except MustLook:
        first, said = None, "depends on the state"
    data = {"low": policy.low, "high": policy.high, "action": first}
    answer(f"{policy.value_text()}\nfirst action: {said or 'none'}", data)
    if policy.high - policy.low > max(settings["gap"], 1e-6 * abs(policy.high)):
        remark("the bounds are wider than --gap; more --seconds may narrow them")
    if output is not None:
        policy.write(output)


COMMANDS: list[click.Command] = [solve]
