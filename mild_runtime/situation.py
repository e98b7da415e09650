"""One step's view of the network and the intents, which every decision reads."""

from dataclasses import dataclass

from mild_runtime.forecast.forecaster import Forecast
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
    routes: Routes
    sample: Sample
    compliance: dict[str, Compliance]
    forecast: Forecast | None
    hands_off: bool = False
    """Whether we may not write to the switches at all."""
    paused: bool = False

    def is_forecast(self, intent: str) -> bool:
        """Whether the model covers the intent."""
        return self.forecast is not None and intent in self.forecast.intents
