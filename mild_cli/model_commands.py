"""The commands that train, replay, evaluate and explain a model."""

from pathlib import Path
from typing import Annotated

import typer

from mild_cli import model_options as options
from mild_runtime.errors import InputError

commands = typer.Typer()


@commands.command()
def train(
    datasets: options.Datasets,
    out: Annotated[Path, typer.Option(help="The folder to write the bundle to.")],
    until: options.Until = None,
    horizon: options.Horizons = None,
    fp_budget: options.Budget = None,
    preset: options.Preset = "default",
    seed: options.Seed = 42,
    step: options.Step = None,
    kpi: options.Kpis = None,
) -> None:
    """Train a model on labelled recordings."""
    options.need_train_extra()
    from mild_cli.model_display import print_figures, progress_bar
    from mild_runtime.forecast.bundle import check_destination, save_bundle
    from mild_training.dataset import check_learnable, load_dataset
    from mild_training.settings import choose

    settings = choose(preset, options.parse_horizons(horizon), options.parse_budget(fp_budget), seed)
    check_destination(out)
    data = load_dataset(datasets, until, options.parse_step(step), kpi or ())
    options.tell(data.notes)
    check_learnable(data)

    from mild_training import train as training
    from mild_training.export import to_onnx

    with progress_bar("Training") as progress:
        model = training.train(data, settings, progress)
    manifest = training.describe(model, data)
    save_bundle(out, manifest, to_onnx(model, len(data.kpis)))
    print(f"Wrote {out}, from {data.usable.sum():,} rows and {len(data.failures)} failures.")
    print(f"Intents: {', '.join(data.intents)}\nKPIs: {', '.join(data.kpis)}")
    print(f"Horizons: {', '.join(map(str, manifest.horizons))} steps")
    print_figures("On rows held out of training (a day is 1,440 steps)", {preset: model.held_out})


@commands.command()
def predict(
    table: options.Table,
    out: Annotated[Path, typer.Option(help="The CSV file to write, with one row a step.")],
    model: options.ModelName = None,
    objective: options.Objectives = None,
    step: options.Step = None,
    details: Annotated[
        bool, typer.Option(help="Add the gate, the urgency and whether a step was blind.")
    ] = False,
) -> None:
    """Replay a table through a model, exactly as the controller would."""
    from mild_cli.model_replay import open_replay, predictions
    from mild_runtime.telemetry.tables_csv import write_csv
    from mild_runtime.telemetry.tables_objectives import parse_objectives

    objectives = parse_objectives(objective or ())
    forecaster, kpis = open_replay(table, model, options.parse_step(step))
    if out.is_file() and out.samefile(kpis.path):
        raise InputError(f"--out {out} is the table itself; choose another name")
    frame, replay = predictions(forecaster, kpis, objectives, details)
    write_csv(out, frame)
    options.tell(kpis.notes)
    options.tell(
        f"the model has no intent {name!r}, so it is measured but not forecast"
        for name in objectives
        if name not in forecaster.manifest.intents
    )
    blind = len(frame) - int((replay.warm & replay.fed).sum())
    options.tell(
        [f"Wrote {len(frame):,} steps to {out}; {blind:,} have no forecast (warm-up or missing data)."]
    )
