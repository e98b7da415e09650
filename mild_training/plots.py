"""The paper's Figs. 8 and 9, and lead time against false alarms."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from mild_runtime.errors import InputError
from mild_runtime.forecast.forecaster import Explanation
from mild_training.dataset import Dataset
from mild_training.scoring import Figures, Outcome, failures_within

KPIS_DRAWN = 20
# Names are the user's text, in which a dollar sign does not start a formula.
_plain_text = rc_context({"text.parse_math": False})


@_plain_text
def draw_explanation(explanation: Explanation, title: str, path: Path) -> None:
    """A waterfall from the baseline to the risk, the weightiest KPI on top."""
    ranked = sorted(explanation.values.items(), key=lambda item: abs(item[1]))
    if rest := ranked[:-KPIS_DRAWN]:
        ranked = [(f"{len(rest)} others", sum(value for _, value in rest)), *ranked[-KPIS_DRAWN:]]
    names, values = [name for name, _ in ranked], np.array([value for _, value in ranked])
    figure = Figure(figsize=(7, 1.5 + 0.3 * len(names)), layout="constrained")
    axes = figure.subplots()
    colours = ["tab:red" if value > 0 else "tab:blue" for value in values]
    bars = axes.barh(names, values, left=explanation.baseline + values.cumsum() - values, color=colours)
    axes.bar_label(bars, [f"{value:+.3f}" for value in values], padding=3)
    axes.axvline(
        explanation.baseline, color="grey", linestyle=":", label=f"baseline {explanation.baseline:.3f}"
    )
    axes.axvline(explanation.risk, color="black", linestyle="--", label=f"risk {explanation.risk:.3f}")
    axes.use_sticky_edges = False
    axes.margins(x=0.15)
    axes.set(title=title, xlabel="risk")
    axes.legend(loc="lower right")
    _save(figure, path)


@_plain_text
def draw_codrift(data: Dataset, outcomes: Sequence[tuple[range, Outcome]], path: Path) -> bool:
    """The first co-drift in the test rows, if there is one."""
    pairs = (
        (cause, victim, outcome)
        for rows, outcome in outcomes
        for victim in sorted(failures_within(data, rows), key=lambda f: f.start)
        if victim.victim
        for cause in failures_within(data, rows)
        if not cause.victim and cause.start <= victim.start <= cause.failure
    )
    if (found := next(pairs, None)) is None:
        return False
    cause, victim, outcome = found
    margin = (cause.failure - cause.start) // 3 + 2
    rows = np.arange(max(cause.start - margin, 0), min(cause.end + margin, len(data)))
    figure = Figure(figsize=(7, 4.5), layout="constrained")
    risk_axes, gate_axes = figure.subplots(2, sharex=True)
    for event, role, colour in ((cause, "root cause", "tab:red"), (victim, "victim", "tab:blue")):
        label = f"{data.intents[event.intent]} ({role})"
        risk_axes.plot(rows - cause.failure, outcome.risk[rows, event.intent], color=colour, label=label)
        risk_axes.axhline(outcome.thresholds[event.intent], color=colour, linestyle="--", linewidth=0.7)
        gate_axes.plot(rows - cause.failure, outcome.gate[rows, event.intent], color=colour)
        for axes in (risk_axes, gate_axes):
            axes.axvspan(event.start - cause.failure, event.failure - cause.failure, color=colour, alpha=0.06)
    risk_axes.set(ylabel="smoothed risk", title="A co-drift: build-ups shaded, thresholds dashed")
    gate_axes.set(ylabel="gate", xlabel="steps from the failure", ylim=(-0.05, 1.05))
    risk_axes.legend()
    _save(figure, path)
    return True


@_plain_text
def draw_tradeoff(points: Mapping[str, Figures], curves: Mapping[str, list[Figures]], path: Path) -> None:
    """A miss counts as no lead, or a method could look good by finding only the easy failures."""

    def place(figures: Figures) -> tuple[float, float]:
        return figures["fp_per_day"] or 0, (figures["lead"] or 0) * (figures["detection"] or 0) / 100

    figure = Figure(figsize=(7, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, figures in points.items():
        (dot,) = axes.plot(*place(figures), "o", label=name)
        if name in curves:
            axes.plot(*zip(*map(place, curves[name]), strict=True), color=dot.get_color(), linewidth=1)
    axes.set_xscale("symlog", linthresh=1)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set(
        xlabel="false alerting steps a day", ylabel="lead in steps, a miss counting 0", xlim=(-0.05, None)
    )
    axes.set_title("Dots: as calibrated. Lines: other thresholds")
    figure.legend(loc="outside right upper")
    _save(figure, path)


def _save(figure: Figure, path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(path, dpi=100)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None
