"""Records a labelled data set: the rows that the controller itself sampled, while faults come and go."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from mild_lab.errors import LabError
from mild_lab.lab import Lab
from mild_lab.labels import Goal, Row, failure_times, label, recovered, step_of
from mild_lab.schedule import Episode, episodes
from mild_lab.waiting import wait_for
from mild_runtime.errors import InputError
from mild_runtime.intents.config import Config
from mild_runtime.yaml_files import YamlFile

KPIS = [
    "cpu_pct",
    "ram_pct",
    "storage_pct",
    "snet",
    "sri",
    "api_latency",
    "analytics_tput",
    "telemetry_queue",
]
SETTINGS = {"mode": "observe", "model": None, "forecast": False}
_MAX_RECOVERY_SECONDS = 90


def prepare_folder(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        if any(out.iterdir()):
            raise InputError(f"{out} is not empty; a recording needs a folder of its own")
    except OSError as error:
        raise InputError(f"{out}: {error.strerror}") from None


class Recorder:
    def __init__(self, lab: Lab, out: Path, say: Callable[[str], None]) -> None:
        if not lab.layout.roles:
            raise InputError("the topology has no lab.workload, so there is nothing to record")
        self._lab = lab
        self._out = out
        self._say = say
        intents = YamlFile(lab.config).parse(Config).intents
        self._goals = {
            name: Goal(intent.objective, intent.breach_steps)
            for name, intent in intents.items()
            if intent.objective
        }
        self._rows: list[Row] = []
        self._events: dict[str, list[object]] = {name: [] for name in self._goals}
        self._injections: list[object] = []

    def record(self, seconds: float, seed: int) -> None:
        """Saves after each episode, and ends with the one that is under way when the time is up."""
        deadline = time.monotonic() + seconds
        for episode in episodes(self._lab.layout, seed):
            self.play(episode)
            if time.monotonic() > deadline:
                return

    def play(self, episode: Episode) -> None:
        faults = self._lab.faults
        faults.set_background(episode.load, episode.cache_megabytes)
        if unprovoked := failure_times(self._goals, self._watch(episode.quiet)):
            raise LabError(
                f"{', '.join(unprovoked)} failed with no fault injected; is the machine overloaded?"
            )
        first = len(self._rows) - 1
        faults.inject(episode.fault)
        grown = self._watch(episode.fault.ramp + episode.plateau, until=self._any_failed)
        if self._any_failed(grown):
            self._watch(episode.linger)
        faults.heal(episode.fade)
        self._watch(episode.fade)
        after = self._watch(_MAX_RECOVERY_SECONDS, until=lambda rows: recovered(self._goals, rows))
        if not recovered(self._goals, after):
            raise LabError(f"the objectives did not recover from {episode.fault.kind}")
        self._save(episode, self._rows[first:])

    def _any_failed(self, rows: list[Row]) -> bool:
        return bool(failure_times(self._goals, rows))

    def _watch(self, seconds: float, until: Callable[[list[Row]], bool] = lambda _: False) -> list[Row]:
        first, deadline = len(self._rows), time.monotonic() + seconds
        while time.monotonic() < deadline and not until(self._rows[first:]):
            self._lab.check()
            self._rows.append(wait_for(self._new_row, "the controller's next step", every=0.25))
        return self._rows[first:]

    def _new_row(self) -> Row | None:
        sample = self._lab.rest.get("kpis")
        if self._rows and sample["t"] == self._rows[-1]["t"]:
            return None
        return {"t": sample["t"], **{name: kpi["value"] for name, kpi in sample["kpis"].items()}}

    def _save(self, episode: Episode, rows: list[Row]) -> None:
        events = label(episode.fault.kind, self._goals, rows)
        for name, event in events.items():
            self._events[name].append(event)
        start, end = step_of(rows[0]), step_of(rows[-1])
        self._injections.append({"start": start, "end": end, **asdict(episode.fault)})
        table = pd.DataFrame(self._rows, columns=["t", *KPIS]).round(2)
        table.to_csv(self._out / "dataset.csv.gz", index=False, compression={"method": "gzip", "mtime": 0})
        for name, content in (("events_by_intent", self._events), ("injections", self._injections)):
            (self._out / f"{name}.json").write_text(json.dumps(content, indent=1) + "\n")
        broke = ", ".join(f"{name} at {event['failure_time']}" for name, event in events.items())
        fault = f"{episode.fault.kind} of size {episode.fault.size:.2f}"
        self._say(f"steps {start} to {end}: {fault} broke {broke or 'nothing'}")
