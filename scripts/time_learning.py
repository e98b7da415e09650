"""Prints what the history costs for a number of intents: `python scripts/time_learning.py 1000`."""

import sys
import tempfile
import time
from typing import Any
from unittest.mock import Mock

import numpy as np

from mild_lab.sim.clock import Clock
from mild_runtime.assurance import Assurance
from mild_runtime.forecast.outlook import MEMORY_STEPS
from mild_runtime.intents.config import Config
from mild_runtime.intents.settings import Settings
from mild_runtime.learning.recorder import kpi_series
from mild_runtime.store.database import Store
from mild_runtime.store.history import BLOCK, History
from mild_runtime.telemetry.reading import Reading
from mild_runtime.telemetry.sample import Sample

KPIS_AN_INTENT, STEPS = 7, 2 * BLOCK


def main(intents: int, folder: str) -> None:
    kpis = [f"k{number}" for number in range(intents * KPIS_AN_INTENT)]
    keys: dict[str, Any] = {
        "kpis": {name: {"scrape": "http://127.0.0.1:9/never-asked", "metric": name} for name in kpis},
        "intents": {f"i{name}": {"objective": f"{name} < 100"} for name in kpis[:intents]},
    }
    settings, clock, random = Settings(Config.model_validate(keys)), Clock(), np.random.default_rng(0)
    store, step, spent = Store(f"sqlite:///{folder}/state.db"), settings.config.step, 0.0
    assurance = Assurance(settings, store, Mock(), clock)
    assurance.sampler = sampler = Mock()
    assurance.observers.clear()
    for _ in range(STEPS):
        clock.sleep(step)
        readings = map(Reading, random.normal(20, 1, len(kpis)).tolist())
        sampler.sample.return_value = Sample(clock.now(), dict(zip(kpis, readings, strict=True)))
        assurance.step()
        began = time.process_time()
        assurance.learning.observe(assurance.situation())
        for chore, _ in assurance.learning.timers[1:]:
            chore()
        spent += time.process_time() - began
    assurance.learning.close()
    history = History(store, lambda: None)
    print(f"recording and writing: {1e3 * spent / STEPS:.2f} ms a step")
    print(f"history: {history.size() / STEPS * 86_400 / step / 1e6:.1f} MB a day")
    past = random.normal(20, 1, (MEMORY_STEPS, intents))
    history.write(list(map(kpi_series, kpis[:intents])), round(clock.now() / step) - len(past), step, past)
    warm_up, _ = Assurance(settings, store, Mock(), clock).learning.timers[0]
    began = time.process_time()
    warm_up()
    print(f"warm-up: {time.process_time() - began:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]), scratch)
