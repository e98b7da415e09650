"""A healthy network in which things come near to going wrong, and how often the controller cries wolf."""

import random
from collections import Counter
from typing import Any

from mild_lab.bench.scenarios import Episode
from mild_lab.bench.sites import lab_site
from mild_lab.bench.trial import Rig, violations
from mild_lab.labels import Row
from mild_lab.schedule import mimics


def healthy_episode(seed: int) -> Episode:
    luck = random.Random(f"healthy/{seed}").getrandbits(64)
    return Episode(lab_site(), luck, background=(0, 0), onset=0, faults=(), cut=None, steps=0)


def count_alarms(rig: Rig, episode: Episode, steps: int) -> dict[str, Any]:
    """Nothing is approved. `violation_s` shows whether the run was as healthy as it was meant to be."""
    rows: dict[int, Row] = {}
    kinds: Counter[str] = Counter()

    def watch(seconds: float) -> None:
        for _ in range(round(seconds)):
            rows[len(rows)] = rig.step()

    for mimic in mimics(episode.site.layout, episode.luck):
        rig.faults.set_background(mimic.load, mimic.cache_megabytes)
        watch(mimic.quiet)
        rig.start([mimic.fault], None)
        watch(mimic.fault.ramp + mimic.plateau)
        rig.faults.heal()
        kinds[mimic.fault.kind] += 1
        if len(rows) >= steps:
            break
    return {
        "steps": len(rows),
        "mimics": dict(kinds),
        "violation_s": len({step for goal in episode.site.goals.values() for step in violations(goal, rows)}),
        "incidents": rig.incident_count(),
        "suggestions": len(rig.remediations()),
    }
