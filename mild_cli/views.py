"""Intents, incidents and remediations as people read them."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from mild_cli.display import Line, Styled, facts, local, number, relative, span, state, table

_MAX_NAMED = 6
_MAX_ATTRIBUTIONS = 5


def some(names: list[Any]) -> str:
    more = len(names) - _MAX_NAMED
    return ", ".join(map(str, names[:_MAX_NAMED])) + (f" and {more} more" if more > 0 else "")


def rate(bits_per_second: float | None) -> str:
    from mild_runtime.units import format_rate

    return "-" if bits_per_second is None else format_rate(bits_per_second)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def standing(intent: Any) -> str:
    return intent["state"] if intent["admin"]["state"] == "active" else intent["admin"]["state"]


def _time_to_failure(holder: Any) -> str | None:
    seconds = holder and holder["time_to_failure_s"]
    if not seconds:
        return None
    return f"{span(seconds[0])} to {span(seconds[1])}" if seconds[0] else f"{span(seconds[1])} or less"


def _remark(intent: Any) -> str:
    if intent["admin"]["state"] != "active":
        return intent["admin"]["reason"]
    if intent["state"] == "at_risk" and (within := _time_to_failure(intent["forecast"])):
        return f"may fail in {within}"
    if intent["state"] != "compliant":
        return intent["reason"]
    drift = intent["drift"]
    return f"drifting: {drift['reason']}" if drift and drift["phase"] == "drifting" else ""


def intent_table(intents: list[Any], now: datetime, empty: str = "") -> Iterator[Line]:
    rows = (
        (
            each["name"],
            state(standing(each)),
            relative(each["since"], now).removesuffix(" ago"),
            each["objective"],
            number(each["value"], each["unit"]),
            percent(each["forecast"] and each["forecast"]["risk"]),
            _remark(each),
        )
        for each in intents
    )
    return table(("intent", "state", "for", "objective", "value", "risk", "why"), rows, empty)


def intent_page(intent: Any, now: datetime) -> Iterator[Line]:
    forecast, admin = intent["forecast"], intent["admin"]
    return facts(
        intent=intent["name"],
        state=state(standing(intent)),
        since=f"{local(intent['since'])}, {relative(intent['since'], now)}",
        why=intent["reason"] if admin["state"] == "active" else admin["reason"],
        objective=intent["objective"],
        value=None
        if intent["value"] is None
        else f"{number(intent['value'], intent['unit'])}, {span(intent['age_s'] or 0)} old",
        risk=forecast and "{risk:.0%} by the {model} model; it alerts at {threshold:.0%}".format(**forecast),
        no_forecast=intent["no_forecast"],
        may_fail_in=_time_to_failure(forecast),
        chances=forecast
        and [f"{each['chance']:.0%} within {span(each['seconds'])}" for each in forecast["within"]],
        drift=intent["drift"] and "{phase}: {reason}".format(**intent["drift"]),
        context=[
            f"{kpi}: {each['reason'] or number(each['value'])}" for kpi, each in intent["context"].items()
        ],
        paths=[" > ".join(path) for path in intent["paths"]],
        depends_on=", ".join(intent["depends_on"]),
        priority=intent["priority"],
        incidents=some(intent["incidents"]),
        declared_in="the configuration file" if intent["source"] == "file" else "the API",
    )


def cause(incident: Any) -> str:
    found = incident["cause"]
    what = "unclear" if found["kind"] == "unclear" else f"{found['kind']} {found['name']}"
    return f"{what} is {found['condition']}" if found["condition"] else what


def _incident_state(incident: Any) -> Styled:
    shown = state(incident["state"])
    return shown._replace(text=f"{shown.text}, silenced") if incident["silenced_by"] else shown


def incident_table(incidents: list[Any], now: datetime, empty: str = "") -> Iterator[Line]:
    rows = (
        (
            each["id"],
            _incident_state(each),
            relative(each["opened_at"], now),
            "yes" if each["violated_at"] else "no",
            cause(each),
            some(list(dict.fromkeys(each["troubled"] + each["victims"]))),
        )
        for each in incidents
    )
    return table(("incident", "state", "opened", "violated", "cause", "intents"), rows, empty)


def incident_page(incident: Any) -> Iterator[Line]:
    def drivers(values: dict[str, float]) -> str:
        return ", ".join(f"{kpi} {value:+.2f}" for kpi, value in list(values.items())[:_MAX_ATTRIBUTIONS])

    return facts(
        incident=incident["id"],
        state=_incident_state(incident),
        cause=cause(incident),
        evidence=incident["cause"]["evidence"],
        shows_first_in=incident["shows_first_in"],
        troubled=", ".join(incident["troubled"]),
        victims=", ".join(incident["victims"]),
        may_fail_in=None if incident["violated_at"] else _time_to_failure(incident["urgency"]),
        risk_comes_from=[
            f"{name}: {drivers(each['values'])}" for name, each in incident["attributions"].items()
        ],
        **{
            moment: local(incident[f"{moment}_at"])
            for moment in ("opened", "violated", "resolved")
            if incident[f"{moment}_at"]
        },
        advice=incident["advice"],
    )


def remediation_table(remediations: list[Any], now: datetime, empty: str = "") -> Iterator[Line]:
    rows = (
        (
            each["id"],
            state(each["state"]),
            state(each["verdict"]),
            each["incident_id"],
            relative(each["created_at"], now),
            each["summary"],
        )
        for each in remediations
    )
    return table(("remediation", "state", "verdict", "incident", "made", "summary"), rows, empty)


def remediation_page(remediation: Any, now: datetime, with_rules: bool = False) -> Iterator[Line]:
    def load(change: Any) -> str:
        capacity = f", of {rate(change['capacity'])}" if change["capacity"] else ""
        loads = f"{rate(change['before'])} becomes {rate(change['after'])}"
        return f"{change['hop']}: {'unknown' if change['before'] is None else loads}{capacity}"

    kept, approver = remediation["id"] or None, remediation["approved_by"]
    listed = f"; `mild remediations {kept} --rules` lists them"
    waits = kept and remediation["state"] == "suggested"
    return facts(
        remediation=kept,
        state=state(remediation["state"]) if kept else "a dry run; nothing is kept or changed",
        why=remediation["reason"],
        verdict=remediation["verdict"] and state(remediation["verdict"]),
        summary=remediation["summary"],
        incident=remediation["incident_id"],
        evidence=remediation["cause"] and remediation["cause"]["evidence"],
        helps=", ".join(remediation["intents"]),
        also_touches=", ".join(remediation["touched"]),
        paths=[
            f"{each['intent']}: {' > '.join(each['before'])} becomes {' > '.join(each['after'])}"
            for each in remediation["paths"]
        ],
        loads=list(map(load, remediation["loads"])),
        rules=remediation["rules"] if with_rules else f"{len(remediation['rules'])} changes" + listed,
        undo=remediation["undo"] if with_rules else None,
        expires=relative(remediation["expires_at"], now) if waits else None,
        approved=approver and f"by {approver}, {local(remediation['approved_at'])}",
        ended=remediation["ended_at"] and local(remediation["ended_at"]),
    )
