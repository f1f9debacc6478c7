"""Commands on transition systems."""

import click

COMMANDS: list[click.Command] = []
