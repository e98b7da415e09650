"""`mild bench console`: how soon the console is ready."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from mild_cli.lab_commands import running_plainly

commands = typer.Typer()


@commands.command()
def console(
    intents: Annotated[int, typer.Option(min=1, max=10_000)] = 500,
    switches: Annotated[int, typer.Option(min=2, max=2000)] = 200,
    loads: Annotated[int, typer.Option(min=1, max=100, help="Of each page, each with an empty cache.")] = 10,
) -> None:
    """Time the console's pages in Chromium, against the real controller on simulated switches."""
    from mild_lab.speed.console import time_console

    with running_plainly(), TemporaryDirectory() as folder:
        print(json.dumps(time_console(Path(folder), intents, switches, loads)))
