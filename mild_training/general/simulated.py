"""Runs of the simulator on random networks. The benchmark's own networks and seeds are not among them."""

import random
from collections import defaultdict
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.signal import lfilter

from mild_lab.bench.scenarios import LINK_FAULTS, draw_background
from mild_lab.bench.sites import Backbone, Site
from mild_lab.faults import KINDS, Fault
from mild_lab.labels import Row, failure_times, recovered
from mild_lab.sim.simulation import Simulation
from mild_lab.sim.world import World
from mild_runtime.forecast.features import Array
from mild_runtime.network.description import Description
from mild_training.general.runs import Disturbance

STEPS = 1500
# The network's faults are the ones to act on, so they come most often.
_KINDS = [*KINDS, *4 * LINK_FAULTS, "link_loss", "link_loss"]
_SECOND_FAULT_SHARE, _LONGEST_RECOVERY = 0.08, 120


class Recording(NamedTuple):
    """Of the lab's services, simulated or real. It has no objectives yet."""

    columns: dict[str, Array]
    disturbances: list[Disturbance]


def simulate(seed: int, steps: int = STEPS) -> Recording:
    chance = random.Random(f"general/{seed}")
    site = _draw_site(chance)
    world = World(site.layout, chance.getrandbits(64), site.demand)
    simulation = Simulation(world, site.settings(mode="observe", forecast=False))
    rows: list[Row] = []
    disturbances = []

    def watch(how_many: int) -> None:
        for _ in range(how_many):
            simulation.step()
            kpis = simulation.assurance.situation().sample.kpis
            rows.append({"t": len(rows), **{name: reading.value for name, reading in kpis.items()}})

    mimic_share = chance.choice([0.25, 0.5, 0.5, 0.9])
    while len(rows) < steps:
        world.set_background(*draw_background(chance))
        watch(chance.randint(12, 70))
        link, start = site.layout.lab.fault_links[0].end, len(rows)
        kinds = chance.sample(_KINDS, 1 + (chance.random() < _SECOND_FAULT_SHARE))
        faults = [_draw_fault(kind, chance.random() < mimic_share, link, chance) for kind in kinds]
        for fault in faults:
            world.inject(fault)
        for _ in range(round(faults[0].ramp) + chance.randint(10, 60)):
            watch(1)
            if failure_times(site.goals, rows[-3:]):
                watch(chance.randint(2, 25))
                break
        world.heal()
        disturbances.append(Disturbance(start, len(rows), tuple(site.goals), cause_of(kinds[0])))
        for _ in range(_LONGEST_RECOVERY):
            if not recovered(site.goals, rows):
                watch(1)
    columns = {name: np.array([row.get(name) for row in rows], float) for name in rows[-1]}
    return Recording(columns, disturbances)


def cause_of(kind: str) -> str | None:
    return None if KINDS[kind].target in ("link", "client") else KINDS[kind].target


def _draw_fault(kind: str, benign: bool, link: str, chance: random.Random) -> Fault:
    """Size 1 is about where an objective breaks. Some sizes are near it, on either side."""
    size = chance.uniform(0.1, 0.75) if benign or not KINDS[kind].harmful else chance.uniform(1.1, 1.8)
    size = chance.uniform(0.7, 1.2) if chance.random() < 0.06 else size
    seconds_to_size_one = chance.uniform(15, 150) if chance.random() < 0.9 else chance.uniform(0, 15)
    return Fault(kind, size, size * seconds_to_size_one, link if KINDS[kind].target == "link" else None)


def _draw_site(chance: random.Random) -> Site:
    """A ring with chords, of slow or fast links, near or far, with or without other people's traffic."""
    size = chance.randint(3, 6)
    graph = nx.cycle_graph(size)
    graph.add_edges_from(chance.sample(range(size), 2) for _ in range(chance.randint(0, 1)))
    slow, far = chance.random() < 0.5, chance.random() < 0.3
    capacity = chance.uniform(1.2e6, 2.2e6) if slow else 10 ** chance.uniform(6.5, 10)
    ports: dict[int, count[int]] = defaultdict(lambda: count(1))
    links = [
        {
            "ends": [f"s{end}:{next(ports[end])}" for end in ends],
            "capacity": f"{capacity * chance.choice([1, 1, 1, 1 if slow else 4]):.0f}bit/s",
            "cost": chance.randint(10, 30),
            "delay": f"{chance.uniform(0.1, 12) if far else 0.01:.2f}ms",
        }
        for ends in graph.edges
    ]
    switches = {f"s{number}": {"dpid": number + 1} for number in graph}
    description = Description.model_validate({"switches": switches, "links": links})
    matrices = _draw_matrices(size, chance) if chance.random() < (0.15 if slow else 0.75) else None
    site = Backbone(description, matrices).site(chance, detour=True)
    if not site.demand:
        return site
    rates = site.demand.bits_per_second * chance.uniform(0.2, 0.6 if slow else 1.2)
    return replace(site, demand=replace(site.demand, bits_per_second=rates))


def _draw_matrices(size: int, chance: random.Random) -> Array:
    """Gravity, with a common cycle, and wander and bursts for each pair."""
    draw, shape = np.random.default_rng(chance.getrandbits(64)), (STEPS, size, size)
    mass = draw.lognormal(0, 0.6, size)
    cycle = 1 + draw.uniform(0, 0.4) * np.sin(2 * np.pi * np.arange(STEPS) / draw.uniform(150, 1500))
    wander = lfilter([1], [1, -0.9], draw.normal(0, draw.uniform(0.01, 0.1), shape), axis=0)
    bursts = lfilter([1], [1, -0.6], draw.exponential(1, shape) * (draw.random(shape) < 0.004), axis=0)
    return np.asarray(np.outer(mass, mass) * cycle[:, None, None] * (np.exp(wander) + bursts))
