"""The controller's child process: `python -m mild_training.retrain FOLDER` trains on the job there."""

import os
import shutil
import sys
import threading
from pathlib import Path

import numpy as np

from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import save_bundle
from mild_runtime.forecast.features import Array
from mild_runtime.intents.objective import Objective
from mild_runtime.learning.job import BUNDLE_FOLDER, JOB_FILE, SOURCE_FOLDER, VALUES_FILE, Job
from mild_training.dataset import Dataset, check_learnable
from mild_training.fine_tuning import Source
from mild_training.self_labels import Goal, Report, learnable, self_label
from mild_training.settings import DEFAULT

_ENOUGH_FAILURES = 20
"""With fewer for an intent that the model in use knows, that model is fine-tuned instead of replaced."""


def dataset_of(job: Job, values: Array) -> Dataset:
    def row(time: float) -> int:
        return int(np.clip(round(time / job.step) - job.first, 0, len(values) - 1))

    verdicts = {each.incident_id: each for each in job.verdicts}
    reports = [
        Report(
            e.intent, row(e.start), row(e.end), e.link, e.remediated or e.maintenance or not e.closed, verdict
        )
        for e in job.episodes
        if e.start >= job.first * job.step
        for verdict in [verdicts.get(e.incident or 0)]
    ]
    goals = {
        name: Goal(Objective.parse(goal.objective), goal.breach_steps) for name, goal in job.goals.items()
    }
    kpis = values[:, 1:].astype(float)
    # A KPI that is never measured, such as a path's with no switch attached, would make every step blind.
    needed = np.isin(job.kpis, [goal.objective.kpi for goal in goals.values()]) | ~np.isnan(kpis).all(axis=0)
    data = Dataset(np.array(job.kpis)[needed].tolist(), [], kpis[:, needed], [], job.step)
    return self_label(data, goals, reports, values[:, 0] > 0)


def retrain(folder: Path) -> None:
    job = Job.model_validate_json((folder / JOB_FILE).read_text())
    data = dataset_of(job, np.load(folder / VALUES_FILE))
    source = _source(folder / SOURCE_FOLDER, data)
    known = source.manifest.intents if source else []
    data = learnable(data, known)
    check_learnable(data, known)

    from mild_training.export import to_onnx
    from mild_training.train import describe, train

    model = train(data, DEFAULT, source=source)
    save_bundle(folder / BUNDLE_FOLDER, describe(model, data), to_onnx(model, len(data.kpis)))


def _source(folder: Path, data: Dataset) -> Source | None:
    try:
        source = Source(folder)
        source.check_fits(data)
    except InputError:  # There is none, or it is of another preset.
        return None
    counts = [count for name, count in data.failure_counts.items() if name in source.manifest.intents]
    return source if min(counts) < _ENOUGH_FAILURES else None


def _end_with_parent(folder: Path) -> None:
    os.read(sys.stdin.fileno(), 1)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)


if __name__ == "__main__":
    os.nice(5)
    threading.Thread(target=_end_with_parent, args=[Path(sys.argv[1])], daemon=True).start()
    try:
        retrain(Path(sys.argv[1]))
    except InputError as error:
        sys.exit(str(error))
