"""What a recording injects, in which order and how hard, from a seed."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from mild_lab.faults import KINDS, Fault, possible_kinds
from mild_lab.layout import Layout

_MIMICS_A_ROUND = 3


@dataclass(frozen=True)
class Episode:
    """Times are in seconds."""

    load: float
    cache_megabytes: float
    quiet: float
    """Before the fault."""
    fault: Fault
    plateau: float
    """The longest that the fault stays at its full size."""
    linger: float
    """How long the fault goes on once an objective has broken."""
    fade: float
    """Zero ends the fault at once, as a reroute does."""


def episodes(layout: Layout, seed: int) -> Iterator[Episode]:
    """Rounds of every kind once, in random order, among mimics: harmful kinds that level off early."""
    chance = random.Random(seed)
    kinds = possible_kinds(layout)
    harmful = [kind for kind in kinds if KINDS[kind].harmful]
    # Congestion is what a reroute is for, so it comes twice.
    full_size = [*kinds, *(kind for kind in kinds if kind == "cross_traffic")]
    while True:
        plan = [(kind, False) for kind in full_size]
        plan += [(kind, True) for kind in chance.sample(harmful, _MIMICS_A_ROUND)]
        chance.shuffle(plan)
        for kind, mimic in plan:
            yield _episode(layout, kind, mimic, chance)


def mimics(layout: Layout, seed: int) -> Iterator[Episode]:
    """Every kind at a size that is meant to break nothing."""
    chance, kinds = random.Random(seed), possible_kinds(layout)
    while True:
        for kind in chance.sample(kinds, len(kinds)):
            yield _episode(layout, kind, KINDS[kind].harmful, chance)


def _largest_mimic(kind: str) -> float:
    # Loss is a matter of luck, and a little of it can break the objective.
    return 0.35 if kind == "link_loss" else 0.65


def _episode(layout: Layout, kind: str, mimic: bool, chance: random.Random) -> Episode:
    link = chance.choice(layout.lab.fault_links).end if KINDS[kind].target == "link" else None
    seconds_to_size_one = chance.uniform(22, 70)
    if mimic:
        size, plateau = chance.uniform(0.1, _largest_mimic(kind)), chance.uniform(10, 40)
    elif KINDS[kind].harmful:
        size, plateau = chance.uniform(1.25, 1.6), 20
    else:
        size, plateau = chance.uniform(0.5, 1), chance.uniform(6, 16)
        seconds_to_size_one /= 3
    return Episode(
        load=chance.uniform(-0.1, 0.12),
        cache_megabytes=chance.uniform(0, 30),
        quiet=chance.uniform(8, 28),
        fault=Fault(kind, size, size * seconds_to_size_one, link),
        plateau=plateau,
        linger=chance.uniform(2, 10),
        fade=chance.choice([0, 0, chance.uniform(3, 10)]),
    )
