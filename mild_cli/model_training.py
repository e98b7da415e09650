"""What `mild train` learns from."""

from pathlib import Path

from mild_cli.model_options import tell
from mild_runtime.errors import InputError
from mild_runtime.intents.objective import DEFAULT_BREACH_STEPS
from mild_runtime.learning.job import MAX_INTENTS
from mild_runtime.shipped import locate
from mild_runtime.telemetry.tables_objectives import parse_objectives
from mild_training.dataset import Dataset, check_learnable, load_dataset
from mild_training.fine_tuning import Source
from mild_training.self_labels import Goal, learnable, self_label
from mild_training.settings import DEFAULT


def open_source(name: str | None, preset: str) -> Source | None:
    if name is None:
        return None
    if preset != DEFAULT.name:
        raise InputError("--from works with the default preset only")
    return Source(locate(name, "models"))


def training_data(
    paths: list[Path],
    until: int | None,
    step_s: float | None,
    kpis: list[str],
    objectives: list[str],
    breach_steps: int | None,
    source: Source | None,
) -> Dataset:
    if breach_steps and not objectives:
        raise InputError("--for goes with --objective")
    steps = breach_steps or DEFAULT_BREACH_STEPS
    goals = {name: Goal(each, steps) for name, each in parse_objectives(objectives).items()}
    if len(goals) > MAX_INTENTS:
        raise InputError(f"{len(goals)} objectives, and a site model takes {MAX_INTENTS}")
    kpis = kpis and [*kpis, *(goal.objective.kpi for goal in goals.values())]
    data = load_dataset(paths, until, step_s, kpis, labelled=not goals)
    known = source.manifest.intents if source else []
    if goals:
        data = learnable(self_label(data, goals), known)
    if source:
        source.check_fits(data)
    tell(data.notes)
    check_learnable(data, known)
    return data
