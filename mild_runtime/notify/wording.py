"""Incidents and remediations in words for people."""

from collections.abc import Sequence
from urllib.parse import quote

from mild_runtime.incidents.incident import Incident

_NAMED = 8


def page(*route: object) -> str:
    """What follows the controller's address in a link to the console."""
    return "/#/" + "/".join(quote(str(part), safe="") for part in route)


def headline(incident: Incident) -> str:
    state = "resolved" if incident.resolved_at else "violated" if incident.violated_at else "at risk"
    return f"Incident {incident.id}: {_some(incident.troubled) or 'intents'} {state}"


def story(incident: Incident) -> str:
    lines = [f"Cause: {incident.cause} ({incident.cause.evidence})."]
    if incident.victims:
        lines.append(f"Victims: {_some(incident.victims)}.")
    if incident.urgency and not incident.violated_at:
        lines.append("Failure expected in {:.0f} to {:.0f} s.".format(*incident.urgency.time_to_failure_s))
    return "\n".join([*lines, incident.advice] if incident.advice else lines)


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more
