"""The loop: sample, assess, group into incidents, remediate."""

import logging
from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

from sqlalchemy.exc import SQLAlchemyError

from mild_runtime.assessment import Assessment
from mild_runtime.findings import Finding, conflicts, interference
from mild_runtime.incidents.incident import Incident
from mild_runtime.incidents.relations import Relations
from mild_runtime.incidents.silences import Silences
from mild_runtime.incidents.tracker import Tracker
from mild_runtime.intents.catalogue import Catalogue
from mild_runtime.intents.settings import Settings
from mild_runtime.learning.site import Learning
from mild_runtime.network import frames
from mild_runtime.network.description import Endpoint
from mild_runtime.network.fabric import DRAIN_S, Fabric
from mild_runtime.network.graph import Network, Port, Role, Snapshot
from mild_runtime.network.rules import COOKIE, COOKIE_MASK
from mild_runtime.network.switches import Switches
from mild_runtime.notify.notifier import Notifier
from mild_runtime.remediation.controls import Controls
from mild_runtime.remediation.desk import CONTROLLER, Desk
from mild_runtime.remediation.remediation import Remediation
from mild_runtime.remediation.replay import record_inputs
from mild_runtime.scheduler import Scheduler
from mild_runtime.situation import Situation
from mild_runtime.store.database import Store
from mild_runtime.telemetry.prober import TICK_S
from mild_runtime.telemetry.sample import Sample
from mild_runtime.telemetry.sampler import Sampler

LOG = logging.getLogger(__name__)

News = TypeVar("News")
_MAINTAIN_S = 0.02
_AGE_S = 1.0
_MAX_DRAIN_S = 1.0


def _call_each(listeners: Iterable[Callable[[News], None]], news: News) -> None:
    for listener in listeners:
        try:
            listener(news)
        except Exception:  # A bystander must not stop a change half way, nor keep the news from the others.
            LOG.exception("a listener failed")


