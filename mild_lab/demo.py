"""The whole loop, told as it happens. Everything said is read from the REST API or from the switches."""

import time
from collections.abc import Callable
from typing import Any, Protocol

from mild_lab.errors import LabError
from mild_lab.faults import Fault
from mild_lab.rest import Rest
from mild_lab.waiting import wait_for

CONGESTION = Fault("cross_traffic", size=1.4, ramp=70, link="s1:1")
INTENT = "api"
VISITOR = "visitor"
_STEPS_A_LINE = 3


class TakesFaults(Protocol):
    def inject(self, fault: Fault) -> None: ...


class Stage(Protocol):
    """The real lab, or the simulated one."""

    @property
    def rest(self) -> Rest: ...
    @property
    def faults(self) -> TakesFaults: ...
    def check(self) -> None: ...
    def detour_rules(self) -> dict[str, list[str]]: ...
    def directions(self) -> str: ...


def all_forecast_healthy(intents: list[Any]) -> bool:
    return all(intent["forecast"] and intent["state"] == "compliant" for intent in intents)


def console_link(rest: Rest) -> str:
    """With a token of its own, in the part of the address that a browser never sends."""
    issued = rest.post("tokens", {"name": VISITOR, "role": "approver"})
    return f"{rest.url}/#token={issued['secret']}"


def has_used_console(rest: Rest) -> bool:
    return bool(rest.items(f"audit?actor={VISITOR}&limit=1"))


class Demo:
    """`consent` is asked whether to approve the reroute, until it knows or someone decides in the console."""

    def __init__(self, lab: Stage, say: Callable[[str], None], consent: Callable[[], bool | None]) -> None:
        self._lab = lab
        self._rest = lab.rest
        self._print = say
        self._consent = consent
        self._started = time.monotonic()
        self._next_line = 0

    def run(self) -> None:
        self._say("Users are at work. The model needs a few steps of history.")
        self._until(lambda: all_forecast_healthy(self._rest.items("intents")), "the first forecast")
        for intent in self._rest.items("intents"):
            self._detail(f"{intent['name']}: {intent['objective']}, {intent['state']}")

        self._say("A backup starts to fill the WAN link from s1 to s2, which all three intents cross.")
        self._lab.faults.inject(CONGESTION)
        self._tell_warning()
        self._tell_cause(self._until(self._reroute, "a reroute to be suggested"))
        reroute = self._until(self._decided, "a decision", figures=False)
        if reroute["approved_by"]:
            self._say(f"Approved by {reroute['approved_by']}. The switches' tables have changed.")
            self._detail(f"detour rules on the switches: {self._count_rules()}")
            self._tell_recovery(reroute)
        else:
            self._tell_refusal()

    def _tell_warning(self) -> None:
        def troubled() -> list[Any]:
            return [one for one in self._rest.items("intents") if one["state"] in ("at_risk", "violated")]

        for intent in self._until(troubled, "the model to warn"):
            facts = f"the value is {intent['value']:.0f} against {intent['objective']}"
            if intent["state"] == "at_risk":
                self._say(f"The model warns that {intent['name']} is at risk, while {facts}.")
            else:
                self._say(f"{intent['name']} broke with no warning from the model: {facts}.")

    def _reroute(self) -> Any:
        """The latest: one that goes out of date is followed by another."""
        suggested = (one for one in self._rest.items("remediations") if one["incident_id"])
        return next(
            (one for one in suggested if one["action"] == "reroute" and one["state"] != "expired"), None
        )

    def _decided(self) -> Any:
        reroute = self._reroute()
        if not reroute or reroute["state"] != "suggested":
            return reroute if reroute and reroute["state"] != "applying" else None
        if consent := self._consent():
            path = f"remediations/{reroute['id']}/approve"
            try:
                reroute = self._rest.post(path)
            except LabError:
                if self._rest.get(f"remediations/{reroute['id']}")["state"] != "expired":
                    raise
                self._say("The network has moved on, so the controller makes a new plan. Approve that one.")
                return None
            self._say(f"POST /api/v1/{path} -> {reroute['state']}")
        return None if consent is None else reroute

    def _tell_cause(self, reroute: Any) -> None:
        incident = self._rest.get(f"incidents/{reroute['incident_id']}")
        cause = incident["cause"]
        self._say(f"Incident {incident['id']}: the cause is {cause['kind']} {cause['name']}.")
        self._detail(f"evidence: {cause['evidence']}")
        self._detail(f"victims: {', '.join(incident['victims'])}")
        self._say(f"Suggested: {reroute['summary']}")
        self._detail(f"detour rules on the switches so far: {self._count_rules()}")
        self._detail(f"{self._rest.url}/#/incidents/{incident['id']}")

    def _count_rules(self) -> str:
        return (
            ", ".join(f"{len(rules)} on {switch}" for switch, rules in self._lab.detour_rules().items())
            or "none"
        )

    def _tell_recovery(self, reroute: Any) -> None:
        def judged() -> Any:
            now = self._rest.get(f"remediations/{reroute['id']}")
            return now if now["verdict"] or now["ended_at"] else None

        if verdict := self._until(judged, "the verdict")["verdict"]:
            self._say(f"The controller has watched the KPIs since. Its verdict: {verdict}.")

        def ending() -> str | None:
            if (latest := judged())["state"] != "applied":
                return f"The reroute is undone: {latest['reason']}."
            if (intent := self._intent())["state"] == "compliant":
                return f"Latency is back at {intent['value']:.0f} ms, while the backup goes on."
            return None

        self._say(self._until(ending, "latency to recover"))

    def _tell_refusal(self) -> None:
        def outcome() -> str | None:
            if applied := self._rest.items("remediations?state=applied"):
                return f"{applied[0]['approved_by']} has approved another way: {applied[0]['summary']}"
            intent = self._intent()
            return f"{INTENT} is violated: {intent['reason']}" if intent["state"] == "violated" else None

        self._say("Not approved, so no rule changes.")
        self._say(self._until(outcome, "the objective to break"))

    def _intent(self) -> Any:
        return next(intent for intent in self._rest.items("intents") if intent["name"] == INTENT)

    def _until(self, condition: Callable[[], Any], what: str, figures: bool = True) -> Any:
        def shown() -> Any:
            self._lab.check()
            if figures:
                self._show_figures()
            return condition()

        return wait_for(shown, what, timeout=100, every=0.4)

    def _show_figures(self) -> None:
        sample, intent = self._rest.get("kpis"), self._intent()
        load = sample["kpis"][f"{INTENT}.path_load"]["value"]
        if sample["t"] < self._next_line or None in (intent["forecast"], intent["value"], load):
            return
        self._next_line = sample["t"] + _STEPS_A_LINE
        figures = f"path load {load:3.0f}%   latency {intent['value']:3.0f} ms"
        self._detail(f"{figures}   risk {intent['forecast']['risk']:.2f}   {intent['state']}")

    def _say(self, text: str) -> None:
        self._print(f"{time.monotonic() - self._started:4.0f} s  {text}")

    def _detail(self, text: str) -> None:
        self._print(f"          {text}")
