"""What supervisors and Prometheus ask, without a token."""

from apiflask import APIBlueprint, HTTPError
from flask import Response

from mild_runtime.assurance import Assurance
from mild_runtime.northbound.metrics import Metrics
from mild_runtime.northbound.schemas import plain
from mild_runtime.records import Record


class Health(Record):
    status: str


def why_not_ready(assurance: Assurance) -> str | None:
    situation = assurance.situation()
    connected = [dpid for dpid, switch in assurance.network.switches.items() if switch.connected]
    if not assurance.steps or situation.now - situation.sample.time > 3 * assurance.config.step + 10:
        return "no step has run lately"
    if not connected:
        return "no switch is connected"
    if behind := sum(not assurance.fabric.in_sync(dpid) for dpid in connected):
        return f"{behind} of {len(connected)} switches are not in sync"
    return None


def blueprint(assurance: Assurance) -> APIBlueprint:
    api = APIBlueprint("health", __name__)
    metrics = Metrics(assurance)

    @api.get("/healthz")
    @api.output(Health)
    def alive() -> Health:
        """The process answers."""
        return Health(status="ok")

    @api.get("/readyz")
    @api.output(Health)
    @api.doc(responses={503: "Not ready, and why"})
    def ready() -> Health:
        """Steps are running, and there are connected switches, all holding our rules."""
        if why := why_not_ready(assurance):
            raise HTTPError(503, why)
        return Health(status="ready")

    @api.get("/metrics")
    @api.doc(responses=plain("text/plain"))
    def scrape() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(metrics.text(), content_type="text/plain; version=0.0.4; charset=utf-8")

    return api
