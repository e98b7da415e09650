"""`mild drift` and `mild bench drift`."""

import json
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from mild_cli import model_options as options
from mild_runtime.drift.choice import DEFAULT_DETECTOR, DetectorName
from mild_runtime.errors import InputError

commands = typer.Typer()
bench = typer.Typer()

_NAMES = ", ".join(DetectorName)


class Merit(StrEnum):
    ACCURACY = "accuracy"
    F1 = "f1"


def _detector(name: str) -> DetectorName:
    try:
        return DetectorName(name)
    except ValueError:
        raise InputError(f"--detector {name!r}: choose from {_NAMES}") from None


@commands.command()
def drift(
    table: options.Table,
    out: Annotated[Path, typer.Option(help="The CSV file to write, with one row a step.")],
    detector: Annotated[str, typer.Option(help=f"One of {_NAMES}.")] = DEFAULT_DETECTOR,
    kpi: options.Kpis = None,
    objective: options.Objectives = None,
    step: options.Step = None,
) -> None:
    """Mark where each KPI of a table drifts. Needs no model and no labels."""
    from mild_cli.drift_table import mark_drift, summary, with_times
    from mild_cli.table_output import refuse_overwriting
    from mild_runtime.telemetry.tables import read_table
    from mild_runtime.telemetry.tables_csv import write_csv
    from mild_runtime.telemetry.tables_objectives import parse_objectives

    name, objectives = _detector(detector), parse_objectives(objective or ())
    kpis = read_table(table, options.parse_step(step))
    refuse_overwriting(kpis, out)
    marks = mark_drift(kpis, name, kpi or (), objectives.values())
    write_csv(out, with_times(kpis, marks))
    options.tell([*kpis.notes, *summary(kpis, marks)])


@bench.command("drift")
def compare(
    sets: Annotated[list[Path], typer.Argument(help="Folders from record-drift, or with nab_windows.json.")],
    detector: Annotated[list[str] | None, typer.Option(help="Only this one; repeat it.")] = None,
    tune: Annotated[
        Merit | None, typer.Option(help="Score each set with the settings that are best on the others.")
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Compare the drift detectors' accuracy, latency, CPU and memory."""
    from mild_cli.drift_table import print_comparison
    from mild_lab.drift import comparison, scoring

    names = [_detector(name) for name in detector or DetectorName]
    if tune and len({folder.resolve() for folder in sets}) < 2:
        raise InputError("--tune needs at least two different sets, since none is tuned on itself")
    labelled = [scoring.load_labelled(folder) for folder in dict.fromkeys(sets)]
    merit = scoring.event_f1 if tune is Merit.F1 else scoring.accuracy
    figures = {
        name: comparison.tune(name, labelled, merit) if tune else comparison.measure(name, labelled)
        for name in names
    }
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        print_comparison(figures)


@bench.command("record-drift")
def record_drift(
    out: Annotated[Path, typer.Option(help="The data set's folder.")],
    seed: options.Seed = 0,
    hosts: Annotated[int, typer.Option(min=2, max=64)] = 8,
    seconds: Annotated[int, typer.Option(min=10, max=3600)] = 250,
) -> None:
    """Run the drift paper's experiment on Open vSwitch, and keep it for `mild bench drift`."""
    from mild_lab.drift.experiment import plan_hosts, record

    with TemporaryDirectory() as scratch:
        record(plan_hosts(seed, hosts, seconds), seconds, seed, Path(scratch), out)
