"""The benchmark's figures as tables and as a plot."""

from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from mild_lab.bench.report import Figures
from mild_runtime.errors import InputError

_COLUMNS = {
    "violation_s": "violation, s",
    "needless": "needless",
    "harmful": "harmful",
    "actions": "actions",
    "limited_mbit": "limited, Mbit",
}


def print_report(report: Figures) -> None:
    arms, console = report["arms"], Console(width=120, highlight=False)
    headline = Table("arm", *_COLUMNS.values(), box=box.MARKDOWN)
    for name, arm in arms.items():
        headline.add_row(name, *(_with_interval(arm, figure) for figure in _COLUMNS))
    console.print(f"Seeds: {len(report['seeds'])}. In brackets, 95% confidence intervals.", headline)
    by_scenario = Table("scenario", *arms, box=box.MARKDOWN)
    for scenario in arms["none"]["scenarios"]:
        cells = (arm["scenarios"][scenario] for arm in arms.values())
        by_scenario.add_row(
            scenario, *("{violation_s:.1f} / {needless} / {harmful}".format(**c) for c in cells)
        )
    console.print("Mean seconds in violation / needless actions / harmful actions:", by_scenario)
    for target, met in report["targets"].items():
        console.print(f"{'met' if met else 'MISSED':7} {target}")


def _with_interval(arm: Figures, figure: str) -> str:
    if figure not in arm:
        return "not run"
    form = "{:.1f}" if isinstance(arm[figure], float) else "{:.0f}"
    return f"{form} ({form} to {form})".format(arm[figure], *arm["ci95"][figure])


def draw_report(report: Figures, path: Path) -> None:
    from matplotlib.figure import Figure

    arms = report["arms"]
    figure = Figure(figsize=(9, 2.8), dpi=110, layout="constrained")
    labels = {
        "violation_s": "seconds in violation, for each fault that the network can fix",
        "needless": f"needless actions in {len(report['seeds'])} seeds",
    }
    colours = ["tab:blue" if name == "mild" else "silver" for name in arms]
    for axes, (name, label) in zip(
        figure.subplots(1, 2, sharey=True, width_ratios=(3, 2)), labels.items(), strict=True
    ):
        values = [arm.get(name, 0) for arm in arms.values()]
        bounds = [arm["ci95"].get(name, (0, 0)) for arm in arms.values()]
        errors = [
            [abs(pair[side] - value) for value, pair in zip(values, bounds, strict=True)] for side in (0, 1)
        ]
        bars = axes.barh(list(arms), values, xerr=errors, color=colours)
        axes.bar_label(bars, [f"{round(value, 1):g}" for value in values], padding=4)
        axes.set(xlabel=label, yinverted=True)
        axes.margins(x=0.1)
        axes.spines[["top", "right"]].set_visible(False)
    try:
        figure.savefig(path)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from None
