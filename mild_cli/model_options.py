"""Options that the model's commands share."""

import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from mild_runtime.errors import InputError

MAX_HORIZONS = 8
MAX_HORIZON = 100_000

Datasets = Annotated[
    list[Path],
    typer.Argument(
        help="Folders with dataset.csv(.gz) and events_by_intent.json, one for each run; "
        "to train with --objective, any tables."
    ),
]
Table = Annotated[Path, typer.Argument(help="A CSV table of KPIs, wide or long; or a data set's folder.")]
ModelName = Annotated[
    str | None, typer.Option("--model", help="A bundle's folder, or a shipped bundle's name.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Until = Annotated[int | None, typer.Option(help="Read only rows with t below this.")]
Horizons = Annotated[
    str | None,
    typer.Option(
        "--horizon", help="Steps ahead, such as 120 or 120,60,30. The first alerts. Default: from the events."
    ),
]
Budget = Annotated[
    float | None, typer.Option(help="False alerting steps per 1,440 steps. Default: the preset's.")
]
Preset = Annotated[str, typer.Option(help="default, paper, paper-microservices or paper-sdn.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="The same seed and data give the same result.")]
Step = Annotated[
    str | None, typer.Option(help="The length of a step, such as 5s. Timestamps are put on this grid.")
]
Kpis = Annotated[
    list[str] | None,
    typer.Option("--kpi", help="Use only this column; repeat it. Default: every column of numbers."),
]
BreachSteps = Annotated[
    int | None,
    typer.Option(
        "--for", min=1, max=100_000, help="Steps in a row in breach that make a failure. Default: 3."
    ),
]
Start = Annotated[
    str | None, typer.Option("--from", help="Fine-tune this site model: a folder, or a shipped name.")
]
Objectives = Annotated[
    list[str] | None,
    typer.Option("--objective", help="An intent's limit, such as 'api=api_latency<45'; repeat it."),
]


def need_train_extra() -> None:
    from mild_runtime.learning.job import missing_train_extra

    if missing := missing_train_extra():
        raise InputError(missing)


def parse_horizons(text: str | None) -> tuple[int, ...]:
    if text is None:
        return ()
    parts = [part.strip() for part in text.split(",")]
    horizons = tuple(int(part) for part in parts if part.isdecimal() and len(part) < 10)
    if (
        len(set(horizons)) != len(parts)
        or len(parts) > MAX_HORIZONS
        or not all(0 < h <= MAX_HORIZON for h in horizons)
    ):
        raise InputError(
            f"--horizon {text!r}: give up to {MAX_HORIZONS} different numbers of steps "
            f"from 1 to {MAX_HORIZON:,}, such as 120,60,30"
        )
    return horizons


def parse_budget(budget: float | None) -> float | None:
    if budget is not None and not (math.isfinite(budget) and budget >= 0):
        raise InputError(
            f"--fp-budget {budget}: give a number of false alerting steps per 1,440, zero or more"
        )
    return budget


def parse_step(text: str | None) -> float | None:
    from mild_runtime.units import parse_duration

    seconds = None if text is None else parse_duration(text)
    if seconds == 0:
        raise InputError("--step must be longer than zero")
    return seconds


def tell(notes: Iterable[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)
