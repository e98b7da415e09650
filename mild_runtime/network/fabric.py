"""Keeps the switches' rules equal to the rules that we want."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from mild_runtime.intents.config import Config, Forwarding
from mild_runtime.network.base_rules import PROBE_FLOW, PROBE_KEY
from mild_runtime.network.blueprint import Blueprint
from mild_runtime.network.description import Endpoint
from mild_runtime.network.diff import Phase, diff
from mild_runtime.network.graph import START_GRACE_S, Network, Role, Snapshot
from mild_runtime.network.ownership import (
    count_tampered,
    link_ports,
    shadowing,
    their_flows,
    we_forward,
    why_hands_off,
)
from mild_runtime.network.rules import Change, Kind, SetGroup, SetMeter, Tables
from mild_runtime.network.switches import Refusal, Switches
from mild_runtime.scheduler import Scheduler

LOG = logging.getLogger(__name__)

DRAIN_S = 0.1
_SETTLE_S = 3.0
_RETRY_S, _LONGEST_RETRY_S = 3.0, 30.0
_MAX_REST_S = 1.0
_AUDIT_S, _AUDIT_FLOWS_A_SECOND = 5.0, 2000


@dataclass
class _Connection:
    since: float
    tables: Tables | None = None
    """As last read, plus the changes confirmed since."""
    read_at: float = float("-inf")
    foreign: bool | None = None
    """Whether it came with another app's flows and without our forwarding; None until it has been read."""
    settled: bool = False
    """Its ports have been sorted into links and edges, so its rules can be worked out."""
    fault: str | None = None
    retry_s: float = _RETRY_S
    """Grows while it does not answer, since each try holds up everyone's."""
    shadows: list[str] | None = None
    writes: int = 0
    """Counts the starts and ends of writes, to tell whether a dump may have overlapped one."""
    agreed: tuple[Tables | None, Tables | None, int] = (None, None, 0)
    """The wanted rules, its tables and its writes when the two were last found to agree."""

    def holds(self, wanted: Tables | None) -> bool:
        return self.agreed[0] is wanted and self.agreed[1] is self.tables and self.agreed[2] == self.writes


