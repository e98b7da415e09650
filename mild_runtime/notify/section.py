"""The `notify:` section of the configuration."""

import logging
import re
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from mild_runtime.telemetry.declarations import Url
from mild_runtime.telemetry.prometheus import Server
from mild_runtime.yaml_files import Listed, Misplaced, Section

MAX_DESTINATIONS = 20
_LABEL_NAME = re.compile(r"[a-zA-Z][a-zA-Z0-9_]*")
LABELS = ("severity", "incident", "intent", "cause", "cause_kind")
"""Those that the controller gives its alerts."""

# These libraries log whole URLs, and the URL of a chat hook is its password.
for _library in ("apprise", "urllib3", "oauthlib", "requests_oauthlib"):
    logging.getLogger(_library).setLevel(logging.CRITICAL + 1)


def apprise_service(url: SecretStr) -> Any:
    import apprise  # It takes a second to load its services.

    service = apprise.Apprise.instantiate(
        url.get_secret_value().strip(), asset=apprise.AppriseAsset(app_id="MILD", async_mode=False)
    )
    if not service:
        raise ValueError("is not a URL that Apprise understands; `apprise --details` lists their forms")
    return service


def _understood(url: SecretStr) -> SecretStr:
    apprise_service(url)
    return url


def _public(url: str) -> str:
    parts = urlsplit(url)
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("goes into every message, so it cannot hold a password, a query or a #token")
    return url.rstrip("/")


Servers = Annotated[list[Server], BeforeValidator(lambda given: given if type(given) is list else [given])]


class NotifySection(Section):
    public_url: Annotated[Url, AfterValidator(_public)] | None = None
    """Where people reach the console."""
    webhook: Servers = Field(default_factory=list, max_length=MAX_DESTINATIONS)
    alertmanager: Servers = Field(default_factory=list, max_length=MAX_DESTINATIONS)
    apprise: Listed[Annotated[SecretStr, AfterValidator(_understood)]] = Field(
        default_factory=list, max_length=MAX_DESTINATIONS
    )
    labels: dict[str, str] = Field(default_factory=dict)
    """Added to every alert for Alertmanager."""

    @model_validator(mode="after")
    def _labels_fit(self) -> Self:
        for name in self.labels:
            if not _LABEL_NAME.fullmatch(name):
                raise Misplaced(["labels", name], "a label's name is letters, digits and underscores")
            if name in ("alertname", *LABELS):
                raise Misplaced(["labels", name], "is a label that the controller sets itself")
        return self
