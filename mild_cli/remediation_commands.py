"""`mild remediations`, and the commands that decide on one or ask for one."""

import time
from typing import Annotated, Any

import typer

from mild_cli import views
from mild_cli.arguments import Limit, Yes, asks, completing, resource
from mild_cli.client import Controller
from mild_cli.display import AsJson, Line, facts, show, state, write

commands = typer.Typer()
remediations = resource(commands, "remediations", "List remediations, or show the plan of one.")


def _id(**which: object) -> Any:
    return typer.Argument(
        min=1, help="The remediation.", autocompletion=completing("remediations", "id", **which)
    )


Id = Annotated[int, _id()]
Suggested = Annotated[int, _id(state="suggested")]
Traffic = Annotated[str, typer.Argument(help="An intent's name.", autocompletion=completing("intents"))]
Link = Annotated[str, typer.Argument(help="By its name, or by one end such as s1:2.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show the plan and its rules, and keep nothing.")]
_POLL_S = 0.5


@remediations.command("list")
def list_remediations(
    state: Annotated[str | None, typer.Option(help="Such as suggested or applied.")] = None,
    incident: Annotated[int | None, typer.Option(min=1)] = None,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """Remediations, the newest first."""
    controller = Controller()
    found = controller.items("remediations", limit, state=state, incident=incident)
    show(found, as_json, lambda _: views.remediation_table(found, controller.now, "No remediations."))


@remediations.command("show")
def show_remediation(
    id: Id,
    rules: Annotated[bool, typer.Option("--rules", help="Also each rule, and the undo.")] = False,
    as_json: AsJson = False,
) -> None:
    """Its paths and loads before and after."""
    controller = Controller()
    found = controller.get(f"remediations/{id}")
    show(found, as_json, lambda _: views.remediation_page(found, controller.now, rules))


@remediations.command()
def replay(id: Id, as_json: AsJson = False) -> None:
    """Decide again from the stored inputs. Exits with 1 if the decision differs."""
    again = Controller().get(f"remediations/{id}/replay")
    page = facts(
        decision="the same" if again["same"] else "different",
        settings="changed since" if again["settings_changed"] else "as they were",
        alerting=", ".join(again["alerting"]),
        cause=again["cause"] and views.cause(again),
        summary=again["summary"],
    )
    show(again, as_json, lambda _: page)
    raise typer.Exit(not again["same"])


@commands.command()
def approve(
    id: Suggested,
    yes: Yes = False,
    wait: Annotated[
        bool, typer.Option("--wait", help="For the verdict; exit with 1 unless it helped.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show a suggestion's plan, ask, and apply it. Returns when the switches have confirmed."""
    controller = Controller()
    if asks(yes) and not as_json and (plan := controller.get(f"remediations/{id}"))["state"] == "suggested":
        write(views.remediation_page(plan, controller.now))
        typer.confirm("Apply it?", abort=True)
    remediation = controller.post(f"remediations/{id}/approve")
    if wait and not as_json:
        write([*_outcome(remediation), ["Waiting for the verdict. Ctrl-C ends only the waiting."]])
    while wait and remediation["state"] in ("applying", "applied") and not remediation["verdict"]:
        time.sleep(_POLL_S)
        remediation = controller.get(f"remediations/{id}")
    show(remediation, as_json, _outcome)
    raise typer.Exit(wait and remediation["verdict"] != "helped")


@commands.command()
def reject(id: Suggested, as_json: AsJson = False) -> None:
    """Turn a suggestion down. The next option, if there is one, is suggested."""
    show(Controller().post(f"remediations/{id}/reject"), as_json, _outcome)


@commands.command()
def rollback(id: Annotated[int, _id(state="applied")], as_json: AsJson = False) -> None:
    """Undo an applied remediation. Exits with 1 while a switch that is away still holds its rules."""
    remediation = Controller().post(f"remediations/{id}/rollback")
    show(remediation, as_json, _outcome)
    raise typer.Exit(remediation["state"] == "rolling_back")


@commands.command()
def reroute(intent: Traffic, link: Link, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Plan a path for an intent that avoids a link. It waits for approval."""
    _request({"action": "reroute", "traffic": intent, "link": link, "dry_run": dry_run}, as_json)


@commands.command()
def limit(
    traffic: Traffic,
    link: Link,
    rate: Annotated[str, typer.Argument(help="Such as 2Mbit/s.")],
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Plan a limit on an intent's or on limitable traffic, on one link. It waits for approval."""
    _request({"action": "limit", "traffic": traffic, "link": link, "rate": rate, "dry_run": dry_run}, as_json)


def _request(asked: dict[str, Any], as_json: bool) -> None:
    controller = Controller()
    plan = controller.post("remediations", asked)
    hint = [[f"Nothing changes until `mild approve {plan['id']}`."]] if plan["id"] else []
    show(plan, as_json, lambda _: [*views.remediation_page(plan, controller.now, asked["dry_run"]), *hint])


def _outcome(remediation: Any) -> list[Line]:
    verdict = [", verdict ", state(remediation["verdict"])] if remediation["verdict"] else []
    words = remediation["verdict"] and remediation["reason"]
    return [
        [
            f"Remediation {remediation['id']} is ",
            state(remediation["state"]),
            *verdict,
            f": {words or remediation['summary']}",
        ]
    ]
