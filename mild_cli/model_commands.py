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
    objective: options.Objectives = None,
    breach_steps: options.BreachSteps = None,
    start: options.Start = None,
) -> None:
    """Train a model on recordings, labelled by their event files or by breaches of --objective."""
    options.need_train_extra()
    from mild_cli.model_display import print_figures, progress_bar
    from mild_cli.model_training import open_source, training_data
    from mild_runtime.forecast.bundle import check_destination, save_bundle
    from mild_training.settings import choose

    settings = choose(preset, options.parse_horizons(horizon), options.parse_budget(fp_budget), seed)
    check_destination(out)
    source = open_source(start, preset)
    data = training_data(
        datasets, until, options.parse_step(step), kpi or [], objective or [], breach_steps, source
    )

    from mild_training import train as training
    from mild_training.export import to_onnx

    with progress_bar("Training") as progress:
        model = training.train(data, settings, progress, source)
    manifest = training.describe(model, data)
    save_bundle(out, manifest, to_onnx(model, len(data.kpis)))
    print(f"Wrote {out}, from {data.usable.sum():,} rows and {len(data.failures)} failures.")
    if source and not model.fine_tuned_from:
        print(f"It was trained from nothing, which did better on this data than starting from {start}.")
    print(f"Intents: {', '.join(data.intents)}\nKPIs: {', '.join(data.kpis)}")
    print(f"Horizons: {', '.join(map(str, manifest.horizons))} steps")
    print_figures("On rows held out of training (a day is 1,440 steps)", {preset: model.held_out})
    options.tell(training.shortcomings(model, data))


@commands.command()
def evaluate(
    datasets: options.Datasets,
    compare: Annotated[
        list[str] | None,
        typer.Option(help="baselines, ablations, additions, sweeps, or a baseline; repeat it."),
    ] = None,
    folds: Annotated[int | None, typer.Option(min=1, help="Test blocks. Default: the preset's.")] = None,
    split: Annotated[
        int | None, typer.Option(help="Instead of folds: train before this t, test from it on.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Repeat with this many seeds.")] = 1,
    plots: Annotated[Path | None, typer.Option(help="A folder for lead.png and codrift.png.")] = None,
    as_json: options.AsJson = False,
    objective: options.Objectives = None,
    until: options.Until = None,
    horizon: options.Horizons = None,
    fp_budget: options.Budget = None,
    preset: options.Preset = "default",
    seed: options.Seed = 42,
    step: options.Step = None,
    kpi: options.Kpis = None,
    start: options.Start = None,
    failures: Annotated[
        list[int] | None,
        typer.Option(min=3, help="Also train on only the first so many failures; repeat it."),
    ] = None,
) -> None:
    """Measure a preset on rows later than those it trained on, beside baselines and ablations."""
    options.need_train_extra()
    from mild_cli import model_evaluation
    from mild_cli.model_display import progress_bar
    from mild_cli.model_training import open_source
    from mild_runtime.telemetry.tables_objectives import parse_objectives
    from mild_training import evaluation
    from mild_training.dataset import load_dataset
    from mild_training.settings import choose

    if split is not None and (folds or len(datasets) > 1):
        raise InputError("--split takes one data set, and no --folds")
    settings = choose(preset, options.parse_horizons(horizon), options.parse_budget(fp_budget), seed)
    objectives = parse_objectives(objective or ())
    methods = model_evaluation.choose_methods(settings, compare or (), bool(objectives))
    methods |= model_evaluation.transfers(settings, open_source(start, preset), failures or ())
    data = load_dataset(datasets, until, options.parse_step(step), kpi or ())
    options.tell(data.notes)
    tests = (
        evaluation.blocks(len(data), folds or settings.folds) if split is None else [data.rows_from(split)]
    )
    with progress_bar("Evaluating") as progress:
        results = evaluation.evaluate(data, methods, tests, seeds, objectives, progress, bool(plots))
    model_evaluation.report(results, preset, as_json)
    if plots:
        model_evaluation.draw(data, results, plots)


@commands.command()
def generate(
    out: Annotated[Path, typer.Option(help="A new folder for the data set.")],
    steps: Annotated[int, typer.Option(min=100, max=5_000_000)] = 200_000,
    intents: Annotated[int, typer.Option(min=1, max=50)] = 3,
    build_up: Annotated[
        int, typer.Option(min=10, max=10_000, help="Usual steps from onset to failure.")
    ] = 120,
    seed: options.Seed = 42,
) -> None:
    """Write a labelled synthetic data set: the paper's statistical benchmark."""
    from mild_training.generator import Benchmark

    benchmark = Benchmark(steps, intents, build_up, seed)
    benchmark.save(out)
    print(f"Wrote {out}: {steps:,} steps, {sum(map(len, benchmark.events.values()))} failures.")
