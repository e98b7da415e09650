"""The ways to decide when to act. Each is a configuration of the same controller."""

import json
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mild_lab.bench.sites import Content, lab_site
from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import Bundle, load_bundle
from mild_runtime.forecast.features import Array
from mild_runtime.intents.objective import Objective

TUNED = Path(__file__).with_name("tuned.json")
Knobs = Mapping[str, float]
_STEPS_IN_A_ROW = (1, 2, 3)
KNOBS: dict[str, dict[str, tuple[float, ...]]] = {
    "none": {},
    "reactive": {"for": _STEPS_IN_A_ROW},
    "utilisation": {"load": tuple(range(40, 100, 5)), "hold": (*_STEPS_IN_A_ROW, 5), "for": _STEPS_IN_A_ROW},
    "predict_linear": {
        "ahead": (3, 6, 10, 15, 20, 30, 45, 60),
        "window": (5, 10, 15, 20, 30, 45),
        "hold": (*_STEPS_IN_A_ROW, 5),
        "intents": (1, 3),
        "for": _STEPS_IN_A_ROW,
    },
    # The arm always runs with the policy's defaults, which are set to what tuning chooses.
    "mild": {"lead_steps": (7, 12, 20, 32), "confidence": (5, 7.5, 10, 12.5, 15, 20, 25, 30, 40, 50)},
}
"""The values that tuning tries. An arm's own alarm has to `hold`; all act on a breach that lasts `for`."""


class Trend(NamedTuple):
    """PromQL's `predict_linear` over a subquery with one point a step."""

    kpi: str
    window: int
    ahead: float

    def of(self, windows: Array) -> Array:
        """The last axis holds a window's values, oldest first. Fewer than two give NaN."""
        present = ~np.isnan(windows)
        times, values = np.arange(1 - self.window, 1) * present, np.where(present, windows, 0)
        count, time_sum, value_sum = present.sum(-1), times.sum(-1), values.sum(-1)
        with np.errstate(invalid="ignore", divide="ignore"):
            spread = count * (times * times).sum(-1) - time_sum**2
            slope = (count * (times * values).sum(-1) - time_sum * value_sum) / spread
            return (value_sum - slope * time_sum) / count + slope * self.ahead

    def follower(self) -> Callable[[Mapping[str, float]], float]:
        """To be called with each step's row."""
        window = deque([np.nan] * self.window, self.window)

        def follow(row: Mapping[str, float]) -> float:
            window.append(row.get(self.kpi, np.nan))
            return float(self.of(np.array(window)))

        return follow


@dataclass(frozen=True)
class Arm:
    name: str
    knobs: Knobs = field(default_factory=dict)
    model: Path | None = None

    @property
    def acts(self) -> bool:
        return self.name != "none"

    def config(self, base: Content) -> Content:
        """Without the model, which `bundle` gives."""
        kpis = dict(base["kpis"])
        intents = {
            name: intent | {"for": self.knobs.get("for", 3)} for name, intent in base["intents"].items()
        }
        alarms = {}
        if self.name == "utilisation":
            alarms = {next(iter(intents)): f"path_load < {self.knobs['load']}"}
        for name, objective in self._extrapolated(base).items():
            query = f"({kpis[objective.kpi]['promql']})[{self.knobs['window']}s:1s]"
            kpis[f"{objective.kpi}_ahead"] = {"promql": f"predict_linear({query}, {self.knobs['ahead']})"}
            alarms[name] = str(replace(objective, kpi=f"{objective.kpi}_ahead"))
        for name, alarm in alarms.items():
            traffic = intents[name]["traffic"]
            intents[f"{name}_alarm"] = {"objective": alarm, "for": self.knobs["hold"], "traffic": traffic}
        return base | {
            "mode": "propose",
            "forecast": self.name == "mild",
            "model": None,
            "kpis": kpis,
            "intents": intents,
        }

    def trends(self, base: Content) -> dict[str, Trend]:
        """The simulator's stand-ins for the queries that `config` adds."""
        return {
            f"{objective.kpi}_ahead": Trend(objective.kpi, round(self.knobs["window"]), self.knobs["ahead"])
            for objective in self._extrapolated(base).values()
        }

    def bundle(self) -> Bundle | None:
        return _load_bundle(self.model) if self.model else None

    def _extrapolated(self, base: Content) -> dict[str, Objective]:
        watched = list(base["intents"].items())[: round(self.knobs.get("intents", 0))]
        return {name: Objective.parse(intent["objective"]) for name, intent in watched}


_load_bundle = cache(load_bundle)


def tuned_arms(model: Path | None = None) -> list[Arm]:
    """The `mild` arm has the general model, unless it is given a site model."""
    if model:
        manifest, config = _load_bundle(model).manifest, lab_site().settings().config
        if foreign := {*manifest.kpis, *manifest.intents}.difference(config.columns, config.intents):
            raise InputError(f"{model} is not a model of the lab, which has no {', '.join(sorted(foreign))}")
    knobs = json.loads(TUNED.read_bytes())
    return [Arm(name, knobs.get(name, {}), model if name == "mild" else None) for name in KNOBS]
