"""One direction of a link, as a fluid queue that is worked out a second at a time."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

SLOTS = 50
"""The moments in each second at which the wait in a queue is known."""
BUFFER_S = 0.363
"""The lab's queue of 68 kB at 1.5 Mbit/s."""
_BUCKET_S = 0.016
"""What the lab's shaper lets through at once."""
_BURST_EVERY_S = (0.16, 0.3)
_SWITCHING_S = 0.0002
_RETRANSMIT_S, _ROUND_TRIP_S = 0.204, 0.04
"""TCP waits its minimum, plus a round trip of up to this, before it sends again."""


@dataclass(slots=True, eq=False)
class Tally:
    """A counter that rises evenly through the second that has been worked out."""

    rate: float = 0.0
    total: float = 0.0
    """Bits up to the end of that second."""

    def add(self, bits: float) -> None:
        self.rate += bits
        self.total += bits

    def bytes(self, seconds_to_go: float) -> int:
        return int(self.total - self.rate * seconds_to_go) // 8


class Lane:
    def __init__(self, capacity: float | None, delay: float, chance: random.Random) -> None:
        self.capacity = capacity
        self.up = True
        self.loss = 0.0
        """The share of packets that a fault drops."""
        self.extra_delay = 0.0
        self.smooth = self.bursty = 0.0
        """Bits offered in the coming second."""
        self.sent = Tally()
        self.passing = 1.0
        """The share of all bits that got through in this second."""
        self.packet_loss = 0.0
        """The chance that a single packet does not. A burst that overflows the queue loses its own tail."""
        self.waits: list[float] | None = None
        """Seconds in the queue at each slot; None while it stays empty."""
        self._delay = delay + _SWITCHING_S
        self._chance = chance
        self._backlog_s = 0.0
        self._next_burst = 0.0

    @property
    def delay(self) -> float:
        return self._delay + self.extra_delay

    def advance(self) -> None:
        intact = (1 - self.loss) * self.up
        smooth, bursty = self.smooth * intact, self.bursty * intact
        self.smooth = self.bursty = 0.0
        bits, self.passing, self.packet_loss, self.waits = smooth + bursty, intact, 1 - intact, None
        if self.capacity and (bursty or self._backlog_s or smooth > self.capacity):
            sent, dropped = self._queue(smooth / self.capacity, bursty / self.capacity)
            bits = sent * self.capacity
            self.passing *= sent / (sent + dropped) if dropped else 1
            if smooth > self.capacity:
                self.packet_loss = 1 - intact * self.capacity / smooth
        self.sent.rate = 0.0
        self.sent.add(bits)

    def _queue(self, smooth: float, bursty: float) -> tuple[float, float]:
        """Loads are shares of the capacity. Gives the seconds' worth that were sent and dropped."""
        backlog, next_burst = self._backlog_s, self._next_burst
        arrived, dropped, drift = smooth, 0.0, (smooth - 1) / SLOTS
        self.waits = waits = []
        for slot in range(SLOTS):
            backlog += drift
            if backlog < 0:
                backlog = 0.0
            if slot >= next_burst:
                interval = self._chance.uniform(*_BURST_EVERY_S)
                next_burst += interval * SLOTS
                backlog += bursty * interval
                arrived += bursty * interval
            if backlog > BUFFER_S + _BUCKET_S:
                dropped += backlog - BUFFER_S - _BUCKET_S
                backlog = BUFFER_S + _BUCKET_S
            waits.append(backlog - _BUCKET_S if backlog > _BUCKET_S else 0.0)
        sent = self._backlog_s + arrived - dropped - backlog
        self._backlog_s, self._next_burst = backlog, next_burst - SLOTS
        return max(0.0, sent), dropped


class Way:
    """What one second's lanes do to a message from one host to another. None is no way at all."""

    def __init__(self, lanes: Sequence[Lane] | None, metered: float, chance: random.Random) -> None:
        self._delay, kept = 0.0, 0.0 if lanes is None else metered
        self._waits: list[float] | None = None
        for lane in lanes or ():
            self._delay += lane.delay
            kept *= 1 - lane.packet_loss
            if lane.waits:
                self._waits = (
                    list(map(sum, zip(self._waits, lane.waits, strict=True))) if self._waits else lane.waits
                )
        self.loss = 1 - kept
        self._random = chance.random

    def delay(self, time: float) -> float:
        return self._delay + self._waits[int(time * SLOTS) % SLOTS] if self._waits else self._delay

    def transit(self, time: float, patience: float) -> float:
        """Seconds until TCP has delivered a message, or more than `patience` if it has not by then.

        The first retry is a tail loss probe, so the timeout doubles only from the second on.
        """
        if not self.loss and not self._waits:
            return self._delay
        stalled = 0.0
        while self.loss and stalled <= patience and self._random() < self.loss:
            stalled += max(_RETRANSMIT_S + _ROUND_TRIP_S * self._random(), stalled)
        return stalled + self.delay(time + stalled)
