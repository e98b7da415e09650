"""A private PostgreSQL server, on a Unix socket, for tests and for measuring a takeover."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from glob import glob
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mild_lab.errors import UnfitMachine
from mild_lab.waiting import wait_for

_USER = "mild"


class Postgres:
    def __init__(self, folder: Path, durable: bool) -> None:
        self._settings = [] if durable else ["-c", "fsync=off"]
        programs = os.pathsep.join([*sorted(glob("/usr/lib/postgresql/*/bin")), *os.get_exec_path()])
        if not (initdb := shutil.which("initdb", path=programs)):
            raise UnfitMachine("PostgreSQL is needed; run: sudo apt-get install postgresql")
        self._programs, self._folder, self._numbers = Path(initdb).parent, folder, count(1)
        self._options: dict[str, Any] = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, "nobody")
            self._options["user"] = "nobody"
        self._run("initdb", "data", "--no-sync", "--auth=trust", "--locale=C", "-EUTF8", f"-U{_USER}")

    def start(self) -> None:
        where: list[Any] = ["-D", "data", "-k", self._folder, "-c", "listen_addresses=", *self._settings]
        self.server = subprocess.Popen(
            [self._programs / "postgres", *where], stderr=subprocess.DEVNULL, **self._options
        )
        ready: list[Any] = [self._programs / "pg_isready", "-h", self._folder, "-U", _USER]
        wait_for(lambda: subprocess.call(ready, **self._options) == 0, "PostgreSQL")

    def stop(self) -> None:
        """Without a checkpoint, as in a crash."""
        self.server.send_signal(signal.SIGQUIT)
        self.server.wait()

    def new_database(self) -> str:
        """A schema, which is as good and much quicker to make."""
        name = f"mild{next(self._numbers)}"
        self._run("psql", "-X", "-h", self._folder, "-U", _USER, "postgres", "-c", f"CREATE SCHEMA {name}")
        return f"postgresql://{_USER}@/postgres?host={self._folder}&options=-csearch_path%3D{name}"

    def _run(self, program: str, *arguments: Any) -> None:
        subprocess.run([self._programs / program, *arguments], check=True, **self._options)


@contextmanager
def running_postgres(durable: bool = False) -> Iterator[Postgres]:
    """Unless `durable`, it outlasts its own crash but not the machine's."""
    with TemporaryDirectory(prefix="mild-postgres-") as folder:
        postgres = Postgres(Path(folder), durable)
        postgres.start()
        try:
            yield postgres
        finally:
            postgres.stop()
