"""`mild incidents`."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import typer

from mild_cli import views
from mild_cli.arguments import Limit, completing, resource
from mild_cli.client import Controller
from mild_cli.display import AsJson, Line, show

commands = typer.Typer()
incidents = resource(commands, "incidents", "List incidents, or tell the story of one.")

Id = Annotated[int, typer.Argument(min=1, help="The incident.", autocompletion=completing("incidents", "id"))]


@incidents.command("list")
def list_incidents(
    state: Annotated[Literal["open", "resolved"] | None, typer.Option()] = None,
    intent: Annotated[
        str | None, typer.Option(help="Only those that touched it.", autocompletion=completing("intents"))
    ] = None,
    limit: Limit = 20,
    as_json: AsJson = False,
) -> None:
    """Incidents, the newest first."""
    controller = Controller()
    found = controller.items("incidents", limit, state=state, intent=intent)
    show(found, as_json, lambda _: views.incident_table(found, controller.now, "No incidents."))


@incidents.command("show")
def show_incident(id: Id, as_json: AsJson = False) -> None:
    """Its cause and victims, the evidence, and its remediations."""
    controller = Controller()

    def story(incident: Any) -> Iterator[Line]:
        yield from views.incident_page(incident)
        if remediations := controller.items("remediations", incident=id):
            yield from ([], *views.remediation_table(remediations, controller.now))

    show(controller.get(f"incidents/{id}"), as_json, story)
