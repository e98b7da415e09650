"""`mild bench api`: how fast the controller answers."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def api(
    intents: Annotated[int, typer.Option(min=10, max=10_000)] = 500,
    audit_rows: Annotated[int, typer.Option(min=1, max=2_000_000)] = 100_000,
    streams: Annotated[int, typer.Option(min=2, max=95, help="Open event streams.")] = 50,
    step: Annotated[float, typer.Option(min=0.1, max=30, help="In seconds.")] = 5,
    seconds: Annotated[int, typer.Option(min=1, max=600, help="For each of the three parts.")] = 60,
) -> None:
    """Time list and status calls, and steps under open event streams, on simulated switches."""
    from mild_lab.speed.api import time_api

    with TemporaryDirectory() as folder:
        print(json.dumps(time_api(Path(folder), intents, audit_rows, streams, step, seconds)))
