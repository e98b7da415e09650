"""The runtime's `Switches`, answered straight from the simulated network."""

import struct
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from mild_lab.sim.dataplane import Dataplane
from mild_lab.sim.lanes import Tally
from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import Features
from mild_runtime.network.pipeline import PORT_BITS
from mild_runtime.network.rules import Change, Kind, Table, Tables
from mild_runtime.network.switches import FlowCount, PortStatsReply

# ofp_port_stats: the port, bytes received and sent, and its age.
_PORT_STATS = struct.Struct("!I20xQQ64xII")
Counted = dict[Endpoint, dict[int, tuple[float, Tally]]]
"""The birth and the traffic of each flow that counts, by port and class."""


def port_stats(network: Dataplane, dpid: int, age: float, seconds_to_go: float = 0) -> list[bytes]:
    lifetime = divmod(int(age * 1e9), 10**9)
    return [
        _PORT_STATS.pack(
            end.port,
            network.received[end].bytes(seconds_to_go),
            network.sent[end].bytes(seconds_to_go),
            *lifetime,
        )
        for end in network.ports[dpid]
    ]


class DirectSwitches:
    """`age` gives the seconds that the network has run, and `send` takes each frame that leaves a port."""

    def __init__(
        self, network: Dataplane, age: Callable[[], float], send: Callable[[Endpoint, bytes], None]
    ) -> None:
        self._network = network
        self._age = age
        self._send = send
        self._counted: tuple[int, Counted] = (-1, {})

    def change(self, changes: Mapping[int, Sequence[Change]]) -> dict[int, str]:
        for dpid, own in changes.items():
            for change in own:
                self._network.apply(dpid, change, self._age())
        return {}

    def read_tables(self, dpids: Collection[int], kind: Kind | None = None) -> dict[int, Tables]:
        def copy(tables: Tables) -> Tables:
            flows = (
                tables.flows.copy()
                if kind is None
                else {key: flow for key, flow in tables.flows.items() if flow.ours and flow.kind == kind}
            )
            return Tables(flows, tables.meters.copy(), tables.groups.copy())

        return {dpid: copy(self._network.tables[dpid]) for dpid in dpids}

    def read_port_stats(self, dpids: Collection[int], timeout: float) -> dict[int, PortStatsReply]:
        age = self._age()
        return {dpid: PortStatsReply(age, b"".join(port_stats(self._network, dpid, age))) for dpid in dpids}

    def read_flow_counts(self, dpids: Collection[int], timeout: float) -> dict[int, list[FlowCount]]:
        counts: dict[int, list[FlowCount]] = {dpid: [] for dpid in dpids}
        for hop, tallies in self.counted().items():
            for traffic, (born, tally) in tallies.items() if hop.dpid in counts else ():
                counts[hop.dpid].append(
                    FlowCount(traffic << 32 | hop.port, tally.bytes(0), self._age() - born)
                )
        return counts

    def emit(self, dpid: int, frame: bytes, sources: Mapping[int, bytes]) -> bool:
        for port, source in sources.items():
            self._send(Endpoint(dpid, port), frame[:6] + source + frame[12:])
        return True

    def features(self, dpid: int) -> Features:
        return Features(meters=True, failover=True)

    def counted(self) -> Counted:
        network = self._network
        if self._counted[0] != network.version:
            counted: Counted = defaultdict(dict)
            for dpid, tables in network.tables.items():
                for key, flow in tables.flows.items():
                    if key.table == Table.EGRESS and flow.ours and (value := dict(key.match).get("metadata")):
                        value = value[0] if isinstance(value, tuple) else value
                        counted[Endpoint(dpid, value & PORT_BITS)][value >> 32] = network.flow_counters[dpid][
                            key
                        ]
            self._counted = (network.version, counted)
        return self._counted[1]
