"""One retraining: what the child process is given, and the process itself."""

import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from mild_runtime.forecast.features import Array
from mild_runtime.intents.config import PATH_KPIS, Config
from mild_runtime.learning.episodes import Episode
from mild_runtime.learning.scorecard import Tally
from mild_runtime.learning.verdicts import IncidentVerdict
from mild_runtime.records import Record

JOB_FILE, VALUES_FILE, BUNDLE_FOLDER = "job.json", "values.npy", "bundle"
MAX_KPIS, MAX_INTENTS = 200, 50
"""Of a site model."""
MAX_JOB_VALUES = 5_000_000
"""The latest rows, up to this many values: about 1.5 GB in the child."""


class Goal(Record):
    objective: str
    """On a column of the sample."""
    breach_steps: int


class Job(Record):
    """The values beside it are [steps, 1 + KPIs]; the first column marks maintenance."""

    step: float
    first: int
    """The first row's time, in steps since the epoch."""
    kpis: list[str]
    goals: dict[str, Goal]
    episodes: list[Episode]
    verdicts: list[IncidentVerdict]


def missing_train_extra() -> str | None:
    for name in ("jax", "optax", "ndonnx", "sklearn", "matplotlib"):
        if not find_spec(name):
            return f"this needs the train extra ({name} is missing): pip install 'mild-assurance[train]'"
    return None


def choose_inputs(config: Config, tallies: Iterable[Tally]) -> tuple[dict[str, Goal], list[str]]:
    """As many intents as a site model takes, those with most failures first, and the KPIs that they name."""
    failures: Counter[str] = Counter()
    for tally in tallies:
        failures[tally.intent] += tally.episodes * tally.breached
    goals: dict[str, Goal] = {}
    kpis: set[str] = set()
    for name in sorted(config.intents, key=lambda name: -failures[name]):
        intent = config.intents[name]
        if not (objective := intent.objective) or len(goals) == MAX_INTENTS:
            continue
        named = [objective.kpi, *intent.context, *(PATH_KPIS if intent.traffic else ())]
        if len(wider := kpis | {config.column(name, kpi) for kpi in named}) <= MAX_KPIS:
            on_column = replace(objective, kpi=config.column(name, objective.kpi))
            goals[name], kpis = Goal(objective=str(on_column), breach_steps=intent.breach_steps), wider
    return goals, sorted(kpis)


class Child:
    """It ends by itself when the controller does, because its standard input closes."""

    def __init__(self, job: Job, values: Array) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="mild-retrain-")
        folder = Path(self._folder.name)
        self.bundle, self._log = folder / BUNDLE_FOLDER, folder / "log"
        (folder / JOB_FILE).write_text(job.model_dump_json())
        np.save(folder / VALUES_FILE, values)
        with self._log.open("wb") as log:
            command = [sys.executable, "-P", "-m", "mild_training.retrain", str(folder)]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    @property
    def failure(self) -> str | None:
        if not (status := self._process.returncode):
            return None
        lines = self._log.read_text(errors="replace").splitlines()
        return lines[-1] if lines and status > 0 else f"training was ended by signal {-status}; is memory short?"

    def close(self) -> None:
        with self._process:
            self._process.kill()
        self._folder.cleanup()
