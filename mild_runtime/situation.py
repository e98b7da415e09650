"""One step's view of the network and the intents, which every decision reads."""

from dataclasses import dataclass

from mild_runtime.forecast.forecaster import Forecast, IntentForecast
from mild_runtime.incidents.relations import Relations
from mild_runtime.intents.compliance import Compliance
from mild_runtime.intents.config import Config
from mild_runtime.network.classes import Classes
from mild_runtime.network.graph import Network
from mild_runtime.network.routes import Routes
from mild_runtime.telemetry.sample import Sample


@dataclass(frozen=True)
class Situation:
    now: float
    config: Config
    network: Network
    classes: Classes
    relations: Relations
    sample: Sample
    compliance: dict[str, Compliance]
    forecast: Forecast | None
    hands_off: bool = False
    """Whether we may not write to the switches at all."""
    paused: bool = False
    suspended: frozenset[str] = frozenset()

    @property
    def routes(self) -> Routes:
        return self.relations.routes

    def forecast_of(self, intent: str) -> IntentForecast | None:
        return self.forecast.intents.get(intent) if self.forecast else None
