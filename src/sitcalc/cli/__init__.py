"""The `sitcalc` command. Each module here adds commands, and imports heavy code only to run one."""

import click

from sitcalc.cli import beliefs, policies, programs, systems


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sitcalc")
def main() -> None:
    """What to believe after acting and sensing under noise.

    A THEORY is a Prolog file. A SYSTEM is a .dot or .pomdp file, or a theory with finitely many
    states. `sitcalc COMMAND --help` lists the options of a command.

    Exit status: 0 done; 1 the answer is no; 2 bad input; 3 the belief is undefined;
    4 a limit or the timeout was reached.
    """


for module in (beliefs, policies, programs, systems):
    for command in module.COMMANDS:
        main.add_command(command)
