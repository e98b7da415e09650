"""What the configuration file offers to intents, and reloading it."""

import logging
import re
from datetime import datetime
from pathlib import Path

from apiflask import APIBlueprint

from mild_runtime.assurance import Assurance
from mild_runtime.errors import InputError
from mild_runtime.intents.config import BUILT_IN_KPIS
from mild_runtime.intents.settings import load_settings
from mild_runtime.northbound.guard import actor
from mild_runtime.records import Record

LOG = logging.getLogger(__name__)

_URL = re.compile(r"\b(\w+:/+)[^/\s][^\s'\"]*")


class KpiView(Record):
    name: str
    unit: str


class Configuration(Record):
    """Without the addresses and queries, which may hold secrets."""

    file: str | None
    loaded_at: datetime
    error: str | None
    """Why the last reload was refused."""
    kpis: list[KpiView]
    built_in_kpis: list[str]
    limitable: list[str]


def reload(assurance: Assurance, file: Path | None, actor: str) -> None:
    """Raises InputError if the file is bad, and the running configuration stays."""
    if file is None:
        raise InputError("there is no file to reload: the controller was started without MILD_CONFIG")
    catalogue, now = assurance.catalogue, assurance.scheduler.now
    with assurance.fabric.lock:
        try:
            settings = load_settings(file)
            settings.check_can_replace(assurance.settings)
        except InputError as error:
            # Viewers read this. A misplaced URL may hold a secret, and the line is enough to find it by.
            catalogue.reload_error = why = _URL.sub(r"\1...", str(error))
            LOG.error("the configuration is not reloaded: %s", why)
            assurance.store.note(now(), actor, "configuration", "refused", why)
            raise InputError(why) from None
        assurance.store.note(now(), actor, "configuration", "reloaded", None)
        catalogue.declare(settings.config)
        assurance.reconfigure(catalogue.merged(settings))
        LOG.info("the configuration is reloaded from %s", file)


def blueprint(assurance: Assurance, file: Path | None) -> APIBlueprint:
    api = APIBlueprint("configuration", __name__)

    def view() -> Configuration:
        return Configuration(
            file=str(file) if file else None,
            loaded_at=assurance.catalogue.declared_at,
            error=assurance.catalogue.reload_error,
            kpis=[KpiView(name=name, unit=kpi.unit) for name, kpi in assurance.config.kpis.items()],
            built_in_kpis=list(BUILT_IN_KPIS),
            limitable=list(assurance.config.limitable),
        )

    @api.get("/config")
    @api.output(Configuration)
    def get_configuration() -> Configuration:
        """The KPIs that an intent may name, and how the last reload went."""
        return view()

    @api.post("/config/reload")
    @api.output(Configuration)
    @api.doc(responses={422: "The file is bad, and the running configuration stays"})
    def reload_configuration() -> Configuration:
        """Read the configuration file again, as SIGHUP does."""
        reload(assurance, file, actor())
        return view()

    return api
