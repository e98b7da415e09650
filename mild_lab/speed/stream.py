"""A steady stream of UDP packets between two hosts, counted at both ends."""

import signal
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count

from mild_lab.testbed import Testbed
from mild_lab.waiting import wait_for

MAX_SECONDS = 300
_PORTS = count(20_000)
_SO_RCVBUFFORCE = 33
_MAX_BURST_S = 0.01


@dataclass
class Outcome:
    sent: int = 0
    lost: int = 0


@contextmanager
def stream(bed: Testbed, source: str, target: str, rate: int, size: int = 32) -> Iterator[Outcome]:
    """Sends `rate` packets a second during the block. The outcome is filled in when it ends."""
    command, port, outcome = [sys.executable, "-m", __name__], next(_PORTS), Outcome()
    receiver = bed.spawn([*command, "receive", port], target, name=f"receiver{port}")
    wait_for(receiver.output, "the receiver")
    arguments = ["send", port, bed.address(target), rate, size]
    sender = bed.spawn([*command, *arguments], source, name=f"sender{port}")
    wait_for(sender.output, "the sender")
    try:
        yield outcome
    finally:
        counts = []
        for process in (sender, receiver):
            process.terminate()
            process.wait()
            counts.append(int(process.output().split()[-1]))
        outcome.sent, outcome.lost = counts[0], counts[0] - counts[1]


def _send(port: int, address: str, rate: int, size: int, stopped: list[object]) -> int:
    sender, sent = socket.socket(type=socket.SOCK_DGRAM), 0
    print("ready", flush=True)
    due = time.monotonic()
    while not stopped and sent < MAX_SECONDS * rate:
        sender.sendto(sent.to_bytes(size), (address, port))
        sent += 1
        # After a stall, catching up all at once would overflow the switch's own socket.
        due = max(due + 1 / rate, time.monotonic() - _MAX_BURST_S)
        time.sleep(max(0, due - time.monotonic()))
    return sent


def _receive(port: int, stopped: list[object]) -> int:
    receiver, seen = socket.socket(type=socket.SOCK_DGRAM), set()
    with suppress(PermissionError):
        receiver.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 2**24)
    receiver.bind(("", port))
    receiver.settimeout(0.5)
    print("ready", flush=True)
    while True:
        try:
            seen.add(receiver.recv(2048)[-8:])
        except TimeoutError:
            if stopped:
                return len(seen)


if __name__ == "__main__":
    stop: list[object] = []
    signal.signal(signal.SIGTERM, lambda number, _: stop.append(number))
    role, number, *rest = sys.argv[1:]
    print(
        _send(int(number), rest[0], int(rest[1]), int(rest[2]), stop)
        if role == "send"
        else _receive(int(number), stop)
    )
