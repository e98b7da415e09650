"""Assembles the `mild` command. Commands import what they need when they run, to start quickly."""

import sys

import typer

from mild_cli import (
    bench_commands,
    check_command,
    drift_commands,
    lab_commands,
    model_commands,
    speed_commands,
    topology_command,
)
from mild_runtime.errors import InputError

app = typer.Typer(
    help="Closed-loop intent assurance for OpenFlow networks.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.add_typer(check_command.commands)
app.add_typer(model_commands.commands)
app.add_typer(drift_commands.commands)
app.add_typer(topology_command.commands)
app.add_typer(lab_commands.commands, name="lab")
bench_commands.commands.add_typer(speed_commands.commands)
bench_commands.commands.add_typer(drift_commands.bench)
app.add_typer(bench_commands.commands, name="bench")


def main() -> None:
    try:
        app()
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
