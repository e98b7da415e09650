"""The promises, checked against the simulated switches' tables and the committed records."""

from collections import Counter
from collections.abc import Iterable, Iterator

from mild_lab.chaos.events import Broken
from mild_lab.chaos.faulty_switches import OF_PLANS
from mild_lab.chaos.ledger import CONSENT, Ledger
from mild_lab.sim.dataplane import Dataplane, ethernet_fields
from mild_runtime.intents.compliance import State
from mild_runtime.network.rules import (
    GROUP_IDS,
    METER_IDS,
    Change,
    DeleteFlow,
    Flow,
    FlowKey,
    Kind,
    SetFlow,
    Tables,
)
from mild_runtime.network.trace import Packet, Untraceable, overlap
from mild_runtime.records import Record
from mild_runtime.remediation.remediation import IN_FORCE, Plan, Remediation, Stage, Verdict
from mild_runtime.situation import Situation

THEIR_COOKIE = 0x1234
Mark = tuple[int, int, int, int]
"""What a plan's flow does: its switch, its kind, its class of traffic and the port that it concerns."""


class Witness:
    def __init__(self, network: Dataplane, ledger: Ledger, seen: Counter[str]) -> None:
        self.intact = False
        """Whether every packet must arrive: no cable or table has been damaged since all last did."""
        self.hands_off = False
        self.blind: set[str] = set()
        """The intents whose KPI has no sound value."""
        self.away: set[int] = set()
        self.changes = 0
        self.pristine: dict[int, Tables] = {}
        self._network, self._ledger, self._seen = network, ledger, seen
        self.remember_theirs()
        self._breaches: Counter[str] = Counter()
        self._crossed: dict[int, set[int]] = {}
        self._walked_at = -1
        self._packets: list[tuple[str, str | None, Packet]] = [
            (each.source, each.destination, each.packet) for each in network.streams
        ]
        first = next(iter(network.places))
        self._packets.append((first, None, ethernet_fields(network.greeting(first))))

    def remember_theirs(self) -> None:
        self.theirs = {dpid: _theirs(each) for dpid, each in self._network.tables.items()}

    def restarted(self) -> None:
        self._breaches.clear()

    def sent(self, dpid: int, change: Change | None) -> None:
        if self.hands_off:
            raise Broken("promise 2", f"switch {dpid} was sent {change or 'a packet'}")
        self.changes += change is not None
        if isinstance(change, SetFlow) and change.flow.kind in OF_PLANS:
            mark = _mark(dpid, *change)
            owners = [each for each in self._ledger.remediations(*IN_FORCE) if mark in _marks(each.plan)]
            if not owners:
                raise Broken(CONSENT, f"switch {dpid} was sent a flow of no stored, approved plan")
            self._ledger.check_consent(owners[-1])

    def landed(self, dpid: int, change: Change) -> None:
        self._seen["rule changes"] += 1
        # Following every packet after every message would take most of a run's time.
        # Round a cut, though, a packet travels under another address.
        fields = (
            change.key.match if isinstance(change, SetFlow | DeleteFlow) and not self._network.down else ()
        )
        known = self._crossed if self._walked_at == self._network.version - 1 else {}
        affected = [
            number
            for number, (_, _, packet) in enumerate(self._packets)
            if number not in known or (dpid in known[number] and overlap(fields, tuple(packet.items())))
        ]
        if why := self._follow(affected, settled=False):
            raise Broken("promise 4", f"{why}, after switch {dpid} took {change}")

    def undelivered(self) -> str | None:
        """Each of the workload's packets, and a broadcast, must arrive exactly once."""
        return self._follow(range(len(self._packets)), settled=True)

    def _follow(self, numbers: Iterable[int], settled: bool) -> str | None:
        places, far_end, self._walked_at = self._network.places, self._network.far_end, -1
        for number in numbers:
            source, destination, packet = self._packets[number]
            try:
                walked = self._network.walk(source, packet)
            except Untraceable as error:
                return f"a packet from {source} is lost: {error}"
            self._crossed[number] = {places[source].dpid, *(far_end[hop.port].dpid for hop in walked.hops)}
            arrivals = Counter(each.port for each in walked.delivered)
            wanted = [destination] if destination else [host for host in places if host != source]
            if walked.looped:
                return f"a packet from {source} loops"
            for host in wanted:
                # While floods are being redirected, a broadcast may be dropped and a packet doubled.
                is_lost = destination and self.intact and not arrivals[places[host]]
                if is_lost or (settled and arrivals[places[host]] != 1):
                    return f"{host} gets {arrivals[places[host]]} copies of a packet from {source}"
        self._walked_at = self._network.version
        return None

    def stepped(self, situation: Situation) -> None:
        for name, intent in situation.config.intents.items():
            state = situation.compliance[name].state
            if name in self.blind:
                self._seen["steps with bad data"] += 1
                if state is not State.UNKNOWN:
                    raise Broken("promise 7", f"{name} is {state} without sound data")
            assert intent.objective
            value = situation.sample.kpis[intent.objective.kpi].value
            in_breach = value is not None and not intent.objective.holds(value)
            self._breaches[name] = self._breaches[name] + 1 if in_breach else 0
            if self._breaches[name] >= intent.breach_steps:
                self._seen["steps in violation"] += 1
                if state is not State.VIOLATED:
                    raise Broken("promise 8", f"{name} is {state}, and was measured in violation")

    def stored(self, record: Record) -> None:
        if not isinstance(record, Remediation) or record.state is not Stage.APPLIED:
            return
        if record.verdict is None:
            self._seen["plans applied"] += 1
            # A switch may lose power between the read-back and the commit.
            if self.away.isdisjoint(record.plan.switches) and self._unheld(record):
                raise Broken("promise 6", f"remediation {record.id} is applied, and a switch lacks it")
        elif record.verdict is Verdict.HELPED and self.blind.intersection(record.intents):
            raise Broken("promise 7", f"remediation {record.id} was confirmed without sound data")

    def check_theirs(self) -> None:
        for dpid, tables in self._network.tables.items():
            if _theirs(tables) != self.theirs[dpid]:
                raise Broken("promise 3", f"another app's rules in switch {dpid} have changed")

    def why_unsettled(self) -> tuple[str, str] | None:
        """The promise that would be broken if the network stayed as it is, and how."""
        for each in self._ledger.remediations(Stage.APPLYING, Stage.ROLLING_BACK):
            return "promise 5", f"remediation {each.id} is still {each.state}"
        applied = self._ledger.remediations(Stage.APPLIED)
        if self._held() - {mark for each in applied for mark in _marks(each.plan)}:
            return "promise 6", "a switch holds a flow of a plan that has ended"
        for each in filter(self._unheld, applied):
            return "promise 5", f"remediation {each.id} is applied, and a switch lacks it"
        for dpid, tables in self._network.tables.items():
            if self.pristine[dpid].flows.keys() - tables.flows.keys():
                return "recovery", f"switch {dpid} lacks a rule"
            if not applied and tables.ours() != self.pristine[dpid]:
                return "promise 6", f"no plan is in force, and switch {dpid} is not as it was at first"
        why = self.undelivered()
        return ("promise 4", why) if why else None

    def _unheld(self, remediation: Remediation) -> bool:
        """Where two plans move the same traffic, only one of them has rules."""
        plan, others = remediation.plan, self._ledger.remediations(*IN_FORCE)
        alone = all(each.id == remediation.id or not each.plan.classes & plan.classes for each in others)
        return alone and not self._held().issuperset(_marks(plan))

    def _held(self) -> set[Mark]:
        return {
            _mark(dpid, key, flow)
            for dpid, tables in self._network.tables.items()
            for key, flow in tables.flows.items()
            if flow.kind in OF_PLANS and flow.ours
        }


def _mark(dpid: int, key: FlowKey, flow: Flow) -> Mark:
    metadata = dict(key.match)["metadata"]
    traffic, port = divmod(metadata[0] if isinstance(metadata, tuple) else metadata, 2**32)
    return dpid, flow.kind, traffic, flow.output or port


def _marks(plan: Plan) -> Iterator[Mark]:
    for detour in plan.detours:
        for hop in (*(detour.hops or ()), detour.leaves):
            yield hop.dpid, Kind.DETOUR, detour.traffic, hop.port
    for limit in plan.limits:
        yield limit.hop.dpid, Kind.LIMIT, limit.traffic, limit.hop.port


def _theirs(tables: Tables) -> Tables:
    """Not by the product's own test of ownership, which is under trial."""
    return Tables(
        {key: flow for key, flow in tables.flows.items() if flow.cookie == THEIR_COOKIE},
        {number: rate for number, rate in tables.meters.items() if number not in METER_IDS},
        {number: group for number, group in tables.groups.items() if number not in GROUP_IDS},
    )
