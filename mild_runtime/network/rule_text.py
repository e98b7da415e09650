"""Changes to rules in words close to those of ovs-ofctl."""

from mild_runtime.network.rules import (
    CONTROLLER,
    IN_PORT,
    Change,
    DeleteFlow,
    DeleteGroup,
    DeleteMeter,
    Flow,
    FlowKey,
    Match,
    SetFlow,
    SetGroup,
    SetMeter,
)

_HEXADECIMAL = ("metadata", "eth_type", "vlan_vid")


def describe_change(change: Change) -> str:
    match change:
        case SetFlow(key, flow):
            return f"set flow cookie={flow.cookie:#x},{describe_key(key)} actions={_actions(flow)}"
        case DeleteFlow(key):
            return f"delete flow {describe_key(key)}"
        case SetMeter(number, rate, _):
            return f"set meter {number} kbps drop rate={rate}"
        case DeleteMeter(number):
            return f"delete meter {number}"
        case SetGroup(number, buckets, _):
            listed = (
                f"bucket=watch_port:{b.watch},{_label(b.set_destination)}{_output(b.output)}" for b in buckets
            )
            return f"set group {number} type=ff,{','.join(listed)}"
        case DeleteGroup(number):
            return f"delete group {number}"


def _match(fields: Match) -> str:
    def text(name: str, value: object) -> str:
        parts = value if isinstance(value, tuple) else (value,)
        return "/".join(f"{part:#x}" if name in _HEXADECIMAL else str(part) for part in parts)

    return ",".join(f"{name}={text(name, value)}" for name, value in fields)


def describe_key(key: FlowKey) -> str:
    return f"table={key.table:d},priority={key.priority},{_match(key.match)}".rstrip(",")


def _label(address: str | None) -> str:
    return f"set_field:{address}->eth_dst," if address else ""


def _output(port: int) -> str:
    return {CONTROLLER: "controller", IN_PORT: "in_port"}.get(port, f"output:{port}")


def _actions(flow: Flow) -> str:
    parts = [
        flow.meter and f"meter:{flow.meter}",
        _label(flow.set_destination) + ",".join(map(_output, flow.copy_to)),
        flow.output and f"write_actions({_output(flow.output)})",
        flow.group and f"write_actions(group:{flow.group})",
        flow.metadata and "write_metadata:{:#x}/{:#x}".format(*flow.metadata),
        flow.goto and f"goto_table:{flow.goto:d}",
    ]
    return ",".join(str(part) for part in parts if part) or "drop"
