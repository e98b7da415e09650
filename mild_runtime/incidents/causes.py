"""Why an intent is in trouble. Link evidence comes first; otherwise the gate or the dependencies decide."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from mild_runtime.forecast.forecaster import IntentForecast, is_unclear
from mild_runtime.incidents.incident import Cause, CauseKind, Incident
from mild_runtime.network.description import Endpoint
from mild_runtime.situation import Situation
from mild_runtime.telemetry.link_health import Condition, HopHealth
from mild_runtime.telemetry.path_kpis import HIGHER_IS_BETTER, path_kpi

_CONDITION_OF_KPI = {"path_loss": Condition.LOSSY, "path_load": Condition.CONGESTED}


class Choice(NamedTuple):
    """The gate's, among the intents that could be the cause of one intent's trouble."""

    intent: str
    clear: bool
    evidence: str


def find_cause(intent: str, situation: Situation, last_paths: Mapping[str, set[Endpoint]]) -> Cause:
    """`last_paths` holds each intent's ports from when it last had a path."""

    def link_of(suspect: str) -> Cause | None:
        hops = last_paths.get(suspect, set())
        return _harmful_link(suspect, hops, situation) or _worst_link(suspect, hops, situation)

    upstream = [name for name in dependencies(intent, situation) if situation.compliance[name].troubled]
    if cause := next(filter(None, map(link_of, [intent, *upstream])), None):
        return cause
    choice = gate_choice(intent, situation)
    if choice and situation.compliance[choice.intent].troubled and (cause := link_of(choice.intent)):
        if _has_site_model(intent, situation):
            return cause
        choice = None  # Sharing a host with the victim of a link that it does not cross explains nothing.
    if not choice:
        root = [intent, *upstream][-1]
        return Cause(kind=CauseKind.INTENT, name=root, evidence=situation.compliance[root].reason)
    if not choice.clear:
        return Cause(kind=CauseKind.UNCLEAR, evidence=choice.evidence)
    return Cause(kind=CauseKind.INTENT, name=choice.intent, evidence=choice.evidence)


def gate_choice(intent: str, situation: Situation) -> Choice | None:
    """The gate has learned the run-up to a failure, so it has a say only while its model is alerting."""
    rivals = compared_with(intent, situation)
    if not any(each.alert for each in rivals.values()):
        return None
    total = sum(each.gate for each in rivals.values())
    leaders = sorted(rivals, key=lambda name: (-rivals[name].gate, name))[:2]
    shares = [rivals[name].gate / total for name in leaders]
    evidence = " and ".join(f"{name} {share:.0%}" for name, share in zip(leaders, shares, strict=True))
    return Choice(
        leaders[0], not is_unclear([*shares, 0], bool(rivals[intent].blind)), f"the gate gives {evidence}"
    )


def compared_with(intent: str, situation: Situation) -> dict[str, IntentForecast]:
    """A site model has learned how all its intents bear on each other. The general one has to be told."""
    if not situation.forecast or not (own := situation.forecast_of(intent)):
        return {}
    forecasts = situation.forecast.intents
    names = forecasts.keys() if own.model == "site" else situation.relations.tied_to(intent)
    return {name: each for name in names if (each := forecasts.get(name)) and each.model == own.model}


def may_share(intent: str, cause: Cause, incident: Incident, situation: Situation) -> bool:
    """Whether the intent's trouble can be the incident's, though it shows another cause."""
    near = set(dependencies(intent, situation))
    if _has_site_model(intent, situation) or not (cause.hop or incident.cause.hop):
        near.update(compared_with(intent, situation))
    if cause.hop:
        near.update(crossing(cause.hop, situation))
    elif incident.cause.hop and intent in incident.victims:
        return True
    return any(
        other in near or intent in dependencies(other, situation)
        for other in incident.troubled
        if other in situation.config.intents
    )


def _has_site_model(intent: str, situation: Situation) -> bool:
    return bool((forecast := situation.forecast_of(intent)) and forecast.model == "site")


def dependencies(intent: str, situation: Situation) -> list[str]:
    """Direct and indirect ones, the nearest first."""
    found = [intent]
    for name in found:
        found += [other for other in situation.config.intents[name].depends_on if other not in found]
    return found[1:]


def crossing(hop: Endpoint, situation: Situation) -> list[str]:
    """The intents whose traffic uses the hop's link."""
    return situation.relations.using(situation.network.ends(hop))


def _harmful_link(intent: str, hops: Iterable[Endpoint], situation: Situation) -> Cause | None:
    health = situation.sample.health_of
    harmful = [hop for hop in hops if health(hop).harmful and _carries(intent, hop, situation)]
    if not harmful:
        return None
    hop = max(sorted(harmful), key=lambda hop: _severity(health(hop)))
    return _blame(hop, health(hop).condition, situation)


def _worst_link(intent: str, hops: Iterable[Endpoint], situation: Situation) -> Cause | None:
    """An objective on the path itself can be stricter than what makes a link harmful."""
    if not (objective := situation.config.path_objective(intent)):
        return None
    sign = -1 if objective.kpi in HIGHER_IS_BETTER else 1
    values = {
        hop: path_kpi(objective.kpi, [[situation.sample.health_of(hop)]]).value
        for hop in sorted(hops)
        if hop in situation.network.link_at
    }
    known = {hop: sign * value for hop, value in values.items() if value is not None}
    if not known or not situation.compliance[intent].breaches:
        return None
    return _blame(
        max(known, key=known.__getitem__), _CONDITION_OF_KPI.get(objective.kpi, Condition.SLOW), situation
    )


def _carries(intent: str, hop: Endpoint, situation: Situation) -> bool:
    """Traffic from anywhere has a path from every host, but most of those carry none of it."""
    traffic = situation.config.intents[intent].traffic
    if not traffic or (traffic.source and traffic.destination):
        return True
    offered = [situation.sample.offered.get(end, {}) for end in situation.network.ends(hop)]
    own = [
        rates[each.id]
        for rates in offered
        for each in situation.classes.of_intent[intent]
        if each.id in rates
    ]
    return not own or any(own)


def _severity(health: HopHealth) -> tuple[bool, float]:
    return health.condition is Condition.DOWN, 10 * (health.loss_percent or 0) + (health.extra_delay_ms or 0)


def _blame(hop: Endpoint, condition: Condition, situation: Situation) -> Cause | None:
    network = situation.network
    if link := network.link_at.get(hop):
        name, far = network.link_name(link), network.name(link.far_end(hop).dpid)
    elif network.is_edge(hop):
        name, far = f"{network.port_name(hop)}-host", "the host"
    else:
        return None
    evidence = f"{network.name(hop.dpid)} to {far}: {situation.sample.health_of(hop).describe()}"
    return Cause(kind=CauseKind.LINK, name=name, evidence=evidence, condition=condition, hop=hop)
