"""`mild bench polling` and `mild bench reroutes`: the controller's own speed."""

import json
from dataclasses import asdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def polling(
    switches: Annotated[int, typer.Option(min=3, max=2000)] = 200,
    ports: Annotated[int, typer.Option(min=2, max=250, help="For each switch.")] = 48,
    seconds: Annotated[int, typer.Option(min=1, max=600)] = 30,
) -> None:
    """Measure the controller's CPU while it polls simulated switches once a second."""
    from mild_lab.speed.polling import poll_fleet

    with TemporaryDirectory() as folder:
        figures = asdict(poll_fleet(Path(folder), switches, ports, seconds))
    print(json.dumps({name: round(value, 3) for name, value in figures.items()}))


@commands.command()
def reroutes(
    times: Annotated[int, typer.Option(min=1, max=200)] = 20,
    rate: Annotated[int, typer.Option(min=100, max=20_000, help="Packets a second.")] = 2000,
) -> None:
    """Count the packets lost to approving and rolling back reroutes on Open vSwitch."""
    from mild_lab.speed.reroutes import reroute_repeatedly

    with TemporaryDirectory() as folder:
        result = reroute_repeatedly(Path(folder), times, rate)
    timing = {"median": round(median(result.approval_ms), 1), "max": round(max(result.approval_ms), 1)}
    print(json.dumps(asdict(result) | {"approval_ms": timing}))
    raise typer.Exit(1 if result.lost else 0)
