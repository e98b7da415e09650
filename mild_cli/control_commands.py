"""An operator's standing instructions: silences, maintenance, the pause switch, and reloading."""

import re
from datetime import datetime
from typing import Annotated, Any

import typer

from mild_cli.arguments import Comment, Lasting, Starting, after, completing, period, resource
from mild_cli.client import Controller
from mild_cli.display import AsJson, local, relative, show, show_table, state, write
from mild_runtime.errors import InputError

commands = typer.Typer()
silence = resource(commands, "silence", "Mute notifications for a time.")
maintenance = resource(commands, "maintenance", "Keep paths off a link or a switch for a time.")

SilenceId = Annotated[
    str, typer.Argument(help="Or its first characters.", autocompletion=completing("silences", "id"))
]
_MATCHER = re.compile(r"(\w+)\s*(=~|!~|!=|=)\s*(.*)", re.DOTALL)
_SIGNS = {(False, True): "=", (False, False): "!=", (True, True): "=~", (True, False): "!~"}
_SHORT_ID = 8


@silence.command("list")
def list_silences(
    expired: Annotated[bool, typer.Option("--expired", help="Also those that have ended.")] = False,
    as_json: AsJson = False,
) -> None:
    """Silences in force or still to come."""
    controller = Controller()
    found = [each for each in controller.items("silences") if expired or _lasts(each)]
    rows = (
        (
            each["id"][:_SHORT_ID],
            state(each["status"]["state"]),
            _matchers(each),
            relative(each["endsAt"], controller.now),
            each["createdBy"],
            each["comment"],
        )
        for each in found
    )
    show_table(
        found, as_json, ("silence", "state", "matchers", "ends", "by", "comment"), rows, "No silences."
    )


@silence.command("add")
def add_silence(
    matchers: Annotated[
        list[str],
        typer.Argument(
            help="An intent's name, or intent, kind, cause, cause_kind or incident with =, !=, =~ or !~. "
            "A violation is muted only with kind=violation.",
            autocompletion=completing("intents"),
        ),
    ],
    lasting: Lasting = "1h",
    starting: Starting = None,
    comment: Comment = "",
    as_json: AsJson = False,
) -> None:
    """Mute what fits all the matchers. Incidents still open, and remediations are still suggested."""
    controller = Controller()
    start, end = period(starting, lasting, controller.now)
    asked = {"matchers": list(map(_matcher, matchers)), "startsAt": start, "endsAt": end, "comment": comment}
    show(controller.post("silences", asked), as_json, _muted)


@silence.command()
def extend(id: SilenceId, lasting: Lasting = "1h", as_json: AsJson = False) -> None:
    """Make a silence last longer."""
    controller = Controller()
    found = _find(controller, id)
    end = after(datetime.fromisoformat(found["endsAt"]), lasting, "--for").isoformat()
    asked = {key: found[key] for key in ("matchers", "startsAt", "comment")} | {"endsAt": end}
    show(controller.call("PUT", f"silences/{found['id']}", asked), as_json, _muted)


@silence.command()
def expire(id: SilenceId) -> None:
    """End a silence now."""
    controller = Controller()
    found = _find(controller, id)
    controller.call("DELETE", f"silences/{found['id']}")
    write([[f"Silence {found['id'][:_SHORT_ID]} has ended."]])


def _lasts(found: Any) -> bool:
    return found["status"]["state"] != "expired"


def _find(controller: Controller, start: str) -> Any:
    fitting = [each for each in controller.items("silences") if start and each["id"].startswith(start)]
    if len(fitting) != 1:
        raise InputError(f"{len(fitting) or 'no'} silences have an id that starts with {start!r}")
    return fitting[0]


def _matcher(text: str) -> dict[str, object]:
    name, sign, value = found.groups() if (found := _MATCHER.fullmatch(text)) else ("intent", "=", text)
    if len(value) > 1 and value[0] == value[-1] == '"':
        value = value[1:-1]
    return {"name": name, "value": value, "isRegex": "~" in sign, "isEqual": "!" not in sign}


def _matchers(found: Any) -> str:
    return " ".join(
        f"{each['name']}{_SIGNS[each['isRegex'], each['isEqual']]}{each['value']}"
        for each in found["matchers"]
    )


def _muted(found: Any) -> str:
    spared = "" if "kind=violation" in _matchers(found).split() else " Violations still notify."
    return (
        f"Silence {found['id'][:_SHORT_ID]} mutes {_matchers(found)} until {local(found['endsAt'])}.{spared}"
    )


@maintenance.command("list")
def list_windows(as_json: AsJson = False) -> None:
    """Windows under way or still to come."""
    found = Controller().items("maintenance")
    rows = (
        (
            each["id"],
            each["target"],
            local(each["starts_at"]),
            local(each["ends_at"]),
            each["created_by"],
            each["comment"],
        )
        for each in found
    )
    show_table(
        found, as_json, ("window", "target", "starts", "ends", "by", "comment"), rows, "No maintenance."
    )


@maintenance.command("add")
def add_window(
    target: Annotated[
        str, typer.Argument(help="A switch, or a link by its name or by one end such as s1:2.")
    ],
    lasting: Lasting = "1h",
    starting: Starting = None,
    comment: Comment = "",
    as_json: AsJson = False,
) -> None:
    """Drain a link or a switch. It is then used only where there is no other way."""
    controller = Controller()
    start, end = period(starting, lasting, controller.now)
    window = controller.post(
        "maintenance", {"target": target, "starts_at": start, "ends_at": end, "comment": comment}
    )
    times = f"from {local(window['starts_at'])} to {local(window['ends_at'])}"
    show(window, as_json, lambda _: f"Window {window['id']} drains {target} {times}.")


@maintenance.command()
def end(id: Annotated[int, typer.Argument(min=1, autocompletion=completing("maintenance", "id"))]) -> None:
    """End or cancel a window."""
    Controller().call("DELETE", f"maintenance/{id}")
    print(f"Window {id} has ended.")


@commands.command()
def pause(as_json: AsJson = False) -> None:
    """Stop all approvals, verdicts and releases. Forwarding goes on, and a rollback still works."""
    show(Controller().post("pause"), as_json, lambda _: "Remediation is paused until `mild resume`.")


@commands.command()
def resume(as_json: AsJson = False) -> None:
    """End a pause."""
    show(Controller().post("resume"), as_json, lambda _: "Remediation goes on.")


@commands.command()
def reload(as_json: AsJson = False) -> None:
    """Have the controller read its configuration again. If the file is bad, the old one stays."""
    show(Controller().post("config/reload"), as_json, lambda loaded: f"{loaded['file']} is reloaded.")
