"""What becomes of the controller's probes: one by one, or a second's worth at a time."""

import math
import random
from statistics import median

from mild_lab.sim.lanes import SLOTS, Lane
from mild_runtime.telemetry.prober import TICK_S
from mild_runtime.telemetry.probes import CLOSE_LOOK_PROBES, EXTRA_PROBES, ProbeHistory

_PROBES_A_SECOND = round(1 / TICK_S)
_NOISE_S = 0.0016
"""What the lab's busy switch and controller add to a probe's delay, on average."""
_ALL_ARRIVED = [False] * _PROBES_A_SECOND


class DrawnHistory(ProbeHistory):
    """The runtime's statistics, over probes that were never sent."""

    def __init__(self, real: ProbeHistory) -> None:
        vars(self).update(vars(real))
        self._overdue = 0
        self.close_look = DrawnHistory(real.close_look) if real.close_look else None

    def look_closely(self, fates: "ProbeFates", lane: Lane, now: float) -> None:
        if not self.is_suspect:
            self.close_look = None
            return
        look = self.close_look
        if not isinstance(look, DrawnHistory):
            look = self.close_look = DrawnHistory(look or ProbeHistory(now, CLOSE_LOOK_PROBES))
        arrived = fates.arrivals(lane, EXTRA_PROBES * _PROBES_A_SECOND)
        look._lost.extend([True] * look._overdue + [False] * arrived)
        look._overdue = EXTRA_PROBES * _PROBES_A_SECOND - arrived

    def record(self, delays: list[float], now: float) -> None:
        """Takes the delays of those that arrived. The rest are missed a second later, as real ones are."""
        self._outstanding.clear()
        self._lost.extend([True] * self._overdue + _ALL_ARRIVED[: len(delays)])
        self._overdue = _PROBES_A_SECOND - len(delays)
        self._delays.extend(delays)
        if delays and (self.base_delay is None or delays[-1] < self.base_delay):
            self.base_delay = min(median(self._delays), self.base_delay or math.inf)
        self.last_sent = self._last_heard = now
        self._lost_in_a_row = 0


class ProbeFates:
    def __init__(self, chance: random.Random) -> None:
        self._random = chance.random
        self._noise = [chance.expovariate(1 / _NOISE_S) for _ in range(2000)]

    def of_one(self, lane: Lane, time: float) -> float | None:
        """Its delay, or None if it is lost."""
        if self._random() < lane.packet_loss or not lane.up:
            return None
        wait = lane.waits[int(time * SLOTS) % SLOTS] if lane.waits else 0
        return lane.delay + wait + self._noise[int(self._random() * len(self._noise))]

    def arrivals(self, lane: Lane, probes: int) -> int:
        draw, loss = self._random, lane.packet_loss
        return sum(draw() >= loss for _ in range(probes))

    def of_a_second(self, lane: Lane) -> list[float]:
        first, base = int(self._random() * (len(self._noise) - _PROBES_A_SECOND)), lane.delay
        delays = [base + noise for noise in self._noise[first : first + _PROBES_A_SECOND]]
        if lane.waits:
            waits = lane.waits[:: SLOTS // _PROBES_A_SECOND]
            delays = [delay + wait for delay, wait in zip(delays, waits, strict=True)]
        return (
            [delay for delay in delays if self._random() >= lane.packet_loss] if lane.packet_loss else delays
        )