class Fabric:
    def __init__(
        self,
        config: Config,
        network: Network,
        switches: Switches,
        scheduler: Scheduler,
        save: Callable[[Snapshot], bool],
        other_apps: Collection[str] = (),
    ) -> None:
        self.network = network
        self.blueprint = Blueprint(config, network)
        self.drain_s = DRAIN_S
        self.lock = scheduler.lock()
        self.hands_off: str | None = None
        """Why we may neither change a switch nor emit a packet."""
        self.listening: frozenset[int] = frozenset()
        """Switches that hold the rule that catches our probes."""
        self.tampered: dict[int, tuple[float, int]] = {}
        """When someone last changed our rules in a switch, and how many."""
        self._config = config
        self._switches = switches
        self._scheduler = scheduler
        self._save = save
        self._other_apps = other_apps
        self._connections: dict[int, _Connection] = {}
        self._unsettled: dict[int, _Connection] = {}
        self._sent: dict[int, Tables] = {}
        self._reconciled: object = None
        self._saved, self._save_again_at = network.version, float("inf")
        self._next_audit = self._reserved_until = self._rest_until = 0.0
        self._take_stock()

    @property
    def shadows(self) -> dict[int, list[str]]:
        """Others' flows that take packets from ours."""
        return {dpid: each.shadows for dpid, each in self._connections.items() if each.shadows}

    @property
    def abandoned(self) -> list[int]:
        """Switches that still forward by our rules, which we may no longer keep up or remove."""
        held = self._connections.items() if self.hands_off else ()
        return [dpid for dpid, each in held if each.tables and we_forward(each.tables)]

    def in_sync(self, dpid: int) -> bool:
        connection = self._connections.get(dpid)
        if not connection or connection.tables is None:
            return False
        if self.hands_off:
            return not we_forward(connection.tables)
        return connection.settled and self.network.switches[dpid].transit

    def fault(self, dpid: int) -> str | None:
        return self._connections[dpid].fault if dpid in self._connections else "it is not connected"

    def reconfigure(self, config: Config) -> None:
        """Does no I/O. The next `maintain` or `reconcile` sends the difference."""
        self._config = config
        self.blueprint.reconfigure(config)
        self._take_stock()

    def connected(self, dpid: int) -> None:
        self._connections[dpid] = self._unsettled[dpid] = _Connection(self._scheduler.now())

    def disconnected(self, dpid: int) -> None:
        del self._connections[dpid]
        self._unsettled.pop(dpid, None)
        self._take_stock()

    def maintain(self) -> None:
        """Cheap when nothing has changed, so that it can be called often."""
        with self.lock:
            self._settle(now := self._scheduler.now())
            if self._reconciled != self.blueprint.state and now >= self._rest_until:
                self.reconcile()
            elif now >= self._save_again_at:
                self._store_network()

    def reconcile(self) -> None:
        """Sends the difference in phases. A switch that fails is set aside, and paths avoid it."""
        with self.lock:
            while True:
                started, self._reconciled = self._scheduler.now(), self.blueprint.state
                if self._saved != self.network.version:
                    self._store_network()
                if self.hands_off:
                    return
                usable = {dpid: each for dpid, each in self._connections.items() if each.tables}
                observed = {dpid: each.tables for dpid, each in usable.items() if each.tables}
                self._sent = self.blueprint.rules() | {
                    dpid: replace(tables, flows=tables.flows | {PROBE_KEY: PROBE_FLOW})
                    for dpid, tables in observed.items()
                    if not usable[dpid].settled
                }
                sent = self._sent
                unsure = {d: tables for d, tables in observed.items() if not usable[d].holds(sent.get(d))}
                phases = diff(
                    sent, unsure, self.blueprint.routes.paths.far_end, lambda: self._scheduler.sleep(0)
                )
                # Changes that keep coming are taken together, and get at most half of our time.
                now = self._scheduler.now()
                self._rest_until = now + min(now - started, _MAX_REST_S)
                done = all(self._send(phase, usable) for phase in phases)
                self._take_stock()
                if done:
                    for dpid, connection in usable.items():
                        connection.agreed = (sent.get(dpid), observed[dpid], connection.writes)
                        if connection.settled and self._connections.get(dpid) is connection:
                            connection.fault, connection.retry_s = None, _RETRY_S
                            self.network.set_transit(dpid, True)
                            if connection.shadows is None:
                                connection.shadows = shadowing(observed[dpid], sent.get(dpid, Tables()))
                    return

    def read_back(self, dpids: Collection[int], kind: Kind) -> str | None:
        """Why these switches' flows of one kind are not as last sent, by their own account."""
        tables = self._switches.read_tables(dpids, kind)
        for dpid in dpids:
            name = self.network.name(dpid)
            if fault := self.fault(dpid) or (dpid not in tables and "it did not answer"):
                return f"switch {name}: {fault}"
            if not self._connections[dpid].settled:
                return f"switch {name}: its ports are still being sorted, so nothing was sent"
            want = self._sent.get(dpid, Tables())
            of_kind = {key: flow for key, flow in want.flows.items() if flow.kind == kind}
            if count_tampered(tables[dpid], replace(want, flows=of_kind)):
                self._connections[dpid].tables = None
                return f"switch {name} does not hold the rules that were sent"
        return None

    def _store_network(self) -> None:
        self._saved = self.network.version
        stored = self._save(self.network.snapshot())
        self._save_again_at = float("inf") if stored else self._scheduler.now() + _RETRY_S

    def _settle(self, now: float) -> None:
        unsettled = {dpid: each for dpid, each in self._unsettled.items() if each.tables}
        reserved = self.network.reserved
        if reserved:
            self._end_reservation(unsettled, now)
        for dpid, connection in unsettled.items():
            # Rules worked out from part of the network could close a loop with those in the rest.
            if reserved and connection.tables and we_forward(connection.tables):
                connection.since = now
                continue
            if not self._has_new_port(dpid) or now - connection.since > _SETTLE_S:
                connection.settled, self._reconciled = True, None
                del self._unsettled[dpid]

    def _adopt(self, dpid: int, tables: Tables, now: float) -> None:
        """A switch with our rules and links that we have no record of: the state was lost, or is behind."""
        ends = (Endpoint(dpid, number) for number in link_ports(tables))
        if unknown := set(filter(self._is_unsorted, ends)):
            self.network.reserved |= unknown
            self._reserved_until = now + START_GRACE_S

    def _end_reservation(self, unsettled: dict[int, _Connection], now: float) -> None:
        """Switches that forward by our rules rejoin together: one left out would lose its hosts' floods."""
        forwarding = [dpid for dpid, each in unsettled.items() if each.tables and we_forward(each.tables)]
        if not any(map(self._is_unsorted, self.network.reserved)) and not any(
            map(self._has_new_port, forwarding)
        ):
            for dpid in forwarding:
                self.network.set_transit(dpid, True)
        elif now <= self._reserved_until:
            return
        self.network.reserved.clear()

    def _has_new_port(self, dpid: int) -> bool:
        return any(port.up and port.role is Role.NEW for port in self.network.switches[dpid].ports.values())

    def _is_unsorted(self, end: Endpoint) -> bool:
        port = self.network.port(end)
        return port is not None and port.up and port.role is not Role.LINK

    def _give_up_on(self, dpid: int, refused: Change) -> None:
        """Forwarding must not wait for a meter or a group that the switch will never take."""
        features = self.network.switches[dpid].features
        if isinstance(refused, SetMeter):
            self.network.set_features(dpid, features._replace(meters=False))
        elif isinstance(refused, SetGroup):
            self.network.set_features(dpid, features._replace(failover=False))

    def _send(self, phase: Phase, connections: dict[int, _Connection]) -> bool:
        if phase.drain:
            self._scheduler.sleep(self.drain_s)
        if any(self._connections.get(dpid) is not connections[dpid] for dpid in phase.changes):
            return False
        for dpid in phase.changes:
            connections[dpid].writes += 1
        faults = self._switches.change(phase.changes)
        for dpid, changes in phase.changes.items():
            connection = connections[dpid]
            connection.writes += 1
            if dpid in faults:
                if connection.fault != faults[dpid]:
                    LOG.warning("switch %s: %s", self.network.name(dpid), faults[dpid])
                elif not isinstance(faults[dpid], Refusal):
                    connection.retry_s = min(2 * connection.retry_s, _LONGEST_RETRY_S)
                connection.tables, connection.fault = None, faults[dpid]
                connection.read_at = self._scheduler.now()
                self.network.set_transit(dpid, False)
                if isinstance(faults[dpid], Refusal):
                    self._give_up_on(dpid, changes[0])
            elif connection.tables:
                for change in changes:
                    connection.tables.apply(change)
        return not faults

    def read_new_switches(self) -> None:
        """Like `audit`, this takes no lock, so that a slow switch holds up no change elsewhere."""
        now = self._scheduler.now()
        due = {
            d: c for d, c in self._connections.items() if c.tables is None and now - c.read_at >= c.retry_s
        }
        if not due:
            return
        read = self._switches.read_tables(due)
        for dpid, connection in due.items():
            connection.read_at = self._scheduler.now()
            if dpid not in read or self._connections.get(dpid) is not connection:
                connection.retry_s = min(2 * connection.retry_s, _LONGEST_RETRY_S)
                continue
            tables = connection.tables = read[dpid]
            if connection.foreign is None:
                connection.foreign = bool(their_flows(tables)) and not we_forward(tables)
                self.network.set_features(dpid, self._switches.features(dpid))
                if not we_forward(tables) and (self.blueprint.managed or self.hands_off):
                    self.network.start_afresh(dpid)
                self._adopt(dpid, tables, now)
        self._tables_changed()

    def audit(self) -> None:
        """Reads one switch's rules again, on a budget, to catch changes made behind our back."""
        if (now := self._scheduler.now()) < self._next_audit:
            return
        readable = [(each.read_at, dpid) for dpid, each in self._connections.items() if each.tables]
        read_at, dpid = min(readable, default=(now, 0))
        if now - read_at < _AUDIT_S:
            return
        connection = self._connections[dpid]
        connection.read_at = now
        writes = connection.writes
        tables = self._switches.read_tables([dpid]).get(dpid)
        if tables and connection.tables and writes == connection.writes and writes % 2 == 0:
            self._next_audit = now + len(tables.flows) / _AUDIT_FLOWS_A_SECOND
            connection.shadows = shadowing(tables, self._sent.get(dpid, Tables()))
            if tables != connection.tables:
                if not self.hands_off and (count := count_tampered(tables, connection.tables)):
                    self.tampered[dpid] = (now, count)
                connection.tables = tables
                self._tables_changed()

    def _tables_changed(self) -> None:
        self._reconciled = None
        self._take_stock()
        self.blueprint.observe({dpid: each.tables for dpid, each in self._connections.items() if each.tables})

    def _take_stock(self) -> None:
        foreign = next((self.network.name(d) for d, each in self._connections.items() if each.foreign), None)
        hands_off = why_hands_off(self._config, self._other_apps, foreign)
        if hands_off and not self.hands_off:
            LOG.warning("%s", hands_off)
        self.hands_off = hands_off
        self.blueprint.managed = self._config.network.forwarding is not Forwarding.EXTERNAL and not hands_off
        self.blueprint.writable = not hands_off
        self.listening = frozenset(
            dpid
            for dpid, each in self._connections.items()
            if not hands_off and each.tables and each.tables.flows.get(PROBE_KEY) == PROBE_FLOW
        )
