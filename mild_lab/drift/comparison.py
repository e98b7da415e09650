"""Runs the detectors over labelled series, with their shipped settings or with tuned ones."""

import time
import tracemalloc
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from mild_lab.drift.scoring import Labelled, Tally, accuracy, count, event_f1, side_by_side
from mild_runtime.drift.choice import DetectorName
from mild_runtime.drift.detector import Array
from mild_runtime.drift.detectors import make_detector

GRIDS: dict[DetectorName, dict[str, Sequence[Any]]] = {
    DetectorName.ENVELOPE: {
        "value_margin": (0.02, 0.1, 0.25),
        "mean_margin": (0.1, 0.25, 0.5, 1),
        "fault": (3, 6),
    },
    DetectorName.AFFINITY: {"distance": (4, 6, 8, 12, 16, 32), "distinct": (True, False)},
    DetectorName.DBSCAN: {"distance": (0.25, 0.5, 0.75, 1, 1.5, 2, 4, 8), "points": (1, 2, 3)},
    DetectorName.GMM: {"multiplier": (1.1, 1.25, 1.5, 2, 3, 5)},
    DetectorName.HIERARCHICAL: {"distance": (1, 2, 3, 4, 6, 8, 16), "linkage": ("single", "average")},
    DetectorName.KMEANS: {"multiplier": (1.1, 1.25, 1.5, 2, 3, 5)},
    DetectorName.OPTICS: {"distance": (0.5, 1, 2, 4), "points": (2, 3)},
    DetectorName.SVM: {"gamma": (0.001, 0.01, 0.1), "outliers": (1, 2, 3, 5, 7, 9)},
    DetectorName.GREEDY: {"margin": (0, 0.25, 0.5, 1, 1.5, 2, 4, 8)},
}
_LEAST_TIMED_S = 0.3
_TRACED_STEPS = 180


def measure(name: DetectorName, sets: Sequence[Labelled]) -> dict[str, Any]:
    sets = side_by_side(sets)
    memory = _peak_bytes(name, sets[0])
    began, rounds = time.process_time(), 0
    while not rounds or time.process_time() - began < _LEAST_TIMED_S:
        marks, rounds = [_marks(name, each, each.rows) for each in sets], rounds + 1
    seconds = (time.process_time() - began) / rounds / sum(each.rows.size for each in sets)
    tally = sum(map(count, marks, sets), Counter[str]())
    return _figures(tally) | {"cpu_us": 1e6 * seconds, "memory_kb": memory / 1e3}


def tune(name: DetectorName, sets: Sequence[Labelled], merit: Callable[[Tally], float]) -> dict[str, Any]:
    """Each set is scored with the settings that do best on the others. `settings` are the best on all."""
    grid = [dict(zip(GRIDS[name], values, strict=True)) for values in product(*GRIDS[name].values())]
    tallies = [[count(_marks(name, each, each.rows, **settings), each) for each in sets] for settings in grid]

    def best(without: int | None) -> int:
        totals = [sum((t for at, t in enumerate(own) if at != without), Counter[str]()) for own in tallies]
        return int(np.argmax([merit(total) for total in totals]))

    unseen = sum((tallies[best(at)][at] for at in range(len(sets))), Counter[str]())
    return _figures(unseen) | {"settings": grid[best(None)]}


def _marks(name: DetectorName, labelled: Labelled, rows: Array, **settings: Any) -> Array:
    detector = make_detector(name, [None] * rows.shape[1], labelled.step_s, labelled.unscored, **settings)
    return detector.feed(rows, 0)


def _peak_bytes(name: DetectorName, labelled: Labelled) -> int:
    """For one series. The first run is not traced, since it loads the libraries."""
    rows = labelled.rows[: labelled.unscored + _TRACED_STEPS, :1]
    _marks(name, labelled, rows)
    tracemalloc.start()
    _marks(name, labelled, rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def _figures(tally: Tally) -> dict[str, Any]:
    return {
        "accuracy": accuracy(tally),
        "errors": tally["errors"],
        "false_steps": tally["false_steps"],
        "batch_accuracy": 1 - tally["batch_errors"] / max(tally["batches"], 1),
        "latency_steps": tally["delay"] / tally["found"] if tally["found"] else None,
        "windows": tally["windows"],
        "found": tally["found"],
        "false_episodes": tally["false_episodes"],
        "event_f1": event_f1(tally),
    }
