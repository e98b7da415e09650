"""Groups troubled intents into incidents, so that a co-drift opens only one."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from itertools import islice

from mild_runtime.forecast.outlook import Outlook
from mild_runtime.incidents.causes import crossing, find_cause, gate_choice, may_share
from mild_runtime.incidents.incident import Attribution, Cause, CauseKind, Incident, IncidentState, Urgency
from mild_runtime.intents.compliance import State
from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import LinkState
from mild_runtime.network.routes import Routes
from mild_runtime.records import moment
from mild_runtime.situation import Situation

QUIET_STEPS = 5
_LINGER_STEPS = 60
"""A warning may lapse and return, and so may a failure while its link is bad. That is one incident."""
_STEPS_TO_REVISE, _STEPS_TO_ACQUIT_LINK = 3, 15
_STEPS_TO_RECOVER = 45
"""An intent that is in trouble this long after leaving a bad link has a fault of its own."""
_EXPLAINED_A_STEP, _EXPLAINED_AN_INCIDENT = 5, 20
_FIRMEST_FIRST = list(CauseKind)


class Tracker:
    def __init__(self, still_open: Iterable[Incident], last_id: int) -> None:
        self.open = {incident.id: incident for incident in still_open}
        self.confirmed: dict[int, Cause] = {}
        """Incidents whose cause this very step's evidence bears out, with that evidence."""
        self._last_id = last_id
        self._last_paths: dict[str, set[Endpoint]] = {}
        self._routes: Routes | None = None
        self._unrecovered: dict[str, int] = {}
        self._quiet: dict[int, int] = {}
        self._rivals: dict[int, tuple[object, int]] = {}

    @property
    def pressing(self) -> dict[int, Incident]:
        """The open incidents, but for those that only wait to see whether their trouble returns."""
        return {
            number: each for number, each in self.open.items() if self._quiet.get(number, 0) < QUIET_STEPS
        }

    def update(
        self, situation: Situation, outlook: Outlook | None, acted_on: Container[int | None]
    ) -> list[Incident]:
        """Gives the incidents that opened, changed or were resolved."""
        before = dict(self.open)
        if situation.routes is not self._routes:
            self._remember_paths(situation)
        self.confirmed = {}
        for number, (cause, members) in self._group(situation, acted_on).items():
            incident = self._revise(self.open[number], cause, number in acted_on)
            if incident.cause.key == cause.key:
                self.confirmed[number] = cause
            self.open[number] = _with_members(incident, members, situation)
        if outlook:
            self._explain(situation, outlook)
        after = [self._age(incident, situation, incident.id in acted_on) for incident in self.open.values()]
        self.open = {incident.id: incident for incident in after if incident.state is IncidentState.OPEN}
        return [incident for incident in after if incident != before.get(incident.id)]

    def _remember_paths(self, situation: Situation) -> None:
        self._routes, before, self._last_paths = situation.routes, self._last_paths, {}
        for name in situation.config.intents:
            ports = situation.routes.ports_of(name)
            severed = any(route.hops is None for route in situation.routes.of_intent(name))
            self._last_paths[name] = ports | before.get(name, set()) if severed else ports

    def _group(
        self, situation: Situation, acted_on: Container[int | None]
    ) -> dict[int, tuple[Cause, list[str]]]:
        causes = {
            name: find_cause(name, situation, self._last_paths)
            for name, compliance in situation.compliance.items()
            if compliance.troubled
        }
        self._part_unrecovered(causes, acted_on)
        members: dict[int, list[str]] = defaultdict(list)
        for name in sorted(causes, key=lambda name: _FIRMEST_FIRST.index(causes[name].kind)):
            incident = self._home(name, causes[name], situation) or self._open(name, causes[name], situation)
            if name not in incident.troubled:
                self.open[incident.id] = incident.but(troubled=[*incident.troubled, name])
            members[incident.id].append(name)
        return {number: (causes[names[0]], names) for number, names in members.items()}

    def _part_unrecovered(self, causes: Mapping[str, Cause], acted_on: Container[int | None]) -> None:
        """A second fault can hide behind a bad link until that is mended."""
        before, self._unrecovered = self._unrecovered, {}
        for number, incident in self.open.items():
            if incident.cause.kind is CauseKind.LINK and number in acted_on:
                for name in incident.troubled:
                    if name in causes and causes[name].kind is not CauseKind.LINK:
                        self._unrecovered[name] = before.get(name, 0) + 1
                staying = [n for n in incident.troubled if self._unrecovered.get(n, 0) < _STEPS_TO_RECOVER]
                self.open[number] = incident.but(troubled=staying)

    def _home(self, name: str, cause: Cause, situation: Situation) -> Incident | None:
        parted = self._unrecovered.get(name, 0) >= _STEPS_TO_RECOVER

        def related(incident: Incident) -> bool:
            if incident.cause.kind is CauseKind.LINK and (cause.kind is CauseKind.LINK or parted):
                return False
            return may_share(name, cause, incident, situation)

        tests: list[Callable[[Incident], bool]] = [
            lambda incident: cause.name is not None and incident.cause.key == cause.key,
            lambda incident: name in incident.troubled,
            related,
        ]
        return next((incident for test in tests for incident in self.open.values() if test(incident)), None)

    def _open(self, name: str, cause: Cause, situation: Situation) -> Incident:
        self._last_id += 1
        choice = gate_choice(name, situation)
        first = choice.intent if choice and choice.clear else None
        return Incident(id=self._last_id, cause=cause, shows_first_in=first, opened_at=moment(situation.now))

    def _explain(self, situation: Situation, outlook: Outlook) -> None:
        """A few a step, so that a link under hundreds of intents does not hold up its own repair."""
        wanted = (
            (incident.id, name)
            for incident in self.open.values()
            for name in incident.troubled[:_EXPLAINED_AN_INCIDENT]
            if name not in incident.attributions and name in situation.compliance
            if situation.compliance[name].alert
        )
        for number, name in list(islice(wanted, _EXPLAINED_A_STEP)):
            explained, incident = outlook.explain(name), self.open[number]
            ranked = dict(sorted(explained.values.items(), key=lambda item: -item[1]))
            attribution = Attribution(baseline=explained.baseline, risk=explained.risk, values=ranked)
            self.open[number] = incident.but(attributions=incident.attributions | {name: attribution})

    def _revise(self, incident: Incident, cause: Cause, acted_on: bool) -> Incident:
        """A firmer kind of cause takes over at once; any other rival has to persist."""
        held = incident.cause
        rival, steps = self._rivals.pop(incident.id, (None, 0))
        if (cause.key, cause.condition, cause.hop) == (held.key, held.condition, held.hop):
            return incident
        steps = steps + 1 if rival == cause.key else 1
        if _FIRMEST_FIRST.index(cause.kind) < _FIRMEST_FIRST.index(held.kind):
            revised = True
        elif held.kind is not CauseKind.LINK:
            # Once something has failed, its victims look as bad as it does.
            revised = (
                cause.kind is CauseKind.INTENT and not incident.violated_at and steps >= _STEPS_TO_REVISE
            )
        elif cause.kind is CauseKind.LINK:
            revised = steps >= _STEPS_TO_REVISE
        else:
            # After a reroute the link is off the path, while its victims are still recovering.
            revised = not acted_on and steps >= _STEPS_TO_ACQUIT_LINK
        if revised:
            return incident.but(cause=cause, advice=None)
        self._rivals[incident.id] = (cause.key, steps)
        return incident

    def _age(self, incident: Incident, situation: Situation, acted_on: bool) -> Incident:
        link = situation.network.link_at.get(incident.cause.hop) if incident.cause.hop else None
        may_flap = link is not None and link.state is LinkState.HELD
        quiet = not may_flap and all(_is_quiet(name, incident, situation) for name in incident.troubled)
        steps = self._quiet.pop(incident.id, 0) + 1 if quiet else 0
        hop = incident.cause.hop
        may_return = not acted_on and (
            not incident.violated_at or (hop and situation.sample.health_of(hop).harmful)
        )
        if steps < (_LINGER_STEPS if may_return else QUIET_STEPS):
            self._quiet[incident.id] = steps
            return incident.but(urgency=_urgency(incident, situation))
        self._rivals.pop(incident.id, None)
        return incident.but(state=IncidentState.RESOLVED, resolved_at=moment(situation.now), urgency=None)


