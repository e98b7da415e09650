"""The `learning` section of the configuration."""

from typing import Annotated

from pydantic import Field

from mild_runtime.units import Duration
from mild_runtime.yaml_files import Section

_DAY_S = 86_400.0


class LearningSection(Section):
    retention: Annotated[Duration, Field(le=3660 * _DAY_S)] = 30 * _DAY_S
    """Of the KPI history. Zero keeps none."""
    max_history_mb: int = Field(default=2000, ge=1)
    backfill: Duration = 3 * _DAY_S
    retrain_every: Annotated[Duration, Field(ge=60)] | None = None
    compare_on: int = Field(default=5, ge=1)
    """Failures that a model in shadow must see before it is judged."""
    auto_promote: bool = True