class Assurance:
    def __init__(
        self,
        settings: Settings,
        store: Store,
        switches: Switches,
        scheduler: Scheduler,
        other_apps: Collection[str] = (),
    ) -> None:
        now = scheduler.now()
        self.catalogue = Catalogue(store, settings.config, scheduler.now)
        self.learning = Learning(self, store, scheduler, settings.config.step)
        self.settings = settings = self.learning.retraining.merged(self.catalogue.merged(settings))
        self.config = config = settings.config
        self.silences = Silences(store)
        self.store = store
        self.network = Network(settings.description, store.network(), now)
        self.network.await_switches(now)
        self.controls = Controls(store, self.network, scheduler.now)
        self.findings: list[Finding] = []
        self.fabric = Fabric(config, self.network, switches, scheduler, self._save_network, other_apps)
        self.sampler = Sampler(config, self.fabric, switches, scheduler)
        self.incidents = Tracker(store.open_incidents(), store.last_incident_id())
        self.assessment = Assessment(settings, now, self.learning.without_routine)
        self.drift = self.assessment.drift
        self.notifier = Notifier(self)
        self.observers: list[Callable[[Situation], None]] = [self.learning.observe]
        """Called at the end of each step."""
        self.subscribers: list[Callable[[Incident | Remediation], None]] = [
            self.notifier.hear,
            self.assessment.hear,
        ]
        """Called with each incident and remediation as it is stored."""
        self.desk = Desk(settings.policy, store, self.fabric, self.situation, self._inputs, self._announce)
        self.steps = self.late_steps = 0
        self.late = False
        self.scheduler = scheduler
        self._sample = Sample(now)
        self._relations = Relations(config, self.fabric.blueprint.routes)
        self._reviewed: object = None
        self._conflicts: list[Finding] = []
        self._unsaved: dict[int, Incident] = {}
        self._stepped_at = now

    @property
    def timers(self) -> list[tuple[Callable[[], None], float]]:
        """What the host calls, each in a task of its own, and how many seconds apart."""
        return [
            (self.step, self.config.step),
            (self.probe, TICK_S),
            (self.maintain, _MAINTAIN_S),
            (self.fabric.read_new_switches, TICK_S),
            (self.fabric.audit, _AGE_S),
            (self.age, _AGE_S),
            (self.notifier.deliver, _AGE_S),
            *self.learning.timers,
        ]

    def reconfigure(self, settings: Settings) -> None:
        """Intents that stay as they were keep their state. Raises InputError, and then changes nothing."""
        settings.check_can_replace(self.settings)
        settings = self.learning.retraining.merged(settings)
        config = settings.config
        with self.fabric.lock:
            self.assessment.reconfigure(settings, self.scheduler.now())
            self.settings, self.config, self.desk.policy = settings, config, settings.policy
            self._reviewed = None
            self.sampler.reconfigure(config)
            self.fabric.reconfigure(config)

    def situation(self) -> Situation:
        fabric, now = self.fabric, self.scheduler.now()
        return Situation(
            now,
            self.config,
            self.network,
            fabric.blueprint.classes,
            self._related(),
            self._sample,
            self.assessment.compliance,
            self.assessment.forecast,
            bool(fabric.hands_off),
            self.controls.paused,
            self.settings.suspended,
        )

    def switch_up(self, dpid: int, ports: dict[int, Port]) -> bool:
        if not self.network.admits(dpid):
            LOG.warning("switch %s is ignored: the topology file is pinned and does not list it", dpid)
            return False
        LOG.info("switch %s connected", self.network.name(dpid))
        self.network.connect(dpid, ports, self.scheduler.now())
        self.fabric.connected(dpid)
        return True

    def switch_down(self, dpid: int) -> None:
        LOG.warning("switch %s disconnected", self.network.name(dpid))
        self.network.disconnect(dpid, self.scheduler.now())
        self.fabric.disconnected(dpid)

    def port_changed(self, end: Endpoint, port: Port | None) -> None:
        self.network.set_port(end, port, self.scheduler.now())

    def packet_in(self, end: Endpoint, frame: bytes, cookie: int) -> bool:
        """True if the packet is ours alone, and other apps are not to see it."""
        now, port = self.scheduler.now(), self.network.port(end)
        if probe := frames.read_probe(frame):
            self.sampler.prober.receive(*probe, end, now)
            return True
        if self.fabric.hands_off and (sender := frames.read_ryu_lldp(frame)):
            self.network.hear_claim(sender, end, now)
        elif port and port.up and port.role is not Role.LINK and (sighting := frames.read_sender(frame)):
            if (known := self.network.hosts.get(sighting.key)) and known.at != end:
                self.sampler.prober.sweep_soon(end.dpid)
            # On a port that may yet turn out to be a link, only a first sighting counts.
            self.network.hosts.see(sighting, end, port.role is Role.EDGE, now)
        return cookie & COOKIE_MASK == COOKIE

    def probe(self) -> None:
        self.sampler.prober.tick(self.fabric.listening, self.scheduler.now())

    def maintain(self) -> None:
        self.fabric.maintain()
        self.desk.resume()

    def age(self) -> None:
        now = self.scheduler.now()
        if self.fabric.hands_off:
            self.network.assume_declared_links(now)
        self.network.age(now)
        self.controls.drain()
        self.network.hosts.age(now, {detour.host for detour in self.fabric.blueprint.overlay.detours})
        self._review(now)

    def step(self) -> None:
        started = self.scheduler.now()
        sample = self.sampler.sample()
        worst_delay_ms = max((health.delay_ms or 0 for health in sample.health.values()), default=0)
        self.fabric.drain_s = min(DRAIN_S + worst_delay_ms / 1e3, _MAX_DRAIN_S)
        self.late = (
            self.steps > 0
            and max(sample.time - started, (started - self._stepped_at) / 1.5) > self.config.step
        )
        self.steps, self.late_steps, self._stepped_at = self.steps + 1, self.late_steps + self.late, started
        with self.fabric.lock:
            self._sample = sample
            self.assessment.step(sample, self._related().groups)
            try:
                self._decide()
            finally:
                _call_each(self.observers, self.situation())
                self.sampler.end_step()

    def _decide(self) -> None:
        acted_on = {each.incident_id for each in self.desk.live.values() if each.approved_at}
        known = dict(self.incidents.open)
        for incident in self.incidents.update(self.situation(), self.assessment.outlook, acted_on):
            self._note(incident, known.get(incident.id))
        self._save_incidents()
        for number, advice in self.desk.step(self.incidents.pressing, self.incidents.confirmed).items():
            if advice != (incident := self.incidents.open[number]).advice:
                self._unsaved[number] = self.incidents.open[number] = incident.but(advice=advice)
        self._save_incidents()

    def _related(self) -> Relations:
        if (routes := self.fabric.blueprint.routes) is not self._relations.routes:
            self._relations = Relations(self.config, routes)
        return self._relations

    def _review(self, now: float) -> None:
        """Reports what works against the intents, each thing once."""
        blueprint = self.fabric.blueprint
        if self._reviewed != blueprint.state:
            self._reviewed = blueprint.state
            self._conflicts = conflicts(self.config, self.network, blueprint.classes, blueprint.routes)
        before, self.findings = (
            set(self.findings),
            [*self._conflicts, *interference(self.config, self.fabric, now)],
        )
        for finding in self.findings:
            if finding not in before:
                LOG.warning("%s: %s", finding.subject, finding.message)
                self.store.note(now, CONTROLLER, finding.subject, finding.kind, finding.message)

    def _inputs(self, incident: Incident, others: list[Remediation]) -> bytes:
        return record_inputs(self.settings, self.situation(), self.assessment.outlook, incident, others)

    def _note(self, incident: Incident, before: Incident | None) -> None:
        self._unsaved[incident.id] = incident
        if before and (before.state, before.cause, before.victims) == (
            incident.state,
            incident.cause,
            incident.victims,
        ):
            return
        victims = ", ".join(incident.victims) or "none"
        about = {"incident": incident.id, "state": incident.state}
        LOG.info("incident %s is %s: %s; victims: %s", *about.values(), incident.cause, victims, extra=about)

    def _save_incidents(self) -> None:
        """One that cannot be stored now is tried again in the next step."""
        for number, incident in list(self._unsaved.items()):
            self.store.save_incident(incident)
            del self._unsaved[number]
            self._announce(incident)

    def _announce(self, record: Incident | Remediation) -> None:
        _call_each(self.subscribers, record)

    def _save_network(self, snapshot: Snapshot) -> bool:
        try:
            self.store.save_network(snapshot)
        except SQLAlchemyError as error:
            # Forwarding must go on with a full disk; at worst a restart has to discover again.
            LOG.error("cannot store the network: %s", getattr(error, "orig", error))
            return False
        return True
