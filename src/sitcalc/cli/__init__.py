"""The `sitcalc` command. Each module here adds commands, and imports heavy code only to run one."""

import gc
from typing import Any

import click

from sitcalc.cli import beliefs, policies, programs, systems

# A tuning: the new objects between two searches for cycles. Imports make many and drop none.
_YOUNG_OBJECTS = 10_000


class _Program(click.Group):
    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """Run as the whole process. A program that runs a command inside itself calls `main`."""
        gc.set_threshold(_YOUNG_OBJECTS)
        try:
            return super().__call__(*arguments, **options)
        finally:
            # Python would search all objects for cycles several times on its way out.
            gc.freeze()


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"]})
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
