"""`mild status` and `mild watch`."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any

import typer

from mild_cli import views
from mild_cli.client import Controller
from mild_cli.display import AsJson, Line, Styled, complain, facts, rendered, show, state, write
from mild_cli.failures import Unreachable

commands = typer.Typer()

_WORST_FIRST = ("violated", "invalid", "at_risk", "unknown", "suspended", "compliant")
_MAX_INTENTS, _MAX_OTHERS = 20, 10
_RETRY_S = 1.0
_NEWS = "intent,incident,remediation,changed"


@commands.command()
def status(
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 1 unless it is ready and every active intent complies.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """The controller at a glance, and what needs attention."""
    controller = Controller()
    summary = controller.get("status")
    show(summary, as_json, lambda _: _overview(controller, summary))
    troubled = any(summary["intents"].get(each) for each in ("violated", "invalid", "at_risk"))
    # An intent that only declares traffic has nothing to comply with.
    if check and (troubled or not summary["ready"] or _unmeasured(controller)):
        raise typer.Exit(1)


def _unmeasured(controller: Controller) -> bool:
    return any(each["objective"] for each in controller.items("intents", state="unknown", admin="active"))


def _overview(controller: Controller, summary: Any) -> Iterator[Line]:
    now, counts = datetime.fromisoformat(summary["time"]), summary["intents"]
    readiness = "ready" if summary["ready"] else f"not ready: {summary['not_ready']}"
    yield from facts(
        controller=Styled(f"{controller.url}, {readiness}", "green" if summary["ready"] else "red"),
        mode=f"{summary['mode']}, {summary['forwarding']} forwarding, a step every {summary['step_s']:g}s",
        paused=Styled("no remediation goes on until `mild resume`", "yellow") if summary["paused"] else None,
        late=Styled("the last step was late", "yellow") if summary["late"] else None,
        notice=summary["notice"],
        switches="{connected} of {total} connected".format(**summary["switches"]),
        intents=", ".join(f"{counts[each]} {state(each).text}" for each in _WORST_FIRST if counts.get(each))
        or "none; declare one in the configuration, or with `mild intents set`",
        silences=f"{summary['silences_active']} active" if summary["silences_active"] else None,
        findings=f"{summary['findings']}; see `mild findings`" if summary["findings"] else None,
    )
    if intents := _worst_intents(controller, counts):
        yield from ([], *views.intent_table(intents, now))
        yield from _more(sum(counts.values()) - len(intents), "intents")
    if summary["incidents_open"]:
        incidents = controller.items("incidents", _MAX_OTHERS, state="open")
        yield from ([], *views.incident_table(incidents, now))
        yield from _more(summary["incidents_open"] - len(incidents), "incidents")
        yield from ([f"Incident {each['id']}: {each['advice']}"] for each in incidents if each["advice"])
    if live := summary["suggestions"] + summary["remediations_in_force"]:
        waiting = controller.items("remediations", _MAX_OTHERS, state="suggested")
        applied = controller.items("remediations", _MAX_OTHERS, state="applied")
        yield from ([], *views.remediation_table(waiting + applied, now))
        yield from _more(live - len(waiting + applied), "remediations")
        if waiting:
            yield ["To see the plan and apply it: ", Styled(f"mild approve {waiting[0]['id']}", bold=True)]


def _worst_intents(controller: Controller, counts: dict[str, int]) -> list[Any]:
    found: list[Any] = []
    for standing in _WORST_FIRST:
        if counts.get(standing) and len(found) < _MAX_INTENTS:
            by_admin = standing in ("invalid", "suspended")
            which = {"admin": standing} if by_admin else {"admin": "active", "state": standing}
            found += controller.items("intents", _MAX_INTENTS - len(found), **which)
    return found


def _more(count: int, command: str) -> list[Line]:
    return [[f"and {count} more in `mild {command}`"]] if count > 0 else []


@commands.command()
def watch(
    log: Annotated[bool, typer.Option("--log", help="Print a line for each event, as in a pipe.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print each event as a line of JSON.")] = False,
) -> None:
    """Keep the status on the screen, or follow events, until Ctrl-C. It outlasts a restart."""
    Controller().get("whoami")
    with suppress(KeyboardInterrupt):
        if log or as_json or not sys.stdout.isatty():
            _follow(as_json)
        else:
            _keep_on_screen()


def _keep_on_screen() -> None:
    from rich.live import Live
    from rich.text import Text

    with Live(screen=True, auto_refresh=False) as screen:
        while True:
            try:
                controller = Controller()
                lines = list(_overview(controller, controller.get("status")))
            except Unreachable as why:
                lines = [[Styled(f"{why}; trying again", "red")]]
            clock = [f"{datetime.now():%H:%M:%S}  Ctrl-C ends this view"]
            screen.update(Text.from_ansi(rendered([clock, [], *lines])), refresh=True)
            time.sleep(_RETRY_S)


def _follow(as_json: bool) -> None:
    said: dict[object, Line] = {}
    for kind, data in _events():
        if as_json:
            print(json.dumps({"event": kind, "data": data}), flush=True)
        # An incident is sent again whenever its evidence or urgency moves.
        elif (news := _news(kind, data)) != said.get(data.get("id")):
            write([[f"{datetime.now():%Y-%m-%d %H:%M:%S}  ", *news]])
            if kind == "incident":
                said[data["id"]] = news


def _events() -> Iterator[tuple[str, Any]]:
    last_id, kind, answered = "", "", True
    while True:
        try:
            for line in Controller().lines("events", {"Last-Event-ID": last_id}, types=_NEWS):
                field, _, value = line.partition(": ")
                if field == "id":
                    last_id, answered = value, True
                elif field == "event":
                    kind = value
                elif field == "data" and (data := _whole(value)) and not data.get("resumed"):
                    yield kind, data
        except Unreachable as why:
            if answered:
                complain(f"{why}; trying again")
            answered = False
        time.sleep(_RETRY_S)


def _whole(text: str) -> Any:
    """None for the line that a dying controller left unfinished."""
    with suppress(ValueError):
        return json.loads(text)


def _news(kind: str, data: Any) -> Line:
    match kind:
        case "intent":
            return [f"intent {data['name']} is ", state(data["state"]), f": {data['reason']}"]
        case "incident":
            advice = f". {data['advice']}" if data["advice"] else ""
            return [f"incident {data['id']} is ", state(data["state"]), f": {views.cause(data)}{advice}"]
        case "remediation":
            verdict = [", ", state(data["verdict"])] if data["verdict"] else []
            words = data["reason"] or data["summary"]
            return [f"remediation {data['id']} is ", state(data["state"]), *verdict, f": {words}"]
        case "changed":
            return [f"{data['actor']} changed {data['resource']}"]
    return ["following the controller from here; `mild audit` has what came before"]
