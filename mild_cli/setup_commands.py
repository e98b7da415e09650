"""`mild init` and `mild cleanup`: the first command and the last."""

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from mild_cli.arguments import Yes, asks, write_new
from mild_cli.display import write

commands = typer.Typer()

_LAUNCH = "from ryu_apps.launcher import main; main()"
_WARNINGS_ONLY = "--default-log-level=30"


@commands.command()
def init(
    file: Annotated[Path, typer.Argument(help="A new file, or - for standard output.")] = Path("mild.yaml"),
) -> None:
    """Write a commented configuration to start from."""
    template = Path(__file__).with_name("mild.yaml").read_text()
    if str(file) == "-":
        print(template, end="")
        return
    write_new(file, template)
    quoted = shlex.quote(str(file))
    steps = (
        f"MILD_CONFIG={quoted} ryu-manager ryu_apps.mild_assurance",
        f"mild check {quoted}",
        "mild status",
    )
    write([[f"Wrote {file}. Put your own addresses in it, and then:"], *([f"    {each}"] for each in steps)])


@commands.command(context_settings={"ignore_unknown_options": True})
def cleanup(
    flags: Annotated[
        list[str] | None, typer.Argument(help="The controller's Ryu flags, such as --ofp-listen-host.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count them.")] = False,
    wait: Annotated[str, typer.Option(metavar="DURATION", help="For the switches to call.")] = "15s",
    yes: Yes = False,
) -> None:
    """Remove our flows, meters and groups from the switches, and nothing else. Stop the controller first."""
    from mild_runtime.units import parse_duration

    settings = {"MILD_CLEANUP_WAIT_S": str(parse_duration(wait)), "MILD_CLEANUP_DRY_RUN": "1" * dry_run}
    if asks(yes) and not dry_run:
        typer.confirm("Traffic that our rules forward will stop. Remove them?", abort=True)
    command = [sys.executable, "-P", "-c", _LAUNCH, _WARNINGS_ONLY, *(flags or ()), "ryu_apps.cleanup"]
    os.execve(sys.executable, command, os.environ | settings)
