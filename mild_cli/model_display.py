"""Progress bars and tables of figures."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from mild_runtime.forecast.forecaster import Explanation

HEADINGS = {
    "detection": "detection %",
    "lead": "lead",
    "fp_per_day": "false steps a day",
    "root_cause": "root cause %",
    "false_episodes_per_day": "false episodes a day",
    "stray_per_day": "strays a day",
    "held": "held %",
    "in_range": "in range %",
}
Figures = Mapping[str, float | None]


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(title, total=1)
        yield lambda share: progress.update(task, completed=share)


def print_figures(
    title: str, rows: Mapping[str, Figures], spreads: Mapping[str, Figures] | None = None
) -> None:
    shown = [key for key in HEADINGS if any(figures.get(key) is not None for figures in rows.values())]
    table = Table("", *(HEADINGS[key] for key in shown), title=title, box=box.SIMPLE, pad_edge=False)
    for name, figures in rows.items():
        spread = (spreads or {}).get(name, {})
        table.add_row(Text(name), *(_cell(figures.get(key), spread.get(key)) for key in shown))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def print_explanation(at: int, intent: str, explanation: Explanation, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"t": at, "intent": intent, **asdict(explanation)}, indent=1))
        return
    print(f"{intent} at t = {at}: risk {explanation.risk:.3f}, from a baseline of {explanation.baseline:.3f}")
    for kpi, value in sorted(explanation.values.items(), key=lambda item: -abs(item[1])):
        print(f"  {value:+.3f}  {kpi}")


def _cell(value: float | None, spread: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.2f}" if spread is None else f"{value:.2f} ±{spread:.2f}"
