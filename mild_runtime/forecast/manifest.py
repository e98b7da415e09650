"""What a bundle says about its model."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from mild_runtime.forecast.features import FEATURE_SPECS
from mild_runtime.forecast.signs import SPECIFICATION

FORMAT_VERSION = 1
Probability = Annotated[float, Field(ge=0, le=1)]


class AlertRule(BaseModel):
    """How one intent's score at one horizon becomes an alert."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    span: PositiveInt
    """Of the exponentially weighted moving average; 1 leaves the score as it is."""
    threshold: Probability
    """The alert starts when the smoothed risk exceeds this."""
    join: Probability
    """It starts at this lower level while another intent alerts: a victim needs less proof than a cause."""
    release: Probability
    """It ends when the smoothed risk no longer exceeds this."""

    @classmethod
    def plain(cls, span: int, threshold: float) -> Self:
        """The paper's rule: alert exactly while the smoothed risk exceeds the threshold."""
        return cls(span=span, threshold=threshold, join=threshold, release=threshold)


class ThresholdRule(BaseModel):
    """How the general model sets an intent's threshold from the risks in its calm blocks."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    share: float = Field(ge=0, lt=1)
    """Start from the risk that this share of the blocks passed."""
    margin: float = Field(ge=1)
    """Multiply its odds by this."""
    new: Probability
    """The least threshold of an intent with no history."""
    lowest: Probability
    """The least once its memory is full."""
    highest: Probability
    release: Probability
    """An alert ends when the risk no longer exceeds this share of the threshold."""


class BaseManifest(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format_version: int = FORMAT_VERSION
    feature_spec: str
    horizons: list[PositiveInt] = Field(min_length=1)
    """In steps. The first is the one that alerts."""
    model_sha256: str = ""
    provenance: dict[str, Any] = Field(default_factory=dict)


class GeneralManifest(BaseManifest):
    feature_spec: str = Field(default=SPECIFICATION, pattern=f"^{SPECIFICATION}$")
    thresholds: ThresholdRule
    """For the first horizon, which is the longest."""


class Manifest(BaseManifest):
    """Of a site model."""

    kpis: list[str] = Field(min_length=1)
    intents: list[str] = Field(min_length=1)
    step_s: PositiveFloat | None
    thresholds: dict[str, list[AlertRule]]
    """For each intent, one rule for each horizon."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.feature_spec not in FEATURE_SPECS:
            raise ValueError(f"this version does not know the features {self.feature_spec!r}; train again")
        for field in ("kpis", "intents", "horizons"):
            if len(set(getattr(self, field))) < len(getattr(self, field)):
                raise ValueError(f"{field} has an entry twice")
        for intent in self.intents:
            rules = self.thresholds.get(intent, [])
            if len(rules) != len(self.horizons):
                raise ValueError(f"thresholds of {intent!r}: expected one for each horizon")
            if any(not rule.release <= rule.join <= rule.threshold for rule in rules):
                raise ValueError(f"thresholds of {intent!r}: expected release <= join <= threshold")
        return self
