"""Trials on real Open vSwitch."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml

from mild_lab.bench.arms import Arm
from mild_lab.bench.scenarios import Episode
from mild_lab.bench.trial import Trial, play
from mild_lab.errors import LabError
from mild_lab.faults import Fault
from mild_lab.lab import Lab, running_lab
from mild_lab.labels import Row
from mild_lab.waiting import wait_for
from mild_runtime.remediation.remediation import Remediation

_DROPPED_BYTES = re.compile(r"^0: packet_count:\d+ byte_count:(\d+)", re.MULTILINE)
_STEPS_A_METER_READING = 10


class LabRig:
    def __init__(self, lab: Lab) -> None:
        self.faults = lab.faults
        self._lab = lab
        self._step = 0
        self._row: Row = {}
        self._limiting = False
        self._dropped = 0.0
        self._meters: dict[str, float] = {}

    def step(self) -> Row:
        """A step of the controller's that we missed counts with the values of the next one."""
        self._lab.check()
        if self._step >= (self._row.get("t") or 0):
            sample = wait_for(self._newer_sample, "the controller's next step", every=0.2)
            self._step = self._step or sample["t"] - 1
            self._row = {"t": sample["t"], **{name: kpi["value"] for name, kpi in sample["kpis"].items()}}
        self._step += 1
        if self._limiting and self._step % _STEPS_A_METER_READING == 0:
            self.limited_bits()
        return self._row

    def start(self, faults: Iterable[Fault], cut: str | None) -> None:
        for fault in faults:
            self.faults.inject(fault)
        if cut:
            self._lab.bed.wire(cut).set_up(False)

    def suggestions(self) -> list[int]:
        return [each["id"] for each in self._lab.rest.items("remediations?state=suggested")]

    def approve(self, number: int) -> None:
        with suppress(LabError):
            self._limiting |= self._lab.rest.post(f"remediations/{number}/approve")["action"] == "limit"

    def remediations(self) -> list[Remediation]:
        return [Remediation.model_validate(each) for each in self._lab.rest.items("remediations")]

    def incident_count(self) -> int:
        return len(self._lab.rest.items("incidents?limit=1000"))

    def limited_bits(self) -> float:
        """Read as the trial goes, because a meter's counters go when it is released."""
        for switch in self._lab.layout.switches if self._limiting else ():
            bits = 8 * sum(map(int, _DROPPED_BYTES.findall(self._lab.bed.ofctl("meter-stats", switch))))
            self._dropped += max(0, bits - self._meters.get(switch, 0))
            self._meters[switch] = bits
        return self._dropped

    def _newer_sample(self) -> Any:
        sample = self._lab.rest.get("kpis")
        return sample if sample["t"] > self._step else None


@contextmanager
def lab_rig(episode: Episode, arm: Arm) -> Iterator[LabRig]:
    with tempfile.TemporaryDirectory(prefix="mild-bench-") as name:
        folder = Path(name)
        (folder / "topology.yaml").write_text(yaml.safe_dump(episode.site.topology, sort_keys=False))
        config = arm.config(episode.site.config) | {"model": arm.model and str(arm.model.absolute())}
        with running_lab(folder / "topology.yaml", folder / "lab", config) as lab:
            lab.faults.set_background(*episode.background)
            yield LabRig(lab)


def run_in_lab(episode: Episode, arm: Arm) -> Trial:
    with lab_rig(episode, arm) as rig:
        return play(rig, episode, arm)
