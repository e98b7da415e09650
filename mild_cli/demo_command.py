"""`mild lab demo`: the whole loop, told in the terminal and shown in the console."""

import tempfile
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from mild_cli.lab_commands import Port, running_plainly
from mild_lab.errors import LabError, UnfitMachine

commands = typer.Typer()


@commands.command()
def demo(
    port: Port = 0,
    simulated: Annotated[
        bool, typer.Option(help="Use simulated switches, as happens anyway where Open vSwitch cannot run.")
    ] = False,
    stay: Annotated[
        str | None,
        typer.Option(help="Keep the lab this long afterwards, as 10min. By default, while you are there."),
    ] = None,
) -> None:
    """Show the whole loop: congestion, a warning, a reroute, recovery."""
    from mild_lab.audience import Audience, own_terminal
    from mild_lab.demo import Demo, Stage, console_link, has_used_console
    from mild_lab.lab import running_lab
    from mild_runtime.units import parse_duration

    seconds = None if stay is None else parse_duration(stay)
    with running_plainly(), ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mild-lab-")))
        arguments = ("edge_cloud", folder, {"mode": "propose"}, port)
        lab: Stage | None = None
        if not simulated:
            typer.echo("Starting Open vSwitch, Prometheus, three services and the controller.")
            try:
                lab = stack.enter_context(running_lab(*arguments))
            except UnfitMachine as reason:
                typer.echo(f"Open vSwitch cannot run here: {reason}")
        if lab is None:
            from mild_lab.sim.live import simulated_lab

            typer.echo("Starting the real controller against SIMULATED switches and services.")
            lab = stack.enter_context(simulated_lab(*arguments))
        typer.echo(f"\nConsole   {console_link(lab.rest)}\n{lab.directions()}\n")
        audience = Audience(own_terminal(), lambda text: typer.secho(text, bold=True), lab.check)
        audience.welcome()
        try:
            Demo(lab, typer.echo, audience.consent).run()
        except LabError as error:
            if not has_used_console(lab.rest):
                raise
            typer.echo(f"After your changes in the console, the story has gone another way: {error}")
        with suppress(KeyboardInterrupt):
            audience.stay(seconds, partial(has_used_console, lab.rest))
    typer.echo("\nThe lab is gone. `mild lab up` starts one to explore.")
