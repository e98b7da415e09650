"""An intent as the API takes it: the file's keys, but only those that are safe to leave to a token."""

from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field

from mild_runtime.drift.choice import DetectorName
from mild_runtime.intents.config import Intent
from mild_runtime.records import Record
from mild_runtime.units import format_rate, parse_rate

_Text = Annotated[str, Field(max_length=300)]
_Names = Annotated[list[_Text], Field(max_length=100)]


class TrafficSpec(Record):
    model_config = ConfigDict(extra="forbid")

    source: _Text | None = Field(None, alias="from", examples=["10.0.1.0/24"])
    to: _Text | None = Field(None, examples=["10.0.0.12"])
    tcp_port: int | None = None
    udp_port: int | None = None
    needs: _Text | None = Field(None, examples=["2Mbit/s"])


class Spec(Record):
    model_config = ConfigDict(extra="forbid")

    objective: _Text | None = Field(None, examples=["path_loss < 1"])
    breach_steps: int | None = Field(None, alias="for")
    context: _Names | None = None
    depends_on: _Names | None = None
    traffic: TrafficSpec | None = None
    priority: int | None = None
    cap: _Text | None = Field(None, examples=["5Mbit/s"])
    drift: DetectorName | None = None
    path: _Names | None = None
    steer: bool | None = None

    @classmethod
    def of(cls, intent: Intent) -> Self:
        return cls.model_validate(_as_written(intent, cls))

    def written(self) -> dict[str, Any]:
        """As they would stand in the file."""
        return self.model_dump(by_alias=True, exclude_none=True, include=set(Spec.model_fields))


def _as_written(section: Any, spec: type[Record]) -> dict[str, Any]:
    known = {field.alias or name for name, field in spec.model_fields.items()}
    written = {}
    for name, field in type(section).model_fields.items():
        key, value = field.alias or name, getattr(section, name)
        if key not in known or name not in section.model_fields_set or value is None:
            continue
        if key == "traffic":
            value = _as_written(value, TrafficSpec)
        elif key in ("cap", "needs"):
            rounded = format_rate(max(value, 1))
            value = rounded if "e+" not in rounded and parse_rate(rounded) == value else f"{value:f} bit/s"
        elif key in ("objective", "from", "to"):
            value = str(value)
        written[key] = value
    return written
