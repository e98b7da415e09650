"""The configuration file's keys. All are optional."""

from enum import StrEnum
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from mild_runtime.drift.choice import DEFAULT_DETECTOR, DetectorName
from mild_runtime.intents.objective import DEFAULT_BREACH_STEPS, Objective
from mild_runtime.learning.section import LearningSection
from mild_runtime.notify.section import NotifySection
from mild_runtime.telemetry.declarations import Kpi
from mild_runtime.telemetry.prometheus import Server
from mild_runtime.units import Duration, Rate
from mild_runtime.yaml_files import Listed, Misplaced, Section, any_case, did_you_mean

PATH_KPIS = ("path_loss", "path_delay", "path_jitter", "path_load", "reachable", "snet")
RATE_KPIS = ("path_rate", "path_imbalance")
"""Measured only for the intents that name them."""
BUILT_IN_KPIS = (*PATH_KPIS, *RATE_KPIS)
MAX_INTENTS = 10_000
Prefix = IPv4Network | IPv6Network


class Mode(StrEnum):
    OBSERVE = "observe"
    PROPOSE = "propose"
    AUTO = "auto"


class Forwarding(StrEnum):
    MANAGED = "managed"
    EXTERNAL = "external"


def _printable(name: str) -> str:
    if not name.isprintable() or not 0 < len(name.strip()) <= 200:
        raise ValueError("a name is 1 to 200 printable characters")
    return name


def _sensible_step(seconds: float) -> float:
    if not 0.1 <= seconds <= 3600:
        raise ValueError("must be between 100ms and 1h")
    return seconds


Name = Annotated[str, AfterValidator(_printable)]
Addresses = Annotated[Prefix, PlainValidator(lambda text: ip_network(str(text)))]
PortNumber = Annotated[int, Field(ge=1, le=65535)]


class Selector(Section):
    source: Addresses | None = Field(None, alias="from")
    destination: Addresses | None = Field(None, alias="to")
    tcp_port: PortNumber | None = None
    udp_port: PortNumber | None = None

    @model_validator(mode="after")
    def _selects_something(self) -> Self:
        if not (self.source or self.destination or self.tcp_port or self.udp_port):
            raise ValueError("needs at least one of from, to, tcp_port and udp_port")
        if self.tcp_port and self.udp_port:
            raise Misplaced(["udp_port"], "cannot be given with tcp_port")
        if self.source and self.destination and self.source.version != self.destination.version:
            raise Misplaced(["to"], "from and to must both be IPv4 or both IPv6")
        return self


class Traffic(Selector):
    needs: Rate | None = None


class Limitable(Selector):
    floor: Rate | None = None


class Intent(Section):
    objective: Annotated[Objective, PlainValidator(Objective.parse)] | None = None
    breach_steps: int = Field(DEFAULT_BREACH_STEPS, alias="for", ge=1, le=100_000)
    context: Listed[str] = Field(default_factory=list)
    depends_on: Listed[str] = Field(default_factory=list)
    traffic: Traffic | None = None
    priority: int = Field(0, ge=0, le=1_000_000)
    cap: Rate | None = None
    drift: Annotated[DetectorName, BeforeValidator(any_case)] = DEFAULT_DETECTOR
    path: list[str] = Field(default_factory=list)
    """Under external forwarding: the switches that the other app takes its requests through."""
    steer: bool = False
    """Under external forwarding: whether our detours may bypass the other app for this traffic."""

    @property
    def kpis(self) -> list[str]:
        """Those that it names."""
        return [self.objective.kpi, *self.context] if self.objective else self.context

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not self.objective and not self.traffic:
            raise ValueError("needs an objective, such as 'api_latency < 300', or traffic")
        for key in ("cap", "path", "steer"):
            if getattr(self, key) and not self.traffic:
                raise Misplaced([key], "needs traffic to apply to")
        return self


class NetworkSection(Section):
    forwarding: Annotated[Forwarding, BeforeValidator(any_case)] | None = None
    file: str | None = None


class Config(Section):
    step: Annotated[Duration, AfterValidator(_sensible_step)] = 5.0
    mode: Annotated[Mode, BeforeValidator(any_case)] = Mode.PROPOSE
    network: NetworkSection = NetworkSection()
    forecast: bool = True
    model: str | None = None
    """A site model. The general model covers the intents that it does not."""
    policy: str | None = None
    prometheus: Server | None = None
    notify: NotifySection = NotifySection()
    learning: LearningSection = LearningSection()
    kpis: dict[Name, Kpi] = Field(default_factory=dict)
    intents: dict[Name, Intent] = Field(default_factory=dict)
    limitable: dict[Name, Limitable] = Field(default_factory=dict)

    def column(self, intent: str, kpi: str) -> str:
        """Where a KPI that an intent names stands in the sample. A declared KPI hides a built-in one."""
        return f"{intent}.{kpi}" if kpi in BUILT_IN_KPIS and kpi not in self.kpis else kpi

    def path_objective(self, intent: str) -> Objective | None:
        """The intent's objective, if it can be worked out for any path from the health of its links."""
        objective = self.intents[intent].objective if intent in self.intents else None
        return (
            objective if objective and objective.kpi in PATH_KPIS and objective.kpi not in self.kpis else None
        )

    @property
    def columns(self) -> list[str]:
        routed = [name for name, intent in self.intents.items() if intent.traffic]
        own = [f"{name}.{kpi}" for name in routed for kpi in PATH_KPIS]
        own += [
            self.column(name, kpi) for name in routed for kpi in self.intents[name].kpis if kpi in RATE_KPIS
        ]
        return list(dict.fromkeys([*self.kpis, *(["snet"] if routed else []), *own]))

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        for section in ("kpis", "intents", "limitable"):
            if len(getattr(self, section)) > MAX_INTENTS:
                raise Misplaced([section], f"has more than the limit of {MAX_INTENTS:,} entries")
        for name, kpi in self.kpis.items():
            if kpi.promql and not self.prometheus:
                raise Misplaced(["kpis", name, "promql"], "needs `prometheus: URL` at the top of the file")
        for name in self.limitable.keys() & self.intents.keys():
            raise Misplaced(["limitable", name], "is already the name of an intent")
        for name, intent in self.intents.items():
            self.check_intent(name, intent)
        return self

    def check_intent(self, name: str, intent: Intent) -> None:
        named = [("context", kpi) for kpi in intent.context]
        for key, kpi in [("objective", intent.objective.kpi), *named] if intent.objective else named:
            if kpi in self.kpis:
                continue
            if kpi not in BUILT_IN_KPIS:
                hint = did_you_mean(kpi, [*self.kpis, *BUILT_IN_KPIS])
                raise Misplaced(["intents", name, key], f"no KPI is named {kpi!r}{hint}")
            if not intent.traffic:
                raise Misplaced(["intents", name, key], f"{kpi} needs the intent's traffic to be declared")
        for other in intent.depends_on:
            if other == name or other not in self.intents:
                hint = did_you_mean(other, [known for known in self.intents if known != name])
                raise Misplaced(["intents", name, "depends_on"], f"no other intent is named {other!r}{hint}")
