"""Switches, hosts, and links with their health."""

from functools import lru_cache
from typing import Any

from apiflask import APIBlueprint
from flask import Response

from mild_runtime.assurance import Assurance
from mild_runtime.intents.config import Forwarding, Mode
from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import LinkState, Role
from mild_runtime.northbound.schemas import encode, encoded_reply
from mild_runtime.northbound.status import forwarding
from mild_runtime.records import Record
from mild_runtime.telemetry.link_health import HopHealth


class PortView(Record):
    number: int
    name: str
    up: bool
    role: Role


class SwitchView(Record):
    name: str
    dpid: str
    """In decimal, as text: JSON readers round numbers of 64 bits."""
    connected: bool
    in_sync: bool
    fault: str | None
    has_meters: bool
    has_failover_groups: bool
    ports: list[PortView]


class LinkView(Record):
    name: str
    ends: tuple[str, str]
    switches: tuple[str, str]
    state: LinkState
    declared: bool
    health: tuple[HopHealth, HopHealth]
    """From the first end to the second, and back."""


class HostView(Record):
    name: str | None
    mac: str
    vlan: int | None
    addresses: list[str]
    at: str
    switch: str


class Topology(Record):
    mode: Mode
    forwarding: Forwarding
    notice: str | None
    """Why nothing is written to the switches."""
    switches: list[SwitchView]
    links: list[LinkView]
    hosts: list[HostView]


def blueprint(assurance: Assurance) -> APIBlueprint:
    api = APIBlueprint("topology", __name__)

    @lru_cache(1)
    def encoded(*_basis: object) -> bytes:
        return encode(_topology(assurance))

    @api.get("/topology")
    @api.output(Topology)
    def get_topology() -> Response:
        """Switches, hosts, and links with their health."""
        # Every open console asks after each step. What has no version of its own is at most a second old.
        network, second = assurance.network, int(assurance.scheduler.now())
        in_sync = tuple(map(assurance.fabric.in_sync, network.switches))
        return encoded_reply(
            encoded(assurance.steps, network.version, assurance.config.mode, in_sync, second)
        )

    return api


def _topology(assurance: Assurance) -> dict[str, Any]:
    network, fabric, health = assurance.network, assurance.fabric, assurance.situation().sample.health_of

    def switch_view(dpid: int) -> dict[str, Any]:
        known = network.switches.get(dpid)
        return {
            "name": network.name(dpid),
            "dpid": str(dpid),
            "connected": bool(known and known.connected),
            "in_sync": fabric.in_sync(dpid),
            "fault": fabric.fault(dpid),
            "has_meters": bool(known and known.features.meters),
            "has_failover_groups": bool(known and known.features.failover),
            "ports": [
                {"number": n, "name": port.name, "up": port.up, "role": port.role}
                for n, port in sorted(known.ports.items())
            ]
            if known
            else [],
        }

    def link_view(a: Endpoint, b: Endpoint, state: LinkState) -> dict[str, Any]:
        ends = network.port_name(a), network.port_name(b)
        declared = a in network.declared and network.declared[a][0] == b
        return {
            "name": "-".join(ends),
            "ends": ends,
            "switches": (network.name(a.dpid), network.name(b.dpid)),
            "state": state,
            "declared": declared,
            "health": (health(a), health(b)),
        }

    links = {(a, b): LinkState.DOWN for a, (b, _) in network.declared.items() if a < b}
    links |= {(link.a, link.b): link.state for link in network.links}
    return {
        "mode": assurance.config.mode,
        "forwarding": forwarding(assurance),
        "notice": fabric.hands_off,
        "switches": [switch_view(dpid) for dpid in sorted(network.switches.keys() | network.names.keys())],
        "links": [link_view(a, b, state) for (a, b), state in sorted(links.items())],
        "hosts": [
            {
                "name": next(filter(None, map(network.hosts.names.get, host.addresses)), None),
                "mac": host.key.mac,
                "vlan": host.key.vlan,
                "addresses": list(map(str, host.addresses)),
                "at": network.port_name(host.at),
                "switch": network.name(host.at.dpid),
            }
            for host in network.hosts
        ],
    }
