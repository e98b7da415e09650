"""Process 1 of the lab. When it ends, the kernel ends every other process and frees every interface."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing.managers import BaseManager
from pathlib import Path

from mild_lab.machine.delay_line import DelayLine
from mild_lab.machine.doorway import forward

SOCKET = "/run/lab/init"
AUTHKEY = b"lab"
"""No secret: the socket's folder is what keeps other users out."""
REST_PORT = 8080
SCHEDULING_NICENESS = -15


class Init:
    """What the owner of the lab can ask for, from outside."""

    def __init__(self) -> None:
        self._children: dict[int, subprocess.Popen[bytes]] = {}
        self._delay_lines: dict[str, DelayLine] = {}

    def run(self, argv: list[str], stdin: str, timeout: float) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            argv, input=stdin, capture_output=True, text=True, errors="replace", timeout=timeout
        )

    def spawn(self, argv: list[str], env: dict[str, str], log: Path) -> int:
        with log.open("ab") as output:
            child = subprocess.Popen(
                argv, env=os.environ | env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        self._children[child.pid] = child
        return child.pid

    def send_signal(self, pid: int, number: int) -> None:
        self._children[pid].send_signal(number)

    def poll(self, pid: int) -> int | None:
        return self._children[pid].poll()

    def wait(self, pid: int, timeout: float) -> int:
        return self._children[pid].wait(timeout)

    def delay(self, interface: str, tap: str, seconds: float) -> None:
        if interface not in self._delay_lines:
            self._delay_lines[interface] = DelayLine(interface, tap)
            subprocess.run(["ip", "link", "set", "dev", tap, "up"], check=True)
        self._delay_lines[interface].seconds = seconds


class InitManager(BaseManager):
    pass


_INIT = Init()
InitManager.register("init", lambda: _INIT)


def main() -> None:
    # A private /run holds the hosts' namespaces and Open vSwitch's sockets and database.
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/run"], check=True)
    Path(SOCKET).parent.mkdir(mode=0o700)
    subprocess.run(["ip", "link", "set", "dev", "lo", "up"], check=True)
    # The rest of the machine's load should not show in the KPIs. Only root may ask for that.
    with suppress(OSError):
        Path("/proc/self/autogroup").write_text(str(SCHEDULING_NICENESS))
    listener = socket.socket(fileno=int(sys.argv[1]))
    threading.Thread(target=forward, args=(listener, REST_PORT), daemon=True).start()
    threading.Thread(target=InitManager(SOCKET, AUTHKEY).get_server().serve_forever, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()  # Returns when the owner closes the pipe or dies, however it dies.
    os._exit(0)


if __name__ == "__main__":
    main()
