"""What a standby says over HTTP."""

from collections.abc import Callable

from flask import Flask, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from mild_runtime.northbound.problems import problem


def create_standby_api(count_switches: Callable[[], int]) -> Flask:
    app, registry = Flask(__name__, static_folder=None), CollectorRegistry()
    Gauge("mild_standby", "1 on a standby; the active controller omits it.", registry=registry).set(1)
    Gauge("mild_switches_connected", "Switches connected.", registry=registry).set_function(count_switches)

    @app.get("/healthz")
    def alive() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics")
    def scrape() -> Response:
        return Response(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)

    @app.errorhandler(404)
    @app.errorhandler(405)
    def standing_by(_: Exception) -> Response:
        return problem(503, "this controller is a standby; ask the active one", {"Retry-After": "1"})

    return app
