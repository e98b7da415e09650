"""What it costs to poll every port of a ring of switches once a second."""

import asyncio
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from mild_lab.errors import LabError
from mild_lab.speed import contenders
from mild_lab.speed.contenders import Contender
from mild_lab.speed.fleet import Fleet
from mild_lab.speed.shapes import ring


@dataclass(frozen=True)
class Watching:
    program: str
    switches: int
    ready_s: float
    """Until every switch is polled and, for mild, every port is discovered."""
    core_percent: float
    cpu_ms_a_round: float
    """For one answer from every switch, which is fair to a program that cannot keep up."""
    rounds_a_second: float
    late_steps: int | None
    peak_memory_mb: float
    scrape_cpu_ms: float | None


def watch(program: str, switches: int, ports: int, seconds: int, gauge: Path) -> Watching:
    """`program` is mild, gauge or bare. Mild also discovers the ring, forwards over it and probes it."""
    network = ring(switches, ports)
    with TemporaryDirectory() as name:
        folder = Path(name)
        running: AbstractContextManager[Contender]
        if program == "gauge":
            running = contenders.gauge(folder, gauge, network, ports)
        else:
            running = (
                contenders.mild(folder, {"step": "1s"})
                if program == "mild"
                else contenders.bare_monitor(folder)
            )
        fleet = Fleet(network)
        with running as contender:
            return asyncio.run(_watch(fleet, contender, seconds))


async def _watch(fleet: Fleet, contender: Contender, seconds: int) -> Watching:
    ours = contender.name == "mild"
    async with fleet.connected(contender):
        ready_s = await fleet.until(
            lambda: (
                all(each.polls for each in fleet.switches.values()) and (not ours or fleet.is_discovered())
            ),
            "discovery",
        )
        await fleet.until_quiet(2)
        before = await asyncio.to_thread(contender.totals) if ours else {}
        started, cpu_s, polls = fleet.age, contender.cpu_s(), fleet.polls
        await asyncio.sleep(seconds)
        elapsed, cpu_s, rounds = (
            fleet.age - started,
            contender.cpu_s() - cpu_s,
            (fleet.polls - polls) / len(fleet.switches),
        )
        after = await asyncio.to_thread(contender.totals) if ours else {}
        scrapes: list[float] = []
        for _ in range(min(seconds, 3) if contender.url else 0):
            await asyncio.sleep(2.3 if scrapes else 0)  # Fresh counters, so that no answer is a cached one.
            scrapes.append(_scrape_cpu_ms(contender))
    return Watching(
        contender.name,
        len(fleet.switches),
        ready_s,
        core_percent=100 * cpu_s / elapsed,
        cpu_ms_a_round=1e3 * cpu_s / max(rounds, 1),
        rounds_a_second=rounds / elapsed,
        late_steps=int(after["mild_late_steps_total"] - before["mild_late_steps_total"]) if ours else None,
        peak_memory_mb=contender.peak_memory_mb(),
        scrape_cpu_ms=median(scrapes) if scrapes else None,
    )


def _scrape_cpu_ms(contender: Contender) -> float:
    """Blocks the switches' loop, so that no answer of theirs is counted in."""
    for _ in range(100):
        cpu_s = contender.cpu_s()
        time.sleep(0.05)
        if contender.cpu_s() - cpu_s < 0.01:
            break
    cpu_s = contender.cpu_s()
    if contender.scrape().count("port=") < 2:
        raise LabError(f"{contender.name} gave no figures for its ports")
    return 1e3 * (contender.cpu_s() - cpu_s)
