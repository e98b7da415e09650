"""How a service KPI is declared in the configuration."""

from typing import Annotated, Self
from urllib.parse import urlsplit

import promql_parser
from pydantic import AfterValidator, Field, model_validator

from mild_runtime.units import Duration
from mild_runtime.yaml_files import Listed, Misplaced, Section

MAX_QUERY_LENGTH = 4000
_KEYS_OF_SOURCE = {
    "promql": {"max_age"},
    "scrape": {"metric", "labels", "quantile", "per", "per_labels", "rate", "window", "max_age"},
    "probe": {"within"},
}


class _DiscreetUrl(str):
    def __repr__(self) -> str:
        parts = urlsplit(self)
        return repr(parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl())


def http_url(text: str) -> str:
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:  # Its message may quote part of a password.
        raise ValueError("has no valid host and port; in a password, write / ? # as %2F %3F %23") from None
    if not valid:
        raise ValueError("must be a URL that starts with http:// or https://")
    return _DiscreetUrl(text)


def _instant_query(text: str) -> str:
    if len(text) > MAX_QUERY_LENGTH:
        raise ValueError(f"is longer than the limit of {MAX_QUERY_LENGTH} characters")
    try:
        expression = promql_parser.parse(text)
    except ValueError as error:
        raise ValueError(f"not valid PromQL: {error}") from None
    if isinstance(expression, promql_parser.MatrixSelector | promql_parser.SubqueryExpr):
        raise ValueError("gives a range, not one value; wrap it in a function such as rate()")
    return text


Url = Annotated[str, AfterValidator(http_url)]


class Kpi(Section):
    unit: str = ""
    scale: float = 1.0

    promql: Annotated[str, AfterValidator(_instant_query)] | None = None
    max_age: Duration | None = None

    scrape: Url | None = None
    metric: str = ""
    labels: dict[str, str] = Field(default_factory=dict)
    quantile: float | None = Field(None, ge=0, le=1)
    per: str | None = None
    per_labels: dict[str, str] = Field(default_factory=dict)
    rate: bool | None = None
    window: Annotated[Duration, Field(le=3600)] = 0.0

    probe: Listed[Url] = Field(default_factory=list)
    within: Annotated[Duration, Field(gt=0)] = 0.1

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        sources = [source for source in _KEYS_OF_SOURCE if getattr(self, source)]
        if len(sources) != 1:
            raise ValueError("needs exactly one of promql, scrape and probe")
        for key in sorted(self.model_fields_set - {"unit", "scale", *sources, *_KEYS_OF_SOURCE[sources[0]]}):
            raise Misplaced([key], f"does not apply to a {sources[0]} KPI")
        if self.scrape and not self.metric:
            raise Misplaced(["scrape"], "needs `metric: NAME` beside it")
        for key, name in (("metric", self.metric), ("per", self.per or "")):
            if "{" in name:
                raise Misplaced([key], "is a bare name; select series with `labels: {name: value}`")
        if self.quantile is not None and self.per:
            raise Misplaced(["per"], "cannot be given with quantile")
        if self.per_labels and not self.per:
            raise Misplaced(["per_labels"], "needs `per: NAME` beside it")
        return self
