"""`mild bench api`: how fast the controller answers."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def api(
    intents: Annotated[int, typer.Option(min=10, max=9_999)] = 500,
    audit_rows: Annotated[int, typer.Option(min=1, max=2_000_000)] = 100_000,
    consoles: Annotated[int, typer.Option(min=2, max=95, help="Open at once, in the second part.")] = 50,
    step: Annotated[float, typer.Option(min=0.1, max=30, help="In seconds.")] = 5,
    seconds: Annotated[int, typer.Option(min=1, max=600, help="For timing lists and status.")] = 45,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Time the REST API beside Alertmanager's, and steps under open consoles, on simulated switches."""
    from rich import print as show
    from rich.table import Table

    from mild_cli.lab_commands import running_plainly
    from mild_lab.speed.api import time_api

    with running_plainly(), TemporaryDirectory() as folder:
        timed = time_api(Path(folder), intents, audit_rows, consoles, step, seconds)
    if as_json:
        print(json.dumps(timed))
        return
    steps = {}
    for count, each in timed["steps"].items():
        steps[f"{count} open: a step is off its beat ({each['late_steps']} late)"] = each["off_the_beat"]
        steps[f"{count} open: a console hears of it"] = each["heard_after"]
    table = Table("", "median, ms", "99th percentile, ms", "times")
    for part in (timed["reads"], steps, timed["others"]):
        for name, spread in part.items():
            table.add_row(name, *map(str, spread.values()))
        table.add_section()
    show(table)
