"""`mild general`: rebuilds and measures the general model."""

from pathlib import Path
from typing import Annotated

import typer

from mild_cli import model_options as options

general = typer.Typer(help="Rebuild and measure the general model.", no_args_is_help=True)
commands = typer.Typer()
commands.add_typer(general, name="general")

Recordings = Annotated[list[Path] | None, typer.Argument(help="Folders from `mild lab record`.")]
Built = Annotated[
    Path | None, typer.Option(help="A folder from `mild general build`. Default: the shipped one.")
]
From = Annotated[int, typer.Option("--from", help="Score from this t on. Earlier rows are its history.")]


@general.command()
def build(
    out: Annotated[Path, typer.Option(help="The folder to write the bundle to.")],
    recordings: Recordings = None,
    scale: Annotated[float, typer.Option(min=0.001, max=3, help="Of the corpus and of the training.")] = 1,
) -> None:
    """Generate and simulate a corpus, and train on it and on the recordings."""
    options.need_train_extra()
    from mild_cli.model_display import progress_bar
    from mild_runtime.forecast.bundle import check_destination
    from mild_training.general import build as building

    check_destination(out)
    recipe = building.Recipe(*(round(scale * size) for size in building.Recipe()))
    manifest = building.build(out, recordings or [], recipe, progress_bar)
    print(f"Wrote {out}, from {manifest.provenance['examples']:,} examples.")


@general.command()
def score(
    recordings: Recordings = None,
    worlds: Annotated[int, typer.Option(min=1, max=1000, help="And a tenth as many simulations.")] = 200,
    model: Built = None,
) -> None:
    """Score it on new worlds and simulations, and on the recordings, beside predict_linear."""
    options.need_train_extra()
    from mild_cli.model_display import print_figures
    from mild_runtime.forecast.bundle import load_general
    from mild_training.general.held_out import compare, held_out_runs

    bundle = load_general(model)
    for kind, runs in held_out_runs(worlds, recordings or []).items():
        if runs:
            print_figures(f"{len(runs)} {kind} runs", compare(bundle, runs))


@general.command()
def events(dataset: Path, objective: options.Objectives, start: From, model: Built = None) -> None:
    """Score it against a labelled data set's events."""
    options.need_train_extra()
    from mild_cli.model_display import print_figures
    from mild_runtime.forecast.bundle import load_general
    from mild_runtime.telemetry.tables_objectives import parse_objectives
    from mild_training.dataset import load_dataset
    from mild_training.general.outside import score_events

    data = load_dataset([dataset])
    figures = score_events(
        load_general(model), data, parse_objectives(objective or ()), data.rows_from(start)
    )
    print_figures("A day is 1,440 steps", {"general": figures})


@general.command()
def quiet(datasets: list[Path], start: From, model: Built = None) -> None:
    """Count its false incidents on real noise, with a limit for every KPI from the rows before --from."""
    options.need_train_extra()
    from mild_runtime.forecast.bundle import load_general
    from mild_training.dataset import load_dataset
    from mild_training.general.outside import count_incidents

    for folder in datasets:
        data = load_dataset([folder])
        false, others, steps = count_incidents(load_general(model), data, data.rows_from(start))
        rate = f"{false / steps * start:.2f} an intent in {start:,} steps"
        print(f"{folder.name}: {false} false incidents, {rate}; {others} labelled or breached")
