"""Bulk transfers that do not back off. Each knob is a destination, and its value the bits a second."""

import random
import socket
import time
from contextlib import suppress

from mild_lab.workload.knobs import Knobs

PORT = 9000
_PAYLOAD = bytes(1200)
_FRAME_BITS = (len(_PAYLOAD) + 42) * 8


def transfer(knobs: Knobs, pause_s: tuple[float, float] = (0.16, 0.3)) -> None:
    """In bursts, so that queueing delay builds well before the link is full."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.bind(("", PORT))  # Also the sink for other hosts' transfers, which the kernel discards.
        while True:
            interval = random.uniform(*pause_s)
            next_burst = time.monotonic() + interval
            for destination, rate in knobs.read().items():
                for _ in range(int(rate * interval / _FRAME_BITS + random.random())):
                    with suppress(OSError):
                        udp.sendto(_PAYLOAD, (destination, PORT))
            time.sleep(max(0, next_burst - time.monotonic()))
