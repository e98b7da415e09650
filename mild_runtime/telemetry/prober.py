"""Sends probes on a fixed budget: over links to measure them, out of other ports to find links."""

import secrets
from collections import defaultdict, deque
from dataclasses import dataclass
from hashlib import blake2s

from mild_runtime.network.description import MAX_PORT, Endpoint
from mild_runtime.network.frames import NONCE_BYTES, probe_frame
from mild_runtime.network.graph import LinkState, Network, Role
from mild_runtime.network.rules import CONTROLLER
from mild_runtime.network.switches import Switches
from mild_runtime.telemetry.echoes import Echoes
from mild_runtime.telemetry.port_counters import PortCounters
from mild_runtime.telemetry.probes import ProbeHistory

TICK_S = 0.1
_LINK_MESSAGES_A_TICK = 40
_NEW_SWEEPS_A_TICK = 20
_EDGE_SWEEPS_A_TICK = 2
_EDGE_SWEEP_S = 1.0
_SWEEPS_TO_SETTLE, _SETTLE_S = 4, 0.6
_HICCUP_S, _STALL_S = 0.03, 0.5
_ALIVE_BITS_PER_SECOND = 50_000


@dataclass
class _Sweep:
    nonce: bytes
    unanswered: set[int]


class Prober:
    def __init__(self, network: Network, switches: Switches, counters: PortCounters) -> None:
        self.histories: dict[Endpoint, ProbeHistory] = {}
        self._network = network
        self._switches = switches
        self._counters = counters
        self._secret = secrets.token_bytes(16)
        self._senders: dict[bytes, Endpoint] = {}
        self._sweeps: dict[int, deque[_Sweep]] = defaultdict(lambda: deque(maxlen=32))
        self._unheard: dict[Endpoint, tuple[int, float]] = {}
        self._last_probed: dict[tuple[Role, int], float] = defaultdict(float)
        self._arrivals: list[tuple[Endpoint, Endpoint, bytes, float]] = []
        self._ports: dict[Role, dict[int, dict[int, bytes]]] = {}
        self._planned_for: tuple[int, frozenset[int]] | None = None
        self._echoes: dict[int, Echoes] = defaultdict(Echoes)
        self._last_tick: float | None = None
        self._distrust_until = 0.0

    def receive(self, source: bytes, nonce: bytes, receiver: Endpoint, now: float) -> None:
        if (sender := self._senders.get(source)) and len(self._arrivals) < 100_000:
            self._arrivals.append((sender, receiver, nonce, now))

    def sweep_soon(self, dpid: int) -> None:
        """A host that seems to have moved may be its own broadcast, come round an unknown link."""
        self._last_probed[Role.EDGE, dpid] = 0.0

    def tick(self, listening: frozenset[int], now: float) -> None:
        """`listening` are the switches known to hold the rule that catches probes."""
        overrun = now - (self._last_tick or now) - TICK_S
        self._last_tick = now
        if overrun > _HICCUP_S:
            self._distrust_until = now + _HICCUP_S
        self._take_arrivals()
        if overrun > _STALL_S:
            self._unheard.clear()
            for history in self.histories.values():
                history.excuse(now)
        self._settle_ports(now)
        if self._planned_for != (self._network.version, listening):
            self._planned_for = (self._network.version, listening)
            self._replan(listening, now)
        self._send(Role.LINK, 0, _LINK_MESSAGES_A_TICK, now)
        self._send(Role.NEW, 0, _NEW_SWEEPS_A_TICK, now)
        self._send(Role.EDGE, _EDGE_SWEEP_S, _EDGE_SWEEPS_A_TICK, now)

    def _take_arrivals(self) -> None:
        arrivals, self._arrivals = self._arrivals, []
        for sender, _, nonce, at in arrivals:
            if sender.port == CONTROLLER:
                self._echoes[sender.dpid].answered(nonce, at)
        for sender, receiver, nonce, at in arrivals:
            if (
                sender.port != CONTROLLER
                and sender != receiver
                and self._is_fresh(sender, receiver, nonce, at)
            ):
                self._unheard.pop(sender, None)
                self._unheard.pop(receiver, None)
                self._network.hear(sender, receiver, at)

    def _is_fresh(self, sender: Endpoint, receiver: Endpoint, nonce: bytes, at: float) -> bool:
        """A probe is believed once, so a copy that another app floods onwards makes no false link."""
        control_delay = sum(self._echoes[end.dpid].round_trip or 0 for end in (sender, receiver)) / 2
        history = self.histories.get(sender)
        if history and history.answered(nonce, at, control_delay if at > self._distrust_until else None):
            return True
        for sweep in self._sweeps[sender.dpid]:
            if sweep.nonce == nonce and sender.port in sweep.unanswered:
                sweep.unanswered.remove(sender.port)
                return True
        return False

    def _settle_ports(self, now: float) -> None:
        for end, (sweeps, since) in list(self._unheard.items()):
            if sweeps >= _SWEEPS_TO_SETTLE and now - since >= _SETTLE_S:
                del self._unheard[end]
                if (port := self._network.port(end)) and port.up and port.role is Role.NEW:
                    self._network.settle_as_edge(end)

    def _replan(self, listening: frozenset[int], now: float) -> None:
        network = self._network
        self._ports = {role: defaultdict(dict) for role in Role}
        histories, unheard, senders = {}, {}, {}
        sources = {end: source for source, end in self._senders.items()}
        for dpid, switch in network.switches.items():
            senders[self._source(Endpoint(dpid, CONTROLLER))] = Endpoint(dpid, CONTROLLER)
            for number, port in switch.ports.items():
                end = Endpoint(dpid, number)
                if not port.up or number > MAX_PORT:
                    continue
                source = sources.get(end) or self._source(end)
                senders[source] = end
                audible = dpid in listening
                if port.role is Role.LINK:
                    history = histories[end] = self.histories.get(end) or ProbeHistory(now)
                    audible = audible and network.link_at[end].far_end(end).dpid in listening
                    if not audible:
                        history.excuse(now)
                elif port.role is Role.NEW and end in self._unheard:
                    unheard[end] = self._unheard[end]
                if audible:
                    self._ports[port.role][dpid][number] = source
        self.histories, self._unheard, self._senders = histories, unheard, senders

    def _source(self, end: Endpoint) -> bytes:
        """A locally administered address that a host on one port cannot guess for another."""
        return b"\x02" + blake2s(repr(end).encode(), key=self._secret, digest_size=5).digest()

    def _send(self, role: Role, interval: float, budget: int, now: float) -> None:
        """The switches that have waited longest go first. One message serves all of a switch's ports."""
        ports = self._ports[role]
        for dpid in sorted(ports, key=lambda dpid: self._last_probed[role, dpid]):
            if budget <= 0 or now - self._last_probed[role, dpid] < interval:
                break
            # A round over links costs one message out, its echo, and one back for each port.
            budget -= 2 + len(ports[dpid]) if role is Role.LINK else 1
            self._last_probed[role, dpid] = now
            nonce = secrets.token_bytes(NONCE_BYTES)
            # A copy straight back to us times the control channel, which a busy machine slows too.
            echo = {CONTROLLER: self._source(Endpoint(dpid, CONTROLLER))} if role is Role.LINK else {}
            if not self._switches.emit(dpid, probe_frame(nonce), ports[dpid] | echo):
                continue
            if role is Role.LINK:
                self._echoes[dpid].sent(nonce, now)
                for number in ports[dpid]:
                    self._count_probe(Endpoint(dpid, number), nonce, now)
                continue
            self._sweeps[dpid].append(_Sweep(nonce, set(ports[dpid])))
            for number in ports[dpid] if role is Role.NEW else ():
                sweeps, since = self._unheard.get(Endpoint(dpid, number), (0, now))
                self._unheard[Endpoint(dpid, number)] = (sweeps + 1, since)

    def _count_probe(self, end: Endpoint, nonce: bytes, now: float) -> None:
        if not (link := self._network.link_at.get(end)):
            return
        both, history = (link.a, link.b), self.histories[end]
        if any(self._echoes[each.dpid].is_deaf(now) for each in both):
            history.blind(now)
            return
        history.sent(nonce, now)
        history.expire(now)
        # A link so full that it drops every probe is congested, not dead.
        carrying = (self._counters.received(link.far_end(end)) or 0) > _ALIVE_BITS_PER_SECOND
        if history.is_silent(now) and not carrying:
            self._network.set_silent(link, True, now)
        elif link.state is LinkState.SILENT and all(self.histories[each].is_answering for each in both):
            self._network.set_silent(link, False, now)
