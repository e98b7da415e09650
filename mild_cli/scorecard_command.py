"""`mild scorecard`: of the running controller, of a table, or of a range in Prometheus."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from mild_cli import display
from mild_cli import model_options as options
from mild_cli.arguments import time_of
from mild_cli.client import Controller
from mild_cli.forecast_commands import Context
from mild_runtime.errors import InputError

commands = typer.Typer()

_COUNTS = "warned", "missed", "false", "prevented"


@commands.command()
def scorecard(
    table: Annotated[Path | None, typer.Argument(help="Score this table instead of the controller.")] = None,
    config: Annotated[
        Path | None, typer.Option(help="Take the intents from this file; with no table, ask its Prometheus.")
    ] = None,
    objective: options.Objectives = None,
    context: Context = None,
    breach_steps: options.BreachSteps = None,
    model: options.ModelName = None,
    step: options.Step = None,
    since: Annotated[
        str | None, typer.Option(help="A time, or how long ago. Default: 30d; for Prometheus, 7d.")
    ] = None,
    until: Annotated[str | None, typer.Option(help="A time, or how long ago. Default: now.")] = None,
    intent: Annotated[str | None, typer.Option(help="Only this one.")] = None,
    save: Annotated[Path | None, typer.Option(help="Write what Prometheus gave to this CSV file.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Count the failures that were warned of, missed and prevented, and the false alarms."""

    def refuse(why: str, **given: object) -> None:
        for name, value in given.items():
            if value:
                raise InputError(f"--{name} {why}")

    if config:
        refuse("cannot be given with --config", objective=objective, context=context, **{"for": breach_steps})
    if table:
        refuse("does not apply to a table", since=since, until=until, save=save)
    if table or config:
        from mild_cli import scorecard_sources as sources

        step_s = options.parse_step(step)
        if table:
            card = sources.of_table(
                table, config, objective or [], context or [], breach_steps, model, step_s, intent
            )
        else:
            assert config
            card = sources.of_prometheus(config, model, step_s, since or "7d", until, save, intent)
    else:
        refuse("needs a table or --config", model=model, step=step, save=save)
        refuse("needs a table", objective=objective, context=context, **{"for": breach_steps})
        controller = Controller()
        span = {
            name: time_of(text, controller.now, f"--{name}", -1).isoformat()
            for name, text in {"since": since, "until": until}.items()
            if text
        }
        card = controller.get("scorecard", intent=intent, **span)
    display.show(card, as_json, _describe)


def _describe(card: dict[str, Any]) -> Iterator[display.Line]:
    def lead(score: dict[str, Any]) -> str | None:
        if (steps := score.get("lead_steps")) is not None:
            return f"{steps:.0f} steps"
        seconds = score.get("lead_s")
        return None if seconds is None else f"{seconds:g}s" if seconds < 10 else display.span(seconds)

    if card.get("since"):
        yield [f"From {display.local(card['since'])} to {display.local(card['until'])}"]
    if not card["intents"]:
        yield ["No objective was broken, and nothing alerted."]
        return
    parts = [*card["intents"].items(), *([("(all)", card)] if len(card["intents"]) > 1 else [])]
    yield from display.table(
        ("intent", "by", *_COUNTS, "mean lead"),
        (
            (name if by == "model" else "", by, *(part[by][count] for count in _COUNTS), lead(part[by]))
            for name, part in parts
            for by in ("model", "limit")
        ),
    )
    yield ["The limit alerts on every value past it. A warning counts if it came before the breach began."]
    if card["routine"]:
        yield [f"Held back as a daily routine: {card['routine']}"]
    if during := card["model"]["maintenance"]:
        yield [f"Left out, during maintenance: {during}"]
