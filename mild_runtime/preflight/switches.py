"""The part of the preflight that only a running controller can see."""

from collections.abc import Iterator, Sequence

from mild_runtime.assurance import Assurance
from mild_runtime.findings import Problem
from mild_runtime.intents.config import Forwarding
from mild_runtime.network.graph import LinkState
from mild_runtime.preflight.checks import Check, Outcome, some_of


def check_switches(assurance: Assurance) -> list[Check]:
    if not any(switch.connected for switch in assurance.network.switches.values()):
        message = "none is connected; point one here with `ovs-vsctl set-controller BRIDGE tcp:HOST:PORT`"
        return [Check(outcome=Outcome.FAILED, subject="switches", message=message)]
    return [*_switches(assurance), *_links(assurance), *_rules(assurance)]


def _verdict(subject: str, lacking: Sequence[str], outcome: Outcome, fault: str, fine: str) -> Check:
    if lacking:
        return Check(outcome=outcome, subject=subject, message=fault.format(some_of(lacking)))
    return Check(outcome=Outcome.OK, subject=subject, message=fine)


def _switches(assurance: Assurance) -> Iterator[Check]:
    network, fabric = assurance.network, assurance.fabric
    expected = {*network.names, *(dpid for dpid, each in network.switches.items() if each.connected)}
    ready = [dpid for dpid in sorted(expected) if fabric.in_sync(dpid)]
    yield _verdict(
        "switches",
        [
            f"{network.name(dpid)} ({fabric.fault(dpid) or 'its rules are not up to date yet'})"
            for dpid in sorted(expected.difference(ready))
        ],
        Outcome.FAILED,
        "not ready: {}",
        f"{len(ready)} connected and in sync",
    )
    if not ready or not fabric.blueprint.managed:
        return  # Under external forwarding neither meters nor groups are used.
    yield _verdict(
        "meters",
        [network.name(dpid) for dpid in ready if not network.switches[dpid].features.meters],
        Outcome.WARNING,
        "none on {}, so no traffic can be limited there",
        "every switch has them",
    )
    yield _verdict(
        "groups",
        [network.name(dpid) for dpid in ready if not network.switches[dpid].features.failover],
        Outcome.WARNING,
        "no fast failover on {}, so a dead link there waits for the controller",
        "every switch has fast failover",
    )


def _links(assurance: Assurance) -> Iterator[Check]:
    network, health = assurance.network, assurance.situation().sample.health_of
    working = [link for link in network.links if link.state in (LinkState.UP, LinkState.HELD)]
    seen = {link.a for link in working if network.facts(link)}
    yield _verdict(
        "links",
        [
            f"{network.port_name(near)}-{network.port_name(far)}"
            for near, (far, _) in sorted(network.declared.items())
            if near < far and near not in seen
        ],
        Outcome.WARNING,
        "declared, but down or cabled otherwise: {}",
        f"{len(working)} up",
    )
    if working:
        yield _verdict(
            "capacities",
            sorted(
                network.link_name(link)
                for link in working
                if not ((facts := network.facts(link)) and facts.capacity) and not health(link.a).capacity
            ),
            Outcome.WARNING,
            "unknown for {}, so their load is unknown until they overflow; declare them in network.file, "
            "which `mild links --out FILE` drafts",
            "known for every link",
        )


def _rules(assurance: Assurance) -> Iterator[Check]:
    if why := assurance.fabric.hands_off:
        chosen = assurance.config.network.forwarding is Forwarding.EXTERNAL
        yield Check(outcome=Outcome.OK if chosen else Outcome.FAILED, subject="forwarding", message=why)
    elif not any(finding.kind is Problem.SHADOWED for finding in assurance.findings):
        yield Check(outcome=Outcome.OK, subject="rules", message="no other flow shadows ours")
    for finding in assurance.findings:
        repaired = finding.kind is Problem.RULES_CHANGED
        outcome = Outcome.WARNING if repaired else Outcome.FAILED
        yield Check(outcome=outcome, subject=finding.subject, message=finding.message)
