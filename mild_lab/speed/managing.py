"""What it costs to discover a fat tree, forward over it, assess its intents and repair them."""

import asyncio
import math
import random
import time
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from mild_lab.errors import LabError
from mild_lab.rest import Rest
from mild_lab.speed import contenders
from mild_lab.speed.contenders import Contender
from mild_lab.speed.fleet import Fleet
from mild_lab.speed.shapes import fat_tree, paired_intents
from mild_lab.waiting import wait_for
from mild_runtime.network.description import Endpoint
from mild_runtime.network.rules import Change, Kind, SetFlow

_QUIET_S = 2.0
_Pair = tuple[str, str]


@dataclass(frozen=True)
class Managing:
    switches: int
    hosts: int
    intents: int
    rules: int
    discovered_s: float
    """Until the rules tell every link from every host port."""
    forwarding_s: float
    """Until the last rule for hosts, intents and failover is in place."""
    longest_stall_ms: float
    """The longest wait for /healthz until then."""
    core_percent: float
    assessment_cpu_ms: float
    """All that a step does once the counters are in."""
    late_steps: int
    repair_ms: float
    """From a link's failure until its intents follow new paths: the median of the failures."""
    slowest_repair_ms: float
    all_rules_ms: float
    """Until no rule is left to change, for any host or backup."""
    paths_cut: int
    paths_bridged: int
    """Those that a failover group carried meanwhile."""
    metrics_ms: float
    topology_ms: float
    intents_ms: float
    """The time to answer each of these three routes."""
    peak_memory_mb: float
    restart_s: float = 0.0
    """From the switches' return to a controller that was killed, until it is ready."""
    restart_changes: int = 0


class _Repair(NamedTuple):
    intents_ms: float
    all_ms: float
    cut: int
    bridged: int


def manage(pods: int, seconds: int, failures: int, step_s: int = 5) -> Managing:
    """The controller is told the intents, and nothing of the network."""
    network, chance = fat_tree(pods), random.Random(pods)
    intents, fleet = paired_intents(network, chance), Fleet(network)
    named = {str(host.ip.ip): name for name, host in network.hosts.items()}
    pairs = [(named[each["traffic"]["from"]], named[each["traffic"]["to"]]) for each in intents.values()]
    config, seconds = {"step": f"{step_s}s", "intents": intents}, math.ceil(seconds / step_s) * step_s
    with TemporaryDirectory() as folder:
        with contenders.mild(Path(folder), config) as contender:
            figures = asyncio.run(_manage(fleet, contender, pairs, seconds, failures, chance))
        with contenders.mild(Path(folder), config) as contender:
            restart_s, changes = asyncio.run(_restart(fleet, contender))
    return replace(figures, restart_s=restart_s, restart_changes=changes)


async def _manage(
    fleet: Fleet, contender: Contender, pairs: list[_Pair], seconds: int, failures: int, chance: random.Random
) -> Managing:
    async with fleet.connected(contender):
        with contender.timing_answers(waits := [0.0]):
            discovered_s = await fleet.until(fleet.is_discovered, "discovery")
            await fleet.until(fleet.greet, "learning hosts", every=1)
            both_ways = pairs + [(target, source) for source, target in pairs]
            await fleet.until(
                lambda: all(_path(fleet, pair) is not None for pair in both_ways), "forwarding", 1
            )
            forwarding_s = await fleet.until_quiet(_QUIET_S)
        rules = sum(len(tables.flows) for tables in fleet.network.tables.values())
        # Until links have had enough probes their figures are unknown, which is cheaper to assess.
        await asyncio.to_thread(
            wait_for,
            lambda: contender.scrape().count('.path_loss"') >= 0.99 * len(pairs),
            "probes",
            600,
            1 + len(pairs) / 200,
        )
        before = await asyncio.to_thread(contender.totals)
        started, cpu_s = fleet.age, contender.cpu_s()
        await asyncio.sleep(seconds)
        share = (contender.cpu_s() - cpu_s) / (fleet.age - started)
        gained = {
            name: value - before.get(name, 0)
            for name, value in (await asyncio.to_thread(contender.totals)).items()
        }
        answers = await asyncio.to_thread(_time_routes, contender)
        repairs = [await _fail_a_link(fleet, both_ways, chance) for _ in range(failures)]
    return Managing(
        len(fleet.switches),
        len(fleet.network.places),
        len(pairs),
        rules,
        discovered_s,
        forwarding_s,
        longest_stall_ms=1e3 * max(waits),
        core_percent=100 * share,
        assessment_cpu_ms=1e3 * gained["mild_assessment_cpu_seconds_total"] / gained["mild_steps_total"],
        late_steps=int(gained["mild_late_steps_total"]),
        repair_ms=median(each.intents_ms for each in repairs),
        slowest_repair_ms=max(each.intents_ms for each in repairs),
        all_rules_ms=median(each.all_ms for each in repairs),
        paths_cut=sum(each.cut for each in repairs),
        paths_bridged=sum(each.bridged for each in repairs),
        metrics_ms=answers["metrics"],
        topology_ms=answers["topology"],
        intents_ms=answers["intents"],
        peak_memory_mb=contender.peak_memory_mb(),
    )


