"""Loaded by `ryu-manager` beside the app, this has a real controller signal itself in the middle of a change.

A file named by MILD_TRAP, with a signal's number and a moment's, arms it for the next approval or rollback.
SIGUSR1 sets its clock ahead by the seconds in the `.clock` file beside that one.
"""

import os
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mild_lab.chaos.tripwire import Tripwire
from mild_runtime.assurance import Assurance
from mild_runtime.network.switches import Switches
from mild_runtime.standby.election import Election
from mild_runtime.store.database import Store


def _set(orders: Path) -> None:
    build, keep = Assurance.__init__, Election.keep
    signals: list[int] = []

    def trip() -> None:
        orders.with_suffix(".sprung").write_text(f"{time.monotonic()}\n")
        os.kill(os.getpid(), signals.pop())

    tripwire = Tripwire(trip)

    def armed(act: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            if orders.exists():
                number, moment = map(int, orders.read_text().split())
                orders.unlink()
                signals.append(number)
                tripwire.arm(moment)
            try:
                return act(*arguments, **options)
            finally:
                tripwire.arm(None)

        return call

    def rigged(self: Any, settings: Any, store: Store, switches: Switches, *more: Any, **named: Any) -> None:
        tripwire.cross_store(store)
        tripwire.cross_switches(switches)
        build(self, settings, store, switches, *more, **named)
        self.desk.approve, self.desk.roll_back = armed(self.desk.approve), armed(self.desk.roll_back)

    Assurance.__init__ = rigged  # type: ignore[method-assign]
    # The worst case after a pause: it goes on with its plan before it looks at the lease.
    Election.keep = lambda self: tripwire.armed or keep(self)  # type: ignore[method-assign]


def _skew_clock(file: Path) -> None:
    true_time = time.time

    def read(*_: object) -> None:
        ahead = float(file.read_text()) if file.exists() else 0
        time.time = lambda: true_time() + ahead

    read()
    signal.signal(signal.SIGUSR1, read)


if "MILD_TRAP" in os.environ:
    _set(Path(os.environ["MILD_TRAP"]))
    _skew_clock(Path(os.environ["MILD_TRAP"]).with_suffix(".clock"))
