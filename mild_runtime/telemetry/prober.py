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
from mild_runtime.telemetry.probes import CLOSE_LOOK_PROBES, EXTRA_PROBES, ProbeHistory

TICK_S = 0.1
_LINK_MESSAGES_A_TICK, _MOST_LINK_MESSAGES_A_TICK = 40, 400
_SLOWEST_ROUND_S = 10.0
_NEW_SWEEPS_A_TICK = 50
_EDGE_SWEEPS_A_TICK = 2
_EDGE_SWEEP_S = 1.0
_CLOSE_LOOKS_A_TICK = 4
_SWEEPS_TO_SETTLE, _SETTLE_S = 4, 0.6
_FRESH_S = 10.0
_OVERDUE_S = 1.0
_HICCUP_S, _STALL_S = 0.03, 0.5
_ALIVE_BITS_PER_SECOND = 50_000


@dataclass(slots=True)
class _Sweep:
    nonce: bytes
    sent_at: float
    answered: tuple[int, ...] = ()


class Prober:
    def __init__(self, network: Network, switches: Switches, counters: PortCounters) -> None:
        self.histories: dict[Endpoint, ProbeHistory] = {}
        self._network = network
        self._switches = switches
        self._counters = counters
        self._secret = secrets.token_bytes(16)
        self._senders: dict[bytes, Endpoint] = {}
        self._sweeps: dict[int, deque[_Sweep]] = defaultdict(lambda: deque(maxlen=32))
        self._unheard: dict[int, dict[int, tuple[int, float]]] = defaultdict(dict)
        """How often, and since when, each new port of each switch has been probed."""
        self._just_swept: list[int] = []
        self._last_probed: dict[Role, dict[int, float]] = {role: defaultdict(float) for role in Role}
        self._arrivals: list[tuple[Endpoint, Endpoint, bytes, float]] = []
        self._ports: dict[Role, dict[int, dict[int, bytes]]] = {role: {} for role in Role}
        self._sources: dict[int, dict[int, bytes]] = {}
        self._planned_for: tuple[int, frozenset[int]] = (-1, frozenset())
        self._echoes: dict[int, Echoes] = defaultdict(Echoes)
        self._rounds: deque[tuple[float, int]] = deque()
        self._last_tick: float | None = None
        self._distrust_until = 0.0
        self._close_looks_left = 0

    def receive(self, source: bytes, nonce: bytes, receiver: Endpoint, now: float) -> None:
        # A host learns only the address of its own port, and that proves nothing there.
        if (sender := self._senders.get(source)) and (sender != receiver or sender.port == CONTROLLER):
            self._arrivals.append((sender, receiver, nonce, now))

    def sweep_soon(self, dpid: int) -> None:
        """A host that seems to have moved may be its own broadcast, come round an unknown link."""
        self._last_probed[Role.EDGE][dpid] = 0.0

    def tick(self, listening: frozenset[int], now: float) -> None:
        """`listening` are the switches known to hold the rule that catches probes."""
        overrun = now - (self._last_tick or now) - TICK_S
        self._last_tick = now
        if overrun > _HICCUP_S:
            self._distrust_until = now + _HICCUP_S
        self._take_arrivals()
        if overrun > _STALL_S:
            # The latest answers may be unread yet, so no port settles before it has been swept again.
            self._just_swept = []
            for history in self.histories.values():
                history.excuse(now)
        self._settle_ports(now)
        self._replan(listening, now)
        a_round = len(self.histories) + 2 * len(self._ports[Role.LINK])
        needed = min(a_round * TICK_S / _SLOWEST_ROUND_S, _MOST_LINK_MESSAGES_A_TICK)
        self._close_looks_left = _CLOSE_LOOKS_A_TICK
        self._hurry_suspects(now)
        self._send(Role.LINK, 0, max(needed, _LINK_MESSAGES_A_TICK), now)
        self._send(Role.NEW, 0, _NEW_SWEEPS_A_TICK, now)
        self._send(Role.EDGE, _EDGE_SWEEP_S, _EDGE_SWEEPS_A_TICK, now)

    def _take_arrivals(self) -> None:
        arrivals, self._arrivals = self._arrivals, []
        for sender, _, nonce, at in arrivals:
            if sender.port == CONTROLLER:
                self._echoes[sender.dpid].answered(nonce, at)
        for sender, receiver, nonce, at in arrivals:
            if sender.port != CONTROLLER and self._is_fresh(sender, receiver, nonce, at):
                self._unheard[sender.dpid].pop(sender.port, None)
                self._unheard[receiver.dpid].pop(receiver.port, None)
                self._network.hear(sender, receiver, at)

    def _is_fresh(self, sender: Endpoint, receiver: Endpoint, nonce: bytes, at: float) -> bool:
        """A probe is believed once, so a copy that another app floods onwards makes no false link."""
        control_delay = (
            (self._echoes[sender.dpid].round_trip or 0) + (self._echoes[receiver.dpid].round_trip or 0)
        ) / 2
        history = self.histories.get(sender)
        if history and history.answered(nonce, at, control_delay if at > self._distrust_until else None):
            return True
        for sweep in self._sweeps[sender.dpid]:
            if sweep.nonce == nonce and sender.port not in sweep.answered:
                sweep.answered += (sender.port,)
                return at - sweep.sent_at < _FRESH_S
        return False

    def _settle_ports(self, now: float) -> None:
        swept, self._just_swept = self._just_swept, []
        for dpid in swept:
            for number, (sweeps, since) in list(self._unheard[dpid].items()):
                if sweeps >= _SWEEPS_TO_SETTLE and now - since >= _SETTLE_S:
                    del self._unheard[dpid][number]
                    end = Endpoint(dpid, number)
                    if (port := self._network.port(end)) and port.up and port.role is Role.NEW:
                        self._network.settle_as_edge(end)

    def _hurry_suspects(self, now: float) -> None:
        """Where rounds are seconds apart, one switch a tick jumps the queue because a probe is missing."""
        last_probed, hurried = self._last_probed[Role.LINK], False
        while self._rounds and now - self._rounds[0][0] >= _OVERDUE_S:
            probed_at, dpid = self._rounds.popleft()
            if not hurried and last_probed[dpid] == probed_at:
                ports = self._ports[Role.LINK].get(dpid, ())
                if hurried := any(self.histories[Endpoint(dpid, number)].is_overdue for number in ports):
                    last_probed[dpid] = 0.0

    def _replan(self, listening: frozenset[int], now: float) -> None:
        network, (version, listened) = self._network, self._planned_for
        if version == network.wiring_version and listened is listening:
            return
        self._planned_for = (network.wiring_version, listening)
        stale = network.changed_since(version)
        for dpid in listened ^ listening:
            stale |= {dpid, *(link.far_end(end).dpid for end, link in network.links_of(dpid).items())}
        for dpid in sorted(stale):
            self._plan(dpid, listening, now)

    def _plan(self, dpid: int, listening: frozenset[int], now: float) -> None:
        network, known = self._network, self._sources.pop(dpid, {})
        described = network.switches[dpid].ports if dpid in network.switches else {}
        roles = {number: port.role for number, port in described.items() if port.up and number <= MAX_PORT}
        sources = self._sources[dpid] = {}
        for number in (*roles, CONTROLLER):
            if not (source := known.pop(number, None)):
                source = self._source(Endpoint(dpid, number))
                self._senders[source] = Endpoint(dpid, number)
            sources[number] = source
        for number, source in known.items():
            self._senders.pop(source, None)
            self.histories.pop(Endpoint(dpid, number), None)
        unheard = self._unheard[dpid].items()
        self._unheard[dpid] = {number: each for number, each in unheard if roles.get(number) is Role.NEW}
        for ports in self._ports.values():
            ports.pop(dpid, None)
        for number, role in roles.items():
            end, audible = Endpoint(dpid, number), dpid in listening
            if role is Role.LINK:
                history = self.histories[end] = self.histories.get(end) or ProbeHistory(now)
                audible = audible and network.link_at[end].far_end(end).dpid in listening
                if not audible:
                    history.excuse(now)
            else:
                self.histories.pop(end, None)
            if audible:
                self._ports[role].setdefault(dpid, {})[number] = sources[number]

    def _source(self, end: Endpoint) -> bytes:
        """A locally administered address that a host on one port cannot guess for another."""
        return b"\x02" + blake2s(repr(end).encode(), key=self._secret, digest_size=5).digest()

    def _send(self, role: Role, interval: float, budget: float, now: float) -> None:
        """The switches that have waited longest go first. One message serves all of a switch's ports."""
        ports, last_probed = self._ports[role], self._last_probed[role]
        for dpid in sorted(ports, key=last_probed.__getitem__):
            if budget <= 0 or now - last_probed[dpid] < interval:
                break
            # A round over links costs one message out, its echo, and one back for each port.
            budget -= 2 + len(ports[dpid]) if role is Role.LINK else 1
            last_probed[dpid] = now
            nonce = secrets.token_bytes(NONCE_BYTES)
            # A copy straight back to us times the control channel, which a busy machine slows too.
            echo = {CONTROLLER: self._sources[dpid][CONTROLLER]} if role is Role.LINK else {}
            if not self._switches.emit(dpid, probe_frame(nonce), ports[dpid] | echo):
                continue
            if role is Role.LINK:
                self._echoes[dpid].sent(nonce, now)
                self._rounds.append((now, dpid))
                for number in ports[dpid]:
                    self._count_probe(Endpoint(dpid, number), nonce, now)
                continue
            self._sweeps[dpid].append(_Sweep(nonce, now))
            if role is Role.NEW:
                self._just_swept.append(dpid)
                unheard = self._unheard[dpid]
                for number in ports[dpid]:
                    sweeps, since = unheard.get(number, (0, now))
                    unheard[number] = (sweeps + 1, since)

    def _count_probe(self, end: Endpoint, nonce: bytes, now: float) -> None:
        if not (link := self._network.link_at.get(end)):
            return
        both, history = (link.a, link.b), self.histories[end]
        if self._echoes[link.a.dpid].is_deaf(now) or self._echoes[link.b.dpid].is_deaf(now):
            history.blind(now)
            return
        history.sent(nonce, now)
        history.expire(now)
        if self._close_looks_left and history.is_suspect:
            self._look_closely(end, history, now)
        else:
            history.close_look = None
        # A link so full that it drops every probe is congested, not dead.
        if (
            history.is_silent(now)
            and (self._counters.received(link.far_end(end)) or 0) <= _ALIVE_BITS_PER_SECOND
        ):
            self._network.set_silent(link, True, now)
        elif link.state is LinkState.SILENT and all(self.histories[each].is_answering for each in both):
            self._network.set_silent(link, False, now)

    def _look_closely(self, end: Endpoint, history: ProbeHistory, now: float) -> None:
        self._close_looks_left -= 1
        look = history.close_look = history.close_look or ProbeHistory(now, CLOSE_LOOK_PROBES)
        source = {end.port: self._sources[end.dpid][end.port]}
        for _ in range(EXTRA_PROBES):
            nonce = secrets.token_bytes(NONCE_BYTES)
            if self._switches.emit(end.dpid, probe_frame(nonce), source):
                look.sent(nonce, now)
        look.expire(now)
