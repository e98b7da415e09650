"""Maintenance windows and the pause switch."""

from apiflask import APIBlueprint

from mild_runtime.access.tokens import Role
from mild_runtime.assurance import Assurance
from mild_runtime.northbound.guard import actor, needs
from mild_runtime.northbound.schemas import Listing, Remark, Request, Text, Time
from mild_runtime.records import Record
from mild_runtime.remediation.controls import Window


class NewWindow(Request):
    target: Text
    """A switch, or a link by its name or by either end."""
    starts_at: Time | None = None
    """Now, if left out."""
    ends_at: Time
    comment: Remark = ""


class Windows(Listing):
    items: list[Window]


class Pause(Record):
    paused: bool


def blueprint(assurance: Assurance) -> APIBlueprint:
    api = APIBlueprint("maintenance", __name__)
    controls = assurance.controls

    @api.get("/maintenance")
    @api.output(Windows)
    def list_windows() -> Windows:
        """Maintenance windows under way or still to come."""
        return Windows(items=controls.windows[::-1])

    @api.post("/maintenance")
    @api.input(NewWindow, arg_name="window")
    @api.output(Window, status_code=201)
    @needs(Role.APPROVER)
    def schedule_window(window: NewWindow) -> Window:
        """Drain a link or a switch for a time, and keep paths off it."""
        return controls.schedule(**dict(window), actor=actor())

    @api.delete("/maintenance/<int:id>")
    @api.output({}, status_code=204)
    @needs(Role.APPROVER)
    def end_window(id: int) -> str:
        """End or cancel a window."""
        controls.cancel(id, actor())
        return ""

    @api.get("/pause")
    @api.output(Pause)
    def get_pause() -> Pause:
        """Whether remediation is paused."""
        return Pause(paused=controls.paused)

    @api.post("/pause")
    @api.output(Pause)
    @needs(Role.APPROVER)
    def pause() -> Pause:
        """Stop all approvals, verdicts and releases. Forwarding goes on, and a rollback still works."""
        controls.set_paused(True, actor())
        return Pause(paused=True)

    @api.post("/resume")
    @api.output(Pause)
    @needs(Role.APPROVER)
    def resume() -> Pause:
        """End a pause."""
        controls.set_paused(False, actor())
        return Pause(paused=False)

    return api
