"""`mild bench chaos` and `mild bench takeover`: the promises, under faults."""

import json
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def takeover(
    rate: Annotated[int, typer.Option(min=100, max=20_000, help="Packets a second.")] = 1000,
) -> None:
    """Kill or pause the active controller in the middle of plans, on Open vSwitch, and time its standby."""
    from mild_lab.chaos.takeover import Blow, take_over_repeatedly

    places = [("approve", 1), ("approve", 2), ("approve", 4), ("rollback", 2), ("rollback", 4)]
    blows = [Blow(how, *place) for how in ("kill", "pause") for place in places]
    with TemporaryDirectory() as folder:
        results = take_over_repeatedly(Path(folder), blows, rate)
    for each in results:
        print(json.dumps(asdict(each)))
    raise typer.Exit(0 if all(each.whole and not each.lost for each in results) else 1)
