"""The commands that replay a table through the models."""

from pathlib import Path
from typing import Annotated

import typer

from mild_cli import model_options as options
from mild_runtime.intents.objective import DEFAULT_BREACH_STEPS

commands = typer.Typer()

BreachSteps = Annotated[
    int, typer.Option("--for", min=1, max=100_000, help="Steps in a row in breach that make a failure.")
]
Context = Annotated[
    list[str] | None, typer.Option(help="A further column that may explain the objectives; repeat it.")
]


@commands.command()
def predict(
    table: options.Table,
    out: Annotated[Path, typer.Option(help="The CSV file to write, with one row a step.")],
    objective: options.Objectives = None,
    model: options.ModelName = None,
    context: Context = None,
    breach_steps: BreachSteps = DEFAULT_BREACH_STEPS,
    step: options.Step = None,
    details: Annotated[
        bool, typer.Option(help="Add the gate, the urgency and whether a step was blind.")
    ] = False,
) -> None:
    """Forecast a table as the controller would. Without --model, the general model needs only --objective."""
    from mild_cli.model_replay import TableReplay
    from mild_cli.table_output import refuse_overwriting
    from mild_runtime.telemetry.tables_csv import write_csv

    replay = TableReplay(table, model, objective or [], context or [], breach_steps, options.parse_step(step))
    refuse_overwriting(replay.table, out)
    write_csv(out, frame := replay.predictions(details))
    blind = int(replay.verdicts.blind.any(axis=1).sum())
    summary = f"Wrote {len(frame):,} steps to {out}; {blind:,} lack a forecast (warm-up or missing data)."
    options.tell([*replay.table.notes, summary])


@commands.command()
def explain(
    table: options.Table,
    objective: options.Objectives = None,
    model: options.ModelName = None,
    context: Context = None,
    breach_steps: BreachSteps = DEFAULT_BREACH_STEPS,
    at: Annotated[
        int | None, typer.Option(help="The step's t. Default: where the latest alert began.")
    ] = None,
    intent: Annotated[
        str | None, typer.Option(help="Default: the likeliest cause among those alerting.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Draw it to this .png, .svg or .pdf file.")] = None,
    step: options.Step = None,
    as_json: options.AsJson = False,
) -> None:
    """Show which KPIs drive an intent's risk, as Shapley values."""
    if out:
        options.need_train_extra()
    from mild_cli.model_display import print_explanation
    from mild_cli.model_replay import TableReplay

    replay = TableReplay(table, model, objective or [], context or [], breach_steps, options.parse_step(step))
    at, intent, explanation = replay.explain(at, intent)
    if out:
        from mild_training.plots import draw_explanation

        draw_explanation(explanation, f"{intent} at t = {at}", out)
    print_explanation(at, intent, explanation, as_json)
