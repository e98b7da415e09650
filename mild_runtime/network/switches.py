"""What the runtime asks of the switches. `ryu_apps` answers it in OpenFlow."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from mild_runtime.network.graph import Features
from mild_runtime.network.rules import Change, Kind, Tables


class PortStatsReply(NamedTuple):
    received_at: float
    body: bytes
    """`ofp_port_stats` records as they came, for numpy to decode."""


class FlowCount(NamedTuple):
    metadata: int
    bytes: int
    age_s: float


Counts = Sequence[tuple[int, int, float]]
"""FlowCounts, or plain tuples like them, which cost a third as much."""


class Refusal(str):
    """A fault that the switch itself reported, as opposed to its silence."""


class Switches(Protocol):
    """Calls ask all the switches at once. One that fails or gives no whole answer in time is left out."""

    def change(self, changes: Mapping[int, Sequence[Change]]) -> dict[int, str]:
        """Sends changes and waits for barriers. Gives the reason for each switch that did not confirm."""

    def read_tables(self, dpids: Collection[int], kind: Kind | None = None) -> dict[int, Tables]:
        """Everyone's flows, or ours of one kind, and every meter and group."""

    def read_port_stats(self, dpids: Collection[int], timeout: float) -> dict[int, PortStatsReply]: ...

    def read_flow_counts(self, dpids: Collection[int], timeout: float) -> Mapping[int, Counts]:
        """Our flows in the egress table."""

    def emit(self, dpid: int, frame: bytes, sources: Mapping[int, bytes]) -> bool:
        """Sends the frame out of each port with that port's source address. False if it was not sent."""

    def features(self, dpid: int) -> Features:
        """Known once its tables have been read."""
