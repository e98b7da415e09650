"""A labelled data set from the simulator, with more slow faults and long mimics than a lab has time for."""

import json
import random
from pathlib import Path

import pandas as pd

from mild_lab.bench.scenarios import LINK_FAULTS, STEPS_AFTER, draw_background, draw_fault
from mild_lab.bench.sites import lab_site
from mild_lab.faults import KINDS
from mild_lab.labels import Row, failure_times, label, recovered
from mild_lab.recorder import KPIS
from mild_lab.sim.simulation import Simulation
from mild_lab.sim.world import World

# The network's faults are the ones to act on, so they come most often.
_KINDS = [*KINDS, *3 * LINK_FAULTS]
_MIMIC_SHARE = 0.45
_QUIET_STEPS, _LINGER_STEPS = (12, 30), (2, 10)


def record(out: Path, steps: int, seed: int) -> None:
    """Its seeds are apart from those that the benchmark tunes on or reports."""
    site, chance = lab_site(), random.Random(f"training/{seed}")
    simulation = Simulation(
        World(site.layout, chance.getrandbits(64)), site.settings(mode="observe", forecast=False)
    )
    rows: list[Row] = []
    events: dict[str, list[object]] = {name: [] for name in site.goals}

    def watch(how_many: int) -> None:
        for _ in range(how_many):
            simulation.step()
            kpis = simulation.assurance.situation().sample.kpis
            rows.append({"t": len(rows), **{name: kpis[name].value for name in KPIS}})

    latest = max(goal.breach_steps for goal in site.goals.values())
    while len(rows) < steps:
        simulation.world.set_background(*draw_background(chance))
        watch(chance.randint(*_QUIET_STEPS))
        kind, first = chance.choice(_KINDS), len(rows) - 1
        benign = not KINDS[kind].harmful or chance.random() < _MIMIC_SHARE
        fault = draw_fault(kind, benign, chance.choice(site.layout.lab.fault_links).end, chance)
        simulation.world.inject(fault)
        for _ in range(round(fault.ramp) + STEPS_AFTER):
            watch(1)
            if failure_times(site.goals, rows[-latest:]):
                watch(chance.randint(*_LINGER_STEPS))
                break
        simulation.world.heal()
        watch(latest)
        while not recovered(site.goals, rows):
            watch(1)
        for name, event in label(kind, site.goals, rows[first:]).items():
            events[name].append(event)
    pd.DataFrame(rows).round(2).to_csv(out / "dataset.csv.gz", index=False)
    (out / "events_by_intent.json").write_text(json.dumps(events))
