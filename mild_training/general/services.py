"""Turns a recording of the lab's services, simulated or real, into runs with varied objectives."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from mild_lab.bench.sites import lab_site
from mild_runtime.errors import InputError
from mild_runtime.forecast.features import Array
from mild_runtime.forecast.outlook import watches_of
from mild_runtime.forecast.watch import Watch
from mild_runtime.intents.objective import Objective
from mild_runtime.telemetry.tables import read_table
from mild_training.general.generated import lose_some
from mild_training.general.healthy import spread
from mild_training.general.runs import Disturbance, Run
from mild_training.general.simulated import Recording, cause_of

_LIMIT_FACTORS = {"api": (0.4, 1.8), "analytics": (0.6, 1.2), "telemetry": (0.4, 1.6)}
_PATH_LIMITS = {"path_loss": (0.5, 10), "path_load": (65, 95), "path_delay": (30, 200), "snet": (40, 85)}


def read_recording(folder: Path) -> Recording:
    """Of `mild lab record`."""
    table = read_table(folder).values
    table = table.reindex(range(table.index[-1] + 1))
    if not (injections := folder / "injections.json").is_file():
        raise InputError(f"{folder} is not from `mild lab record`: it has no {injections.name}")
    disturbances = [
        Disturbance(each["start"], each["end"], tuple(_declared()), cause_of(each["kind"]))
        for each in json.loads(injections.read_bytes())
        if each["start"] < len(table)
    ]
    return Recording({str(name): column.to_numpy(float) for name, column in table.items()}, disturbances)


def as_declared(recording: Recording) -> Run:
    watches = {
        name: replace(watch, path=tuple(each for each in watch.path if each[1] in recording.columns))
        for name, watch in _declared().items()
    }
    return Run(recording.columns, watches, recording.disturbances)


def variations(recording: Recording, draw: Generator) -> Iterator[Run]:
    """The whole of it, and short parts that begin with no history."""
    run = as_declared(recording)
    yield run
    yield _vary(run, draw)
    for start, stop, *_ in run.disturbances:
        part = run.part(max(start - int(draw.integers(12, 70)), 0), stop + 8)
        yield _vary(part, draw) if draw.random() < 0.4 else part


def _vary(run: Run, draw: Generator) -> Run:
    watches, columns, disturbances = {}, dict(run.columns), run.disturbances
    for name, watch in run.watches.items():
        objective = replace(
            watch.objective, limit=watch.objective.limit * spread(draw, *_LIMIT_FACTORS[name])
        )
        context = draw.choice(["cpu_pct", "ram_pct", "sri"], draw.choice([0, 0, 1, 2]), replace=False)
        path = tuple(each for each in watch.path if draw.random() > 0.12) if draw.random() > 0.2 else ()
        watches[name] = Watch(objective, int(draw.choice([3, 3, 3, 1, 2, 5])), tuple(map(str, context)), path)
        columns[objective.kpi] = lose_some(draw, columns[objective.kpi])
    if draw.random() < 0.6:
        columns |= _roughened(run, draw)
    if (path := run.watches["api"].path) and draw.random() < 0.7:
        kpi = str(draw.choice(list(_PATH_LIMITS)))
        objective = Objective(f"api.{kpi}", ">" if kpi == "snet" else "<", spread(draw, *_PATH_LIMITS[kpi]))
        watches["path"] = Watch(objective, path=path)
        disturbances = [each._replace(intents=(*each.intents, "path")) for each in disturbances]
    if draw.random() < 0.25:
        alone = str(draw.choice(list(watches)))
        watches, disturbances = (
            {alone: watches[alone]},
            [d._replace(intents=(alone,), cause=None) for d in disturbances],
        )
    return Run(columns, watches, disturbances)


def _roughened(run: Run, draw: Generator) -> dict[str, Array]:
    """Real probes and counters are less exact than the simulator's, and real loss may hurt sooner."""
    steps, rough = len(run), spread(draw, 0.1, 1.5)
    stalls = draw.exponential(15 * rough, steps) * (draw.random(steps) < 0.01)
    noise = {
        "path_load": 3 * rough * draw.normal(size=steps),
        "path_delay": lfilter([1], [1, -0.4], stalls + draw.exponential(rough, steps)),
        "path_loss": np.convolve(draw.random(steps) < 0.003 * rough, np.full(10, 2))[:steps],
    }
    gain = {"path_load": draw.uniform(0.95, 1.05), "path_delay": 1, "path_loss": draw.uniform(0.6, 1.2)}
    return {
        column: np.maximum(gain[kpi] * run.columns[column] + noise[kpi], 0)
        for watch in run.watches.values()
        for kpi, column in watch.path
    }


@cache
def _declared() -> dict[str, Watch]:
    return watches_of(lab_site().settings().config)
