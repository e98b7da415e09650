"""`mild bench chaos`, `takeover` and `month`: the promises, under faults."""

import logging
import os
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from mild_cli import display
from mild_cli.bench_commands import Jobs, Json, OnLab, processes
from mild_cli.lab_commands import running_plainly

if TYPE_CHECKING:
    from mild_lab.chaos.events import Outcome

commands = typer.Typer()

Seed = Annotated[int, typer.Option(help="The same seed gives the same events.")]
_EVENTS_A_ROUND = {False: 100, True: 50}


@commands.command()
def chaos(
    seed: Seed = 0,
    events: Annotated[
        int | None, typer.Option(min=1, max=10**6, help="How many. Default: 2,000, or 20 with --lab.")
    ] = None,
    only_round: Annotated[
        int | None, typer.Option("--round", min=1, help="Replay this round alone, with its log.")
    ] = None,
    lab: OnLab = False,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Draw crashes and faults from a seed, and check the promises after each. Exits with 1 if one breaks."""
    from mild_lab.chaos.events import Outcome

    size = _EVENTS_A_ROUND[lab]
    total = events or (size if only_round else 20 if lab else 2000)
    rounds = [(1 + start // size, min(size, total - start)) for start in range(0, total, size)]
    outcome = Outcome()
    # The order of a set of names decides the order of some messages, and a replay needs the same.
    os.environ["PYTHONHASHSEED"] = str(seed % 2**32)
    with running_plainly(), processes(jobs or (1 if lab else None)) as pool:
        plays = [
            pool.submit(_play, lab, seed, *each, bool(only_round))
            for each in ([(only_round, total)] if only_round else rounds)
        ]
        try:
            for play in plays:
                outcome += (played := play.result())
                for breach in played.breaches:
                    print(f"round {breach.round}: {breach.what}", file=sys.stderr)
                print(f"{outcome.events.total()} events, {len(outcome.breaches)} broken", file=sys.stderr)
        finally:
            pool.shutdown(cancel_futures=True)
    figures = {
        "seed": seed,
        "events": outcome.events.total(),
        "kinds": dict(sorted(outcome.events.items())),
        "reached": dict(sorted(outcome.seen.items())),
        "broken": [each._asdict() for each in outcome.breaches],
    }
    display.show(
        figures, as_json, lambda _: ([line] for line in _describe(outcome, f"--seed {seed}{' --lab' * lab}"))
    )
    raise typer.Exit(1 if outcome.breaches else 0)


@commands.command()
def takeover(
    rate: Annotated[int, typer.Option(min=100, max=20_000, help="Packets a second.")] = 1000,
    as_json: Json = False,
) -> None:
    """Kill or pause the active controller in the middle of plans, on Open vSwitch, and time its standby."""
    from mild_lab.chaos.takeover import Blow, take_over_repeatedly

    places = [("approve", 1), ("approve", 2), ("approve", 4), ("rollback", 2), ("rollback", 4)]
    blows = [
        *(Blow(how, *place) for how in ("kill", "pause") for place in places),
        Blow("stop", "approve", 4),
    ]
    with running_plainly(), TemporaryDirectory() as folder:
        results = take_over_repeatedly(Path(folder), blows, rate)
    headings = ["how", "during", "moment", "seconds", "ends as", "half applied", "whole", "sent", "lost"]
    rows = [(*each.blow, *list(vars(each).values())[1:]) for each in results]
    display.show_table([asdict(each) for each in results], as_json, headings, rows)
    raise typer.Exit(0 if all(each.whole and not each.lost for each in results) else 1)


@commands.command()
def month(
    seed: Seed = 0,
    days: Annotated[int, typer.Option(min=1, max=366)] = 30,
    step: Annotated[int, typer.Option(min=1, max=600, help="The controller's step, in seconds.")] = 60,
    history_days: Annotated[float, typer.Option(min=0, max=366, help="`learning.retention`.")] = 7,
    as_json: Json = False,
) -> None:
    """Run one controller through a simulated month, and show its memory and database day by day."""
    from mild_lab.chaos.month import Day, live

    logging.disable()
    measured = []
    with TemporaryDirectory() as folder:
        for day in live(Path(folder), seed, days, step, history_days):
            measured.append(day)
            print(f"day {day.day}: {day.resident_mb} MB, database {day.database_mb} MB", file=sys.stderr)
    headings = [name.replace("_", " ") for name in Day._fields]
    display.show_table([each._asdict() for each in measured], as_json, headings, measured)


def _play(lab: bool, seed: int, number: int, count: int, logged: bool) -> "Outcome":
    from mild_lab.chaos import real, simulated

    logging.basicConfig(level=logging.INFO if logged else logging.CRITICAL, format="%(message)s")
    logging.getLogger("alembic").setLevel(logging.WARNING)
    return (real if lab else simulated).play_round(seed, number, count)


def _describe(outcome: "Outcome", options: str) -> list[str]:
    lines = [f"{count:>9,}  {kind}" for kind, count in sorted(outcome.events.items())]
    lines += [
        "",
        "They reached:",
        *(f"{count:>9,}  {what}" for what, count in sorted(outcome.seen.items())),
        "",
    ]
    for each in outcome.breaches:
        lines.append(f"Round {each.round}, event {each.event} ({each.kind}): {each.what}")
        lines.append(
            f"  replay: mild bench chaos {options} --round {each.round} --events {max(1, each.event)}"
        )
    lines.append(f"{outcome.events.total():,} events, promises broken: {len(outcome.breaches)}")
    return lines