async def _restart(fleet: Fleet, contender: Contender) -> tuple[float, int]:
    fleet.network.log, started = [], fleet.age
    async with fleet.connected(contender):
        await asyncio.to_thread(wait_for, _rest(contender).ready, "the restart", 600, 0.2)
        ready_s = fleet.age - started
        await fleet.until_quiet(_QUIET_S)
    return ready_s, len(fleet.network.log)


def _time_routes(contender: Contender) -> dict[str, float]:
    """Each route's first answer in a step, which no cache has shortened."""
    times = {}
    for route in ("metrics", "topology", "intents"):
        started = time.perf_counter()
        contender.scrape() if route == "metrics" else _rest(contender).get(route)
        times[route] = 1e3 * (time.perf_counter() - started)
    return times


def _rest(contender: Contender) -> Rest:
    return Rest(str(contender.url), contender.log.parent / "state" / "admin.token")


async def _fail_a_link(fleet: Fleet, pairs: list[_Pair], chance: random.Random) -> _Repair:
    """A link that intents use, drawn in proportion to how many do. It stays down."""
    network = fleet.network
    paths = {pair: _path(fleet, pair) or [] for pair in pairs}
    end = chance.choice([hop for hops in paths.values() for hop in hops])
    cut = [pair for pair, hops in paths.items() if end in hops or network.far_end[end] in hops]
    network.set_up(end, False)
    bridged = sum(_arrives(fleet, pair) for pair in cut)
    network.set_up(end, True)
    await asyncio.sleep(chance.uniform(0.2, 1))
    log, failed_at = list[tuple[float, int, Change]](), fleet.age
    network.log = log
    fleet.set_up(end, False)
    await fleet.until(lambda: log and all(_path(fleet, pair) is not None for pair in cut), "a repair")
    settled_at = await fleet.until_quiet(_QUIET_S)
    network.log = None
    if not all(_arrives(fleet, pair) for pair in cut):
        raise LabError(f"an intent stayed broken after the link at {end.dpid}:{end.port} failed")
    new_paths = {(hop.dpid, fleet.key_of(pair[1])) for pair in cut for hop in _path(fleet, pair) or ()}
    repaired_at = max(
        at
        for at, dpid, change in log
        if isinstance(change, SetFlow)
        and change.flow.kind == Kind.DESTINATION
        and (dpid, change.key) in new_paths
    )
    return _Repair(1e3 * (repaired_at - failed_at), 1e3 * (settled_at - failed_at), len(cut), bridged)


def _path(fleet: Fleet, pair: _Pair) -> list[Endpoint] | None:
    """The live links that the destination's rules lead over, or None if they do not arrive."""
    network, key = fleet.network, fleet.key_of(pair[1])
    dpid, hops = network.places[pair[0]].dpid, list[Endpoint]()
    while (flow := network.tables[dpid].flows.get(key)) and flow.output:
        hop = Endpoint(dpid, flow.output)
        if hop not in network.far_end or hop in network.down or hop in hops:
            return hops if hop == network.places[pair[1]] else None
        hops.append(hop)
        dpid = network.far_end[hop].dpid
    return None


def _arrives(fleet: Fleet, pair: _Pair) -> bool:
    """Through every table and group."""
    network = fleet.network
    walked = network.walk(pair[0], network.packet(*pair, "udp", (9, 9)))
    return [each.port for each in walked.delivered] == [network.places[pair[1]]]
