"""Assembles the `mild` command. Commands import what they need when they run, to start quickly."""

import sys

import typer

from mild_runtime.errors import InputError

app = typer.Typer(
    help="Closed-loop intent assurance for OpenFlow networks.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def main() -> None:
    try:
        app()
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
