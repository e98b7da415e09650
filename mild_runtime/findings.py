"""What works against the intents: each other, the links' capacity, or rules that others have changed."""

import math
from collections import defaultdict
from collections.abc import Iterator
from enum import StrEnum
from itertools import combinations

from mild_runtime.intents.config import Config, Mode
from mild_runtime.intents.objective import Objective
from mild_runtime.network.classes import Classes
from mild_runtime.network.description import Description, Endpoint
from mild_runtime.network.fabric import Fabric
from mild_runtime.network.graph import Network, Port
from mild_runtime.network.paths import Paths
from mild_runtime.network.routes import Routes
from mild_runtime.network.rules import COOKIE, COOKIE_MASK
from mild_runtime.records import Record, moment
from mild_runtime.units import format_rate

_SHOWN_FOR_S = 3600.0


class Problem(StrEnum):
    CONFLICT = "conflict"
    DOES_NOT_FIT = "does_not_fit"
    RULES_CHANGED = "rules_changed"
    SHADOWED = "shadowed"
    LEFT_BEHIND = "left_behind"
    CAP_NOT_ENFORCED = "cap_not_enforced"


class Finding(Record):
    kind: Problem
    subject: str
    message: str


def conflicts(config: Config, network: Network, classes: Classes, routes: Routes) -> list[Finding]:
    return [*_contradictions(config, classes), *_overbooked(config, network, classes, routes)]


def declared_conflicts(config: Config, description: Description) -> list[Finding]:
    """From the files alone, as if the network were just as they say."""
    network, classes = Network(description, None, 0), Classes(config)
    for dpid in network.names:
        network.connect(
            dpid, {end.port: Port("", up=True) for end in network.declared if end.dpid == dpid}, 0
        )
    network.assume_declared_links(0)
    return conflicts(config, network, classes, Routes(network, classes, Paths(network)))


def interference(config: Config, fabric: Fabric, now: float) -> Iterator[Finding]:
    name = fabric.network.name
    for dpid, (when, count) in fabric.tampered.items():
        if now - when < _SHOWN_FOR_S:
            message = (
                f"someone else changed {count} of our rules, found at {moment(when):%F %T} UTC and put back"
            )
            yield Finding(kind=Problem.RULES_CHANGED, subject=f"switch {name(dpid)}", message=message)
    for dpid, flows in fabric.shadows.items():
        for flow in flows:
            message = f"a flow that is not ours takes packets from ours, and is left in place: {flow}"
            yield Finding(kind=Problem.SHADOWED, subject=f"switch {name(dpid)}", message=message)
    for dpid in fabric.abandoned:
        message = (
            "our forwarding rules from an earlier run outrank the other app's, and are not kept up. Set "
            "network.forwarding, or remove them with: ovs-ofctl -O OpenFlow13 del-flows BRIDGE "
            f"cookie={COOKIE:#x}/{COOKIE_MASK:#x}"
        )
        yield Finding(kind=Problem.LEFT_BEHIND, subject=f"switch {name(dpid)}", message=message)
    for intent, declared in config.intents.items():
        if declared.cap and (why := _why_not_capped(intent, config, fabric)):
            yield Finding(
                kind=Problem.CAP_NOT_ENFORCED,
                subject=f"intent {intent}",
                message=f"its cap is not applied: {why}",
            )


def _why_not_capped(name: str, config: Config, fabric: Fabric) -> str | None:
    intent, network = config.intents[name], fabric.network
    assert intent.traffic
    if config.mode is Mode.OBSERVE or not fabric.blueprint.managed:
        return "caps need managed forwarding, and a mode other than observe"
    for source in network.hosts.within(intent.traffic.source):
        if fabric.in_sync(source.at.dpid) and not network.switches[source.at.dpid].features.meters:
            return f"switch {network.name(source.at.dpid)} has no meters, or refused one"
    return None


def _contradictions(config: Config, classes: Classes) -> Iterator[Finding]:
    on_one_kpi: dict[object, dict[Objective, str]] = defaultdict(dict)
    for name, intent in config.intents.items():
        if objective := intent.objective:
            traffic = None if objective.kpi in config.kpis else classes.of_intent[name][0].id
            on_one_kpi[objective.kpi, traffic].setdefault(objective, name)
        for other in classes.of_intent[name][0].intents if intent.cap else ():
            declared = config.intents[other].traffic
            if intent.cap and declared and declared.needs and declared.needs > intent.cap:
                cap, needs = format_rate(intent.cap), format_rate(declared.needs)
                message = f"its cap of {cap} is below the {needs} that {other} needs for the same traffic"
                yield Finding(kind=Problem.CONFLICT, subject=f"intent {name}", message=message)
    for objectives in on_one_kpi.values():
        for one, other_objective in combinations(objectives, 2):
            # Two half-lines or points meet, if at all, at or right beside one of their limits.
            limits = (one.limit, other_objective.limit)
            near = [math.nextafter(limit, side) for limit in limits for side in (-math.inf, limit, math.inf)]
            if not any(one.holds(value) and other_objective.holds(value) for value in near):
                message = f"{one} and {other_objective} ({objectives[other_objective]}) cannot both hold"
                yield Finding(kind=Problem.CONFLICT, subject=f"intent {objectives[one]}", message=message)


def _overbooked(config: Config, network: Network, classes: Classes, routes: Routes) -> Iterator[Finding]:
    needs: dict[Endpoint, dict[int, float]] = defaultdict(dict)
    names: dict[Endpoint, list[str]] = defaultdict(list)
    for name, intent in config.intents.items():
        if intent.traffic and intent.traffic.needs:
            requests = classes.of_intent[name][0]
            paths = [set(route.hops or ()) for route in routes.of_class(requests)]
            # With several paths, only a link that all of them take is sure to carry the whole need.
            for hop in set.intersection(*paths) if paths else ():
                needs[hop][requests.id] = max(needs[hop].get(requests.id, 0), intent.traffic.needs)
                names[hop].append(name)
    for hop, rates in needs.items():
        link, total = network.link_at[hop], sum(rates.values())
        if (facts := network.facts(link)) and facts.capacity and total > facts.capacity:
            carries, needed = format_rate(facts.capacity), format_rate(total)
            message = f"it carries {carries}, but {needed} is needed by {', '.join(names[hop])}"
            yield Finding(
                kind=Problem.DOES_NOT_FIT, subject=f"link {network.link_name(link)}", message=message
            )
