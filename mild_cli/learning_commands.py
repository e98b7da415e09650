"""Verdicts on incidents, and the site models that learn from them."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import typer

from mild_cli import views
from mild_cli.arguments import Comment, Limit, completing, resource
from mild_cli.client import Controller
from mild_cli.display import AsJson, Line, facts, local, number, relative, show, show_table, state, table
from mild_cli.incident_commands import Id as IncidentId
from mild_runtime.errors import InputError

commands = typer.Typer()
models = resource(commands, "models", "List, train, promote and roll back site models.")

Id = Annotated[int, typer.Argument(min=1, help="The model.", autocompletion=completing("models", "id"))]


@commands.command()
def verdict(
    incident: IncidentId,
    verdict: Annotated[Literal["confirmed", "corrected", "dismissed", "withdrawn"], typer.Argument()],
    intent: Annotated[
        str | None, typer.Option(help="With corrected: the real cause.", autocompletion=completing("intents"))
    ] = None,
    link: Annotated[str | None, typer.Option(help="With corrected: the real cause.")] = None,
    comment: Comment = "",
    as_json: AsJson = False,
) -> None:
    """Say whether an incident was real, and its cause right. The next model learns from it."""
    causes = [{"kind": kind, "name": name} for kind, name in (("intent", intent), ("link", link)) if name]
    if len(causes) != (verdict == "corrected"):
        raise InputError("corrected takes one of --intent and --link, and the other verdicts take neither")
    route, asked = f"incidents/{incident}/verdict", {"verdict": verdict, "comment": comment}
    if verdict == "withdrawn":
        show(Controller().call("DELETE", route), as_json, lambda _: f"Incident {incident} has no verdict.")
    else:
        given = Controller().call("PUT", route, asked | {"cause": next(iter(causes), None)})
        show(given, as_json, lambda _: f"Incident {incident} is {verdict}.")


@commands.command()
def review(limit: Limit = 20, as_json: AsJson = False) -> None:
    """Incidents that have no verdict, the most doubtful first."""
    controller = Controller()
    found = controller.items("reviews", limit)
    rows = (
        (
            each["incident"]["id"],
            relative(each["incident"]["opened_at"], controller.now),
            views.cause(each["incident"]),
            each["reason"],
        )
        for each in found
    )
    show_table(
        found, as_json, ("incident", "opened", "cause", "doubt"), rows, "No incident awaits a verdict."
    )


@models.command("list")
def list_models(as_json: AsJson = False) -> None:
    """Site models, the newest first."""
    found = Controller().items("models")
    rows = (
        (each["id"], state(each["state"]), local(each["created_at"]), each["failures"], each["reason"])
        for each in found
    )
    empty = "No site model has been trained from this controller's history; `mild models train` starts one."
    show_table(found, as_json, ("model", "state", "made", "failures", "why"), rows, empty)


@models.command("show")
def show_model(id: Id, as_json: AsJson = False) -> None:
    """One model, and how it compares with the one in use."""
    show(Controller().get(f"models/{id}"), as_json, _page)


@models.command()
def train(as_json: AsJson = False) -> None:
    """Start training on the controller's history. The new model runs in shadow first."""
    show(Controller().post("models"), as_json, _outcome)


@models.command()
def promote(id: Id, as_json: AsJson = False) -> None:
    """Put a model in shadow to work."""
    show(Controller().post(f"models/{id}/promote"), as_json, _outcome)


@models.command()
def reject(id: Id, as_json: AsJson = False) -> None:
    """Drop a model in shadow."""
    show(Controller().post(f"models/{id}/reject"), as_json, _outcome)


@models.command()
def rollback(id: Id, as_json: AsJson = False) -> None:
    """Go back from the active model to the one before it."""
    show(Controller().post(f"models/{id}/rollback"), as_json, _outcome)


def _outcome(model: Any) -> list[Line]:
    return [
        [f"Model {model['id']} is ", state(model["state"]), f": {model['reason']}" if model["reason"] else ""]
    ]


def _page(model: Any) -> Iterator[Line]:
    comparison = model["comparison"]
    yield from facts(
        model=model["id"],
        state=state(model["state"]),
        why=model["reason"],
        made=f"{local(model['created_at'])}, for {model['requested_by']}",
        intents=views.some(model["intents"]),
        failures=model["failures"],
        comparison=comparison and comparison["reason"],
    )
    if comparison:
        counts = ("warned", "missed", "false", "prevented")
        rows = (
            (side, *(comparison[side][count] for count in counts), number(comparison[side]["lead_s"], "s"))
            for side in ("candidate", "incumbent")
        )
        yield from ([], *table(("model", *counts, "lead"), rows))
