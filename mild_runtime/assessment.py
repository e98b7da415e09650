"""Each intent's measured compliance, its forecast and its drift, from one sample after another."""

from collections.abc import Callable, Sequence

from mild_runtime.drift.phases import Phases
from mild_runtime.forecast.forecaster import Forecast
from mild_runtime.forecast.outlook import Outlook
from mild_runtime.incidents.incident import Incident
from mild_runtime.intents.compliance import Compliance, State, assess
from mild_runtime.intents.settings import Settings
from mild_runtime.remediation.remediation import Remediation, Stage
from mild_runtime.telemetry.reading import Reading
from mild_runtime.telemetry.sample import Sample

_UNMEASURED = "not measured yet"
_NO_READING = Reading.missing(_UNMEASURED)


class Assessment:
    def __init__(
        self, settings: Settings, now: float, temper: Callable[[Forecast, Sample], Forecast]
    ) -> None:
        """`temper` holds back the alerts that this site has learned to be harmless."""
        self._temper = temper
        self.compliance: dict[str, Compliance] = {}
        self.forecast: Forecast | None = None
        self.outlook: Outlook | None = None
        self.drift = Phases(settings.config)
        self._settings = settings
        self._adopt(settings, now)

    def reconfigure(self, settings: Settings, now: float) -> None:
        """Intents that stay as they were keep their state."""
        before, intents = self._settings.config.intents, settings.config.intents
        kept = {name for name, intent in intents.items() if before.get(name) == intent}
        self.compliance = {name: self.compliance[name] for name in kept}
        if self.forecast:
            self.forecast = Forecast({n: each for n, each in self.forecast.intents.items() if n in kept})
        self.drift.reconfigure(settings.config)
        self._adopt(settings, now)

    def step(self, sample: Sample, groups: Sequence[Sequence[str]]) -> None:
        """The gate compares the intents within each of the `groups`."""
        alerting = set()
        if self.outlook:
            row = {name: reading.value for name, reading in sample.kpis.items() if reading.value is not None}
            self.forecast = self._temper(self.outlook.step(row, groups), sample)
            alerting = {name for name, each in self.forecast.intents.items() if each.alert}
            alerting -= self._settings.suspended
        self.compliance = {
            name: assess(
                intent,
                sample.kpis.get(self._columns[name], _NO_READING) if intent.objective else None,
                name in alerting,
                self.compliance[name],
                sample.time,
            )
            for name, intent in self._settings.config.intents.items()
        }
        self.drift.step(self.compliance, sample.time)

    def hear(self, record: Incident | Remediation) -> None:
        """A rise that an action stopped must not teach the model that such rises are harmless."""
        if self.outlook and isinstance(record, Remediation) and record.state is Stage.APPLYING:
            self.outlook.prevented(record.intents)

    def _adopt(self, settings: Settings, now: float) -> None:
        self._settings, config = settings, settings.config
        fresh = Compliance(State.UNKNOWN, _UNMEASURED, now)
        self.compliance = {name: self.compliance.get(name, fresh) for name in config.intents}
        self._columns = {
            name: config.column(name, intent.objective.kpi)
            for name, intent in config.intents.items()
            if intent.objective
        }
        if not config.forecast:
            self.outlook = self.forecast = None
        elif self.outlook:
            self.outlook.reconfigure(config, settings.bundle)
        else:
            self.outlook = Outlook(config, settings.bundle)
