"""`mild intents`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, Literal

import typer

from mild_cli import views
from mild_cli.arguments import Comment, Past, completing, past, resource
from mild_cli.client import Controller, segment
from mild_cli.display import AsJson, Line, facts, number, show, show_table, write
from mild_runtime.errors import InputError

commands = typer.Typer()
intents = resource(commands, "intents", "List, declare, change and suspend intents.")

Name = Annotated[str, typer.Argument(help="The intent.", autocompletion=completing("intents"))]
Names = Annotated[list[str] | None, typer.Option(metavar="NAME", help="May be repeated.")]
Port = Annotated[int | None, typer.Option(min=1, max=65535, help="The destination's.")]
_TRAFFIC_KEYS = ("from", "to", "tcp_port", "udp_port", "needs")


@intents.command("list")
def list_intents(
    state: Annotated[Literal["compliant", "at_risk", "violated", "unknown"] | None, typer.Option()] = None,
    search: Annotated[str | None, typer.Option(help="Part of the name.")] = None,
    as_json: AsJson = False,
) -> None:
    """Each intent's KPI against its objective, and its risk."""
    controller = Controller()
    empty = "No intent fits." if state or search else "There are no intents; `mild intents set` declares one."
    found = controller.items("intents", state=state, q=search)
    show(found, as_json, lambda _: views.intent_table(found, controller.now, empty))


@intents.command("show")
def show_intent(name: Name, as_json: AsJson = False) -> None:
    """One intent, with its forecast and paths."""
    controller = Controller()
    show(controller.get(_route(name)), as_json, lambda intent: views.intent_page(intent, controller.now))


@intents.command("set")
def set_intent(
    name: Name,
    objective: Annotated[str | None, typer.Option(help="Such as 'path_loss < 1'.")] = None,
    source: Annotated[str | None, typer.Option("--from", help="An address or a prefix.")] = None,
    to: Annotated[str | None, typer.Option(help="An address or a prefix.")] = None,
    tcp_port: Port = None,
    udp_port: Port = None,
    needs: Annotated[str | None, typer.Option(help="The rate that it must have room for.")] = None,
    cap: Annotated[str | None, typer.Option(help="A standing limit, such as 5Mbit/s.")] = None,
    priority: Annotated[int | None, typer.Option(help="Higher moves first.")] = None,
    steps: Annotated[int | None, typer.Option("--for", help="Steps in breach that make a violation.")] = None,
    drift: Annotated[str | None, typer.Option(help="Its drift detector.")] = None,
    context: Names = None,
    depends_on: Names = None,
    path: Names = None,
    steer: Annotated[bool | None, typer.Option(help="Whether detours may bypass another app.")] = None,
    unset: Annotated[list[str] | None, typer.Option(metavar="KEY", help="Remove a key, such as cap.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show its paths and rules, and change nothing.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Declare an intent, or change the given keys of one. It takes effect at once."""
    controller = Controller()
    spec, condition = _spec_of(controller, name)
    keys = spec | spec.get("traffic", {})
    keys.pop("traffic", None)
    for key in unset or ():
        if keys.pop(key.replace("-", "_"), None) is None:
            raise InputError(f"--unset: intent {name!r} has no {key!r}; it has {', '.join(keys) or 'no key'}")
    given = {
        **dict(zip(_TRAFFIC_KEYS, (source, to, tcp_port, udp_port, needs), strict=True)),
        **{"objective": objective, "for": steps, "cap": cap, "priority": priority, "drift": drift},
        **{"context": context, "depends_on": depends_on, "path": path, "steer": steer},
    }
    keys |= {key: value for key, value in given.items() if value is not None}
    traffic = {key: keys.pop(key) for key in _TRAFFIC_KEYS if key in keys}
    keys["traffic"] = traffic or None
    if dry_run:
        show(controller.post(_route(name, "/preview"), keys), as_json, _preview)
        return
    intent = controller.call("PUT", _route(name), keys, condition)
    show(intent, as_json, lambda _: f"Intent {name} is {'changed' if spec else 'declared'}.")


def _preview(preview: Any) -> Iterator[Line]:
    return facts(
        paths=[" > ".join(path) for path in preview["paths"]],
        findings=[each["message"] for each in preview["findings"]],
        changes=preview["changes"],
        rules=preview["rules"],
    )


def _spec_of(controller: Controller, name: str) -> tuple[dict[str, Any], dict[str, str]]:
    """With the header that refuses a write if someone else has written meanwhile."""
    try:
        reply = controller.open("GET", _route(name, "/spec"))
    except InputError:
        return {}, {"If-None-Match": "*"}
    return controller.parsed(reply), {"If-Match": reply.headers["ETag"]}


@intents.command()
def delete(name: Name) -> None:
    """Delete an intent that is not in the configuration file, and its rules."""
    Controller().call("DELETE", _route(name))
    write([[f"Intent {name} is deleted."]])


@intents.command()
def suspend(name: Name, comment: Comment = "", as_json: AsJson = False) -> None:
    """Stop judging an intent, and lift its cap. Its traffic is still forwarded."""
    intent = Controller().post(_route(name, "/suspend"), {"reason": comment})
    show(intent, as_json, lambda _: f"Intent {name} is suspended.")


@intents.command()
def resume(name: Name, as_json: AsJson = False) -> None:
    """End a suspension."""
    intent = Controller().post(_route(name, "/resume"))
    show(intent, as_json, lambda _: f"Intent {name} is {intent['admin']['state']}.")


@intents.command()
def history(
    name: Name,
    since: Past = "1h",
    until: Past = None,
    points: Annotated[int, typer.Option(min=1, help="Each is the worst of its span.")] = 30,
    as_json: AsJson = False,
) -> None:
    """Its KPI and risk over time."""
    controller = Controller()
    chart = controller.get(_route(name, "/history"), points=points, **past(controller, since, until))
    rows = (
        (f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M:%S}", number(value), views.percent(risk))
        for time, value, risk in zip(chart["times"], chart["value"], chart["risk"], strict=True)
        if value is not None
    )
    show_table(chart, as_json, ("time", "value", "risk"), rows, "Nothing was recorded in that time.")


@intents.command()
def rules(name: Name, as_json: AsJson = False) -> None:
    """The flows and meters that exist for its traffic alone."""
    found = Controller().items(_route(name, "/rules"))
    rows = ((each["switch"], each["rule"]) for each in found)
    show_table(found, as_json, ("switch", "rule"), rows, "It has no rules of its own.")


def _route(name: str, rest: str = "") -> str:
    return f"intents/{segment(name)}{rest}"
