"""How fast the simulator is, and how close to the lab."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from mild_lab.bench.sites import Site, lab_site
from mild_lab.faults import Fault
from mild_lab.labels import Row, failure_times
from mild_lab.sim.simulation import Simulation
from mild_lab.sim.world import World
from mild_runtime.errors import InputError
from mild_runtime.forecast.bundle import load_bundle
from mild_runtime.intents.settings import Settings
from mild_runtime.telemetry.tables import read_table

_KPIS = ["api_latency", "analytics_tput", "telemetry_queue", "cpu_pct", "snet", "sri"]
_WARM_UP_STEPS = 15
_TIMED_ROUNDS, _QUIET_STEPS, _FAULTY_STEPS = 10, 200, 100


def speed(model: Path | None) -> float:
    """With the model, through a congestion every five minutes that is foreseen, rerouted and released."""
    site = lab_site()
    simulation = Simulation(
        World(site.layout, 0),
        replace(site.settings(mode="auto"), bundle=load_bundle(model) if model else None),
    )
    started = time.process_time()
    for _ in range(_TIMED_ROUNDS):
        simulation.run(_QUIET_STEPS)
        simulation.world.inject(Fault("cross_traffic"))
        simulation.run(_FAULTY_STEPS)
        simulation.world.heal()
    return _TIMED_ROUNDS * (_QUIET_STEPS + _FAULTY_STEPS) / (time.process_time() - started)


def compare(recordings: Sequence[Path]) -> pd.DataFrame:
    """Plays each recorded fault again. KPIs are means while it grew, up to the lab's failure."""
    site = lab_site()
    table = pd.DataFrame(each for folder in recordings for each in _replays(folder, site))
    if table.empty:
        raise InputError("the recordings hold no faults")
    groups = table.groupby(["kind", "where"])
    counts = groups.steps_to_failure.agg(faults="size", failures="count")
    return counts.join(groups.steps_to_failure.median()).join(groups[_KPIS].mean())


def _replays(folder: Path, site: Site) -> Iterator[dict[str, Any]]:
    recorded, settings = _recorded_rows(folder), site.settings(mode="observe")
    for start, end, fault in _injections(folder / "injections.json"):
        lab = [row for row in recorded if start < (row["t"] or 0) <= end]
        simulated = _simulate(site, settings, fault, start, end)
        failed = {
            where: min(failure_times(site.goals, rows).values(), default=None)
            for where, rows in (("lab", lab), ("simulator", simulated))
        }
        last = min(start + fault.ramp, failed["lab"] or end)
        for where, rows in (("lab", lab), ("simulator", simulated)):
            growing = pd.DataFrame(rows, columns=["t", *_KPIS], dtype=float).query(f"t <= {last}")
            steps = (at := failed[where]) and at - start
            yield {
                "kind": fault.kind,
                "where": where,
                "steps_to_failure": steps,
                **{name: growing[name].mean() for name in _KPIS},
            }


def _simulate(site: Site, settings: Settings, fault: Fault, start: int, end: int) -> list[Row]:
    simulation = Simulation(World(site.layout, seed=start), settings)
    simulation.run(_WARM_UP_STEPS)
    simulation.world.inject(fault)
    rows: list[Row] = []
    for step in range(start + 1, end + 1):
        simulation.step()
        kpis = simulation.assurance.situation().sample.kpis
        rows.append({"t": step, **{name: kpis[name].value for name in _KPIS}})
    return rows


def _recorded_rows(folder: Path) -> list[Row]:
    frame = read_table(folder).values
    return [
        {str(name): value for name, value in row.items() if not pd.isna(value)}
        for row in frame.reset_index().to_dict("records")
    ]


def _injections(path: Path) -> list[tuple[int, int, Fault]]:
    try:
        return [(each.pop("start"), each.pop("end"), Fault(**each)) for each in json.loads(path.read_bytes())]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path}: not as `mild lab record` writes it: {error}") from None