def _with_members(incident: Incident, members: list[str], situation: Situation) -> Incident:
    cause, victims = incident.cause, set(incident.troubled)
    if cause.hop:
        victims.update(
            incident.victims, (n for n in crossing(cause.hop, situation) if n not in situation.suspended)
        )
    violated = any(situation.compliance[name].state is State.VIOLATED for name in members)
    return incident.but(
        victims=sorted(victims - {cause.name} if cause.kind is CauseKind.INTENT else victims),
        violated_at=incident.violated_at or (moment(situation.now) if violated else None),
    )


def _is_quiet(name: str, incident: Incident, situation: Situation) -> bool:
    """Missing data never closes an incident."""
    if name not in situation.config.intents or name in situation.suspended:
        return True
    compliance = situation.compliance[name]
    blind = (forecast := situation.forecast_of(name)) and forecast.blind
    if compliance.alert or (blind and not incident.violated_at):
        return False
    return compliance.state is State.COMPLIANT or not situation.config.intents[name].objective


def _urgency(incident: Incident, situation: Situation) -> Urgency | None:
    """Of the intent that will fail first, among those that have not failed yet."""
    ranges = [
        (each.time_to_failure, each.stage)
        for name in incident.troubled
        if (each := situation.forecast_of(name)) and each.alert and each.time_to_failure and each.stage
        if situation.compliance[name].state is not State.VIOLATED
    ]
    if not ranges:
        return None
    (low, high), stage = min(ranges)
    return Urgency(stage=stage, time_to_failure_s=(low * situation.config.step, high * situation.config.step))
