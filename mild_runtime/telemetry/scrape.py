"""KPIs straight from an exporter: gauges, counter rates, histogram quantiles and ratios."""

import math
from collections import defaultdict, deque
from collections.abc import Mapping

from mild_runtime.telemetry.declarations import Kpi
from mild_runtime.telemetry.exposition import Labels, Page, PageReader, giving_way
from mild_runtime.telemetry.fetch import Fetcher
from mild_runtime.telemetry.reading import NEEDS_SECOND_SCRAPE, NO_OBSERVATIONS, NO_RATIO, NoData, Reading

_DEFAULT_MAX_AGE_S = 180.0


class _Rates:
    """Each series' increase a second over a window."""

    def __init__(self, window: float) -> None:
        self._window = window
        self._history: deque[tuple[float, dict[Labels, float]]] = deque()

    def update(self, values: dict[Labels, float], now: float) -> dict[Labels, float]:
        history = self._history
        restarted = bool(history) and any(values.get(key, old) < old for key, old in history[-1][1].items())
        if restarted:
            history.clear()
        if not history or now > history[-1][0]:
            history.append((now, values))
        while len(history) > 2 and now - history[1][0] >= 0.95 * self._window:
            history.popleft()
        if len(history) < 2:
            raise NoData("the counter has restarted" if restarted else NEEDS_SECOND_SCRAPE)
        then, before = history[0]
        return {key: (value - before.get(key, 0)) / (now - then) for key, value in values.items()}


class Formula:
    def __init__(self, kpi: Kpi, step: float) -> None:
        self.metrics = [name for name in (kpi.metric, kpi.per) if name]
        self._kpi = kpi
        self._max_age = kpi.max_age or max(_DEFAULT_MAX_AGE_S, 3 * step)
        self._rates: dict[str, _Rates] = defaultdict(lambda: _Rates(kpi.window))
        self._age = 0.0

    def read(self, page: Page, now: float) -> Reading:
        self._age = 0.0
        try:
            return Reading.of(self._value(page, now) * self._kpi.scale, self._age)
        except NoData as reason:
            return Reading.missing(reason)

    def _value(self, page: Page, now: float) -> float:
        kpi, name = self._kpi, self._kpi.metric
        if kpi.quantile is not None:
            if page.types.get(name) == "summary":
                return self._gauge(page, name, kpi.labels | {"quantile": f"{kpi.quantile:g}"}, now)
            buckets = f"{name.removesuffix('_bucket')}_bucket"
            return histogram_quantile(kpi.quantile, self._rate("value", page, buckets, kpi.labels, now))
        if kpi.per:
            return self._ratio(page, (name, kpi.labels), (kpi.per, kpi.per_labels), now)
        if page.has(f"{name}_sum") and page.has(f"{name}_count"):
            return self._ratio(page, (f"{name}_sum", kpi.labels), (f"{name}_count", kpi.labels), now)
        return self._term("value", page, name, kpi.labels, now)

    def _ratio(
        self,
        page: Page,
        top: tuple[str, dict[str, str]],
        bottom: tuple[str, dict[str, str]],
        now: float,
    ) -> float:
        terms: list[float] = []
        lack = None
        for role, (name, labels) in (("top", top), ("bottom", bottom)):
            try:
                terms.append(self._term(role, page, name, labels, now))
            except NoData as reason:
                lack = lack or reason  # The other counter must still see this scrape.
        if lack or terms[1] == 0:
            raise lack or NoData(NO_RATIO)
        return terms[0] / terms[1]

    def _term(self, role: str, page: Page, name: str, labels: dict[str, str], now: float) -> float:
        if not page.has(name) and page.has(f"{name}_total"):
            name = f"{name}_total"
        cumulative = page.types.get(name) in ("counter", "histogram", "summary") or name.endswith("_total")
        if cumulative if self._kpi.rate is None else self._kpi.rate:
            return sum(self._rate(role, page, name, labels, now).values())
        return self._gauge(page, name, labels, now)

    def _gauge(self, page: Page, name: str, labels: dict[str, str], now: float) -> float:
        values, _ = self._series(page, name, labels, now)
        if len(values) != 1:
            raise NoData(f"{name} has {len(values) or 'no'} series with those labels; it needs exactly one")
        return next(iter(values.values()))

    def _rate(
        self, role: str, page: Page, name: str, labels: dict[str, str], now: float
    ) -> dict[Labels, float]:
        values, sampled_at = self._series(page, name, labels, now)
        # A label such as code="500" is born with its first event, so until then its share is zero.
        if not values and not (role == "top" and self._kpi.per):
            raise NoData(f"{name} has no series with those labels")
        return self._rates[role].update(values, sampled_at)

    def _series(
        self, page: Page, name: str, labels: dict[str, str], now: float
    ) -> tuple[dict[Labels, float], float]:
        samples = page.select(name, labels)
        stamps = [sample.timestamp for sample in samples.values() if sample.timestamp is not None]
        sampled_at = max(stamps, default=now)
        self._age = max(self._age, now - sampled_at)
        if self._age > self._max_age:
            raise NoData(f"stale: the exporter's sample is {self._age:.0f}s old")
        return {key: sample.value for key, sample in samples.items()}, sampled_at


def histogram_quantile(quantile: float, rates: Mapping[Labels, float]) -> float:
    """As Prometheus does it: linear within a bucket, and the highest finite bound above that."""
    counts: dict[float, float] = defaultdict(float)
    try:
        for labels, rate in rates.items():
            counts[float(dict(labels)["le"])] += rate
    except (KeyError, ValueError):
        raise NoData("a bucket has no numeric `le` label") from None
    if not counts.get(math.inf) or len(counts) < 2:
        raise NoData(NO_OBSERVATIONS)
    rank, lower, below = quantile * counts[math.inf], min(0.0, *counts), 0.0
    for upper, count in sorted(counts.items())[:-1]:
        if count >= rank and count > below:
            return lower + (upper - lower) * (rank - below) / (count - below)
        lower, below = upper, count
    return lower


class Exporter:
    """Scraped once a step for all the KPIs that name it."""

    def __init__(self, url: str, formulas: Mapping[str, Formula], timeout: float) -> None:
        self.names = list(formulas)
        self._url = url
        self._fetcher = Fetcher(timeout)
        self._formulas = formulas.values()
        self._reader = PageReader(name for each in self._formulas for name in each.metrics)

    def read(self, now: float) -> list[Reading]:
        reply = self._fetcher.get(self._url, keep=self._reader.wanted_lines)
        if reply.status != 200:
            raise NoData(f"the exporter answers HTTP {reply.status}")
        page = self._reader.parse(reply)
        return [formula.read(page, now) for formula in giving_way(self._formulas)]
