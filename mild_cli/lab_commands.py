"""`mild lab`: real Open vSwitch, services and faults on one machine."""

import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from mild_lab.errors import LabError

commands = typer.Typer(help="Run the Open vSwitch lab.", no_args_is_help=True)


class Mode(StrEnum):
    observe = "observe"
    propose = "propose"
    auto = "auto"


Topology = Annotated[str, typer.Option(help="A topology file, or the name of a shipped one.")]
Folder = Annotated[Path, typer.Option(help="Holds the lab's logs and the controller's state.")]
Port = Annotated[
    int, typer.Option(min=0, max=65535, help="Of the REST API on 127.0.0.1; 0 takes a free one.")
]
DEFAULT_FOLDER = Path("mild-lab")


@contextmanager
def running_plainly() -> Iterator[None]:
    """SIGTERM tidies up as Ctrl-C does, and a failure of the lab is a message, not a traceback."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except LabError as error:
        print(error, file=sys.stderr)
        raise typer.Exit(1) from None


@commands.command()
def up(
    topology: Topology = "edge_cloud",
    folder: Folder = DEFAULT_FOLDER,
    port: Port = 0,
    mode: Annotated[Mode, typer.Option(help="The controller's mode.")] = Mode.propose,
) -> None:
    """Run the lab and the controller until Ctrl-C."""
    from mild_lab.lab import running_lab
    from mild_lab.remote import claimed, offer

    with (
        running_plainly(),
        suppress(KeyboardInterrupt),
        claimed(folder),
        running_lab(topology, folder, {"mode": mode.value}, port) as lab,
    ):
        offer(lab)
        print(lab.directions())
        print("The lab is up. Try `mild lab inject cross_traffic`; Ctrl-C ends it.", flush=True)
        while True:
            lab.check()
            time.sleep(1)


@commands.command()
def inject(
    kind: Annotated[
        str,
        typer.Argument(
            help="cross_traffic, link_loss, link_delay, cpu_starvation, slow_api, slow_ingest, "
            "load_surge or cache_growth."
        ),
    ],
    size: Annotated[float, typer.Option(help="Objectives break at about 1.")] = 1.3,
    ramp: Annotated[str, typer.Option(help="The time that it takes to grow to that size.")] = "45s",
    link: Annotated[str | None, typer.Option(help="One of the topology's fault links, such as s2:2.")] = None,
    folder: Folder = DEFAULT_FOLDER,
) -> None:
    """Start a fault in the running lab. It stays until `mild lab heal`."""
    from mild_lab.faults import Fault
    from mild_lab.remote import reach
    from mild_runtime.units import parse_duration

    fault = Fault(kind, size, parse_duration(ramp), link)
    with running_plainly():
        reach(folder).inject(fault)
    print(f"{kind} grows to size {size:g} over {fault.ramp:g} s")


@commands.command()
def heal(folder: Folder = DEFAULT_FOLDER) -> None:
    """End every fault in the running lab."""
    from mild_lab.remote import reach

    with running_plainly():
        reach(folder).heal()


@commands.command("exec", context_settings={"allow_interspersed_args": False})
def execute(
    command: Annotated[list[str], typer.Argument(help="The command and its arguments.")],
    host: Annotated[str | None, typer.Option(help="By default, beside the switches.")] = None,
    folder: Folder = DEFAULT_FOLDER,
) -> None:
    """Run a command in the running lab."""
    from mild_lab.remote import reach

    argv = reach(folder).command_line(command, host, Path.cwd())
    os.execvp(argv[0], argv)


@commands.command()
def record(
    out: Annotated[Path, typer.Argument(help="A new folder for the data set.")],
    topology: Topology = "edge_cloud",
    duration: Annotated[str, typer.Option(help="The fault under way at that time is finished.")] = "15min",
    seed: Annotated[int, typer.Option(help="Chooses the faults and the background load.")] = 0,
) -> None:
    """Record a labelled data set in a lab of its own."""
    from mild_lab.lab import running_lab
    from mild_lab.recorder import SETTINGS, Recorder, prepare_folder
    from mild_runtime.units import parse_duration

    seconds = parse_duration(duration)
    prepare_folder(out)
    with (
        running_plainly(),
        tempfile.TemporaryDirectory(prefix="mild-lab-") as folder,
        running_lab(topology, Path(folder), SETTINGS) as lab,
    ):
        Recorder(lab, out, typer.echo).record(seconds, seed)
