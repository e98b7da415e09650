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

from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import Bundle, save_bundle
from mild_runtime.forecast.features import Array
from mild_runtime.intents.config import PATH_KPIS, Config
from mild_runtime.learning.episodes import MODEL, Episode
from mild_runtime.learning.journal import Journal
from mild_runtime.learning.recorder import MAINTENANCE, Recorder, kpi_series
from mild_runtime.learning.scorecard import Tally
from mild_runtime.learning.verdicts import IncidentVerdict, Verdicts
from mild_runtime.records import Record

JOB_FILE, VALUES_FILE, SOURCE_FOLDER, BUNDLE_FOLDER = "job.json", "values.npy", "source", "bundle"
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


def goals_of(config: Config, intents: Iterable[str]) -> dict[str, Goal]:
    """Of those that are declared with an objective."""
    return {
        name: Goal(objective=str(on_column), breach_steps=intent.breach_steps)
        for name in intents
        if (intent := config.intents.get(name)) and intent.objective
        for on_column in [replace(intent.objective, kpi=config.column(name, intent.objective.kpi))]
    }


def gather_job(
    config: Config, now: float, recorder: Recorder, journal: Journal, verdicts: Verdicts
) -> tuple[Job, Array]:
    since = max(recorder.earliest() or now, now - config.learning.retention)
    goals, kpis = _choose_inputs(config, journal.tally([MODEL], since, now))
    if not goals:
        raise InputError("no intent has an objective, so there is nothing to learn")
    steps = recorder.before(now, min(round((now - since) / config.step) + 1, MAX_JOB_VALUES // len(kpis)))
    episodes = [each.episode for each in journal.episodes(goals, steps.start * config.step)]
    job = Job(
        step=config.step,
        first=steps.start,
        kpis=kpis,
        goals=goals,
        episodes=[each for each in episodes if each.track == MODEL],
        verdicts=verdicts.page(None, None),
    )
    return job, recorder.read([MAINTENANCE, *map(kpi_series, kpis)], steps)


def _choose_inputs(config: Config, tallies: Iterable[Tally]) -> tuple[dict[str, Goal], list[str]]:
    """As many intents as a site model takes, those with most failures first, and their KPIs."""
    failures: Counter[str] = Counter()
    for tally in tallies:
        failures[tally.intent] += tally.episodes * (tally.breached or tally.verdict is not None)
    goals: dict[str, Goal] = {}
    kpis: set[str] = set()
    for name, goal in goals_of(config, sorted(config.intents, key=lambda name: -failures[name])).items():
        intent = config.intents[name]
        named = [*intent.kpis, *(PATH_KPIS if intent.traffic else ())]
        wider = kpis | {config.column(name, kpi) for kpi in named}
        if len(wider) <= MAX_KPIS and len(goals) < MAX_INTENTS:
            goals[name], kpis = goal, wider
    # The first sign of a failure may be in a KPI that nobody thought of naming.
    return goals, sorted(wider if len(wider := kpis.union(config.kpis)) <= MAX_KPIS else kpis)


class Child:
    """It ends by itself when the controller does, because its standard input closes."""

    def __init__(self, model: int, job: Job, values: Array, source: Bundle | None) -> None:
        self.model, self.job = model, job
        self._folder = tempfile.TemporaryDirectory(prefix="mild-retrain-")
        self._path = folder = Path(self._folder.name)
        (folder / JOB_FILE).write_text(job.model_dump_json())
        np.save(folder / VALUES_FILE, values)
        if source:
            save_bundle(folder / SOURCE_FOLDER, source.manifest, source.graph)
        with (folder / "log").open("wb") as log:
            command = [sys.executable, "-P", "-m", "mild_training.retrain", str(folder)]
            self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log)

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def result(self) -> Path:
        """The bundle, once the process has ended; or an InputError with its last words."""
        if (status := self._process.returncode) < 0:
            raise InputError(f"training was ended by signal {-status}; is memory short?")
        if status:
            raise InputError((self._path / "log").read_text(errors="replace").strip().rpartition("\n")[2])
        return self._path / BUNDLE_FOLDER

    def close(self) -> None:
        with self._process:
            self._process.kill()
        self._folder.cleanup()
