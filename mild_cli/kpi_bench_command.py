"""`mild bench kpis`: what service KPIs cost."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from mild_cli.lab_commands import running_plainly

commands = typer.Typer()


@commands.command()
def kpis(count: Annotated[int, typer.Option(min=1, max=4000, help="Of each kind.")] = 1000) -> None:
    """Time one step's reading of many KPIs, from a real Prometheus and from exporters."""
    from mild_lab.speed.kpis import time_kpis

    with running_plainly(), TemporaryDirectory() as folder:
        print(json.dumps(time_kpis(Path(folder), count)))
