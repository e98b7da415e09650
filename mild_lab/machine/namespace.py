"""Starts the lab's private namespaces, and runs commands in them from outside."""

import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mild_lab.errors import LabError, UnfitMachine
from mild_lab.machine.init import AUTHKEY, SOCKET, Init, InitManager
from mild_runtime.errors import InputError

Argv = Sequence[object]
OVS_FOLDER = "/run/openvswitch"


def search_path() -> str:
    """This Python's own scripts come first; ordinary users lack the sbin folders."""
    return os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path(), "/usr/sbin", "/sbin"])


def _environment() -> dict[str, str]:
    return {"PATH": search_path(), **dict.fromkeys(["OVS_RUNDIR", "OVS_DBDIR", "OVS_LOGDIR"], OVS_FOLDER)}


def require_programs(packages: Mapping[str, str]) -> None:
    """`packages` maps each program to the Debian package that has it."""
    missing = sorted(
        {package for name, package in packages.items() if not shutil.which(name, path=search_path())}
    )
    if missing:
        raise UnfitMachine(f"the lab needs more programs; run: sudo apt-get install {' '.join(missing)}")


@dataclass(frozen=True)
class Process:
    """Follows `subprocess.Popen`. Standard output and error both go to `log`."""

    _init: Init
    pid: int
    """As seen inside the lab."""
    log: Path

    def send_signal(self, number: int) -> None:
        self._init.send_signal(self.pid, number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def poll(self) -> int | None:
        return self._init.poll(self.pid)

    def wait(self, timeout: float = 30) -> int:
        return self._init.wait(self.pid, timeout)

    def output(self) -> str:
        return self.log.read_text(errors="replace")


class Namespace:
    def __init__(self, pid: int, folder: Path, url: str) -> None:
        self.pid = pid
        self.url = url
        """Leads from the ordinary loopback to the REST port inside."""
        self._folder = folder
        self._spawned = 0
        manager = InitManager(f"/proc/{pid}/root{SOCKET}", AUTHKEY)
        manager.connect()
        self.init: Init = manager.init()  # type: ignore[attr-defined]

    def entering(self, argv: list[str], folder: Path) -> list[str]:
        """A command line that runs `argv` in `folder` inside, with its caller's own input and output."""
        as_root = ["--user", "--preserve-credentials"] if os.geteuid() else []
        spaces = [*as_root, "--net", "--mount", f"--pid=/proc/{self.pid}/ns/pid_for_children"]
        variables = [f"{name}={value}" for name, value in _environment().items()]
        return ["nsenter", f"--target={self.pid}", *spaces, "env", f"--chdir={folder}", *variables, *argv]

    def run(
        self, argv: Argv, host: str | None = None, *, stdin: str = "", check: bool = True, timeout: float = 60
    ) -> subprocess.CompletedProcess[str]:
        words = on_host(argv, host)
        done = self.init.run(words, stdin, timeout)
        if check and done.returncode:
            said = (done.stderr or done.stdout).strip()
            raise LabError(f"`{shlex.join(words)}` ended with status {done.returncode}: {said}")
        return done

    def spawn(
        self, argv: Argv, host: str | None = None, env: Mapping[str, object] | None = None, name: str = ""
    ) -> Process:
        self._spawned += 1
        log = self._folder / f"{self._spawned:02}-{name or Path(str(argv[0])).name}.log"
        log.write_bytes(b"")
        variables = {key: str(value) for key, value in (env or {}).items()}
        return Process(self.init, self.init.spawn(on_host(argv, host), variables, log), log)


def on_host(argv: Argv, host: str | None) -> list[str]:
    return [*(["ip", "netns", "exec", host] if host else []), *map(str, argv)]


@contextmanager
def private_namespace(folder: Path, port: int = 0) -> Iterator[Namespace]:
    """Logs go to `folder`; `port` is where the REST port appears outside, by default any free one."""
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        raise UnfitMachine(
            "the lab needs /dev/net/tun, which this user may not open; run the command with sudo"
        )
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "00-init.log"
    as_root = ["--user", "--map-root-user"] if os.geteuid() else []
    unshare = ["unshare", *as_root, "--net", "--pid", "--mount-proc", "--kill-child"]
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InputError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None
    with listener, log.open("wb") as errors:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        holder = subprocess.Popen(
            [*unshare, sys.executable, "-m", "mild_lab.machine.init", str(listener.fileno())],
            env=os.environ | _environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    with holder:  # Leaving closes the pipe, and waits until everything inside has ended.
        if not holder.stdout or not holder.stdout.readline():
            advice = "; run the command with sudo" if as_root else ""
            raise UnfitMachine(f"could not make the lab's namespaces{advice}\n{log.read_text().strip()}")
        yield Namespace(holder.pid, folder, url)
