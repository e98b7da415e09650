"""Delays the frames that leave an interface, on kernels without netem."""

import fcntl
import os
import select
import socket
import struct
import threading
import time
from collections import deque
from contextlib import suppress

DELAYED_MARK = 1
"""Carried by frames that have waited, so that nftables does not divert them again."""

_TUNSETIFF = 0x400454CA
_IFF_TAP_NO_PI = 0x1002


class DelayLine:
    """Reads the frames that nftables diverts to `tap`, and sends each out of `interface` later."""

    def __init__(self, interface: str, tap: str) -> None:
        self.seconds = 0.0
        self._tap = os.open("/dev/net/tun", os.O_RDWR)
        fcntl.ioctl(self._tap, _TUNSETIFF, struct.pack("16sH22x", tap.encode(), _IFF_TAP_NO_PI))
        self._wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        self._wire.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, DELAYED_MARK)
        self._wire.bind((interface, 0))
        threading.Thread(target=self._relay, daemon=True).start()

    def _relay(self) -> None:
        held: deque[tuple[float, bytes]] = deque()
        while True:
            until_next = max(0, held[0][0] - time.monotonic()) if held else None
            if select.select([self._tap], [], [], until_next)[0]:
                frame = os.read(self._tap, 65536)
                held.append((time.monotonic() + self.seconds, frame))
            while held and held[0][0] <= time.monotonic():
                with suppress(OSError):  # A full queue or a dead link loses the frame, as a wire would.
                    self._wire.send(held.popleft()[1], socket.MSG_DONTWAIT)
