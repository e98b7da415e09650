"""KPIs from Prometheus queries."""

import json
from collections import deque
from typing import Any

import promql_parser
from promql_parser import MatchOp

from mild_runtime.telemetry.declarations import Kpi
from mild_runtime.telemetry.reading import NoData, Reading

_OPERATORS = ((MatchOp.Equal, "="), (MatchOp.NotEqual, "!="), (MatchOp.Re, "=~"), (MatchOp.NotRe, "!~"))
_DEFAULT_SCRAPE_INTERVAL_S = 60.0
_MISSED_SCRAPES = 3


Series = list[dict[str, Any]]


class Query:
    """Prometheus stamps a result with the query's time, so a second query asks how old its samples are."""

    def __init__(self, kpi: Kpi, step: float) -> None:
        assert kpi.promql
        self.text = kpi.promql
        self.as_vector = _as_vector(kpi.promql)
        self.age_text, self._may_be_absent = _age_query(kpi.promql)
        self._kpi, self._step = kpi, step
        self._sampled_at: float | None = None
        self._intervals: deque[float] = deque(maxlen=5)

    def reading(self, result: Series, ages: Series) -> Reading:
        try:
            _, values = _numbers(result)
            if len(values) != 1:
                hint = "; aggregate them, for example with sum()" if values else ""
                raise NoData(f"the query gives {len(values) or 'no'} series{hint}")
            return Reading.of(values[0] * self._kpi.scale, self._age(*_numbers(ages)))
        except NoData as reason:
            return Reading.missing(reason)

    def _age(self, asked_at: float, times: list[float]) -> float:
        if not times:
            if self._may_be_absent or not self.age_text:
                return 0.0
            raise NoData("stale: its series are no longer being scraped")
        sampled_at = min(times)
        if self._sampled_at is not None and sampled_at > self._sampled_at:
            self._intervals.append(sampled_at - self._sampled_at)
        self._sampled_at = sampled_at
        interval = sorted(self._intervals)[len(self._intervals) // 2] if self._intervals else None
        limit = self._kpi.max_age or _MISSED_SCRAPES * max(self._step, interval or _DEFAULT_SCRAPE_INTERVAL_S)
        if (age := asked_at - sampled_at) > limit:
            raise NoData(f"stale: the newest sample is {age:.0f}s old")
        return max(0.0, age)


def _numbers(result: Series) -> tuple[float, list[float]]:
    """Prometheus's own time, and the value of each series."""
    if any("histogram" in series for series in result):
        raise NoData("the query gives a histogram; wrap it in histogram_quantile()")
    try:
        points = [series["value"] for series in result]
        return float(points[0][0]) if points else 0.0, [float(value) for _, value in points]
    except (ValueError, KeyError, TypeError, IndexError):
        raise NoData("the query gives no number") from None


def _as_vector(query: str) -> str:
    """The line end closes a comment."""
    try:
        promql_parser.parse(vector := f"vector({query}\n)")
    except ValueError:  # Only a scalar can be made a vector.
        return f"{query}\n"
    return vector


def _age_query(query: str) -> tuple[str, bool]:
    """A query for the newest sample time of each selector, and whether having no series is provided for."""
    selectors: dict[str, None] = {}
    functions = set()

    def visit(node: Any) -> None:
        if isinstance(node, promql_parser.Call):
            functions.add(node.func.name)
        node = node.vector_selector if isinstance(node, promql_parser.MatrixSelector) else node
        if isinstance(node, promql_parser.VectorSelector) and not node.offset and not node.at:
            selectors[_selector_text(node)] = None

    promql_parser.walk(promql_parser.parse(query), pre_visit=visit)
    parts = [
        f'label_replace(max(timestamp({selector})), "selector", "{index}", "", "")'
        for index, selector in enumerate(selectors)
    ]
    return " or ".join(parts), bool(functions & {"vector", "absent", "absent_over_time"})


def _selector_text(selector: Any) -> str:
    # The parser's own printing does not escape quotes in label values.
    matchers = [
        f"{matcher.name if matcher.name.isidentifier() else json.dumps(matcher.name)}"
        f"{next(text for op, text in _OPERATORS if op == matcher.op)}"
        f"{json.dumps(matcher.value, ensure_ascii=False)}"
        for matcher in selector.matchers.matchers
    ]
    return f"{selector.name or ''}{{{','.join(matchers)}}}"
