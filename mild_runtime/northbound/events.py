"""The event stream. A step only adds to a log; listeners read it in their own tasks."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator

from apiflask import APIBlueprint, HTTPError
from flask import Response, g, request
from pydantic import Field

from mild_runtime.access.tokens import Tokens
from mild_runtime.assurance import Assurance
from mild_runtime.incidents.incident import Incident
from mild_runtime.intents.compliance import State
from mild_runtime.northbound.event_log import EventLog, frame
from mild_runtime.northbound.guard import actor, is_guarded, offered_secret
from mild_runtime.northbound.incidents import incident_view
from mild_runtime.northbound.intent_views import compliance_of, forecast_of, reading_of
from mild_runtime.northbound.schemas import Request, plain
from mild_runtime.northbound.status import status
from mild_runtime.records import moment
from mild_runtime.remediation.remediation import Remediation
from mild_runtime.situation import Situation

MAX_STREAMS = 200
MAX_STREAMS_OF_A_TOKEN = 100
_KINDS = ("step", "intent", "incident", "remediation", "changed")
_MEDIA_TYPE = "text/event-stream"
_POLL_S, _KEEP_ALIVE_S = 0.1, 15.0


class StreamQuery(Request):
    types: str = Field(",".join(_KINDS), pattern="^({0})(,({0}))*$".format("|".join(_KINDS)))
    """The events wanted, separated by commas."""
    duration: float = Field(3600, ge=0, le=3600)
    """Seconds until the stream ends."""


class Events:
    def __init__(self, assurance: Assurance) -> None:
        self.log = EventLog()
        self._assurance = assurance
        self._states: dict[str, State] = {}
        self._steps = 0
        self._step_frame: bytes | None = None
        assurance.observers.append(self._stepped)
        assurance.subscribers.append(self._stored)

    def stream(
        self, last_id: str, kinds: Collection[str], duration: float, allowed: Callable[[], bool]
    ) -> Iterator[bytes]:
        clock, log, steps = self._assurance.scheduler, self.log, self._steps
        resumed = log.position_of(last_id)
        position = log.position if resumed is None else resumed
        spoke_at = started_at = clock.now()
        yield frame("hello", {"resumed": resumed is not None}, log.id(position))
        while allowed() and (news := log.after(position)) is not None:
            frames, position = [each for kind, each in news if kind in kinds], log.position
            if steps != self._steps and "step" in kinds:
                steps = self._steps
                frames.append(self._latest_step())
            if frames or clock.now() - spoke_at >= _KEEP_ALIVE_S:
                spoke_at = clock.now()
                yield b"".join(frames) or b": keep-alive\n\n"
            if clock.now() - started_at >= duration:
                return
            clock.sleep(_POLL_S)

    def _stored(self, record: Incident | Remediation) -> None:
        if isinstance(record, Incident):
            self.log.add("incident", incident_view(record, self._assurance))
        else:
            self.log.add("remediation", record)

    def _stepped(self, situation: Situation) -> None:
        before, self._states = self._states, {}
        for name, each in situation.compliance.items():
            self._states[name] = each.state
            if before.get(name, State.UNKNOWN) is not each.state:
                news = {"name": name, "state": each.state, "reason": each.reason, "since": moment(each.since)}
                self.log.add("intent", news)
        self._steps, self._step_frame = self._steps + 1, None

    def _latest_step(self) -> bytes:
        if self._step_frame is None:
            situation, intents = self._assurance.situation(), {}
            for name, entry in self._assurance.catalogue.entries.items():
                measured = compliance_of(name, entry, situation)
                forecast = forecast_of(name, entry, situation)[0] or {}
                objective = entry.intent.objective
                age_s = reading_of(name, objective.kpi if objective else None, situation).age_s
                risk, time_to_failure_s = forecast.get("risk"), forecast.get("time_to_failure_s")
                intents[name] = (measured.state, measured.value, risk, age_s, time_to_failure_s)
            self._step_frame = frame("step", {"status": status(self._assurance), "intents": intents})
        return self._step_frame


def blueprint(assurance: Assurance, tokens: Tokens) -> APIBlueprint:
    api = APIBlueprint("events", __name__)
    events = Events(assurance)
    streams: Counter[str] = Counter()

    @api.after_app_request
    def announce_change(response: Response) -> Response:
        writes = request.method in ("POST", "PUT", "PATCH", "DELETE") and not g.get("changes_nothing")
        if writes and is_guarded(request.path) and response.status_code < 300:
            events.log.add("changed", {"resource": request.path.split("/")[3], "actor": actor()})
        return response

    @api.get("/events")
    @api.input(StreamQuery, location="query", arg_name="query")
    @api.doc(responses=plain(_MEDIA_TYPE, "object"))
    def stream_events(query: StreamQuery) -> Response:
        """Server-sent events. The header `Last-Event-ID` resumes an earlier stream.

        `hello` comes first. Unless its `resumed` is true, events may have been missed.
        """
        name, secret = actor(), offered_secret()
        if streams.total() >= MAX_STREAMS or streams[name] >= MAX_STREAMS_OF_A_TOKEN:
            limits = f"{MAX_STREAMS_OF_A_TOKEN} for a token and {MAX_STREAMS} in all"
            raise HTTPError(
                429, f"too many streams are open; the limits are {limits}", headers={"Retry-After": "15"}
            )
        frames = events.stream(
            request.headers.get("Last-Event-ID", ""),
            query.types.split(","),
            query.duration,
            lambda: tokens.identify(secret, assurance.scheduler.now()) is not None,
        )
        response = Response(frames, headers={"X-Accel-Buffering": "no"}, mimetype=_MEDIA_TYPE)
        streams[name] += 1
        response.call_on_close(lambda: streams.subtract([name]))
        return response

    return api
