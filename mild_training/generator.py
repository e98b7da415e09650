"""A statistical benchmark after the paper's section IV-A, for any number of intents.

Healthy KPIs are daily cycles with Gaussian noise. A failure is a random walk with a drift. A simple one
moves its intent's KPI. A co-drift drags a second intent along a little later. A non-linear one moves the
KPI less, and with it exactly one of CPU and memory; when both move, that is harmless high load.
"""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from mild_runtime.errors import InputError
from mild_runtime.telemetry.tables import MAX_VALUES, TABLE_FILES
from mild_runtime.telemetry.tables_csv import write_csv
from mild_runtime.telemetry.tables_events import Event
from mild_training.dataset import EVENT_FILE
from mild_training.scoring import STEPS_PER_DAY

MIX = {"nonlinear": 0.6, "codrift": 0.2, "simple": 0.2}


class Signal(NamedTuple):
    mean: float
    swing: float
    noise: float
    damage: float
    """How far a failure moves it."""


_SHARED = {
    "cpu_pct": Signal(48, 9, 1.6, 20),
    "ram_pct": Signal(55, 7, 1.4, 16),
    "storage_pct": Signal(45, 4, 0.1, 0),
    "snet": Signal(98.5, 0.2, 0.5, -6),
    "sri": Signal(99, 0.1, 0.3, -18),
}
_SERVICES = (
    ("api", "latency", Signal(30, 4, 1, 30)),
    ("analytics", "tput", Signal(55, 7, 1.6, -30)),
    ("telemetry", "queue", Signal(11, 4, 1, 26)),
)


class Benchmark:
    def __init__(self, steps: int, intents: int, build_up: int, seed: int) -> None:
        if steps * (intents + len(_SHARED)) > MAX_VALUES:
            raise InputError(f"steps times KPIs come to more than the limit of {MAX_VALUES:,} values")
        self._random = np.random.default_rng(seed)
        self._build_up = build_up
        self._signals, self._kpi_of = dict(_SHARED), {}
        for index in range(intents):
            round_, kind = divmod(index, len(_SERVICES))
            service, measure, signal = _SERVICES[kind]
            name = f"{service}{round_ + 1 if round_ else ''}"
            self._kpi_of[name] = f"{name}_{measure}"
            self._signals[f"{name}_{measure}"] = signal
        self.events: dict[str, list[Event]] = {name: [] for name in self._kpi_of}
        day = 2 * np.pi * np.arange(steps) / STEPS_PER_DAY
        self._values = {
            kpi: s.mean
            + s.swing * np.sin(day + self._random.uniform(0, 2 * np.pi))
            + self._random.normal(0, s.noise, steps)
            for kpi, s in self._signals.items()
        }
        self._fill(steps)

    @property
    def table(self) -> pd.DataFrame:
        frame = pd.DataFrame(self._values).clip(lower=0)
        frame[list(_SHARED)] = frame[list(_SHARED)].clip(upper=100)
        return frame.round(2).rename_axis("t").reset_index()

    def save(self, folder: Path) -> None:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise InputError(f"{folder} exists and is not an empty folder; choose another name")
        write_csv(folder / TABLE_FILES[0], self.table)
        events = {intent: [event.model_dump() for event in own] for intent, own in self.events.items()}
        (folder / EVENT_FILE).write_text(json.dumps(events, indent=1) + "\n")

    def _fill(self, steps: int) -> None:
        """Half of the episodes are failures, and half are unlabelled disturbances that pass."""
        start = 0
        while True:
            start += self._build_up + int(self._random.exponential(2 * self._build_up))
            length = int(self._build_up * self._random.uniform(0.7, 1.35))
            if start + length + 2 > steps:
                return
            intent = str(self._random.choice(list(self._kpi_of)))
            episode = self._random.choice(["failure", "mimic", "load"], p=[0.5, 0.25, 0.25])
            if episode == "failure":
                self._fail(intent, start, length)
            elif episode == "mimic":
                self._bump([self._kpi_of[intent]], start, length // 2, self._random.uniform(0.1, 0.25))
            else:
                self._bump(["cpu_pct", "ram_pct"], start, length, self._random.uniform(0.5, 1))
            start += length

    def _fail(self, intent: str, start: int, length: int) -> None:
        kind = str(self._random.choice(list(MIX), p=list(MIX.values())))
        others = [name for name in self._kpi_of if name != intent]
        if kind == "codrift" and not others:
            kind = "simple"
        failure = start + length
        self._drift(self._kpi_of[intent], start, failure, 0.6 if kind == "nonlinear" else 1)
        if kind == "nonlinear":
            self._drift(str(self._random.choice(["cpu_pct", "ram_pct"])), start, failure)
        else:
            self._drift("sri", start, failure)
        if kind == "codrift":
            victim, onset = (
                str(self._random.choice(others)),
                start + int(length * self._random.uniform(0.1, 0.3)),
            )
            self._drift("snet", start, failure)
            self._drift(self._kpi_of[victim], onset, failure)
            self.events[victim].append(
                Event(start=onset, failure_time=failure, end=failure + 1, type="codrift_victim")
            )
        self.events[intent].append(Event(start=start, failure_time=failure, end=failure + 1, type=kind))

    def _drift(self, kpi: str, start: int, failure: int, size: float = 1) -> None:
        walk = self._random.gamma(2, size=failure + 1 - start).cumsum()
        self._values[kpi][start : failure + 1] += size * self._signals[kpi].damage * walk / walk[-1]

    def _bump(self, kpis: list[str], start: int, length: int, size: float) -> None:
        for kpi in kpis:
            shape = np.sin(np.linspace(0, np.pi, length)) ** 2
            self._values[kpi][start : start + length] += size * self._signals[kpi].damage * shape
