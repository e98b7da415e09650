"""Whose switches these are, and what others have done to them."""

from collections.abc import Collection

from mild_runtime.intents.config import Config, Forwarding, Mode
from mild_runtime.network.frames import LLDP
from mild_runtime.network.rule_text import describe_key
from mild_runtime.network.rules import FlowKey, Kind, Table, Tables
from mild_runtime.network.trace import overlap

_SET_THE_KEY = (
    "so nothing is written to any switch. Set network.forwarding to external to watch beside that app, "
    "or to managed to carry all traffic ourselves."
)
_MAX_FLOWS_COMPARED = 200


def why_hands_off(config: Config, other_apps: Collection[str], foreign_switch: str | None) -> str | None:
    """Why we may neither change a switch nor emit a packet."""
    declared = config.network.forwarding
    if declared is Forwarding.EXTERNAL and config.mode is Mode.OBSERVE:
        return "The mode is observe and forwarding is external, so nothing is written to any switch."
    if declared is None and other_apps:
        return f"Another forwarding app is loaded ({', '.join(other_apps)}), {_SET_THE_KEY}"
    if declared is None and foreign_switch:
        return f"Switch {foreign_switch} holds flows that are not ours, {_SET_THE_KEY}"
    return None


def we_forward(tables: Tables) -> bool:
    return any(flow.ours and flow.kind == Kind.PIPELINE for flow in tables.flows.values())


def link_ports(tables: Tables) -> list[int]:
    """The ports that our rules in a switch treat as links."""
    return [
        dict(key.match)["in_port"]
        for key, flow in tables.flows.items()
        if flow.ours
        and key.table == Table.PORT
        and flow.goto == Table.CLASSIFY
        and "in_port" in dict(key.match)
    ]


def their_flows(tables: Tables) -> list[FlowKey]:
    """But for the one that `--observe-links` adds, which forwards nothing."""
    return [
        key for key, flow in tables.flows.items() if not flow.ours and ("eth_type", LLDP) not in key.match
    ]


def shadowing(tables: Tables, wanted: Tables) -> list[str]:
    """Others' flows that take packets from ours."""
    return [
        describe_key(key)
        for key in their_flows(tables)[:_MAX_FLOWS_COMPARED]
        if any(
            own.table == key.table and own.priority <= key.priority and overlap(own.match, key.match)
            for own in wanted.flows
        )
    ]


def count_tampered(read: Tables, expected: Tables) -> int:
    """How many of our rules are missing, changed or new."""
    have, want = read.ours(), expected.ours()
    return sum(
        len({key for key, _ in getattr(have, part).items() ^ getattr(want, part).items()})
        for part in ("flows", "meters", "groups")
    )
