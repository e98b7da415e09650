"""Keeps the switches' rules equal to the rules that we want."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass

from mild_runtime.intents.config import Config, Forwarding, Mode
from mild_runtime.network.classes import Classes
from mild_runtime.network.diff import Phase, diff
from mild_runtime.network.frames import LLDP
from mild_runtime.network.graph import Network, Role, Snapshot
from mild_runtime.network.pipeline import PROBE_FLOW, PROBE_KEY, managed_rules, probe_rules
from mild_runtime.network.routes import Limit, Route, Routes, why_broken
from mild_runtime.network.rules import METER_IDS, Kind, Tables
from mild_runtime.network.switches import Switches
from mild_runtime.scheduler import Scheduler

LOG = logging.getLogger(__name__)

DRAIN_S = 0.1
_SETTLE_S = 3.0
_RETRY_S = 3.0
_AUDIT_S, _AUDIT_FLOWS_A_SECOND = 5.0, 100
_SET_THE_KEY = (
    "so nothing is written to any switch. Set network.forwarding to external to watch beside that app, "
    "or to managed to carry all traffic ourselves."
)


@dataclass(frozen=True)
class Overlay:
    """What approved remediations add to base forwarding."""

    detours: tuple[Route, ...] = ()
    limits: tuple[Limit, ...] = ()


@dataclass
class _Connection:
    since: float
    tables: Tables | None = None
    """As last read, plus the changes confirmed since."""
    read_at: float = float("-inf")
    foreign: bool = False
    """It came with another app's flows and none of ours."""
    settled: bool = False
    """Its ports have been sorted into links and edges, so its rules can be worked out."""
    fault: str | None = None
    vetted: bool = False


