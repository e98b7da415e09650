"""Lets other commands reach a lab that `mild lab up` keeps running."""

import fcntl
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.managers import BaseManager
from pathlib import Path

from mild_lab.faults import Fault
from mild_lab.lab import Lab
from mild_lab.machine.init import AUTHKEY
from mild_lab.machine.namespace import on_host
from mild_runtime.errors import InputError
from mild_runtime.yaml_files import did_you_mean

_PRIVATE_FOLDER = "remote"


class Remote:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab

    def inject(self, fault: Fault) -> None:
        self._lab.faults.inject(fault)

    def heal(self) -> None:
        self._lab.faults.heal()

    def command_line(self, argv: Sequence[str], host: str | None, folder: Path) -> list[str]:
        """What runs `argv` in the lab, from `folder`, on the caller's own terminal."""
        hosts = list(self._lab.layout.hosts)
        if host is not None and host not in hosts:
            raise InputError(f"no host is named {host!r}{did_you_mean(host, hosts)}")
        return self._lab.bed.namespace.entering(on_host(argv, self._lab.bed.netns(host)), folder)


class _Manager(BaseManager):
    pass


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """One lab to a folder. The kernel drops the lock when its holder dies."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / "lock").open("w")
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"a lab is already running in {folder}; give this one another --folder"
            ) from None
        yield


def _address(folder: Path) -> str:
    """By way of an open folder, because a Unix socket's path holds only 107 bytes."""
    return f"/proc/self/fd/{os.open(folder / _PRIVATE_FOLDER, os.O_PATH)}/socket"


def offer(lab: Lab) -> None:
    (lab.bed.folder / _PRIVATE_FOLDER).mkdir(mode=0o700, exist_ok=True)
    address = _address(lab.bed.folder)
    Path(address).unlink(missing_ok=True)  # A lab that was killed leaves its socket.
    _Manager.register("remote", lambda: Remote(lab))
    threading.Thread(target=_Manager(address, AUTHKEY).get_server().serve_forever, daemon=True).start()


def reach(folder: Path) -> Remote:
    _Manager.register("remote")
    try:
        manager = _Manager(_address(folder), AUTHKEY)
        manager.connect()
    except OSError:
        raise InputError(f"no lab of yours is running in {folder}; start one with `mild lab up`") from None
    return manager.remote()  # type: ignore[attr-defined]
