"""Groups troubled intents into incidents, so that a co-drift opens only one."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable

from mild_runtime.forecast.forecaster import Explanation
from mild_runtime.incidents.causes import crossing, dependencies, find_cause
from mild_runtime.incidents.incident import Attribution, Cause, CauseKind, Incident, IncidentState, Urgency
from mild_runtime.intents.compliance import State
from mild_runtime.network.description import Endpoint
from mild_runtime.network.graph import LinkState
from mild_runtime.records import moment
from mild_runtime.situation import Situation

QUIET_STEPS = 5
_LINGER_STEPS = 60
"""An alert may lapse and return while its link is still bad. That is one incident, not two."""
_STEPS_TO_REVISE, _STEPS_TO_ACQUIT_LINK = 3, 15
_FIRMEST_FIRST = list(CauseKind)


class Tracker:
    def __init__(self, still_open: Iterable[Incident], last_id: int) -> None:
        self.open = {incident.id: incident for incident in still_open}
        self.confirmed: dict[int, Cause] = {}
        """Incidents whose cause this very step's evidence bears out, with that evidence."""
        self._last_id = last_id
        self._last_paths: dict[str, set[Endpoint]] = {}
        self._quiet: dict[int, int] = {}
        self._rivals: dict[int, tuple[object, int]] = {}

    @property
    def pressing(self) -> dict[int, Incident]:
        """The open incidents, but for those that only wait to see whether their trouble returns."""
        return {
            number: each for number, each in self.open.items() if self._quiet.get(number, 0) < QUIET_STEPS
        }

    def update(
        self, situation: Situation, explain: Callable[[str], Explanation], acted_on: Container[int | None]
    ) -> list[Incident]:
        """Gives the incidents that opened, changed or were resolved."""
        before = dict(self.open)
        for name in situation.config.intents:
            routes = situation.routes.of_intent(name)
            severed = any(route.hops is None for route in routes)
            kept = self._last_paths.get(name, set()) if severed else set()
            self._last_paths[name] = kept | situation.routes.ports_of(name)
        self.confirmed = {}
        for number, (cause, members) in self._group(situation).items():
            incident = self._revise(self.open[number], cause, number in acted_on)
            if incident.cause.key == cause.key:
                self.confirmed[number] = cause
            self.open[number] = _with_members(incident, members, situation, explain)
        after = [self._age(incident, situation, incident.id in acted_on) for incident in self.open.values()]
        self.open = {incident.id: incident for incident in after if incident.state is IncidentState.OPEN}
        return [incident for incident in after if incident != before.get(incident.id)]

    def _group(self, situation: Situation) -> dict[int, tuple[Cause, list[str]]]:
        causes = {
            name: find_cause(name, situation, self._last_paths)
            for name, compliance in situation.compliance.items()
            if compliance.troubled
        }
        members: dict[int, list[str]] = defaultdict(list)
        for name in sorted(causes, key=lambda name: _FIRMEST_FIRST.index(causes[name].kind)):
            incident = self._home(name, causes[name], situation) or self._open(causes[name], situation)
            if name not in incident.troubled:
                self.open[incident.id] = incident.but(troubled=[*incident.troubled, name])
            members[incident.id].append(name)
        return {number: (causes[names[0]], names) for number, names in members.items()}

    def _home(self, name: str, cause: Cause, situation: Situation) -> Incident | None:
        def related(incident: Incident) -> bool:
            if cause.kind is CauseKind.LINK and incident.cause.kind is CauseKind.LINK:
                return False
            return any(
                (situation.is_forecast(name) and situation.is_forecast(other))
                or other in dependencies(name, situation)
                or name in dependencies(other, situation)
                for other in incident.troubled
                if other in situation.config.intents
            )

        tests: list[Callable[[Incident], bool]] = [
            lambda incident: incident.cause.key == cause.key,
            lambda incident: name in incident.troubled,
            related,
        ]
        return next((incident for test in tests for incident in self.open.values() if test(incident)), None)

    def _open(self, cause: Cause, situation: Situation) -> Incident:
        self._last_id += 1
        forecast = situation.forecast
        sure = (
            forecast and not forecast.cause_unclear and any(each.alert for each in forecast.intents.values())
        )
        first = forecast.root_cause if forecast and sure else None
        return Incident(id=self._last_id, cause=cause, shows_first_in=first, opened_at=moment(situation.now))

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
            return incident.but(cause=cause)
        self._rivals[incident.id] = (cause.key, steps)
        return incident

    def _age(self, incident: Incident, situation: Situation, acted_on: bool) -> Incident:
        link = situation.network.link_at.get(incident.cause.hop) if incident.cause.hop else None
        may_flap = link is not None and link.state is LinkState.HELD
        quiet = not may_flap and all(_is_quiet(name, incident, situation) for name in incident.troubled)
        steps = self._quiet.pop(incident.id, 0) + 1 if quiet else 0
        hop = incident.cause.hop
        may_return = hop and not acted_on and situation.sample.health_of(hop).harmful
        if steps < (_LINGER_STEPS if may_return else QUIET_STEPS):
            self._quiet[incident.id] = steps
            return incident.but(urgency=_urgency(incident, situation))
        self._rivals.pop(incident.id, None)
        return incident.but(state=IncidentState.RESOLVED, resolved_at=moment(situation.now), urgency=None)


def _with_members(
    incident: Incident, members: list[str], situation: Situation, explain: Callable[[str], Explanation]
) -> Incident:
    cause = incident.cause
    victims = {
        *incident.troubled,
        *([*incident.victims, *crossing(cause.hop, situation)] if cause.hop else ()),
    }
    attributions = dict(incident.attributions)
    for name in members:
        if situation.compliance[name].alert and name not in attributions:
            explained = explain(name)
            ranked = dict(sorted(explained.values.items(), key=lambda item: -item[1]))
            attributions[name] = Attribution(baseline=explained.baseline, risk=explained.risk, values=ranked)
    violated = any(situation.compliance[name].state is State.VIOLATED for name in members)
    return incident.but(
        victims=sorted(victims - {cause.name} if cause.kind is CauseKind.INTENT else victims),
        attributions=attributions,
        violated_at=incident.violated_at or (moment(situation.now) if violated else None),
    )


def _is_quiet(name: str, incident: Incident, situation: Situation) -> bool:
    """Missing data never closes an incident."""
    if name not in situation.config.intents:
        return True
    compliance = situation.compliance[name]
    blind = situation.is_forecast(name) and situation.forecast and situation.forecast.blind
    if compliance.alert or (blind and not incident.violated_at):
        return False
    return compliance.state is State.COMPLIANT or not situation.config.intents[name].objective


def _urgency(incident: Incident, situation: Situation) -> Urgency | None:
    """Of the intent that will fail first, among those that have not failed yet."""
    forecasts = situation.forecast.intents if situation.forecast else {}
    ranges = [
        (each.time_to_failure, each.stage)
        for name in incident.troubled
        if (each := forecasts.get(name)) and each.alert and each.time_to_failure and each.stage
        if situation.compliance[name].state is not State.VIOLATED
    ]
    if not ranges:
        return None
    (low, high), stage = min(ranges)
    return Urgency(stage=stage, time_to_failure_s=(low * situation.config.step, high * situation.config.step))
