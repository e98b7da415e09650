"""The whole runtime and its API, with no switches, on KPIs that a test writes."""

import numpy as np

from mild_lab.sim.clock import Clock
from mild_runtime.assurance import Assurance
from mild_runtime.intents.config import Config
from mild_runtime.intents.settings import Settings
from mild_runtime.northbound.api import create_api
from mild_runtime.store.database import Store
from mild_runtime.telemetry.reading import Reading
from mild_runtime.telemetry.sample import Sample

DAY = 86_400
USUAL = {"latency": 20, "queue": 10, "disk": 30}
CONFIG = {
    "step": "5s",
    "kpis": {name: {"scrape": "http://127.0.0.1:9/never-asked", "metric": name} for name in USUAL},
    "intents": {"api": {"objective": "latency < 100"}, "jobs": {"objective": "queue < 50"}},
}


class Site:
    def __init__(self, store=None, now=None, **keys):
        self.clock, self.store = Clock(), store or Store("sqlite://")
        self.clock.time = now or self.clock.time
        self.settings = Settings(Config.model_validate(CONFIG | keys))
        self._noise = np.random.default_rng(0)
        self.restart()

    def restart(self):
        self.assurance = Assurance(self.settings, self.store, None, self.clock)
        self.assurance.sampler.sample = lambda: self._sample
        self.learning = self.assurance.learning
        self._client = None

    def run(self, steps=None, **courses):
        """A KPI that is not given stays at its usual level."""
        for at in range(steps or max(map(len, courses.values()))):
            self.clock.sleep(self.settings.config.step)
            row = USUAL | {name: course[min(at, len(course) - 1)] for name, course in courses.items()}
            readings = {
                name: Reading.missing("lost")
                if value is None
                else Reading(value + self._noise.normal(0, 0.5))
                for name, value in row.items()
            }
            self._sample = Sample(self.clock.now(), readings)
            self.tend()
            self.assurance.step()

    def tend(self):
        for chore, _ in self.learning.timers:
            chore()

    def fail_slowly(self, peak=130):
        self.run(latency=[*np.linspace(20, peak, 50), *[peak] * 5])
        self.run(40)

    def fail_suddenly(self):
        """Only the disk, which no intent names, shows it coming."""
        self.run(disk=np.linspace(30, 90, 20))
        self.run(6, latency=[300], disk=[90])
        self.run(50)

    def call(self, method, path, body=None):
        self._client = self._client or create_api(self.assurance, "token").test_client()
        headers = {"Authorization": "Bearer token"}
        return self._client.open(f"/api/v1/{path}", method=method, headers=headers, json=body)

    def get(self, path):
        reply = self.call("GET", path)
        assert reply.status_code == 200, reply.text
        return reply.json.get("items", reply.json)

    def forecast(self, intent):
        return self.assurance.situation().forecast.intents[intent]

    def counts(self, by="model"):
        """Those of the scorecard that are not zero."""
        return {name: n for name, n in self.get("scorecard")[by].items() if n and name != "lead_s"}
