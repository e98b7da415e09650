"""How much each class of traffic offers to each port. Class 0 is what nobody declared."""

from collections import defaultdict, deque
from collections.abc import Mapping

from mild_runtime.network.description import Endpoint
from mild_runtime.network.rules import PORT_BITS
from mild_runtime.network.switches import FlowCount

# Open vSwitch refreshes flow counters twice a second, so a rate over one short step would jump about.
_WINDOW_S = 3.0


class FlowCounters:
    def __init__(self) -> None:
        self._history: dict[tuple[int, int], deque[FlowCount]] = {}
        self.offered: dict[Endpoint, dict[int, float]] = {}
        """Bits a second by port and class, counted before any meter or shaper drops them."""

    def update(self, replies: Mapping[int, list[FlowCount]]) -> None:
        before, self._history = self._history, {}
        rates: dict[Endpoint, dict[int, float]] = defaultdict(dict)
        for dpid, counts in replies.items():
            for count in counts:
                history = self._history[dpid, count.metadata] = before.get((dpid, count.metadata), deque())
                if history and (count.bytes < history[-1].bytes or count.age_s < history[-1].age_s):
                    history.clear()
                history.append(count)
                while len(history) > 2 and count.age_s - history[1].age_s >= _WINDOW_S:
                    history.popleft()
                if (elapsed := count.age_s - history[0].age_s) > 0:
                    hop = Endpoint(dpid, count.metadata & PORT_BITS)
                    rates[hop][count.metadata >> 32] = 8 * (count.bytes - history[0].bytes) / elapsed
        self.offered = dict(rates)
