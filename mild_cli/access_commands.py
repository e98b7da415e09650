"""Tokens, the audit, and any route of the API."""

import json
import sys
from collections.abc import Iterable
from typing import Annotated, Literal
from urllib.parse import quote

import typer

from mild_cli.arguments import Limit, Past, completing, past, resource, time_of
from mild_cli.client import Controller, segment
from mild_cli.display import AsJson, complain, inert, local, show, show_table, write
from mild_runtime.errors import InputError

commands = typer.Typer()
token = resource(commands, "token", "Make, list and revoke tokens.")


@token.command("list")
def list_tokens(as_json: AsJson = False) -> None:
    """Tokens that have not been revoked. Their secrets are not kept."""
    found = Controller().items("tokens")
    rows = (
        (each["name"], each["role"], local(each["created_at"]), each["created_by"], local(each["expires_at"]))
        for each in found
    )
    show_table(found, as_json, ("token", "role", "made", "by", "expires"), rows)


@token.command("add")
def add_token(
    name: Annotated[str, typer.Argument(help="The actor in the audit.")],
    role: Annotated[Literal["viewer", "approver", "admin"], typer.Option()] = "viewer",
    expires: Annotated[str | None, typer.Option(metavar="TIME", help="Such as 2027-12-31, or 90d.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a token. Only its secret goes to standard output, and only this once."""
    controller = Controller()
    end = time_of(expires, controller.now, "--expires").isoformat() if expires else None
    issued = controller.post("tokens", {"name": name, "role": role, "expires_at": end})
    show(issued, as_json, lambda _: issued["secret"])
    if not as_json:
        complain(f"That is the {role} token {name}, for MILD_TOKEN. It cannot be shown again.")


@token.command()
def revoke(name: Annotated[str, typer.Argument(autocompletion=completing("tokens"))]) -> None:
    """Revoke a token at once."""
    Controller().call("DELETE", f"tokens/{segment(name)}")
    write([[f"Token {name} is revoked."]])


@token.command()
def whoami(as_json: AsJson = False) -> None:
    """The name and role of the token in use."""
    show(Controller().get("whoami"), as_json, lambda own: f"{own['name']}, with the role {own['role']}")


@commands.command()
def audit(
    actor: Annotated[str | None, typer.Option(help="A token's name.")] = None,
    subject: Annotated[str | None, typer.Option(help="Such as 'remediation 3'.")] = None,
    event: Annotated[str | None, typer.Option(help="Such as applied.")] = None,
    since: Past = None,
    until: Past = None,
    limit: Limit = 50,
    export: Annotated[
        bool, typer.Option("--export", help="All that fit, as JSON lines, oldest first.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Who did what, and why."""
    controller = Controller()
    wanted = {"actor": actor, "subject": subject, "event": event} | past(controller, since, until)
    if export:
        _pass_on(controller.lines("audit.jsonl", None, **wanted))
        return
    found = controller.items("audit", limit, **wanted)
    rows = (
        (local(each["time"]), each["actor"], each["subject"], each["event"], each["note"] or "")
        for each in found
    )
    show_table(found, as_json, ("time", "actor", "subject", "event", "note"), rows, "No entries.")


@commands.command()
def api(
    route: Annotated[str, typer.Argument(help="Under /api/v1, such as 'incidents?state=open'.")],
    method: Annotated[Literal["GET", "POST", "PUT", "DELETE"] | None, typer.Option("--method", "-X")] = None,
    data: Annotated[
        str | None, typer.Option("--data", "-d", help="A JSON body, which makes it a POST.")
    ] = None,
) -> None:
    """Call any route of the REST API, and print the reply."""
    try:
        body = None if data is None else json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"--data is not JSON: {error}") from None
    path = quote(route.lstrip("/").removeprefix("api/v1/"), safe="/?&=%:,+", errors="replace")
    controller = Controller()
    _pass_on(controller.lines_of(controller.open(method or ("POST" if data else "GET"), path, body)))


def _pass_on(lines: Iterable[str]) -> None:
    for line in map(inert, lines) if sys.stdout.isatty() else lines:
        print(line, flush=not line)
