"""`mild bench fleet` and `mild bench reroutes`: the controller's own speed."""

import json
from dataclasses import asdict
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

commands = typer.Typer()


@commands.command()
def fleet(
    switches: Annotated[
        list[int] | None, typer.Option(min=3, max=4000, help="A size of ring to poll; repeat for more.")
    ] = None,
    pods: Annotated[
        list[int] | None,
        typer.Option(min=4, max=24, help="A size of fat tree to manage: 20 has 500 switches."),
    ] = None,
    ports: Annotated[int, typer.Option(min=2, max=250, help="For each switch of a ring.")] = 48,
    seconds: Annotated[int, typer.Option(min=1, max=600, help="How long each is measured.")] = 15,
    failures: Annotated[int, typer.Option(min=1, max=50, help="Links to fail in a fat tree.")] = 5,
    gauge: Annotated[bool, typer.Option(help="Also run Faucet's Gauge.")] = True,
    gauge_env: Annotated[
        Path | None,
        typer.Option(help="Its virtual environment, made if missing; by default in ~/.cache/mild."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Measure the controller against simulated switches over TCP, beside Gauge and a bare monitor.

    With no size given: rings of 10, 100 and 1,000 switches, and fat trees of 20, 125 and 500.
    """
    from mild_lab.speed.contenders import FAUCET, install_gauge
    from mild_lab.speed.managing import manage
    from mild_lab.speed.watching import watch

    if not switches and not pods:
        switches, pods = [10, 100, 1000], [4, 10, 20]
    if any(each % 2 for each in pods or ()):
        raise typer.BadParameter("a fat tree has an even number of pods", param_hint="--pods")
    environment = (gauge_env or Path.home() / ".cache" / "mild" / "gauge").absolute()
    if gauge and switches and not (environment / "bin" / "gauge").exists():
        typer.echo(f"installing {FAUCET} in {environment}", err=True)
        install_gauge(environment)
    results: dict[str, list[dict[str, Any]]] = {"watching": [], "managing": []}

    def keep(part: str, figures: Any) -> None:
        results[part].append(_rounded(figures))
        typer.echo(json.dumps(results[part][-1]), err=True)  # At once, since a later run may fail.

    for size, program in product(switches or (), ["mild", "bare", "gauge"] if gauge else ["mild", "bare"]):
        typer.echo(f"{program} polls {size} switches", err=True)
        keep("watching", watch(program, size, ports, seconds, environment))
    for size in pods or ():
        typer.echo(f"mild manages a fat tree of {size} pods", err=True)
        keep("managing", manage(size, seconds, failures))
    if as_json:
        print(json.dumps(results))
        return
    for title, runs in results.items():
        # A column for each run, and a row for each figure.
        for name in runs[0] if runs else ():
            cells = "".join(f"{'-' if run[name] is None else run[name]:>9}" for run in runs)
            print(f"{title if name == next(iter(runs[0])) else '':9}{name:18}{cells}")


def _rounded(figures: Any) -> dict[str, Any]:
    return {
        name: round(each, 2) if isinstance(each, float) else each for name, each in asdict(figures).items()
    }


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
