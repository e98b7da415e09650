"""Simulated switches that can be away, frozen, full or dishonest."""

from collections.abc import Callable, Collection, Mapping, Sequence

from mild_lab.sim.switches import DirectSwitches
from mild_runtime.network.graph import Features
from mild_runtime.network.rules import Change, Kind, SetFlow, SetMeter, Tables
from mild_runtime.network.switches import FlowCount, PortStatsReply, Refusal

OF_PLANS = (Kind.DETOUR, Kind.LIMIT)


class FaultySwitches:
    """`sent` hears of each change or packet as it is sent, and `landed` as a change takes effect."""

    def __init__(
        self,
        sound: DirectSwitches,
        sent: Callable[[int, Change | None], None],
        landed: Callable[[int, Change], None],
    ) -> None:
        self.away: set[int] = set()
        self.frozen: dict[int, list[Change]] = {}
        """With what waits in each one's socket."""
        self.full: set[int] = set()
        self.lying: set[int] = set()
        """These confirm a plan's flows and do not keep them."""
        self.counted = sound.counted
        self._sound, self._sent, self._landed = sound, sent, landed

    def answers(self, dpid: int) -> bool:
        return dpid not in self.away and dpid not in self.frozen

    def thaw(self, dpid: int) -> None:
        for change in self.frozen.pop(dpid):
            self._take(dpid, change)

    def change(self, changes: Mapping[int, Sequence[Change]]) -> dict[int, str]:
        faults: dict[int, str] = {}
        for dpid, own in changes.items():
            for change in own:
                self._sent(dpid, change)
                if dpid in self.away:
                    faults[dpid] = "it is not connected"
                elif dpid in self.frozen:
                    self.frozen[dpid].append(change)
                    faults[dpid] = "it did not answer in time"
                elif not self._take(dpid, change):
                    faults[dpid] = Refusal("its table is full")
        return faults

    def read_tables(self, dpids: Collection[int], kind: Kind | None = None) -> dict[int, Tables]:
        return self._sound.read_tables(self._answering(dpids), kind)

    def read_port_stats(self, dpids: Collection[int], timeout: float) -> dict[int, PortStatsReply]:
        return self._sound.read_port_stats(self._answering(dpids), timeout)

    def read_flow_counts(self, dpids: Collection[int], timeout: float) -> dict[int, list[FlowCount]]:
        return self._sound.read_flow_counts(self._answering(dpids), timeout)

    def emit(self, dpid: int, frame: bytes, sources: Mapping[int, bytes]) -> bool:
        self._sent(dpid, None)
        if self.answers(dpid):
            self._sound.emit(dpid, frame, sources)
        return dpid not in self.away

    def features(self, dpid: int) -> Features:
        return self._sound.features(dpid)

    def _answering(self, dpids: Collection[int]) -> list[int]:
        return [dpid for dpid in dpids if self.answers(dpid)]

    def _take(self, dpid: int, change: Change) -> bool:
        if dpid in self.full and isinstance(change, SetFlow | SetMeter):
            return False
        if not (dpid in self.lying and isinstance(change, SetFlow) and change.flow.kind in OF_PLANS):
            self._sound.change({dpid: [change]})
            self._landed(dpid, change)
        return True