class Fabric:
    def __init__(
        self,
        config: Config,
        network: Network,
        switches: Switches,
        scheduler: Scheduler,
        save: Callable[[Snapshot], None],
        other_apps: Collection[str] = (),
    ) -> None:
        self.network = network
        self.classes = Classes(config)
        self.overlay = Overlay()
        self.drain_s = DRAIN_S
        self.lock = scheduler.lock()
        self.listening: frozenset[int] = frozenset()
        """Switches that hold the rule that catches our probes."""
        self._config = config
        self._switches = switches
        self._scheduler = scheduler
        self._save = save
        self._other_apps = other_apps
        self._connections: dict[int, _Connection] = {}
        self._routes: tuple[object, Routes] | None = None
        self._desired: tuple[object, dict[int, Tables]] = (None, {})
        self._reconciled: object = None
        self._saved = network.version
        self._next_audit = 0.0
        self._foreign: int | None = None
        if self.hands_off:
            LOG.warning("%s", self.hands_off)

    @property
    def hands_off(self) -> str | None:
        """Why we may neither change a switch nor emit a packet."""
        declared = self._config.network.forwarding
        if declared is Forwarding.EXTERNAL and self._config.mode is Mode.OBSERVE:
            return "The mode is observe and forwarding is external, so nothing is written to any switch."
        if declared is None and self._other_apps:
            return f"Another forwarding app is loaded ({', '.join(self._other_apps)}), {_SET_THE_KEY}"
        if declared is None and self._foreign is not None:
            return f"Switch {self.network.name(self._foreign)} holds flows that are not ours, {_SET_THE_KEY}"
        return None

    @property
    def managed(self) -> bool:
        return self._config.network.forwarding is not Forwarding.EXTERNAL and not self.hands_off

    @property
    def routes(self) -> Routes:
        state = (self.network.version, self.overlay.detours, self.managed)
        if self._routes is None or self._routes[0] != state:
            whole = [
                detour
                for detour in self.overlay.detours
                if self.managed
                and detour.traffic in self.classes.by_id
                and not why_broken(detour, self.network)
            ]
            self._routes = (state, Routes(self.network, self.classes, whole, self.managed))
        return self._routes[1]

    def in_sync(self, dpid: int) -> bool:
        connection = self._connections.get(dpid)
        if not connection or connection.tables is None:
            return False
        return bool(self.hands_off) or (connection.settled and self.network.switches[dpid].transit)

    def fault(self, dpid: int) -> str | None:
        return self._connections[dpid].fault if dpid in self._connections else "it is not connected"

    def counting_switches(self) -> list[int]:
        if not self.managed:
            return []
        hops = (route.hops for each in self.classes.by_id.values() for route in self.routes.of_class(each))
        return list({hop.dpid for path in set(hops) for hop in path or ()} & self._connections.keys())

    def connected(self, dpid: int) -> None:
        self._connections[dpid] = _Connection(self._scheduler.now())
        self._note_listening()

    def disconnected(self, dpid: int) -> None:
        del self._connections[dpid]
        self._note_listening()

    def maintain(self) -> None:
        """Cheap when nothing has changed, so that it can be called often."""
        with self.lock:
            now = self._scheduler.now()
            self._read_new_switches(now)
            self._audit(now)
            for dpid, connection in self._connections.items():
                if not connection.settled and connection.tables is not None:
                    ports = self.network.switches[dpid].ports.values()
                    waiting = any(port.up and port.role is Role.NEW for port in ports)
                    if not waiting or now - connection.since > _SETTLE_S:
                        connection.settled, self._reconciled = True, None
            if self._reconciled != self._state:
                self.reconcile()

    def reconcile(self) -> None:
        """Sends the difference in phases. A switch that fails is set aside, and paths avoid it."""
        with self.lock:
            while True:
                self._reconciled = self._state
                if self._saved != self.network.version:
                    self._saved = self.network.version
                    self._save(self.network.snapshot())
                if self.hands_off:
                    return
                usable = {d: each for d, each in self._connections.items() if each.tables is not None}
                wanted = self.desired() | {
                    dpid: Tables(each.tables.flows | {PROBE_KEY: PROBE_FLOW}, each.tables.meters)
                    for dpid, each in usable.items()
                    if each.tables and not each.settled
                }
                phases = diff(wanted, {dpid: each.tables for dpid, each in usable.items() if each.tables})
                done = all(self._send(phase, usable) for phase in phases)
                self._note_listening()
                if done:
                    for dpid, connection in usable.items():
                        if connection.settled and self._connections.get(dpid) is connection:
                            connection.fault = None
                            self.network.set_transit(dpid, True)
                    return

    def read_back(self, dpids: Collection[int], kind: Kind) -> str | None:
        """Why these switches' flows of one kind are not what we want, by their own account."""
        tables, desired = self._switches.read_tables(dpids, kind), self._desired[1]
        for dpid in dpids:
            name = self.network.name(dpid)
            if fault := self.fault(dpid) or (dpid not in tables and "it did not answer"):
                return f"switch {name}: {fault}"
            want = desired.get(dpid, Tables())
            if tables[dpid].flows != {
                key: flow for key, flow in want.flows.items() if flow.kind == kind
            } or any(tables[dpid].meters.get(number) != rate for number, rate in want.meters.items()):
                self._connections[dpid].tables = None
                return f"switch {name} does not hold the rules that were sent"
        return None

    def desired(self) -> dict[int, Tables]:
        if self._desired[0] != self._state:
            if self.managed:
                rules = managed_rules(
                    self.network, self.classes, self.routes, self.overlay.limits, self._caps()
                )
            else:
                rules = probe_rules(self.network.switches)
            self._desired = (self._state, rules)
        return self._desired[1]

    @property
    def _state(self) -> object:
        return self.network.version, self.overlay, self.managed

    def _caps(self) -> dict[int, float]:
        caps: dict[int, float] = defaultdict(lambda: float("inf"))
        for name, intent in self._config.intents.items():
            if intent.cap and self._config.mode is not Mode.OBSERVE:
                requests = self.classes.of_intent[name][0].id
                caps[requests] = min(caps[requests], intent.cap)
        return caps

    def _send(self, phase: Phase, connections: dict[int, _Connection]) -> bool:
        if phase.drain:
            self._scheduler.sleep(self.drain_s)
        if any(self._connections.get(dpid) is not connections[dpid] for dpid in phase.changes):
            return False
        faults = self._switches.change(phase.changes)
        for dpid, changes in phase.changes.items():
            connection = connections[dpid]
            if dpid in faults:
                if connection.fault != faults[dpid]:
                    LOG.warning("switch %s: %s", self.network.name(dpid), faults[dpid])
                connection.tables, connection.fault = None, faults[dpid]
                connection.read_at = self._scheduler.now()
                self.network.set_transit(dpid, False)
            elif connection.tables:
                for change in changes:
                    connection.tables.apply(change)
        return not faults

    def _read_new_switches(self, now: float) -> None:
        due = {d: c for d, c in self._connections.items() if c.tables is None and now - c.read_at >= _RETRY_S}
        tables = self._switches.read_tables(due) if due else {}
        for dpid, connection in due.items():
            connection.read_at = self._scheduler.now()
            if dpid not in tables or self._connections.get(dpid) is not connection:
                continue
            connection.tables, self._reconciled = tables[dpid], None
            if not connection.vetted:
                connection.vetted = True
                self.network.set_has_meters(dpid, self._switches.has_meters(dpid))
                flows = tables[dpid].flows
                forwarding = any(flow.ours and flow.kind != Kind.PROBE for flow in flows.values())
                # The flow that `--observe-links` adds forwards nothing.
                theirs = any(
                    not flow.ours and ("eth_type", LLDP) not in key.match for key, flow in flows.items()
                )
                connection.foreign = theirs and not forwarding
                if not forwarding and (self.managed or self.hands_off):
                    self.network.start_afresh(dpid)
        if due:
            self._note_listening()

    def _audit(self, now: float) -> None:
        """Reads one switch's rules again, on a budget, to catch changes made behind our back."""
        if now < self._next_audit or self.hands_off:
            return
        self._next_audit = now + 1
        readable = [
            (each.read_at, dpid) for dpid, each in self._connections.items() if each.tables is not None
        ]
        read_at, dpid = min(readable, default=(now, 0))
        if now - read_at < _AUDIT_S:
            return
        connection = self._connections[dpid]
        connection.read_at = now
        if (tables := self._switches.read_tables([dpid]).get(dpid)) and connection.tables:
            self._next_audit = now + max(1, len(tables.flows) / _AUDIT_FLOWS_A_SECOND)
            if _ours(tables) != _ours(connection.tables):
                LOG.warning("our rules in switch %s were changed by someone else", self.network.name(dpid))
            if tables != connection.tables:
                connection.tables, self._reconciled = tables, None

    def _note_listening(self) -> None:
        said = self.hands_off
        self._foreign = next((dpid for dpid, each in self._connections.items() if each.foreign), None)
        if self.hands_off and not said:
            LOG.warning("%s", self.hands_off)
        self.listening = frozenset(
            dpid
            for dpid, each in self._connections.items()
            if not self.hands_off and each.tables and each.tables.flows.get(PROBE_KEY) == PROBE_FLOW
        )


def _ours(tables: Tables) -> Tables:
    return Tables(
        {key: flow for key, flow in tables.flows.items() if flow.ours},
        {number: rate for number, rate in tables.meters.items() if number in METER_IDS},
    )
