"""A simulation whose controller can die at any moment, and whose disk, switches and Prometheus can fail."""

import sqlite3
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from mild_lab.chaos.events import Broken
from mild_lab.chaos.faulty_switches import FaultySwitches
from mild_lab.chaos.ledger import Ledger
from mild_lab.chaos.tripwire import Tripwire
from mild_lab.chaos.witness import Witness
from mild_lab.sim.simulation import Simulation
from mild_lab.sim.world import World
from mild_runtime.intents.config import Mode
from mild_runtime.intents.settings import load_settings
from mild_runtime.network.description import Endpoint
from mild_runtime.network.rules import COOKIE, Change, Table
from mild_runtime.standby.election import Election
from mild_runtime.store.database import Store
from mild_runtime.store.folder import DATABASE_FILE, file_url
from mild_runtime.telemetry.services import ServiceKpis


class Killed(BaseException):
    pass


class Fragile(Simulation):
    def __init__(self, world: World, config_file: Path, seen: Counter[str]) -> None:
        self.config_file = config_file
        self.disk: str | None = None
        """`full` or `locked`."""
        self.over_http: ServiceKpis | None = None
        """KPIs that are read as the controller reads them, and not straight from the world."""
        self.on_trip: Callable[[], None] = self.die
        self.tripwire = Tripwire(lambda: self.on_trip())
        self.dead = False
        self._database = config_file.with_name(DATABASE_FILE)
        self._seen = seen
        super().__init__(world, load_settings(config_file))

    def start_controller(self, store: Store) -> None:
        """The first one, which keeps its state in a file."""
        first = self._open_store()
        self.ledger = Ledger(self._database, self._settings.config.mode is Mode.AUTO)
        self.witness = Witness(self.world.network, self.ledger, self._seen)
        self.faults = FaultySwitches(self.switches, self._sent, self._landed)
        self.witness.away = self.faults.away
        self.switches = self.faults  # type: ignore[assignment]
        read = self._kpis.read
        self._kpis.read = lambda: read() | (self.over_http.read() if self.over_http else {})  # type: ignore[method-assign]
        super().start_controller(first)

    def die(self) -> None:
        """Whatever runs while the stack unwinds can neither write nor send."""
        self.dead = True
        raise Killed

    def restart(self, after_s: int, clock_jump_s: float = 0) -> None:
        self.tripwire.arm(None)
        self.assurance.store.close()
        self.stall(after_s)
        self.clock.jump(clock_jump_s)
        self._in_flight.clear()
        # It would wait for a database that it cannot write to.
        self.set_disk(None)
        self.dead, self._settings = False, load_settings(self.config_file)
        self._boot(self._open_store())
        for dpid in filter(self.faults.answers, self.world.network.ports):
            self._connect(dpid)

    def stall(self, seconds: int) -> None:
        for _ in range(seconds):
            self.world.advance()
        self.clock.sleep_until(self.clock.epoch + self.world.seconds)

    def set_disk(self, trouble: str | None) -> None:
        self.disk = trouble
        if self.ledger.connection.in_transaction:
            self.ledger.connection.execute("ROLLBACK")

    def is_connected(self, dpid: int) -> bool:
        switch = self.assurance.network.switches.get(dpid)
        return bool(switch and switch.connected)

    def disconnect(self, dpid: int) -> None:
        if self.is_connected(dpid):
            self.assurance.switch_down(dpid)

    def reconnect(self, dpid: int) -> None:
        if self.faults.answers(dpid) and not self.is_connected(dpid):
            self._connect(dpid)

    def set_up(self, end: Endpoint, up: bool) -> None:
        self.world.network.set_up(end, up)
        self.report_ports(end.dpid)
        self.report_ports(self.world.network.far_end[end].dpid)

    def report_ports(self, dpid: int) -> None:
        if self.faults.answers(dpid) and self.is_connected(dpid):
            for end in self.world.network.ports[dpid]:
                self.assurance.port_changed(end, self._port(end))

    def step(self) -> None:
        self._detailed = not all(map(self.faults.answers, self.world.network.ports))
        super().step()
        self._let_hosts_speak()

    def close(self) -> None:
        self.assurance.store.close()
        self.ledger.connection.close()

    def _boot(self, store: Store) -> None:
        super()._boot(store)
        assurance: Any = self.assurance
        self._chores = [(_as_a_task(chore), interval) for chore, interval in self._chores]
        assurance.step, assurance.probe = _as_a_task(assurance.step), _as_a_task(assurance.probe)
        assurance.observers.append(self.witness.stepped)
        assurance.subscribers.append(self.witness.stored)
        self.witness.restarted()

    def _open_store(self) -> Store:
        store = Store(file_url(self._database))
        Election(store.lease, "chaos").win(0)
        self.tripwire.cross_store(store)
        sa.event.listen(store.engine, "checkout", self._meet_the_disk)
        return store

    def _meet_the_disk(self, connection: sqlite3.Connection, *_: object) -> None:
        if self.dead:
            raise Killed
        if self.disk == "locked" and not self.ledger.connection.in_transaction:
            with suppress(sqlite3.OperationalError):  # The controller is in the middle of a write.
                self.ledger.connection.execute("BEGIN IMMEDIATE")
        # No real time is spent on waiting for the lock or the disk.
        full = self.disk == "full"
        connection.executescript(f"PRAGMA query_only={full}; PRAGMA busy_timeout=0; PRAGMA synchronous=OFF")

    def _sent(self, dpid: int, change: Change | None) -> None:
        if self.dead:
            raise Killed
        self.witness.sent(dpid, change)

    def _landed(self, dpid: int, change: Change) -> None:
        self.witness.landed(dpid, change)
        self.tripwire.tick()

    def _send(self, end: Endpoint, frame: bytes) -> None:
        far_end = self.world.network.far_end.get(end)
        if far_end and self.faults.answers(far_end.dpid):
            super()._send(end, frame)

    def _let_hosts_speak(self) -> None:
        """A host that the controller has forgotten is heard again once its switch admits the port."""
        network = self.world.network
        known = {host.at for host in self.assurance.network.hosts}
        for host, place in network.places.items():
            if place not in known and self.faults.answers(place.dpid):
                admitted = (key.match for key in network.tables[place.dpid].flows if key.table == Table.PORT)
                if (("in_port", place.port),) in admitted:
                    self.assurance.packet_in(place, network.greeting(host), COOKIE)


def _as_a_task(task: Callable[[], None]) -> Callable[[], None]:
    """The real controller logs a task that fails and runs it again. Only the database may be why."""

    def run() -> None:
        try:
            task()
        except sa.exc.OperationalError:
            pass
        except Exception as error:
            raise Broken("no task fails", f"{task.__name__} raised {error!r}") from error

    return run
