"""Each intent's phase in the drift paper's life cycle: fulfilled, drifting or failed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from mild_runtime.drift.choice import DetectorName
from mild_runtime.drift.detector import Array, Detector
from mild_runtime.drift.detectors import make_detector
from mild_runtime.intents.compliance import Compliance, State
from mild_runtime.intents.config import Config
from mild_runtime.intents.objective import Objective

Watched = tuple[str, Objective | None]
"""An intent's name and objective. What was learned is kept for as long as both stay the same."""
Groups = dict[DetectorName, tuple[list[Watched], Detector]]


class Phase(StrEnum):
    FULFILLED = "fulfilled"
    DRIFTING = "drifting"
    FAILED = "failed"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Drift:
    phase: Phase
    reason: str
    since: float
    detector: DetectorName


class Phases:
    def __init__(self, config: Config) -> None:
        self.of: dict[str, Drift] = {}
        """By intent, as of the last step. Replaced at each step, never changed."""
        self._groups: Groups = {}
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        members: dict[DetectorName, list[Watched]] = defaultdict(list)
        for name, intent in config.intents.items():
            members[intent.drift].append((name, intent.objective))
        groups = {}
        for kind, watched in members.items():
            detector = make_detector(kind, [objective for _, objective in watched], config.step)
            groups[kind] = watched, detector
        _hand_over(self._groups, groups)
        self._config, self._groups = config, groups
        self.of = {name: drift for name, drift in self.of.items() if name in config.intents}

    def inherit(self, other: "Phases") -> None:
        """Takes over what `other` has learned of the intents that both watch, and leaves the rest alone."""
        _hand_over(other._groups, self._groups)

    def prime(self, columns: Sequence[str], rows: Array, end: float) -> None:
        """Before the first step: past `rows` [steps, columns], a step apart, the last at time `end`."""
        known = {column: index for index, column in enumerate(columns)}
        for watched, detector in self._groups.values():
            own = np.full((len(rows), len(watched)), np.nan)
            for index, (name, objective) in enumerate(watched):
                if objective and (column := self._config.column(name, objective.kpi)) in known:
                    own[:, index] = rows[:, known[column]]
            detector.feed(own, round(end / self._config.step) - len(rows) + 1)

    def step(self, compliance: Mapping[str, Compliance], now: float) -> dict[str, Drift]:
        phases = {}
        for kind, (watched, detector) in self._groups.items():
            row = np.array([[compliance[name].value for name, _ in watched]], float)
            drifting = detector.feed(row, round(now / self._config.step))[0].tolist()
            for (name, _), drifts, warm in zip(watched, drifting, detector.warm.tolist(), strict=True):
                phase, reason = _phase(compliance[name], drifts, warm)
                drift = self.of.get(name)
                if not drift or drift.reason != reason or drift.detector is not kind:
                    drift = Drift(phase, reason, drift.since if drift and drift.phase is phase else now, kind)
                phases[name] = drift
        self.of = phases
        return phases


def _hand_over(givers: Groups, takers: Groups) -> None:
    for kind in givers.keys() & takers.keys():
        (before, old), (watched, detector) = givers[kind], takers[kind]
        places = {each: index for index, each in enumerate(before)}
        detector.inherit(old, {at: places[each] for at, each in enumerate(watched) if each in places})


def _phase(compliance: Compliance, drifts: bool, warm: bool) -> tuple[Phase, str]:
    if compliance.state is State.VIOLATED:
        return Phase.FAILED, "its objective is violated"
    if compliance.value is None:
        return Phase.UNKNOWN, compliance.reason
    if drifts:
        return Phase.DRIFTING, "its KPI has left its usual range, towards the limit"
    if not warm:
        return Phase.FULFILLED, "its objective is not violated; its usual range is still being learned"
    return Phase.FULFILLED, "its KPI is in its usual range"
