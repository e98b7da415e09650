"""What goes wrong in each scenario. A seed draws the place, the size and the speed."""

import random
from dataclasses import dataclass

from mild_lab.bench.sites import Ground, Site
from mild_lab.faults import KINDS, Fault

STEPS_TO_BREACH = (20, 90)
"""From a gradual fault's onset, when nothing is done. A draw outside this is made again."""
STEPS_AFTER = 60
"""A run goes on for this long after that breach, a cut, or a mimic's levelling off."""
_SECONDS_TO_SIZE_ONE = (20, 130)
_FULL_SIZE, _MIMIC_SIZE = (1.25, 1.6), (0.15, 0.75)
LINK_FAULTS = ("cross_traffic", "link_loss")
_HOST_FAULTS = ("cpu_starvation", "slow_api", "slow_ingest")


@dataclass(frozen=True)
class Scenario:
    kinds: tuple[tuple[str, ...], ...] = ()
    """One fault is drawn from each. With none, a link is cut."""
    detour: bool = True
    benign: bool = False


SCENARIOS = {
    "congestion": Scenario((("cross_traffic",),)),
    "congestion_no_detour": Scenario((("cross_traffic",),), detour=False),
    "loss": Scenario((("link_loss",),)),
    "link_cut": Scenario(),
    "cpu_starvation": Scenario((("cpu_starvation",),)),
    "benign_mimic": Scenario((LINK_FAULTS,), benign=True),
    "two_faults": Scenario((LINK_FAULTS, _HOST_FAULTS)),
}
FIXABLE = ("congestion", "congestion_no_detour", "loss")
"""Gradual, and within the network's power."""


@dataclass(frozen=True)
class Episode:
    site: Site
    luck: int
    """Seeds the simulator."""
    background: tuple[float, float]
    onset: int
    faults: tuple[Fault, ...]
    cut: str | None
    steps: int
    """After the onset."""


def draw_episode(scenario: Scenario, ground: Ground, chance: random.Random) -> Episode:
    """For a fault that is to breach, `steps` is the longest that it may take."""
    site = ground.site(chance, scenario.detour)
    link = chance.choice(site.layout.lab.fault_links).end
    faults = [draw_fault(chance.choice(kinds), scenario.benign, link, chance) for kinds in scenario.kinds]
    before = round(faults[0].ramp) if scenario.benign else STEPS_TO_BREACH[1] if faults else 0
    return Episode(
        site,
        luck=chance.getrandbits(64),
        background=draw_background(chance),
        onset=chance.randint(25, 35),
        faults=tuple(faults),
        cut=None if faults else link,
        steps=before + STEPS_AFTER,
    )


def draw_fault(kind: str, benign: bool, link: str, chance: random.Random) -> Fault:
    """A mimic grows just as the real thing does, but levels off."""
    size = chance.uniform(*_MIMIC_SIZE if benign else _FULL_SIZE)
    ramp = size * chance.uniform(*_SECONDS_TO_SIZE_ONE)
    return Fault(kind, size, ramp, link if KINDS[kind].target == "link" else None)


def draw_background(chance: random.Random) -> tuple[float, float]:
    """The share by which users are busier than usual, and the megabytes in a cache."""
    return chance.uniform(-0.1, 0.12), chance.uniform(0, 30)
