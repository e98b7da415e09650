"""How much each class of traffic offers to each port. Class 0 is what nobody declared."""

from collections import defaultdict
from collections.abc import Mapping

from mild_runtime.network.description import Endpoint
from mild_runtime.network.rules import PORT_BITS
from mild_runtime.network.switches import Counts

# Open vSwitch refreshes flow counters twice a second, so a rate over one short step would jump about.
WINDOW_S = 3.0
_MAX_READINGS = 32
_Reading = dict[int, tuple[int, int, float]]


class FlowCounters:
    def __init__(self) -> None:
        self._readings: dict[int, list[_Reading]] = {}
        """Of each switch, oldest first, as far back as the window."""
        self.offered: dict[Endpoint, dict[int, float]] = {}
        """Bits a second by port and class, counted before any meter or shaper drops them."""

    def update(self, replies: Mapping[int, Counts]) -> None:
        before, self._readings, self.offered = self._readings, {}, {}
        for dpid, counts in replies.items():
            earlier = before.get(dpid, [])
            while len(earlier) > 1 and _has_passed(earlier[1], counts):
                del earlier[0]
            for port, rates in _rates(earlier, counts).items():
                self.offered[Endpoint(dpid, port)] = rates
            self._readings[dpid] = [*earlier[-_MAX_READINGS:], {count[0]: count for count in counts}]


def _has_passed(reading: _Reading, counts: Counts) -> bool:
    """Whether the reading is a whole window old, by the switch's clock."""
    for metadata, _, age_s in counts:
        if (then := reading.get(metadata)) and age_s >= then[2]:
            return age_s - then[2] >= WINDOW_S
    return True


def _rates(earlier: list[_Reading], counts: Counts) -> dict[int, dict[int, float]]:
    rates: dict[int, dict[int, float]] = defaultdict(dict)
    newest_first = earlier[::-1]
    for count in counts:
        metadata, octets, age_s = first = count
        for reading in newest_first:
            # No further back than the flow's birth, or a reset of its counter.
            if not (then := reading.get(metadata)) or then[1] > first[1] or then[2] > first[2]:
                break
            first = then
        if age_s > first[2]:
            rates[metadata & PORT_BITS][metadata >> 32] = 8 * (octets - first[1]) / (age_s - first[2])
    return rates
